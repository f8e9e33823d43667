"""Points on the edges along which a mesh bends sharply."""

import math
from typing import NamedTuple

import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._mesh.adjacency import next_edge, twin_edges
from warpvdb._mesh.measures import center_and_size, random_fraction
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

_LENGTH_STEPS = 2.0**30  # in the mesh's longest side
_SLIVER = wp.constant(wp.float64(1e-5))  # a face this much thinner than it is long has no normal to trust


@public
@array_tuple
class EdgeSamples(NamedTuple):
    """Points on a mesh's creases."""

    points: wp.array
    """(N, 3), in the type of the mesh's vertices."""
    normals: wp.array
    """(N, 3) float32 unit vectors, midway between the normals of the two faces."""


class Creases(NamedTuple):
    mesh: TriangleMesh
    corners: wp.array  # the faces' vertices, with one number for each position
    twins: wp.array
    starts: wp.array  # where each half-edge starts, if the creases are laid end to end
    length: int


@wp.kernel
def _weld(first: int, faces: wp.array2d[int], welded: wp.array[int], corners: wp.array[int]) -> None:
    corner = first + wp.tid()
    corners[corner] = welded[faces[corner // 3, corner % 3]]


@wp.func
def _trusted_normal(vertices: Reals, faces: wp.array2d[int], face: int) -> wp.vec3d:
    a, b, c = load_face(vertices, faces, face)
    longest = wp.max(wp.length_sq(b - a), wp.max(wp.length_sq(c - b), wp.length_sq(a - c)))
    return wp.where(wp.length(wp.cross(b - a, c - a)) > _SLIVER * longest, unit_normal(a, b, c), wp.vec3d())


@wp.func
def _normals_at(
    vertices: Reals, faces: wp.array2d[int], corners: wp.array[int], edge: int, twin: int
) -> tuple[wp.vec3d, wp.vec3d]:
    """Of the faces on both sides. The second is turned if it was written the other way round."""
    other = _trusted_normal(vertices, faces, twin // 3)
    return _trusted_normal(vertices, faces, edge // 3), wp.where(corners[edge] == corners[twin], -other, other)


@wp.kernel
def _measure(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    corners: wp.array[int],
    twins: wp.array[int],
    cosine: wp.float64,
    rate: wp.float64,
    lengths: wp.array[wp.int64],
) -> None:
    edge = first + wp.tid()
    length = wp.float64(0.0)
    if twins[edge] > edge:
        one, other = _normals_at(vertices, faces, corners, edge, twins[edge])
        if wp.dot(one, other) < cosine and float(wp.length_sq(one) * wp.length_sq(other)) > 0.5:
            length = wp.length(load_row(vertices, corners[edge]) - load_row(vertices, corners[next_edge(edge)]))
    lengths[edge] = wp.int64(length * rate)


@wp.kernel
def _draw(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    corners: wp.array[int],
    twins: wp.array[int],
    starts: wp.array[wp.int64],
    seed: wp.uint64,
    points: Reals,
    normals: Reals,
) -> None:
    sample = first + wp.tid()
    stream = scramble(seed + wp.uint64(2)) + wp.uint64(2) * wp.uint64(sample)
    edge = run_of(starts, wp.int64(random_fraction(scramble(stream)) * wp.float64(starts[corners.shape[0]])))
    start, end = load_row(vertices, corners[edge]), load_row(vertices, corners[next_edge(edge)])
    one, other = _normals_at(vertices, faces, corners, edge, twins[edge])
    middle = one + other
    if float(wp.length(middle)) < 1e-6:  # folded flat: away from both faces
        middle = wp.cross(end - start, one)
    store_row(points, sample, start + random_fraction(scramble(stream + wp.uint64(1))) * (end - start))
    store_row(normals, sample, wp.normalize(middle))


def find_creases(mesh: TriangleMesh, degrees: float) -> Creases:
    """The edges with exactly two faces whose normals differ by more than the angle."""
    device, count = mesh.device, 3 * mesh.num_faces
    corners, lengths = empty(count, wp.int32, device), empty(count + 1, wp.int64, device)
    launch(_weld, count, device, mesh.faces, first_at_position(mesh.vertices), corners, grain=1 << 16)
    twins, rate = twin_edges(corners), _LENGTH_STEPS / center_and_size(mesh.bounds)[1]
    inputs = reals(mesh.vertices), mesh.faces, corners, twins, math.cos(math.radians(degrees)), rate
    launch(_measure, count, device, *inputs, lengths, grain=2048)
    return Creases(mesh, corners, twins, lengths, to_offsets(lengths))


def sample_creases(creases: Creases, count: int, seed: int) -> EdgeSamples:
    """Uniform by length. There are no points if there is no crease."""
    mesh, count = creases.mesh, count if creases.length else 0
    points, normals = empty((count, 3), mesh.vertices.dtype, mesh.device), empty((count, 3), wp.float32, mesh.device)
    inputs = reals(mesh.vertices), mesh.faces, creases.corners, creases.twins, creases.starts, wp.uint64(seed % 2**64)
    launch(_draw, count, mesh.device, *inputs, reals(points), reals(normals), grain=1024)
    return EdgeSamples(points, normals)
