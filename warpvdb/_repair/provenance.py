"""Which input face each repaired face comes from, and where on it, so that it can take that face's look."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.nearest_faces import nearest_faces
from warpvdb._mesh.closest_point import closest_weights
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.surface import (
    FILLING,
    GIVEN,
    HALF,
    KINDS,
    ZERO,
    Surface,
    input_face_of,
    kind_of,
    mesh_of,
    normal_of,
    origin_of,
)
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, zeros

wp.set_module_options(FORWARD_ONLY)

_AREA_ONE = wp.constant(wp.float64(2.0**44))
_RUN = wp.constant(16)  # faces that a thread adds up before it touches the shared sums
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


@wp.func
def _is_corner_of(given: Surface, face: wp.vec3i, point: wp.vec3d) -> bool:
    return point == given.points[face[0]] or point == given.points[face[1]] or point == given.points[face[2]]


@wp.kernel
def _tally(first: int, given: Surface, made: Surface, sums: wp.array[wp.int64]) -> None:
    """Adds one run of faces to their meshes' sums."""
    begin = (first + wp.tid()) * _RUN
    end = wp.min(begin + _RUN, made.faces.shape[0])
    held = _Sums()
    for face in range(begin, end):
        corners = made.faces[face]
        kind = kind_of(made.origins[face])
        normal = normal_of(made.points, corners)
        held[kind] += wp.int64(wp.length(normal) * HALF * _AREA_ONE)
        if kind == GIVEN:
            source = given.faces[input_face_of(made.origins[face])]
            shared = int(0)
            for k in range(3):
                shared += int(_is_corner_of(given, source, made.points[corners[k]]))
            if shared == 3:
                held[_WHOLE] += wp.int64(1)
                held[_TURNED] += wp.int64(wp.dot(normal, normal_of(given.points, source)) < ZERO)
        mesh = mesh_of(made, face)
        if face == end - 1 or mesh_of(made, wp.min(face + 1, end - 1)) != mesh:
            for column in range(_COLUMNS):
                if held[column] != wp.int64(0):
                    add_int64(sums, _COLUMNS * mesh + column, held[column])
            held = _Sums()


def tally(given: Surface, made: Surface) -> list[Tally]:
    """For each mesh. `given` has the input's faces."""
    sums = zeros(_COLUMNS * given.grains.size, wp.int64, given.grains.device)
    launch(_tally, -(-made.faces.size // _RUN), sums.device, given, made, sums, grain=512)
    rows = read_array(sums).reshape(-1, _COLUMNS).tolist()
    return [Tally([area / float(_AREA_ONE) for area in areas], whole, turned) for *areas, whole, turned in rows]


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
