"""Closest points: a float32 search finds the triangle, and float64 places the point on it."""

from typing import NamedTuple

import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._bvh.frames import box_distance_sq, triangle_distance_sq
from warpvdb._bvh.layout import DONE, Links, Reaches, fetch, leaf_begin, leaf_end, link_of, xyz
from warpvdb._bvh.probes import Probes
from warpvdb._bvh.tree import Tree
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, store_value
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_SEARCH_SLACK = 1e-5  # the search reaches a little past `max_distance`, and float64 has the last word
_MIDDLE_WEIGHT = wp.constant(0.1)  # of two boxes that are about as near, the one centred nearer is opened first


@public
@array_tuple
class ClosestPoints(NamedTuple):
    """For each query, the closest point of a mesh. A miss has face -1, infinite distance and NaN for the rest."""

    distance: wp.array
    """(...,)"""
    point: wp.array
    """(..., 3)"""
    face: wp.array
    """(...,) int32 rows of the mesh's faces."""
    barycentric: wp.array
    """(..., 3) weights of that face's three vertices."""


@wp.func
def nearer_triangle(
    links: wp.array[int], boxes: wp.array[wp.vec4], frames: wp.array[wp.vec4], point: wp.vec3, known: int, square: float
) -> tuple[int, float]:
    """The nearest stored triangle and its squared distance, or the `known` one if none is nearer than `square`."""
    nearest = int(known)
    best = float(square)
    waiting = Links()
    bounds = Reaches()
    depth = int(0)
    link = links[0]
    while link != DONE:
        if link > 0:
            near, near_middle = box_distance_sq(boxes, link, point)
            far, far_middle = box_distance_sq(boxes, link + 1, point)
            near_link = link_of(links, link)
            far_link = link_of(links, link + 1)
            if near >= best or (far < best and far - near < _MIDDLE_WEIGHT * (near_middle - far_middle)):
                near, far = far, near
                near_link, far_link = far_link, near_link
            if far < best:
                waiting[depth] = far_link
                bounds[depth] = far
                depth += 1
            link = wp.where(near < best, near_link, DONE)
        if link < 0:
            for triangle in range(leaf_begin(link), leaf_end(link)):
                distance = triangle_distance_sq(frames, triangle, point)
                if distance < best:
                    best = distance
                    nearest = triangle
            link = DONE
        while link == DONE and depth > 0:
            depth -= 1
            if bounds[depth] < best:
                link = waiting[depth]
    return nearest, best


@wp.kernel
def _search(
    first: int,
    links: wp.array[int],
    boxes: wp.array[wp.vec4],
    frames: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    order: wp.array[int],
    reach: float,
    found: wp.array[int],
) -> None:
    """A thread takes one probe."""
    query = order[first + wp.tid()]
    probe = fetch(points, query)
    found[query] = -1
    if probe[3] != 0.0:
        nearest, _square = nearer_triangle(links, boxes, frames, xyz(probe), -1, reach * reach)
        found[query] = nearest


def find_nearest(tree: Tree, boxes: wp.array, frames: wp.array, probes: Probes, reach: float) -> wp.array:
    """For each probe the nearest stored triangle within about `reach` in local units, or -1."""
    found = empty(probes.size, wp.int32, boxes.device)
    reach = min(reach + _SEARCH_SLACK * (1 + reach), 1e18)
    launch(_search, probes.size, boxes.device, tree.links, boxes, frames, *probes[:2], reach, found, grain=256)
    return found


@wp.struct
class Answers:
    """Where closest points and ray hits are written."""

    distance: Reals
    point: Reals
    barycentric: Reals
    face: wp.array[int]


@wp.func
def answer(answers: Answers, query: int, face: int, distance: wp.float64, point: wp.vec3d, weights: wp.vec3d) -> None:
    """Face -1 is a miss, whatever the point and the weights."""
    nowhere = wp.vec3d(wp.float64(wp.nan))
    answers.face[query] = face
    store_value(answers.distance, query, 0, distance)
    store_row(answers.point, query, wp.where(face < 0, nowhere, point))
    store_row(answers.barycentric, query, wp.where(face < 0, nowhere, weights))


def blank_answers(count: int, mesh: TriangleMesh) -> tuple[Answers, ClosestPoints]:
    """The same arrays as a kernel takes them and as the caller gets them, but for distance's shape (N, 1)."""
    distance, point, barycentric = (empty((count, width), mesh.vertices.dtype, mesh.device) for width in (1, 3, 3))
    answers = Answers()
    answers.distance = reals(distance)
    answers.point = reals(point)
    answers.barycentric = reals(barycentric)
    answers.face = empty(count, wp.int32, mesh.device)
    return answers, ClosestPoints(distance, point, answers.face, barycentric)


@wp.kernel
def _describe(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    order: wp.array[int],
    points: Reals,
    found: wp.array[int],
    inside: wp.array[wp.bool],
    max_distance: wp.float64,
    answers: Answers,
) -> None:
    query = first + wp.tid()
    face = int(-1)
    distance = wp.float64(wp.inf)
    closest = wp.vec3d()
    weights = wp.vec3d()
    if found[query] >= 0:
        face = order[found[query]]
        a, b, c = load_face(vertices, faces, face)
        point = load_row(points, query)
        weights = closest_weights(a, b, c, point)
        closest = mix(a, b, c, weights)
        distance = wp.length(point - closest)
        if distance > max_distance:
            face = -1
            distance = wp.float64(wp.inf)
    signed = inside.shape[0] > 0
    if signed:
        if inside[query] and distance > wp.float64(0.0):
            distance = -distance
    answer(answers, query, face, distance, closest, weights)


def describe_nearest(
    mesh: TriangleMesh, tree: Tree, points: wp.array, found: wp.array, inside: wp.array | None, max_distance: float
) -> ClosestPoints:
    """Runs in the caller's order, so that the wide results are written side by side."""
    answers, result = blank_answers(points.shape[0], mesh)
    inputs = reals(mesh.vertices), mesh.faces, tree.order, reals(points), found, inside, max_distance
    launch(_describe, points.shape[0], mesh.device, *inputs, answers, grain=2048)
    return result
