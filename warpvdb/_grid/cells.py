"""Voxels as cells whose corners are the voxels of the dual grid."""

import numpy as np
import warp as wp

from warpvdb._grid.keys import voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, find_row, first_row, grid_of_leaf
from warpvdb._grid.rows import look_up, voxels_and_grids
from warpvdb._grid.sets import masks_within
from warpvdb._grid.windows import Window, apply_windows
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

CORNERS = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], np.int32)


def dual(cells: Leaves) -> Leaves:
    return apply_windows(cells, [Window(0, 1)] * 3)


def corner_indices(cells: Leaves) -> wp.array:
    ijk, batch = voxels_and_grids(cells)
    return look_up(dual(cells), ijk, batch, CORNERS)


@wp.kernel
def _list_edges(
    first: int,
    corners: LeafView,
    along_x: wp.array[wp.uint64],
    along_y: wp.array[wp.uint64],
    along_z: wp.array[wp.uint64],
    offsets: wp.array[wp.int64],
    edges: wp.array2d[wp.int64],
) -> None:
    """Without `edges`, this counts each word's edges into `offsets`."""
    i = first + wp.tid()
    words = wp.vec3ul(along_x[i], along_y[i], along_z[i])
    counting = edges.shape[0] == 0
    if counting:
        offsets[i] = wp.int64(wp.bit_count(words[0]) + wp.bit_count(words[1]) + wp.bit_count(words[2]))
        return
    grid = grid_of_leaf(corners.starts, i >> 3)
    base = first_row(corners, i >> 3, i & 7)
    edge = int(offsets[i])
    left = words[0] | words[1] | words[2]
    while left != NO_BITS:
        place = lowest_bit(left)
        for axis in range(3):
            if has_bit(words[axis], place):
                end = voxel_at(corners.keys[i >> 3], i & 7, place)
                end[axis] += 1
                edges[edge, 0] = base + wp.int64(bits_below(corners.masks[i], place))
                edges[edge, 1] = find_row(corners, grid, end)
                edge += 1
        left &= left - ONE_BIT


def edges(cells: Leaves) -> wp.array:
    device, corners = cells.device, dual(cells)
    # An edge starts at each corner that a cell reaches without a step along that edge.
    starting = [
        masks_within(corners, apply_windows(cells, [Window(0, int(each != axis)) for each in range(3)]))
        for axis in range(3)
    ]
    words = 8 * corners.count
    offsets = empty(words + 1, wp.int64, device)
    launch(_list_edges, words, device, corners.view, *starting, offsets, None, grain=1 << 15)
    pairs = empty((to_offsets(offsets), 2), wp.int64, device)
    launch(_list_edges, words, device, corners.view, *starting, offsets, pairs, grain=256)
    return pairs
