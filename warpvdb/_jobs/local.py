"""Jobs on this machine. Each device has several workers, so that one computes while the others read and write."""

import logging
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import warp as wp

from warpvdb._jobs.groups import Groups
from warpvdb._jobs.jobs import Answer, Finish, Job
from warpvdb._jobs.worker import Worker
from warpvdb._runtime.devices import choose_device, cpu_threads, start_warp
from warpvdb._runtime.host_memory import free_host_memory

_MOST_GPU_WORKERS = 12  # they take turns on the GPU, so more only help with the host's share of the work
_GPU_WORKERS_ANYWHERE = 4  # more start only if there is this much for each
_FILES_EACH = 40  # the driver makes one context at a time, so each worker delays the others
_GPU_BYTES_EACH = 4 * 2**30
_HOST_BYTES_EACH = 2 * 2**30
_CORES_PER_CPU_WORKER = 4
_MOST_CPU_WORKERS = 16


def local_devices(device: object) -> list[str]:
    """None or "cuda" is every GPU, and None without one is the CPU. Several are a list, or joined by commas."""
    start_warp()
    if device is None or (str(device) == "cuda" and wp.get_cuda_devices()):
        return [each.alias for each in wp.get_cuda_devices()] or ["cpu"]
    names = device if isinstance(device, list | tuple) and device else str(device).split(",")
    return list(dict.fromkeys(choose_device(str(name).strip()).alias for name in names))


class LocalRunner:
    def __init__(self, device: object, workers: int | None) -> None:
        self._devices = local_devices(device)
        self._is_chosen = workers is not None
        cores = cpu_threads()
        for_cpu = min(max(cores // _CORES_PER_CPU_WORKER, 2), _MOST_CPU_WORKERS)
        for_gpu = min(max(cores // len(self._devices), 2), _MOST_GPU_WORKERS)
        self._counts = {name: workers or (for_cpu if name == "cpu" else for_gpu) for name in self._devices}
        self._notice: Callable[[str], None] = cache(logging.getLogger("warpvdb").warning)  # each notice once

    def run(self, jobs: Iterable[Job], finish: Finish, most_files: int, alone: bool = False) -> None:
        """`most_files` go in one group. With `alone`, each group has its device to itself."""
        counts = dict.fromkeys(self._counts, 1) if alone else self._counts
        total = sum(counts.values())
        groups = Groups(jobs, most_files)
        workers: list[Worker] = []
        pool = ThreadPoolExecutor(total)
        try:
            starting = {}
            for worker in self._workers(counts, groups.waiting(_FILES_EACH * total)):
                workers.append(worker)
                starting[pool.submit(worker.begin)] = worker
            _share_out(groups, starting, pool, finish)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.cancel()
            pool.shutdown()
            for worker in workers:
                worker.stop()

    def _workers(self, counts: dict[str, int], files: int) -> Iterator[Worker]:
        """Those that are worth starting.

        Asking a GPU for its memory takes a while, so the first workers are under way by then.
        """
        cores = cpu_threads()
        total = sum(counts.values())
        threads = max(min(cores, 2 * cores // total), 1)  # twice their share, for the time that others spend in Python
        room = cache(self._room_on_gpu)
        places = [(turn, name) for turn in range(max(counts.values())) for name in counts if turn < counts[name]]
        for number, (turn, name) in enumerate(places[:files], 1):
            is_extra = not self._is_chosen and name != "cpu" and turn >= _GPU_WORKERS_ANYWHERE
            if not is_extra or (number * _FILES_EACH <= files and turn < room(name)):
                yield Worker(name, threads, counts[name], self._notice)

    def _room_on_gpu(self, name: str) -> float:
        """For how many workers its memory and its share of the machine's are enough."""
        on_host = free_host_memory() / len(self._devices)
        return min(wp.get_device(name).total_memory // _GPU_BYTES_EACH, on_host // _HOST_BYTES_EACH)

    def close(self) -> None:
        """Workers do not outlive `run`."""


def _share_out(groups: Groups, starting: dict[Future[Any], Worker], pool: ThreadPoolExecutor, finish: Finish) -> None:
    """A worker gets a group whenever it is ready, so none waits for one that is still starting.

    Only this thread makes jobs and finishes them. The pool's threads each wait for one worker.
    """
    news: queue.SimpleQueue[Future[Any] | tuple[Job, Answer]] = queue.SimpleQueue()
    busy = dict(starting)
    unanswered = 0

    def work(worker: Worker, group: list[Job]) -> None:
        for answered in worker.run(group):
            news.put(answered)

    for future in starting:
        future.add_done_callback(news.put)
    while unanswered or groups.waiting(1):
        if isinstance(item := news.get(), tuple):
            unanswered -= 1
            groups.note(item[1])
            finish(*item)
            continue
        worker = busy.pop(item)
        if item in starting and item.exception() and busy:  # there may be room for fewer, and the others go on
            continue
        item.result()
        if group := groups.take(len(starting)):
            unanswered += len(group)
            future = pool.submit(work, worker, group)
            busy[future] = worker
            future.add_done_callback(news.put)
