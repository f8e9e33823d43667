"""Decides which side of each group of agreeing samples is the air.

In order: the points' own scanners; for a closed shell, the shells around it and the cloud's viewpoint; for an open
sheet, the viewpoint, the given normals, and up.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, gathered, read_array, upload, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._sensors.points.orientation import agreeing_sides
from warpvdb._sensors.points.samples import Samples, on_host

wp.set_module_options(FORWARD_ONLY)

# A group's sums, each weighted by area. MIDDLE and NORMAL are three columns wide.
_AREA, _FLUX, _GIVEN, _GIVEN_FOR, _SEEN, _SEEN_FOR, _MIDDLE, _NORMAL = (wp.constant(k) for k in (*range(7), 9))
_SUMS = wp.constant(12)
_Sums = wp.types.vector(12, wp.float32)
_FIXED_POINT = wp.constant(2.0**36)
_RUN = wp.constant(64)  # samples in a row that a thread sums, which mostly share their group
_MOST_NESTED = 256  # the largest groups, which are tested for lying in each other
_OPEN = 1 / 3  # the length of the mean normal: 0.2 for a cube without a face, 0.5 for half a ball, 1 for a plane
_SHEET = 0.7  # the same, of something that is surely no part of a solid's outside
_TRUSTED = 0.8  # the lead of the given signs that agree with a group over those that do not, as a share
_BULGING = 0.15  # roundness: 0.3 for half a ball, and under 0.1 for hills
_RING = 0.15  # the winding number amid walls without floor or ceiling: 0.26 for a lidar that sees 15° up and down


class Facing(NamedTuple):
    is_room: bool  # the air is inside. The normals were left facing out of it
    is_ground: bool  # it encloses nothing, and the solid is all that lies behind it
    turned: float  # the share of the given normals whose signs were changed
    estimated: float  # the share of the area that had none


@wp.func
def _sign(sides: wp.array[int], i: int) -> float:
    return wp.where((sides[2 * i] & 1) == 0, 1.0, -1.0)


@wp.kernel
def _mark_groups(first: int, samples: Samples, sides: wp.array[int], numbers: wp.array[int]) -> None:
    """A thread marks its sample if that is the first of a group."""
    i = first + wp.tid()
    numbers[i] = int((sides[2 * i] >> 1) == i and samples.areas[i] > 0.0)


@wp.kernel
def _sum_groups(
    first: int,
    samples: Samples,
    sides: wp.array[int],
    numbers: wp.array[int],
    size: float,
    sums: wp.array[wp.int64],
    firsts: wp.array[int],
) -> None:
    """A thread adds a run of samples to their groups' sums."""
    start = _RUN * (first + wp.tid())
    end = wp.min(start + _RUN, samples.points.shape[0])
    total = _Sums()
    for i in range(start, end):
        root = sides[2 * i] >> 1
        if samples.areas[i] > 0.0:
            area = samples.areas[i] / (size * size)
            point = samples.points[i] / size
            normal = samples.normals[i] * _sign(sides, i)
            given = wp.dot(normal, samples.given[i])
            seen = wp.dot(normal, samples.views[i])
            total[_AREA] += area
            total[_FLUX] += area * wp.dot(point, normal)
            total[_GIVEN] += area * wp.abs(given)
            total[_GIVEN_FOR] += area * given
            total[_SEEN] += area * wp.abs(seen)
            total[_SEEN_FOR] += area * seen
            for axis in range(3):
                total[_MIDDLE + axis] += area * point[axis]
                total[_NORMAL + axis] += area * normal[axis]
            if root == i:
                firsts[numbers[i]] = i
            if i + 1 == end or (sides[2 * wp.min(i + 1, end - 1)] >> 1) != root:
                for k in range(_SUMS):
                    add_int64(sums, _SUMS * numbers[root] + k, wp.int64(_FIXED_POINT * total[k]))
                total = _Sums()


