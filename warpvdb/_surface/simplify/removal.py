"""Removing the vertices that a dense, sound surface hardly needs, in place and at a tenth of a round's cost.

A vertex goes onto a neighbour if it lies near the faces that this leaves. Nothing else moves, so in each turn any
vertices may go that are not neighbours. The distance that is allowed grows from turn to turn: flat regions go first.
"""

import math
from typing import TypeAlias

import numpy as np
import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, mesh_of_vertex
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.indexing import at, set_at
from warpvdb._runtime.lanes import greater, lesser
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, upload, zeros
from warpvdb._runtime.sharing import threads_for
from warpvdb._runtime.structs import make
from warpvdb._surface.fans import Fans, end_of, find_fans, previous_edge, spoke, turn

wp.set_module_options(FORWARD_ONLY)

MOST_SPOKES = wp.constant(12)
LOSSLESS = wp.constant(2.0e-6)  # of the longest side: a few roundings of float32
# Of the longest side, over the budget: about how far a plain shape with that many faces must stray.
_USUAL_ERROR = 0.4
# The rounds place faces better, so removals may cost that much only while a surface has so many times its budget.
# The cost that is allowed goes with the cube of that excess.
_USUAL_EXCESS = 6.5
_LEAST_EXCESS = wp.constant(1.4)
_WORTH_THINNING = 3  # times the budget
_GROWTH = 1.2  # of that distance in a turn. A curved surface loses its faces about as fast
_LOSS_PER_TURN = 0.14  # where all is flat: a vertex draws the highest number among seven
_SPARE_TURNS = 13
_LEAST_COSINE = wp.constant(0.9)  # between a face before and after
_LEAST_WIDTH = wp.constant(0.03)  # of a new face, as a share of its length, unless the fan had a thinner one
_LENGTH_COST = wp.constant(1.0e-5)  # where the surface is flat, short edges go first
_ATTEMPTS = wp.constant(3)
_NEVER = wp.constant(1.0e30)

_Spokes: TypeAlias = wp.types.matrix((MOST_SPOKES + 1, 3), wp.float32)  # type: ignore[valid-type]
_Ranks: TypeAlias = wp.types.vector(MOST_SPOKES, wp.float32)  # type: ignore[valid-type]
_Numbers: TypeAlias = wp.types.vector(MOST_SPOKES + 1, wp.int32)  # type: ignore[valid-type]


@wp.struct
class Removals:
    """By vertex."""

    targets: wp.array[int]  # one more than the vertex that it went onto, or 0 if it is still there
    rings: wp.array2d[int]  # its neighbours when it went, and -1 after them if there is room


@wp.struct
class _Turns:
    limits: wp.array2d[float]  # for each turn and mesh, the distance that is allowed
    max_faces: int
    cost_of_excess: float  # the distance that is allowed, over the cube of the excess
    counts: wp.array[int]  # for each mesh, how many have gone
    errors: wp.array[float]  # the least distance that a vertex's removal needs, as far as is known
    chosen: wp.array[int]  # this turn's vertices, in no fixed order
    last_chosen: wp.array[int]  # for each vertex, one more than the last turn that it had
    chosen_counts: wp.array[int]  # of each turn
    plans: wp.array[int]  # for each that is chosen, the half-edge that it goes along, or the negated bits of its error
    heirs: wp.array[int]  # for a half-edge whose face vanishes, one more than the one that takes its place


@wp.func
def _draw(vertex: int, seed: int) -> wp.uint32:
    return wp.uint32(scramble((wp.uint64(seed) << wp.uint64(32)) | wp.uint64(vertex)))


@wp.func
def _has_turn(fans: Fans, turns: _Turns, vertex: int, start: int, seed: int, limit: float) -> bool:
    """Whether it draws a higher number than all the neighbours that might go too."""
    own = _draw(vertex - start, seed)
    edge = at(fans.firsts, vertex)
    while edge >= 0:
        other = end_of(fans, edge)
        if _draw(other - start, seed) >= own and at(turns.errors, other) <= limit:
            return False
        edge = turn(fans, edge)
    return True


@wp.func
def _width_sq(one: wp.vec3, other: wp.vec3, normal: wp.vec3) -> float:
    longest = greater(wp.length_sq(one - other), greater(wp.length_sq(one), wp.length_sq(other)))
    return wp.length_sq(normal) / (longest * longest)


