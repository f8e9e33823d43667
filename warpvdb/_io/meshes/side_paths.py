"""Where the names in a model lead.

A name means one file, and never another that is called the same. Textures and buffers are copied into outputs, so they
must really lie, with all links followed, below the model's folder, the folder of the USD layer that names them, or the
`asset_root` that the user gives.
"""

import filecmp
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Literal

from warpvdb._io.paths import stamp

Kind = Literal["buffer", "material file", "texture", "layer"]

_watched: ContextVar[dict[str, list[int] | None]] = ContextVar("side files")
_LONGEST_TAIL = 3  # parts of a path from the author's machine that may still be right
_CLOCK_TICK = 20_000_000  # nanoseconds within which a folder may change again and keep its time


@contextmanager
def watch_side_files() -> Iterator[dict[str, list[int] | None]]:
    """Fills with the `side_stamp` of each file that is looked for, by its name from the model's folder."""
    token = _watched.set({})
    try:
        yield _watched.get()
    finally:
        _watched.reset(token)


def side_stamp(path: Path) -> list[int] | None:
    """That of the file which the path names in any letter case; None if there is none."""
    found = _in_any_case(path)
    return stamp(found, with_change_time=True) if found else None


class SidePaths:
    def __init__(self, model: Path, asset_root: Path | None) -> None:
        self._folder = Path(os.path.realpath(model.parent))
        # A download cache links each file into one store, so the folder that a linked model lies in counts too.
        self._roots = {self._folder, Path(os.path.realpath(model)).parent}
        self._roots |= {Path(os.path.realpath(asset_root))} if asset_root else set()
        self._layers: set[Path] = set()
        self._guessed: dict[Path, str] = {}

    def find(self, name: str, kind: Kind, named_by: Path | None) -> Path | str:
        """The file that a name stands for, or why there is none. It starts from `named_by`, else from the model."""
        if "\0" in name:
            return "it is missing"
        name = name.replace("\\", "/")
        start = Path(os.path.realpath(named_by.parent)) if named_by else self._folder
        named = self._file_at(start / name)
        if named and kind == "layer":  # it is part of the model, and is refused unless it is USD
            self._layers.add(named)
            return named
        roots = self._roots | {start} if named_by in self._layers else self._roots
        if named and _is_inside(named, roots):
            return named
        for place in self._other_places(name, kind, start):
            if (found := self._file_at(place)) and _is_inside(found, roots) and self._may_stand_for(found, name, named):
                return found
        if named:
            return "it is outside the model's folder; give `asset_root` (--asset-root) a folder that holds both"
        return "it is missing"

    def _other_places(self, name: str, kind: Kind, start: Path) -> list[Path]:
        """A path on the author's machine says little about this one, and a bare name says nothing of its folder."""
        parts = name.split("/")
        is_foreign = bool(PureWindowsPath(name).anchor) or "://" in name
        places = []
        if is_foreign and kind in ("texture", "material file"):
            places += [start.joinpath(*parts[-count:]) for count in range(min(len(parts) - 1, _LONGEST_TAIL), 0, -1)]
        if kind == "texture" and (is_foreign or len(parts) == 1):
            places.append(start / "textures" / parts[-1])
            if start.name.lower() == "source":  # as Sketchfab lays out a download
                places.append(start.parent / "textures" / parts[-1])
        return places

    def _may_stand_for(self, found: Path, name: str, named: Path | None) -> bool:
        if named:
            with suppress(OSError):
                return filecmp.cmp(found, named, shallow=False)
            return False
        # Two paths that end alike are two files, and only one of them can be this one.
        return "/" not in name or self._guessed.setdefault(found, name.lower()) == name.lower()

    def _file_at(self, path: Path) -> Path | None:
        path = Path(os.path.normpath(path))
        with suppress(ValueError):  # on another drive
            _watched.get({}).setdefault(Path(os.path.relpath(path, self._folder)).as_posix(), side_stamp(path))
        found = _in_any_case(path)
        return found if found and os.path.isfile(found) else None


def _is_inside(path: Path, roots: set[Path]) -> bool:
    return not roots.isdisjoint(Path(os.path.realpath(path)).parents)


def _in_any_case(path: Path) -> Path | None:
    """The path as it is spelled on disk. Models made on Windows get the case of their own files wrong."""
    if os.path.lexists(path):
        return path
    with suppress(OSError, ValueError, RecursionError):
        if path.parent != path and (folder := _in_any_case(path.parent)):
            status = folder.stat()
            has_settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK
            names = _listing(folder, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, has_settled))
            return folder / name if (name := names.get(path.name.lower())) else None
    return None


@lru_cache(maxsize=64)
def _listing(folder: Path, state: tuple[int, ...]) -> dict[str, str]:
    """Names by their lower case. It is kept while the folder's `state` lasts, or a run would list it for each model."""
    return {name.lower(): name for name in sorted(os.listdir(folder), reverse=True)}
