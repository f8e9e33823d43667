"""Connected empty regions of dense grids."""

import warp as wp

from warpvdb._api.types import (
    ArrayLike,
    DeviceLike,
)
from warpvdb._errors import InputError, LimitError
from warpvdb._grid.flood_fill import label_empty_regions
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, view
from warpvdb._runtime.memory import empty


def flood_fill(occupied: ArrayLike, device: DeviceLike = None) -> wp.array:
    """Label the 6-connected empty regions of a boolean (X, Y, Z) grid, or of each grid of a (B, X, Y, Z) batch.

    Returns int32 of the same shape, with -1 where occupied. Each grid's regions are numbered from 0, in the order
    of their first voxels, so the region of an empty voxel (0, 0, 0) is 0.
    """
    device, array = choose_device(device, occupied), view(occupied, "occupied")
    shape, size = tuple(array.shape), int(array.size)
    if len(shape) not in (3, 4):
        raise InputError(f"occupied must have shape (X, Y, Z) or (B, X, Y, Z), not {shape}")
    if size >= MAX_ROWS:
        raise LimitError(f"occupied has {size:,} voxels and the limit is {MAX_ROWS - 1:,}; fill fewer grids at a time")
    if not size:
        return empty(shape, wp.int32, device)
    return label_empty_regions(as_array(array, "occupied", wp.bool, device))
