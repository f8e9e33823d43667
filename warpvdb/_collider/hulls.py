"""A convex mesh of few vertices and polygons around some points. To be simpler it only ever grows.

The work on one hull is a long chain of small steps, so it runs on the host's cores for every device.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._collider.capping import Capping, Side, cap
from warpvdb._collider.polytopes import Vertex
from warpvdb._collider.quickhull import ROUNDING, Candidate, Face, Room, add_candidate, grow_hull, scale_for, side_of
from warpvdb._defaults import MAX_PART_POLYGONS
from warpvdb._errors import InputError
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_MOST_CLEANINGS = wp.constant(4)
_THINNEST = 2e-5
_FLAT = wp.constant(wp.float64(_THINNEST / 8))  # a hull's volume over its area
_SPARE_VERTICES = 1.5  # times the limit: the hull whose faces are chosen from
_MOST_AT_ONCE = 512  # hulls. Each needs some 70 kB
_ZERO = wp.constant(wp.float64(0.0))
_FREE, _DROPPED, _NEEDED = map(wp.constant, range(3))


class Hull(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray  # they face outward
    planes: np.ndarray  # (faces, 4): the unit normal and the offset of each
    core: np.ndarray  # points with the same hull as those that it was made around
    growth: float  # about how far it reaches beyond that, to keep to the limits

    def halving_plane(self) -> np.ndarray:
        """Across the middle of its longest principal axis."""
        offsets = self.vertices - self.vertices.mean(axis=0)
        axes = np.linalg.eigh(offsets.T @ offsets)[1]
        axis = axes[:, np.ptp(offsets @ axes, axis=0).argmax()]
        along = self.vertices @ axis
        return np.append(axis, (along.min() + along.max()) / 2)


@wp.struct
class _Work:
    """The tables have a row for each hull."""

    starts: wp.array[int]  # of each one's points
    points: wp.array[wp.vec3d]  # the first of them are replaced by its core
    candidates: wp.array[Candidate]  # as many, and for each hull `spare` more
    spare: int  # the most corners of any hull on the way
    max_vertices: int
    takes_flat: bool
    faces: wp.array2d[Face]
    horizon: wp.array2d[wp.vec4i]
    vertices: wp.array2d[Vertex]
    sides: wp.array2d[Side]
    # The results
    corners: wp.array2d[wp.vec3d]
    triangles: wp.array2d[wp.vec3i]
    planes: wp.array2d[wp.vec4d]
    summaries: wp.array[wp.vec3d]  # the number of corners, or 0 for flat points; that of the core's; and the growth


@wp.func
def _room_for(work: _Work, hull: int, points: wp.array[wp.vec3d]) -> Room:
    room = Room()
    begin = work.starts[hull] + hull * work.spare
    room.candidates = work.candidates[begin : begin + points.shape[0] + work.spare]
    room.corners = work.corners[hull]
    room.faces = work.faces[hull]
    room.horizon = work.horizon[hull]
    low = wp.vec3d(points[0])
    high = wp.vec3d(points[0])
    for row in range(points.shape[0]):
        low = wp.min(low, points[row])
        high = wp.max(high, points[row])
    room.scale = scale_for(wp.max(wp.max(-low, high)))
    room.center = (low + high) * wp.float64(0.5)
    room.spread = wp.length_sq(high - low) + wp.float64(1e-30)
    return room


@wp.func
def _is_flat(room: Room, corners: int) -> bool:
    volume = wp.float64(0.0)
    area = wp.float64(0.0)
    for slot in range(2 * corners - 4):
        face = room.faces[slot].corners
        a = room.corners[face[0]]
        normal = wp.cross(room.corners[face[1]] - a, room.corners[face[2]] - a)
        volume += wp.dot(normal, a - room.corners[0]) / wp.float64(3.0)
        area += wp.length(normal)
    return volume < _FLAT * area


@wp.func
def _has_too_many_polygons(room: Room, corners: int, max_vertices: int) -> bool:
    """Whoever asks for more vertices than PhysX takes has no use for its limit on polygons."""
    faces = 2 * corners - 4
    if max_vertices > MAX_PART_POLYGONS or faces <= MAX_PART_POLYGONS:
        return False
    polygons = int(faces)
    for one in range(faces):
        own = room.faces[one]
        for other in range(one):
            if wp.dot(own.normal, room.faces[other].normal) > wp.float64(0.999999):
                apart = int(0)
                for k in range(3):
                    apart |= side_of(room, room.faces[other].corners, room.corners[own.corners[k]])
                if apart == 0:
                    polygons -= 1
                    break
    return polygons > MAX_PART_POLYGONS


@wp.func
def _list_sound_corners(room: Room, corners: int) -> int:
    """Makes candidates of all but those that lie on an edge. Their faces have no area, and so no outer side."""
    for corner in range(corners):
        room.horizon[corner] = wp.vec4i(_FREE)
    for slot in range(2 * corners - 4):
        face = room.faces[slot].corners
        for k in range(3):
            tail = face[(k + 1) % 3]
            head = face[(k + 2) % 3]
            along = room.corners[head] - room.corners[tail]
            offset = room.corners[face[k]] - room.corners[tail]
            share = wp.dot(offset, along) / wp.length_sq(along)
            if share >= _ZERO and share <= wp.float64(1.0) and wp.length(offset - along * share) < ROUNDING:
                is_held = room.horizon[tail][0] != _DROPPED and room.horizon[head][0] != _DROPPED
                if is_held and room.horizon[face[k]][0] != _NEEDED:
                    room.horizon[face[k]] = wp.vec4i(_DROPPED)
                    room.horizon[tail] = wp.vec4i(_NEEDED)
                    room.horizon[head] = wp.vec4i(_NEEDED)
    count = int(0)
    for corner in range(corners):
        if room.horizon[corner][0] != _DROPPED:
            add_candidate(room, count, room.corners[corner])
            count += 1
    return count


@wp.kernel
def _wrap(first: int, work: _Work) -> None:
    """A thread makes one hull."""
    hull = first + wp.tid()
    points = work.points[work.starts[hull] : work.starts[hull + 1]]
    room = _room_for(work, hull, points)
    for row in range(points.shape[0]):
        add_candidate(room, row, points[row])
    corners, left = grow_hull(room, points.shape[0], work.spare)
    work.summaries[hull] = wp.vec3d()
    if corners == 0 or (_is_flat(room, corners) and not work.takes_flat):
        return
    core = corners + left
    for row in range(corners):
        points[row] = room.corners[row]
    for row in range(left):
        points[corners + row] = room.candidates[row].point

    growth = wp.float64(0.0)
    if left > 0 or corners > work.max_vertices or _has_too_many_polygons(room, corners, work.max_vertices):
        capping = Capping()
        capping.points = points[0:core]
        capping.corners = room.corners[0:corners]
        capping.faces = room.faces[0 : 2 * corners - 4]
        capping.vertices = work.vertices[hull]
        capping.sides = work.sides[hull]
        count, growth = cap(capping, work.max_vertices)
        for row in range(count):
            add_candidate(room, row, capping.vertices[row].point)
        corners, left = grow_hull(room, count, work.spare)
    for _cleaning in range(_MOST_CLEANINGS):
        sound = _list_sound_corners(room, corners)
        if sound == corners or sound < 4:
            break
        corners, left = grow_hull(room, sound, work.spare)

    for slot in range(2 * corners - 4):
        face = room.faces[slot]
        work.triangles[hull, slot] = face.corners
        work.planes[hull, slot] = wp.vec4d(face.normal[0], face.normal[1], face.normal[2], face.offset)
    work.summaries[hull] = wp.vec3d(wp.float64(corners), wp.float64(core), growth)


def _wrapped(point_sets: Sequence[np.ndarray], max_vertices: int, *, takes_flat: bool) -> list[Hull | None]:
    host = wp.get_device("cpu")
    count = len(point_sets)
    starts = list(accumulate(map(len, point_sets), initial=0))
    max_vertices = min(max_vertices, max(MAX_PART_POLYGONS + 1, *map(len, point_sets)))
    spare = int(_SPARE_VERTICES * max(max_vertices, 16))
    points = np.concatenate(point_sets, dtype=np.float64)
    corners = np.empty((count, spare, 3))
    triangles = np.empty((count, 2 * spare, 3), np.int32)
    planes = np.empty((count, 2 * spare, 4))
    summaries = np.empty((count, 3))
    work = make(
        _Work,
        starts=upload_int32(np.array(starts), host),
        points=_on_host(points, wp.vec3d),
        candidates=empty(starts[-1] + count * spare, Candidate, host),
        spare=spare,
        max_vertices=max_vertices,
        takes_flat=takes_flat,
        faces=empty((count, 2 * spare), Face, host),
        horizon=empty((count, 2 * spare), wp.vec4i, host),
        vertices=empty((count, 3 * max_vertices + 32), Vertex, host),
        sides=empty((count, max_vertices // 2 + 6), Side, host),
        corners=_on_host(corners, wp.vec3d),
        triangles=_on_host(triangles, wp.vec3i),
        planes=_on_host(planes, wp.vec4d),
        summaries=_on_host(summaries, wp.vec3d),
    )
    launch(_wrap, count, host, work, grain=1)
    hulls: list[Hull | None] = []
    for k, (made, core_size, growth) in enumerate(summaries.tolist()):
        vertices = corners[k, : int(made)].copy()
        faces = 2 * len(vertices) - 4
        core = points[starts[k] : starts[k] + int(core_size)].copy()
        hulls.append(
            Hull(vertices, triangles[k, :faces].copy(), planes[k, :faces].copy(), core, growth) if made else None
        )
    return hulls


def _on_host(values: np.ndarray, vector: type) -> wp.array:
    """The same memory. The last axis holds the vectors."""
    return wp.array(ptr=values.ctypes.data, dtype=vector, shape=values.shape[:-1], device="cpu")


def covering_hulls(point_sets: Sequence[np.ndarray], max_vertices: int) -> list[Hull]:
    """For each set, the exact hull if that is within the limits; else the space behind as many planes as they allow."""
    hulls = []
    for begin in range(0, len(point_sets), _MOST_AT_ONCE):
        some = point_sets[begin : begin + _MOST_AT_ONCE]
        for points, hull in zip(some, _wrapped(some, max_vertices, takes_flat=False), strict=True):
            hull = hull or _wrapped([_thickened(points)], max_vertices, takes_flat=True)[0]
            assert hull is not None
            hulls.append(hull)
    return hulls


def hull_of(vertices: np.ndarray) -> Hull:
    """With no limits."""
    if not len(vertices):
        raise InputError("a part has no vertices, so it has no hull")
    return covering_hulls([vertices], max(8 * len(vertices), MAX_PART_POLYGONS + 1))[0]


def _thickened(points: np.ndarray) -> np.ndarray:
    """Points that may lie in a plane or on a line, spread along each axis on which they have next to no width."""
    offsets = points - points.mean(axis=0)
    for axis in np.linalg.eigh(offsets.T @ offsets)[1].T:
        if np.ptp(points @ axis) < _THINNEST:
            points = np.concatenate([points - axis * _THINNEST / 2, points + axis * _THINNEST / 2])
    return points
