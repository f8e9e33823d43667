"""What a mesh is like, and what is wrong with it."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import first_equal_row, next_edge
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.parts import connect, first_at_position
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._names import public
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.union_find import singletons, unite

wp.set_module_options(FORWARD_ONLY)

_TALLIES = (
    "boundary_edges",
    "nonmanifold_edges",
    "flipped_edges",
    "duplicate_faces",
    "degenerate_faces",
    "nonmanifold_vertices",
    "duplicate_vertices",
    "unused_vertices",
    "components",
)
_BOUNDARY, _CROWDED, _FLIPPED, _REPEATED, _FLAT, _PINCHED, _COPIED, _UNUSED, _PARTS = range(len(_TALLIES))
_ROWS, _COLUMNS = 64, len(_TALLIES)  # tallies are spread over rows, so that no address is hot


@public
@dataclass(frozen=True, eq=False)
class Inspection:
    """The result of `Mesh.inspect`. Vertices at exactly one position count as one, so seams are not boundaries."""

    closed: bool
    """There are faces, and no boundary edges."""
    manifold: bool
    """No edge has more than two faces, and the faces at each vertex form one fan. Boundaries are allowed."""
    oriented: bool
    """No flipped edges."""
    components: int
    """Sets of faces that are connected through vertices."""
    boundary_edges: int
    """Edges with one face."""
    nonmanifold_edges: int
    """Edges with more than two faces."""
    flipped_edges: int
    """Edges whose two faces disagree on which side is outside."""
    nonmanifold_vertices: int
    """Vertices where separate fans of faces meet."""
    duplicate_faces: int
    """Faces with the three positions of an earlier face, either way round."""
    degenerate_faces: int
    """Faces with no area."""
    duplicate_vertices: int
    """Vertices at the position of an earlier vertex."""
    unused_vertices: int
    area: float
    volume: float
    """Negative if the mesh is inside out. It and the next two need a closed, oriented mesh to mean anything."""
    center_of_mass: np.ndarray
    """(3,); the surface's centroid where there is no volume."""
    inertia: np.ndarray
    """(3, 3) about the centre of mass, at unit density."""


@wp.func
def _tally(tallies: wp.array[int], item: int, column: int, applies: bool) -> None:
    if applies:
        add_int32(tallies, (item % _ROWS) * _COLUMNS + column, 1)


@wp.kernel
def _list_edges(
    first: int,
    faces: wp.array2d[int],
    welded: wp.array[int],
    corners: wp.array[int],
    edge_keys: wp.array2d[int],
    face_keys: wp.array2d[int],
) -> None:
    """A face that names a position twice has no edges: its corners become -1."""
    face = first + wp.tid()
    named = wp.vec3i(welded[faces[face, 0]], welded[faces[face, 1]], welded[faces[face, 2]])
    if named[0] == named[1] or named[1] == named[2] or named[2] == named[0]:
        named = wp.vec3i(-1)
    face_keys[face, 0] = wp.min(named)
    face_keys[face, 1] = named[0] ^ named[1] ^ named[2] ^ wp.min(named) ^ wp.max(named)
    face_keys[face, 2] = wp.max(named)
    for corner in range(3):
        corners[3 * face + corner] = named[corner]
        edge_keys[3 * face + corner, 0] = wp.min(named[corner], named[(corner + 1) % 3])
        edge_keys[3 * face + corner, 1] = wp.max(named[corner], named[(corner + 1) % 3])


@wp.kernel
def _meet_at_edges(
    first: int, corners: wp.array[int], leaders: wp.array[int], uses: wp.array[int], fans: wp.array[int]
) -> None:
    """Count each half-edge at its edge's first one, by direction, and join the corners on both ends into fans."""
    edge = first + wp.tid()
    leader = leaders[edge]
    if corners[edge] >= 0:
        opposed = corners[edge] != corners[leader]
        add_int32(uses, 2 * leader + wp.where(opposed, 1, 0), 1)
        unite(fans, edge, wp.where(opposed, next_edge(leader), leader))
        unite(fans, next_edge(edge), wp.where(opposed, leader, next_edge(leader)))


