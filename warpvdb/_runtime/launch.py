"""One way to start a kernel, on a GPU or on all CPU cores.

Every kernel takes `first: int` as its first argument and works on item `first + wp.tid()`.
Threads that write to one place use `atomics.py`: Warp's own atomics are plain writes on the CPU.
"""

import itertools
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime import shortcuts
from warpvdb._runtime.devices import cpu_threads

FORWARD_ONLY = {"enable_backward": False, "default_grid_stride": False}

_BLOCK = 256
_CHUNKS_PER_THREAD = 4  # items differ in cost, so a thread that finishes early takes more

around_loading: Callable[[], AbstractContextManager[Any]] = nullcontext  # a folder run's worker stops its clock here

_log = logging.getLogger("warpvdb")
_loaded: set[tuple[Any, str]] = set()
_loading = threading.Lock()
_per_thread = threading.local()  # recorded GPU launches


def launch(kernel: wp.Kernel, count: int, device: wp.Device, *args: Any, grain: int = 8192) -> None:
    """Run `kernel(first, *args)` for `count` items. A vector may be given as a tuple.

    `grain` is the fewest items worth a CPU thread, about 100 µs of work: lower it for heavy kernels.
    """
    if count <= 0:
        return
    if count > MAX_ROWS:
        raise LimitError(f"this step has {count:,} items and the limit is {MAX_ROWS:,}; use a coarser grid")
    commands: dict[Any, shortcuts.Command] = _per_thread.__dict__
    command = commands.get((kernel, device.alias))
    if command is not None and command.launch(count, (0, *args)):
        return
    if (kernel.module, device.alias) not in _loaded:
        with around_loading():
            _load(kernel.module, device)
    if device.is_cuda and shortcuts.usable() and not kernel.is_generic:
        recorded = wp.launch(kernel, count, (0, *args), device=device, record_cmd=True)
        recorded.launch()
        if type(recorded) is wp.Launch:
            recorded.fwd_args = None  # the record must keep no array alive
            commands[kernel, device.alias] = shortcuts.Command(recorded)
        return
    if device.is_cuda or count < 2 * grain or (threads := cpu_threads()) == 1:
        wp.launch(kernel, count, (0, *args), device=device, record_tape=False)
        return

    size = max(grain, -(-count // (threads * _CHUNKS_PER_THREAD)))
    starts, run_chunk = itertools.count(0, size), shortcuts.cpu_chunks(kernel, device, args)

    def work() -> None:
        while (first := next(starts)) < count:
            run_chunk(first, min(size, count - first))

    pool = _pool(os.getpid(), threads)
    others = [pool.submit(work) for _ in range(min(threads, -(-count // size)) - 1)]
    try:
        work()
    finally:
        wait(others)  # also on Ctrl-C: the arguments must outlive every running chunk
    for other in others:
        other.result()


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="warpvdb")


def _load(module: wp.Module, device: wp.Device) -> None:
    """Load before any thread launches, with one notice in place of Warp's line for each module."""
    block = _BLOCK if device.is_cuda else 1
    level = wp.config.log_level
    with _loading, wp.ScopedLogLevel(wp.LOG_WARNING if level == wp.LOG_INFO else level):
        folder = Path(wp.config.kernel_cache_dir, module.get_module_identifier(block))
        if level <= wp.LOG_WARNING and not folder.is_dir():
            _announce_compiling(device.alias)
        module.load(device, block)
        _loaded.add((module, device.alias))


@cache
def _announce_compiling(device: str) -> None:
    _log.warning("warpvdb: compiling kernels for %s; later runs use the cache", device)
