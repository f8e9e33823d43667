"""Each vertex prices its options and proposes the cheapest, which must keep the `rules`.

An option is a neighbour, by its slot in the ring, and one of four places for the two to meet. Most first choices are
sound and most proposals lose, so a first choice is examined only once it has won. A vertex whose first choice failed
is THOROUGH until it moves: it examines a choice before it proposes it, and on failure prices all its options.
"""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import bit, has_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import at_most, empty, read_array, reinterpreted, zeros
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads, sync_subgroup
from warpvdb._surface.simplify.quadrics import Quadric, about, added, lowest_point, solve, weight
from warpvdb._surface.simplify.rules import Rules, face_normal, keeps_edges, keeps_faces, keeps_topology
from warpvdb._surface.simplify.seams import texture_slip
from warpvdb._surface.simplify.surface import (
    BLOCKED,
    LOCKED,
    MOST_VALENCE,
    OPEN,
    PINNED,
    STALE,
    THOROUGH,
    UNSOUND,
    Collapses,
    Fan,
    Surface,
    fan_entry,
    fan_hub,
    fan_of,
    mesh_of,
    on_edge,
    valence,
)

wp.set_module_options(FORWARD_ONLY)

_BEST = wp.constant(0)  # the least error that keeps the volume (Lindstrom and Turk 1998)
_AT_PARTNER = wp.constant(1)
# Outside or inside all the old faces (Sander et al. 2000), so clear of a wall or a part just behind or before them.
_OUTSIDE = wp.constant(2)
_INSIDE = wp.constant(3)

_NO_CHOICE = wp.constant(wp.int64(0x7F800000 << 32))  # its cost reads as infinity
_UNDECIDED = wp.constant(wp.int64(255))  # in place of the option that failed, whose cost stays as an estimate
_TRIES = wp.constant(4)  # in one round
_LANES = wp.constant(8)
_SAMPLES = wp.constant(1024)
_MOST_FORCED_VALENCE = wp.constant(1024)
_LENGTH_COST = wp.constant(wp.float64(2.0e-5))  # where the surface is flat, short edges go first
_FALLBACK_COST = wp.constant(wp.float64(4.0))  # a factor on the places that change the volume
_ZERO = wp.constant(wp.float64(0.0))


@wp.func
def _edge_quadric(surface: Surface, owner: int, partner: int) -> tuple[Quadric, wp.vec3d]:
    """About the edge's middle, and the way from there to the partner."""
    half = (point_at(surface.points, partner) - point_at(surface.points, owner)) * wp.float64(0.5)
    return added(about(surface.quadrics[owner], half), about(surface.quadrics[partner], -half)), half


@wp.func
def _choice(q: Quadric, half: wp.vec3d, step: wp.vec3d, slip: wp.float64, option: int, rules: Rules) -> wp.int64:
    """The cost is the mean squared distance to the planes. Their sum would let small features wear away."""
    error = wp.abs(about(q, step).value) / weight(q) + slip
    if not error <= rules.most_error:
        return _NO_CHOICE
    cost = error + _LENGTH_COST * (wp.length_sq(half) + wp.length_sq(step))
    cost *= wp.where((option & 3) == _BEST, wp.float64(1.0), _FALLBACK_COST)
    return (wp.int64(wp.cast(wp.float32(cost), wp.int32)) << wp.int64(32)) | wp.int64(option)


@wp.func
def cost_of(choice: wp.int64) -> float:
    return wp.cast(int(choice >> wp.int64(32)), wp.float32)


