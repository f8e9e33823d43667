"""Trilinear interpolation inside a kernel. Corner c of a cell lies at (c >> 2, c >> 1 & 1, c & 1)."""

from typing import Any

import warp as wp

from warpvdb._field.off_band import FieldView, side_of, value_in_row
from warpvdb._grid.directory import entry_of, into_box, row_in_word
from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.lattice import floor_voxel
from warpvdb._runtime.launch import FORWARD_ONLY

wp.set_module_options(FORWARD_ONLY)

Rows: Any = wp.types.vector(8, wp.int32)
Corners: Any = wp.types.vector(8, wp.float32)


@wp.func
def cell_of(position: wp.vec3d) -> wp.vec3i:
    return floor_voxel(position, wp.float64(0.0))


@wp.func
def within_cell(position: wp.vec3d, cell: wp.vec3i) -> wp.vec3:
    """From 0 to 1, also for points too far away to have a cell. NaN stays."""
    share = wp.vec3(position - wp.vec3d(cell))
    return wp.vec3(
        wp.where(wp.abs(share[0]) > 1.0, 0.0, share[0]),
        wp.where(wp.abs(share[1]) > 1.0, 0.0, share[1]),
        wp.where(wp.abs(share[2]) > 1.0, 0.0, share[2]),
    )


@wp.func
def corner_rows(field: FieldView, grid: int, cell: wp.vec3i) -> Rows:
    """The row, or the side, of each corner. Most cells lie in one leaf and two words, so those are fetched once."""
    low, high = into_box(field.grid, grid, cell), into_box(field.grid, grid, cell + wp.vec3i(1))
    rows = Rows()
    leaf = leaf_of(low)
    entry = entry_of(field.grid, grid, leaf)
    if entry < 0 and leaf == leaf_of(high):
        return Rows(side_of(field, entry, low))
    held, word = int(-1), wp.vec2ul()
    for corner in range(8):
        step = wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
        boxed = low + wp.cw_mul(step, high - low)
        if not leaf_of(boxed) == leaf:
            leaf = leaf_of(boxed)
            entry = entry_of(field.grid, grid, leaf)
        row = int(-1)
        if entry >= 0 and boxed == cell + step:
            if held != 8 * entry + (boxed[0] & 7):
                held = 8 * entry + (boxed[0] & 7)
                word = field.grid.words[held]
            row = int(row_in_word(word, bit_of(boxed)))
        if row < 0:
            row = side_of(field, entry, boxed)
        rows[corner] = row
    return rows


@wp.func
def corner_values(field: FieldView, rows: Rows, channel: int) -> Corners:
    values = Corners()
    for corner in range(8):
        values[corner] = value_in_row(field, rows[corner], channel)
    return values


@wp.func
def _mix(low: float, high: float, share: float) -> float:
    """Exact between equal values. An infinite or NaN background does not reach a point that gives it no weight."""
    if wp.isfinite(high - low):
        return low + share * (high - low)
    return wp.where(share == 0.0, low, wp.where(share == 1.0, high, low * (1.0 - share) + high * share))


@wp.func
def _rise(low: float, high: float) -> float:
    return wp.where(wp.isinf(low) and low == high, 0.0, high - low)


@wp.func
def _mix_square(a: float, b: float, c: float, d: float, slow: float, fast: float) -> float:
    return _mix(_mix(a, b, fast), _mix(c, d, fast), slow)


@wp.func
def interpolate(v: Corners, t: wp.vec3) -> float:
    return _mix(_mix_square(v[0], v[1], v[2], v[3], t[1], t[2]), _mix_square(v[4], v[5], v[6], v[7], t[1], t[2]), t[0])


@wp.func
def slope(v: Corners, t: wp.vec3) -> wp.vec3:
    """The gradient of `interpolate`, for each voxel of length."""
    return wp.vec3(
        _mix_square(_rise(v[0], v[4]), _rise(v[1], v[5]), _rise(v[2], v[6]), _rise(v[3], v[7]), t[1], t[2]),
        _mix_square(_rise(v[0], v[2]), _rise(v[1], v[3]), _rise(v[4], v[6]), _rise(v[5], v[7]), t[0], t[2]),
        _mix_square(_rise(v[0], v[1]), _rise(v[2], v[3]), _rise(v[4], v[5]), _rise(v[6], v[7]), t[0], t[1]),
    )
