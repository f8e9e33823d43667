"""Union, intersection and difference of distance fields."""

import math
from typing import Any

import numpy as np
import warp as wp

from warpvdb._api.field import Field
from warpvdb._errors import InputError
from warpvdb._field.off_band import INSIDE, FieldView, row_or_side
from warpvdb._field.trimming import near_surface, surface_corners
from warpvdb._grid.arguments import described
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.rows import voxel_in, voxels_and_grids
from warpvdb._grid.sets import subset
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32

wp.set_module_options(FORWARD_ONLY)

# Each operation is a minimum, with these signs on the first operand (and the result) and on the second.
_SIGNS = {"|": (1.0, 1.0), "&": (-1.0, -1.0), "-": (-1.0, 1.0)}


def require_distance(field: Any, what: str) -> None:
    if not isinstance(field, Field):
        raise InputError(f"{what} needs a Field, not {described(field)}")
    if field.kind != "distance":
        raise InputError(f"{what} needs a field of kind='distance', not kind={field.kind!r}")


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
    far: float,
    values: wp.array[float],
) -> None:
    row = first + wp.tid()
    grid, voxel = grid_of_row(batch, row), voxel_in(ijk, row)
    a = signs[0] * _distance_or_infinity(one, grid, voxel)
    b = signs[1] * _distance_or_infinity(other, grid, voxel - voxel_in(shifts, grid))
    value = signs[0] * wp.where(wp.isnan(b) or b < a, b, a)
    values[row] = wp.where(wp.isinf(value), wp.sign(value) * far, value)


def combine(one: Field, other: Any, operation: str) -> Field:
    """The result keeps the narrower band, and every corner of a cell that its surface passes through."""
    for field in (one, other):
        require_distance(field, f"`{operation}`")
    shifts, device = one.grid._shift_from(other.grid), one.device
    grid, background = one.grid | other.grid, min(one.background, other.background)
    largest = float(np.finfo(np.float32).max)
    band = min(background, largest / 2)
    far = min(max(1.001 * band, math.sqrt(3) * grid._voxel_size.max(initial=0)), largest)  # just off the band
    values, voxels = empty(grid.num_voxels, wp.float32, device), voxels_and_grids(grid._leaves)
    inputs = one._view, other._view, wp.vec2(*_SIGNS[operation]), *voxels, upload_int32(shifts, device)
    launch(_choose, values.size, device, *inputs, far, values, grain=2048)
    masks = near_surface(grid._leaves, values, band, surface_corners(grid._leaves, values))
    kept = Field(grid, values).onto(grid._with(subset(grid._leaves, masks)))
    return Field._wrap(kept.grid, kept.values, background, "distance")
