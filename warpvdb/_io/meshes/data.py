"""What mesh readers return and mesh writers take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from warpvdb._errors import LimitError
from warpvdb._io.meshes.frames import UNKNOWN, Frame
from warpvdb._io.meshes.materials import Material
from warpvdb._limits import MAX_FACES


class CornerValues(NamedTuple):
    """A value at each corner of each face, kept as files keep it: a table, and a row of it for each corner."""

    values: np.ndarray  # (N, C) floats
    rows: np.ndarray  # (F, 3) integers

    @staticmethod
    def of(at_corners: np.ndarray) -> CornerValues:
        """From (F, 3, C) values."""
        return CornerValues(at_corners.reshape(-1, at_corners.shape[2]), np.arange(3 * len(at_corners)).reshape(-1, 3))

    def finite_values(self) -> np.ndarray:
        """The table in float32, with zero for what is not finite."""
        with np.errstate(over="ignore"):
            return np.nan_to_num(self.values.astype(np.float32), copy=False, posinf=0, neginf=0)

    def at_corners(self) -> np.ndarray:
        """(F, 3, C) of those."""
        return self.finite_values()[self.rows]

    def of_faces(self, chosen: np.ndarray) -> CornerValues:
        return CornerValues(self.values, self.rows[chosen])


@dataclass(frozen=True, eq=False)
class Appearance:
    """How a mesh's faces look, and which part each belongs to.

    A point's colour is the product of its vertices', its face's and its material's.
    """

    uv_sets: tuple[CornerValues, ...] = ()  # v points up the image
    normals: CornerValues | None = None  # of any length; zero stands for the face's own
    materials: tuple[Material, ...] = ()
    face_materials: np.ndarray | None = None  # (F,) entries of `materials`, or -1. There if any material is
    face_colors: np.ndarray | None = None  # (F, 4) sRGB and alpha in [0, 1]
    blends_in_linear_light: bool = False  # how vertex colours are interpolated; they are kept as sRGB either way
    tangents: CornerValues | None = None  # as in glTF. Only a baked normal map comes with them
    part_names: tuple[str, ...] = ()  # the file's objects; names may repeat, or be empty
    face_parts: np.ndarray | None = None  # (F,) entries of `part_names`, or -1. There if any part is

    @property
    def tints(self) -> bool:
        """Whether it has any say in the colour."""
        return bool(self.materials) or self.face_colors is not None

    def as_plain_values(self) -> dict[str, object]:
        """For a pickle, which must name no private class."""
        tables = {name: tuple(value) for name, value in vars(self).items() if isinstance(value, CornerValues)}
        return vars(self) | tables | {"uv_sets": [*map(tuple, self.uv_sets)]}

    @staticmethod
    def from_plain_values(values: dict[str, Any]) -> Appearance:
        tables: dict[str, Any] = {
            name: CornerValues(*values[name]) for name in ("normals", "tangents") if values.get(name)
        }
        tables["uv_sets"] = tuple(CornerValues(*each) for each in values.get("uv_sets", ()))
        return Appearance(**values | tables)

    def of_faces(self, chosen: np.ndarray) -> Appearance:
        """For some of the faces, given as rows or as a mask."""
        return replace(
            self,
            uv_sets=tuple(each.of_faces(chosen) for each in self.uv_sets),
            normals=self.normals and self.normals.of_faces(chosen),
            tangents=self.tangents and self.tangents.of_faces(chosen),
            face_materials=None if self.face_materials is None else self.face_materials[chosen],
            face_colors=None if self.face_colors is None else self.face_colors[chosen],
            face_parts=None if self.face_parts is None else self.face_parts[chosen],
        )

    def with_parts(self, names: Sequence[str], face_parts: np.ndarray) -> Appearance:
        """Parts that have no face are dropped, and the rest numbered as they first appear. One unnamed part is none."""
        starts = np.flatnonzero(np.diff(face_parts, prepend=-2))
        used = [number for number in dict.fromkeys(face_parts[starts].tolist()) if number >= 0]
        if not used or (len(starts) == 1 and not names[used[0]]):
            return replace(self, part_names=(), face_parts=None)
        renumbered = np.full(len(names) + 1, -1, np.int32)
        renumbered[used] = np.arange(len(used))
        return replace(self, part_names=tuple(names[number] for number in used), face_parts=renumbered[face_parts])


class NegativeParts(NamedTuple):
    """What a slicer cuts out of one of its objects. They may overlap each other."""

    shape: MeshData
    parts: range  # the entries of `part_names` that the object consists of


@dataclass
class MeshData:
    vertices: np.ndarray
    """(V, 3) float32 or float64. Readers need not look for values that are not finite."""
    faces: np.ndarray
    """(F, 3) integers."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed, one sentence each."""
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    """(V, C) values by name. "color" has four columns: sRGB and alpha in [0, 1]."""
    appearance: Appearance = Appearance()
    frame: Frame = UNKNOWN
    loads_in: float | None = None
    """From a reader: the unit, in metres, that `read_mesh` converts the file's own numbers to."""
    negative_parts: tuple[NegativeParts, ...] = ()

    def unit_normals(self) -> np.ndarray:
        """(F, 3, 3) float32: the appearance's normal at each corner, else the face's, else +z."""
        corners = self.vertices[self.faces].astype(np.float64)
        own = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
        normals = np.tile([0.0, 0.0, 1.0], (len(self.faces), 3, 1))
        for given in (own, self.appearance.normals.at_corners().astype(np.float64) if self.appearance.normals else own):
            lengths = np.linalg.norm(given, axis=2, keepdims=True)
            np.divide(given, lengths, out=normals, where=lengths > 0)
        return normals.astype(np.float32)


def counted(count: int, noun: str) -> str:
    head, of, tail = noun.partition(" of ")
    return f"{count:,} {head}{'s' * (count != 1)}{of}{tail}"


def left_out(count: int, noun: str) -> list[str]:
    """The note on things that are not triangles, or no note if there are none."""
    return [f"{counted(count, noun)} {'was' if count == 1 else 'were'} left out."] if count else []


def lost_channels_note(channels: set[str]) -> list[str]:
    return [f"Material channels that were left out: {', '.join(sorted(channels))}."] if channels else []


def require_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise LimitError(f"it has {count:,} faces and the limit is {MAX_FACES:,}; split or simplify it")
