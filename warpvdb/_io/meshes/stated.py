"""What a scene file states beyond its triangles: its unit and its axis, and the structure that we do not keep."""

import math
from dataclasses import replace

import numpy as np

from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.frames import Frame, Up
from warpvdb._io.meshes.scene import transformed

_ONTO_Y = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    "-y": [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
}


def with_stated_frame(mesh: MeshData, unit: float, axis: str, *, loads_in: float | None = 1.0) -> MeshData:
    """`unit` is in metres, and `axis` like "z" or "-y". A mesh whose up is neither y nor z is turned upright."""
    notes = list(mesh.notes)
    if axis in _ONTO_Y:
        matrix = np.eye(4)
        matrix[:3, :3] = _ONTO_Y[axis]
        mesh = transformed(mesh, matrix)
        notes.append(f"It was turned so that y points up; in the file, {axis} does.")
    up: Up | None = "z" if axis == "z" else "y" if axis in ("y", *_ONTO_Y) else None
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
