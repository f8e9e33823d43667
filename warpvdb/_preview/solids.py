"""Previews of meshes, and of grids as cubes."""

import math
from typing import Any

import numpy as np
from PIL import Image

from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._preview.camera import Camera
from warpvdb._preview.pictures import Canvas, rgb
from warpvdb._preview.shading import draw_mesh

_MESH_COLOR, _GRID_COLOR = "#a4c2e6", "#a9d48a"
_MOST_CUBES_ACROSS = 512


def preview_mesh(mesh: Mesh, canvas: Canvas, camera: Camera, color: Any) -> Image.Image:
    color = rgb(_MESH_COLOR if color is None else color, "color")
    return canvas.finish(1, lambda _, size: draw_mesh(mesh, size, camera, color))


def preview_grid(grid: Grid, canvas: Canvas, camera: Camera, color: Any) -> Image.Image:
    color = rgb(_GRID_COLOR if color is None else color, "color")

    def draw(index: int, size: int) -> Image.Image:
        one = grid[index]
        if not one.num_voxels:
            return Image.new("RGBA", (size, size))
        across = int(np.ptp(one.bounds, axis=0).max()) + 1
        if (factor := math.ceil(across / min(size, _MOST_CUBES_ACROSS))) > 1:  # smaller cubes would fall between rays
            one = one.coarsen(factor)
        return draw_mesh(_exposed_sides(one), size, camera, color, square=float(one.voxel_size.min()))

    return canvas.finish(len(grid), draw)


def _exposed_sides(grid: Grid) -> Mesh:
    """Two triangles for each side of a voxel that has no neighbour. Each has its right angle at its second corner."""
    squares = []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3), -axis, axis=0)
        for sign in (1, -1):
            bare = (grid - grid.translate((-sign * normal).astype(int))).ijk().numpy()
            corners = (sign * normal + np.array([-u - v, u - v, u + v, v - u])[::sign]) / 2
            squares.append((bare[:, None] + corners).reshape(-1, 3))
    vertices = grid.origin + grid.voxel_size * np.concatenate(squares)
    faces = np.arange(0, len(vertices), 4, dtype=np.int32)[:, None] + np.array([0, 1, 2, 2, 3, 0], np.int32)
    return Mesh(vertices, faces.reshape(-1, 3), grid.device)
