"""What coordinates mean in the real world: how long their unit is, and which axis points up."""

from __future__ import annotations

import math
import numbers
from typing import Literal, NamedTuple

import numpy as np

from warpvdb._errors import InputError

Up = Literal["y", "z"]
StatedUp = Literal["y", "z", "x", "-x", "-y", "-z"]  # COLLADA and FBX can state the others
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}

# The turn that takes each axis to y. That of z is Blender's and TRELLIS.2's: a Z-up front, -y, comes to face +z.
ONTO_Y: dict[str, np.ndarray] = {
    "y": np.eye(3),
    "z": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "x": np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "-x": np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]),
    "-y": np.array([[-1.0, 0, 0], [0, -1, 0], [0, 0, 1]]),
    "-z": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}


class Frame(NamedTuple):
    """None stands for what nobody has said."""

    unit: float | None = None  # in metres
    up: StatedUp | None = None

    @staticmethod
    def checked(unit: object, up: object) -> Frame:
        if up is not None and not (isinstance(up, str) and up.lower() in ("y", "z")):
            raise InputError(f"up must be 'y' or 'z', not {up!r:.60}")
        return Frame(_checked_unit(unit), None if up is None else "y" if up.lower() == "y" else "z")

    @property
    def upright_axis(self) -> Up | None:
        """The up axis, if it is one that users and formats can name."""
        return self.up if self.up == "y" or self.up == "z" else None

    def otherwise(self, other: Frame) -> Frame:
        """This frame, with the other's unit or axis where it has none."""
        return Frame(self.unit or other.unit, self.up or other.up)

    def scale_to(self, target: Frame) -> float:
        return self.unit / target.unit if self.unit and target.unit else 1.0

    def turn_to(self, target: Frame) -> np.ndarray:
        """(3, 3), for column vectors."""
        if not self.up or not target.up or self.up == target.up:
            return np.eye(3)
        return ONTO_Y[target.up].T @ ONTO_Y[self.up]

    def matrix_to(self, target: Frame) -> np.ndarray:
        """(4, 4): from these coordinates to the target's. What either frame does not know stays as it is."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.scale_to(target) * self.turn_to(target)
        return matrix


UNKNOWN = Frame()
GLTF = Frame(1.0, "y")
THREE_MF = Frame(0.001, "z")
VXZ = Frame(None, "z")  # as TRELLIS.2 has it
SIMULATOR = Frame(1.0, "z")  # MJCF and URDF
# By extension. USD states a mesh's own frame, and the other formats say nothing.
LAID_DOWN = {".glb": GLTF, ".gltf": GLTF, ".3mf": THREE_MF, ".vxz": VXZ, ".xml": SIMULATOR, ".urdf": SIMULATOR}


def _checked_unit(unit: object) -> float | None:
    if unit is None:
        return None
    if isinstance(unit, str) and unit.lower() in UNITS:
        return UNITS[unit.lower()]
    if isinstance(unit, numbers.Real) and not isinstance(unit, bool) and 0 < float(unit) < math.inf:
        return float(unit)
    raise InputError(f"unit must be {', '.join(map(repr, UNITS))} or a positive number of metres, not {unit!r:.60}")
