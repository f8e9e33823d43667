"""Geomview's Object File Format, as text."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import from_floats
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData
from warpvdb._io.meshes.polygons import cut_corners
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import cut_short
from warpvdb._io.text import Numbers, plain_text, run_items, run_starts, shown, without_comments, write_rows

# The keyword is optional, and ModelNet's files have the counts hard against it. The count of edges may be missing.
_HEADER = re.compile(
    rb"\s*(?:(?P<prefix>(?:ST|C|N)*)OFF)?\s*(?P<vertices>\d{1,18})"
    rb"(?: +(?P<faces>\d{1,18})(?: +\d+)?|\s+(?P<faces_below>\d{1,18})\s+\d+)(?!\S)",
    re.IGNORECASE,
)


class _Rows(NamedTuple):
    """Where each vertex and then each face starts among the file's numbers, and how many it has."""

    starts: np.ndarray
    counts: np.ndarray


def read(content: bytes, side: SideFiles) -> MeshData:
    source, notes = plain_text(content), list[str]()
    text = without_comments(source)
    if not (header := _HEADER.match(text)):
        raise InputError(f"a 3-D text OFF file starts with OFF and its counts, not {shown(text.lstrip()[:24])}")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"] or header["faces_below"])
    prefix, numbers = (header["prefix"] or b"").upper(), Numbers(text[header.end() :], source, notes)
    beside_color = 3 + 3 * (b"N" in prefix) + 2 * (b"ST" in prefix)
    starts, counts = _rows(numbers, vertex_count, face_count, beside_color + 4 * (b"C" in prefix), notes)

    vertices = numbers.needed(numbers.values[starts[:vertex_count, None] + np.arange(3)])
    sizes, firsts = numbers.values[starts[vertex_count:]].astype(np.int64), starts[vertex_count:] + 1
    corners = numbers.needed(numbers.values[run_items(firsts, sizes)])
    places, polygon = cut_corners(vertices, sizes, corners, notes)
    mesh = MeshData(vertices, corners.astype(np.int32)[places], notes)

    # Geomview puts the normal before the colour. MeshLab writes them the other way, and spells its keyword NCOFF.
    color_at = starts[:vertex_count] + (6 if b"N" in prefix and b"NC" not in prefix else 3)
    face_colors, uv_sets = None, ()
    if b"C" in prefix and (colors := _colors(numbers, color_at, counts[:vertex_count] - beside_color)) is not None:
        mesh.attributes["color"] = colors
    elif (colors := _colors(numbers, firsts + sizes, counts[vertex_count:] - 1 - sizes)) is not None:
        face_colors = colors[polygon]
    if b"ST" in prefix and (counts[:vertex_count] >= beside_color).all():
        uv = numbers.optional(numbers.values[(starts + counts)[:vertex_count, None] + np.arange(-2, 0)])
        uv_sets = (CornerValues(uv, mesh.faces),)  # type: ignore[assignment]
    mesh.appearance = Appearance(uv_sets, face_colors=face_colors)
    return mesh


def _rows(numbers: Numbers, vertex_count: int, face_count: int, width: int, notes: list[str]) -> _Rows:
    """A row is a line, unless the numbers come out exactly when line breaks are ignored."""
    counts, end = numbers.counts[numbers.counts > 0], vertex_count + face_count
    if not (len(counts) == end and (counts[:vertex_count] == width).all()):
        if (rows := _rows_without_lines(numbers.values, vertex_count, face_count, width)) is not None:
            return rows
    if len(counts) < end:
        raise cut_short(
            f"it declares {vertex_count:,} vertices and {face_count:,} faces, and has {len(counts):,} lines"
        )
    if (short := np.flatnonzero(counts[:vertex_count] < 3)).size:
        raise InputError(f"vertex {short[0]} has {counts[short[0]]} coordinates, and needs three")
    starts = run_starts(counts)
    sizes, room = numbers.needed(numbers.values[starts[vertex_count:end]]), counts[vertex_count:end] - 1
    if (wrong := np.flatnonzero((sizes != np.floor(sizes)) | (sizes < 0) | (sizes > room))).size:
        detail = f"face {wrong[0]} declares {sizes[wrong[0]]:g} corners and lists {room[wrong[0]]}"
        raise cut_short(detail) if vertex_count + wrong[0] == len(counts) - 1 else InputError(detail)
    if len(counts) > end:
        notes.append(f"What follows the {face_count:,} declared faces was left out.")
    return _Rows(starts[:end], counts[:end])


def _rows_without_lines(values: np.ndarray, vertex_count: int, face_count: int, width: int) -> _Rows | None:
    place, counts = vertex_count * width, list[int]()
    while len(counts) < face_count and place < len(values) and 1 <= values[place] < len(values):
        counts.append(1 + int(values[place]))
        place += counts[-1]
    if len(counts) < face_count or place != len(values):
        return None
    rows = np.concatenate([np.full(vertex_count, width), np.array(counts, np.int64)])
    return _Rows(run_starts(rows), rows)


def _colors(numbers: Numbers, starts: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """White where a row has fewer than three numbers: one alone is an entry of a colour map that is not in the file."""
    if not (given := counts >= 3).any():
        return None
    colors = np.ones((len(starts), 4))
    channels = numbers.optional(numbers.values[starts[given, None] + np.arange(min(counts[given].min(), 4))])
    colors[given] = from_floats(channels)
    return None if np.isnan(channels).all() else colors


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    file.write(f"OFF\n{len(mesh.vertices)} {len(mesh.faces)} 0\n".encode())
    write_rows(file, "", mesh.vertices)
    write_rows(file, "3 ", mesh.faces)
