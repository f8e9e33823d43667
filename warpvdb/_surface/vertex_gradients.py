"""Gradients from marching cubes' vertices to the values: each vertex slides along its lattice edge."""

import warp as wp

from warpvdb._grid.leaves import LeafView, find_row
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.atomics import add_to_table
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._surface.marching import edge_start, edge_step

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _slide(
    first: int,
    leaves: LeafView,
    grid: int,
    size: wp.vec3,
    values: wp.array[float],
    iso: float,
    edges: wp.array[wp.vec4i],
    seed: Reals,
    sums: wp.array2d[float],
) -> None:
    vertex = first + wp.tid()
    ijk = edge_start(edges[vertex])
    axis = edges[vertex][3]
    near = int(find_row(leaves, grid, ijk))
    far = int(find_row(leaves, grid, ijk + edge_step(edges[vertex])))
    rise = values[far] - values[near]
    share = (iso - values[near]) / rise
    pull = float(load_row(seed, vertex)[axis]) * size[axis] / rise
    if wp.isfinite(rise):
        add_to_table(sums, near, 0, -pull * (1.0 - share))
        add_to_table(sums, far, 0, -pull * share)


def tie_to_values(
    vertices: wp.array, edges: wp.array, grid: SparseGrid, member: int, values: wp.array, iso: float
) -> wp.array:
    """The vertices of one grid of a batch, such that their gradients reach the batch's values."""

    def backward(seed: wp.array, sums: wp.array | None) -> None:
        if sums is not None:
            inputs = grid.leaves.view, member, wp.vec3(*grid.voxel_size[member]), values, iso, edges
            launch(_slide, edges.size, grid.device, *inputs, reals(seed), sums.reshape((sums.size, 1)), grain=1024)

    return differentiable(vertices, (values,), backward)
