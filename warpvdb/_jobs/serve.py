"""Inside a worker process: it takes jobs, and sends events about each."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._io.child_process import Channel
from warpvdb._jobs.jobs import Answer
from warpvdb._jobs.startup import start_warp_quietly

_IDLE_SECONDS = 60  # then it gives its memory back; it is started again if there is more work


def main(run: Channel) -> None:
    device_name, pool_share, drafts_name = run.receive()
    warnings: list[str] = []

    def say(event: str, content: object = None) -> None:
        run.send((event, content))

    @contextmanager
    def off_the_clock() -> Iterator[None]:
        say("pause", True)
        try:
            yield
        finally:
            say("pause", False)

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg == loading.COMPILING:  # this is about the run and not one file
                say("notice", record.getMessage())
            else:
                warnings.append(record.getMessage().removeprefix("warpvdb: "))

    start_warp_quietly()
    # Only now, since Warp must be started before anything else imports it.
    import warp as wp

    from warpvdb._jobs.perform import UnreadableInput, perform
    from warpvdb._jobs.task import cause_of
    from warpvdb._runtime import loading
    from warpvdb._runtime.devices import choose_device
    from warpvdb._runtime.host_memory import MemoryLimitError

    try:
        device = choose_device(device_name or None)
    except Error as error:
        sys.exit(str(error))
    if device.is_cuda and device.is_mempool_enabled:
        wp.set_mempool_release_threshold(device, pool_share)  # else every file pays for its allocations anew
    logging.getLogger("warpvdb").addHandler(Forward())
    loading.around_loading = off_the_clock

    with suppress(TimeoutError):
        while job := run.receive(_IDLE_SECONDS):
            say("began")
            warnings.clear()
            drafts = Path(job.drafts, drafts_name)
            try:
                answer: Answer = perform(job, drafts, device, warnings, lambda answer: say("written", answer))
                healthy = True
            except Exception as error:
                answer = {"cause": cause_of(error), "unreadable": isinstance(error, UnreadableInput)}
                answer["retry"] = isinstance(error, MemoryError | MemoryLimitError)
                healthy = isinstance(error, Error) and not answer["retry"]  # a CUDA error spoils the whole process
            shutil.rmtree(drafts, ignore_errors=True)
            say("answer" if healthy else "last answer", {**answer, "device": device.alias})
