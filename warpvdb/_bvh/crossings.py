"""Inside or outside by counting the triangles that a ray crosses.

On a mesh with no boundary the signed count is the winding number itself, exactly, at the cost of one cheap ray.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.layout import DONE, Links, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._bvh.piercing import crossing, turned
from warpvdb._bvh.probes import Probes
from warpvdb._runtime.atomics import add_int64, claim_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import first_slot, table_size

wp.set_module_options(FORWARD_ONLY)

_ROWS = wp.constant(32)  # sums are spread over rows, so that no address is hot
_TRIANGLES_PER_THREAD = wp.constant(16)
_VOLUME_UNITS = wp.constant(wp.float64(2.0**44))

_Batch = wp.types.vector(_TRIANGLES_PER_THREAD, wp.int32)


class Closure(NamedTuple):
    closed: bool
    """Every edge is run as often one way as the other."""
    inside_out: bool
    has_repeats: bool
    """Two faces have the same hash of their corners, taken in any order. A chance match only costs time."""


@wp.func
def _fingerprint(position: wp.vec3) -> wp.uint64:
    mixed = wp.uint64(1)
    for axis in range(3):
        mixed = scramble(mixed + wp.uint64(wp.cast(wp.where(position[axis] == 0.0, 0.0, position[axis]), wp.uint32)))
    return mixed


@wp.func
def edge_term(tail: wp.uint64, head: wp.uint64) -> wp.uint64:
    return scramble(tail + scramble(head)) - scramble(head + scramble(tail))


@wp.func_native("#ifndef __CUDA_ARCH__\n__builtin_prefetch(table.data + slot, 1);\n#endif\n")
def _prefetch(table: wp.array[wp.int32], slot: int) -> None: ...


@wp.func
def _seen_before(table: wp.array[int], start: int, tag: int) -> bool:
    """Enters a tag that is not negative. The table has more slots than there are faces, so the search ends."""
    slot = int(start)
    holder = claim_int32(table, slot, tag)
    while holder != -1 and holder != tag:
        slot = (slot + 1) & (table.shape[0] - 1)
        holder = claim_int32(table, slot, tag)
    return holder == tag


@wp.kernel
def _sum_edges_and_volume(
    first: int, corners: wp.array[wp.vec4], table: wp.array[int], sums: wp.array[wp.int64]
) -> None:
    thread = first + wp.tid()
    edges, volume, repeats = wp.uint64(0), wp.float64(0.0), int(0)
    slots, tags, count = _Batch(), _Batch(), int(0)
    for triangle in range(
        thread * _TRIANGLES_PER_THREAD, wp.min((thread + 1) * _TRIANGLES_PER_THREAD, corners.shape[0] // 3)
    ):
        a, b, c = corners_of(corners, triangle)
        p, q, r = _fingerprint(a), _fingerprint(b), _fingerprint(c)
        edges += edge_term(p, q) + edge_term(q, r) + edge_term(r, p)
        volume += wp.dot(wp.vec3d(a), wp.cross(wp.vec3d(b), wp.vec3d(c)))
        if p != q and q != r and r != p:
            slots[count] = first_slot(p + q + r, table.shape[0])
            tags[count] = int((p + q + r) >> wp.uint64(33))
            _prefetch(table, slots[count])
            count += 1
    # By now a CPU has fetched the slots side by side, where each atomic would have waited for its own.
    for face in range(count):
        repeats += int(_seen_before(table, slots[face], tags[face]))
    add_int64(sums, thread % _ROWS, wp.int64(edges))
    add_int64(sums, _ROWS + thread % _ROWS, wp.int64(volume * _VOLUME_UNITS))
    if repeats > 0:
        add_int64(sums, 2 * _ROWS + thread % _ROWS, wp.int64(repeats))


def find_closure(corners: wp.array) -> Closure:
    """Each edge adds a 64-bit hash of its ends that its reverse takes away, so only a boundary leaves a sum."""
    device, count = corners.device, corners.shape[0] // 3
    table, sums = full(table_size(count), -1, wp.int32, device), zeros(3 * _ROWS, wp.int64, device)
    launch(_sum_edges_and_volume, -(-count // _TRIANGLES_PER_THREAD), device, corners, table, sums, grain=256)
    edges, volume, repeats = np.array(read(sums), np.int64).reshape(3, _ROWS).sum(axis=1).tolist()
    return Closure(edges == 0, volume < 0, repeats > 0)


@wp.func
def _towards(offset: wp.vec3, axis: int, way: float) -> wp.vec3:
    at = turned(offset, axis)
    return wp.vec3(at[0], at[1], at[2] * way)


@wp.func
def _link_if_met(boxes: wp.array[wp.vec4], node: int, point: wp.vec3, axis: int, way: float) -> int:
    corner = fetch(boxes, 2 * node)
    low, high = _towards(xyz(corner) - point, axis, way), _towards(xyz(fetch(boxes, 2 * node + 1)) - point, axis, way)
    met = low[0] <= 0.0 and high[0] >= 0.0 and low[1] <= 0.0 and high[1] >= 0.0 and (low[2] >= 0.0 or high[2] >= 0.0)
    return wp.where(met, wp.cast(corner[3], wp.int32), DONE)


@wp.func
def _count(boxes: wp.array[wp.vec4], corners: wp.array[wp.vec4], point: wp.vec3, axis: int, way: float) -> int:
    """Exits less entries on the half-line from `point` along `axis`, whose `way` is 1 or -1."""
    total, link = int(0), _link_if_met(boxes, 0, point, axis, way)
    if link == DONE:
        return 0
    waiting, depth = Links(), int(0)
    while link != DONE:
        if link > 0:
            other = _link_if_met(boxes, link + 1, point, axis, way)
            link = _link_if_met(boxes, link, point, axis, way)
            if link == DONE:
                link = other
            elif other != DONE:
                waiting[depth] = other
                depth += 1
        if link < 0:
            for triangle in range(leaf_begin(link), leaf_end(link)):
                a, b, c = corners_of(corners, triangle)
                p, q, r = _towards(a - point, axis, way), _towards(b - point, axis, way), _towards(c - point, axis, way)
                total += crossing(p, q, r)
            link = DONE
        if link == DONE and depth > 0:
            depth -= 1
            link = waiting[depth]
    return total * int(way)


@wp.func
def turns_at(boxes: wp.array[wp.vec4], corners: wp.array[wp.vec4], point: wp.vec3) -> int:
    """The winding number of a closed mesh, counted on the shorter way out along z."""
    return _count(boxes, corners, point, 2, wp.where(point[2] < 0.0, -1.0, 1.0))


@wp.kernel
def _wind(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    order: wp.array[int],
    turns: wp.array[float],
) -> None:
    query = order[first + wp.tid()]
    probe = fetch(points, query)
    count = int(0)
    if probe[3] != 0.0:
        count = turns_at(boxes, corners, xyz(probe))
    turns[query] = float(count)


def count_turns(boxes: wp.array, corners: wp.array, probes: Probes) -> wp.array:
    """The winding numbers of a closed mesh."""
    turns = empty(probes.size, wp.float32, boxes.device)
    launch(_wind, probes.size, boxes.device, boxes, corners, *probes[:2], turns, grain=512)
    return turns


@wp.kernel
def _vote(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    order: wp.array[int],
    inside: wp.array[wp.bool],
) -> None:
    query = order[first + wp.tid()]
    probe = fetch(points, query)
    odd, cast = int(0), int(0)
    while probe[3] != 0.0 and odd < 4 and cast - odd < 3:
        odd += _count(boxes, corners, xyz(probe), cast >> 1, float(1 - 2 * (cast & 1))) & 1
        cast += 1
    inside[query] = odd >= 4


def vote_by_parity(boxes: wp.array, corners: wp.array, probes: Probes) -> wp.array:
    """Inside is where at least four of the six half-lines along the axes cross an odd number of triangles."""
    inside = empty(probes.size, wp.bool, boxes.device)
    launch(_vote, probes.size, boxes.device, boxes, corners, *probes[:2], inside, grain=128)
    return inside


@wp.kernel
def _threshold(
    first: int, turns: wp.array[float], points: wp.array[wp.vec4], low: float, high: float, inside: wp.array[wp.bool]
) -> None:
    query = first + wp.tid()
    inside[query] = (turns[query] <= low or turns[query] >= high) and points[query][3] != 0.0


def beyond(turns: wp.array, probes: Probes, low: float, high: float) -> wp.array:
    """Where the winding number is at most `low` or at least `high`."""
    inside = empty(probes.size, wp.bool, turns.device)
    launch(_threshold, probes.size, turns.device, turns, probes.points, low, high, inside, grain=1 << 16)
    return inside
