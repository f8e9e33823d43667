"""STL, binary and text. It stores each triangle's corners apart, so equal ones are merged on reading."""

import re
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData, counted, require_face_count
from warpvdb._io.meshes.polygons import triangulate
from warpvdb._io.meshes.positions import as_float32, distinct_positions
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import cut_short
from warpvdb._io.text import Numbers, plain_text
from warpvdb._runtime.host_memory import require_host_memory

_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_FACES_AT_ONCE = 65536
_MERGING_BYTES = 350  # for each face
_SOLID = re.compile(rb"\n *solid((?:(?!facet +normal)[^\n])*)", re.IGNORECASE)
_FACET_END = re.compile(rb"end[ _]*facet", re.IGNORECASE)


def read(content: bytes, side: SideFiles) -> MeshData:
    # A binary header may start with "solid" too, so the size and the bytes after it decide.
    declared = int.from_bytes(content[80:_HEADER_BYTES], "little")
    if len(content) != _HEADER_BYTES + declared * _RECORD.itemsize:
        # Dots keep `plain_text` from dropping the zeros at the end of this piece as it would at a file's end.
        start = plain_text(content[:4096] + b"...." * (len(content) > 4096))
        if b"\0" not in start and re.search(rb"(?:^|\n)\s*(?:solid|facet)", start, re.IGNORECASE):
            return _read_text(plain_text(content))
    return _read_binary(content, declared)


def _read_binary(content: bytes, count: int) -> MeshData:
    if len(content) < _HEADER_BYTES:
        raise cut_short(f"it has {len(content)} bytes, fewer than a binary STL's header")
    notes = []
    present, spare = divmod(len(content) - _HEADER_BYTES, _RECORD.itemsize)
    if present < count:
        raise cut_short(f"its header declares {count:,} triangles and it holds {present:,}")
    if count == 0 and present and not spare:
        notes.append(f"The header declares no triangles; the {present:,} that follow it were read.")
        count = present
    if extra := len(content) - _HEADER_BYTES - count * _RECORD.itemsize:
        notes.append(f"The file goes on for {counted(extra, 'byte')} after its last triangle, which was left out.")
    require_face_count(count)
    require_host_memory(_MERGING_BYTES * count, "merging its corners")
    vertices, corners = distinct_positions(
        np.frombuffer(content, _RECORD, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    )
    return MeshData(vertices, corners.reshape(-1, 3), notes)


def _read_text(source: bytes) -> MeshData:
    text, notes = source.lower(), list[str]()
    if b"end " in text or b"end_" in text:
        text = re.sub(rb"end[ _]+(?=loop|facet|solid)", b"end", text)
    if text.rstrip().endswith(b"endfacet"):
        notes.append("It ends without endsolid, and so may be cut short.")
    elif text.rfind(b"endsolid") < text.rfind(b"endfacet") or text.rfind(b"endfacet") < text.rfind(b"outer loop"):
        raise cut_short("it does not end with endfacet and endsolid")
    names, facet_counts = _solids(source)
    # A solid's name may hold any keyword, so names go first.
    text = re.sub(rb"solid(?:(?!facet +normal)[^\n])*", b"", text)
    loops = re.findall(rb"outer[\s_]*loop([^l]*)loop", text)
    if len(loops) != text.count(b"endfacet") or sum(loop.count(b"vertex") for loop in loops) != text.count(b"vertex"):
        raise InputError("a facet is broken: each needs outer loop, its vertices, endloop and endfacet")
    rows = b"".join(loops).replace(b"end", b" ").replace(b"\n", b" ").replace(b"vertex", b"\n")
    numbers = Numbers(rows, source.lower(), notes)
    values, counts = numbers.needed(numbers.values), numbers.counts
    if counts[0] or (counts[1:] != 3).any():
        wrong = int(np.argmax(counts[1:] != 3))
        raise InputError(f"vertex {wrong} has {counts[wrong + 1]} coordinates, and needs three")
    vertices, corners = distinct_positions(values.reshape(-1, 3))
    sizes = np.array([loop.count(b"vertex") for loop in loops], np.int64)
    mesh = MeshData(vertices, triangulate(vertices, sizes, corners, notes), notes)
    if len(names) == 1:
        mesh.appearance = mesh.appearance.with_parts(names, np.zeros(len(mesh.faces), np.int32))
    elif sum(facet_counts) == len(sizes):
        solids = np.repeat(np.arange(len(names)), facet_counts)
        mesh.appearance = mesh.appearance.with_parts(names, solids.repeat(np.maximum(sizes - 2, 0)))
    return mesh


def _solids(source: bytes) -> tuple[list[str], list[int]]:
    """Their names, and if there are several, how many facets each has."""
    starts = list(_SOLID.finditer(b"\n" + source))
    names = [each[1].strip().decode() for each in starts]
    if len(starts) < 2:
        return names, []
    ends = [each.start() for each in starts[1:]] + [len(source)]
    return names, [len(_FACET_END.findall(source, each.end() - 1, end)) for each, end in zip(starts, ends, strict=True)]


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    vertices = as_float32(mesh.vertices, "STL")
    file.write(b"Binary STL from warpvdb".ljust(80) + len(mesh.faces).to_bytes(4, "little"))
    for start in range(0, len(mesh.faces), _FACES_AT_ONCE):
        corners = vertices[mesh.faces[start : start + _FACES_AT_ONCE]]
        sides = np.subtract(corners[:, 1:], corners[:, :1], dtype=np.float64)
        normals = np.cross(sides[:, 0], sides[:, 1])
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        records = np.zeros(len(corners), _RECORD)
        records["normal"], records["corners"] = normals / np.where(lengths > 0, lengths, 1), corners
        file.write(records.data)
