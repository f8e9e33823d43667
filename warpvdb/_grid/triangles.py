"""Every voxel whose closed box a triangle touches, by separating axes in float64 (Akenine-Möller 2001)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_key, require_in_range
from warpvdb._grid.keys import leaf_at
from warpvdb._grid.lattice import to_index, upload_lattice
from warpvdb._grid.leaves import Leaves, grid_of_leaf, no_leaves
from warpvdb._grid.points import point_at
from warpvdb._grid.triangle_pairs import triangle_pairs
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.bits import bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload

wp.set_module_options(FORWARD_ONLY)

_HALF = wp.constant(wp.float64(0.5))
_ZERO = wp.constant(wp.float64(0.0))


@wp.kernel
def _append_mesh(
    first: int,
    vertices: wp.array2d[Any],
    faces: wp.array2d[int],
    lattice: wp.array2d[wp.vec3d],
    grid: int,
    first_vertex: int,
    first_face: int,
    exact: wp.array[wp.vec3d],
    rounded: wp.array[wp.vec3],
    all_faces: wp.array[wp.vec3i],
) -> None:
    i = first + wp.tid()
    if i < vertices.shape[0]:
        position = to_index(lattice, grid, point_at(vertices, i))
        exact[first_vertex + i] = position
        rounded[first_vertex + i] = wp.vec3(position)
    if i < faces.shape[0]:
        all_faces[first_face + i] = wp.vec3i(faces[i, 0], faces[i, 1], faces[i, 2]) + wp.vec3i(first_vertex)


_APPEND_MESH = {real: wp.overload(_append_mesh, {"vertices": wp.array2d[real]}) for real in (wp.float32, wp.float64)}


@wp.func
def _shadow(axis: wp.vec3d, a: wp.vec3d, b: wp.vec3d, c: wp.vec3d) -> wp.vec2d:
    """The range of axis·centre over the voxels that this axis does not separate from the triangle.

    All three corners are projected, so the range holds even for an axis that is only rounding noise.
    """
    along = wp.vec3d(wp.dot(axis, a), wp.dot(axis, b), wp.dot(axis, c))
    radius = _HALF * (wp.abs(axis[0]) + wp.abs(axis[1]) + wp.abs(axis[2]))
    return wp.vec2d(wp.min(along) - radius, wp.max(along) + radius)


@wp.func
def _separates(axis: wp.vec3d, a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, center: wp.vec3d) -> bool:
    shadow = _shadow(axis, a, b, c)
    return wp.dot(axis, center) < shadow[0] or wp.dot(axis, center) > shadow[1]


@wp.func
def _apart_seen_along(view: wp.vec3d, a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, center: wp.vec3d) -> bool:
    return (
        _separates(wp.cross(view, b - a), a, b, c, center)
        or _separates(wp.cross(view, c - b), a, b, c, center)
        or _separates(wp.cross(view, a - c), a, b, c, center)
    )


@wp.kernel
def _touch_voxels(
    first: int,
    pair_faces: wp.array[int],
    pair_keys: wp.array[wp.int64],
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    face_starts: wp.array[int],
    sink: Sink,
) -> None:
    pair = first + wp.tid()
    key = pair_keys[pair]
    if key < wp.int64(0):
        return
    leaf = open_key(sink, grid_of_leaf(face_starts, pair_faces[pair]), key)
    if leaf < 0:
        return
    face = faces[pair_faces[pair]]
    corner = leaf_at(key) * 8
    a = points[face[0]]
    b = points[face[1]]
    c = points[face[2]]
    low = wp.vec3i()
    high = wp.vec3i()
    for axis in range(3):
        low[axis] = wp.max(int(wp.ceil(wp.min(a[axis], wp.min(b[axis], c[axis])) - _HALF)) - corner[axis], 0)
        high[axis] = wp.min(int(wp.floor(wp.max(a[axis], wp.max(b[axis], c[axis])) + _HALF)) - corner[axis], 7)
    # Measured from its first corner, the triangle is the same in every leaf, and small ones keep all their digits.
    start = wp.vec3d(corner) - a
    b = b - a
    c = c - a
    a = wp.vec3d()
    normal = wp.cross(b, c)
    slab = _shadow(normal, a, b, c)
    one = wp.float64(1.0)
    for x in range(low[0], high[0] + 1):
        word = wp.uint64(0)
        for y in range(low[1], high[1] + 1):
            if _apart_seen_along(wp.vec3d(_ZERO, _ZERO, one), a, b, c, start + wp.vec3d(wp.vec3i(x, y, 0))):
                continue
            for z in range(low[2], high[2] + 1):
                center = start + wp.vec3d(wp.vec3i(x, y, z))
                height = wp.dot(normal, center)
                if height >= slab[0] and height <= slab[1]:
                    if not _apart_seen_along(wp.vec3d(one, _ZERO, _ZERO), a, b, c, center):
                        if not _apart_seen_along(wp.vec3d(_ZERO, one, _ZERO), a, b, c, center):
                            word |= bit(8 * y + z)
        add_bits(sink, leaf, x, word)


class PairedTriangles(NamedTuple):
    """The triangles of several meshes end to end, and each with every leaf whose voxels it may touch."""

    points: wp.array  # vec3d, in voxel units
    faces: wp.array  # vec3i
    face_starts: wp.array  # each mesh's first face, then their number
    pair_faces: wp.array
    pair_keys: wp.array


def pair_with_leaves(
    meshes: Sequence[TriangleMesh], voxel_size: np.ndarray, origin: np.ndarray, device: wp.Device
) -> PairedTriangles | None:
    """Each mesh has its own lattice. None if there is no face."""
    filled = [grid for grid, mesh in enumerate(meshes) if mesh.num_faces]
    if not filled:
        return None
    with np.errstate(over="ignore"):
        reach = np.array([(meshes[grid].bounds - origin[grid]) / voxel_size[grid] for grid in filled])
    require_in_range(np.ceil(reach.min() - 0.5), np.floor(reach.max() + 0.5))

    vertex_starts = np.cumsum([0, *(mesh.num_vertices for mesh in meshes)]).tolist()
    face_starts = np.cumsum([0, *(mesh.num_faces for mesh in meshes)]).tolist()
    exact, rounded = empty(vertex_starts[-1], wp.vec3d, device), empty(vertex_starts[-1], wp.vec3, device)
    faces, lattice = empty(face_starts[-1], wp.vec3i, device), upload_lattice(voxel_size, origin, device)
    for grid in filled:
        mesh = meshes[grid]
        arguments = mesh.vertices, mesh.faces, lattice, grid, vertex_starts[grid], face_starts[grid]
        count = max(mesh.num_vertices, mesh.num_faces)
        launch(_APPEND_MESH[mesh.vertices.dtype], count, device, *arguments, exact, rounded, faces, grain=1 << 15)

    slack = 1 / 64 + float(np.abs(reach).max()) * 2**-19  # the leaves are found in float32
    try:
        pair_faces, pair_keys = triangle_pairs(rounded, faces, 0.5 + slack)
    except LimitError as error:
        spans = np.ptp(reach, axis=1)
        widest, axis = np.unravel_index(spans.argmax(), spans.shape)
        size, which = voxel_size[filled[widest], axis], "the mesh" if len(meshes) == 1 else f"mesh {filled[widest]}"
        raise type(error)(
            f"{error}. At a voxel size of {size:g}, {which} is {spans.max():,.0f} voxels across: "
            "is voxel_size in the mesh's units?"
        ) from None
    return PairedTriangles(
        exact, faces, upload(np.array(face_starts, np.int32), wp.int32, device), pair_faces, pair_keys
    )


def leaves_from_meshes(
    meshes: Sequence[TriangleMesh], voxel_size: np.ndarray, origin: np.ndarray, device: wp.Device
) -> Leaves:
    """One grid for each mesh."""
    if (triangles := pair_with_leaves(meshes, voxel_size, origin, device)) is None:
        return no_leaves(len(meshes), device)
    points, faces, starts, pair_faces, pair_keys = triangles
    pairs = pair_keys.shape[0]

    def run(sink: Sink) -> None:
        launch(_touch_voxels, pairs, device, pair_faces, pair_keys, points, faces, starts, sink, grain=256)

    return build_leaves(run, device, len(meshes), pairs, pairs, may_be_empty=True)
