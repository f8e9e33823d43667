"""Which voxels a distance field must keep."""

import warp as wp

from warpvdb._field.off_band import negative_masks
from warpvdb._grid.leaves import Leaves, neighbor_table
from warpvdb._grid.steps import CELL_CORNERS, CELLS_AROUND, less, stepped


def _cells_between(leaves: Leaves, negative: wp.array) -> tuple[wp.array, wp.array]:
    neighbors = neighbor_table(leaves.keys, leaves.starts)
    with_positive = stepped(less(leaves.masks, negative), neighbors, CELL_CORNERS)
    return stepped(negative, neighbors, CELL_CORNERS, within=with_positive), neighbors


def crossed_cells(leaves: Leaves, values: wp.array, iso: float = 0.0) -> tuple[wp.array, wp.array]:
    """Masks of the lowest corners of cells with values to both sides of `iso`, and the leaves' neighbour table."""
    return _cells_between(leaves, negative_masks(leaves, values, iso))


def corners_between(leaves: Leaves, negative: wp.array) -> wp.array:
    """Masks of the voxels that are corners of a cell of which some voxels, and not all, are set in `negative`."""
    cells, neighbors = _cells_between(leaves, negative)
    return stepped(cells, neighbors, CELLS_AROUND, within=leaves.masks)


def surface_corners(leaves: Leaves, values: wp.array) -> wp.array:
    """Masks of the voxels that are corners of a cell with both signs."""
    return corners_between(leaves, negative_masks(leaves, values))
