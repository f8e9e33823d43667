"""Welding cracks: open edges whose ends nearly meet become one edge.

Rounding to a lattice cannot do that, because two close vertices may round apart. This joins the faces of a mesh whose
copies of each vertex differ by noise.
"""

from dataclasses import replace

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import OPEN
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, upload_int32, zeros
from warpvdb._runtime.union_find import find_root, singletons, unite
from warpvdb._solid.thresholds import CRACK_SHARE_OF_EDGE, CRACK_SHARE_OF_MODEL, CRACK_VOXELS
from warpvdb._solid.topology.boundary import Loops, head_of, mesh_of_edge, patch_of_edge, tail_of
from warpvdb._solid.topology.edge_tree import MOST_VISITS, root_for
from warpvdb._solid.topology.patches import Patches, PatchView
from warpvdb._solid.triangles import Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _weld_ends(
    first: int,
    loops: Loops,
    tree: wp.uint64,
    chosen: wp.array[int],
    widths: wp.array[float],
    parents: wp.array[int],
    welded: wp.array[int],
) -> None:
    """A thread finds the edge that nearly coincides with one open edge, and joins their ends."""
    edge = first + wp.tid()
    if chosen[patch_of_edge(loops, edge)] == 0 or loops.patches.twins[loops.half_edges[edge]] != OPEN:
        return
    tail = tail_of(loops, edge)
    head = head_of(loops, edge)
    width = wp.min(widths[mesh_of_edge(loops, edge)], CRACK_SHARE_OF_EDGE * wp.length(head - tail))
    middle = (tail + head) * 0.5
    query = wp.bvh_query_aabb(tree, middle - wp.vec3(width), middle + wp.vec3(width), root_for(tree, loops, edge))
    other = int(0)
    visits = int(0)
    best = int(-1)
    least = float(width)
    while wp.bvh_query_next(query, other):
        visits += 1
        if visits > MOST_VISITS:
            return
        start = tail_of(loops, other)
        end = head_of(loops, other)
        alike = wp.max(wp.length(start - tail), wp.length(end - head))
        opposed = wp.max(wp.length(start - head), wp.length(end - tail))
        gap = wp.min(alike, opposed)
        match = 2 * other + int(opposed < alike)
        if other != edge and (gap < least or (gap == least and match < best)):
            best = match
            least = gap
    if best >= 0:
        ends = wp.vec2i(loops.tails[best >> 1], loops.tails[loops.following[best >> 1]])
        unite(parents, loops.tails[edge], ends[best & 1])
        unite(parents, loops.tails[loops.following[edge]], ends[1 - (best & 1)])
        add_int32(welded, patch_of_edge(loops, edge), int(least > 0.0))


@wp.kernel
def _move_corners(
    first: int,
    faces: wp.array[wp.vec3i],
    patches: PatchView,
    chosen: wp.array[int],
    parents: wp.array[int],
    moved: wp.array[wp.vec3i],
) -> None:
    """A thread moves one face's corners to the vertices that they were joined to."""
    f = first + wp.tid()
    face = faces[f]
    if chosen[mesh_of_face(patches.members, f)] != 0:
        for k in range(3):
            root = find_root(parents, patches.corners[3 * f + k])
            face[k] = wp.where(root == patches.corners[3 * f + k], face[k], root)
    moved[f] = face


def match_cracks(loops: Loops, patches: Patches, tree: wp.Bvh, chosen: np.ndarray) -> tuple[wp.array, np.ndarray]:
    """For the cracks beside the `chosen` patches: a union-find of the vertices, and each patch's matched edges."""
    device = loops.tails.device
    widths = upload(
        np.minimum(patches.sizes * CRACK_SHARE_OF_MODEL, CRACK_VOXELS).astype(np.float32), wp.float32, device
    )
    parents = singletons(patches.view.points.shape[0], device)
    welded = zeros(patches.count, wp.int32, device)
    launch(
        _weld_ends,
        loops.tails.shape[0],
        device,
        loops,
        tree.id,
        upload_int32(chosen, device),
        widths,
        parents,
        welded,
        grain=256,
    )
    return parents, read_array(welded)


def weld_cracks(triangles: Triangles, patches: Patches, vertices: wp.array, meshes: np.ndarray) -> Triangles:
    """The triangles with the matched `vertices` of the chosen `meshes` made one."""
    device = triangles.device
    moved = empty(triangles.count, wp.vec3i, device)
    chosen = upload_int32(meshes, device)
    launch(_move_corners, triangles.count, device, triangles.faces, patches.view, chosen, vertices, moved)
    return replace(triangles, faces=moved)
