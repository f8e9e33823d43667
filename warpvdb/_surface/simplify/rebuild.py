"""Carries out the collapses that were not refused, into new arrays that keep the order of what remains."""

import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read
from warpvdb._runtime.ordering import prefix_sums, sort_buffers, sort_pairs
from warpvdb._surface.simplify.intake import blank_surface
from warpvdb._surface.simplify.proposals import strike_choice
from warpvdb._surface.simplify.quadrics import about, added
from warpvdb._surface.simplify.seams import joined_wedge
from warpvdb._surface.simplify.surface import (
    BLOCKED,
    CROSSES,
    NOT_NEEDED,
    THOROUGH,
    UNSOUND,
    Collapses,
    Surface,
    faces_on_edge,
    mover_of,
    point_at,
    triple_at,
    valence,
)

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _settle(first: int, surface: Surface, collapses: Collapses) -> None:
    if first + wp.tid() < collapses.counts[0]:
        owner = collapses.winners[first + wp.tid()]
        if collapses.refused[owner] == 0:
            add_int32(collapses.counts, 1, 1)
            add_int32(collapses.counts, 2, faces_on_edge(surface, owner, collapses.partners[owner]))
        elif collapses.refused[owner] != UNSOUND:
            strike_choice(surface, owner)
            if collapses.refused[owner] == CROSSES:
                surface.flags[owner] = surface.flags[owner] | BLOCKED


def settle(surface: Surface, collapses: Collapses, threads: int) -> list[int]:
    """Strikes the options that were refused. Returns the three counts."""
    launch(_settle, threads, surface.points.device, surface, collapses)
    return read(collapses.counts)


@wp.kernel
def _rank_winners(
    first: int, surface: Surface, collapses: Collapses, keys: wp.array[wp.int64], owners: wp.array[int]
) -> None:
    i = first + wp.tid()
    owner = collapses.winners[i]
    cost = wp.where(collapses.refused[owner] == 0, surface.choices[owner] >> wp.int64(32), wp.int64(0x7FFFFFFF))
    keys[i] = cost << wp.int64(32) | wp.int64(owner)
    owners[i] = owner


@wp.kernel
def _refuse_from(first: int, owners: wp.array[int], start: int, surface: Surface, collapses: Collapses) -> None:
    """Refuses one of the dearer winners."""
    owner = owners[start + first + wp.tid()]
    if collapses.refused[owner] == 0:
        collapses.refused[owner] = NOT_NEEDED
        add_int32(collapses.counts, 1, -1)
        add_int32(collapses.counts, 2, -faces_on_edge(surface, owner, collapses.partners[owner]))


def keep_cheapest(surface: Surface, collapses: Collapses, winners: int, wanted: int) -> list[int]:
    """Returns the three counts."""
    device = surface.points.device
    keys, owners = sort_buffers(winners, device)
    launch(_rank_winners, winners, device, surface, collapses, keys, owners)
    sort_pairs(keys, owners, winners, 63)
    launch(_refuse_from, winners - wanted, device, owners, wanted, surface, collapses)
    return read(collapses.counts)


@wp.kernel
def _count_all(first: int, surface: Surface, places: wp.array[int], joined: wp.array[int]) -> None:
    """`places` has three runs, which one prefix sum serves: for the vertices, their rings' entries, and the faces."""
    i, vertices = first + wp.tid(), surface.points.shape[0]
    if i < vertices:
        places[i] = 1
        places[vertices + i] = valence(surface, i)
        joined[i] = -1
    if i < surface.faces.shape[0]:
        places[2 * vertices + i] = 1


@wp.kernel
def _count_losses(
    first: int, surface: Surface, collapses: Collapses, places: wp.array[int], joined: wp.array[int]
) -> None:
    """`joined` gets the owner at both ends of each edge that collapses."""
    owner, vertices = collapses.winners[first + wp.tid()], surface.points.shape[0]
    if collapses.refused[owner] != 0:
        return
    partner = collapses.partners[owner]
    joined[owner] = owner
    joined[partner] = owner
    places[owner] = 0
    places[vertices + owner] = 0
    places[vertices + partner] += valence(surface, owner) - 2 * faces_on_edge(surface, owner, partner)
    for i in range(surface.starts[owner], surface.starts[owner + 1]):
        entry = triple_at(surface.rings, i)
        if entry[0] == partner or entry[1] == partner:
            places[2 * vertices + entry[2]] = 0
            add_int32(places, vertices + entry[0] + entry[1] - partner, -1)


