"""A convex mesh of few vertices and polygons around some points, from Qhull. To be simpler it only ever grows."""

from typing import NamedTuple, cast

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from warpvdb._defaults import MAX_PART_POLYGONS

# Qhull starts from the extremes along the axes. In a turned frame those are corners, not points of a flat side.
_TURN = np.linalg.qr(np.array([[3.0, 1.0, 2.0], [1.0, 5.0, -2.0], [-2.0, 1.0, 4.0]]))[0]
_TURN *= np.linalg.det(_TURN)
_ROUNDING = 1e-6  # a point this near a face adds no vertex: float32 leaves cut points that far off their edges
_MOST_CLEANINGS = 4
_EVENING_STEPS = 4
_GILBERT_STEPS = 8
_TRIMMING_SHARE = 0.25  # of the planes are kept for cutting off the farthest vertices
_TRIMS_AT_ONCE = 4
_LEAST_CLOSURE = 1e-3  # a vertex is at most its inverse from the middle, in radii of the stretched hull
_THINNEST = 2e-5
_SPARE_VERTICES = 1.5  # times the limit: the hull whose faces are chosen from
_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)
_BOX = np.concatenate([np.eye(3), -np.eye(3)])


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


def covering_hull(points: np.ndarray, max_vertices: int) -> Hull:
    """The exact hull if that is within the limits; else the space behind as many of its faces as the limits allow."""
    turned = _times(points, _TURN)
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
    is_whole = len(turned) <= most or (len(corners) < most and _heights(hull.equations, turned).max() < 3 * _ROUNDING)
    core = turned[corners] if is_whole else turned
    growth = 0.0
    if not is_whole or len(corners) > max_vertices or _has_too_many_polygons(hull, max_vertices):
        outer = _behind_few_faces(hull, core, max_vertices)
        normals, offsets = _outward(outer, turned[corners])
        growth = float(((normals * outer).sum(axis=1) - offsets).max())
        hull = _grown_to(outer, len(outer) + 4, joggle_if_needed=True)
    return _as_hull(_without_slivers(hull), core, growth)


def hull_of(vertices: np.ndarray) -> Hull:
    """With no limits."""
    return covering_hull(vertices, max(len(vertices), MAX_PART_POLYGONS + 1))


