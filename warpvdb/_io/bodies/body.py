"""What the writers of a rigid body take."""

import colorsys
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.frames import Frame

Kind = Literal["box", "sphere", "capsule", "cylinder"]

_NOT_IN_XML = re.compile("[^\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Primitive(NamedTuple):
    kind: Kind
    center: np.ndarray
    axes: np.ndarray  # (3, 3): a rotation, whose columns are its own x, y and z. A round one runs along z
    half_sizes: np.ndarray  # along those. A capsule's third is that of its straight part

    @property
    def volume(self) -> float:
        x, y, z = self.half_sizes
        ball = 4 / 3 * np.pi * x**3
        tube = 2 * np.pi * x * y * z
        return float({"box": 8 * x * y * z, "sphere": ball, "cylinder": tube, "capsule": ball + tube}[self.kind])

    def support(self, directions: np.ndarray) -> np.ndarray:
        """How far it reaches along each unit vector."""
        own = np.abs(directions @ self.axes)
        radius, _, half_length = self.half_sizes
        reach = {
            "box": own @ self.half_sizes,
            "sphere": radius,
            "cylinder": radius * np.hypot(own[:, 0], own[:, 1]) + half_length * own[:, 2],
            "capsule": radius + half_length * own[:, 2],
        }
        return directions @ self.center + reach[self.kind]

    def converted(self, source: Frame, target: Frame) -> "Primitive":
        scale = source.scale_to(target)
        turn = source.turn_to(target)
        return Primitive(self.kind, scale * turn @ self.center, turn @ self.axes, scale * self.half_sizes)


Shape = MeshData | Primitive


@dataclass
class Body:
    name: str
    shapes: Callable[[Collection[Kind]], list[Shape]]  # convex meshes, or where they can be, primitives of these kinds
    visual: Callable[[], MeshData]  # made only for the formats that hold it
    mass: float
    center: np.ndarray  # in metres, along the meshes' axes
    inertia: np.ndarray  # about the centre
    frame: Frame  # of the meshes
    bounds: np.ndarray  # (2, 3), of the solid
    free: bool

    @property
    def plain_name(self) -> str:
        name = _NOT_IN_XML.sub("_", self.name)
        return f"{name}_body" if name in ("", "world") else name  # simulators keep "world" for themselves

    def principal_inertia(self) -> tuple[np.ndarray, np.ndarray]:
        """The moments, and the rotation whose columns are their axes."""
        moments, axes = np.linalg.eigh(self.inertia)
        # Rounding may take a flat body's largest moment past the sum of the others, which simulators refuse.
        moments[2] = min(moments[2], (moments[0] + moments[1]) * (1 - 1e-8))
        axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
        return moments, axes


def part_color(number: int) -> tuple[float, float, float]:
    """sRGB. Hues step by the golden ratio, so that any few differ."""
    return colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.45 + 0.12 * (number % 3), 0.95)
