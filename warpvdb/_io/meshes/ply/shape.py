"""Stanford PLY: text and both byte orders, with any elements and properties."""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import plain_names
from warpvdb._io.meshes.data import AppearanceNote, MeshData, left_out
from warpvdb._io.meshes.polygons import strip_triangles, triangulate
from warpvdb._io.paths import cut_short
from warpvdb._io.text import plain_text, read_numbers, run_items, shown, without_mark

_TYPES = {
    name.encode(): code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "half float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
_ORDERS = {b"ascii": "=", b"binary_little_endian": "<", b"binary_big_endian": ">"}
_CORNER_NAMES = (b"vertex_indices", b"vertex_index")
_SHAPE_NAMES = (b"x", b"y", b"z", b"nx", b"ny", b"nz", *_CORNER_NAMES)  # normals follow from the faces
_FACES_AT_ONCE = 65536


class _Property(NamedTuple):
    name: bytes
    item: str
    """A type as `struct` and NumPy both spell it, with its byte order."""
    length: str | None
    """The type of a list's length; None for a single value."""
    spelling: str
    """The name in the file's own case."""
    declared: str
    """The type that the header names; in a text file, `item` is a double."""

    def column(self, values: np.ndarray, sizes: np.ndarray | None) -> "_Column":
        return _Column(values, sizes, self.spelling, self.declared)


@dataclass
class _Element:
    name: bytes
    count: int
    properties: list[_Property] = field(default_factory=list)


class _Column(NamedTuple):
    values: np.ndarray
    sizes: np.ndarray | None
    """For a list, how many of the values each row has."""
    spelling: str
    declared: str


Table = dict[bytes, _Column]


def read(content: bytes, path: Path) -> MeshData:
    notes: list[str] = []
    _, elements, tables = read_tables(content, notes)
    vertices = vertices_of(tables.get(b"vertex", {}))
    return MeshData(vertices, faces_of(tables, vertices, notes), notes + _notes_on_the_rest(elements))


def read_tables(content: bytes, notes: list[str]) -> tuple[bytes, list[_Element], dict[bytes, Table]]:
    """The header, its elements, and each one's columns. Names are in lower case."""
    content = without_mark(content)
    if content[:256].lstrip()[:3].lower() != b"ply":
        raise InputError(f"a PLY file starts with 'ply', not {shown(content[:12])}")
    # Binary data may start with a line feed, so the header's own line end says where it stops.
    line_end = re.search(rb"\r\n|\n|\r|$", content)
    ending = rb"\r" if line_end and line_end[0] == b"\r" else rb"\r?\n"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:" + ending + rb"|\Z)", content, re.IGNORECASE)
    if not end:
        raise cut_short("its header has no end_header")
    header = plain_text(content[: end.start()])
    elements, is_text = _parse_header(header)

    body = memoryview(content)[end.end() :]
    if is_text:  # once its numbers are doubles, text reads as binary does
        body = read_numbers(plain_text(bytes(body)), plain_text(content), notes)[0].view(np.uint8).data
    tables, offset = {}, 0
    for element in elements:
        tables[element.name], offset = _read_element(element, body, offset)
    if is_text and offset < len(body):
        raise InputError(f"it holds {(len(body) - offset) // 8:,} more numbers than its header declares")
    if bytes(body[offset:]).strip(b"\0\r\n "):
        notes.append(f"The last {len(body) - offset:,} bytes are not declared in the header and were left out.")
    return header, elements, tables


def _parse_header(header: bytes) -> tuple[list[_Element], bool]:
    elements: list[_Element] = []
    order = None

    def typed(name: bytes) -> str:
        return "=d" if order == "=" else f"{order}{_TYPES[name]}"

    def add_property(line: bytes, item: bytes, length: str | None) -> None:
        name = line.split()[-1]
        added = _Property(name.lower(), typed(item), length, name.decode(errors="replace"), _TYPES[item])
        elements[-1].properties.append(added)

    for line in header.strip().split(b"\n")[1:]:
        match line.lower().split():
            case [b"format", name, *_] if name in _ORDERS:
                order = _ORDERS[name]
            case [b"element", name, count] if order and count.isdigit() and len(count) < 19:
                if any(name == element.name for element in elements):
                    raise InputError(f"its header declares the element {shown(name)} twice")
                elements.append(_Element(name, int(count)))
            case [b"property", b"list", length, item, _] if elements and length in _TYPES and item in _TYPES:
                add_property(line, item, typed(length))
            case [b"property", item, _] if elements and item in _TYPES:
                add_property(line, item, None)
            case [b"format" | b"element" | b"property", *_]:
                raise InputError(f"the header line {shown(line)} is not valid PLY, or is out of order")
    return elements, order == "="


def _read_element(element: _Element, body: memoryview, offset: int) -> tuple[Table, int]:
    """An element's columns by name, and where the next element starts."""
    if not element.count or not element.properties:
        return {}, offset
    least = sum(struct.calcsize(each.length or each.item) for each in element.properties)
    if offset + element.count * least > len(body):
        raise _ends_within(element)

    # Nearly always every row is as long as the first, and the element is one strided array.
    places, sizes, row_end = _walk(element, body, offset, 1)
    stride = row_end - offset
    if offset + element.count * stride <= len(body):
        columns = {}
        for each, place, size in zip(element.properties, places[0], sizes[0], strict=True):
            lengths = None
            if each.length:
                lengths = np.ndarray(element.count, each.length, body, place - struct.calcsize(each.length), (stride,))
                if (lengths != size).any():
                    break
            values = np.ndarray((element.count, size), each.item, body, place, (stride, struct.calcsize(each.item)))
            columns[each.name] = each.column(values, lengths)
        else:
            return columns, offset + element.count * stride

    places, sizes, end = _walk(element, body, offset, element.count)
    columns = {}
    for each, starts, counts in zip(element.properties, places.T, sizes.T, strict=True):
        width = struct.calcsize(each.item)
        at_every_byte = np.ndarray(max(len(body) - width + 1, 0), each.item, body, 0, (1,))
        values = at_every_byte[run_items(starts, counts, width)]
        columns[each.name] = each.column(values, counts if each.length else None)
    return columns, end


