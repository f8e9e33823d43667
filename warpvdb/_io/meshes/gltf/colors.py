"""The colours, base colour textures and vertex attributes of a glTF scene."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from warpvdb._io.meshes.colors import to_srgb, with_alpha
from warpvdb._io.meshes.data import Painted
from warpvdb._io.meshes.gltf.buffers import Document
from warpvdb._io.meshes.gltf.scene import Json, placed_primitives
from warpvdb._io.meshes.scene import place_parts
from warpvdb._io.meshes.side_files import decode_texture, read_texture

_BaseColor = tuple[np.ndarray | None, np.ndarray | None, Json]  # a linear factor, an image, and how that is mapped


def read(content: bytes, path: Path) -> list[Painted]:
    document, parts = Document(content, path), []
    image = cache(partial(_image, document, path))
    base_color = cache(lambda number: _base_color(document.item("materials", number), document, image))
    for primitive, shape, transforms in placed_primitives(document, Counter()):
        placed, arrays = place_parts([(shape, transforms)], []), primitive["attributes"]
        part, copies = Painted(placed.vertices, placed.faces), (len(transforms), 1)
        for name, accessor in arrays.items():
            if name == "COLOR_0":
                part.attributes["color"] = np.tile(to_srgb(with_alpha(document.array(accessor))), copies)
            elif name.startswith("_"):
                part.attributes[name.lstrip("_")] = np.tile(document.array(accessor), copies)
        if "material" in primitive:
            factor, texture, mapping = base_color(primitive["material"])
            if factor is not None:
                part.face_colors = np.broadcast_to(to_srgb(with_alpha(factor)), (len(part.faces), 4))
            if texture is not None and (uv := _uv(document, arrays, mapping)) is not None:
                part.add_textures([texture], np.zeros(len(part.faces), int), np.tile(uv, copies)[part.faces])
        parts.append(part)
    return parts


def _image(document: Document, path: Path, number: int) -> np.ndarray | None:
    image = document.item("images", number)
    if "bufferView" in image:
        return decode_texture(path, f"image {number}", bytes(document.view(image["bufferView"])))
    if image["uri"].startswith("data:"):
        return decode_texture(path, f"image {number}", document.fetch(image["uri"]))
    return read_texture(path, unquote(image["uri"]))


def _base_color(material: Json, document: Document, image: Callable[[int], np.ndarray | None]) -> _BaseColor:
    def texture(mapping: Json) -> np.ndarray | None:
        entry = document.item("textures", mapping["index"]) if mapping else {}
        source = entry.get("extensions", {}).get("EXT_texture_webp", entry).get("source")
        return None if source is None else image(source)

    plain = material.get("pbrMetallicRoughness", {})
    mapping = plain.get("baseColorTexture", {})
    if glossy := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness"):
        from PIL import Image
        from trimesh.visual.gloss import specular_to_pbr

        mappings = {name: glossy[name] for name in ("diffuseTexture", "specularGlossinessTexture") if name in glossy}
        given: Json = {name: value for name, value in glossy.items() if name.endswith("Factor")}
        given |= {name: Image.fromarray(found) for name in mappings if (found := texture(mappings[name])) is not None}
        plain = specular_to_pbr(**given)
        mapping, baked = next(iter(mappings.values()), {}), plain.get("baseColorTexture")
        texels = None if baked is None else np.asarray(baked.convert("RGBA"))
    else:
        texels = texture(mapping)
    factor = plain.get("baseColorFactor")
    return None if factor is None else np.array(factor, float), texels, mapping


def _uv(document: Document, arrays: Json, mapping: Json) -> np.ndarray | None:
    """(V, 2), with v upward; glTF's runs down."""
    change = mapping.get("extensions", {}).get("KHR_texture_transform", {})
    name = f"TEXCOORD_{change.get('texCoord', mapping.get('texCoord', 0))}"
    if name not in arrays:
        return None
    cosine, sine = math.cos(change.get("rotation", 0)), math.sin(change.get("rotation", 0))
    uv = document.array(arrays[name], 2) * np.array(change.get("scale", 1), float)
    return (uv @ [[cosine, -sine], [sine, cosine]] + change.get("offset", 0)) * [1, -1] + [0, 1]
