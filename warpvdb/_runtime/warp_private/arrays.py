"""Allocations, views and small transfers that skip Warp's Python layer.

Arrays are made by filling in the attributes that `wp.array.__init__` would set, so Warp takes them as its own. Under a
graph capture, which needs the bookkeeping that is skipped here, every function declines.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy as shallow_copy
from functools import cache
from typing import Any

import numpy as np
import warp as wp
from warp._src import context as _context

from warpvdb._runtime.devices import refuse_capture

_READBACK_BYTES = 2**15
_new_object = object.__new__


def usable() -> bool:
    """False while Warp captures a graph on any device."""
    return not _context.runtime.captures and _context.runtime._apic_capture is None


class _Slabs:
    """Zeroed blocks that short-lived arrays are cut from. No byte is handed out twice, so each array starts as zeros.

    A block is freed with the last of its arrays.
    """

    def __init__(self, device: wp.Device, largest: int, size: int) -> None:
        self.device, self.largest, self.size = device, largest, max(size, largest) + 255 & ~255
        self.block: wp.array | None = None
        self.next = self.end = 0

    def renew(self) -> None:
        self.block, self.next, self.end = None, 0, 0
        template, size = _template(wp.uint8, self.device.alias), self.size
        self.block = _own_array(template, template.attributes.copy(), size, (size,))
        self.device.memset(self.block.ptr, 0, size)
        self.next, self.end = self.block.ptr, self.block.ptr + size


class _PerThread(threading.local):
    slabs: _Slabs | None = None
    readback: tuple[wp.array, memoryview] | None = None  # pinned memory, which no other thread's copy lands in


_per_thread = _PerThread()


@contextmanager
def scratch(device: wp.Device, largest: int, size: int) -> Iterator[None]:
    """See `memory.scratch`. Each thread has slabs of its own."""
    outer, _per_thread.slabs = _per_thread.slabs, _Slabs(device, largest, size)
    try:
        yield
    finally:
        _per_thread.slabs = outer


class _Template:
    """What all arrays of one type on one device have in common."""

    def __init__(self, dtype: type, device: str) -> None:
        blank = wp.array(shape=(0,), dtype=dtype, device=device)
        self.item, self.on_gpu = blank.strides[0], blank.device.is_cuda
        self.allocator = blank.device.current_allocator if self.on_gpu else blank.device.default_allocator
        # Warp's allocators select the device's context by themselves, so freeing need not do it again.
        unguarded = shallow_copy(self.allocator)
        unguarded.deallocate_requires_context_guard = False
        kind = self.allocator.memory_kind
        self.attributes = dict(vars(blank).items(), deleter=None, _allocator=unguarded, _memory_kind=kind)


_template = cache(_Template)


def _own_array(template: _Template, state: dict[str, Any], size: int, shape: tuple[int, ...]) -> wp.array:
    nbytes = size * template.item
    allocator = template.allocator
    state["size"], state["capacity"], state["shape"] = size, nbytes, shape
    state["ptr"], state["deleter"] = allocator.allocate(nbytes), allocator.deallocate
    array = _new_object(wp.array)
    array.__dict__ = state
    return array


def small_array(shape: int | tuple[int, ...], dtype: type, device: wp.Device, most_bytes: int) -> wp.array | None:
    """`wp.empty` for one or two dimensions, up to a size, unless the user has set an allocator; else None."""
    if _context.runtime.captures or _context.runtime._apic_capture:
        return None
    template = _template(dtype, device.alias)
    state = template.attributes.copy()
    if type(shape) is int:
        size, shape = shape, (shape,)
    elif type(shape) is tuple and len(shape) == 2 and shape[0] > 0:
        size, state["ndim"], state["strides"] = shape[0] * shape[1], 2, (template.item * shape[1], template.item)
    else:
        return None
    nbytes = size * template.item
    if type(size) is not int or not 0 < nbytes < most_bytes:
        return None
    if template.on_gpu:
        if device._custom_allocator is not None or device.current_allocator is not template.allocator:
            return None
    elif device.default_allocator is not template.allocator:
        return None
    slabs = _per_thread.slabs
    if slabs is None or nbytes > slabs.largest or slabs.device is not device:
        return _own_array(template, state, size, shape)
    if slabs.next + nbytes > slabs.end:
        slabs.renew()
    state["ptr"], state["_ref"] = slabs.next, slabs.block
    state["size"], state["capacity"], state["shape"] = size, nbytes, shape
    slabs.next += nbytes + 255 & ~255
    array = _new_object(wp.array)
    array.__dict__ = state
    return array


def view(array: wp.array, offset: int, shape: tuple[int, ...], dtype: type) -> wp.array | None:
    """A contiguous array of one or two dimensions that starts `offset` bytes into another; or None."""
    if not usable() or array._requires_grad or array.pinned or not array.is_contiguous or len(shape) > 2:
        return None
    template = _template(dtype, array.device.alias)
    state, size = template.attributes.copy(), shape[0]
    if len(shape) == 2:
        size, state["ndim"], state["strides"] = size * shape[1], 2, (template.item * shape[1], template.item)
    if size <= 0:
        return None
    state["ptr"], state["_ref"], state["_memory_kind"] = array.ptr + offset, array, array._memory_kind
    state["size"], state["capacity"], state["shape"] = size, size * template.item, shape
    seen = _new_object(wp.array)
    seen.__dict__ = state
    return seen


def upload(values: np.ndarray, dtype: type, device: wp.Device) -> wp.array | None:
    """A copy of a few values that have the type already; else None."""
    inner, numpy_type = _numpy_layout(dtype)
    shape = values.shape[: values.ndim - len(inner)]
    if not shape or values.shape[len(shape) :] != inner or values.dtype != numpy_type:
        return None
    array = small_array(shape[0] if len(shape) == 1 else shape, dtype, device, 2**16)
    if array is None:
        return None
    staged = values.tobytes()  # pageable, so the driver has taken its copy when the call returns
    if device.ordinal < 0:
        ctypes.memmove(array.ptr, staged, len(staged))
    else:
        stream = device._stream.cuda_stream
        if not _context.runtime.core.wp_memcpy_h2d(device.context, array.ptr, staged, len(staged), stream):
            raise _failure(device)
    return array


@cache
def _numpy_layout(dtype: type) -> tuple[tuple[int, ...], np.dtype]:
    scalar = getattr(dtype, "_wp_scalar_type_", dtype)
    plain = scalar in (wp.uint8, wp.int32, wp.int64, wp.uint64, wp.float32, wp.float64)
    return getattr(dtype, "_shape_", ()), np.dtype(wp.dtype_to_numpy(scalar) if plain else np.void)


def fetch(array: wp.array, start: int, count: int) -> memoryview | None:
    """The bytes of a few entries of a 1-D array, good until this thread's next fetch; else None."""
    device, item = array.device, array.strides[0]
    nbytes = int(count) * item
    if not (usable() and array.is_contiguous and 0 < nbytes <= _READBACK_BYTES and 0 <= start <= array.size - count):
        return None
    if device.ordinal < 0:
        return memoryview(ctypes.string_at(array.ptr + int(start) * item, nbytes))
    if _per_thread.readback is None:
        pinned = wp.empty(_READBACK_BYTES, dtype=wp.uint8, device="cpu", pinned=True)
        _per_thread.readback = pinned, pinned.numpy().data
    (pinned, landed), core, stream = _per_thread.readback, _context.runtime.core, device._stream.cuda_stream
    if not (
        core.wp_memcpy_d2h(device.context, pinned.ptr, array.ptr + int(start) * item, nbytes, stream)
        and core.wp_cuda_stream_synchronize(stream)
    ):
        raise _failure(device)
    return landed[:nbytes]


def _failure(device: wp.Device) -> RuntimeError:
    refuse_capture(device)  # one that another library began, which `usable` cannot see
    return RuntimeError(_context.runtime.get_error_string())
