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
from warpvdb._field import rays as _field_rays
from warpvdb._field import trilinear as _trilinear
from warpvdb._field.off_band import FieldView
from warpvdb._grid import directory as _directory
from warpvdb._grid import lattice as _lattice
from warpvdb._grid import ray_walk as _ray_walk
from warpvdb._grid import rays as _grid_rays
from warpvdb._grid.directory import GridView
from warpvdb._grid.ray_walk import RayWalk

__all__ = [
    "FieldView",
    "GridView",
    "RayWalk",
    "center_of",
    "first_voxel",
    "gradient",
    "index_of",
    "next_segment",
    "raycast",
    "sample",
    "start_ray",
    "value_at",
    "view",
    "voxel_of",
]


def view(item: Grid | Field) -> Any:
    """A `GridView` or a `FieldView`, which shares the item's memory and keeps it alive."""
    if isinstance(item, Grid):
        return item._arrays.view_for_rays
    if not isinstance(item, Field):
        raise InputError(f"a view needs a Grid or a Field, not {type(item).__name__}")
    field = item._arrays.view_for_rays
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


@wp.func
def raycast(
    field: FieldView,
    origin: wp.vec3,
    direction: wp.vec3,
    max_distance: float = wp.inf,
    iso: float = 0.0,
    member: int = 0,
) -> tuple[float, wp.vec3]:
    """The distance and the normal of `Field.raycast` for one ray."""
    walk = _ray_walk.start_walk(
        field.grid, member, wp.vec3d(origin), wp.vec3d(direction), wp.float64(max_distance), 0.0
    )
    distance, normal = _field_rays.first_crossing(field, field.grid.leaves.masks, walk, iso)
    return float(distance), normal


@wp.func
def start_ray(
    grid: GridView, origin: wp.vec3, direction: wp.vec3, max_distance: float = wp.inf, member: int = 0
) -> RayWalk:
    """A ray for `next_segment`."""
    return _ray_walk.start_walk(grid, member, wp.vec3d(origin), wp.vec3d(direction), wp.float64(max_distance), 0.5)


@wp.func
def first_voxel(
    grid: GridView, origin: wp.vec3, direction: wp.vec3, max_distance: float = wp.inf, member: int = 0
) -> tuple[int, float]:
    """The row and the distance of `Grid.raycast` for one ray."""
    row, distance = _grid_rays.first_voxel(grid, start_ray(grid, origin, direction, max_distance, member))
    return int(row), float(distance)


@wp.func
def next_segment(grid: GridView, ray: RayWalk) -> tuple[RayWalk, float, float]:
    """The ray past its next stretch of `Grid.ray_segments`, and that one's start and end: infinite after the last."""
    after, stretch = _ray_walk.next_stretch(grid, ray)
    return after, float(stretch[0]), float(stretch[1])
