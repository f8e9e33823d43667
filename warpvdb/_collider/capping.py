"""A polytope of few vertices around points whose hull has too many: the space behind some planes that touch them.

The planes are chosen where the hull is stretched to be about round, which keeps a flat one flat.

The work on one hull is a chain of small steps between two calls of Qhull, so it runs on the host for every device.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp
from scipy.spatial import ConvexHull

from warpvdb._collider.polytopes import ONE, UNKNOWN, ZERO, Vertex, clip, huge_cube, triangulate, weld
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_EVENING_STEPS = wp.constant(4)
_GILBERT_STEPS = wp.constant(8)
_TRIMMING_SHARE = wp.constant(0.25)  # of the planes are kept for cutting off the farthest vertices
_ROUNDING = wp.constant(wp.float64(1e-6))
_TINY = wp.constant(wp.float64(1e-30))
_BOX = wp.constant(6)  # planes


class Cap(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray  # none, if rounding has left vertices too near to each other or to an edge
    normals: np.ndarray  # of the faces, of any length
    growth: float  # about how far they stand from the points' hull


@wp.struct
class _Work:
    """Lengths are in each hull's round frame, unless they are called true."""

    starts: wp.array2d[int]  # each hull's first point, corner and face
    points: wp.array[wp.vec3d]
    corners: wp.array[wp.vec3d]  # true, of a hull of most of the points
    faces: wp.array[wp.vec3d]  # the planes of that hull
    sizes: wp.array[wp.float64]  # of the cone from the middle to each
    to_true: wp.array[wp.mat33d]
    vertices: wp.array2d[Vertex]
    planes: wp.array2d[wp.vec3d]  # true, by number
    normals: wp.array2d[wp.vec3d]
    sums: wp.array2d[wp.vec3d]
    flatness: wp.array2d[wp.float64]


@wp.struct
class _Results:
    counts: wp.array[wp.vec2i]  # of each hull's vertices and triangles
    growths: wp.array[wp.float64]
    points: wp.array2d[wp.vec3d]
    triangles: wp.array2d[wp.vec4i]


@wp.func
def _clip(work: _Work, hull: int, count: int, plane: wp.vec3d, number: int) -> int:
    work.planes[hull, number] = plane * wp.inverse(work.to_true[hull])
    return clip(work.vertices[hull], count, plane, number)


@wp.func
def _support(work: _Work, hull: int, normal: wp.vec3d) -> wp.float64:
    highest = wp.float64(_TINY)
    for row in range(work.starts[hull, 0], work.starts[hull + 1, 0]):
        height = wp.dot(work.points[row], normal)
        if height > highest:
            highest = height
    return highest


@wp.func
def _aim_at_face(work: _Work, hull: int, row: int) -> None:
    """Finds the face of the hull that cuts off the largest share of a vertex's distance."""
    vertex = work.vertices[hull, row]
    highest = wp.float64(UNKNOWN)
    for face in range(work.starts[hull, 2], work.starts[hull + 1, 2]):
        height = wp.dot(work.faces[face], vertex.point)
        if height > highest:
            highest = height
            vertex.normal = work.faces[face]
    vertex.gap = (highest - ONE) / wp.length(vertex.point)
    work.vertices[hull, row] = vertex


@wp.func
def _farthest_corner(work: _Work, hull: int, direction: wp.vec3d, pull: wp.float64) -> wp.vec3d:
    """With a `pull` of a half, the corner that is nearest to `direction` as a point."""
    highest = wp.float64(UNKNOWN)
    best = int(0)
    for row in range(work.starts[hull, 1], work.starts[hull + 1, 1]):
        height = wp.dot(work.corners[row], direction - pull * work.corners[row])
        if height > highest:
            highest = height
            best = row
    return work.corners[best]


@wp.func
def _aim_away(work: _Work, hull: int, row: int) -> None:
    """Finds a vertex's true distance and direction from the corners' hull, by Gilbert's steps."""
    vertex = work.vertices[hull, row]
    point = work.to_true[hull] * vertex.point
    nearest = _farthest_corner(work, hull, point, wp.float64(0.5))
    for _step in range(_GILBERT_STEPS):
        step = _farthest_corner(work, hull, point - nearest, ZERO) - nearest
        nearest += step * wp.clamp(wp.dot(point - nearest, step) / (wp.length_sq(step) + _TINY), ZERO, ONE)
    normal = wp.normalize(point - nearest)
    vertex.gap = wp.dot(normal, point - _farthest_corner(work, hull, normal, ZERO))
    vertex.growth = vertex.gap
    vertex.normal = normal * work.to_true[hull]
    work.vertices[hull, row] = vertex


