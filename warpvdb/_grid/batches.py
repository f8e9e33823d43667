"""Joining tables into a batch and picking grids out of one, in one launch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.arguments import brief, on_host
from warpvdb._grid.builder import require_leaves
from warpvdb._grid.leaves import LeafView, Leaves, grid_of_leaf, no_leaves, number_voxels
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32

wp.set_module_options(FORWARD_ONLY)


class BatchIndexError(InputError, IndexError):
    """A grid number past the end of a batch."""


@wp.kernel
def _copy_grids(
    first: int,
    tables: wp.array[LeafView],
    sources: wp.array[wp.vec2i],
    starts: wp.array[int],
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
) -> None:
    i = first + wp.tid()
    grid = grid_of_leaf(starts, i >> 3)
    table = tables[sources[grid][0]]
    leaf = sources[grid][1] + (i >> 3) - starts[grid]
    masks[i] = table.masks[8 * leaf + (i & 7)]
    if (i & 7) == 0:
        keys[i >> 3] = table.keys[leaf]


def _gather(tables: Sequence[Leaves], table: np.ndarray, begin: np.ndarray, length: np.ndarray) -> Leaves:
    """A batch whose grid g is `length[g]` leaves of `tables[table[g]]`, from `begin[g]` on."""
    device, count = tables[0].device, int(length.sum())
    if count == 0:
        return no_leaves(len(length), device)
    require_leaves(count, device)
    starts = upload_int32(np.concatenate([[0], np.cumsum(length)]), device)
    sources = upload(np.stack([table, begin], axis=1).astype(np.int32), wp.vec2i, device)
    views = wp.array([each.view for each in tables], dtype=LeafView, device=device)
    keys, masks = empty(count, wp.int64, device), empty(8 * count, wp.uint64, device)
    launch(_copy_grids, 8 * count, device, views, sources, starts, keys, masks, grain=1 << 15)
    return number_voxels(keys, masks, starts)


def concat(tables: Sequence[Leaves]) -> Leaves:
    if len(tables) == 1:
        return tables[0]
    table = np.repeat(np.arange(len(tables)), [each.num_grids for each in tables])
    begin = np.concatenate([each.host_starts[:-1] for each in tables])
    return _gather(tables, table, begin, np.concatenate([each.host_starts[1:] for each in tables]) - begin)


def select(leaves: Leaves, grids: np.ndarray) -> Leaves:
    if np.array_equal(grids, np.arange(leaves.num_grids)):
        return leaves
    starts = leaves.host_starts
    return _gather([leaves], np.zeros_like(grids), starts[grids], starts[grids + 1] - starts[grids])


def chosen_grids(index: Any, num_grids: int) -> tuple[np.ndarray, bool]:
    """The grid numbers that an index names, and whether they make a batch."""
    if isinstance(index, slice):
        try:
            return np.arange(*index.indices(num_grids)), True
        except (TypeError, ValueError):
            raise InputError(f"a slice of grids needs whole numbers and a step other than 0, not {index}") from None
    grids = on_host(index, "the index")
    if grids.dtype.kind == "b" and grids.shape == (num_grids,):
        return np.flatnonzero(grids), True
    if grids.ndim > 1 or (grids.size and grids.dtype.kind not in "iu"):
        raise InputError(f"pick grids by a number, a slice, a list or {num_grids} booleans, not {brief(index)}")
    outside = grids[(grids < -num_grids) | (grids >= num_grids)]
    if outside.size:
        raise BatchIndexError(f"there is no grid {outside[0]} in a batch of {num_grids}")
    return grids.astype(np.int64).reshape(-1) % max(num_grids, 1), grids.ndim == 1
