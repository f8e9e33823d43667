"""A dense, sound surface without most of its vertices, still sound and of the same volume.

Removals are not tested for crossings one by one. Where the result has any, vertices are put back. A vertex can come
back once the neighbours that it had when it went are there (De Floriani, Magillo and Puppo 1997).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TypeAlias

import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, point_at, triple_at
from warpvdb._bvh.wide_tree import blank_tree
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int64, exchange_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._surface.batches import in_batches
from warpvdb._surface.crossings import blame, fit_tree, new_check
from warpvdb._surface.simplify.intake import join_scaled, scale_of
from warpvdb._surface.simplify.removal import LOSSLESS, MOST_SPOKES, Removals, is_worth_thinning, remove_vertices
from warpvdb._surface.simplify.surface import LEAST_GAP

wp.set_module_options(FORWARD_ONLY)

_MOST_TURNS = wp.constant(192)  # more than the removals of any mesh take

_FEWEST_FACES = 1000  # for a smaller budget, the distances allowed would be those of whole walls
_SPARING_ATTEMPTS = wp.constant(2)
_ONE = wp.constant(wp.float64(2.0**56))  # sums are whole numbers, so their order does not matter
_STEEPEST = wp.constant(wp.float64(0.1))  # of a step squared, over the area at its vertex; a longer would be a spike
# A kept vertex's sums, after the three of its faces' normals.
_AREA = wp.constant(3)
_OWED = wp.constant(4)
_SUMS = wp.constant(5)

_Path: TypeAlias = wp.types.vector(_MOST_TURNS, wp.int32)  # type: ignore[valid-type]


@wp.struct
class _Cut:
    """Which of the vertices that were removed are back, and the surface that this gives."""

    removals: Removals
    restored: wp.array[int]
    heirs: wp.array[int]  # the vertex that stands for each
    places: wp.array[int]  # of the vertices and then the faces, which one prefix sum serves


@wp.kernel
def _find_heirs(first: int, cut: _Cut) -> None:
    """A thread follows one vertex to one that is there."""
    vertex = first + wp.tid()
    heir = int(vertex)
    while at(cut.removals.targets, heir) != 0 and at(cut.restored, heir) == 0:
        heir = at(cut.removals.targets, heir) - 1
    cut.heirs[vertex] = heir
    cut.places[vertex] = int(heir == vertex)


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


@wp.func
def _normal(corners: wp.mat33d) -> wp.vec3d:
    return wp.cross(corners[1] - corners[0], corners[2] - corners[0])


@wp.kernel
def _pack(
    first: int, dense: JoinedView, cut: _Cut, thin: JoinedView, changed: wp.array[int], sums: wp.array[wp.int64]
) -> None:
    """A thread copies one vertex and one face, if they are kept. It sums the volume that the face has swept."""
    i = first + wp.tid()
    vertices = dense.points.shape[0]
    if i < vertices:
        if at(cut.heirs, i) == i:
            thin.points[cut.places[i]] = dense.points[i]
    if i >= dense.faces.shape[0]:
        return
    face = triple_at(dense.faces, i)
    own = _heirs_of(cut, face)
    packed = wp.vec3i(at(cut.places, own[0]), at(cut.places, own[1]), at(cut.places, own[2]))
    before = wp.mat33d()
    after = wp.mat33d()
    for k in range(3):
        before[k] = point_at(dense.points, face[k])
        after[k] = point_at(dense.points, own[k])
    normal = _normal(after)
    swept = (_normal(before) + _normal(before + after) + normal) / wp.float64(6.0)  # its mean, by Simpson's rule
    is_kept = at(cut.places, vertices + i + 1) > at(cut.places, vertices + i)
    if is_kept:
        thin.faces[cut.places[vertices + i] - thin.points.shape[0]] = packed
    for k in range(3):
        if own[k] != face[k]:
            changed[packed[k]] = 1
            owed = wp.int64(wp.dot(before[k] - after[k], swept) * _ONE)
            if owed != wp.int64(0):
                add_int64(sums, _SUMS * packed[k] + _OWED, owed)
        if is_kept:
            add_int64(sums, _SUMS * packed[k] + _AREA, wp.int64(wp.length(normal) * _ONE))
            for axis in range(3):
                add_int64(sums, _SUMS * packed[k] + axis, wp.int64(normal[axis] * _ONE))


@wp.kernel
def _repay(first: int, thin: JoinedView, sums: wp.array[wp.int64]) -> None:
    """A thread moves one vertex by the volume that it owes. At a rim that would take a long step, so it pays less."""
    vertex = first + wp.tid()
    row = _SUMS * vertex
    rise = wp.vec3d(wp.vec3l(sums[row], sums[row + 1], sums[row + 2]))
    least = wp.float64(sums[row + _AREA]) * wp.float64(0.5)
    step = rise * (wp.float64(sums[row + _OWED]) / wp.max(wp.length_sq(rise), least * least))
    if wp.length(step) > wp.float64(0.1 * LOSSLESS) and wp.length_sq(step) * _ONE < _STEEPEST * least:
        point = thin.points[vertex] + step
        thin.points[vertex] = wp.where(thin.narrow, wp.vec3d(wp.vec3(point)), point)


@wp.func
def _bring_back(cut: _Cut, vertex: int) -> bool:
    """Whether this thread is the one that does it."""
    if at(cut.removals.targets, vertex) == 0 or at(cut.restored, vertex) != 0:
        return False
    return exchange_int32(cut.restored, vertex, 1) == 0


@wp.kernel
def _restore(first: int, cut: _Cut, blamed: wp.array[int], attempt: int, last: wp.array[int]) -> None:
    """A thread brings one vertex back if its heir is blamed, and with it those that it needs, depth first."""
    vertex = first + wp.tid()
    if at(blamed, at(cut.places, at(cut.heirs, vertex))) == 0:
        return
    is_direct = at(cut.removals.targets, vertex) - 1 == at(cut.heirs, vertex)  # at first these may be enough
    if not (is_direct or attempt > _SPARING_ATTEMPTS) or not _bring_back(cut, vertex):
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
            if _bring_back(cut, neighbor):
                needed = neighbor
                break
        path[depth] = needed
        depth += wp.where(needed < 0, -1, 1)


def _surface_of(dense: Joined, cut: _Cut) -> tuple[Joined, wp.array]:
    """And 1 for each of its vertices that stands for others."""
    device = dense.device
    starts = empty(2 * len(dense.face_starts), wp.int32, device)
    launch(_find_heirs, dense.points.size, device, cut)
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
    changed = zeros(found[-2], wp.int32, device)
    sums = zeros(_SUMS * found[-2], wp.int64, device)
    launch(
        _pack, max(dense.points.size, dense.faces.size), device, dense.view, cut, thin.view, changed, sums, grain=4096
    )
    launch(_repay, found[-2], device, thin.view, sums)
    return thin, changed


def _thinned(dense: Joined, max_faces: int) -> Joined:
    device = dense.device
    vertices = dense.points.size
    cut = make(
        _Cut,
        removals=remove_vertices(dense, max_faces),
        restored=zeros(vertices, wp.int32, device),
        heirs=empty(vertices, wp.int32, device),
        places=empty(vertices + dense.faces.size + 1, wp.int32, device),
    )
    last = zeros(1, wp.int32, device)
    for attempt in count(1):
        thin, changed = _surface_of(dense, cut)
        tree = blank_tree(thin.faces.size, device)
        check = new_check(thin, tree, changed, LEAST_GAP)
        fit_tree(tree, thin, thin.points)
        blame(thin, check, 1)
        launch(_restore, vertices, device, cut, check.blamed, attempt, last, grain=1 << 14)
        if read(last)[0] < attempt:
            break
    return thin


def thinned(meshes: Sequence[TriangleMesh], max_faces: int) -> list[TriangleMesh]:
    """Closed surfaces with a few times so many faces, as far as that costs little. Each gets what it would alone."""
    max_faces = max(max_faces, _FEWEST_FACES)
    made = {mesh: mesh for mesh in meshes}
    dense = [mesh for mesh in meshes if is_worth_thinning(mesh.num_faces, max_faces)]
    for batch in in_batches(dense, lambda mesh: mesh.num_faces, meshes[0].device) if dense else ():
        joined, _ = join_scaled(batch, [scale_of(mesh.bounds) for mesh in batch])
        made.update(zip(batch, _thinned(joined, max_faces).meshes(), strict=True))
    return [made[mesh] for mesh in meshes]
