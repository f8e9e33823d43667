"""The faces of a batch in one `WideTree`, and the questions about a point that a search by boxes can answer.

Each mesh has local coordinates of its own, from -1 to 1, and a search keeps to its faces. So it finds the same faces,
in the same order, as in a batch of one.
"""

import warp as wp

from warpvdb._bvh.layout import corners_of, morton_code, with_w
from warpvdb._bvh.piercing import crossing
from warpvdb._bvh.tree import BOX_MARGIN
from warpvdb._bvh.wide_tree import Search, WideTree, blank_tree, fit_levels, new_search, next_item, set_box
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.lanes import WITH_LANES, high_corner, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, part
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import first_not_below
from warpvdb._runtime.structs import make

wp.set_module_options(WITH_LANES)

_BITS_PER_AXIS = wp.constant(16)
_FAR = wp.constant(1.0e9)


@wp.struct
class FaceBoxes:
    """The tree's items are called triangles."""

    tree: WideTree
    order: wp.array[int]  # the face that each triangle is
    corners: wp.array[wp.vec4]  # three rows for each triangle, in local coordinates
    starts: wp.array[int]  # each mesh's first triangle, and their total
    spaces: wp.array[wp.vec4d]  # for each mesh, a centre and a scale


@wp.func
def to_local(spaces: wp.array[wp.vec4d], mesh: int, point: wp.vec3d) -> wp.vec3:
    space = spaces[mesh]
    return wp.vec3((point - wp.vec3d(space[0], space[1], space[2])) * space[3])


@wp.func
def search_in(boxes: FaceBoxes, mesh: int) -> Search:
    return new_search(boxes.starts[mesh], boxes.starts[mesh + 1])


@wp.func
def encloses(boxes: FaceBoxes, mesh: int, point: wp.vec3d) -> bool:
    """Whether a closed mesh winds around a point. Its faces are counted on the shorter way out along z."""
    start = to_local(boxes.spaces, mesh, point)
    way = wp.vec3(1.0, 1.0, wp.where(start[2] < 0.0, -1.0, 1.0))
    end = wp.vec3(start[0], start[1], way[2] * _FAR)
    turns = int(0)
    search = search_in(boxes, mesh)
    while True:
        search = next_item(boxes.tree, search, wp.min(start, end), wp.max(start, end))
        if search.item < 0:
            break
        a, b, c = corners_of(boxes.corners, search.item)
        turns += crossing(wp.cw_mul(a - start, way), wp.cw_mul(b - start, way), wp.cw_mul(c - start, way))
    return turns != 0


@wp.func
def comes_near(boxes: FaceBoxes, mesh: int, point: wp.vec3d, reach: wp.float64) -> bool:
    """Whether some face of a mesh is within `reach` of a point."""
    middle = to_local(boxes.spaces, mesh, point)
    radius = float(reach * boxes.spaces[mesh][3])
    search = search_in(boxes, mesh)
    while True:
        search = next_item(boxes.tree, search, middle - wp.vec3(radius), middle + wp.vec3(radius))
        if search.item < 0:
            break
        p, q, r = corners_of(boxes.corners, search.item)
        a = wp.vec3d(p - middle)
        b = wp.vec3d(q - middle)
        c = wp.vec3d(r - middle)
        if float(wp.length(mix(a, b, c, closest_weights(a, b, c, wp.vec3d())))) <= radius:
            return True
    return False


@wp.kernel
def _code_faces(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    owners: wp.array[int],
    spaces: wp.array[wp.vec4d],
    codes: wp.array[wp.int64],
    order: wp.array[int],
) -> None:
    """A thread places one face on its mesh's Morton curve."""
    face = first + wp.tid()
    mesh = int(0)
    if spaces.shape[0] > 1:
        mesh = owners[faces[face, 0]]
    a, b, c = load_face(vertices, faces, face)
    middle = (wp.min(a, wp.min(b, c)) + wp.max(a, wp.max(b, c))) * wp.float64(0.5)
    place = morton_code(to_local(spaces, mesh, middle), _BITS_PER_AXIS)
    codes[face] = (wp.int64(mesh) << wp.int64(3 * _BITS_PER_AXIS)) | place
    order[face] = face


@wp.kernel
def _store_triangles(
    first: int, vertices: Reals, faces: wp.array2d[int], codes: wp.array[wp.int64], boxes: FaceBoxes
) -> None:
    """A thread stores one triangle with its box, and finds where one mesh starts."""
    i = first + wp.tid()
    if i < faces.shape[0]:
        mesh = int(codes[i] >> wp.int64(3 * _BITS_PER_AXIS))
        p, q, r = load_face(vertices, faces, boxes.order[i])
        a = to_local(boxes.spaces, mesh, p)
        b = to_local(boxes.spaces, mesh, q)
        c = to_local(boxes.spaces, mesh, r)
        boxes.corners[3 * i] = with_w(a, 0.0)
        boxes.corners[3 * i + 1] = with_w(b, 0.0)
        boxes.corners[3 * i + 2] = with_w(c, 0.0)
        set_box(boxes.tree, i, low_corner(a, b, c) - wp.vec3(BOX_MARGIN), high_corner(a, b, c) + wp.vec3(BOX_MARGIN))
    if i < boxes.starts.shape[0]:
        boxes.starts[i] = first_not_below(codes, 0, faces.shape[0], wp.int64(i) << wp.int64(3 * _BITS_PER_AXIS))


def box_faces(joined: TriangleMesh, owners: wp.array | None, spaces: wp.array) -> FaceBoxes:
    """`owners` has each vertex's mesh, if there are several. Any mesh may have no faces."""
    device = joined.device
    count = joined.num_faces
    vertices = reals(joined.vertices)
    codes, order = sort_buffers(count, device)
    launch(_code_faces, count, device, vertices, joined.faces, owners, spaces, codes, order)
    if count:
        sort_pairs(codes, order, count, 3 * _BITS_PER_AXIS + (spaces.size - 1).bit_length())
    tree = blank_tree(count, device)
    boxes = make(
        FaceBoxes,
        tree=tree,
        order=part(order, 0, count),
        corners=empty(3 * count, wp.vec4, device),
        starts=empty(spaces.size + 1, wp.int32, device),
        spaces=spaces,
    )
    launch(_store_triangles, max(count, spaces.size + 1), device, vertices, joined.faces, codes, boxes, grain=4096)
    fit_levels(tree)
    return boxes
