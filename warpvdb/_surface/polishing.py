"""Moving single vertices over the input, so that the faces around them lie on it too.

A vertex lists the input's triangles that are nearest to its faces, and tries their nearest points and their corners.
The nearest point of a triangle across a crease lies on that crease, so creases need no search of their own.
No two neighbours move at once, so each move makes the distances smaller.
"""

from typing import TypeAlias

import warp as wp

from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._bvh.joining import JoinedView, mesh_of_face, mesh_of_vertex, point_at, triple_at
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import lesser
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import copy, empty, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.sharing import lanes_for, threads_for
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import (
    LocalInts,
    least_in_subgroup,
    shared_ints,
    subgroup_size,
    sync_subgroup,
)
from warpvdb._surface.draft import LEAST_HEIGHT, Draft
from warpvdb._surface.fans import Fans, end_of, is_sliver, previous_edge, spoke, spokes, turn
from warpvdb._surface.guide import REACH, Guide, corner_of, first_hit, nearest, normal_of, step_to
from warpvdb._surface.sharp import Vertices
from warpvdb._surface.tips import claim_tips, tip_of

wp.set_module_options(FORWARD_ONLY)

# These are in voxels.
_CLOSE_ENOUGH = wp.constant(0.03)
_ON_GUIDE = wp.constant(0.003)
_LONGEST_MOVE = wp.constant(1.5)

_PASSES = 3  # crossings are sought after each
_TURNS = 6  # of a pass; in each, one set of vertices moves
_TIP_WEIGHT = wp.constant(3.0)  # against the samples of the faces
_MOST_NEAR = wp.constant(8)
_MOST_SPOKES = wp.constant(16)
_FEWEST_LANES = wp.constant(4)  # on a GPU; the shared memory of so many holds one vertex's samples
_NO_OPTION = wp.constant(wp.int64(2**62))
# The least cosine between two faces' normals. A tip may be the end of a narrow wedge.
_FOLDED = wp.constant(-0.9)
_FOLDED_AT_TIP = wp.constant(-0.9998)

_Spokes: TypeAlias = wp.types.matrix((_MOST_SPOKES + 1, 3), wp.float32)  # type: ignore[valid-type]
_Near: TypeAlias = wp.types.vector(_MOST_NEAR, wp.int32)  # type: ignore[valid-type]


@wp.struct
class _State:
    triangles: wp.array[int]  # these three are those of `Vertices`
    fixed: wp.array[int]
    moved: wp.array[int]
    waiting: wp.array[int]
    chosen: wp.array[int]  # this turn's vertices, in no fixed order
    counts: wp.array[int]  # of each turn's
    goals: wp.array[wp.vec3]  # for each of them; NaN if it stays


@wp.kernel
def _find_strays(first: int, joined: JoinedView, guide: Guide, state: _State) -> None:
    """A thread has the corners of one face wait for a turn, unless it lies on the input."""
    face = triple_at(joined.faces, first + wp.tid())
    if (at(state.fixed, face[0]) & at(state.fixed, face[1]) & at(state.fixed, face[2])) != 0:
        return
    own = wp.mat33()
    for k in range(3):
        own[k] = wp.vec3(point_at(joined.points, face[k]))
    mesh = mesh_of_face(joined, first + wp.tid())
    center = (own[0] + own[1] + own[2]) / 3.0
    triangle = nearest(guide, mesh, center, _CLOSE_ENOUGH, _ON_GUIDE, at(state.triangles, face[0])).triangle
    if triangle >= 0:
        normal = normal_of(guide, triangle)
        heights = own * normal - wp.vec3(wp.dot(normal, corner_of(guide, triangle, 0)))
        if wp.max(wp.abs(heights)) < _CLOSE_ENOUGH:
            return
    for k in range(3):
        state.waiting[face[k]] = 1 - state.fixed[face[k]]


@wp.func
def _random(number: int, seed: int) -> wp.uint64:
    return scramble((wp.uint64(seed) << wp.uint64(32)) | wp.uint64(number))


@wp.kernel
def _choose(first: int, joined: JoinedView, fans: Fans, state: _State, seed: int) -> None:
    """A thread lists one waiting vertex if it draws a higher number than its waiting neighbours."""
    vertex = first + wp.tid()
    if at(state.waiting, vertex) == 0:
        return
    start = joined.vertex_starts[mesh_of_vertex(joined, vertex)]
    own = _random(vertex - start, seed)
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        other = end_of(fans, edge)
        if at(fans.twins, previous_edge(edge)) < 0:  # none on a boundary moves
            return
        if at(state.waiting, other) != 0 and _random(other - start, seed) > own:
            return
        edge = turn(fans, edge)
    state.chosen[add_int32(state.counts, seed, 1)] = vertex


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
def _sample(ring: _Spokes, number: int, step: wp.vec3) -> wp.vec3:
    """The middles of a vertex's edges and faces, by turns, once it has taken a step."""
    middle = step + ring[number >> 1]
    return wp.where((number & 1) == 0, middle * 0.5, (middle + ring[(number >> 1) + 1]) / 3.0)


