"""One step of dilation or erosion, for masks on a fixed table of leaves. What would fall outside them is lost."""

from typing import NamedTuple, TypeAlias

import warp as wp

from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.masks import Z_FIRST, Z_LAST, Mask
from warpvdb._runtime.bits import ALL_BITS, NO_BITS
from warpvdb._runtime.indexing import at, in_table
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.records import record
from warpvdb._runtime.search import run_of

wp.set_module_options(WITH_LANES)

_Row: TypeAlias = wp.types.vector(10, wp.uint64)  # type: ignore[valid-type]


class Stencil(NamedTuple):
    """The voxels that each voxel looks at."""

    ways: int  # two bits for each of x, y and z: whether to look behind, and whether ahead
    axes: int  # how many coordinates one look may change


FACES = Stencil(0b111111, 1)
EDGES = Stencil(0b111111, 2)
CORNERS = Stencil(0b111111, 3)
STENCILS = {6: FACES, 18: EDGES, 26: CORNERS}  # by connectivity
CELL_CORNERS = Stencil(0b101010, 3)  # from a cell, which is named by its lowest corner
CELLS_AROUND = Stencil(0b010101, 3)  # from a corner


class Turn(NamedTuple):
    """For a batch whose grids take different steps. The others keep their masks."""

    starts: wp.array  # each grid's first leaf
    ranges: wp.array  # (B,) vec2i: each grid's steps, half open
    number: int


@record
class _Shift:
    """How the bits of a word move along y or z, and which of them arrive in the leaf."""

    up: wp.uint64
    kept_up: wp.uint64
    down: wp.uint64
    kept_down: wp.uint64


@wp.func
def _all_if(condition: bool) -> wp.uint64:
    return wp.where(condition, ALL_BITS, NO_BITS)


@wp.func
def _shift_from(aside: int, ways: int, stride: int, first: wp.uint64, last: wp.uint64) -> _Shift:
    """For a word of the leaf that lies -1, 0 or 1 `aside`. `first` and `last` are a word's end rows on that axis."""
    behind = _all_if((ways & 1) != 0)
    ahead = _all_if((ways & 2) != 0)
    if aside == 0:
        return _Shift(wp.uint64(stride), ~first & behind, wp.uint64(stride), ~last & ahead)
    across = wp.uint64(7 * stride)
    return _Shift(across, last & ahead & _all_if(aside > 0), across, first & behind & _all_if(aside < 0))


@wp.func
def _moved(word: wp.uint64, shift: _Shift) -> wp.uint64:
    return ((word << shift.up) & shift.kept_up) | ((word >> shift.down) & shift.kept_down)


@wp.func
def _word(masks: wp.array[wp.uint64], leaf: int, x: int, missing: wp.uint64) -> wp.uint64:
    return wp.where(leaf < 0, missing, at(masks, 8 * wp.max(leaf, 0) + x))


@wp.kernel
def _step(
    first: int,
    masks: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    ways: int,
    axes: int,
    erode: bool,
    set_beyond: bool,
    within: wp.array[wp.uint64],
    without: wp.array[wp.uint64],
    starts: wp.array[int],
    ranges: wp.array[wp.vec2i],
    turn: int,
    result: wp.array[wp.uint64],
) -> None:
    """A thread takes one leaf, and the nine rows of three leaves along x that lie around it.

    To erode is to grow the clear bits.
    """
    leaf = first + wp.tid()
    flip = _all_if(erode)
    missing = _all_if(set_beyond)
    grown = Mask()
    settled = wp.uint64(ALL_BITS)
    for x in range(8):
        grown[x] = at(masks, 8 * leaf + x) ^ flip
        settled &= grown[x]
    rows = wp.where(settled == ALL_BITS, 0, 9)
    if is_given(ranges):
        turns = ranges[run_of(starts, leaf)]
        rows = wp.where(turn < turns[0] or turn >= turns[1], 0, rows)

    behind = _all_if((ways & 1) != 0)
    ahead = _all_if((ways & 2) != 0)
    two_axes = _all_if(axes >= 2)
    three_axes = _all_if(axes >= 3)
    for number in range(rows):
        y = number // 3 - 1
        z = number % 3 - 1
        along_y = _shift_from(y, ways >> 2, 8, wp.uint64(0xFF), wp.uint64(0xFF) << wp.uint64(56))
        along_z = _shift_from(z, ways >> 4, 1, Z_FIRST, Z_LAST)
        reaches_y = y == 0 or (along_y.kept_up | along_y.kept_down) != NO_BITS
        reaches_z = z == 0 or (along_z.kept_up | along_z.kept_down) != NO_BITS
        if not reaches_y or not reaches_z or y * y + z * z > axes:
            continue
        row = _Row()
        row[0] = _word(masks, in_table(neighbors, 27, leaf, neighbor_slot(-1, y, z)), 7, missing) ^ flip
        row[9] = _word(masks, in_table(neighbors, 27, leaf, neighbor_slot(1, y, z)), 0, missing) ^ flip
        middle = in_table(neighbors, 27, leaf, neighbor_slot(0, y, z))
        for x in range(8):
            row[x + 1] = _word(masks, middle, x, missing) ^ flip
        level_y = _all_if(y == 0)
        level_z = _all_if(z == 0)
        for x in range(8):
            beside = (row[x] & behind) | (row[x + 2] & ahead)
            # What may still change no more coordinates, one more, and two more.
            none = row[x + 1] | beside
            one = row[x + 1] | (beside & two_axes)
            two = (row[x + 1] & two_axes) | (beside & three_axes)
            word = _moved((one & level_z) | _moved(two, along_z), along_y)
            grown[x] = grown[x] | word | (((none & level_z) | _moved(one, along_z)) & level_y)

    for x in range(8):
        word = grown[x] ^ flip
        if is_given(within):
            word &= at(within, 8 * leaf + x)
        if is_given(without):
            word &= ~at(without, 8 * leaf + x)
        result[8 * leaf + x] = word


def stepped(
    masks: wp.array,
    neighbors: wp.array,
    stencil: Stencil,
    *,
    erode: bool = False,
    set_beyond: bool = False,
    within: wp.array | None = None,
    without: wp.array | None = None,
    turn: Turn | None = None,
    out: wp.array | None = None,
) -> wp.array:
    """The voxels for which any of those in the stencil is set or, to `erode`, all of them.

    A missing leaf is clear, unless `set_beyond`. The result is cut down to what is `within` and not in `without`.
    """
    result = empty(masks.size, wp.uint64, masks.device) if out is None else out
    starts, ranges, number = turn or (None, None, 0)
    launch(
        _step,
        masks.size // 8,
        masks.device,
        masks,
        neighbors,
        stencil.ways,
        stencil.axes,
        erode,
        set_beyond,
        within,
        without,
        starts,
        ranges,
        number,
        result,
        grain=1024,
    )
    return result


@wp.kernel
def _combine(
    first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64], subtract: bool, result: wp.array[wp.uint64]
) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    result[i] = wp.where(subtract, masks[i] & ~other[i], masks[i] | other[i])


def _combined(masks: wp.array, other: wp.array, *, subtract: bool) -> wp.array:
    result = empty(masks.size, wp.uint64, masks.device)
    launch(_combine, masks.size, masks.device, masks, other, subtract, result, grain=1 << 16)
    return result


def united(masks: wp.array, other: wp.array) -> wp.array:
    return _combined(masks, other, subtract=False)


def less(masks: wp.array, other: wp.array) -> wp.array:
    return _combined(masks, other, subtract=True)