@wp.func
def _agree(one: wp.vec3, other: wp.vec3) -> bool:
    along = wp.dot(one, other)
    return along * wp.abs(along) > _LEAST_COSINE * _LEAST_COSINE * wp.length_sq(one) * wp.length_sq(other)


@wp.func
def _to_new_edges(ring: _Spokes, size: int, target: int) -> float:
    """How far the vertex is from the nearest edge that the target will have, squared."""
    least = wp.length_sq(ring[target])
    for k in range(size):
        if k != target:
            edge = ring[k] - ring[target]
            share = lesser(greater(-wp.dot(ring[target], edge) / wp.length_sq(edge), 0.0), 1.0)
            least = lesser(least, wp.length_sq(ring[target] + edge * share))
    return least


@wp.func
def _error(ring: _Spokes, size: int, target: int, rise: wp.vec3, thinnest: float) -> float:
    """How far the vertex is from the new faces and from all their planes, squared. It is huge if one is unsound."""
    worst = float(0.0)
    is_covered = int(0)
    k = target + 1
    for _face in range(size - 2):
        k = wp.where(k == size, 0, k)
        one = ring[k] - ring[target]
        other = ring[k + 1] - ring[target]
        normal = wp.cross(one, other)
        if not _width_sq(one, other, normal) >= thinnest:
            return _NEVER
        # A sliver's own normal says little, so a face may also turn to the side that most of the fan's area faces.
        if not _agree(normal, rise) and not _agree(normal, wp.cross(ring[k], ring[k + 1])):
            return _NEVER
        height = wp.dot(normal, ring[target])
        worst = greater(worst, height * height / wp.length_sq(normal))
        across = wp.cross(normal, ring[target])
        is_covered |= int(wp.dot(across, one) >= 0.0) & int(wp.dot(across, other) <= 0.0)
        k += 1
    if is_covered == 0:  # as on the rim of a sheet, where it lies in the planes of both sides
        worst = greater(worst, _to_new_edges(ring, size, target))
    return worst


@wp.func
def _is_among(names: _Numbers, size: int, vertex: int) -> bool:
    found = int(0)
    for k in range(size):
        found |= int(names[k] == vertex)
    return found != 0


@wp.func
def _might_make_same_edge(fans: Fans, names: _Numbers, size: int, target: int, rival: int) -> bool:
    """Whether another neighbour of the target is next to a vertex to which the target will get a new edge."""
    before = names[wp.where(target == 0, size, target) - 1]
    after = names[wp.where(target + 1 == size, 0, target + 1)]
    edge = at(fans.firsts, rival)
    while edge >= 0:
        other = end_of(fans, edge)
        if other != names[target] and other != before and other != after and _is_among(names, size, other):
            return True
        edge = turn(fans, edge)
    return False


@wp.func
def _may_join(fans: Fans, turns: _Turns, vertex: int, names: _Numbers, size: int, target: int) -> bool:
    """The link condition: the two share only the corners across their edge, whatever else goes in this turn.

    Nor may the target get too many faces.
    """
    shared = int(0)
    count = int(0)
    edge = at(fans.firsts, names[target])
    while edge >= 0:
        other = end_of(fans, edge)
        shared += int(_is_among(names, size, other))
        if other < vertex and at(turns.last_chosen, other) == at(turns.last_chosen, vertex):
            if _might_make_same_edge(fans, names, size, target, other):
                return False
        count += 1
        edge = turn(fans, edge)
    return shared == 2 and count + size - 4 <= MOST_SPOKES and count + size > 6


@wp.func
def _limit(joined: JoinedView, turns: _Turns, mesh: int, seed: int) -> float:
    """The distance that is allowed now. It is negative for a mesh that is done."""
    faces = joined.face_starts[mesh + 1] - joined.face_starts[mesh] - 2 * turns.counts[mesh]
    excess = float(faces) / float(turns.max_faces)
    limit = lesser(turns.limits[seed, mesh], greater(turns.cost_of_excess * excess * excess * excess, LOSSLESS))
    return wp.where(excess < _LEAST_EXCESS, -1.0, limit)


