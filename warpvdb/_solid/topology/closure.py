"""Which patches are closed parts that have lost some faces, and not sheets with a rim.

Small openings need no reason. A large one is explained if it is one triangle, or lies in a flat face of which about
as much is left. Such a gap may have cut loose a pocket, a boss or pieces of the face: those are the patch's *guests*.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int64, max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, zeros
from warpvdb._runtime.records import record
from warpvdb._solid.thresholds import FLATNESS, LEAST_BULK, LOST_OVER_KEPT, NEARLY_CLOSED, SMALLEST_PART
from warpvdb._solid.topology.boundary import (
    LOOP_ONE,
    Loops,
    centroid_of,
    edges_in_loop,
    head_of,
    patch_of_edge,
    scale_of,
    tail_of,
)
from warpvdb._solid.topology.patches import Patches, patch_normal
from warpvdb._solid.triangles import mesh_of_face

wp.set_module_options(FORWARD_ONLY)

_WELDING_SLACK = wp.constant(1.0 / 256)  # voxels

# A patch's sums are fixed-point, in units of its mesh's longest side. An opening is a fan from its centroid.
_OPENINGS = wp.constant(0)
_NOT_TRIANGLES = wp.constant(1)  # the openings that have over three edges
_CAP_VOLUME = wp.constant(2)
_FAN_COLUMNS = wp.constant(3)

# The same for the plane of the patch's largest opening.
_OFF_PLANE = wp.constant(0)  # the openings that lie elsewhere, triangles aside
_GAP = wp.constant(1)  # the area that the loops in the plane enclose
_AROUND = wp.constant(2)  # the area of the faces in the plane that face as a cap would
_WITHIN = wp.constant(3)  # and of those that face the other way, and so lie under it
_REACH = wp.constant(4)  # from the centre to the farthest corner of those loops
_CENTER = wp.constant(5)
_NORMAL = wp.constant(8)
_PLANE_COLUMNS = wp.constant(11)


@dataclass(frozen=True, eq=False)
class Closure:
    """Each array has an entry for every patch."""

    closed: np.ndarray
    volume: np.ndarray  # with its openings capped
    flat_gap: np.ndarray  # it is closed by a gap in a flat face, its own or its host's
    host: np.ndarray  # itself, unless it is a guest
    agreement: np.ndarray  # 1 if it runs as its host does, else -1


@record
class _Plane:
    center: wp.vec3
    normal: wp.vec3  # of a cap
    thickness: float


@wp.func
def _fixed(value: float) -> wp.int64:
    return wp.int64(value * LOOP_ONE)


@wp.func
def _fan_area(loops: Loops, edge: int, hub: wp.vec3) -> wp.vec3:
    """Of the cap's triangle from a hub to an edge, along its normal."""
    scale = scale_of(loops, edge)
    return wp.cross((head_of(loops, edge) - hub) * scale, (tail_of(loops, edge) - hub) * scale) * 0.5


@wp.func
def _loop_area(areas: wp.array[wp.int64], root: int) -> wp.vec3:
    return wp.vec3(float(areas[3 * root]), float(areas[3 * root + 1]), float(areas[3 * root + 2])) / LOOP_ONE


@wp.kernel
def _sum_fans(first: int, loops: Loops, areas: wp.array[wp.int64], sums: wp.array[wp.int64]) -> None:
    """A thread adds one edge's triangle to its loop's vector area, and to its patch's sums."""
    edge = first + wp.tid()
    if edges_in_loop(loops, edge) <= 2:  # there and back again encloses nothing
        return
    patch = patch_of_edge(loops, edge)
    hub = centroid_of(loops, edge)
    area = _fan_area(loops, edge, hub)
    for k in range(3):
        add_int64(areas, 3 * loops.roots[edge] + k, _fixed(area[k]))
    row = _FAN_COLUMNS * patch
    add_int64(sums, row + _OPENINGS, _fixed(wp.length(area)))
    if edges_in_loop(loops, edge) > 3:
        add_int64(sums, row + _NOT_TRIANGLES, _fixed(wp.length(area)))
    height = (hub - loops.patches.apexes[patch]) * scale_of(loops, edge)
    add_int64(sums, row + _CAP_VOLUME, _fixed(wp.dot(area, height) / 3.0))


