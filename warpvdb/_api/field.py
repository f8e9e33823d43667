"""Values on a grid."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import (
    ArrayLike,
    Axis,
    Bounds,
    Compression,
    DeviceLike,
    FieldKind,
    Method,
    PathLike,
    Reduction,
)
from warpvdb._errors import InputError
from warpvdb._grid import stored, volumes
from warpvdb._grid.arguments import brief, described, per_axis
from warpvdb._grid.rows import look_up, voxels_and_grids
from warpvdb._io.meshes.frames import Frame, Up
from warpvdb._io.paths import as_path
from warpvdb._io.volumes.data import Batch, Traits
from warpvdb._lod.goal import Goal
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device, device_if_here
from warpvdb._runtime.gradients import tracked
from warpvdb._runtime.intake import as_array, as_positions, finite_number, one_of, view
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    from PIL.Image import Image

    from warpvdb._field.rays import FieldHits
    from warpvdb._field.sparse_field import SparseField

_KINDS = get_args(FieldKind)


@public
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
    _kind: FieldKind
    _traits = Traits()
    # For a sharp or fitted surface, `Pipeline.sdf` keeps the triangles that it measured, in the grid's voxel units.
    # They go into copies and pickles. A field that is computed from this one has none.
    _guide: Mesh | None = None
    _thin = False  # they have closed parts that only fitting keeps thin

    def __init__(
        self,
        grid: Grid,
        values: ArrayLike,
        background: float = 0.0,
        kind: FieldKind = "values",
        *,
        device: DeviceLike = None,
    ) -> None:
        if not isinstance(grid, Grid):
            raise InputError(f"grid must be a Grid, not {described(grid)}")
        if isinstance(background, bool) or not isinstance(background, numbers.Real):
            raise InputError(f"background must be a number, not {brief(background)}")
        array = view(values, "values")
        count = grid.num_voxels
        if array.ndim not in (1, 2) or array.shape[0] != count or 0 in array.shape[1:]:
            raise InputError(f"values must have shape ({count},) or ({count}, C), not {tuple(array.shape)}")
        if one_of(kind, "kind", _KINDS) == "distance":
            if array.ndim != 1:
                raise InputError(f"distances must have shape ({count},), not {tuple(array.shape)}")
            if not float(background) >= 0:
                raise InputError(f"the background of a distance field must not be negative, not {background!r}")
        self._grid = grid.to(device)
        self._values = tracked(values, as_array(array, "values", wp.float32, self.device))
        self._background = float(background)
        self._kind = kind

    @classmethod
    def _wrap(cls, grid: Grid, values: wp.array, background: float, kind: FieldKind) -> Field:
        """A field of contiguous float32 values that we made ourselves, on the grid's device: no checks."""
        field = object.__new__(cls)
        field._grid = grid
        field._values = values
        field._background = float(background)
        field._kind = kind
        return field

    @cached_property
    def _arrays(self) -> SparseField:
        """What the packages below take."""
        from warpvdb._field.sparse_field import SparseField

        return SparseField(self._grid._arrays, self._values, self._background, self._kind == "distance", self._traits)

    def _distances(self, made: SparseField) -> Field:
        """What an operation on solids made from this field."""
        if made is self._arrays:
            return self
        return Field._wrap(self._grid._of(made.grid)._in(self._grid._frame), made.values, made.background, "distance")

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
    def kind(self) -> FieldKind:
        """Either "values" or "distance"."""
        return self._kind

    @property
    def device(self) -> wp.Device:
        return self._grid.device

    def to(self, device: DeviceLike) -> Field:
        """This field on a device; itself if it is there already."""
        device = choose_device(device, self)
        return self if device == self.device else self._with(self._grid.to(device), self._values)

    def _with(self, grid: Grid, values: Any) -> Field:
        return Field(grid, values, self._background, self._kind)._having(self._traits)

    def _having(self, traits: Traits) -> Field:
        """This field, which must be new, with those of the traits that suit its kind."""
        self._traits = Traits(interior=traits.interior) if self._kind == "distance" else traits._replace(interior=None)
        return self

    def preview(
        self,
        path: PathLike | None = None,
        size: int = _defaults.PREVIEW_SIZE,
        *,
        axis: Axis = "z",
        at: float | None = None,
        view: ArrayLike | None = None,
        up: Axis = _defaults.PREVIEW_UP,
        box: ArrayLike | None = None,
        background: str | None = _defaults.PREVIEW_BACKGROUND,
    ) -> Image:
        """The slice across `axis` at world position `at` (by default the middle), as a PIL image; see `Mesh.preview`.

        Distances are orange inside and blue outside. Other values, or the lengths of their rows, run from dark blue
        to yellow. `box` is the (2, 3) low and high corners to frame. A batch shows its first 16.

        Given a `view`, it shows the surface at level 0 from there, by `raycast`, in place of a slice.
        """
        from warpvdb._preview.camera import Camera
        from warpvdb._preview.pictures import Canvas
        from warpvdb._preview.slices import preview_field
        from warpvdb._preview.voxels import preview_surface

        canvas = Canvas.checked(path, size, background)
        if view is None:
            return preview_field(self._arrays, canvas, axis, at, box)
        if self._values.ndim != 1:
            raise InputError(f"a surface needs one value for each voxel, not {self._values.shape[1]}; leave out view")
        return preview_surface(self._arrays, canvas, Camera.checked(view, up, box))

    def __repr__(self) -> str:
        what = self._kind if self._traits.grid_class == "unknown" else f"{self._kind}, {self._traits.grid_class}"
        return f"Field({what}, shape={tuple(self._values.shape)}, background={self._background:g}, {self._grid})"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._arrays.to_host().pickled(), self.device.alias, *self._grid._frame
        return Field._unpickle, arguments, None if self._guide is None else {"_guide": self._guide, "_thin": self._thin}

    @classmethod
    def _unpickle(cls, arrays: tuple[Any, ...], device: str, unit: float | None = None, up: Up | None = None) -> Field:
        """Pickles name this method, so its name and its arguments must stay."""
        field = cast(Field, from_stored(Batch.unpickled(arrays), device_if_here(device)))
        field.grid._frame = Frame(unit, up)
        return field

    # Sampling

    def sample(self, points: ArrayLike, batch: ArrayLike | None = None) -> wp.array:
        """(M,) or (M, C) float32: the trilinear value at world positions (M, 3).

        Missing voxels count as the background, with its sign in a distance field. `batch` is each point's grid, (M,),
        or one for all.
        """
        return self._sample(points, batch, slopes=False)

    def gradient(self, points: ArrayLike, batch: ArrayLike | None = None) -> wp.array:
        """(M, 3) or (M, C, 3) float32: the derivative of `sample` along each axis, in world units."""
        return self._sample(points, batch, slopes=True)

    def _sample(self, points: Any, batch: Any, slopes: bool) -> wp.array:
        from warpvdb._field.sampling import sample

        positions = tracked(points, as_positions(points, "points", self.device))
        return sample(
            self._arrays.view, self._values, positions, self._grid._query_grids(batch, positions.shape[0]), slopes
        )

    def raycast(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: float = math.inf,
        *,
        iso: float = 0.0,
        batch: ArrayLike | None = None,
    ) -> FieldHits:
        """`distance`, `point` and `normal` where each ray first crosses the level `iso`, from either side.

        Like `surface`, it sees the cells whose eight corners are voxels. The rays are given as to `Grid.raycast`.
        """
        from warpvdb._api.rays import checked_rays, shaped
        from warpvdb._field.rays import FieldHits, cast_at_surface

        if self._values.ndim != 1:
            raise InputError(f"raycast needs one value for each voxel, not shape {tuple(self._values.shape)}")
        iso = finite_number(iso, "iso")
        grids_of = partial(self._grid._query_grids, batch)
        rays, leading = checked_rays(origins, directions, max_distance, self.device, grids_of)
        return FieldHits(*shaped(cast_at_surface(self._arrays, rays, iso), leading))

    # Values follow their voxels

    def onto(self, grid: Grid) -> Field:
        """The field on another grid, whose lattice may differ by whole voxels; new voxels get the background."""
        shifts = self._grid._shift_from(grid, "grid")
        return self._with(grid, self._arrays.values_on(grid._leaves, shifts))

    def clip(self, ijk_min: ArrayLike, ijk_max: ArrayLike) -> Field:
        """The part in an inclusive box; see `Grid.clip`."""
        return self._copied_to(self._grid.clip(ijk_min, ijk_max), [1, 1, 1])

    def refine(self, factor: ArrayLike) -> Field:
        """The field on `grid.refine(factor)`, where each voxel has the value of the one that it came from."""
        return self._copied_to(self._grid.refine(factor), per_axis(factor, "factor", 1))

    def coarsen(self, factor: ArrayLike, reduce: Reduction = "mean") -> Field:
        """The field on `grid.coarsen(factor)`: the "mean", "max", "min" or "sum" of the voxels that are there."""
        from warpvdb._field.transfer import REDUCTIONS, reduce_groups
        from warpvdb._grid.groups import group_by_row

        one_of(reduce, "reduce", REDUCTIONS)
        coarse = self._grid.coarsen(factor)
        if coarse._leaves is self._grid._leaves:
            return self._with(coarse, self._values)
        parents = look_up(coarse._leaves, *voxels_and_grids(self._grid._leaves), divisor=per_axis(factor, "factor", 1))
        values = reduce_groups(self._values, *group_by_row(parents, coarse.num_voxels), reduce)
        return Field(coarse, values, self._background, "values" if reduce == "sum" else self._kind)._having(
            self._traits
        )

    def to_dense(self, *, ijk_min: ArrayLike | None = None, shape: ArrayLike | None = None) -> wp.array:
        """(X, Y, Z) or (X, Y, Z, C) float32 over the box of `Grid.to_dense`, with a leading axis for a batch.

        A Warp array has at most four axes, so a batch with channels is (B, X, Y, Z) of C-vectors; NumPy sees five.
        """
        return self._arrays.to_dense(*self._grid._dense_box(ijk_min, shape))

    def _copied_to(self, grid: Grid, factors: list[int]) -> Field:
        """Onto a grid in which each voxel, divided by `factors`, is one of this field's."""
        from warpvdb._field.transfer import gather

        if grid._leaves is self._grid._leaves:
            return self._with(grid, self._values)
        rows = look_up(self._grid._leaves, *voxels_and_grids(grid._leaves), divisor=factors)
        return self._with(grid, gather(self._values, rows, self._background))

    # Solids

    def __or__(self, other: Field) -> Field:
        """The union of two distance fields, on this one's lattice. The other's may differ by whole voxels."""
        return self._combined(other, "|")

    def __and__(self, other: Field) -> Field:
        """The intersection."""
        return self._combined(other, "&")

    def __sub__(self, other: Field) -> Field:
        """This solid with the other cut away."""
        return self._combined(other, "-")

    def union(self, other: Field, blend: float = 0.0) -> Field:
        """`self | other`, with the seam rounded: where the two meet at a right angle, to a radius of `blend`.

        `blend` is in world units. With it the result holds true distances, on the narrower of the two bands.
        """
        from warpvdb._field.csg import combine
        from warpvdb._field.redistance import in_voxels, redistance

        if _length(blend, "blend") == 0:
            return self | other
        self._check_solids(other, "union")
        self._grid._shift_from(other._grid, "other")
        reach = in_voxels(blend, self._arrays, "blend") + 3
        rounded = combine(redistance(self._arrays, reach), redistance(other._arrays, reach), "|", float(blend))
        return self._distances(redistance(rounded, min(self._band, other._band)))

    def _check_solids(self, other: Field, what: str) -> None:
        for field in (self, other):
            _require_distance(field, what)
        self._grid._check_partner(other._grid)

    def _combined(self, other: Field, operation: str) -> Field:
        from warpvdb._field.csg import combine

        self._check_solids(other, f"`{operation}`")
        return self._distances(combine(self._arrays, other._arrays, operation))

    def offset(self, distance: float, *, band: float | None = None) -> Field:
        """The solid grown by `distance` in world units, or shrunk if that is negative.

        The result holds true distances, `band` voxels to each side; by default as many as this field.
        """
        from warpvdb._field.redistance import offset

        distance = finite_number(distance, "distance")
        _require_distance(self, "offset")
        if band is not None:
            band = finite_number(band, "band", positive=True)
        elif distance == 0:
            return self
        return self._distances(offset(self._arrays, distance, self._band if band is None else band))

    def smooth(self, radius: float) -> Field:
        """The solid without its bumps and dents up to about `radius` across, and with the same volume.

        `radius` is in world units: the standard deviation of a Gaussian. The result holds true distances, on as wide a
        band as this field.
        """
        from warpvdb._field.smoothing import smooth

        radius = _length(radius, "radius")
        _require_distance(self, "smooth")
        return self._distances(smooth(self._arrays, radius, self._band)) if radius else self

    @property
    def _band(self) -> float:
        """In voxels."""
        own = self._background / self._grid._voxel_size.max(initial=1e-300)
        return own if 1 <= own <= 32 else _defaults.BAND  # a background far off those does not tell the band

    def redistance(self, band: float = _defaults.BAND) -> Field:
        """Distances to this field's surface, `band` voxels to each side. The surface does not move."""
        from warpvdb._field.redistance import redistance

        band = finite_number(band, "band", positive=True)
        _require_distance(self, "redistance")
        return self._distances(redistance(self._arrays, band))

    # Ways in and out

    @classmethod
    def from_ijk(
        cls,
        ijk: ArrayLike,
        values: ArrayLike,
        voxel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        *,
        background: float = 0.0,
        kind: FieldKind = "values",
        device: DeviceLike = None,
    ) -> Field:
        """Values at voxels (N, 3), or (N, 4) with the batch first, in any order. A voxel given twice gets the mean."""
        from warpvdb._api.field_builders import Rows

        rows = Rows(ijk, voxel_size, origin, choose_device(device, ijk, values))
        return cls(rows.grid, rows.in_order(values, "values"), background, kind)

    @classmethod
    def from_dense(
        cls,
        array: ArrayLike,
        *,
        voxel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        ijk_min: ArrayLike = 0,
        background: float = 0.0,
        kind: FieldKind = "values",
        device: DeviceLike = None,
    ) -> Field:
        """Every entry of (X, Y, Z) or (X, Y, Z, C): the inverse of `to_dense`. Entry (0, 0, 0) is voxel `ijk_min`."""
        from warpvdb._api.field_builders import of_dense

        return cls(*of_dense(array, ijk_min, voxel_size, origin, choose_device(device, array)), background, kind)

    @classmethod
    def from_function(
        cls,
        function: Callable[..., ArrayLike],
        bounds: Bounds,
        resolution: int,
        *,
        iso: float = 0.0,
        inside: Literal["below", "above"] = "below",
        chunk_size: int = 2**18,
        device: DeviceLike = None,
    ) -> Field:
        """A band around a level of a function, asked from coarse to fine. Its `surface()` is that of dense sampling.

        The field has the function's values less `iso`, and negative inside. Its kind is "distance", but unless the
        function is one, only `redistance` makes them true distances.

        Args:
            function: from points, an (N, 3) float32 `wp.array`, to (N,) or (N, 1) values in any array. A
                `torch.nn.Module` gets a tensor.
            bounds: `(low, high)`, numbers or triples. The first sample lies at `low`, and none beyond `high`.
            resolution: cells along the longest side, which has one more sample.
            inside: on which side of `iso` the solid is; "above" for occupancy and its logits.
            chunk_size: the most points in one call.
        """
        from warpvdb._api.field_builders import of_function

        chosen = choose_device(device)
        return cls._wrap(*of_function(function, bounds, resolution, iso, inside, chunk_size, chosen), "distance")

    def to_volume(self) -> wp.Volume | list[wp.Volume]:
        """A float volume, or one of vectors for 3 or 4 channels; a list for a batch. Distances make a level set."""
        from warpvdb._field.nanovdb import as_volume, nanovdb_words

        made = [as_volume(nanovdb_words(self._arrays.member(index))) for index in range(len(self._grid))]
        return made if self._grid.batched else made[0]

    @classmethod
    def from_volume(
        cls,
        volume: wp.Volume,
        values: ArrayLike | None = None,
        *,
        kind: FieldKind | None = None,
        device: DeviceLike = None,
    ) -> Field:
        """A volume's active voxels and tiles with their values. A level set gives `kind="distance"`.

        For an index volume, `values` has a row for each index of `wp.volume_lookup_index`. Without it the values are
        those that the volume carries, or else those indices.
        """
        return cast(Field, from_stored(volumes.read_values(volume, values), choose_device(device, volume), kind))

    def save(self, path: PathLike, *, name: str | None = None, compression: Compression | None = None) -> None:
        """Write a .nvdb, .vdb, .npz or dense .npy file, whole or not at all. `name` is the grid's in a VDB file."""
        from warpvdb._field.writing import write_volume

        write_volume(as_path(path), self._arrays, name, compression)

    def surface(
        self,
        iso: float = 0.0,
        method: Method = _defaults.METHOD,
        *,
        max_faces: int | None = None,
        tolerance: float | None = None,
    ) -> Mesh | list[Mesh]:
        """The surface on which scalar values equal `iso`, facing the higher ones: a Mesh, or a list for a batch.

        A field holds no triangles to fit to, so "fitted" is "sharp" here.
        `max_faces` and `tolerance` simplify each surface, as `Mesh.simplify` does with `lock_boundary`.
        """
        from warpvdb._surface.extract import extract_surface

        goal = Goal.checked(max_faces, tolerance).for_voxels()
        if self._values.shape[1:] not in ((), (1,)):
            raise InputError(f"a surface needs one value for each voxel, not shape {tuple(self._values.shape)}")
        values = self._values if self._values.ndim == 1 else tracked(self._values, self._values.flatten())
        surfaces = extract_surface(
            self._grid._arrays, values, finite_number(iso, "iso"), one_of(method, "method", _defaults.METHODS)
        )
        meshes = [Mesh._of(surface)._in(self._grid._frame)._lightened(goal) for surface in surfaces]
        return meshes if self._grid.batched else meshes[0]


def _length(value: float, name: str) -> float:
    if finite_number(value, name) < 0:
        raise InputError(f"{name} must not be negative, not {value!r}")
    return float(value)


def _require_distance(field: object, what: str) -> None:
    if not isinstance(field, Field):
        raise InputError(f"{what} needs a Field, not {described(field)}")
    if field.kind != "distance":
        raise InputError(f"{what} needs a field of kind='distance', not kind={field.kind!r}")


def from_stored(batch: Batch, device: wp.Device, kind: FieldKind | None = None) -> Grid | Field:
    """The Grid or the Field that the arrays stand for."""
    leaves, values = stored.from_host(batch, device)
    grid = Grid._from_stored(leaves, batch)
    if batch.values is None or values is None:
        if kind is not None:
            raise InputError(f"it holds voxels without values, so kind={kind!r} does not apply")
        return grid
    background = batch.background
    kind = ("distance" if batch.distance else "values") if kind is None else kind
    if kind == "distance":
        background = abs(background)
        if not batch.distance and not background > 0:  # such as a dense array, which has none
            background = float(np.abs(batch.values).max(initial=0))
    return Field(grid, values, background, kind)._having(batch.traits)
