"""Trilinear interpolation inside a kernel. Corner c of a cell lies at (c >> 2, c >> 1 & 1, c & 1)."""

from typing import Any

import warp as wp

from warpvdb._field.off_band import FieldView, row_or_side, side_of, value_in_row
from warpvdb._grid.directory import fetch_word, into_box, is_searched
from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.lattice import floor_voxel
from warpvdb._runtime.bits import bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY

wp.set_module_options(FORWARD_ONLY)

Rows: Any = wp.types.vector(8, wp.int32)
Corners: Any = wp.types.vector(8, wp.float32)


@wp.func
def position_of(lattice: wp.array2d[wp.vec3d], grid: int, point: wp.vec3d) -> wp.vec3d:
    """`to_index` without its divisions, for a view's lattice."""
    return wp.cw_mul(point - lattice[grid, 1], lattice[grid, 2])


@wp.func
def position_for(field: FieldView, grid: int, point: wp.vec3d, channel: int) -> wp.vec3d:
    """A point among one channel's samples, which in a staggered field lie half a voxel lower along its axis."""
    position = position_of(field.grid.lattice, grid, point)
    if field.staggered:
        position += wp.float64(0.5) * wp.vec3d(wp.vec3i(int(channel == 0), int(channel == 1), int(channel == 2)))
    return position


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
def _step_to(corner: int) -> wp.vec3i:
    return wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)


@wp.func
def _rows_by_search(field: FieldView, grid: int, cell: wp.vec3i) -> Rows:
    """A loop that is not unrolled and indexes no vector, so that it costs the usual case no registers."""
    rows, corner = Rows(), int(0)
    while corner < 8:
        row = row_or_side(field, grid, cell + _step_to(corner))
        rows = Rows(rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7], row)
        corner += 1
    return rows


@wp.func
def corner_rows(field: FieldView, grid: int, cell: wp.vec3i) -> Rows:
    """The row, or the side, of each corner. The reads of each stage are independent, so a GPU overlaps them."""
    if is_searched(field.grid):
        return _rows_by_search(field, grid, cell)
    low, high = into_box(field.grid, grid, cell), into_box(field.grid, grid, cell + wp.vec3i(1))
    steps = wp.vec3i(field.grid.boxes[grid, 2][0], field.grid.boxes[grid, 2][1], 1)
    start = field.grid.boxes[grid, 2][2] + wp.dot(leaf_of(low) - leaf_of(field.grid.boxes[grid, 0]), steps)
    onward = wp.cw_mul(leaf_of(high) - leaf_of(low), steps)
    entries, rows = Rows(), Rows()
    for corner in range(8):
        entries[corner] = field.grid.table[start + wp.dot(_step_to(corner), onward)]
    for corner in range(8):
        boxed = low + wp.cw_mul(_step_to(corner), high - low)
        word = fetch_word(field.grid.words, wp.max(entries[corner], 0), boxed[0])
        there = entries[corner] >= 0 and boxed == cell + _step_to(corner) and has_bit(word[0], bit_of(boxed))
        rows[corner] = wp.where(there, int(word[1]) + bits_below(word[0], bit_of(boxed)), -1)
    if wp.min(rows) < 0:
        for corner in range(8):
            if rows[corner] < 0:
                boxed = low + wp.cw_mul(_step_to(corner), high - low)
                rows[corner] = side_of(field.inside, field.corners, entries[corner], boxed)
    return rows


@wp.func_grad(corner_rows)
def _rows_have_no_gradient(field: FieldView, grid: int, cell: wp.vec3i, _: Rows) -> None:
    """Spares users' backward kernels the work."""
    pass


@wp.func
def corner_values(table: wp.array2d[float], background: wp.vec2, rows: Rows, channel: int) -> Corners:
    values = Corners()
    for corner in range(8):
        values[corner] = value_in_row(table, background, rows[corner], channel)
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
    square = wp.vec4(v[0], v[2], v[4], v[6]) + t[2] * wp.vec4(v[1] - v[0], v[3] - v[2], v[5] - v[4], v[7] - v[6])
    low, high = square[0] + t[1] * (square[1] - square[0]), square[2] + t[1] * (square[3] - square[2])
    value = low + t[0] * (high - low)
    if wp.isfinite(value):
        return value
    return _mix(_mix_square(v[0], v[1], v[2], v[3], t[1], t[2]), _mix_square(v[4], v[5], v[6], v[7], t[1], t[2]), t[0])


@wp.func
def slope(v: Corners, t: wp.vec3) -> wp.vec3:
    """The gradient of `interpolate`, for each voxel of length."""
    return wp.vec3(
        _mix_square(_rise(v[0], v[4]), _rise(v[1], v[5]), _rise(v[2], v[6]), _rise(v[3], v[7]), t[1], t[2]),
        _mix_square(_rise(v[0], v[2]), _rise(v[1], v[3]), _rise(v[4], v[6]), _rise(v[5], v[7]), t[0], t[2]),
        _mix_square(_rise(v[0], v[1]), _rise(v[2], v[3]), _rise(v[4], v[5]), _rise(v[6], v[7]), t[0], t[1]),
    )
