"""Telling the small pieces of a mesh from the large ones."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._mesh.measures import center_and_size
from warpvdb._mesh.model import Model
from warpvdb._mesh.parts import connect, first_at_position
from warpvdb._mesh.reals import Reals, load_face, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full

wp.set_module_options(FORWARD_ONLY)

_STEPS = 2**29  # across the mesh; boxes are whole numbers, so that threads can share them


class Pieces(NamedTuple):
    """The connected pieces of a mesh, longest first. So a void comes after the shell around it."""

    ranks: np.ndarray  # for each face, its piece
    sides: np.ndarray  # the longest of each piece's box
    areas: np.ndarray
    faces: np.ndarray  # how many it has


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
def _describe_faces(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    roots: wp.array[int],
    boxes: wp.array[int],
    scale: wp.float64,
    rows: wp.array[wp.vec3d],
) -> None:
    """Writes one face's piece, that piece's longest side, and its own area. Lengths are in steps."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    root = roots[faces[face, 0]]
    area = wp.length(wp.cross((b - a) * scale, (c - a) * scale)) / wp.float64(2.0)
    rows[face] = wp.vec3d(wp.float64(root), wp.float64(_longest_side(boxes, root)), area)


def find_pieces(mesh: TriangleMesh) -> Pieces:
    device = mesh.device
    center, size = center_and_size(mesh.bounds)
    scale = _STEPS / (size or 1.0)
    vertices = reals(mesh.vertices)
    roots, used = connect(mesh.faces, first_at_position(mesh.vertices))
    boxes = full(6 * mesh.num_vertices, -_STEPS, wp.int32, device)
    rows = empty(mesh.num_faces, wp.vec3d, device)
    launch(_grow_boxes, mesh.num_vertices, device, vertices, roots, used, tuple(center), scale, boxes)
    launch(_describe_faces, mesh.num_faces, device, vertices, mesh.faces, roots, boxes, scale, rows)
    face_roots, sides, areas = rows.numpy().T
    _, firsts, ranks = np.unique(np.int64(face_roots) - (np.int64(sides) << 31), return_index=True, return_inverse=True)
    return Pieces(ranks, sides[firsts] / scale, np.bincount(ranks, areas) / scale**2, np.bincount(ranks))


def without_small_pieces(model: Model, least: float) -> tuple[Model, int]:
    """Keeps the pieces whose longest side is at least this. Also gives the number of the others."""
    pieces = find_pieces(model.arrays)
    is_small = pieces.sides < least
    return model.of_faces(~is_small[pieces.ranks]) if is_small.any() else model, int(is_small.sum())
