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
from warpvdb._runtime import shortcuts, team
from warpvdb._runtime.commands import Command
from warpvdb._runtime.devices import cpu_threads

FORWARD_ONLY = {"enable_backward": False, "default_grid_stride": False}

BLOCK = 256  # threads of a GPU block, as Warp launches them
_CHUNKS_PER_THREAD = 4  # items differ in cost, so a thread that finishes early takes more
_CHUNKS_PER_GRAIN = 8  # the team hands a chunk over in under a microsecond

around_loading: Callable[[], AbstractContextManager[Any]] = nullcontext  # a folder run's worker stops its clock here

_log = logging.getLogger("warpvdb")
_loaded: set[tuple[Any, str]] = set()
_loading = threading.Lock()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.commands: dict[tuple[wp.Kernel, str], Command] = {}


_per_thread = _PerThread()


def launch(kernel: wp.Kernel, count: int, device: wp.Device, *args: Any, grain: int = 8192) -> None:
    """Run `kernel(first, *args)` for `count` items. A vector may be given as a tuple.

    `grain` is the number of items that take a CPU thread about 100 µs: lower it for heavy kernels.
    """
    if not 0 < count <= MAX_ROWS:
        if count <= 0:
            return
        raise LimitError(f"this step has {count:,} items and the limit is {MAX_ROWS:,}; use a coarser grid")
    command = _per_thread.commands.get((kernel, device.alias)) or _prepare(kernel, device, args)
    if command is None or not command.pack(args):
        _launch_through_warp(kernel, count, device, args, grain)
    elif device.ordinal >= 0:
        command.start_on_gpu(count)
    elif 2 * count < grain or (threads := cpu_threads()) == 1:
        command.run_here(count)
    else:
        _load(team.MODULE, device)
        team.share(command, count, max(grain // _CHUNKS_PER_GRAIN, 1), threads, device)


def _prepare(kernel: wp.Kernel, device: wp.Device, args: tuple[Any, ...]) -> Command | None:
    _load(kernel.module, device)
    if kernel.is_generic or not shortcuts.usable():
        return None
    command = _per_thread.commands[kernel, device.alias] = Command(kernel, device, args)
    return command


def _launch_through_warp(kernel: wp.Kernel, count: int, device: wp.Device, args: tuple[Any, ...], grain: int) -> None:
    """With Warp's public calls alone. They release the GIL while a CPU kernel runs."""
    if device.is_cuda or count < 2 * grain or (threads := cpu_threads()) == 1:
        wp.launch(kernel, count, (0, *args), device=device, record_tape=False)
        return
    size = max(grain, -(-count // (threads * _CHUNKS_PER_THREAD)))
    starts = itertools.count(0, size)

    def work() -> None:
        while (first := next(starts)) < count:
            wp.launch(kernel, min(size, count - first), (first, *args), device=device, record_tape=False)

    if kernel.is_generic:  # one thread alone must compile it for these types
        wp.launch(kernel, 1, (0, *args), device=device, record_cmd=True, record_tape=False)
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
    if (module, device.alias) in _loaded:
        return
    block = BLOCK if device.is_cuda else 1
    level = wp.config.log_level
    with around_loading(), _loading, wp.ScopedLogLevel(wp.LOG_WARNING if level == wp.LOG_INFO else level):
        folder = Path(wp.config.kernel_cache_dir, module.get_module_identifier(block))
        if level <= wp.LOG_WARNING and not folder.is_dir():
            _announce_compiling(device.alias)
        module.load(device, block)
        _loaded.add((module, device.alias))


@cache
def _announce_compiling(device: str) -> None:
    _log.warning("warpvdb: compiling kernels for %s; later runs use the cache", device)
