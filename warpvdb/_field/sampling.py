"""A field's values and gradients at points, and the way back from both to the field and the points."""

from typing import Any

import warp as wp

from warpvdb._field.off_band import FieldView
from warpvdb._field.trilinear import (
    Rows,
    cell_of,
    corner_rows,
    corner_values,
    interpolate,
    position_of,
    slope,
    within_cell,
)
from warpvdb._grid.points import grid_of_row, point_at
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _locate(field: FieldView, grid: int, point: wp.vec3d) -> tuple[Rows, wp.vec3]:
    position = position_of(field.grid.lattice, grid, point)
    cell = cell_of(position)
    return corner_rows(field, grid, cell), within_cell(position, cell)


@wp.kernel
def _sample(first: int, field: FieldView, points: wp.array2d[Any], batch: wp.array[int], out: wp.array[float]) -> None:
    i, channels = first + wp.tid(), field.values.shape[1]
    rows, share = _locate(field, grid_of_row(batch, i), point_at(points, i))
    if channels == 1:  # without a loop, the GPU keeps no addresses in registers
        out[i] = interpolate(corner_values(field.values, field.background, rows, 0), share)
        return
    for channel in range(channels):
        out[i * channels + channel] = interpolate(corner_values(field.values, field.background, rows, channel), share)


@wp.kernel
def _sample_slopes(
    first: int, field: FieldView, points: wp.array2d[Any], batch: wp.array[int], out: wp.array[float]
) -> None:
    i, channels = first + wp.tid(), field.values.shape[1]
    grid = grid_of_row(batch, i)
    rows, share = _locate(field, grid, point_at(points, i))
    for channel in range(channels):
        rise = slope(corner_values(field.values, field.background, rows, channel), share)
        for axis in range(3):
            out[3 * (i * channels + channel) + axis] = rise[axis] * float(field.grid.lattice[grid, 2][axis])


# Not `Reals`: filling a struct would add to the host's time, which rules all but the largest calls.
_KERNELS = {
    (kernel is _sample_slopes, real): wp.overload(kernel, {"points": wp.array2d[real]})
    for kernel in (_sample, _sample_slopes)
    for real in (wp.float32, wp.float64)
}


def sample(field: FieldView, values: wp.array, points: wp.array, batch: wp.array | None, slopes: bool) -> wp.array:
    """(M,) or (M, C), with a last axis of 3 for `slopes`. `values` is the array that `field` shows."""
    count, device = points.shape[0], points.device
    shape = (count, *values.shape[1:], 3) if slopes else (count, *values.shape[1:])
    out = empty(count * field.values.shape[1] * (3 if slopes else 1), wp.float32, device)
    if field.staggered:
        from warpvdb._field.staggered import sample_staggered

        sample_staggered(field, points, batch, slopes, out)
    else:
        launch(_KERNELS[slopes, points.dtype], count, device, field, points, batch, out, grain=1024)

    def backward(seed: wp.array, to_values: wp.array | None, to_points: wp.array | None) -> None:
        from warpvdb._field.sampling_backward import pull_back

        pull_back(field, points, batch, slopes, seed, to_values, to_points)

    return differentiable(out if len(shape) == 1 else out.reshape(shape), (values, points), backward)
