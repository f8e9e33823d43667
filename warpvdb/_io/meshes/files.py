"""Mesh files by their extension."""

import logging
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._extensions import READ_MESHES, WRITTEN_MESHES, extension_of, why_not_read
from warpvdb._io.archives import gunzip
from warpvdb._io.meshes.companions import with_companions
from warpvdb._io.meshes.data import MeshData, counted, lost_channels_note, require_face_count
from warpvdb._io.meshes.flattening import textures_beyond_one_uv_set
from warpvdb._io.meshes.frames import LAID_DOWN, UNKNOWN, Frame
from warpvdb._io.meshes.scene import as_written, converted
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import quoted, read_bytes, reading

_log = logging.getLogger("warpvdb")


class MeshFormat(NamedTuple):
    """Functions are named as "module:function", so that a format's code loads only for its own files."""

    read: str  # takes the file's bytes and its `SideFiles`, and gives a `MeshData`
    write: str = ""  # takes an open file, a `MeshData` and its `Companions`
    holds: tuple[str, ...] = ()  # of "color", "materials", any other "attributes", and the channels of a material


_COLORS = ("color", "materials", "base colour map", "opacity")
_SHADING = (*_COLORS, "metallic", "roughness", "emission", "normal map")
MESH_FORMATS = {
    ".ply": MeshFormat("ply.reader:read", "ply.writer:write", (*_COLORS, "attributes")),
    ".obj": MeshFormat("obj.reader:read", "obj.writer:write", _SHADING),
    ".stl": MeshFormat("stl:read", "stl:write"),
    ".off": MeshFormat("off:read", "off:write"),
    ".glb": MeshFormat("gltf.reader:read", "gltf.writer:write_binary", (*_SHADING, "attributes")),
    ".gltf": MeshFormat("gltf.reader:read", "gltf.writer:write_text", (*_SHADING, "attributes")),
    ".3mf": MeshFormat("three_mf.reader:read", "three_mf.writer:write", _COLORS),
    **dict.fromkeys((".usd", ".usda", ".usdc", ".usdz"), MeshFormat("usd:read", "usd:write", _SHADING)),
    ".fbx": MeshFormat("fbx:read"),
    ".dae": MeshFormat("collada:read"),
}
_UNIT_NAMES = {1.0: "metres", 0.001: "millimetres"}


def read_mesh(path: Path, asset_root: Path | None = None, meant: Frame = UNKNOWN, *, textures: bool = True) -> MeshData:
    """The triangles of a file, and how they look. There is at least one, and all vertices are finite.

    What is `meant` takes the place of what the file states.
    """
    extension = extension_of(path)
    if extension not in READ_MESHES:
        raise InputError(f"cannot read {quoted(path)}: {why_not_read(path, READ_MESHES)}")
    content, side = read_bytes(path), SideFiles(path, asset_root, textures=textures)
    module, name = MESH_FORMATS[extension.removesuffix(".gz")].read.split(":")
    with reading(path), np.errstate(all="ignore"):
        content = gunzip(content) if extension.endswith(".gz") else content
        mesh = getattr(import_module(f"warpvdb._io.meshes.{module}"), name)(content, side)
        require_face_count(len(mesh.faces))
        mesh = _in_frame(mesh, meant)
        mesh = _finite(replace(mesh, notes=[*mesh.notes, *side.notes, *lost_channels_note(side.lost_channels)]))
        if not len(mesh.faces):
            points = f"{counted(len(mesh.vertices), 'point')} but " * (len(mesh.vertices) > 0)
            raise InputError(" ".join([f"it has {points}no faces.", *mesh.notes]).removesuffix("."))
    return mesh


def _in_frame(mesh: MeshData, meant: Frame) -> MeshData:
    mesh = replace(mesh, frame=meant.otherwise(mesh.frame))
    if meant.unit or not mesh.loads_in:
        return mesh
    target = Frame(mesh.loads_in)
    scale, unit = mesh.frame.scale_to(target), _UNIT_NAMES[mesh.loads_in]
    if scale == 1:
        return replace(mesh, notes=[f"Coordinates are in {unit}, the file's unit.", *mesh.notes])
    note = f"Coordinates were converted to {unit}: the file's unit is {scale:.6g} {unit}."
    return replace(converted(mesh, target), notes=[note, *mesh.notes])


def _finite(mesh: MeshData) -> MeshData:
    """Without the vertices that are NaN or infinite, and their faces."""
    if np.isfinite(mesh.vertices).all():
        return mesh
    good = np.isfinite(mesh.vertices).all(axis=1)
    kept = good[mesh.faces].all(axis=1)
    lost, bad = int((~kept).sum()), int((~good).sum())
    which = "1 vertex is" if bad == 1 else f"{bad:,} vertices are"
    note = f"{counted(lost, 'face')} {'was' if lost == 1 else 'were'} left out, because {which} not finite."
    return replace(
        mesh,
        vertices=mesh.vertices[good],
        faces=(np.cumsum(good) - 1)[mesh.faces[kept]],
        notes=[*mesh.notes, note if lost else f"{which} not finite and in no face, and so left out."],
        attributes={name: values[good] for name, values in mesh.attributes.items()},
        appearance=mesh.appearance.of_faces(kept),
    )


def write_mesh(path: Path, mesh: MeshData) -> None:
    if (extension := extension_of(path)) not in WRITTEN_MESHES:
        raise InputError(f"cannot write a mesh as {quoted(path)}; use one of {', '.join(WRITTEN_MESHES)}")
    kind = MESH_FORMATS[extension]
    module, name = kind.write.split(":")
    target = LAID_DOWN.get(extension, UNKNOWN)
    if module == "usd":  # it can state only y or z
        target = Frame(None, mesh.frame.upright_axis or "y")
    with with_companions(path) as (file, companions):
        getattr(import_module(f"warpvdb._io.meshes.{module}"), name)(file, as_written(mesh, target), companions)
    if dropped := _not_held(mesh, extension):
        _log.warning("warpvdb: %s was saved without %s; .glb holds them", quoted(path), ", ".join(dropped))


def _not_held(mesh: MeshData, extension: str) -> list[str]:
    holds, look = MESH_FORMATS[extension].holds, mesh.appearance
    dropped = [repr(name) for name in mesh.attributes if ("color" if name == "color" else "attributes") not in holds]
    if look.tints and "materials" not in holds:
        dropped.append("its materials")
    dropped += sorted({channel for each in look.materials for channel in each._channels()}.difference(holds))
    if extension == ".obj":
        dropped += textures_beyond_one_uv_set(look)
    return dropped
