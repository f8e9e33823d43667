"""Writing glTF 2, with every array and image inside the one file."""

import base64
import json
import math
import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from warpvdb._errors import LimitError
from warpvdb._io.meshes.colors import plain_names, to_linear
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.gltf.buffers import Json
from warpvdb._io.meshes.gltf.materials import FLIP_V, NEAREST, WRAPS
from warpvdb._io.meshes.materials import UNMOVED, Material, Texture
from warpvdb._io.meshes.parts import separate_parts
from warpvdb._io.meshes.positions import as_float32, distinct_positions

_SEE_THROUGH = Material(alpha_mode="blend")
_MOST_GLB_BYTES = 2**32 - 1
_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963


def write_binary(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    asset = _describe(mesh)
    text = json.dumps(asset.tree).encode()
    text += b" " * (-len(text) % 4)
    total = 20 + len(text) + (8 + asset.size if asset.size else 0)
    if total > _MOST_GLB_BYTES:
        raise LimitError(f"the mesh takes {total / 2**30:.1f} GiB and a GLB file holds 4 GiB; save it as .ply")
    file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
    if asset.size:
        file.write(struct.pack("<I4s", asset.size, b"BIN\0"))
        file.writelines(asset.pieces)


def write_text(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    asset = _describe(mesh)
    if asset.size:
        encoded = base64.b64encode(b"".join(asset.pieces)).decode()
        asset.tree["buffers"][0]["uri"] = f"data:application/octet-stream;base64,{encoded}"
    file.write(json.dumps(asset.tree).encode())


class _Asset:
    """A JSON tree, and the pieces of its one buffer. Each method adds an entry and gives its number."""

    def __init__(self) -> None:
        self.tree: Json = {"asset": {"version": "2.0", "generator": "warpvdb"}}
        self.pieces: list[bytes | memoryview] = []
        self.size = 0
        self.materials: dict[Material, int] = {}  # those that are there already
        self._images: dict[int, tuple[Texture, int]] = {}  # by the source's id, which the texture keeps alive

    def add(self, kind: str, entry: Json) -> int:
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def use(self, extension: str) -> None:
        self.tree["extensionsUsed"] = sorted({*self.tree.get("extensionsUsed", ()), extension})

    def view(self, content: bytes | memoryview, **details: int) -> int:
        number = self.add("bufferViews", {"buffer": 0, "byteOffset": self.size, "byteLength": len(content), **details})
        self.pieces += [content, bytes(-len(content) % 4)]
        self.size += len(content) + len(self.pieces[-1])
        self.tree["buffers"] = [{"byteLength": self.size}]
        return number

    def accessor(self, values: np.ndarray, **details: list[float]) -> int:
        """Rows of floats, or a flat array of indices."""
        indices = values.ndim == 1
        content = np.ascontiguousarray(values, "<i4" if indices else "<f4").data.cast("B")
        entry = {
            "bufferView": self.view(content, target=_INDEX_BUFFER if indices else _VERTEX_BUFFER),
            "componentType": 5125 if indices else 5126,
            "count": len(values),
            "type": "SCALAR" if indices or values.shape[1] == 1 else f"VEC{values.shape[1]}",
        }
        return self.add("accessors", entry | details)

    def texture(self, texture: Texture) -> Json:
        """What a material holds to name the texture."""
        if id(texture.source) not in self._images:
            content, kind = texture.encoded()
            image = self.add("images", {"bufferView": self.view(content), "mimeType": f"image/{kind}"})
            self._images[id(texture.source)] = texture, image
        codes = {wrap: code for code, wrap in WRAPS.items()}
        sampler = {"wrapS": codes[texture.wrap[0]], "wrapT": codes[texture.wrap[1]]}
        sampler |= {"magFilter": NEAREST} if texture.nearest else {}
        entry = {"source": self._images[id(texture.source)][1], "sampler": self.add("samplers", sampler)}
        mapping: Json = {"index": self.add("textures", entry), "texCoord": texture.uv_set}
        if texture.transform != UNMOVED:
            (a, b, u), (c, d, v), _ = (FLIP_V @ [*texture.transform, (0, 0, 1)] @ FLIP_V).tolist()
            angle = math.atan2(-c, a)
            scale = [math.hypot(a, c), b * math.sin(angle) + d * math.cos(angle)]
            mapping["extensions"] = {"KHR_texture_transform": {"offset": [u, v], "rotation": angle, "scale": scale}}
            self.use("KHR_texture_transform")
        return mapping

    def material(self, material: Material) -> int:
        plain: Json = {
            "baseColorFactor": np.clip(material.base_color, 0, 1).tolist(),
            "metallicFactor": float(np.clip(material.metallic, 0, 1)),
            "roughnessFactor": float(np.clip(material.roughness, 0, 1)),
        }
        entry: Json = {"name": material.name, "pbrMetallicRoughness": plain, "alphaMode": material.alpha_mode.upper()}
        entry |= {"doubleSided": material.double_sided}
        entry |= {"alphaCutoff": material.alpha_cutoff} if material.alpha_mode == "mask" else {}
        if (strength := max(*material.emission, 1.0)) > 1:
            entry["extensions"] = {"KHR_materials_emissive_strength": {"emissiveStrength": strength}}
            self.use("KHR_materials_emissive_strength")
        entry["emissiveFactor"] = [max(each / strength, 0) for each in material.emission]
        color = material.base_color_texture
        channels = [color and replace(color, channel=k) for k in range(3)]
        for holder, name, texture in (
            (
                plain,
                "baseColorTexture",
                _packed(*channels, None if entry["alphaMode"] == "OPAQUE" else material.alpha_texture),
            ),
            (plain, "metallicRoughnessTexture", _packed(None, material.roughness_texture, material.metallic_texture)),
            (entry, "emissiveTexture", material.emission_texture),
            (entry, "normalTexture", material.normal_texture),
        ):
            if texture:
                holder[name] = self.texture(texture)
        if material.normal_texture:
            entry["normalTexture"]["scale"] = material.normal_scale
        return self.add("materials", entry)


def _packed(*channels: Texture | None) -> Texture | None:
    """One image whose k-th channel is what the k-th texture gives. glTF fixes which channel holds what."""
    given = {k: texture for k, texture in enumerate(channels) if texture}
    if not given:
        return None
    first = next(iter(given.values()))
    # The other of metallic and roughness would be read from the same image, so it must be white there.
    complete = len(given) > 1
    if complete and all(each.source is first.source and each.channel == k for k, each in given.items()):
        return first
    from PIL import Image

    planes = {k: Image.fromarray(texture.pixels()[..., texture.channel]) for k, texture in given.items()}
    size = max((plane.size for plane in planes.values()), key=math.prod)
    pixels = np.full((size[1], size[0], 4), 255, np.uint8)
    for k, plane in planes.items():
        pixels[..., k] = np.asarray(plane.resize(size))
    return replace(first, source=pixels)


def _describe(mesh: MeshData) -> _Asset:
    asset = _Asset()
    if len(mesh.faces):
        nodes = [_add_part(asset, name, part) for name, part in separate_parts(mesh)]
        asset.tree |= {"scene": 0, "scenes": [{"nodes": nodes}]}
    return asset


def _add_part(asset: _Asset, name: str, mesh: MeshData) -> int:
    """Gives the number of its node."""
    named: Json = {"name": name} if name else {}
    node, vertices = dict(named), mesh.vertices
    if vertices.dtype != np.float32:  # positions are float32, but a node's translation keeps all its digits
        centre = vertices.min(axis=0) / 2 + vertices.max(axis=0) / 2
        node["translation"] = centre.tolist()
        vertices = vertices - centre
    arrays, faces = _vertex_arrays(mesh, as_float32(vertices, "glTF"))
    positions = arrays.pop("POSITION")
    extremes = {"min": [float(axis.min()) for axis in positions.T], "max": [float(axis.max()) for axis in positions.T]}
    names = {"POSITION": asset.accessor(positions, **extremes)}
    names |= {name: asset.accessor(values) for name, values in arrays.items()}

    look, primitives = mesh.appearance, []
    # Without a material, a viewer would ignore the alpha of the vertices.
    default = _SEE_THROUGH if "COLOR_0" in arrays and arrays["COLOR_0"][:, 3].min() < 0.998 else None
    groups = [(-1, faces)]
    if look.face_materials is not None:
        order = np.argsort(look.face_materials, kind="stable")
        numbers, starts = np.unique(look.face_materials[order], return_index=True)
        groups = list(zip(numbers, np.split(faces[order], starts[1:]), strict=True))
    for number, own in groups:
        primitives.append({"attributes": names, "indices": asset.accessor(own.reshape(-1))})
        if material := default if number < 0 else look.materials[number]:
            if material not in asset.materials:
                unmapped = {key: None for key, texture in material._textures() if texture.uv_set >= len(look.uv_sets)}
                asset.materials[material] = asset.material(replace(material, **unmapped))  # type: ignore[arg-type]
            primitives[-1]["material"] = asset.materials[material]
    return asset.add("nodes", node | {"mesh": asset.add("meshes", named | {"primitives": primitives})})


def _vertex_arrays(mesh: MeshData, positions: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Arrays by glTF's names, and the faces. A vertex is repeated where its corners differ, as along a seam."""
    # glTF's colours are linear, a name of one's own starts with an underscore, and a value has at most 4 parts.
    parts = [
        (name + f"_{start // 4}" * (values.shape[1] > 4), values[:, start : start + 4])
        for name, values in mesh.attributes.items()
        if name != "color"
        for start in range(0, values.shape[1], 4)
    ]
    arrays = {"POSITION": positions}
    arrays |= {"COLOR_0": to_linear(mesh.attributes["color"]).clip(0, 1)} if "color" in mesh.attributes else {}
    arrays |= {f"_{name}": values for name, values in plain_names(parts).items()}

    look = mesh.appearance
    at_corners = {f"TEXCOORD_{k}": uv.at_corners() * [1, -1] + [0, 1] for k, uv in enumerate(look.uv_sets)}
    at_corners |= {"NORMAL": mesh.unit_normals()} if look.normals else {}
    at_corners |= {"TANGENT": look.tangents.at_corners()} if look.tangents else {}
    if look.face_colors is not None:
        own = arrays.pop("COLOR_0")[mesh.faces] if "COLOR_0" in arrays else np.ones((len(mesh.faces), 3, 4))
        at_corners["COLOR_0"] = own * to_linear(look.face_colors).clip(0, 1)[:, None]
    if not at_corners:
        return arrays, mesh.faces
    table, rows = distinct_positions(np.dstack([mesh.faces, *at_corners.values()]).reshape(3 * len(mesh.faces), -1))
    columns = np.split(table[:, 1:], np.cumsum([values.shape[2] for values in at_corners.values()])[:-1], axis=1)
    arrays = {name: values[table[:, 0].astype(np.int64)] for name, values in arrays.items()}
    return arrays | dict(zip(at_corners, columns, strict=True)), rows.reshape(-1, 3)