@wp.kernel
def _find_largest(first: int, loops: Loops, areas: wp.array[wp.int64], largest: wp.array[wp.int64]) -> None:
    """The thread of a loop's root bids for its patch, with the bits of the loop's area above the root."""
    edge = first + wp.tid()
    size = wp.length(_loop_area(areas, edge))
    if size > 0.0:
        bid = (wp.int64(wp.cast(size, wp.int32)) << wp.int64(32)) | wp.int64(edge)
        max_int64(largest, patch_of_edge(loops, edge), bid)


@wp.func
def _root_of(bid: wp.int64) -> int:
    return int(bid & wp.int64(0x7FFFFFFF))


@wp.func
def _plane_of(loops: Loops, areas: wp.array[wp.int64], root: int) -> _Plane:
    area = _loop_area(areas, root)
    width = wp.sqrt(wp.length(area)) / scale_of(loops, root)
    return _Plane(centroid_of(loops, root), wp.normalize(area), FLATNESS * width + _WELDING_SLACK)


@wp.func
def _lies_in(plane: _Plane, point: wp.vec3) -> bool:
    return wp.abs(wp.dot(point - plane.center, plane.normal)) <= plane.thickness


@wp.func
def _measure_edge(
    loops: Loops, areas: wp.array[wp.int64], largest: wp.array[wp.int64], edge: int, sums: wp.array[wp.int64]
) -> None:
    patch = patch_of_edge(loops, edge)
    if largest[patch] == wp.int64(0) or edges_in_loop(loops, edge) <= 2:
        return
    plane = _plane_of(loops, areas, _root_of(largest[patch]))
    row = _PLANE_COLUMNS * patch
    scale = scale_of(loops, edge)
    area = _fan_area(loops, edge, centroid_of(loops, edge))
    if _lies_in(plane, tail_of(loops, edge)) and _lies_in(plane, head_of(loops, edge)):
        add_int64(sums, row + _GAP, _fixed(wp.dot(area, plane.normal)))
        max_int64(sums, row + _REACH, _fixed(wp.length(tail_of(loops, edge) - plane.center) * scale))
    elif edges_in_loop(loops, edge) > 3:
        add_int64(sums, row + _OFF_PLANE, _fixed(wp.length(area)))
    if edge == _root_of(largest[patch]):
        for k in range(3):
            sums[row + _CENTER + k] = _fixed(plane.center[k] * scale)
            sums[row + _NORMAL + k] = _fixed(plane.normal[k])


@wp.func
def _measure_face(
    loops: Loops, areas: wp.array[wp.int64], largest: wp.array[wp.int64], f: int, sums: wp.array[wp.int64]
) -> None:
    patches = loops.patches
    patch = patches.sides[f] >> 1
    if patch < 0:
        return
    if largest[patch] == wp.int64(0):
        return
    plane = _plane_of(loops, areas, _root_of(largest[patch]))
    for k in range(3):
        if not _lies_in(plane, patches.points[patches.corners[3 * f + k]]):
            return
    scale = patches.members[mesh_of_face(patches.members, f)].inverse_span
    area = 0.5 * wp.dot(patch_normal(patches, f) * scale * scale, plane.normal)
    add_int64(sums, _PLANE_COLUMNS * patch + wp.where(area > 0.0, _AROUND, _WITHIN), _fixed(wp.abs(area)))


@wp.kernel
def _measure_planes(
    first: int, loops: Loops, areas: wp.array[wp.int64], largest: wp.array[wp.int64], sums: wp.array[wp.int64]
) -> None:
    """A thread holds one edge and one face against the plane of their patch's largest opening."""
    i = first + wp.tid()
    if i < loops.tails.shape[0]:
        _measure_edge(loops, areas, largest, i, sums)
    if i < loops.patches.sides.shape[0]:
        _measure_face(loops, areas, largest, i, sums)


