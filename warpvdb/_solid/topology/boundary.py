"""Rims: the closed loops of edges at which patches end."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import CROWDED, OPEN, next_edge
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, zeros
from warpvdb._runtime.union_find import singletons, unite
from warpvdb._solid.topology.patches import FIXED_ONE, Patches, PatchView
from warpvdb._solid.triangles import mesh_of_face

wp.set_module_options(FORWARD_ONLY)


@dataclass(frozen=True, eq=False)
class Rims:
    following: wp.array  # (3F,) for each rim edge, the next one in its loop
    loops: wp.array  # vec2i: a loop's lowest edge and its length; the first `count` hold, in no fixed order
    count: int
    # For each patch:
    opening: np.ndarray  # the area of fans over its loops, in the units of `Patches.area`
    loop_counts: np.ndarray
    padded_edges: np.ndarray


@wp.func
def padded_length(length: int) -> int:
    """Loops are padded in the rim tree, so that few of its nodes cut one in two."""
    return (length + 3) & ~3


@wp.func
def _on_rim(patches: PatchView, edge: int) -> bool:
    return patches.twins[edge] == OPEN or patches.twins[edge] == CROWDED


@wp.func
def _forward(patches: PatchView, edge: int) -> int:
    """The next edge of the same face, in its patch's direction."""
    if (patches.sides[edge // 3] & 1) == 1:
        return next_edge(next_edge(edge))
    return next_edge(edge)


@wp.func
def rim_start(patches: PatchView, edge: int) -> wp.vec3:
    """Where an edge begins, in its patch's direction."""
    return patches.points[patches.corners[wp.where((patches.sides[edge // 3] & 1) == 1, next_edge(edge), edge)]]


@wp.kernel
def _link_edges(first: int, patches: PatchView, following: wp.array[int], parents: wp.array[int]) -> None:
    edge = first + wp.tid()
    if _on_rim(patches, edge):
        ahead = _forward(patches, edge)
        while patches.twins[ahead] >= 0:
            ahead = _forward(patches, patches.twins[ahead])
        following[edge] = ahead
        unite(parents, edge, ahead)


@wp.kernel
def _walk_loops(
    first: int,
    patches: PatchView,
    following: wp.array[int],
    parents: wp.array[int],
    loops: wp.array[wp.vec2i],
    sums: wp.array[wp.int64],
) -> None:
    """Three sums for each patch, and a last one that counts the loops."""
    start = first + wp.tid()
    if not _on_rim(patches, start) or parents[start] != start:
        return
    scale = patches.members[mesh_of_face(patches.members, start // 3)].inverse_span
    hub = rim_start(patches, start)
    last = wp.vec3()
    area = float(0.0)
    length = int(1)
    edge = following[start]
    while edge != start:
        spoke = (rim_start(patches, edge) - hub) * scale
        area += 0.5 * wp.length(wp.cross(last, spoke))
        last = spoke
        length += 1
        edge = following[edge]
    if length > 2:  # there and back again encloses nothing
        patch = patches.sides[start // 3] >> 1
        add_int64(sums, 3 * patch, wp.int64(area * FIXED_ONE))
        add_int64(sums, 3 * patch + 1, wp.int64(1))
        add_int64(sums, 3 * patch + 2, wp.int64(padded_length(length)))
        loops[int(add_int64(sums, sums.shape[0] - 1, wp.int64(1)))] = wp.vec2i(start, length)


def find_rims(patches: Patches) -> Rims | None:
    rim_edges, view = int(patches.rim_edges.sum()), patches.view
    if not rim_edges:
        return None
    device, edges = view.twins.device, view.twins.shape[0]
    following, parents = empty(edges, wp.int32, device), singletons(edges, device)
    loops, sums = empty(rim_edges // 3, wp.vec2i, device), zeros(3 * patches.count + 1, wp.int64, device)
    launch(_link_edges, edges, device, view, following, parents, grain=1 << 15)
    launch(_walk_loops, edges, device, view, following, parents, loops, sums, grain=1 << 15)
    table = read_array(sums)
    return Rims(following, loops, int(table[-1]), table[:-1:3] / FIXED_ONE, table[1::3], table[2::3])
