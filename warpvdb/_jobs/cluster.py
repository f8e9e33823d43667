"""Jobs on a Ray cluster. Ray places them, and places them again if their node dies."""

import logging
import math
import os
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

from warpvdb._errors import Error, InputError
from warpvdb._jobs.groups import Groups
from warpvdb._jobs.jobs import Answer, Finish, Job
from warpvdb._jobs.worker import Worker

_TASKS_PER_GPU = 4
_RETRIES = 5
_SPARE_TASKS = 8  # that wait, which is what makes an autoscaler add nodes
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}
_ON_LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def private_ray() -> Iterator[None]:
    """Ray nodes that start inside this block listen on loopback only and call nobody.

    Even with the dashboard and usage reports off, Ray starts a server that asks cloud metadata addresses where it
    is running. No option turns that off, and tasks do not need the server, so it is left out.
    """
    with mock.patch.dict(os.environ, _ON_LOOPBACK):
        from ray._private import node, ray_constants

        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server"),
        ):
            yield


class RayRunner:
    def __init__(self, address: str, device: object, workers: int | None) -> None:
        device = None if device is None else str(device)
        if device not in (None, "cpu", "cuda"):
            raise InputError(f"Ray chooses the GPUs, so device must be 'cpu' or 'cuda', not {device!r}")
        try:
            import ray
        except ImportError:
            raise InputError("running on Ray needs the extra 'ray' of warpvdb; run `pip install ray`") from None
        self._ray = ray
        self._address = address
        self._device = device
        self._tasks_per_gpu = workers or _TASKS_PER_GPU
        self._connected = False

    def _connect(self) -> None:
        if self._ray.is_initialized():
            return
        try:
            if self._address == "local":
                with private_ray():
                    self._ray.init("local", include_dashboard=False, object_store_memory=2**27, **_QUIET)
            else:
                _knock(self._address)
                self._ray.init(self._address, **_QUIET)
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise Error(f"cannot reach Ray at {self._address!r}: {cause}") from None
        self._connected = True

    def run(self, jobs: Iterable[Job], finish: Finish, most_files: int, alone: bool = False) -> None:
        """`most_files` go in one task. With `alone`, each has its GPU to itself, or on CPUs the whole cluster."""
        self._connect()
        ray = self._ray
        has_gpus = self._ray.cluster_resources().get("GPU", 0) > 0
        device = self._device or ("cuda" if has_gpus else "cpu")
        if device == "cuda" and not has_gpus:
            if self._connected and self._address == "local":  # we started it, and it will not grow
                raise Error("Ray finds no GPU on this machine; use device 'cpu'")
            # The tasks that wait for a GPU are what makes an autoscaler start a node with one.
            logging.getLogger("warpvdb").warning(
                "warpvdb: the Ray cluster has no GPU now; asking for GPUs and waiting for a node that has one. "
                "If the cluster does not autoscale, stop and use device 'cpu'"
            )
        sharers = 1 if alone else self._tasks_per_gpu
        gpus = (10_000 // sharers) / 10_000 if device == "cuda" else 0  # Ray counts in ten-thousandths
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES, max_calls=0)(_run_on_node)
        running: dict[Any, list[Job]] = {}
        groups = Groups(jobs, most_files)

        @cache
        def slots(_second: int) -> int:
            """How many tasks can run at once."""
            resources = ray.cluster_resources()
            return max(int(min(resources.get("CPU", 0), resources.get("GPU", 0) / gpus if gpus else math.inf)), 1)

        def collect(most_running: int) -> None:
            while len(running) > most_running:
                ray.wait(list(running), timeout=1)
                # Take all that are ready. Asked for one, Ray picks any, and an early one may wait to the end.
                for ready in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                    group = running.pop(ready)
                    for job, answer in zip(group, self._answers(ready, len(group)), strict=True):
                        groups.note(answer)
                        finish(job, answer)

        try:
            while group := groups.take(at_once := slots(int(time.monotonic() / 5))):
                running[task.remote(group, device, sharers)] = group
                collect(0 if alone and not gpus else 2 * at_once + _SPARE_TASKS)
            collect(0)
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)

    def _answers(self, ready: Any, count: int) -> list[Answer]:
        try:
            return self._ray.get(ready)
        except self._ray.exceptions.RayTaskError as error:
            cause = str(error.cause).strip().rpartition("\n")[2]
            raise Error(f"a Ray node cannot do this work: {cause}") from None
        except self._ray.exceptions.TaskUnschedulableError as error:
            cause = str(error).strip().partition("\n")[0]
            raise Error(f"no node that the Ray cluster can start fits this work: {cause}") from None
        except self._ray.exceptions.RayError as error:
            cause = f"Ray lost the task {_RETRIES + 1} times ({type(error).__name__})"
            return [{"cause": cause, "retry": True} for _ in range(count)]

    def close(self) -> None:
        if self._connected:
            self._ray.shutdown()


def _knock(address: str) -> None:
    """Ray takes minutes to give up on an address where nothing listens."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if host and port.isdecimal():
        if int(port) > 65535:
            raise ValueError(f"there is no port {port}")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


def _run_on_node(group: list[Job], device: str, sharers: int) -> list[Answer]:
    import ray

    if not os.path.isdir(drafts := group[0].drafts):
        raise Error(f"{socket.gethostname()} does not see {drafts!r}; every node needs the folders at one path")
    worker = _worker_for(device, sharers, os.environ.get("CUDA_VISIBLE_DEVICES"))
    place = {"host": socket.gethostname(), "node": ray.get_runtime_context().get_node_id()[:12]}
    answers = {job.name: answer | place for job, answer in worker.run(group)}
    return [answers[job.name] for job in group]


_workers: dict[tuple[str, int, str | None], Worker] = {}


def _worker_for(device: str, sharers: int, visible_gpus: str | None) -> Worker:
    """Each of Ray's processes keeps one of ours, which it can end at a timeout without Ray retrying the job."""
    if (key := (device, sharers, visible_gpus)) not in _workers:
        while _workers:
            _workers.popitem()[1].stop()
        _workers[key] = Worker(device, 1, sharers, logging.getLogger("warpvdb").warning)
    return _workers[key]
