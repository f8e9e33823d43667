"""A field's surface as meshes."""

from typing import Any

import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._runtime.gradients import wants_gradient
from warpvdb._runtime.intake import one_of
from warpvdb._runtime.memory import part, read
from warpvdb._surface.marching import march
from warpvdb._surface.vertex_gradients import tie_to_values

METHODS = ("marching", "sharp")


def extract_surface(grid: Grid, values: wp.array, iso: float, method: str, guide: wp.Mesh | None = None) -> Any:
    """The `iso` surface of (N,) float32 values on a grid: a Mesh, or a list of them for a batch.

    `guide` holds the triangles that the values are distances to, in the grid's voxel units.
    """
    if one_of(method, "method", METHODS) == "sharp":
        if not grid.batched:
            return _sharp_surface(grid, values, iso, guide)
        starts = read(grid.voxel_offsets)
        return [_sharp_surface(each, _rows(values, starts, i), iso, None) for i, each in enumerate(grid)]
    tied = wants_gradient(values)
    contour, meshes = march(grid._leaves, values, iso, grid._voxel_size, grid._origin, keep_edges=tied), []
    for i in range(len(contour.face_starts) - 1):
        vertices = _rows(contour.vertices, contour.vertex_starts, i)
        if tied:
            vertices = tie_to_values(vertices, _rows(contour.edges, contour.vertex_starts, i), grid, i, values, iso)
        meshes.append(Mesh._wrap(vertices, _rows(contour.faces, contour.face_starts, i)))
    return meshes if grid.batched else meshes[0]


def _sharp_surface(grid: Grid, values: wp.array, iso: float, guide: wp.Mesh | None) -> Mesh:
    from warpvdb._surface.sharp import sharpen
    from warpvdb._surface.tangents import tangents_from_triangles, tangents_from_values

    contour = march(grid._leaves, values, iso, grid._voxel_size, grid._origin, keep_edges=True)
    if not contour.faces.size:
        return Mesh._wrap(contour.vertices, contour.faces)
    if guide is None:
        tangents = tangents_from_values(grid._leaves, values, iso, contour.edges)
    else:
        tangents = tangents_from_triangles(grid._leaves, values, grid._voxel_size[0, 0], contour.edges, guide)
    return Mesh._wrap(*sharpen(contour, tangents, grid._voxel_size[0], grid._origin[0], guide))


def _rows(array: wp.array, starts: list[int], grid: int) -> wp.array:
    begin, end = starts[grid : grid + 2]
    return array if end - begin == array.shape[0] else part(array, begin, end)
