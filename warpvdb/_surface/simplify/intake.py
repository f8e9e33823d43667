"""From meshes to the `Surface` that the rounds work on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.joining import Joined, join, point_at, triple_at
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, gathered, reinterpreted, upload, zeros
from warpvdb._runtime.ordering import sort_pairs
from warpvdb._runtime.structs import make
from warpvdb._surface.simplify.quadrics import Quadric, added, plane_quadric
from warpvdb._surface.simplify.seams import Seams, wedge_at
from warpvdb._surface.simplify.surface import (
    LEAST_GAP,
    LOCKED,
    OPEN,
    PINNED,
    STALE,
    Member,
    Surface,
)

wp.set_module_options(FORWARD_ONLY)

# Shares of the longest side, or about that.
_GROWTH = 0.02  # how far beyond its box a vertex of a surface from voxels may go, to keep the volume
_WIDEST_GAP = 2e-5  # a mesh that lies farther from the origin than this allows for needs float64 anyway

_CELLS_ACROSS = 2.0**13  # of the Morton curve

# How much a plane that stands upright on an edge weighs, against a square of the surface with that side.
_BOUNDARY_WEIGHT = wp.constant(wp.float64(4.0))
_SEAM_WEIGHT = wp.constant(wp.float64(0.5))
_RIM_WEIGHT = wp.constant(wp.float64(0.03))  # about the width of the strip that it weighs as, in longest sides
_FLATTEST_FOLD = wp.constant(wp.float64(-0.2))  # the cosine of the angle between its faces
_ONE_PLANE = wp.constant(wp.float64(0.99))  # the least cosine between faces that count as layers of one sheet
_MOST_COMPARED = wp.constant(256)  # faces at a vertex; comparing them takes the square of their number


class Traits(NamedTuple):
    """What is known of a mesh, and what is to be kept of it."""

    is_closed: bool = True  # and manifold, with all its faces facing one way
    is_manifold: bool = True
    lock_boundary: bool = False
    seams: Seams | None = None
    is_modelled: bool = False  # not made from voxels, so its flat faces and its box are exact, and are kept


PLAIN = Traits()  # of a sound mesh with no look


@wp.kernel
def _list_corners(first: int, faces: wp.array[wp.vec3i], hubs: wp.array[int], corners: wp.array[int]) -> None:
    """A thread lists one corner under its vertex."""
    corner = first + wp.tid()
    hubs[corner] = faces[corner // 3][corner % 3]
    corners[corner] = corner


@wp.kernel
def _fill_rings(first: int, corners: wp.array[int], surface: Surface) -> None:
    """A thread writes one entry."""
    entry = first + wp.tid()
    corner = corners[entry]
    face = surface.faces[corner // 3]
    surface.rings[entry] = wp.vec3i(face[(corner + 1) % 3], face[(corner + 2) % 3], corner // 3)


@wp.kernel
def _find_starts(first: int, hubs: wp.array[int], surface: Surface) -> None:
    """Entry `i` begins the ring of its hub, and those of any unused vertices before that."""
    i = first + wp.tid()
    count = surface.rings.shape[0]
    after = wp.where(i > 0, hubs[wp.max(i - 1, 0)], -1)
    for vertex in range(after + 1, wp.where(i < count, hubs[i], surface.points.shape[0]) + 1):
        surface.starts[vertex] = i


@wp.kernel
def _describe_vertices(first: int, surface: Surface, flags: int) -> None:
    """Sums the planes of one vertex's faces."""
    vertex = first + wp.tid()
    here = point_at(surface.points, vertex)
    quadric = Quadric()
    for i in range(surface.starts[vertex], surface.starts[vertex + 1]):
        entry = triple_at(surface.rings, i)
        normal = wp.cross(point_at(surface.points, entry[0]) - here, point_at(surface.points, entry[1]) - here)
        quadric = added(quadric, plane_quadric(normal))
    surface.quadrics[vertex] = quadric
    surface.flags[vertex] = flags
    surface.choices[vertex] = STALE
    surface.failed[vertex] = wp.uint64(0)


@wp.func
def _looks_alike(surface: Surface, face: int, other: int, vertex: int, end: int) -> bool:
    """Whether two faces have no seam between them, on the edge that they share."""
    if surface.wedges.shape[0] == 0:
        return True
    is_near_same = wedge_at(surface, other, vertex) == wedge_at(surface, face, vertex)
    return is_near_same and wedge_at(surface, other, end) == wedge_at(surface, face, end)


