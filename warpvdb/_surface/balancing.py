"""Giving thin, round parts their volume. Faces whose corners lie on a wire cut through it, and lose up to a third.

So each vertex at a bend moves outward until the faces around it lie as much outside the input as inside.
"""

import warp as wp

from warpvdb._bvh.joining import JoinedView, mesh_of_vertex
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import copy, empty
from warpvdb._surface.draft import Draft
from warpvdb._surface.fans import Fans, spokes, turn
from warpvdb._surface.guide import Guide, nearest, normal_of, rounding_at, step_to
from warpvdb._surface.sharp import Vertices

wp.set_module_options(FORWARD_ONLY)

_ROUNDS = 3
_STEPS_BACK = 3
_FLAT = wp.constant(0.995)  # the length of a fan's mean normal, above which its faces hardly sag
_DEEPEST = wp.constant(0.6)  # voxels; a face that is farther from the input is on a cap or a plug
_LEAST_MOVE = wp.constant(2.0e-4)  # voxels


@wp.func
def _lacking(fans: Fans, edge: int, normal: wp.vec3, sag: wp.vec3) -> float:
    """A face's share of the volume under a sag. Only a triangle that lies about as the face does counts."""
    one, other = spokes(fans, edge)
    own = wp.cross(one, other)
    return wp.where(wp.abs(wp.dot(normal, own)) < 0.3 * wp.length(own), 0.0, 0.5 * wp.dot(sag, own))


@wp.kernel
def _plan(
    first: int,
    joined: JoinedView,
    fans: Fans,
    vertices: Vertices,
    guide: Guide,
    has_thin_parts: wp.array[int],
    steps: wp.array[wp.vec3],
) -> None:
    """A thread finds the step of one vertex that adds the volume which its share of the faces lacks."""
    vertex = first + wp.tid()
    mesh = mesh_of_vertex(joined, vertex)
    steps[vertex] = wp.vec3()
    if vertices.fixed[vertex] != 0 or has_thin_parts[mesh] == 0:
        return
    outward = wp.vec3()
    area = float(0.0)
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        outward += wp.cross(one, other)
        area += wp.length(wp.cross(one, other))
        edge = turn(fans, edge)
    if wp.length(outward) > _FLAT * area:
        return
    lacking = float(0.0)
    edge = fans.firsts[vertex]
    while edge >= 0:  # a face's mean sag is close to that at the middles of its two edges here
        one, other = spokes(fans, edge)
        middle = wp.vec3(fans.points[vertex]) + one * 0.5
        triangle = nearest(guide, mesh, middle, _DEEPEST, rounding_at(middle), vertices.triangles[vertex]).triangle
        if triangle >= 0 and fans.twins[edge] >= 0:
            sag = step_to(guide, triangle, middle)
            lacking += _lacking(fans, edge, normal_of(guide, triangle), sag)
            lacking += _lacking(fans, next_edge(fans.twins[edge]), normal_of(guide, triangle), sag)
        edge = turn(fans, edge)
    if wp.abs(lacking) > _LEAST_MOVE * area:
        steps[vertex] = wp.normalize(outward) * (lacking / wp.max(wp.length(outward), 0.7 * area))


@wp.kernel
def _move(first: int, steps: wp.array[wp.vec3], points: wp.array[wp.vec3d], moved: wp.array[int]) -> None:
    """A thread takes one vertex's step."""
    vertex = first + wp.tid()
    if wp.length_sq(steps[vertex]) > 0.0:
        points[vertex] = points[vertex] + wp.vec3d(steps[vertex])
        moved[vertex] = 1


def balance(draft: Draft, vertices: Vertices, guide: Guide, has_thin_parts: wp.array) -> None:
    """The draft has no fault before or after. Its vertices may end off the guide."""
    device = draft.device
    joined = draft.joined
    steps = empty(draft.size, wp.vec3, device)
    vertices.moved.zero_()
    copy(vertices.safe, joined.points, 0, draft.size)
    for _ in range(_ROUNDS):
        launch(_plan, draft.size, device, joined.view, draft.fans, vertices, guide, has_thin_parts, steps, grain=512)
        launch(_move, draft.size, device, steps, joined.points, vertices.moved, grain=1 << 15)
    draft.retreat(vertices.safe, vertices.moved, _STEPS_BACK)
