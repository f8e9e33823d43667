"""The buffers, materials and textures that a model names.

A model may make us read only in or below its own folder, or below the `asset_root` that the user gives.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._io.meshes.materials import Texture, image_fault
from warpvdb._io.paths import read_bytes, stamp

_watched: ContextVar[dict[str, list[int] | None]] = ContextVar("side files")
_LONGEST_TAIL = 3  # parts of a path from the author's machine that may still be right


@contextmanager
def watch_side_files() -> Iterator[dict[str, list[int] | None]]:
    """Fills with the stamp of each file that is looked for, found or not, by its name from the model's folder."""
    token = _watched.set({})
    try:
        yield _watched.get()
    finally:
        _watched.reset(token)


class SideFiles:
    """Finds one model's side files. `notes` gathers those that were left out, and `read_mesh` passes them on.

    A job that needs only the shape passes `textures=False`. No image is looked for then, and readers may skip UVs.
    """

    def __init__(self, model: Path, asset_root: Path | None = None, *, textures: bool = True) -> None:
        self.model, self.wants_textures = Path(os.path.abspath(model)), textures
        self.notes: list[str] = []
        self._roots = [self.model.parent, *([Path(os.path.abspath(asset_root))] if asset_root else [])]
        self._images: dict[Path, Texture | None] = {}

    def allowed(self, name: str, named_by: Path | None = None) -> Path | None:
        """Where a name leads from the file that names it, by default the model; None if we may not read there."""
        path = Path(os.path.normpath((named_by or self.model).parent / name.replace("\\", "/")))
        if "\0" in name or not any(path.is_relative_to(root) for root in self._roots):
            return None
        _watched.get({}).setdefault(Path(os.path.relpath(path, self.model.parent)).as_posix(), stamp(path))
        return path

    def find(self, name: str, named_by: Path | None = None) -> Path | None:
        """The file that a name stands for, also if it is a path on the author's machine or differs in case."""
        parts = name.replace("\\", "/").split("/")
        tails = ["/".join(parts[-count:]).lstrip("/") for count in range(min(len(parts), _LONGEST_TAIL), 0, -1)]
        usual = [f"{folder}/{parts[-1]}" for folder in ("textures", "../textures", *self._roots[1:])]
        for each, base in [(name, named_by), (name, None), *((each, None) for each in tails + usual)]:
            if (path := self.allowed(each, base)) and (path := _in_any_case(path)) and os.path.isfile(path):
                return self.allowed(str(path))
        return None

    def why_missing(self, name: str, named_by: Path | None = None) -> str:
        if self.allowed(name, named_by):
            return "it is missing"
        return "it is outside the model's folder; give `asset_root` (--asset-root) a folder that holds both"

    def leave_out(self, kind: str, name: str, cause: str) -> None:
        if (note := f"The {kind} {name[-80:]!r} was left out: {cause}.") not in self.notes:
            self.notes.append(note)

    def texture(self, name: str, named_by: Path | None = None) -> Texture | None:
        """The image file of that name, read but not decoded; or None and a note. Set its mapping with `replace`."""
        if not self.wants_textures:
            return None
        if (path := self.find(name, named_by)) is None:
            self.leave_out("texture", name, self.why_missing(name, named_by))
            return None
        if path not in self._images:
            try:
                self._images[path] = self.embedded_texture(path.name, read_bytes(path))
            except Error as error:
                self._images[path] = None
                self.leave_out("texture", name, str(error).partition("': ")[2] or str(error))
        return self._images[path]

    def embedded_texture(self, name: str, content: bytes) -> Texture | None:
        """The same for an image inside the model."""
        if not self.wants_textures:
            return None
        if fault := image_fault(content):
            self.leave_out("texture", name, fault)
            return None
        return Texture(content, name)


def is_about_side_file(note: str) -> bool:
    return note.startswith(("The texture ", "The material "))


def _in_any_case(path: Path) -> Path | None:
    """The path as it is spelled on disk. Models made on Windows get the case of their own files wrong."""
    if os.path.lexists(path):
        return path
    with suppress(OSError):
        if path.parent != path and (folder := _in_any_case(path.parent)):
            return next(
                (folder / name for name in sorted(os.listdir(folder)) if name.lower() == path.name.lower()), None
            )
    return None
