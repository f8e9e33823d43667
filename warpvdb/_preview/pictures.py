"""What every preview shares: checked options, contact sheets and PNG files."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from warpvdb._errors import InputError, LimitError
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import as_path, quoted
from warpvdb._limits import MAX_PICTURE_SIZE
from warpvdb._runtime.intake import whole_number

SURFACE_COLOR = "#a4c2e6"
_MOST_TILES = 16


@dataclass(frozen=True)
class Canvas:
    """Where a picture goes. It is checked before anything is drawn."""

    path: Path | None
    size: int
    background: tuple[int, ...] | None

    @classmethod
    def checked(cls, path: Any, size: Any, background: Any) -> "Canvas":
        size = whole_number(size, "size", 8)
        if size > MAX_PICTURE_SIZE:
            raise LimitError(f"a picture of size {size:,} is past the limit of {MAX_PICTURE_SIZE:,} pixels a side")
        path = None if path is None else as_path(path)
        if path is not None and path.suffix.lower() != ".png":
            raise InputError(f"{quoted(path)} does not end in .png, and a preview is a PNG file")
        return cls(path, size, None if background is None else rgb(background, "background"))

    def finish(self, count: int, draw: Callable[[int, int], Image.Image]) -> Image.Image:
        """Lay out the RGBA tiles `draw(index, size)` of up to 16 of `count` things, and write the file."""
        count = min(count, _MOST_TILES)
        columns = max(math.ceil(math.sqrt(count)), 1)
        tile = self.size // columns
        picture = Image.new("RGBA", (self.size, self.size))
        for index in range(count):
            picture.paste(draw(index, tile), (index % columns * tile, index // columns * tile))
        if self.background is not None:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, self.background), picture).convert("RGB")
        if self.path is not None:
            with whole_file(self.path) as file:
                picture.save(file, "PNG")
        return picture


def rgb(color: Any, name: str) -> tuple[int, ...]:
    try:
        return ImageColor.getrgb(color)[:3]
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{name} must be a colour's name or like '#8fb4dc', not {color!r}") from None


def finite_array(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite numbers of shape {shape}, not {' '.join(repr(value).split())}")
    return array