@wp.func
def _kind_of_edge(surface: Surface, vertex: int, entry: wp.vec3i, side: int) -> int:
    """The flags that one edge of a face gives its vertex. A sheet whose faces are all doubled counts as single."""
    end = entry[side]
    across = int(-1)
    balance = int(0)
    is_continued = bool(False)
    for i in range(surface.starts[vertex], surface.starts[vertex + 1]):
        other = triple_at(surface.rings, i)
        if other[0] == end or other[1] == end:
            balance += wp.where(other[0] == end, 1, -1)
            apex = other[0] + other[1] - end
            if apex != entry[1 - side]:
                if across >= 0 and across != apex:
                    return OPEN | PINNED
                across = apex
                is_continued = is_continued or _looks_alike(surface, entry[2], other[2], vertex, end)
    if across < 0:
        return OPEN | PINNED
    return wp.where(balance == 0 and is_continued, 0, PINNED)


@wp.func
def _is_amid_layers(surface: Surface, vertex: int, entry: wp.vec3i, side: int) -> bool:
    """Whether all faces at an edge lie in one plane, and this face goes on beyond it with the same look.

    So it is where two parts share a wall, or a sheet's two sides are cut into triangles in different ways.
    """
    end = entry[side]
    here = point_at(surface.points, vertex)
    edge = point_at(surface.points, end) - here
    own = wp.normalize(wp.cross(edge, point_at(surface.points, entry[1 - side]) - here))
    goes_on = bool(False)
    for i in range(surface.starts[vertex], surface.starts[vertex + 1]):
        other = triple_at(surface.rings, i)
        if other[0] == end or other[1] == end:
            apex = point_at(surface.points, other[0] + other[1] - end)
            cosine = wp.dot(own, wp.normalize(wp.cross(edge, apex - here)))
            if wp.abs(cosine) < _ONE_PLANE:
                return False
            if cosine < wp.float64(0.0) and other[1 - side] == end:
                goes_on = goes_on or _looks_alike(surface, entry[2], other[2], vertex, end)
    return goes_on


@wp.kernel
def _hold_edges(first: int, surface: Surface, lock_boundary: bool) -> None:
    """Gives one vertex a plane across each of its boundaries and seams, so that those keep their course."""
    vertex = first + wp.tid()
    here = point_at(surface.points, vertex)
    quadric = surface.quadrics[vertex]
    flags = int(surface.flags[vertex])
    if surface.starts[vertex + 1] - surface.starts[vertex] > _MOST_COMPARED:
        flags |= OPEN | PINNED
    else:
        for half_edge in range(2 * surface.starts[vertex], 2 * surface.starts[vertex + 1]):
            entry = triple_at(surface.rings, half_edge >> 1)
            kind = _kind_of_edge(surface, vertex, entry, half_edge & 1)
            flags |= kind
            if kind != 0 and not _is_amid_layers(surface, vertex, entry, half_edge & 1):
                normal = wp.cross(point_at(surface.points, entry[0]) - here, point_at(surface.points, entry[1]) - here)
                edge = point_at(surface.points, entry[half_edge & 1]) - here
                weight = wp.length(edge) * wp.where((kind & OPEN) != 0, _BOUNDARY_WEIGHT, _SEAM_WEIGHT)
                quadric = added(quadric, plane_quadric(wp.cross(edge, wp.normalize(normal)) * weight))
    surface.quadrics[vertex] = quadric
    surface.flags[vertex] = flags | wp.where(lock_boundary and (flags & OPEN) != 0, LOCKED, 0)


@wp.kernel
def _hold_rims(first: int, surface: Surface) -> None:
    """Gives one vertex a plane across each of its sharp folds. A sheet's rim has too little area to keep its course."""
    vertex = first + wp.tid()
    here = point_at(surface.points, vertex)
    quadric = surface.quadrics[vertex]
    for i in range(surface.starts[vertex], surface.starts[vertex + 1]):
        entry = triple_at(surface.rings, i)
        for j in range(surface.starts[vertex], surface.starts[vertex + 1]):
            other = triple_at(surface.rings, j)
            if other[1] == entry[0]:
                edge = point_at(surface.points, entry[0]) - here
                one = wp.normalize(wp.cross(edge, point_at(surface.points, entry[1]) - here))
                two = wp.normalize(wp.cross(edge, point_at(surface.points, other[0]) - here))
                fold = wp.dot(one, two) - _FLATTEST_FOLD
                if fold > wp.float64(0.0):
                    weight = fold * fold * _RIM_WEIGHT
                    quadric = added(quadric, plane_quadric(wp.cross(edge, wp.normalize(one + two)) * weight))
    surface.quadrics[vertex] = quadric


