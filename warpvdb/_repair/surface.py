"""The record that repair's steps hand on, for a batch of meshes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, box_faces
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended, upload
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import entry, first_above
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

ZERO = wp.constant(wp.float64(0.0))
HALF = wp.constant(wp.float64(0.5))
ONE = wp.constant(wp.float64(1.0))

# How a face came to be. Its origin holds one of these kinds and an input face.
GIVEN = wp.constant(0)  # it is that face or a piece of it
BACK = wp.constant(1)  # it is the second side or the rim that was added to a sheet
CAP = wp.constant(2)  # it closes a hole beside that face
FILLING = wp.constant(3)  # it was made from voxels, and names its nearest face only at the end
KINDS = wp.constant(4)

_COARSE_GRAIN = 2.0**-20  # float32 has it some sixteen sizes from the origin


@wp.struct
class Surface:
    """Triangles with no boundary: each edge is run as often one way as the other. They may cross and touch.

    Half-edge 3f + k leaves corner k of face f. The meshes of a batch overlap in space, and never meet.
    """

    points: wp.array[wp.vec3d]  # world coordinates times the mesh's scale, and so exactly what will be stored
    touched: wp.array[int]  # for each point: its faces have changed or have a fault, and must be looked at
    owners: wp.array[int]  # for each point, its mesh
    faces: wp.array[wp.vec3i]
    origins: wp.array[int]  # input faces are counted through the batch
    grains: wp.array[wp.float64]  # as in `Space`
    narrow: bool  # the points will be stored as float32


@dataclass(frozen=True, eq=False)
class Space:
    """Where each mesh of a batch lies, and how finely its points can be stored."""

    scales: np.ndarray  # the power of two that makes the longest side between ½ and 1
    bounds: np.ndarray  # (B, 2, 3), after scaling
    given_faces: np.ndarray  # how many each came with
    narrow: bool
    device: wp.Device

    @classmethod
    def around(cls, meshes: Sequence[TriangleMesh], rooms: np.ndarray | None = None) -> "Space":
        """`rooms` are boxes in place of the meshes' own."""
        bounds = np.array([mesh.bounds for mesh in meshes]) if rooms is None else rooms
        scales = np.ldexp(1.0, -np.frexp(np.ptp(bounds, axis=1).max(axis=1))[1])
        faces = np.array([mesh.num_faces for mesh in meshes])
        return cls(
            scales, bounds * scales[:, None, None], faces, meshes[0].vertices.dtype is wp.float32, meshes[0].device
        )

    @property
    def meshes(self) -> int:
        return len(self.scales)

    @cached_property
    def grains(self) -> np.ndarray:
        """The largest step between two coordinates that can be stored, after scaling."""
        farthest = np.abs(self.bounds).max(axis=(1, 2)).clip(0.5)
        if self.narrow:
            return np.spacing(farthest.astype(np.float32)).astype(np.float64)
        # Float64 is treated as no finer than float32 would be at the origin, since its faces were rounded once too.
        return (16 * np.spacing(farthest)).clip(2.0**-24)

    @cached_property
    def grains_on_device(self) -> wp.array:
        return upload(self.grains, wp.float64, self.device)

    @cached_property
    def scales_on_device(self) -> wp.array:
        return upload(self.scales, wp.float64, self.device)

    @cached_property
    def unit_cubes(self) -> wp.array:
        """For each mesh, the centre and the scale that take it to the cube from -1 to 1."""
        rows = np.column_stack([self.bounds.mean(axis=1), 2 / np.ptp(self.bounds, axis=1).max(axis=1)])
        return upload(rows, wp.vec4d, self.device)

    @property
    def is_coarse(self) -> bool:
        """Whether a mesh lies so far from the origin that float32 may have no room for a repair."""
        return self.narrow and self.grains.max() > _COARSE_GRAIN

    def widened(self) -> "Space":
        """The same in float64."""
        return replace(self, narrow=False)


@wp.func
def mesh_of(surface: Surface, face: int) -> int:
    return surface.owners[surface.faces[face][0]]


@wp.func
def grain_at(surface: Surface, point: int) -> wp.float64:
    return surface.grains[surface.owners[point]]


@wp.func
def own_number(surface: Surface, point: int) -> int:
    """A point's number within its mesh, which seeds its random moves. The points must lie by mesh."""
    mesh = surface.owners[point]
    if mesh == 0:
        return point
    return point - first_above(surface.owners, entry, 0, point, mesh - 1)


@wp.func
def origin_of(face: int, kind: int) -> int:
    return KINDS * face + kind


@wp.func
def kind_of(origin: int) -> int:
    return origin % KINDS


@wp.func
def input_face_of(origin: int) -> int:
    return origin // KINDS


