"""The cells that a solid's surface passes through, and their corners."""

import warp as wp

from warpvdb._grid.nearby import word_aside
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.packing import PackedLeaves, pack_tables

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _mark_cells_and_corners(
    first: int,
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    masks: wp.array[wp.uint64],
) -> None:
    """A thread takes one word.

    A sample is a corner of a mixed cell exactly if one of its 26 neighbours differs from it.
    """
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


def surface_cells(occupancy: Occupancy) -> list[PackedLeaves]:
    """The cells that have corners both inside and outside, each named by its lowest corner; and their corners.

    Those lie in the solid's own leaves, so they take no search and no sort.
    """
    device = occupancy.device
    words = 8 * occupancy.count
    masks = empty(2 * words, wp.uint64, device)
    launch(_mark_cells_and_corners, words, device, occupancy.inside, occupancy.neighbors, masks, grain=2048)
    return pack_tables(occupancy.leaf_ids, occupancy.meshes, masks, 2)
