"""Values on a grid."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.arguments import quoted
from warpvdb._grid.grid import Grid
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, finite_number, one_of, view

if TYPE_CHECKING:
    from warpvdb._mesh.mesh import Mesh


class Field:
    """float32 values, (N,) or (N, C), one row for each voxel of a grid or a batch.

    Every other voxel has the value `background`. With `kind="distance"`, values are signed distances in world units
    on a band around a surface, and the other voxels have `-background` inside it.
    """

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

    def __repr__(self) -> str:
        return f"Field({self._kind}, shape={tuple(self._values.shape)}, background={self._background:g}, {self._grid})"

    def surface(self, iso: float = 0.0, method: str = "marching") -> Mesh | list[Mesh]:
        """The surface on which scalar values equal `iso`, facing the higher ones: a Mesh, or a list for a batch."""
        from warpvdb._surface.extract import extract_surface

        if self._values.ndim != 1:
            raise InputError(f"a surface needs one value for each voxel, not shape {tuple(self._values.shape)}")
        return extract_surface(self._grid, self._values, finite_number(iso, "iso"), method)
