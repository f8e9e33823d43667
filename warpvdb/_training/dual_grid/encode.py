"""From meshes to cells, fractions and flags."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.leaves import Leaves, no_leaves
from warpvdb._grid.triangles import pair_with_leaves
from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._mesh.reals import Reals, is_float64, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._training.dual_grid.crossings import crossed_cells
from warpvdb._training.dual_grid.vertices import list_by_leaf, place_vertices

wp.set_module_options(FORWARD_ONLY)

_INSET = wp.constant(wp.float64(1e-6))  # of the box's side


@wp.kernel
def _to_cells(
    first: int, vertices: Reals, low: wp.vec3d, size: wp.float64, shape: wp.vec3d, cells: wp.array2d[wp.float64]
) -> None:
    vertex = first + wp.tid()
    position = (load_row(vertices, vertex) - low) / size
    if not is_float64(vertices):  # round as the original does, so that vertices on lattice planes fall the same way
        position = wp.vec3d(wp.vec3(load_row(vertices, vertex) - low)) / wp.float64(wp.float32(size))
    for axis in range(3):
        # A face that lies on a side of the box belongs to the cells inside.
        inside = wp.clamp(position[axis], wp.float64(0.0), shape[axis] * (wp.float64(1.0) - _INSET))
        cells[vertex, axis] = wp.where(
            wp.abs(inside - position[axis]) < wp.float64(3.0) * _INSET * shape[axis], inside, position[axis]
        )


@wp.kernel
def _edge_ends(first: int, faces: wp.array[wp.vec3i], ends: wp.array2d[int]) -> None:
    edge = first + wp.tid()
    one, other = faces[edge // 3][edge % 3], faces[edge // 3][(edge + 1) % 3]
    ends[edge, 0] = wp.min(one, other)
    ends[edge, 1] = wp.max(one, other)


@wp.kernel
def _mark_shared(first: int, firsts: wp.array[int], shared: wp.array[wp.uint8]) -> None:
    edge = first + wp.tid()
    if firsts[edge] != edge:
        shared[edge] = wp.uint8(1)
        shared[firsts[edge]] = wp.uint8(1)


@wp.kernel
def _from_centers(first: int, points: wp.array[wp.vec3d]) -> None:
    points[first + wp.tid()] = points[first + wp.tid()] + wp.vec3d(wp.float64(0.5))


def _shared_edges(faces: wp.array) -> wp.array:
    """For each half-edge, whether another has its two vertex numbers. Unlike `twin_edges`, repeated faces count."""
    device, count = faces.device, 3 * faces.shape[0]
    ends, shared = empty((count, 2), wp.int32, device), zeros(count, wp.uint8, device)
    launch(_edge_ends, count, device, faces, ends, grain=1 << 16)
    launch(_mark_shared, count, device, first_equal_row(ends), shared, grain=1 << 16)
    return shared


def _in_cells(mesh: TriangleMesh, low: np.ndarray, size: float, shape: Sequence[int]) -> TriangleMesh:
    cells = empty((mesh.num_vertices, 3), wp.float64, mesh.device)
    frame = wp.vec3d(*low), size, wp.vec3d(*map(float, shape))
    launch(_to_cells, mesh.num_vertices, mesh.device, reals(mesh.vertices), *frame, cells, grain=1 << 14)
    return TriangleMesh(cells, mesh.faces, (mesh.bounds - low) / size)


def encode(
    meshes: Sequence[TriangleMesh], low: np.ndarray, size: float, shape: Sequence[int], device: wp.Device
) -> tuple[Leaves, wp.array, wp.array]:
    """A grid for each mesh, in the box of `shape` cells that starts at `low`."""
    ones, box = np.ones((len(meshes), 3)), wp.vec3i(*shape)
    triangles = pair_with_leaves([_in_cells(mesh, low, size, shape) for mesh in meshes], ones, ones / 2, device)
    if triangles is None:
        return no_leaves(len(meshes), device), empty((0, 3), wp.float32, device), empty((0, 3), wp.bool, device)
    points, faces = triangles.points, triangles.faces
    launch(_from_centers, points.shape[0], device, points, grain=1 << 16)
    leaves = crossed_cells(triangles, points, box)
    lists = list_by_leaf(leaves, triangles, points)
    del triangles  # its pairs are as large as a good part of the result
    return leaves, *place_vertices(leaves, lists, points, faces, _shared_edges(faces), box)
