"""What mesh readers return and mesh writers take."""

from dataclasses import dataclass, field

import numpy as np

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_FACES


class AppearanceNote(str):
    """A note on colours, textures or attributes that a reader skipped. It is void once `read_appearance` has run."""


@dataclass
class MeshData:
    vertices: np.ndarray
    """(V, 3) float32 or float64."""
    faces: np.ndarray
    """(F, 3) integers."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed, one sentence each."""
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    """For writers: (V, C) float32 by name. "color" is sRGB and alpha in [0, 1]."""


@dataclass
class Painted:
    """Triangles and how they look. Their colour is the product of the sources they have: sRGB and alpha in [0, 1]."""

    vertices: np.ndarray
    faces: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # (V, C); "color" has four columns
    face_colors: np.ndarray | None = None  # (F, 4)
    textures: list[np.ndarray] = field(default_factory=list)  # (H, W, 4) uint8, top row first
    face_textures: np.ndarray | None = None  # (F,): which texture, or -1
    uv: np.ndarray | None = None  # (F, 3, 2), with v upward

    def add_textures(self, textures: list[np.ndarray | None], chosen: np.ndarray, uv: np.ndarray) -> None:
        """`chosen` is each face's entry of `textures`. One that is None, or out of range, is no texture."""
        found = [number for number, texture in enumerate(textures) if texture is not None]
        if (mapped := np.isin(chosen, found)).any():
            self.textures = [texture for texture in textures if texture is not None]
            self.face_textures, self.uv = np.where(mapped, np.searchsorted(found, chosen), -1), np.nan_to_num(uv)


def counted(count: int, noun: str) -> str:
    head, of, tail = noun.partition(" of ")
    return f"{count:,} {head}{'s' * (count != 1)}{of}{tail}"


def left_out(count: int, noun: str) -> list[str]:
    """The note on things that are not triangles, or no note if there are none."""
    return [f"{counted(count, noun)} {'was' if count == 1 else 'were'} left out."] if count else []


def require_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise LimitError(f"it has {count:,} faces and the limit is {MAX_FACES:,}; split or simplify it")
