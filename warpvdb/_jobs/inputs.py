"""Finding a folder's inputs, and naming their outputs."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from warpvdb._errors import InputError
from warpvdb._extensions import extension_of, listed

STATE_FOLDER = ".warpvdb"
_NOT_DATA = (STATE_FOLDER, ".git")


@dataclass
class Inputs:
    names: list[str] = field(default_factory=list)
    """Paths below the folder, with forward slashes."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders that could not be listed, and why."""
    ignored: Counter[str] = field(default_factory=Counter)
    """How many other files there are of each extension."""


def find_inputs(folder: Path, extensions: tuple[str, ...], exclude: Path | None = None) -> Inputs:
    """Links are followed, except those that lead back to a folder above them. No input at all is an InputError."""
    found, excluded = Inputs(), exclude and os.path.realpath(exclude)
    waiting: list[tuple[str, tuple[str, ...]]] = [("", ())]
    while waiting:
        prefix, above = waiting.pop()
        real = os.path.realpath(folder / prefix)
        if real == excluded or real in above:
            continue
        try:
            with os.scandir(real) as listing:
                for entry in listing:
                    extension = extension_of(entry.name)
                    if _is_folder(entry):
                        if entry.name not in _NOT_DATA:
                            waiting.append((f"{prefix}{entry.name}/", (*above, real)))
                    elif extension in extensions and not entry.name.startswith("._"):  # macOS metadata
                        found.names.append(prefix + entry.name)
                    else:
                        found.ignored[extension] += 1
        except OSError as error:
            found.unreadable[prefix or "."] = f"cannot list the folder: {error.strerror}"
    if not found.names and not found.unreadable:
        raise InputError(f"{str(folder)!r} holds no file that ends in {listed(extensions)}")
    found.names.sort()
    return found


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
