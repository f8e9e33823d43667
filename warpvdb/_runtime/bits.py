"""Bit intrinsics that Warp does not have."""

import warp as wp

NO_BITS = wp.constant(wp.uint64(0))
ONE_BIT = wp.constant(wp.uint64(1))
ALL_BITS = wp.constant(wp.uint64(0xFFFFFFFFFFFFFFFF))


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn __ffsll(word) - 1;\n#else\nreturn __builtin_ctzll(word);\n#endif\n")
def lowest_bit(word: wp.uint64) -> int:
    """The place of the lowest set bit; `word` must not be zero."""
    ...


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn 63 - __clzll(word);\n#else\nreturn 63 - __builtin_clzll(word);\n#endif\n")
def highest_bit(word: wp.uint64) -> int:
    """The place of the highest set bit; `word` must not be zero."""
    ...


@wp.func
def bit(place: int) -> wp.uint64:
    return ONE_BIT << wp.uint64(place)


@wp.func
def has_bit(word: wp.uint64, place: int) -> bool:
    return (word & bit(place)) != NO_BITS


@wp.func
def bits_below(word: wp.uint64, place: int) -> int:
    return wp.bit_count(word & (bit(place) - ONE_BIT))


@wp.func
def scramble(key: wp.uint64) -> wp.uint64:
    """A hash in which every input bit reaches the low bits."""
    mixed = (key ^ (key >> wp.uint64(31))) * wp.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> wp.uint64(29))) * wp.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> wp.uint64(32))
