"""A tree over the edges of open rims, in loop order, four children to a node."""

from __future__ import annotations

import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import prefix_sums, sort_buffers
from warpvdb._sampling.fixed_point import STEP, snap
from warpvdb._sampling.patches import PatchView
from warpvdb._sampling.rims import Rims, rim_start
from warpvdb._sampling.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class RimNode:
    """A run of 4**level edges: whole loops, and up to two arcs that its chords close."""

    low: wp.vec3
    high: wp.vec3
    area: wp.vec3  # of the loops and closed arcs: the dipole
    bulk: float  # the same with nothing cancelled: a bound on the dipole's error
    chords: wp.vec4i  # first and last edge of each arc, -1 for no arc


@wp.struct
class RimTree:
    tails: wp.array[wp.vec3i]
    heads: wp.array[wp.vec3i]
    nodes: wp.array[RimNode]  # node k of level l ≥ 1 is at (2k + 1)·2**(l - 1), which no other node takes
    top: int
    tolerance: float  # the error that one dipole may make, as a solid angle


@wp.func
def node_place(level: int, index: int) -> int:
    return (2 * index + 1) << (level - 1)


@wp.kernel
def _rank_loops(
    first: int,
    patches: PatchView,
    loops: wp.array[wp.vec2i],
    weights: wp.array[int],
    low: wp.vec3,
    scale: float,
    keys: wp.array[wp.int64],
    lengths: wp.array[int],
    totals: wp.array[int],
) -> None:
    """Keys follow a Morton curve, so that a node's loops lie together, and end in the loop's first edge."""
    loop = first + wp.tid()
    edge = loops[loop][0]
    cell = wp.vec3i((rim_start(patches, edge) - low) * scale)
    code = int(0)
    for level in range(10):
        code |= (((cell[0] >> level) & 1) | (((cell[1] >> level) & 1) << 1) | (((cell[2] >> level) & 1) << 2)) << (
            3 * level
        )
    keys[loop] = (wp.int64(code) << wp.int64(31)) | wp.int64(edge)
    lengths[loop] = 0
    if weights[patches.sides[edge // 3] >> 1] != 0:
        lengths[loop] = (loops[loop][1] + 3) & ~3  # padded, so that few nodes cut a loop in two
        add_int32(totals, 0, 1)
        add_int32(totals, 1, lengths[loop])


@wp.kernel
def _lay_out_loops(
    first: int,
    patches: PatchView,
    following: wp.array[int],
    weights: wp.array[int],
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    tree: RimTree,
    spans: wp.array[wp.vec2i],
) -> None:
    loop = first + wp.tid()
    begin, end = starts[loop], starts[loop + 1]
    start = int(keys[loop] & wp.int64(0x7FFFFFFF))
    edge = start
    backward = weights[patches.sides[edge // 3] >> 1] < 0
    for step in range(end - begin):
        at = wp.where(backward, end - 1 - step, begin + step)
        corner = snap(rim_start(patches, edge))
        tree.tails[at] = corner
        tree.heads[wp.where(at == begin, end, at) - 1] = corner
        spans[at] = wp.vec2i(begin, end)
        edge = wp.where(following[edge] == start, edge, following[edge])  # padding repeats the last corner


@wp.func
def _swept(tree: RimTree, first_edge: int, last_edge: int, hub: wp.vec3i) -> wp.vec3:
    if first_edge < 0:
        return wp.vec3()
    tail = tree.tails[first_edge]
    return wp.cross(wp.vec3(tail - hub) * STEP, wp.vec3(tree.heads[last_edge] - tail) * STEP) * 0.5


@wp.kernel
def _build_level(first: int, tree: RimTree, spans: wp.array[wp.vec2i], level: int) -> None:
    index = first + wp.tid()
    begin = index << (2 * level)
    end = wp.min((index + 1) << (2 * level), spans.shape[0])
    chords = wp.vec4i(-1)
    if spans[end - 1][1] > end and spans[end - 1][0] >= begin:
        chords = wp.vec4i(spans[end - 1][0], end - 1, -1, -1)
    if spans[begin][0] < begin:
        chords = wp.vec4i(begin, wp.min(spans[begin][1], end) - 1, chords[0], chords[1])
    hub = tree.tails[begin]
    area = -_swept(tree, chords[0], chords[1], hub) - _swept(tree, chords[2], chords[3], hub)
    low, high, bulk = wp.vec3(1.0e9), wp.vec3(-1.0e9), float(0.0)
    for child in range(4 * index, ((end - 1) >> (2 * level - 2)) + 1):
        part = RimNode()
        if level > 1:
            part = tree.nodes[node_place(level - 1, child)]
        else:
            tail, head = wp.vec3(tree.tails[child]) * STEP, wp.vec3(tree.heads[child]) * STEP
            part.low = wp.min(tail, head)
            part.high = wp.max(tail, head)
            part.chords = wp.vec4i(child, child, -1, -1)
        one, other = (
            _swept(tree, part.chords[0], part.chords[1], hub),
            _swept(tree, part.chords[2], part.chords[3], hub),
        )
        low = wp.min(low, part.low)
        high = wp.max(high, part.high)
        area += part.area + one + other
        bulk += part.bulk + wp.length(one) + wp.length(other)
    node = RimNode()
    node.low = low
    node.high = high
    node.area = area
    node.bulk = bulk
    node.chords = chords
    tree.nodes[node_place(level, index)] = node


def rim_tree(triangles: Triangles, patches: PatchView, rims: Rims, weights: wp.array) -> tuple[RimTree | None, int]:
    """The tree over the rims of patches that have a weight, if there are any, and the number of those rims."""
    device, count = triangles.device, rims.count
    (keys, lengths), totals = sort_buffers(count, device), zeros(2, wp.int32, device)
    frame = wp.vec3(*triangles.box[0]), 1023 / triangles.span
    launch(_rank_loops, count, device, patches, rims.loops, weights, *frame, keys, lengths, totals)
    loops, edges = read(totals)
    if not edges:
        return None, 0
    wp.utils.radix_sort_pairs(keys, lengths, count, end_bit=61)
    prefix_sums(lengths, count + 1)

    tree = RimTree()
    tree.tails, tree.heads = empty(edges, wp.vec3i, device), empty(edges, wp.vec3i, device)
    tree.top = ((edges - 1).bit_length() + 1) // 2
    tree.nodes = empty(edges // 2 + 2**tree.top, RimNode, device)
    # A few large holes need smooth caps; a great many small ones need only the right side.
    tree.tolerance = min(3e-4 * loops, 0.12)
    spans = empty(edges, wp.vec2i, device)
    launch(_lay_out_loops, count, device, patches, rims.following, weights, keys, lengths, tree, spans, grain=1024)
    for level in range(1, tree.top + 1):
        launch(_build_level, -(-edges // 4**level), device, tree, spans, level, grain=1024)
    return tree, loops
