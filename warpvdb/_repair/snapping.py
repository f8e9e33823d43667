"""Snapping: removing what is too small to survive rounding.

Each step keeps the surface closed, whatever its topology. So none has to ask whether an edge may collapse, and all
places are worked on at once. What they pinch together is parted later, by `manifold.py`.
"""

import warp as wp

from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._repair.splitting import WHOLE, split_edges
from warpvdb._repair.surface import (
    Surface,
    apex_of,
    changed,
    grain_at,
    head_of,
    is_collapsed,
    is_sliver,
    is_touched,
    keep_faces,
    tail_of,
)
from warpvdb._runtime.atomics import add_int32, exchange_int32, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, reinterpreted, zeros
from warpvdb._runtime.union_find import find_root, unite

wp.set_module_options(FORWARD_ONLY)

_MOST_ROUNDS = 8  # a point that is near several edges gets onto one more in each; a few places never come to rest
_NOBODY = wp.constant(0x7FFFFFFF)


@wp.kernel
def _name_places(first: int, words: wp.array2d[int], owners: wp.array[int], rows: wp.array2d[int]) -> None:
    """Writes the bits of one point's position, and its mesh."""
    point = first + wp.tid()
    for k in range(6):
        rows[point, k] = words[point, k]
    rows[point, 6] = owners[point]


def first_at_point(surface: Surface) -> wp.array:
    """For each point, the first of its mesh that equals it."""
    words = reinterpreted(surface.points, wp.int32).reshape((-1, 6))
    if surface.grains.size == 1:
        return first_equal_row(words)
    rows = empty((surface.points.size, 7), wp.int32, words.device)
    launch(_name_places, surface.points.size, words.device, words, surface.owners, rows, grain=1 << 15)
    return first_equal_row(rows)


@wp.kernel
def _join_short_edges(
    first: int, surface: Surface, grains: wp.float64, busy: wp.array[int], merged: wp.array[int]
) -> None:
    """Unites the ends of each short edge of one face, if it is touched. If `busy` has flags, its mesh needs one."""
    face = surface.faces[first + wp.tid()]
    if not is_touched(surface, face):
        return
    if busy.shape[0] > 0:
        if busy[surface.owners[face[0]]] == 0:
            return
    reach = grains * grain_at(surface, face[0])
    for k in range(3):
        if wp.length_sq(surface.points[face[(k + 1) % 3]] - surface.points[face[k]]) <= reach * reach:
            unite(merged, face[k], face[(k + 1) % 3])


@wp.kernel
def _merge_corners(
    first: int, surface: Surface, merged: wp.array[int], faces: wp.array[wp.vec3i], ascending: wp.array2d[int]
) -> None:
    """Moves one face's corners to the lowest points of their sets, which are the input's own where a set has one."""
    face = first + wp.tid()
    corners = wp.vec3i()
    for k in range(3):
        corners[k] = find_root(merged, surface.faces[face][k])
        if corners[k] != surface.faces[face][k]:
            surface.touched[corners[k]] = 1
    faces[face] = corners
    ascending[face, 0] = wp.min(corners)
    ascending[face, 1] = corners[0] ^ corners[1] ^ corners[2] ^ wp.min(corners) ^ wp.max(corners)
    ascending[face, 2] = wp.max(corners)


@wp.func
def _turn_of(face: wp.vec3i) -> int:
    """1 or -1, for the two ways round of the same three points."""
    return 2 * (int(face[0] < face[1]) + int(face[1] < face[2]) + int(face[2] < face[0])) - 3


@wp.kernel
def _sum_turns(
    first: int, faces: wp.array[wp.vec3i], firsts: wp.array[int], sums: wp.array[int], leaders: wp.array[int]
) -> None:
    """Adds one face to the sum of its copies, and bids to stand for those that run its way."""
    face = first + wp.tid()
    if not is_collapsed(faces[face]):
        turn = _turn_of(faces[face])
        add_int32(sums, firsts[face], turn)
        min_int32(leaders, 2 * firsts[face] + int(turn > 0), face)


@wp.kernel
def _count_copies(
    first: int, firsts: wp.array[int], sums: wp.array[int], leaders: wp.array[int], copies: wp.array[int]
) -> None:
    """Copies that run opposite ways cancel. One face stands for those that are left."""
    face = first + wp.tid()
    left = sums[firsts[face]]
    copies[face] = wp.where(leaders[2 * firsts[face] + int(left > 0)] == face, wp.abs(left), 0)


