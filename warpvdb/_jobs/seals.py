"""Telling whether a file is still the one that a run read or wrote."""

import hashlib
from pathlib import Path

import numpy as np

from warpvdb._io.paths import stamp

Seal = list[int | str]
"""A file's size, modification time, change time and digest. While the times hold, its content need not be read."""

_PIECE = 2**22


def digest_of(path: Path) -> str | None:
    """None if it is no file that can be read."""
    try:
        if not path.is_file():
            return None
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return None


def seal_of(path: Path, digest: str | None = None) -> Seal | None:
    """`digest` is the file's, if that is known already."""
    times = stamp(path, with_change_time=True)
    digest = digest or digest_of(path)
    return [*times, digest] if times and digest else None


def renewed(path: Path, seal: Seal) -> Seal | None:
    """The file's seal as it is now, if its content is still the sealed one."""
    times = stamp(path, with_change_time=True)
    if times is None or times[0] != seal[0]:
        return None
    return [*times, seal[3]] if times == seal[:3] or digest_of(path) == seal[3] else None


def is_remnant(path: Path, whole: Path | None = None) -> bool:
    """Whether a file holds nothing but what the whole one does, as after a crash: cut short, or zeros in places.

    With no whole file to go by, only zeros count.
    """
    if not path.is_file() or (whole and path.stat().st_size > whole.stat().st_size):
        return False
    with open(path, "rb") as file, open(whole or path, "rb") as other:
        while len(piece := np.frombuffer(file.read(_PIECE), np.uint8)):
            wanted = np.frombuffer(other.read(len(piece)), np.uint8) if whole else 0
            if ((piece != 0) & (piece != wanted)).any():
                return False
    return True
