"""Which voxels a distance field must keep."""

import warp as wp

from warpvdb._field.off_band import negative_masks
from warpvdb._grid.leaves import LeafView, Leaves, first_row, neighbor_table
from warpvdb._grid.steps import CELL_CORNERS, CELLS_AROUND, less, stepped
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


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


@wp.kernel
def _add_near(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    band: float,
    barred: wp.array[wp.uint64],
    masks: wp.array[wp.uint64],
) -> None:
    i = first + wp.tid()
    start, near = int(first_row(leaves, i >> 3, i & 7)), wp.uint64(0)
    left = leaves.masks[i]
    for row in range(start, start + wp.bit_count(left)):
        rest = left & (left - ONE_BIT)
        near |= wp.where(wp.abs(values[row]) > band, NO_BITS, left ^ rest)
        left = rest
    has_barred = barred.shape[0] > 0
    if has_barred:
        near &= ~barred[i]
    masks[i] = masks[i] | near


def near_surface(
    leaves: Leaves, values: wp.array, band: float, masks: wp.array, barred: wp.array | None = None
) -> wp.array:
    """`masks`, to which every voxel within `band` has been added unless it is set in `barred`."""
    launch(_add_near, masks.size, leaves.device, leaves.view, values, band, barred, masks, grain=2048)
    return masks
