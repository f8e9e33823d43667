"""Where voxels stand in the world: a voxel size and an origin for each grid, both (B, 3) float64."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.arguments import FAR, brief, on_host, per_grid
from warpvdb._runtime.memory import upload

_ROUNDING = 64 * np.finfo(np.float64).eps


def as_lattice(voxel_size: Any, origin: Any, num_grids: int) -> tuple[np.ndarray, np.ndarray]:
    size, start = on_host(voxel_size, "voxel_size"), on_host(origin, "origin")
    if size.dtype.kind == "b" or not (np.isfinite(size) & (size > 0)).all():
        raise InputError(f"voxel_size must be finite and positive, not {brief(voxel_size)}")
    if start.dtype.kind == "b" or not np.isfinite(start).all():
        raise InputError(f"origin must be finite, not {brief(origin)}")
    return per_grid(size.astype(float), "voxel_size", num_grids), per_grid(start.astype(float), "origin", num_grids)


def for_each_grid(value: Any, num_grids: int) -> np.ndarray:
    """A trusted voxel size or origin as (B, 3) float64: itself if it is that already."""
    if type(value) is np.ndarray and value.shape == (num_grids, 3) and value.dtype == np.float64:
        return value
    rows = np.empty((num_grids, 3))
    rows[:] = value
    return rows


def grids_implied(voxel_size: Any, origin: Any) -> int | None:
    """The batch size that a voxel size or an origin for each grid tells."""
    arrays = on_host(voxel_size, "voxel_size"), on_host(origin, "origin")
    return next((len(array) for array in arrays if array.ndim == 2 and len(array) != 1), None)


def upload_lattice(voxel_size: np.ndarray, origin: np.ndarray, device: wp.Device) -> wp.array:
    """(B, 2) vec3d for `to_index` and `to_world`."""
    return upload(np.concatenate((voxel_size, origin), axis=1).reshape(-1, 2, 3), wp.vec3d, device)


@wp.func
def to_index(lattice: wp.array2d[wp.vec3d], grid: int, point: wp.vec3d) -> wp.vec3d:
    return wp.cw_div(point - lattice[grid, 1], lattice[grid, 0])


@wp.func
def to_world(lattice: wp.array2d[wp.vec3d], grid: int, position: wp.vec3d) -> wp.vec3d:
    return lattice[grid, 1] + wp.cw_mul(lattice[grid, 0], position)


@wp.func
def floor_voxel(position: wp.vec3d, bias: wp.float64) -> wp.vec3i:
    """⌊position + bias⌋, or a voxel far out of range where that is not a number that fits."""
    ijk = wp.vec3i(FAR)
    for axis in range(3):
        if position[axis] < wp.float64(FAR):
            ijk[axis] = int(wp.max(wp.floor(position[axis] + bias), wp.float64(-FAR)))
    return ijk


def whole_voxel_shift(size: np.ndarray, origin: np.ndarray, other_size: np.ndarray, other_origin: np.ndarray) -> Any:
    """(B, 3) int64: what to add to the other lattice's coordinates to get this one's."""
    unequal = np.abs(size - other_size) > _ROUNDING * size
    if unequal.any():
        grid = unequal.any(axis=1).argmax()
        raise InputError(f"the voxel sizes differ: {size[grid].tolist()} and {other_size[grid].tolist()}")
    shift = (other_origin - origin) / size
    slack = 1e-9 + _ROUNDING * (np.abs(origin) + np.abs(other_origin)) / size
    between = ~(np.abs(shift - np.rint(shift)) <= slack)
    if between.any():
        grid = between.any(axis=1).argmax()
        raise InputError(
            f"the origins {origin[grid].tolist()} and {other_origin[grid].tolist()} must be whole voxels apart, "
            f"not {shift[grid].tolist()}"
        )
    return np.clip(np.rint(shift), -FAR, FAR).astype(np.int64)
