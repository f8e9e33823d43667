"""Which input face each repaired face comes from, and how much of the input is kept."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.nearest_faces import nearest_faces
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
from warpvdb._runtime.memory import read_array, zeros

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
