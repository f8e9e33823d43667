"""Polygons to triangles. Concave ones keep their outline, and every corner stays in use, so seams stay closed."""

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._io.meshes.data import counted, left_out, require_face_count
from warpvdb._io.text import run_starts
from warpvdb._limits import MAX_CONCAVE_CORNERS

_APEXES_TRIED = 8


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
        chosen = sizes == size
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
    outlines /= np.abs(outlines).max(axis=(1, 2), keepdims=True)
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
        axis = np.abs(normals[polygon]).argmax()
        x, y = outlines[polygon, :, (axis + 1) % 3], outlines[polygon, :, (axis + 2) % 3]
        cuts[polygon], simple = _clip_ears(x, y * np.sign(normals[polygon, axis]))
        tangled += not simple
    return cuts, tangled


def _clip_ears(x: np.ndarray, y: np.ndarray) -> tuple[list[tuple[int, int, int]], bool]:
    """Triangles of a counter-clockwise outline, and whether they cover it without overlap."""
    size = len(x)
    before, after = [size - 1, *range(size - 1)], [*range(1, size), 0]
    remains = np.ones(size, bool)

    def left_of(a: int, b: int, points: int | np.ndarray) -> np.ndarray:
        return (x[b] - x[a]) * (y[points] - y[a]) - (y[b] - y[a]) * (x[points] - x[a])

    def is_ear(a: int, b: int, c: int) -> bool:
        if left_of(a, b, c) <= 0:
            # The same point twice in a row hides the true turn, so it goes first.
            return bool(x[a] == x[b] and y[a] == y[b])
        xs, ys = (x[a], x[b], x[c]), (y[a], y[b], y[c])
        near = np.flatnonzero(remains & (x >= min(xs)) & (x <= max(xs)) & (y >= min(ys)) & (y <= max(ys)))
        inside = near[(left_of(a, b, near) >= 0) & (left_of(b, c, near) >= 0) & (left_of(c, a, near) >= -1e-14)]
        # Copies of the ear's own corners, as along the bridge to a hole, do not block it.
        return all((x[point], y[point]) in zip(xs, ys, strict=True) for point in inside)

    triangles: list[tuple[int, int, int]] = []
    corner, misses, stuck, simple = 0, 0, False, True
    while len(triangles) < size - 2:
        a, c = before[corner], after[corner]
        stuck = stuck or misses > size - len(triangles)
        if stuck or len(triangles) == size - 3 or is_ear(a, corner, c):
            triangles.append((a, corner, c))
            simple = simple and bool(left_of(a, corner, c) > -1e-12)
            after[a], before[c], remains[corner] = c, a, False
            corner, misses = a, 0
        else:
            corner, misses = c, misses + 1
    return triangles, simple


def strip_triangles(strip: np.ndarray) -> np.ndarray:
    """The triangles of a strip, all wound as its first. Those that only join two strips are not part of it."""
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    triangles[1::2] = triangles[1::2][:, [1, 0, 2]]
    return triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
