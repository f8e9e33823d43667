"""The cells that each chart covers with its padding, as rows of bits, in each of its four quarter turns."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import max_int32, or_uint64
from warpvdb._runtime.bits import ALL_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload, zeros
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

PADDING = wp.constant(1.0)  # cells around each chart: as far as bilinear filtering reaches


@wp.struct
class Stencils:
    """Stencil 4c + t is chart c after t quarter turns."""

    scale: float  # cells for each unit of length
    sizes: wp.array[wp.vec2]  # by chart, in units of length
    shapes: wp.array[wp.vec4i]  # width, height, first row and first word
    spaces: wp.array[int]  # by row: how far its first cell is from the stencil's right side
    ends: wp.array[int]  # by row: the cell after its last
    bits: wp.array[wp.uint64]


@wp.func
def words_for(cells: int) -> int:
    return (cells + 63) >> 6


@wp.func
def bits_between(begin: int, end: int) -> wp.uint64:
    """Those of the bits from `begin` to before `end` that a word has."""
    low = wp.max(begin, 0)
    high = wp.min(end, 64)
    if high <= low:
        return wp.uint64(0)
    return (ALL_BITS >> wp.uint64(64 - high + low)) << wp.uint64(low)


@wp.func
def in_stencil(stencils: Stencils, stencil: int, point: wp.vec2) -> wp.vec2:
    """From a place in a chart's box to cells."""
    rest = stencils.sizes[stencil >> 2] - point
    turned = point
    if stencil & 3 == 1:
        turned = wp.vec2(rest[1], point[0])
    elif stencil & 3 == 2:
        turned = rest
    elif stencil & 3 == 3:
        turned = wp.vec2(point[1], rest[0])
    return turned * stencils.scale + wp.vec2(PADDING)


@wp.func
def _widened(reach: wp.vec2, start: wp.vec2, end: wp.vec2, low: float, high: float) -> wp.vec2:
    """The range of x, with the part of a segment whose y is from `low` to `high`."""
    if wp.max(start[1], end[1]) < low or wp.min(start[1], end[1]) > high:
        return reach
    one = start[0]
    other = end[0]
    if start[1] != end[1]:
        one = wp.lerp(start[0], end[0], wp.clamp((low - start[1]) / (end[1] - start[1]), 0.0, 1.0))
        other = wp.lerp(start[0], end[0], wp.clamp((high - start[1]) / (end[1] - start[1]), 0.0, 1.0))
    return wp.vec2(wp.min(reach[0], wp.min(one, other)), wp.max(reach[1], wp.max(one, other)))


@wp.kernel
def _draw(first: int, points: wp.array[wp.vec2], charts: wp.array[int], stencils: Stencils) -> None:
    """A thread draws one face in one turn: every cell that comes within the padding of it."""
    face = (first + wp.tid()) >> 2
    stencil = 4 * charts[face] + ((first + wp.tid()) & 3)
    shape = stencils.shapes[stencil]
    a = in_stencil(stencils, stencil, points[3 * face])
    b = in_stencil(stencils, stencil, points[3 * face + 1])
    c = in_stencil(stencils, stencil, points[3 * face + 2])
    first_row = wp.max(int(wp.min(a[1], wp.min(b[1], c[1])) - PADDING), 0)
    last_row = wp.min(int(wp.max(a[1], wp.max(b[1], c[1])) + PADDING), shape[1] - 1)
    for row in range(first_row, last_row + 1):
        low = float(row) - PADDING
        high = float(row + 1) + PADDING
        reach = _widened(wp.vec2(float(shape[0]), 0.0), a, b, low, high)
        reach = _widened(reach, b, c, low, high)
        reach = _widened(reach, c, a, low, high)
        begin = wp.max(int(reach[0] - PADDING), 0)
        end = wp.min(int(reach[1] + PADDING) + 1, shape[0])
        if begin < end:
            max_int32(stencils.spaces, shape[2] + row, shape[0] - begin)
            max_int32(stencils.ends, shape[2] + row, end)
            for word in range(begin >> 6, words_for(end)):
                place = shape[3] + row * words_for(shape[0]) + word
                or_uint64(stencils.bits, place, bits_between(begin - 64 * word, end - 64 * word))


def cells_of(sizes: np.ndarray, scale: float) -> np.ndarray:
    """The width and height of each chart's first stencil."""
    return (sizes * scale + 2 * PADDING).astype(np.int64) + 1


def draw_stencils(points: wp.array, charts: wp.array, sizes: np.ndarray, scale: float) -> Stencils:
    """`points` are the corners' places in their charts' boxes, whose `sizes` are given."""
    device = points.device
    cells = cells_of(sizes, scale)
    widths = cells[:, [0, 1, 0, 1]].ravel()
    heights = cells[:, [1, 0, 1, 0]].ravel()
    words = (widths + 63) // 64 * heights
    shapes = np.stack([widths, heights, heights.cumsum() - heights, words.cumsum() - words], axis=1)
    stencils = make(
        Stencils,
        scale=scale,
        sizes=upload(sizes, wp.vec2, device),
        shapes=upload(shapes.astype(np.int32), wp.vec4i, device),
        spaces=zeros(int(heights.sum()), wp.int32, device),
        ends=zeros(int(heights.sum()), wp.int32, device),
        bits=zeros(int(words.sum()), wp.uint64, device),
    )
    launch(_draw, 4 * charts.size, device, points, charts, stencils, grain=256)
    return stencils
