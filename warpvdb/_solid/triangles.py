"""A batch of meshes as one list of triangles, each mesh in the voxel units of its own lattice."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._mesh.addresses import face_at, vertex_at
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, reinterpreted, upload
from warpvdb._runtime.native_objects import WarpMesh
from warpvdb._runtime.search import first_above
from warpvdb._solid.lattice import Box, Lattice, extent_of, require_near, require_span
from warpvdb._solid.triangle_frames import triangle_frames

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class Member:
    """One mesh of a batch. Its arrays are given by address, so that one launch reads those of all."""

    vertices: wp.uint64
    faces: wp.uint64
    origin: wp.vec3d
    voxel_size: wp.float64
    wide: int  # whether its vertices are float64
    first_vertex: int
    first_face: int
    low: wp.vec3  # these three are of its box, in voxel units
    inverse_span: float
    farthest: float


_pack_member = struct.Struct("=2Q4d3i5f").pack


@dataclass(frozen=True, eq=False)
class Triangles:
    points: wp.array  # (V,) vec3
    faces: wp.array  # (F,) vec3i
    has_area: wp.array  # (F,) bool, judged in the input's own precision
    members: wp.array  # (B,) Member
    face_starts: list[int]  # (B + 1,) of the input's faces; any caps over its holes come after all of those
    boxes: list[Box]
    spans: list[float]  # the boxes' longest sides
    cap_meshes: wp.array | None = None  # the mesh of each cap

    @property
    def device(self) -> wp.Device:
        return self.points.device

    @property
    def count(self) -> int:
        return self.faces.shape[0]

    @property
    def input_faces(self) -> int:
        return self.face_starts[-1]

    @property
    def meshes(self) -> int:
        return len(self.spans)

    @cached_property
    def frames(self) -> wp.array:
        return triangle_frames(self.points, self.faces)

    def as_mesh(self) -> TriangleMesh:
        """The same arrays, as rows of three numbers."""
        return TriangleMesh(self.points.view(wp.float32), self.faces.view(wp.int32))


@wp.func
def _first_face(members: wp.array[Member], mesh: int) -> int:
    return members[mesh].first_face


@wp.func
def _first_vertex(members: wp.array[Member], mesh: int) -> int:
    return members[mesh].first_vertex


@wp.func
def mesh_of_face(members: wp.array[Member], face: int) -> int:
    return first_above(members, _first_face, 1, members.shape[0], face) - 1


@wp.func
def mesh_of_vertex(members: wp.array[Member], vertex: int) -> int:
    return first_above(members, _first_vertex, 1, members.shape[0], vertex) - 1


@wp.func
def _vertex(member: Member, row: int) -> wp.vec3d:
    return vertex_at(member.vertices, member.wide != 0, row)


@wp.kernel
def _to_voxel_units(
    first: int,
    members: wp.array[Member],
    points: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    has_area: wp.array[wp.bool],
) -> None:
    """A thread takes one vertex and one face."""
    i = first + wp.tid()
    if i < points.shape[0]:
        owner = members[mesh_of_vertex(members, i)]
        points[i] = wp.vec3((_vertex(owner, i - owner.first_vertex) - owner.origin) / owner.voxel_size)
    if i < has_area.shape[0]:
        member = members[mesh_of_face(members, i)]
        face = face_at(member.faces, i - member.first_face)
        a = _vertex(member, face[0])
        scale = wp.float64(1.0) / member.voxel_size
        ab = (_vertex(member, face[1]) - a) * scale
        ac = (_vertex(member, face[2]) - a) * scale
        # Relative, because a fused multiply-add leaves rounding where exact arithmetic leaves zero.
        has_area[i] = wp.length_sq(wp.cross(ab, ac)) > wp.float64(1.0e-28) * wp.length_sq(ab) * wp.length_sq(ac)
        is_batch = members.shape[0] > 1  # one mesh keeps its own faces
        if is_batch:
            faces[i] = face + wp.vec3i(member.first_vertex)


def quick_builder(device: wp.Device) -> str:
    """The device's fastest way to build a tree: one serves a single job, so building it well would not pay."""
    return "lbvh" if device.is_cuda else "median"


def distance_tree(mesh: TriangleMesh) -> wp.Mesh:
    """Warp's own tree, for a float32 mesh in voxel units."""
    points = reinterpreted(mesh.vertices, wp.vec3)
    return WarpMesh(points, reinterpreted(mesh.faces, wp.int32), bvh_constructor=quick_builder(mesh.device))


def in_voxel_units(
    meshes: Sequence[TriangleMesh], lattices: Sequence[Lattice], boxes: list[Box] | None = None
) -> Triangles:
    """`boxes`, where the caller knows one around each mesh in voxel units, saves measuring them."""
    if boxes is None:
        boxes = [lattice.to_voxels(mesh.bounds) for mesh, lattice in zip(meshes, lattices, strict=True)]
    device = meshes[0].device
    vertex_count = 0
    face_starts = [0]
    spans = []
    records = bytearray()
    for mesh, (size, origin), box in zip(meshes, lattices, boxes, strict=True):
        vertices = mesh.vertices
        faces = mesh.faces
        span, farthest = extent_of(box)
        require_span(span)
        require_near(farthest)
        records += _pack_member(
            vertices.ptr or 0,
            faces.ptr or 0,
            *origin,
            size,
            vertices.dtype is wp.float64,
            vertex_count,
            face_starts[-1],
            *box[0],
            1 / max(span, 1e-30),
            farthest,
        )
        vertex_count += vertices.shape[0]
        face_starts.append(face_starts[-1] + faces.shape[0])
        spans.append(span)
    members = reinterpreted(upload(np.frombuffer(records, np.int64), wp.int64, device), Member)

    points = empty(vertex_count, wp.vec3, device)
    has_area = empty(face_starts[-1], wp.bool, device)
    all_faces = empty(face_starts[-1], wp.vec3i, device) if len(meshes) > 1 else None
    launch(_to_voxel_units, max(vertex_count, face_starts[-1]), device, members, points, all_faces, has_area)
    all_faces = reinterpreted(meshes[0].faces, wp.vec3i) if all_faces is None else all_faces
    return Triangles(points, all_faces, has_area, members, face_starts, boxes, spans)
