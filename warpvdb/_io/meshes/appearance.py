"""Colours, textures and vertex attributes of a file or a trimesh object.

They come on triangles of their own: they are looked up by position, so these need not match a mesh's row for row.
"""

from pathlib import Path
from typing import Any

import numpy as np

from warpvdb._errors import Error, InputError
from warpvdb._io.meshes import off
from warpvdb._io.meshes.colors import NOT_ATTRIBUTES, to_srgb, with_alpha
from warpvdb._io.meshes.data import Painted
from warpvdb._io.meshes.gltf import colors as gltf_colors
from warpvdb._io.meshes.obj import colors as obj_colors
from warpvdb._io.meshes.ply import colors as ply_colors
from warpvdb._io.paths import quoted, read_bytes

_READERS = {
    ".ply": ply_colors.read,
    ".obj": obj_colors.read,
    ".off": off.read_colors,
    ".glb": gltf_colors.read,
    ".gltf": gltf_colors.read,
}


def read_appearance(source: Any) -> list[Painted]:
    """`source` is a path, a Trimesh or a Scene."""
    parts = _of_file(source) if isinstance(source, Path) else _of_scene(source)
    return [part for part in parts if len(part.faces)]


def _of_file(path: Path) -> list[Painted]:
    if path.suffix.lower() not in _READERS:
        return []
    content = read_bytes(path)
    try:
        with np.errstate(all="ignore"):
            return _READERS[path.suffix.lower()](content, path)
    except (Error, AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        cause = error if isinstance(error, Error) else f"they are damaged ({type(error).__name__}: {error})"
        kind = type(error) if isinstance(error, Error) else InputError
        raise kind(f"cannot read the colours of {quoted(path)}: {cause}; leave keep_colors off") from None


def _of_scene(scene: Any) -> list[Painted]:
    import trimesh

    scene = trimesh.Scene(scene) if isinstance(scene, trimesh.Trimesh) else scene
    placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    textures: dict[int, np.ndarray] = {}
    return [
        _of_trimesh(scene.geometry[name], transform, textures)
        for transform, name in placed
        if isinstance(scene.geometry.get(name), trimesh.Trimesh) and len(scene.geometry[name].faces)
    ]


def _of_trimesh(mesh: Any, transform: np.ndarray, textures: dict[int, np.ndarray]) -> Painted:
    part = Painted(np.asarray(mesh.vertices) @ transform[:3, :3].T + transform[:3, 3], np.asarray(mesh.faces))
    raw = mesh.metadata.get("_ply_raw", {}).get("vertex", {}).get("data", {})  # where trimesh leaves PLY's extras
    extras = raw if isinstance(raw, dict) else {name: raw[name] for name in raw.dtype.names}
    for name, values in {**extras, **mesh.vertex_attributes}.items():
        values = np.asarray(values)
        if name not in NOT_ATTRIBUTES and values.dtype.kind in "biuf" and values.shape[:1] == (len(part.vertices),):
            part.attributes[name] = values.reshape(len(values), -1)

    visual = mesh.visual
    colors = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    if colors is not None:
        part.attributes["color"] = with_alpha(colors)
    if visual.kind == "face":
        part.face_colors = with_alpha(visual.face_colors)
    elif visual.kind == "texture":
        material = visual.material
        physical = hasattr(material, "baseColorTexture")
        image = material.baseColorTexture if physical else getattr(material, "image", None)
        tint = material.baseColorFactor if physical else getattr(material, "diffuse", None)
        if image is not None and visual.uv is not None and len(visual.uv) == len(part.vertices):
            if id(image) not in textures:
                textures[id(image)] = np.asarray(image.convert("RGBA"))
            part.add_textures([textures[id(image)]], np.zeros(len(part.faces), int), np.asarray(visual.uv)[part.faces])
            tint = tint if physical else None  # exporters write a grey Kd beside a map that replaces it
        if tint is not None:
            tint = to_srgb(with_alpha(tint)) if physical else with_alpha(tint)
            part.face_colors = np.broadcast_to(tint, (len(part.faces), 4))
    return part
