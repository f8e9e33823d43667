"""A tree for each mesh of a batch, built as one: the mesh's number stands above the Morton code.

Each mesh has local coordinates of its own, and a search starts from its own root. So it meets no other mesh, and finds
what it would find in a forest of one.
"""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.layout import LEAF_SIZE, corners_of, leaf_link, morton_code, with_w
from warpvdb._bvh.rays import first_triangle
from warpvdb._bvh.tree import fit_boxes, tree_over
from warpvdb._mesh.reals import Reals, load_face, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32
from warpvdb._runtime.ordering import sort_buffers
from warpvdb._runtime.records import record
from warpvdb._runtime.search import run_of
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_BITS_PER_AXIS = wp.constant(10)  # with a triangle's number, these stay within the depth of the traversals' stacks
_FAR = wp.constant(1.0e9)


@wp.struct
class Forest:
    """`boxes` and `corners` are laid out as those of one tree."""

    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    order: wp.array[int]  # the face that each stored triangle is
    roots: wp.array[int]  # for each mesh, the link to start from
    spaces: wp.array2d[wp.float64]  # for each mesh, a centre and a scale


@record
class FirstHit:
    face: int  # or -1
    distance: float
    normal: wp.vec3  # of unit length, by the face's winding


@wp.func
def _to_local(spaces: wp.array2d[wp.float64], mesh: int, point: wp.vec3d) -> wp.vec3:
    return wp.vec3((point - wp.vec3d(spaces[mesh, 0], spaces[mesh, 1], spaces[mesh, 2])) * spaces[mesh, 3])


@wp.func
def first_hit(forest: Forest, mesh: int, origin: wp.vec3d, direction: wp.vec3) -> FirstHit:
    """Along a unit direction, from a point that is not far from the mesh."""
    start = _to_local(forest.spaces, mesh, origin)
    triangle, distance = first_triangle(forest.boxes, forest.corners, forest.roots[mesh], start, direction, _FAR)
    if triangle < 0:
        return FirstHit(-1, _FAR, wp.vec3())
    a, b, c = corners_of(forest.corners, triangle)
    return FirstHit(
        forest.order[triangle], distance / float(forest.spaces[mesh, 3]), wp.normalize(wp.cross(b - a, c - a))
    )


@wp.kernel
def _code_faces(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    starts: wp.array[int],
    spaces: wp.array2d[wp.float64],
    codes: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    """A thread takes one face."""
    face = first + wp.tid()
    mesh = run_of(starts, face)
    a, b, c = load_face(vertices, faces, face)
    middle = (wp.min(a, wp.min(b, c)) + wp.max(a, wp.max(b, c))) * wp.float64(0.5)
    place = morton_code(_to_local(spaces, mesh, middle), _BITS_PER_AXIS)
    codes[face] = (wp.int64(mesh) << wp.int64(3 * _BITS_PER_AXIS)) | place
    order[face] = face


@wp.func
def _root_link(links: wp.array[int], ranges: wp.array[wp.vec2i], begin: int, end: int) -> int:
    """A mesh of a few faces may share a leaf, and gets a link to its part of that. Any other has a node of its own."""
    if end - begin <= LEAF_SIZE:
        return wp.where(end > begin, leaf_link(begin, end), 0)
    node = int(0)
    while ranges[node][1] - ranges[node][0] > end - begin:
        node = links[node]
        if begin >= ranges[node][1]:
            node += 1
    return links[node]


@wp.kernel
def _store_corners(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    starts: wp.array[int],
    links: wp.array[int],
    ranges: wp.array[wp.vec2i],
    forest: Forest,
) -> None:
    """A thread stores one triangle, and finds one mesh's root."""
    i = first + wp.tid()
    if i < forest.order.shape[0]:
        mesh = run_of(starts, i)
        for k in range(3):
            corner = load_row(vertices, faces[forest.order[i], k])
            forest.corners[3 * i + k] = with_w(_to_local(forest.spaces, mesh, corner), 0.0)
    if i < forest.roots.shape[0]:
        forest.roots[i] = _root_link(links, ranges, starts[i], starts[i + 1])


def build_forest(joined: TriangleMesh, face_starts: Sequence[int], bounds: np.ndarray) -> Forest:
    """The faces of B meshes lie end to end in `joined`. `face_starts` is (B + 1,), and `bounds` (B, 2, 3)."""
    device = joined.device
    count = joined.num_faces
    meshes = len(bounds)
    sizes = (bounds[:, 1] - bounds[:, 0]).max(axis=1)
    scales = 2 / np.where(sizes > 0, sizes, 1)
    spaces = upload(np.column_stack([bounds[:, 0] / 2 + bounds[:, 1] / 2, scales]), wp.float64, device)
    starts = upload_int32(np.array(face_starts), device)
    vertices = reals(joined.vertices)

    codes, order = sort_buffers(count, device)
    launch(_code_faces, count, device, vertices, joined.faces, starts, spaces, codes, order)
    tree = tree_over(codes, order, 3 * _BITS_PER_AXIS + (meshes - 1).bit_length())
    corners = empty(3 * count, wp.vec4, device)
    forest = make(Forest, corners=corners, order=tree.order, roots=empty(meshes, wp.int32, device), spaces=spaces)
    launch(_store_corners, max(count, meshes), device, vertices, joined.faces, starts, tree.links, tree.ranges, forest)
    forest.boxes = fit_boxes(tree, corners)
    return forest