def _plane_sums(patches: Patches, loops: Loops, areas: wp.array) -> np.ndarray:
    device = areas.device
    edges = loops.tails.shape[0]
    largest = zeros(patches.count, wp.int64, device)
    sums = zeros(_PLANE_COLUMNS * patches.count, wp.int64, device)
    launch(_find_largest, edges, device, loops, areas, largest)
    launch(_measure_planes, max(edges, patches.view.sides.shape[0]), device, loops, areas, largest, sums, grain=2048)
    return read_array(sums).reshape(-1, _PLANE_COLUMNS) / LOOP_ONE


def _with_flat_gaps(closure: Closure, patches: Patches, sums: np.ndarray, is_part: np.ndarray) -> Closure:
    """In each mesh, only the patch with the largest gap may have guests."""
    own = closure.host
    gap = sums[:, _GAP]
    open_only_there = (gap > 0) & (sums[:, _OFF_PLANE] <= NEARLY_CLOSED * patches.area)
    may_host = open_only_there & is_part
    if not may_host.any():
        return closure
    last_of_mesh = np.searchsorted(patches.mesh, patches.mesh, "right") - 1
    host = np.lexsort((gap * may_host, patches.mesh))[last_of_mesh]

    normal = sums[:, _NORMAL : _NORMAL + 3]
    away = sums[:, _CENTER : _CENTER + 3] - sums[host, _CENTER : _CENTER + 3]
    cosine = (normal * normal[host]).sum(axis=1)
    guest = open_only_there & may_host[host] & (gap < gap[host]) & (np.abs(cosine) > 1 - FLATNESS)
    guest &= np.abs((away * normal[host]).sum(axis=1)) <= FLATNESS * sums[host, _REACH]
    guest &= np.linalg.norm(away, axis=1) < sums[host, _REACH]

    lost = gap - np.bincount(host, gap * guest, patches.count)
    kept = sums[:, _AROUND] + np.bincount(host, sums[:, _WITHIN] * guest, patches.count)
    explained = may_host & (lost > 0) & (lost <= LOST_OVER_KEPT * kept)
    guest &= explained[host]
    # A guest's cap takes back its share of the host's, so the two face opposite ways.
    agreement = np.where(guest & (cosine > 0), -1, 1)
    flat_gap = explained | guest
    return Closure(closure.closed | flat_gap, closure.volume, flat_gap, np.where(guest, host, own), agreement)


def find_closure(patches: Patches, loops: "Loops | None") -> Closure:
    no = np.zeros(patches.count, bool)
    own = np.arange(patches.count)
    ones = np.ones(patches.count, np.int8)
    if loops is None:
        return Closure(~no, patches.volume, no, own, ones)

    device = loops.tails.device
    edges = loops.tails.shape[0]
    areas = zeros(3 * edges, wp.int64, device)
    sums = zeros(_FAN_COLUMNS * patches.count, wp.int64, device)
    launch(_sum_fans, edges, device, loops, areas, sums, grain=2048)
    openings, not_triangles, cap_volume = read_array(sums).reshape(-1, _FAN_COLUMNS).T / LOOP_ONE

    volume = patches.volume + cap_volume
    has_bulk = (patches.faces > 2) & (np.abs(volume) > LEAST_BULK * patches.area**1.5)
    closed = np.where(has_bulk, not_triangles, openings) <= NEARLY_CLOSED * patches.area
    closure = Closure(closed, volume, no, own, ones)
    is_part = has_bulk & (patches.area > SMALLEST_PART * patches.in_own_mesh(patches.area))
    is_part &= patches.in_own_mesh(~closed) > 0
    if not is_part.any():
        return closure
    return _with_flat_gaps(closure, patches, _plane_sums(patches, loops, areas), is_part)