@wp.kernel
def _choose_vertices(first: int, joined: JoinedView, fans: Fans, turns: _Turns, seed: int) -> None:
    """A thread lists one vertex if it might go, and it is its turn."""
    vertex = first + wp.tid()
    if at(turns.errors, vertex) < _NEVER:
        mesh = mesh_of_vertex(joined, vertex)
        limit = _limit(joined, turns, mesh, seed)
        if at(turns.errors, vertex) <= limit:
            if _has_turn(fans, turns, vertex, joined.vertex_starts[mesh], seed, limit):
                turns.chosen[add_int32(turns.chosen_counts, seed, 1)] = vertex
                turns.last_chosen[vertex] = seed + 1


@wp.func
def _plan_for(fans: Fans, turns: _Turns, removals: Removals, vertex: int, limit: float) -> int:
    """Tries the neighbours that lie nearest to the planes of the vertex's faces."""
    ring = _Spokes()
    names = _Numbers()
    edges = _Numbers()
    size = int(0)
    edge = at(fans.firsts, vertex)
    while edge >= 0:
        if size == MOST_SPOKES:
            return -wp.cast(_NEVER, wp.int32)
        ring[size] = spoke(fans, edge)
        names[size] = end_of(fans, edge)
        edges[size] = edge
        size += 1
        edge = turn(fans, edge)
    if size < 3:
        return -wp.cast(_NEVER, wp.int32)
    ring[size] = ring[0]
    names[size] = -1

    # Lengths are in those of the first spoke, or their eighth powers would be too small for float32.
    unit = wp.length(ring[0])
    rise = wp.vec3()
    bend = wp.mat33()  # its form gives a point's mean squared distance from the faces' planes
    thinnest = float(_LEAST_WIDTH * _LEAST_WIDTH)
    for k in range(size + 1):
        ring[k] = ring[k] * (1.0 / unit)
    for k in range(size):
        normal = wp.cross(ring[k], ring[k + 1])
        rise += normal
        bend += wp.outer(normal, normal)
        thinnest = lesser(thinnest, _width_sq(ring[k], ring[k + 1], normal))
    thinnest = greater(thinnest, 1.0e-8)
    bend *= 1.0 / wp.trace(bend)
    ranks = _Ranks()
    for k in range(size):
        ranks[k] = wp.dot(ring[k], bend * ring[k]) + _LENGTH_COST * wp.length_sq(ring[k])

    least = float(_NEVER)
    attempts = int(0)
    while attempts < _ATTEMPTS:
        attempts += 1
        target = int(0)
        for k in range(1, size):
            target = wp.where(ranks[k] < ranks[target], k, target)
        ranks[target] = _NEVER
        error = _error(ring, size, target, rise, thinnest)
        if error * unit * unit > limit * limit:
            least = error
            if error < _NEVER:
                break
        elif _may_join(fans, turns, vertex, names, size, target):
            before = edges[wp.where(target == 0, size, target) - 1]
            after = edges[wp.where(target + 1 == size, 0, target + 1)]
            turns.heirs[next_edge(edges[target])] = after + 1
            turns.heirs[next_edge(before)] = fans.twins[before] + 1
            for k in range(wp.min(size + 1, MOST_SPOKES)):
                removals.rings[vertex, k] = names[k]
            return edges[target]
    return -wp.cast(wp.where(least < _NEVER, greater(wp.sqrt(least) * unit, 1.01 * limit), _NEVER), wp.int32)


@wp.kernel
def _plan_removals(
    first: int, joined: JoinedView, fans: Fans, turns: _Turns, removals: Removals, seed: int, threads: int
) -> None:
    """A thread plans for every so many chosen vertices."""
    place = first + wp.tid()
    while place < turns.chosen_counts[seed]:
        vertex = turns.chosen[place]
        limit = _limit(joined, turns, mesh_of_vertex(joined, vertex), seed)
        turns.plans[place] = _plan_for(fans, turns, removals, vertex, limit)
        place += threads


@wp.func
def _bequeath(fans: Fans, turns: _Turns, edge: int) -> None:
    """A half-edge on the ring vanishes with its face. Its twin may be vanishing too, in another thread's fan."""
    heir = at(turns.heirs, edge) - 1
    twin = at(fans.twins, edge)
    if at(turns.heirs, twin) > 0:
        set_at(fans.twins, heir, at(turns.heirs, twin) - 1)
    else:
        set_at(fans.twins, heir, twin)
        set_at(fans.twins, twin, heir)


