"""Boundary loops: the closed loops of edges at which patches end."""

import warp as wp

from warpvdb._mesh.adjacency import CROWDED, OPEN, next_edge
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import find_root, singletons, unite
from warpvdb._solid.topology.patches import Patches, PatchView
from warpvdb._solid.triangles import mesh_of_face

wp.set_module_options(FORWARD_ONLY)

# A loop's sums are fixed-point, in units of its mesh's longest side. They are its number of edges, its length, and its
# midpoints weighted by length, measured from its first corner.
_EDGES, _LENGTH, _MOMENT, _SUMS = map(wp.constant, (0, 1, 2, 5))
LOOP_ONE = wp.constant(2.0**36)


@wp.struct
class Loops:
    """Edge i runs from vertex `tails[i]` to vertex `tails[following[i]]`. Edges are in the order of their faces."""

    patches: PatchView
    half_edges: wp.array[int]  # where each edge comes from
    tails: wp.array[int]
    following: wp.array[int]
    roots: wp.array[int]  # the lowest edge of the same loop
    sums: wp.array[wp.int64]  # those of each loop are kept with its root


@wp.func
def tail_of(loops: Loops, edge: int) -> wp.vec3:
    return loops.patches.points[loops.tails[edge]]


@wp.func
def head_of(loops: Loops, edge: int) -> wp.vec3:
    return tail_of(loops, loops.following[edge])


@wp.func
def patch_of_edge(loops: Loops, edge: int) -> int:
    return loops.patches.sides[loops.half_edges[edge] // 3] >> 1


@wp.func
def mesh_of_edge(loops: Loops, edge: int) -> int:
    return mesh_of_face(loops.patches.members, loops.half_edges[edge] // 3)


@wp.func
def scale_of(loops: Loops, edge: int) -> float:
    return loops.patches.members[mesh_of_edge(loops, edge)].inverse_span


@wp.func
def _sum(loops: Loops, edge: int, column: int) -> wp.int64:
    return loops.sums[_SUMS * loops.roots[edge] + column]


@wp.func
def edges_in_loop(loops: Loops, edge: int) -> int:
    return int(_sum(loops, edge, _EDGES))


@wp.func
def perimeter_of(loops: Loops, edge: int) -> float:
    """Of an edge's loop, in voxels."""
    return float(_sum(loops, edge, _LENGTH)) / (LOOP_ONE * scale_of(loops, edge))


@wp.func
def centroid_of(loops: Loops, edge: int) -> wp.vec3:
    x = _sum(loops, edge, _MOMENT)
    y = _sum(loops, edge, _MOMENT + 1)
    z = _sum(loops, edge, _MOMENT + 2)
    weight = wp.max(float(_sum(loops, edge, _LENGTH)), 1.0) * scale_of(loops, edge)
    return tail_of(loops, loops.roots[edge]) + wp.vec3(float(x), float(y), float(z)) / weight


@wp.func
def _forward(patches: PatchView, edge: int) -> int:
    """The next half-edge of the same face, in its patch's direction."""
    if (patches.sides[edge // 3] & 1) == 1:
        return next_edge(next_edge(edge))
    return next_edge(edge)


@wp.kernel
def _flag_edges(first: int, twins: wp.array[int], places: wp.array[int]) -> None:
    """A thread flags one half-edge if it has no twin."""
    edge = first + wp.tid()
    places[edge] = int(twins[edge] == OPEN or twins[edge] == CROWDED)


@wp.kernel
def _link_edges(first: int, places: wp.array[int], loops: Loops) -> None:
    """A thread finds the edge that follows one boundary edge, by turning around its head within the patch."""
    edge = first + wp.tid()
    place = places[edge]
    patches = loops.patches
    if places[edge + 1] == place:
        return
    ahead = _forward(patches, edge)
    while patches.twins[ahead] >= 0:
        ahead = _forward(patches, patches.twins[ahead])
    loops.half_edges[place] = edge
    loops.tails[place] = patches.corners[wp.where((patches.sides[edge // 3] & 1) == 1, next_edge(edge), edge)]
    loops.following[place] = places[ahead]


@wp.kernel
def _join_edges(first: int, following: wp.array[int], roots: wp.array[int]) -> None:
    """A thread joins one edge to the next."""
    edge = first + wp.tid()
    unite(roots, edge, following[edge])


@wp.kernel
def _sum_outlines(first: int, parents: wp.array[int], loops: Loops) -> None:
    """A thread adds one edge to its loop's sums."""
    edge = first + wp.tid()
    root = find_root(parents, edge)
    scale = scale_of(loops, edge)
    loops.roots[edge] = root
    tail = tail_of(loops, edge)
    head = head_of(loops, edge)
    length = wp.length(head - tail) * scale * LOOP_ONE
    middle = ((tail - tail_of(loops, root)) + (head - tail_of(loops, root))) * (0.5 * scale)
    add_int64(loops.sums, _SUMS * root + _EDGES, wp.int64(1))
    add_int64(loops.sums, _SUMS * root + _LENGTH, wp.int64(length))
    for k in range(3):
        add_int64(loops.sums, _SUMS * root + _MOMENT + k, wp.int64(middle[k] * length))


def measured_loops(edges: Loops) -> Loops:
    """`edges` with their roots and sums filled in."""
    device = edges.tails.device
    count = edges.tails.shape[0]
    outline = {name: getattr(edges, name) for name in ("patches", "half_edges", "tails", "following")}
    loops = make(Loops, **outline, roots=empty(count, wp.int32, device), sums=zeros(_SUMS * count, wp.int64, device))
    parents = singletons(count, device)
    launch(_join_edges, count, device, loops.following, parents)
    launch(_sum_outlines, count, device, parents, loops, grain=2048)
    return loops


def find_loops(patches: Patches) -> "Loops | None":
    """They run as their patches do. None if no patch has a boundary."""
    count = int(patches.boundary_edges.sum())
    view = patches.view
    if not count:
        return None
    device = view.twins.device
    total = view.twins.shape[0]
    places = empty(total + 1, wp.int32, device)
    launch(_flag_edges, total, device, view.twins, places, grain=1 << 16)
    prefix_sums(places, total + 1)
    arrays = {name: empty(count, wp.int32, device) for name in ("half_edges", "tails", "following")}
    edges = make(Loops, patches=view, **arrays)
    launch(_link_edges, total, device, places, edges, grain=1 << 15)
    return measured_loops(edges)
