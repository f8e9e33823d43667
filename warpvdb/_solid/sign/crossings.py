"""Inside or outside, by counting the triangles that each lattice line passes through on its way up."""

import warp as wp

from warpvdb._runtime.atomics import add_int64, claim_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, reinterpreted, zeros
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.marks import IN_CONTACT, PILED_UP, Marks, mark
from warpvdb._solid.binning.pairs import ON_LINES, Pairs, PairView
from warpvdb._solid.binning.sites import site_leaf, site_mesh
from warpvdb._solid.binning.winding_samples import Caps, cap_of, no_caps
from warpvdb._solid.sign.fixed_point import crossing, next_sample, shadow, snap
from warpvdb._solid.topology.patches import Patches, PatchView, facing

wp.set_module_options(FORWARD_ONLY)


@wp.func
def lines_under(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, corner: wp.vec3i) -> wp.vec4i:
    """A leaf's lines through a snapped triangle's box: the ranges of x and y from its corner, half open."""
    low = next_sample(wp.min(a, wp.min(b, c)))
    high = next_sample(wp.max(a, wp.max(b, c)))
    if high[2] < corner[2] or low[2] > corner[2] + 8:
        return wp.vec4i()
    low = wp.max(low - corner, wp.vec3i())
    high = wp.min(high - corner, wp.vec3i(8))
    return wp.vec4i(low[0], high[0], low[1], high[1])


@wp.kernel
def _count_crossings(
    first: int,
    patches: PatchView,
    weights: wp.array[int],
    pairs: PairView,
    steps: wp.array[wp.int64],
    owners: wp.array[int],
    marks: Marks,
) -> None:
    """A column's steps are 8 signed bytes in one sum: how the count changes on reaching each sample."""
    pair = first + wp.tid()
    entry = pairs.entries[pair]
    f, crosses, leaf = entry[0], (entry[1] & ON_LINES) != 0, entry[2]
    side = patches.sides[f]
    if side < 0:
        return
    weight = weights[side >> 1] * facing(side)
    if owners.shape[0] > 0:
        owner = owners[leaf]
        if owner < 0:
            owner = claim_int32(owners, leaf, side >> 1)
        if owner >= 0 and owner != side >> 1:
            mark(marks, leaf, IN_CONTACT)
    if weight == 0:
        mark(marks, leaf, IN_CONTACT)
    if weight == 0 or not crosses:
        return
    a = snap(patches.points[patches.corners[3 * f]])
    b = snap(patches.points[patches.corners[3 * f + 1]])
    c = snap(patches.points[patches.corners[3 * f + 2]])
    corner = site_leaf(pairs.sites[leaf]) * 8
    lines = lines_under(a, b, c, corner)
    triangle = shadow(a, b, c, corner[0], corner[1])
    for x in range(lines[0], lines[1]):
        for y in range(lines[2], lines[3]):
            met = crossing(triangle, x, y)
            z = met[1] - corner[2]
            if met[0] != 0 and z >= 0 and z < 8:
                add_int64(steps, 64 * leaf + 8 * x + y, wp.int64(met[0] * weight) * (wp.int64(1) << wp.int64(8 * z)))


@wp.kernel
def _climb_columns(
    first: int,
    columns: Columns,
    steps: wp.array[wp.int64],
    caps: Caps,
    either_ways: wp.array[int],
    inside: wp.array[wp.uint8],
    marks: Marks,
) -> None:
    """One thread climbs one lattice line. Byte 8x + y of a leaf's masks is exactly its column (x, y)."""
    i = first + wp.tid()
    place = i >> 6
    if has_leaf_above(columns, place - 1):
        return
    either_way = bool(False)
    if either_ways.shape[0] > 0:
        either_way = either_ways[site_mesh(columns.keys[place])] != 0
    count = int(0)
    correction = int(0)
    climbing = bool(True)
    while climbing:
        leaf = columns.leaves[place]
        changes = steps[64 * leaf + (i & 63)]
        cap = cap_of(caps, leaf)
        bits = int(0)
        odd = int(0)
        for z in range(8):
            change = wp.int8(changes)
            changes = (changes - wp.int64(change)) >> wp.int64(8)
            count += int(change)
            if cap >= 0:
                correction = int(caps.corrections[512 * cap + 8 * (i & 63) + z])
            winding = count + correction
            bits |= int(wp.where(either_way, wp.abs(winding), winding) > 0) << z
            odd |= winding >> 1
        inside[64 * leaf + (i & 63)] = wp.uint8(bits)
        if odd != 0:
            mark(marks, leaf, PILED_UP)
        climbing = has_leaf_above(columns, place)
        place += 1


def count_inside(
    patches: Patches,
    weights: wp.array,
    pairs: Pairs,
    marks: Marks,
    caps: "Caps | None" = None,
    either_way: wp.array | None = None,
) -> wp.array:
    """Masks of the samples whose winding number is at least ½; in the meshes set in `either_way`, at least ½ in size.

    Marks the leaves where faces may be buried.
    """
    device, count = weights.device, pairs.sites.shape[0]
    steps, inside = zeros(64 * count, wp.int64, device), empty(8 * count, wp.uint64, device)
    owners = full(count, -1, wp.int32, device) if patches.share_a_mesh else None
    launch(_count_crossings, pairs.count, device, patches.view, weights, pairs.view, steps, owners, marks, grain=512)
    climb = pairs.columns, steps, caps or no_caps(), either_way, reinterpreted(inside, wp.uint8), marks
    launch(_climb_columns, 64 * count, device, *climb)
    return inside
