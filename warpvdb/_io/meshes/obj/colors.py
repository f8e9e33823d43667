"""The vertex colours, materials and textures of an OBJ file."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from warpvdb._io.meshes.colors import from_floats
from warpvdb._io.meshes.data import Painted
from warpvdb._io.meshes.obj import shape as obj
from warpvdb._io.meshes.polygons import cut_corners
from warpvdb._io.meshes.side_files import find_side_file, read_texture, warn_left_out
from warpvdb._io.paths import read_bytes
from warpvdb._io.text import plain_text, read_numbers, run_starts, without_comments

_UV = re.compile(rb"\n *vt(?![^ \n])([^\n]*)", re.IGNORECASE)
_UV_OF_CORNER = re.compile(rb"[^\s/]+(?:/([-+]?\d*))?\S*")
_USE = re.compile(rb"\n *usemtl +([^\n]*)", re.IGNORECASE)
_LIBRARY = re.compile(rb"\n *mtllib +([^\n]*)", re.IGNORECASE)
_MAP_OPTIONS = re.compile(
    r"(?:-(?:[ost]|mm|bm|boost|texres)(?: +[-+]?[\d.]+(?= ))+ +|-(?:blend[uv]|cc|clamp|imfchan|type) +\S+ +)*"
)


@dataclass
class _Material:
    color: np.ndarray | None = None
    texture: tuple[str, str] | None = None  # its name, and the subfolder of the file that names it


def read(content: bytes, path: Path) -> list[Painted]:
    """A face has its texture, else its vertices' colours, else its material's: exporters write a grey one anyway."""
    source = b"\n" + plain_text(content)
    text = obj.statements(source)
    numbers, starts, counts = obj.vertex_rows(text, source, [])
    vertices = numbers[starts[:, None] + np.arange(3)]
    sizes, corners = obj.polygons(text, source, len(vertices))
    places, polygon = cut_corners(vertices, sizes, corners)
    part = Painted(vertices, corners[places])

    materials, used = _materials_in_use(source, path)
    used = used[polygon]
    if any(material.texture for material in materials):
        uv, mapped = _uv_of_corners(text, source, sizes)
        texture = cache(lambda named: named and read_texture(path, *named))
        mapped = mapped[places].all(axis=1)
        part.add_textures([texture(material.texture) for material in materials], np.where(mapped, used, -1), uv[places])
    plain = np.ones(len(used), bool) if part.face_textures is None else part.face_textures < 0

    if (colored := counts >= 6).any():
        colored[part.faces[~plain]] = False
        part.attributes["color"] = np.ones((len(vertices), 4))
        part.attributes["color"][colored] = from_floats(numbers[starts[colored, None] + np.arange(3, 6)])
    elif any(material.color is not None for material in materials):
        colors = np.array([np.ones(4) if material.color is None else material.color for material in materials])
        part.face_colors = np.where(plain[:, None], colors[used], 1.0)
    return [part]


def _uv_of_corners(text: bytes, source: bytes, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's texture coordinates, and whether it has any."""
    lines = [*_UV.findall(text), b""]  # the last row serves the corners that have none
    numbers, counts = read_numbers(b"\n".join(line + b" 0 0" for line in lines), source, [])
    table = numbers[run_starts(counts)[:, None] + np.arange(2)]
    words = _UV_OF_CORNER.findall(b"\n".join(obj.FACE.findall(text)))
    rows = obj.rows_named(np.array([int(word or 0) for word in words], np.int64), sizes, _UV, text)
    mapped = (rows >= 0) & (rows < len(table) - 1)
    return table[np.where(mapped, rows, -1)], mapped


def _materials_in_use(source: bytes, path: Path) -> tuple[list[_Material], np.ndarray]:
    """The materials, of which the first is none, and each polygon's. Names may hold a #, so `source` has comments."""
    uses = list(_USE.finditer(source))
    known = _read_libraries(source, path) if uses else {}
    names = [_name(use[1]) if _name(use[1]) in known else _name(without_comments(use[1])) for use in uses]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    latest = np.searchsorted([use.start() for use in uses], [face.start() for face in obj.FACE.finditer(source)])
    materials = [_Material(), *(known.get(name, _Material()) for name in numbers)]
    return materials, np.array([0, *map(numbers.get, names)])[latest]


def _read_libraries(source: bytes, path: Path) -> dict[str, _Material]:
    materials: dict[str, _Material] = {}
    for line in dict.fromkeys(_LIBRARY.findall(source)):
        whole = line.strip().decode(errors="replace")  # one name with spaces, or several names
        for name in [whole] if find_side_file(path, whole) else _name(without_comments(line)).split():
            if (library := find_side_file(path, name)) is None:
                warn_left_out(path, f"the material file {name[:80]!r} is not in or below the model's folder")
            elif library.stat().st_size:
                materials |= _parse_library(read_bytes(library), library.parent.relative_to(path.parent).as_posix())
    return materials


def _parse_library(content: bytes, within: str) -> dict[str, _Material]:
    materials, material = {}, _Material()
    for line in plain_text(content).split(b"\n"):
        keyword, _, rest = line.strip().partition(b" ")
        if keyword.lower() == b"newmtl":
            material = materials[_name(rest)] = _Material()
        elif keyword.lower() == b"map_kd":
            material.texture = _MAP_OPTIONS.sub("", rest.strip().decode(errors="replace"), count=1), within
        elif keyword.lower() == b"kd":
            numbers = re.findall(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", rest.replace(b",", b"."))[:3]
            if len(numbers) in (1, 3):
                material.color = from_floats(np.broadcast_to(np.array(numbers, float), 3))
    return materials


def _name(written: bytes) -> str:
    return " ".join(written.decode(errors="replace").split())
