"""Full boxes and dense masks."""

import math

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_leaf, require_in_range, require_leaves
from warpvdb._grid.keys import leaf_key, leaf_of, voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, grid_of_leaf, no_leaves, one_grid, voxel_of_row
from warpvdb._grid.masks import box_word
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros

wp.set_module_options(FORWARD_ONLY)


@wp.func
def unravel(index: int, shape: wp.vec3i) -> wp.vec4i:
    """x, y and z of an item in a row of C-ordered boxes, then which box it is in."""
    line = index // shape[2]
    plane = line // shape[1]
    return wp.vec4i(plane % shape[0], line % shape[1], index % shape[2], plane // shape[0])


@wp.func
def _count_before(point: wp.vec3i, box_low: wp.vec3i, box_high: wp.vec3i, leaf_bits: int) -> wp.int64:
    """How many points of a box lie in earlier leaves than `point`, where a leaf is 2**leaf_bits points wide."""
    low = wp.vec3l(box_low)
    high = wp.vec3l(box_high)
    before = wp.int64(0)
    for level in range(3):  # root tile, upper node, lower node
        width = 1 << (leaf_bits + wp.where(level == 0, 9, 8 - 4 * level))
        for axis in range(3):
            start = wp.int64(point[axis] & -width)
            side = high - low + wp.vec3l(wp.int64(1))
            before += wp.max(start - low[axis], wp.int64(0)) * side[(axis + 1) % 3] * side[(axis + 2) % 3]
            low[axis] = wp.max(low[axis], start)
            high[axis] = wp.min(high[axis], start + wp.int64(width - 1))
    return before


@wp.kernel
def _fill_box(first: int, low: wp.vec3i, high: wp.vec3i, total: wp.int64, leaves: LeafView) -> None:
    at = unravel(first + wp.tid(), leaf_of(high) - leaf_of(low) + wp.vec3i(1))
    leaf = leaf_of(low) + wp.vec3i(at[0], at[1], at[2])
    place = int(_count_before(leaf, leaf_of(low), leaf_of(high), 0))
    leaves.keys[place] = leaf_key(leaf)
    leaves.offsets[place] = _count_before(leaf * 8, low, high, 3)
    for x in range(8):
        leaves.masks[8 * place + x] = box_word(low - leaf * 8, high - leaf * 8, x)
    if place == 0:
        leaves.offsets[leaves.keys.shape[0]] = total


def _leaves_across(low: list[int], shape: list[int]) -> list[int]:
    return [((start + side - 1) >> 3) - (start >> 3) + 1 for start, side in zip(low, shape, strict=True)]


def leaves_from_box(low: list[int], shape: list[int], device: wp.Device) -> Leaves:
    """In closed form: each leaf works out its own place and its first row, so nothing is sorted or read back."""
    if 0 in shape:
        return no_leaves(1, device)
    high = [start + side - 1 for start, side in zip(low, shape, strict=True)]
    require_in_range(min(low), max(high))
    count = math.prod(_leaves_across(low, shape))
    require_leaves(count, device)
    arrays = empty(count, wp.int64, device), empty(8 * count, wp.uint64, device), empty(count + 1, wp.int64, device)
    leaves = Leaves(*arrays, one_grid(count, device), math.prod(shape))
    launch(_fill_box, count, device, wp.vec3i(*low), wp.vec3i(*high), leaves.num_voxels, leaves.view, grain=1024)
    return leaves


@wp.kernel
def _pack_words(first: int, mask: wp.array4d[wp.bool], low: wp.vec3i, words: wp.vec3i, sink: Sink) -> None:
    at = unravel(first + wp.tid(), words)
    leaf = wp.vec3i((low[0] + at[0]) >> 3, (low[1] >> 3) + at[1], (low[2] >> 3) + at[2])
    corner = leaf * 8 - low
    word = wp.uint64(0)
    for y in range(wp.max(0, -corner[1]), wp.min(8, mask.shape[2] - corner[1])):
        for z in range(wp.max(0, -corner[2]), wp.min(8, mask.shape[3] - corner[2])):
            word |= wp.where(mask[at[3], at[0], corner[1] + y, corner[2] + z], bit(8 * y + z), NO_BITS)
    if word != NO_BITS:
        target = open_leaf(sink, at[3], leaf)
        if target >= 0:
            add_bits(sink, target, (low[0] + at[0]) & 7, word)


def _require_strides(shape: tuple[int, ...]) -> None:
    """Kernels step through an array with 32-bit strides."""
    if any(side > 1 and math.prod(shape[axis + 1 :]) > MAX_ROWS for axis, side in enumerate(shape)):
        raise LimitError(f"a dense array of shape {shape} has slices of over {MAX_ROWS:,} voxels; use a smaller box")


def leaves_from_dense(mask: wp.array, low: list[int]) -> Leaves:
    """`mask` is (B, X, Y, Z) bool, and `low` the coordinates of its first entry."""
    num_grids, *shape = mask.shape
    if mask.size == 0:
        return no_leaves(num_grids, mask.device)
    _require_strides(tuple(mask.shape))
    across = _leaves_across(low, shape)
    words = shape[0], across[1], across[2]

    def run(sink: Sink) -> None:
        count = num_grids * math.prod(words)
        launch(_pack_words, count, mask.device, mask, wp.vec3i(*low), wp.vec3i(*words), sink, grain=1024)

    most = num_grids * math.prod(across)
    return build_leaves(run, mask.device, num_grids, most, most)


@wp.kernel
def _unpack_words(first: int, leaves: LeafView, low: wp.vec3i, mask: wp.array4d[wp.bool]) -> None:
    i = first + wp.tid()
    grid = grid_of_leaf(leaves.starts, i >> 3)
    corner = voxel_at(leaves.keys[i >> 3], 0, 0) - low
    last = wp.vec3i(mask.shape[1] - 1, mask.shape[2] - 1, mask.shape[3] - 1)
    word = leaves.masks[i] & box_word(-corner, last - corner, i & 7)
    while word != NO_BITS:
        place = lowest_bit(word)
        mask[grid, corner[0] + (i & 7), corner[1] + (place >> 3), corner[2] + (place & 7)] = True
        word &= word - ONE_BIT


def dense_mask(leaves: Leaves, low: list[int], shape: list[int]) -> wp.array:
    """(B, X, Y, Z) bool."""
    _require_strides((leaves.num_grids, *shape))
    mask = zeros((leaves.num_grids, *shape), wp.bool, leaves.device)
    if mask.size:
        launch(_unpack_words, 8 * leaves.count, leaves.device, leaves.view, wp.vec3i(*low), mask, grain=2048)
    return mask


@wp.kernel
def _list_box(
    first: int, skip: int, low: wp.vec3i, shape: wp.vec3i, ijk: wp.array2d[int], batch: wp.array[int]
) -> None:
    row = first + wp.tid()
    at = unravel(skip + row, shape)
    batch[row] = at[3]
    for axis in range(3):
        ijk[row, axis] = low[axis] + at[axis]


def box_voxels(low: list[int], shape: list[int], skip: int, count: int, device: wp.Device) -> tuple[wp.array, wp.array]:
    """The coordinates and grid numbers of a run of entries in a flattened (B, X, Y, Z) array."""
    ijk, batch = empty((count, 3), wp.int32, device), empty(count, wp.int32, device)
    launch(_list_box, count, device, skip, wp.vec3i(*low), wp.vec3i(*shape), ijk, batch, grain=1 << 15)
    return ijk, batch


def enclosing_box(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest corner over the (B, 2, 3) bounds of all grids that have voxels."""
    filled = bounds[bounds[:, 1, 0] >= bounds[:, 0, 0]]
    if len(filled) == 0:
        return np.zeros(3, np.int64), np.full(3, -1)
    return filled[:, 0].min(axis=0), filled[:, 1].max(axis=0)


@wp.kernel
def _place_in_box(first: int, leaves: LeafView, low: wp.vec3i, sides: wp.vec3l, places: wp.array[wp.int64]) -> None:
    """Writes one voxel's place."""
    row = first + wp.tid()
    _leaf, ijk = voxel_of_row(leaves, wp.int64(row))
    within = wp.vec3l(ijk - low)
    places[row] = (within[0] * sides[1] + within[1]) * sides[2] + within[2]


def places_in_box(leaves: Leaves, low: list[int], sides: tuple[int, ...]) -> wp.array:
    """(N,) int64: where each voxel lies in a flattened dense array."""
    places = empty(leaves.num_voxels, wp.int64, leaves.device)
    launch(_place_in_box, places.size, leaves.device, leaves.view, wp.vec3i(*low), wp.vec3l(*sides), places)
    return places
