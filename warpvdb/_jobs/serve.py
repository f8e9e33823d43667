"""A worker process: jobs come as JSON lines on stdin, and answers leave on stdout. It ends when stdin closes."""

import json
import logging
import os
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.startup import start_warp_quietly

_IDLE_SECONDS = 60  # then it gives its memory back; it is started again if there is more work


def main() -> None:
    device_name, pool_share, drafts_name = sys.argv[1:4]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run ends its workers itself
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # out of memory, Linux ends a worker and not the run
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    warnings: list[str] = []

    def say(event: str, **content: object) -> None:
        print(json.dumps({"event": event, **content}), file=answers, flush=True)

    def listen() -> None:
        for line in open(0, "rb", closefd=False):
            jobs.put(Job(*json.loads(line)))
        os._exit(0)

    @contextmanager
    def off_the_clock() -> Iterator[None]:
        say("pause")
        try:
            yield
        finally:
            say("resume")

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg == loading.COMPILING:  # this is about the run and not one file
                say("notice", text=record.getMessage())
            else:
                warnings.append(record.getMessage().removeprefix("warpvdb: "))

    threading.Thread(target=listen, daemon=True).start()
    start_warp_quietly()
    # Only now: the listener must run while Warp loads, so that the worker ends as soon as the run does.
    import warp as wp

    from warpvdb._jobs.perform import perform
    from warpvdb._jobs.task import cause_of
    from warpvdb._runtime import loading
    from warpvdb._runtime.devices import choose_device
    from warpvdb._runtime.host_memory import MemoryLimitError

    try:
        device = choose_device(device_name or None)
    except Error as error:
        sys.exit(str(error))
    if device.is_cuda and device.is_mempool_enabled:
        wp.set_mempool_release_threshold(device, float(pool_share))  # else every file pays for its allocations anew
    logging.getLogger("warpvdb").addHandler(Forward())
    loading.around_loading = off_the_clock

    with suppress(queue.Empty):
        while job := jobs.get(timeout=_IDLE_SECONDS):
            say("began")
            warnings.clear()
            drafts = Path(job.drafts, drafts_name)
            try:
                answer: Answer = perform(job, drafts, device, warnings, lambda answer: say("written", answer=answer))
                healthy = True
            except Exception as error:
                answer = {"cause": cause_of(error)}
                answer["retry"] = isinstance(error, MemoryError | MemoryLimitError)
                healthy = isinstance(error, Error) and not answer["retry"]  # a CUDA error spoils the whole process
            shutil.rmtree(drafts, ignore_errors=True)
            say("answer", answer={**answer, "device": device.alias}, healthy=healthy)
    os._exit(0)
