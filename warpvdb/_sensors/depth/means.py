"""From the blocks' weighted sums to values on a grid."""

import warp as wp

from warpvdb._grid.keys import KEY_BITS, find_key
from warpvdb._grid.leaves import LeafView, Leaves, first_row, leaves_from_masks, one_grid
from warpvdb._runtime.bits import bit, bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._sensors.depth.carving import FreeSpace

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _number(first: int, block_keys: wp.array[wp.int64], keys: wp.array[wp.int64], blocks: wp.array[int]) -> None:
    block = first + wp.tid()
    keys[block] = block_keys[block]
    blocks[block] = block


@wp.kernel
def _mark_seen(
    first: int, blocks: wp.array[int], sums: wp.array[wp.vec2], band: float, masks: wp.array[wp.uint64]
) -> None:
    """Voxels that were only seen to be empty are left out. Beside the hidden ones behind a silhouette, which count as
    inside, they would make a wall along the line of sight."""
    i = first + wp.tid()
    start, word = 512 * blocks[i >> 3] + 64 * (i & 7), wp.uint64(0)
    for place in range(64):
        total = sums[start + place]
        if total[0] < 0.99 * band * total[1]:
            word |= bit(place)
    masks[i] = word


def seen_voxels(block_keys: wp.array, count: int, sums: wp.array, band: float, free_space: FreeSpace) -> Leaves:
    device = sums.device
    (keys, blocks), masks = sort_buffers(count, device), empty(8 * count, wp.uint64, device)
    launch(_number, count, device, block_keys, keys, blocks)
    if count:
        sort_pairs(keys, blocks, count, KEY_BITS)
    launch(_mark_seen, 8 * count, device, blocks, sums, band, masks, grain=1024)
    free_space.carve(keys, blocks, sums, band, masks)
    return leaves_from_masks(head(keys, count), masks, one_grid(count, device))


@wp.kernel
def _divide(
    first: int,
    leaves: LeafView,
    block_keys: wp.array[wp.int64],
    sums: wp.array2d[float],
    scale: float,
    unseen: float,
    means: wp.array2d[float],
) -> None:
    i = first + wp.tid()
    leaf = find_key(leaves.keys, 0, leaves.keys.shape[0], block_keys[i >> 3])
    if leaf < 0:
        return
    word, start = leaves.masks[8 * leaf + (i & 7)], int(first_row(leaves, leaf, i & 7))
    for place in range(64):
        if has_bit(word, place):
            weight = sums[64 * i + place, means.shape[1]]
            for channel in range(means.shape[1]):
                mean = wp.where(weight > 0.0, scale * (sums[64 * i + place, channel] / weight), unseen)
                means[start + bits_below(word, place), channel] = mean


def means_on(leaves: Leaves, block_keys: wp.array, count: int, sums: wp.array, scale: float, unseen: float) -> wp.array:
    """(N, C) means times `scale`, from vectors of C sums and their weight."""
    table = sums.view(wp.float32)
    means = empty((leaves.num_voxels, table.shape[1] - 1), wp.float32, sums.device)
    launch(_divide, 8 * count, sums.device, leaves.view, block_keys, table, scale, unseen, means, grain=512)
    return means
