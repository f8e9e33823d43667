"""Collecting leaves in a hash table, and putting them in both their orders with one sort."""

from collections.abc import Callable
from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key, leaf_key
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, require_memory, zeros
from warpvdb._runtime.ordering import enter_key, prefix_sums, sort_buffers, sort_pairs, table_size
from warpvdb._runtime.search import first_not_below
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.columns import Columns, column_key, leaf_id_in_column
from warpvdb._solid.binning.leaf_ids import MESH_SHIFT, id_bits, leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Layout

wp.set_module_options(FORWARD_ONLY)

_LONGEST_PROBE = wp.constant(512)
_GROWTH = 4  # how much larger the next table is when a guess was too small
_BYTES_PER_LEAF = 100  # of a table's capacity


@wp.struct
class LeafTable:
    """Each slot has a bin for items. It counts them first; once sorted, it has its leaf and its next item's place."""

    slots: wp.array[wp.int64]
    bins: wp.array[wp.int64]  # one more than the slots, so that their prefix sums end with the total
    found: wp.array[wp.int64]  # one entry: how many leaves
    overflowed: wp.array[wp.int64]  # one entry
    keys: wp.array[wp.int64]  # each leaf found and, with `column_bit` set, its column key; and room to sort them
    key_slots: wp.array[int]
    column_bit: wp.int64


@dataclass(frozen=True, eq=False)
class SortedLeaves:
    layout: Layout
    ranges: wp.array  # (L,) vec2i: where each one's items begin and end
    items: int


@wp.func
def is_full(table: LeafTable) -> bool:
    return table.overflowed[0] != wp.int64(0)


@wp.func
def slot_of(table: LeafTable, leaf_id: wp.int64) -> int:
    """Enters the leaf if it is new. -1 if there is no room."""
    slot, is_new = enter_key(table.slots, leaf_id, _LONGEST_PROBE)
    if is_new:
        place = 2 * int(add_int64(table.found, 0, wp.int64(1)))
        if 2 * place < table.keys.shape[0]:
            table.keys[place] = leaf_id
            table.keys[place + 1] = column_key(mesh_of_id(leaf_id), leaf_of_id(leaf_id)) | table.column_bit
            table.key_slots[place] = slot
        else:
            slot = -1
    if slot < 0:
        table.overflowed[0] = wp.int64(1)
    return slot


@wp.func
def add_item(table: LeafTable, slot: int) -> wp.vec2i:
    """Counts one more. Once the table is sorted, this gives the item's place and its leaf."""
    before = add_int64(table.bins, slot, wp.int64(1))
    return wp.vec2i(int(before), int(before >> wp.int64(32)))


@wp.kernel
def _enter_leaf_ids(first: int, leaf_ids: wp.array[wp.int64], table: LeafTable) -> None:
    """A thread enters one leaf."""
    if not is_full(table):
        slot_of(table, leaf_ids[first + wp.tid()])


@wp.kernel
def _take_sorted(
    first: int,
    table: LeafTable,
    leaf_ids: wp.array[wp.int64],
    columns: Columns,
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    ranges: wp.array[wp.vec2i],
) -> None:
    """A thread finds one mesh's first leaf, writes one place of both orders, and tells its leaf's bin its number."""
    i = first + wp.tid()
    count = leaf_ids.shape[0]
    if i < starts.shape[0]:
        starts[i] = first_not_below(table.keys, 0, count, wp.int64(i) << MESH_SHIFT)
    if i >= count:
        return
    slot = table.key_slots[i]
    leaf_ids[i] = table.keys[i]
    keys[i] = leaf_key(leaf_of_id(table.keys[i]))
    ranges[i] = wp.vec2i(int(table.bins[slot]), int(table.bins[slot + 1]))  # the low halves, which stay as they are
    add_int64(table.bins, slot, wp.int64(i) << wp.int64(32))
    key = table.keys[count + i] ^ table.column_bit
    columns.keys[i] = key
    columns.leaves[i] = find_key(table.keys, 0, count, leaf_id_in_column(key))


def sort_leaves(
    device: wp.Device, meshes: int, likely: int, given: wp.array | None, add: Callable[[LeafTable], None] | None = None
) -> tuple[SortedLeaves, LeafTable]:
    """The leaves that are `given`, and those that `add(table)` launches kernels to enter and to count items in.

    These are probably no more than `likely`: a low guess only costs another run.
    """
    capacity = likely + 256 + (0 if given is None else given.shape[0])
    bits = id_bits(meshes)
    while True:
        require_memory(_BYTES_PER_LEAF * capacity, device, "listing the leaves near the surface")
        size = table_size(capacity)
        keys, key_slots = sort_buffers(2 * capacity, device)
        slots = full(size, -1, wp.int64, device)
        block = zeros(size + 3, wp.int64, device)
        bins, found, overflowed = divided(block, size + 1, 1, 1)  # side by side, so that one round trip reads all three
        table = make(
            LeafTable,
            slots=slots,
            bins=bins,
            found=found,
            overflowed=overflowed,
            keys=keys,
            key_slots=key_slots,
            column_bit=1 << bits,
        )
        if add is not None:
            add(table)
        if given is not None:
            launch(_enter_leaf_ids, given.shape[0], device, given, table)
        prefix_sums(bins, size + 1)
        items, count, too_small = read(block, size, 3)
        if not too_small:
            break
        capacity *= _GROWTH
    sort_pairs(keys, key_slots, 2 * count, bits + 1)
    leaf_ids = empty(count, wp.int64, device)
    ranges = empty(count, wp.vec2i, device)
    columns = make(Columns, keys=empty(count, wp.int64, device), leaves=empty(count, wp.int32, device))
    grid_keys = empty(count, wp.int64, device)
    starts = empty(meshes + 1, wp.int32, device)
    threads = max(count, meshes + 1)
    launch(_take_sorted, threads, device, table, leaf_ids, columns, grid_keys, starts, ranges, grain=1024)
    return SortedLeaves(Layout(leaf_ids, columns, grid_keys, starts), ranges, items), table
