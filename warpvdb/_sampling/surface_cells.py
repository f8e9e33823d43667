"""The cells that a solid's surface passes through, and their corners."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.leaves import Leaves
from warpvdb._grid.nearby import word_aside
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._sampling.occupancy import Occupancy

wp.set_module_options(FORWARD_ONLY)

_VOXEL_BITS = wp.constant(wp.int64(35))  # of a tally; the bits above count leaves


@dataclass(frozen=True, eq=False)
class SurfaceCells(Leaves):
    """Cells that come with their dual: it lies in the solid's own leaves, so it takes no search and no sort."""

    corners: Leaves


@wp.kernel
def _mark_cells_and_corners(
    first: int,
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    masks: wp.array[wp.uint64],
) -> None:
    """A sample is a corner of a mixed cell exactly if one of its 26 neighbours differs from it."""
    i = first + wp.tid()
    ahead = wp.uint64(0)
    around = wp.uint64(0)
    for dx in range(-1, 2):
        for dy in range(-1, 2):
            for dz in range(-1, 2):
                differs = word_aside(inside, neighbors, i, dx, dy, dz) ^ inside[i]
                around |= differs
                ahead |= wp.where(dx >= 0 and dy >= 0 and dz >= 0, differs, NO_BITS)
    masks[i] = ahead
    masks[inside.shape[0] + i] = around


@wp.kernel
def _tally(first: int, masks: wp.array[wp.uint64], tallies: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    count = int(0)
    for x in range(8):
        count += wp.bit_count(masks[8 * leaf + x])
    tallies[leaf] = wp.int64(count) | (wp.int64(count > 0) << _VOXEL_BITS)


@wp.kernel
def _pack(
    first: int,
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
    begin: int,
    packed_keys: wp.array[wp.int64],
    packed_masks: wp.array[wp.uint64],
    offsets: wp.array[wp.int64],
    starts: wp.array[int],
) -> None:
    """One more leaf than there are closes `offsets` and `starts`."""
    i = first + wp.tid()
    leaf = i >> 3
    before = tallies[begin + leaf] - tallies[begin]
    place = int(before >> _VOXEL_BITS)
    if leaf == keys.shape[0]:
        starts[0] = 0
        starts[1] = place
    elif tallies[begin + leaf + 1] == tallies[begin + leaf]:
        return
    else:
        packed_masks[8 * place + (i & 7)] = masks[8 * begin + i]
        packed_keys[place] = keys[leaf]
    offsets[place] = before - (wp.int64(place) << _VOXEL_BITS)


@wp.kernel
def _pick_totals(first: int, tallies: wp.array[wp.int64], count: int) -> None:
    tallies[2 * count + 1] = tallies[count]


def surface_cells(occupancy: Occupancy) -> SurfaceCells:
    """The cells that have corners both inside and outside, each named by its lowest corner.

    Both tables come from one scan and one round trip: the cells' masks and the corners' lie end to end.
    """
    device, count = occupancy.device, occupancy.count
    masks, tallies = empty(16 * count, wp.uint64, device), empty(2 * count + 2, wp.int64, device)
    launch(_mark_cells_and_corners, 8 * count, device, occupancy.inside, occupancy.neighbors, masks, grain=2048)
    launch(_tally, 2 * count, device, masks, tallies)
    prefix_sums(tallies, 2 * count + 1)
    launch(_pick_totals, 1, device, tallies, count)
    both, cells = read(tallies, 2 * count, 2)

    def table(begin: int, total: int) -> tuple[wp.array, wp.array, wp.array, wp.array, int]:
        kept, voxels = divmod(total, 2 ** int(_VOXEL_BITS))
        keys, packed = empty(kept, wp.int64, device), empty(8 * kept, wp.uint64, device)
        arrays = keys, packed, empty(kept + 1, wp.int64, device), empty(2, wp.int32, device)
        launch(_pack, 8 * count + 1, device, occupancy.keys, masks, tallies, begin, *arrays, grain=1 << 15)
        return *arrays, voxels

    return SurfaceCells(*table(0, cells), Leaves(*table(count, both - cells)))
