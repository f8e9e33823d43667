"""The one builder behind every operation that makes new leaves.

An operation is a kernel that calls `open_leaf` and `add_bits`. It runs twice: the first run only names leaves, which a
hash table makes distinct and a sort puts in order; the second sets their bits. Voxels are never listed or sorted, and
the table is freed before the masks are allocated, so the peak stays near the size of the result.
"""

from collections.abc import Callable

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.keys import KEY_BITS, find_key, leaf_key
from warpvdb._grid.leaves import Leaves, leaves_from_masks, no_leaves, number_voxels
from warpvdb._limits import MAX_COORDINATE, MAX_LEAVES, MIN_COORDINATE
from warpvdb._runtime.atomics import add_int64, max_int64, or_uint64
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, part, read, require_memory, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.ordering import enter_key, sort_pairs, table_size
from warpvdb._runtime.search import entry, first_above
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

LEAF_BYTES = 80
_GROWTH = 6  # how much larger the next table is when a guess was too small
_LAST_PLACE, _WORST_COORDINATE = wp.constant(0), wp.constant(1)  # the counters; both start at -1
_COUNTERS = 2
_LONGEST_PROBE = wp.constant(512)  # only a table that is too small has so many taken slots in a row


@wp.struct
class Sink:
    """Where an operation's kernel sends its leaves. The first run has no masks; the second has no table."""

    table: wp.array[wp.int64]  # the keys found, room to sort them, the slots, the counters
    capacity: int  # for keys
    counters: int  # where they start in `table`; an array of their own costs a small job 3%
    slots: wp.array[wp.int64]  # a hash table of the keys
    owners: wp.array[wp.int64]  # a key and a grid do not fit one word, so a batch has another: of a slot and a grid
    keys: wp.array[wp.int64]
    grids: wp.array[wp.int32]
    masks: wp.array[wp.uint64]
    starts: wp.array[wp.int32]


@wp.func
def is_naming(sink: Sink) -> bool:
    return sink.masks.shape[0] == 0


@wp.func
def refuse(sink: Sink, low: int, high: int) -> None:
    """Report that coordinates from `low` to `high` do not all fit."""
    if is_naming(sink):
        worst = wp.where(high > MAX_COORDINATE, wp.int64(high) * wp.int64(2), wp.int64(1) - wp.int64(low) * wp.int64(2))
        max_int64(sink.table, sink.counters + _WORST_COORDINATE, worst)


@wp.func
def _name_leaf(sink: Sink, grid: int, key: wp.int64) -> None:
    last_place = sink.counters + _LAST_PLACE
    capacity = wp.int64(sink.capacity)
    if sink.table[last_place] >= capacity:
        return
    slot, is_new = enter_key(sink.slots, key, _LONGEST_PROBE)
    if is_given(sink.owners) and slot >= 0:
        slot, is_new = enter_key(sink.owners, (wp.int64(slot) << wp.int64(32)) | wp.int64(grid), _LONGEST_PROBE)
    if slot < 0:
        max_int64(sink.table, last_place, capacity)
    elif is_new:
        place = add_int64(sink.table, last_place, wp.int64(1)) + wp.int64(1)
        if place < capacity:
            sink.table[int(place)] = key
            if is_given(sink.owners):
                sink.grids[int(place)] = grid


@wp.func
def open_key(sink: Sink, grid: int, key: wp.int64) -> int:
    """The leaf's number for `add_bits`; -1 in the first run, when there are no bits to add yet."""
    if is_naming(sink):
        _name_leaf(sink, grid, key)
        return -1
    return find_key(sink.keys, sink.starts[grid], sink.starts[grid + 1], key)


@wp.func
def open_leaf(sink: Sink, grid: int, leaf: wp.vec3i) -> int:
    key = leaf_key(leaf)
    if key < wp.int64(0):
        refuse(sink, 8 * wp.min(leaf) + 7, 8 * wp.max(leaf))
        return -1
    return open_key(sink, grid, key)


@wp.func
def add_bits(sink: Sink, leaf: int, x: int, bits: wp.uint64) -> None:
    if bits != NO_BITS:
        or_uint64(sink.masks, 8 * leaf + x, bits)