@wp.func
def _place(surface: Surface, fan: Fan, q: Quadric, half: wp.vec3d, place: int) -> wp.vec3d:
    """From the edge's middle. It is not finite if there is no such place."""
    if place == _AT_PARTNER:
        return half
    step = lowest_point(q)
    rise = wp.vec3d()
    volume = wp.float64(0.0)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if i < fan.own or not on_edge(fan, i, entry):
            normal = face_normal(surface, point_at(surface.points, fan_hub(fan, i)), entry)
            rise += normal
            volume += wp.dot(normal, step + wp.where(i < fan.own, half, -half))
    if place == _BEST:
        cheapest = solve(q, rise)
        return step - cheapest * (volume / wp.dot(rise, cheapest))
    way = wp.where(place == _OUTSIDE, rise, -rise)
    far = wp.float64(0.0)
    for i in range(fan.size):
        normal = face_normal(surface, point_at(surface.points, fan_hub(fan, i)), fan_entry(surface, fan, i))
        if wp.dot(normal, rise) > wp.float64(0.2) * wp.length(normal) * wp.length(rise):
            far = wp.max(far, -wp.dot(normal, step + wp.where(i < fan.own, half, -half)) / wp.dot(normal, way))
    return step + way * far


@wp.func
def _may_join(surface: Surface, owner: int, partner: int, rules: Rules) -> bool:
    most = wp.where(rules.keeps_edges, MOST_VALENCE, _MOST_FORCED_VALENCE)
    return valence(surface, owner) <= MOST_VALENCE and valence(surface, owner) + valence(surface, partner) - 4 <= most


@wp.func
def _slots_of(surface: Surface, owner: int) -> int:
    """Where faces do not close around a vertex, some neighbours come only second in its entries."""
    return valence(surface, owner) * wp.where((at(surface.flags, owner) & OPEN) != 0, 2, 1)


@wp.func
def _is_pinned(surface: Surface, owner: int, partner: int, rules: Rules) -> bool:
    return rules.pins_all or ((at(surface.flags, owner) | at(surface.flags, partner)) & PINNED) != 0


@wp.func
def _neighbor(surface: Surface, owner: int, slot: int) -> int:
    side = int(slot >= valence(surface, owner))
    return triple_at(surface.rings, at(surface.starts, owner) + slot - side * valence(surface, owner))[side]


@wp.func
def _first_choice(surface: Surface, owner: int, rules: Rules) -> wp.int64:
    """One option for each edge, which its lower vertex has. What keeping the volume costs is left out."""
    best = wp.int64(_NO_CHOICE)
    if (at(surface.flags, owner) & LOCKED) != 0:
        return best
    for slot in range(_slots_of(surface, owner)):
        partner = _neighbor(surface, owner, slot)
        is_pinned = _is_pinned(surface, owner, partner, rules)
        if (partner > owner or is_pinned) and _may_join(surface, owner, partner, rules):
            q, half = _edge_quadric(surface, owner, partner)
            if is_pinned:
                slip = texture_slip(surface, owner, partner)
                best = wp.min(best, _choice(q, half, half, slip, 4 * slot + _AT_PARTNER, rules))
            else:
                best = wp.min(best, _choice(q, half, lowest_point(q), _ZERO, 4 * slot + _BEST, rules))
    return best


@wp.func
def _thorough_choice(surface: Surface, owner: int, rules: Rules, lane: int) -> wp.int64:
    """Among one lane's share of the neighbours."""
    best = wp.int64(_NO_CHOICE)
    places = wp.where((at(surface.flags, owner) & BLOCKED) != 0, 4, 2)
    for slot in range(lane, _slots_of(surface, owner), subgroup_size(_LANES)):
        partner = _neighbor(surface, owner, slot)
        if _may_join(surface, owner, partner, rules):
            may_move = partner > owner and not _is_pinned(surface, owner, partner, rules)
            slip = texture_slip(surface, owner, partner)
            q, half = _edge_quadric(surface, owner, partner)
            for place in range(places):
                option = 4 * slot + place
                if (may_move or place == _AT_PARTNER) and not has_bit(surface.failed[owner], option & 63):
                    step = _place(surface, fan_of(surface, owner, partner, True), q, half, place)
                    best = wp.min(best, _choice(q, half, step, slip, option, rules))
    return best


