"""Sampling a staggered (MAC) field, whose channels each have their own cell. Few need it, so it compiles apart."""

import warp as wp

from warpvdb._field.off_band import FieldView
from warpvdb._field.trilinear import cell_of, corner_rows, corner_values, interpolate, position_for, slope, within_cell
from warpvdb._grid.points import grid_of_row
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _sample_faces(
    first: int, field: FieldView, points: Reals, batch: wp.array[int], slopes: bool, out: wp.array[float]
) -> None:
    i = first + wp.tid()
    grid = grid_of_row(batch, i)
    for channel in range(field.values.shape[1]):
        position, at = position_for(field, grid, load_row(points, i), channel), 3 * i + channel
        cell = cell_of(position)
        values = corner_values(field.values, field.background, corner_rows(field, grid, cell), channel)
        if slopes:
            rise = slope(values, within_cell(position, cell))
            for axis in range(3):
                out[3 * at + axis] = rise[axis] * float(field.grid.lattice[grid, 2][axis])
        else:
            out[at] = interpolate(values, within_cell(position, cell))


def sample_staggered(field: FieldView, points: wp.array, batch: wp.array | None, slopes: bool, out: wp.array) -> None:
    launch(_sample_faces, points.shape[0], points.device, field, reals(points), batch, slopes, out, grain=512)
