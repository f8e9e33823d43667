"""The box, sphere, capsule or cylinder that a convex shape nearly is."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import ConvexHull

from warpvdb._collider.hulls import Hull, covering_hulls
from warpvdb._io.bodies.body import Primitive

_MOST_GROWTH = 1.05  # of its volume: a small part is within the error of anything, and is no box for that
_MOST_SHARE = 0.03  # of its length, likewise
_LARGEST_FACES = 6  # whose normals are tried as axes
_ROUGH_VERTICES = 128
_CONVEX = 1e-5  # of a convex solid's volume may be missing from its hull's, by rounding


def _spread_directions(count: int) -> np.ndarray:
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


_DIRECTIONS = _spread_directions(256)


def primitive_around(points: np.ndarray, slack: float, solid_volume: float | None = None) -> Primitive | None:
    """The smallest that holds the points, if it reaches no more than `slack` beyond their hull.

    With `solid_volume`, the points are those of a solid that must also fill its hull.
    """
    center = points.mean(axis=0)
    size = float(np.ptp(points, axis=0).max())
    local = (points - center) / size
    (hull,) = covering_hulls([local], _ROUGH_VERTICES)
    corners = hull.vertices[hull.faces]
    volume = np.linalg.det(corners).sum() / 6 if solid_volume is None else solid_volume / size**3
    best = min(_candidates(hull), key=lambda each: each.volume)
    if best.volume > _MOST_GROWTH * volume:
        return None
    exact = ConvexHull(hull.core, qhull_options="QJ")
    if solid_volume is not None and exact.volume > (1 + _CONVEX) * volume:
        return None
    diagonals = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * 2 / np.sqrt(3) @ best.axes.T
    directions = np.concatenate([hull.planes[:, :3], diagonals, _DIRECTIONS])
    supports = np.einsum("dk,pk->dp", directions, hull.core[exact.vertices]).max(axis=1)
    if (best.support(directions) - supports).max() > min(slack / size, _MOST_SHARE):
        return None
    return Primitive(best.kind, center + size * best.center, best.axes, size * best.half_sizes)


def _candidates(hull: Hull) -> Iterator[Primitive]:
    points = hull.core
    design = np.column_stack([2 * points, np.ones(len(points))])
    middle = np.linalg.lstsq(design, (points**2).sum(axis=1), rcond=None)[0][:3]
    yield Primitive("sphere", middle, np.eye(3), np.full(3, np.linalg.norm(points - middle, axis=1).max()))

    corners = hull.vertices[hull.faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    normals = hull.planes[:, :3]
    flat_areas = (normals @ normals.T > 0.99999) @ areas
    largest: list[np.ndarray] = []
    for normal in normals[np.argsort(-flat_areas, kind="stable")]:
        if len(largest) < _LARGEST_FACES and all(abs(normal @ each) < 0.999 for each in largest):
            largest.append(normal)
    for across in largest[1:]:
        yield _box(points, _frame(largest[0], across))
    offsets = points - points.mean(axis=0)
    # The normals of a long round shape all stand square to its axis.
    of_normals = np.linalg.eigh((normals.T * areas) @ normals)[1][:, 0]
    for axis in (largest[0], of_normals, *np.linalg.eigh(offsets.T @ offsets)[1].T):
        yield from _round(points, _frame(axis, np.eye(3)[np.abs(axis).argmin()]))


def _frame(z: np.ndarray, towards_x: np.ndarray) -> np.ndarray:
    z_cross = np.array([[0, -z[2], z[1]], [z[2], 0, -z[0]], [-z[1], z[0], 0]])  # `np.cross` takes ten times as long
    y = z_cross @ towards_x
    y /= np.linalg.norm(y)
    return np.array([-z_cross @ y, y, z]).T


def _box(points: np.ndarray, axes: np.ndarray) -> Primitive:
    along = points @ axes
    return Primitive("box", axes @ (along.min(axis=0) + along.max(axis=0)) / 2, axes, np.ptp(along, axis=0) / 2)


def _round(points: np.ndarray, axes: np.ndarray) -> Iterator[Primitive]:
    """The cylinder and the capsule along the frame's z."""
    along = points @ axes
    flat = along[:, :2]
    design = np.column_stack([2 * flat, np.ones(len(flat))])
    fitted = np.linalg.lstsq(design, (flat**2).sum(axis=1), rcond=None)[0][:2]
    boxed = (flat.min(axis=0) + flat.max(axis=0)) / 2
    middle = min(fitted, boxed, key=lambda each: np.linalg.norm(flat - each, axis=1).max())
    radii = np.linalg.norm(flat - middle, axis=1)
    radius = radii.max()
    heights = along[:, 2]
    center = axes @ [*middle, (heights.min() + heights.max()) / 2]
    yield Primitive("cylinder", center, axes, np.array([radius, radius, np.ptp(heights) / 2]))
    domes = np.sqrt((radius - radii) * (radius + radii))
    low = (heights + domes).min()
    high = (heights - domes).max()
    if high - low > 0.05 * radius:  # else it is a sphere
        yield Primitive(
            "capsule", axes @ [*middle, (low + high) / 2], axes, np.array([radius, radius, (high - low) / 2])
        )
