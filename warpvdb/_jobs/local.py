"""Jobs on this machine. Each device has several workers, so that one computes while the others read and write."""

import logging
import queue
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache

import warp as wp

from warpvdb._jobs.jobs import Answer, Finish, Job
from warpvdb._jobs.worker import Worker
from warpvdb._runtime.devices import choose_device, cpu_threads, start_warp

WORKERS_PER_GPU = 4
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
        self._devices, cores = local_devices(device), cpu_threads()
        for_cpu = min(max(cores // _CORES_PER_CPU_WORKER, 2), _MOST_CPU_WORKERS)
        for_gpu = min(max(cores // len(self._devices), 2), WORKERS_PER_GPU)
        self._counts = {name: workers or (for_cpu if name == "cpu" else for_gpu) for name in self._devices}
        self._notice: Callable[[str], None] = cache(logging.getLogger("warpvdb").warning)  # each notice once

    def run(self, jobs: Iterable[Job], finish: Finish, alone: bool = False) -> None:
        """With `alone`, each job has its device to itself."""
        counts = dict.fromkeys(self._counts, 1) if alone else self._counts
        cores, total = cpu_threads(), sum(counts.values())
        threads = max(min(cores, 2 * cores // total), 1)  # twice their share, for the time that others spend in Python
        workers = [
            Worker(name, threads, count, self._notice)
            for turn in range(max(counts.values()))
            for name, count in counts.items()
            if turn < count
        ]
        free: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in workers:
            free.put(worker)

        def work(job: Job) -> Answer:
            worker = free.get()
            try:
                return worker.run(job)
            finally:
                free.put(worker)

        running: dict[Future[Answer], Job] = {}

        def collect(most_running: int) -> None:
            while len(running) > most_running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    finish(running.pop(future), future.result())

        pool = ThreadPoolExecutor(total)
        try:
            for job in jobs:
                running[pool.submit(work, job)] = job
                collect(2 * total)
            collect(0)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.cancel()
            pool.shutdown()
            for worker in workers:
                worker.stop()

    def close(self) -> None:
        """Workers do not outlive `run`."""
