"""A field's surface as meshes."""

from collections.abc import Sequence

import warp as wp

from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.triangle_mesh import TriangleMesh, split_meshes
from warpvdb._runtime.gradients import wants_gradient
from warpvdb._runtime.memory import part
from warpvdb._surface.batches import in_batches
from warpvdb._surface.marching import march
from warpvdb._surface.vertex_gradients import tie_to_values


def extract_surface(
    grid: SparseGrid,
    values: wp.array,
    iso: float,
    method: str | None,
    guides: Sequence[TriangleMesh | None] = (),
    thin: Sequence[bool] = (),
) -> list[TriangleMesh]:
    """The `iso` surface of (N,) float32 values on a grid: a mesh for each grid of the batch.

    `guides` hold the triangles that the values are distances to, in each grid's voxel units. Without them there is
    nothing to fit to, and "fitted" is "sharp". `thin` says which have thin closed parts. Unless the method is
    "marching", those parts are fitted and keep their volume. With no method, the rest is left as it was marched.
    """
    count = len(grid.origin)
    thin = thin or [False] * count
    chosen = [place for place in range(count) if method != "marching" and (method or thin[place])]
    is_tied = wants_gradient(values) and not chosen
    contour = march(grid.leaves, values, iso, grid.voxel_size, grid.origin, keep_edges=is_tied or bool(chosen))
    meshes = split_meshes(contour.vertices, contour.faces, contour.vertex_starts, contour.face_starts)
    if is_tied:
        for place, mesh in enumerate(meshes):
            edges = part(contour.edges, *contour.vertex_starts[place : place + 2])
            mesh.vertices = tie_to_values(mesh.vertices, edges, grid, place, values, iso)
    if chosen:
        from warpvdb._surface.refining import Marched, Member, refine  # parsing its kernels takes time

        marched = Marched(grid, values, iso, contour)
        guides = guides or [None] * count
        members = [Member(i, meshes[i], guides[i], thin[i]) for i in chosen if meshes[i].num_faces]
        for batch in in_batches(members, lambda member: member.mesh.num_faces, grid.device):
            for member, mesh in zip(batch, refine(marched, batch, method), strict=True):
                meshes[member.grid] = mesh
    return meshes
