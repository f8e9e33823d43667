"""Writes a mesh as a USD layer, in its own unit and axis, with a prim for each part and UsdPreviewSurface materials."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade, Vt

from warpvdb._io.meshes.colors import to_linear
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.materials import UNMOVED, Material, Texture
from warpvdb._io.meshes.parts import separate_parts
from warpvdb._io.meshes.positions import as_float32

_Types = Sdf.ValueTypeNames
_PACKAGED = 315_619_200  # the time of each member of a package, early in 1980, so that it depends on the mesh alone


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    extension = companions.model.suffix.lower()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warpvdb-")))
        images = Companions(folder / "texture") if extension == ".usdz" else companions
        stage = _stage(mesh, images.add_image)
        members = sorted(folder.iterdir())
        path = folder / ("mesh.usda" if extension == ".usda" else "mesh.usdc")
        if not stage.GetRootLayer().Export(str(path)):
            raise OSError("USD could not write the layer")
        if extension == ".usdz":
            members, path = [path, *members], folder / "mesh.usdz"
            with (getattr(Sdf, "ZipFileWriter", None) or Usd.ZipFileWriter).CreateNew(str(path)) as package:
                for member in members:
                    os.utime(member, (_PACKAGED, _PACKAGED))
                    package.AddFile(str(member), member.name)
        shutil.copyfileobj(stack.enter_context(path.open("rb")), file)


def _stage(mesh: MeshData, add_image: Callable[[Texture], str]) -> Usd.Stage:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageMetersPerUnit(stage, mesh.frame.unit or 1.0)
    UsdGeom.SetStageUpAxis(stage, (mesh.frame.up or "y").upper())
    stage.SetDefaultPrim(add_mesh(stage, "/Model", mesh, add_image))
    return stage


def add_mesh(stage: Usd.Stage, root: str, mesh: MeshData, add_image: Callable[[Texture], str]) -> Usd.Prim:
    """A new prim at the path `root`, with the parts and materials below it."""
    top = UsdGeom.Xform.Define(stage, root).GetPrim()
    mesh = replace(mesh, vertices=as_float32(mesh.vertices, "USD"))

    @cache
    def material(number: int) -> UsdShade.Material:
        source = mesh.appearance.materials[number]
        UsdGeom.Scope.Define(stage, f"{root}/Materials")
        made = UsdShade.Material.Define(stage, f"{root}/Materials/m{number}_{_identifier(source.name)}")
        _show_as(made.GetPrim(), source.name)
        _Network(made, add_image).build(source, _is_painted(mesh))
        return made

    taken = {"Materials"}
    for number, (name, part) in enumerate(separate_parts(mesh)):
        identifier = re.sub(r"^(?=\d)", "_", _identifier(name)) or "Mesh"
        while identifier in taken:
            identifier += f"_{number}"
        taken.add(identifier)
        shape = UsdGeom.Mesh.Define(stage, f"{root}/{identifier}")
        _show_as(shape.GetPrim(), name)
        _fill(shape, part, material)
    return top


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name[:60], flags=re.ASCII)


def _show_as(prim: Usd.Prim, name: str) -> None:
    """A prim's own name allows few characters, and must differ from its siblings'."""
    if name and name != prim.GetName():
        prim.SetDisplayName(name.replace("\0", "?").encode(errors="replace").decode())


def _is_painted(mesh: MeshData) -> bool:
    return "color" in mesh.attributes or mesh.appearance.face_colors is not None


def _fill(shape: UsdGeom.Mesh, mesh: MeshData, material: Callable[[int], UsdShade.Material]) -> None:
    look, vertices = mesh.appearance, mesh.vertices
    shape.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(vertices))
    shape.CreateFaceVertexCountsAttr(_integers(np.full(len(mesh.faces), 3)))
    shape.CreateFaceVertexIndicesAttr(_integers(mesh.faces))
    shape.CreateSubdivisionSchemeAttr("none")
    if len(vertices):
        shape.CreateExtentAttr(Vt.Vec3fArray.FromNumpy(np.array([vertices.min(axis=0), vertices.max(axis=0)])))
    if any(each.double_sided for each in look.materials):
        shape.CreateDoubleSidedAttr(True)

    def primvar(name: str, kind: Sdf.ValueTypeName, values: np.ndarray, interpolation: str) -> UsdGeom.Primvar:
        made = UsdGeom.PrimvarsAPI(shape).CreatePrimvar(name, kind, interpolation)
        made.Set(kind.type.pythonClass.FromNumpy(np.ascontiguousarray(values, np.float32)))
        return made

    for k, uv in enumerate(look.uv_sets):
        primvar(_uv_name(k), _Types.TexCoord2fArray, uv.values, "faceVarying").SetIndices(_integers(uv.rows))
    if look.normals:
        normals, corners = look.normals.at_corners(), vertices[mesh.faces].astype(np.float64)
        own = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
        normals = np.where(normals.any(axis=2, keepdims=True), normals, own).reshape(-1, 3)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
        primvar("normals", _Types.Normal3fArray, normals, "faceVarying")
    if _is_painted(mesh):
        colors, interpolation = _display_colors(mesh)
        primvar("displayColor", _Types.Color3fArray, colors[:, :3], interpolation)
        if (colors[:, 3] < 1).any():
            primvar("displayOpacity", _Types.FloatArray, colors[:, 3], interpolation)

    if look.face_materials is not None and look.materials:
        binder = UsdShade.MaterialBindingAPI.Apply(shape.GetPrim())
        for number in np.unique(look.face_materials[look.face_materials >= 0]).tolist():
            made, faces = material(number), np.flatnonzero(look.face_materials == number)
            if len(faces) == len(mesh.faces):
                binder.Bind(made)
            else:
                subset = binder.CreateMaterialBindSubset(made.GetPrim().GetName(), _integers(faces))
                UsdShade.MaterialBindingAPI.Apply(subset.GetPrim()).Bind(made)


def _display_colors(mesh: MeshData) -> tuple[np.ndarray, str]:
    """Linear colours and their interpolation. A preview surface cannot multiply, so they include its factor."""
    look = mesh.appearance
    of_faces = np.ones((len(mesh.faces), 4)) if look.face_colors is None else to_linear(look.face_colors)
    if look.face_materials is not None:
        of_faces[:, :3] *= np.array([*(each.base_color[:3] for each in look.materials), (1, 1, 1)])[look.face_materials]
    if "color" not in mesh.attributes:
        return of_faces, "uniform"
    of_vertices = to_linear(mesh.attributes["color"])
    if (of_faces == 1).all():
        return of_vertices, "vertex"
    return (of_vertices[mesh.faces] * of_faces[:, None]).reshape(-1, 4), "faceVarying"


class _Network:
    def __init__(self, material: UsdShade.Material, add_image: Callable[[Texture], str]) -> None:
        self.material, self.add_image = material, add_image
        self.surface = self._shader("surface", "UsdPreviewSurface")

    def build(self, source: Material, painted: bool) -> None:
        self.material.CreateSurfaceOutput().ConnectToSource(self.surface.CreateOutput("surface", _Types.Token))
        if painted and not source.base_color_texture:
            colors = self._reader("colors", "displayColor", "float3", _Types.Float3)
            self.surface.CreateInput("diffuseColor", _Types.Color3f).ConnectToSource(colors)
        else:
            self._input("diffuseColor", source.base_color[:3], source.base_color_texture)
        self._input("emissiveColor", source.emission, source.emission_texture)
        self._input("metallic", [source.metallic], source.metallic_texture)
        self._input("roughness", [source.roughness], source.roughness_texture)
        if source.alpha_mode != "opaque":
            texture = source.alpha_texture or source.base_color_texture
            self._input("opacity", source.base_color[3:], texture, None if source.alpha_texture else 3)
        if source.alpha_mode == "mask":
            self._input("opacityThreshold", [source.alpha_cutoff], None)
        if source.normal_texture:
            image = self._image("normal", _strengthened(source.normal_texture, source.normal_scale), "raw")
            image.CreateInput("scale", _Types.Float4).Set(Gf.Vec4f(2, 2, 2, 1))
            image.CreateInput("bias", _Types.Float4).Set(Gf.Vec4f(-1, -1, -1, 0))
            self.surface.CreateInput("normal", _Types.Normal3f).ConnectToSource(
                image.CreateOutput("rgb", _Types.Float3)
            )

    def _input(self, name: str, factor: Sequence[float], texture: Texture | None, channel: int | None = None) -> None:
        factor, is_color = [float(each) for each in factor], len(factor) == 3
        made = self.surface.CreateInput(name, _Types.Color3f if is_color else _Types.Float)
        if not texture:
            made.Set(Gf.Vec3f(*factor) if is_color else factor[0])
            return
        image = self._image(name, texture, "sRGB" if is_color else "raw")
        image.CreateInput("scale", _Types.Float4).Set(Gf.Vec4f(*([*factor, 1.0] if is_color else factor * 4)))
        output = "rgb" if is_color else "rgba"[texture.channel if channel is None else channel]
        made.ConnectToSource(image.CreateOutput(output, _Types.Float3 if is_color else _Types.Float))

    def _image(self, name: str, texture: Texture, color_space: str) -> UsdShade.Shader:
        place = self._reader(_uv_name(texture.uv_set), _uv_name(texture.uv_set), "float2", _Types.Float2)
        if texture.transform != UNMOVED:
            # USD scales, turns and then shifts. It has no shear.
            (a, b, shift_u), (c, d, shift_v) = texture.transform
            angle, move = float(np.arctan2(c, a)), self._shader(f"{name}_transform", "UsdTransform2d")
            move.CreateInput("in", _Types.Float2).ConnectToSource(place)
            move.CreateInput("rotation", _Types.Float).Set(float(np.degrees(angle)))
            move.CreateInput("scale", _Types.Float2).Set(
                Gf.Vec2f(np.hypot(a, c), d * np.cos(angle) - b * np.sin(angle))
            )
            move.CreateInput("translation", _Types.Float2).Set(Gf.Vec2f(float(shift_u), float(shift_v)))
            place = move.CreateOutput("result", _Types.Float2)
        image = self._shader(name, "UsdUVTexture")
        image.CreateInput("file", _Types.Asset).Set(f"./{self.add_image(texture)}")
        image.CreateInput("st", _Types.Float2).ConnectToSource(place)
        for key, value in (("sourceColorSpace", color_space), ("wrapS", texture.wrap[0]), ("wrapT", texture.wrap[1])):
            image.CreateInput(key, _Types.Token).Set(value)
        return image

    def _reader(self, name: str, primvar: str, type_name: str, kind: Sdf.ValueTypeName) -> UsdShade.Output:
        reader = self._shader(name, f"UsdPrimvarReader_{type_name}")
        reader.CreateInput("varname", _Types.String).Set(primvar)
        return reader.CreateOutput("result", kind)

    def _shader(self, name: str, kind: str) -> UsdShade.Shader:
        shader = UsdShade.Shader.Define(self.material.GetPrim().GetStage(), self.material.GetPath().AppendChild(name))
        shader.CreateIdAttr(kind)
        return shader


def _strengthened(normals: Texture, strength: float) -> Texture:
    """USD's validator allows a normal map only one scale, so any other goes into the image."""
    if strength == 1:
        return normals
    pixels = normals.pixels().copy()
    pixels[..., :2] = np.rint(127.5 + strength * (pixels[..., :2] - 127.5)).clip(0, 255)
    return replace(normals, source=pixels)


def _uv_name(number: int) -> str:
    return f"st{number or ''}"


def _integers(values: np.ndarray) -> Vt.IntArray:
    return Vt.IntArray.FromNumpy(values.astype(np.int32).ravel())
