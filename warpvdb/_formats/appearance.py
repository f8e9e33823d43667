"""Colours, textures and vertex attributes of a file or a trimesh object, read by trimesh.

They come on triangles of their own: they are looked up by position, so these need not match a mesh's row for row.
"""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from warpvdb._errors import InputError
from warpvdb._formats.colors import to_srgb, with_alpha
from warpvdb._formats.paths import quoted, read_bytes
from warpvdb._formats.text import plain_text

_ALREADY_USED = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha", "s", "t", "u", "v", "color"}


@dataclass
class Painted:
    """One part. Its colour is the product of whichever of the colour sources it has, as sRGB and alpha in [0, 1]."""

    vertices: np.ndarray
    faces: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # (V, C); "color" has four columns
    face_colors: np.ndarray | None = None  # (F, 4)
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None  # (H, W, 4) uint8, top row first


def read_appearance(source: Any) -> list[Painted]:
    """`source` is a path, a Trimesh or a Scene."""
    import trimesh

    scene = _load(source) if isinstance(source, Path) else source
    scene = trimesh.Scene(scene) if isinstance(scene, trimesh.Trimesh) else scene
    linear = isinstance(source, Path) and source.suffix.lower() in (".glb", ".gltf")
    placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    textures: dict[int, np.ndarray] = {}
    return [
        _painted(scene.geometry[name], transform, linear, textures)
        for transform, name in placed
        if isinstance(scene.geometry.get(name), trimesh.Trimesh) and len(scene.geometry[name].faces)
    ]


def _load(path: Path) -> Any:
    import trimesh

    kind, content = path.suffix.lower()[1:], read_bytes(path)
    if kind == "obj":
        content = plain_text(content).decode(errors="replace").encode()
    try:
        return trimesh.load_scene(
            io.BytesIO(content), kind, trimesh.resolvers.FilePathResolver(str(path)), process=False
        )
    except Exception as error:  # trimesh raises whatever its parsers run into
        raise InputError(f"cannot read the colours of {quoted(path)} ({error!r}); leave keep_colors off") from None


def _painted(mesh: Any, transform: np.ndarray, linear: bool, textures: dict[int, np.ndarray]) -> Painted:
    def shown(colors: Any, is_linear: bool) -> np.ndarray:
        return to_srgb(with_alpha(colors)) if is_linear else with_alpha(colors)

    part = Painted(np.asarray(mesh.vertices) @ transform[:3, :3].T + transform[:3, 3], np.asarray(mesh.faces))
    raw = mesh.metadata.get("_ply_raw", {}).get("vertex", {}).get("data", {})  # where trimesh leaves PLY's extras
    extras = raw if isinstance(raw, dict) else {name: raw[name] for name in raw.dtype.names}
    for name, values in {**extras, **mesh.vertex_attributes}.items():
        values = np.asarray(values)
        if name not in _ALREADY_USED and values.dtype.kind in "biuf" and values.shape[:1] == (len(part.vertices),):
            part.attributes[name.lstrip("_") if linear else name] = values.reshape(len(values), -1)

    visual = mesh.visual
    colors = visual.vertex_colors if visual.kind == "vertex" else getattr(visual, "vertex_attributes", {}).get("color")
    if colors is not None:
        part.attributes["color"] = shown(colors, linear)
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
            part.uv, part.texture = np.asarray(visual.uv), textures[id(image)]
            tint = tint if physical else None  # exporters write a grey Kd beside a map that replaces it
        if tint is not None:
            part.face_colors = np.broadcast_to(shown(tint, physical), (len(part.faces), 4))
    return part
