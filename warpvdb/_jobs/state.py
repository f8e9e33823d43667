"""The folder `.warpvdb` in OUT: the lock, drafts, thumbnails, and a receipt for each output that was ever written."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._io.paths import quoted
from warpvdb._jobs.manifest import Record, read_records

STATE_FOLDER = ".warpvdb"


class State:
    def __init__(self, target: Path) -> None:
        self.folder = target / STATE_FOLDER
        self.drafts = self.folder / "drafts"
        self.code = self.folder / "code"
        self.outdated = self.folder / "outdated"
        self._lock = self.folder / "lock"

    def first_used(self) -> int | None:
        """When the first run into OUT began, in nanoseconds; None if there was none."""
        return self._lock.stat().st_mtime_ns if self._lock.exists() else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when this process ends, however it ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self._lock, "ab") as lock:
            if sys.platform != "win32":
                import fcntl

                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    place = quoted(self.folder.parent)
                    raise Error(f"another run is writing to {place}; wait for it, or choose another folder") from None
                except OSError:
                    pass  # a file system without locks
            yield

    def thumbnails(self, input_name: str) -> Path:
        """The path of an input's pictures, without its ending."""
        return self._entry("thumbnails", input_name)

    def receipt(self, output_name: str) -> Path:
        """It outlives the output's line in the manifest, and is there even if the run dies before that line."""
        return self._entry("receipts", output_name)

    def receipts(self, output_name: str) -> list[Record]:
        with suppress(OSError):
            return list(read_records(self.receipt(output_name)))
        return []

    def _entry(self, kind: str, name: str) -> Path:
        digest = hashlib.sha256(os.fsencode(name)).hexdigest()
        return self.folder / kind / digest[:2] / digest[2:24]


def add_receipt(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a", encoding="ascii") as file:
        file.write(f"\n{json.dumps(record)}")  # the line before may have been cut off
