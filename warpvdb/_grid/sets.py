"""Union, intersection, difference and subsets, word by word."""

import numpy as np
import warp as wp

from warpvdb._grid.arguments import FAR
from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_key
from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, find_twin, first_row, grid_of_leaf, leaves_from_masks
from warpvdb._grid.masks import box_word
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _add_leaves(first: int, leaves: LeafView, sink: Sink) -> None:
    source = first + wp.tid()
    leaf = open_key(sink, grid_of_leaf(leaves.starts, source), leaves.keys[source])
    if leaf >= 0:
        for x in range(8):
            add_bits(sink, leaf, x, leaves.masks[8 * source + x])


def add_leaves(leaves: Leaves, sink: Sink) -> None:
    launch(_add_leaves, leaves.count, leaves.device, leaves.view, sink, grain=2048)


def union(one: Leaves, other: Leaves) -> Leaves:
    if one is other or other.count == 0:
        return one
    if one.count == 0:
        return other

    def run(sink: Sink) -> None:
        add_leaves(one, sink)
        add_leaves(other, sink)

    most = one.count + other.count
    return build_leaves(run, one.device, one.num_grids, most, most)


@wp.kernel
def _mask_by(first: int, leaves: LeafView, other: LeafView, invert: bool, masks: wp.array[wp.uint64]) -> None:
    leaf = first + wp.tid()
    twin = find_twin(other, leaves, leaf)
    for x in range(8):
        word = NO_BITS
        if twin >= 0:
            word = other.masks[8 * twin + x]
        masks[8 * leaf + x] = leaves.masks[8 * leaf + x] & wp.where(invert, ~word, word)


def masks_within(leaves: Leaves, other: Leaves, invert: bool = False) -> wp.array:
    """The masks of `leaves`, less the voxels that are not in `other` (with `invert`, that are)."""
    masks = empty(8 * leaves.count, wp.uint64, leaves.device)
    launch(_mask_by, leaves.count, leaves.device, leaves.view, other.view, invert, masks, grain=2048)
    return masks


def subset(leaves: Leaves, masks: wp.array) -> Leaves:
    """What is left with these smaller masks; the same storage if that is everything."""
    kept = leaves_from_masks(leaves.keys, masks, leaves.starts)
    return leaves if kept.num_voxels == leaves.num_voxels else kept


@wp.kernel
def _mask_by_row(first: int, leaves: LeafView, keep: wp.array[wp.bool], masks: wp.array[wp.uint64]) -> None:
    i = first + wp.tid()
    left = leaves.masks[i]
    kept = wp.uint64(0)
    row = int(first_row(leaves, i >> 3, i & 7))
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        kept |= wp.where(keep[row], left ^ rest, NO_BITS)
        left = rest
        row += 1
    masks[i] = kept


def prune(leaves: Leaves, keep: wp.array) -> Leaves:
    masks = empty(8 * leaves.count, wp.uint64, leaves.device)
    launch(_mask_by_row, masks.shape[0], leaves.device, leaves.view, keep, masks, grain=2048)
    return subset(leaves, masks)


@wp.kernel
def _mask_by_box(first: int, leaves: LeafView, boxes: wp.array2d[wp.vec3i], masks: wp.array[wp.uint64]) -> None:
    i = first + wp.tid()
    grid = grid_of_leaf(leaves.starts, i >> 3)
    corner = leaf_at(leaves.keys[i >> 3]) * 8
    masks[i] = leaves.masks[i] & box_word(boxes[grid, 0] - corner, boxes[grid, 1] - corner, i & 7)


def clip(leaves: Leaves, low: np.ndarray, high: np.ndarray) -> Leaves:
    """The voxels in each grid's inclusive box; `low` and `high` are (B, 3)."""
    boxes = upload(np.clip(np.stack([low, high], axis=1), -FAR, FAR).astype(np.int32), wp.vec3i, leaves.device)
    masks = empty(8 * leaves.count, wp.uint64, leaves.device)
    launch(_mask_by_box, masks.shape[0], leaves.device, leaves.view, boxes, masks)
    return subset(leaves, masks)
