"""Repair marks: for each leaf, why its surface may differ from the input's triangles."""

import warp as wp

from warpvdb._runtime.atomics import or_int32
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import mesh_of_id

IN_CONTACT = wp.constant(1)  # it has faces of two patches, or faces that are hidden in the solid
PILED_UP = wp.constant(2)  # it has a count that is neither 0 nor 1
CAPPED = wp.constant(4)
SKINNED = wp.constant(8)
FILLED = wp.constant(16)
UNCOUNTED = wp.constant(32)  # it has faces that may bound nothing
BURIED = wp.constant(IN_CONTACT | PILED_UP)


@wp.struct
class Marks:
    leaf_ids: wp.array[wp.int64]
    reasons: wp.array[int]  # for each leaf
    by_mesh: wp.array[int]  # for each mesh, those of all its leaves


def blank_marks(leaf_ids: wp.array, meshes: int) -> Marks:
    reasons = zeros(leaf_ids.shape[0], wp.int32, leaf_ids.device)
    by_mesh = zeros(meshes, wp.int32, leaf_ids.device)
    return make(Marks, leaf_ids=leaf_ids, reasons=reasons, by_mesh=by_mesh)


@wp.func
def mark(marks: Marks, leaf: int, reasons: int) -> None:
    """Most calls find the marks set already, and reading is cheaper than an atomic."""
    if (marks.reasons[leaf] & reasons) != reasons:
        or_int32(marks.reasons, leaf, reasons)
        mesh = mesh_of_id(marks.leaf_ids[leaf])
        if (marks.by_mesh[mesh] & reasons) != reasons:
            or_int32(marks.by_mesh, mesh, reasons)