@wp.kernel
def _price(first: int, surface: Surface, rules: wp.array[Rules], samples: wp.array2d[float]) -> None:
    """A thread brings one vertex's choice up to date."""
    vertex = first + wp.tid()
    mesh = mesh_of(surface, vertex)
    if surface.choices[vertex] == STALE:
        surface.choices[vertex] = _first_choice(surface, vertex, rules[mesh])
    start = surface.vertex_starts[mesh]
    stride = (surface.vertex_starts[mesh + 1] - start) // _SAMPLES + 1
    if (vertex - start) % stride == 0:
        samples[mesh, (vertex - start) // stride] = cost_of(surface.choices[vertex])


@wp.func
def _option_of(surface: Surface, owner: int) -> int:
    return int(surface.choices[owner] & wp.int64(255))


@wp.func
def moves_partner(surface: Surface, owner: int) -> bool:
    return (_option_of(surface, owner) & 3) != _AT_PARTNER


@wp.func
def _reconsider(surface: Surface, owner: int) -> None:
    """Other threads may be reading the flags, but only for those that the input gave."""
    surface.flags[owner] = surface.flags[owner] | THOROUGH
    surface.choices[owner] = surface.choices[owner] | _UNDECIDED


@wp.func
def strike_choice(surface: Surface, owner: int) -> None:
    """Options whose numbers differ by 64 share a bit, so a vertex with over 16 neighbours misses a few."""
    surface.failed[owner] = surface.failed[owner] | bit(_option_of(surface, owner) & 63)
    _reconsider(surface, owner)


@wp.func
def strike_like_choices(surface: Surface, owner: int) -> None:
    """What blocks one edge is mostly the other side of a thin wall, which blocks that place on the other edges too."""
    places = (1 << _BEST) | (1 << _AT_PARTNER) | wp.where((_option_of(surface, owner) & 3) == _INSIDE, 1 << _INSIDE, 0)
    surface.failed[owner] = surface.failed[owner] | (wp.uint64(places) * wp.uint64(0x1111111111111111))


@wp.func
def _keeps_joints(surface: Surface, owner: int, partner: int, rules: Rules) -> bool:
    if rules.keeps_topology:
        if not keeps_topology(surface, owner, partner):
            return False
        if (at(surface.flags, owner) & OPEN) == 0:
            return True
    return not rules.keeps_edges or keeps_edges(surface, fan_of(surface, owner, partner, True))


@wp.func
def _examine(surface: Surface, owner: int, rules: Rules, most: float, collapses: Collapses) -> bool:
    """Whether a vertex's choice is sound. If so its target is stored, and if not the vertex has to choose again."""
    option = _option_of(surface, owner)
    partner = _neighbor(surface, owner, option >> 2)
    place = option & 3
    if not _keeps_joints(surface, owner, partner, rules):
        surface.failed[owner] = surface.failed[owner] | (wp.uint64(15) << wp.uint64(option & 60))
        _reconsider(surface, owner)
        return False
    fan = fan_of(surface, owner, partner, place != _AT_PARTNER)
    target = point_at(surface.points, partner)
    if place != _AT_PARTNER:
        q, half = _edge_quadric(surface, owner, partner)
        step = _place(surface, fan, q, half, place)
        if not cost_of(_choice(q, half, step, _ZERO, option, rules)) <= 2.0 * most:  # keeping the volume is dear here
            _reconsider(surface, owner)
            return False
        member = surface.members[mesh_of(surface, owner)]
        target = wp.min(wp.max(target + step - half, member.low), member.high)
        if surface.narrow:
            target = wp.vec3d(wp.vec3(target))
    if rules.keeps_edges and not keeps_faces(surface, fan, target, rules):
        strike_choice(surface, owner)
        return False
    collapses.targets[owner] = target
    return True


@wp.kernel
def _propose_first_choices(
    first: int,
    surface: Surface,
    most_costs: wp.array[float],
    collapses: Collapses,
    others: wp.array[int],
    count: wp.array[int],
) -> None:
    """A thread takes one vertex. THOROUGH ones go in `others`, so that their long work holds up no other lanes."""
    owner = first + wp.tid()
    partner = int(-1)
    if cost_of(surface.choices[owner]) <= most_costs[mesh_of(surface, owner)]:
        if (at(surface.flags, owner) & THOROUGH) != 0:
            others[add_int32(count, 0, 1)] = owner
        else:
            partner = _neighbor(surface, owner, _option_of(surface, owner) >> 2)
    collapses.partners[owner] = partner
    collapses.movers[owner] = -1


@wp.kernel(launch_bounds=(BLOCK, 2))
def _propose_thoroughly(
    first: int,
    surface: Surface,
    rules: wp.array[Rules],
    most_costs: wp.array[float],
    collapses: Collapses,
    owners: wp.array[int],
    count: wp.array[int],
) -> None:
    """A subgroup takes one vertex. Its lanes share the options, and the first examines the cheapest."""
    place = (first + wp.tid()) // subgroup_size(_LANES)
    lane = (first + wp.tid()) % subgroup_size(_LANES)
    if place >= count[0]:
        return
    owner = owners[place]
    mesh = mesh_of(surface, owner)
    tries = int(0)
    while tries < _TRIES:
        tries += 1
        choice = wp.int64(surface.choices[owner])
        if (choice & wp.int64(255)) == _UNDECIDED:
            choice = _thorough_choice(surface, owner, rules[mesh], lane)
        choice = least_in_subgroup(choice, _LANES)
        has_failed = wp.int64(1)
        if lane == 0:
            surface.choices[owner] = choice
            if not cost_of(choice) <= most_costs[mesh]:
                has_failed = wp.int64(0)
            elif _examine(surface, owner, rules[mesh], most_costs[mesh], collapses):
                collapses.partners[owner] = _neighbor(surface, owner, _option_of(surface, owner) >> 2)
                has_failed = wp.int64(0)
        sync_subgroup(_LANES)
        if least_in_subgroup(has_failed, _LANES) == wp.int64(0):
            return


@wp.kernel
def _examine_winners(
    first: int, surface: Surface, rules: wp.array[Rules], most_costs: wp.array[float], collapses: Collapses
) -> None:
    """A thread takes one winner."""
    if first + wp.tid() >= collapses.counts[0]:
        return
    owner = collapses.winners[first + wp.tid()]
    mesh = mesh_of(surface, owner)
    if (at(surface.flags, owner) & THOROUGH) == 0:
        if not _examine(surface, owner, rules[mesh], most_costs[mesh], collapses):
            collapses.refused[owner] = UNSOUND
            collapses.movers[owner] = -1
            collapses.movers[collapses.partners[owner]] = -1


def price(surface: Surface, rules: wp.array, vertex_counts: Sequence[int]) -> list[np.ndarray]:
    """Brings the choices up to date. For each mesh, gives the costs of an even sample of its vertices."""
    device = surface.points.device
    samples = empty((len(vertex_counts), _SAMPLES), wp.float32, device)
    launch(_price, surface.points.size, device, surface, rules, samples, grain=512)
    rows = read_array(reinterpreted(samples, wp.float32)).reshape(-1, _SAMPLES)
    return [row[: -(-count // (count // _SAMPLES + 1))] for row, count in zip(rows, vertex_counts, strict=True)]


def propose(surface: Surface, rules: wp.array, most_costs: wp.array, collapses: Collapses) -> None:
    """Each vertex proposes its choice, if that costs no more than the most for its mesh."""
    count = surface.points.size
    device = surface.points.device
    others = empty(count, wp.int32, device)
    listed = zeros(1, wp.int32, device)
    launch(_propose_first_choices, count, device, surface, most_costs, collapses, others, listed)
    threads = at_most(listed, count) * subgroup_threads(device, _LANES)
    launch(_propose_thoroughly, threads, device, surface, rules, most_costs, collapses, others, listed, grain=64)


def examine_winners(
    surface: Surface, rules: wp.array, most_costs: wp.array, collapses: Collapses, threads: int
) -> None:
    launch(_examine_winners, threads, surface.points.device, surface, rules, most_costs, collapses, grain=128)
