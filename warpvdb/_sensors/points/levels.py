"""The inside, from coarse to fine. Each level has voxels half as large, in full leaves around the surface of the last.

A voxel beside a missing leaf keeps the sign of the coarser voxel around it. So no surface ever runs off the leaves, and
it is closed whatever the samples say.
"""

import math

import numpy as np
import warp as wp

from warpvdb._field.off_band import negative_masks
from warpvdb._grid.builder import Sink, build_leaves, open_leaf
from warpvdb._grid.keys import find_key, leaf_at, leaf_key, leaf_of, neighbor_slot
from warpvdb._grid.leaves import Leaves, neighbor_table
from warpvdb._grid.masks import box_word
from warpvdb._runtime.bits import ALL_BITS, NO_BITS
from warpvdb._runtime.lanes import WITH_LANES, Lanes
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, require_memory
from warpvdb._runtime.structs import make
from warpvdb._sensors.points.tree import Node, Tree, fitted, lane_step, list_stretches, winding_numbers

wp.set_module_options(WITH_LANES)

_BYTES_PER_LEAF = 512 * 16  # of the finest level, at the peak
_STRETCHES = 32  # of the tree, for each leaf
_MARGIN = wp.constant(3.5)  # voxels around each sample that the leaves cover
_DEPTH_PER_WINDING = wp.constant(8.0)  # the winding numbers 0 and 1 count as 4 voxels outside and inside


@wp.struct
class Level:
    keys: wp.array[wp.int64]
    neighbors: wp.array2d[int]
    values: wp.array[float]  # 512 for each leaf, negative inside


@wp.func
def leaf_in(level: Level, leaf: wp.vec3i) -> int:
    return find_key(level.keys, 0, level.keys.shape[0], leaf_key(leaf))


@wp.func
def row_near(level: Level, leaf: int, at: wp.vec3i) -> int:
    """The row of a voxel given from a leaf's low corner, in it or in a neighbour; negative if it is missing."""
    other = level.neighbors[leaf, neighbor_slot(at[0] >> 3, at[1] >> 3, at[2] >> 3)]
    return 512 * other + (((at[0] & 7) << 6) | ((at[1] & 7) << 3) | (at[2] & 7))


@wp.func
def _touches_missing_leaf(level: Level, leaf: int, at: wp.vec3i) -> bool:
    toward, touches = wp.vec3i(), bool(False)
    for axis in range(3):
        toward[axis] = int(at[axis] == 7) - int(at[axis] == 0)
    for lane in range(1, 8):
        step = wp.cw_mul(lane_step(lane), toward)
        touches = touches or level.neighbors[leaf, neighbor_slot(step[0], step[1], step[2])] < 0
    return touches


@wp.func
def _fill_leaf(sink: Sink, at: wp.vec3i) -> None:
    leaf = open_leaf(sink, 0, at)
    if leaf >= 0:
        if sink.masks[8 * leaf + 7] == NO_BITS:
            for word in range(8):
                sink.masks[8 * leaf + word] = ALL_BITS


@wp.kernel
def _add_touched(first: int, nodes: wp.array[Node], sink: Sink) -> None:
    """A thread takes sixteen nodes in a row, which mostly share their leaves."""
    start, done_low, done_high = 16 * (first + wp.tid()), wp.vec3i(0), wp.vec3i(-1)
    for i in range(start, wp.min(start + 16, nodes.shape[0])):
        if nodes[i].level == 0 and nodes[i].area > 0.0:
            low = leaf_of(wp.vec3i(nodes[i].center + wp.vec3(1.0 - _MARGIN)))
            high = leaf_of(wp.vec3i(nodes[i].center + wp.vec3(_MARGIN)))
            if wp.min(low - done_low) < 0 or wp.max(high - done_high) > 0:
                done_low, done_high = low, high
                for x in range(low[0], high[0] + 1):
                    for y in range(low[1], high[1] + 1):
                        for z in range(low[2], high[2] + 1):
                            _fill_leaf(sink, wp.vec3i(x, y, z))


