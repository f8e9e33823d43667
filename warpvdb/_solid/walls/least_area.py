"""Spanning a loop with the triangles of least area.

A fan over a bent or tangled loop would fold, and cut through the air around the model. This is the dynamic programme
of Barequet and Sharir, "Filling Gaps in the Boundary of a Polyhedron" (1995). It is cubic, so a long loop is first cut
down to evenly spaced corners, and each stretch between two of those gets a small fan.
"""

import warp as wp

from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.lanes import quick_sqrt
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads, sync_subgroup
from warpvdb._solid.topology.boundary import Loops, edges_in_loop, patch_of_edge

wp.set_module_options(FORWARD_ONLY)

_MOST_CORNERS = wp.constant(96)
_WIDTH = wp.constant(32)  # GPU threads that share a loop
_CHORD_COST = wp.constant(1.0e-3)  # of its square: among spans of equal area, it favours short edges


@wp.struct
class _Tables:
    roots: wp.array[int]  # of the loops to span, in no fixed order
    starts: wp.array[wp.vec2i]  # of each one's corners, and of its square of cells
    corners: wp.array[int]  # edges
    points: wp.array[wp.vec3]
    costs: wp.array[float]  # cell (i, j) is for the part of the loop from corner i to corner j
    middles: wp.array[wp.uint8]  # the third corner of its triangle on that chord


@wp.func
def span_of(loops: Loops, spans: wp.array[wp.vec2i], edge: int) -> wp.vec3i:
    """An edge's triangle, which runs against the loop and so faces as the walls do; or -1."""
    ends = spans[edge]
    return wp.where(ends[0] < 0, wp.vec3i(-1), wp.vec3i(ends[1], loops.tails[edge], ends[0]))


@wp.func
def _stride(edges: int) -> int:
    return (edges + _MOST_CORNERS - 1) // _MOST_CORNERS


@wp.func
def _corner_count(edges: int) -> int:
    return (edges + _stride(edges) - 1) // _stride(edges)


@wp.kernel
def _make_room(
    first: int,
    loops: Loops,
    weights: wp.array[int],
    spans: wp.array[wp.vec2i],
    tables: _Tables,
    totals: wp.array[wp.int64],
) -> None:
    """The thread of a loop's root reserves its tables. The totals are of loops, corners and cells."""
    edge = first + wp.tid()
    spans[edge] = wp.vec2i(-1)
    if loops.roots[edge] == edge and edges_in_loop(loops, edge) > 2 and weights[patch_of_edge(loops, edge)] != 0:
        count = wp.int64(_corner_count(edges_in_loop(loops, edge)))
        place = int(add_int64(totals, 0, wp.int64(1)))
        tables.roots[place] = edge
        tables.starts[place] = wp.vec2i(int(add_int64(totals, 1, count)), int(add_int64(totals, 2, count * count)))


@wp.kernel
def _span_loops(first: int, loops: Loops, tables: _Tables, spans: wp.array[wp.vec2i]) -> None:
    """A subgroup takes one loop: it fills the table of costs, and then reads the triangles from it."""
    item = first + wp.tid()
    width = subgroup_size(_WIDTH)
    lane = item % width
    root = tables.roots[item // width]
    start = tables.starts[item // width]
    edges = edges_in_loop(loops, root)
    base = start[0]
    cells = start[1]
    stride = _stride(edges)
    count = _corner_count(edges)
    if lane == 0:
        edge = int(root)
        corner = int(root)
        for step in range(edges):
            after = loops.following[edge]
            if step % stride == 0:
                corner = edge
                tables.corners[base + step // stride] = edge
                tables.points[base + step // stride] = loops.patches.points[loops.tails[edge]]
            spans[edge] = wp.where(corner == edge, wp.vec2i(-1), wp.vec2i(loops.tails[corner], loops.tails[after]))
            edge = after
    sync_subgroup(_WIDTH)

    for apart in range(1, count):
        for i in range(lane, count - apart, width):
            j = i + apart
            least = wp.where(apart == 1, 0.0, 1.0e30)
            best = i + 1
            a = tables.points[base + i]
            chord = tables.points[base + j] - a
            for k in range(i + 1, j):
                cost = 0.5 * quick_sqrt(wp.length_sq(wp.cross(chord, tables.points[base + k] - a)))
                cost += tables.costs[cells + i * count + k] + tables.costs[cells + j * count + k]
                best = wp.where(cost < least, k, best)
                least = wp.min(cost, least)
            least += _CHORD_COST * wp.length_sq(chord)
            tables.costs[cells + i * count + j] = least
            tables.costs[cells + j * count + i] = least  # so that both reads above run along a row
            tables.middles[cells + i * count + j] = wp.uint8(best)
        sync_subgroup(_WIDTH)

    for k in range(1 + lane, count - 1, width):
        low = int(0)
        high = count - 1
        middle = int(tables.middles[cells + high])
        while middle != k:
            low = wp.where(middle < k, middle, low)
            high = wp.where(middle < k, high, middle)
            middle = int(tables.middles[cells + low * count + high])
        earlier = tables.corners[base + low]
        later = tables.corners[base + high]
        spans[tables.corners[base + k]] = wp.vec2i(loops.tails[earlier], loops.tails[later])


def span_loops(loops: Loops, weights: wp.array) -> wp.array:
    """For the loops of the patches that have a weight.

    A triangle belongs to its middle corner. So each edge gets the vertices before and after its tail in one, or -1.
    """
    device = weights.device
    edges = loops.tails.shape[0]
    spans = empty(edges, wp.vec2i, device)
    listed = {"roots": empty(edges // 3, wp.int32, device), "starts": empty(edges // 3, wp.vec2i, device)}
    totals = zeros(3, wp.int64, device)
    launch(_make_room, edges, device, loops, weights, spans, make(_Tables, **listed), totals)
    count, corners, cells = read(totals)
    if count:
        tables = make(
            _Tables,
            **listed,
            corners=empty(corners, wp.int32, device),
            points=empty(corners, wp.vec3, device),
            costs=empty(cells, wp.float32, device),
            middles=empty(cells, wp.uint8, device),
        )
        launch(_span_loops, count * subgroup_threads(device, _WIDTH), device, loops, tables, spans, grain=16)
    return spans
