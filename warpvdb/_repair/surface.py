"""The record that repair's steps hand on, and the way into it and out of it."""

import math
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined, reinterpreted
from warpvdb._runtime.ordering import to_offsets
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

    Half-edge 3f + k leaves corner k of face f.
    """

    points: wp.array[wp.vec3d]  # world coordinates times `Space.scale`, and so exactly what will be stored
    touched: wp.array[int]  # for each point: its faces have changed or have a fault, and must be looked at
    faces: wp.array[wp.vec3i]
    origins: wp.array[int]
    narrow: bool  # the points will be stored as float32


class Space(NamedTuple):
    """Where a surface lies, and how finely its points can be stored."""

    scale: float  # the power of two that makes the longest side between ½ and 1
    bounds: np.ndarray  # (2, 3), after scaling
    narrow: bool
    grain: float  # the largest step between two coordinates that can be stored, after scaling

    @classmethod
    def around(cls, bounds: np.ndarray, *, narrow: bool) -> "Space":
        scale = 2.0 ** -math.frexp(float(np.ptp(bounds, axis=0).max()))[1]
        farthest = max(float(np.abs(bounds).max()) * scale, 0.5)
        # Float64 is treated as no finer than float32 would be at the origin, since its faces were rounded once too.
        grain = float(np.spacing(np.float32(farthest))) if narrow else max(2.0**-24, 16 * math.ulp(farthest))
        return cls(scale, bounds * scale, narrow, grain)

    @property
    def is_coarse(self) -> bool:
        """Whether it lies so far from the origin that float32 may have no room for a repair."""
        return self.narrow and self.grain > _COARSE_GRAIN

    def widened(self) -> "Space":
        """The same in float64."""
        return Space.around(self.bounds / self.scale, narrow=False)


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
    kept = {name: getattr(surface, name) for name in ("points", "touched", "faces", "origins")}
    return make(Surface, narrow=surface.narrow, **(kept | arrays))


def with_room_for_faces(surface: Surface, count: int) -> Surface:
    """The same points, and `count` faces that are not set."""
    device = surface.points.device
    return changed(surface, faces=empty(count, wp.vec3i, device), origins=empty(count, wp.int32, device))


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


@wp.kernel
def _shift_corners(first: int, begin: int, shift: int, faces: wp.array[wp.vec3i]) -> None:
    """Renumbers the corners of one face."""
    face = begin + first + wp.tid()
    faces[face] = faces[face] + wp.vec3i(shift)


def together(one: Surface, other: Surface) -> Surface:
    if not other.faces.size or not one.faces.size:
        return one if one.faces.size else other
    names = "points", "touched", "faces", "origins"
    both = changed(one, **{name: joined(getattr(one, name), getattr(other, name)) for name in names})
    launch(_shift_corners, other.faces.size, one.points.device, one.faces.size, one.points.size, both.faces)
    return both


@wp.kernel
def _take_mesh(
    first: int, vertices: Reals, faces: wp.array2d[int], scale: wp.float64, kind: int, surface: Surface
) -> None:
    """Copies the vertex and the face of one number."""
    i = first + wp.tid()
    if i < surface.points.shape[0]:
        surface.points[i] = rounded(surface, load_row(vertices, i) * scale)
        surface.touched[i] = 0
    if i < surface.faces.shape[0]:
        surface.faces[i] = wp.vec3i(faces[i, 0], faces[i, 1], faces[i, 2])
        surface.origins[i] = origin_of(i, kind)


def from_mesh(mesh: TriangleMesh, space: Space, kind: int = GIVEN) -> Surface:
    """The mesh's vertices and faces, in their order. It is the caller who knows whether they have a boundary."""
    device = mesh.device
    surface = make(
        Surface,
        points=empty(mesh.num_vertices, wp.vec3d, device),
        touched=empty(mesh.num_vertices, wp.int32, device),
        faces=empty(mesh.num_faces, wp.vec3i, device),
        origins=empty(mesh.num_faces, wp.int32, device),
        narrow=space.narrow,
    )
    count = max(mesh.num_vertices, mesh.num_faces)
    launch(_take_mesh, count, device, reals(mesh.vertices), mesh.faces, space.scale, kind, surface, grain=1 << 15)
    return surface


def viewed_as_mesh(points: wp.array, faces: wp.array, bounds: np.ndarray) -> TriangleMesh:
    """The same arrays as rows of three numbers, which is how a BVH takes them."""
    return TriangleMesh(points.view(wp.float64), faces.view(wp.int32), bounds)


@wp.kernel
def _unscale(first: int, points: wp.array[wp.vec3d], scale: wp.float64, vertices: Reals) -> None:
    """Stores one point in world units."""
    vertex = first + wp.tid()
    store_row(vertices, vertex, points[vertex] / scale)


def to_mesh(surface: Surface, space: Space) -> TriangleMesh:
    device = surface.points.device
    vertices = empty((surface.points.size, 3), wp.float32 if space.narrow else wp.float64, device)
    launch(_unscale, surface.points.size, device, surface.points, space.scale, reals(vertices), grain=1 << 15)
    if not surface.faces.size:
        return TriangleMesh(vertices, empty((0, 3), wp.int32, device))
    return TriangleMesh(vertices, reinterpreted(surface.faces, wp.int32).reshape((-1, 3)))
