"""Bit arithmetic on one leaf's 512-bit mask. In a word, each byte is a line along z."""

from typing import Any

import warp as wp

from warpvdb._runtime.bits import ALL_BITS, NO_BITS

Mask: Any = wp.types.vector(8, wp.uint64)

BYTE = wp.constant(wp.uint64(0xFF))
Z_FIRST = wp.constant(wp.uint64(0x0101010101010101))
Z_LAST = wp.constant(wp.uint64(0x8080808080808080))


@wp.func
def load_mask(masks: wp.array[wp.uint64], leaf: int) -> Mask:
    mask = Mask()
    for x in range(8):
        mask[x] = masks[8 * leaf + x]
    return mask


@wp.func
def byte_of(word: wp.uint64, place: int) -> wp.uint64:
    return (word >> wp.uint64(8 * place)) & BYTE


@wp.func
def span(low: int, high: int) -> int:
    """Eight bits, of which those from `low` to `high` are set. Either end may lie outside."""
    return (0xFF << wp.clamp(low, 0, 8)) & (0xFF >> wp.clamp(7 - high, 0, 8))


@wp.func
def box_word(low: wp.vec3i, high: wp.vec3i, x: int) -> wp.uint64:
    """Word `x` of an inclusive box that is given relative to the leaf's first voxel."""
    if x < low[0] or x > high[0] or low[1] > 7 or high[1] < 0:
        return NO_BITS
    lines = (ALL_BITS << wp.uint64(8 * wp.max(low[1], 0))) & (ALL_BITS >> wp.uint64(8 * wp.max(7 - high[1], 0)))
    return lines & (Z_FIRST * wp.uint64(span(low[2], high[2])))


@wp.func
def look_along_z(word: wp.uint64, beyond: wp.uint64, step: int) -> wp.uint64:
    """At each voxel, the bit that lies `step` (-1, 0 or 1) further on; `beyond` is the next leaf's word that way."""
    if step > 0:
        return ((word & ~Z_FIRST) >> wp.uint64(1)) | ((beyond & Z_FIRST) << wp.uint64(7))
    if step < 0:
        return ((word & ~Z_LAST) << wp.uint64(1)) | ((beyond & Z_LAST) >> wp.uint64(7))
    return word


@wp.func
def look_along_y(word: wp.uint64, beyond: wp.uint64, step: int) -> wp.uint64:
    if step > 0:
        return (word >> wp.uint64(8)) | (beyond << wp.uint64(56))
    if step < 0:
        return (word << wp.uint64(8)) | (beyond >> wp.uint64(56))
    return word


@wp.func
def floor_divide(value: int, divisor: int) -> int:
    if divisor == 1:
        return value
    if value >= 0:
        return value // divisor
    return -1 - (-1 - value) // divisor
