"""The material and texture files that are written beside a model."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from warpvdb._io.atomic import whole_file
from warpvdb._io.meshes.materials import Texture

COMPANION_NAME = re.compile(r"[\w-]*-[0-9a-f]{12}\.\w+")


class Companions:
    """Files named after the model and their own content, so that one never takes the place of another."""

    def __init__(self, model: Path) -> None:
        self.model = model
        self._created: list[Path] = []
        self._images: dict[int, tuple[Texture, str]] = {}  # the texture is kept so that its source's id stays its own

    def add(self, content: bytes, extension: str) -> str:
        """Write a file, and give its name, which has no blanks or quotes."""
        stem = re.sub(r"[^\w-]", "_", self.model.stem[:40])
        path = self.model.with_name(f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}{extension}")
        is_new = not path.exists()
        if is_new or not path.is_file() or path.read_bytes() != content:  # one that differs from its name is damaged
            with whole_file(path) as file:
                file.write(content)
            self._created += [path] * is_new
        return path.name

    def add_image(self, texture: Texture) -> str:
        if id(texture.source) not in self._images:
            content, kind = texture.encoded()
            self._images[id(texture.source)] = texture, self.add(content, ".jpg" if kind == "jpeg" else ".png")
        return self._images[id(texture.source)][1]

    def discard(self) -> None:
        """Remove what was written, because the model was not."""
        for path in self._created:
            with suppress(OSError):
                path.unlink()


@contextmanager
def with_companions(path: Path) -> Iterator[tuple[BinaryIO, Companions]]:
    """A model that takes its name only once it and its companions are whole. If it fails, they are removed."""
    companions = Companions(path)
    try:
        with whole_file(path) as file:
            yield file, companions
    except BaseException:
        companions.discard()
        raise
