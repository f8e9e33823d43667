"""A 3MF file's build as one mesh, in millimetres. Run it with `native.read_apart`."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import lib3mf
import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.archives import open_zip
from warpvdb._io.meshes.colors import to_linear
from warpvdb._io.meshes.corners import make_part
from warpvdb._io.meshes.data import CornerValues, MeshData, left_out
from warpvdb._io.meshes.instances import Group, SharedGroups, unit_note
from warpvdb._io.meshes.materials import Material, Wrap
from warpvdb._io.meshes.native import one_line
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.three_mf.package import prusa_modifiers, repack

_MILLIMETRES = {"MicroMeter": 1e-3, "MilliMeter": 1.0, "CentiMeter": 10.0, "Inch": 25.4, "Foot": 304.8, "Meter": 1e3}
_WRAPS: dict[str, Wrap] = {"Wrap": "repeat", "Mirror": "mirror"}
_NOT_PRINTED = "modifier or negative part"


def read(content: bytes, side: SideFiles) -> MeshData:
    archive = open_zip(content)
    path, modifiers = Path(tempfile.gettempdir(), "model.3mf"), prusa_modifiers(archive)
    collapsed = repack(archive, path, keep_face_numbers=bool(modifiers))
    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    try:
        reader.ReadFromFile(str(path))
    except lib3mf.ELib3MFException as error:
        raise InputError(f"it is not a 3MF file, or is damaged ({one_line(error)})") from None

    build, whole, items = _Build(model, modifiers, side), Group(), model.GetBuildItems()
    while items.MoveNext():
        item = items.GetCurrent()
        whole.add(build.group(item.GetObjectResource()), _matrix(item.GetObjectTransform()))
    scale = _MILLIMETRES[lib3mf.ModelUnit(model.GetUnit()).name]
    build.skipped["one- or two-cornered face"] = collapsed
    notes = [note for noun, count in build.skipped.items() for note in left_out(count, noun)]
    return whole.flattened(scale, [unit_note(scale, "millimetres"), *notes])


class _Build:
    def __init__(self, model: lib3mf.Model, modifiers: dict[int, list[tuple[int, int]]], side: SideFiles) -> None:
        self.model, self.modifiers, self.side = model, modifiers, side
        self.groups = SharedGroups()
        self.skipped: Counter[str] = Counter()
        self.materials: dict[tuple[int, int], Material | None] = {}

    def group(self, source: lib3mf.Object) -> Group:
        number = source.GetUniqueResourceID()
        return self.groups.get(number, lambda: self._group(source, number))

    def _group(self, source: lib3mf.Object, number: int) -> Group:
        group = Group()
        if source.GetType() == lib3mf.ObjectType.Other:  # which Bambu Studio and OrcaSlicer give to their modifiers
            self.skipped[_NOT_PRINTED] += 1
        elif source.IsMeshObject():
            return Group(self._part(self.model.GetMeshObjectByID(number)))
        elif source.IsComponentsObject():
            holder = self.model.GetComponentsObjectByID(number)
            for component in map(holder.GetComponent, range(holder.GetComponentCount())):
                group.add(self.group(component.GetObjectResource()), _matrix(component.GetTransform()))
        else:
            self.skipped["level set"] += 1
        return group

    def _part(self, source: lib3mf.MeshObject) -> MeshData:
        vertices = np.frombuffer(b"".join(source.GetVertices()), np.float32).reshape(-1, 3).copy()
        faces = np.frombuffer(b"".join(source.GetTriangleIndices()), np.uint32).reshape(-1, 3)
        self.skipped["lattice beam"] += source.BeamLattice().GetBeamCount()
        kept = np.ones(len(faces), bool)
        for first, last in self.modifiers.get(source.GetModelResourceID(), ()):
            kept[first : last + 1] = False
            self.skipped[_NOT_PRINTED] += 1
        if not kept.any():
            return MeshData(vertices, faces[kept])

        # Each row is a group of properties, then an entry of that group for each corner.
        properties = np.frombuffer(b"".join(source.GetAllTriangleProperties()), np.uint32).reshape(-1, 4)[kept]
        default_group, default_entry, has_default = source.GetObjectLevelProperty()
        if has_default:
            properties[properties[:, 0] == 0] = [default_group, *[default_entry] * 3]
        faces = faces[kept]
        if not kept.all():
            used, rows = np.unique(faces, return_inverse=True)
            vertices, faces = vertices[used], rows.reshape(-1, 3).astype(np.uint32)
        if not properties[:, 0].any():
            return make_part(vertices, faces)

        keys = properties[:, :1].astype(np.int64) << 32 | properties[:, 1:]
        distinct, rows = np.unique(keys, return_inverse=True)
        rows = rows.reshape(-1, 3)
        looks = _Looks(len(distinct))
        for row, key in enumerate(distinct.tolist()):
            if key >> 32:
                self._look_up(key >> 32, key & 0xFFFFFFFF, looks, row)
        uv = CornerValues(looks.uv, rows) if looks.has_uv else None
        colors = CornerValues(looks.colors, rows) if looks.has_colors else None
        return make_part(vertices, faces, [uv], None, colors, looks.materials, rows[:, 0])

    def _look_up(self, number: int, entry: int, looks: "_Looks", row: int) -> None:
        kind = self.model.GetPropertyTypeByID(number)
        if kind == lib3mf.PropertyType.Colors:
            looks.colors[row], looks.has_colors = _color(self.model.GetColorGroupByID(number).GetColor(entry)), True
        elif kind == lib3mf.PropertyType.BaseMaterial:
            if (number, entry) not in self.materials:
                bases = self.model.GetBaseMaterialGroupByID(number)
                *rgb, alpha = to_linear(_color(bases.GetDisplayColor(entry))).tolist()
                color = (*rgb, alpha or 1.0)  # SolidWorks writes an alpha of 0 for an opaque part
                self.materials[number, entry] = Material(
                    bases.GetName(entry), color, alpha_mode="blend" if color[3] < 1 else "opaque"
                )
            looks.materials[row] = self.materials[number, entry]
        elif kind == lib3mf.PropertyType.TexCoord:
            coordinates = self.model.GetTexture2DGroupByID(number)
            if (number, 0) not in self.materials:
                self.materials[number, 0] = self._textured(coordinates.GetTexture2D())
            place = coordinates.GetTex2Coord(entry)
            looks.uv[row], looks.has_uv, looks.materials[row] = (place.U, place.V), True, self.materials[number, 0]
        elif kind == lib3mf.PropertyType.Composite:
            mixes = self.model.GetCompositeMaterialsByID(number)
            bases, shares = mixes.GetBaseMaterialGroup(), mixes.GetComposite(entry)
            weights = np.array([each.MixingRatio for each in shares]) + 1e-12
            colors = [_color(bases.GetDisplayColor(each.PropertyID)) for each in shares]
            looks.colors[row], looks.has_colors = np.average(colors, 0, weights), True
        elif kind == lib3mf.PropertyType.Multi:
            stack = self.model.GetMultiPropertyGroupByID(number)
            for k, layer_entry in enumerate(stack.GetMultiProperty(entry)):
                layer = stack.GetLayer(k)
                if layer.TheBlendMethod != lib3mf.BlendMethod.Multiply:  # it covers the layers below
                    looks.colors[row], looks.materials[row] = 1, None
                self._look_up(layer.ResourceID, layer_entry, looks, row)

    def _textured(self, source: lib3mf.Texture2D) -> Material | None:
        path = Path(tempfile.gettempdir(), "texture")
        attachment = source.GetAttachment()
        attachment.WriteToFile(str(path))
        name = attachment.GetPath().rpartition("/")[2]
        if not (image := self.side.embedded_texture(name, path.read_bytes())):
            return None
        u, v = (_WRAPS.get(lib3mf.TextureTileStyle(each).name, "clamp") for each in source.GetTileStyleUV())
        nearest = source.GetFilter() == lib3mf.TextureFilter.Nearest
        return Material(name, base_color_texture=replace(image, wrap=(u, v), nearest=nearest))


class _Looks:
    """What each of a part's distinct properties stands for."""

    def __init__(self, count: int) -> None:
        self.colors, self.uv = np.ones((count, 4), np.float32), np.zeros((count, 2), np.float32)
        self.materials: list[Material | None] = [None] * count
        self.has_colors = self.has_uv = False


def _color(color: lib3mf.Color) -> np.ndarray:
    return np.array([color.Red, color.Green, color.Blue, color.Alpha]) / 255


def _matrix(transform: lib3mf.Transform) -> np.ndarray:
    return np.vstack([np.frombuffer(transform, np.float32).reshape(4, 3).T, [0, 0, 0, 1]])
