"""Reading a mask one voxel aside, 64 voxels at a time, through a neighbour table."""

import warp as wp

from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.masks import look_along_y, look_along_z
from warpvdb._runtime.bits import ALL_BITS, NO_BITS

# A neighbour table may say of a missing leaf that it is all clear or all set.
CLEAR_LEAF = wp.constant(-1)
FULL_LEAF = wp.constant(-2)


@wp.func
def _word(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int, x: int, y: int, z: int) -> wp.uint64:
    other = neighbors[leaf, neighbor_slot(x >> 3, y, z)]
    if other < 0:
        return wp.where(other == FULL_LEAF, ALL_BITS, NO_BITS)
    return masks[8 * other + (x & 7)]


@wp.func
def word_along_z(
    masks: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int, x: int, y: int, dz: int
) -> wp.uint64:
    """Word `x`, from -1 to 8, of the leaf that is `y` leaves away, read a step of -1, 0 or 1 along z."""
    word = _word(masks, neighbors, leaf, x, y, 0)
    if dz == 0:
        return word
    return look_along_z(word, _word(masks, neighbors, leaf, x, y, dz), dz)


@wp.func
def word_aside(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int, dx: int, dy: int, dz: int) -> wp.uint64:
    """For each voxel of word `i` (8·leaf + x), the bit of the voxel a step of -1, 0 or 1 away on each axis."""
    leaf = i >> 3
    x = (i & 7) + dx
    word = word_along_z(masks, neighbors, leaf, x, 0, dz)
    if dy == 0:
        return word
    return look_along_y(word, word_along_z(masks, neighbors, leaf, x, dy, dz), dy)


@wp.func
def over_corners(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int, step: int) -> wp.vec2ul:
    """Whether any, and whether all, of the 2³ voxels that reach from each voxel by `step` (1 or -1) are set."""
    some = NO_BITS
    every = ALL_BITS
    for corner in range(8):
        word = word_aside(masks, neighbors, i, step * (corner >> 2), step * ((corner >> 1) & 1), step * (corner & 1))
        some = some | word
        every = every & word
    return wp.vec2ul(some, every)


@wp.func
def locate(neighbors: wp.array2d[int], leaf: int, local: wp.vec3i) -> wp.vec2i:
    """The word and place of a voxel given from a leaf's corner, within one leaf of it. A missing leaf's mark stays."""
    other = neighbors[leaf, neighbor_slot(local[0] >> 3, local[1] >> 3, local[2] >> 3)]
    return wp.vec2i(wp.where(other < 0, other, 8 * other + (local[0] & 7)), ((local[1] & 7) << 3) | (local[2] & 7))