def _merged(surface: Surface, merged: wp.array, grains: float, busy: wp.array | None) -> Surface:
    """With short edges collapsed, and without the faces that then have no area or cancel each other."""
    device = merged.device
    count = surface.faces.size
    launch(_join_short_edges, count, device, surface, grains, busy, merged, grain=1 << 14)
    faces = empty(count, wp.vec3i, device)
    ascending = empty((count, 3), wp.int32, device)
    launch(_merge_corners, count, device, surface, merged, faces, ascending, grain=1 << 14)

    firsts = first_equal_row(ascending)
    sums = zeros(count, wp.int32, device)
    leaders = full(2 * count, _NOBODY, wp.int32, device)
    copies = empty(count + 1, wp.int32, device)
    launch(_sum_turns, count, device, faces, firsts, sums, leaders, grain=1 << 14)
    launch(_count_copies, count, device, firsts, sums, leaders, copies, grain=1 << 16)
    return keep_faces(changed(surface, faces=faces), copies)


@wp.func
def _long_edge(surface: Surface, face: int) -> int:
    best = int(0)
    longest = wp.float64(-1.0)
    for edge in range(3 * face, 3 * face + 3):
        length = wp.length_sq(surface.points[head_of(surface, edge)] - surface.points[tail_of(surface, edge)])
        if length > longest:
            best = edge
            longest = length
    return best


@wp.func
def ask_to_split(surface: Surface, edge: int, lists: wp.array[int], links: wp.array[int]) -> None:
    """Asks that all the faces on a half-edge's edge be split at its apex. The edge's lower end keeps the list."""
    links[edge] = exchange_int32(lists, wp.min(tail_of(surface, edge), head_of(surface, edge)), edge)


@wp.kernel
def _find_slivers(
    first: int, surface: Surface, grains: wp.float64, lists: wp.array[int], links: wp.array[int], busy: wp.array[int]
) -> None:
    """A face whose apex nearly lies on its long edge asks to have it there. The face itself then has no area left."""
    face = first + wp.tid()
    corners = surface.faces[face]
    if is_touched(surface, corners) and is_sliver(surface.points, corners, grains * grain_at(surface, corners[0])):
        ask_to_split(surface, _long_edge(surface, face), lists, links)
        busy[surface.owners[corners[0]]] = 1


@wp.kernel
def _choose_middles(
    first: int, surface: Surface, lists: wp.array[int], links: wp.array[int], middles: wp.array[int]
) -> None:
    """One half-edge takes the lowest of the points that were asked for on its edge."""
    edge = first + wp.tid()
    tail = tail_of(surface, edge)
    head = head_of(surface, edge)
    middle = int(_NOBODY)
    asker = int(lists[wp.min(tail, head)])
    while asker >= 0:
        if wp.max(tail_of(surface, asker), head_of(surface, asker)) == wp.max(tail, head):
            middle = wp.min(middle, apex_of(surface, asker))
        asker = links[asker]
    middles[edge] = wp.where(middle == _NOBODY, WHOLE, middle)
    if middle != _NOBODY:
        surface.touched[middle] = 1


def blank_requests(surface: Surface) -> tuple[wp.array, wp.array]:
    """The `lists` and `links` of `ask_to_split`."""
    device = surface.points.device
    return full(surface.points.size, -1, wp.int32, device), empty(3 * surface.faces.size, wp.int32, device)


def split_as_asked(surface: Surface, lists: wp.array, links: wp.array) -> Surface:
    """The same surface comes back if nothing was asked."""
    middles = empty(3 * surface.faces.size, wp.int32, links.device)
    launch(_choose_middles, middles.size, links.device, surface, lists, links, middles, grain=1 << 16)
    return split_edges(surface, middles)


def snapped(surface: Surface, grains: float) -> Surface:
    """Equal points become one. Around the touched points, so do those within so many grains, and slivers that thin go.

    A mesh rests from the first round in which it has no such sliver.
    """
    if not surface.faces.size:
        return surface
    merged = first_at_point(surface)
    busy = None
    for _ in range(_MOST_ROUNDS):
        surface = _merged(surface, merged, grains, busy)
        lists, links = blank_requests(surface)
        busy = zeros(surface.grains.size, wp.int32, merged.device)
        launch(_find_slivers, surface.faces.size, merged.device, surface, grains, lists, links, busy, grain=1 << 14)
        if not any(read(busy)):
            return surface
        surface = split_as_asked(surface, lists, links)
    return _merged(surface, merged, grains, busy)
