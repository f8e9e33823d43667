"""Leaf keys: one integer for each 8³ leaf, ascending in NanoVDB's order."""

import warp as wp

KEY_BITS = 54
LEAF_REACH = wp.constant(1 << 17)  # leaf coordinates run from -LEAF_REACH to LEAF_REACH - 1


@wp.func
def _spread(coordinate: int, lane: int) -> wp.int64:
    """One axis's share of a key: 9 bits of root tile, 5 of upper node, 4 of lower node."""
    biased = coordinate + LEAF_REACH
    root = wp.int64(biased >> 9) << wp.int64(27 + 9 * lane)
    return root | wp.int64((((biased >> 4) & 31) << (12 + 5 * lane)) | ((biased & 15) << (4 * lane)))


@wp.func
def _gather(key: wp.int64, lane: int) -> int:
    root = int(key >> wp.int64(27 + 9 * lane)) & 511
    low = int(key & wp.int64((1 << 27) - 1))
    return ((root << 9) | (((low >> (12 + 5 * lane)) & 31) << 4) | ((low >> (4 * lane)) & 15)) - LEAF_REACH


@wp.func
def leaf_key(leaf: wp.vec3i) -> wp.int64:
    """The key of the leaf at these leaf coordinates (voxel coordinates >> 3), or -1 out of range."""
    if wp.min(leaf) < -LEAF_REACH or wp.max(leaf) >= LEAF_REACH:
        return wp.int64(-1)
    return _spread(leaf[0], 2) | _spread(leaf[1], 1) | _spread(leaf[2], 0)


@wp.func
def leaf_at(key: wp.int64) -> wp.vec3i:
    return wp.vec3i(_gather(key, 2), _gather(key, 1), _gather(key, 0))


@wp.func
def leaf_of(ijk: wp.vec3i) -> wp.vec3i:
    return wp.vec3i(ijk[0] >> 3, ijk[1] >> 3, ijk[2] >> 3)


@wp.func
def bit_of(ijk: wp.vec3i) -> int:
    """A voxel's place in word `x & 7` of its leaf."""
    return ((ijk[1] & 7) << 3) | (ijk[2] & 7)


@wp.func
def voxel_at(key: wp.int64, word: int, place: int) -> wp.vec3i:
    return leaf_at(key) * 8 + wp.vec3i(word, place >> 3, place & 7)


@wp.func
def first_not_below(keys: wp.array[wp.int64], begin: int, end: int, key: wp.int64) -> int:
    """Where `key` belongs in the ascending `keys[begin:end]`; `end` if all are below it."""
    low = begin
    high = end
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@wp.func
def find_key(keys: wp.array[wp.int64], begin: int, end: int, key: wp.int64) -> int:
    """Where `key` stands in the ascending `keys[begin:end]`, or -1."""
    place = first_not_below(keys, begin, end, key)
    if place < end:
        if keys[place] == key:
            return place
    return -1


@wp.func
def neighbor_slot(dx: int, dy: int, dz: int) -> int:
    """The column of a neighbour table for a step of -1, 0 or 1 leaves along each axis."""
    return 9 * dx + 3 * dy + dz + 13


@wp.func
def neighbor_step(slot: int) -> wp.vec3i:
    return wp.vec3i(slot // 9 - 1, (slot // 3) % 3 - 1, slot % 3 - 1)
