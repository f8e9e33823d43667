"""Telling the small pieces of a mesh from the large ones."""

import warp as wp

from warpvdb._mesh.measures import center_and_size
from warpvdb._mesh.parts import connect, first_at_position
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros

wp.set_module_options(FORWARD_ONLY)

_STEPS = 2**29  # across the mesh; boxes are whole numbers, so that threads can share them


@wp.kernel
def _grow_boxes(
    first: int,
    vertices: Reals,
    roots: wp.array[int],
    used: wp.array[int],
    center: wp.vec3d,
    scale: wp.float64,
    boxes: wp.array[int],
) -> None:
    """Adds one vertex to its piece's box, which holds the most of each coordinate and of its negative."""
    vertex = first + wp.tid()
    if used[vertex] != 0:
        position = (load_row(vertices, vertex) - center) * scale
        for axis in range(3):
            max_int32(boxes, 6 * roots[vertex] + axis, int(wp.ceil(position[axis])))
            max_int32(boxes, 6 * roots[vertex] + 3 + axis, int(wp.ceil(-position[axis])))


@wp.func
def _longest_side(boxes: wp.array[int], root: int) -> int:
    x = boxes[6 * root] + boxes[6 * root + 3]
    y = boxes[6 * root + 1] + boxes[6 * root + 4]
    z = boxes[6 * root + 2] + boxes[6 * root + 5]
    return wp.max(x, wp.max(y, z))


@wp.kernel
def _judge(
    first: int,
    faces: wp.array2d[int],
    roots: wp.array[int],
    boxes: wp.array[int],
    least: int,
    kept: wp.array[wp.bool],
    dropped: wp.array[int],
) -> None:
    """Flags the face of one number if its piece is large. Counts the vertex of that number if it leads a small one."""
    i = first + wp.tid()
    if i < faces.shape[0]:
        kept[i] = _longest_side(boxes, roots[faces[i, 0]]) >= least
    if i < roots.shape[0]:
        if _longest_side(boxes, i) >= 0 and _longest_side(boxes, i) < least:
            add_int32(dropped, 0, 1)


def in_large_pieces(mesh: TriangleMesh, least: float) -> tuple[wp.array, int]:
    """(F,) bool: the faces of the pieces whose longest side is at least this. Also how many pieces are smaller."""
    device = mesh.device
    center, size = center_and_size(mesh.bounds)
    roots, used = connect(mesh.faces, first_at_position(mesh.vertices))
    boxes = full(6 * mesh.num_vertices, -_STEPS, wp.int32, device)
    kept = empty(mesh.num_faces, wp.bool, device)
    dropped = zeros(1, wp.int32, device)
    launch(
        _grow_boxes, mesh.num_vertices, device, reals(mesh.vertices), roots, used, tuple(center), _STEPS / size, boxes
    )
    steps = int(min(least / size, 2) * _STEPS)
    launch(_judge, max(mesh.num_faces, mesh.num_vertices), device, mesh.faces, roots, boxes, steps, kept, dropped)
    return kept, read(dropped)[0]
