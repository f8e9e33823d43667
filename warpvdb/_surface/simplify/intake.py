"""From a mesh to the `Surface` that the rounds work on, and back."""

import math

import numpy as np
import warp as wp

from warpvdb._bvh.tree import build_tree, space_of
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, reinterpreted, zeros
from warpvdb._runtime.ordering import sort_pairs
from warpvdb._runtime.structs import make
from warpvdb._surface.simplify.quadrics import Quadric, added, plane_quadric
from warpvdb._surface.simplify.surface import LOCKED, Surface, point_at, triple_at

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _scale_points(first: int, vertices: Reals, scale: wp.float64, points: wp.array[wp.vec3d]) -> None:
    vertex = first + wp.tid()
    points[vertex] = load_row(vertices, vertex) * scale


@wp.kernel
def _order_faces(
    first: int,
    faces: wp.array2d[int],
    order: wp.array[int],
    surface: Surface,
    hubs: wp.array[int],
    corners: wp.array[int],
) -> None:
    face = first + wp.tid()
    row = order[face]
    surface.faces[face] = wp.vec3i(faces[row, 0], faces[row, 1], faces[row, 2])
    for k in range(3):
        hubs[3 * face + k] = faces[row, k]
        corners[3 * face + k] = 3 * face + k


@wp.kernel
def _fill_rings(first: int, corners: wp.array[int], surface: Surface) -> None:
    entry = first + wp.tid()
    corner = corners[entry]
    face = surface.faces[corner // 3]
    surface.rings[entry] = wp.vec3i(face[(corner + 1) % 3], face[(corner + 2) % 3], corner // 3)


@wp.kernel
def _find_starts(first: int, hubs: wp.array[int], surface: Surface) -> None:
    """Entry `i` begins the ring of its hub, and those of any unused vertices before that."""
    i, count = first + wp.tid(), surface.rings.shape[0]
    after = wp.where(i > 0, hubs[wp.max(i - 1, 0)], -1)
    for vertex in range(after + 1, wp.where(i < count, hubs[i], surface.points.shape[0]) + 1):
        surface.starts[vertex] = i


@wp.kernel
def _describe_vertices(first: int, surface: Surface) -> None:
    """Faces close around a vertex, all facing one way, if each neighbour comes once before it and once after it."""
    vertex = first + wp.tid()
    here, quadric, balance = point_at(surface.points, vertex), Quadric(), wp.uint64(0)
    for i in range(surface.starts[vertex], surface.starts[vertex + 1]):
        entry = triple_at(surface.rings, i)
        normal = wp.cross(point_at(surface.points, entry[0]) - here, point_at(surface.points, entry[1]) - here)
        quadric = added(quadric, plane_quadric(normal))
        balance += scramble(wp.uint64(entry[0] + 1)) - scramble(wp.uint64(entry[1] + 1))
    surface.quadrics[vertex] = quadric
    surface.flags[vertex] = wp.where(balance == wp.uint64(0), 0, LOCKED)


@wp.kernel
def _unscale_points(first: int, points: wp.array[wp.vec3d], scale: wp.float64, vertices: Reals) -> None:
    vertex = first + wp.tid()
    store_row(vertices, vertex, points[vertex] / scale)


def scale_of(mesh: TriangleMesh) -> float:
    """The power of two that makes the longest side between ½ and 1."""
    return 2.0 ** -math.frexp(float(np.ptp(mesh.bounds, axis=0).max()))[1]


def blank_surface(vertices: int, faces: int, narrow: bool, with_drift: bool, device: wp.Device) -> Surface:
    return make(
        Surface,
        points=empty(vertices, wp.vec3d, device),
        narrow=narrow,
        faces=empty(faces, wp.vec3i, device),
        starts=empty(vertices + 1, wp.int32, device),
        rings=empty(3 * faces, wp.vec3i, device),
        quadrics=empty(vertices, Quadric, device),
        flags=empty(vertices, wp.int32, device),
        choices=full(vertices, -1, wp.int64, device),
        failed=zeros(vertices, wp.uint64, device),
        drift=zeros(faces, wp.float32, device) if with_drift else None,
    )


def to_surface(mesh: TriangleMesh, scale: float, with_drift: bool) -> Surface:
    """No face may name a vertex twice."""
    device, count = mesh.device, 3 * mesh.num_faces
    order = build_tree(mesh, space_of(mesh)).order
    surface = blank_surface(mesh.num_vertices, mesh.num_faces, mesh.vertices.dtype is wp.float32, with_drift, device)
    hubs, corners = empty(2 * count, wp.int32, device), empty(2 * count, wp.int32, device)
    launch(_scale_points, mesh.num_vertices, device, reals(mesh.vertices), scale, surface.points)
    launch(_order_faces, mesh.num_faces, device, mesh.faces, order, surface, hubs, corners)
    sort_pairs(hubs, corners, count, mesh.num_vertices.bit_length())
    launch(_fill_rings, count, device, corners, surface)
    launch(_find_starts, count + 1, device, hubs, surface, grain=1 << 15)
    launch(_describe_vertices, mesh.num_vertices, device, surface, grain=1024)
    return surface


def to_mesh(surface: Surface, scale: float) -> TriangleMesh:
    count, device = surface.points.size, surface.points.device
    vertices = empty((count, 3), wp.float32 if surface.narrow else wp.float64, device)
    launch(_unscale_points, count, device, surface.points, scale, reals(vertices))
    return TriangleMesh(vertices, reinterpreted(surface.faces, wp.int32).reshape((-1, 3)))
