"""The derivatives of sampling. They have a module of their own, so that only those who train wait for it to compile."""

import warp as wp

from warpvdb._field.off_band import FieldView, as_table
from warpvdb._field.trilinear import Rows, cell_of, corner_rows, corner_values, position_for, slope, within_cell
from warpvdb._grid.points import grid_of_row
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.atomics import add_to_table
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _pull_back(
    first: int,
    field: FieldView,
    points: Reals,
    batch: wp.array[int],
    slopes: bool,
    seed: wp.array[float],
    to_values: wp.array2d[float],
    to_points: Reals,
) -> None:
    i = first + wp.tid()
    grid, channels = grid_of_row(batch, i), field.values.shape[1]
    size, share, rows = wp.vec3(field.grid.lattice[grid, 0]), wp.vec3(), Rows()
    wants_values, wants_points = to_values.shape[0] > 0, to_points.narrow.shape[0] + to_points.wide.shape[0] > 0
    moved = wp.vec3()
    for channel in range(channels):
        if channel == 0 or field.staggered:
            position = position_for(field, grid, load_row(points, i), channel)
            cell = cell_of(position)
            share = within_cell(position, cell)
            rows = corner_rows(field, grid, cell)
        values, at = corner_values(field.values, field.background, rows, channel), i * channels + channel
        on_value, on_slope = float(0.0), wp.vec3()
        if slopes:
            on_slope = wp.cw_div(wp.vec3(seed[3 * at], seed[3 * at + 1], seed[3 * at + 2]), size)
            axis = int(0)
            while axis < 3:  # the slope is linear along each axis, so its change over the cell is its derivative
                low, high = wp.vec3(share), wp.vec3(share)
                low[axis] = 0.0
                high[axis] = 1.0
                if wp.max(wp.abs(on_slope)) != 0.0:
                    moved[axis] += wp.dot(on_slope, slope(values, high) - slope(values, low))
                axis += 1
        elif seed[at] != 0.0:  # a result that the loss leaves out may be NaN
            on_value = seed[at]
            moved += on_value * slope(values, share)
        corner = int(0)
        while corner < 8 and wants_values:
            upper = wp.vec3(wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1))
            way = 2.0 * upper - wp.vec3(1.0)
            near = wp.vec3(1.0) - upper + wp.cw_mul(way, share)
            tilt = wp.cw_mul(way, wp.vec3(near[1] * near[2], near[0] * near[2], near[0] * near[1]))
            if rows[corner] >= 0:
                change = on_value * near[0] * near[1] * near[2] + wp.dot(on_slope, tilt)
                add_to_table(to_values, rows[corner], channel, change)
            corner += 1
    if wants_points:
        store_row(to_points, i, load_row(to_points, i) + wp.vec3d(wp.cw_div(moved, size)))


def pull_back(
    field: FieldView,
    points: wp.array,
    batch: wp.array | None,
    slopes: bool,
    seed: wp.array,
    to_values: wp.array | None,
    to_points: wp.array | None,
) -> None:
    """Add what `seed`, the gradient of the samples, means for the values and for the points."""
    targets = None if to_values is None else as_table(to_values), Reals() if to_points is None else reals(to_points)
    inputs = field, reals(points), batch, slopes, seed.flatten()
    launch(_pull_back, points.shape[0], points.device, *inputs, *targets, grain=512)
