"""A convex mesh of few vertices and polygons around some points, from Qhull. To be simpler it only ever grows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from warpvdb._collider.capping import Cap, caps_around, times
from warpvdb._defaults import MAX_PART_POLYGONS

# Qhull starts from the extremes along the axes. In a turned frame those are corners, not points of a flat side.
_TURN = np.linalg.qr(np.array([[3.0, 1.0, 2.0], [1.0, 5.0, -2.0], [-2.0, 1.0, 4.0]]))[0]
_TURN *= np.linalg.det(_TURN)
_ROUNDING = 1e-6  # a point this near a face adds no vertex: float32 leaves cut points that far off their edges
_MOST_CLEANINGS = 4
_THINNEST = 2e-5
_SPARE_VERTICES = 1.5  # times the limit: the hull whose faces are chosen from


class Hull(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray  # they face outward
    planes: np.ndarray  # (faces, 4): the unit normal and the offset of each
    core: np.ndarray  # points with the same hull as those that it was made around
    growth: float  # about how far it reaches beyond that, to keep to the limits

    def halving_plane(self) -> np.ndarray:
        """Across the middle of its longest principal axis."""
        offsets = self.vertices - self.vertices.mean(axis=0)
        axes = np.linalg.eigh(offsets.T @ offsets)[1]
        axis = axes[:, np.ptp(offsets @ axes, axis=0).argmax()]
        along = self.vertices @ axis
        return np.append(axis, (along.min() + along.max()) / 2)


class _Wrapping(NamedTuple):
    hull: ConvexHull
    core: np.ndarray
    fits: bool  # it holds all the points, and is within the limits


def covering_hulls(point_sets: Sequence[np.ndarray], max_vertices: int) -> list[Hull]:
    """For each set, the exact hull if that is within the limits; else the space behind as many planes as they allow."""
    wrappings = [_wrapped(points, max_vertices) for points in point_sets]
    large = [each for each in wrappings if not each.fits]
    caps = iter(caps_around([each.hull for each in large], [each.core for each in large], max_vertices))
    return [_as_hull(hull, core, 0.0) if fits else _capped(next(caps), core) for hull, core, fits in wrappings]


def _capped(cap: Cap, core: np.ndarray) -> Hull:
    if not len(cap.faces):
        return _as_hull(_whole(cap.vertices), core, cap.growth)
    normals = cap.normals / np.linalg.norm(cap.normals, axis=1, keepdims=True)
    planes = np.column_stack([normals @ _TURN.T, (normals * cap.vertices[cap.faces[:, 0]]).sum(axis=1)])
    return Hull(cap.vertices @ _TURN.T, cap.faces, planes, times(core, _TURN.T), cap.growth)


def _wrapped(points: np.ndarray, max_vertices: int) -> _Wrapping:
    turned = times(points, _TURN)
    most = int(_SPARE_VERTICES * max(max_vertices, 16))
    try:
        hull = _grown_to(turned, most)
    except QhullError:
        hull = None
    if hull is None or hull.volume < _THINNEST * hull.area / 8:
        turned = _thickened(turned)
        hull = _grown_to(turned, most, joggle_if_needed=True)
    corners = np.unique(hull.simplices)
    # Merged faces can swallow a vertex, so a hull that stopped early may have a few less than it was allowed.
    may_be_whole = len(turned) <= most or len(corners) < most
    is_whole = may_be_whole and _heights(hull.equations, turned).max() < 3 * _ROUNDING
    fits = is_whole and len(corners) <= max_vertices and not _has_too_many_polygons(hull, max_vertices)
    return _Wrapping(hull, turned[corners] if is_whole else turned, fits)


def hull_of(vertices: np.ndarray) -> Hull:
    """With no limits."""
    return covering_hulls([vertices], max(len(vertices), MAX_PART_POLYGONS + 1))[0]


def _heights(equations: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far the highest point is over each of Qhull's planes."""
    along = np.einsum("fk,kp->fp", equations[:, :3], np.ascontiguousarray(points.T))
    return along.max(axis=1) + equations[:, 3]


def _grown_to(points: np.ndarray, vertices: int, *, joggle_if_needed: bool = False) -> ConvexHull:
    """Qhull adds the farthest point each time, and stops at so many."""
    options = f"Q9 W{_ROUNDING:g} TA{vertices - 4}"
    try:
        return ConvexHull(points, qhull_options=f"Qt {options}")
    except QhullError:
        if not joggle_if_needed:
            raise
        return ConvexHull(points, qhull_options=f"QJ {options}")


def _whole(points: np.ndarray) -> ConvexHull:
    """With no allowance for rounding: beside a needle, a point that is near every face may be far from its tip."""
    try:
        return ConvexHull(points)
    except QhullError:
        return ConvexHull(points, qhull_options="QJ")


def _thickened(points: np.ndarray) -> np.ndarray:
    """Points that may lie in a plane or on a line, spread along each axis on which they have next to no width."""
    offsets = points - points.mean(axis=0)
    for axis in np.linalg.eigh(offsets.T @ offsets)[1].T:
        if np.ptp(points @ axis) < _THINNEST:
            points = np.concatenate([points - axis * _THINNEST / 2, points + axis * _THINNEST / 2])
    return points


def _has_too_many_polygons(hull: ConvexHull, max_vertices: int) -> bool:
    """Whoever asks for more vertices than PhysX takes has no use for its limit on polygons."""
    if max_vertices > MAX_PART_POLYGONS or len(hull.equations) <= MAX_PART_POLYGONS:
        return False
    # The triangles of one polygon come in a row.
    return 1 + int(np.diff(hull.equations, axis=0).any(axis=1).sum()) > MAX_PART_POLYGONS


def _without_slivers(hull: ConvexHull) -> ConvexHull:
    """Without the vertices that lie on an edge. Their faces have no area, and so no side that faces out."""
    for _ in range(_MOST_CLEANINGS):
        corners = hull.points[hull.simplices]
        sides = corners[:, [1, 2, 0]] - corners[:, [2, 0, 1]]  # each opposite its corner
        lengths = (sides * sides).sum(axis=2)
        normals = sides[:, 0, [1, 2, 0]] * sides[:, 1, [2, 0, 1]] - sides[:, 0, [2, 0, 1]] * sides[:, 1, [1, 2, 0]]
        slivers = np.flatnonzero((normals * normals).sum(axis=1) < _ROUNDING**2 * lengths.max(axis=1))
        dropped: set[int] = set()
        needed: set[int] = set()
        for face, middle in zip(hull.simplices[slivers].tolist(), lengths[slivers].argmax(axis=1), strict=True):
            vertex = face.pop(middle)
            if vertex not in needed and dropped.isdisjoint(face):
                dropped.add(vertex)
                needed.update(face)
        if not dropped:
            break
        try:
            hull = ConvexHull(hull.points[np.setdiff1d(hull.simplices, list(dropped))])
        except QhullError:
            break
    return hull


def _as_hull(hull: ConvexHull, core: np.ndarray, growth: float) -> Hull:
    hull = _without_slivers(hull)
    faces = hull.simplices
    corners = hull.points[faces]
    inward = np.linalg.det(corners - corners.mean(axis=(0, 1))) < 0
    used, faces = np.unique(np.where(inward[:, None], faces[:, ::-1], faces), return_inverse=True)
    planes = np.column_stack([hull.equations[:, :3] @ _TURN.T, -hull.equations[:, 3]])
    return Hull(hull.points[used] @ _TURN.T, faces.reshape(-1, 3), planes, times(core, _TURN.T), growth)
