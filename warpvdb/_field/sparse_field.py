"""The record that algorithms take and give in place of the public `Field`."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._field.off_band import FieldView, field_view, rows_or_sides
from warpvdb._field.transfer import gather, gather_into
from warpvdb._grid.dense import box_voxels
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.rows import look_up, voxels_and_grids
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._io.volumes.data import Batch, Traits
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.memory import empty, part, upload_int32

_DENSE_RUN = 1 << 22  # entries of a dense array that are looked up at once


@dataclass(eq=False)
class SparseField:
    grid: SparseGrid
    values: wp.array  # (N,) or (N, C) float32, a row for each voxel
    background: float = 0.0
    signed: bool = False  # a narrow-band distance field, whose background is negative inside
    traits: Traits = field(default_factory=Traits)

    @property
    def interior(self) -> float:
        """The value inside and off the band."""
        return -self.background if self.traits.interior is None else self.traits.interior

    @cached_property
    def view(self) -> FieldView:
        view = field_view(self.grid.view, self.grid.leaves, self.values, (self.background, self.interior), self.signed)
        view.staggered = self.traits.grid_class == "staggered" and view.values.shape[1] == 3
        return view

    @property
    def view_for_rays(self) -> FieldView:
        _ = self.grid.view_for_rays  # it fills an array that this field's view shares
        return self.view

    def with_values(self, grid: SparseGrid, values: wp.array) -> "SparseField":
        return SparseField(grid, values, self.background, self.signed, self.traits)

    def member(self, index: int) -> "SparseField":
        """One field of the batch, which shares its values."""
        if not self.grid.batched:
            return self
        return self.with_values(self.grid.member(index), part(self.values, *self.grid.row_starts[index : index + 2]))

    def rows_at(self, ijk: wp.array, batch: wp.array | None, shifts: np.ndarray) -> wp.array:
        """The row map for `gather` of the voxels `ijk + shifts[grid]`."""
        if not self.signed:
            return look_up(self.grid.leaves, ijk, batch, shifts=shifts)
        return rows_or_sides(self.view, ijk, batch, upload_int32(shifts, self.grid.device))

    def values_on(self, leaves: Leaves, shifts: np.ndarray) -> wp.array:
        """The values at other voxels, whose coordinates plus `shifts` are this field's."""
        if leaves is self.grid.leaves and not shifts.any():
            return self.values
        return gather(self.values, self.rows_at(*voxels_and_grids(leaves), shifts), self.background, self.interior)

    def onto(self, leaves: Leaves) -> "SparseField":
        """The field on other voxels of the same lattices."""
        unmoved = np.zeros((leaves.num_grids, 3), np.int64)
        return self.with_values(self.grid.with_leaves(leaves), self.values_on(leaves, unmoved))

    def to_dense(self, low: list[int], sides: list[int]) -> wp.array:
        """See `Field.to_dense`."""
        grid, channels = self.grid, tuple(self.values.shape[1:])
        full_shape = (grid.leaves.num_grids, *sides) if grid.batched else tuple(sides)
        count, unmoved = math.prod(full_shape), np.zeros((grid.leaves.num_grids, 3))
        if count > MAX_ROWS:
            raise LimitError(f"a dense array of shape {full_shape} has over {MAX_ROWS:,} voxels; clip or coarsen first")
        flat = empty((count, *channels), wp.float32, grid.device)
        for skip in range(0, count, _DENSE_RUN):
            run = min(_DENSE_RUN, count - skip)
            rows = self.rows_at(*box_voxels(low, sides, skip, run, grid.device), unmoved)
            gather_into(flat[skip : skip + run], self.values, rows, self.background, self.interior)
        if grid.batched and channels:
            return flat.view(wp.types.vector(channels[0], wp.float32)).reshape(full_shape)
        return flat.reshape((*full_shape, *channels))

    def to_host(self) -> Batch:
        batch = self.grid.to_host()
        return batch._replace(
            values=self.values.numpy(), background=self.background, distance=self.signed, traits=self.traits
        )
