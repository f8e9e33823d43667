"""A tree over boundary edges, for finding the edge on the far side of a slit."""

import warp as wp

from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.native_objects import WarpBvh
from warpvdb._solid.topology.boundary import Loops, head_of, mesh_of_edge, tail_of
from warpvdb._solid.triangles import quick_builder

wp.set_module_options(FORWARD_ONLY)

# A search that meets more edges gives up, so that a tangle costs each of its edges no more than this.
MOST_VISITS = wp.constant(96)


@wp.kernel
def _box_edges(
    first: int, loops: Loops, lows: wp.array[wp.vec3], highs: wp.array[wp.vec3], meshes: wp.array[int]
) -> None:
    """A thread takes one edge."""
    edge = first + wp.tid()
    lows[edge] = wp.min(tail_of(loops, edge), head_of(loops, edge))
    highs[edge] = wp.max(tail_of(loops, edge), head_of(loops, edge))
    meshes[edge] = mesh_of_edge(loops, edge)


def edge_tree(loops: Loops) -> wp.Bvh:
    device = loops.tails.device
    count = loops.tails.shape[0]
    lows = empty(count, wp.vec3, device)
    highs = empty(count, wp.vec3, device)
    meshes = empty(count, wp.int32, device)
    launch(_box_edges, count, device, loops, lows, highs, meshes)
    groups = meshes if loops.patches.members.shape[0] > 1 else None
    return WarpBvh(lows, highs, constructor=quick_builder(device), groups=groups)


@wp.func
def root_for(tree: wp.uint64, loops: Loops, edge: int) -> int:
    """Where a search starts, to meet only the edges of this one's mesh."""
    if loops.patches.members.shape[0] == 1:
        return -1
    return wp.bvh_get_group_root(tree, mesh_of_edge(loops, edge))


@wp.func
def free_side(loops: Loops, edge: int) -> wp.vec3:
    """The unit vector that leaves an edge's face across that edge, in the face's plane."""
    patches = loops.patches
    half_edge = loops.half_edges[edge]
    start = patches.points[patches.corners[half_edge]]
    along = patches.points[patches.corners[next_edge(half_edge)]] - start
    apex = patches.points[patches.corners[next_edge(next_edge(half_edge))]] - start
    return wp.normalize(wp.cross(along, wp.cross(along, apex)))
