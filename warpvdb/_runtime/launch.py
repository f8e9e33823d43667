"""One way to start a kernel, on a GPU or on all CPU cores.

Every kernel takes `first: int` as its first argument and works on item `first + wp.tid()`.
Threads that write to one place use `atomics.py`: Warp's own atomics are plain writes on the CPU.
"""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime import shortcuts, team
from warpvdb._runtime.commands import Command
from warpvdb._runtime.devices import cpu_threads
from warpvdb._runtime.loading import load

FORWARD_ONLY = {"enable_backward": False, "default_grid_stride": False}

_CHUNKS_PER_THREAD = 4  # items differ in cost, so a thread that finishes early takes more
_CHUNKS_PER_GRAIN = 8  # the team hands a chunk over in under a microsecond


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
        load(team.MODULE, device)
        team.share(command, count, max(grain // _CHUNKS_PER_GRAIN, 1), threads, device)


def _prepare(kernel: wp.Kernel, device: wp.Device, args: tuple[Any, ...]) -> Command | None:
    load(kernel.module, device)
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
    pool, others = _pool(os.getpid(), threads), []
    try:
        try:
            for _ in range(min(threads, -(-count // size)) - 1):
                others.append(pool.submit(work))
        except RuntimeError as error:  # pools close when the main thread ends; this one then does all the work
            if "shutdown" not in str(error):
                raise
        work()
    finally:
        wait(others)  # also on Ctrl-C: the arguments must outlive every running chunk
    for other in others:
        other.result()


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="warpvdb")
