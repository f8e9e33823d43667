"""Moving single vertices over the input, so that the faces around them lie on it too.

A vertex lists the input's triangles that are nearest to its faces, and tries their nearest points and their corners.
The nearest point of a triangle across a crease lies on that crease, so creases need no search of their own.
No two neighbours move at once, so each move makes the distances smaller.
"""

from typing import TypeAlias

import warp as wp

from warpvdb._mesh.adjacency import next_edge
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import copy, empty, full, zeros
from warpvdb._runtime.structs import make
from warpvdb._surface.draft import (
    LEAST_HEIGHT,
    Draft,
    Fans,
    is_sliver,
    previous_edge,
    spokes,
    to_ring_center,
    turn,
)
from warpvdb._surface.tips import claim_tips, tip_of

wp.set_module_options(FORWARD_ONLY)

# These are in voxels.
REACH = wp.constant(1.25)  # no skin lies farther from the input
_CLOSE_ENOUGH = wp.constant(0.03)
_LONGEST_MOVE = wp.constant(1.5)

_PASSES, _TURNS = 4, 8  # crossings are sought after each pass, and in each turn one set of vertices moves
_TIP_WEIGHT = wp.constant(3.0)  # against the samples of the faces
_MOST_NEAR = wp.constant(8)
_HAS_GOAL = wp.constant(2)  # in `chosen`
# The least cosine between two faces' normals. A tip may be the end of a narrow wedge.
_FOLDED, _FOLDED_AT_TIP = wp.constant(-0.9), wp.constant(-0.9998)

_Near: TypeAlias = wp.types.matrix((3 * _MOST_NEAR, 3), wp.float32)  # type: ignore[valid-type]
_Numbers = wp.types.vector(_MOST_NEAR, wp.int32)


@wp.struct
class _State:
    guide: wp.uint64
    fixed: wp.array[int]
    waiting: wp.array[int]
    chosen: wp.array[int]
    moved: wp.array[int]
    undone: wp.array[int]  # in the pass before
    tips: wp.array[wp.int64]
    goals: wp.array[wp.vec3]


@wp.func
def guide_triangle(guide: wp.uint64, face: int) -> tuple[wp.vec3, wp.vec3, wp.vec3]:
    return (
        wp.mesh_get_point(guide, 3 * face),
        wp.mesh_get_point(guide, 3 * face + 1),
        wp.mesh_get_point(guide, 3 * face + 2),
    )


@wp.kernel
def _find_strays(first: int, fans: Fans, state: _State) -> None:
    face = first + wp.tid()
    a, b, c = fans.corners[3 * face], fans.corners[3 * face + 1], fans.corners[3 * face + 2]
    if (state.fixed[a] & state.fixed[b] & state.fixed[c]) != 0:
        return
    p, q, r = wp.vec3(fans.points[a]), wp.vec3(fans.points[b]), wp.vec3(fans.points[c])
    found = wp.mesh_query_point_no_sign(state.guide, (p + q + r) / 3.0, _CLOSE_ENOUGH)
    if found.result:
        u, v, w = guide_triangle(state.guide, found.face)
        normal = wp.normalize(wp.cross(v - u, w - u))
        heights = wp.vec3(wp.dot(normal, p - u), wp.dot(normal, q - u), wp.dot(normal, r - u))
        if wp.max(wp.abs(heights)) < _CLOSE_ENOUGH:
            return
    for k in range(3):
        vertex = fans.corners[3 * face + k]
        state.waiting[vertex] = 1 - state.fixed[vertex]


@wp.func
def _random(number: int, seed: int) -> wp.uint64:
    return scramble((wp.uint64(seed) << wp.uint64(32)) | wp.uint64(number))