def scale_of(bounds: np.ndarray) -> float:
    """The power of two that makes the longest side between ½ and 1."""
    return 2.0 ** -math.frexp(float(np.ptp(bounds, axis=0).max()))[1]


def join_scaled(meshes: Sequence[TriangleMesh], scales: Sequence[float]) -> tuple[Joined, wp.array]:
    """As `join`. The points are the vertices times their mesh's scale, with no rounding."""
    units = np.repeat(1 / np.array(scales)[:, None], 3, axis=1)
    return join(meshes, np.zeros_like(units), units, _CELLS_ACROSS)


def gaps_for(boxes: np.ndarray) -> np.ndarray:
    """How near two faces may come, for each of (B, 2, 3) boxes in scaled units."""
    return np.clip(LEAST_GAP * abs(boxes).max(axis=(1, 2)), LEAST_GAP, _WIDEST_GAP)


def _members_of(boxes: np.ndarray, traits: Traits, device: wp.Device) -> wp.array:
    growth = 0.0 if traits.is_modelled else _GROWTH * np.ptp(boxes, axis=1).max(axis=1, keepdims=True)
    low = boxes[:, 0] - growth
    high = boxes[:, 1] + growth
    rows = np.column_stack([boxes.mean(axis=1), low, high, gaps_for(boxes)])
    return reinterpreted(upload(rows, wp.float64, device), Member)


def blank_surface(like: Surface, vertices: int, faces: int) -> Surface:
    """With the settings of another, and those of its arrays that it has."""
    device = like.members.device
    return make(
        Surface,
        members=like.members,
        vertex_starts=zeros(like.members.size + 1, wp.int32, device),
        face_starts=zeros(like.members.size + 1, wp.int32, device),
        points=empty(vertices, wp.vec3d, device),
        narrow=like.narrow,
        faces=empty(faces, wp.vec3i, device),
        wedges=None if like.wedges is None else empty(faces, wp.vec3i, device),
        uv=like.uv,
        starts=empty(vertices + 1, wp.int32, device),
        rings=empty(3 * faces, wp.vec3i, device),
        quadrics=empty(vertices, Quadric, device),
        flags=empty(vertices, wp.int32, device),
        choices=empty(vertices, wp.int64, device),
        failed=empty(vertices, wp.uint64, device),
        drift=None if like.drift is None else zeros(faces, wp.float32, device),
    )


def to_surface(joined: Joined, order: wp.array, boxes: np.ndarray, traits: Traits, with_drift: bool) -> Surface:
    """From what `join_scaled` gives, and the meshes' boxes in its units. No face may name a vertex twice."""
    device = joined.device
    vertices = joined.points.size
    count = 3 * joined.faces.size
    seams = traits.seams
    drift = empty(0, wp.float32, device) if with_drift else None
    members = _members_of(boxes, traits, device)
    settings = make(Surface, members=members, narrow=joined.narrow, uv=seams and seams.uv, drift=drift)
    surface = blank_surface(settings, vertices, joined.faces.size)
    surface.vertex_starts = joined.view.vertex_starts
    surface.face_starts = joined.view.face_starts
    surface.points = joined.points
    surface.faces = joined.faces
    surface.wedges = seams and gathered(seams.wedges, order)
    hubs = empty(2 * count, wp.int32, device)
    corners = empty(2 * count, wp.int32, device)
    launch(_list_corners, count, device, joined.faces, hubs, corners, grain=1 << 16)
    sort_pairs(hubs, corners, count, vertices.bit_length())
    launch(_fill_rings, count, device, corners, surface)
    launch(_find_starts, count + 1, device, hubs, surface, grain=1 << 15)
    flags = PINNED if seams and seams.pins_all else 0
    launch(_describe_vertices, vertices, device, surface, flags, grain=1024)
    if seams or not traits.is_closed:
        launch(_hold_edges, vertices, device, surface, traits.lock_boundary, grain=256)
    if not traits.is_modelled:
        launch(_hold_rims, vertices, device, surface, grain=512)
    return surface
