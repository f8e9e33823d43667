"""Giving distances their signs."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload
from warpvdb._runtime.optional import is_given
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.occupancy import Occupancy, inside_word

wp.set_module_options(FORWARD_ONLY)

_JUST_INSIDE = wp.constant(1.0e-6)  # voxels; zero would count as outside


@wp.func
def signed(size: float, inside: bool) -> float:
    return wp.where(inside, -wp.max(size, _JUST_INSIDE), size)


@wp.kernel
def _sign_words(
    first: int,
    leaves: LeafView,
    columns: Columns,
    inside: wp.array[wp.uint64],
    squared: bool,
    scales: wp.array[float],
    values: wp.array[float],
) -> None:
    """A thread signs and scales the values of one word."""
    i = first + wp.tid()
    left = leaves.masks[i]
    if left == NO_BITS:
        return
    mesh = grid_of_leaf(leaves.starts, i >> 3)
    scale = float(1.0)
    if is_given(scales):
        scale = scales[mesh]
    word = inside_word(columns, inside, mesh, leaf_at(leaves.keys[i >> 3]), i & 7)
    row = int(first_row(leaves, i >> 3, i & 7))
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        size = wp.abs(values[row])
        size = wp.where(squared, wp.sqrt(size), size)
        values[row] = signed(size, ((left ^ rest) & word) != NO_BITS) * scale
        row += 1
        left = rest


def upload_scales(scales: Sequence[float], device: wp.Device) -> wp.array:
    return upload(np.array(scales, np.float32), wp.float32, device)


def apply_signs(
    occupancy: Occupancy, leaves: Leaves, values: wp.array, *, squared: bool, scales: wp.array | None
) -> None:
    """Make `values` (their roots, if `squared`) negative exactly inside, and multiply them by their mesh's scale."""
    launch(
        _sign_words,
        8 * leaves.count,
        leaves.device,
        leaves.view,
        occupancy.columns,
        occupancy.inside,
        squared,
        scales,
        values,
        grain=1024,
    )
