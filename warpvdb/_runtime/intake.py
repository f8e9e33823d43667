"""Users' arrays and numbers, checked and brought to the device."""

import math
import numbers
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._runtime.devices import device_of
from warpvdb._runtime.dtypes import components
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.locks import SETUP
from warpvdb._runtime.memory import empty, read, upload, zeros

wp.set_module_options(FORWARD_ONLY)

Shape = tuple[int | None, ...]

_INT32 = np.iinfo(np.int32)


def view(value: Any, name: str) -> np.ndarray | wp.array:
    """Any array-like as a NumPy array, or a Warp array of scalars, without a copy where it is one already.

    NumPy has no bfloat16 and would show its bits as integers, so that comes as a float32 copy, which is exact.
    """
    if not isinstance(value, wp.array) and device_of(value) is not None and hasattr(value, "__dlpack__"):
        value = _from_dlpack(value, name)
    if isinstance(value, wp.array):
        scalar, inner = components(value.dtype)
        scalars = value.view(scalar) if inner else value
        return _widened(scalars) if scalar is wp.bfloat16 else scalars
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a regular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {array.dtype} ({type(value).__name__})")
    return array


def _widened(array: wp.array) -> wp.array:
    wide = empty(tuple(array.shape), wp.float32, array.device)
    if array.size:
        launch(_from_bfloat16, array.size, array.device, array.contiguous().flatten(), wide.flatten())
    return wide


@wp.kernel
def _from_bfloat16(first: int, source: wp.array[wp.bfloat16], result: wp.array[wp.float32]) -> None:
    result[first + wp.tid()] = wp.float32(source[first + wp.tid()])


def _from_dlpack(value: Any, name: str) -> Any:
    value = value.detach() if hasattr(value, "detach") else value
    if not 1 <= len(value.shape) <= 4 or 0 in value.shape:
        return np.asarray(value.tolist()).reshape(tuple(value.shape))
    try:
        array = wp.from_dlpack(value)
    except (RuntimeError, TypeError, BufferError) as error:
        raise InputError(f"{name} cannot be read through DLPack: {error}") from None
    if array.device.is_cuda and hasattr(value, "record_stream"):
        # Or PyTorch could hand the memory out again while our kernels still read it.
        value.record_stream(wp.stream_to_torch(array.device))
    return array


def numpy_dtype(array: np.ndarray | wp.array) -> np.dtype:
    return array.dtype if isinstance(array, np.ndarray) else np.dtype(wp.dtype_to_numpy(array.dtype))


def as_array(value: Any, name: str, dtype: Any, device: wp.Device, shape: Shape | None = None) -> wp.array:
    """`value` as a contiguous Warp array of the scalar `dtype`; None in `shape` stands for any length.

    The result is the caller's own memory where that already fits, so never write to it.
    Integers refuse fractions and values out of range; booleans take only booleans, or 0 and 1.
    """
    array = view(value, name)
    if shape is not None:
        array = _with_shape(array, name, shape)
    if not 1 <= array.ndim <= 4:
        raise InputError(f"{name} must have one to four dimensions, not shape {tuple(array.shape)}")
    if isinstance(array, wp.array):
        if array.dtype == dtype:
            return array.to(device).contiguous()
        if array.device.is_cuda and array.size and (converted := _convert_on_device(array, dtype)) is not None:
            return converted.to(device)
        array = array.numpy()
    return upload(_convert_on_host(array, name, np.dtype(wp.dtype_to_numpy(dtype))), dtype, device)


def _with_shape(array: np.ndarray | wp.array, name: str, shape: Shape) -> np.ndarray | wp.array:
    if tuple(array.shape) == (0,) and shape[0] is None:
        return np.zeros([length or 0 for length in shape], numpy_dtype(array))
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("N" if length is None else str(length) for length in shape) + "," * (len(shape) == 1)
        raise InputError(f"{name} must have shape ({wanted}), not {tuple(array.shape)}")
    return array


def _convert_on_host(array: np.ndarray, name: str, dtype: np.dtype) -> np.ndarray:
    if array.size and dtype.kind == "b" and array.dtype.kind != "b":
        if array.dtype.kind == "f" or array.min() < 0 or array.max() > 1:
            raise InputError(f"{name} must hold booleans, not {array.dtype} from {array.min()} to {array.max()}")
    if array.size and dtype.kind in "iu" and array.dtype != dtype:
        if array.dtype.kind not in "iu":
            raise InputError(f"{name} must hold integers, not {array.dtype} such as {array.flat[0]}")
        for extreme in (int(array.min()), int(array.max())):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise InputError(f"{name} holds {extreme}, which does not fit {dtype}")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype)


@wp.kernel
def _narrow(first: int, wide: wp.array[wp.int64], narrow: wp.array[wp.int32], lost: wp.array[wp.int32]) -> None:
    i = first + wp.tid()
    narrow[i] = wp.int32(wide[i])
    if wp.int64(narrow[i]) != wide[i]:
        lost[0] = 1


@wp.kernel
def _to_float32(first: int, source: wp.array[wp.float64], result: wp.array[wp.float32]) -> None:
    result[first + wp.tid()] = wp.float32(source[first + wp.tid()])


@wp.kernel
def _to_float64(first: int, source: wp.array[wp.float32], result: wp.array[wp.float64]) -> None:
    result[first + wp.tid()] = wp.float64(source[first + wp.tid()])


@wp.kernel
def _to_int64(first: int, source: wp.array[wp.int32], result: wp.array[wp.int64]) -> None:
    result[first + wp.tid()] = wp.int64(source[first + wp.tid()])


# Warp's general cast compiles a module for each pair of types, and prints that it did.
_CASTS = {(wp.float64, wp.float32): _to_float32, (wp.float32, wp.float64): _to_float64, (wp.int32, wp.int64): _to_int64}


def _convert_on_device(array: wp.array, dtype: Any) -> wp.array | None:
    """The common conversions without a trip home; None where the host must check the values."""
    floating = dtype in (wp.float32, wp.float64) and array.dtype != wp.bool
    if not floating and (array.dtype, dtype) not in ((wp.int64, wp.int32), (wp.int32, wp.int64)):
        return None
    source, result = array.contiguous().flatten(), empty(tuple(array.shape), dtype, array.device)
    if (array.dtype, dtype) in _CASTS:
        launch(_CASTS[array.dtype, dtype], source.size, array.device, source, result.flatten())
        return result
    if dtype != wp.int32:
        with SETUP:
            wp.utils.array_cast(source, result.flatten())
        return result
    lost = zeros(1, wp.int32, array.device)
    launch(_narrow, source.size, array.device, source, result.flatten(), lost)
    return None if read(lost)[0] else result


def as_positions(value: Any, name: str, device: wp.Device, shape: Shape | None = (None, 3)) -> wp.array:
    """Coordinates as float32 where they come in a short float type, else as float64, so that none lose digits."""
    array = view(value, name)
    dtype = numpy_dtype(array)
    return as_array(array, name, wp.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else wp.float64, device, shape)


def whole_number(value: Any, name: str, least: int = _INT32.min) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        bound = "" if least == _INT32.min else f" of at least {least}"
        raise InputError(f"{name} must be a whole number{bound}, not {value!r}")
    return int(value)


def finite_number(value: Any, name: str, *, positive: bool = False) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not math.isfinite(value) or (positive and value <= 0):
        raise InputError(f"{name} must be a finite{' positive' * positive} number, not {value!r}")
    return float(value)


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | numbers.Integral) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)
