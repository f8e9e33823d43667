"""From a user's UVs, normals, materials and parts to an `Appearance`."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import Appearance, CornerValues
from warpvdb._io.meshes.materials import Material
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import as_array, view

_Entry = TypeVar("_Entry")


def checked_appearance(
    mesh: TriangleMesh,
    uv: object,
    normals: object,
    materials: object,
    face_materials: object,
    part_names: object,
    face_parts: object,
) -> Appearance:
    known_materials = _entries(materials, Material, "materials")
    known_parts = _entries(part_names, str, "part_names")
    return Appearance(
        uv_sets=() if uv is None else (_corner_values(mesh, uv, "uv", 2),),
        normals=None if normals is None else _corner_values(mesh, normals, "normals", 3),
        materials=known_materials,
        face_materials=_face_entries(mesh, face_materials, "face_materials", len(known_materials), "materials"),
        part_names=known_parts,
        face_parts=_face_entries(mesh, face_parts, "face_parts", len(known_parts), "part_names"),
    )


def _entries(given: object, kind: type[_Entry], name: str) -> tuple[_Entry, ...]:
    if given is None:
        return ()
    entries = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
    if not all(isinstance(each, kind) for each in entries):
        raise InputError(f"{name} must be a list of {kind.__name__}, not {given!r:.80}")
    return entries


def _on_host(values: object, name: str, dtype: type) -> np.ndarray:
    return as_array(values, name, dtype, wp.get_device("cpu")).numpy().copy()


def _corner_values(mesh: TriangleMesh, given: object, name: str, width: int) -> CornerValues:
    shape = tuple(view(given, name).shape)
    at_corners = (mesh.num_faces, 3, width)
    at_vertices = (mesh.num_vertices, width)
    if shape not in (at_corners, at_vertices):
        raise InputError(f"{name} must have shape {at_corners} for corners or {at_vertices} for vertices, not {shape}")
    values = _on_host(given, name, wp.float32)
    return CornerValues.of(values) if shape == at_corners else CornerValues(values, mesh.faces.numpy().copy())


def _face_entries(mesh: TriangleMesh, given: object, name: str, count: int, of: str) -> np.ndarray | None:
    """Each face's entry of a list. A list of one needs no numbers."""
    if given is None:
        if count > 1:
            raise InputError(f"{of} has {count:,} entries, so {name} must say which each face has")
        return np.zeros(mesh.num_faces, np.int32) if count else None
    if (shape := tuple(view(given, name).shape)) != (mesh.num_faces,):
        raise InputError(f"{name} must have shape ({mesh.num_faces},), not {shape}")
    numbers = _on_host(given, name, wp.int32)
    if (wrong := np.flatnonzero((numbers < -1) | (numbers >= count))).size:
        raise InputError(f"{name}[{wrong[0]}] is {numbers[wrong[0]]}, and {of} has {count:,} entries; -1 means none")
    return numbers if count else None
