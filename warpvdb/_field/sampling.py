"""A field's values and gradients at points, and the way back from both to the field and the points."""

import warp as wp

from warpvdb._field.off_band import FieldView
from warpvdb._field.trilinear import cell_of, corner_rows, corner_values, interpolate, slope, within_cell
from warpvdb._grid.lattice import to_index
from warpvdb._grid.points import grid_of_row, point_at
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _sample(
    first: int,
    field: FieldView,
    narrow: wp.array2d[wp.float32],
    wide: wp.array2d[wp.float64],
    batch: wp.array[int],
    slopes: int,
    out: wp.array[float],
) -> None:
    """One of `narrow` and `wide` holds the points. `out` is flat: (M, C), or (M, C, 3) for slopes."""
    i = first + wp.tid()
    grid, point = grid_of_row(batch, i), wp.vec3d()
    if narrow.shape[0] > 0:
        point = point_at(narrow, i)
    else:
        point = point_at(wide, i)
    position = to_index(field.grid.lattice, grid, point)
    cell = cell_of(position)
    share, rows, channels = within_cell(position, cell), corner_rows(field, grid, cell), field.values.shape[1]
    for channel in range(channels):
        values = corner_values(field, rows, channel)
        if slopes == 0:
            out[i * channels + channel] = interpolate(values, share)
        else:
            rise = wp.cw_div(slope(values, share), wp.vec3(field.grid.lattice[grid, 0]))
            for axis in range(3):
                out[3 * (i * channels + channel) + axis] = rise[axis]


def sample(field: FieldView, values: wp.array, points: wp.array, batch: wp.array | None, slopes: bool) -> wp.array:
    """(M,) or (M, C), with a last axis of 3 for `slopes`. `values` is the array that `field` shows."""
    count, device = points.shape[0], points.device
    shape = (count, *values.shape[1:], 3) if slopes else (count, *values.shape[1:])
    out = empty(count * field.values.shape[1] * (3 if slopes else 1), wp.float32, device)
    pair = (points, None) if points.dtype is wp.float32 else (None, points)
    launch(_sample, count, device, field, *pair, batch, int(slopes), out, grain=1024)

    def backward(seed: wp.array, to_values: wp.array | None, to_points: wp.array | None) -> None:
        from warpvdb._field.sampling_backward import pull_back

        pull_back(field, points, batch, slopes, seed, to_values, to_points)

    return differentiable(out if len(shape) == 1 else out.reshape(shape), (values, points), backward)
