"""The record that algorithms take and give in place of the public `Grid`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import warp as wp

from warpvdb._grid import batches, rows, stored
from warpvdb._grid.lattice import whole_voxel_shift
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.windows import Window, apply_windows
from warpvdb._io.volumes.data import Batch
from warpvdb._runtime.memory import read

if TYPE_CHECKING:
    from warpvdb._grid.directory import GridView


@dataclass(eq=False)
class SparseGrid:
    """A leaf table of B grids, and where each stands in the world."""

    leaves: Leaves
    voxel_size: np.ndarray  # (B, 3) float64
    origin: np.ndarray  # (B, 3) float64: the centre of voxel (0, 0, 0)
    batched: bool = False  # whether users see a batch, even of one grid

    @property
    def device(self) -> wp.Device:
        return self.leaves.device

    @cached_property
    def bounds(self) -> np.ndarray:
        """(B, 2, 3) int64: the lowest and highest coordinates."""
        return rows.find_bounds(self.leaves)

    @cached_property
    def view(self) -> "GridView":
        from warpvdb._grid.directory import make_view

        return make_view(self.leaves, self.bounds, self.voxel_size, self.origin)

    @cached_property
    def view_for_rays(self) -> "GridView":
        """`view`, once it knows how far rays can step through its empty space."""
        from warpvdb._grid.clearance import measure_clearance

        measure_clearance(self.view)
        return self.view

    @cached_property
    def row_starts(self) -> list[int]:
        """The row at which each grid starts, then the number of voxels."""
        return read(rows.voxel_offsets(self.leaves))

    def with_leaves(self, leaves: Leaves) -> "SparseGrid":
        """Other voxels on the same lattices."""
        return SparseGrid(leaves, self.voxel_size, self.origin, self.batched)

    def member(self, index: int) -> "SparseGrid":
        """One grid of the batch."""
        if not self.batched:
            return self
        chosen = np.array([index])
        return SparseGrid(batches.select(self.leaves, chosen), self.voxel_size[chosen], self.origin[chosen])

    def shift_from(self, other: "SparseGrid") -> np.ndarray:
        """(B, 3): what to add to the other grid's coordinates to get this one's."""
        return whole_voxel_shift(self.voxel_size, self.origin, other.voxel_size, other.origin)

    def coarsened(self, factors: list[int]) -> "SparseGrid":
        """The voxels ⌊ijk / factors⌋, on a lattice whose voxels cover those they replace."""
        leaves = apply_windows(self.leaves, [Window(divisor=each) for each in factors])
        origin = self.origin + self.voxel_size * np.subtract(factors, 1) / 2
        return SparseGrid(leaves, self.voxel_size * factors, origin, self.batched)

    def to_host(self) -> Batch:
        return Batch(*stored.to_host(self.leaves), self.voxel_size, self.origin, self.batched)
