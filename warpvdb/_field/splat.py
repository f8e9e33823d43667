"""Values at points, shared out to the voxels around them: the transpose of trilinear sampling.

The (point, corner) pairs are sorted by voxel, so each voxel adds its own in a fixed order and results repeat.
"""

import warp as wp

from warpvdb._field.off_band import FieldView, as_table, field_view
from warpvdb._field.transfer import launch_by_row
from warpvdb._field.trilinear import cell_of, corner_rows, corner_values, interpolate, position_of, slope, within_cell
from warpvdb._grid.groups import group_by_row
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _weigh_corners(
    first: int,
    field: FieldView,
    points: Reals,
    batch: wp.array[int],
    rows: wp.array[wp.int64],
    weights: wp.array[float],
) -> None:
    """A corner that is missing or has no weight gets the row past the last, which nothing reads."""
    i = first + wp.tid()
    grid = grid_of_row(batch, i)
    position = position_of(field.grid.lattice, grid, load_row(points, i))
    cell = cell_of(position)
    found, share = corner_rows(field, grid, cell), within_cell(position, cell)
    for corner in range(8):
        weight = wp.where((corner & 4) != 0, share[0], 1.0 - share[0])
        weight *= wp.where((corner & 2) != 0, share[1], 1.0 - share[1])
        weight *= wp.where((corner & 1) != 0, share[2], 1.0 - share[2])
        weights[8 * i + corner] = weight
        rows[8 * i + corner] = wp.int64(
            wp.where(found[corner] >= 0 and weight > 0.0, found[corner], field.values.shape[0])
        )


@wp.kernel
def _add_up(
    first: int,
    lanes: int,
    values: wp.array2d[float],
    weights: wp.array[float],
    pairs: wp.array[int],
    offsets: wp.array[wp.int64],
    out: wp.array2d[float],
) -> None:
    i = first + wp.tid()
    row = i // lanes
    for channel in range(i % lanes, out.shape[1], lanes):
        total = wp.float64(0.0)
        for place in range(int(offsets[row]), int(offsets[row + 1])):
            total += wp.float64(weights[pairs[place]]) * wp.float64(values[pairs[place] >> 3, channel])
        out[row, channel] = float(total)


@wp.kernel
def _pull_back(
    first: int,
    seed: FieldView,
    points: Reals,
    batch: wp.array[int],
    values: wp.array2d[float],
    to_values: wp.array2d[float],
    to_points: Reals,
) -> None:
    i = first + wp.tid()
    grid = grid_of_row(batch, i)
    position = position_of(seed.grid.lattice, grid, load_row(points, i))
    cell = cell_of(position)
    rows, share = corner_rows(seed, grid, cell), within_cell(position, cell)
    if wp.max(rows) < 0:
        return
    moved = wp.vec3()
    for channel in range(values.shape[1]):
        corners = corner_values(seed.values, seed.background, rows, channel)
        moved += values[i, channel] * slope(corners, share)
        if to_values.shape[0] > 0:
            to_values[i, channel] = to_values[i, channel] + interpolate(corners, share)
    if to_points.narrow.shape[0] + to_points.wide.shape[0] > 0:
        store_row(to_points, i, load_row(to_points, i) + wp.cw_mul(wp.vec3d(moved), seed.grid.lattice[grid, 2]))


def splat(grid: SparseGrid, points: wp.array, values: wp.array, batch: wp.array | None) -> wp.array:
    """(N,) or (N, C) sums on the grid's voxels, for `values` of (M,) or (M, C)."""
    device, count, voxels = grid.device, points.shape[0], grid.leaves.num_voxels

    def on_grid(array: wp.array) -> FieldView:
        return field_view(grid.view, grid.leaves, array, (0.0, 0.0), signed=False)

    out = empty((voxels, *values.shape[1:]), wp.float32, device)
    if voxels:
        rows, weights = empty(8 * count, wp.int64, device), empty(8 * count, wp.float32, device)
        launch(_weigh_corners, count, device, on_grid(out), reals(points), batch, rows, weights, grain=1024)
        table = as_table(values) if count else None
        launch_by_row(_add_up, as_table(out), table, weights, *group_by_row(rows, voxels))

    def backward(seed: wp.array, to_values: wp.array | None, to_points: wp.array | None) -> None:
        if count:
            to_table = None if to_values is None else as_table(to_values)
            inputs = on_grid(seed), reals(points), batch, as_table(values)
            launch(_pull_back, count, device, *inputs, to_table, Reals() if to_points is None else reals(to_points))

    return differentiable(out, (values, points), backward)
