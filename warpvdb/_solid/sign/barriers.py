"""The lattice edges that triangles cross. No flood passes those, however thin the wall or whichever way it faces."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.masks import Mask
from warpvdb._runtime.atomics import or_uint64
from warpvdb._runtime.bits import NO_BITS, bit
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import zeros
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.pairs import Pairs, PairView
from warpvdb._solid.sign.fixed_point import crossing, lines_under, shadow, snap

wp.set_module_options(WITH_LANES)


@dataclass(frozen=True, eq=False)
class CrossedEdges:
    once: wp.array  # (3, 8 L): for each axis, masks of the samples whose edge to the one before is crossed
    twice: wp.array  # for each leaf: some edge of it is crossed by two faces


@wp.func
def _axis_last(point: wp.vec3i, axis: int) -> wp.vec3i:
    if axis == 0:
        return wp.vec3i(point[1], point[2], point[0])
    return wp.where(axis == 1, wp.vec3i(point[2], point[0], point[1]), point)


@wp.kernel
def _cross_edges(
    first: int,
    points: wp.array[wp.vec3],
    corners: wp.array[int],
    blocks: wp.array[wp.bool],
    pairs: PairView,
    once: wp.array2d[wp.uint64],
    twice: wp.array[int],
) -> None:
    """A thread takes one face in one leaf, along one axis."""
    entry = pairs.entries[(first + wp.tid()) // 3]
    axis = (first + wp.tid()) % 3
    f = entry[0]
    leaf = entry[2]
    if not blocks[f]:
        return
    a = _axis_last(snap(points[corners[3 * f]]), axis)
    b = _axis_last(snap(points[corners[3 * f + 1]]), axis)
    c = _axis_last(snap(points[corners[3 * f + 2]]), axis)
    corner = _axis_last(leaf_of_id(pairs.leaf_ids[leaf]) * 8, axis)
    lines = lines_under(a, b, c, corner)
    if lines[0] >= lines[1] or lines[2] >= lines[3]:
        return
    triangle = shadow(a, b, c, corner[0], corner[1])
    crossed = Mask()
    for u in range(lines[0], lines[1]):
        for v in range(lines[2], lines[3]):
            met = crossing(triangle, u, v)
            w = met[1] - corner[2]
            if met[0] != 0 and w >= 0 and w < 8:
                local = _axis_last(wp.vec3i(u, v, w), (4 - axis) % 3)
                crossed[local[0]] = crossed[local[0]] | bit(8 * local[1] + local[2])
    for x in range(8):
        if crossed[x] != NO_BITS:
            if (or_uint64(once[axis], 8 * leaf + x, crossed[x]) & crossed[x]) != NO_BITS:
                twice[leaf] = 1


def crossed_edges(points: wp.array, corners: wp.array, pairs: Pairs, blocks: wp.array) -> CrossedEdges:
    """For faces with (3F,) `corners`. Only those set in `blocks` count."""
    device = points.device
    count = pairs.leaf_ids.shape[0]
    edges = CrossedEdges(zeros((3, 8 * count), wp.uint64, device), zeros(count, wp.int32, device))
    threads = 3 * pairs.count
    launch(_cross_edges, threads, device, points, corners, blocks, pairs.view, edges.once, edges.twice, grain=1024)
    return edges
