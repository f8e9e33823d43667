"""Reading glTF's materials, textures and samplers."""

import math
from dataclasses import replace
from functools import cache, partial
from urllib.parse import unquote

import numpy as np

from warpvdb._io.meshes.gltf.buffers import Document, Json
from warpvdb._io.meshes.materials import AlphaMode, Material, Texture, UvTransform, Wrap
from warpvdb._io.meshes.side_files import SideFiles

WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
NEAREST = 9728
FLIP_V = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]])  # glTF's v runs down the image, and ours up
_READ = ("KHR_materials_emissive_strength", "KHR_materials_pbrSpecularGlossiness")
_ALPHA_MODES: dict[str, AlphaMode] = {"MASK": "mask", "BLEND": "blend"}


class Materials:
    """A file's materials by number. Each is read once, and so is each image."""

    def __init__(self, document: Document, side: SideFiles) -> None:
        self._document, self._side = document, side
        self.material, self._image = cache(self._read_material), cache(self._read_image)

    def _read_material(self, number: int) -> Material:
        entry = self._document.item("materials", number)
        plain, extensions = entry.get("pbrMetallicRoughness", {}), entry.get("extensions", {})
        self._side.lost_channels |= {"occlusion"} if "occlusionTexture" in entry else set()
        self._side.lost_channels |= {
            name.removeprefix("KHR_materials_")[:60] for name in extensions if name not in _READ
        }
        color_map = self._texture(plain.get("baseColorTexture"))
        metal_map = self._texture(plain.get("metallicRoughnessTexture"))
        strength = float(extensions.get("KHR_materials_emissive_strength", {}).get("emissiveStrength", 1))
        material = Material(
            str(entry.get("name", "")),
            _floats(plain.get("baseColorFactor"), 1, 4),
            alpha_mode=_ALPHA_MODES.get(entry.get("alphaMode", ""), "opaque"),
            alpha_cutoff=float(entry.get("alphaCutoff", 0.5)),
            metallic=float(plain.get("metallicFactor", 1)),
            roughness=float(plain.get("roughnessFactor", 1)),
            emission=tuple(strength * each for each in _floats(entry.get("emissiveFactor"), 0, 3)),
            emission_texture=self._texture(entry.get("emissiveTexture")),
            normal_texture=self._texture(entry.get("normalTexture")),
            normal_scale=float(entry.get("normalTexture", {}).get("scale", 1)),
            double_sided=bool(entry.get("doubleSided")),
        )
        if (glossy := extensions.get("KHR_materials_pbrSpecularGlossiness")) is not None:
            material, color_map, metal_map = self._from_glossiness(material, glossy)
        return replace(
            material,
            base_color_texture=color_map,
            alpha_texture=color_map and replace(color_map, channel=3),
            metallic_texture=metal_map and replace(metal_map, channel=2),
            roughness_texture=metal_map and replace(metal_map, channel=1),
        )

    def _from_glossiness(self, material: Material, glossy: Json) -> tuple[Material, Texture | None, Texture | None]:
        """An older model of materials. Its maps are converted when they are first wanted."""
        factors = {
            "diffuseFactor": _floats(glossy.get("diffuseFactor"), 1, 4),
            "specularFactor": _floats(glossy.get("specularFactor"), 1, 3),
            "glossinessFactor": float(glossy.get("glossinessFactor", 1)),
        }
        names = ("diffuseTexture", "specularGlossinessTexture")
        maps = {name: texture for name in names if (texture := self._texture(glossy.get(name)))}
        converted = cache(partial(_as_metal, factors, maps))
        if not maps:
            color, metallic, roughness = converted()["factors"]
            return replace(material, base_color=color, metallic=metallic, roughness=roughness), None, None
        first, material = (
            next(iter(maps.values())),
            replace(material, base_color=(1.0,) * 4, metallic=1.0, roughness=1.0),
        )
        return (
            material,
            replace(first, source=lambda: converted()["color"]),
            replace(first, source=lambda: converted()["metal"]),
        )

    def _texture(self, mapping: Json | None) -> Texture | None:
        if not mapping or not self._side.wants_textures:
            return None
        entry = self._document.item("textures", mapping["index"])
        others = [each["source"] for each in entry.get("extensions", {}).values() if "source" in each]
        sources = [entry["source"], *others] if "source" in entry else others
        if (texture := next(filter(None, map(self._image, sources)), None)) is None:
            return None
        sampler = self._document.item("samplers", entry["sampler"]) if "sampler" in entry else {}
        change = mapping.get("extensions", {}).get("KHR_texture_transform", {})
        return replace(
            texture,
            uv_set=max(int(change.get("texCoord", mapping.get("texCoord", 0))), 0),
            transform=_transform(change),
            wrap=(WRAPS.get(sampler.get("wrapS", 0), "repeat"), WRAPS.get(sampler.get("wrapT", 0), "repeat")),
            nearest=sampler.get("magFilter") == NEAREST,
        )

    def _read_image(self, number: int) -> Texture | None:
        image = self._document.item("images", number)
        name = str(image.get("name") or f"image {number}")
        if "bufferView" in image:
            return self._side.embedded_texture(name, bytes(self._document.view(image["bufferView"])))
        if image["uri"].startswith("data:"):
            return self._side.embedded_texture(name, self._document.fetch(image["uri"]))
        return self._side.texture(unquote(image["uri"]))


def _floats(given: list[float] | None, default: float, count: int) -> tuple[float, ...]:
    return tuple(map(float, [*(given or ()), *[default] * count][:count]))


def _transform(change: Json) -> UvTransform:
    cosine, sine = math.cos(change.get("rotation", 0)), math.sin(change.get("rotation", 0))
    matrix = np.eye(3)
    matrix[:2, :2] = np.array([[cosine, sine], [-sine, cosine]]) * _floats(change.get("scale"), 1, 2)
    matrix[:2, 2] = _floats(change.get("offset"), 0, 2)
    u, v, _ = (FLIP_V @ matrix @ FLIP_V).tolist()
    return tuple(u), tuple(v)


def _as_metal(factors: Json, maps: dict[str, Texture]) -> Json:
    from PIL import Image
    from trimesh.visual.gloss import specular_to_pbr

    given: Json = {name: Image.fromarray(texture.pixels()) for name, texture in maps.items()}
    plain = specular_to_pbr(**factors, **given)
    color = _floats(plain.get("baseColorFactor"), 1, 4)
    metallic, roughness = (float(np.mean(plain.get(name, 1))) for name in ("metallicFactor", "roughnessFactor"))
    if not maps:
        return {"factors": (color, metallic, roughness)}
    metal = plain.get("metallicRoughnessTexture") or Image.new("RGB", (1, 1), "white")
    return {
        "color": np.asarray(plain["baseColorTexture"].convert("RGBA")),
        "metal": np.rint(np.asarray(metal.convert("RGBA")) * np.clip([1, roughness, metallic, 1], 0, 1)).astype(
            np.uint8
        ),
    }
