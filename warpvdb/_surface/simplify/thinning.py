"""A dense, sound surface without most of its vertices, and still sound.

Removals are not tested for crossings one by one. Where the result has any, vertices are put back. A vertex can come
back once the neighbours that it had when it went are there (De Floriani, Magillo and Puppo 1997).
"""

from dataclasses import replace
from itertools import count
from typing import TypeAlias

import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, triple_at
from warpvdb._bvh.wide_tree import blank_tree
from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._surface.crossings import blame, fit_tree
from warpvdb._surface.simplify.removal import MOST_SPOKES, Removals, remove_vertices
from warpvdb._surface.simplify.surface import LEAST_GAP

wp.set_module_options(FORWARD_ONLY)

_MOST_TURNS = wp.constant(192)  # more than the removals of any mesh take

_Path: TypeAlias = wp.types.vector(_MOST_TURNS, wp.int32)  # type: ignore[valid-type]


@wp.struct
class _Cut:
    """Which of the vertices that were removed are back, and the surface that this gives."""

    removals: Removals
    restored: wp.array[int]  # the attempt for which a vertex came back, or 0
    heirs: wp.array[int]  # the vertex that stands for each
    changed: wp.array[int]  # the last attempt for which a vertex's faces changed
    places: wp.array[int]  # of the vertices and then the faces, which one prefix sum serves


@wp.kernel
def _find_heirs(first: int, cut: _Cut, attempt: int) -> None:
    """A thread follows one vertex to one that is there."""
    vertex = first + wp.tid()
    heir = int(vertex)
    while at(cut.removals.targets, heir) != 0 and at(cut.restored, heir) == 0:
        heir = at(cut.removals.targets, heir) - 1
    cut.heirs[vertex] = heir
    cut.places[vertex] = int(heir == vertex)
    if at(cut.restored, vertex) == attempt or (attempt == 1 and heir != vertex):
        cut.changed[heir] = attempt


@wp.func
def _heirs_of(cut: _Cut, face: wp.vec3i) -> wp.vec3i:
    return wp.vec3i(at(cut.heirs, face[0]), at(cut.heirs, face[1]), at(cut.heirs, face[2]))


@wp.kernel
def _flag_faces(first: int, dense: JoinedView, cut: _Cut) -> None:
    """A thread flags one face if it still has three corners."""
    face = first + wp.tid()
    own = _heirs_of(cut, triple_at(dense.faces, face))
    cut.places[dense.points.shape[0] + face] = int(own[0] != own[1] and own[1] != own[2] and own[2] != own[0])


@wp.kernel
def _fetch_starts(first: int, dense: JoinedView, places: wp.array[int], starts: wp.array[int]) -> None:
    """A thread fetches where one mesh's vertices and faces will start."""
    mesh = first + wp.tid()
    vertices = dense.points.shape[0]
    starts[2 * mesh] = places[dense.vertex_starts[mesh]]
    starts[2 * mesh + 1] = places[vertices + dense.face_starts[mesh]] - places[vertices]


@wp.kernel
def _pack(first: int, dense: JoinedView, cut: _Cut, thin: JoinedView, changed: wp.array[int]) -> None:
    """A thread copies one vertex and one face, if they are kept."""
    i = first + wp.tid()
    vertices = dense.points.shape[0]
    if i < vertices:
        if at(cut.heirs, i) == i:
            thin.points[cut.places[i]] = dense.points[i]
            changed[cut.places[i]] = cut.changed[i]
    if i < dense.faces.shape[0]:
        if at(cut.places, vertices + i + 1) > at(cut.places, vertices + i):
            own = _heirs_of(cut, triple_at(dense.faces, i))
            packed = wp.vec3i(cut.places[own[0]], cut.places[own[1]], cut.places[own[2]])
            thin.faces[cut.places[vertices + i] - thin.points.shape[0]] = packed


@wp.func
def _bring_back(cut: _Cut, vertex: int, attempt: int) -> bool:
    """Whether this thread is the one that does it."""
    if at(cut.removals.targets, vertex) == 0 or at(cut.restored, vertex) != 0:
        return False
    return exchange_int32(cut.restored, vertex, attempt) == 0


@wp.kernel
def _restore(first: int, cut: _Cut, blamed: wp.array[int], attempt: int, last: wp.array[int]) -> None:
    """A thread brings one vertex back if its heir is blamed, and with it those that it needs, depth first."""
    vertex = first + wp.tid()
    if at(blamed, at(cut.places, at(cut.heirs, vertex))) == 0 or not _bring_back(cut, vertex, attempt):
        return
    last[0] = attempt
    path = _Path()
    path[0] = vertex
    depth = int(1)
    while depth > 0:
        needed = int(-1)
        for k in range(MOST_SPOKES):
            neighbor = cut.removals.rings[path[depth - 1], k]
            if neighbor < 0:
                break
            if _bring_back(cut, neighbor, attempt):
                needed = neighbor
                break
        path[depth] = needed
        depth += wp.where(needed < 0, -1, 1)


def _surface_of(dense: Joined, cut: _Cut, attempt: int) -> tuple[Joined, wp.array]:
    """And `changed` for its vertices."""
    device = dense.device
    starts = empty(2 * len(dense.face_starts), wp.int32, device)
    launch(_find_heirs, dense.points.size, device, cut, attempt)
    launch(_flag_faces, dense.faces.size, device, dense.view, cut, grain=1 << 15)
    prefix_sums(cut.places, cut.places.size)
    launch(_fetch_starts, len(dense.face_starts), device, dense.view, cut.places, starts)
    found = read(starts)
    thin = replace(
        dense,
        points=empty(found[-2], wp.vec3d, device),
        faces=empty(found[-1], wp.vec3i, device),
        vertex_starts=found[::2],
        face_starts=found[1::2],
    )
    changed = empty(found[-2], wp.int32, device)
    launch(_pack, max(dense.points.size, dense.faces.size), device, dense.view, cut, thin.view, changed, grain=1 << 15)
    return thin, changed


def thinned(dense: Joined, max_faces: int) -> Joined:
    """Closed surfaces whose longest sides are about 1, with a few times so many faces, where that costs little."""
    device = dense.device
    vertices = dense.points.size
    cut = make(
        _Cut,
        removals=remove_vertices(dense, max_faces),
        restored=zeros(vertices, wp.int32, device),
        heirs=empty(vertices, wp.int32, device),
        changed=zeros(vertices, wp.int32, device),
        places=empty(vertices + dense.faces.size + 1, wp.int32, device),
    )
    last = zeros(1, wp.int32, device)
    for attempt in count(1):
        thin, changed = _surface_of(dense, cut, attempt)
        tree = blank_tree(thin.faces.size, device)
        blamed = zeros(thin.points.size, wp.int32, device)
        fit_tree(tree, thin, thin.points)
        blame(thin, tree, changed, attempt, LEAST_GAP, blamed, has_new_edges=True)
        launch(_restore, vertices, device, cut, blamed, attempt + 1, last, grain=1 << 14)
        if DEBUG:
            print("   thin", dense.faces.size, thin.faces.size, blamed.numpy().sum())
        if read(last)[0] <= attempt:
            break
    return thin


import os

DEBUG = os.environ.get("DEBUG")
