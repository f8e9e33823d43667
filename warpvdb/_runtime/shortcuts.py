"""Cheaper ways to allocate, copy, scan and launch.

A small job is some hundreds of such calls, and Warp's general Python layer costs more than the GPU's work for each.
These go straight to its native library. That is not a public interface, so they are used only with the Warp
release that they were tested against; any other gets Warp's own calls and the same results.
"""

import ctypes
import math
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import warp as wp

ENABLED = wp.__version__.split(".")[:2] == ["1", "20"]

if ENABLED:
    from warp._src import context as _context
    from warp._src.types import array_t as _Descriptor

_DESCRIPTOR = struct.Struct("<QQ4i4iHH4x")
_PADDING = (0, 0, 0)
_NUMBERS = {ctypes.c_int32: int, ctypes.c_int64: int, ctypes.c_uint64: int, ctypes.c_float: float}
_NUMBERS |= {ctypes.c_double: float, ctypes.c_bool: bool}


def _usable() -> bool:
    """Graph capture needs the bookkeeping that is skipped here."""
    return ENABLED and not _context.runtime.captures and _context.runtime._apic_capture is None


@cache
def _template(dtype: Any, device: str) -> tuple[dict[str, Any], int]:
    blank = wp.array(shape=(0,), dtype=dtype, device=device)
    return vars(blank), blank.strides[0]


def _self_guarding(device: wp.Device) -> tuple[Any, ...]:
    """Warp's own allocators, which select the device's context by themselves."""
    return device.default_allocator, getattr(device, "mempool_allocator", None)


def new_array(shape: tuple[int, ...], dtype: Any, device: wp.Device) -> wp.array:
    """`wp.empty`, from the device's current allocator."""
    size = math.prod(shape)
    if not _usable() or len(shape) > 2 or min(shape) <= 0 or type(size) is not int:
        return wp.array(shape=shape, dtype=dtype, device=device)
    template, item = _template(dtype, device.alias)
    allocator = device.get_allocator()
    strides = (item,) if len(shape) == 1 else (item * shape[1], item)
    if allocator is not template["_allocator"] or strides[0] >= 2**31 or allocator not in _self_guarding(device):
        return wp.array(shape=shape, dtype=dtype, device=device)
    pointer, padding = allocator.allocate(size * item), _PADDING[: 4 - len(shape)]
    array = object.__new__(wp.array)
    array.__dict__ = {
        **template,
        "ndim": len(shape),
        "size": size,
        "capacity": size * item,
        "shape": shape,
        "strides": strides,
        "ptr": pointer,
        "ctype": _Descriptor.from_buffer_copy(
            _DESCRIPTOR.pack(pointer, 0, *shape, *padding, *strides, *padding, len(shape), 0)
        ),
    }
    return array


def upload(values: np.ndarray, dtype: Any, device: wp.Device) -> wp.array | None:
    """A copy on a GPU of a few values that have the type already; else None."""
    inner = getattr(dtype, "_shape_", ())
    shape = values.shape[: values.ndim - len(inner)]
    if not (device.is_cuda and _usable() and 0 < values.nbytes <= 2**16 and shape):
        return None
    if values.shape[len(shape) :] != inner or values.dtype != _numpy_type(dtype):
        return None
    array = new_array(shape, dtype, device)
    staged = values.tobytes()  # pageable, so the driver has taken its copy when the call returns
    _check(
        _context.runtime.core.wp_memcpy_h2d(device.context, array.ptr, staged, len(staged), device.stream.cuda_stream)
    )
    return array


@cache
def _numpy_type(dtype: Any) -> Any:
    scalar = getattr(dtype, "_wp_scalar_type_", dtype)
    return wp.dtype_to_numpy(scalar) if scalar in (wp.int32, wp.int64, wp.float32, wp.float64) else np.void


def copy(target: wp.array, source: wp.array, start: int, count: int) -> None:
    """Entries of a 1-D array to the start of another of its type, on the same device or in pinned memory."""
    device = source.device
    if not (device.is_cuda and source.is_contiguous and _usable()):
        wp.copy(target, source, src_offset=start, count=count, stream=device.stream if device.is_cuda else None)
        return
    core, item = _context.runtime.core, source.strides[0]
    move = core.wp_memcpy_d2d if target.device.is_cuda else core.wp_memcpy_d2h
    _check(move(device.context, target.ptr, source.ptr + start * item, count * item, device.stream.cuda_stream))


def scan(counts: wp.array, length: int) -> bool:
    """An exclusive prefix sum in place, if it can be done from here."""
    if not (counts.device.is_cuda and counts.is_contiguous and counts.dtype in (wp.int32, wp.int64) and _usable()):
        return False
    core, item = _context.runtime.core, counts.strides[0]
    native = core.wp_array_scan_int_device if item == 4 else core.wp_array_scan_int64_device
    with counts.device.context_guard:
        _check(native(counts.ptr, counts.ptr, length, item, item, 1, False, 0, 0))
    return True


def _check(succeeded: bool) -> None:
    if not succeeded:
        raise RuntimeError(_context.runtime.get_error_string())


class Command:
    """A recorded launch of a 1-D kernel, whose arguments are passed by the addresses of their own descriptors."""

    def __init__(self, recorded: wp.Launch) -> None:
        self._recorded = recorded
        self.addresses = (ctypes.c_void_p * len(recorded.params))(*map(ctypes.addressof, recorded.params))
        self._kinds = [argument.type for argument in recorded.kernel.adj.args]
        self._numbers = [_NUMBERS.get(type(param)) for param in recorded.params[1:]]
        self._no_array = _Descriptor()

    def point_at(self, count: int, args: Sequence[Any]) -> list[Any]:
        """Set the addresses. Returns converted arguments, which must live until the launch."""
        recorded, addresses, converted = self._recorded, self.addresses, []
        params = recorded.params
        params[0].shape[0] = params[0].size = count
        place = 0
        for value, kind, number in zip(args, self._kinds, self._numbers, strict=True):
            place += 1
            given = type(value)
            if given is wp.array and value.dtype is kind.dtype and value.ndim == kind.ndim:
                packed = value.ctype or value.__ctype__()
            elif given is number:
                packed = params[place]
                packed.value = value
            elif value is None and type(params[place]) is _Descriptor:
                packed = self._no_array
            elif getattr(value, "_cls", None) is kind:
                packed = value.__ctype__()
            else:  # Warp converts it, or says what is wrong
                packed = _context.pack_arg(recorded.kernel, kind, f"#{place}", value, recorded.device)
                converted.append(packed)
            addresses[place] = ctypes.addressof(packed)
        return converted

    def launch(self, count: int, args: Sequence[Any]) -> bool:
        if not _usable():
            return False
        recorded, converted = self._recorded, self.point_at(count, args)
        device, hooks = recorded.device, recorded.hooks
        shape = count, 0, recorded.block_dim, int(recorded.grid_stride), recorded.cluster_dim, hooks.forward_smem_bytes
        launch = _context.runtime.core.wp_cuda_launch_kernel
        _check(not launch(device.context, hooks.forward, *shape, self.addresses, device.stream.cuda_stream, None))
        del converted
        return True
