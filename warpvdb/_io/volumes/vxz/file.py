"""The container: a JSON header that says where each chunk's compressed streams are."""

import json
import lzma
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.frames import VXZ, Frame
from warpvdb._io.paths import cut_short
from warpvdb._io.volumes.vxz import octree
from warpvdb._limits import MAX_COORDINATE, MAX_VXZ_VOXELS
from warpvdb._runtime.host_memory import require_host_memory
from warpvdb._runtime.threads import map_in_threads

CHUNK_SIZES = tuple(2**depth for depth in range(1, 11))  # codes have 30 bits
WRITTEN_COMPRESSIONS = ("lzma", "deflate", "none")
RESERVED_NAMES = ("idx", "ptr", "svo")  # a chunk lists these beside its attributes
BEYOND = "vertices_beyond"  # how far a decoder's fractions are past 0 or 1, which `vertices` cannot hold
# The bytes are mostly noise, so higher levels take far longer to save little.
_LEVELS = {"lzma": 1, "deflate": 3, "none": 1}
_LARGEST_WINDOW = 2**26  # of LZMA at level 9

Placement = tuple[list[float], list[float]]  # voxel size and origin


@dataclass
class Voxels:
    ijk: np.ndarray  # (N, 3) integers
    attributes: dict[str, np.ndarray]  # (N, C) uint8
    placement: Placement | None  # which only our files have
    frame: Frame


class Chunk(NamedTuple):
    place: list[int]  # in chunks
    streams: dict[str, np.ndarray]  # bytes: "svo", and (N, C) for each attribute


def write(
    file: BinaryIO,
    chunks: Sequence[Chunk],
    widths: Mapping[str, int],
    placement: Placement,
    frame: Frame,
    chunk_size: int,
    compression: str,
) -> None:
    """`widths` are the attributes' numbers of channels."""
    contents = map_in_threads(partial(_compressed, compression=compression), chunks)
    entries = []
    size = 0
    for chunk, streams in zip(chunks, contents, strict=True):
        entry = {"idx": chunk.place}
        start = size
        for name, stream in streams.items():
            entry[name] = [size - start, len(stream)]
            size += len(stream)
        entries.append(entry | {"ptr": [start, size - start]})
    count = sum(len(chunk.streams["vertices"]) for chunk in chunks)
    raw_size = count * (12 + sum(widths.values()))
    header = {
        "num_voxel": count,
        "chunk_size": chunk_size,
        "filter": "none",
        "compression": compression,
        "compression_level": _LEVELS[compression],
        "raw_size": raw_size,
        "compressed_size": size,
        "compress_ratio": raw_size / max(size, 1),
        "attr_interleave": "as_is",
        "attr": list(widths.items()),
        "chunks": entries,
        "voxel_size": placement[0],
        "origin": placement[1],
    }
    header |= {name: value for name, value in frame._asdict().items() if value}
    text = json.dumps(header).encode()
    file.write(b"VXZ\0" + struct.pack(">I", 8 + len(text)) + text)
    file.writelines(stream for streams in contents for stream in streams.values())


def _compressed(chunk: Chunk, compression: str) -> dict[str, bytes]:
    return {name: _compress(stream.tobytes(), compression) for name, stream in chunk.streams.items()}


def _compress(content: bytes, compression: str) -> bytes:
    level = _LEVELS[compression]
    if compression == "lzma":
        return lzma.compress(content, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": level}])
    return zlib.compress(content, level, wbits=-15) if compression == "deflate" else content


def read(content: bytes) -> Voxels:
    if content[:3] != b"VXZ":
        raise InputError("it does not start with VXZ")
    if len(content) < 8 or (start := struct.unpack_from(">I", content, 4)[0]) > len(content):
        raise cut_short("its header does not end")
    if content[3]:
        raise InputError(f"it is of version {content[3]}, and we read version 0")
    try:
        return _read_chunks(json.loads(content[8:start]), memoryview(content)[start:])
    except Error:
        raise
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"its header is damaged ({type(error).__name__}: {str(error)[:80]})") from None


