"""From cells, fractions and flags to triangles: a quad around each crossed edge whose four cells are there."""

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.leaves import LeafView, neighbor_table, row_in_leaf, voxel_of_row
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._limits import MAX_ROWS
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.ordering import to_offsets
from warpvdb._training.dual_grid.crossings import turned_back

wp.set_module_options(FORWARD_ONLY)

_FAR = 2**16  # voxels from the world's origin; beyond, float32 is coarser than a byte of a fraction


@wp.func
def _row_beside(leaves: LeafView, neighbors: wp.array2d[int], leaf: int, cell: wp.vec3i, step: wp.vec3i) -> int:
    slot = neighbor_slot(((cell[0] & 7) + step[0]) >> 3, ((cell[1] & 7) + step[1]) >> 3, ((cell[2] & 7) + step[2]) >> 3)
    return int(row_in_leaf(leaves, neighbors[leaf, slot], cell + step))


@wp.func
def _offset(fractions: wp.array2d[float], row: int, step: wp.vec3i) -> wp.vec3:
    return wp.vec3(fractions[row, 0], fractions[row, 1], fractions[row, 2]) + wp.vec3(step)


@wp.func
def _flatness(a: wp.vec3, b: wp.vec3, c: wp.vec3, d: wp.vec3) -> float:
    """The cosine of the bend along the diagonal ac."""
    return wp.dot(wp.normalize(wp.cross(b - a, c - a)), wp.normalize(wp.cross(c - a, d - a)))


@wp.kernel
def _quads(
    first: int,
    leaves: LeafView,
    neighbors: wp.array2d[int],
    begin: int,
    fractions: wp.array2d[float],
    crossed: wp.array2d[wp.bool],
    weights: wp.array[float],
    starts: wp.array[int],
    faces: wp.array2d[int],
) -> None:
    """Without `faces`, this counts each cell's quads."""
    vertex = first + wp.tid()
    row, writing, count = begin + vertex, faces.shape[0] > 0, int(0)
    if crossed[row, 0] or crossed[row, 1] or crossed[row, 2]:
        leaf, cell = voxel_of_row(leaves, wp.int64(row))
        for axis in range(3):
            if crossed[row, axis]:
                to_b, to_c, to_d = turned_back(0, 1, 0, axis), turned_back(1, 1, 0, axis), turned_back(1, 0, 0, axis)
                b = _row_beside(leaves, neighbors, leaf, cell, to_b)
                c = _row_beside(leaves, neighbors, leaf, cell, to_c)
                d = _row_beside(leaves, neighbors, leaf, cell, to_d)
                if b >= 0 and c >= 0 and d >= 0:
                    if writing:
                        p, q = _offset(fractions, row, wp.vec3i()), _offset(fractions, b, to_b)
                        r, s = _offset(fractions, c, to_c), _offset(fractions, d, to_d)
                        along_ac = _flatness(p, q, r, s) >= _flatness(q, r, s, p)
                        if is_given(weights):
                            along_ac = weights[row] * weights[c] > weights[b] * weights[d]
                        face = 2 * (starts[vertex] + count)
                        one = wp.where(along_ac, wp.vec3i(row, b, c), wp.vec3i(row, b, d))
                        other = wp.where(along_ac, wp.vec3i(row, c, d), wp.vec3i(d, b, c))
                        for k in range(3):
                            faces[face, k] = one[k] - begin
                            faces[face + 1, k] = other[k] - begin
                    count += 1
    if not writing:
        starts[vertex] = count


@wp.kernel
def _positions(
    first: int,
    leaves: LeafView,
    begin: int,
    fractions: wp.array2d[float],
    low: wp.vec3d,
    size: wp.vec3d,
    vertices: Reals,
) -> None:
    vertex = first + wp.tid()
    _leaf, cell = voxel_of_row(leaves, wp.int64(begin + vertex))
    within = wp.vec3d(_offset(fractions, begin + vertex, wp.vec3i()))
    store_row(vertices, vertex, low + wp.cw_mul(size, wp.vec3d(cell) + within))


@wp.kernel
def _pull_back(first: int, begin: int, size: wp.vec3d, seed: Reals, sums: wp.array2d[float]) -> None:
    vertex = first + wp.tid()
    pull = wp.vec3(wp.cw_mul(size, load_row(seed, vertex)))
    for axis in range(3):
        sums[begin + vertex, axis] = sums[begin + vertex, axis] + pull[axis]


def decode(grid: SparseGrid, fractions: wp.array, crossed: wp.array, weights: wp.array | None) -> list[TriangleMesh]:
    """A mesh for each grid, with a vertex for each of its cells, in their order."""
    leaves, device = grid.leaves, grid.device
    neighbors, meshes = neighbor_table(leaves.keys, leaves.starts), []
    row_starts = grid.row_starts if leaves.num_grids > 1 else [0, leaves.num_voxels]
    for member, (size, origin) in enumerate(zip(grid.voxel_size, grid.origin, strict=True)):
        begin, count = row_starts[member], row_starts[member + 1] - row_starts[member]
        if 6 * count > MAX_ROWS:
            raise LimitError(f"a grid of {count:,} cells may have more faces than the limit of {MAX_ROWS:,}")
        starts, inputs = (
            empty(count + 1, wp.int32, device),
            (leaves.view, neighbors, begin, fractions, crossed, weights),
        )
        launch(_quads, count, device, *inputs, starts, None, grain=2048)
        vertices = empty((count, 3), wp.float64 if np.abs(origin / size).max() > _FAR else wp.float32, device)
        frame = wp.vec3d(*(origin - size / 2)), wp.vec3d(*size)
        launch(_positions, count, device, leaves.view, begin, fractions, *frame, reals(vertices), grain=4096)
        faces = empty((2 * to_offsets(starts), 3), wp.int32, device)
        launch(_quads, count if faces.size else 0, device, *inputs, starts, faces, grain=1024)
        meshes.append(TriangleMesh(_tied_to(fractions, vertices, begin, frame[1]), faces))
    return meshes


def _tied_to(fractions: wp.array, vertices: wp.array, begin: int, size: wp.vec3d) -> wp.array:
    def backward(seed: wp.array, sums: wp.array | None) -> None:
        if sums is not None:
            launch(_pull_back, seed.shape[0], seed.device, begin, size, reals(seed), sums)

    return differentiable(vertices, (fractions,), backward)
