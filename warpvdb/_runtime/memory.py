"""Allocation with the size checked first, and small reads back to the host."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.devices import refuse_capture
from warpvdb._runtime.host_memory import WORTH_ASKING, MemoryLimitError, require_host_memory, require_room
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.switch import USE_WARP_PRIVATE

if USE_WARP_PRIVATE:
    from warpvdb._runtime.warp_private import arrays
    from warpvdb._runtime.warp_private.packing import SCALAR_CODES

wp.set_module_options(FORWARD_ONLY)

_PIECE_BYTES = wp.constant(2**16)
_numpy_type = cache(wp.dtype_to_numpy)
_item_size = cache(wp.types.type_size_in_bytes)


def require_memory(nbytes: int, device: wp.Device, what: str = "this step") -> None:
    """Refuse work that cannot fit, before it starts."""
    if nbytes < WORTH_ASKING:
        return
    if device.is_cuda:
        require_room(nbytes, device.total_memory, device, what)
    else:
        require_host_memory(nbytes, what)


def scratch(device: wp.Device, largest: int, size: int | None = None) -> AbstractContextManager[None]:
    """Within this, arrays of up to `largest` bytes share allocations of `size` bytes, by default four times that.

    It is for work whose arrays all go soon, since one that stays keeps its whole allocation.
    """
    if not USE_WARP_PRIVATE:
        return nullcontext()
    return arrays.scratch(device, int(largest), int(4 * largest if size is None else size))


def _refuse_capture(device: wp.Device) -> None:
    """`refuse_capture`, which asks the driver, unless Warp is known to have begun none."""
    if not (USE_WARP_PRIVATE and arrays.usable()):
        refuse_capture(device)


def empty(shape: int | tuple[int, ...], dtype: type, device: wp.Device) -> wp.array:
    """An uninitialised array from Warp's allocator, or a LimitError."""
    try:
        if USE_WARP_PRIVATE and (array := arrays.small_array(shape, dtype, device, WORTH_ASKING)) is not None:
            return array
        _refuse_capture(device)
        shape = shape if isinstance(shape, tuple) else (shape,)
        if max(shape) > MAX_ROWS:
            raise LimitError(f"an array cannot have {max(shape):,} rows; the limit is {MAX_ROWS:,}. Use a coarser grid")
        require_memory(math.prod(shape) * _item_size(dtype), device)
        return wp.array(shape=shape, dtype=dtype, device=device)
    except RuntimeError as error:  # the shape and the type are sound, so it is the allocator's
        raise MemoryLimitError(f"{device} is out of memory; use a lower resolution or a smaller input") from error


def zeros(shape: int | tuple[int, ...], dtype: type, device: wp.Device) -> wp.array:
    array = empty(shape, dtype, device)
    if not USE_WARP_PRIVATE:
        array.zero_()
    elif array.deleter is not None:  # else it owns no memory: it was cut from a zeroed slab
        _set_bytes(array, 0)
    return array


def full(shape: int | tuple[int, ...], value: object, dtype: type, device: wp.Device) -> wp.array:
    array = empty(shape, dtype, device)
    if USE_WARP_PRIVATE and (dtype is wp.int32 or dtype is wp.int64) and value == -1:
        _set_bytes(array, 255)
    else:
        array.fill_(value)
    return array


@wp.func_native("""
#ifndef __CUDA_ARCH__
__builtin_memset((char*)address + begin, byte, end - begin);
#endif
""")
def _memset(address: wp.int64, begin: wp.int64, end: wp.int64, byte: int) -> None: ...


@wp.kernel
def _set_pieces(first: int, address: wp.int64, nbytes: wp.int64, byte: int) -> None:
    """A thread sets one piece of the memory."""
    begin = wp.int64(first + wp.tid()) * wp.int64(_PIECE_BYTES)
    _memset(address, begin, wp.min(begin + wp.int64(_PIECE_BYTES), nbytes), byte)


