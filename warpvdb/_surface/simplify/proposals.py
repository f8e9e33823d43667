"""Each vertex prices its options and proposes the cheapest that keeps the topology and turns no face over.

An option is a neighbour, by its slot in the ring, and one of four places for the two to meet.
"""

import warp as wp

from warpvdb._runtime.bits import bit, has_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array
from warpvdb._surface.simplify.quadrics import Quadric, about, added, solve, weight
from warpvdb._surface.simplify.surface import (
    BLOCKED,
    LOCKED,
    MOST_VALENCE,
    STALE,
    THOROUGH,
    Collapses,
    Fan,
    Surface,
    fan_entry,
    fan_hub,
    fan_of,
    on_edge,
    point_at,
    triple_at,
    valence,
)

wp.set_module_options(FORWARD_ONLY)

_BEST = wp.constant(0)  # the least error that keeps the volume (Lindstrom and Turk 1998)
_AT_PARTNER = wp.constant(1)
# Outside or inside all the old faces (Sander et al. 2000), so clear of a wall or a part just behind or before them.
_OUTSIDE = wp.constant(2)
_INSIDE = wp.constant(3)

_NO_CHOICE = wp.constant(wp.int64(0x7F800000 << 32))  # its cost reads as infinity
_TRIES = wp.constant(4)  # in one round
_SAMPLES = 2048
_LENGTH_COST = wp.constant(wp.float64(1.0e-8))  # where the surface is flat, short edges go first
_FALLBACK_COST = wp.constant(wp.float64(4.0))  # a factor on the places that change the volume
_ZERO = wp.constant(wp.float64(0.0))


@wp.struct
class Rules:
    least_cosine: wp.float64  # between a face before and after
    least_width: wp.float64  # of a new face, as a share of its length, unless the fan had a thinner one
    most_error: wp.float64  # options are dropped whose mean squared distance to their planes is above this


@wp.func
def _edge_quadric(surface: Surface, owner: int, partner: int) -> tuple[Quadric, wp.vec3d]:
    """About the edge's middle, and the way from there to the partner."""
    half = (point_at(surface.points, partner) - point_at(surface.points, owner)) * wp.float64(0.5)
    return added(about(surface.quadrics[owner], half), about(surface.quadrics[partner], -half)), half


@wp.func
def _choice(q: Quadric, half: wp.vec3d, step: wp.vec3d, option: int, rules: Rules) -> wp.int64:
    """The summed error would wear away small features, and the mean error large gentle ones. The cost lies between."""
    error = wp.abs(about(q, step).value) / weight(q)
    if not error <= rules.most_error:
        return _NO_CHOICE
    cost = error + _LENGTH_COST * (wp.length_sq(half) + wp.length_sq(step))
    cost *= wp.sqrt(weight(q)) * wp.where((option & 3) == _BEST, wp.float64(1.0), _FALLBACK_COST)
    return (wp.int64(wp.cast(wp.float32(cost), wp.int32)) << wp.int64(32)) | wp.int64(option)


@wp.func
def cost_of(choice: wp.int64) -> float:
    return wp.cast(int(choice >> wp.int64(32)), wp.float32)


@wp.func
def _face_normal(surface: Surface, hub: wp.vec3d, entry: wp.vec3i) -> wp.vec3d:
    return wp.cross(point_at(surface.points, entry[0]) - hub, point_at(surface.points, entry[1]) - hub)


