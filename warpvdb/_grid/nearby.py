"""Reading a mask one voxel aside, through a neighbour table."""

import warp as wp

from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.masks import look_along_y, look_along_z
from warpvdb._runtime.bits import NO_BITS


@wp.func
def word_beside(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int, axis: int, steps: int) -> wp.uint64:
    """For each voxel of word `i` (8·leaf + x), the bit of the one that lies a few steps along an axis, either way.

    A missing leaf is clear.
    """
    way = wp.sign(steps)
    x = (i & 7) + wp.where(axis == 0, steps, 0)
    other = neighbors[i >> 3, neighbor_slot(x >> 3, way * int(axis == 1), way * int(axis == 2))]
    beyond = wp.where(other < 0, NO_BITS, masks[8 * wp.max(other, 0) + (x & 7)])
    if axis == 0:
        return beyond
    word = wp.uint64(masks[i])
    for _step in range(wp.abs(steps)):
        word = wp.where(axis == 1, look_along_y(word, beyond, way), look_along_z(word, beyond, way))
        beyond = wp.where(axis == 1, look_along_y(beyond, NO_BITS, way), look_along_z(beyond, NO_BITS, way))
    return word


@wp.func
def locate(neighbors: wp.array2d[int], leaf: int, local: wp.vec3i) -> wp.vec2i:
    """The word and place of a voxel given from a leaf's corner, within one leaf of it. A missing leaf's word is -1."""
    other = neighbors[leaf, neighbor_slot(local[0] >> 3, local[1] >> 3, local[2] >> 3)]
    return wp.vec2i(wp.where(other < 0, other, 8 * other + (local[0] & 7)), ((local[1] & 7) << 3) | (local[2] & 7))
