"""The meshes of a batch as one, each in units of its own, with its faces in the order that a `WideTree` needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import warp as wp

from warpvdb._bvh.layout import spread_bits
from warpvdb._mesh.addresses import face_at, vertex_at
from warpvdb._mesh.reals import Reals, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh, split_meshes
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, reinterpreted, upload, upload_int32
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import run_of
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_BITS_PER_AXIS = wp.constant(14)  # the curve repeats beyond so many cells, which only loosens a tree's boxes


@wp.struct
class JoinedView:
    points: wp.array[wp.vec3d]
    faces: wp.array[wp.vec3i]
    vertex_starts: wp.array[int]
    face_starts: wp.array[int]
    frames: wp.array[wp.vec3d]  # for each mesh, an origin and a unit: a vertex is `origin + point * unit`
    narrow: bool  # the vertices will be stored as float32


@wp.func
def mesh_of_vertex(joined: JoinedView, vertex: int) -> int:
    return run_of(joined.vertex_starts, vertex)


@wp.func
def mesh_of_face(joined: JoinedView, face: int) -> int:
    return run_of(joined.face_starts, face)


@wp.func
def origin_of(joined: JoinedView, mesh: int) -> wp.vec3d:
    return joined.frames[2 * mesh]


@wp.func
def unit_of(joined: JoinedView, mesh: int) -> wp.vec3d:
    return joined.frames[2 * mesh + 1]


@wp.func_native("return array.data[(unsigned)index];")
def point_at(array: wp.array[wp.vec3d], index: int) -> wp.vec3d:
    """As `indexing.at`."""
    ...


@wp.func_native("return array.data[(unsigned)index];")
def triple_at(array: wp.array[wp.vec3i], index: int) -> wp.vec3i: ...


@wp.func
def as_stored(joined: JoinedView, mesh: int, vertex: int) -> wp.vec3d:
    """In world units, and rounded."""
    world = origin_of(joined, mesh) + wp.cw_mul(point_at(joined.points, vertex), unit_of(joined, mesh))
    return wp.where(joined.narrow, wp.vec3d(wp.vec3(world)), world)


@wp.func
def _point_from(joined: JoinedView, sources: wp.array2d[wp.int64], mesh: int, row: int) -> wp.vec3d:
    world = vertex_at(wp.uint64(sources[mesh, 0]), sources[mesh, 1] != wp.int64(0), row)
    return wp.cw_div(world - origin_of(joined, mesh), unit_of(joined, mesh))


@wp.kernel
def _take_in(
    first: int,
    sources: wp.array2d[wp.int64],
    joined: JoinedView,
    cells_per_unit: wp.float64,
    codes: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    """A thread converts one vertex, and places one face on the curve."""
    i = first + wp.tid()
    if i < joined.points.shape[0]:
        owner = mesh_of_vertex(joined, i)
        joined.points[i] = _point_from(joined, sources, owner, i - joined.vertex_starts[owner])
    if i < joined.faces.shape[0]:
        mesh = mesh_of_face(joined, i)
        face = face_at(wp.uint64(sources[mesh, 2]), i - joined.face_starts[mesh])
        total = wp.vec3d()
        for k in range(3):
            total += _point_from(joined, sources, mesh, face[k])
        code = wp.int64(mesh) << wp.int64(3 * _BITS_PER_AXIS)
        for axis in range(3):
            cell = wp.int64(total[axis] * (cells_per_unit / wp.float64(3.0)))
            code |= spread_bits(int(cell & wp.int64((1 << _BITS_PER_AXIS) - 1))) << wp.int64(axis)
        codes[i] = code
        order[i] = i


@wp.kernel
def _order_faces(first: int, sources: wp.array2d[wp.int64], order: wp.array[int], joined: JoinedView) -> None:
    """A thread fetches one face."""
    face = first + wp.tid()
    mesh = mesh_of_face(joined, face)
    own = face_at(wp.uint64(sources[mesh, 2]), order[face] - joined.face_starts[mesh])
    joined.faces[face] = own + wp.vec3i(joined.vertex_starts[mesh])


@wp.kernel
def _give_out(first: int, joined: JoinedView, vertices: Reals, faces: wp.array[wp.vec3i]) -> None:
    """A thread stores one vertex, and one face with its own mesh's numbers."""
    i = first + wp.tid()
    if i < joined.points.shape[0]:
        store_row(vertices, i, as_stored(joined, mesh_of_vertex(joined, i), i))
    if i < joined.faces.shape[0]:
        faces[i] = joined.faces[i] - wp.vec3i(joined.vertex_starts[mesh_of_face(joined, i)])


@dataclass(frozen=True, eq=False)
class Joined:
    """The fields are those of `JoinedView`."""

    points: wp.array
    faces: wp.array
    vertex_starts: Sequence[int]
    face_starts: Sequence[int]
    frames: wp.array
    narrow: bool

    @property
    def device(self) -> wp.Device:
        return self.points.device

    @cached_property
    def view(self) -> JoinedView:
        count = len(self.face_starts)
        starts = upload_int32(np.array([*self.vertex_starts, *self.face_starts]), self.device)
        return make(
            JoinedView,
            points=self.points,
            faces=self.faces,
            vertex_starts=part(starts, 0, count),
            face_starts=part(starts, count, 2 * count),
            frames=self.frames,
            narrow=self.narrow,
        )

    def meshes(self) -> list[TriangleMesh]:
        """In world units. They share memory."""
        vertices = empty((self.points.size, 3), wp.float32 if self.narrow else wp.float64, self.device)
        faces = empty((self.faces.size, 3), wp.int32, self.device)
        count = max(self.points.size, self.faces.size)
        launch(_give_out, count, self.device, self.view, reals(vertices), reinterpreted(faces, wp.vec3i))
        return split_meshes(vertices, faces, self.vertex_starts, self.face_starts)


def join(
    meshes: Sequence[TriangleMesh], origins: np.ndarray, units: np.ndarray, cells_per_unit: float = 1.0
) -> tuple[Joined, wp.array]:
    """`origins` and `units` are (B, 3). Also gives the place that each face had, counted through all the meshes."""
    device = meshes[0].device
    vertex_starts = list(accumulate((mesh.num_vertices for mesh in meshes), initial=0))
    face_starts = list(accumulate((mesh.num_faces for mesh in meshes), initial=0))
    count = face_starts[-1]
    joined = Joined(
        empty(vertex_starts[-1], wp.vec3d, device),
        empty(count, wp.vec3i, device),
        vertex_starts,
        face_starts,
        reinterpreted(upload(np.hstack([origins, units], dtype=np.float64).ravel(), wp.float64, device), wp.vec3d),
        all(mesh.vertices.dtype is wp.float32 for mesh in meshes),
    )
    rows = [(mesh.vertices.ptr or 0, mesh.vertices.dtype is wp.float64, mesh.faces.ptr or 0) for mesh in meshes]
    sources = upload(np.array(rows, np.int64), wp.int64, device)
    codes, order = sort_buffers(count, device)
    launch(_take_in, max(count, joined.points.size), device, sources, joined.view, cells_per_unit, codes, order)
    sort_pairs(codes, order, count, 3 * _BITS_PER_AXIS + (len(meshes) - 1).bit_length())
    launch(_order_faces, count, device, sources, order, joined.view, grain=1 << 15)
    return joined, part(order, 0, count)
