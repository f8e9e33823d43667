"""For each mesh, a tree over the edges of its boundary loops, in loop order, four children to a node."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32, arrive_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload, zeros
from warpvdb._runtime.ordering import prefix_sums, sort_buffers, sort_pairs
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._solid.sign.fixed_point import STEP, snap
from warpvdb._solid.topology.boundary import Loops, edges_in_loop, mesh_of_edge, tail_of

wp.set_module_options(FORWARD_ONLY)

_FIRST_EDGE, _EDGES, _FIRST_NODE, _TOP, _LOOPS = map(wp.constant, range(5))


@record
class LoopNode:
    """A run of 4**level edges: whole loops, and up to two arcs that its chords close."""

    low: wp.vec3
    high: wp.vec3
    area: wp.vec3  # of the loops and closed arcs: the dipole
    bulk: float  # the same with nothing cancelled: a bound on the dipole's error
    chords: wp.vec4i  # first and last edge of each arc, -1 for no arc


@wp.struct
class LoopForest:
    tails: wp.array[wp.vec3i]
    heads: wp.array[wp.vec3i]
    nodes: wp.array[LoopNode]
    trees: wp.array2d[int]  # a row for each mesh


@record
class LoopTree:
    """One mesh's part of the forest."""

    tails: wp.array[wp.vec3i]
    heads: wp.array[wp.vec3i]
    nodes: wp.array[LoopNode]  # node k of level l ≥ 1 is at (2k + 1)·2**(l - 1), which no other node takes
    top: int
    tolerance: float  # the error that one dipole may make, as a solid angle


@wp.func
def tree_of(forest: LoopForest, mesh: int) -> LoopTree:
    begin = forest.trees[mesh, _FIRST_EDGE]
    nodes = forest.trees[mesh, _FIRST_NODE]
    end = begin + forest.trees[mesh, _EDGES]
    # A few large holes need smooth caps; a great many small ones need only the right side.
    tolerance = wp.min(3.0e-4 * float(forest.trees[mesh, _LOOPS]), 0.12)
    tails = forest.tails[begin:end]
    heads = forest.heads[begin:end]
    return LoopTree(tails, heads, forest.nodes[nodes : forest.nodes.shape[0]], forest.trees[mesh, _TOP], tolerance)


@wp.func
def node_place(level: int, index: int) -> int:
    return (2 * index + 1) << (level - 1)


@wp.func
def _padded_length(loops: Loops, edge: int) -> int:
    """At a loop's root, else zero. Loops are padded so that few nodes cut one in two."""
    length = edges_in_loop(loops, edge)
    return wp.where(loops.roots[edge] == edge and length > 2, (length + 3) & ~3, 0)


@wp.kernel
def _rank_loops(
    first: int, loops: Loops, edge_bits: int, keys: wp.array[wp.int64], lengths: wp.array[int], totals: wp.array[int]
) -> None:
    """A thread gives one edge its key.

    A key is the mesh, a place on a Morton curve, so that a node's loops lie together, and the loop's first edge.
    Each mesh has two totals: its loops, and their padded edges.
    """
    edge = first + wp.tid()
    mesh = mesh_of_edge(loops, edge)
    member = loops.patches.members[mesh]
    cell = wp.vec3i((tail_of(loops, edge) - member.low) * (1023.0 * member.inverse_span))
    code = wp.int64(mesh) << wp.int64(30)
    for level in range(10):
        digit = ((cell[0] >> level) & 1) | (((cell[1] >> level) & 1) << 1) | (((cell[2] >> level) & 1) << 2)
        code |= wp.int64(digit << (3 * level))
    keys[edge] = (code << wp.int64(edge_bits)) | wp.int64(edge)
    lengths[edge] = _padded_length(loops, edge)
    if lengths[edge] > 0:
        add_int32(totals, 2 * mesh, 1)
        add_int32(totals, 2 * mesh + 1, lengths[edge])


@wp.kernel
def _lay_out_loops(
    first: int,
    loops: Loops,
    edge_bits: int,
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    forest: LoopForest,
    spans: wp.array[wp.vec3i],
) -> None:
    """A thread lays out one loop. An edge's span is where its loop begins and ends in its own tree, and its mesh."""
    loop = first + wp.tid()
    begin = starts[loop]
    end = starts[loop + 1]
    start = int(keys[loop] & wp.int64((1 << edge_bits) - 1))
    mesh = int(keys[loop] >> wp.int64(30 + edge_bits))
    base = forest.trees[mesh, _FIRST_EDGE]
    edge = int(start)
    for at in range(begin, end):
        corner = snap(tail_of(loops, edge))
        forest.tails[at] = corner
        forest.heads[wp.where(at == begin, end, at) - 1] = corner
        spans[at] = wp.vec3i(begin - base, end - base, mesh)
        edge = wp.where(loops.following[edge] == start, edge, loops.following[edge])  # padding repeats the last corner


