"""Results go to stdout. Failures, notices and the progress bar go to stderr."""

import io
import json
import logging
import sys
from typing import Any


class Terminal(logging.Handler):
    def __init__(self, as_json: bool, quiet: bool) -> None:
        super().__init__()
        self.as_json, self._quiet = as_json, quiet
        self._bar: Any = None
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        logging.getLogger("warpvdb").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if not self._quiet:
            self.complain(record.getMessage().removeprefix("warpvdb: "))

    def result(self, facts: dict[str, Any], lines: list[str], *, wanted: bool = False) -> None:
        """`wanted` results are the point of their command, so --quiet leaves them in."""
        self._end_bar()
        if self.as_json:
            print(json.dumps(facts))
        elif lines and (wanted or not self._quiet):
            print("\n  ".join(map(printable, lines)))

    def complain(self, message: str) -> None:
        (self._bar.write if self._bar is not None else print)(f"warpvdb: {printable(message)}", file=sys.stderr)

    def progress(self, finished: int, total: int, stage: str | None = None) -> None:
        if self._bar is None:
            if self._quiet or not sys.stderr.isatty():
                return
            from tqdm import tqdm

            layout = "{desc:8} {bar} {elapsed}" if stage else None
            self._bar = tqdm(total=total, unit="file", leave=False, dynamic_ncols=True, bar_format=layout)
        self._bar.update(finished - self._bar.n)
        if stage:
            self._bar.set_description_str(stage)

    def _end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def close(self) -> None:
        self._end_bar()
        logging.getLogger("warpvdb").removeHandler(self)
        super().close()


def printable(text: str) -> str:
    """On one line, with no control character that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
