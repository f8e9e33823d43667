"""A field's surface as meshes."""

import warp as wp

from warpvdb._defaults import METHODS
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.gradients import wants_gradient
from warpvdb._runtime.intake import one_of
from warpvdb._runtime.memory import part
from warpvdb._surface.marching import march
from warpvdb._surface.vertex_gradients import tie_to_values


def extract_surface(
    grid: SparseGrid, values: wp.array, iso: float, method: str, guide: wp.Mesh | None = None, *, thin: bool = False
) -> list[TriangleMesh]:
    """The `iso` surface of (N,) float32 values on a grid: a mesh for each grid of the batch.

    `guide` holds the triangles that the values are distances to, in the grid's voxel units. Without it there is
    nothing to fit to, and "fitted" is "sharp". `thin` parts keep their volume: with "sharp", they alone are fitted.
    """
    if one_of(method, "method", METHODS) != "marching":
        if not grid.batched:
            return [_sharp_surface(grid, values, iso, guide, fitted=method == "fitted", thin=thin)]
        starts = grid.row_starts
        return [_sharp_surface(grid.member(i), _rows(values, starts, i), iso, None) for i in range(len(starts) - 1)]
    tied = wants_gradient(values)
    contour, meshes = march(grid.leaves, values, iso, grid.voxel_size, grid.origin, keep_edges=tied), []
    for i in range(len(contour.face_starts) - 1):
        vertices = _rows(contour.vertices, contour.vertex_starts, i)
        if tied:
            vertices = tie_to_values(vertices, _rows(contour.edges, contour.vertex_starts, i), grid, i, values, iso)
        meshes.append(TriangleMesh(vertices, _rows(contour.faces, contour.face_starts, i)))
    return meshes


def _sharp_surface(
    grid: SparseGrid, values: wp.array, iso: float, guide: wp.Mesh | None, *, fitted: bool = False, thin: bool = False
) -> TriangleMesh:
    from warpvdb._surface.draft import Frame
    from warpvdb._surface.sharp import sharpen
    from warpvdb._surface.tangents import tangents_from_triangles, tangents_from_values

    contour = march(grid.leaves, values, iso, grid.voxel_size, grid.origin, keep_edges=True)
    if not contour.faces.size:
        return TriangleMesh(contour.vertices, contour.faces)
    if guide is None:
        tangents = tangents_from_values(grid.leaves, values, iso, contour.edges)
    else:
        tangents = tangents_from_triangles(grid.leaves, values, grid.voxel_size[0, 0], contour.edges, guide)
    draft = sharpen(contour, tangents, Frame(grid.origin[0], grid.voxel_size[0], contour.vertices.dtype), guide)
    if (fitted or thin) and guide is not None:
        from warpvdb._surface.fitting import fit

        fit(draft, guide, keep_volume=thin, only_thin=not fitted)
    return draft.mesh()


def _rows(array: wp.array, starts: list[int], grid: int) -> wp.array:
    begin, end = starts[grid : grid + 2]
    return array if end - begin == array.shape[0] else part(array, begin, end)
