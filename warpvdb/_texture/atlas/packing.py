"""Packing charts into a square: the largest first, each as low on a canvas of bits as it fits in any quarter turn.

A thread tries 64 places side by side, as the bits of a word. Small charts go in several at a step, each in a lane of
its own, so that they cannot meet. The canvas has the square's width, and the scale is adjusted until the height fits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import fresh_int32, min_int32, or_uint64
from warpvdb._runtime.bits import NO_BITS, highest_bit, lowest_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read_array, upload_int32, zeros
from warpvdb._runtime.structs import make
from warpvdb._texture.atlas.stencils import (
    PADDING,
    Stencils,
    bits_between,
    cells_of,
    draw_stencils,
    in_stencil,
    words_for,
)

wp.set_module_options(FORWARD_ONLY)

_LARGEST_SIDE = 1024  # cells, unless there are too many charts. Packing finer takes longer and gains nothing
_CELLS_FOR_A_CHART = 48  # at least, on average; its padding alone takes 9
_LIKELY_FILL = 0.78  # of the square, by the charts' padded area
_CANVAS_HEIGHT = 1.5  # times its width
_LANE_WIDTH = 5  # times the longer side of the largest chart of a step, at least
_RISES_IN_A_CHART = 6  # a chart tries only rows that are this share of its shorter side apart
_HIGHEST_RISE = 4  # rows
_MOST_STRETCH = 2.0  # with more, a viewer's mipmaps blur the other direction
_POOR_FILL = 0.65
_MOST_ABREAST = 4
_TRIES = 3
_GOOD_FIT = 0.03  # how far the height may be from the width, as a share of it
_ROWS_FOR_A_CPU_THREAD = 64  # it stops at the first that fits; a GPU tries all rows at once

# A place is one number, and the least is the best: the row above the chart, the first column, and the turn.
_COLUMN_SHIFT = wp.constant(2)
_ROW_SHIFT = wp.constant(16)
_NOWHERE = wp.constant(2**31 - 1)


@wp.struct
class _Canvas:
    width: int
    height: int
    stride: int  # words in a row, with two to spare
    bits: wp.array[wp.uint64]
    order: wp.array[int]  # the charts, as they go in
    places: wp.array[int]  # by chart


class _Layout(NamedTuple):
    stencils: Stencils
    places: wp.array
    scale: float
    width: int
    height: int

    @property
    def extent(self) -> tuple[float, float]:
        """The cells that become the square. A layout that is not square is stretched, which only adds texels."""
        return max(self.width, self.height / _MOST_STRETCH), max(self.height, self.width / _MOST_STRETCH)

    @property
    def fill(self) -> float:
        return self.scale**2 / math.prod(self.extent)


@wp.func
def _window(canvas: _Canvas, row: int, column: int) -> wp.uint64:
    """The 64 cells from a column on."""
    word = row * canvas.stride + (column >> 6)
    shift = wp.uint64(column & 63)
    return (at(canvas.bits, word) >> shift) | ((at(canvas.bits, word + 1) << wp.uint64(1)) << (wp.uint64(63) - shift))


@wp.func
def _blocked(canvas: _Canvas, row: int, column: int, length: int) -> wp.uint64:
    """For each of 64 columns from this one on, whether any of `length` cells from there is taken."""
    near = _window(canvas, row, column)
    if length < 64:
        far = _window(canvas, row, column + 64)
        covered = int(1)
        while covered < length:
            step = wp.uint64(wp.min(covered, length - covered))
            near |= (near >> step) | (far << (wp.uint64(64) - step))
            far |= far >> step
            covered += int(step)
        return near
    # All 64 runs hold the cells from the 64th to the first run's end.
    for start in range(64, length, 64):
        if (_window(canvas, row, column + start) & bits_between(0, length - start)) != NO_BITS:
            return bits_between(0, 64)
    blocked = wp.uint64(0)
    if near != NO_BITS:
        blocked = bits_between(0, highest_bit(near) + 1)
    beyond = _window(canvas, row, column + length)
    if beyond != NO_BITS:
        blocked |= bits_between(lowest_bit(beyond) + 1, 64)
    return blocked


@wp.func
def _free_columns(canvas: _Canvas, stencils: Stencils, stencil: int, row: int, column: int, room: int) -> wp.uint64:
    """At which of 64 columns the stencil fits, within `room` cells. Gaps within its own rows count as taken."""
    shape = stencils.shapes[stencil]
    free = bits_between(0, room - shape[0] + 1)
    for k in range(shape[1]):
        if free == NO_BITS:
            break
        own_row = k + (shape[1] >> 1)  # the middle is wide, and so the first to be blocked
        own_row -= wp.where(own_row < shape[1], 0, shape[1])
        begin = shape[0] - at(stencils.spaces, shape[2] + own_row)
        length = at(stencils.ends, shape[2] + own_row) - begin
        if length > 0:
            free &= ~_blocked(canvas, row + own_row, column + begin, length)
    return free


@wp.kernel
def _find_places(
    first: int, canvas: _Canvas, stencils: Stencils, begin: int, count: int, lane_words: int, rows: int, rise: int
) -> None:
    """A thread tries its lane's chart in one turn, at the columns of one word, in a few rows from the lowest up."""
    item = first + wp.tid()
    words = words_for(canvas.width)
    word = (item >> 2) % words
    lane = wp.min(word // lane_words, count - 1)
    lane_end = wp.where(lane == count - 1, canvas.width, 64 * lane_words * (lane + 1))
    chart = canvas.order[begin + lane]
    stencil = 4 * chart + (item & 3)
    height = stencils.shapes[stencil][1]
    first_row = (item >> 2) // words * rows * rise
    for row in range(first_row, wp.min(first_row + rows * rise, canvas.height - height + 1), rise):
        place = ((row + height) << _ROW_SHIFT) | ((64 * word) << _COLUMN_SHIFT) | (item & 3)
        if place > fresh_int32(canvas.places, chart):
            return
        free = _free_columns(canvas, stencils, stencil, row, 64 * word, lane_end - 64 * word)
        if free != NO_BITS:
            min_int32(canvas.places, chart, place | (lowest_bit(free) << _COLUMN_SHIFT))


@wp.func
def _placed(stencils: Stencils, chart: int, place: int) -> tuple[int, int, int]:
    """The stencil, and its first column and row."""
    stencil = 4 * chart + (place & 3)
    column = (place & ((1 << _ROW_SHIFT) - 1)) >> _COLUMN_SHIFT
    return stencil, column, (place >> _ROW_SHIFT) - stencils.shapes[stencil][1]


@wp.kernel
def _stamp(first: int, canvas: _Canvas, stencils: Stencils, begin: int, longest: int) -> None:
    """A thread copies one row of one chart to its place."""
    chart = canvas.order[begin + (first + wp.tid()) // longest]
    own_row = (first + wp.tid()) % longest
    if canvas.places[chart] == _NOWHERE:
        return
    stencil, column, row = _placed(stencils, chart, canvas.places[chart])
    shape = stencils.shapes[stencil]
    if own_row < shape[1]:
        shift = wp.uint64(column & 63)
        for word in range(words_for(shape[0])):
            bits = stencils.bits[shape[3] + own_row * words_for(shape[0]) + word]
            target = (row + own_row) * canvas.stride + (column >> 6) + word
            or_uint64(canvas.bits, target, bits << shift)
            or_uint64(canvas.bits, target + 1, (bits >> wp.uint64(1)) >> (wp.uint64(63) - shift))


@wp.kernel
def _to_square(
    first: int,
    points: wp.array[wp.vec2],
    charts: wp.array[int],
    stencils: Stencils,
    places: wp.array[int],
    extent: wp.vec2,
    uv: wp.array[wp.vec2],
) -> None:
    """A thread gives one corner its texture coordinates."""
    corner = first + wp.tid()
    chart = charts[corner // 3]
    stencil, column, row = _placed(stencils, chart, places[chart])
    cell = in_stencil(stencils, stencil, points[corner]) + wp.vec2(float(column), float(row))
    uv[corner] = wp.cw_div(cell, extent)


def _steps(longest: list[int], side: int) -> Iterator[tuple[int, int, int]]:
    """For charts of these falling sizes: each step's first chart, its number of charts, and the words of a lane."""
    begin = 0
    while begin < len(longest):
        words = 1 << ((_LANE_WIDTH * longest[begin] - 1) // 64).bit_length()  # a power of two, for equal lanes
        count = min(max(side // 64 // words, 1), len(longest) - begin)
        yield begin, count, max(side // 64 // count, 1)
        begin += count


def _lay_out(points: wp.array, charts: wp.array, sizes: np.ndarray, scale: float, side: int) -> _Layout:
    """If a chart finds no room, the height is far past the canvas's."""
    device = points.device
    cells = cells_of(sizes, scale)
    order = np.lexsort((-cells.min(axis=1), -cells.max(axis=1)))
    longest = cells.max(axis=1)[order].tolist()
    shortest = cells.min(axis=1)[order].tolist()
    stencils = draw_stencils(points, charts, sizes, scale)
    height = int(_CANVAS_HEIGHT * side)
    words = -(-side // 64)
    places = full(len(sizes), _NOWHERE, wp.int32, device)
    canvas = make(
        _Canvas,
        width=side,
        height=height,
        stride=words + 2,
        bits=zeros(height * (words + 2), wp.uint64, device),
        order=upload_int32(order, device),
        places=places,
    )
    rows = 1 if device.is_cuda else _ROWS_FOR_A_CPU_THREAD
    for begin, count, lane_words in _steps(longest, side):
        rise = min(1 + shortest[begin] // _RISES_IN_A_CHART, _HIGHEST_RISE)
        threads = 4 * words * -(-height // (rows * rise))
        launch(_find_places, threads, device, canvas, stencils, begin, count, lane_words, rows, rise, grain=64)
        launch(_stamp, count * longest[begin], device, canvas, stencils, begin, longest[begin])

    found = read_array(places)
    top = int(found.max()) >> _ROW_SHIFT
    right = ((found & ((1 << _ROW_SHIFT) - 1)) >> _COLUMN_SHIFT) + cells[np.arange(len(cells)), found & 1]
    return _Layout(stencils, places, scale, int(right.max()), top)


def _likely_scale(sizes: np.ndarray, side: int) -> float:
    """That at which the charts, whose area is 1, fill their share of the square with their padding."""
    rim = 2 * PADDING + 1
    outlines = rim * float(sizes.sum())
    room = _LIKELY_FILL * side**2 - rim**2 * len(sizes)
    return math.sqrt(outlines**2 / 4 + room) - outlines / 2


def pack(points: wp.array, charts: wp.array, sizes: np.ndarray, size: int) -> tuple[wp.array, float]:
    """Each corner's texture coordinates, and the texels around each chart in a texture of this size."""
    side = max(min(size, _LARGEST_SIDE), math.ceil(math.sqrt(_CELLS_FOR_A_CHART * len(sizes))))
    largest = (side - 2 * PADDING - 1) / float(sizes.max())  # at which the longest chart just fits
    scale = min(_likely_scale(sizes, side), largest)
    layouts: list[_Layout] = []
    while len(layouts) < _TRIES:
        layout = _lay_out(points, charts, sizes, scale, side)
        if layout.height > _CANVAS_HEIGHT * side:
            scale /= math.sqrt(_CANVAS_HEIGHT)
            continue
        layouts.append(layout)
        if abs(layout.height / side - 1) <= _GOOD_FIT or (scale == largest and layout.height <= side):
            break
        scale = min(scale * math.sqrt(side / layout.height), largest)

    # A few large charts, such as the two sides of a plate, leave much room unless they fill the width side by side.
    widest = float(sizes[sizes.prod(axis=1).argmax()].min()) * layout.scale
    if layout.fill < _POOR_FILL and widest > side / _MOST_ABREAST:
        shrinking = (side // math.ceil(side / widest) - 2 * PADDING - 1) / widest
        layouts.append(_lay_out(points, charts, sizes, min(shrinking, 1) * layout.scale, side))

    best = max(layouts, key=lambda each: each.scale / math.hypot(*each.extent))
    uv = empty(points.size, wp.vec2, points.device)
    launch(_to_square, points.size, points.device, points, charts, best.stencils, best.places, best.extent, uv)
    return uv, PADDING * size / max(best.extent)
