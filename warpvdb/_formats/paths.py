"""Users' paths: checked, quoted for messages, and read within the size limit."""

import os
import stat
from pathlib import Path
from typing import Any

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_FILE_BYTES
from warpvdb._runtime.memory import require_host_memory


def as_path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"a path must be a string or a Path, not {type(value).__name__}")
    name = os.fsdecode(value)
    if "\0" in name:
        raise InputError(f"the path {name!r} holds a null character")
    return Path(os.path.expanduser(name))


def quoted(path: Path) -> str:
    """The path on one line, whatever it holds."""
    return repr(str(path))


def read_bytes(path: Path) -> bytes:
    """All of a regular file that is not empty."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"cannot read {quoted(path)}: it is a folder or a device, not a file")
        if status.st_size == 0:
            raise InputError(f"cannot read {quoted(path)}: the file is empty")
        if status.st_size > MAX_FILE_BYTES:
            raise LimitError(
                f"{quoted(path)} has {status.st_size / 2**30:,.1f} GiB and the limit is "
                f"{MAX_FILE_BYTES / 2**30:,.0f} GiB; split or simplify it"
            )
        require_host_memory(3 * status.st_size, f"reading {quoted(path)}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {quoted(path)}: {(error.strerror or str(error)).lower()}") from None
