"""The colours, textures and vertex attributes of a PLY file."""

import re
from pathlib import Path

import numpy as np

from warpvdb._io.meshes.colors import NOT_ATTRIBUTES, from_floats, with_alpha
from warpvdb._io.meshes.data import Painted
from warpvdb._io.meshes.ply import shape as ply
from warpvdb._io.meshes.polygons import cut_corners
from warpvdb._io.meshes.side_files import read_texture

_TEXTURE_FILE = re.compile(rb"^ *comment +TextureFile +(.*\S)", re.IGNORECASE | re.MULTILINE)
_UV_NAMES = ((b"texture_u", b"texture_v"), (b"u", b"v"), (b"s", b"t"))


def read(content: bytes, path: Path) -> list[Painted]:
    """A mesh has its textures, else its vertices' colours, else its faces'."""
    header, _, tables = ply.read_tables(content, [])
    on_vertices, on_faces = tables[b"vertex"], tables.get(b"face", {})
    vertices = ply.vertices_of(on_vertices)
    part = Painted(vertices, ply.faces_of(tables, vertices, []))
    for column in on_vertices.values():
        regular = column.sizes is None or column.sizes.min() == column.sizes.max() > 0
        if regular and column.spelling.lower() not in NOT_ATTRIBUTES:
            part.attributes[column.spelling] = column.values.reshape(len(vertices), -1)

    uv, polygon = _uv_of_vertices(on_vertices), None
    uv = None if uv is None else uv[part.faces]
    if on_faces and not tables.get(b"tristrips"):
        corners, sizes = ply.corner_lists(on_faces)
        places, polygon = cut_corners(vertices, sizes, corners)
        listed = on_faces.get(b"texcoord")
        if listed is not None and listed.sizes is not None and (listed.sizes / 2 == sizes).all():
            uv = listed.values.reshape(-1, 2)[places]
    if uv is not None:
        chosen = np.zeros(len(part.faces), int)
        if polygon is not None and b"texnumber" in on_faces:
            chosen = on_faces[b"texnumber"].values.reshape(-1).astype(int)[polygon]
        names = [name.decode(errors="replace") for name in _TEXTURE_FILE.findall(header)]
        part.add_textures([read_texture(path, name) for name in names], chosen, uv)

    if not part.textures:
        if (colors := _colors(on_vertices)) is not None:
            part.attributes["color"] = colors
        elif polygon is not None and (colors := _colors(on_faces)) is not None:
            part.face_colors = colors[polygon]
    return [part]


def _uv_of_vertices(table: ply.Table) -> np.ndarray | None:
    names = next((pair for pair in _UV_NAMES if set(pair) <= set(table)), None)
    return names and np.stack([table[name].values.reshape(-1) for name in names], axis=1)


def _colors(table: ply.Table) -> np.ndarray | None:
    columns = [table[name] for name in (b"red", b"green", b"blue", b"alpha") if name in table]
    if len(columns) < 3:
        return None
    colors = np.stack([column.values.reshape(-1) for column in columns], axis=1)
    declared = np.dtype(columns[0].declared)
    return from_floats(colors) if declared.kind == "f" else with_alpha(colors.astype(declared))