@wp.func
def tail_of(surface: Surface, edge: int) -> int:
    return surface.faces[edge // 3][edge % 3]


@wp.func
def head_of(surface: Surface, edge: int) -> int:
    return surface.faces[edge // 3][(edge + 1) % 3]


@wp.func
def apex_of(surface: Surface, edge: int) -> int:
    """The corner opposite a half-edge."""
    return surface.faces[edge // 3][(edge + 2) % 3]


@wp.func
def previous_edge(edge: int) -> int:
    return wp.where(edge % 3 == 0, edge + 2, edge - 1)


@wp.func
def reversed_face(face: wp.vec3i) -> wp.vec3i:
    return wp.vec3i(face[0], face[2], face[1])


@wp.func
def has_corner(face: wp.vec3i, vertex: int) -> bool:
    return face[0] == vertex or face[1] == vertex or face[2] == vertex


@wp.func
def is_collapsed(face: wp.vec3i) -> bool:
    return face[0] == face[1] or face[1] == face[2] or face[2] == face[0]


@wp.func
def is_touched(surface: Surface, face: wp.vec3i) -> bool:
    return surface.touched[face[0]] + surface.touched[face[1]] + surface.touched[face[2]] != 0


@wp.func
def touch(surface: Surface, face: wp.vec3i) -> None:
    for k in range(3):
        surface.touched[face[k]] = 1


@wp.func
def normal_of(points: wp.array[wp.vec3d], face: wp.vec3i) -> wp.vec3d:
    """As long as twice the face's area."""
    return wp.cross(points[face[1]] - points[face[0]], points[face[2]] - points[face[0]])


@wp.func
def longest_side(points: wp.array[wp.vec3d], face: wp.vec3i) -> wp.float64:
    a = points[face[0]]
    b = points[face[1]]
    c = points[face[2]]
    return wp.sqrt(wp.max(wp.length_sq(b - a), wp.max(wp.length_sq(c - b), wp.length_sq(a - c))))


@wp.func
def is_sliver(points: wp.array[wp.vec3d], face: wp.vec3i, height: wp.float64) -> bool:
    """Whether a face is no higher than this over its longest side."""
    return wp.length(normal_of(points, face)) <= height * longest_side(points, face)


@wp.func
def rounded(surface: Surface, point: wp.vec3d) -> wp.vec3d:
    """As it will be stored. Adding zero turns -0 into 0, so that equal points have equal bits."""
    return wp.where(surface.narrow, wp.vec3d(wp.vec3(point)), point) + wp.vec3d()


def changed(surface: Surface, **arrays: wp.array) -> Surface:
    """The same surface with some arrays replaced."""
    kept = {name: getattr(surface, name) for name in ("points", "touched", "owners", "faces", "origins")}
    return make(Surface, grains=surface.grains, narrow=surface.narrow, **(kept | arrays))


def with_room_for_faces(surface: Surface, count: int) -> Surface:
    """The same points, and `count` faces that are not set."""
    device = surface.grains.device
    return changed(surface, faces=empty(count, wp.vec3i, device), origins=empty(count, wp.int32, device))


def with_room_for_points(surface: Surface, count: int) -> Surface:
    """The same faces, and `count` points that are not set."""
    device = surface.grains.device
    points = empty(count, wp.vec3d, device)
    return changed(
        surface, points=points, touched=empty(count, wp.int32, device), owners=empty(count, wp.int32, device)
    )


def with_more_points(surface: Surface, count: int) -> Surface:
    """A copy of the points, and after them `count` that are not set."""
    return changed(
        surface, **{name: extended(getattr(surface, name), count) for name in ("points", "touched", "owners")}
    )


@wp.func
def set_point(surface: Surface, point: int, position: wp.vec3d, mesh: int) -> None:
    """Fills in a new point, which counts as touched."""
    surface.points[point] = position
    surface.touched[point] = 1
    surface.owners[point] = mesh


@wp.kernel
def _copy_faces(first: int, surface: Surface, starts: wp.array[int], kept: Surface) -> None:
    """Copies one face to each of its places."""
    face = first + wp.tid()
    for place in range(starts[face], starts[face + 1]):
        kept.faces[place] = surface.faces[face]
        kept.origins[place] = surface.origins[face]


def keep_faces(surface: Surface, copies: wp.array) -> Surface:
    """Each face as often as `copies` says. That array has a spare entry at its end, and is overwritten."""
    kept = with_room_for_faces(surface, to_offsets(copies))
    launch(_copy_faces, surface.faces.size, copies.device, surface, copies, kept, grain=1 << 15)
    return kept


def viewed_as_mesh(points: wp.array, faces: wp.array, bounds: np.ndarray | None = None) -> TriangleMesh:
    """The same arrays as rows of three numbers, which is how a tree takes them."""
    return TriangleMesh(points.view(wp.float64), faces.view(wp.int32), bounds)


def boxes_of(surface: Surface, space: Space) -> FaceBoxes:
    return box_faces(viewed_as_mesh(surface.points, surface.faces), surface.owners, space.unit_cubes)
