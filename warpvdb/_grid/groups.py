"""Items grouped by the row that each belongs to, in a fixed order, so that reductions need no float atomics."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import first_not_below

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _pair_up(first: int, rows: wp.array[wp.int64], keys: wp.array[wp.int64], items: wp.array[int]) -> None:
    item = first + wp.tid()
    keys[item] = rows[item]
    items[item] = item


@wp.kernel
def _find_runs(first: int, keys: wp.array[wp.int64], count: int, offsets: wp.array[wp.int64]) -> None:
    row = first + wp.tid()
    offsets[row] = wp.int64(first_not_below(keys, 0, count, wp.int64(row)))


def group_by_row(rows: wp.array, num_rows: int) -> tuple[wp.array, wp.array]:
    """Each row's items, ascending, row after row, (M,) int32; and where each row's start, (num_rows + 1,) int64."""
    device, count = rows.device, rows.shape[0]
    keys, items = sort_buffers(count, device)
    launch(_pair_up, count, device, rows, keys, items, grain=1 << 17)
    sort_pairs(keys, items, count, num_rows.bit_length())
    offsets = empty(num_rows + 1, wp.int64, device)
    launch(_find_runs, num_rows + 1, device, keys, count, offsets)
    return head(items, count), offsets