@wp.kernel
def _choose(first: int, fans: Fans, state: _State, seed: int) -> None:
    """Of waiting neighbours, the one with the highest random number moves. None on a boundary does."""
    vertex = first + wp.tid()
    state.chosen[vertex] = 0
    if state.waiting[vertex] == 0:
        return
    edge, own = int(fans.firsts[vertex]), _random(vertex, seed)
    while edge >= 0:
        other = fans.corners[next_edge(edge)]
        if fans.twins[previous_edge(edge)] < 0 or (state.waiting[other] != 0 and _random(other, seed) > own):
            return
        edge = turn(fans, edge)
    state.chosen[vertex] = 1


@wp.func
def _nearest_on(near: _Near, k: int, point: wp.vec3) -> wp.vec3:
    a, b, c = near[3 * k], near[3 * k + 1], near[3 * k + 2]
    return mix(a, b, c, closest_weights(a, b, c, point))


@wp.func
def _distance_sq(near: _Near, planes: _Near, count: int, point: wp.vec3) -> float:
    best = float(REACH * REACH)
    for k in range(count):
        height = wp.dot(planes[k], point - near[3 * k])
        if height * height < best:
            best = wp.min(best, wp.length_sq(_nearest_on(near, k, point) - point))
    return best


@wp.func
def _keeps_shape(fans: Fans, vertex: int, step: wp.vec3, folded: float) -> bool:
    """Whether the faces around a vertex would keep some area, and none would fold onto its neighbour."""
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        if is_sliver(one - step, other - step, 4.0 * LEAST_HEIGHT):
            return False
        normal = wp.normalize(wp.cross(one - step, other - step))
        _same, third = spokes(fans, fans.twins[previous_edge(edge)])
        if wp.dot(normal, wp.normalize(wp.cross(other - step, third - step))) < folded:
            return False
        if fans.twins[next_edge(edge)] >= 0:
            beyond, far = spokes(fans, fans.twins[next_edge(edge)])
            if wp.dot(normal, wp.normalize(wp.cross(beyond, far))) < folded:
                return False
        edge = turn(fans, edge)
    return True


@wp.func
def _error(fans: Fans, vertex: int, step: wp.vec3, near: _Near, planes: _Near, count: int, most: float) -> float:
    """Summed squared distances at the middles of a vertex's faces and edges. It stops once past `most`."""
    edge, total = int(fans.firsts[vertex]), float(0.0)
    while edge >= 0 and total < most:
        one, other = spokes(fans, edge)
        total += _distance_sq(near, planes, count, (step + one) * 0.5)
        total += _distance_sq(near, planes, count, (step + one + other) / 3.0)
        edge = turn(fans, edge)
    return total


@wp.func
def _set_goal(state: _State, vertex: int, point: wp.vec3) -> None:
    state.goals[vertex] = point
    state.chosen[vertex] = _HAS_GOAL


@wp.kernel
def _move(first: int, fans: Fans, state: _State) -> None:
    """A launch of its own, because a plan reads vertices two edges away, which may have plans too."""
    vertex = first + wp.tid()
    if state.chosen[vertex] != _HAS_GOAL:
        return
    fans.points[vertex] = wp.vec3d(state.goals[vertex])
    state.moved[vertex] = 1
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        neighbor = fans.corners[next_edge(edge)]
        state.waiting[neighbor] = 1 - state.fixed[neighbor]
        edge = turn(fans, edge)


