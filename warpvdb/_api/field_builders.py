"""The arguments of `Field.from_ijk`, `from_dense` and `from_function`, as a grid and its values."""

import sys
from collections.abc import Callable

import numpy as np
import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._api.types import ArrayLike
from warpvdb._errors import InputError
from warpvdb._field.from_function import Sampler
from warpvdb._field.transfer import gather, reduce_groups
from warpvdb._grid.dense import places_in_box
from warpvdb._grid.groups import group_by_row
from warpvdb._runtime.gradients import to_torch, tracked
from warpvdb._runtime.intake import as_array, finite_number, one_of, view, whole_number
from warpvdb._runtime.memory import copy, empty
from warpvdb._solid.lattice import Spacing

_ROUNDING = 1e-6  # voxels


class Rows:
    """Voxels in a user's order: (N, 3), or (N, 4) with each one's grid first."""

    def __init__(self, ijk: ArrayLike, voxel_size: ArrayLike, origin: ArrayLike, device: wp.Device) -> None:
        given = view(ijk, "ijk")
        if given.ndim != 2 or given.shape[1] not in (3, 4):
            raise InputError(f"ijk must have shape (N, 3), or (N, 4) with the batch first, not {tuple(given.shape)}")
        self._count = given.shape[0]
        if not self._count:
            given = np.zeros(tuple(given.shape), np.int32)
        voxels, batch = (given, None) if given.shape[1] == 3 else (given[:, 1:], given[:, 0])
        self.grid = Grid.from_ijk(voxels, voxel_size, origin, batch=batch, device=device)
        self._groups = group_by_row(self.grid.index_of(voxels, batch), self.grid.num_voxels)

    def in_order(self, values: ArrayLike, name: str) -> wp.array:
        """In the grid's order, with gradients. A voxel that was given twice gets the mean."""
        given = view(values, name)
        if given.ndim not in (1, 2) or given.shape[0] != self._count or 0 in given.shape[1:]:
            raise InputError(f"{name} must have shape ({self._count},) or ({self._count}, C), not {tuple(given.shape)}")
        return reduce_groups(
            tracked(values, as_array(given, name, wp.float32, self.grid.device)), *self._groups, "mean"
        )


def of_dense(
    array: ArrayLike, ijk_min: ArrayLike, voxel_size: ArrayLike, origin: ArrayLike, device: wp.Device
) -> tuple[Grid, wp.array]:
    given = view(array, "array")
    if given.ndim not in (3, 4) or 0 in given.shape:
        raise InputError(f"array must have shape (X, Y, Z) or (X, Y, Z, C), not {tuple(given.shape)}")
    sides = tuple(given.shape[:3])
    grid = Grid.from_box(sides, ijk_min, voxel_size, origin, device=device)
    flat = (grid.num_voxels, *given.shape[3:])
    values = tracked(array, as_array(given, "array", wp.float32, device).reshape(flat))
    return grid, gather(values, places_in_box(grid._leaves, grid.bounds[0].tolist(), sides), 0.0)


def of_function(
    function: Callable[..., ArrayLike],
    bounds: object,
    resolution: int,
    iso: float,
    inside: str,
    chunk_size: int,
    device: wp.Device,
) -> tuple[Grid, wp.array, float]:
    """Also gives the largest size of a value."""
    if not callable(function):
        raise InputError(f"function must take points and give their values, not {function!r:.80}")
    spacing, box = Spacing.of_box(resolution, bounds)
    size = spacing.box_voxels()[0]
    last = np.floor(np.ptp(box, axis=0) / size + _ROUNDING).astype(np.int64).clip(1)
    sign = 1.0 if one_of(inside, "inside", ("below", "above")) == "below" else -1.0
    chunk_size = whole_number(chunk_size, "chunk_size", 1)

    def ask(points: wp.array) -> wp.array:
        values = empty(points.shape[0], wp.float32, device)
        for start in range(0, values.size, chunk_size):
            chunk = points[start : min(start + chunk_size, values.size)]
            copy(values, _answers(function, chunk), 0, chunk.shape[0], start)
        return values

    band = Sampler(ask, finite_number(iso, "iso"), sign, box[0], size, last, device).band()
    return Grid._wrap(band.leaves, size, box[0]), band.values, band.largest


def _answers(function: Callable[..., ArrayLike], points: wp.array) -> wp.array:
    torch = sys.modules.get("torch")
    if torch is None:
        given = function(points)
    else:
        with torch.no_grad():
            given = function(to_torch(points) if isinstance(function, torch.nn.Module) else points)
    values = view(given, "what the function gives")
    count = points.shape[0]
    if tuple(values.shape) not in ((count,), (count, 1)):
        raise InputError(f"for {count:,} points the function must give shape ({count},), not {tuple(values.shape)}")
    return as_array(values, "what the function gives", wp.float32, points.device).flatten()
