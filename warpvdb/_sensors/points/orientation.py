"""Makes the normals of neighbouring samples agree.

Neighbours vote on whether their normals agree. Every group joins the one with which its votes are most decided, and the
votes between the new groups are summed, until none are left. A spanning tree would trust single links; here a wrong one
at a crease is outvoted by the rest of the border.

Signs that were given stand unless the votes against them are overwhelming. Those that a scanner saw squarely always do.
"""

import warp as wp

from warpvdb._runtime.atomics import add_int32, add_int64, max_int64, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import enter_key, table_size
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._sensors.points.neighbors import NEIGHBORS
from warpvdb._sensors.points.samples import Samples

wp.set_module_options(FORWARD_ONLY)

_LINKS = wp.constant(NEIGHBORS // 2)  # every second neighbour votes
_NONE = wp.constant(wp.int64(-1))
_DOUBT = wp.constant(0.25)  # what a vote against two stated signs counts


@wp.func
def _pair(one: int, other: int) -> wp.int64:
    return (wp.int64(wp.min(one, other)) << wp.int64(32)) | wp.int64(wp.max(one, other))


@wp.func
def _ends(pair: wp.int64) -> tuple[int, int]:
    return int(pair >> wp.int64(32)), int(pair & wp.int64(0x7FFFFFFF))


@wp.func
def _was_seen(samples: Samples, i: int) -> bool:
    """So squarely that there is no doubt which side the scanner was on."""
    return samples.areas[i] > 0.0 and wp.dot(samples.views[i], samples.normals[i]) > 0.25


@wp.func
def _has_stated_sign(samples: Samples, i: int) -> bool:
    return wp.length_sq(samples.given[i]) > 0.0 or wp.abs(wp.dot(samples.views[i], samples.normals[i])) > 0.1


@wp.kernel
def _find_first_seen(first: int, samples: Samples, anchor: wp.array[int]) -> None:
    """A thread lowers the anchor to its sample, if that was seen."""
    i = first + wp.tid()
    if i < anchor[0] and _was_seen(samples, i):
        min_int32(anchor, 0, i)


@wp.kernel
def _join_seen(first: int, samples: Samples, anchor: wp.array[int], sides: wp.array[int]) -> None:
    """A thread puts its sample in the anchor's group if it was seen, so that no vote can turn one against another."""
    i = first + wp.tid()
    if _was_seen(samples, i):
        sides[2 * i] = 2 * anchor[0]
        sides[2 * i + 1] = 2 * anchor[0] + 1


@wp.kernel
def _find_thin_walls(first: int, samples: Samples, in_wall: wp.array[wp.bool]) -> None:
    """A thread asks whether the neighbours that face against a sample lie in a layer of their own.

    Those with a wrong sign lie in the sample's layer. Heights are along the mean normal, so that curvature adds none.
    """
    i = first + wp.tid()
    normal = samples.normals[i]
    along = float(0.0)
    against = float(0.0)
    scatter = float(0.0)
    depth = float(0.0)
    if _has_stated_sign(samples, i):
        for k in range(NEIGHBORS):
            j = samples.nearest[i][k]
            step = samples.points[j] - samples.points[i]
            cosine = wp.dot(normal, samples.normals[j])
            if cosine > 0.7:
                along += 1.0
                scatter += wp.abs(wp.dot(step, normal + samples.normals[j]))
            elif cosine < -0.5:
                against += 1.0
                depth += wp.dot(step, normal - samples.normals[j])
    noise = wp.where(along > 1.0, scatter / wp.max(along, 1.0), 0.2 * samples.radii[i])
    in_wall[i] = wp.abs(depth) > against * (2.5 * noise + 0.02 * samples.radii[i])


@wp.kernel
def _vote(
    first: int, samples: Samples, in_wall: wp.array[wp.bool], pairs: wp.array[wp.int64], votes: wp.array[wp.int64]
) -> None:
    """On a smooth surface, and around a crease or a thin wall, one normal mirrors the other across their bisector."""
    link = first + wp.tid()
    i = link // _LINKS
    j = samples.nearest[i][2 * (link % _LINKS) + 1]
    step, one, other = samples.points[j] - samples.points[i], samples.normals[i], samples.normals[j]
    square = wp.length_sq(step) + 0.1 * samples.radii[i] * samples.radii[i]  # noise turns a short step
    agreement = wp.dot(one, other) - 2.0 * wp.dot(one, step) * wp.dot(other, step) / square
    trust = (1.05 - samples.roughness[i]) * (1.05 - samples.roughness[j])
    if _has_stated_sign(samples, i) and _has_stated_sign(samples, j):
        if in_wall[i] and in_wall[j] and wp.dot(one, other) < -0.5:
            agreement = 0.5
        elif agreement < -0.6:
            agreement *= wp.sqrt(_DOUBT)
        else:
            agreement = wp.max(agreement, 0.15)
    pairs[link] = wp.where(samples.areas[i] > 0.0 and samples.areas[j] > 0.0, _pair(i, j), _NONE)
    votes[link] = wp.int64(1024.0 * agreement * wp.abs(agreement) * trust * trust)


@wp.kernel
def _choose(first: int, pairs: wp.array[wp.int64], votes: wp.array[wp.int64], choices: wp.array[wp.int64]) -> None:
    """A choice is the votes' strength, the other group, and whether to flip. Ties by number rule out cycles."""
    link = first + wp.tid()
    if pairs[link] != _NONE:
        one, other = _ends(pairs[link])
        strength = wp.min(wp.abs(votes[link]), wp.int64(1 << 30)) << wp.int64(32)
        strength |= wp.int64(votes[link] < wp.int64(0))
        for end in range(2):
            group, choice = wp.where(end == 0, one, other), strength | wp.int64(2 * wp.where(end == 0, other, one))
            if choice > choices[group]:
                max_int64(choices, group, choice)


@wp.kernel
def _join(first: int, choices: wp.array[wp.int64], sides: wp.array[int]) -> None:
    """`sides` joins the two sides of each sample, so a root tells both the group and the flip."""
    group = first + wp.tid()
    if choices[group] != _NONE:
        side = int(choices[group] & wp.int64(0x7FFFFFFF))
        unite(sides, 2 * group, side)
        unite(sides, 2 * group + 1, side ^ 1)
        choices[group] = _NONE


@wp.kernel
def _sum_votes(
    first: int,
    pairs: wp.array[wp.int64],
    votes: wp.array[wp.int64],
    sides: wp.array[int],
    table: wp.array[wp.int64],
    sums: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    link = first + wp.tid()
    if pairs[link] == _NONE:
        return
    one, other = _ends(pairs[link])
    a, b = sides[2 * one], sides[2 * other]
    if (a >> 1) != (b >> 1):
        pair = _pair(a >> 1, b >> 1)
        slot, is_new = enter_key(table, pair, table.shape[0])
        if is_new:
            add_int32(count, 0, 1)
        add_int64(sums, slot, wp.where(((a ^ b) & 1) == 0, votes[link], -votes[link]))


def agreeing_sides(samples: Samples) -> wp.array:
    """Entry 2 i is twice the first sample of sample i's group, plus 1 if the two normals disagree."""
    count = samples.points.size
    device = samples.points.device
    links = _LINKS * count
    sides = singletons(2 * count, device)
    choices = full(count, -1, wp.int64, device)
    pairs = empty(links, wp.int64, device)
    votes = empty(links, wp.int64, device)
    in_wall = empty(count, wp.bool, device)
    launch(_find_thin_walls, count, device, samples, in_wall, grain=1024)
    launch(_vote, links, device, samples, in_wall, pairs, votes)
    anchor = full(1, count, wp.int32, device)
    launch(_find_first_seen, count, device, samples, anchor)
    launch(_join_seen, count, device, samples, anchor, sides)
    is_summed = read(anchor)[0] == count  # without groups, each link is its own sum
    while links:
        if is_summed:
            launch(_choose, pairs.size, device, pairs, votes, choices)
            launch(_join, count, device, choices, sides)
            flatten(sides)
        is_summed = True
        slots = table_size(links)
        left = zeros(1, wp.int32, device)
        table = full(slots, -1, wp.int64, device)
        sums = zeros(slots, wp.int64, device)
        launch(_sum_votes, pairs.size, device, pairs, votes, sides, table, sums, left)
        pairs, votes, links = table, sums, read(left)[0]
    return sides
