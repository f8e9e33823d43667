"""Keeping a GPU's freed memory for the length of a job.

By default its pool gives all of that back at each wait, so a job with many round trips maps its memory many times over.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import warp as wp

_lock = threading.Lock()
_held: dict[str, tuple[int, int]] = {}  # for each device: the jobs within `keeping_memory`, and the threshold before


@contextmanager
def keeping_memory(device: wp.Device) -> Iterator[None]:
    """When the last such job ends, the pool's threshold is what it was, and the next wait gives the memory back."""
    if not (device.is_cuda and device.is_mempool_enabled):
        yield
        return
    with _lock:
        jobs, before = _held.get(device.alias) or (0, wp.get_mempool_release_threshold(device))
        _held[device.alias] = jobs + 1, before
        if not jobs and not before:  # one that the user has set stands
            wp.set_mempool_release_threshold(device, device.total_memory)
    try:
        yield
    finally:
        with _lock:
            jobs, before = _held.pop(device.alias)
            if jobs > 1:
                _held[device.alias] = jobs - 1, before
            elif not before:
                wp.set_mempool_release_threshold(device, 0)
