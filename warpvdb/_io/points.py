"""Point cloud files: PLY, columns of text, and NumPy arrays."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._extensions import READ_POINTS, extension_of, why_not_read
from warpvdb._io.archives import gunzip
from warpvdb._io.meshes.colors import from_floats
from warpvdb._io.meshes.data import counted
from warpvdb._io.meshes.ply.reader import read_vertices, vertex_normals
from warpvdb._io.meshes.ply.tables import PlyFile
from warpvdb._io.paths import quoted, read_bytes, reading
from warpvdb._io.text import Numbers, plain_text, run_starts, without_comments
from warpvdb._io.volumes.numpy_files import read_array

_NUMBER_FIRST = re.compile(rb'^ *"?(?:[-+.\d]|(?:nan|inf)\b)', re.MULTILINE | re.IGNORECASE)
_POSITION_NAMES = (b"x y z",)
_NORMAL_NAMES = (b"nx ny nz", b"normal_x normal_y normal_z", b"normalx normaly normalz")
_COLOR_NAMES = (b"r g b", b"red green blue", b"rf gf bf")


class PointData(NamedTuple):
    points: np.ndarray  # (N, 3) float32 or float64
    normals: np.ndarray | None
    colors: np.ndarray | None  # (N, 4), as a mesh's
    notes: list[str]


def read_points(path: Path) -> PointData:
    """There is at least one point, and all are finite."""
    if (extension := extension_of(path)) not in READ_POINTS:
        raise InputError(f"cannot read {quoted(path)}: {why_not_read(path, READ_POINTS)}")
    content = read_bytes(path)
    with reading(path), np.errstate(all="ignore"):
        content = gunzip(content) if extension.endswith(".gz") else content
        return _finite({".ply": _read_ply, ".xyz": _read_text, ".npy": _read_npy}[extension[:4]](content))


def _finite(cloud: PointData) -> PointData:
    points, normals, colors, notes = cloud
    if not (good := np.isfinite(points).all(axis=1)).any():
        raise InputError("none of its points is finite" if len(points) else "it has no points")
    if normals is not None and not np.nan_to_num(normals).any():  # as programs write that have none
        normals = None
    if good.all():
        return PointData(points, normals, colors, notes)
    notes.append(f"Left out, for not being finite: {counted(int((~good).sum()), 'point')}.")
    normals, colors = (None if each is None else each[good] for each in (normals, colors))
    return PointData(points[good], normals, colors, notes)


def _read_ply(content: bytes) -> PointData:
    notes: list[str] = []
    file = PlyFile(content, notes)
    vertices = read_vertices(file, notes)
    if faces := file.counts.get(b"face"):
        notes.append(f"Only its vertices were read, not its {counted(faces, 'face')}.")
    return PointData(vertices.vertices, vertex_normals(file), vertices.attributes.get("color"), notes)


def _read_npy(content: bytes) -> PointData:
    array = read_array(content)
    if array.ndim == 2 and array.shape[0] in (3, 6) and array.shape[1] > 32:
        array = array.T
    if array.ndim < 2 or not 3 <= array.shape[-1] <= (32 if array.ndim == 2 else 9) or array.dtype.kind == "b":
        raise InputError(f"its array is {array.dtype} of shape {array.shape}, not a row of x, y and z for each point")
    table = array.reshape(-1, array.shape[-1])
    return _from_columns(table.astype(np.result_type(np.float32, table.dtype.newbyteorder("="))), [], [])


def _read_text(content: bytes) -> PointData:
    source, notes = plain_text(content), list[str]()
    if not (start := _NUMBER_FIRST.search(source)):
        raise InputError("it has no line that starts with a number")
    header, body = source[: start.start()].strip().lower(), without_comments(source[start.start() :]).replace(b'"', b"")
    numbers = Numbers(_spaced(body), source, notes)
    counts, starts = numbers.counts, run_starts(numbers.counts)
    if not (rows := counts >= 3).any():
        raise InputError("no line has three numbers")
    firsts = numbers.values[starts.clip(max=len(numbers.values) - 1)]
    if (short := (counts == 2) | (counts == 1) & ~_are_counts(firsts)).any():
        line = source.count(b"\n", 0, start.start()) + 1 + int(short.argmax())
        raise InputError(f"line {line} has {counted(int(counts[short.argmax()]), 'value')}, and a point needs three")
    width = int(counts[rows].min())
    notes += [f"Its lines differ in length, so only {width} columns were read."] * int(counts.max() > width)
    table = numbers.values[starts[rows, None] + np.arange(width)]
    names = re.findall(rb"[^\s,;\"#/]+", header.rpartition(b"\n")[2])
    names = names if len(names) == width else []
    numbers.needed(table[:, _named(names, _POSITION_NAMES) or [0, 1, 2]])
    return _from_columns(numbers.optional(table), names, notes)


def _are_counts(values: np.ndarray) -> np.ndarray:
    """Some scanners write the number of points on a line before them."""
    return np.asarray((values >= 0) & (values < 2**53) & (values == np.floor(values)))


def _spaced(body: bytes) -> bytes:
    """With spaces between the values. Commas part them, unless semicolons or spaces do and the commas are decimal."""
    if b";" in body:
        return body.replace(b";", b" ")
    if b"," in body and (b"." in body or re.search(rb",[^\s,]*,|, ", body)):
        return re.sub(rb",(?= *,)", b",nan", body).replace(b",", b" ")
    return body


def _named(names: list[bytes], spellings: tuple[bytes, ...]) -> list[int]:
    wanted = next((each.split() for each in spellings if set(each.split()) <= set(names)), [])
    return [names.index(name) for name in wanted]


def _from_columns(table: np.ndarray, names: list[bytes], notes: list[str]) -> PointData:
    """Without names, normals are three columns of unit length, and colours three from 0 to 255 beside each other."""
    if position := _named(names, _POSITION_NAMES):
        normal, color = _named(names, _NORMAL_NAMES), _named(names, _COLOR_NAMES)
    else:
        position, polled = [0, 1, 2], np.nan_to_num(table[:: 1 + len(table) // 10_000]).astype(float)
        triples = [[first, first + 1, first + 2] for first in range(3, table.shape[1] - 2)]
        normal = min(
            (each for each in triples if _are_normals(polled[:, each])),
            default=[],
            key=lambda each: _off_unit(polled[:, each]),
        )
        others = [each for each in triples if not set(each) & set(normal) and _are_colors(polled[:, each])]
        color = others[-1] if others else []  # an intensity comes before the colours
    if unused := table.shape[1] - len(position + normal + color):
        notes.append(f"Left out, for being neither normals nor colours: {counted(unused, 'column')}.")
    normals = table[:, normal].astype(np.float32) if normal else None
    return PointData(table[:, position], normals, from_floats(table[:, color]) if color else None, notes)


def _off_unit(vectors: np.ndarray) -> float:
    lengths = np.linalg.norm(vectors, axis=1)
    return float(np.abs(lengths[lengths > 0] - 1).mean()) if lengths.any() else np.inf


def _are_normals(vectors: np.ndarray) -> bool:
    return _off_unit(vectors) < 0.02


def _are_colors(values: np.ndarray) -> bool:
    return bool(values.any() and values.min() >= 0 and values.max() <= (255 if (values % 1 == 0).all() else 1))
