"""Values on a grid."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._errors import InputError, LimitError
from warpvdb._field.off_band import FieldView, field_view, rows_or_sides
from warpvdb._field.sampling import sample
from warpvdb._field.transfer import REDUCTIONS, gather, gather_into, reduce_groups
from warpvdb._grid import stored, volumes
from warpvdb._grid.arguments import brief, described, per_axis
from warpvdb._grid.dense import box_voxels
from warpvdb._grid.groups import group_by_row
from warpvdb._grid.rows import look_up, voxels_and_grids
from warpvdb._io.volumes.data import Batch
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.devices import choose_device, device_if_here
from warpvdb._runtime.gradients import tracked
from warpvdb._runtime.intake import as_array, as_positions, finite_number, one_of, view
from warpvdb._runtime.memory import empty, part, read, upload_int32
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    from warpvdb._api.mesh import Mesh

_DENSE_RUN = 1 << 22  # entries of a dense array that are looked up at once


class Field(Shown):
    """float32 values, (N,) or (N, C), one row for each voxel of a grid or a batch.

    Every other voxel has the value `background`. With `kind="distance"`, values are signed distances in world units
    on a band around a surface, and the other voxels have `-background` inside it.

    The field shares `values` where it can. Changes to them show at once, except in the signs off the band, which are
    worked out on first use: make a new Field, which is cheap, once the surface has moved.
    """

    _grid: Grid
    _values: wp.array
    _background: float
    _kind: str

    def __init__(self, grid: Grid, values: Any, background: float = 0.0, kind: str = "values", *, device: Any = None):
        if not isinstance(grid, Grid):
            raise InputError(f"grid must be a Grid, not {described(grid)}")
        if isinstance(background, bool) or not isinstance(background, numbers.Real):
            raise InputError(f"background must be a number, not {brief(background)}")
        array, count = view(values, "values"), grid.num_voxels
        if array.ndim not in (1, 2) or array.shape[0] != count or 0 in array.shape[1:]:
            raise InputError(f"values must have shape ({count},) or ({count}, C), not {tuple(array.shape)}")
        if one_of(kind, "kind", ("values", "distance")) == "distance":
            if array.ndim != 1:
                raise InputError(f"distances must have shape ({count},), not {tuple(array.shape)}")
            if not float(background) >= 0:
                raise InputError(f"the background of a distance field must not be negative, not {background!r}")
        self._grid = grid.to(device)
        self._values = tracked(values, as_array(array, "values", wp.float32, self.device))
        self._background, self._kind = float(background), kind

    @classmethod
    def _wrap(cls, grid: Grid, values: wp.array, background: float, kind: str) -> Field:
        """A field of contiguous float32 values that we made ourselves, on the grid's device: no checks."""
        field = object.__new__(cls)
        field._grid, field._values, field._background, field._kind = grid, values, float(background), kind
        return field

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

    def _with(self, grid: Grid, values: Any) -> Field:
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

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (tuple(self._stored()), self.device.alias)

    def _stored(self) -> Batch:
        values, distance = self._values.numpy(), self._kind == "distance"
        return self._grid._stored()._replace(values=values, background=self._background, distance=distance)

    def _members(self) -> Iterator[Field]:
        """Each grid of a batch as a field of its own."""
        if not self._grid.batched:
            yield self
            return
        starts = read(self._grid.voxel_offsets)
        for grid, begin, end in zip(self._grid, starts, starts[1:], strict=False):
            yield self._with(grid, part(self._values, begin, end))

    # Sampling

    @cached_property
    def _view(self) -> FieldView:
        return field_view(
            self._grid._view, self._grid._leaves, self._values, self._background, self._kind == "distance"
        )

    def sample(self, points: Any, batch: Any = None) -> wp.array:
        """(M,) or (M, C) float32: the trilinear value at world positions (M, 3).

        Missing voxels count as the background, with its sign in a distance field. `batch` is each point's grid, (M,),
        or one for all.
        """
        return self._sample(points, batch, slopes=False)

    def gradient(self, points: Any, batch: Any = None) -> wp.array:
        """(M, 3) or (M, C, 3) float32: the derivative of `sample` along each axis, in world units."""
        return self._sample(points, batch, slopes=True)

    def _sample(self, points: Any, batch: Any, slopes: bool) -> wp.array:
        positions = tracked(points, as_positions(points, "points", self.device))
        return sample(self._view, self._values, positions, self._grid._query_grids(batch, positions.shape[0]), slopes)

    # Values follow their voxels

    def onto(self, grid: Grid) -> Field:
        """The field on another grid, whose lattice may differ by whole voxels; new voxels get the background."""
        shifts = self._grid._shift_from(grid, "grid")
        if grid._leaves is self._grid._leaves and not shifts.any():
            return self._with(grid, self._values)
        rows = self._rows_at(*voxels_and_grids(grid._leaves), shifts)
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
        flat = empty((count, *channels), wp.float32, self.device)
        for skip in range(0, count, _DENSE_RUN):
            run = min(_DENSE_RUN, count - skip)
            rows = self._rows_at(*box_voxels(low, sides, skip, run, self.device), np.zeros((len(grid), 3)))
            gather_into(flat[skip : skip + run], self._values, rows, self._background)
        if grid.batched and channels:
            return flat.view(wp.types.vector(channels[0], wp.float32)).reshape(full_shape)
        return flat.reshape((*full_shape, *channels))

    def _rows_at(self, ijk: wp.array, batch: wp.array | None, shifts: np.ndarray) -> wp.array:
        """A row map for `gather`."""
        if self._kind != "distance":
            return look_up(self._grid._leaves, ijk, batch, shifts=shifts)
        return rows_or_sides(self._view, ijk, batch, upload_int32(shifts, self.device))

    def _copied_to(self, grid: Grid, factors: list[int]) -> Field:
        """Onto a grid in which each voxel, divided by `factors`, is one of this field's."""
        if grid._leaves is self._grid._leaves:
            return self._with(grid, self._values)
        rows = look_up(self._grid._leaves, *voxels_and_grids(grid._leaves), divisor=factors)
        return self._with(grid, gather(self._values, rows, self._background))

    # Solids. Their modules build on this one, and compile only when they are used.

    def __or__(self, other: Field) -> Field:
        """The union of two distance fields, on this one's lattice. The other's may differ by whole voxels."""
        from warpvdb._field.solids import combine

        return combine(self, other, "|")

    def __and__(self, other: Field) -> Field:
        """The intersection."""
        from warpvdb._field.solids import combine

        return combine(self, other, "&")

    def __sub__(self, other: Field) -> Field:
        """This solid with the other cut away."""
        from warpvdb._field.solids import combine

        return combine(self, other, "-")

    def offset(self, distance: float, *, band: float | None = None) -> Field:
        """The solid grown by `distance` in world units, or shrunk if that is negative.

        The result holds true distances, `band` voxels to each side; by default as many as this field.
        """
        from warpvdb._field.redistance import offset

        return offset(self, finite_number(distance, "distance"), band)

    def redistance(self, band: float = 3) -> Field:
        """Distances to this field's surface, `band` voxels to each side. The surface does not move."""
        from warpvdb._field.redistance import redistance

        return redistance(self, finite_number(band, "band", positive=True))

    # Ways in and out

    def to_volume(self) -> wp.Volume | list[wp.Volume]:
        """A float volume, or one of vectors for 3 or 4 channels; a list for a batch. Distances make a level set."""
        from warpvdb._field.nanovdb import as_volume

        made = [as_volume(member._nanovdb_words()) for member in self._members()]
        return made if self._grid.batched else made[0]

    def _nanovdb_words(self) -> wp.array:
        from warpvdb._field.nanovdb import nanovdb_words

        return nanovdb_words(self._grid, self._view, self._kind == "distance")

    @classmethod
    def from_volume(
        cls, volume: wp.Volume, values: Any = None, *, kind: str | None = None, device: Any = None
    ) -> Field:
        """A volume's active voxels and tiles with their values. A level set gives `kind="distance"`.

        For an index volume, `values` has a row for each index of `wp.volume_lookup_index`. Without it the values are
        those that the volume carries, or else those indices.
        """
        return from_stored(volumes.read_values(volume, values), choose_device(device, volume), kind)

    def save(self, path: Any, *, name: str | None = None, compression: str | None = None) -> None:
        """Write a .nvdb, .vdb, .npz or dense .npy file, whole or not at all. `name` is the grid's in a VDB file."""
        from warpvdb._api.volume_files import save

        save(path, self if name is None else {name: self}, compression=compression)

    def surface(self, iso: float = 0.0, method: str = "marching") -> Mesh | list[Mesh]:
        """The surface on which scalar values equal `iso`, facing the higher ones: a Mesh, or a list for a batch."""
        from warpvdb._surface.extract import extract_surface

        if self._values.ndim != 1:
            raise InputError(f"a surface needs one value for each voxel, not shape {tuple(self._values.shape)}")
        return extract_surface(self._grid, self._values, finite_number(iso, "iso"), method)


def from_stored(batch: Batch, device: wp.Device, kind: str | None = None) -> Any:
    """The Grid or the Field that the arrays stand for."""
    leaves, values = stored.from_host(batch, device)
    grid = Grid._from_stored(leaves, batch)
    if batch.values is None:
        if kind is not None:
            raise InputError(f"it holds voxels without values, so kind={kind!r} does not apply")
        return grid
    background = batch.background
    kind = ("distance" if batch.distance else "values") if kind is None else kind
    if kind == "distance":
        background = abs(background)
        if not batch.distance and not background > 0:  # such as a dense array, which has none
            background = float(np.abs(batch.values).max(initial=0))
    return Field(grid, values, background, kind)


def _unpickle(arrays: tuple[Any, ...], device: str) -> Field:
    return from_stored(Batch(*arrays), device_if_here(device))
