"""Constructive solid geometry: union, intersection and difference of distance fields, as minima and maxima."""

import math

import numpy as np
import warp as wp

from warpvdb._field.off_band import INSIDE, FieldView, row_or_side
from warpvdb._field.sparse_field import SparseField
from warpvdb._field.trimming import surface_corners
from warpvdb._grid.bands import near_surface
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.rows import voxel_in, voxels_and_grids
from warpvdb._grid.sets import subset, union
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._grid.windows import translate
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32

wp.set_module_options(FORWARD_ONLY)

# Each operation is a minimum, with these signs on the first operand (and the result) and on the second.
_SIGNS = {"|": (1.0, 1.0), "&": (-1.0, -1.0), "-": (-1.0, 1.0)}


@wp.func
def _distance_or_infinity(field: FieldView, grid: int, ijk: wp.vec3i) -> float:
    """Off its band a field only knows its side, so its background must never replace the other's distance."""
    row = row_or_side(field, grid, ijk)
    if row >= 0:
        return field.values[row, 0]
    return wp.where(row == INSIDE, -wp.inf, wp.inf)


@wp.kernel
def _choose(
    first: int,
    one: FieldView,
    other: FieldView,
    signs: wp.vec2,
    ijk: wp.array2d[int],
    batch: wp.array[int],
    shifts: wp.array2d[int],
    blend: float,
    far: float,
    values: wp.array[float],
) -> None:
    row = first + wp.tid()
    grid = grid_of_row(batch, row)
    voxel = voxel_in(ijk, row)
    a = signs[0] * _distance_or_infinity(one, grid, voxel)
    b = signs[1] * _distance_or_infinity(other, grid, voxel - voxel_in(shifts, grid))
    value = wp.where(wp.isnan(b) or b < a, b, a)
    if blend > 0.0 and wp.max(a, b) < blend and wp.isfinite(value):
        value = blend - blend * wp.length(wp.vec2(1.0 - a / blend, 1.0 - b / blend))  # a quarter circle in (a, b)
    value *= signs[0]
    values[row] = wp.where(wp.isinf(value), wp.sign(value) * far, value)


def combine(one: SparseField, other: SparseField, operation: str, blend: float = 0.0) -> SparseField:
    """The result keeps the narrower band, and every corner of a cell that its surface passes through.

    `blend` rounds the seam, and needs true distances on bands that are wider than it.
    """
    shifts = one.grid.shift_from(other.grid)
    device = one.grid.device
    leaves = union(one.grid.leaves, translate(other.grid.leaves, shifts, strict=True))
    grid = SparseGrid(leaves, one.grid.voxel_size, one.grid.origin, one.grid.batched or other.grid.batched)
    background = min(one.background, other.background)
    largest = float(np.finfo(np.float32).max)
    band = min(background, largest / 2)
    far = min(max(1.001 * band, math.sqrt(3) * grid.voxel_size.max(initial=0)), largest)  # just off the band
    values = empty(leaves.num_voxels, wp.float32, device)
    voxels = voxels_and_grids(leaves)
    inputs = one.view, other.view, wp.vec2(*_SIGNS[operation]), *voxels, upload_int32(shifts, device)
    launch(_choose, values.size, device, *inputs, blend, far, values, grain=2048)
    masks = near_surface(leaves, values, band, surface_corners(leaves, values))
    kept = SparseField(grid, values).onto(subset(leaves, masks))
    return SparseField(kept.grid, kept.values, background, signed=True)
