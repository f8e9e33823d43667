"""Timing stages without making the host wait for the GPU between them."""

import time
from itertools import pairwise

import warp as wp


class Stopwatch:
    def __init__(self, device: wp.Device) -> None:
        self._device, self._names = device, list[str]()
        self._marks = [self._now()]

    def _now(self) -> wp.Event | float:
        if self._device.is_cuda:
            return self._device.stream.record_event(wp.Event(self._device, enable_timing=True))
        return time.perf_counter()

    def lap(self, name: str) -> None:
        self._names.append(name)
        self._marks.append(self._now())

    def seconds(self) -> dict[str, float]:
        """Waits until the last lap's work is done."""
        laps = zip(self._names, pairwise(self._marks), strict=True)
        if self._device.is_cuda:
            return {name: wp.get_event_elapsed_time(*marks) / 1e3 for name, marks in laps}
        return {name: end - start for name, (start, end) in laps}