@wp.func
def _replace_first(fans: Fans, vertex: int, gone: int, heir: int) -> None:
    if at(fans.firsts, vertex) == gone:
        set_at(fans.firsts, vertex, heir)


@wp.func
def _remove(fans: Fans, turns: _Turns, vertex: int, along: int) -> int:
    """Gives the neighbour that it went onto."""
    back = at(fans.twins, along)
    target = end_of(fans, along)
    edge = int(along)
    while edge != next_edge(back):
        turns.errors[end_of(fans, edge)] = 0.0
        set_at(fans.corners, edge, target)
        edge = at(fans.twins, previous_edge(edge))
    turns.errors[end_of(fans, edge)] = 0.0

    # Two faces vanish: one has the half-edges `along`, `left` and one more, and the other `back`, `edge` and `right`.
    left = next_edge(along)
    right = previous_edge(back)
    left_heir = at(turns.heirs, left) - 1
    right_heir = at(turns.heirs, right) - 1
    _replace_first(fans, target, left, left_heir)
    _replace_first(fans, target, back, left_heir)
    _replace_first(fans, end_of(fans, left), previous_edge(along), next_edge(left_heir))
    _replace_first(fans, at(fans.corners, right), right, right_heir)
    _bequeath(fans, turns, left)
    _bequeath(fans, turns, right)
    turns.errors[vertex] = _NEVER
    return target


@wp.kernel
def _remove_vertices(
    first: int, joined: JoinedView, fans: Fans, turns: _Turns, removals: Removals, seed: int, threads: int
) -> None:
    """A thread carries out every so many plans."""
    place = first + wp.tid()
    while place < turns.chosen_counts[seed]:
        vertex = turns.chosen[place]
        plan = turns.plans[place]
        if plan < 0:
            turns.errors[vertex] = wp.cast(-plan, wp.float32)
        else:
            removals.targets[vertex] = _remove(fans, turns, vertex, plan) + 1
            add_int32(turns.counts, mesh_of_vertex(joined, vertex), 1)
        place += threads


def is_worth_thinning(faces: int, max_faces: int) -> bool:
    return faces > _WORTH_THINNING * max_faces


def _limits_for(faces: int, max_faces: int) -> list[float]:
    """For each turn. A plain shape's error is reached in the turn in which a flat one would be thin enough."""
    needed = math.ceil(math.log(faces / (_USUAL_EXCESS * max_faces)) / _LOSS_PER_TURN)
    usual = _USUAL_ERROR / max_faces
    return [max(usual * _GROWTH ** (number - needed), LOSSLESS) for number in range(needed + _SPARE_TURNS)]


def remove_vertices(joined: Joined, max_faces: int) -> Removals:
    """For closed surfaces whose longest sides are about 1. `joined` stays as it is."""
    device = joined.device
    count = joined.points.size
    faces = np.diff(joined.face_starts)
    schedules = [_limits_for(each, max_faces) for each in faces.tolist()]
    limits = np.full((max(map(len, schedules)), len(faces)), -1, np.float32)
    for mesh, schedule in enumerate(schedules):
        limits[: len(schedule), mesh] = schedule
    turns = make(
        _Turns,
        limits=upload(limits, wp.float32, device),
        max_faces=max_faces,
        cost_of_excess=_USUAL_ERROR / max_faces / _USUAL_EXCESS**3,
        counts=zeros(len(faces), wp.int32, device),
        errors=zeros(count, wp.float32, device),
        chosen=empty(count, wp.int32, device),
        last_chosen=zeros(count, wp.int32, device),
        chosen_counts=zeros(len(limits), wp.int32, device),
        plans=empty(count, wp.int32, device),
        heirs=zeros(3 * joined.faces.size, wp.int32, device),
    )
    removals = make(
        Removals, targets=zeros(count, wp.int32, device), rings=empty((count, MOST_SPOKES), wp.int32, device)
    )
    fans = find_fans(joined.points, head(joined.faces, joined.faces.size))
    for seed in range(len(limits)):
        launch(_choose_vertices, count, device, joined.view, fans, turns, seed, grain=4096)
        threads = threads_for(turns.chosen_counts, seed, count)
        launch(_plan_removals, threads, device, joined.view, fans, turns, removals, seed, threads, grain=256)
        launch(_remove_vertices, threads, device, joined.view, fans, turns, removals, seed, threads, grain=1024)
    return removals
