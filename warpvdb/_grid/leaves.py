"""The leaf table: the storage behind every grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.keys import bit_of, find_key, leaf_at, leaf_key, leaf_of, neighbor_step, voxel_at
from warpvdb._runtime.bits import NO_BITS, bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import run_of
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class LeafView:
    """A leaf table inside a kernel."""

    keys: wp.array[wp.int64]
    masks: wp.array[wp.uint64]
    offsets: wp.array[wp.int64]
    starts: wp.array[wp.int32]


@dataclass(frozen=True, eq=False)
class Leaves:
    """The leaves of a batch of grids, grid after grid. Never changed once built; no leaf is empty."""

    keys: wp.array  # (L,) int64, ascending within each grid
    masks: wp.array  # (8 L,) uint64: word 8·leaf + (x & 7), bit 8·(y & 7) + (z & 7)
    offsets: wp.array  # (L + 1,) int64: the row of each leaf's first voxel
    starts: wp.array  # (B + 1,) int32: each grid's first leaf
    num_voxels: int

    @property
    def count(self) -> int:
        return self.keys.shape[0]

    @property
    def num_grids(self) -> int:
        return self.starts.shape[0] - 1

    @property
    def device(self) -> wp.Device:
        return self.keys.device

    @cached_property
    def view(self) -> LeafView:
        return make(LeafView, keys=self.keys, masks=self.masks, offsets=self.offsets, starts=self.starts)

    @cached_property
    def host_starts(self) -> np.ndarray:
        return np.array([0, self.count]) if self.num_grids == 1 else self.starts.numpy().astype(np.int64)


@wp.func
def grid_of_leaf(starts: wp.array[wp.int32], leaf: int) -> int:
    return run_of(starts, leaf)


@wp.func
def find_leaf(leaves: LeafView, grid: int, leaf: wp.vec3i) -> int:
    return find_key(leaves.keys, leaves.starts[grid], leaves.starts[grid + 1], leaf_key(leaf))


@wp.func
def find_twin(leaves: LeafView, other: LeafView, other_leaf: int) -> int:
    """The leaf that lies where one of another table does, in the same grid of the batch; or -1."""
    grid = grid_of_leaf(other.starts, other_leaf)
    return find_key(leaves.keys, leaves.starts[grid], leaves.starts[grid + 1], other.keys[other_leaf])


@wp.func
def first_row(leaves: LeafView, leaf: int, word: int) -> wp.int64:
    """The row of the first voxel in one word of a leaf."""
    before = int(0)
    for earlier in range(word):
        before += wp.bit_count(leaves.masks[8 * leaf + earlier])
    return leaves.offsets[leaf] + wp.int64(before)


@wp.func
def row_in_leaf(leaves: LeafView, leaf: int, ijk: wp.vec3i) -> wp.int64:
    """The row of a voxel whose leaf is known (-1 for none), or -1."""
    if leaf < 0:
        return wp.int64(-1)
    word = leaves.masks[8 * leaf + (ijk[0] & 7)]
    if not has_bit(word, bit_of(ijk)):
        return wp.int64(-1)
    return first_row(leaves, leaf, ijk[0] & 7) + wp.int64(bits_below(word, bit_of(ijk)))


@wp.func
def find_row(leaves: LeafView, grid: int, ijk: wp.vec3i) -> wp.int64:
    return row_in_leaf(leaves, find_leaf(leaves, grid, leaf_of(ijk)), ijk)


@wp.func
def voxel_of_row(leaves: LeafView, row: wp.int64) -> tuple[int, wp.vec3i]:
    """A row's leaf and coordinates."""
    leaf, word = run_of(leaves.offsets, row), int(0)
    rank = int(row - leaves.offsets[leaf])
    while rank >= wp.bit_count(leaves.masks[8 * leaf + word]):
        rank -= wp.bit_count(leaves.masks[8 * leaf + word])
        word += 1
    place = int(0)
    for step in range(6):
        further = place + (32 >> step)
        place = wp.where(bits_below(leaves.masks[8 * leaf + word], further) <= rank, further, place)
    return leaf, voxel_at(leaves.keys[leaf], word, place)


