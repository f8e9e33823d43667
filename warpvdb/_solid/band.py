"""A solid's distances on a band of samples around its surface."""

import math
from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.leaves import LeafView, Leaves, first_row, leaves_from_masks
from warpvdb._grid.morphology import dilate
from warpvdb._grid.sets import masks_within
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import require_memory
from warpvdb._solid.distance.blend import rows_on
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.lattice import CELL_DIAGONAL
from warpvdb._solid.solid import Solid

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _keep_near(first: int, leaves: LeafView, values: wp.array[float], band: float, masks: wp.array[wp.uint64]) -> None:
    """A thread adds one word's samples that lie within the band to its mask."""
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    left = leaves.masks[i]
    word = masks[i]
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        word |= wp.where(wp.abs(values[row]) <= band, left ^ rest, NO_BITS)
        row += 1
        left = rest
    masks[i] = word


def band_distances(solid: Solid, band: float, scales: Sequence[float]) -> tuple[Leaves, wp.array]:
    """Every sample within `band` voxels of the surface, and every corner of a surface cell.

    Distances are in voxels, times each mesh's scale.
    """
    corners = solid.corners
    device = solid.occupancy.device
    require_memory(int(12 * band * corners.num_voxels), device, f"a band of {band:g} voxels")
    around = dilate(corners, np.full(len(scales), math.ceil(band)), 26)
    values = solid.distances(around, max(band + 0.01, CELL_DIAGONAL), None)
    masks = masks_within(around, corners)
    launch(_keep_near, 8 * around.count, device, around.view, values, band, masks, grain=1024)
    leaves = leaves_from_masks(around.keys, masks, around.starts)
    return leaves, rows_on(leaves, around, values, upload_scales(scales, device))
