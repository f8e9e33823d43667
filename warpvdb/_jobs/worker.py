"""A worker process under watch. It has one file at a time, so a hang or a crash is that file's alone."""

import json
import os
import queue
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from warpvdb._errors import Error
from warpvdb._jobs.jobs import Answer, Job

_PATIENCE = 900.0  # seconds for starting or for compiling a module, neither of which counts against a file
_STARTS = 3
_SIGKILL = 9  # how Linux ends a process when memory runs out; Windows has no name for it


class Worker:
    """`device` may be empty for Warp's default. `sharers` is how many workers use that device."""

    def __init__(self, device: str, threads: int, sharers: int, notice: Callable[[str], object]) -> None:
        self._device, self._threads, self._sharers, self._notice = device, threads, sharers, notice
        self._process: subprocess.Popen[bytes] | None = None
        self._drafts_name = secrets.token_hex(8)
        self._cancelled = False

    def run(self, job: Job) -> Answer:
        for _ in range(_STARTS):  # an idle worker may have ended, through no fault of this job
            if self._process is None:
                self._start()
            assert self._process is not None and self._process.stdin is not None
            with suppress(OSError):
                self._process.stdin.write(json.dumps(job).encode() + b"\n")
                self._process.stdin.flush()
            if not self._cancelled and (self._next_event(_PATIENCE) or {}).get("event") == "began":
                return self._watch(job)
            ending = self.stop()
            if self._cancelled:
                break
        raise Error(f"a worker process could not start: it {ending}")

    def _watch(self, job: Job) -> Answer:
        left, paused, start, written = job.timeout, False, time.monotonic(), None
        while True:
            before = time.monotonic()
            event = self._next_event(_PATIENCE if paused else left)
            left -= 0 if paused else time.monotonic() - before
            if event is None or event["event"] == "ended":
                process, ending = self._process, self.stop()
                killed = process is not None and process.returncode == -_SIGKILL
                shutil.rmtree(Path(job.drafts, self._drafts_name), ignore_errors=True)
                late = {"cause": f"timed out after {job.timeout:g} s; a larger timeout gives it longer"}
                answer = late if event is None else {"cause": f"its worker process {ending}", "retry": killed}
                break
            if event["event"] == "answer":
                answer = event["answer"]
                if not event["healthy"]:
                    self.stop()
                break
            if event["event"] == "notice":
                self._notice(event["text"])
            elif event["event"] == "written":
                written = event["answer"]
            else:
                paused = event["event"] == "pause"
        if written is not None and "cause" in answer:
            answer = {**written, "thumbnails": []}
        return {**answer, "seconds": round(time.monotonic() - start, 6)}

    def _start(self) -> None:
        home = str(Path(__file__).parents[2])  # the worker imports this same copy of the package
        code = "import sys; sys.path[:] = sys.argv[4:]; from warpvdb._jobs.serve import main; main()"
        arguments = [self._device, str(0.5 / self._sharers), self._drafts_name, *filter(None, sys.path), home]
        environment = {**os.environ, "WARPVDB_THREADS": str(self._threads), "OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", code, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError as error:
            raise Error(f"a worker process could not start: {error.strerror}") from None
        self._events: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._last_words: deque[bytes] = deque(maxlen=2)
        _pump(self._process.stdout, self._events.put)
        self._complaints = _pump(self._process.stderr, self._last_words.append)

    def _next_event(self, seconds: float) -> dict[str, Any] | None:
        try:
            line = self._events.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX / 2))
        except queue.Empty:
            return None
        return json.loads(line) if line.endswith(b"\n") else {"event": "ended"}

    def cancel(self) -> None:
        """From any thread: end the job in hand, and take no other."""
        self._cancelled = True
        if process := self._process:
            process.kill()

    def stop(self) -> str:
        """End the process, and say how it ended."""
        process, self._process = self._process, None
        if process is None:
            return "was not running"
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.02)  # one that is ending by itself keeps its own status
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)  # one that is stuck on a dead disk cannot be waited for
        with suppress(OSError):
            assert process.stdin is not None
            process.stdin.close()
        self._complaints.join(1)
        status = process.returncode or 0
        if status < 0:
            name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
            return f"was killed by {name}" + ", most often for lack of memory" * (status == -_SIGKILL)
        words = b"".join(self._last_words).decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"ended with status {status}" + f": {words}" * bool(words)


def _pump(stream: IO[bytes] | None, take: Callable[[bytes], object]) -> threading.Thread:
    """Hand over each line, then an empty one."""

    def work() -> None:
        assert stream is not None
        with stream:
            for line in stream:
                take(line)
        take(b"")

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