@wp.kernel
def _mark_crossed(
    first: int, neighbors: wp.array2d[int], inside: wp.array[wp.uint64], margin: int, crossed: wp.array[wp.bool]
) -> None:
    """Each eighth of a leaf, if both signs occur in it or within `margin` voxels of it."""
    i = first + wp.tid()
    eighth, inner, outer = lane_step(i & 7), wp.uint64(0), wp.uint64(0)
    for lane in range(8):
        step = lane_step(lane) + eighth - wp.vec3i(1)
        leaf, low = neighbors[i >> 3, neighbor_slot(step[0], step[1], step[2])], eighth * 4 - step * 8
        if leaf >= 0:
            for x in range(8):
                box = box_word(low - wp.vec3i(margin), low + wp.vec3i(3 + margin), x)
                inner |= box & inside[8 * leaf + x]
                outer |= box & ~inside[8 * leaf + x]
    crossed[i] = inner != NO_BITS and outer != NO_BITS


@wp.kernel
def _add_leaves(
    first: int,
    touched: wp.array[wp.int64],
    depth: int,
    coarse: wp.array[wp.int64],
    crossed: wp.array[wp.bool],
    sink: Sink,
) -> None:
    i = first + wp.tid()
    if i < touched.shape[0]:
        leaf = leaf_at(touched[i])
        _fill_leaf(sink, wp.vec3i(leaf[0] >> depth, leaf[1] >> depth, leaf[2] >> depth))
    if i < crossed.shape[0]:
        if crossed[i]:
            _fill_leaf(sink, leaf_at(coarse[i >> 3]) * 2 + lane_step(i & 7))


@wp.func
def _share(step: int, half: int) -> float:
    """What the coarse voxel a `step` away counts for the fine voxel in the lower (0) or upper (1) half."""
    return wp.where(step == 0, 0.75, wp.where(step == 2 * half - 1, 0.25, 0.0))


@wp.func
def _interpolated(coarse: Level, leaf: int, at: wp.vec3i, own: float) -> Lanes:
    """The coarser level's values at the eight voxels within one of its own."""
    values = Lanes()
    for x in range(-1, 2):
        plane = wp.vec4()
        for y in range(-1, 2):
            line = wp.vec3()
            for z in range(-1, 2):
                row = row_near(coarse, leaf, at + wp.vec3i(x, y, z))
                line[z + 1] = wp.where(row < 0, own, coarse.values[wp.max(row, 0)])
            low, high = 0.25 * line[0] + 0.75 * line[1], 0.75 * line[1] + 0.25 * line[2]
            plane += wp.vec4(low * _share(y, 0), high * _share(y, 0), low * _share(y, 1), high * _share(y, 1))
        for k in range(4):
            values[k] = values[k] + plane[k] * _share(x, 0)
            values[4 + k] = values[4 + k] + plane[k] * _share(x, 1)
    return values


@wp.func
def _least_reach(spacing: float) -> float:
    """The finest level fits all samples. The others fit only the sparse ones, which may lie far off the winding's."""
    return wp.where(spacing == 1.0, 0.0, 1.75 * spacing)


@wp.kernel
def _find_samples(
    first: int, nodes: wp.array[Node], keys: wp.array[wp.int64], spacing: float, stretches: wp.array2d[wp.vec2i]
) -> None:
    leaf = first + wp.tid()
    middle = wp.vec3(leaf_at(keys[leaf]) * 8 + wp.vec3i(4)) * spacing - wp.vec3(0.5)
    list_stretches(nodes, middle, 3.5 * spacing, _least_reach(spacing), stretches[leaf])


