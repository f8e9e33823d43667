"""Geomview's Object File Format, as text."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._formats.mesh_data import MeshData, cut_short
from warpvdb._formats.polygons import triangulate
from warpvdb._formats.text import plain_text, read_numbers, run_items, run_starts, shown, without_comments, write_rows

# The keyword is optional, and ModelNet's files have the counts hard against it.
_HEADER = re.compile(rb"\s*(?:(?:ST)?(C?)N?OFF)?\s*(\d{1,18}) +(\d{1,18})(?: +\d+)? *(?:\n|$)", re.IGNORECASE)


def read(content: bytes, path: Path) -> MeshData:
    source = plain_text(content)
    text = without_comments(source)
    header = _HEADER.match(text)
    if not header:
        raise InputError(f"a 3-D text OFF file starts with OFF and its counts, not {shown(text.lstrip()[:24])}")
    vertex_count, face_count = int(header[2]), int(header[3])
    notes: list[str] = []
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
    sizes = sizes.astype(np.int64)
    faces = triangulate(vertices, sizes, numbers[run_items(starts[vertex_count:end] + 1, sizes)], notes)
    if header[1] or (sizes < room).any():
        notes.append("Colours were left out.")
    if len(counts) > end:
        notes.append(f"What follows the {face_count:,} declared faces was left out.")
    return MeshData(vertices, faces, notes)


def write(file: BinaryIO, mesh: MeshData) -> None:
    file.write(f"OFF\n{len(mesh.vertices)} {len(mesh.faces)} 0\n".encode())
    write_rows(file, "", mesh.vertices)
    write_rows(file, "3 ", mesh.faces)
