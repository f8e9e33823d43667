"""The sign of a distance field where it has no voxels.

The band parts inside from outside, so along any lattice line a voxel off the band has the sign of the band voxels
before and after it. In a whole field the line along z always tells; the other two serve fields that were clipped.
"""

import warp as wp

from warpvdb._grid.columns import column_key, column_leaf, same_column, sorted_columns
from warpvdb._grid.keys import bit_of, first_not_below, leaf_key, leaf_of
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, row_in_leaf
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.rows import voxel_in
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

INSIDE = wp.constant(wp.int64(-2))  # in a row map, beside -1 for a voxel that has the plain background


@wp.struct
class Band:
    """A distance field inside a kernel."""

    leaves: LeafView
    values: wp.array[float]
    columns: wp.array2d[wp.int64]  # `sorted_columns` along each axis


def band_of(leaves: Leaves, values: wp.array) -> Band:
    columns = empty((3, leaves.count), wp.int64, leaves.device)
    for axis in range(3 if leaves.count else 0):
        wp.copy(columns[axis], sorted_columns(leaves, axis))
    band = Band()
    band.leaves, band.values, band.columns = leaves.view, values, columns
    return band


@wp.func
def _next_row(band: Band, grid: int, ijk: wp.vec3i, axis: int, start: int, step: int) -> int:
    """The row of the first band voxel from `ijk` on in one direction, or -1; `start` is its place in the columns."""
    key = column_key(leaf_of(ijk), axis)
    place = start
    while place >= band.leaves.starts[grid] and place < band.leaves.starts[grid + 1]:
        if not same_column(band.columns[axis, place], key):
            break
        at = column_leaf(band.columns[axis, place], axis)
        leaf = find_leaf(band.leaves, grid, at)
        voxel = wp.vec3i(ijk)
        voxel[axis] = wp.clamp(ijk[axis], 8 * at[axis], 8 * at[axis] + 7)
        while (voxel[axis] >> 3) == at[axis]:
            if has_bit(band.leaves.masks[8 * leaf + (voxel[0] & 7)], bit_of(voxel)):
                return int(row_in_leaf(band.leaves, leaf, voxel))
            voxel[axis] += step
        place += step
    return -1


@wp.func
def is_inside(band: Band, grid: int, ijk: wp.vec3i) -> bool:
    """For a voxel that is not in the band."""
    if leaf_key(leaf_of(ijk)) < wp.int64(0):
        return False
    begin, end = band.leaves.starts[grid], band.leaves.starts[grid + 1]
    axis = int(2)
    while axis >= 0:
        key = column_key(leaf_of(ijk), axis)
        keys = band.columns[axis]
        after = _next_row(band, grid, ijk, axis, first_not_below(keys, begin, end, key), 1)
        before = _next_row(band, grid, ijk, axis, first_not_below(keys, begin, end, key + wp.int64(1)) - 1, -1)
        if before >= 0 and after >= 0:  # should they disagree, the one further from the surface wins
            return band.values[before] + band.values[after] < 0.0
        if before >= 0 or after >= 0:
            return band.values[wp.max(before, after)] < 0.0
        axis -= 1
    return False


@wp.kernel
def _mark_inside(
    first: int,
    band: Band,
    ijk: wp.array2d[int],
    batch: wp.array[int],
    shifts: wp.array2d[int],
    rows: wp.array[wp.int64],
) -> None:
    query = first + wp.tid()
    if rows[query] < wp.int64(0):
        grid = grid_of_row(batch, query)
        if is_inside(band, grid, voxel_in(ijk, query) + voxel_in(shifts, grid)):
            rows[query] = INSIDE


def mark_inside(band: Band, ijk: wp.array, batch: wp.array | None, shifts: wp.array, rows: wp.array) -> None:
    """In the rows that were looked up for `ijk + shifts[grid]`, change each -1 that lies inside to INSIDE."""
    launch(_mark_inside, rows.shape[0], rows.device, band, ijk, batch, shifts, rows, grain=512)
