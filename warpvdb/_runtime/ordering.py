"""Prefix sums, sorts and hash tables."""

from contextlib import nullcontext

import warp as wp

from warpvdb._runtime.atomics import add_int32, claim_int32, claim_int64, min_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.locks import NATIVE_STATE
from warpvdb._runtime.memory import copy, empty, full, head, part, read, read_last, zeros

wp.set_module_options(FORWARD_ONLY)


def prefix_sums(counts: wp.array, length: int) -> None:
    """Replace each of the first `length` entries of an int32 or int64 array by the sum of those before it."""
    summed = counts if length == counts.size else part(counts, 0, length)
    wp.utils.array_scan(summed, summed, inclusive=False)


def to_offsets(counts: wp.array) -> int:
    """Turn N counts, held in an array of N + 1 entries, into where each run starts, in place. Returns the total."""
    prefix_sums(counts, counts.size)
    return read_last(counts)


def sort_buffers(count: int, device: wp.Device) -> tuple[wp.array, wp.array]:
    """Keys and values for `sort_pairs`, which works in the second half of each."""
    return empty(2 * count, wp.int64, device), empty(2 * count, wp.int32, device)


def sort_pairs(keys: wp.array, values: wp.array, count: int, bits: int) -> None:
    """Sort the first `count` pairs by the keys' lowest `bits`, stably and in place. Both arrays hold 2·count."""
    with NATIVE_STATE if keys.device.is_cuda else nullcontext():
        wp.utils.radix_sort_pairs(keys, values, count, end_bit=bits)


def table_size(count: int) -> int:
    """Slots for a hash table of up to `count` keys: a power of two, at most two thirds full."""
    return 1 << (count + count // 2 + 1).bit_length()


@wp.func
def first_slot(key: wp.uint64, slots: int) -> int:
    return int(scramble(key) & wp.uint64(slots - 1))


@wp.func
def enter_key(table: wp.array[wp.int64], key: wp.int64, most_tries: int) -> tuple[int, bool]:
    """Puts a key that is not negative into a table that was filled with -1.

    Gives its slot, or -1 if so many were all taken; and True for the one thread that added it.
    """
    slot = first_slot(wp.uint64(key), table.shape[0])
    tried = int(0)
    while tried < most_tries:
        held = wp.int64(table[slot])
        if held == wp.int64(-1):
            held = claim_int64(table, slot, key)
        if held == wp.int64(-1) or held == key:
            return slot, held != key
        slot = (slot + 1) & (table.shape[0] - 1)
        tried += 1
    return -1, False


@wp.func
def _same_row(one: wp.array2d[int], row: int, other: wp.array2d[int], other_row: int) -> bool:
    difference = int(0)
    for column in range(one.shape[1]):
        difference |= one[row, column] ^ other[other_row, column]
    return difference == 0


@wp.func
def slot_of_row(
    table: wp.array[int], stored: wp.array2d[int], keys: wp.array2d[int], row: int, enter: bool
) -> tuple[int, bool]:
    """In a table of the numbers of `stored` rows, or -1: the slot of one of the `keys`, and whether it was free.

    To `enter` it, `keys` must be `stored`. A slot ends up with the first of its equal rows.
    """
    mixed = wp.uint64(0)
    for column in range(keys.shape[1]):
        mixed = scramble(mixed + wp.uint64(wp.uint32(keys[row, column])))
    slot = first_slot(mixed, table.shape[0])
    holder = int(-1)
    while True:
        holder = table[slot]
        if holder == -1 and enter:
            holder = claim_int32(table, slot, row)
        if holder == -1:
            break
        if _same_row(stored, holder, keys, row):
            if enter and row < holder:
                min_int32(table, slot, row)
            break
        slot = (slot + 1) & (table.shape[0] - 1)
    return slot, holder == -1


@wp.kernel
def _keep_distinct(
    first: int, keys: wp.array[wp.int64], table: wp.array[wp.int64], kept: wp.array[wp.int64], count: wp.array[int]
) -> None:
    """A thread keeps one key if it is the first to enter it."""
    key = keys[first + wp.tid()]
    if key >= wp.int64(0):
        _slot, is_new = enter_key(table, key, table.shape[0])
        if is_new:
            kept[add_int32(count, 0, 1)] = key


def sorted_unique(keys: wp.array, bits: int) -> wp.array:
    """The distinct keys below 2**bits, ascending; negative keys are left out. Repeats never reach the sort."""
    device = keys.device
    total = keys.shape[0]
    kept = empty(total, wp.int64, device)
    counter = zeros(1, wp.int32, device)
    launch(_keep_distinct, total, device, keys, full(table_size(total), -1, wp.int64, device), kept, counter)
    count = read(counter)[0]
    if kept.shape[0] < 2 * count:
        kept, short = empty(2 * count, wp.int64, device), kept
        copy(kept, short, 0, count)
    sort_pairs(kept, empty(2 * count, wp.int32, device), count, bits)
    return head(kept, count)
