"""Colours as (..., 4) floats in [0, 1], and attribute names as files can hold them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

# Vertex properties that are the shape, the colour or the place in a texture.
NOT_ATTRIBUTES = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha", "s", "t", "u", "v", "color"}


def to_linear(colors: np.ndarray) -> np.ndarray:
    rgb = colors[..., :3]
    return np.concatenate([np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4), colors[..., 3:]], -1)


def to_srgb(colors: np.ndarray) -> np.ndarray:
    rgb = colors[..., :3]
    return np.concatenate(
        [np.where(rgb < 0.0031308, rgb * 12.92, 1.055 * rgb ** (1 / 2.4) - 0.055), colors[..., 3:]], -1
    )


def with_alpha(colors: Any) -> np.ndarray:
    """(..., 4) floats from three or four channels of floats or integers."""
    colors = np.asarray(colors)
    colors = np.clip(colors / (1 if colors.dtype.kind in "bf" else 65535 if colors.dtype == np.uint16 else 255), 0, 1)
    return np.concatenate([colors, np.ones_like(colors[..., :1])], -1)[..., :4]


def from_floats(numbers: np.ndarray) -> np.ndarray:
    """The same from floats that may stand for bytes, as in text: whole numbers that go past 1 count to 255."""
    numbers = np.nan_to_num(numbers)
    return with_alpha(numbers / (255 if (numbers > 1).any() and not (numbers % 1).any() else 1))


def plain_names(attributes: Iterable[tuple[str, np.ndarray]], taken: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """Each name as one word of ASCII, so that it cannot break a header or hide another."""
    named: dict[str, np.ndarray] = {}
    for name, values in attributes:
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        while word.lower() in (*taken, *map(str.lower, named)):
            word += "_"
        named[word] = values
    return named
