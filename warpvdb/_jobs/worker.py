"""A worker process under watch. It says which files it is on, so a hang or a crash is laid to those alone."""

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warpvdb._errors import Error
from warpvdb._io.child_process import Child, Ended
from warpvdb._jobs.jobs import Answer, Job

_PATIENCE = 900.0  # seconds for starting or for compiling a module, neither of which counts against a file
_STARTS = 3
_ENTRY = "warpvdb._jobs.serve:main"
_EARLY_WORKERS = 4
_CORES_FOR_EARLY_WORKER = 2

_early: list[Child] = []


@contextmanager
def early_workers(most: int | None) -> Iterator[None]:
    """Starts a few processes for the first workers to take, which import Warp while this one does."""
    count = min(most or _EARLY_WORKERS, _EARLY_WORKERS, (os.cpu_count() or 1) // _CORES_FOR_EARLY_WORKER)
    try:
        with suppress(Error):  # a worker will meet it again, and say so
            _early.extend(Child(_ENTRY, {}) for _ in range(count))
        yield
    finally:
        while _early:
            child = _early.pop()
            child.kill()
            child.stop()


@dataclass(eq=False)
class _Watched:
    job: Job
    on_clock: float = 0.0  # seconds against its timeout, which has the whole time of its batch
    seconds: float = 0.0  # with an equal share of that
    was_in_batch: bool = False
    is_answered: bool = False
    written: Answer = field(default_factory=dict)  # the answer that holds once the output is in place

    def answered(self, answer: Answer) -> tuple[Job, Answer]:
        self.is_answered = True
        if self.written and "cause" in answer:
            answer = {**self.written, "thumbnails": []}
        return self.job, {**answer, "seconds": round(self.seconds, 6)}


class Worker:
    """`device` may be empty for Warp's default. `sharers` is how many workers use that device."""

    def __init__(self, device: str, threads: int, sharers: int, notice: Callable[[str], object]) -> None:
        self._device = device
        self._threads = threads
        self._sharers = sharers
        self._notice = notice
        self._child: Child | None = None
        self._drafts_name = secrets.token_hex(8)
        self._cancelled = False

    def run(self, group: Sequence[Job]) -> Iterator[tuple[Job, Answer]]:
        """Each job with its answer, as they finish. If the process ends, the jobs that are left go one at a time."""
        watched = [_Watched(job) for job in group]
        yield from self._watch(self.begin(group), watched)
        for each in watched:
            if not each.is_answered:
                yield from self.run([each.job])

    def begin(self, group: Sequence[Job] = ()) -> Child:
        """Returns once the process has the jobs. With none, this only waits until it is ready."""
        ending = "was cancelled"
        for _ in range(_STARTS):  # an idle worker may have ended, through no fault of these jobs
            if self._cancelled:
                break
            child = self._child or self._start()
            child.send(group)
            if not self._cancelled and _has_begun(child):
                return child
            ending = self.stop()
        raise Error(f"a worker process could not start: it {ending}")

    def _start(self) -> Child:
        try:
            self._child = _early.pop()
        except IndexError:
            self._child = Child(_ENTRY, {})
        self._child.send((self._device, self._threads, 0.5 / self._sharers, self._drafts_name))
        return self._child

    def _watch(self, child: Child, group: list[_Watched]) -> Iterator[tuple[Job, Answer]]:
        current = group[:1]
        paused = False
        try:
            while not all(each.is_answered for each in group):
                event, content = _next_event(child, current, paused)
                match event:
                    case "on":
                        current = [group[number] for number in content]
                    case "pause":
                        paused = content
                    case "notice":
                        self._notice(content)
                    case "written":
                        current[0].written = content
                    case "answer":
                        yield current.pop().answered(content)
                    case "last answer":
                        self.stop()
                        yield current.pop().answered(content)
                        return
        except (TimeoutError, Ended) as error:
            answer = {"cause": f"its worker process {self.stop()}", "retry": child.was_killed}
            if isinstance(error, TimeoutError):
                answer = {"cause": f"timed out after {group[0].job.timeout:g} s; a larger timeout gives it longer"}
            shutil.rmtree(Path(group[0].job.drafts, self._drafts_name), ignore_errors=True)
            for each in current:
                if each.written or not each.was_in_batch:
                    yield each.answered(answer)

    def cancel(self) -> None:
        """From any thread: end the jobs in hand, and take no other."""
        self._cancelled = True
        if child := self._child:
            child.kill()

    def stop(self) -> str:
        """End the process, and say how it ended."""
        child = self._child
        self._child = None
        return child.stop() if child else "was not running"


def _next_event(child: Child, current: list[_Watched], paused: bool) -> tuple[str, Any]:
    """Waits as long as the files that the worker is on have left, and counts the time against them."""
    left = min((each.job.timeout - each.on_clock for each in current if not paused), default=_PATIENCE)
    start = time.monotonic()
    try:
        return child.receive(left)
    finally:
        waited = time.monotonic() - start
        for each in current:
            each.on_clock += 0 if paused else waited
            each.seconds += waited / len(current)
            each.was_in_batch |= len(current) > 1


def _has_begun(child: Child) -> bool:
    with suppress(TimeoutError, Ended):
        while child.receive(_PATIENCE)[0] != "began":
            pass  # it may have gone on compiling after its last answer
        return True
    return False