@wp.kernel
def _rename(
    first: int, collapses: Collapses, places: wp.array[int], joined: wp.array[int], names: wp.array[int]
) -> None:
    """Twice the new number, plus one at the ends of an edge that collapses."""
    vertex = first + wp.tid()
    if joined[vertex] < 0:
        names[vertex] = 2 * places[vertex]
    else:
        names[vertex] = 2 * places[collapses.partners[joined[vertex]]] + 1


@wp.kernel
def _pack_vertices(
    first: int,
    old: Surface,
    collapses: Collapses,
    places: wp.array[int],
    joined: wp.array[int],
    names: wp.array[int],
    packed: Surface,
) -> None:
    vertex, vertices = first + wp.tid(), old.points.shape[0]
    owner, name = at(joined, vertex), at(names, vertex) >> 1
    if vertex == 0:
        packed.starts[packed.points.shape[0]] = packed.rings.shape[0]
    if owner == vertex:
        return
    end, changed, first_face = at(places, vertices + vertex) - packed.points.shape[0], int(0), at(places, 2 * vertices)
    packed.starts[name] = end
    for side in range(1 + int(owner >= 0)):
        hub = wp.where(side == 0, vertex, owner)
        for i in range(at(old.starts, hub), at(old.starts, hub + 1)):
            entry = triple_at(old.rings, i)
            second, third = at(names, entry[0]), at(names, entry[1])
            changed |= second | third
            if second != third and second >> 1 != name and third >> 1 != name:
                packed.rings[end] = wp.vec3i(second >> 1, third >> 1, at(places, 2 * vertices + entry[2]) - first_face)
                end += 1
    if owner >= 0:
        target = point_at(collapses.targets, owner)
        own = about(old.quadrics[vertex], target - point_at(old.points, vertex))
        packed.points[name] = target
        packed.quadrics[name] = added(own, about(old.quadrics[owner], target - point_at(old.points, owner)))
        packed.flags[name] = (old.flags[vertex] | old.flags[owner]) & ~THOROUGH
        return
    packed.points[name] = point_at(old.points, vertex)
    packed.quadrics[name] = old.quadrics[vertex]
    packed.flags[name] = old.flags[vertex]
    if (changed & 1) == 0:
        packed.choices[name] = old.choices[vertex]
        packed.failed[name] = old.failed[vertex]


@wp.kernel
def _pack_faces(
    first: int,
    old: Surface,
    collapses: Collapses,
    places: wp.array[int],
    joined: wp.array[int],
    names: wp.array[int],
    packed: Surface,
) -> None:
    index, run = first + wp.tid(), 2 * old.points.shape[0]
    face, place = triple_at(old.faces, index), at(places, run + index) - at(places, run)
    a, b, c = at(names, face[0]), at(names, face[1]), at(names, face[2])
    if a == b or b == c or c == a:
        return
    packed.faces[place] = wp.vec3i(a >> 1, b >> 1, c >> 1)
    if packed.wedges.shape[0] > 0:
        wedges = old.wedges[index]
        for k in range(3):
            if joined[face[k]] == face[k]:
                wedges[k] = joined_wedge(old, face[k], collapses.partners[face[k]], wedges[k])
        packed.wedges[place] = wedges
    if packed.drift.shape[0] > 0:
        packed.drift[place] = old.drift[index]
        mover = mover_of(collapses, face)
        if mover >= 0:
            if collapses.refused[mover] == 0:
                packed.drift[place] = collapses.drift[mover]


def rebuild(surface: Surface, collapses: Collapses, winners: int, accepted: int, lost_faces: int) -> Surface:
    vertices, faces, device = surface.points.size, surface.faces.size, surface.points.device
    places = empty(2 * vertices + faces, wp.int32, device)
    joined, names = empty(vertices, wp.int32, device), empty(vertices, wp.int32, device)
    launch(_count_all, max(vertices, faces), device, surface, places, joined, grain=1 << 15)
    launch(_count_losses, winners, device, surface, collapses, places, joined, grain=2048)
    prefix_sums(places, places.size)
    launch(_rename, vertices, device, collapses, places, joined, names, grain=1 << 15)
    packed = blank_surface(surface, vertices - accepted, faces - lost_faces, device)
    launch(_pack_vertices, vertices, device, surface, collapses, places, joined, names, packed, grain=2048)
    launch(_pack_faces, faces, device, surface, collapses, places, joined, names, packed)
    return packed
