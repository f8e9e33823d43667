"""The leaf table: the storage behind every grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.keys import bit_of, find_key, leaf_at, leaf_key, leaf_of, voxel_at
from warpvdb._runtime.bits import bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, zeros
from warpvdb._runtime.ordering import prefix_sums, to_offsets
from warpvdb._runtime.search import first_not_below, run_of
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


@dataclass(frozen=True, eq=False)
class PackedLeaves(Leaves):
    voxel_starts: list[int]  # (B + 1,) each grid's first row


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
    leaf = run_of(leaves.offsets, row)
    word = int(0)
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
    """A thread finds three of a leaf's neighbours, one above the other.

    Keys are distinct, so two lie no more places apart than they differ. Each search starts from the one before.
    """
    i = first + wp.tid()
    leaf = i // 9
    grid = grid_of_leaf(starts, leaf)
    begin = wp.int64(starts[grid])
    end = wp.int64(starts[grid + 1])
    lowest = leaf_at(keys[leaf]) + wp.vec3i((i % 9) // 3 - 1, i % 3 - 1, -1)
    known = wp.int64(keys[leaf])
    place = int(leaf)
    z = int(0)
    while z < 3:
        key = leaf_key(lowest + wp.vec3i(0, 0, z))
        farthest = int(wp.clamp(wp.int64(place) + key - known, begin, end))
        place = first_not_below(keys, wp.min(place, farthest), wp.max(place, farthest), key)
        known = key
        table[leaf, 3 * (i % 9) + z] = wp.where(keys[wp.min(place, int(end) - 1)] == key, place, -1)
        z += 1


def neighbor_table(keys: wp.array, starts: wp.array) -> wp.array:
    """(L, 27) int32: each leaf's neighbours in its own grid, by `neighbor_slot`; -1 where there is none."""
    table = empty((keys.shape[0], 27), wp.int32, keys.device)
    launch(_find_neighbors, 9 * keys.shape[0], keys.device, keys, starts, table, grain=1024)
    return table


def one_grid(count: int, device: wp.Device) -> wp.array:
    """`starts` for a table that holds a single grid of `count` leaves."""
    return upload(np.array([0, count], np.int32), wp.int32, device)


@wp.kernel
def _tally(first: int, masks: wp.array[wp.uint64], tallies: wp.array[wp.int64]) -> None:
    """A thread counts one leaf's voxels. Where `tallies` has a second half, that gets whether the leaf has any."""
    leaf = first + wp.tid()
    count = int(0)
    for word in range(8):
        count += wp.bit_count(masks[8 * leaf + word])
    tallies[leaf] = wp.int64(count)
    second = masks.shape[0] // 8 + leaf
    if second + 1 < tallies.shape[0]:
        tallies[second] = wp.int64(count > 0)


@wp.kernel
def _tally_grids(
    first: int, starts: wp.array[int], count: int, tallies: wp.array[wp.int64], firsts: wp.array[wp.int64]
) -> None:
    """A thread finds where one grid begins, in one run of `count` tallies."""
    i = first + wp.tid()
    begin = (i // starts.shape[0]) * count
    firsts[i] = tallies[begin + starts[i % starts.shape[0]]] - tallies[begin]


@wp.kernel
def _pack(
    first: int,
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    starts: wp.array[int],
    tallies: wp.array[wp.int64],
    table: int,
    packed: LeafView,
) -> None:
    """A thread moves one word to its place, and one grid's start. One more leaf than there are closes the offsets."""
    i = first + wp.tid()
    voxels = table * keys.shape[0]
    leaves = masks.shape[0] // 8 + voxels
    if i < starts.shape[0]:
        packed.starts[i] = int(tallies[leaves + starts[i]] - tallies[leaves])
    leaf = i >> 3
    if leaf > keys.shape[0]:
        return
    place = int(tallies[leaves + leaf] - tallies[leaves])
    if leaf < keys.shape[0]:
        if tallies[leaves + leaf + 1] == tallies[leaves + leaf]:
            return
        packed.masks[8 * place + (i & 7)] = masks[8 * voxels + i]
        packed.keys[place] = keys[leaf]
    packed.offsets[place] = tallies[voxels + leaf] - tallies[voxels]


def pack_tables(keys: wp.array, masks: wp.array, starts: wp.array, tables: int = 1) -> list[PackedLeaves]:
    """Finished tables from sorted keys and their masks: empty leaves are dropped and voxels are numbered.

    The masks of several tables may lie end to end. All come from one scan and one round trip.
    """
    device = keys.device
    count = keys.size
    tallies = empty(2 * tables * count + 1, wp.int64, device)
    firsts = empty(2 * tables * starts.size, wp.int64, device)
    launch(_tally, tables * count, device, masks, tallies)
    prefix_sums(tallies, tallies.size)
    launch(_tally_grids, firsts.size, device, starts, count, tallies, firsts)
    voxel_starts, leaf_starts = read_array(firsts).reshape(2, tables, -1).tolist()
    packed = []
    for table in range(tables):
        kept = leaf_starts[table][-1]
        stays = 8 * kept == masks.size
        leaves = PackedLeaves(
            keys if stays else empty(kept, wp.int64, device),
            masks if stays else empty(8 * kept, wp.uint64, device),
            empty(kept + 1, wp.int64, device),
            empty(starts.size, wp.int32, device),
            voxel_starts[table][-1],
            voxel_starts[table],
        )
        threads = max(8 * count + 1, starts.size)
        launch(_pack, threads, device, keys, masks, starts, tallies, table, leaves.view, grain=1 << 15)
        packed.append(leaves)
    return packed


def leaves_from_masks(keys: wp.array, masks: wp.array, starts: wp.array) -> Leaves:
    return pack_tables(keys, masks, starts)[0]


def number_voxels(keys: wp.array, masks: wp.array, starts: wp.array) -> Leaves:
    """A finished table from sorted keys and masks of which none is empty."""
    offsets = empty(keys.shape[0] + 1, wp.int64, keys.device)
    launch(_tally, keys.shape[0], keys.device, masks, offsets)
    return Leaves(keys, masks, offsets, starts, to_offsets(offsets))


def no_leaves(num_grids: int, device: wp.Device) -> Leaves:
    keys = empty(0, wp.int64, device)
    masks = empty(0, wp.uint64, device)
    return Leaves(keys, masks, zeros(1, wp.int64, device), zeros(num_grids + 1, wp.int32, device), 0)