@wp.kernel
def _tally_faces(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    corners: wp.array[int],
    originals: wp.array[int],
    uses: wp.array[int],
    fans: wp.array[int],
    fan_counts: wp.array[int],
    tallies: wp.array[int],
) -> None:
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    proper = corners[3 * face] >= 0
    flat = wp.length(wp.cross(b - a, c - a)) <= wp.float64(1e-15) * wp.length(b - a) * wp.length(c - a)
    _tally(tallies, face, _FLAT, flat or not proper)
    _tally(tallies, face, _REPEATED, proper and originals[face] != face)
    for edge in range(3 * face, 3 * face + 3):
        along, against = uses[2 * edge], uses[2 * edge + 1]
        _tally(tallies, face, _BOUNDARY, along + against == 1)
        _tally(tallies, face, _CROWDED, along + against > 2)
        _tally(tallies, face, _FLIPPED, along == 2 and against == 0)
        if proper and fans[edge] == edge:
            add_int32(fan_counts, corners[edge], 1)


@wp.kernel
def _mark_parts(first: int, roots: wp.array[int], used: wp.array[int], has_faces: wp.array[int]) -> None:
    vertex = first + wp.tid()
    if used[vertex] == 1:
        has_faces[roots[vertex]] = 1


@wp.kernel
def _tally_vertices(
    first: int,
    welded: wp.array[int],
    used: wp.array[int],
    has_faces: wp.array[int],
    fan_counts: wp.array[int],
    tallies: wp.array[int],
) -> None:
    vertex = first + wp.tid()
    _tally(tallies, vertex, _PINCHED, fan_counts[vertex] > 1)
    _tally(tallies, vertex, _COPIED, welded[vertex] != vertex)
    _tally(tallies, vertex, _UNUSED, used[vertex] == 0)
    _tally(tallies, vertex, _PARTS, has_faces[vertex] == 1)


def _count(vertices: wp.array, faces: wp.array) -> dict[str, int]:
    device, vertex_count, face_count = faces.device, vertices.shape[0], faces.shape[0]
    edge_count, welded = 3 * face_count, first_at_position(vertices)
    corners = empty(edge_count, wp.int32, device)
    edge_keys, face_keys = empty((edge_count, 2), wp.int32, device), empty((face_count, 3), wp.int32, device)
    launch(_list_edges, face_count, device, faces, welded, corners, edge_keys, face_keys)
    uses, fans = zeros(2 * edge_count, wp.int32, device), singletons(edge_count, device)
    launch(_meet_at_edges, edge_count, device, corners, first_equal_row(edge_keys), uses, fans)

    fan_counts, has_faces = zeros(vertex_count, wp.int32, device), zeros(vertex_count, wp.int32, device)
    tallies, originals = zeros(_ROWS * _COLUMNS, wp.int32, device), first_equal_row(face_keys)
    launch(
        _tally_faces, face_count, device, reals(vertices), faces, corners, originals, uses, fans, fan_counts, tallies
    )
    roots, used = connect(faces, welded)
    launch(_mark_parts, vertex_count, device, roots, used, has_faces)
    launch(_tally_vertices, vertex_count, device, welded, used, has_faces, fan_counts, tallies)
    return dict(zip(_TALLIES, np.reshape(read(tallies), (_ROWS, _COLUMNS)).sum(axis=0).tolist(), strict=True))


def inspect(vertices: wp.array, faces: wp.array, bounds: np.ndarray) -> Inspection:
    counts, mass = _count(vertices, faces), mass_properties(vertices, faces, bounds)
    return Inspection(
        closed=faces.shape[0] > 0 and not counts["boundary_edges"],
        manifold=not counts["nonmanifold_edges"] and not counts["nonmanifold_vertices"],
        oriented=not counts["flipped_edges"],
        area=mass.area,
        volume=mass.volume,
        center_of_mass=mass.center,
        inertia=mass.inertia,
        **counts,
    )
