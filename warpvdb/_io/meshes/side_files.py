"""The buffers, materials and textures that a model names. A model may only make us read in or below its folder."""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.paths import quoted, read_bytes, stamp

_log = logging.getLogger("warpvdb")
_watched: ContextVar[dict[str, list[int] | None]] = ContextVar("side files")


@contextmanager
def watch_side_files() -> Iterator[dict[str, list[int] | None]]:
    """Fills with the stamp of each file that is looked for, found or not, by its name from the model's folder."""
    token = _watched.set({})
    try:
        yield _watched.get()
    finally:
        _watched.reset(token)


def side_path(model: Path, name: str) -> Path | None:
    """Where a name leads from the model's folder, or None if that is outside it."""
    relative = Path(os.path.normpath(name.replace("\\", "/")))
    if relative.anchor or ".." in relative.parts or "\0" in name:
        return None
    path = model.parent / relative
    _watched.get({}).setdefault(relative.as_posix(), stamp(path))
    return path


def find_side_file(model: Path, name: str, within: str = ".") -> Path | None:
    """`within` is the subfolder of the file that names it. Paths from the author's machine go by their last part."""
    name = name.replace("\\", "/").lstrip("/")
    paths = (side_path(model, each) for each in (f"{within}/{name}", name, name.rpartition("/")[2]))
    return next((path for path in paths if path is not None and os.path.isfile(path)), None)


def read_texture(model: Path, name: str, within: str = ".") -> np.ndarray | None:
    """The image of that name, as `decode_texture` gives it."""
    path = find_side_file(model, name, within)
    if path is None:
        warn_left_out(model, f"the texture {name[:80]!r} is not in or below the model's folder")
        return None
    try:
        return decode_texture(model, name, read_bytes(path))
    except InputError as error:
        warn_left_out(model, str(error))
        return None


def decode_texture(model: Path, name: str, content: bytes) -> np.ndarray | None:
    """(H, W, 4) uint8 with the top row first, or None after a warning."""
    from PIL import Image

    try:
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        warn_left_out(model, f"the texture {name[:80]!r} is damaged, too large or of an unknown format")
        return None


def warn_left_out(model: Path, cause: str) -> None:
    _log.warning("warpvdb: %s lacks some of its colours: %s", quoted(Path(model.name)), cause)
