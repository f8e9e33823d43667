"""Starting Warp, choosing the device that a call works on, and counting the CPU's cores."""

import math
import os
from functools import cache

import numpy as np
import warp as wp

from warpvdb._errors import Error, InputError
from warpvdb._runtime import cgroups
from warpvdb._runtime.locks import SETUP

_DLPACK_CPU, _DLPACK_CUDA = 1, 2

_cpu_quota = cache(cgroups.cpu_quota)  # every large CPU launch asks


@cache
def start_warp() -> None:
    """Call it before anything that would start Warp by itself: two threads at once would each make a runtime."""
    with SETUP:
        try:
            wp.init()
        except OSError as error:
            if error.filename is None:  # not from making the cache's folder
                raise
            raise kernel_cache_error(error) from None


def kernel_cache_error(error: OSError) -> Error:
    return Error(
        f"cannot keep compiled kernels in {wp.config.kernel_cache_dir!r}: {error.strerror}; "
        "set WARP_CACHE_PATH to a folder that can be written"
    )


def refuse_capture(device: wp.Device) -> None:
    """A captured kernel does not run, so the sizes that the host reads and the tables it caches would be garbage."""
    if device.is_capturing:
        raise InputError(
            f"warpvdb cannot be called while a graph is being captured on {device}; call it before the capture. "
            "Your own kernels can be captured, with views from warpvdb.kernels.view that were made before"
        )


def cpu_threads() -> int:
    """How many threads CPU kernels use: `WARPVDB_THREADS`, else `cpu_cores()`."""
    if wp.config.mode == "debug" or wp.config.optimization_level == 0:
        return 1  # a module's kernels share one pointer to tile memory (Warp's tile.h), until the optimizer removes it
    wanted = os.environ.get("WARPVDB_THREADS")
    if wanted:
        if not wanted.isdecimal() or int(wanted) < 1:
            raise InputError(f"WARPVDB_THREADS must be a positive whole number, not {wanted!r}")
        return int(wanted)
    return cpu_cores()


def cpu_cores() -> int:
    """The cores that this process may run on, or as many as its container's quota can keep busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cpu_quota()
    return cores if cores <= quota else math.ceil(quota)


def has_core_for_each(threads: int) -> bool:
    """Whether so many threads can all run all the time."""
    return threads <= min(cpu_cores(), _cpu_quota())


def device_of(value: object) -> wp.Device | None:
    """Where a Warp, warpvdb or DLPack object lives; None for NumPy arrays, lists and paths."""
    device = getattr(value, "device", None)
    if isinstance(device, wp.Device):
        return device
    if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
        kind, number = value.__dlpack_device__()
        if kind in (_DLPACK_CPU, _DLPACK_CUDA):
            start_warp()
            return wp.get_device("cpu" if kind == _DLPACK_CPU else f"cuda:{number}")
    return None


def choose_device(device: object, *inputs: object) -> wp.Device:
    """The named device, else that of the first input that has one, else Warp's current device."""
    if isinstance(device, wp.Device):
        return device
    start_warp()
    if device is None:
        return next((found for value in inputs if (found := device_of(value)) is not None), None) or wp.get_device()
    try:
        return wp.get_device(str(device))
    except (ValueError, RuntimeError):
        known = ", ".join(str(each) for each in wp.get_devices())
        raise InputError(f"there is no device {str(device)!r} here; choose one of: {known}") from None


def device_if_here(alias: str) -> wp.Device:
    """For pickles, which may come from a machine with other devices: the one named, else Warp's current one."""
    start_warp()
    return next((each for each in wp.get_devices() if each.alias == alias), None) or wp.get_device()