def _set_bytes(array: wp.array, byte: int) -> None:
    nbytes = array.capacity
    device = array.device
    if nbytes > 4 * _PIECE_BYTES and device.is_cpu and arrays.usable():  # on all cores
        launch(_set_pieces, -(-nbytes // _PIECE_BYTES), device, array.ptr, nbytes, byte, grain=8)
    elif nbytes:
        device.memset(array.ptr, byte, nbytes)


def keeping_alive(view: wp.array, owner: wp.array) -> wp.array:
    """`view`, which was made from a pointer into `owner`, now holds a reference to it."""
    view._warpvdb_memory = owner
    return view


def reinterpreted(array: wp.array, dtype: type) -> wp.array:
    """A contiguous array's bytes as a 1-D array of another type."""
    shape = (array.size * _item_size(array.dtype) // _item_size(dtype),)
    if USE_WARP_PRIVATE and (view := arrays.view(array, 0, shape, dtype)) is not None:
        return view
    return keeping_alive(wp.array(ptr=array.ptr, dtype=dtype, shape=shape, device=array.device), array)


def part(array: wp.array, begin: int, end: int) -> wp.array:
    """A view of rows of a contiguous 1-D or 2-D array, which keeps that array alive."""
    shape = array.shape
    if not 0 <= begin <= end <= shape[0]:
        raise IndexError(f"an array of {shape[0]} rows has no rows {begin} to {end}")
    if begin == end:
        return empty((0, *shape[1:]), array.dtype, array.device)
    begin = int(begin)
    end = int(end)
    if not USE_WARP_PRIVATE:
        return array[begin:end]
    view = arrays.view(array, begin * array.strides[0], (end - begin, *shape[1:]), array.dtype)
    return array[begin:end] if view is None else view


def upload(values: np.ndarray, dtype: type, device: wp.Device) -> wp.array:
    """A copy of a NumPy array on the device."""
    require_memory(values.nbytes, device)
    if USE_WARP_PRIVATE and (uploaded := arrays.upload(values, dtype, device)) is not None:
        return uploaded
    _refuse_capture(device)
    return wp.array(values, dtype=dtype, device=device, copy=True)


def upload_int32(values: np.ndarray, device: wp.Device) -> wp.array:
    """The same for integers or booleans of any type that are known to fit an int32."""
    return upload(values.astype(np.int32), wp.int32, device)


def copy(target: wp.array, source: wp.array, start: int, count: int, to: int = 0) -> None:
    """`count` entries of a 1-D array, from `start` on, to another of its type."""
    if count:
        device = source.device
        _refuse_capture(device)
        wp.copy(target, source, int(to), int(start), int(count), stream=device.stream if device.is_cuda else None)


def head(array: wp.array, count: int) -> wp.array:
    """A right-sized copy of the first rows of a 1-D array, so that the rest can be freed."""
    kept = empty(count, array.dtype, array.device)
    copy(kept, array, 0, count)
    return kept


def extended(array: wp.array, more: int) -> wp.array:
    """A copy of a 1-D array with `more` entries after it, which are not set."""
    longer = empty(array.size + more, array.dtype, array.device)
    copy(longer, array, 0, array.size)
    return longer


def joined(one: wp.array, other: wp.array) -> wp.array:
    """Two 1-D arrays of one type, end to end."""
    both = extended(one, other.size)
    copy(both, other, 0, other.size, one.size)
    return both


def read_array(array: wp.array, start: int = 0, count: int | None = None) -> np.ndarray:
    """A copy of entries of a 1-D scalar array, in one round trip."""
    count = array.shape[0] - start if count is None else count
    if USE_WARP_PRIVATE and (fetched := arrays.fetch(array, start, count)) is not None:
        return np.frombuffer(bytearray(fetched), _numpy_type(array.dtype))
    if not count:
        return np.zeros(0, _numpy_type(array.dtype))
    _refuse_capture(array.device)
    values = array[start : start + count].numpy()
    return values if array.device.is_cuda else values.copy()


def read(array: wp.array, start: int = 0, count: int | None = None) -> list[Any]:
    """The same, as Python numbers."""
    count = array.shape[0] - start if count is None else count
    code: Any = USE_WARP_PRIVATE and SCALAR_CODES.get(array.dtype)
    fetched = arrays.fetch(array, start, count) if code else None
    return (read_array(array, start, count) if fetched is None else fetched.cast(code)).tolist()


def at_most(count: wp.array, bound: int) -> int:
    """Threads enough for `count[0]` items. A GPU starts spare ones sooner than it answers."""
    return bound if count.device.is_cuda else read(count)[0]


def read_last(array: wp.array) -> Any:
    return read(array, array.shape[0] - 1, 1)[0]


def gathered(array: wp.array, rows: wp.array) -> wp.array:
    """A new array of these rows."""
    return wp.indexedarray(array, [rows, *[None] * (array.ndim - 1)]).contiguous()