def _read_chunks(header: dict[str, Any], data: memoryview) -> Voxels:
    left = int(header["num_voxel"])
    widths = {str(name): int(width) for name, width in header["attr"]}
    if left > MAX_VXZ_VOXELS:
        raise LimitError(f"it has {left:,} voxels and the limit is {MAX_VXZ_VOXELS:,}")
    if header["filter"] != "none":
        raise InputError(f"it uses the filter {str(header['filter'])[:20]!r}; write it with filter='none'")
    if header["chunk_size"] not in CHUNK_SIZES or left < 0 or not all(0 < width <= 4096 for width in widths.values()):
        raise InputError("its header is damaged: the chunk size, the count of voxels or a count of channels is wrong")
    require_host_memory(left * (60 + 10 * sum(widths.values())), f"a grid of {left:,} voxels")
    depth = CHUNK_SIZES.index(header["chunk_size"]) + 1

    ijk = [np.zeros((0, 3), np.int32)]
    rows = [np.zeros((0, sum(widths.values())), np.uint8)]
    for chunk in header["chunks"]:
        corner = np.array([int(each) << depth for each in chunk["idx"]], float).reshape(3)
        if np.abs(corner).max() > MAX_COORDINATE + 1:
            raise LimitError(f"a chunk starts at {np.abs(corner).max():,.0f}, past the limit of {MAX_COORDINATE:,}")
        streams = _Streams(chunk, _piece(data, chunk["ptr"]), header["compression"])
        tree = streams.unpack("svo", min(depth * left, 8**depth // 7))
        if not 0 < (count := octree.voxel_count(tree)) <= left:
            raise InputError("an octree is damaged, or holds more voxels than the header declares")
        rows.append(streams.attributes(widths, header["attr_interleave"], count))
        ijk.append(octree.coordinates_of(octree.codes_of(tree, depth), depth) + corner.astype(np.int32))
        left -= count
    if left:
        raise InputError(f"it holds {left:,} voxels fewer than its header declares")
    columns = np.split(np.concatenate(rows), np.cumsum(list(widths.values()), dtype=int), axis=1)
    placement = (header["voxel_size"], header["origin"]) if "voxel_size" in header else None
    frame = Frame.checked(header.get("unit"), header.get("up")) if placement else VXZ  # ours say what they know
    return Voxels(np.concatenate(ijk), dict(zip(widths, columns, strict=False)), placement, frame)


def _piece(data: memoryview, pointer: list[int]) -> memoryview:
    start, length = pointer
    if not 0 <= start <= start + length <= len(data):
        raise cut_short(f"it asks for {length:,} bytes at byte {start:,} of {len(data):,}")
    return data[start : start + length]


@dataclass
class _Streams:
    """Those of one chunk."""

    pointers: dict[str, list[int]]
    data: memoryview
    compression: str

    def attributes(self, widths: dict[str, int], interleave: str, count: int) -> np.ndarray:
        """All channels side by side."""
        streams = {
            "as_is": widths,
            "all": {"attr": sum(widths.values())},
            "none": {f"{name}_{channel}": 1 for name, width in widths.items() for channel in range(width)},
        }[interleave]
        columns = [np.zeros((count, 0), np.uint8)]
        for name, width in streams.items():
            if len(content := self.unpack(name, count * width)) != count * width:
                raise InputError(f"the attribute {name[:60]!r} has {len(content):,} bytes for {count:,} voxels")
            columns.append(np.frombuffer(content, np.uint8).reshape(count, width))
        return np.hstack(columns)

    def unpack(self, name: str, most: int) -> bytes:
        packed = _piece(self.data, self.pointers[name])
        faults = (lzma.LZMAError, zlib.error)
        try:
            if self.compression == "lzma":
                window = {"id": lzma.FILTER_LZMA2, "dict_size": min(max(most, 4096), _LARGEST_WINDOW)}
                content = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[window]).decompress(packed, most + 1)
            elif self.compression == "deflate":
                content = zlib.decompressobj(-15).decompress(packed, most + 1)
            elif self.compression == "zstd":
                zstd = import_extra("zstandard", "zstd", "zstd compression")
                faults = zstd.ZstdError
                content = zstd.ZstdDecompressor().stream_reader(packed).read(most + 1)
            elif self.compression == "none":
                content = bytes(packed[: most + 1])
            else:
                raise InputError(f"its compression {str(self.compression)[:20]!r} is unknown")
        except faults as error:
            raise InputError(f"the stream {name[:60]!r} is damaged: {error}") from None
        if len(content) > most:
            raise InputError(f"the stream {name[:60]!r} is damaged: it does not end within {most:,} bytes")
        return content
