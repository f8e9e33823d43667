"""The checks that grid methods share: per-axis numbers, coordinates and grid numbers."""

import reprlib
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.intake import as_array, numpy_dtype, view, whole_number
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read

wp.set_module_options(FORWARD_ONLY)

FAR = wp.constant(1 << 30)  # stands for any coordinate further out; an offset can still be added in 32 bits
MAX_WINDOW = 1 << 26
MAX_GRIDS = 1 << 24


def brief(value: Any) -> str:
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) and value.size < 1000 else value)


def described(value: Any) -> str:
    """A value of the wrong type, for a message. An object's repr would only repeat its type, cut short."""
    return brief(value) if value is None or isinstance(value, str | int | float) else f"a {type(value).__name__}"


def on_host(value: Any, name: str) -> np.ndarray:
    try:
        array = view(value, name)
    except InputError:
        raise InputError(f"{name} must be made of numbers that fit 64 bits, not {brief(value)}") from None
    return array.numpy() if isinstance(array, wp.array) else array


def per_grid(array: np.ndarray, name: str, num_grids: int) -> np.ndarray:
    """One number, three, or three for each grid, as (B, 3)."""
    if array.shape not in ((), (3,), (1, 3), (num_grids, 3)):
        each = f", or shape ({num_grids}, 3)" * (num_grids != 1)
        raise InputError(f"{name} must be one number or three{each}, not {brief(array)} of shape {array.shape}")
    result = np.empty((num_grids, 3), array.dtype)
    result[:] = array
    return result


def whole_numbers(value: Any, name: str, least: int | None = None) -> np.ndarray:
    array = on_host(value, name)
    if array.size and (array.dtype.kind not in "iu" or (least is not None and array.min() < least)):
        bound = "" if least is None else f" of at least {least}"
        raise InputError(f"{name} must hold whole numbers{bound}, not {brief(value)}")
    return (np.minimum(array, np.uint64(2**63 - 1)) if array.dtype == np.uint64 else array).astype(np.int64)


def voxels_per_grid(value: Any, name: str, num_grids: int) -> np.ndarray:
    """Coordinates or offsets as (B, 3) int64."""
    return per_grid(whole_numbers(value, name), name, num_grids)


def per_axis(value: Any, name: str, least: int | None = None) -> list[int]:
    """A factor, a stride or a padding: one whole number or three."""
    if type(value) is int and 1 <= value <= MAX_WINDOW:  # the usual case, without NumPy's overhead
        return [value] * 3
    numbers = per_grid(whole_numbers(value, name, least), name, 1)[0].tolist()
    if max(map(abs, numbers)) > MAX_WINDOW:
        raise LimitError(f"{name} is {brief(value)} and the limit is {MAX_WINDOW:,} to either side of zero")
    return numbers


@wp.kernel
def _saturate(first: int, wide: wp.array2d[wp.int64], narrow: wp.array2d[int]) -> None:
    row = first + wp.tid()
    for axis in range(3):
        narrow[row, axis] = int(wp.clamp(wide[row, axis], wp.int64(-FAR), wp.int64(FAR)))


def as_coordinates(value: Any, name: str, device: wp.Device) -> wp.array:
    """(N, 3) int32. Wider integers that do not fit stay out of range; they never wrap around."""
    array = view(value, name)
    dtype = numpy_dtype(array)
    if dtype.kind == "b":
        raise InputError(f"{name} must hold integers, not {dtype}")
    if dtype.kind == "f" or np.can_cast(dtype, np.int32):
        return as_array(array, name, wp.int32, device, (None, 3))
    wide = as_array(array, name, wp.int64, device, (None, 3))
    narrow = empty(tuple(wide.shape), wp.int32, device)
    launch(_saturate, wide.shape[0], device, wide, narrow, grain=1 << 16)
    return narrow


@wp.kernel
def _find_extremes(first: int, batch: wp.array[int], extremes: wp.array[int]) -> None:
    grid = batch[first + wp.tid()]
    if grid > extremes[0]:
        max_int32(extremes, 0, grid)
    if ~grid > extremes[1]:
        max_int32(extremes, 1, ~grid)


def as_batch(batch: Any, rows: int, device: wp.Device, num_grids: int | None) -> tuple[wp.array, int]:
    """A grid number for each row, or one for all, as (N,) int32; and the number of grids, which may be unknown."""
    if num_grids is not None:
        num_grids = whole_number(num_grids, "num_grids", 0)
    array = view(batch, "batch")
    if array.ndim == 0:
        lowest = highest = int(whole_numbers(batch, "batch"))
        ids = full(rows, min(max(highest, 0), MAX_GRIDS), wp.int32, device)
    else:
        ids = as_array(array, "batch", wp.int32, device, (None,))
        if ids.shape[0] != rows:
            raise InputError(f"batch must have shape ({rows},), a grid number for each row, not {tuple(ids.shape)}")
        extremes = full(2, -1, wp.int32, device)
        launch(_find_extremes, rows, device, ids, extremes, grain=1 << 17)
        highest, flipped = read(extremes)
        lowest = ~flipped
    if lowest < 0:
        raise InputError(f"batch holds {lowest}, but grid numbers start at 0")
    if num_grids is not None and highest >= num_grids:
        raise InputError(f"batch holds {highest}, but the number of grids is {num_grids}")
    num_grids = highest + 1 if num_grids is None else num_grids
    if num_grids > MAX_GRIDS:
        raise LimitError(f"a batch cannot have {num_grids:,} grids; the limit is {MAX_GRIDS:,}")
    return ids, num_grids
