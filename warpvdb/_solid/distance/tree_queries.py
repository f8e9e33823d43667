"""Distances at any range. Past a few voxels, a tree walk for each sample beats going through its leaf's faces."""

import warp as wp

from warpvdb._grid.leaves import Leaves
from warpvdb._grid.rows import list_voxels, voxel_in
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.pairs import find_pairs
from warpvdb._solid.distance.leaf_distances import squared_distances
from warpvdb._solid.lattice import LONGEST_VISIT
from warpvdb._solid.triangles import Triangles, distance_tree

wp.set_module_options(FORWARD_ONLY)


@wp.func
def distance_to(tree: wp.uint64, ijk: wp.vec3i, reach: float) -> float:
    """Cut off at `reach`."""
    point = wp.vec3(ijk)
    found = wp.mesh_query_point_no_sign(tree, point, reach)
    if not found.result:
        return reach
    return wp.length(wp.mesh_eval_position(tree, found.face, found.u, found.v) - point)


@wp.kernel
def _ask_tree(first: int, tree: wp.uint64, ijk: wp.array2d[int], reach: float, squares: wp.array[float]) -> None:
    """A thread measures one voxel."""
    row = first + wp.tid()
    distance = distance_to(tree, voxel_in(ijk, row), reach)
    squares[row] = distance * distance


def squares_within(triangles: Triangles, leaves: Leaves, reach: float) -> wp.array:
    """For each voxel, the squared distance to the triangles, cut off at `reach`. Past LONGEST_VISIT, for one mesh."""
    if reach <= LONGEST_VISIT:
        return squared_distances(triangles, find_pairs(triangles, reach, 2 * leaves.count), reach, leaves)
    tree = distance_tree(triangles.as_mesh())
    squares = empty(leaves.num_voxels, wp.float32, leaves.device)
    launch(_ask_tree, squares.size, leaves.device, tree.id, list_voxels(leaves), min(reach, 1e9), squares, grain=128)
    return squares
