"""What mesh readers return and mesh writers take."""

from dataclasses import dataclass, field

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_FACES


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


def counted(count: int, noun: str) -> str:
    head, of, tail = noun.partition(" of ")
    return f"{count:,} {head}{'s' * (count != 1)}{of}{tail}"


def left_out(count: int, noun: str) -> list[str]:
    """The note on things that are not triangles, or no note if there are none."""
    return [f"{counted(count, noun)} {'was' if count == 1 else 'were'} left out."] if count else []


def cut_short(detail: str) -> InputError:
    return InputError(f"the file is cut short (truncated): {detail}")


def require_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise LimitError(f"it has {count:,} faces and the limit is {MAX_FACES:,}; split or simplify it")
