"""Launches that repeat a recorded one, which skips most of the Python work of `wp.launch`."""

import threading
from collections.abc import Sequence
from typing import Any

import warp as wp

from warpvdb._runtime import shortcuts

_per_thread = threading.local()


def replay(kernel: wp.Kernel, count: int, device: wp.Device, args: Sequence[Any]) -> None:
    """The same as `wp.launch` off the tape. The record keeps no array alive."""
    if not (device.is_cuda and shortcuts.ENABLED):
        wp.launch(kernel, count, args, device=device, record_tape=False)
        return
    records: dict[Any, shortcuts.Command] = vars(_per_thread)
    command = records.get(key := (kernel, device.alias))
    if command is None or not command.launch(count, args):
        recorded = wp.launch(kernel, count, args, device=device, record_cmd=True)
        recorded.launch()
        if type(recorded) is wp.Launch and not kernel.is_generic:
            recorded.fwd_args = None
            records[key] = shortcuts.Command(recorded)
