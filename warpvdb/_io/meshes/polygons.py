"""Polygons to triangles. Concave ones keep their outline, and every corner stays in use, so seams stay closed."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from mapbox_earcut import triangulate_float64

from warpvdb._errors import InputError, LimitError
from warpvdb._io.meshes.data import counted, left_out, require_face_count
from warpvdb._io.text import run_starts
from warpvdb._limits import MAX_CONCAVE_CORNERS

_APEXES_TRIED = 8
_CORNERS_AT_ONCE = 2**17
_FLIP_ROUNDS = 16


def triangulate(vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray, notes: list[str]) -> np.ndarray:
    """(F, 3) triangles, in the polygons' order. `corners` holds rows of `vertices`, `sizes[i]` for polygon `i`."""
    corners = _checked(corners, sizes, len(vertices))
    if (sizes == 3).all():
        return corners.reshape(-1, 3)

    sizes = sizes.astype(np.int64)
    notes += left_out(int((sizes < 3).sum()), "one- or two-cornered face")
    shares = np.maximum(sizes - 2, 0)
    require_face_count(int(shares.sum()))
    triangles = np.empty((shares.sum(), 3), np.int32)
    sources, targets, tangled = run_starts(sizes), run_starts(shares), 0
    for size in np.unique(sizes[sizes >= 3]):
        alike = np.flatnonzero(sizes == size)
        for chosen in np.array_split(alike, min(1 + len(alike) * size // _CORNERS_AT_ONCE, len(alike))):
            polygons = corners[sources[chosen, None] + np.arange(size)]
            with np.errstate(all="ignore"):  # faces with vertices that are not finite are dropped later
                cuts, failures = _cut(vertices[polygons].astype(np.float64))
            triangles[targets[chosen, None] + np.arange(size - 2)] = polygons[np.arange(len(cuts))[:, None, None], cuts]
            tangled += failures
    if tangled:
        notes.append(f"The triangles of {counted(tangled, 'self-crossing polygon')} may overlap.")
    return triangles


def cut_corners(
    vertices: np.ndarray, sizes: np.ndarray, corners: np.ndarray, notes: list[str] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The triangles of `triangulate` as (F, 3) places in `corners`, and the polygon that each is cut from."""
    corners = _checked(corners, sizes, len(vertices))
    if (sizes == 3).all():
        return np.arange(len(corners)).reshape(-1, 3), np.arange(len(sizes))
    places = triangulate(vertices[corners], sizes, np.arange(len(corners)), [] if notes is None else notes)
    return places, np.repeat(np.arange(len(sizes)), np.maximum(sizes.astype(np.int64) - 2, 0))


def _checked(corners: np.ndarray, sizes: np.ndarray, vertex_count: int) -> np.ndarray:
    if corners.dtype.kind == "f" and (broken := corners != np.floor(corners)).any():
        raise InputError(f"a face has {corners[broken][0]} where a vertex number belongs")
    if corners.size and (corners.min() < 0 or corners.max() >= vertex_count):
        place = np.flatnonzero((corners < 0) | (corners >= vertex_count))[0]
        raise InputError(
            f"face {np.searchsorted(np.cumsum(sizes), place, 'right')} uses vertex {corners[place]:.0f}, "
            f"which is out of range for {vertex_count:,} vertices"
        )
    return corners.astype(np.int32, copy=False)


def _cut(outlines: np.ndarray) -> tuple[np.ndarray, int]:
    """For (P, n, 3) outlines, (P, n - 2, 3) corner numbers, and how many outlines cross themselves."""
    count, size, _ = outlines.shape
    fan = np.stack([np.zeros(size - 2, np.int32), np.arange(1, size - 1), np.arange(2, size)], axis=1)
    cuts = np.tile(fan.astype(np.int32), (count, 1, 1))
    if size == 3:
        return cuts, 0
    outlines = outlines - outlines[:, :1]
    # Scaled by a power of two, corners that are on a line stay exactly on it.
    outlines = np.ldexp(outlines, -np.frexp(np.abs(outlines).max(axis=(1, 2), keepdims=True))[1])
    normals = np.cross(outlines[:, 1:-1], outlines[:, 2:]).sum(axis=1)
    waiting = np.flatnonzero(np.abs(normals).max(axis=1) > 0)

    # A fan is right if none of its triangles is turned over, which settles nearly all polygons at once.
    for apex in range(min(size, _APEXES_TRIED)):
        spokes = np.roll(outlines[waiting], -apex, axis=1)
        spokes = spokes[:, 1:] - spokes[:, :1]
        fits = (np.einsum("pij,pj->pi", np.cross(spokes[:, :-1], spokes[:, 1:]), normals[waiting]) > 0).all(axis=1)
        cuts[waiting[fits]] = (fan + apex) % size
        waiting = waiting[~fits]

    if size == 4:  # what is left repeats a corner or crosses itself, and neither diagonal is the better one
        spokes = outlines[waiting, 1:]
        areas = np.einsum("pij,pj->pi", np.cross(spokes[:, :-1], spokes[:, 1:]), normals[waiting])
        return cuts, int((areas < -1e-12).any(axis=1).sum())
    if waiting.size and size > MAX_CONCAVE_CORNERS:
        raise LimitError(
            f"a concave polygon has {size:,} corners and the limit is {MAX_CONCAVE_CORNERS:,}; export triangles"
        )
    tangled = 0
    for polygon in waiting:
        flat = _flattened(outlines[polygon], normals[polygon])
        triangles = _clip_ears(flat, [size])
        if len(triangles) == size - 2:
            cuts[polygon] = triangles
        tangled += bool(_twice_the_areas(flat, cuts[polygon]).min() < -1e-12)
    return cuts, tangled


def cut_around_holes(points: np.ndarray, ring_sizes: list[int]) -> np.ndarray:
    """(F, 3) rows of (N, 3) points, which are an outline and then its holes. A hole may run either way round."""
    if len(points) > MAX_CONCAVE_CORNERS:
        raise LimitError(f"a polygon with holes has {len(points):,} corners and the limit is {MAX_CONCAVE_CORNERS:,}")
    points = points - points[0]
    outline = points[: ring_sizes[0]]
    normal = np.cross(outline[1:-1], outline[2:]).sum(axis=0)
    if not np.isfinite(points).all() or not normal.any():
        return np.zeros((0, 3), np.int64)
    return _clip_ears(_flattened(points, normal), ring_sizes)


def _flattened(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(N, 2): the points as seen from the side that the normal points to, along the nearest axis."""
    axis = int(np.abs(normal).argmax())
    return np.stack([points[:, (axis + 1) % 3], points[:, (axis + 2) % 3] * np.sign(normal[axis])], axis=1)


def _twice_the_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second = (points[triangles[:, corner]] - points[triangles[:, 0]] for corner in (1, 2))
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]


def _are_flat(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return np.abs(_twice_the_areas(points, triangles)) <= 1e-14 * np.ptp(points) ** 2


def _clip_ears(points: np.ndarray, ring_sizes: list[int]) -> np.ndarray:
    """Counter-clockwise triangles whose boundary is the rings, edge for edge."""
    ends = np.cumsum(ring_sizes, dtype=np.uint32)
    triangles = triangulate_float64(points, ends).astype(np.int64).reshape(-1, 3)
    if _twice_the_areas(points, triangles).sum() < 0:
        triangles = triangles[:, ::-1]
    if len(triangles) == len(points) + 2 * len(ring_sizes) - 4 and not _are_flat(points, triangles).any():
        return triangles
    edges: list[tuple[int, int]] = []
    for number, ring in enumerate(np.split(np.arange(len(points)), ends[:-1])):
        fan = np.stack(np.broadcast_arrays(ring[:1], ring[1:-1], ring[2:]), axis=1)
        ring = ring[::-1] if number and _twice_the_areas(points, fan).sum() > 0 else ring
        edges += zip(ring.tolist(), np.roll(ring, -1).tolist(), strict=True)
    return _with_all_corners(points, triangles, edges)


def _with_all_corners(points: np.ndarray, triangles: np.ndarray, edges: list[tuple[int, int]]) -> np.ndarray:
    """Earcut passes over corners that repeat or lie on a straight line, which would open a seam to the next polygon.

    What its triangles lack of the boundary `edges` are loops without area. They are filled with flat triangles, and
    each of those is then traded, with its neighbour, for two that have area.
    """
    apexes: dict[tuple[int, int], int] = {}  # of the triangle on the left of each edge

    def put(a: int, b: int, c: int) -> None:
        apexes.update({(a, b): c, (b, c): a, (c, a): b})

    def listed() -> np.ndarray:
        return np.array([(a, b, c) for (a, b), c in apexes.items() if a < b and a < c], np.int64).reshape(-1, 3)

    for triangle in triangles.tolist():
        put(*triangle)
    lacking = Counter(edges)
    lacking.update((b, a) for a, b in apexes)
    following: dict[int, list[int]] = {}
    for (a, b), count in lacking.items():
        following.setdefault(a, []).extend([b] * (count - lacking[b, a]))
    for loop in _loops(following):
        for a, b in pairwise(loop[1:]):
            put(loop[0], a, b)

    for _ in range(_FLIP_ROUNDS):
        flat = (every := listed())[_are_flat(points, every)]
        lengths = np.linalg.norm(points[flat] - points[np.roll(flat, -1, axis=1)], axis=2)
        flipped = False
        for row in np.argsort(-lengths.max(axis=1)):
            a, b, middle = np.roll(flat[row], -lengths[row].argmax()).tolist()
            beyond = apexes.get((b, a), middle)
            if lengths[row].all() and apexes.get((a, b)) == middle != beyond and (middle, beyond) not in apexes:
                del apexes[a, b], apexes[b, a]
                put(a, beyond, middle)
                put(beyond, b, middle)
                flipped = True
        if not flipped:
            break
    return listed()


def _loops(following: dict[int, list[int]]) -> Iterator[list[int]]:
    """Uses up edges, of which as many leave each corner as reach it, as loops that pass no corner twice."""
    for start in following:
        path = [start]
        while following[path[-1]]:
            if (corner := following[path[-1]].pop()) in path:
                yield path[path.index(corner) :]
                del path[path.index(corner) :]
            path.append(corner)


def strip_triangles(strip: np.ndarray) -> np.ndarray:
    """The triangles of a strip, all wound as its first. Those that only join two strips are not part of it."""
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    triangles[1::2] = triangles[1::2][:, [1, 0, 2]]
    return triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
