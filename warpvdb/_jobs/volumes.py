"""The closed surface of whatever a grid file holds."""

import numpy as np
import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import Method
from warpvdb._errors import InputError
from warpvdb._runtime.memory import full

_CELL_DIAGONAL = 1.75  # voxels, rounded up: a level is whole if the band reaches this far beyond it


def closed_surface(volume: Grid | Field, iso: float, method: Method, tolerance: float | None = None) -> Mesh:
    grid = volume if isinstance(volume, Grid) else volume.grid
    if len(grid) != 1:
        raise InputError(f"it holds a batch of {len(grid):,} grids and a mesh file holds one surface; use wv.load")
    if not grid.num_voxels:
        raise InputError("it holds no voxels, so there is no surface")
    if isinstance(volume, Field) and not iso and (mask := _as_mask(volume)) is not None:
        volume = grid = mask
    if isinstance(volume, Grid):
        if iso:
            raise InputError(f"it holds voxels without values, so there is no level {iso:g}; leave iso at 0")
        field = Field(grid, full(grid.num_voxels, -1.0, wp.float32, grid.device), 1.0).onto(grid.dilate(1))
    elif volume.values.ndim != 1:
        raise InputError(f"it has {volume.values.shape[1]} values for each voxel, and a surface needs one")
    elif volume.kind == "distance":
        field, iso = _distances_near(volume, iso)
    else:
        field, iso = _enclosed_values(volume, iso)
    surface = field.surface(iso, method, tolerance=tolerance)
    surface = surface[0] if isinstance(surface, list) else surface
    if not surface.num_faces and isinstance(volume, Field):
        low, high = np.nanmin(volume.values.numpy()), np.nanmax(volume.values.numpy())
        raise InputError(f"the surface is empty: no level was found there; its values run from {low:.4g} to {high:.4g}")
    return surface


def _as_mask(field: Field) -> Grid | None:
    """The set voxels of a field that holds only 0 and one value above it, such as 1.0 or 255.

    Its level 0 would pass through the centres of the voxels around those, half a voxel too far out.
    """
    if field.kind == "distance" or field.background != 0 or field.values.ndim != 1:
        return None
    values = field.values.numpy()
    is_set = values == values.max()
    if not values.max() > 0 or values[~is_set].any():
        return None
    return field.grid.prune(is_set)


def _distances_near(field: Field, iso: float) -> tuple[Field, float]:
    depth = field.background if iso > 0 else -field._arrays.interior
    if iso and abs(iso) + _CELL_DIAGONAL * field.grid.voxel_size.max() > depth:
        field, iso = field.offset(iso), 0.0
    return field.onto(field.grid.dilate(1)), iso  # a thin band lacks some corners of the cells that it crosses


def _enclosed_values(field: Field, iso: float) -> tuple[Field, float]:
    """The background is outside, whether it is above the level or, as in fog, below it."""
    grid = field.grid
    if field.background == 0 and grid.num_voxels == np.prod(np.ptp(grid.bounds, axis=-2) + 1.0):
        # A dense array names no background: its border tells which values are outside.
        border = field.onto(grid - grid.erode(1, 6)).values.numpy()
        if np.median(border) > iso and field.values.numpy().min() < iso:
            field = Field(grid, field.values, float(np.median(border)))
    field = field.onto(grid.dilate(1))
    if field.background > iso:
        return field, iso
    return Field(field.grid, -field.values.numpy()), -iso
