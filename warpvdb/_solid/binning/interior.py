"""Every inner sample of a solid, as a grid's leaves."""

import warp as wp

from warpvdb._grid.builder import require_leaves
from warpvdb._grid.keys import leaf_key
from warpvdb._grid.leaves import Leaves, leaves_from_masks, one_grid
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sorted_unique, to_offsets
from warpvdb._runtime.search import run_of
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.leaf_ids import id_bits, leaf_id_of, leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Occupancy, inside_word

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _count_runs(first: int, columns: Columns, inside: wp.array[wp.uint64], runs: wp.array[wp.int64]) -> None:
    """A thread counts one listed leaf, and the missing ones straight above it if those are inside."""
    place = first + wp.tid()
    runs[place] = wp.int64(1)
    if has_leaf_above(columns, place) and has_bit(inside[8 * columns.leaves[place]], 7):
        runs[place] = columns.keys[place + 1] - columns.keys[place]


@wp.kernel
def _list_runs(
    first: int, columns: Columns, leaf_ids: wp.array[wp.int64], runs: wp.array[wp.int64], listed: wp.array[wp.int64]
) -> None:
    """A thread names one leaf of a run."""
    i = first + wp.tid()
    place = run_of(runs, wp.int64(i))
    leaf_id = leaf_ids[columns.leaves[place]]
    listed[i] = leaf_id_of(mesh_of_id(leaf_id), leaf_of_id(leaf_id) + wp.vec3i(0, 0, i - int(runs[place])))


@wp.kernel
def _copy_masks(
    first: int,
    columns: Columns,
    inside: wp.array[wp.uint64],
    leaf_ids: wp.array[wp.int64],
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
) -> None:
    """A thread fetches one word, from a listed leaf or from a gap."""
    i = first + wp.tid()
    leaf = leaf_of_id(leaf_ids[i >> 3])
    keys[i >> 3] = leaf_key(leaf)
    masks[i] = inside_word(columns, inside, 0, leaf, i & 7)


def interior(occupancy: Occupancy) -> Leaves:
    """For one mesh."""
    device = occupancy.device
    columns = occupancy.columns
    runs = empty(occupancy.count + 1, wp.int64, device)
    launch(_count_runs, occupancy.count, device, columns, occupancy.inside, runs)
    count = to_offsets(runs)
    require_leaves(count, device)
    leaf_ids = empty(count, wp.int64, device)
    launch(_list_runs, count, device, columns, occupancy.leaf_ids, runs, leaf_ids)
    leaf_ids = sorted_unique(leaf_ids, id_bits(occupancy.meshes))
    keys = empty(count, wp.int64, device)
    masks = empty(8 * count, wp.uint64, device)
    launch(_copy_masks, 8 * count, device, columns, occupancy.inside, leaf_ids, keys, masks)
    return leaves_from_masks(keys, masks, one_grid(count, device))