@wp.kernel
def _sum_windings(
    first: int,
    samples: Samples,
    sides: wp.array[int],
    numbers: wp.array[int],
    ranks: wp.array[int],
    probes: wp.array[wp.vec3],
    windings: wp.array[wp.int64],
) -> None:
    """A thread adds the solid angles of a run of samples, from one probe, to the groups that have a rank."""
    item = first + wp.tid()
    probe = item % probes.shape[0]
    start = _RUN * (item // probes.shape[0])
    end = wp.min(start + _RUN, samples.points.shape[0])
    total = float(0.0)
    for i in range(start, end):
        if samples.areas[i] > 0.0:
            root = sides[2 * i] >> 1
            step = samples.points[i] - probes[probe]
            square = wp.length_sq(step) + 0.1 * samples.areas[i]
            total += _sign(sides, i) * samples.areas[i] * wp.dot(step, samples.normals[i]) / (square * wp.sqrt(square))
            if i + 1 == end or (sides[2 * wp.min(i + 1, end - 1)] >> 1) != root:
                rank = ranks[numbers[root]]
                if rank >= 0:
                    add_int64(windings, rank * probes.shape[0] + probe, wp.int64(_FIXED_POINT * total / (4.0 * wp.pi)))
                total = 0.0


@wp.kernel
def _turn(first: int, samples: Samples, sides: wp.array[int], numbers: wp.array[int], signs: wp.array[float]) -> None:
    """A thread turns one normal with its group."""
    i = first + wp.tid()
    if samples.areas[i] > 0.0:
        samples.normals[i] = samples.normals[i] * (_sign(sides, i) * signs[numbers[sides[2 * i] >> 1]])


def _roundness(sums: np.ndarray) -> np.ndarray:
    """The flux of position about the own middle, whatever the size: positive for what bulges toward its normals."""
    area = sums[..., _AREA]
    about_middle = sums[..., _FLUX] - (sums[..., _MIDDLE:_NORMAL] * sums[..., _NORMAL:]).sum(axis=-1) / area
    return np.asarray(about_middle / area**1.5)


def _openness(sums: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(sums[..., _NORMAL:], axis=-1) / sums[..., _AREA])


def _signs_of(values: np.ndarray) -> np.ndarray:
    return np.where(values < 0, -1.0, 1.0)


def _upward(sums: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """Up is z, or y for a sheet that stands upright in z."""
    _, y, z = (sums[:, _NORMAL:] / sums[:, [_AREA]]).T
    by_y = np.where(np.abs(y) > _SHEET, _signs_of(y), otherwise)
    return np.where(np.abs(z) > 0.5 * _openness(sums), _signs_of(z), by_y)


def _choose_signs(
    sums: np.ndarray, around: np.ndarray, ranked: np.ndarray, has_viewpoint: bool, is_amid: bool
) -> np.ndarray:
    """`around[a, b]` is the winding number of group `ranked[a]` at group `ranked[b]`, and last at the viewpoint.

    `is_amid` says that the viewpoint lies in the cloud's box.
    """
    roundness = _roundness(sums)
    is_open = _openness(sums) > _OPEN
    is_trusted = np.abs(sums[:, _GIVEN_FOR]) > _TRUSTED * sums[:, _GIVEN]
    is_seen = sums[:, _SEEN] > 0
    given = _signs_of(sums[:, _GIVEN_FOR])
    # A scrap too flat to tell faces away from the cloud's middle.
    outward = _signs_of(np.where(np.abs(roundness) > 0.05, roundness, sums[:, _FLUX]))
    between = np.abs(around[:, :-1]) * (1 - np.eye(len(ranked)))
    at_viewpoint = around[:, -1]

    is_alone = sums[:, _AREA] > 0.6 * sums[:, _AREA].sum()
    is_alone[ranked] |= between.sum(axis=0) < 0.25
    is_alone &= is_open[ranked[0]]
    signs = np.where(is_open & is_alone, _upward(sums, outward), outward)
    signs = np.where(is_open & is_trusted, given, signs)

    # Groups come largest first, so a shell is settled before those in it.
    holds = (between > 0.5) & ~is_open[ranked, None] & np.triu(np.ones_like(between, bool))
    rings_viewpoint = (at_viewpoint * outward[ranked] > _RING) & is_amid
    holds_viewpoint = ((np.abs(at_viewpoint) > 0.5) | rings_viewpoint) & ~is_open[ranked] & has_viewpoint
    for rank, group in enumerate(ranked):
        shells = ranked[holds[:, rank]]
        if has_viewpoint and is_open[group]:
            signs[group] = -_signs_of(at_viewpoint[rank])
        elif len(shells) and is_trusted[group] and is_trusted[shells[-1]]:
            signs[group] = given[group] * given[shells[-1]] * signs[shells[-1]]
        elif len(shells) and not is_open[group]:
            signs[group] = -outward[group] * outward[shells[-1]] * signs[shells[-1]]
        elif holds_viewpoint[rank] and holds_viewpoint[holds[rank]].sum() % 2 == 0:
            signs[group] = -outward[group]
    return np.where(is_seen, _signs_of(sums[:, _SEEN_FOR]), signs)


def face_the_air(samples: Samples, box: np.ndarray, viewpoint: np.ndarray | None) -> Facing:
    """Turns the normals. The cloud's `box` and `viewpoint` are in the samples' units."""
    size = float(np.ptp(box, axis=0).max())
    count = samples.points.size
    device = samples.points.device
    runs = -(-count // _RUN)
    sides = agreeing_sides(samples)
    numbers = empty(count + 1, wp.int32, device)
    launch(_mark_groups, count, device, samples, sides, numbers)
    groups = to_offsets(numbers)
    totals = zeros(_SUMS * groups, wp.int64, device)
    firsts = empty(groups, wp.int32, device)
    launch(_sum_groups, runs, device, samples, sides, numbers, size, totals, firsts, grain=64)
    sums = read_array(totals).reshape(groups, _SUMS) / _FIXED_POINT
    sums[:, _AREA] = sums[:, _AREA].clip(1 / _FIXED_POINT)

    ranked = np.argsort(-sums[:, _AREA], kind="stable")[:_MOST_NESTED]
    windings = zeros(len(ranked) * (len(ranked) + 1), wp.int64, device)
    if groups > 1 or viewpoint is not None:
        ranks = np.full(groups, -1, np.int32)
        ranks[ranked] = np.arange(len(ranked))
        places = on_host(gathered(samples.points, firsts), wp.float32)[ranked]
        probes = np.vstack([places, np.zeros(3) if viewpoint is None else _not_too_far(viewpoint, size)])
        launch(
            _sum_windings,
            runs * len(probes),
            device,
            samples,
            sides,
            numbers,
            upload(ranks, wp.int32, device),
            wp.array(probes, dtype=wp.vec3, device=device),
            windings,
            grain=256,
        )
    around = read_array(windings).reshape(len(ranked), -1) / _FIXED_POINT
    is_amid = viewpoint is not None and bool(np.all((box[0] < viewpoint) & (viewpoint < box[1])))
    signs = _choose_signs(sums, around, ranked, viewpoint is not None, is_amid)

    sums[:, [_FLUX, _GIVEN_FOR, *range(_NORMAL, _SUMS)]] *= signs[:, None]
    whole = sums.sum(axis=0)
    is_open = bool(_openness(whole) > _OPEN)
    is_room = not is_open and bool(_roundness(whole) < 0) and (viewpoint is not None or whole[_SEEN] > 0)
    signs = -signs if is_room else signs
    launch(_turn, count, device, samples, sides, numbers, upload(signs.astype(np.float32), wp.float32, device))
    return Facing(
        is_room=bool(is_room),
        is_ground=is_open and bool(_roundness(whole) < _BULGING),
        turned=float(0.5 - 0.5 * whole[_GIVEN_FOR] / whole[_GIVEN]) if whole[_GIVEN] else 0.0,
        estimated=float(1 - whole[_GIVEN] / whole[_AREA]),
    )


def _not_too_far(viewpoint: np.ndarray, size: float) -> np.ndarray:
    """From very far away, solid angles would round to zero."""
    return viewpoint / max(float(np.linalg.norm(viewpoint)) / (100 * size), 1.0)
