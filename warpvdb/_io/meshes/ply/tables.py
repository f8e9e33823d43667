"""The elements and properties of a PLY file, whatever they mean: from text or either byte order."""

import re
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.paths import cut_short
from warpvdb._io.text import Numbers, plain_text, run_items, run_starts, shown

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


class PlyFile:
    """A file's header, and each element's count and columns. Names are in lower case."""

    def __init__(self, content: bytes, notes: list[str]) -> None:
        if plain_text(content[:256]).lstrip()[:3].lower() != b"ply":
            raise InputError(f"a PLY file starts with 'ply', not {shown(content[:12])}")
        if not (end := _header_end(content) or _header_end(content := plain_text(content))):
            raise cut_short("its header has no end_header")
        self.header = plain_text(content[: end.start()])
        elements, is_text = _parse_header(self.header)
        self.counts = {element.name: element.count for element in elements}
        self._numbers: Numbers | None = None
        body = memoryview(content)[end.end() :]
        if is_text:
            self._numbers = Numbers(plain_text(bytes(body)), plain_text(content), notes)
            self.tables = _tables_by_line(elements, self._numbers, notes) or _tables_of_text(elements, self._numbers)
        else:
            self.tables, offset = _tables(elements, body)
            if bytes(body[offset:]).strip(b"\0\r\n "):
                notes.append(f"The last {len(body) - offset:,} bytes are not declared in the header and were left out.")

    def needed(self, values: np.ndarray) -> np.ndarray:
        """Values of a column in which a word is an error."""
        return self._numbers.needed(values) if self._numbers else values

    def optional(self, values: np.ndarray) -> np.ndarray:
        """Values of a column in which a word is NaN."""
        return self._numbers.optional(values) if self._numbers else values


def _header_end(content: bytes) -> re.Match[bytes] | None:
    # Binary data may start with a line feed, so the header's own line end says where it stops.
    line_end = re.search(rb"\r\n|\n|\r|$", content)
    ending = rb"\r" if line_end and line_end[0] == b"\r" else rb"\r?\n"
    return re.search(rb"[\r\n][ \t]*end[_ ]header[ \t]*(?:" + ending + rb"|\Z)", content, re.IGNORECASE)


def _tables(elements: list[_Element], body: memoryview) -> tuple[dict[bytes, Table], int]:
    tables, offset = {}, 0
    for element in elements:
        tables[element.name], offset = _read_element(element, body, offset)
    return tables, offset


def _tables_by_line(elements: list[_Element], numbers: Numbers, notes: list[str]) -> dict[bytes, Table] | None:
    """The tables of a text with one row on each line, or None. What follows a row on its line is passed over."""
    lengths = numbers.counts[numbers.counts > 0]
    elements = [element for element in elements if element.count and element.properties]
    if len(lengths) != sum(element.count for element in elements):
        return None
    tables, starts, first, spare = dict[bytes, Table](), run_starts(lengths), 0, False
    for element in elements:
        places = starts[first : first + element.count]
        ends, first = places + lengths[first : first + element.count], first + element.count
        table = tables[element.name] = {}
        for each in element.properties:
            if (places >= ends).any():
                return None
            values, sizes, places = numbers.values[places], None, places + 1
            if each.length:
                if not ((values >= 0) & (values <= ends - places) & (values == np.floor(values))).all():
                    return None
                sizes = values.astype(np.int64)
                values, places = numbers.values[run_items(places, sizes)], places + sizes
            table[each.name] = each.column(values, sizes)
        spare |= bool((places < ends).any())
    notes += ["Values that the header does not declare, at the ends of lines, were left out."] * spare
    return tables


def _tables_of_text(elements: list[_Element], numbers: Numbers) -> dict[bytes, Table]:
    """Whatever its line breaks. Once its numbers are doubles, text reads as binary does."""
    body = numbers.values.view(np.uint8).data
    try:
        tables, offset = _tables(elements, body)
        if offset < len(body):
            raise InputError(f"it holds {(len(body) - offset) // 8:,} more numbers than its header declares")
    except InputError:
        numbers.needed(numbers.values)  # a word is the likelier cause
        raise
    return tables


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