def _walk(element: _Element, body: memoryview, offset: int, rows: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each property of each row starts and how many values it has, and where the last row ends."""
    steps = [(each.length and struct.Struct(each.length), struct.calcsize(each.item)) for each in element.properties]
    places, sizes = [], []
    try:
        for _ in range(rows):
            for length, width in steps:
                size = 1
                if length:
                    (size,) = length.unpack_from(body, offset)
                    offset += length.size
                    if size < 0 or size % 1:
                        raise InputError(f"a list in the element {shown(element.name)} has the length {size}")
                places.append(offset)
                sizes.append(int(size))
                offset += int(size) * width
    except (struct.error, OverflowError):
        raise _ends_within(element) from None
    if offset > len(body):
        raise _ends_within(element)
    return np.reshape(places, (rows, -1)), np.reshape(sizes, (rows, -1)), offset


def _ends_within(element: _Element) -> InputError:
    return cut_short(f"it ends before the {element.count:,} rows of {shown(element.name)} that its header declares")


def vertices_of(table: Table) -> np.ndarray:
    if not table:
        return np.zeros((0, 3))
    if any(name not in table or table[name].sizes is not None for name in (b"x", b"y", b"z")):
        raise InputError(f"its vertices need the properties x, y and z, and have {shown(b', '.join(table))}")
    axes = [table[name].values.reshape(-1) for name in (b"x", b"y", b"z")]
    with np.errstate(invalid="ignore"):
        return np.stack(axes, axis=1, dtype=np.result_type(np.float32, *axes))


def faces_of(tables: dict[bytes, Table], vertices: np.ndarray, notes: list[str]) -> np.ndarray:
    parts = []
    if tables.get(b"face"):
        corners, sizes = corner_lists(tables[b"face"])
        parts.append(triangulate(vertices, sizes, corners, notes))
    if tables.get(b"tristrips"):
        corners, sizes = corner_lists(tables[b"tristrips"])
        breaks = np.flatnonzero(corners == -1)
        strips = np.split(corners, np.unique(np.concatenate([np.cumsum(sizes).astype(np.int64), breaks, breaks + 1])))
        corners = np.concatenate([strip_triangles(strip) for strip in strips])
        parts.append(triangulate(vertices, np.full(len(corners), 3), corners.ravel(), notes))
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros((0, 3), np.int32), *parts])


def corner_lists(table: Table) -> tuple[np.ndarray, np.ndarray]:
    for name in _CORNER_NAMES:
        if name in table and (sizes := table[name].sizes) is not None:
            return table[name].values.ravel(), sizes
    raise InputError(f"its faces need the list vertex_indices, and have {shown(b', '.join(table))}")


def _notes_on_the_rest(elements: list[_Element]) -> list[str]:
    notes: list[str] = []
    for element in elements:
        if element.name not in (b"vertex", b"face", b"tristrips"):
            notes += left_out(element.count, f"{shown(element.name)} element")
        elif others := [each.name for each in element.properties if each.name not in _SHAPE_NAMES]:
            notes.append(
                AppearanceNote(f"These {element.name.decode()} properties were left out: {shown(b', '.join(others))}.")
            )
    return notes


def _attribute_columns(mesh: MeshData) -> dict[str, np.ndarray]:
    columns, channels = {}, ("red", "green", "blue", "alpha")
    if "color" in mesh.attributes:
        columns = dict(zip(channels, np.rint(255 * mesh.attributes["color"].T).astype(np.uint8), strict=True))
    singles = [
        (name + f"_{k}" * (values.shape[1] > 1), values[:, k].astype("<f4"))
        for name, values in mesh.attributes.items()
        if name != "color"
        for k in range(values.shape[1])
    ]
    return columns | plain_names(singles, ("x", "y", "z", *channels))


def write(file: BinaryIO, mesh: MeshData) -> None:
    real, code = ("float", "<f4") if mesh.vertices.dtype == np.float32 else ("double", "<f8")
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(mesh.vertices)}"]
    lines += [f"property {real} {axis}" for axis in "xyz"]
    columns = _attribute_columns(mesh)
    lines += [f"property {'uchar' if column.dtype == np.uint8 else 'float'} {name}" for name, column in columns.items()]
    lines += [f"element face {len(mesh.faces)}", "property list uchar int vertex_indices", "end_header", ""]
    file.write("\n".join(lines).encode())
    rows = np.ascontiguousarray(mesh.vertices, code).view(np.uint8)
    if columns:
        rows = np.hstack([rows, *(np.ascontiguousarray(column)[:, None].view(np.uint8) for column in columns.values())])
    file.write(rows.reshape(-1).data)

    # Each face moves as one 12-byte item, through a buffer that stays in the cache.
    faces = np.ascontiguousarray(mesh.faces, "<i4").reshape(-1).view("V12")
    records = np.empty(min(len(faces), _FACES_AT_ONCE), [("size", "u1"), ("corners", "V12")])
    records["size"] = 3
    for start in range(0, len(faces), _FACES_AT_ONCE):
        chunk = faces[start : start + _FACES_AT_ONCE]
        records["corners"][: len(chunk)] = chunk
        file.write(records[: len(chunk)].view(np.uint8).data)
