"""A CPU launch on Python threads, through `wp.launch`, which releases the GIL while a kernel runs.

Only plain locks and `SimpleQueue` are used, because they are written in C. `Condition` and `ThreadPoolExecutor` take
their locks in Python code, where Ctrl-C can leave one held for ever.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue

import warp as wp

_CHUNKS_PER_THREAD = 4  # items differ in cost, so a thread that finishes early takes more
_MOST_GRAINS = 64  # in a chunk, since cheap items may be followed by costly ones
_CHUNK_SECONDS = 0.02  # chunks grow until they take this long; Ctrl-C is heard between them


def launch_in_chunks(
    kernel: wp.Kernel, count: int, device: wp.Device, args: tuple[object, ...], grain: int, threads: int
) -> None:
    """No chunk runs after this returns or raises, so the arguments outlive them all."""
    largest = min(max(grain, -(-count // (threads * _CHUNKS_PER_THREAD))), _MOST_GRAINS * grain)
    tasks, helpers = _pool(os.getpid(), threads)
    busy = [threading.Lock() for _ in range(min(helpers, -(-count // grain) - 1))]  # a helper holds one as it works
    taking, errors = threading.Lock(), list[Exception]()
    taken = 0

    def work() -> None:
        nonlocal taken
        size = grain
        while True:
            with taking:
                first = taken
                end = taken = min(first + size, count)
            if first == end:
                return
            start = time.perf_counter()
            wp.launch(kernel, end - first, (first, *args), device=device, record_tape=False)
            quick = time.perf_counter() - start < _CHUNK_SECONDS
            size = min(4 * size, largest) if quick else max(size // 2, 1)

    def assist(helper: int) -> None:
        with busy[helper]:
            try:
                work()
            except Exception as error:
                errors.append(error)

    def finish() -> None:
        nonlocal taken
        with taking:
            taken = count  # a helper that starts later finds nothing to do
        for lock in busy:
            with lock:
                pass

    try:
        for helper in range(len(busy)):
            tasks.put(partial(assist, helper))
        work()
        finish()
    except BaseException:  # not `finally`, since Ctrl-C may come during the first wait
        finish()
        raise
    if errors:
        raise errors[0]


@cache
def _pool(process: int, threads: int) -> tuple[SimpleQueue[Callable[[], None]], int]:
    """A queue of tasks, and how many threads serve it. Keyed by process: a forked child inherits no threads."""
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            tasks.get()()

    helpers = 0
    with suppress(RuntimeError):  # no thread is to be had, or the main one has ended; fewer do the same work
        while helpers < threads - 1:
            threading.Thread(target=serve, name=f"warpvdb_{helpers + 1}", daemon=True).start()
            helpers += 1
    return tasks, helpers
