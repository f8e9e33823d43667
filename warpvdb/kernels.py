"""Grids and fields inside your own Warp kernels.

Pass `view(grid)` or `view(field)` for a parameter of type `GridView` or `FieldView`, and call the functions here on it.
In a batch, `member` picks the grid. Nothing is checked inside a kernel: `member` and `channel` must exist.
"""

from typing import Any

import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._errors import InputError
from warpvdb._field import off_band as _off_band
from warpvdb._field import trilinear as _trilinear
from warpvdb._field.off_band import FieldView
from warpvdb._grid import directory as _directory
from warpvdb._grid import lattice as _lattice
from warpvdb._grid.directory import GridView

__all__ = ["FieldView", "GridView", "center_of", "gradient", "index_of", "sample", "value_at", "view", "voxel_of"]


def view(item: Grid | Field) -> Any:
    """A `GridView` or a `FieldView`, which shares the item's memory and keeps it alive."""
    if isinstance(item, Grid):
        return item._arrays.view
    if not isinstance(item, Field):
        raise InputError(f"a view needs a Grid or a Field, not {type(item).__name__}")
    field = item._arrays.view
    field.values = _off_band.as_table(item.values)  # they may have come to require a gradient
    return field


@wp.func
def index_of(grid: GridView, ijk: wp.vec3i, member: int = 0) -> int:
    """A voxel's row, or -1."""
    return int(_directory.row_of(grid, member, ijk))


@wp.func
def voxel_of(grid: GridView, point: wp.vec3, member: int = 0) -> wp.vec3i:
    """The coordinates of the voxel around a world position, whether or not it is in the grid."""
    return _lattice.floor_voxel(_lattice.to_index(grid.lattice, member, wp.vec3d(point)), wp.float64(0.5))


@wp.func
def center_of(grid: GridView, ijk: wp.vec3i, member: int = 0) -> wp.vec3:
    """The world position of a voxel's centre."""
    return wp.vec3(_lattice.to_world(grid.lattice, member, wp.vec3d(ijk)))


@wp.func
def value_at(field: FieldView, ijk: wp.vec3i, member: int = 0, channel: int = 0) -> float:
    """A voxel's value, or the background; in a distance field that has the right sign."""
    return _off_band.value_in_row(field.values, field.background, _off_band.row_or_side(field, member, ijk), channel)


@wp.func
def _around(field: FieldView, point: wp.vec3, member: int, channel: int) -> tuple[_trilinear.Corners, wp.vec3]:
    position = _trilinear.position_for(field, member, wp.vec3d(point), channel)
    cell = _trilinear.cell_of(position)
    rows = _trilinear.corner_rows(field, member, cell)
    return _trilinear.corner_values(field.values, field.background, rows, channel), _trilinear.within_cell(
        position, cell
    )


@wp.func
def sample(field: FieldView, point: wp.vec3, member: int = 0, channel: int = 0) -> float:
    """`Field.sample` at one world position."""
    values, share = _around(field, point, member, channel)
    return _trilinear.interpolate(values, share)


@wp.func
def gradient(field: FieldView, point: wp.vec3, member: int = 0, channel: int = 0) -> wp.vec3:
    """`Field.gradient` at one world position."""
    values, share = _around(field, point, member, channel)
    return wp.cw_div(_trilinear.slope(values, share), wp.vec3(field.grid.lattice[member, 0]))
