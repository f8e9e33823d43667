"""A worker process under watch. It has one file at a time, so a hang or a crash is that file's alone."""

import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._io.child_process import Child, Ended
from warpvdb._jobs.jobs import Answer, Job

_PATIENCE = 900.0  # seconds for starting or for compiling a module, neither of which counts against a file
_STARTS = 3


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

    def run(self, job: Job) -> Answer:
        for _ in range(_STARTS):  # an idle worker may have ended, through no fault of this job
            child = self._child or self._start()
            child.send(job)
            if not self._cancelled and _has_begun(child):
                return self._watch(child, job)
            ending = self.stop()
            if self._cancelled:
                break
        raise Error(f"a worker process could not start: it {ending}")

    def _start(self) -> Child:
        self._child = Child("warpvdb._jobs.serve:main", {"WARPVDB_THREADS": str(self._threads)})
        self._child.send((self._device, 0.5 / self._sharers, self._drafts_name))
        return self._child

    def _watch(self, child: Child, job: Job) -> Answer:
        start = time.monotonic()
        written: Answer = {}
        try:
            answer = self._await_answer(child, job.timeout, written)
        except (TimeoutError, Ended) as error:
            answer = {"cause": f"its worker process {self.stop()}", "retry": child.was_killed}
            if isinstance(error, TimeoutError):
                answer = {"cause": f"timed out after {job.timeout:g} s; a larger timeout gives it longer"}
            shutil.rmtree(Path(job.drafts, self._drafts_name), ignore_errors=True)
        if written and "cause" in answer:
            answer = {**written, "thumbnails": []}
        return {**answer, "seconds": round(time.monotonic() - start, 6)}

    def _await_answer(self, child: Child, seconds_left: float, written: Answer) -> Answer:
        """`written` gets the answer that holds once the output is in place."""
        paused = False
        while True:
            before = time.monotonic()
            event, content = child.receive(_PATIENCE if paused else seconds_left)
            seconds_left -= 0 if paused else time.monotonic() - before
            match event:
                case "answer":
                    return content
                case "last answer":
                    self.stop()
                    return content
                case "notice":
                    self._notice(content)
                case "written":
                    written.update(content)
                case "pause":
                    paused = content

    def cancel(self) -> None:
        """From any thread: end the job in hand, and take no other."""
        self._cancelled = True
        if child := self._child:
            child.kill()

    def stop(self) -> str:
        """End the process, and say how it ended."""
        child, self._child = self._child, None
        return child.stop() if child else "was not running"


def _has_begun(child: Child) -> bool:
    with suppress(TimeoutError, Ended):
        return child.receive(_PATIENCE)[0] == "began"
    return False
