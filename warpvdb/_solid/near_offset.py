"""Solids whose surface lies up to a few voxels from triangles: small offsets and thin shells, in batches.

Every sample of the leaves around the triangles is measured, by the kernel that a plain surface uses.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf
from warpvdb._runtime.bits import NO_BITS, ONE_BIT
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.occupancy import Occupancy, inside_word
from warpvdb._solid.binning.pairs import find_pairs, guess_leaves
from warpvdb._solid.distance.blend import rows_on
from warpvdb._solid.distance.leaf_distances import squared_distances
from warpvdb._solid.distance.signs import apply_signs, upload_scales
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.findings import Tallies
from warpvdb._solid.lattice import CELL_DIAGONAL
from warpvdb._solid.solid import Solid
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _to_heights(
    first: int,
    leaves: LeafView,
    columns: Columns,
    inside: wp.array[wp.uint64],
    shifts: wp.array[float],
    reach: float,
    values: wp.array[float],
    below: wp.array[wp.uint64],
) -> None:
    """A thread turns one word's squares into distances from the moved surface, and notes their sides."""
    i = first + wp.tid()
    mesh = grid_of_leaf(leaves.starts, i >> 3)
    row = int(first_row(leaves, i >> 3, i & 7))
    found = wp.uint64(0)
    within = inside_word(columns, inside, mesh, leaf_at(leaves.keys[i >> 3]), i & 7)
    left = leaves.masks[i]
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        height = wp.where(((left ^ rest) & within) != NO_BITS, -1.0, 1.0) * wp.sqrt(values[row]) - shifts[mesh]
        found |= wp.where(height < 0.0, left ^ rest, NO_BITS)
        values[row] = wp.min(wp.abs(height), reach)
        row += 1
        left = rest
    below[i] = found


@dataclass(frozen=True, eq=False)
class _Level:
    """Where the signed distance to `base`, or without one to the bare triangles, is each mesh's shift."""

    boundary: Triangles
    base: Occupancy | None
    shifts: Sequence[float]

    @property
    def farthest(self) -> float:
        return max(map(abs, self.shifts))

    def measure(self, leaves: Leaves, squares: wp.array, reach: float) -> wp.array:
        """Turns the squares into distances to the level, cut off at `reach`. Gives masks of the samples below it."""
        device = leaves.device
        below = empty(8 * leaves.count, wp.uint64, leaves.device)
        columns = make(Columns) if self.base is None else self.base.columns
        inside = None if self.base is None else self.base.inside
        launch(
            _to_heights,
            below.size,
            device,
            leaves.view,
            columns,
            inside,
            upload_scales(self.shifts, device),
            min(reach, 1e9),
            squares,
            below,
            grain=512,
        )
        return below


@dataclass(eq=False)
class NearOffsetSolid(Solid):
    level: _Level
    samples: Leaves
    heights: wp.array  # of the samples

    def corner_distances(self, corners: Leaves, scales: wp.array | None) -> wp.array:
        values = rows_on(corners, self.samples, self.heights)
        apply_signs(self.occupancy, corners, values, squared=False, scales=scales)
        return values

    def distances(self, leaves: Leaves, reach: float, scales: wp.array | None) -> wp.array:
        values = squares_within(self.level.boundary, leaves, self.level.farthest + reach)
        self.level.measure(leaves, values, reach)
        apply_signs(self.occupancy, leaves, values, squared=False, scales=scales)
        return values


def near_offset_solid(
    boundary: Triangles, base: Occupancy | None, shifts: Sequence[float], tallies: Tallies
) -> NearOffsetSolid:
    """For each mesh, what lies within its shift, in voxels, of the solid `base` or of the triangles alone."""
    level = _Level(boundary, base, shifts)
    pairs = find_pairs(boundary, level.farthest + CELL_DIAGONAL, guess_leaves(boundary))
    samples = pairs.layout.packed(pairs.layout.all_set())
    heights = squared_distances(boundary, pairs, pairs.reach, samples)
    inside = level.measure(samples, heights, CELL_DIAGONAL)
    return NearOffsetSolid(Occupancy(pairs.layout, inside), tallies, level, samples, heights)
