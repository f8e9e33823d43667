"""Wavefront OBJ."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.data import AppearanceNote, MeshData, left_out
from warpvdb._io.meshes.polygons import triangulate
from warpvdb._io.paths import cut_short
from warpvdb._io.text import plain_text, read_numbers, run_starts, shown, without_comments, write_rows

_VERTEX = re.compile(rb"\n *[vV](?![^ \n])([^\n]*)")
FACE = re.compile(rb"\n *[fF](?![^ \n])([^\n]*)")
_OTHER = re.compile(rb"\n *(?!(?:v|f|vn|vt)(?![^ \n]))([^ \n]+)([^\n]*)", re.IGNORECASE)
_WITHOUT_SHAPE = set(b"g o s mg usemtl mtllib usemap maplib vp cstype deg parm end trim hole lod".split())
_NOT_TRIANGLES = {b"l": "line", b"p": "point", b"curv": "curve", b"curv2": "2-D curve", b"surf": "free-form surface"}


def read(content: bytes, path: Path) -> MeshData:
    source = plain_text(content)
    if b"\0" in source:
        raise InputError("it holds binary data, and an OBJ file is text")
    notes: list[str] = []
    text = statements(source)
    numbers, starts, counts = vertex_rows(text, source, notes)
    if (counts >= 6).any():
        notes.append(AppearanceNote("Vertex colours were left out."))
    vertices = numbers[starts[:, None] + np.arange(3)]
    faces = triangulate(vertices, *polygons(text, source, len(vertices)), notes)
    return MeshData(vertices, faces, notes + _notes_on_the_rest(text, path))


def statements(source: bytes) -> bytes:
    """Each statement on one line, after a line feed and without its comment."""
    text = b"\n" + without_comments(source)
    return re.sub(rb"(?<=[\d ])\\ *\n(?![a-zA-Z])", b" ", text) if b"\\" in text else text


def vertex_rows(text: bytes, source: bytes, notes: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers of all vertex lines, where each line's start, and how many it has."""
    lines = _VERTEX.findall(text)
    numbers, counts = read_numbers(b"\n".join(lines), source, notes)
    counts = counts[: len(lines)]
    if (counts < 3).any():
        short = int(np.argmax(counts < 3))
        detail = f"vertex {short + 1} is {shown(lines[short].strip())}, and needs three coordinates"
        raise cut_short(detail) if short == len(lines) - 1 and text.endswith(lines[-1]) else InputError(detail)
    return numbers, run_starts(counts), counts


def polygons(text: bytes, source: bytes, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each face's number of corners, and the vertex at each corner."""
    lines = FACE.findall(text)
    if not lines:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    written, sizes = read_numbers(re.sub(rb"/[-+\d/]*", b"", b"\n".join(lines)), source, [], np.int64)
    if sizes[-1] < 3 and text.endswith(lines[-1]):
        raise cut_short(f"the last face is {shown(lines[-1].strip())}")
    corners = rows_named(written, sizes, _VERTEX, text)
    if (wrong := np.flatnonzero((corners < 0) | (corners >= vertex_count))).size:
        face = np.searchsorted(np.cumsum(sizes), wrong[0], "right")
        raise InputError(
            f"face {face + 1} ({shown(lines[face].strip())}) uses vertex {written[wrong[0]]}, which is out of range: "
            f"OBJ counts from 1, and there are {vertex_count:,} vertices"
        )
    return sizes, corners


def rows_named(written: np.ndarray, sizes: np.ndarray, kind: re.Pattern[bytes], text: bytes) -> np.ndarray:
    """Corners count the lines of a kind from 1, or backward from their own face."""
    rows = written - 1
    if (backward := written < 0).any():
        places, face_places = ([line.start() for line in each.finditer(text)] for each in (kind, FACE))
        rows[backward] += 1 + np.repeat(np.searchsorted(places, face_places), sizes)[backward]
    return rows


def _notes_on_the_rest(text: bytes, path: Path) -> list[str]:
    others = [(keyword.lower(), rest.strip()) for keyword, rest in _OTHER.findall(text)]
    tally = Counter(keyword for keyword, _ in others)
    notes = [note for keyword, noun in _NOT_TRIANGLES.items() for note in left_out(tally[keyword], noun)]
    if unknown := [keyword for keyword in tally if keyword not in _WITHOUT_SHAPE and keyword not in _NOT_TRIANGLES]:
        notes.append(f"Lines that OBJ does not define were left out, such as one that starts {shown(unknown[0])}.")
    if b"\nvt " in text or tally[b"usemtl"]:
        notes.append(AppearanceNote("Materials and texture coordinates were left out."))
    for names in dict.fromkeys(rest for keyword, rest in others if keyword == b"mtllib"):
        if not _is_beside(path, names) and not all(_is_beside(path, name) for name in names.split()):
            notes.append(f"The material file {shown(names)} is missing; the shape does not need it.")
    return notes


def _is_beside(path: Path, name: bytes) -> bool:
    written = name.decode(errors="replace").replace("\\", "/").lstrip("/")
    return any(os.path.isfile(path.parent / each) for each in (written, written.rpartition("/")[2]))


def write(file: BinaryIO, mesh: MeshData) -> None:
    colors = [mesh.attributes["color"][:, :3]] if "color" in mesh.attributes else []
    write_rows(file, "v ", np.hstack([mesh.vertices, *colors]))
    write_rows(file, "f ", mesh.faces + 1)
