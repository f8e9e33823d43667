"""The JSON Lines record of a folder run. Lines are appended as files finish, and tidied to one each at the end."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from warpvdb._errors import InputError
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import quoted

Record = dict[str, Any]

MANIFEST_NAME = "manifest.jsonl"
_LINE_START = b'{"input": '


class Manifest:
    """Memory holds only where each input's latest line starts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._starts: dict[str, int] = {}
        self._end = 0
        first = b""
        with suppress(FileNotFoundError), open(path, "rb") as file:
            for line in file:
                first = first or line.strip(b"\0\n")  # a power failure can leave zeros
                if not line.endswith(b"\n"):  # cut off by a crash or a full disk
                    break
                if (record := _parse(line)) is not None:
                    self._starts[record["input"]] = self._end
                self._end += len(line)
        is_cut_off = not self._end and _LINE_START.startswith(first[: len(_LINE_START)])
        if first and not self._starts and not is_cut_off:
            raise InputError(f"{quoted(path)} was not written by warpvdb; move it, or choose another output folder")
        self._file = open(path, "a+b", buffering=0)
        self._file.truncate(self._end)

    def names(self) -> list[str]:
        return sorted(self._starts)

    def get(self, name: str) -> Record | None:
        return _parse(self._line(name)) if name in self._starts else None

    def last_good(self, name: str) -> Record:
        """The line that made the input's output, also if a later try failed; empty if there is none."""
        line = self.get(name) or {}
        line = line.get("kept", line)
        return line if line.get("output") else {}

    def add(self, record: Record) -> None:
        rest = line = json.dumps(record).encode() + b"\n"
        while rest:
            rest = rest[self._file.write(rest) :]
        self._starts[record["input"]] = self._end
        self._end += len(line)

    def close(self, keep: Iterable[str]) -> None:
        """Leave the latest line of each of these inputs, and no other."""
        with whole_file(self.path) as tidy, self._file:
            tidy.writelines(self._line(name) for name in keep if name in self._starts)
            tidy.flush()
            os.fsync(tidy.fileno())

    def _line(self, name: str) -> bytes:
        self._file.seek(self._starts[name])
        line = b""
        while b"\n" not in line and (more := self._file.read(2048)):
            line += more
        return line[: line.find(b"\n") + 1]


def read_records(path: Path) -> Iterator[Record]:
    with open(path, "rb") as file:
        yield from filter(None, map(_parse, file))


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) and isinstance(record.get("input"), str) and "status" in record else None
