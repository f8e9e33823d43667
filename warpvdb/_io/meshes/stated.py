"""What a scene file states beyond its triangles: its unit and its axis, and the structure that we do not keep."""

import math
from dataclasses import replace
from typing import cast

from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.frames import ONTO_Y, Frame, StatedUp


def with_stated_frame(mesh: MeshData, unit: float, axis: str, *, loads_in: float | None = 1.0) -> MeshData:
    """`unit` is in metres, and `axis` like "z" or "-y"."""
    notes = list(mesh.notes)
    up = cast(StatedUp, axis) if axis in ONTO_Y else None
    if up not in (None, "y", "z"):
        notes.append(f"In the file, {axis} points up; it is stood upright when it is converted or saved with an axis.")
    if not 0 < unit < math.inf:
        notes.append(f"The file's unit, {unit:.6g} metres, was ignored.")
        return replace(mesh, notes=notes, frame=Frame(None, up))
    return replace(mesh, notes=notes, frame=Frame(unit, up), loads_in=loads_in)


def structure_notes(*, hierarchy: bool, rig: bool = False, morphs: bool = False, animation: bool = False) -> list[str]:
    notes = {
        "Its hierarchy was left out; each part stands where that placed it.": hierarchy,
        "Its rig (skeleton and skin weights) was left out; the mesh keeps the pose in which it was saved.": rig,
        "Its morph targets (blend shapes) were left out.": morphs,
        "Animations were left out; the mesh is in its resting pose.": animation,
    }
    return [note for note, applies in notes.items() if applies]