@wp.func
def _widest_gap(work: _Work, hull: int, count: int) -> int:
    widest = int(0)
    for row in range(count):
        if work.vertices[hull, row].gap > work.vertices[hull, widest].gap:
            widest = row
    return widest


@wp.func
def _choose_faces(work: _Work, hull: int, most: int) -> int:
    """Fills `normals` with those of the faces that cut off most, one after another. Gives their number."""
    count = huge_cube(work.vertices[hull])
    for number in range(most):
        for row in range(count):
            if work.vertices[hull, row].gap == UNKNOWN:
                _aim_at_face(work, hull, row)
        vertex = work.vertices[hull, _widest_gap(work, hull, count)]
        if count == 0 or vertex.gap < _ROUNDING:
            return number
        work.normals[hull, number] = wp.normalize(vertex.normal)
        count = _clip(work, hull, count, vertex.normal, number)
    return most


@wp.func
def _even_out(work: _Work, hull: int, chosen: int) -> None:
    """Moves each normal to the mean of the faces that are nearest to it. A flat side keeps its own."""
    for step in range(_EVENING_STEPS):
        for number in range(chosen):
            work.sums[hull, number] = wp.float64(1e-12) * work.normals[hull, number]
            if step == 0:
                work.flatness[hull, number] = ZERO
        for face in range(work.starts[hull, 2], work.starts[hull + 1, 2]):
            length = wp.length(work.faces[face])
            nearest = int(0)
            highest = wp.float64(UNKNOWN)
            for number in range(chosen):
                alike = wp.dot(work.normals[hull, number], work.faces[face])
                if alike > highest:
                    highest = alike
                    nearest = number
            work.sums[hull, nearest] = work.sums[hull, nearest] + work.faces[face] * work.sizes[face]
            if step == 0:  # it stays over zero if three fifths of the area lie in the plane
                vote = wp.float64(wp.where(highest > wp.float64(0.99999) * length, 0.4, -0.6))
                work.flatness[hull, nearest] = work.flatness[hull, nearest] + vote * length * work.sizes[face]
        for number in range(chosen):
            if work.flatness[hull, number] < ZERO:
                work.normals[hull, number] = wp.normalize(work.sums[hull, number])


@wp.func
def _choose_plain(work: _Work, hull: int, planes: int) -> int:
    """Fills `normals` with those of a box, or of a tetrahedron if there are too few planes for that."""
    for number in range(wp.where(planes >= _BOX, _BOX, 4)):
        normal = wp.vec3d()
        if planes >= _BOX:
            normal[number >> 1] = wp.float64(2 * (number & 1) - 1)
        else:
            normal = wp.vec3d(-ONE)
            for axis in range(3):
                if number == 3 or number == axis:
                    normal[axis] = ONE
        work.normals[hull, number] = normal
    return wp.where(planes >= _BOX, _BOX, 4)


@wp.func
def _enclose(work: _Work, hull: int, chosen: int) -> int:
    """The polytope whose planes have `normals` and touch the points. Gives 0 if they leave a side open."""
    count = huge_cube(work.vertices[hull])
    for number in range(chosen):
        normal = work.normals[hull, number]
        count = _clip(work, hull, count, normal / _support(work, hull, normal), number)
    for row in range(count):
        if wp.min(work.vertices[hull, row].planes) < 0:
            return 0
    return count


@wp.func
def _trim(work: _Work, hull: int, first_count: int, most: int) -> int:
    """Cuts off the farthest vertices. A sharp rim, stretched, looks no worse than any edge, so true lengths count."""
    count = int(first_count)
    for number in range(most, 3 * most + 16):
        for row in range(count):
            if work.vertices[hull, row].gap == UNKNOWN:
                _aim_away(work, hull, row)
        widest = _widest_gap(work, hull, count)
        vertex = work.vertices[hull, widest]
        if count == 0 or vertex.gap < _ROUNDING:
            break
        offset = _support(work, hull, vertex.normal)
        gap = wp.dot(vertex.normal, vertex.point) - offset
        if gap < vertex.gap - _ROUNDING:  # points that are no corners stand out there
            vertex.gap = gap
            work.vertices[hull, widest] = vertex
        elif count + 2 > most or number == 3 * most + 15:
            break
        else:
            count = _clip(work, hull, count, vertex.normal / offset, number)
    return count


