"""Repair marks: for each leaf, why its surface may differ from the input's triangles."""

import warp as wp

from warpvdb._runtime.atomics import or_int32
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.sites import site_mesh

IN_CONTACT = wp.constant(1)  # it has faces of two patches, or faces that are hidden in the solid
PILED_UP = wp.constant(2)  # it has a count that is neither 0 nor 1
CAPPED = wp.constant(4)
SKINNED = wp.constant(8)
FILLED = wp.constant(16)
UNCOUNTED = wp.constant(32)  # it has faces that may bound nothing
BURIED = wp.constant(IN_CONTACT | PILED_UP)


@wp.struct
class Marks:
    sites: wp.array[wp.int64]
    reasons: wp.array[int]  # each leaf's, then for each mesh those of all its leaves


def blank_marks(sites: wp.array, meshes: int) -> Marks:
    return make(Marks, sites=sites, reasons=zeros(sites.shape[0] + meshes, wp.int32, sites.device))


@wp.func
def mesh_reasons(marks: Marks, mesh: int) -> int:
    return marks.reasons[marks.sites.shape[0] + mesh]


@wp.func
def mark(marks: Marks, leaf: int, reasons: int) -> None:
    if (marks.reasons[leaf] & reasons) != reasons:
        or_int32(marks.reasons, leaf, reasons)
        mesh = site_mesh(marks.sites[leaf])
        if (mesh_reasons(marks, mesh) & reasons) != reasons:
            or_int32(marks.reasons, marks.sites.shape[0] + mesh, reasons)
