"""From a closed surface to its convex parts."""

from functools import partial

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.probes import place_probes
from warpvdb._collider.hulls import covering_hull
from warpvdb._collider.points import prepare_points
from warpvdb._collider.regions import points_by_region
from warpvdb._collider.tree import grow_tree
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import upload
from warpvdb._runtime.threads import map_in_threads


def decompose(
    surface: TriangleMesh, voxel: float, max_parts: int, max_vertices: int, tolerance: float | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each part's float64 vertices and its faces."""
    fit = Fit(surface)
    center, scale = np.array(fit.space.center), fit.space.scale
    root = grow_tree(prepare_points(fit, max_parts), max_parts, voxel * scale, tolerance and tolerance * scale)

    def inside(local: np.ndarray) -> np.ndarray:
        if not len(local):
            return np.zeros(0, bool)
        return fit.inside(place_probes(upload(local / scale + center, wp.float64, surface.device), fit.space)).numpy()

    groups = points_by_region(root, (surface.vertices.numpy() - center) * scale, surface.faces.numpy(), inside)
    hulls = map_in_threads(partial(covering_hull, max_vertices=max_vertices), groups)
    return [(vertices / scale + center, faces) for vertices, faces in filter(None, hulls)]
