"""Shading normals and tangents at the corners of a closed surface. Normals break at creases, and tangents at seams."""

import math

import warp as wp

from warpvdb._mesh.adjacency import next_edge, twin_edges
from warpvdb._mesh.closest_point import perpendicular
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_CREASE = wp.constant(math.cos(math.radians(50)))


@wp.kernel
def _face_frames(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    uv: wp.array[wp.vec2],
    rows: wp.array[int],
    frames: wp.array2d[wp.vec3d],
) -> None:
    """The normal, and the directions in which u and v grow. All three are as long as twice the face's area."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    normal, start = wp.cross(b - a, c - a), uv[rows[3 * face]]
    along_u, along_v = uv_axes(
        b - a, c - a, wp.vec2d(uv[rows[3 * face + 1]] - start), wp.vec2d(uv[rows[3 * face + 2]] - start)
    )
    frames[face, 0] = normal
    frames[face, 1] = along_u * wp.length(normal)
    frames[face, 2] = along_v * wp.length(normal)


@wp.func
def uv_axes(side: wp.vec3d, other_side: wp.vec3d, step: wp.vec2d, other_step: wp.vec2d) -> tuple[wp.vec3d, wp.vec3d]:
    """The unit directions in which u and v grow on a triangle, from two sides and their steps in (u, v)."""
    turn = wp.sign(step[0] * other_step[1] - step[1] * other_step[0])
    along_u, along_v = side * other_step[1] - other_side * step[1], other_side * step[0] - side * other_step[0]
    return wp.normalize(along_u) * turn, wp.normalize(along_v) * turn


@wp.kernel
def _corner_frames(
    first: int,
    twins: wp.array[int],
    rows: wp.array[int],
    frames: wp.array2d[wp.vec3d],
    normals: wp.array[wp.vec3],
    tangents: wp.array[wp.vec4],
) -> None:
    """Walks around the corner's vertex, one way and then the other, as far as a crease."""
    corner = first + wp.tid()
    normal = frames[corner // 3, 0]
    along_u = frames[corner // 3, 1]
    along_v = frames[corner // 3, 2]
    went_round = bool(False)
    for way in range(2):
        at = int(corner)
        while not went_round:
            twin = twins[wp.where(way == 0, at, next_edge(next_edge(at)))]
            if twin < 0:
                break
            if float(wp.dot(wp.normalize(frames[at // 3, 0]), wp.normalize(frames[twin // 3, 0]))) < _CREASE:
                break
            at = wp.where(way == 0, next_edge(twin), twin)
            went_round = at == corner
            if not went_round:
                normal += frames[at // 3, 0]
                if rows[at] == rows[corner]:
                    along_u += frames[at // 3, 1]
                    along_v += frames[at // 3, 2]
    normal, own = wp.normalize(normal), wp.normalize(frames[corner // 3, 0])
    if float(wp.dot(normal, own)) < 0.2:  # around a thin rim, the mean can lie flat on a face or turn from it
        normal = wp.where(float(wp.length(own)) > 0.0, own, wp.vec3d(wp.vec3(0.0, 0.0, 1.0)))
    along_u = wp.normalize(along_u) - wp.dot(wp.normalize(along_u), normal) * normal
    if float(wp.length(along_u)) < 1e-3:
        along_u = perpendicular(normal)
    tangent = wp.vec3(wp.normalize(along_u))
    normals[corner] = wp.vec3(normal)
    tangents[corner] = wp.vec4(
        tangent[0], tangent[1], tangent[2], float(wp.sign(wp.dot(wp.cross(normal, along_u), along_v)))
    )


def corner_frames(mesh: TriangleMesh, uv: wp.array, rows: wp.array) -> tuple[wp.array, wp.array]:
    """For each corner, a unit normal, and a tangent as glTF has it: along u, with the sign of the axis along v."""
    device, count = mesh.device, 3 * mesh.num_faces
    frames = empty((mesh.num_faces, 3), wp.vec3d, device)
    launch(_face_frames, mesh.num_faces, device, reals(mesh.vertices), mesh.faces, uv, rows, frames, grain=2048)
    normals, tangents = empty(count, wp.vec3, device), empty(count, wp.vec4, device)
    launch(_corner_frames, count, device, twin_edges(mesh.faces.flatten()), rows, frames, normals, tangents, grain=512)
    return normals, tangents
