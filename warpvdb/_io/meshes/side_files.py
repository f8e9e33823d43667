"""The buffers, materials and textures that a model names, and the notes on what a reader left out."""

import os
from collections.abc import Callable
from pathlib import Path

from warpvdb._errors import Error, InputError
from warpvdb._io.meshes.materials import Texture, image_fault
from warpvdb._io.meshes.side_paths import Kind, SidePaths
from warpvdb._io.paths import read_bytes

Locate = Callable[[str, Kind, Path | None], Path | str]


class SideFiles:
    """Finds one model's side files. `notes` gathers those that were left out, and `read_mesh` passes them on.

    A job that needs only the shape passes `textures=False`. No image is looked for then, and readers may skip UVs.
    """

    def __init__(self, model: Path, asset_root: Path | None = None, *, textures: bool = True) -> None:
        self.model = Path(os.path.abspath(model))
        self.wants_textures = textures
        self.locate: Locate = SidePaths(model, asset_root).find
        self.notes: list[str] = []
        self.lost_channels: set[str] = set()  # of the file's materials: those that a `Material` has no place for
        self._images: dict[Path, Texture | None] = {}

    def find(self, name: str, kind: Kind, named_by: Path | None = None) -> Path | None:
        found = self.locate(name, kind, named_by)
        return found if isinstance(found, Path) else None

    def leave_out(self, kind: str, name: str, cause: str) -> None:
        if (note := f"The {kind} {name[-80:]!r} was left out: {cause}.") not in self.notes:
            self.notes.append(note)

    def texture(self, name: str, named_by: Path | None = None) -> Texture | None:
        """The image file of that name, read but not decoded; or None and a note. Set its mapping with `replace`."""
        if not self.wants_textures:
            return None
        if isinstance(path := self.locate(name, "texture", named_by), str):
            self.leave_out("texture", name, path)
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
    """Whether a note says that a texture or a material was lost."""
    return note.startswith(("The texture ", "The material ", "The image ", "The effect "))


def broken_reference(name: str, cause: str) -> InputError:
    """For a piece of the shape. Without it, the rest would pass for the whole."""
    return InputError(f"its reference to {name[-120:]!r} cannot be followed: {cause}")
