"""A mesh with one vertex for each position that its faces use."""

import warp as wp

from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _mark_kept(
    first: int, faces: wp.array2d[int], firsts: wp.array[int], face_places: wp.array[int], places: wp.array[int]
) -> None:
    face = first + wp.tid()
    a, b, c = firsts[faces[face, 0]], firsts[faces[face, 1]], firsts[faces[face, 2]]
    if a != b and b != c and c != a:
        face_places[face] = 1
        places[a] = 1
        places[b] = 1
        places[c] = 1


@wp.kernel
def _pack_faces(
    first: int,
    faces: wp.array2d[int],
    firsts: wp.array[int],
    face_places: wp.array[int],
    places: wp.array[int],
    packed: wp.array2d[int],
) -> None:
    face = first + wp.tid()
    if face_places[face + 1] > face_places[face]:
        for k in range(3):
            packed[face_places[face], k] = places[firsts[faces[face, k]]]


@wp.kernel
def _pack_vertices(first: int, vertices: Reals, places: wp.array[int], packed: Reals) -> None:
    vertex = first + wp.tid()
    if places[vertex + 1] > places[vertex]:
        store_row(packed, places[vertex], load_row(vertices, vertex))


def welded(mesh: TriangleMesh) -> TriangleMesh:
    """Faces that name a position twice are left out. The rest, and the vertices, keep their order."""
    device, firsts = mesh.device, first_at_position(mesh.vertices)
    face_places, places = zeros(mesh.num_faces + 1, wp.int32, device), zeros(mesh.num_vertices + 1, wp.int32, device)
    launch(_mark_kept, mesh.num_faces, device, mesh.faces, firsts, face_places, places)
    faces = empty((to_offsets(face_places), 3), wp.int32, device)
    vertices = empty((to_offsets(places), 3), mesh.vertices.dtype, device)
    launch(_pack_faces, mesh.num_faces, device, mesh.faces, firsts, face_places, places, faces)
    launch(_pack_vertices, mesh.num_vertices, device, reals(mesh.vertices), places, reals(vertices))
    return TriangleMesh(vertices, faces)
