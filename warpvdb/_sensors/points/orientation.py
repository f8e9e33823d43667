"""Turns fitted normals outward.

Neighbours vote on whether their normals agree. Every group joins the one with which its votes are most decided, and the
votes between the new groups are summed, until none are left. A spanning tree would trust single links; here a wrong one
at a crease is outvoted by the rest of the border.
"""

import warp as wp

from warpvdb._runtime.atomics import add_int32, add_int64, max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import enter_key, table_size
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._sensors.points.cloud import Samples
from warpvdb._sensors.points.neighbors import NEIGHBORS

wp.set_module_options(FORWARD_ONLY)

_LINKS = wp.constant(NEIGHBORS // 2)  # every second neighbour votes
_NONE = wp.constant(wp.int64(-1))
_SUMS = wp.constant(8)  # for each group: area, area times position, area times normal, and the flux of position
_FIXED_POINT = wp.constant(2.0**40)


@wp.func
def _pair(one: int, other: int) -> wp.int64:
    return (wp.int64(wp.min(one, other)) << wp.int64(32)) | wp.int64(wp.max(one, other))


@wp.func
def _ends(pair: wp.int64) -> tuple[int, int]:
    return int(pair >> wp.int64(32)), int(pair & wp.int64(0x7FFFFFFF))


@wp.kernel
def _vote(first: int, samples: Samples, pairs: wp.array[wp.int64], votes: wp.array[wp.int64]) -> None:
    """On a smooth surface, and around a crease or a thin wall, one normal mirrors the other across their bisector."""
    link = first + wp.tid()
    i = link // _LINKS
    j = samples.nearest[i][2 * (link % _LINKS) + 1]
    step, one, other = samples.points[j] - samples.points[i], samples.normals[i], samples.normals[j]
    square = wp.length_sq(step) + 0.1 * samples.radii[i] * samples.radii[i]  # noise turns a short step
    agreement = wp.dot(one, other) - 2.0 * wp.dot(one, step) * wp.dot(other, step) / square
    trust = (1.05 - samples.roughness[i]) * (1.05 - samples.roughness[j])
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


@wp.kernel
def _sum_groups(first: int, samples: Samples, sides: wp.array[int], size: float, sums: wp.array[wp.int64]) -> None:
    i = first + wp.tid()
    group, area = _SUMS * (sides[2 * i] >> 1), _FIXED_POINT * samples.areas[i] / (size * size)
    point, normal = samples.points[i] / size, samples.normals[i] * wp.where((sides[2 * i] & 1) == 0, 1.0, -1.0)
    add_int64(sums, group, wp.int64(area))
    add_int64(sums, group + 7, wp.int64(area * wp.dot(point, normal)))
    for axis in range(3):
        add_int64(sums, group + 1 + axis, wp.int64(area * point[axis]))
        add_int64(sums, group + 4 + axis, wp.int64(area * normal[axis]))


@wp.kernel
def _face_outward(first: int, samples: Samples, sides: wp.array[int], sums: wp.array[wp.int64]) -> None:
    """A group faces away from its own middle. A scrap too flat to tell faces away from the cloud's."""
    i = first + wp.tid()
    group = _SUMS * (sides[2 * i] >> 1)
    area, flux = wp.max(float(sums[group]), 1.0), float(sums[group + 7])
    middle = wp.vec3(float(sums[group + 1]), float(sums[group + 2]), float(sums[group + 3])) / area
    own = flux - wp.dot(middle, wp.vec3(float(sums[group + 4]), float(sums[group + 5]), float(sums[group + 6])))
    curved = wp.abs(own) > 0.05 * area * wp.sqrt(area / _FIXED_POINT)
    if (wp.where(curved, own, flux) < 0.0) == ((sides[2 * i] & 1) == 0):
        samples.normals[i] = -samples.normals[i]


def orient(samples: Samples, size: float) -> None:
    """`size` is the cloud's longest side."""
    count, device = samples.points.size, samples.points.device
    links, sides, choices = _LINKS * count, singletons(2 * count, device), full(count, -1, wp.int64, device)
    pairs, votes = empty(links, wp.int64, device), empty(links, wp.int64, device)
    launch(_vote, links, device, samples, pairs, votes)
    while links:
        launch(_choose, pairs.size, device, pairs, votes, choices)
        launch(_join, count, device, choices, sides)
        flatten(sides)
        slots, left = table_size(links), zeros(1, wp.int32, device)
        table, sums = full(slots, -1, wp.int64, device), zeros(slots, wp.int64, device)
        launch(_sum_votes, pairs.size, device, pairs, votes, sides, table, sums, left)
        pairs, votes, links = table, sums, read(left)[0]
    sums = zeros(_SUMS * count, wp.int64, device)
    launch(_sum_groups, count, device, samples, sides, size, sums)
    launch(_face_outward, count, device, samples, sides, sums)
