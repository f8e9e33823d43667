"""Mesh files by their extension."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from warpvdb._errors import InputError
from warpvdb._io.atomic import whole_file
from warpvdb._io.meshes import off, stl
from warpvdb._io.meshes.data import MeshData, counted, require_face_count
from warpvdb._io.meshes.gltf import scene as gltf
from warpvdb._io.meshes.obj import shape as obj
from warpvdb._io.meshes.ply import shape as ply
from warpvdb._io.paths import quoted, read_bytes, reading

_log = logging.getLogger("warpvdb")


class MeshFormat(NamedTuple):
    read: Callable[[bytes, Path], MeshData]
    write: Callable[[BinaryIO, MeshData], None]


MESH_FORMATS = {
    ".ply": MeshFormat(ply.read, ply.write),
    ".obj": MeshFormat(obj.read, obj.write),
    ".stl": MeshFormat(stl.read, stl.write),
    ".off": MeshFormat(off.read, off.write),
    ".glb": MeshFormat(gltf.read, gltf.write_binary),
    ".gltf": MeshFormat(gltf.read, gltf.write_text),
}


def mesh_format(path: Path) -> MeshFormat:
    """The format that a path's extension names, in either case, or an InputError."""
    if path.suffix.lower() not in MESH_FORMATS:
        raise InputError(f"{quoted(path)} does not end in a mesh extension; use one of {', '.join(MESH_FORMATS)}")
    return MESH_FORMATS[path.suffix.lower()]


def read_mesh(path: Path) -> MeshData:
    """The triangles of a file. There is at least one."""
    read = mesh_format(path).read
    content = read_bytes(path)
    with reading(path):
        mesh = read(content, path)
        require_face_count(len(mesh.faces))
        if not len(mesh.faces):
            points = f"{counted(len(mesh.vertices), 'point')} but " * (len(mesh.vertices) > 0)
            raise InputError(" ".join([f"it has {points}no faces.", *mesh.notes]).removesuffix("."))
    return mesh


def write_mesh(path: Path, mesh: MeshData) -> None:
    write = mesh_format(path).write
    with whole_file(path) as file:
        write(file, mesh)
    held = {".obj": {"color"}, ".stl": set(), ".off": set()}.get(path.suffix.lower(), set(mesh.attributes))
    if dropped := ", ".join(repr(name) for name in mesh.attributes if name not in held):
        _log.warning("warpvdb: %s was saved without %s; .ply and .glb hold them", quoted(path), dropped)
