"""Splitting faces at points on their edges. A surface stays closed if all the faces on an edge get the same point."""

import warp as wp

from warpvdb._repair.surface import (
    HALF,
    Surface,
    head_of,
    mesh_of,
    rounded,
    set_point,
    tail_of,
    with_more_points,
    with_room_for_faces,
)
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

WHOLE = wp.constant(-1)  # in place of a point, for a half-edge that is not split


@wp.kernel
def _count_pieces(first: int, middles: wp.array[int], starts: wp.array[int]) -> None:
    """A face gives one piece more for each of its edges that is split."""
    face = first + wp.tid()
    pieces = int(1)
    for edge in range(3 * face, 3 * face + 3):
        pieces += int(middles[edge] != WHOLE)
    starts[face] = pieces


@wp.func
def _write_halves(split: Surface, place: int, face: wp.vec3i, middle: int) -> int:
    """Writes a face whose first edge may be split, and gives the next free place."""
    if middle == WHOLE:
        split.faces[place] = face
        return place + 1
    split.faces[place] = wp.vec3i(face[0], middle, face[2])
    split.faces[place + 1] = wp.vec3i(middle, face[1], face[2])
    return place + 2


@wp.kernel
def _write_pieces(first: int, surface: Surface, middles: wp.array[int], starts: wp.array[int], split: Surface) -> None:
    """Splits one face, its longest edge first, which makes the fewest slivers."""
    face = first + wp.tid()
    corners = surface.faces[face]
    for place in range(starts[face], starts[face + 1]):
        split.origins[place] = surface.origins[face]
    side = int(-1)
    longest = wp.float64(-1.0)
    for k in range(3):
        if middles[3 * face + k] != WHOLE:
            length = wp.length_sq(surface.points[corners[(k + 1) % 3]] - surface.points[corners[k]])
            if length > longest:
                side = k
                longest = length
    if side < 0:
        split.faces[starts[face]] = corners
        return
    second = (side + 1) % 3
    third = (side + 2) % 3
    middle = middles[3 * face + side]
    after = wp.vec3i(corners[second], corners[third], middle)
    before = wp.vec3i(corners[third], corners[side], middle)
    place = _write_halves(split, starts[face], after, middles[3 * face + second])
    _write_halves(split, place, before, middles[3 * face + third])


def split_edges(surface: Surface, middles: wp.array) -> Surface:
    """`middles` has a point or `WHOLE` for each half-edge. The same surface comes back if none has a point."""
    device = middles.device
    count = surface.faces.size
    starts = empty(count + 1, wp.int32, device)
    launch(_count_pieces, count, device, middles, starts, grain=1 << 16)
    if (pieces := to_offsets(starts)) == count:
        return surface
    split = with_room_for_faces(surface, pieces)
    launch(_write_pieces, count, device, surface, middles, starts, split, grain=1 << 15)
    return split


@wp.kernel
def _add_middles(
    first: int, twins: wp.array[int], places: wp.array[int], begin: int, surface: Surface, middles: wp.array[int]
) -> None:
    """Gives one flagged half-edge and its twin a new point halfway along."""
    edge = first + wp.tid()
    if places[edge + 1] > places[edge]:
        point = begin + places[edge]
        ends = surface.points[tail_of(surface, edge)] + surface.points[head_of(surface, edge)]
        set_point(surface, point, rounded(surface, ends * HALF), mesh_of(surface, edge // 3))
        middles[edge] = point
        middles[twins[edge]] = point


def halve_edges(surface: Surface, twins: wp.array, flags: wp.array) -> Surface:
    """`flags` marks one of the two half-edges of each edge to split. It has a spare entry, and is overwritten."""
    if not (count := to_offsets(flags)):
        return surface
    longer = with_more_points(surface, count)
    middles = full(twins.size, WHOLE, wp.int32, twins.device)
    launch(_add_middles, twins.size, twins.device, twins, flags, surface.points.size, longer, middles, grain=1 << 15)
    return split_edges(longer, middles)


@wp.kernel
def _count_pairs(first: int, pairs: wp.array2d[int], counts: wp.array[int]) -> None:
    """Counts one pair at both of its faces."""
    pair = first + wp.tid()
    add_int32(counts, pairs[pair, 0], 1)
    add_int32(counts, pairs[pair, 1], 1)


@wp.kernel
def _flag_busy_edges(first: int, twins: wp.array[int], counts: wp.array[int], most: int, flags: wp.array[int]) -> None:
    """Flags the lower of two half-edges if either of their faces is in too many pairs."""
    edge = first + wp.tid()
    flags[edge] = int(edge < twins[edge] and wp.max(counts[edge // 3], counts[twins[edge] // 3]) > most)


def quarter_busy_faces(surface: Surface, twins: wp.array, pairs: wp.array, most: int) -> Surface:
    """Splits each face that is in over `most` of the (K, 2) pairs into four. The same surface comes back if none is."""
    if pairs.shape[0] <= most:
        return surface
    counts = zeros(surface.faces.size, wp.int32, twins.device)
    flags = empty(twins.size + 1, wp.int32, twins.device)
    launch(_count_pairs, pairs.shape[0], twins.device, pairs, counts, grain=1 << 15)
    launch(_flag_busy_edges, twins.size, twins.device, twins, counts, most, flags, grain=1 << 16)
    return halve_edges(surface, twins, flags)
