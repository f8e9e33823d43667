"""A batch of meshes as one `Surface`: the way in and out, and choosing and joining by mesh.

Every step keeps the order of a mesh's own points and faces, and compares their numbers only with each other. So a mesh
gets in a batch exactly what it gets alone.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._mesh.addresses import face_at, vertex_at
from warpvdb._mesh.reals import Reals, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.surface import (
    FILLING,
    GIVEN,
    KINDS,
    Space,
    Surface,
    changed,
    kind_of,
    mesh_of,
    origin_of,
    rounded,
    with_room_for_faces,
    with_room_for_points,
)
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined, part, read, read_array, reinterpreted, upload, upload_int32, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import first_above, first_not_below
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

# The columns of a table with a row for each mesh.
_VERTICES, _IS_WIDE, _FACES, _FIRST_VERTEX, _FIRST_FACE = map(wp.constant, range(5))


@wp.func
def _first_vertex(sources: wp.array2d[wp.int64], mesh: int) -> int:
    return int(sources[mesh, _FIRST_VERTEX])


@wp.func
def _first_face(sources: wp.array2d[wp.int64], mesh: int) -> int:
    return int(sources[mesh, _FIRST_FACE])


@wp.kernel
def _take_meshes(
    first: int, sources: wp.array2d[wp.int64], scales: wp.array[wp.float64], kind: int, surface: Surface
) -> None:
    """Copies the vertex and the face of one number."""
    i = first + wp.tid()
    if i < surface.points.shape[0]:
        owner = first_above(sources, _first_vertex, 1, sources.shape[0], i) - 1
        is_wide = sources[owner, _IS_WIDE] != wp.int64(0)
        vertex = vertex_at(wp.uint64(sources[owner, _VERTICES]), is_wide, i - _first_vertex(sources, owner))
        surface.points[i] = rounded(surface, vertex * scales[owner])
        surface.touched[i] = 0
        surface.owners[i] = owner
    if i < surface.faces.shape[0]:
        mesh = first_above(sources, _first_face, 1, sources.shape[0], i) - 1
        face = face_at(wp.uint64(sources[mesh, _FACES]), i - _first_face(sources, mesh))
        surface.faces[i] = face + wp.vec3i(_first_vertex(sources, mesh))
        surface.origins[i] = origin_of(i, kind)


def from_meshes(meshes: Sequence[TriangleMesh], space: Space, kind: int = GIVEN) -> Surface:
    """Their vertices and faces, in their order. It is the caller who knows whether they have a boundary."""
    device = space.device
    vertex_starts = list(accumulate((mesh.num_vertices for mesh in meshes), initial=0))
    face_starts = list(accumulate((mesh.num_faces for mesh in meshes), initial=0))
    rows = [
        (mesh.vertices.ptr or 0, mesh.vertices.dtype is wp.float64, mesh.faces.ptr or 0, first_vertex, first_face)
        for mesh, first_vertex, first_face in zip(meshes, vertex_starts, face_starts, strict=False)
    ]
    blank = make(Surface, grains=space.grains_on_device, narrow=space.narrow)
    surface = with_room_for_faces(with_room_for_points(blank, vertex_starts[-1]), face_starts[-1])
    sources = upload(np.array(rows, np.int64), wp.int64, device)
    count = max(vertex_starts[-1], face_starts[-1])
    launch(_take_meshes, count, device, sources, space.scales_on_device, kind, surface, grain=1 << 15)
    return surface


@wp.kernel
def _count_faces(first: int, surface: Surface, counts: wp.array[int]) -> None:
    """If one face begins or ends a run of one mesh's faces, it adds its share of that run's length."""
    face = first + wp.tid()
    last = surface.faces.shape[0] - 1
    mesh = mesh_of(surface, face)
    if face > 0 and mesh_of(surface, wp.max(face - 1, 0)) != mesh:
        add_int32(counts, mesh, -face)
    if face == last or mesh_of(surface, wp.min(face + 1, last)) != mesh:
        add_int32(counts, mesh, face + 1)


def faces_in_each(surface: Surface) -> np.ndarray:
    if surface.grains.size == 1:
        return np.array([surface.faces.size])
    counts = zeros(surface.grains.size, wp.int32, surface.grains.device)
    launch(_count_faces, surface.faces.size, counts.device, surface, counts, grain=1 << 15)
    return read_array(counts)


@wp.kernel
def _find_present(first: int, surface: Surface, kept: wp.array[int], split: int, present: wp.array[int]) -> None:
    """Notes that one face's mesh uses points before `split`, or points from there on."""
    face = first + wp.tid()
    mesh = mesh_of(surface, face)
    present[2 * mesh + int(surface.faces[face][0] >= split)] = kept[mesh]


@wp.kernel
def _key_rows(
    first: int, surface: Surface, split: int, present: wp.array[int], keys: wp.array[wp.int64], order: wp.array[int]
) -> None:
    """Keys one point or face so that the points come by mesh, then the faces by mesh, and then all that goes."""
    i = first + wp.tid()
    meshes = surface.grains.shape[0]
    face = i - surface.points.shape[0]
    point = int(i)
    if face >= 0:
        point = surface.faces[face][0]
    mesh = surface.owners[point]
    stays = present[2 * mesh + int(point >= split)] != 0
    keys[i] = wp.int64(wp.where(stays, wp.where(face >= 0, meshes + mesh, mesh), 2 * meshes))
    order[i] = i


@wp.kernel
def _find_places(
    first: int, keys: wp.array[wp.int64], order: wp.array[int], places: wp.array[int], starts: wp.array[int]
) -> None:
    """Notes where one row went, and finds where one key starts."""
    i = first + wp.tid()
    if i < places.shape[0]:
        places[order[i]] = i
    if i < starts.shape[0]:
        starts[i] = first_not_below(keys, 0, places.shape[0], wp.int64(i))


