"""Cheaper ways to allocate, copy, scan and launch.

A small job is some hundreds of such calls, and Warp's general Python layer costs more than the GPU's work for each.
These go straight to its native library. That is not a public interface, so they are used only with the Warp
release that they were tested against; any other gets Warp's own calls and the same results.
"""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy as shallow_copy
from functools import cache
from typing import Any

import numpy as np
import warp as wp

ENABLED = wp.__version__.split(".")[:2] == ["1", "20"]

if ENABLED:
    from warp._src import context as _context
    from warp._src.types import array_t as _Descriptor

_describe_1d = struct.Struct("<Q8xi12xi12xH6x").pack  # pointer, shape, strides, rank
_describe_2d = struct.Struct("<Q8x2i8x2i8xH6x").pack
_NUMBERS = {ctypes.c_int32: int, ctypes.c_int64: int, ctypes.c_uint64: int, ctypes.c_float: float}
_NUMBERS |= {ctypes.c_double: float, ctypes.c_bool: bool}


def usable() -> bool:
    """Graph capture needs the bookkeeping that is skipped here."""
    return ENABLED and not _context.runtime.captures and _context.runtime._apic_capture is None


class _Slabs(threading.local):
    """Zeroed blocks that short-lived arrays are cut from. A block is freed with the last of its arrays."""

    device: wp.Device | None = None
    largest = 0
    block: wp.array | None = None
    used = 0

    def cut(self, nbytes: int) -> int:
        if self.block is None or self.used + nbytes > self.block.capacity:
            self.block, self.used = small_array(4 * self.largest, wp.uint8, self.device, 2**31), 0
            assert self.block is not None
            self.block.zero_()
        start, self.used = self.used, self.used + (nbytes + 255 & ~255)
        return self.block.ptr + start


_slabs = _Slabs()


@contextmanager
def scratch(device: wp.Device, largest: int) -> Iterator[None]:
    """Within this, arrays of up to `largest` bytes share allocations. For work whose arrays all go soon."""
    _slabs.device, _slabs.largest = device, largest
    try:
        yield
    finally:
        _slabs.device, _slabs.block = None, None


@cache
def _template(dtype: Any, device: str) -> tuple[dict[str, Any], int, Any]:
    """An empty array's attributes, its item size, and the device's own allocator."""
    blank = wp.array(shape=(0,), dtype=dtype, device=device)
    own = blank.device.current_allocator if blank.device.is_cuda else blank.device.default_allocator
    # Warp's allocators select the device's context by themselves, so freeing need not do it again.
    unguarded = shallow_copy(own)
    unguarded.deallocate_requires_context_guard = False
    attributes = dict(vars(blank).items(), deleter=own.deallocate, _allocator=unguarded, _memory_kind=own.memory_kind)
    return attributes, blank.strides[0], own


def small_array(shape: int | tuple[int, ...], dtype: Any, device: wp.Device, most_bytes: int) -> wp.array | None:
    """`wp.empty` for one or two dimensions, up to a size, unless the user has set an allocator; else None."""
    if not ENABLED or _context.runtime.captures or _context.runtime._apic_capture:
        return None
    template, item, allocator = _template(dtype, device.alias)
    if type(shape) is int:
        size, shape = shape, (shape,)
    elif type(shape) is tuple and len(shape) == 2 and shape[0] > 0:
        size = shape[0] * shape[1]
    else:
        return None
    if type(size) is not int or not 0 < size * item < most_bytes or device.get_allocator() is not allocator:
        return None
    state = template.copy()
    if _slabs.device is device and size * item <= _slabs.largest:
        state["ptr"] = pointer = _slabs.cut(size * item)
        state["_ref"], state["deleter"] = _slabs.block, None
    else:
        state["ptr"] = pointer = allocator.allocate(size * item)
    state["size"], state["capacity"], state["shape"] = size, size * item, shape
    if len(shape) == 1:
        state["ctype"] = _Descriptor.from_buffer_copy(_describe_1d(pointer, size, item, 1))
    else:
        state["ndim"], state["strides"] = 2, (item * shape[1], item)
        state["ctype"] = _Descriptor.from_buffer_copy(_describe_2d(pointer, *shape, item * shape[1], item, 2))
    array = object.__new__(wp.array)
    array.__dict__ = state
    return array


def upload(values: np.ndarray, dtype: Any, device: wp.Device) -> wp.array | None:
    """A copy on a GPU of a few values that have the type already; else None."""
    inner = getattr(dtype, "_shape_", ())
    shape = values.shape[: values.ndim - len(inner)]
    if not (device.is_cuda and usable() and shape):
        return None
    if values.shape[len(shape) :] != inner or values.dtype != _numpy_type(dtype):
        return None
    array = small_array(shape[0] if len(shape) == 1 else shape, dtype, device, 2**16)
    if array is None:
        return None
    staged = values.tobytes()  # pageable, so the driver has taken its copy when the call returns
    _check(
        _context.runtime.core.wp_memcpy_h2d(device.context, array.ptr, staged, len(staged), device.stream.cuda_stream)
    )
    return array


