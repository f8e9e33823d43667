"""A CPU launch on Python threads, through `wp.launch`, which releases the GIL while a kernel runs."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import warp as wp

_CHUNKS_PER_THREAD = 4  # items differ in cost, so a thread that finishes early takes more
_MOST_GRAINS = 64  # in a chunk, since cheap items may be followed by costly ones
_CHUNK_SECONDS = 0.02  # chunks grow until they take this long; Ctrl-C is heard between them


def launch_in_chunks(
    kernel: wp.Kernel, count: int, device: wp.Device, args: tuple[object, ...], grain: int, threads: int
) -> None:
    """No chunk runs after this returns or raises, so the arguments outlive them all."""
    largest = min(max(grain, -(-count // (threads * _CHUNKS_PER_THREAD))), _MOST_GRAINS * grain)
    changed, errors = threading.Condition(), list[Exception]()
    taken = helping = 0

    def work() -> None:
        nonlocal taken
        size = grain
        while True:
            with changed:
                first = taken
                end = taken = min(first + size, count)
            if first == end:
                return
            start = time.perf_counter()
            wp.launch(kernel, end - first, (first, *args), device=device, record_tape=False)
            quick = time.perf_counter() - start < _CHUNK_SECONDS
            size = min(4 * size, largest) if quick else max(size // 2, 1)

    def assist() -> None:
        nonlocal helping
        with changed:
            helping += 1
        try:
            work()
        except Exception as error:
            errors.append(error)
        finally:
            with changed:
                helping -= 1
                changed.notify()

    try:
        with suppress(RuntimeError):  # no thread is to be had, or the main one has ended: this one does the work
            for _ in range(min(threads, -(-count // grain)) - 1):
                _pool(os.getpid(), threads).submit(assist)
        work()
    finally:
        with changed:
            taken = count  # a helper that starts later finds nothing to do
            changed.wait_for(lambda: not helping)
    if errors:
        raise errors[0]


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="warpvdb")