@wp.func
def _swept(tree: LoopTree, first_edge: int, last_edge: int, hub: wp.vec3i) -> wp.vec3:
    if first_edge < 0:
        return wp.vec3()
    tail = tree.tails[first_edge]
    return wp.cross(wp.vec3(tail - hub) * STEP, wp.vec3(tree.heads[last_edge] - tail) * STEP) * 0.5


@wp.func
def _node_or_edge(tree: LoopTree, level: int, index: int) -> LoopNode:
    if level > 0:
        return tree.nodes[node_place(level, index)]
    tail = wp.vec3(tree.tails[index]) * STEP
    head = wp.vec3(tree.heads[index]) * STEP
    return LoopNode(wp.min(tail, head), wp.max(tail, head), wp.vec3(), 0.0, wp.vec4i(index, index, -1, -1))


@wp.func
def _node_over(tree: LoopTree, spans: wp.array[wp.vec3i], base: int, level: int, index: int) -> LoopNode:
    begin = index << (2 * level)
    end = wp.min((index + 1) << (2 * level), tree.tails.shape[0])
    first_loop = spans[base + begin]
    last_loop = spans[base + end - 1]
    chords = wp.vec4i(-1)
    if last_loop[1] > end and last_loop[0] >= begin:
        chords = wp.vec4i(last_loop[0], end - 1, -1, -1)
    if first_loop[0] < begin:
        chords = wp.vec4i(begin, wp.min(first_loop[1], end) - 1, chords[0], chords[1])
    hub = tree.tails[begin]
    area = -_swept(tree, chords[0], chords[1], hub) - _swept(tree, chords[2], chords[3], hub)
    low = wp.vec3(1.0e9)
    high = wp.vec3(-1.0e9)
    bulk = float(0.0)
    for child in range(4 * index, ((end - 1) >> (2 * level - 2)) + 1):
        part = _node_or_edge(tree, level - 1, child)
        one = _swept(tree, part.chords[0], part.chords[1], hub)
        other = _swept(tree, part.chords[2], part.chords[3], hub)
        low = wp.min(low, part.low)
        high = wp.max(high, part.high)
        area += part.area + one + other
        bulk += part.bulk + wp.length(one) + wp.length(other)
    return LoopNode(low, high, area, bulk, chords)


@wp.kernel
def _build_nodes(first: int, forest: LoopForest, spans: wp.array[wp.vec3i], arrivals: wp.array[int]) -> None:
    """A thread begins with four edges. The last of a node's children to be finished goes on to build that node."""
    edge = 4 * (first + wp.tid())
    mesh = spans[edge][2]
    base = forest.trees[mesh, _FIRST_EDGE]
    first_node = forest.trees[mesh, _FIRST_NODE]
    tree = tree_of(forest, mesh)
    index = int((edge - base) >> 2)
    for level in range(1, tree.top + 1):
        place = first_node + node_place(level, index)
        if level > 1:
            children = wp.min(((tree.tails.shape[0] - 1) >> (2 * level - 2)) + 1 - 4 * index, 4)
            if arrive_int32(arrivals, place) + 1 < children:
                return
        forest.nodes[place] = _node_over(tree, spans, base, level, index)
        index >>= 2


def loop_forest(loops: Loops) -> tuple[LoopForest, list[int], list[int]]:
    """The forest, and for each mesh how many loops and how many padded edges it has."""
    device = loops.tails.device
    count = loops.tails.shape[0]
    meshes = loops.patches.members.shape[0]
    keys, lengths = sort_buffers(count, device)
    edge_bits = count.bit_length()
    totals = zeros(2 * meshes, wp.int32, device)
    launch(_rank_loops, count, device, loops, edge_bits, keys, lengths, totals)
    sort_pairs(keys, lengths, count, edge_bits + 30 + (meshes - 1).bit_length())
    prefix_sums(lengths, count + 1)

    counted = read(totals)
    rows = []
    total_edges = 0
    total_nodes = 0
    for loop_count, edge_count in zip(counted[::2], counted[1::2], strict=True):
        top = (max(edge_count - 1, 0).bit_length() + 1) // 2
        rows.append((total_edges, edge_count, total_nodes, top, loop_count))
        total_edges = total_edges + edge_count
        total_nodes = total_nodes + edge_count // 2 + 2**top
    tails, heads, spans = (empty(total_edges, wp.vec3i, device) for _ in range(3))
    trees = upload(np.array(rows, np.int32), wp.int32, device)
    forest = make(LoopForest, tails=tails, heads=heads, nodes=empty(total_nodes, LoopNode, device), trees=trees)
    launch(_lay_out_loops, count, device, loops, edge_bits, keys, lengths, forest, spans, grain=1024)
    launch(_build_nodes, total_edges // 4, device, forest, spans, zeros(total_nodes, wp.int32, device), grain=512)
    return forest, counted[::2], counted[1::2]
