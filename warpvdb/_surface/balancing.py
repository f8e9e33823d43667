"""Giving thin, round parts their volume. Faces whose corners lie on a wire cut through it, and lose up to a third.

So each vertex at a bend moves outward until the faces around it lie as much outside the input as inside.
"""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import head, zeros
from warpvdb._surface.draft import Draft, Fans, spokes, turn
from warpvdb._surface.polishing import guide_triangle

wp.set_module_options(FORWARD_ONLY)

_ROUNDS = 3
_STEPS_BACK = 3
_FLAT = wp.constant(0.995)  # the length of a fan's mean normal, above which its faces hardly sag
_DEEPEST = wp.constant(0.6)  # voxels; a face that is farther from the input is on a cap or a plug
_LEAST_MOVE = wp.constant(2.0e-4)  # voxels


@wp.func
def _sag(guide: wp.uint64, point: wp.vec3, normal: wp.vec3) -> float:
    """How far the input lies in front of a point on a face. Only a triangle that lies about as the face does counts."""
    found = wp.mesh_query_point_no_sign(guide, point, _DEEPEST)
    if not found.result:
        return 0.0
    a, b, c = guide_triangle(guide, found.face)
    if wp.abs(wp.dot(wp.normalize(wp.cross(b - a, c - a)), normal)) < 0.3:
        return 0.0
    return wp.dot(wp.mesh_eval_position(guide, found.face, found.u, found.v) - point, normal)


@wp.kernel
def _plan(first: int, fans: Fans, guide: wp.uint64, fixed: wp.array[int], steps: wp.array[wp.vec3]) -> None:
    """Finds the step of one vertex that adds the volume which its share of the faces lacks."""
    vertex = first + wp.tid()
    steps[vertex] = wp.vec3()
    outward = wp.vec3()
    area = float(0.0)
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        outward += wp.cross(one, other)
        area += wp.length(wp.cross(one, other))
        edge = turn(fans, edge)
    if fixed[vertex] != 0 or wp.length(outward) > _FLAT * area:
        return
    here = wp.vec3(fans.points[vertex])
    lacking = float(0.0)
    edge = fans.firsts[vertex]
    while edge >= 0:
        one, other = spokes(fans, edge)
        normal = wp.cross(one, other)
        k = int(0)
        while k < 2:  # the middles of its two edges here, which a face's mean sag is close to
            lacking += (
                0.5 * wp.length(normal) * _sag(guide, here + wp.where(k == 0, one, other) * 0.5, wp.normalize(normal))
            )
            k += 1
        edge = turn(fans, edge)
    if wp.abs(lacking) > _LEAST_MOVE * area:
        steps[vertex] = wp.normalize(outward) * (lacking / wp.max(wp.length(outward), 0.7 * area))


@wp.kernel
def _move(first: int, steps: wp.array[wp.vec3], points: wp.array[wp.vec3d], moved: wp.array[int]) -> None:
    """Takes one vertex's step."""
    vertex = first + wp.tid()
    if wp.length_sq(steps[vertex]) > 0.0:
        points[vertex] = points[vertex] + wp.vec3d(steps[vertex])
        moved[vertex] = 1


def balance(draft: Draft, guide: wp.Mesh, fixed: wp.array) -> None:
    """`fixed` is 1 for the vertices that must stay."""
    count = draft.points.size
    safe = head(draft.points, count)
    steps = zeros(count, wp.vec3, draft.device)
    moved = zeros(count, wp.int32, draft.device)
    for _ in range(_ROUNDS):
        launch(_plan, count, draft.device, draft.fans, guide.id, fixed, steps, grain=512)
        launch(_move, count, draft.device, steps, draft.points, moved, grain=1 << 15)
    draft.retreat(safe, moved, _STEPS_BACK)
