"""Timing stages without making the host wait for the GPU between them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import warp as wp

_idle_events: defaultdict[str, list[wp.Event]] = defaultdict(list)  # by device; making one costs more than using it


class Stopwatch:
    def __init__(self, device: wp.Device, progress: Callable[[str], object] | None = None) -> None:
        self._device = device
        self._progress = progress
        self._names: list[str] = []
        self._marks: list[Any] = []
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

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Tells `progress` that a stage begins, and ends a lap with it."""
        if self._progress is not None:
            self._progress(name)
        yield
        self.lap(name)

    def lap(self, name: str) -> None:
        self._names.append(name)
        self._mark()

    def seconds(self) -> dict[str, float]:
        """Waits until the last lap's work is done. Laps of one name add up."""
        if self._idle is not None:
            wp.synchronize_event(self._marks[-1])
        totals = dict.fromkeys(self._names, 0.0)
        for name, (start, end) in zip(self._names, pairwise(self._marks), strict=True):
            on_host = self._idle is None
            totals[name] += end - start if on_host else wp.get_event_elapsed_time(start, end, synchronize=False) / 1e3
        return totals
