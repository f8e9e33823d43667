"""Previews of meshes, and of grids as cubes."""

import math
from typing import Any

import numpy as np
from PIL import Image

from warpvdb._grid.rows import list_voxels
from warpvdb._grid.sets import masks_within, subset
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._grid.windows import translate
from warpvdb._mesh.intake import checked_mesh
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._preview.camera import Camera
from warpvdb._preview.pictures import Canvas, rgb
from warpvdb._preview.shading import draw_mesh
from warpvdb._texture.shading import Shader

_MESH_COLOR, _GRID_COLOR = "#a4c2e6", "#a9d48a"
_MOST_CUBES_ACROSS = 512


def preview_mesh(
    mesh: TriangleMesh, canvas: Canvas, camera: Camera, color: Any, shader: "Shader | None", two_sided: bool
) -> Image.Image:
    color = rgb(_MESH_COLOR if color is None else color, "color")
    return canvas.finish(1, lambda _, size: draw_mesh(mesh, size, camera, color, shader=shader, two_sided=two_sided))


def preview_grid(grid: SparseGrid, canvas: Canvas, camera: Camera, color: Any) -> Image.Image:
    color = rgb(_GRID_COLOR if color is None else color, "color")

    def draw(index: int, size: int) -> Image.Image:
        one = grid.member(index)
        if not one.leaves.num_voxels:
            return Image.new("RGBA", (size, size))
        across = int(np.ptp(one.bounds[0], axis=0).max()) + 1
        if (factor := math.ceil(across / min(size, _MOST_CUBES_ACROSS))) > 1:  # smaller cubes would fall between rays
            one = one.coarsened([factor] * 3)
        return draw_mesh(_exposed_sides(one), size, camera, color, square=float(one.voxel_size.min()))

    return canvas.finish(grid.leaves.num_grids, draw)


def _exposed_sides(grid: SparseGrid) -> TriangleMesh:
    """Two triangles for each side of a voxel that has no neighbour. Each has its right angle at its second corner."""
    squares = []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3), -axis, axis=0)
        for sign in (1, -1):
            covered = translate(grid.leaves, (-sign * normal).astype(np.int64)[None])
            bare = list_voxels(subset(grid.leaves, masks_within(grid.leaves, covered, invert=True))).numpy()
            corners = (sign * normal + np.array([-u - v, u - v, u + v, v - u])[::sign]) / 2
            squares.append((bare[:, None] + corners).reshape(-1, 3))
    vertices = grid.origin + grid.voxel_size * np.concatenate(squares)
    faces = np.arange(0, len(vertices), 4, dtype=np.int32)[:, None] + np.array([0, 1, 2, 2, 3, 0], np.int32)
    return checked_mesh(vertices, faces.reshape(-1, 3), grid.device)