@wp.kernel
def _find_neighbors(first: int, keys: wp.array[wp.int64], starts: wp.array[wp.int32], table: wp.array2d[int]) -> None:
    i = first + wp.tid()
    leaf = i // 9
    grid = grid_of_leaf(starts, leaf)
    here = leaf_at(keys[leaf])
    for slot in range(3 * (i % 9), 3 * (i % 9) + 3):
        table[leaf, slot] = find_key(keys, starts[grid], starts[grid + 1], leaf_key(here + neighbor_step(slot)))


def neighbor_table(keys: wp.array, starts: wp.array) -> wp.array:
    """(L, 27) int32: each leaf's neighbours in its own grid, by `neighbor_slot`; -1 where there is none."""
    table = empty((keys.shape[0], 27), wp.int32, keys.device)
    launch(_find_neighbors, 9 * keys.shape[0], keys.device, keys, starts, table, grain=1024)
    return table


def one_grid(count: int, device: wp.Device) -> wp.array:
    """`starts` for a table that holds a single grid of `count` leaves."""
    return upload(np.array([0, count], np.int32), wp.int32, device)


@wp.kernel
def _mark_filled(first: int, masks: wp.array[wp.uint64], filled: wp.array[int]) -> None:
    leaf = first + wp.tid()
    union = wp.uint64(0)
    for word in range(8):
        union |= masks[8 * leaf + word]
    filled[leaf] = wp.where(union != NO_BITS, 1, 0)


@wp.kernel
def _pack_leaves(
    first: int,
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    places: wp.array[int],
    packed_keys: wp.array[wp.int64],
    packed_masks: wp.array[wp.uint64],
) -> None:
    i = first + wp.tid()
    place = places[i >> 3]
    if places[(i >> 3) + 1] > place:
        packed_masks[8 * place + (i & 7)] = masks[i]
        if (i & 7) == 0:
            packed_keys[place] = keys[i >> 3]


@wp.kernel
def _pack_starts(first: int, starts: wp.array[int], places: wp.array[int], packed: wp.array[int]) -> None:
    grid = first + wp.tid()
    packed[grid] = places[starts[grid]]


@wp.kernel
def _count_voxels(first: int, masks: wp.array[wp.uint64], counts: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    count = int(0)
    for word in range(8):
        count += wp.bit_count(masks[8 * leaf + word])
    counts[leaf] = wp.int64(count)


def leaves_from_masks(keys: wp.array, masks: wp.array, starts: wp.array) -> Leaves:
    """A finished table from sorted keys and their masks: empty leaves are dropped and voxels are numbered."""
    device, count = keys.device, keys.shape[0]
    places = empty(count + 1, wp.int32, device)
    launch(_mark_filled, count, device, masks, places)
    kept = to_offsets(places)
    if kept < count:
        packed = empty(kept, wp.int64, device), empty(8 * kept, wp.uint64, device), empty(starts.size, wp.int32, device)
        launch(_pack_leaves, 8 * count, device, keys, masks, places, *packed[:2], grain=1 << 16)
        launch(_pack_starts, starts.size, device, starts, places, packed[2])
        keys, masks, starts = packed
    return number_voxels(keys, masks, starts)


def number_voxels(keys: wp.array, masks: wp.array, starts: wp.array) -> Leaves:
    """A finished table from sorted keys and masks of which none is empty."""
    offsets = empty(keys.shape[0] + 1, wp.int64, keys.device)
    launch(_count_voxels, keys.shape[0], keys.device, masks, offsets)
    return Leaves(keys, masks, offsets, starts, to_offsets(offsets))


def no_leaves(num_grids: int, device: wp.Device) -> Leaves:
    keys, masks = empty(0, wp.int64, device), empty(0, wp.uint64, device)
    return Leaves(keys, masks, zeros(1, wp.int64, device), zeros(num_grids + 1, wp.int32, device), 0)
