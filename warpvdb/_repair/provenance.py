"""Which input face each repaired face comes from, and where on it, so that it can take that face's look."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.nearest_faces import nearest_faces
from warpvdb._mesh.closest_point import closest_weights
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.surface import FILLING, GIVEN, HALF, KINDS, ZERO, input_face_of, kind_of, origin_of
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros

wp.set_module_options(FORWARD_ONLY)

_AREA_ONE = wp.constant(wp.float64(2.0**44))
_RUN = wp.constant(64)  # faces that a thread adds up before it touches the shared sums
_WHOLE = wp.constant(KINDS)  # the columns after the areas of each kind
_TURNED = wp.constant(KINDS + 1)
_COLUMNS = wp.constant(KINDS + 2)
_Sums = wp.types.vector(KINDS + 2, wp.int64)


class Tally(NamedTuple):
    areas: list[float]  # for each kind of face, after scaling
    whole: int  # faces that have the three corners of their input face
    turned: int  # those of them that run the other way


@wp.kernel
def _name_nearest(first: int, nearest: wp.array[int], origins: wp.array[int]) -> None:
    """Gives one face that was made from voxels the input face that is nearest to it."""
    face = first + wp.tid()
    if kind_of(origins[face]) == FILLING:
        origins[face] = origin_of(nearest[face], FILLING)


def name_nearest(source: TriangleMesh, mesh: TriangleMesh, origins: wp.array) -> None:
    launch(_name_nearest, mesh.num_faces, mesh.device, nearest_faces(source, mesh), origins, grain=1 << 16)


@wp.kernel
def _tally(
    first: int,
    given: Reals,
    given_faces: wp.array2d[int],
    vertices: Reals,
    faces: wp.array2d[int],
    origins: wp.array[int],
    scale: wp.float64,
    sums: wp.array[wp.int64],
) -> None:
    """Adds up one run of faces."""
    begin = (first + wp.tid()) * _RUN
    held = _Sums()
    for face in range(begin, wp.min(begin + _RUN, faces.shape[0])):
        a, b, c = load_face(vertices, faces, face)
        normal = wp.cross((b - a) * scale, (c - a) * scale)
        held[kind_of(origins[face])] += wp.int64(wp.length(normal) * HALF * _AREA_ONE)
        if kind_of(origins[face]) == GIVEN:
            p, q, r = load_face(given, given_faces, input_face_of(origins[face]))
            if (a == p or a == q or a == r) and (b == p or b == q or b == r) and (c == p or c == q or c == r):
                held[_WHOLE] += wp.int64(1)
                held[_TURNED] += wp.int64(wp.dot(normal, wp.cross((q - p) * scale, (r - p) * scale)) < ZERO)
    for column in range(_COLUMNS):
        add_int64(sums, column, held[column])


def tally(source: TriangleMesh, mesh: TriangleMesh, origins: wp.array, scale: float) -> Tally:
    """`scale` makes the mesh about one unit long."""
    sums = zeros(_COLUMNS, wp.int64, mesh.device)
    launch(
        _tally,
        -(-mesh.num_faces // _RUN),
        mesh.device,
        reals(source.vertices),
        source.faces,
        reals(mesh.vertices),
        mesh.faces,
        origins,
        scale,
        sums,
        grain=128,
    )
    *areas, whole, turned = read(sums)
    return Tally([area / float(_AREA_ONE) for area in areas], whole, turned)


@wp.kernel
def _weigh_corners(
    first: int,
    given: Reals,
    given_faces: wp.array2d[int],
    vertices: Reals,
    faces: wp.array2d[int],
    origins: wp.array[int],
    weights: wp.array[wp.mat33],
    cosines: wp.array[float],
) -> None:
    """Finds where the corners of one face lie on its input face, and how the two face."""
    face = first + wp.tid()
    p, q, r = load_face(given, given_faces, input_face_of(origins[face]))
    a, b, c = load_face(vertices, faces, face)
    corners = wp.matrix_from_rows(a, b, c)
    rows = wp.mat33()
    k = int(0)
    while k < 3:
        same = wp.vec3(float(corners[k] == p), float(corners[k] == q), float(corners[k] == r))
        if same[0] + same[1] + same[2] == 1.0:
            rows[k] = same
        else:
            rows[k] = wp.vec3(closest_weights(p, q, r, corners[k]))
        k += 1
    weights[face] = rows
    cosines[face] = float(wp.dot(wp.normalize(wp.cross(b - a, c - a)), wp.normalize(wp.cross(q - p, r - p))))


def corner_weights(source: TriangleMesh, mesh: TriangleMesh, origins: wp.array) -> tuple[wp.array, wp.array]:
    """For each face: a row of barycentric weights for each corner, and the cosine of its angle to the input face."""
    weights = empty(mesh.num_faces, wp.mat33, mesh.device)
    cosines = empty(mesh.num_faces, wp.float32, mesh.device)
    launch(
        _weigh_corners,
        mesh.num_faces,
        mesh.device,
        reals(source.vertices),
        source.faces,
        reals(mesh.vertices),
        mesh.faces,
        origins,
        weights,
        cosines,
        grain=2048,
    )
    return weights, cosines
