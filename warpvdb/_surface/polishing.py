"""Moving single vertices over the input, so that the faces around them lie on it too.

No two neighbours move at once, so each move makes the distances smaller.
"""

from itertools import accumulate, pairwise

import warp as wp

from warpvdb._bvh.joining import JoinedView, mesh_of_face, mesh_of_vertex, point_at, triple_at
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import copy, empty, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.sharing import lanes_for, threads_for
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import (
    LocalInts,
    shared_ints,
    subgroup_size,
    sync_subgroup,
)
from warpvdb._surface.draft import Draft
from warpvdb._surface.fans import Fans, end_of, previous_edge, turn
from warpvdb._surface.guide import Guide, corner_of, nearest, normal_of
from warpvdb._surface.moves import CLOSE_ENOUGH, FEWEST_LANES, ON_GUIDE, Request, goal_of
from warpvdb._surface.pieces import MOST_COUNTED, find_pieces
from warpvdb._surface.sharp import Vertices
from warpvdb._surface.tips import claim_tips, tip_of

wp.set_module_options(FORWARD_ONLY)

_TURNS = 6, 5, 4, 3  # of each pass. In a turn one set of vertices moves, and after a pass crossings are sought


@wp.struct
class _State:
    triangles: wp.array[int]  # these two are those of `Vertices`
    moved: wp.array[int]
    fixed: wp.array[int]
    waiting: wp.array[int]
    chosen: wp.array[int]  # this turn's vertices, in no fixed order
    counts: wp.array[int]  # of each turn's
    goals: wp.array[wp.vec3]  # for each of them; NaN if it stays


@wp.kernel
def _fix_specks(
    first: int, before: wp.array[int], roots: wp.array[int], sizes: wp.array[int], fixed: wp.array[int]
) -> None:
    """A thread fixes one vertex if its piece has very few. Those would draw together, or turn it inside out."""
    vertex = first + wp.tid()
    fixed[vertex] = before[vertex] | int(sizes[roots[vertex]] < MOST_COUNTED)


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
    triangle = nearest(guide, mesh, center, CLOSE_ENOUGH, ON_GUIDE, at(state.triangles, face[0])).triangle
    if triangle >= 0:
        normal = normal_of(guide, triangle)
        heights = own * normal - wp.vec3(wp.dot(normal, corner_of(guide, triangle, 0)))
        if wp.max(wp.abs(heights)) < CLOSE_ENOUGH:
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
    lanes = wp.max(lanes_for(count), subgroup_size(FEWEST_LANES))
    local = LocalInts()
    shared = shared_ints(local, wp.where(lanes == 1, FEWEST_LANES, lanes))
    part = first + wp.tid()
    while part < count * lanes:
        vertex = state.chosen[part // lanes]
        mesh = mesh_of_vertex(joined, vertex)
        to_tip = wp.vec3(wp.nan)
        left_out = wp.uint64(0)
        if is_given(tips):
            if tips[vertex] >= wp.int64(0):
                to_tip = tip_of(guide, tips[vertex]) - wp.vec3(fans.points[vertex])
            if undone[vertex] != 0:  # the same move would be undone again, so it leaves out half of its options
                left_out = _random(vertex - joined.vertex_starts[mesh], 1000 + seed)
        request = Request(mesh, vertex, to_tip, left_out, part % lanes, lanes)
        state.goals[part // lanes] = goal_of(fans, guide, state.triangles, request, shared)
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
        moved=vertices.moved,
        fixed=empty(draft.size, wp.int32, device),
        waiting=draft.flags(),
        chosen=empty(draft.size, wp.int32, device),
        counts=zeros(sum(_TURNS), wp.int32, device),
        goals=empty(draft.size, wp.vec3, device),
    )
    roots, sizes = find_pieces(draft.joined.faces, draft.size)
    launch(_fix_specks, draft.size, device, vertices.fixed, roots, sizes, state.fixed, grain=1 << 16)
    launch(_find_strays, draft.joined.faces.size, device, draft.joined.view, guide, state, grain=1024)
    tips = None
    undone = None
    for number, (begin, end) in enumerate(pairwise(accumulate(_TURNS, initial=0))):
        if number > 0:
            tips = claim_tips(draft, guide, state.fixed, number - 1)
            launch(_begin_pass, draft.size, device, state, tips, undone, grain=1 << 16)
        vertices.moved.zero_()
        copy(vertices.safe, draft.joined.points, 0, draft.size)
        for seed in range(begin, end):
            _take_turn(draft, guide, state, tips, undone, seed)
        undone = draft.retreat(vertices.safe, vertices.moved, 1)
