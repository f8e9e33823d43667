"""Farthest-point sampling, many points in a round.

The exact method takes one point at a time: the one farthest from those taken. Here a round takes every point that is
nearly as far as the farthest, unless a farther one lies within its distance. Cells as wide as the largest distance,
in a hash table, nominate one point each and find the neighbours. Two cells that share a slot only delay a nominee.
"""

import itertools

import warp as wp

from warpvdb._errors import InputError
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.atomics import add_int32, exchange_int32, max_int32, max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, head, read, zeros
from warpvdb._runtime.ordering import sort_pairs, table_size
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_NEARLY = wp.constant(0.9)  # of the largest distance
_ROUNDS_UNCHECKED = 16  # between the host's looks at whether it is done; even, so that `reach` ends on its first entry
_TAKEN, _NOT_FINITE = 2, 3  # entries of `state`, after the largest distance of this round and of the next
_NOBODY = wp.constant(wp.int64(-1))


@wp.struct
class _Sampling:
    points: wp.array[wp.vec3]
    distances: wp.array[float]  # to the nearest point taken
    ranks: wp.array[wp.int64]  # ascending with the round, and within it from the farthest
    nominees: wp.array[wp.int64]  # by slot: a distance's bits above the inverted row
    taken: wp.array[int]  # by slot: the row that this round took
    heads: wp.array[int]  # by slot: a list of the points taken in the 27 cells around
    links: wp.array[int]  # 27 for each slot
    state: wp.array[int]  # distances are the bits of floats, whose order is the same
    wanted: int


@wp.func
def _slot_of(sampling: _Sampling, point: wp.vec3, reach: float, neighbor: int) -> int:
    x = wp.uint32(wp.int64(wp.floor(point[0] / reach))) + wp.uint32(neighbor // 9)
    y = wp.uint32(wp.int64(wp.floor(point[1] / reach))) + wp.uint32(neighbor // 3 % 3)
    z = wp.uint32(wp.int64(wp.floor(point[2] / reach))) + wp.uint32(neighbor % 3)
    mixed = x * wp.uint32(0x1E3779B1) + y * wp.uint32(0x7FEB352D) + z * wp.uint32(0x446CA68B)
    return int((mixed ^ (mixed >> wp.uint32(15))) & wp.uint32(sampling.heads.shape[0] - 1))


@wp.func
def _row_of(nominee: wp.int64) -> int:
    return ~int(nominee & wp.int64(0xFFFFFFFF))


@wp.func
def _note_distance(sampling: _Sampling, entry: int, distance: float) -> None:
    if wp.cast(distance, wp.int32) > sampling.state[entry]:
        max_int32(sampling.state, entry, wp.cast(distance, wp.int32))


@wp.kernel
def _start(first: int, given: Reals, sampling: _Sampling, order: wp.array[int]) -> None:
    row = first + wp.tid()
    offset = load_row(given, row) - load_row(given, 0)
    sampling.points[row] = wp.vec3(offset)
    sampling.distances[row] = float(wp.length(offset))
    sampling.ranks[row] = wp.where(row == 0, wp.int64(0), wp.int64(1) << wp.int64(62))
    order[row] = row
    if wp.isfinite(sampling.distances[row]):
        _note_distance(sampling, 0, sampling.distances[row])
    else:
        sampling.state[_NOT_FINITE] = 1


@wp.kernel
def _nominate(first: int, sampling: _Sampling, turn: int) -> None:
    i = first + wp.tid()
    reach = wp.cast(sampling.state[turn & 1], wp.float32)
    if i == 0:
        sampling.state[(turn + 1) & 1] = 0
    if i < sampling.heads.shape[0]:
        sampling.heads[i] = -1
    if i < sampling.points.shape[0] and reach > 0.0:
        if sampling.distances[i] >= _NEARLY * reach:
            key = (wp.int64(wp.cast(sampling.distances[i], wp.int32)) << wp.int64(32)) | wp.int64(wp.uint32(~i))
            max_int64(sampling.nominees, _slot_of(sampling, sampling.points[i], reach, 13), key)


@wp.kernel
def _take(first: int, sampling: _Sampling, turn: int) -> None:
    slot = first + wp.tid()
    own = sampling.nominees[slot]
    if own == _NOBODY:
        return
    row, reach = _row_of(own), wp.cast(sampling.state[turn & 1], wp.float32)
    point = sampling.points[row]
    for neighbor in range(27):
        rival = sampling.nominees[_slot_of(sampling, point, reach, neighbor)]
        if rival > own:
            if wp.length(sampling.points[_row_of(rival)] - point) < sampling.distances[row]:
                return
    add_int32(sampling.state, _TAKEN, 1)
    sampling.ranks[row] = (wp.int64(turn + 1) << wp.int64(32)) - (own >> wp.int64(32))
    sampling.taken[slot] = row
    for neighbor in range(27):
        link = 27 * slot + neighbor
        sampling.links[link] = exchange_int32(sampling.heads, _slot_of(sampling, point, reach, neighbor), link)


@wp.kernel
def _update(first: int, sampling: _Sampling, turn: int) -> None:
    i = first + wp.tid()
    reach = wp.cast(sampling.state[turn & 1], wp.float32)
    if i < sampling.nominees.shape[0]:
        sampling.nominees[i] = _NOBODY
    if i < sampling.points.shape[0] and reach > 0.0 and sampling.state[_TAKEN] + 1 < sampling.wanted:
        point, distance = sampling.points[i], float(sampling.distances[i])
        link = sampling.heads[_slot_of(sampling, point, reach, 13)]
        while link >= 0:
            distance = wp.min(distance, wp.length(sampling.points[sampling.taken[link // 27]] - point))
            link = sampling.links[link]
        sampling.distances[i] = distance
        _note_distance(sampling, (turn + 1) & 1, distance)


def farthest_rows(points: wp.array, count: int) -> wp.array:
    """`count` distinct rows of (N, 3) points, from row 0 on. Copies of points come last."""
    device, total, slots = points.device, points.shape[0], table_size(max(count // 2, 64))
    if not count:
        return empty(0, wp.int32, device)
    ranks, order, state = (
        empty(2 * total, wp.int64, device),
        empty(2 * total, wp.int32, device),
        zeros(4, wp.int32, device),
    )
    sampling = make(
        _Sampling,
        points=empty(total, wp.vec3, device),
        distances=empty(total, wp.float32, device),
        ranks=ranks,
        nominees=full(slots, -1, wp.int64, device),
        taken=empty(slots, wp.int32, device),
        heads=empty(slots, wp.int32, device),
        links=empty(27 * slots, wp.int32, device),
        state=state,
        wanted=count,
    )
    launch(_start, total, device, reals(points), sampling, order)
    for done in itertools.count(0, _ROUNDS_UNCHECKED):
        reach, _, _, not_finite = read(state)
        if not_finite:
            raise InputError("points must be finite")
        if not reach:
            break
        for turn in range(done, done + _ROUNDS_UNCHECKED):
            launch(_nominate, max(total, slots), device, sampling, turn, grain=1 << 14)
            launch(_take, slots, device, sampling, turn, grain=2048)
            launch(_update, max(total, slots), device, sampling, turn, grain=4096)
    sort_pairs(ranks, order, total, 63)
    return head(order, count)