@wp.kernel
def _move_rows(first: int, surface: Surface, order: wp.array[int], places: wp.array[int], moved: Surface) -> None:
    """Fetches one point or face."""
    i = first + wp.tid()
    face = i - moved.points.shape[0]
    if face < 0:
        moved.points[i] = surface.points[order[i]]
        moved.touched[i] = surface.touched[order[i]]
        moved.owners[i] = surface.owners[order[i]]
    else:
        old = order[i] - surface.points.shape[0]
        corners = surface.faces[old]
        moved.faces[face] = wp.vec3i(places[corners[0]], places[corners[1]], places[corners[2]])
        moved.origins[face] = surface.origins[old]


class _Grouped(NamedTuple):
    surface: Surface
    point_starts: list[int]
    face_starts: list[int]


def _grouped(surface: Surface, kept: np.ndarray | None = None, split: int = 0) -> _Grouped:
    """A mesh loses its points on either side of `split` if it has no face there, as it does alone in `together`."""
    device = surface.grains.device
    meshes = surface.grains.size
    kept = np.ones(meshes, bool) if kept is None else kept
    if not kept.any() or not surface.faces.size:
        return _Grouped(
            with_room_for_faces(with_room_for_points(surface, 0), 0), [0] * (meshes + 1), [0] * (meshes + 1)
        )
    if meshes == 1:
        return _Grouped(surface, [0, surface.points.size], [0, surface.faces.size])
    count = surface.points.size + surface.faces.size
    present = zeros(2 * meshes, wp.int32, device)
    keys, order = sort_buffers(count, device)
    launch(_find_present, surface.faces.size, device, surface, upload_int32(kept, device), split, present)
    launch(_key_rows, count, device, surface, split, present, keys, order, grain=1 << 15)
    sort_pairs(keys, order, count, (2 * meshes).bit_length())

    places = empty(count, wp.int32, device)
    found = empty(2 * meshes + 1, wp.int32, device)
    launch(_find_places, max(count, found.size), device, keys, order, places, found, grain=1 << 16)
    starts = read(found)
    points = starts[meshes]
    moved = with_room_for_faces(with_room_for_points(surface, points), starts[-1] - points)
    launch(_move_rows, starts[-1], device, surface, order, places, moved, grain=1 << 15)
    return _Grouped(moved, starts[: meshes + 1], [start - points for start in starts[meshes:]])


def by_mesh(surface: Surface) -> Surface:
    """With each mesh's points and faces side by side."""
    return _grouped(surface).surface


def of_meshes(surface: Surface, kept: np.ndarray) -> Surface:
    """With the points and faces of these meshes only. The same surface comes back if all are kept."""
    return surface if kept.all() else _grouped(surface, kept).surface


@wp.kernel
def _shift_corners(first: int, begin: int, shift: int, faces: wp.array[wp.vec3i]) -> None:
    """Renumbers the corners of one face."""
    face = begin + first + wp.tid()
    faces[face] = faces[face] + wp.vec3i(shift)


def together(one: Surface, other: Surface) -> Surface:
    """Each mesh has its points and faces of the one, and then those of the other."""
    if not other.faces.size or not one.faces.size:
        return one if one.faces.size else other
    names = "points", "touched", "owners", "faces", "origins"
    both = changed(one, **{name: joined(getattr(one, name), getattr(other, name)) for name in names})
    launch(_shift_corners, other.faces.size, one.points.device, one.faces.size, one.points.size, both.faces)
    return _grouped(both, None, one.points.size).surface


@wp.kernel
def _give_out(
    first: int,
    surface: Surface,
    scales: wp.array[wp.float64],
    firsts: wp.array[wp.vec2i],
    vertices: Reals,
    faces: wp.array[wp.vec3i],
    origins: wp.array[int],
) -> None:
    """Stores one point in world units, and one face. `firsts` has each mesh's first point and first input face."""
    i = first + wp.tid()
    if i < surface.points.shape[0]:
        store_row(vertices, i, surface.points[i] / scales[surface.owners[i]])
    if i < surface.faces.shape[0]:
        own = firsts[mesh_of(surface, i)]
        faces[i] = surface.faces[i] - wp.vec3i(own[0])
        origins[i] = surface.origins[i] - wp.where(kind_of(surface.origins[i]) == FILLING, 0, KINDS * own[1])


def to_meshes(surface: Surface, space: Space) -> list[tuple[TriangleMesh, wp.array]]:
    """Each mesh, and its faces' origins among its own input faces. They share memory."""
    device = space.device
    surface, point_starts, face_starts = _grouped(surface)
    vertices = empty((surface.points.size, 3), wp.float32 if space.narrow else wp.float64, device)
    faces = empty((surface.faces.size, 3), wp.int32, device)
    origins = empty(surface.faces.size, wp.int32, device)
    if surface.faces.size:
        given_starts = np.cumsum(space.given_faces) - space.given_faces
        launch(
            _give_out,
            max(surface.points.size, surface.faces.size),
            device,
            surface,
            space.scales_on_device,
            upload(np.column_stack([point_starts[:-1], given_starts]).astype(np.int32), wp.vec2i, device),
            reals(vertices),
            reinterpreted(faces, wp.vec3i),
            origins,
            grain=1 << 15,
        )
    if space.meshes == 1:
        return [(TriangleMesh(vertices, faces), origins)]
    return [
        (TriangleMesh(part(vertices, *points), part(faces, *own)), part(origins, *own))
        for points, own in zip(pairwise(point_starts), pairwise(face_starts), strict=True)
    ]
