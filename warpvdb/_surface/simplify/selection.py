"""Which proposals go ahead: a set in which no two share a face, by a few passes of Luby's algorithm."""

import warp as wp

from warpvdb._runtime.atomics import add_int32, max_int64
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import zeros
from warpvdb._surface.simplify.proposals import moves_partner
from warpvdb._surface.simplify.surface import Collapses, Surface, fan_entry, fan_of, mesh_of

wp.set_module_options(FORWARD_ONLY)

_PASSES = 3


@wp.func
def _bid(surface: Surface, owner: int, turn: int) -> wp.int64:
    """Higher for a later pass, then for a lower cost. Costs count only roughly, or few would beat all around them."""
    choice = surface.choices[owner]
    cheapness = wp.int64(255) - (choice >> wp.int64(55))
    number = owner - surface.vertex_starts[mesh_of(surface, owner)]
    luck = wp.int64(scramble(wp.uint64(choice) + wp.uint64(number)) & wp.uint64(0xFFFF))
    return wp.int64(turn + 1) << wp.int64(56) | cheapness << wp.int64(48) | luck << wp.int64(32) | wp.int64(owner)


@wp.kernel
def _place_bids(
    first: int, surface: Surface, collapses: Collapses, turn: int, bids: wp.array[wp.int64], taken: wp.array[int]
) -> None:
    """A thread bids for both ends of one proposal, unless a winner has taken one."""
    owner = first + wp.tid()
    partner = at(collapses.partners, owner)
    if partner >= 0:
        if at(taken, owner) + at(taken, partner) == 0:
            max_int64(bids, owner, _bid(surface, owner, turn))
            max_int64(bids, partner, _bid(surface, owner, turn))


@wp.kernel
def _find_winners(
    first: int, surface: Surface, collapses: Collapses, turn: int, bids: wp.array[wp.int64], taken: wp.array[int]
) -> None:
    """A thread lists one proposal if no higher bid lies on its fan."""
    owner = first + wp.tid()
    partner = at(collapses.partners, owner)
    if partner < 0:
        return
    if (at(bids, owner) >> wp.int64(56)) <= wp.int64(turn):
        return
    bid = _bid(surface, owner, turn)
    if at(bids, owner) != bid or at(bids, partner) != bid:
        return
    fan = fan_of(surface, owner, partner, True)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if wp.max(at(bids, entry[0]), at(bids, entry[1])) > bid:
            return
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        taken[entry[0]] = 1
        taken[entry[1]] = 1
    collapses.movers[owner] = owner
    if moves_partner(surface, owner):
        collapses.movers[partner] = owner
    collapses.winners[add_int32(collapses.counts, 0, 1)] = owner


def select(surface: Surface, collapses: Collapses) -> None:
    count = surface.points.size
    device = surface.points.device
    bids = zeros(count, wp.int64, device)
    taken = zeros(count, wp.int32, device)
    for turn in range(_PASSES):
        launch(_place_bids, count, device, surface, collapses, turn, bids, taken)
        launch(_find_winners, count, device, surface, collapses, turn, bids, taken)
