"""Distances to a repaired solid: to the input's triangles where those bound it, else to the repaired surface."""

import warp as wp

from warpvdb._grid.keys import leaf_at, neighbor_step
from warpvdb._grid.leaves import LeafView, Leaves, find_twin, first_row, grid_of_leaf
from warpvdb._grid.sets import subset
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.occupancy import Occupancy, leaf_or_mark
from warpvdb._solid.binning.repair_marks import Marks

wp.set_module_options(FORWARD_ONLY)

SAME_SURFACE = wp.constant(0.1)  # voxels; within this the two agree, and the triangles are the more exact


@wp.kernel
def _keep_near_marks(
    first: int,
    leaves: LeafView,
    columns: Columns,
    inside: wp.array[wp.uint64],
    marks: wp.array[int],
    masks: wp.array[wp.uint64],
) -> None:
    """A thread keeps one leaf's masks if it or a neighbour has a mark."""
    leaf = first + wp.tid()
    mesh = grid_of_leaf(leaves.starts, leaf)
    near = int(0)
    for slot in range(27):
        other = leaf_or_mark(columns, inside, mesh, leaf_at(leaves.keys[leaf]) + neighbor_step(slot))
        if other >= 0:
            near |= marks[other]
    for x in range(8):
        masks[8 * leaf + x] = wp.where(near != 0, leaves.masks[8 * leaf + x], NO_BITS)


def near_repairs(occupancy: Occupancy, marks: Marks, leaves: Leaves) -> Leaves:
    """The leaves that have a repair mark or lie beside one that has."""
    masks = empty(8 * leaves.count, wp.uint64, leaves.device)
    launch(
        _keep_near_marks,
        leaves.count,
        leaves.device,
        leaves.view,
        occupancy.columns,
        occupancy.inside,
        marks.reasons,
        masks,
        grain=64,
    )
    return subset(leaves, masks)


@wp.kernel
def _prefer_repaired(
    first: int, part: LeafView, to_surface: wp.array[float], leaves: LeafView, squares: wp.array[float]
) -> None:
    """A thread compares the two distances at each voxel of one leaf."""
    leaf = first + wp.tid()
    whole = find_twin(leaves, part, leaf)
    shift = int(leaves.offsets[whole] - part.offsets[leaf])
    for row in range(int(part.offsets[leaf]), int(part.offsets[leaf + 1])):
        if wp.abs(wp.sqrt(to_surface[row]) - wp.sqrt(squares[row + shift])) > SAME_SURFACE:
            squares[row + shift] = to_surface[row]


def prefer_repaired(part: Leaves, to_surface: wp.array, leaves: Leaves, squares: wp.array) -> None:
    """In some whole leaves, replace squared distances to the triangles where those to the surface differ."""
    launch(_prefer_repaired, part.count, leaves.device, part.view, to_surface, leaves.view, squares, grain=64)


@wp.kernel
def _copy_shared_rows(
    first: int,
    source: LeafView,
    values: wp.array[float],
    scales: wp.array[float],
    target: LeafView,
    result: wp.array[float],
) -> None:
    """A thread copies the values of one word that the target has too."""
    i = first + wp.tid()
    leaf = find_twin(target, source, i >> 3)
    if leaf < 0:
        return
    scale = float(1.0)
    if is_given(scales):
        scale = scales[grid_of_leaf(source.starts, i >> 3)]
    own = source.masks[i]
    other = target.masks[8 * leaf + (i & 7)]
    source_row = int(first_row(source, i >> 3, i & 7))
    target_row = int(first_row(target, leaf, i & 7))
    left = own & other
    while left != NO_BITS:
        place = lowest_bit(left)
        result[target_row + bits_below(other, place)] = values[source_row + bits_below(own, place)] * scale
        left &= left - ONE_BIT


def copy_shared_rows(
    source: Leaves, values: wp.array, scales: wp.array | None, target: Leaves, result: wp.array
) -> None:
    launch(
        _copy_shared_rows, 8 * source.count, source.device, source.view, values, scales, target.view, result, grain=1024
    )


def rows_on(part: Leaves, leaves: Leaves, values: wp.array, scales: wp.array | None = None) -> wp.array:
    """The values of some of the voxels, each times its grid's scale."""
    kept = empty(part.num_voxels, wp.float32, part.device)
    copy_shared_rows(leaves, values, scales, part, kept)
    return kept
