"""Giving distances their signs."""

import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, first_row
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._sampling.occupancy import Columns, Occupancy, inside_word

wp.set_module_options(FORWARD_ONLY)

_JUST_INSIDE = wp.constant(1.0e-6)  # voxels; zero would count as outside


@wp.kernel
def _sign_words(
    first: int,
    leaves: LeafView,
    columns: Columns,
    inside: wp.array[wp.uint64],
    squared: bool,
    scale: float,
    values: wp.array[float],
) -> None:
    i = first + wp.tid()
    left = leaves.masks[i]
    if left == NO_BITS:
        return
    word = inside_word(columns, inside, leaf_at(leaves.keys[i >> 3]), i & 7)
    row = int(first_row(leaves, i >> 3, i & 7))
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        size = wp.abs(values[row])
        size = wp.where(squared, wp.sqrt(size), size)
        values[row] = wp.where(((left ^ rest) & word) != NO_BITS, -wp.max(size, _JUST_INSIDE), size) * scale
        row += 1
        left = rest


def apply_signs(occupancy: Occupancy, leaves: Leaves, values: wp.array, *, squared: bool, scale: float = 1.0) -> None:
    """Make `values` (their roots, if `squared`) negative exactly inside, and multiply them by `scale`."""
    arguments = leaves.view, occupancy.columns, occupancy.inside, squared, scale, values
    launch(_sign_words, 8 * leaves.count, leaves.device, *arguments, grain=1024)
