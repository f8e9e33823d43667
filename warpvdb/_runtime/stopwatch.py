"""Timing stages without making the host wait for the GPU between them."""

import time
from collections import defaultdict
from itertools import pairwise
from typing import Any

import warp as wp

_idle_events: defaultdict[str, list[wp.Event]] = defaultdict(list)  # by device; making one costs more than using it


class Stopwatch:
    def __init__(self, device: wp.Device) -> None:
        self._device, self._names, self._marks = device, list[str](), list[Any]()
        self._idle = _idle_events[device.alias] if device.is_cuda else None
        self._mark()

    def __del__(self) -> None:
        if self._idle is not None:
            self._idle += self._marks

    def _mark(self) -> None:
        if self._idle is None:
            self._marks.append(time.perf_counter())
            return
        try:
            event = self._idle.pop()
        except IndexError:
            event = wp.Event(self._device, enable_timing=True)
        self._marks.append(self._device.stream.record_event(event))

    def lap(self, name: str) -> None:
        self._names.append(name)
        self._mark()

    def seconds(self) -> dict[str, float]:
        """Waits until the last lap's work is done."""
        laps = zip(self._names, pairwise(self._marks), strict=True)
        if self._idle is None:
            return {name: end - start for name, (start, end) in laps}
        wp.synchronize_event(self._marks[-1])
        return {name: wp.get_event_elapsed_time(*marks, synchronize=False) / 1e3 for name, marks in laps}