@wp.kernel
def _plan(first: int, fans: Fans, state: _State, seed: int) -> None:
    vertex = first + wp.tid()
    if state.chosen[vertex] == 0:
        return
    state.waiting[vertex] = 0
    here, near, planes, numbers, count = wp.vec3(fans.points[vertex]), _Near(), _Near(), _Numbers(-1), int(0)
    edge, outward, sample = int(fans.firsts[vertex]), wp.vec3(), int(0)
    error, worst = float(0.0), float(0.0)
    while edge >= 0:  # the vertex itself, and then two samples of each face
        one, other = spokes(fans, edge)
        offset = wp.where(sample == 0, wp.vec3(), wp.where(sample % 2 == 1, one * 0.5, (one + other) / 3.0))
        found = wp.mesh_query_point_no_sign(state.guide, here + offset, REACH)
        if not found.result:
            return  # on a plug, or beside one
        square = wp.length_sq(wp.mesh_eval_position(state.guide, found.face, found.u, found.v) - here - offset)
        error += square * wp.where(sample == 0, 4.0, 1.0)
        worst = wp.max(worst, square)
        listed = int(0)
        for k in range(count):
            listed |= int(numbers[k] == found.face)
        if listed == 0 and count < _MOST_NEAR:
            a, b, c = guide_triangle(state.guide, found.face)
            near[3 * count] = a - here
            near[3 * count + 1] = b - here
            near[3 * count + 2] = c - here
            planes[count] = wp.normalize(wp.cross(b - a, c - a))
            numbers[count] = found.face
            count += 1
        if sample > 0 and sample % 2 == 0:
            outward += wp.cross(one, other)
            edge = turn(fans, edge)
        sample += 1
    if state.tips[vertex] >= wp.int64(0):
        to_tip = tip_of(state.guide, state.tips[vertex]) - here
        most = error + _TIP_WEIGHT * wp.length_sq(to_tip)
        if wp.length(to_tip) < _CLOSE_ENOUGH:
            return
        if _keeps_shape(fans, vertex, to_tip, _FOLDED_AT_TIP):
            if _error(fans, vertex, to_tip, near, planes, count, most) < most:
                _set_goal(state, vertex, here + to_tip)
                return
    if worst < _CLOSE_ENOUGH * _CLOSE_ENOUGH:
        return

    center, best, least = to_ring_center(fans, vertex), wp.vec3(), float(0.9 * error)
    for option in range(6 * count):
        t, kind = option // 6, option % 6
        # What was undone would be again, so such a vertex leaves out half of its options.
        if state.undone[vertex] != 0 and (_random(vertex, 64 * seed + option) & wp.uint64(1)) == wp.uint64(0):
            continue
        step = near[3 * t + kind % 3]
        if kind >= 3:
            step = _nearest_on(near, t, center * (0.5 * float(kind - 3)))
        if wp.length(step) < _LONGEST_MOVE:
            trial = _error(fans, vertex, step, near, planes, count, least)
            if trial < least:
                if _keeps_shape(fans, vertex, step, _FOLDED):
                    best = step
                    least = trial * 0.99
    if wp.length_sq(best) == 0.0:
        return
    # A point with another face just over it may be buried.
    outward = wp.normalize(outward)
    if not wp.mesh_query_ray(state.guide, here + best + outward * 0.01, outward, 0.5).result:
        _set_goal(state, vertex, here + best)


@wp.kernel
def _begin_pass(first: int, state: _State) -> None:
    vertex = first + wp.tid()
    if state.fixed[vertex] == 0 and (state.undone[vertex] != 0 or state.tips[vertex] >= wp.int64(0)):
        state.waiting[vertex] = 1
    state.moved[vertex] = 0


def polish(draft: Draft, guide: wp.Mesh, fixed: wp.array) -> None:
    """`fixed` is 1 for the vertices that must stay."""
    count, device = draft.points.size, draft.device
    flags = {name: zeros(count, wp.int32, device) for name in ("waiting", "chosen", "moved", "undone")}
    safe, goals = empty(count, wp.vec3d, device), empty(count, wp.vec3, device)
    state = make(_State, guide=guide.id, fixed=fixed, tips=full(count, -1, wp.int64, device), goals=goals, **flags)
    launch(_find_strays, draft.faces.shape[0], device, draft.fans, state, grain=256)
    for number in range(_PASSES):
        if number > 0:
            state.tips = claim_tips(draft, guide, number - 1)
        launch(_begin_pass, count, device, state, grain=1 << 15)
        copy(safe, draft.points, 0, count)
        for seed in range(number * _TURNS, (number + 1) * _TURNS):
            launch(_choose, count, device, draft.fans, state, seed)
            launch(_plan, count, device, draft.fans, state, seed, grain=256)
            launch(_move, count, device, draft.fans, state, grain=1 << 15)
        state.undone = draft.retreat(safe, flags["moved"], 1)
