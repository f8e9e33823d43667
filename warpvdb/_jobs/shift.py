"""A group of jobs inside a worker process: it reads files until they fill a batch, computes that, and delivers each."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.mesh import Mesh
from warpvdb._errors import Error
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.perform import Begun, UnreadableInput, begin, complete, draw_only, task_of
from warpvdb._jobs.task import cause_of
from warpvdb._jobs.work import Rest
from warpvdb._runtime.host_memory import MemoryLimitError

# A batch holds all its inputs and results at once. Each of these fills it.
_MOST_FACES = 2**20
_MOST_FILE_BYTES = 2**26
_MOST_SQUARE_VOXELS = 2**21  # the sum of the squares of the resolutions, and of the textures' sizes


class Shift:
    """`say` sends an event to the worker's watcher. Jobs are known by their numbers in the group."""

    def __init__(self, device: wp.Device, drafts_name: str, say: Callable[[str, object], None]) -> None:
        self._device = device
        self._drafts_name = drafts_name
        self._say = say
        self.warnings: list[str] = []  # what is logged goes here

    def work_through(self, group: Sequence[Job]) -> None:
        batch: dict[int, Begun] = {}
        filled = 0.0
        with task_of(group[0]).on(self._device):
            for number, job in enumerate(group):
                if (begun := self._begin(number, job)) is None:
                    continue
                if (share := _share_of_batch(begun)) >= 1:
                    self._complete({number: begun})
                    continue
                if filled + share > 1:
                    self._complete(batch)
                    filled = 0.0
                batch[number] = begun
                filled += share
            self._complete(batch)

    def _begin(self, number: int, job: Job) -> Begun | None:
        """None if the job has its answer already."""
        with self._on(number, job, []):
            if not job.only_thumbnails:
                return begin(job, self.warnings)
            self._answer("answer", job, draw_only(job, self._drafts(job)))
        return None

    def _complete(self, batch: dict[int, Begun]) -> None:
        """Empties the batch, so that each input and result is freed once it is delivered."""
        rests = self._shared_work(batch) if len(batch) > 1 else {}
        for number in list(batch):
            begun = batch.pop(number)
            job = begun.job
            with self._on(number, job, begun.warnings):
                answer = complete(begun, rests.pop(number, None), self._drafts(job), partial(self._say, "written"))
                self._answer("answer", job, answer)

    def _shared_work(self, batch: dict[int, Begun]) -> dict[int, Rest]:
        """Nothing if it fails or warns: one at a time, the files then show whose trouble it was."""
        self._say("on", list(batch))
        self.warnings = []
        task = task_of(next(iter(batch.values())).job)
        try:
            with suppress(Error, MemoryError):
                rests = task.compute_batch([begun.taken for begun in batch.values()])
                if not self.warnings:
                    return dict(zip(batch, rests, strict=True))
        except Exception as error:  # a CUDA error spoils the whole process
            self._say("notice", f"warpvdb: a batch failed, so its files go one at a time: {cause_of(error)}")
            os._exit(1)
        return {}

    @contextmanager
    def _on(self, number: int, job: Job, warnings: list[str]) -> Iterator[None]:
        """Time, warnings and any error in this block are that job's."""
        self._say("on", [number])
        self.warnings = warnings
        try:
            yield
        except Exception as error:
            lacks_memory = isinstance(error, MemoryError | MemoryLimitError)
            answer = {"cause": cause_of(error), "unreadable": isinstance(error, UnreadableInput), "retry": lacks_memory}
            if isinstance(error, Error) and not lacks_memory:
                self._answer("answer", job, answer)
            else:
                self._answer("last answer", job, answer)
                os._exit(1)

    def _answer(self, event: str, job: Job, answer: Answer) -> None:
        shutil.rmtree(self._drafts(job), ignore_errors=True)
        self._say(event, {**answer, "device": self._device.alias})

    def _drafts(self, job: Job) -> Path:
        return Path(job.drafts, self._drafts_name)


def _share_of_batch(begun: Begun) -> float:
    """From 1 up, the job goes alone."""
    mesh = begun.taken.given
    options = begun.job.options
    if not isinstance(mesh, Mesh) or not task_of(begun.job).takes_batches:
        return 1.0
    if "resolution" not in options:  # a repair has voxels of its own
        resolution = _defaults.RESOLUTION
    elif options["voxel_size"]:
        resolution = float(np.ptp(mesh.bounds, axis=0).max()) / options["voxel_size"]
    elif not (resolution := options["resolution"]):  # a tolerance chooses it
        return 1.0
    squares = resolution * resolution + (options.get("texture_size") or 0) ** 2
    file_bytes = begun.stamp[0] if begun.stamp else 0
    return max(mesh.num_faces / _MOST_FACES, file_bytes / _MOST_FILE_BYTES, squares / _MOST_SQUARE_VOXELS)
