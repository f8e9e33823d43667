"""Binary search inside a kernel. Warp compiles a copy of it for each kind of sequence."""

from typing import Any

import warp as wp


@wp.func
def first_above(items: Any, key_at: wp.Function, begin: int, end: int, key: Any) -> int:
    """The first place from `begin` whose `key_at(items, place)` is above `key`, or `end`. Keys must ascend."""
    low = begin
    high = end
    while low < high:
        middle = low + ((high - low) >> 1)
        reached = key_at(items, middle) <= key
        low = wp.where(reached, middle + 1, low)
        high = wp.where(reached, high, middle)
    return low


@wp.func
def entry(items: wp.array[Any], place: int) -> Any:
    """The `key_at` of a plain array."""
    return items[place]


@wp.func
def first_not_below(keys: wp.array[wp.int64], begin: int, end: int, key: wp.int64) -> int:
    """Where `key` belongs in the ascending `keys[begin:end]`; `end` if all are below it."""
    return first_above(keys, entry, begin, end, key - wp.int64(1))


@wp.func
def run_of(offsets: wp.array[Any], item: Any) -> int:
    """Which run an item belongs to, given where each run starts and, last, where they all end."""
    return first_above(offsets, entry, 1, offsets.shape[0] - 1, item) - 1
