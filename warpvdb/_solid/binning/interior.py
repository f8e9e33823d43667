"""Every inner sample of a solid, as a grid's leaves."""

import warp as wp

from warpvdb._grid.builder import require_leaves
from warpvdb._grid.leaves import Leaves
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sorted_unique, to_offsets
from warpvdb._runtime.search import run_of
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.occupancy import Occupancy, inside_word
from warpvdb._solid.binning.packing import pack_tables
from warpvdb._solid.binning.sites import site_bits, site_leaf, site_mesh, site_of

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _count_runs(first: int, columns: Columns, inside: wp.array[wp.uint64], runs: wp.array[wp.int64]) -> None:
    """Each listed leaf, and the missing ones straight above it if those are inside."""
    place = first + wp.tid()
    runs[place] = wp.int64(1)
    if has_leaf_above(columns, place) and has_bit(inside[8 * columns.leaves[place]], 7):
        runs[place] = columns.keys[place + 1] - columns.keys[place]


@wp.kernel
def _list_runs(
    first: int, columns: Columns, sites: wp.array[wp.int64], runs: wp.array[wp.int64], listed: wp.array[wp.int64]
) -> None:
    i = first + wp.tid()
    place = run_of(runs, wp.int64(i))
    site = sites[columns.leaves[place]]
    listed[i] = site_of(site_mesh(site), site_leaf(site) + wp.vec3i(0, 0, i - int(runs[place])))


@wp.kernel
def _copy_masks(
    first: int, columns: Columns, inside: wp.array[wp.uint64], sites: wp.array[wp.int64], masks: wp.array[wp.uint64]
) -> None:
    i = first + wp.tid()
    masks[i] = inside_word(columns, inside, site_mesh(sites[i >> 3]), site_leaf(sites[i >> 3]), i & 7)


def interior(occupancy: Occupancy) -> Leaves:
    device, columns = occupancy.device, occupancy.columns
    runs = empty(occupancy.count + 1, wp.int64, device)
    launch(_count_runs, occupancy.count, device, columns, occupancy.inside, runs)
    count = to_offsets(runs)
    require_leaves(count, device)
    sites = empty(count, wp.int64, device)
    launch(_list_runs, count, device, columns, occupancy.sites, runs, sites)
    sites, masks = sorted_unique(sites, site_bits(occupancy.meshes)), empty(8 * count, wp.uint64, device)
    launch(_copy_masks, 8 * count, device, columns, occupancy.inside, sites, masks)
    return pack_tables(sites, occupancy.meshes, masks)[0]
