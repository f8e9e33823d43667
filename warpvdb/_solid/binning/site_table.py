"""Collecting sites in a hash table, and putting them in both their orders with one sort."""

from collections.abc import Callable
from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._runtime.atomics import add_int64, claim_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, require_memory, zeros
from warpvdb._runtime.ordering import first_slot, prefix_sums, sort_buffers, sort_pairs, table_size
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.columns import Columns, column_key, site_in_column
from warpvdb._solid.binning.layout import Layout
from warpvdb._solid.binning.sites import site_bits, site_leaf, site_mesh

wp.set_module_options(FORWARD_ONLY)

_LONGEST_PROBE = wp.constant(512)
_GROWTH = 4  # how much larger the next table is when a guess was too small
_BYTES_PER_SITE = 100  # of a table's capacity


@wp.struct
class SiteTable:
    """Each slot has a bin for items. It counts them first; once sorted, it has its leaf and its next item's place."""

    slots: wp.array[wp.int64]
    bins: wp.array[wp.int64]  # then three more: all items, the sites found, and whether the table ran full
    keys: wp.array[wp.int64]  # each site found and, with `column_bit` set, its column key; and room to sort them
    key_slots: wp.array[int]
    column_bit: wp.int64


@dataclass(frozen=True, eq=False)
class SortedSites:
    layout: Layout
    ranges: wp.array  # (L,) vec2i: where each one's items begin and end
    items: int


@wp.func
def is_full(table: SiteTable) -> bool:
    return table.bins[table.slots.shape[0] + 2] != wp.int64(0)


@wp.func
def slot_of(table: SiteTable, site: wp.int64) -> int:
    """Enters the site if it is new. -1 if there is no room."""
    size = table.slots.shape[0]
    slot = first_slot(wp.uint64(site), size)
    for _probe in range(_LONGEST_PROBE):
        held = table.slots[slot]
        if held == wp.int64(-1):
            held = claim_int64(table.slots, slot, site)
        if held == site:
            return slot
        if held == wp.int64(-1):
            place = 2 * int(add_int64(table.bins, size + 1, wp.int64(1)))
            if 2 * place >= table.keys.shape[0]:
                break
            table.keys[place] = site
            table.keys[place + 1] = column_key(site_mesh(site), site_leaf(site)) | table.column_bit
            table.key_slots[place] = slot
            return slot
        slot = (slot + 1) & (size - 1)
    table.bins[size + 2] = wp.int64(1)
    return -1


@wp.func
def add_item(table: SiteTable, slot: int) -> wp.vec2i:
    """Counts one more. Once the table is sorted, this gives the item's place and its leaf."""
    before = add_int64(table.bins, slot, wp.int64(1))
    return wp.vec2i(int(before), int(before >> wp.int64(32)))


@wp.kernel
def _enter_sites(first: int, sites: wp.array[wp.int64], table: SiteTable) -> None:
    if not is_full(table):
        slot_of(table, sites[first + wp.tid()])


@wp.kernel
def _take_sorted(
    first: int, table: SiteTable, sites: wp.array[wp.int64], columns: Columns, ranges: wp.array[wp.vec2i]
) -> None:
    i = first + wp.tid()
    count, slot = sites.shape[0], table.key_slots[i]
    sites[i] = table.keys[i]
    ranges[i] = wp.vec2i(int(table.bins[slot]), int(table.bins[slot + 1]))  # the low halves, which stay as they are
    add_int64(table.bins, slot, wp.int64(i) << wp.int64(32))
    key = table.keys[count + i] ^ table.column_bit
    columns.keys[i] = key
    columns.leaves[i] = find_key(table.keys, 0, count, site_in_column(key))


def sort_sites(
    device: wp.Device, meshes: int, likely: int, given: wp.array | None, add: Callable[[SiteTable], None] | None = None
) -> tuple[SortedSites, SiteTable]:
    """The sites that are `given`, and those that `add(table)` launches kernels to enter and to count items in.

    These are probably no more than `likely`: a low guess only costs another run.
    """
    capacity, bits = likely + 256 + (0 if given is None else given.shape[0]), site_bits(meshes)
    while True:
        require_memory(_BYTES_PER_SITE * capacity, device, "listing the leaves near the surface")
        size, (keys, key_slots) = table_size(capacity), sort_buffers(2 * capacity, device)
        slots, bins = full(size, -1, wp.int64, device), zeros(size + 3, wp.int64, device)
        table = make(SiteTable, slots=slots, bins=bins, keys=keys, key_slots=key_slots, column_bit=1 << bits)
        if add is not None:
            add(table)
        if given is not None:
            launch(_enter_sites, given.shape[0], device, given, table)
        prefix_sums(bins, size + 1)
        items, count, overflowed = read(bins, size, 3)
        if not overflowed:
            break
        capacity *= _GROWTH
    sort_pairs(keys, key_slots, 2 * count, bits + 1)
    sites, ranges = empty(count, wp.int64, device), empty(count, wp.vec2i, device)
    columns = make(Columns, keys=empty(count, wp.int64, device), leaves=empty(count, wp.int32, device))
    launch(_take_sorted, count, device, table, sites, columns, ranges, grain=1024)
    return SortedSites(Layout(sites, columns, meshes), ranges, items), table
