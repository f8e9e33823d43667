"""Materials and textures, in glTF's metallic-roughness model. Every format's own are converted to it."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal

import numpy as np

from warpvdb._errors import InputError
from warpvdb._names import public

if TYPE_CHECKING:
    from PIL.Image import Image as PilImage

Wrap = Literal["repeat", "clamp", "mirror"]
AlphaMode = Literal["opaque", "mask", "blend"]
UvTransform = tuple[tuple[float, float, float], tuple[float, float, float]]
UNMOVED: UvTransform = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
NEARLY_OPAQUE = 0.98  # a network's alpha is never quite 1, and blending costs a viewer dearly


@public
@dataclass(frozen=True, eq=False, repr=False)
class Texture:
    """An image and how it is mapped. The image is decoded when its pixels are asked for.

    Attributes:
        source: an image file's bytes, (H, W, 4) uint8 pixels with the top row first, or a function that gives those.
        name: the image's name in the model.
        channel: which of red, green, blue and alpha holds the value, where the texture gives one number.
        uv_set: which set of texture coordinates it uses; `Mesh.uv` is set 0.
        transform: 2 × 3, applied to `(u, v, 1)`.
        wrap: for u and for v: "repeat", "clamp" or "mirror".
        nearest: texels are not blended.
    """

    source: bytes | np.ndarray | Callable[[], np.ndarray]
    name: str = ""
    channel: int = 0
    uv_set: int = 0
    transform: UvTransform = UNMOVED
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    nearest: bool = False

    def pixels(self) -> np.ndarray:
        """(H, W, 4) uint8 with the top row first. A damaged image is an `InputError`."""
        if isinstance(self.source, bytes):
            return _decode(self.source, self.name)
        return self.source if isinstance(self.source, np.ndarray) else self.source()

    def encoded(self) -> tuple[bytes, str]:
        """The image as a file, and its type: "jpeg" if it came as that, else "png"."""
        if isinstance(self.source, bytes) and self.source.startswith((b"\x89PNG", b"\xff\xd8")):
            return self.source, "png" if self.source.startswith(b"\x89PNG") else "jpeg"
        from PIL import Image

        pixels = self.pixels()
        file = io.BytesIO()
        Image.fromarray(pixels[..., :3] if pixels[..., 3].min() == 255 else pixels).save(file, "png", compress_level=2)
        return file.getvalue(), "png"

    def _declared_texels(self) -> int:
        """How many a file's header promises; none for an image that is in memory already, or cannot be opened."""
        from PIL import Image

        if not isinstance(self.source, bytes) or image_fault(self.source):
            return 0
        return math.prod(Image.open(io.BytesIO(self.source)).size)

    def __reduce__(self) -> tuple[type[Texture], tuple[object, ...]]:
        # A function would tie the pickle to a private name.
        source = self.encoded()[0] if callable(self.source) else self.source
        return Texture, (source, *(getattr(self, each.name) for each in fields(self)[1:]))

    def __repr__(self) -> str:
        return f"Texture({self.name!r})"


@public
@dataclass(frozen=True, eq=False)
class Material:
    """How faces look. Each factor multiplies its texture, in linear light.

    Attributes:
        base_color: linear red, green, blue and alpha. Colour textures are sRGB, and the others linear.
        alpha_mode: "opaque" ignores alpha; "mask" makes it 0 below `alpha_cutoff`, else 1; "blend" keeps it.
        normal_texture: in tangent space, with green along v. `normal_scale` multiplies its red and green.
    """

    name: str = ""
    base_color: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    base_color_texture: Texture | None = None
    alpha_texture: Texture | None = None
    alpha_mode: AlphaMode = "opaque"
    alpha_cutoff: float = 0.5
    metallic: float = 0.0
    metallic_texture: Texture | None = None
    roughness: float = 1.0
    roughness_texture: Texture | None = None
    emission: tuple[float, ...] = (0.0, 0.0, 0.0)
    emission_texture: Texture | None = None
    normal_texture: Texture | None = None
    normal_scale: float = 1.0
    double_sided: bool = False

    def _textures(self) -> Iterator[tuple[str, Texture]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Texture))

    def _channels(self) -> set[str]:
        """The names of what it has beyond a plain colour."""
        present = {
            "base colour map": self.base_color_texture,
            "opacity": self.alpha_mode != "opaque",
            "metallic": self.metallic,
            "roughness": self.roughness != 1 or self.roughness_texture,
            "emission": any(self.emission),
            "normal map": self.normal_texture,
        }
        return {name for name, value in present.items() if value}


def image_fault(content: bytes) -> str | None:
    """Why these bytes are no image that we can decode, as far as their header shows."""
    from PIL import Image

    try:
        Image.open(io.BytesIO(content))
    except Image.DecompressionBombError:
        return "it has too many pixels"
    except (OSError, ValueError, SyntaxError):
        return "it is damaged or of an unknown format"
    return None


def has_alpha(texture: Texture) -> bool:
    """Whether an image file has a channel for it, for formats whose materials do not say."""
    from PIL import Image

    return isinstance(texture.source, bytes) and Image.open(io.BytesIO(texture.source)).has_transparency_data


def pixels_of(image: PilImage) -> np.ndarray:
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip and not scale
        levels = np.asarray(image) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(np.rint(levels).clip(0, 255).astype(np.uint8))
    return np.asarray(image.convert("RGBA"))


def _decode(content: bytes, name: str) -> np.ndarray:
    from PIL import Image

    try:
        return pixels_of(Image.open(io.BytesIO(content)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"the texture {name[:80]!r} is damaged, too large or of an unknown format") from None
