"""Each point's nearest neighbours, found beside it along a few space-filling curves.

One curve misses the neighbours across its seams, and the others have their seams elsewhere. A few are still missed,
which a plane fit does not mind. In return the cost is the same for every point, however uneven the cloud.
"""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sort_buffers, sort_pairs

wp.set_module_options(FORWARD_ONLY)

NEIGHBORS = wp.constant(12)
CURVE_BITS = wp.constant(18)  # for each axis
CURVE_REACH = wp.constant(2.0 ** (CURVE_BITS - 1))  # cells to each side of zero
_WINDOW = wp.constant(14)  # places to each side along a curve

_FARTHEST = wp.constant(2**31 - 1)
Rows: Any = wp.types.vector(NEIGHBORS, wp.int32)

# Two rotations that share no axis with the lattice or with each other.
_TURNS = np.array([[[2, -1, 2], [2, 2, -1], [-1, 2, 2]], [[2, 3, 6], [3, -6, 2], [6, 2, -3]]]) / [[[3]], [[7]]]


@wp.func
def _every_third_bit(coordinate: float) -> wp.int64:
    bits = wp.int64(wp.clamp(wp.floor(coordinate) + CURVE_REACH, 0.0, 2.0 * CURVE_REACH - 1.0))
    bits = (bits | (bits << wp.int64(32))) & wp.int64(0x1F00000000FFFF)
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0x1F0000FF0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0x100F00F00F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0x10C30C30C30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x1249249249249249)


@wp.func
def morton_key(at: wp.vec3) -> wp.int64:
    return (_every_third_bit(at[0]) << wp.int64(2)) | (_every_third_bit(at[1]) << wp.int64(1)) | _every_third_bit(at[2])


@wp.kernel
def _turned_keys(
    first: int,
    points: wp.array[wp.vec3],
    x: wp.vec3,
    y: wp.vec3,
    z: wp.vec3,
    keys: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    i = first + wp.tid()
    keys[i] = morton_key(wp.vec3(wp.dot(x, points[i]), wp.dot(y, points[i]), wp.dot(z, points[i])) + wp.vec3(21845.0))
    order[i] = i


@wp.func
def _rank(offset: wp.vec3, slot: int) -> int:
    """Orders by distance, as a positive float's bits do. The lowest six bits say which candidate it is."""
    return (wp.cast(wp.length_sq(offset), wp.int32) & ~63) | slot


@wp.func
def _with_rank(ranks: Rows, rank: int) -> Rows:
    """Inserts into an ascending list, without a branch. The last falls out."""
    after = Rows()
    after[0] = wp.min(ranks[0], rank)
    for k in range(1, NEIGHBORS):
        after[k] = wp.min(ranks[k], wp.max(ranks[k - 1], rank))
    return after


@wp.func
def _beside(place: int, slot: int) -> int:
    """The slots from NEIGHBORS up take turns on the two sides of a place. Those below are the neighbours so far."""
    away = ((slot - NEIGHBORS) >> 1) + 1
    return place + wp.where((slot & 1) == 0, away, -away)


@wp.kernel
def _search_own_curve(first: int, points: wp.array[wp.vec3], nearest: wp.array[Rows]) -> None:
    i = first + wp.tid()
    here, ranks, rows = wp.vec3(points[i]), Rows(_FARTHEST), Rows()
    for slot in range(NEIGHBORS, NEIGHBORS + 2 * _WINDOW):
        j = _beside(i, slot)
        if j >= 0 and j < points.shape[0]:
            ranks = _with_rank(ranks, _rank(points[j] - here, slot))
    for k in range(NEIGHBORS):
        rows[k] = _beside(i, ranks[k] & 63)
    nearest[i] = rows


@wp.kernel
def _search_curve(first: int, points: wp.array[wp.vec3], order: wp.array[int], nearest: wp.array[Rows]) -> None:
    place = first + wp.tid()
    i = order[place]
    here, before, ranks, rows = wp.vec3(points[i]), Rows(nearest[i]), Rows(), Rows()
    for k in range(NEIGHBORS):
        ranks[k] = _rank(points[before[k]] - here, k)
    for slot in range(NEIGHBORS, NEIGHBORS + 2 * _WINDOW):
        other = _beside(place, slot)
        if other >= 0 and other < points.shape[0]:
            j, known = order[other], int(0)
            for k in range(NEIGHBORS):
                known |= int(before[k] == j)
            rank = wp.where(known == 0, _rank(points[j] - here, slot), _FARTHEST)
            if rank < ranks[NEIGHBORS - 1]:
                ranks = _with_rank(ranks, rank)
    for k in range(NEIGHBORS):
        slot = ranks[k] & 63
        if slot < NEIGHBORS:
            rows[k] = nearest[i][slot]
        else:
            rows[k] = order[_beside(place, slot)]
    nearest[i] = rows


def find_neighbors(points: wp.array, cell: float) -> wp.array:
    """(N,) `Rows`, nearest first. The points are over NEIGHBORS, in Morton order, and about a `cell` or more apart."""
    count, device = points.size, points.device
    nearest, (keys, order) = empty(count, Rows, device), sort_buffers(count, device)
    launch(_search_own_curve, count, device, points, nearest, grain=256)
    for turn in _TURNS:
        launch(_turned_keys, count, device, points, *map(tuple, (turn / cell).tolist()), keys, order)
        sort_pairs(keys, order, count, 3 * CURVE_BITS)
        launch(_search_curve, count, device, points, order, nearest, grain=256)
    return nearest
