"""Geomview's Object File Format, as text."""

import re
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import from_floats
from warpvdb._io.meshes.data import AppearanceNote, MeshData, Painted
from warpvdb._io.meshes.polygons import cut_corners, triangulate
from warpvdb._io.paths import cut_short
from warpvdb._io.text import plain_text, read_numbers, run_items, run_starts, shown, without_comments, write_rows

# The keyword is optional, and ModelNet's files have the counts hard against it.
_HEADER = re.compile(
    rb"\s*(?:(?P<uv>ST)?(?P<colors>C)?(?P<normals>N)?OFF)?"
    rb"\s*(?P<vertices>\d{1,18}) +(?P<faces>\d{1,18})(?: +\d+)? *(?:\n|$)",
    re.IGNORECASE,
)


class _Rows(NamedTuple):
    """The colours are given as where each row's start in `numbers`, and how many channels it has."""

    numbers: np.ndarray
    vertices: np.ndarray
    sizes: np.ndarray
    corners: np.ndarray
    vertex_colors: tuple[np.ndarray, np.ndarray] | None
    face_colors: tuple[np.ndarray, np.ndarray]


def read(content: bytes, path: Path) -> MeshData:
    notes: list[str] = []
    rows = _read_rows(content, notes)
    return MeshData(rows.vertices, triangulate(rows.vertices, rows.sizes, rows.corners, notes), notes)


def read_colors(content: bytes, path: Path) -> list[Painted]:
    """A mesh has its vertices' colours, else its faces'."""
    rows = _read_rows(content, [])
    places, polygon = cut_corners(rows.vertices, rows.sizes, rows.corners)
    part = Painted(rows.vertices, rows.corners.astype(np.int64)[places])
    if rows.vertex_colors and (colors := _colors(rows.numbers, *rows.vertex_colors)) is not None:
        part.attributes["color"] = colors
    elif (colors := _colors(rows.numbers, *rows.face_colors)) is not None:
        part.face_colors = colors[polygon]
    return [part]


def _colors(numbers: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """White where a row has fewer than three numbers: one alone is an entry of a colour map that is not in the file."""
    if not (given := counts >= 3).any():
        return None
    colors = np.ones((len(starts), 4))
    colors[given] = from_floats(numbers[starts[given, None] + np.arange(min(counts[given].min(), 4))])
    return colors


def _read_rows(content: bytes, notes: list[str]) -> _Rows:
    source = plain_text(content)
    text = without_comments(source)
    header = _HEADER.match(text)
    if not header:
        raise InputError(f"a 3-D text OFF file starts with OFF and its counts, not {shown(text.lstrip()[:24])}")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    numbers, counts = read_numbers(text[header.end() :], source, notes)
    counts = counts[counts > 0]
    starts, end = run_starts(counts), vertex_count + face_count
    if len(counts) < end:
        raise cut_short(
            f"it declares {vertex_count:,} vertices and {face_count:,} faces, and has {len(counts):,} lines"
        )
    if (short := np.flatnonzero(counts[:vertex_count] < 3)).size:
        raise InputError(f"vertex {short[0]} has {counts[short[0]]} coordinates, and needs three")
    vertices = numbers[starts[:vertex_count, None] + np.arange(3)]

    sizes, room = numbers[starts[vertex_count:end]], counts[vertex_count:end] - 1
    if (wrong := np.flatnonzero((sizes != np.floor(sizes)) | (sizes < 0) | (sizes > room))).size:
        detail = f"face {wrong[0]} declares {sizes[wrong[0]]:g} corners and lists {room[wrong[0]]}"
        raise cut_short(detail) if vertex_count + wrong[0] == len(counts) - 1 else InputError(detail)
    sizes, firsts = sizes.astype(np.int64), starts[vertex_count:end] + 1
    if header["colors"] or (sizes < room).any():
        notes.append(AppearanceNote("Its colours were left out."))
    if len(counts) > end:
        notes.append(f"What follows the {face_count:,} declared faces was left out.")
    before, after = 6 if header["normals"] else 3, 2 if header["uv"] else 0
    on_vertices = (starts[:vertex_count] + before, counts[:vertex_count] - before - after) if header["colors"] else None
    on_faces = firsts + sizes, room - sizes
    return _Rows(numbers, vertices, sizes, numbers[run_items(firsts, sizes)], on_vertices, on_faces)


def write(file: BinaryIO, mesh: MeshData) -> None:
    file.write(f"OFF\n{len(mesh.vertices)} {len(mesh.faces)} 0\n".encode())
    write_rows(file, "", mesh.vertices)
    write_rows(file, "3 ", mesh.faces)