@wp.func
def _place(surface: Surface, fan: Fan, q: Quadric, half: wp.vec3d, place: int) -> wp.vec3d:
    """From the edge's middle. It is not finite if there is no such place."""
    if place == _AT_PARTNER:
        return half
    step = -solve(q, q.slope)
    rise, volume = wp.vec3d(), wp.float64(0.0)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if i < fan.own or not on_edge(fan, i, entry):
            normal = _face_normal(surface, point_at(surface.points, fan_hub(fan, i)), entry)
            rise += normal
            volume += wp.dot(normal, step + wp.where(i < fan.own, half, -half))
    if place == _BEST:
        cheapest = solve(q, rise)
        return step - cheapest * (volume / wp.dot(rise, cheapest))
    way, far = wp.where(place == _OUTSIDE, rise, -rise), wp.float64(0.0)
    for i in range(fan.size):
        normal = _face_normal(surface, point_at(surface.points, fan_hub(fan, i)), fan_entry(surface, fan, i))
        if wp.dot(normal, rise) > wp.float64(0.2) * wp.length(normal) * wp.length(rise):
            far = wp.max(far, -wp.dot(normal, step + wp.where(i < fan.own, half, -half)) / wp.dot(normal, way))
    return step + way * far


@wp.func
def _choose(surface: Surface, owner: int, rules: Rules) -> wp.int64:
    """Unless the vertex is THOROUGH, this takes one option for each edge and leaves the volume out of its cost."""
    best, flags, own = wp.int64(_NO_CHOICE), int(surface.flags[owner]), valence(surface, owner)
    if (flags & LOCKED) != 0 or own > MOST_VALENCE:
        return best
    for slot in range(own):
        partner = triple_at(surface.rings, at(surface.starts, owner) + slot)[0]
        # Places that move both ends are the same from either, so the lower vertex has them.
        locked = (surface.flags[partner] & LOCKED) != 0
        both_move, thorough = partner > owner and not locked, (flags & THOROUGH) != 0
        if (both_move or locked or thorough) and own + valence(surface, partner) - 4 <= MOST_VALENCE:
            q, half = _edge_quadric(surface, owner, partner)
            if thorough:
                for place in range(wp.where((flags & BLOCKED) != 0, 4, 2)):
                    option = 4 * slot + place
                    if (both_move or place == _AT_PARTNER) and not has_bit(surface.failed[owner], option & 63):
                        step = _place(surface, fan_of(surface, owner, partner, True), q, half, place)
                        best = wp.min(best, _choice(q, half, step, option, rules))
            elif locked:
                best = wp.min(best, _choice(q, half, half, 4 * slot + _AT_PARTNER, rules))
            else:
                best = wp.min(best, _choice(q, half, -solve(q, q.slope), 4 * slot + _BEST, rules))
    return best


