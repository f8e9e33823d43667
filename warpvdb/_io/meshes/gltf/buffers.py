"""The storage under a glTF scene: the GLB container, buffers and accessors."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.side_files import side_path
from warpvdb._io.paths import cut_short, read_bytes
from warpvdb._runtime.memory import require_host_memory

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Document:
    """A glTF 2 file's JSON tree, and its arrays on demand."""

    def __init__(self, content: bytes, path: Path) -> None:
        text, self._embedded = _split_container(content) if content.startswith(b"glTF") else (content, None)
        try:
            self.tree = json.loads(text)
        except (ValueError, RecursionError) as error:
            if text.lstrip().startswith(b"{") and text.count(b"{") > text.count(b"}"):
                raise cut_short("its JSON does not end") from None
            raise InputError(f"it is neither a GLB container nor glTF's JSON ({error})") from None
        version = str(self.tree.get("asset", {}).get("version", "2.0"))
        if not version.startswith("2"):
            raise InputError(f"it is glTF {version!r}; convert it to glTF 2")
        self._path = path
        self._buffers: dict[int, memoryview] = {}

    def item(self, kind: str, number: Any) -> dict[str, Any]:
        items = self.tree.get(kind, [])
        if not isinstance(number, int) or not 0 <= number < len(items):
            raise InputError(f"it refers to entry {number!r} of {kind}, and there are {len(items)}")
        return items[number]

    def array(self, number: int, width: int | None = None) -> np.ndarray:
        """An accessor's (count, width) values, with sparse changes applied and normalized integers as fractions."""
        accessor = self.item("accessors", number)
        dtype, count = np.dtype(_COMPONENTS[accessor["componentType"]]), accessor["count"]
        width = width or _WIDTHS[accessor["type"]]
        if _WIDTHS.get(accessor["type"]) != width:
            raise InputError(f"accessor {number} is a {accessor['type']!r}, where {width} numbers a row belong")
        if "bufferView" in accessor:
            values = self._rows(accessor, dtype, count, width)
        else:
            require_host_memory(8 * int(count) * width, f"accessor {number}")
            values = np.zeros((count, width), dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            changed = self._rows(sparse["indices"], index_type, sparse["count"], 1)[:, 0]
            values = values.copy()
            values[changed] = self._rows(sparse["values"], dtype, sparse["count"], width)
        if accessor.get("normalized") and dtype.kind != "f":
            return np.maximum(values / np.iinfo(dtype).max, -1.0)
        return values

    def _rows(self, source: dict[str, Any], dtype: np.dtype, count: int, width: int) -> np.ndarray:
        view = self.item("bufferViews", source["bufferView"])
        start, offset, row = view.get("byteOffset", 0), source.get("byteOffset", 0), width * dtype.itemsize
        stride = view.get("byteStride") or row
        if min(start, offset, count, stride - row) < 0:
            raise InputError(f"buffer view {source['bufferView']} has a negative offset or count, or rows that overlap")
        content = self.view(source["bufferView"])
        if count and offset + stride * (count - 1) + row > len(content):
            raise cut_short(
                f"buffer view {source['bufferView']} has {len(content):,} bytes, too few for {count:,} rows"
            )
        return np.ndarray((count, width), dtype, content, offset, (stride, dtype.itemsize))

    def view(self, number: int) -> memoryview:
        view = self.item("bufferViews", number)
        return self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _buffer(self, number: int) -> memoryview:
        if number not in self._buffers:
            uri = self.item("buffers", number).get("uri")
            if uri is not None:
                self._buffers[number] = memoryview(self.fetch(uri))
            elif number == 0 and self._embedded is not None:
                self._buffers[number] = self._embedded
            else:
                raise InputError(f"buffer {number} has no data")
        return self._buffers[number]

    def fetch(self, uri: str) -> bytes:
        """Data in the file itself, or in a file in or below its folder."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2] + "==")
        if urlsplit(uri).scheme or (path := side_path(self._path, unquote(uri))) is None:
            raise InputError(f"its buffer {uri[:80]!r} is outside the model's folder; put it beside the model")
        return read_bytes(path)


def _split_container(content: bytes) -> tuple[bytes, memoryview | None]:
    if len(content) < 20:
        raise cut_short(f"it has {len(content)} bytes, fewer than a GLB header")
    version, length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise InputError(f"it is GLB version {version}; convert it to glTF 2")
    if length > len(content):
        raise cut_short(f"its header declares {length:,} bytes and it has {len(content):,}")
    chunks: dict[bytes, memoryview] = {}
    offset = 12
    while offset + 8 <= length and len(chunks) < 2:
        size, kind = struct.unpack_from("<I4s", content, offset)
        if kind in chunks:
            break
        chunks[kind] = memoryview(content)[offset + 8 : offset + 8 + size]
        offset += 8 + size
    return bytes(chunks.get(b"JSON", b"")).rstrip(b"\0"), chunks.get(b"BIN\0")
