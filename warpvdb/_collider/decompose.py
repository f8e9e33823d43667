"""From a closed surface to its convex parts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.probes import place_probes
from warpvdb._collider.hulls import covering_hull
from warpvdb._collider.points import prepare_points
from warpvdb._collider.regions import points_by_region
from warpvdb._collider.tree import Node, grow_trees
from warpvdb._mesh.intake import upload_mesh
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import upload
from warpvdb._runtime.threads import map_in_threads


class _Cuts(NamedTuple):
    """A tree for each shell, in the local units of `fit`, which holds them all."""

    shells: Sequence[TriangleMesh]
    fit: Fit
    roots: list[Node]
    price: tuple[float, int]  # about the empty volume in the hulls, and their number


def _joined(shells: Sequence[TriangleMesh]) -> TriangleMesh:
    starts = np.cumsum([0, *(shell.num_vertices for shell in shells[:-1])])
    faces = np.concatenate([shell.faces.numpy() + start for shell, start in zip(shells, starts, strict=True)])
    return upload_mesh(np.concatenate([shell.vertices.numpy() for shell in shells]), faces, shells[0].device)


def _search(shells: Sequence[TriangleMesh], voxel: float, max_parts: int, tolerance: float | None) -> _Cuts:
    fit = Fit(shells[0] if len(shells) == 1 else _joined(shells))
    area, scale = mass_properties(fit.mesh.vertices, fit.mesh.faces, fit.mesh.bounds).area, fit.space.scale
    points = prepare_points(fit, area, max_parts, np.repeat(range(len(shells)), [each.num_vertices for each in shells]))
    roots, (cost, parts) = grow_trees(points, len(shells), max_parts, voxel * scale, tolerance and tolerance * scale)
    return _Cuts(shells, fit, roots, (cost / scale * area / points.normals.shape[0], parts))


def decompose(
    surface: TriangleMesh,
    shells: Sequence[TriangleMesh],
    voxel: float,
    max_parts: int,
    max_vertices: int,
    tolerance: float | None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each part's float64 vertices and its faces.

    `shells`, if there are any, are closed surfaces whose union is the same solid. A model that was put together from
    simple pieces is cut better piece by piece, since the parts may then overlap.
    """
    tried = (_search(each, voxel, max_parts, tolerance) for each in ([surface], shells) if each)
    cuts = min(tried, key=lambda each: each.price)
    center, scale, groups = np.array(cuts.fit.space.center), cuts.fit.space.scale, []

    def inside(shell: TriangleMesh, local: np.ndarray) -> np.ndarray:
        if not len(local):
            return np.zeros(0, bool)
        fit = cuts.fit if shell is cuts.fit.mesh else Fit(shell)
        return fit.inside(place_probes(upload(local / scale + center, wp.float64, shell.device), fit.space)).numpy()

    for shell, root in zip(cuts.shells, cuts.roots, strict=True):
        local = (shell.vertices.numpy() - center) * scale
        groups += points_by_region(root, local, shell.faces.numpy(), partial(inside, shell))
    hulls = map_in_threads(partial(covering_hull, max_vertices=max_vertices), groups)
    return [(vertices / scale + center, faces) for vertices, faces in filter(None, hulls)]