def out_of_range(coordinate: float) -> LimitError:
    return LimitError(
        f"voxel coordinates reach {coordinate:.0f}, outside the range {MIN_COORDINATE} to {MAX_COORDINATE}; "
        "use larger voxels or an origin nearer the data, and check that both are in the data's units"
    )


def require_in_range(low: float, high: float) -> None:
    if low < MIN_COORDINATE or high > MAX_COORDINATE:
        raise out_of_range(high if high > MAX_COORDINATE else low)


def require_leaves(count: int, device: wp.Device) -> None:
    """Refuse a result that is known to have at least `count` leaves, if it cannot exist."""
    if count > MAX_LEAVES:
        raise LimitError(f"the result has at least {count:,} leaves and the limit is {MAX_LEAVES:,}; use larger voxels")
    require_memory(count * LEAF_BYTES, device, "the result")


def sort_keys(keys: wp.array, grids: wp.array, count: int, num_grids: int) -> None:
    """Order keys by grid, then by value. Both arrays need room for twice `count`."""
    sort_pairs(keys, grids, count, KEY_BITS)
    if num_grids > 1:
        sort_pairs(grids, keys, count, (num_grids - 1).bit_length())


@wp.kernel
def _keep_sorted(
    first: int, found: wp.array[wp.int64], grids: wp.array[int], keys: wp.array[wp.int64], starts: wp.array[int]
) -> None:
    i = first + wp.tid()
    count = keys.shape[0]
    if i < count:
        keys[i] = found[i]
    if i < starts.shape[0]:
        low = wp.where(i == starts.shape[0] - 1, count, 0)
        high = wp.where(i == 0, 0, count)
        starts[i] = first_above(grids, entry, low, high, i - 1)


def _name_leaves(
    run: Callable[[Sink], None], device: wp.Device, num_grids: int, capacity: int, most: int, strict: bool
) -> tuple[wp.array, wp.array]:
    """The sorted keys of the leaves that `run` opens, and each grid's first.

    The parts of the sink's table share one allocation, because each costs as much as a small kernel.
    """
    while True:
        capacity = min(capacity, most, MAX_LEAVES)
        slots = table_size(capacity)
        counters = 2 * capacity + slots
        found = full(counters + _COUNTERS, -1, wp.int64, device)
        owners = None
        grids = None
        if num_grids > 1:
            owners = full(slots, -1, wp.int64, device)
            grids = empty(2 * capacity, wp.int32, device)
        keys = part(found, 2 * capacity, counters)
        run(make(Sink, table=found, capacity=capacity, counters=counters, slots=keys, owners=owners, grids=grids))
        if grids is None:  # the sort needs values to carry; this way the device works meanwhile
            grids = empty(2 * capacity, wp.int32, device)
        last, worst = read(found, counters, _COUNTERS)
        if strict and worst >= 0:
            raise out_of_range(-(worst // 2) if worst % 2 else worst // 2)
        count = last + 1
        require_leaves(count, device)
        if count <= capacity:
            break
        del found, keys, owners, grids
        capacity = _GROWTH * capacity
        most = max(most, count)
    sort_keys(found, grids, count, num_grids)
    keys = empty(count, wp.int64, device)
    starts = empty(num_grids + 1, wp.int32, device)
    launch(_keep_sorted, max(count, num_grids + 1), device, found, grids, keys, starts, grain=1 << 17)
    return keys, starts


def build_leaves(
    run: Callable[[Sink], None],
    device: wp.Device,
    num_grids: int,
    most: int,
    likely: int | None = None,
    *,
    may_be_empty: bool = False,
    strict: bool = True,
) -> Leaves:
    """The leaves that `run(sink)` launches kernels to describe.

    There are at `most` so many, and probably no more than `likely`: a low guess only costs another run.
    `may_be_empty` says that some opened leaves get no bits. Unless `strict`, leaves out of range are left out.
    """
    if most == 0:
        return no_leaves(num_grids, device)
    if likely is None:
        likely = max(1 << 20, most // 16)
    keys, starts = _name_leaves(run, device, num_grids, likely, most, strict)
    if keys.shape[0] == 0:
        return no_leaves(num_grids, device)
    masks = zeros(8 * keys.shape[0], wp.uint64, device)
    run(make(Sink, keys=keys, masks=masks, starts=starts))
    return (leaves_from_masks if may_be_empty else number_voxels)(keys, masks, starts)
