"""A convex mesh of few vertices around some points, from Qhull."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

# Qhull starts from the extremes along the axes. In a turned frame those are corners, not points of a flat side.
_TURN = np.linalg.qr(np.array([[3.0, 1.0, 2.0], [1.0, 5.0, -2.0], [-2.0, 1.0, 4.0]]))[0]
_TURN *= np.linalg.det(_TURN)
_PUSHES, _SWEEPS = 3, 4
_LOST = 5e-4  # of a part's volume may stay uncovered, so that rounding noise adds no vertices


def covering_hull(points: np.ndarray, max_vertices: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Vertices and outward faces; None if the points enclose no volume.

    The vertices that add most are taken first. If they do not suffice, they are pushed out until they cover the rest.
    """
    try:
        turned = np.einsum("pk,kj->pj", points, _TURN)
        rough = ConvexHull(turned, qhull_options="Qt Q9 TA12")
        slack = _LOST * rough.volume / rough.area
        hull = ConvexHull(
            turned, qhull_options=f"Qt Q9 W{slack:.3e} TA{max_vertices - 4}" if max_vertices > 4 else "Qt TA0"
        )
        heights = _heights(hull, turned)
        outside = heights.max(axis=0) > 2 * slack
        if outside.any():
            needed, beyond = np.concatenate([turned[outside], turned[hull.vertices]]), heights.max(axis=1)
            for _ in range(_PUSHES):
                hull = ConvexHull(_pushed(hull, beyond))
                if (beyond := _heights(hull, needed).max(axis=1)).max() <= 2 * slack:
                    break
            else:
                vertices, middle = hull.points[hull.vertices], hull.points[hull.vertices].mean(axis=0)
                growth = ((beyond - 2 * slack) / -_heights(hull, middle[None])[:, 0]).max()
                hull = ConvexHull(vertices + growth * (vertices - middle))
    except (QhullError, ValueError):
        return None
    faces, corners = hull.simplices, hull.points[hull.simplices]
    inward = (np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) * hull.equations[:, :3]).sum(
        axis=1
    ) < 0
    used, faces = np.unique(np.where(inward[:, None], faces[:, ::-1], faces), return_inverse=True)
    return hull.points[used] @ _TURN.T, faces.reshape(-1, 3)


def _heights(hull: ConvexHull, points: np.ndarray) -> np.ndarray:
    """(faces, points): how far each point is over each face. Not by `@`, whose threads cost more than they save."""
    return np.einsum("fk,kp->fp", hull.equations[:, :3], np.ascontiguousarray(points.T)) + hull.equations[:, 3:]


def _pushed(hull: ConvexHull, beyond: np.ndarray) -> np.ndarray:
    """Each vertex moved a short way, such that it clears the moved planes of all its faces.

    Faces that nothing reaches over do not move it, so a flat side stays flat.
    """
    vertices, faces = hull.simplices.ravel(), np.repeat(np.arange(len(hull.simplices)), 3)
    order = np.argsort(vertices, kind="stable")
    used, firsts = np.unique(vertices[order], return_index=True)
    owners = np.repeat(np.arange(len(used)), np.diff(firsts, append=len(order)))
    normals, wanted, moves = hull.equations[faces[order], :3], beyond[faces[order]], np.zeros((len(used), 3))
    for _ in range(_SWEEPS):
        lacks = wanted - (normals * moves[owners]).sum(axis=1)
        worst = np.lexsort((-lacks, owners))[firsts]
        moves += normals[worst] * lacks[worst, None].clip(0)
    return hull.points[used] + moves
