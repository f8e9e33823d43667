"""The input's UVs, normals, materials, parts and attributes on the repaired faces."""

from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._io.meshes.data import CornerValues
from warpvdb._mesh.closest_point import closest_weights
from warpvdb._mesh.model import Model
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.surface import BACK, GIVEN, KINDS, input_face_of, kind_of
from warpvdb._runtime.atomics import min_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read_array, upload, upload_int32
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_FLAT = wp.constant(0.9)  # the least cosine between a sheet and its back; the rims stand across both
_NO_CORNER = wp.constant(wp.int64(2**62))


@wp.struct
class _Placing:
    """Where each repaired face lies on its input face."""

    origins: wp.array[int]
    weights: wp.array[wp.mat33]  # a row of barycentric weights for each corner
    normals: wp.array[wp.vec3]  # its own
    cosines: wp.array[float]  # of its angle to the input face


@wp.kernel
def _place_faces(
    first: int, given: Reals, given_faces: wp.array2d[int], vertices: Reals, faces: wp.array2d[int], placing: _Placing
) -> None:
    """Places one face."""
    face = first + wp.tid()
    p, q, r = load_face(given, given_faces, input_face_of(placing.origins[face]))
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
    normal = wp.normalize(wp.cross(b - a, c - a))
    placing.weights[face] = rows
    placing.normals[face] = wp.vec3(normal)
    placing.cosines[face] = float(wp.dot(normal, wp.normalize(wp.cross(q - p, r - p))))


@wp.func
def _blend(placing: _Placing, values: wp.array2d[float], rows: wp.array2d[int], corner: int, column: int) -> float:
    """A value with no weight does not count, even if it is not finite."""
    weights = placing.weights[corner // 3][corner % 3]
    source = input_face_of(placing.origins[corner // 3])
    total = float(0.0)
    for k in range(3):
        if weights[k] > 0.0:
            total += weights[k] * values[rows[source, k], column]
    return total


@wp.kernel
def _blend_corners(
    first: int,
    placing: _Placing,
    values: wp.array2d[float],
    rows: wp.array2d[int],
    are_normals: bool,
    blended: wp.array2d[float],
) -> None:
    """Writes the values at one face's corners. A normal of zero stands for the face's own."""
    face = first + wp.tid()
    along = float(0.0)
    for corner in range(3 * face, 3 * face + 3):
        for column in range(values.shape[1]):
            blended[corner, column] = _blend(placing, values, rows, corner, column)
            if are_normals:
                along += blended[corner, column] * placing.normals[face][column]
    if not are_normals:
        return
    # A face that was turned over may have had the wrong order, or the wrong normals too.
    factor = wp.where(placing.cosines[face] < 0.0 and along < 0.0, -1.0, 1.0)
    kind = kind_of(placing.origins[face])
    is_new = kind != GIVEN and (kind != BACK or placing.cosines[face] > -_FLAT)
    for corner in range(3 * face, 3 * face + 3):
        for column in range(3):
            blended[corner, column] = wp.where(is_new, 0.0, factor * blended[corner, column])


@wp.kernel
def _choose_corners(first: int, faces: wp.array2d[int], origins: wp.array[int], chosen: wp.array[wp.int64]) -> None:
    """One corner bids for its vertex, which has one value: that of its first corner on the input's own faces."""
    corner = first + wp.tid()
    rank = (wp.int64(kind_of(origins[corner // 3])) << wp.int64(32)) | wp.int64(corner)
    min_int64(chosen, faces[corner // 3, corner % 3], rank)


@wp.kernel
def _blend_vertices(
    first: int,
    placing: _Placing,
    values: wp.array2d[float],
    given_faces: wp.array2d[int],
    chosen: wp.array[wp.int64],
    blended: wp.array2d[float],
) -> None:
    """Writes one vertex's values."""
    vertex = first + wp.tid()
    corner = int(chosen[vertex] & wp.int64(0x7FFFFFFF))
    for column in range(values.shape[1]):
        blended[vertex, column] = _blend(placing, values, given_faces, corner, column)


def _placing(source: TriangleMesh, mesh: TriangleMesh, origins: wp.array) -> _Placing:
    device = mesh.device
    count = mesh.num_faces
    placing = make(
        _Placing,
        origins=origins,
        weights=empty(count, wp.mat33, device),
        normals=empty(count, wp.vec3, device),
        cosines=empty(count, wp.float32, device),
    )
    given = reals(source.vertices)
    launch(_place_faces, count, device, given, source.faces, reals(mesh.vertices), mesh.faces, placing, grain=2048)
    return placing


def _at_corners(placing: _Placing, given: CornerValues, *, are_normals: bool = False) -> CornerValues:
    device = placing.origins.device
    count = placing.origins.size
    values = upload(given.finite_values(), wp.float32, device)
    blended = empty((3 * count, values.shape[1]), wp.float32, device)
    launch(_blend_corners, count, device, placing, values, upload_int32(given.rows, device), are_normals, blended)
    return CornerValues.of(read_array(blended.flatten()).reshape(count, 3, -1))


def _at_vertices(placing: _Placing, model: Model, mesh: TriangleMesh) -> dict[str, wp.array]:
    device = mesh.device
    chosen = full(mesh.num_vertices, _NO_CORNER, wp.int64, device)
    launch(_choose_corners, 3 * mesh.num_faces, device, mesh.faces, placing.origins, chosen, grain=1 << 15)
    attributes = {}
    for name, values in model.attributes.items():
        attributes[name] = empty((mesh.num_vertices, values.shape[1]), wp.float32, device)
        launch(_blend_vertices, chosen.size, device, placing, values, model.arrays.faces, chosen, attributes[name])
    return attributes


def with_look(model: Model, mesh: TriangleMesh, origins: wp.array) -> Model:
    """A new face takes the look of the input face beside it. Looks stay on the host, as in `Mesh`."""
    given = model.look
    if not mesh.num_faces:
        return Model(mesh, {}, given.of_faces(np.zeros(0, int)))
    look = replace(given, uv_sets=(), normals=None, tangents=None).of_faces(read_array(origins) // KINDS)
    if not (given.uv_sets or given.normals or given.tangents or model.attributes):
        return Model(mesh, {}, look)
    placing = _placing(model.arrays, mesh, origins)
    look = replace(
        look,
        uv_sets=tuple(_at_corners(placing, each) for each in given.uv_sets),
        normals=given.normals and _at_corners(placing, given.normals, are_normals=True),
        tangents=given.tangents and _at_corners(placing, given.tangents),
    )
    return Model(mesh, _at_vertices(placing, model, mesh) if model.attributes else {}, look)
