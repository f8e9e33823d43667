"""trimesh's meshes and scenes, with their colours and materials."""

from dataclasses import replace
from functools import partial

import numpy as np
import trimesh
from PIL import Image

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import NOT_ATTRIBUTES, to_linear, with_alpha
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData, left_out
from warpvdb._io.meshes.materials import AlphaMode, Material, Texture, pixels_of
from warpvdb._io.meshes.scene import place_parts

_ALPHA_MODES: dict[str | None, AlphaMode] = {"MASK": "mask", "BLEND": "blend"}


def from_trimesh(geometry: trimesh.parent.Geometry) -> MeshData:
    """A `trimesh.Trimesh`, or all the triangles of a `trimesh.Scene`."""
    textures: dict[int, Texture] = {}
    if isinstance(geometry, trimesh.Trimesh):
        return _part(geometry, textures)
    if not isinstance(geometry, trimesh.Scene):
        raise InputError(f"a trimesh {type(geometry).__name__} has no faces; pass a Trimesh or a Scene")
    known = {
        name: _part(each, textures) for name, each in geometry.geometry.items() if isinstance(each, trimesh.Trimesh)
    }
    nodes = [geometry.graph[node] for node in geometry.graph.nodes_geometry]
    parts = [(known[name], np.array([matrix])) for matrix, name in nodes if name in known]
    with np.errstate(all="ignore"):  # vertices that are not finite are reported later, by row
        return place_parts(parts, left_out(len(nodes) - len(parts), "path or point cloud"))


def _part(mesh: trimesh.Trimesh, textures: dict[int, Texture]) -> MeshData:
    part = MeshData(np.asarray(mesh.vertices).reshape(-1, 3), np.asarray(mesh.faces, np.int64).reshape(-1, 3))
    if not len(part.faces) or (visual := mesh.visual) is None:
        return part
    raw = mesh.metadata.get("_ply_raw", {}).get("vertex", {}).get("data", {})  # where trimesh leaves PLY's extras
    extras = raw if isinstance(raw, dict) else {name: raw[name] for name in raw.dtype.names}
    for name, values in {**extras, **mesh.vertex_attributes}.items():
        values = np.asarray(values)
        if name not in NOT_ATTRIBUTES and values.dtype.kind in "biuf" and values.shape[:1] == (len(part.vertices),):
            part.attributes[name] = values.reshape(len(values), -1)

    if isinstance(visual, trimesh.visual.TextureVisuals):
        mapped = visual.uv is not None and len(visual.uv) == len(part.vertices)
        uv_sets = (CornerValues(np.array(visual.uv)[:, :2], part.faces.copy()),) if mapped else ()
        material = _material(visual.material, textures if mapped else None)
        part.appearance = Appearance(uv_sets, None, (material,), np.zeros(len(part.faces), np.int32))
        if (colors := visual.vertex_attributes.get("color")) is not None:
            part.attributes["color"] = with_alpha(colors)
    elif visual.kind == "vertex":
        part.attributes["color"] = with_alpha(visual.vertex_colors)
    elif visual.kind == "face":
        part.appearance = Appearance(face_colors=with_alpha(visual.face_colors))
    return part


def _material(material: trimesh.visual.material.Material, textures: dict[int, Texture] | None) -> Material:
    """Without `textures`, the images are passed over."""

    def texture(image: Image.Image | None, channel: int = 0) -> Texture | None:
        if image is None or textures is None:
            return None
        return replace(textures.setdefault(id(image), Texture(partial(pixels_of, image))), channel=channel)

    name = str(getattr(material, "name", None) or "")
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        return Material(
            name,
            tuple(with_alpha([1.0] * 4 if material.baseColorFactor is None else material.baseColorFactor).tolist()),
            texture(material.baseColorTexture),
            texture(material.baseColorTexture, 3),
            _ALPHA_MODES.get(material.alphaMode, "opaque"),
            0.5 if material.alphaCutoff is None else material.alphaCutoff,
            1.0 if material.metallicFactor is None else material.metallicFactor,
            texture(material.metallicRoughnessTexture, 2),
            1.0 if material.roughnessFactor is None else material.roughnessFactor,
            texture(material.metallicRoughnessTexture, 1),
            (0.0, 0.0, 0.0) if material.emissiveFactor is None else tuple(material.emissiveFactor.tolist()),
            texture(material.emissiveTexture),
            texture(material.normalTexture),
            double_sided=bool(material.doubleSided),
        )
    image = getattr(material, "image", None)
    if color_map := texture(image):  # exporters write a grey diffuse colour beside a map that replaces it
        mode: AlphaMode = "blend" if getattr(image, "has_transparency_data", False) else "opaque"
        return Material(name, base_color_texture=color_map, alpha_texture=texture(image, 3), alpha_mode=mode)
    color = to_linear(with_alpha(getattr(material, "diffuse", [1.0] * 4)))
    return Material(name, tuple(color.tolist()), alpha_mode="blend" if color[3] < 1 else "opaque")
