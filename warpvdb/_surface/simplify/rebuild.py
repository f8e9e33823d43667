"""Carries out the collapses that were not refused, into new arrays that keep the order of what remains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload_int32
from warpvdb._runtime.ordering import prefix_sums, sort_buffers, sort_pairs
from warpvdb._surface.simplify.intake import blank_surface
from warpvdb._surface.simplify.proposals import strike_choice, strike_like_choices
from warpvdb._surface.simplify.quadrics import about, added
from warpvdb._surface.simplify.rules import Rules
from warpvdb._surface.simplify.seams import joined_wedge
from warpvdb._surface.simplify.surface import (
    ACCEPTED,
    BLOCKED,
    CROSSES,
    LOST,
    NOT_NEEDED,
    STALE,
    THOROUGH,
    UNSOUND,
    WON,
    Collapses,
    Surface,
    faces_on_edge,
    mesh_of,
    mover_of,
    tally,
    valence,
)

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _settle(first: int, surface: Surface, rules: wp.array[Rules], collapses: Collapses) -> None:
    """A thread counts one winner, or strikes its choice."""
    if first + wp.tid() >= collapses.counts[0]:
        return
    owner = collapses.winners[first + wp.tid()]
    mesh = mesh_of(surface, owner)
    tally(collapses, mesh, WON, 1)
    if collapses.refused[owner] == 0:
        tally(collapses, mesh, ACCEPTED, 1)
        tally(collapses, mesh, LOST, faces_on_edge(surface, owner, collapses.partners[owner]))
    elif collapses.refused[owner] != UNSOUND:
        if collapses.refused[owner] == CROSSES and rules[mesh].is_hasty and (surface.flags[owner] & BLOCKED) != 0:
            strike_like_choices(surface, owner)
        strike_choice(surface, owner)
        if collapses.refused[owner] == CROSSES:
            surface.flags[owner] = surface.flags[owner] | BLOCKED


class Counts(NamedTuple):
    """One mesh's, in a round."""

    won: int
    accepted: int
    lost: int


def _counts_of(collapses: Collapses) -> list[Counts]:
    found = read(collapses.counts, 1)
    return list(map(Counts, found[WON::3], found[ACCEPTED::3], found[LOST::3]))


def settle(surface: Surface, rules: wp.array, collapses: Collapses, threads: int) -> list[Counts]:
    """Strikes the options that were refused."""
    launch(_settle, threads, surface.points.device, surface, rules, collapses)
    return _counts_of(collapses)


@wp.func
def _is_accepted(collapses: Collapses, vertex: int) -> bool:
    return collapses.movers[vertex] == vertex and collapses.refused[vertex] == 0


@wp.kernel
def _rank_winners(
    first: int, surface: Surface, collapses: Collapses, keys: wp.array[wp.int64], owners: wp.array[int]
) -> None:
    """A thread gives one vertex its key: its mesh, and then its cost if it has won."""
    vertex = first + wp.tid()
    cost = wp.where(_is_accepted(collapses, vertex), surface.choices[vertex] >> wp.int64(32), wp.int64(0x7FFFFFFF))
    keys[vertex] = wp.int64(mesh_of(surface, vertex)) << wp.int64(31) | cost
    owners[vertex] = vertex


@wp.kernel
def _refuse_dearest(
    first: int, owners: wp.array[int], wanted: wp.array[int], surface: Surface, collapses: Collapses
) -> None:
    """A thread refuses one winner if its mesh has enough that are cheaper."""
    owner = owners[first + wp.tid()]
    mesh = mesh_of(surface, owner)
    if first + wp.tid() - surface.vertex_starts[mesh] >= wanted[mesh] and _is_accepted(collapses, owner):
        collapses.refused[owner] = NOT_NEEDED
        tally(collapses, mesh, ACCEPTED, -1)
        tally(collapses, mesh, LOST, -faces_on_edge(surface, owner, collapses.partners[owner]))


def keep_cheapest(surface: Surface, collapses: Collapses, wanted: Sequence[int]) -> list[Counts]:
    """So many collapses of each mesh."""
    device = surface.points.device
    count = surface.points.size
    keys, owners = sort_buffers(count, device)
    launch(_rank_winners, count, device, surface, collapses, keys, owners)
    sort_pairs(keys, owners, count, 31 + (len(wanted) - 1).bit_length())
    launch(_refuse_dearest, count, device, owners, upload_int32(np.array(wanted), device), surface, collapses)
    return _counts_of(collapses)


@wp.kernel
def _count_all(first: int, surface: Surface, places: wp.array[int], joined: wp.array[int]) -> None:
    """`places` has three runs, which one prefix sum serves: for the vertices, their rings' entries, and the faces."""
    i = first + wp.tid()
    vertices = surface.points.shape[0]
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
    owner = collapses.winners[first + wp.tid()]
    vertices = surface.points.shape[0]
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
    first: int,
    old: Surface,
    collapses: Collapses,
    places: wp.array[int],
    joined: wp.array[int],
    names: wp.array[int],
    packed: Surface,
) -> None:
    """A thread names one vertex: twice its new number, plus one at the ends of an edge that collapses."""
    vertex = first + wp.tid()
    if vertex < old.members.shape[0]:
        run = 2 * old.points.shape[0]
        packed.vertex_starts[vertex + 1] = places[old.vertex_starts[vertex + 1]]
        packed.face_starts[vertex + 1] = places[run + old.face_starts[vertex + 1]] - places[run]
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
    vertex = first + wp.tid()
    vertices = old.points.shape[0]
    owner = at(joined, vertex)
    name = at(names, vertex) >> 1
    if vertex == 0:
        packed.starts[packed.points.shape[0]] = packed.rings.shape[0]
    if owner == vertex:
        return
    end = at(places, vertices + vertex) - packed.points.shape[0]
    changed = int(0)
    first_face = at(places, 2 * vertices)
    packed.starts[name] = end
    packed.choices[name] = STALE
    packed.failed[name] = wp.uint64(0)
    for side in range(1 + int(owner >= 0)):
        hub = wp.where(side == 0, vertex, owner)
        for i in range(at(old.starts, hub), at(old.starts, hub + 1)):
            entry = triple_at(old.rings, i)
            second = at(names, entry[0])
            third = at(names, entry[1])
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
    index = first + wp.tid()
    run = 2 * old.points.shape[0]
    face = triple_at(old.faces, index)
    place = at(places, run + index) - at(places, run)
    a = at(names, face[0])
    b = at(names, face[1])
    c = at(names, face[2])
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


def rebuild(surface: Surface, collapses: Collapses, total: Counts) -> Surface:
    vertices = surface.points.size
    faces = surface.faces.size
    device = surface.points.device
    places = empty(2 * vertices + faces + 1, wp.int32, device)
    joined = empty(vertices, wp.int32, device)
    names = empty(vertices, wp.int32, device)
    packed = blank_surface(surface, vertices - total.accepted, faces - total.lost)
    launch(_count_all, max(vertices, faces), device, surface, places, joined, grain=1 << 15)
    launch(_count_losses, total.won, device, surface, collapses, places, joined, grain=2048)
    prefix_sums(places, places.size)
    launch(_rename, vertices, device, surface, collapses, places, joined, names, packed, grain=1 << 15)
    launch(_pack_vertices, vertices, device, surface, collapses, places, joined, names, packed, grain=2048)
    launch(_pack_faces, faces, device, surface, collapses, places, joined, names, packed)
    return packed
