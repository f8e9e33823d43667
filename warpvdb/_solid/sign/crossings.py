"""Inside or outside, by counting the triangles that each lattice line passes through on its way up."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, add_int64, claim_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, reinterpreted, upload_int32, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.pairs import ON_LINES, Pairs, PairView
from warpvdb._solid.binning.repair_marks import CAPPED, IN_CONTACT, PILED_UP, UNCOUNTED, Marks, mark
from warpvdb._solid.binning.winding_caps import WindingCaps, cap_of, no_caps
from warpvdb._solid.sign.fixed_point import crossing, lines_under, shadow, snap
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class _Steps:
    """How the count changes on reaching each sample.

    A column's eight steps are signed bytes of one sum. That cannot wrap in a leaf with at most 127 faces, since each
    adds at most one to a step. A leaf with more has an int32 for each sample.
    """

    packed: wp.array[wp.int64]
    wide: wp.array[int]
    ranges: wp.array[wp.vec2i]


@wp.func
def _wide_start(steps: _Steps, leaf: int) -> int:
    """Where a leaf's wide steps begin, or -1. No two such leaves have their first pairs in the same run of 128."""
    listed = steps.ranges[leaf]
    if listed[1] - listed[0] < 128:
        return -1
    return 512 * wp.where(steps.wide.shape[0] // 512 == steps.ranges.shape[0], leaf, listed[0] >> 7)


@wp.kernel
def _count_crossings(
    first: int,
    patches: PatchView,
    input_faces: int,
    weights: wp.array[int],
    pairs: PairView,
    steps: _Steps,
    owners: wp.array[int],
    marks: Marks,
) -> None:
    """A thread adds one face's crossings to the lattice lines of one leaf."""
    pair = first + wp.tid()
    entry = pairs.entries[pair]
    f = entry[0]
    crosses = (entry[1] & ON_LINES) != 0
    leaf = entry[2]
    side = patches.sides[f]
    if side < 0:
        return
    weight = weights[side >> 1] * facing(side)
    if is_given(owners):
        owner = owners[leaf]
        if owner < 0:
            owner = claim_int32(owners, leaf, side >> 1)
        if owner >= 0 and owner != side >> 1:
            mark(marks, leaf, IN_CONTACT)
    if weight == 0 or f >= input_faces:
        mark(marks, leaf, wp.where(weight == 0, UNCOUNTED, CAPPED))
    if weight == 0 or not crosses:
        return
    a = snap(patches.points[patches.corners[3 * f]])
    b = snap(patches.points[patches.corners[3 * f + 1]])
    c = snap(patches.points[patches.corners[3 * f + 2]])
    corner = leaf_of_id(pairs.leaf_ids[leaf]) * 8
    wide = _wide_start(steps, leaf)
    lines = lines_under(a, b, c, corner)
    triangle = shadow(a, b, c, corner[0], corner[1])
    for x in range(lines[0], lines[1]):
        for y in range(lines[2], lines[3]):
            met = crossing(triangle, x, y)
            z = met[1] - corner[2]
            if met[0] != 0 and z >= 0 and z < 8:
                if wide >= 0:
                    add_int32(steps.wide, wide + 64 * x + 8 * y + z, met[0] * weight)
                else:
                    step = wp.int64(met[0] * weight) * (wp.int64(1) << wp.int64(8 * z))
                    add_int64(steps.packed, 64 * leaf + 8 * x + y, step)


@wp.kernel
def _climb_columns(
    first: int,
    columns: Columns,
    steps: _Steps,
    caps: WindingCaps,
    either_ways: wp.array[int],
    inside: wp.array[wp.uint8],
    marks: Marks,
) -> None:
    """One thread climbs one lattice line. Byte 8x + y of a leaf's masks is exactly its column (x, y)."""
    i = first + wp.tid()
    place = i >> 6
    if has_leaf_above(columns, place - 1):
        return
    either_way = either_ways[mesh_of_id(columns.keys[place])] != 0
    count = int(0)
    correction = int(0)
    climbing = bool(True)
    while climbing:
        leaf = columns.leaves[place]
        changes = steps.packed[64 * leaf + (i & 63)]
        cap = cap_of(caps, leaf)
        wide = _wide_start(steps, leaf)
        bits = int(0)
        odd = int(0)
        for z in range(8):
            change = wp.int8(changes)
            changes = (changes - wp.int64(change)) >> wp.int64(8)
            count += int(change)
            if wide >= 0:
                count += steps.wide[wide + 8 * (i & 63) + z]
            if cap >= 0:
                correction = caps.corrections[512 * cap + 8 * (i & 63) + z]
            winding = count + correction
            bits |= int(wp.where(either_way, wp.abs(winding), winding) > 0) << z
            odd |= winding >> 1
        inside[64 * leaf + (i & 63)] = wp.uint8(bits)
        if odd != 0 and (cap >= 0 or (marks.reasons[leaf] & CAPPED) == 0):  # a cap that folds over is no overlap
            mark(marks, leaf, PILED_UP)
        climbing = has_leaf_above(columns, place)
        place += 1


def count_inside(
    triangles: Triangles,
    patches: PatchView,
    weights: np.ndarray,
    pairs: Pairs,
    marks: Marks,
    *,
    either_way: np.ndarray,
    contacts: bool = False,
    caps: "WindingCaps | None" = None,
) -> wp.array:
    """Masks of the samples around which the patches, each taken `weights` times, wind at least once.

    In the meshes set in `either_way`, a negative count is inside too. This marks the leaves where faces may be buried;
    with `contacts`, also those in which two patches meet.
    """
    device = triangles.device
    count = pairs.leaf_ids.shape[0]
    wide = zeros(512 * min(count, pairs.count // 128), wp.int32, device)
    steps = make(_Steps, packed=zeros(64 * count, wp.int64, device), wide=wide, ranges=pairs.view.ranges)
    inside = empty(8 * count, wp.uint64, device)
    owners = full(count, -1, wp.int32, device) if contacts else None
    launch(
        _count_crossings,
        pairs.count,
        device,
        patches,
        triangles.input_faces,
        upload_int32(weights, device),
        pairs.view,
        steps,
        owners,
        marks,
        grain=512,
    )
    launch(
        _climb_columns,
        64 * count,
        device,
        pairs.layout.columns,
        steps,
        caps or no_caps(),
        upload_int32(either_way, device),
        reinterpreted(inside, wp.uint8),
        marks,
    )
    return inside
