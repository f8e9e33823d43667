"""From a closed surface that may cross itself to the sound boundary of its solid.

One cut does the real work. Rounding its new points leaves a few tiny faults, and nearly all of those go when single
points move. What is left is merged, swollen and cut again, with longer steps in each round.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._repair.batches import of_meshes, together
from warpvdb._repair.cutting.cut import Cutting, Ties, cut
from warpvdb._repair.faults import LEAST_GAP, Faults, TooTangled, find_faults, near_pairs
from warpvdb._repair.manifold import Fans, as_manifold, manifold_of_meshes, twins_through_air
from warpvdb._repair.near_misses import WIDEST_DOUBTFUL_GAP
from warpvdb._repair.nudging import drawn_apart, swollen, unfolded
from warpvdb._repair.shells import find_shells, keep_shells
from warpvdb._repair.snapping import snapped
from warpvdb._repair.splitting import quarter_busy_faces
from warpvdb._repair.surface import Space, Surface
from warpvdb._repair.untangling import untangled

# Lengths are in grains: the steps between coordinates that can be stored.
_GROWTH = 1.5  # while the first cuts are found: more than the rounding of two faces that were meant to touch
_REACH = 8.0  # of snapping: more than the steps that growth leaves between two shells
_PARTING = 8.0  # of solids that share an edge or a point
_LATER_REACH = 2.0  # after a later cut, which moved its points for good
_SWELLING = 32.0  # before a later cut: so far above rounding that few of its new points make a fault
_LONGEST_MOVE = 96.0  # of untangling
_STRIDE = 1.5  # by which the last two grow in each round. After the last round they are about a 3,000th of the model
_MOST_ROUNDS = 11
_MOST_SEEDS = 4  # of one cut; each fails about once in a thousand
_BUSY = 1024  # faces that one face crosses
_MOST_SPLITS = 8
_NEAR_PAIRS_PER_CUT = 4  # of the limit

# A splinter is all of these, in longest sides. It is thinner than a sheet's wall, so nothing visible goes with it.
_SPLINTER_AREA = 1e-3
_SPLINTER_DEPTH = 1e-4
_SPLINTER_CAPS = 0.1  # of its area, at least


@dataclass(frozen=True)
class Rule:
    """Which spaces are solid."""

    least: int  # the least winding number, or `NONZERO`
    most_cuts: np.ndarray  # for each mesh
    touching_unites: bool = True  # if not, solids that touch are taken to be apart
    keeps_voids: bool = True
    void_faces: wp.array | None = None  # for each input face: it bounds a void that stays, though others are filled


class Examined(NamedTuple):
    """A manifold surface whose touched points are those at its faults."""

    surface: Surface
    fans: Fans
    faults: Faults


class Resolved(NamedTuple):
    surface: Surface
    voids_filled: np.ndarray  # in each mesh


def examine(
    surface: Surface, space: Space, most_cuts: np.ndarray, examined_before: np.ndarray | None = None
) -> Examined:
    """The faces lie by mesh. In one that was `examined_before`, those with no touched point are known not to cross.

    The time to fill a face's pieces with triangles grows with the square of its cuts, so a face with many is split.
    """
    everywhere = np.ones(space.meshes, bool) if examined_before is None else ~examined_before
    for splits in range(_MOST_SPLITS + 1):
        surface, fans = as_manifold(surface)
        pairs = near_pairs(surface, space, float(LEAST_GAP), most_cuts, None if splits else everywhere)
        surface, faults = find_faults(surface, pairs)
        if splits == _MOST_SPLITS or (split := quarter_busy_faces(surface, fans.twins, pairs, _BUSY)) is surface:
            break
        surface = split
    return Examined(surface, fans, faults)


def tidied(surface: Surface) -> Surface:
    """Faces that lie back to back cancel, and the slivers around touched points go."""
    return snapped(surface, _REACH)


def resolve(surface: Surface, fans: Fans, space: Space, rule: Rule) -> Resolved:
    """For what `examine` gives. Each mesh is set aside as soon as it is sound. Raises `TooTangled` if one never is."""
    growth = _GROWTH * (1 if rule.touching_unites else -1)
    surface, voids_filled, may_bury = _cut(surface, fans, space, rule, growth, _REACH, 0)
    rule = replace(rule, least=1)
    done: list[Surface] = []
    for number in range(1, _MOST_ROUNDS + 1):
        if not surface.faces.size:
            break
        stride = _STRIDE ** (number - 1)
        surface, fans, faults = _untangle(surface, space, rule, stride, number)
        busy = faults.in_mesh | may_bury
        if not busy.any():
            break
        done.append(of_meshes(surface, ~busy))
        surface, fans = manifold_of_meshes(surface, fans, busy)
        if faults.in_mesh.any():
            # Faces that are smaller than the swelling would only tangle further, so those at the faults go first.
            small = 2 * _SWELLING * stride
            surface = snapped(unfolded(surface, fans, small, _SWELLING * stride), small)
            if not surface.faces.size:
                break
            surface, fans = as_manifold(surface)
            surface = swollen(surface, fans, _SWELLING * stride, number)
        surface, filled, may_bury = _cut(surface, fans, space, rule, 0.0, _LATER_REACH, number)
        voids_filled += filled
    else:
        raise TooTangled(busy)
    return Resolved(reduce(together, reversed(done), surface), voids_filled)


def _untangle(surface: Surface, space: Space, rule: Rule, stride: float, seed: int) -> Examined:
    most_pairs = _NEAR_PAIRS_PER_CUT * rule.most_cuts
    surface, fans = _without_splinters(*as_manifold(surface))
    surface = drawn_apart(surface, fans, _PARTING, seed)
    longest = _LONGEST_MOVE * stride
    pairs = near_pairs(surface, space, (longest * space.grains).clip(WIDEST_DOUBTFUL_GAP), most_pairs)
    surface, faults = find_faults(surface, pairs)
    if faults.in_mesh.any():
        surface = untangled(surface, fans, pairs, longest, seed)
        surface, faults = find_faults(surface, near_pairs(surface, space, WIDEST_DOUBTFUL_GAP, most_pairs))
    return Examined(surface, fans, faults)


def _without_splinters(surface: Surface, fans: Fans) -> tuple[Surface, Fans]:
    """Where the two sides of a crack overlap, its stitches enclose splinters with them, which the model never had."""
    shells = find_shells(surface, fans.twins)
    small = (shells.area < _SPLINTER_AREA) & (np.abs(shells.volume) < _SPLINTER_DEPTH * shells.area)
    splinters = small & (shells.capped > _SPLINTER_CAPS * shells.area)
    splinters &= shells.in_each_mesh(~splinters)[shells.mesh] > 0
    if not splinters.any():
        return surface, fans
    return as_manifold(keep_shells(surface, shells, ~splinters), fans.parted)


def _cut(
    surface: Surface, fans: Fans, space: Space, rule: Rule, growth: float, reach: float, number: int
) -> tuple[Surface, np.ndarray, np.ndarray]:
    """The snapped pieces; and for each mesh, the voids that were filled and whether a shell may have stood in one."""
    retries = np.zeros(space.meshes, int)
    while True:
        seeds = _MOST_SEEDS * number + retries
        pieces = cut(surface, fans, space, Cutting(rule.least, growth, reach, rule.most_cuts, seeds))
        if not isinstance(pieces, Ties):
            break
        retries += pieces.meshes
        TooTangled.raise_for(retries == _MOST_SEEDS)
    if not pieces.faces.size:
        return pieces, np.zeros(space.meshes, int), np.zeros(space.meshes, bool)
    shells = find_shells(pieces, twins_through_air(pieces), rule.void_faces)
    real = (np.abs(shells.volume) > space.grains[shells.mesh] * shells.area) & (shells.capped < shells.area)
    filled = real & (shells.volume < 0) & (2 * shells.marked <= shells.area) & (not rule.keeps_voids)
    kept = real & ~filled
    voids_filled = shells.in_each_mesh(filled)
    may_bury = (voids_filled > 0) & (shells.in_each_mesh(kept) > 1)
    return snapped(keep_shells(pieces, shells, kept), reach), voids_filled, may_bury
