"""The storage under a glTF scene: the GLB container, buffers and accessors, and their two compressions."""

import base64
import json
import struct
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.archives import require_unpacked_size
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.paths import cut_short, read_bytes
from warpvdb._io.text import without_padding

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_DRACO_FLOATS = (9, 10)
_ZERO_ROWS = 1024  # that an accessor may have for no data at all
DRACO, MESHOPT = "KHR_draco_mesh_compression", ("EXT_meshopt_compression", "KHR_meshopt_compression")

Json = dict[str, Any]


class Document:
    """A glTF 2 file's JSON tree, and its arrays on demand."""

    def __init__(self, content: bytes, side: SideFiles) -> None:
        text, self._embedded = _split_container(content) if content.startswith(b"glTF") else (content, None)
        try:
            self.tree = json.loads(without_padding(text), parse_float=_number)
        except (ValueError, RecursionError) as error:
            if text.lstrip().startswith(b"{") and text.count(b"{") > text.count(b"}"):
                raise cut_short("its JSON does not end") from None
            raise InputError(f"it is neither a GLB container nor glTF's JSON ({error})") from None
        version = str(self.tree.get("asset", {}).get("version", "2.0"))
        if not version.startswith("2"):
            raise InputError(f"it is glTF {version!r}; convert it to glTF 2")
        self._side = side
        self._buffers: dict[int, memoryview] = {}
        self._unpacked_views: dict[int, memoryview] = {}
        self._unpacked_bytes = 0
        self._arrays: dict[int, np.ndarray] = {}  # by accessor

    def item(self, kind: str, number: object) -> Json:
        items = self.tree.get(kind, [])
        if not isinstance(number, int) or not 0 <= number < len(items):
            raise InputError(f"it refers to entry {number!r} of {kind}, and there are {len(items)}")
        return items[number]

    def count(self, accessor: int) -> int:
        return max(int(self.item("accessors", accessor)["count"]), 0)

    def array(self, number: int, width: int | None = None, expected: int = 0) -> np.ndarray:
        """An accessor's (count, width) values, with sparse changes applied and normalized integers as fractions.

        One without a buffer is zeros, and may have many rows only if the caller `expected` that many.
        """
        accessor = self.item("accessors", number)
        if width and _WIDTHS.get(accessor["type"]) != width:
            raise InputError(f"accessor {number} is a {accessor['type']!r}, where {width} numbers a row belong")
        if number not in self._arrays:
            self._arrays[number] = _as_fractions(self._stored(number, expected), accessor)
        return self._arrays[number]

    def unpack_draco(self, primitive: Json) -> np.ndarray | None:
        """The faces of a primitive that has only Draco data, else None. Its accessors then give their values."""
        packed, names = primitive.get("extensions", {}).get(DRACO), primitive["attributes"]
        if packed is None or "bufferView" in self.item("accessors", names["POSITION"]):
            return None
        draco = import_extra("DracoPy", "gltf", "Draco compression")
        try:
            mesh = draco.decode(bytes(self.view(packed["bufferView"])))
        except (draco.FileTypeException, RuntimeError, ValueError) as error:
            raise InputError(f"its Draco data is damaged ({error})") from None
        for name in packed["attributes"].keys() & names.keys():
            stored, accessor = (
                mesh.get_attribute_by_unique_id(packed["attributes"][name]),
                self.item("accessors", names[name]),
            )
            values = stored["data"]
            if stored["data_type"] not in _DRACO_FLOATS:  # DracoPy gives quantized positions as floats
                values = values.astype(_COMPONENTS[accessor["componentType"]])
            self._arrays[names[name]] = _as_fractions(values, accessor)
        return np.asarray(mesh.faces, np.int64).reshape(-1, 3)

    def _stored(self, number: int, expected: int) -> np.ndarray:
        accessor = self.item("accessors", number)
        dtype, count = np.dtype(_COMPONENTS[accessor["componentType"]]), accessor["count"]
        width, changed_rows = _WIDTHS[accessor["type"]], 0
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            changed = self._rows(sparse["indices"], index_type, sparse["count"], 1)[:, 0]
            changed_rows = len(changed)
        if "bufferView" in accessor:
            values = self._rows(accessor, dtype, count, width)
        elif count <= max(expected, _ZERO_ROWS + 4 * changed_rows):
            values = np.zeros((count, width), dtype)
        else:
            raise InputError(f"accessor {number} declares {count:,} rows, and has no buffer that holds them")
        if sparse:
            values = values.copy()
            values[changed] = self._rows(sparse["values"], dtype, sparse["count"], width)
        return values

    def _rows(self, source: Json, dtype: np.dtype, count: int, width: int) -> np.ndarray:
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
        has_data = "uri" in self.item("buffers", view["buffer"]) or (view["buffer"] == 0 and self._embedded)
        for name in MESHOPT:
            if name in view.get("extensions", ()) and (name in self.tree.get("extensionsRequired", ()) or not has_data):
                if number not in self._unpacked_views:
                    self._unpacked_views[number] = self._unpack_meshopt(view["extensions"][name])
                return self._unpacked_views[number]
        return self._range(view)

    def _unpack_meshopt(self, packed: Json) -> memoryview:
        meshopt = import_extra("meshopt", "gltf", "meshopt compression")
        content, count, size = bytes(self._range(packed)), int(packed["count"]), int(packed["byteStride"])
        self._unpacked_bytes += abs(count * size)
        require_unpacked_size(self._unpacked_bytes, sum(map(len, self._buffers.values())))
        try:
            rows = meshopt.decode_gltf_buffer(content, count, size, packed["mode"], packed.get("filter"))
        except (RuntimeError, ValueError) as error:
            raise InputError(f"its meshopt data is damaged ({error})") from None
        return rows.reshape(-1).view(np.uint8).data

    def _range(self, view: Json) -> memoryview:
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
        """Data in the file itself, or in a side file."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2] + "==")
        if len(urlsplit(uri).scheme) > 1:
            raise InputError(f"its buffer {uri[:80]!r} is outside the model's folder; put it beside the model")
        path = self._side.locate(unquote(uri), "buffer", None)
        if isinstance(path, str) and isinstance(path := self._side.find(uri, "buffer") or path, str):
            raise InputError(f"its buffer {uri[:80]!r} cannot be read: {path}")
        return read_bytes(path)


def _number(text: str) -> float | int:
    """JSON has one kind of number, so an index or a count may be written as 0.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _as_fractions(values: np.ndarray, accessor: Json) -> np.ndarray:
    if accessor.get("normalized") and values.dtype.kind != "f":
        return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
    return values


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