@wp.kernel
def _evaluate(
    first: int,
    nodes: wp.array[Node],
    stretches: wp.array2d[wp.vec2i],
    coarse: Level,
    level: Level,
    spacing: float,
    threshold: float,
    low: wp.vec3,
    high: wp.vec3,
) -> None:
    """A thread takes the 2³ voxels within one of the coarser level. Nothing is inside beyond the box.

    The finest level takes its guesses from the coarser one, and the others from the winding number.
    """
    i = first + wp.tid()
    leaf, block = leaf_at(level.keys[i >> 6]), wp.vec3i((i >> 4) & 3, (i >> 2) & 3, i & 3)
    middle = wp.vec3(leaf * 8 + block * 2 + wp.vec3i(1)) * spacing - wp.vec3(0.5)
    parent, in_parent, before = int(0), wp.vec3i(leaf[0] & 1, leaf[1] & 1, leaf[2] & 1) * 4 + block, float(1.0)
    if coarse.keys.shape[0] > 0:
        parent = leaf_in(coarse, wp.vec3i(leaf[0] >> 1, leaf[1] >> 1, leaf[2] >> 1))
        before = coarse.values[row_near(coarse, parent, in_parent)]
    values = Lanes()
    if spacing == 1.0:
        values = _interpolated(coarse, parent, in_parent, before)
    else:
        values = (Lanes(threshold) - winding_numbers(nodes, middle, spacing)) * _DEPTH_PER_WINDING
    values = fitted(nodes, stretches[i >> 6], middle, spacing, _least_reach(spacing), values)
    for lane in range(8):
        at, corner = block * 2 + lane_step(lane), middle + (wp.vec3(lane_step(lane)) - wp.vec3(0.5)) * spacing
        value = wp.max(values[lane], wp.max(wp.max(low - corner, corner - high)))
        if (value < 0.0) != (before < 0.0):
            if _touches_missing_leaf(level, i >> 6, at):
                value = before
        level.values[512 * (i >> 6) + 64 * at[0] + 8 * at[1] + at[2]] = value


def top_depth(span: float) -> int:
    """The level at which one leaf holds so many voxels, with a voxel of its own to spare on each side."""
    return max(2, math.ceil(math.log2(span / 6)))


def _leaves_at(depth: int, touched: Leaves, coarse: tuple[Leaves, Level] | None) -> Leaves:
    device, keys, crossed, most = touched.device, None, None, 1
    if coarse is not None:
        keys, most = coarse[0].keys, 8 * coarse[0].count
        inside, crossed = negative_masks(coarse[0], coarse[1].values), empty(most, wp.bool, device)
        margin = 1 if depth else 2  # the finest level needs room for the band
        launch(_mark_crossed, most, device, coarse[1].neighbors, inside, margin, crossed, grain=512)

    def run(sink: Sink) -> None:
        launch(_add_leaves, max(touched.count, most), device, touched.keys, depth, keys, crossed, sink, grain=2048)

    leaves = build_leaves(run, device, 1, most, most)
    # A surface has four times the leaves at the next level. Half of that is sure enough to refuse a job early.
    require_memory(
        leaves.count * _BYTES_PER_LEAF * 4**depth // (8 if depth > 3 else 2 if depth else 1), device, "this resolution"
    )
    return leaves


def descend(tree: Tree, top: int, box: np.ndarray, threshold: float) -> tuple[Leaves, Level]:
    """The finest level. The solid is where the winding number is over `threshold`, within `box`: (2, 3) in voxels."""
    device, coarse, count = tree.nodes.device, None, tree.starts.size - 1

    def touch(sink: Sink) -> None:
        launch(_add_touched, (tree.nodes.size + 15) // 16, device, tree.nodes, sink, grain=256)

    touched = build_leaves(touch, device, 1, 8 * count, 1024 + count // 8)
    for depth in range(top, -1, -1):
        leaves = _leaves_at(depth, touched, coarse)
        values = empty(leaves.num_voxels, wp.float32, device)
        level = make(Level, keys=leaves.keys, neighbors=neighbor_table(leaves.keys, leaves.starts), values=values)
        stretches = empty((leaves.count, _STRETCHES), wp.vec2i, device)
        launch(_find_samples, leaves.count, device, tree.nodes, leaves.keys, 2.0**depth, stretches, grain=64)
        arguments = (
            tree.nodes,
            stretches,
            coarse[1] if coarse else make(Level),
            level,
            2.0**depth,
            threshold,
            *map(tuple, box.tolist()),
        )
        launch(_evaluate, 64 * leaves.count, device, *arguments, grain=64)
        coarse = leaves, level
    return leaves, level
