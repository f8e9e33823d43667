"""The part of the winding number that open rims contribute.

The generalized winding number at a sample is the signed count of triangles below it, a whole number, plus the
solid angle of curtains that rise from the rims. So holes cost by their rims, not by the mesh's size. Far stretches
of rim are taken as a chord and a dipole, from a tree over the edges in loop order.
"""

from __future__ import annotations

import math

import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import sort_buffers
from warpvdb._sampling.fixed_point import UNIT, sample_point, snap, turn
from warpvdb._sampling.patches import PatchView
from warpvdb._sampling.rims import Rims, rim_start
from warpvdb._sampling.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_VOXELS = wp.constant(1.0 / UNIT)
_SPHERE = wp.constant(4.0 * math.pi)


@wp.struct
class _Node:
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
    nodes: wp.array[_Node]  # node k of level l ≥ 1 is at (2k + 1)·2**(l - 1), which no other node takes
    top: int
    tolerance: float


@wp.struct
class Winding:
    curtains: float
    slope: float  # of the winding number, per voxel
    clearance: float  # no rim is nearer


@wp.func
def _place(level: int, index: int) -> int:
    return (2 * index + 1) << (level - 1)


@wp.func
def _add_edge(total: wp.vec4, tail: wp.vec3i, head: wp.vec3i, with_slope: bool) -> wp.vec4:
    """Adds an edge's gradient and the solid angle of its curtain. Its ends are given from the sample."""
    a, b = wp.vec3(tail) * _VOXELS, wp.vec3(head) * _VOXELS
    to_a, to_b = wp.length(a), wp.length(b)
    # |v| + v.z, without the cancellation straight above a rim.
    above_a = wp.where(a[2] > 0.0, to_a + a[2], (a[0] * a[0] + a[1] * a[1]) / (to_a - a[2]))
    above_b = wp.where(b[2] > 0.0, to_b + b[2], (b[0] * b[0] + b[1] * b[1]) / (to_b - b[2]))
    angle = 2.0 * wp.atan2(float(turn(tail, head)) * (_VOXELS * _VOXELS), above_a * above_b + a[0] * b[0] + a[1] * b[1])
    pull = wp.vec3()
    if with_slope:
        normal = wp.cross(a, b - a)
        both, inner = to_a * to_b, wp.dot(a, b)
        opening = wp.where(inner > 0.0, both + inner, wp.length_sq(normal) / (both - inner))
        pull = normal * ((to_a + to_b) / wp.max(both * opening, 1.0e-20))
    return total + wp.vec4(pull[0], pull[1], pull[2], angle)


@wp.func
def _distance_to_edge(tail: wp.vec3i, head: wp.vec3i) -> float:
    a = wp.vec3(tail) * _VOXELS
    step = wp.vec3(head - tail) * _VOXELS
    return wp.length(a + step * wp.clamp(-wp.dot(a, step) / wp.max(wp.length_sq(step), 1.0e-20), 0.0, 1.0))


@wp.func
def winding_at(tree: RimTree, ijk: wp.vec3i, with_slope: bool) -> Winding:
    sample = sample_point(ijk)
    point = wp.vec3(ijk)
    total = wp.vec4()
    clearance = float(1.0e9)
    level = tree.top
    index = int(0)
    while (index << (2 * level)) < tree.tails.shape[0]:
        chords = wp.vec4i(index, index, -1, -1)
        if level > 0:
            node = tree.nodes[_place(level, index)]
            away = (node.low + node.high) * 0.5 - point
            distance = wp.length(away)
            radius = 0.5 * wp.length(node.high - node.low)
            cube = distance * distance * distance
            outside = wp.max(node.low - point, point - node.high)
            below = wp.max(outside[0], outside[1]) < 0.01 and node.low[2] < point[2]
            if below or distance < 2.0 * radius + 0.01 or node.bulk * radius > tree.tolerance * cube:
                level -= 1
                index *= 4
                continue
            along = wp.dot(node.area, away)
            pull = (away * (3.0 * along / (distance * distance)) - node.area) / cube
            total += wp.vec4(pull[0], pull[1], pull[2], along / cube)
            clearance = wp.min(clearance, distance - radius)
            chords = node.chords
        elif with_slope:
            clearance = wp.min(clearance, _distance_to_edge(tree.tails[index] - sample, tree.heads[index] - sample))
        while chords[0] >= 0:
            total = _add_edge(total, tree.tails[chords[0]] - sample, tree.heads[chords[1]] - sample, with_slope)
            chords = wp.vec4i(chords[2], chords[3], -1, -1)
        index += 1
        while (index & 3) == 0 and level < tree.top:
            index >>= 2
            level += 1
    result = Winding()
    result.curtains = total[3] / _SPHERE
    result.slope = wp.length(wp.vec3(total[0], total[1], total[2])) / _SPHERE
    result.clearance = clearance
    return result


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
        lengths[loop] = loops[loop][1]
        add_int32(totals, 0, 1)
        add_int32(totals, 1, loops[loop][1])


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
    edge = int(keys[loop] & wp.int64(0x7FFFFFFF))
    backward = weights[patches.sides[edge // 3] >> 1] < 0
    for step in range(end - begin):
        at = wp.where(backward, end - 1 - step, begin + step)
        corner = snap(rim_start(patches, edge))
        tree.tails[at] = corner
        tree.heads[wp.where(at == begin, end, at) - 1] = corner
        spans[at] = wp.vec2i(begin, end)
        edge = following[edge]


@wp.func
def _swept(tree: RimTree, first_edge: int, last_edge: int, hub: wp.vec3i) -> wp.vec3:
    if first_edge < 0:
        return wp.vec3()
    tail = tree.tails[first_edge]
    return wp.cross(wp.vec3(tail - hub) * _VOXELS, wp.vec3(tree.heads[last_edge] - tail) * _VOXELS) * 0.5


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
        part = _Node()
        if level > 1:
            part = tree.nodes[_place(level - 1, child)]
        else:
            tail, head = wp.vec3(tree.tails[child]) * _VOXELS, wp.vec3(tree.heads[child]) * _VOXELS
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
    node = _Node()
    node.low = low
    node.high = high
    node.area = area
    node.bulk = bulk
    node.chords = chords
    tree.nodes[_place(level, index)] = node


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
    starts = lengths[: count + 1]
    wp.utils.array_scan(starts, starts, inclusive=False)

    tree = RimTree()
    tree.tails, tree.heads = empty(edges, wp.vec3i, device), empty(edges, wp.vec3i, device)
    tree.top = ((edges - 1).bit_length() + 1) // 2
    tree.nodes = empty(edges // 2 + 2**tree.top, _Node, device)
    # A few large holes need smooth caps; a great many small ones need only the right side.
    tree.tolerance = _SPHERE * min(2e-5 * loops, 1e-2)
    spans = empty(edges, wp.vec2i, device)
    launch(_lay_out_loops, count, device, patches, rims.following, weights, keys, starts, tree, spans, grain=1024)
    for level in range(1, tree.top + 1):
        launch(_build_level, -(-edges // 4**level), device, tree, spans, level, grain=1024)
    return tree, loops