@wp.func
def _error(
    guide: Guide, near: _Near, count: int, here: wp.vec3, ring: _Spokes, size: int, step: wp.vec3, most: float
) -> float:
    """The samples' summed squared distances to the near triangles. It stops once past `most`."""
    total = float(0.0)
    number = int(0)
    while number < 2 * size and total <= most:
        point = here + _sample(ring, number, step)
        least = float(REACH * REACH)
        for k in range(count):
            least = lesser(least, triangle_distance_sq(guide.frames, near[k], point))
        total += least
        number += 1
    return total


@wp.func
def _step_of(guide: Guide, near: _Near, here: wp.vec3, center: wp.vec3, option: int) -> wp.vec3:
    """A near triangle has six options: its corners, and its points nearest to three on the way to the ring's centre."""
    kind = option % 6
    if kind < 3:
        return corner_of(guide, near[option // 6], kind) - here
    start = center * (0.5 * float(kind - 3))
    return start + step_to(guide, near[option // 6], here + start)


@wp.func
def _goal(
    joined: JoinedView,
    fans: Fans,
    guide: Guide,
    state: _State,
    tips: wp.array[wp.int64],
    undone: wp.array[int],
    vertex: int,
    seed: int,
    lane: int,
    lanes: int,
    shared: wp.array[int],
) -> wp.vec3:
    """Where a vertex should go, or NaN. The lanes of a subgroup share its samples, and then its options."""
    nowhere = wp.vec3(wp.nan)
    mesh = mesh_of_vertex(joined, vertex)
    here = wp.vec3(fans.points[vertex])
    ring = _Spokes()
    size = int(0)
    center = wp.vec3()
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        if size == _MOST_SPOKES:
            return nowhere
        ring[size] = spoke(fans, edge)
        shared[4 * size + 4] = at(state.triangles, end_of(fans, edge))
        center += ring[size]
        size += 1
        edge = turn(fans, edge)
    ring[size] = ring[0]
    center /= float(size)
    sync_subgroup(lanes)

    # Sample -1 is the vertex. Each leaves its triangle and its distance in two shared places.
    number = lane - 1
    while number < 2 * size:
        point = wp.where(number < 0, here, here + _sample(ring, wp.max(number, 0), wp.vec3()))
        guess = at(state.triangles, vertex)
        if number >= 0 and (number & 1) == 0:
            other = shared[2 * number + 4]
            if guess < 0:
                guess = other
            elif other >= 0:
                to_other = triangle_distance_sq(guide.frames, other, point)
                guess = wp.where(to_other < triangle_distance_sq(guide.frames, guess, point), other, guess)
        found = nearest(guide, mesh, point, REACH, _ON_GUIDE, guess)
        shared[2 * number + 4] = found.triangle
        shared[2 * number + 5] = wp.cast(found.distance, wp.int32)
        number += lanes
    sync_subgroup(lanes)

    near = _Near()
    count = int(0)
    error = float(0.0)
    worst = float(0.0)
    for place in range(1, 2 * size + 2):
        triangle = shared[2 * place]
        if triangle < 0:
            return nowhere  # on a plug, or beside one
        distance = wp.cast(shared[2 * place + 1], wp.float32)
        error += distance * distance * wp.where(place == 1, 4.0, 1.0)
        worst = wp.max(worst, distance)
        is_listed = int(0)
        for k in range(count):
            is_listed |= int(near[k] == triangle)
        if is_listed == 0 and count < _MOST_NEAR:
            near[count] = triangle
            count += 1

    # Option -1 is the tip, which goes before all others.
    to_tip = nowhere
    if is_given(tips):
        if tips[vertex] >= wp.int64(0):
            to_tip = tip_of(guide, tips[vertex]) - here
    if wp.length(to_tip) < _CLOSE_ENOUGH:
        return nowhere
    was_undone = is_given(undone)
    if was_undone:
        was_undone = undone[vertex] != 0
    luck = _random(vertex - joined.vertex_starts[mesh], 1000 + seed)
    best = wp.int64(_NO_OPTION)
    least = float(0.9 * error)
    option = lane - 1
    while option < wp.where(worst < _CLOSE_ENOUGH, 0, 6 * count) and best >= wp.int64(0):
        step = wp.where(option < 0, to_tip, _step_of(guide, near, here, center, wp.max(option, 0)))
        most = wp.where(option < 0, error + _TIP_WEIGHT * wp.length_sq(step), least)
        # What was undone would be again, so such a vertex leaves out half of its options.
        is_left_out = was_undone and option >= 0 and ((luck >> wp.uint64(option & 63)) & wp.uint64(1)) == wp.uint64(0)
        if wp.length(step) < wp.where(option < 0, wp.inf, _LONGEST_MOVE) and not is_left_out:
            trial = _error(guide, near, count, here, ring, size, step, most) + 1.0e-5 * wp.length_sq(step)
            if trial < most:
                if _keeps_shape(fans, vertex, step, wp.where(option < 0, _FOLDED_AT_TIP, _FOLDED)):
                    least = trial
                    best = wp.int64(wp.cast(trial, wp.int32)) << wp.int64(32) | wp.int64(option)
        option += lanes
    best = least_in_subgroup(best, lanes)
    if best == _NO_OPTION:
        return nowhere
    if best < wp.int64(0):
        return here + to_tip

    # A point with another face just over it may be buried.
    option = int(best & wp.int64(255))
    goal = here + _step_of(guide, near, here, center, option)
    outward = wp.vec3()
    for k in range(size):
        outward += wp.cross(ring[k], ring[k + 1])
    outward = wp.normalize(outward)
    if first_hit(guide, mesh, goal + outward * 0.01, outward, 0.5).triangle >= 0:
        return nowhere
    state.triangles[vertex] = near[option // 6]
    return goal


@wp.kernel(launch_bounds=(BLOCK, 2))
def _plan(
    first: int,
    joined: JoinedView,
    fans: Fans,
    guide: Guide,
    state: _State,
    tips: wp.array[wp.int64],
    undone: wp.array[int],
    seed: int,
    threads: int,
) -> None:
    """The threads share out the chosen vertices."""
    count = state.counts[seed]
    lanes = wp.max(lanes_for(count), subgroup_size(_FEWEST_LANES))
    local = LocalInts()
    shared = shared_ints(local, wp.where(lanes == 1, _FEWEST_LANES, lanes))
    part = first + wp.tid()
    while part < count * lanes:
        vertex = state.chosen[part // lanes]
        goal = _goal(joined, fans, guide, state, tips, undone, vertex, seed, part % lanes, lanes, shared)
        state.goals[part // lanes] = goal
        sync_subgroup(lanes)
        part += threads


@wp.kernel
def _move(first: int, fans: Fans, state: _State, seed: int, threads: int) -> None:
    """A thread moves every so many chosen vertices. A plan reads vertices two edges away, so this comes after all."""
    place = first + wp.tid()
    while place < state.counts[seed]:
        vertex = state.chosen[place]
        goal = state.goals[place]
        state.waiting[vertex] = 0
        if goal[0] == goal[0]:
            fans.points[vertex] = wp.vec3d(goal)
            state.moved[vertex] = 1
            edge = int(fans.firsts[vertex])
            while edge >= 0:
                state.waiting[end_of(fans, edge)] = 1 - state.fixed[end_of(fans, edge)]
                edge = turn(fans, edge)
        place += threads


@wp.kernel
def _begin_pass(first: int, state: _State, tips: wp.array[wp.int64], undone: wp.array[int]) -> None:
    """A thread has one vertex wait if it has a tip to reach, or was taken back."""
    vertex = first + wp.tid()
    if at(state.fixed, vertex) == 0 and (at(undone, vertex) != 0 or at(tips, vertex) >= wp.int64(0)):
        state.waiting[vertex] = 1


def _take_turn(
    draft: Draft, guide: Guide, state: _State, tips: wp.array | None, undone: wp.array | None, seed: int
) -> None:
    device = draft.device
    view = draft.joined.view
    launch(_choose, draft.size, device, view, draft.fans, state, seed, grain=1 << 14)
    threads = threads_for(state.counts, seed, draft.size)
    launch(_plan, threads, device, view, draft.fans, guide, state, tips, undone, seed, threads, grain=32)
    launch(_move, threads, device, draft.fans, state, seed, threads, grain=2048)


def polish(draft: Draft, vertices: Vertices, guide: Guide) -> None:
    """The draft has no fault before or after."""
    device = draft.device
    state = make(
        _State,
        triangles=vertices.triangles,
        fixed=vertices.fixed,
        moved=vertices.moved,
        waiting=draft.flags(),
        chosen=empty(draft.size, wp.int32, device),
        counts=zeros(_PASSES * _TURNS, wp.int32, device),
        goals=empty(draft.size, wp.vec3, device),
    )
    launch(_find_strays, draft.joined.faces.size, device, draft.joined.view, guide, state, grain=1024)
    tips = None
    undone = None
    for number in range(_PASSES):
        if number > 0:
            tips = claim_tips(draft, guide, vertices.fixed, number - 1)
            launch(_begin_pass, draft.size, device, state, tips, undone, grain=1 << 16)
        vertices.moved.zero_()
        copy(vertices.safe, draft.joined.points, 0, draft.size)
        for seed in range(number * _TURNS, (number + 1) * _TURNS):
            _take_turn(draft, guide, state, tips, undone, seed)
        undone = draft.retreat(vertices.safe, vertices.moved, 1)
