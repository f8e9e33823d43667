"""Choosing the device that a call works on."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def cpu_threads() -> int:
    """How many threads CPU kernels use: `WARPVDB_THREADS`, else every core this process may run on."""
    wanted = os.environ.get("WARPVDB_THREADS")
    if wanted:
        if not wanted.isdecimal() or int(wanted) < 1:
            raise InputError(f"WARPVDB_THREADS must be a positive whole number, not {wanted!r}")
        return int(wanted)
    return cpu_cores()


def cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_quota(groups: Path = Path("/sys/fs/cgroup")) -> float:
    """How many cores' worth of time a container allows, which may be far fewer than it shows."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            allowed, period = map(int, " ".join((groups / name).read_text() for name in names).split())
            if allowed > 0:
                return allowed / period
    return math.inf


def device_of(value: Any) -> wp.Device | None:
    """Where a Warp, warpvdb or DLPack object lives; None for NumPy arrays, lists and paths."""
    device = getattr(value, "device", None)
    if isinstance(device, wp.Device):
        return device
    if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
        kind, number = value.__dlpack_device__()
        if kind in (_DLPACK_CPU, _DLPACK_CUDA):
            return wp.get_device("cpu" if kind == _DLPACK_CPU else f"cuda:{number}")
    return None


def choose_device(device: Any, *inputs: Any) -> wp.Device:
    """The named device, else that of the first input that has one, else Warp's current device."""
    if isinstance(device, wp.Device):
        return device
    if device is None:
        return next((found for value in inputs if (found := device_of(value)) is not None), None) or wp.get_device()
    try:
        return wp.get_device(str(device))
    except (ValueError, RuntimeError):
        known = ", ".join(str(each) for each in wp.get_devices())
        raise InputError(f"there is no device {str(device)!r} here; choose one of: {known}") from None


def device_if_here(alias: str) -> wp.Device:
    """For pickles, which may come from a machine with other devices: the one named, else Warp's current one."""
    return next((each for each in wp.get_devices() if each.alias == alias), None) or wp.get_device()
