"""Taking the triangles of a batch apart by mesh, and putting those of two batches together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import warp as wp

from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined, part, read_array, upload_int32
from warpvdb._solid.triangles import Member, Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _choose_faces(
    first: int,
    members: wp.array[Member],
    other_members: wp.array[Member],
    cap_meshes: wp.array[int],
    starts: wp.vec3i,
    keeps_own: wp.array[int],
    faces: wp.array[wp.vec3i],
    has_area: wp.array[wp.bool],
    extra_meshes: wp.array[int],
) -> None:
    """A thread takes one face.

    `starts` has the first cap, the first of the other faces, and the first of their points.
    """
    f = first + wp.tid()
    mesh = mesh_of_face(members, f)
    is_own = f < starts[1]
    if not is_own:
        mesh = mesh_of_face(other_members, f - starts[1])
        faces[f] = faces[f] + wp.vec3i(starts[2])
    elif f >= starts[0]:
        mesh = cap_meshes[f - starts[0]]
    if f >= starts[0]:
        extra_meshes[f - starts[0]] = mesh
    has_area[f] = has_area[f] and is_own == (keeps_own[mesh] != 0)


def either_of(own: Triangles, other: Triangles, keeps_own: Sequence[bool]) -> Triangles:
    """For measuring distances: each mesh's faces from one of the two. The rest are there too, as if without area."""
    device = own.device
    faces = joined(own.faces, other.faces)
    has_area = joined(own.has_area, other.has_area)
    starts = own.input_faces, own.count, own.points.size
    meshes = empty(faces.size - own.input_faces, wp.int32, device)
    launch(
        _choose_faces,
        faces.size,
        device,
        own.members,
        other.members,
        own.cap_meshes,
        starts,
        upload_int32(np.array(keeps_own), device),
        faces,
        has_area,
        meshes,
    )
    return replace(own, points=joined(own.points, other.points), faces=faces, has_area=has_area, cap_meshes=meshes)


@wp.kernel
def _own_faces(first: int, faces: wp.array[wp.vec3i], starts: wp.vec3i, inputs: int, own: wp.array[wp.vec3i]) -> None:
    """A thread copies one face.

    `starts` has a mesh's first face, first cap and first point; `inputs` is how many faces it came with.
    """
    f = first + wp.tid()
    own[f] = faces[wp.where(f < inputs, starts[0] + f, starts[1] + f - inputs)] - wp.vec3i(starts[2])


def each_mesh(triangles: Triangles, vertex_counts: Sequence[int]) -> Iterator[TriangleMesh]:
    """The meshes of a batch, each with its caps."""
    cap_meshes = np.zeros(0) if triangles.cap_meshes is None else read_array(triangles.cap_meshes)
    caps = (triangles.input_faces + np.searchsorted(cap_meshes, range(triangles.meshes + 1))).tolist()
    ranges = map(pairwise, (triangles.face_starts, caps, accumulate(vertex_counts, initial=0)))
    for (begin, end), (first_cap, last_cap), points in zip(*ranges, strict=True):
        faces = empty(end - begin + last_cap - first_cap, wp.vec3i, triangles.device)
        launch(_own_faces, faces.size, faces.device, triangles.faces, (begin, first_cap, points[0]), end - begin, faces)
        yield TriangleMesh(part(triangles.points, *points).view(wp.float32), faces.view(wp.int32))
