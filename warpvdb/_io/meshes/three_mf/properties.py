"""The colours, materials and textures of a 3MF object. Where their markup is broken, the faces go without."""

from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from warpvdb._io.meshes.colors import to_linear
from warpvdb._io.meshes.corners import make_part
from warpvdb._io.meshes.data import CornerValues, MeshData
from warpvdb._io.meshes.materials import Material, Wrap
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.three_mf.package import Model, Package, Triangles, whole_number

_WRAPS: dict[str, Wrap] = {"wrap": "repeat", "mirror": "mirror"}


class _Look(NamedTuple):
    """What one entry of a property group stands for."""

    color: np.ndarray | None = None
    uv: tuple[float, float] | None = None
    material: Material | None = None


class Properties:
    def __init__(self, package: Package, side: SideFiles) -> None:
        self._package = package
        self._side = side
        self._materials: dict[Element, Material | None] = {}

    def dressed(self, model: Model, source: Element, mesh: Triangles) -> MeshData:
        groups, entries = _at_corners(source, mesh)
        if (groups < 0).all():
            return make_part(mesh.vertices, mesh.faces)
        keys = np.where(groups[:, None] < 0, -1, groups[:, None] << 32 | entries.clip(0))
        distinct, rows = np.unique(keys, return_inverse=True)
        rows = rows.reshape(-1, 3)
        looks = [self._look_or_note(model, key >> 32, key & 0xFFFFFFFF) for key in distinct.tolist()]
        uv = colors = None
        if any(each.uv for each in looks):
            uv = CornerValues(np.array([each.uv or (0, 0) for each in looks], np.float32), rows)
        if any(each.color is not None for each in looks):
            table = [np.ones(4) if each.color is None else each.color for each in looks]
            colors = CornerValues(np.array(table, np.float32), rows)
        return make_part(mesh.vertices, mesh.faces, [uv], None, colors, [each.material for each in looks], rows[:, 0])

    def _look_or_note(self, model: Model, number: int, entry: int) -> _Look:
        try:
            return self._look(model, model.resources[number], entry) if number >= 0 else _Look()
        except (LookupError, ValueError, ZeroDivisionError):
            self._side.leave_out("material", f"group {number}", "it is missing, or its markup is broken")
            return _Look()

    def _look(self, model: Model, group: Element, entry: int) -> _Look:
        element = group[entry]
        if "displaypropertiesid" in group.attrib:
            self._side.lost_channels.add("3MF's display properties")
        match group.tag:
            case "colorgroup":
                return _Look(color=_color(element.attrib["color"]))
            case "basematerials":
                return _Look(material=self._base_material(element))
            case "texture2dgroup":
                material = self._textured(model.resources[int(group.attrib["texid"])])
                return _Look(uv=(float(element.attrib["u"]), float(element.attrib["v"])), material=material)
            case "compositematerials":
                bases = model.resources[int(group.attrib["matid"])]
                colors = [_color(bases[int(k)].attrib["displaycolor"]) for k in group.attrib["matindices"].split()]
                shares = np.array([*element.attrib["values"].split(), *[0] * len(colors)], float)[: len(colors)]
                return _Look(color=np.average(colors, 0, shares + 1e-12))
            case "multiproperties":
                return self._layered(model, group, element)
        raise LookupError(group.tag)

    def _layered(self, model: Model, group: Element, element: Element) -> _Look:
        layers = [model.resources[int(number)] for number in group.attrib["pids"].split()]
        entries = [*map(int, element.attrib["pindices"].split()), *[0] * len(layers)]
        methods = ["mix", *group.get("blendmethods", "").split(), *["mix"] * len(layers)]
        look = _Look()
        for layer, entry, method in zip(layers, entries, methods, strict=False):
            if layer.tag == "multiproperties":
                raise ValueError("layers may not nest")
            above = self._look(model, layer, entry)
            below = look if method == "multiply" else _Look()  # a layer that is mixed in covers those below
            look = _Look(*(old if new is None else new for old, new in zip(below, above, strict=True)))  # type: ignore[arg-type]
        return look

    def _base_material(self, base: Element) -> Material | None:
        if base not in self._materials:
            *rgb, alpha = to_linear(_color(base.attrib["displaycolor"])).tolist()
            color = (*rgb, alpha or 1.0)  # SolidWorks writes an alpha of 0 for an opaque part
            self._materials[base] = Material(
                base.get("name", ""), color, alpha_mode="blend" if color[3] < 1 else "opaque"
            )
        return self._materials[base]

    def _textured(self, source: Element) -> Material | None:
        if source not in self._materials:
            self._materials[source] = None
            name = source.attrib["path"].rpartition("/")[2]
            if (content := self._package.content(source.attrib["path"])) is None:
                self._side.leave_out("texture", name, "it is not in the package")
            elif image := self._side.embedded_texture(name, content):
                u, v = (_WRAPS.get(source.get(key, "wrap"), "clamp") for key in ("tilestyleu", "tilestylev"))
                image = replace(image, wrap=(u, v), nearest=source.get("filter") == "nearest")
                self._materials[source] = Material(name, base_color_texture=image)
        return self._materials[source]


def _at_corners(source: Element, mesh: Triangles) -> tuple[np.ndarray, np.ndarray]:
    """(F,) groups and (F, 3) entries. What a face does not state is its object's, or its first corner's."""
    stated = np.tile(
        [whole_number(source.get("pid")), whole_number(source.get("pindex")), -1, -1], (len(mesh.faces), 1)
    )
    faces = mesh.properties[:, 0]
    stated[faces] = np.where(mesh.properties[:, 1:] < 0, stated[faces], mesh.properties[:, 1:])
    return stated[:, 0].astype(np.int64), np.where(stated[:, 1:] < 0, stated[:, 1:2], stated[:, 1:])


def _color(text: str) -> np.ndarray:
    channels = bytes.fromhex(text.strip().removeprefix("#"))
    if len(channels) not in (3, 4):
        raise ValueError(text)
    return np.array([*channels, 255][:4]) / 255