@cache
def _numpy_type(dtype: Any) -> Any:
    scalar = getattr(dtype, "_wp_scalar_type_", dtype)
    return wp.dtype_to_numpy(scalar) if scalar in (wp.int32, wp.int64, wp.float32, wp.float64) else np.void


def copy(target: wp.array, source: wp.array, start: int, count: int, to: int = 0) -> None:
    """Entries of a 1-D array to another of its type, on the same device or in pinned memory."""
    device = source.device
    if not count:
        return
    if not (device.is_cuda and source.is_contiguous and usable()):
        wp.copy(target, source, to, start, count, stream=device.stream if device.is_cuda else None)
        return
    core, item = _context.runtime.core, source.strides[0]
    move = core.wp_memcpy_d2d if target.device.is_cuda else core.wp_memcpy_d2h
    _check(
        move(device.context, target.ptr + to * item, source.ptr + start * item, count * item, device.stream.cuda_stream)
    )


def scan(counts: wp.array, length: int) -> bool:
    """An exclusive prefix sum in place, if it can be done from here."""
    if not (counts.device.is_cuda and counts.is_contiguous and counts.dtype in (wp.int32, wp.int64) and usable()):
        return False
    core, item = _context.runtime.core, counts.strides[0]
    native = core.wp_array_scan_int_device if item == 4 else core.wp_array_scan_int64_device
    room = 4096 + length // 16
    spare = small_array(room, wp.uint8, counts.device, _slabs.largest) if _slabs.device is counts.device else None
    with counts.device.context_guard:
        _check(
            native(
                counts.ptr,
                counts.ptr,
                length,
                item,
                item,
                1,
                False,
                *((spare.ptr, room) if spare is not None else (0, 0)),
            )
        )
    return True


def _check(succeeded: bool) -> None:
    if not succeeded:
        raise RuntimeError(_context.runtime.get_error_string())


def cpu_chunks(kernel: wp.Kernel, device: wp.Device, args: Sequence[Any]) -> Callable[[int, int], None]:
    """A function of `first` and a count that runs that chunk. It packs once, to hold the GIL little."""
    if not usable():
        return lambda first, count: wp.launch(kernel, count, (first, *args), device=device, record_tape=False)
    recorded = wp.launch(kernel, 1, (0, *args), device=device, record_cmd=True)
    packed, _ = _context._build_cpu_args_structs(recorded.kernel, recorded.hooks, recorded.params, False)

    def run(first: int, count: int) -> None:
        own = type(packed).from_buffer_copy(packed)
        own.first = first
        recorded.hooks.forward(ctypes.byref(type(recorded.params[0])(count)), ctypes.byref(own))

    return run


class Command:
    """A recorded launch of a 1-D kernel, whose arguments are passed by the addresses of their own descriptors."""

    def __init__(self, recorded: wp.Launch) -> None:
        self._recorded, self._bounds, self._no_array = recorded, recorded.params[0], _Descriptor()
        self.addresses = (ctypes.c_void_p * len(recorded.params))(*map(ctypes.addressof, recorded.params))
        self._slots = [
            (place, argument.type, _NUMBERS.get(type(param)), param)
            for place, (argument, param) in enumerate(
                zip(recorded.kernel.adj.args, recorded.params[1:], strict=True), 1
            )
        ]
        if recorded.device.is_cuda:
            hooks = recorded.hooks
            self._target = recorded.device.context, hooks.forward
            self._shape = 0, recorded.block_dim, int(recorded.grid_stride), 1, hooks.forward_smem_bytes, self.addresses

    def point_at(self, count: int, args: Sequence[Any]) -> list[Any]:
        """Set the addresses. Returns converted arguments, which must live until the launch."""
        addresses, address_of, converted = self.addresses, ctypes.addressof, []
        self._bounds.shape[0] = self._bounds.size = count
        for value, (place, kind, number, packed) in zip(args, self._slots, strict=True):
            given = type(value)
            if given is wp.array and value.dtype is kind.dtype and value.ndim == kind.ndim:
                packed = value.ctype or value.__ctype__()
            elif given is number:
                packed.value = value
            elif value is None and type(packed) is _Descriptor:
                packed = self._no_array
            elif getattr(value, "_cls", None) is kind:
                packed = value._ctype
            else:  # Warp converts it, or says what is wrong
                packed = _context.pack_arg(self._recorded.kernel, kind, f"#{place}", value, self._recorded.device)
                converted.append(packed)
            addresses[place] = address_of(packed)
        return converted

    def launch(self, count: int, args: Sequence[Any]) -> bool:
        """False if Warp must do it."""
        runtime = _context.runtime
        if not ENABLED or runtime.captures or runtime._apic_capture:
            return False
        converted, stream = self.point_at(count, args), self._recorded.device._stream.cuda_stream
        if runtime.core.wp_cuda_launch_kernel(*self._target, count, *self._shape, stream, None):
            raise RuntimeError(f"{self._recorded.kernel.key}: {runtime.get_error_string()}")
        del converted
        return True
