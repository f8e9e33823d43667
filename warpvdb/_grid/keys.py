"""Leaf keys: one integer for each 8³ leaf, ascending in NanoVDB's order."""

import warp as wp

from warpvdb._runtime.search import first_not_below

KEY_BITS = 54
LEAF_REACH = wp.constant(1 << 17)  # leaf coordinates run from -LEAF_REACH to LEAF_REACH - 1
_ROOT_BITS = wp.constant(9)


@wp.func
def _spread(coordinate: int, lane: int, root_bits: int) -> wp.int64:
    """One axis's share of a key: some bits of root tile, 5 of upper node, 4 of lower node."""
    biased = coordinate + (256 << root_bits)
    root = wp.int64(biased >> 9) << wp.int64(27 + root_bits * lane)
    return root | wp.int64((((biased >> 4) & 31) << (12 + 5 * lane)) | ((biased & 15) << (4 * lane)))


@wp.func
def _gather(key: wp.int64, lane: int, root_bits: int) -> int:
    root = int(key >> wp.int64(27 + root_bits * lane)) & ((1 << root_bits) - 1)
    low = int(key & wp.int64((1 << 27) - 1))
    return ((root << 9) | (((low >> (12 + 5 * lane)) & 31) << 4) | ((low >> (4 * lane)) & 15)) - (256 << root_bits)


@wp.func
def pack_leaf(leaf: wp.vec3i, root_bits: int) -> wp.int64:
    """A key of 27 + 3·root_bits bits, or -1 out of its range."""
    if wp.min(leaf) < -(256 << root_bits) or wp.max(leaf) >= (256 << root_bits):
        return wp.int64(-1)
    return _spread(leaf[0], 2, root_bits) | _spread(leaf[1], 1, root_bits) | _spread(leaf[2], 0, root_bits)


@wp.func
def unpack_leaf(key: wp.int64, root_bits: int) -> wp.vec3i:
    return wp.vec3i(_gather(key, 2, root_bits), _gather(key, 1, root_bits), _gather(key, 0, root_bits))


@wp.func
def leaf_key(leaf: wp.vec3i) -> wp.int64:
    """The key of the leaf at these leaf coordinates (voxel coordinates >> 3), or -1 out of range."""
    return pack_leaf(leaf, _ROOT_BITS)


@wp.func
def leaf_at(key: wp.int64) -> wp.vec3i:
    return unpack_leaf(key, _ROOT_BITS)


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
