"""Inside a worker process: it takes groups of jobs, and sends events about each."""

import importlib
import logging
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from warpvdb._errors import Error
from warpvdb._io.child_process import Channel
from warpvdb._jobs.startup import importing, start_warp_quietly

if TYPE_CHECKING:
    from warpvdb._jobs.shift import Shift

_IDLE_SECONDS = 60  # then it gives its memory back; it is started again if there is more work


def main(run: Channel) -> None:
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
                shift.warnings.append(record.getMessage().removeprefix("warpvdb: "))

    start_warp_quietly()
    # Only now, since Warp must be started before anything else imports it.
    import warp as wp

    from warpvdb._runtime import loading
    from warpvdb._runtime.devices import choose_device

    # The driver takes a second or more to make a context, which the rest of the imports need not wait for.
    with importing(), ThreadPoolExecutor(1) as importer:
        imported = importer.submit(importlib.import_module, "warpvdb._jobs.shift")
        device_name, threads, pool_share, drafts_name = run.receive()
        os.environ["WARPVDB_THREADS"] = str(threads)
        try:
            device = choose_device(device_name or None)
        except Error as error:
            sys.exit(str(error))
        if device.is_cuda and device.is_mempool_enabled:
            wp.set_mempool_release_threshold(device, pool_share)  # else every file pays for its allocations anew
        wp.synchronize_device(device)
    shift: Shift = imported.result().Shift(device, drafts_name, say)
    logging.getLogger("warpvdb").addHandler(Forward())
    loading.around_loading = off_the_clock

    with suppress(TimeoutError):
        while True:
            group = run.receive(_IDLE_SECONDS)
            say("began")
            if group:
                shift.work_through(group)
