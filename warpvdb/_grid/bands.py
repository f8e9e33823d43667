"""The voxels whose values lie in a band around zero."""

import warp as wp

from warpvdb._grid.leaves import LeafView, Leaves, first_row
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.optional import is_given

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _add_near(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    band: float,
    barred: wp.array[wp.uint64],
    masks: wp.array[wp.uint64],
) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    start = int(first_row(leaves, i >> 3, i & 7))
    near = wp.uint64(0)
    left = leaves.masks[i]
    for row in range(start, start + wp.bit_count(left)):
        rest = left & (left - ONE_BIT)
        near |= wp.where(wp.abs(values[row]) > band, NO_BITS, left ^ rest)
        left = rest
    if is_given(barred):
        near &= ~barred[i]
    masks[i] = masks[i] | near


def near_surface(
    leaves: Leaves, values: wp.array, band: float, masks: wp.array, barred: wp.array | None = None
) -> wp.array:
    """`masks`, to which every voxel within `band` has been added unless it is set in `barred`."""
    launch(_add_near, masks.size, leaves.device, leaves.view, values, band, barred, masks, grain=2048)
    return masks
