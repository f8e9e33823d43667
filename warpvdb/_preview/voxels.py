"""Previews of grids as cubes, and of fields' surfaces, by casting rays at them."""

import math

import numpy as np
import warp as wp
from PIL import Image

from warpvdb._field.rays import cast_at_surface
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.rays import Rays, cast_at_voxels
from warpvdb._grid.rows import list_voxels
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._preview.camera import Camera, corners_of
from warpvdb._preview.pictures import SURFACE_COLOR, Canvas, rgb
from warpvdb._preview.shading import Film
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_GRID_COLOR = "#a9d48a"
_MOST_CUBES_ACROSS = 512
_FRAMING_CUBES_ACROSS = 48  # the picture is framed around cubes this coarse, which the host can list
_OUTLINED_FROM = 6  # pixels to a cube


@wp.kernel
def _find_sides(
    first: int,
    origins: wp.array[wp.vec3],
    direction: wp.vec3,
    depth: wp.array[float],
    corner: wp.vec3,
    size: wp.vec3,
    line: float,
    normals: wp.array[wp.vec3],
    outline: wp.array[wp.bool],
) -> None:
    """A ray enters a cube through the wall of the lattice that is nearest to its hit."""
    ray = first + wp.tid()
    at = wp.cw_div(origins[ray] + wp.min(depth[ray], 1.0e9) * direction - corner, size)
    to_walls = wp.cw_mul(size, wp.abs(at - wp.vec3(wp.round(at[0]), wp.round(at[1]), wp.round(at[2]))))
    for k in range(3):
        to_walls[k] += wp.where(direction[k] == 0.0, 1.0e-5, 0.0)  # a ray may run along a wall, and never enters by it
    axis, normal = int(wp.argmin(to_walls)), wp.vec3()
    normal[axis] = -wp.sign(direction[axis])
    normals[ray] = normal
    outline[ray] = wp.min(to_walls[(axis + 1) % 3], to_walls[(axis + 2) % 3]) < line


def _at_most_across(grid: SparseGrid, cubes: int) -> SparseGrid:
    factor = math.ceil((int(np.ptp(grid.bounds[0], axis=0).max()) + 1) / cubes)
    return grid.coarsened([factor] * 3) if factor > 1 else grid


def _aimed_at(grid: SparseGrid, camera: Camera, size: int) -> tuple[SparseGrid, Film, Rays]:
    """The grid moved and scaled so that the film is a unit square around zero, where float32 is exact enough."""
    box = grid.origin + grid.voxel_size * (grid.bounds[0] + [[-0.5], [0.5]])
    coarse = _at_most_across(grid, _FRAMING_CUBES_ACROSS)
    centers = coarse.origin + coarse.voxel_size * list_voxels(coarse.leaves).numpy()
    seen = centers @ camera.axes.T
    outermost = centers[[*seen.argmin(axis=0), *seen.argmax(axis=0)]]
    corners = outermost[:, None] + corners_of(coarse.voxel_size * [[-0.5], [0.5]])
    center, width = camera.window(corners.reshape(-1, 3).clip(*box))
    film = Film(camera.axes, np.zeros(3), 1.0, size, grid.device)
    nearest = float(((corners_of(box) - center) @ camera.axes[2]).max()) / width + 0.01
    moved = SparseGrid(grid.leaves, grid.voxel_size / width, (grid.origin - center) / width)
    return moved, film, Rays(*film.rays(nearest), None, math.inf, film.num_rays)


def preview_grid(grid: SparseGrid, canvas: Canvas, camera: Camera, color: str | None) -> Image.Image:
    tint = rgb(_GRID_COLOR if color is None else color, "color")

    def draw(index: int, size: int) -> Image.Image:
        if not (one := grid.member(index)).leaves.num_voxels:
            return Image.new("RGBA", (size, size))
        cubes = _at_most_across(one, min(size, _MOST_CUBES_ACROSS))  # smaller ones would fall between the rays
        cubes, film, rays = _aimed_at(cubes, camera, size)
        depth, sides = cast_at_voxels(cubes, rays).distance, cubes.voxel_size[0]
        normals, outline = empty((film.num_rays, 3), wp.float32, grid.device), empty(depth.size, wp.bool, grid.device)
        line = 0.5 / size if sides.min() * size >= _OUTLINED_FROM else -1.0
        lattice = wp.vec3((cubes.origin[0] + sides / 2) % sides), wp.vec3(sides)
        hits = rays.origins.view(wp.vec3), wp.vec3(-camera.axes[2]), depth
        launch(_find_sides, depth.size, grid.device, *hits, *lattice, line, normals.view(wp.vec3), outline)
        return film.develop(depth, normals, tint, outline=outline)

    return canvas.finish(grid.leaves.num_grids, draw)


def preview_surface(field: SparseField, canvas: Canvas, camera: Camera) -> Image.Image:
    def draw(index: int, size: int) -> Image.Image:
        if not (one := field.member(index)).grid.leaves.num_voxels:
            return Image.new("RGBA", (size, size))
        grid, film, rays = _aimed_at(one.grid, camera, size)
        hits = cast_at_surface(one.with_values(grid, one.values), rays, 0.0)
        return film.develop(hits.distance, hits.normal, rgb(SURFACE_COLOR, "color"), two_sided=not field.signed)

    return canvas.finish(field.grid.leaves.num_grids, draw)
