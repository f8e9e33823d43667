"""The `warpvdb` command. Warp is imported only once the call has been parsed, so `--help` is quick."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from warpvdb._cli.parser import build_parser
from warpvdb._cli.terminal import Terminal
from warpvdb._jobs.commands import COMMANDS


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 done, 1 some input failed, 2 wrong call, 130 interrupted."""
    call = build_parser().parse_args(arguments)
    terminal = Terminal(call.json, call.quiet)
    if arguments is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind as for Ctrl-C, which removes drafts
    try:
        from warpvdb._jobs.startup import importing, start_warp_quietly

        with _workers_for(call):
            start_warp_quietly()
            with importing():
                from warpvdb._cli.actions import act

            status = act(call, terminal)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        terminal.complain("interrupted; finished files are whole, and a rerun does the rest")
        return 130
    except BrokenPipeError:  # the reader of our output has left
        with suppress(OSError):
            sys.stdout.close()
        return 1
    finally:
        terminal.close()


def _workers_for(call: argparse.Namespace) -> AbstractContextManager[None]:
    if call.command not in COMMANDS or not os.path.isdir(call.source) or "ray" in call:
        return nullcontext()
    from warpvdb._jobs.worker import early_workers

    return early_workers(vars(call).get("workers"))
