"""Launches through a recorded `wp.Launch`, which skips most of the Python work that `wp.launch` repeats each time."""

import threading
from collections.abc import Sequence
from typing import Any

import warp as wp

_PLAIN = {wp.int32: int, wp.int64: int, wp.float32: float, wp.float64: float}
_per_thread = threading.local()


def replay(kernel: wp.Kernel, count: int, device: wp.Device, args: Sequence[Any]) -> None:
    """The same as `wp.launch` off the tape. The record keeps no argument alive."""
    records = vars(_per_thread)
    record = records.get(key := (kernel, device.alias))  # type: ignore[call-overload]
    if record is None or len(args) != len(record[1]):
        command = wp.launch(kernel, count, args, device=device, record_cmd=True)
        command.launch()
        if type(command) is wp.Launch and not kernel.is_generic:
            command.fwd_args = None
            types = [argument.type for argument in kernel.adj.args]
            records[key] = command, [_expected(each) for each in types]  # type: ignore[index]
        return
    command, expected = record
    for index, value in enumerate(args):
        kind, dtype, ndim = expected[index]
        if type(value) is not kind:
            command.set_param_at_index(index, value)  # Warp converts it, or says what is wrong
        elif dtype is None:
            command.set_param_at_index_from_ctype(index, value)
        elif value.dtype is dtype and value.ndim == ndim:
            command.set_param_at_index_from_ctype(index, value.__ctype__())
        else:
            command.set_param_at_index(index, value)
    if count != command.bounds.size:
        command.set_dim(count)
    command.launch()


def _expected(annotation: Any) -> tuple[type | None, Any, int]:
    """The Python type that needs no conversion for a parameter, and for an array its dtype and rank."""
    if hasattr(annotation, "ndim"):
        return wp.array, annotation.dtype, annotation.ndim
    return _PLAIN.get(annotation), None, 0
