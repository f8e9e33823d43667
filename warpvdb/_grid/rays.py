"""Rays against a grid's voxels: the first that each meets, and every stretch that it runs inside them."""

from typing import NamedTuple

import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._grid.directory import GridView, row_in_word
from warpvdb._grid.keys import bit_of
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.ray_walk import NEVER, RayWalk, is_walking, next_stretch, seek, start_walk, voxel_of_walk
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.reals import Reals, load_row, reals, store_value
from warpvdb._names import public
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)


@public
@array_tuple
class VoxelHits(NamedTuple):
    """For each ray, the first voxel that it runs through. A miss has row -1 and infinite distance."""

    row: wp.array
    """(...,) int64 rows of the grid."""
    distance: wp.array
    """(...,) in world units to where the ray enters the voxel; 0 if it starts there."""


@public
@array_tuple
class RaySegments(NamedTuple):
    """The K stretches that M rays run inside a grid, ray after ray and from near to far."""

    offsets: wp.array
    """(M + 1,) int64: ray i has the stretches from `offsets[i]` up to `offsets[i + 1]`."""
    ray: wp.array
    """(K,) int32: each stretch's ray."""
    start: wp.array
    """(K,) distances in world units at which the rays enter the grid."""
    end: wp.array
    """(K,) distances at which they leave it, or reach `max_distance`."""


class Rays(NamedTuple):
    """Checked rays. Results have the precision of the origins."""

    origins: wp.array  # (M, 3), or one row for all
    directions: wp.array
    batch: wp.array | None
    max_distance: float
    num_rays: int

    @property
    def view(self) -> "RaysView":
        view = RaysView()
        view.origins, view.directions = reals(self.origins), reals(self.directions)
        view.batch, view.max_distance = self.batch, self.max_distance
        return view

    def results(self, columns: int, count: int | None = None) -> wp.array:
        return empty((self.num_rays if count is None else count, columns), self.origins.dtype, self.origins.device)


@wp.struct
class RaysView:
    origins: Reals
    directions: Reals
    batch: wp.array[int]
    max_distance: wp.float64


@wp.func
def row_or_only(values: Reals, row: int) -> wp.vec3d:
    return load_row(values, wp.min(row, values.narrow.shape[0] + values.wide.shape[0] - 1))


@wp.func
def start_ray(view: GridView, rays: RaysView, i: int, shift: float) -> RayWalk:
    origin, direction = row_or_only(rays.origins, i), row_or_only(rays.directions, i)
    return start_walk(view, grid_of_row(rays.batch, i), origin, direction, rays.max_distance, shift)


@wp.func
def first_voxel(view: GridView, start: RayWalk) -> tuple[wp.int64, wp.float64]:
    walk = seek(view, view.leaves.masks, start)
    if not is_walking(walk):
        return wp.int64(-1), NEVER
    ijk = voxel_of_walk(walk)
    return row_in_word(view.words[8 * walk.leaf + (ijk[0] & 7)], bit_of(ijk)), walk.time * walk.speed


@wp.kernel
def _cast(first: int, view: GridView, rays: RaysView, rows: wp.array[wp.int64], distances: Reals) -> None:
    i = first + wp.tid()
    row, distance = first_voxel(view, start_ray(view, rays, i, 0.5))
    rows[i] = row
    store_value(distances, i, 0, distance)


@wp.kernel
def _list_stretches(
    first: int,
    view: GridView,
    rays: RaysView,
    offsets: wp.array[wp.int64],
    ray: wp.array[int],
    start: Reals,
    end: Reals,
) -> None:
    """Without `ray`, it counts them into `offsets`."""
    i = first + wp.tid()
    walk, count, counting = start_ray(view, rays, i, 0.5), int(0), ray.shape[0] == 0
    while is_walking(walk):
        after, stretch = next_stretch(view, walk)
        walk = after
        if stretch[0] < NEVER:
            if not counting:
                place = int(offsets[i]) + count
                ray[place] = i
                store_value(start, place, 0, stretch[0])
                store_value(end, place, 0, stretch[1])
            count += 1
    if counting:
        offsets[i] = wp.int64(count)


def column(table: wp.array) -> wp.array:
    """(M, 1) as (M,)."""
    return table.reshape((table.shape[0],)) if table.size else empty(0, table.dtype, table.device)


def cast_at_voxels(grid: SparseGrid, rays: Rays) -> VoxelHits:
    rows, distances = empty(rays.num_rays, wp.int64, grid.device), rays.results(1)
    launch(_cast, rays.num_rays, grid.device, grid.view_for_rays, rays.view, rows, reals(distances), grain=256)
    return VoxelHits(rows, column(distances))


def list_segments(grid: SparseGrid, rays: Rays) -> RaySegments:
    device, offsets = grid.device, empty(rays.num_rays + 1, wp.int64, grid.device)
    inputs = grid.view_for_rays, rays.view, offsets
    launch(_list_stretches, rays.num_rays, device, *inputs, None, Reals(), Reals(), grain=64)
    total = to_offsets(offsets)
    ray, start, end = empty(total, wp.int32, device), rays.results(1, total), rays.results(1, total)
    if total:
        launch(_list_stretches, rays.num_rays, device, *inputs, ray, reals(start), reals(end), grain=64)
    return RaySegments(offsets, ray, column(start), column(end))