def _times(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Not by `@`, whose threads cost more than they save."""
    return np.einsum("pk,kj->pj", points, matrix) if len(points) > 1024 else points @ matrix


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


def _behind_few_faces(hull: ConvexHull, points: np.ndarray, max_vertices: int) -> np.ndarray:
    """The vertices of a polytope around `points` whose planes are some of the hull's. F planes meet in 2F - 4 at most.

    A plane n·x = 1 is the point n of the dual space. There, the farthest point is the plane that cuts off most, so
    Qhull chooses them. It does so where the hull is stretched to be about round, which keeps a flat one flat.
    """
    corners = hull.points[hull.simplices]
    sizes = np.abs(np.linalg.det(corners - corners.mean(axis=(0, 1))))
    center = sizes @ (3 * corners.mean(axis=1) + corners.mean(axis=(0, 1))) / (4 * sizes.sum())
    offsets = corners.reshape(-1, 3) - center
    spreads, axes = np.linalg.eigh((offsets.T * np.repeat(sizes, 3)) @ offsets / (3 * sizes.sum()))
    from_round = axes * np.sqrt(spreads.clip(1e-14))
    rounded = _times(points - center, np.linalg.inv(from_round).T)

    normals = hull.equations[:, :3]
    duals = (normals @ from_round) / (-hull.equations[:, 3:] - normals @ center[:, None]).clip(1e-12)
    planes = max_vertices // 2 + 2
    spare = min(int(_TRIMMING_SHARE * planes), max(planes - len(_BOX), 0))
    chosen = _BOX if planes >= len(_BOX) else _TETRAHEDRON
    if planes - spare > len(_BOX):
        dual = _grown_to(duals, planes - spare, joggle_if_needed=True)
        if dual.equations[:, 3].max() < -_LEAST_CLOSURE:
            evened = _evened(duals, sizes, np.unique(dual.simplices))
            chosen = evened if _meeting_points(_touching(evened, rounded)) is not None else chosen
    touching = _touching(chosen, rounded)
    vertices = cast(np.ndarray, _meeting_points(touching))

    # A sharp rim, stretched, looks no worse than any other edge. So the last planes go by true distances.
    inner = hull.points[np.unique(hull.simplices)] - center
    while (room := planes - len(touching)) > 0:
        cuts = _trimming_normals(vertices @ from_round.T, inner, min(room, _TRIMS_AT_ONCE))
        more = np.concatenate([touching, _touching(cuts @ from_round, rounded)])
        if not len(cuts) or (trimmed := _meeting_points(more)) is None:
            break
        touching = more
        vertices = trimmed
    return vertices @ from_round.T + center


def _outward(vertices: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each vertex, the plane that it stands farthest over among those that touch the inner points' hull.

    Gilbert's steps approach its nearest point of that hull. Gives the unit normals and the offsets.
    """
    nearest = inner[(2 * vertices @ inner.T - (inner * inner).sum(axis=1)).argmax(axis=1)]
    for _ in range(_GILBERT_STEPS):
        away = vertices - nearest
        steps = inner[(away @ inner.T).argmax(axis=1)] - nearest
        shares = (away * steps).sum(axis=1) / ((steps * steps).sum(axis=1) + 1e-30)
        nearest = nearest + shares.clip(0, 1)[:, None] * steps
    normals = (vertices - nearest) / (np.linalg.norm(vertices - nearest, axis=1, keepdims=True) + 1e-30)
    return normals, (normals @ inner.T).max(axis=1)


def _trimming_normals(vertices: np.ndarray, inner: np.ndarray, most: int) -> np.ndarray:
    """Directions that differ, in which vertices stand out farthest from the hull of the inner points."""
    normals, offsets = _outward(vertices, inner)
    heights = normals @ vertices.T - offsets[:, None]
    gaps = heights.diagonal().copy()
    chosen: list[int] = []
    while len(chosen) < most and gaps.max() > _ROUNDING:
        chosen.append(int(gaps.argmax()))
        gaps -= heights[chosen[-1]].clip(0)
    return normals[chosen]


def _evened(duals: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Normals, each moved to the mean of the faces that are nearest to it. A flat side keeps its own."""
    lengths = np.linalg.norm(duals, axis=1)
    faces = duals / lengths[:, None]
    areas = sizes * lengths
    normals = faces[chosen]
    for step in range(_EVENING_STEPS):
        alike = normals @ faces.T
        shares = (alike.argmax(axis=0) == np.arange(len(normals))[:, None]) * areas
        if step == 0:
            is_flat = (shares * (alike > 0.99999)).sum(axis=1) >= 0.6 * shares.sum(axis=1)
        means = np.where(is_flat[:, None], 0, shares @ faces) + 1e-12 * normals
        normals = means / np.linalg.norm(means, axis=1, keepdims=True)
    return normals


def _touching(normals: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The planes with these normals that touch the points, which surround zero, as points of the dual space."""
    return normals / np.einsum("fk,kp->fp", normals, np.ascontiguousarray(points.T)).max(axis=1, keepdims=True)


def _meeting_points(duals: np.ndarray) -> np.ndarray | None:
    """The vertices of the polytope behind these planes; None if they leave a side open, or nearly so."""
    try:
        equations = ConvexHull(duals, qhull_options="Qt Q12").equations
    except QhullError:
        return None
    return equations[:, :3] / -equations[:, 3:] if equations[:, 3].max() < -_LEAST_CLOSURE else None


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
    faces = hull.simplices
    corners = hull.points[faces]
    inward = np.linalg.det(corners - corners.mean(axis=(0, 1))) < 0
    used, faces = np.unique(np.where(inward[:, None], faces[:, ::-1], faces), return_inverse=True)
    planes = np.column_stack([hull.equations[:, :3] @ _TURN.T, -hull.equations[:, 3]])
    return Hull(hull.points[used] @ _TURN.T, faces.reshape(-1, 3), planes, _times(core, _TURN.T), growth)