@wp.kernel
def _cap(first: int, work: _Work, most: int, results: _Results) -> None:
    """A thread wraps one hull."""
    hull = first + wp.tid()
    planes = most // 2 + 2  # F planes meet in 2F - 4 vertices
    faces = planes - int(_TRIMMING_SHARE * float(planes))
    count = int(0)
    if faces > _BOX:
        chosen = _choose_faces(work, hull, faces)
        _even_out(work, hull, chosen)
        count = _trim(work, hull, _enclose(work, hull, chosen), most)
    if count == 0 or count > most:
        count = _trim(work, hull, _enclose(work, hull, _choose_plain(work, hull, planes)), most)
    if count == 0 or count > most:  # rounding has split vertices where many planes meet
        count = _enclose(work, hull, _choose_plain(work, hull, planes))
    results.growths[hull] = ZERO
    for row in range(count):
        vertex = work.vertices[hull, row]
        results.growths[hull] = wp.max(results.growths[hull], vertex.growth)
        vertex.point = work.to_true[hull] * vertex.point
        work.vertices[hull, row] = vertex
    points = weld(work.vertices[hull], count, results.points[hull])
    triangles = triangulate(work.vertices[hull], count, work.planes[hull], results.triangles[hull])
    results.counts[hull] = wp.vec2i(points, wp.where(triangles == 2 * points - 4, triangles, 0))


class _Rounded(NamedTuple):
    """One hull's share of `_Work`."""

    center: np.ndarray
    to_true: np.ndarray
    points: np.ndarray
    corners: np.ndarray
    faces: np.ndarray
    sizes: np.ndarray


def _rounded(hull: ConvexHull, points: np.ndarray) -> _Rounded:
    corners = hull.points[hull.simplices]
    inner = hull.points[np.flatnonzero(np.bincount(hull.simplices.ravel()))]
    middle = inner.mean(axis=0)
    sizes = np.abs(np.linalg.det(corners - middle))
    center = (sizes @ corners.sum(axis=1) / sizes.sum() + middle) / 4
    offsets = corners.reshape(-1, 3) - center
    spreads, axes = np.linalg.eigh((offsets.T * np.repeat(sizes, 3)) @ offsets / (3 * sizes.sum()))
    radii = np.sqrt(spreads.clip(1e-14))
    normals = hull.equations[:, :3]
    faces = normals @ (axes * radii) / (-hull.equations[:, 3:] - normals @ center[:, None]).clip(1e-12)
    return _Rounded(center, axes * radii, times(points - center, axes / radii), inner - center, faces, sizes)


def times(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Not by `@`, whose threads cost more than they save."""
    return np.einsum("pk,kj->pj", points, matrix) if len(points) > 1024 else points @ matrix


def caps_around(hulls: Sequence[ConvexHull], points: Sequence[np.ndarray], max_vertices: int) -> list[Cap]:
    """Each holds all of its `points`. Their hull from Qhull, which offers the faces, may have stopped early."""
    if not hulls:
        return []
    host = wp.get_device("cpu")
    shapes = list(map(_rounded, hulls, points))
    lengths = [(len(each.points), len(each.corners), len(each.faces)) for each in shapes]
    room = (len(shapes), 3 * max_vertices + 32)
    work = make(
        _Work,
        starts=upload_int32(np.cumsum([(0, 0, 0), *lengths], axis=0), host),
        points=upload(np.concatenate([each.points for each in shapes]), wp.vec3d, host),
        corners=upload(np.concatenate([each.corners for each in shapes]), wp.vec3d, host),
        faces=upload(np.concatenate([each.faces for each in shapes]), wp.vec3d, host),
        sizes=upload(np.concatenate([each.sizes for each in shapes]), wp.float64, host),
        to_true=upload(np.array([each.to_true for each in shapes]), wp.mat33d, host),
        vertices=empty(room, Vertex, host),
        planes=empty(room, wp.vec3d, host),
        normals=empty(room, wp.vec3d, host),
        sums=empty(room, wp.vec3d, host),
        flatness=empty(room, wp.float64, host),
    )
    results = make(
        _Results,
        counts=empty(len(shapes), wp.vec2i, host),
        growths=empty(len(shapes), wp.float64, host),
        points=empty(room, wp.vec3d, host),
        triangles=empty(room, wp.vec4i, host),
    )
    launch(_cap, len(shapes), host, work, max_vertices, results, grain=1)
    vertices = results.points.numpy()
    triangles = results.triangles.numpy()
    planes = work.planes.numpy()
    growths = results.growths.numpy().tolist()
    caps = []
    for k, (vertex_count, triangle_count) in enumerate(results.counts.numpy().tolist()):
        rows = triangles[k, :triangle_count].copy()
        caps.append(Cap(vertices[k, :vertex_count] + shapes[k].center, rows[:, :3], planes[k, rows[:, 3]], growths[k]))
    return caps
