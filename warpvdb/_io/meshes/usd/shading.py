"""UsdPreviewSurface networks as materials."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdShade

from warpvdb._io.meshes.materials import Material, Texture, Wrap
from warpvdb._io.meshes.usd.layers import Layers

_WRAPS: dict[str, Wrap] = {"clamp": "clamp", "black": "clamp", "mirror": "mirror"}
_LOST_INPUTS = {
    "occlusion": "occlusion",
    "displacement": "displacement",
    "specularColor": "specular map",
    "clearcoat": "clearcoat",
    "ior": "index of refraction",
}


class Shading(NamedTuple):
    material: Material
    uv_names: tuple[str, ...]  # the primvar of each texture's `uv_set`; "" is the mesh's first
    color_name: str  # the primvar that gives the colour, if one does


class Network:
    """Reads one material."""

    def __init__(self, layers: Layers, time: Usd.TimeCode) -> None:
        self.layers, self.time = layers, time
        self.uv_names: list[str] = []

    def shading(self, source: UsdShade.Material) -> Shading | None:
        name = source.GetPrim().GetDisplayName() or source.GetPrim().GetName()
        surfaces = (source.ComputeSurfaceSource(context)[0] for context in ("", "mtlx"))
        if not (surface := next((each for each in surfaces if each and "UsdPreviewSurface" in _kind(each)), None)):
            self.layers.side.leave_out("material", name, "it has no UsdPreviewSurface")
            return None
        color, color_texture = self._input(surface, "diffuseColor", (0.18,) * 3)
        (alpha,), alpha_texture = self._input(surface, "opacity", (1.0,))
        (metallic,), metallic_texture = self._input(surface, "metallic", (0.0,))
        (roughness,), roughness_texture = self._input(surface, "roughness", (0.5,))
        emission, emission_texture = self._input(surface, "emissiveColor", (0.0,) * 3)
        normal_scale, normal_texture = self._input(surface, "normal", (2.0,) * 3)
        for key, channel in _LOST_INPUTS.items():
            if _connected(surface, key)[0] or (key == "clearcoat" and self._value(surface, key)):
                self.layers.side.lost_channels.add(channel)
        cutoff = float(self._value(surface, "opacityThreshold") or 0)
        see_through = alpha_texture or alpha < 1
        if (
            color_texture
            and alpha_texture
            and alpha_texture.source is color_texture.source
            and alpha_texture.channel == 3
        ):
            alpha_texture = None  # a colour texture's own alpha counts already

        reader, _ = _connected(surface, "diffuseColor")
        color_name = str(self._value(reader, "varname") or "") if reader and "PrimvarReader" in _kind(reader) else ""
        material = Material(
            name,
            (*((1.0,) * 3 if color_name else color), alpha),
            color_texture,
            alpha_texture,
            "opaque" if not see_through else "mask" if cutoff else "blend",
            cutoff or 0.5,
            metallic,
            metallic_texture,
            roughness,
            roughness_texture,
            emission,
            emission_texture,
            normal_texture,
            normal_scale[0] / 2 if normal_texture else 1.0,
        )
        return Shading(material, tuple(self.uv_names), color_name)

    def _input(
        self, surface: UsdShade.Shader, name: str, default: tuple[float, ...]
    ) -> tuple[tuple[float, ...], Texture | None]:
        """An input's factor and texture."""
        source, output = _connected(surface, name)
        if source and "UsdUVTexture" in _kind(source) and (texture := self._texture(source)):
            channel = "rgba".index(output) if output in ("r", "g", "b", "a") else 0
            scale = self._numbers(source, "scale", (default[0] if name == "normal" else 1.0,) * 4)
            if name != "normal" and any(self._numbers(source, "bias", (0.0,) * 4)[channel:][: len(default)]):
                self.layers.side.leave_out("bias of the texture", texture.name, "only its scale is read")
            return tuple(np.resize(scale[channel:], len(default)).tolist()), replace(texture, channel=channel)
        if source and not any(kind in _kind(source) for kind in ("UsdUVTexture", "PrimvarReader")):
            self.layers.side.leave_out("shader", source.GetPrim().GetName(), "it is no UsdUVTexture")
        return self._numbers(
            surface, name, (1.0,) * len(default) if source and name == "diffuseColor" else default
        ), None

    def _texture(self, source: UsdShade.Shader) -> Texture | None:
        attribute = _giver(source, "file")
        if not (image := attribute and self.layers.texture(attribute, self.time)):
            return None
        matrix, (reader, _) = np.eye(3), _connected(source, "st")
        if reader and "Transform2d" in _kind(reader):
            angle = np.radians(self._numbers(reader, "rotation", (0.0,))[0])
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            matrix[:2, :2] = turn * self._numbers(reader, "scale", (1.0, 1.0))
            matrix[:2, 2] = self._numbers(reader, "translation", (0.0, 0.0))
            reader, _ = _connected(reader, "in")
        if (uv_name := str(reader and self._value(reader, "varname") or "")) not in self.uv_names:
            self.uv_names.append(uv_name)
        u, v = (_WRAPS.get(str(self._value(source, name)), "repeat") for name in ("wrapS", "wrapT"))
        first, second = matrix[:2].tolist()
        return replace(image, uv_set=self.uv_names.index(uv_name), transform=(tuple(first), tuple(second)), wrap=(u, v))

    def _value(self, shader: UsdShade.Shader, name: str) -> float | str | None:
        return attribute.Get(self.time) if (attribute := _giver(shader, name)) else None

    def _numbers(self, shader: UsdShade.Shader, name: str, default: tuple[float, ...]) -> tuple[float, ...]:
        if (value := self._value(shader, name)) is None:
            return default
        return tuple(np.resize(np.nan_to_num(np.array(value, float)), len(default)).tolist())


def _kind(shader: UsdShade.Shader) -> str:
    return shader.GetIdAttr().Get() or ""


def _giver(shader: UsdShade.Shader, name: str) -> Usd.Attribute | None:
    """The attribute that holds an input's plain value, which may be the material's or a node graph's."""
    if not (wanted := shader.GetInput(name)):
        return None
    return next((each for each in wanted.GetValueProducingAttributes() if each.HasValue()), wanted.GetAttr())


def _connected(shader: UsdShade.Shader, name: str) -> tuple[UsdShade.Shader | None, str]:
    """The shader that feeds an input, and the name of its output."""
    for attribute in wanted.GetValueProducingAttributes(True) if (wanted := shader.GetInput(name)) else ():
        return UsdShade.Shader(attribute.GetPrim()), attribute.GetBaseName()
    return None, ""
