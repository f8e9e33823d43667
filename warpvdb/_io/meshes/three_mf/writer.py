"""Writes a 3MF package. lib3mf's own writer rounds coordinates to fixed decimals and adds random identifiers."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO
from xml.sax.saxutils import escape

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import to_linear, to_srgb
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.materials import Material, Texture
from warpvdb._io.meshes.parts import faces_by_part
from warpvdb._io.meshes.positions import as_float32

_HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n'
_OPC, _SCHEMAS = "http://schemas.openxmlformats.org/package/2006", "http://schemas.microsoft.com/3dmanufacturing"
_TYPES = {
    "rels": "application/vnd.openxmlformats-package.relationships+xml",
    "model": "application/vnd.ms-package.3dmanufacturing-3dmodel+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
}
_TILES = {"repeat": "wrap", "clamp": "clamp", "mirror": "mirror"}
_LARGEST_COORDINATE = 1e9  # that lib3mf reads
_ROWS_AT_ONCE = 2**16
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    vertices = as_float32(mesh.vertices, "3MF")
    if np.abs(vertices).max(initial=0) > _LARGEST_COORDINATE:
        raise InputError(f"3MF holds coordinates up to {_LARGEST_COORDINATE:,.0f}; save it as .ply, .obj or .off")
    proper = (mesh.faces != np.roll(mesh.faces, 1, axis=1)).all(axis=1)  # 3MF forbids a face that repeats a vertex
    if not proper.any():
        raise InputError("3MF cannot hold a mesh that has no faces")
    mesh = MeshData(vertices, mesh.faces[proper], [], mesh.attributes, mesh.appearance.of_faces(proper))
    properties = _Properties(mesh)
    with zipfile.ZipFile(file, "w") as archive:

        def member(name: str, large: bool = False) -> io.TextIOWrapper:
            entry = zipfile.ZipInfo(name)  # dated 1980, so that the same mesh gives the same bytes
            entry.compress_type = zipfile.ZIP_DEFLATED
            return io.TextIOWrapper(archive.open(entry, "w", force_zip64=large), "utf-8", newline="")

        with member("[Content_Types].xml") as text:
            defaults = "".join(f'<Default Extension="{name}" ContentType="{kind}"/>' for name, kind in _TYPES.items())
            text.write(f'{_HEAD}<Types xmlns="{_OPC}/content-types">{defaults}</Types>')
        with member("_rels/.rels") as text:
            text.write(_relationships(["/3D/3dmodel.model"], "3dmodel"))
        with member("3D/3dmodel.model", 100 * len(vertices) + 400 * len(mesh.faces) > zipfile.ZIP64_LIMIT) as text:
            text.writelines(_model(mesh, properties))
        if properties.images:
            with member("3D/_rels/3dmodel.model.rels") as text:
                text.write(_relationships(list(properties.images), "3dtexture"))
        for name, content in properties.images.items():
            archive.writestr(zipfile.ZipInfo(name[1:]), content)


class _Properties:
    """Each face gets a texture, or else its corners' colours, or else its material's colour."""

    def __init__(self, mesh: MeshData) -> None:
        self.resources: list[Iterator[str] | list[str]] = []
        self.images: dict[str, bytes] = {}
        self.rows = np.zeros((len(mesh.faces), 4), np.int64)  # a resource's id, and its entry for each corner
        self.last_id = 0
        look = mesh.appearance
        if not look.tints and "color" not in mesh.attributes:
            return
        materials = [*look.materials, Material("default")]
        slots = np.full(len(mesh.faces), -1) if look.face_materials is None else look.face_materials
        for k, material in enumerate(look.materials):
            texture = material.base_color_texture
            if texture and texture.uv_set < len(look.uv_sets) and (chosen := slots == k).any():
                self._add_texture(material, texture, look.uv_sets[texture.uv_set].of_faces(chosen).at_corners(), chosen)
        if not (plain := self.rows[:, 0] == 0).any():
            return
        factors = np.array([(*m.base_color[:3], 1 if m.alpha_mode == "opaque" else m.base_color[3]) for m in materials])
        if "color" in mesh.attributes or look.face_colors is not None:
            colors = factors[slots[plain], None].repeat(3, axis=1)
            if "color" in mesh.attributes:
                colors *= to_linear(mesh.attributes["color"])[mesh.faces[plain]]
            if look.face_colors is not None:
                colors *= to_linear(look.face_colors[plain, None])
            codes, entries = np.unique(_codes(colors), return_inverse=True)
            self._add("m:colorgroup", "", _rows('<m:color color="#%08X"/>', codes[:, None]), plain, entries)
        else:
            used, entries = np.unique(slots[plain], return_inverse=True)
            bases = [
                f'<base name="{_text(materials[k].name)}" displaycolor="#{code:08X}"/>'
                for k, code in zip(used, _codes(factors[used]), strict=True)
            ]
            self._add("basematerials", "", bases, plain, entries.repeat(3))

    def _add_texture(self, material: Material, texture: Texture, uv: np.ndarray, chosen: np.ndarray) -> None:
        image = texture
        if min(material.base_color[:3]) < 1:  # 3MF has no factor, so it goes into the image
            levels = to_linear(np.arange(256)[:, None].repeat(3, axis=1) / 255) * material.base_color[:3]
            pixels = texture.pixels().copy()
            pixels[..., :3] = np.rint(255 * to_srgb(levels).clip(0, 1)).astype(np.uint8)[pixels[..., :3], [0, 1, 2]]
            image = Texture(pixels)
        content, kind = image.encoded()
        self.last_id += 1
        known = (name for name, other in self.images.items() if other == content)
        name = next(known, f"/3D/Textures/{self.last_id}.{kind}")
        self.images[name] = content
        self.resources.append(
            [
                f'<m:texture2d id="{self.last_id}" path="{name}" contenttype="image/{kind}" '
                f'tilestyleu="{_TILES[texture.wrap[0]]}" tilestylev="{_TILES[texture.wrap[1]]}" '
                f'filter="{"nearest" if texture.nearest else "auto"}"/>\n'
            ]
        )
        matrix = np.array(texture.transform)
        moved = np.nan_to_num(uv.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)
        places, entries = np.unique(moved.view(np.uint64), return_inverse=True)
        lines = _rows('<m:tex2coord u="%.9g" v="%.9g"/>', places.view(np.float32).reshape(-1, 2))
        self._add("m:texture2dgroup", f' texid="{self.last_id}"', lines, chosen, entries)

    def _add(
        self, tag: str, more: str, lines: Iterator[str] | list[str], faces: np.ndarray, entries: np.ndarray
    ) -> None:
        self.last_id += 1
        self.resources += [[f'<{tag} id="{self.last_id}"{more}>\n'], lines, [f"</{tag}>\n"]]
        self.rows[faces, 0], self.rows[faces, 1:] = self.last_id, entries.reshape(-1, 3)


def _model(mesh: MeshData, properties: _Properties) -> Iterator[str]:
    yield f'{_HEAD}<model unit="millimeter" xml:lang="en-US" xmlns="{_SCHEMAS}/core/2015/02" '
    yield f'xmlns:m="{_SCHEMAS}/material/2015/02">\n<resources>\n'
    for lines in properties.resources:
        yield from lines
    parts = faces_by_part(mesh)
    numbers = range(properties.last_id + 1, properties.last_id + 1 + len(parts))
    for number, (name, rows) in zip(numbers, parts, strict=True):
        vertices, faces = mesh.vertices, mesh.faces
        if len(parts) > 1:
            used, corners = np.unique(faces[rows], return_inverse=True)
            vertices, faces = vertices[used], corners.reshape(-1, 3)
        yield from _object(number, name, vertices, faces, properties.rows[rows] if properties.resources else None)
    yield "</resources>\n<build>"
    yield from (f'<item objectid="{number}"/>' for number in numbers)
    yield "</build>\n</model>\n"


def _object(
    number: int, name: str, vertices: np.ndarray, faces: np.ndarray, properties: np.ndarray | None
) -> Iterator[str]:
    named = f' name="{_text(name)}"' if name else ""
    default = "" if properties is None else ' pid="{}" pindex="{}"'.format(*properties[0])
    yield f'<object id="{number}" type="model"{named}{default}>\n<mesh>\n<vertices>\n'
    yield from _rows('<vertex x="%.9g" y="%.9g" z="%.9g"/>', vertices)
    yield "</vertices>\n<triangles>\n"
    if properties is None:
        yield from _rows('<triangle v1="%d" v2="%d" v3="%d"/>', faces)
    else:
        line = '<triangle v1="%d" v2="%d" v3="%d" pid="%d" p1="%d" p2="%d" p3="%d"/>'
        yield from _rows(line, np.hstack([faces, properties]))
    yield "</triangles>\n</mesh>\n</object>\n"


def _text(name: str) -> str:
    """For an attribute. Line breaks become blanks, since lib3mf knows no numeric references."""
    return escape(_NOT_XML.sub(" ", name) or "material", {'"': "&quot;"})


def _rows(line: str, rows: np.ndarray) -> Iterator[str]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        piece = rows[start : start + _ROWS_AT_ONCE]
        yield f"{line}\n" * len(piece) % tuple(piece.ravel().tolist())


def _codes(linear: np.ndarray) -> np.ndarray:
    """0xRRGGBBAA of each colour."""
    return np.rint(255 * to_srgb(np.nan_to_num(linear).clip(0, 1))).astype(np.int64) @ [2**24, 2**16, 2**8, 1]


def _relationships(targets: list[str], kind: str) -> str:
    entries = "".join(
        f'<Relationship Target="{target}" Id="rel{k}" Type="{_SCHEMAS}/2013/01/{kind}"/>'
        for k, target in enumerate(targets)
    )
    return f'{_HEAD}<Relationships xmlns="{_OPC}/relationships">{entries}</Relationships>'
