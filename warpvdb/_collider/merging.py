"""Joining parts again. A plane cuts all that it meets, and much of that did not need it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import warp as wp
from scipy.spatial.distance import cdist

from warpvdb._collider.hulls import covering_hulls
from warpvdb._collider.parts import Hulls, Part, random_vertex, upload_hulls
from warpvdb._collider.reach import measure
from warpvdb._collider.solids import Solid, Solids, distance_outside, spread_for, spread_item
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload, zeros

wp.set_module_options(FORWARD_ONLY)

_NEIGHBOURS = 8  # of each part are considered
_PROBES = wp.constant(32)  # between the two parts of a pair

_Pair = tuple[Part, Part]


@dataclass
class Merger:
    """One mesh's parts on their way down to `max_parts`. No merge may have an error of `ceiling` or more."""

    parts: list[Part]
    goal: float
    max_parts: int
    ceiling: float
    estimates: dict[_Pair, float] = field(default_factory=dict)
    merged: dict[_Pair, Part] = field(default_factory=dict)

    def cost(self, pair: _Pair) -> float:
        return self.merged[pair].error if pair in self.merged else self.estimates[pair]

    def new_pairs(self) -> list[_Pair]:
        """Parts whose boxes are near, and that have no estimate yet."""
        lows, highs = np.array([part.box for part in self.parts]).transpose(1, 0, 2)
        gaps = np.zeros((len(lows), len(lows)), np.float32)
        for low, high in zip(lows.T, highs.T, strict=True):
            gaps += np.maximum(low[:, None] - high, low - high[:, None]).clip(0) ** 2
        distances = np.sqrt(gaps) + 0.01 * cdist(lows + highs, lows + highs)
        last = min(_NEIGHBOURS, len(lows) - 1)
        is_near = distances <= np.partition(distances, last, axis=1)[:, last, None]
        rows = np.argwhere(np.triu(is_near | is_near.T, 1))
        pairs = [(self.parts[one], self.parts[other]) for one, other in rows.tolist()]
        return [pair for pair in pairs if pair not in self.estimates]

    def plan(self) -> list[_Pair]:
        """The cheapest pairs that share no part: all within the goal, or else half of those that are needed."""
        needed = len(self.parts) - self.max_parts
        taken: set[Part] = set()
        chosen: list[_Pair] = []
        for pair in sorted(self.estimates, key=self.cost):
            has_enough = 2 * len(chosen) >= needed or (chosen and self.cost(chosen[0]) <= self.goal)
            if self.cost(pair) > self.goal and (has_enough or self.cost(pair) >= self.ceiling):
                break
            if taken.isdisjoint(pair):
                taken.update(pair)
                chosen.append(pair)
        return chosen

    def accept(self, pairs: list[_Pair], level: float) -> None:
        """Those whose measured error is not above `level`, or not above that of a part that stays anyway."""
        level = max(level, *(part.error for part in self.parts)) if level > self.goal else self.goal
        accepted = [pair for pair in pairs if self.cost(pair) <= level]
        if not accepted:
            return
        gone = {part for pair in accepted for part in pair}
        self.parts = [part for part in self.parts if part not in gone] + [self.merged[pair] for pair in accepted]
        self.estimates = {pair: cost for pair, cost in self.estimates.items() if gone.isdisjoint(pair)}


@wp.kernel
def _probe(
    first: int, solids: wp.array[Solid], hulls: Hulls, pairs: wp.array[wp.vec2i], spread: int, found: wp.array[int]
) -> None:
    """A thread measures one point between two parts, which their common hull would hold."""
    i = spread_item(first + wp.tid(), spread)
    if i < 0:
        return
    pair = pairs[i // _PROBES]
    state = wp.rand_init(3, i % _PROBES)
    one = random_vertex(hulls, pair[0], wp.randf(state))
    other = random_vertex(hulls, pair[1], wp.randf(state))
    distance = distance_outside(solids[hulls.meshes[pair[0]]], wp.lerp(one, other, wp.randf(state, 0.3, 0.7)))
    max_int32(found, i // _PROBES, wp.cast(distance, wp.int32))


def _estimate(solids: Solids, mergers: Sequence[Merger]) -> None:
    """Gives new pairs an error that their hull will have at least, for much less than making that hull."""
    pairs = [(merger, pair) for merger in mergers for pair in merger.new_pairs()]
    if not pairs:
        return
    device = solids.device
    rows = {part: row for row, part in enumerate(dict.fromkeys(part for _, pair in pairs for part in pair))}
    numbered = upload(np.array([(rows[one], rows[other]) for _, (one, other) in pairs], np.int32), wp.vec2i, device)
    found = zeros(len(pairs), wp.int32, device)
    hulls = upload_hulls(list(rows), device)
    spread = spread_for(len(pairs) * _PROBES, device)
    launch(_probe, len(pairs) * _PROBES * spread, device, solids.table, hulls, numbered, spread, found, grain=64)
    for (merger, pair), distance in zip(pairs, read_array(found).view(np.float32).tolist(), strict=True):
        merger.estimates[pair] = max(distance, pair[0].error, pair[1].error)


def merge(solids: Solids, mergers: Sequence[Merger], goals: Sequence[float], max_vertices: int) -> None:
    """Each round makes and measures the hulls of the pairs that look cheapest, and keeps those that were."""
    changed = busy = [merger for merger in mergers if len(merger.parts) > 1]
    while busy:
        _estimate(solids, changed)
        plans = [(merger, plan, merger.cost(plan[-1])) for merger in busy if (plan := merger.plan())]
        new = [(merger, pair) for merger, plan, _ in plans for pair in plan if pair not in merger.merged]
        cores = [np.concatenate([one.hull.core, other.hull.core]) for _, (one, other) in new]
        for (merger, pair), hull in zip(new, covering_hulls(cores, max_vertices), strict=True):
            merger.merged[pair] = Part(pair[0].mesh, hull)
        measure(solids, [merger.merged[pair] for merger, pair in new], goals)
        changed = []
        for merger, plan, level in plans:
            before = len(merger.parts)
            merger.accept(plan, level)
            changed += [merger] * (len(merger.parts) < before)
        busy = [merger for merger, _, _ in plans]
