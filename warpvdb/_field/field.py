"""Values on a grid."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._field.off_band import Band, band_of, mark_inside
from warpvdb._field.transfer import REDUCTIONS, gather, reduce_groups
from warpvdb._grid.arguments import per_axis, quoted
from warpvdb._grid.dense import box_voxels
from warpvdb._grid.grid import Grid
from warpvdb._grid.groups import group_by_row
from warpvdb._grid.rows import look_up, voxels_and_grids
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, finite_number, one_of, view
from warpvdb._runtime.memory import empty, upload
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    from warpvdb._mesh.mesh import Mesh

_DENSE_RUN = 1 << 22  # entries of a dense array that are looked up at once


class Field(Shown):
    """float32 values, (N,) or (N, C), one row for each voxel of a grid or a batch.

    Every other voxel has the value `background`. With `kind="distance"`, values are signed distances in world units
    on a band around a surface, and the other voxels have `-background` inside it.
    """

    _grid: Grid
    _values: wp.array
    _background: float
    _kind: str

    def __init__(self, grid: Grid, values: Any, background: float = 0.0, kind: str = "values", *, device: Any = None):
        if not isinstance(grid, Grid):
            raise InputError(f"grid must be a Grid, not {type(grid).__name__} {quoted(grid)}")
        if isinstance(background, bool) or not isinstance(background, numbers.Real):
            raise InputError(f"background must be a number, not {quoted(background)}")
        array, count = view(values, "values"), grid.num_voxels
        if array.ndim not in (1, 2) or array.shape[0] != count or 0 in array.shape[1:]:
            raise InputError(f"values must have shape ({count},) or ({count}, C), not {tuple(array.shape)}")
        if one_of(kind, "kind", ("values", "distance")) == "distance":
            if array.ndim != 1:
                raise InputError(f"distances must have shape ({count},), not {tuple(array.shape)}")
            if not float(background) >= 0:
                raise InputError(f"the background of a distance field must not be negative, not {background!r}")
        self._grid = grid.to(device)
        self._values = as_array(array, "values", wp.float32, self._grid.device)
        self._background, self._kind = float(background), kind

    @property
    def grid(self) -> Grid:
        return self._grid

    @property
    def values(self) -> wp.array:
        """(N,) or (N, C) float32."""
        return self._values

    @property
    def background(self) -> float:
        return self._background

    @property
    def kind(self) -> str:
        """Either "values" or "distance"."""
        return self._kind

    @property
    def device(self) -> wp.Device:
        return self._grid.device

    def to(self, device: Any) -> Field:
        """This field on a device; itself if it is there already."""
        device = choose_device(device, self)
        return self if device == self.device else self._with(self._grid.to(device), self._values)

    def _with(self, grid: Grid, values: wp.array) -> Field:
        return Field(grid, values, self._background, self._kind)

    def preview(
        self,
        path: Any = None,
        size: int = 512,
        *,
        axis: str = "z",
        at: float | None = None,
        box: Any = None,
        background: str | None = "white",
    ) -> Any:
        """The slice across `axis` at world position `at` (by default the middle), as a PIL image; see `Mesh.preview`.

        Distances are orange inside and blue outside. Other values, or the lengths of their rows, run from dark blue
        to yellow. `box` is the (2, 3) low and high corners to frame. A batch shows its first 16.
        """
        from warpvdb._preview.slices import Canvas, preview_field

        return preview_field(self, Canvas.checked(path, size, background), axis, at, box)

    def __repr__(self) -> str:
        return f"Field({self._kind}, shape={tuple(self._values.shape)}, background={self._background:g}, {self._grid})"

    # Values follow their voxels

    def onto(self, grid: Grid) -> Field:
        """The field on another grid, whose lattice may differ by whole voxels; new voxels get the background."""
        shifts = self._grid._shift_from(grid, "grid")
        if grid._leaves is self._grid._leaves and not shifts.any():
            return self._with(grid, self._values)
        rows = self._rows_at(*voxels_and_grids(grid._leaves), shifts, self._band())
        return self._with(grid, gather(self._values, rows, self._background))

    def clip(self, ijk_min: Any, ijk_max: Any) -> Field:
        """The part in an inclusive box; see `Grid.clip`."""
        return self._copied_to(self._grid.clip(ijk_min, ijk_max), [1, 1, 1])

    def refine(self, factor: Any) -> Field:
        """The field on `grid.refine(factor)`, where each voxel has the value of the one that it came from."""
        return self._copied_to(self._grid.refine(factor), per_axis(factor, "factor", 1))

    def coarsen(self, factor: Any, reduce: str = "mean") -> Field:
        """The field on `grid.coarsen(factor)`: the "mean", "max", "min" or "sum" of the voxels that are there."""
        one_of(reduce, "reduce", REDUCTIONS)
        coarse = self._grid.coarsen(factor)
        if coarse._leaves is self._grid._leaves:
            return self._with(coarse, self._values)
        parents = look_up(coarse._leaves, *voxels_and_grids(self._grid._leaves), divisor=per_axis(factor, "factor", 1))
        values = reduce_groups(self._values, *group_by_row(parents, coarse.num_voxels), reduce)
        return Field(coarse, values, self._background, "values" if reduce == "sum" else self._kind)

    def to_dense(self, *, ijk_min: Any = None, shape: Any = None) -> wp.array:
        """(X, Y, Z) or (X, Y, Z, C) float32 over the box of `Grid.to_dense`, with a leading axis for a batch.

        A Warp array has at most four axes, so a batch with channels is (B, X, Y, Z) of C-vectors; NumPy sees five.
        """
        grid, channels = self._grid, tuple(self._values.shape[1:])
        low, sides = grid._dense_box(ijk_min, shape)
        full_shape = (len(grid), *sides) if grid.batched else tuple(sides)
        count = math.prod(full_shape)
        if count > MAX_ROWS:
            raise LimitError(f"a dense array of shape {full_shape} has over {MAX_ROWS:,} voxels; clip or coarsen first")
        flat, band = empty((count, *channels), wp.float32, self.device), self._band()
        for skip in range(0, count, _DENSE_RUN):
            run = min(_DENSE_RUN, count - skip)
            rows = self._rows_at(*box_voxels(low, sides, skip, run, self.device), np.zeros((len(grid), 3)), band)
            gather(self._values, rows, self._background, flat[skip : skip + run])
        if grid.batched and channels:
            return flat.view(wp.types.vector(channels[0], wp.float32)).reshape(full_shape)
        return flat.reshape((*full_shape, *channels))

    def _band(self) -> Band | None:
        """What kernels need to tell the sign off the band; None where the background has no sign."""
        return band_of(self._grid._leaves, self._values) if self._kind == "distance" else None

    def _rows_at(self, ijk: wp.array, batch: wp.array | None, shifts: np.ndarray, band: Band | None) -> wp.array:
        """A row map for `gather`."""
        rows = look_up(self._grid._leaves, ijk, batch, shifts=shifts)
        if band is not None:
            mark_inside(band, ijk, batch, upload(shifts.astype(np.int32), wp.int32, self.device), rows)
        return rows

    def _copied_to(self, grid: Grid, factors: list[int]) -> Field:
        """Onto a grid in which each voxel, divided by `factors`, is one of this field's."""
        if grid._leaves is self._grid._leaves:
            return self._with(grid, self._values)
        rows = look_up(self._grid._leaves, *voxels_and_grids(grid._leaves), divisor=factors)
        return self._with(grid, gather(self._values, rows, self._background))

    def surface(self, iso: float = 0.0, method: str = "marching") -> Mesh | list[Mesh]:
        """The surface on which scalar values equal `iso`, facing the higher ones: a Mesh, or a list for a batch."""
        from warpvdb._surface.extract import extract_surface

        if self._values.ndim != 1:
            raise InputError(f"a surface needs one value for each voxel, not shape {tuple(self._values.shape)}")
        return extract_surface(self._grid, self._values, finite_number(iso, "iso"), method)