@wp.kernel
def _price(first: int, surface: Surface, rules: Rules, stride: int, samples: wp.array[float]) -> None:
    vertex = first + wp.tid()
    if surface.choices[vertex] == STALE:
        surface.choices[vertex] = _choose(surface, vertex, rules)
    if vertex % stride == 0:
        samples[vertex // stride] = cost_of(surface.choices[vertex])


@wp.func
def _keeps_topology(surface: Surface, owner: int, partner: int) -> bool:
    """The link condition: the ends share only the two neighbours across the edge, and no edge between those."""
    shared, capped = int(0), bool(False)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry, found = triple_at(surface.rings, i), int(0)
        for j in range(at(surface.starts, partner), at(surface.starts, partner + 1)):
            other = triple_at(surface.rings, j)
            follows, leads = int(other[0] == entry[0]), int(other[1] == entry[0])
            found |= follows | leads
            if ((follows & int(other[1] == entry[1])) | (leads & int(other[0] == entry[1]))) != 0:
                capped = True
        shared += found
    return shared == 2 and not capped


@wp.func
def _width_squared(b: wp.vec3d, c: wp.vec3d, normal: wp.vec3d) -> wp.float64:
    longest = wp.max(wp.length_sq(b - c), wp.max(wp.length_sq(b), wp.length_sq(c)))
    return wp.length_sq(normal) / (longest * longest)


@wp.func
def _agree(one: wp.vec3d, other: wp.vec3d, cosine: wp.float64) -> bool:
    along = wp.dot(one, other)
    return along * wp.abs(along) > cosine * wp.abs(cosine) * wp.length_sq(one) * wp.length_sq(other)


@wp.func
def _keeps_faces(surface: Surface, fan: Fan, target: wp.vec3d, rules: Rules) -> bool:
    """A sliver's own normal says little, so a face may also turn to the side that most of the fan's area faces."""
    rise, thinnest = wp.vec3d(), rules.least_width * rules.least_width
    for i in range(fan.size):
        entry, hub = fan_entry(surface, fan, i), point_at(surface.points, fan_hub(fan, i))
        b, c = point_at(surface.points, entry[0]) - hub, point_at(surface.points, entry[1]) - hub
        rise += wp.cross(b, c)
        thinnest = wp.min(thinnest, _width_squared(b, c, wp.cross(b, c)))
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            b, c = point_at(surface.points, entry[0]) - target, point_at(surface.points, entry[1]) - target
            after = wp.cross(b, c)
            if not _width_squared(b, c, after) >= wp.max(thinnest, wp.float64(1.0e-14)):
                return False
            if not _agree(after, rise, wp.float64(0.8)):
                before = _face_normal(surface, point_at(surface.points, fan_hub(fan, i)), entry)
                if not _agree(after, before, rules.least_cosine):
                    return False
    return True


@wp.func
def strike_choice(surface: Surface, owner: int) -> None:
    surface.failed[owner] = surface.failed[owner] | bit(int(surface.choices[owner] & wp.int64(63)))
    surface.flags[owner] = surface.flags[owner] | THOROUGH
    surface.choices[owner] = STALE


@wp.kernel
def _propose(first: int, surface: Surface, rules: Rules, most: float, collapses: Collapses) -> None:
    """Of the neighbours' flags only LOCKED is read, which nothing here changes."""
    owner = first + wp.tid()
    collapses.partners[owner] = -1
    collapses.movers[owner] = -1
    tries = int(0)
    while tries < _TRIES:
        tries += 1
        if surface.choices[owner] == STALE:
            surface.choices[owner] = _choose(surface, owner, rules)
        if not cost_of(surface.choices[owner]) <= most:
            return
        option = int(surface.choices[owner] & wp.int64(255))
        partner, place = triple_at(surface.rings, at(surface.starts, owner) + (option >> 2))[0], option & 3
        if not _keeps_topology(surface, owner, partner):
            surface.failed[owner] = surface.failed[owner] | (wp.uint64(15) << wp.uint64(option & 60))
            strike_choice(surface, owner)
            continue
        fan, target = fan_of(surface, owner, partner, place != _AT_PARTNER), point_at(surface.points, partner)
        if place != _AT_PARTNER:
            q, half = _edge_quadric(surface, owner, partner)
            step = _place(surface, fan, q, half, place)
            if not cost_of(_choice(q, half, step, option, rules)) <= 2.0 * most:  # keeping the volume is dear here
                surface.flags[owner] = surface.flags[owner] | THOROUGH
                surface.choices[owner] = STALE
                continue
            target += step - half
            if surface.narrow:
                target = wp.vec3d(wp.vec3(target))
        if _keeps_faces(surface, fan, target, rules):
            collapses.partners[owner] = partner
            collapses.targets[owner] = target
            return
        strike_choice(surface, owner)


@wp.func
def moves_partner(surface: Surface, owner: int) -> bool:
    return int(surface.choices[owner] & wp.int64(3)) != _AT_PARTNER


def propose(surface: Surface, rules: Rules, share: float, collapses: Collapses) -> float:
    """About `share` of the vertices propose, those with the cheapest options. Returns the share that has any."""
    count, device = surface.points.size, surface.points.device
    stride = count // _SAMPLES + 1
    samples = empty(-(-count // stride), wp.float32, device)
    launch(_price, count, device, surface, rules, stride, samples, grain=512)
    costs = read_array(samples)
    rank = int(share * len(costs))
    costs.partition(rank)
    launch(_propose, count, device, surface, rules, min(float(costs[rank]), 1e30), collapses, grain=256)
    return float((costs < 1e30).mean())
