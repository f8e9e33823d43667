"""A solid's distances on a band of samples around its surface."""

import math
from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.bands import near_surface
from warpvdb._grid.leaves import Leaves, leaves_from_masks
from warpvdb._grid.morphology import dilate
from warpvdb._grid.sets import masks_within
from warpvdb._runtime.memory import require_memory
from warpvdb._solid.distance.blend import rows_on
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.lattice import CELL_DIAGONAL
from warpvdb._solid.solid import Solid


def band_distances(solid: Solid, band: float, scales: Sequence[float]) -> tuple[Leaves, wp.array]:
    """Every sample within `band` voxels of the surface, and every corner of a surface cell.

    Distances are in voxels, times each mesh's scale.
    """
    corners = solid.corners
    device = solid.occupancy.device
    require_memory(int(12 * band * corners.num_voxels), device, f"a band of {band:g} voxels")
    around = dilate(corners, np.full(len(scales), math.ceil(band)), 26)
    values = solid.distances(around, max(band + 0.01, CELL_DIAGONAL), None)
    masks = near_surface(around, values, band, masks_within(around, corners))
    leaves = leaves_from_masks(around.keys, masks, around.starts)
    return leaves, rows_on(leaves, around, values, upload_scales(scales, device))
