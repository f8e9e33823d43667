"""Leaves ordered by the column that they stand in, so that a search finds the next one across any empty space."""

import warp as wp

from warpvdb._grid.builder import sort_keys
from warpvdb._grid.keys import LEAF_REACH, leaf_at
from warpvdb._grid.leaves import Leaves, grid_of_leaf
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import head
from warpvdb._runtime.ordering import sort_buffers

wp.set_module_options(FORWARD_ONLY)


@wp.func
def column_key(leaf: wp.vec3i, axis: int) -> wp.int64:
    """Ascends along `axis` within a column. The leaf must be in range."""
    at = wp.vec3l(leaf + wp.vec3i(LEAF_REACH))
    return (at[(axis + 1) % 3] << wp.int64(36)) | (at[(axis + 2) % 3] << wp.int64(18)) | at[axis]


@wp.func
def same_column(key: wp.int64, other: wp.int64) -> bool:
    return (key >> wp.int64(18)) == (other >> wp.int64(18))


@wp.func
def column_leaf(key: wp.int64, axis: int) -> wp.vec3i:
    leaf = wp.vec3i()
    for field in range(3):
        leaf[(axis + 3 - field) % 3] = int((key >> wp.int64(18 * field)) & wp.int64((1 << 18) - 1)) - LEAF_REACH
    return leaf


@wp.kernel
def _make_keys(
    first: int,
    keys: wp.array[wp.int64],
    starts: wp.array[int],
    axis: int,
    made: wp.array[wp.int64],
    grids: wp.array[int],
) -> None:
    leaf = first + wp.tid()
    made[leaf] = column_key(leaf_at(keys[leaf]), axis)
    grids[leaf] = grid_of_leaf(starts, leaf)


def sorted_columns(leaves: Leaves, axis: int) -> wp.array:
    """(L,) int64: every leaf's `column_key`, ascending within each grid."""
    keys, grids = sort_buffers(leaves.count, leaves.device)
    launch(_make_keys, leaves.count, leaves.device, leaves.keys, leaves.starts, axis, keys, grids, grain=1 << 15)
    sort_keys(keys, grids, leaves.count, leaves.num_grids)
    return head(keys, leaves.count)
