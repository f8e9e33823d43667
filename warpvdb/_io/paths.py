"""Users' paths: checked, quoted for messages, and read within the size limit."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._limits import MAX_FILE_BYTES
from warpvdb._runtime.host_memory import require_host_memory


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


def stamp(path: Path, *, with_change_time: bool = False) -> list[int] | None:
    """Size and modification time, or None where there is no file. The change time is one that no program can set."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns] + [status.st_ctime_ns] * with_change_time


def identity(path: Path) -> tuple[int, int] | None:
    """What all the names of one file share, through links, mounts and letter case; None where there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Our errors in this block name the file."""
    try:
        yield
    except Error as error:
        raise type(error)(f"cannot read {quoted(path)}: {error}") from None


def read_bytes(path: Path) -> bytes:
    """All of a regular file that is not empty, nor a stand-in for one."""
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
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {quoted(path)}: {(error.strerror or str(error)).lower()}") from None
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"cannot read {quoted(path)}: it is a Git LFS pointer, not the file; run `git lfs pull`")
    return content


def cut_short(detail: str) -> InputError:
    return InputError(f"the file is cut short (truncated): {detail}")
