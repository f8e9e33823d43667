"""Finding a folder's inputs, and naming their outputs."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from warpvdb._errors import InputError
from warpvdb._extensions import extension_of, listed
from warpvdb._io.meshes.companions import COMPANION_NAME
from warpvdb._io.paths import identity
from warpvdb._io.points.tables import holds_a_table
from warpvdb._jobs.manifest import MANIFEST_NAME, read_records
from warpvdb._jobs.state import STATE_FOLDER, State

_ANY_TEXT = (".txt", ".csv", ".tsv", ".asc")  # points, or else notes and lists
_START_BYTES = 2**15
_NOT_DATA = (STATE_FOLDER, ".git")


@dataclass
class Inputs:
    folder: Path
    names: list[str] = field(default_factory=list)
    """Paths below the folder, with forward slashes."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, and why."""
    ignored: Counter[str] = field(default_factory=Counter)
    """How many other files there are of each extension."""

    @cached_property
    def identities(self) -> set[tuple[int, int] | None]:
        return {identity(self.folder / name) for name in self.names} - {None}


class _EarlierOutputs:
    """What runs wrote into a folder. Other files there are the user's, as after a run into a folder of originals."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._prefix = prefix
        self._state = State(folder)
        self._listed = set[str]()
        with suppress(OSError):
            self._listed = {line.get("kept", line).get("output") for line in read_records(folder / MANIFEST_NAME)}

    def __contains__(self, input_name: str) -> bool:
        name = input_name.removeprefix(self._prefix)
        is_companion = bool(self._listed) and COMPANION_NAME.fullmatch(name.rpartition("/")[2])
        return name in self._listed or bool(is_companion) or self._state.receipt(name).exists()


def find_inputs(folder: Path, extensions: tuple[str, ...], exclude: Path | None = None) -> Inputs:
    """Links are followed, except those that lead back to a folder above them. No input at all is an InputError."""
    found, excluded = Inputs(folder), exclude and os.path.realpath(exclude)
    waiting: list[tuple[str, tuple[str, ...], tuple[_EarlierOutputs, ...]]] = [("", (), ())]
    while waiting:
        prefix, above, earlier = waiting.pop()
        real = os.path.realpath(folder / prefix)
        if real == excluded or real in above:
            continue
        try:
            with os.scandir(real) as listing:
                entries = list(listing)
            if prefix and any(entry.name in (MANIFEST_NAME, STATE_FOLDER) for entry in entries):
                earlier += (_EarlierOutputs(Path(real), prefix),)
            for entry in entries:
                name = prefix + entry.name
                if _is_folder(entry):
                    if entry.name not in _NOT_DATA:
                        waiting.append((f"{name}/", (*above, real), earlier))
                elif any(name in outputs for outputs in earlier):
                    continue
                elif _is_input(entry, extensions):
                    found.names.append(name)
                else:
                    found.ignored[extension_of(entry.name)] += 1
        except OSError as error:
            found.unreadable[prefix or "."] = f"cannot list the folder: {error.strerror}"
    if not found.names and not found.unreadable:
        raise InputError(f"{str(folder)!r} holds no file that ends in {listed(extensions)}")
    found.names.sort()
    return found


def _is_input(entry: os.DirEntry, extensions: tuple[str, ...]) -> bool:
    extension = extension_of(entry.name)
    if extension not in extensions or entry.name.startswith("._"):  # macOS metadata
        return False
    with suppress(OSError):  # one that cannot be read fails later, with its cause
        if extension in _ANY_TEXT and entry.is_file():
            with open(entry, "rb") as file:
                return holds_a_table(file.read(_START_BYTES))
    return True


def _is_folder(entry: os.DirEntry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def output_name(name: str, extension: str, input_extensions: tuple[str, ...]) -> str:
    """`a.obj` becomes `a.obj.ply` and `a.ply` stays. No two inputs share an output, whatever is added later."""
    path = PurePosixPath(name)
    could_be_taken = extension_of(path.stem) in input_extensions
    return name if path.suffix == extension and not could_be_taken else name + extension
