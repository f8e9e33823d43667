"""NanoVDB files: segments of grids, each grid plain or compressed."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._io.binary import COMPRESSIONS, Cursor, compress, decompress
from warpvdb._io.volumes.data import VolumeData
from warpvdb._io.volumes.nanovdb.grid import read_grid, read_head
from warpvdb._io.volumes.nanovdb.layout import GRID_MAGICS, HEAD, TREE_START, VERSION
from warpvdb._limits import MAX_FILE_BYTES
from warpvdb._runtime.host_memory import require_host_memory

_FILE_MAGICS = b"NanoVDB0", b"NanoVDB2"
_BLOSC_CHUNK = 1 << 30
_ENTRY = "4Q2I6d6i3dI4I3I2HI"  # what a segment says of each grid, before its name


def read(content: bytes) -> Iterator[tuple[str, Callable[[], VolumeData]]]:
    cursor = Cursor(content)
    if content[:8] not in (*_FILE_MAGICS, *GRID_MAGICS):
        raise InputError("it is not a NanoVDB file")
    while cursor.left:
        ahead = Cursor(content, cursor.place)
        magic, version, count, codec = ahead.numbers("8sIHH")
        if magic == GRID_MAGICS[1] or (magic == GRID_MAGICS[0] and version >> 21 != 32):  # a bare grid
            head = read_head(cursor.content[cursor.place :])
            yield _name(head["name"]), partial(read_grid, cursor.take(max(int(head["size"]), HEAD.itemsize)))
            continue
        if magic not in _FILE_MAGICS or version >> 21 != 32 or codec >= len(COMPRESSIONS):
            raise InputError(f"it is damaged, or not of NanoVDB version 32, at byte {cursor.place:,}")
        cursor, entries = ahead, []
        for _ in range(count):
            entry = cursor.numbers(_ENTRY)
            entries.append((_name(cursor.take(entry[21])), entry[0]))
        for name, size in entries:
            if codec == 0:
                yield name, partial(read_grid, cursor.take(size))
            else:
                yield name, partial(_inflate, _chunks(cursor, COMPRESSIONS[codec], size), COMPRESSIONS[codec], size)


def _name(stored: bytes | memoryview) -> str:
    return bytes(stored).partition(b"\0")[0].decode(errors="replace")


def _chunks(cursor: Cursor, compression: str, size: int) -> list[memoryview]:
    chunks = [cursor.take(cursor.number("Q"))]
    while compression == "blosc" and (size := size - Cursor(chunks[-1], 4).number("I")) > 0:
        chunks.append(cursor.take(cursor.number("Q")))
    return chunks


def _inflate(chunks: list[memoryview], compression: str, size: int) -> VolumeData:
    if size > MAX_FILE_BYTES:
        raise LimitError(f"it claims a grid of {size:,} bytes and the limit is {MAX_FILE_BYTES:,}")
    require_host_memory(3 * size, "its grid")
    return read_grid(b"".join(decompress(chunk, compression, size) for chunk in chunks))


def _name_key(name: bytes) -> int:
    """The hash by which NanoVDB finds a grid in a file."""
    key = 0
    for byte in name:
        key = (key * 67 + byte + (key >> 56)) % 2**64
    return key


def write(file: BinaryIO, grids: dict[str, np.ndarray], compression: str) -> None:
    """`grids` holds the bytes of NanoVDB grids, whose names and numbers are set here."""
    if len(grids) >= 2**16:
        raise LimitError(f"a .nvdb file cannot hold {len(grids):,} grids; use .npz")
    codec, payloads = COMPRESSIONS.index(compression), []
    file.write(struct.pack("<8sIHH", _FILE_MAGICS[0], VERSION, len(grids), codec))
    for index, (name, grid) in enumerate(grids.items()):
        head, stored = grid[: HEAD.itemsize].view(HEAD)[0], name.encode()
        if len(stored) > 255 or not name.isascii():
            raise InputError(f"a name in a .nvdb file has at most 255 ASCII characters, not {name!r}")
        head["name"], head["index"], head["count"] = stored, index, len(grids)
        parts: list[bytes | memoryview] = [grid.data]
        if codec:
            step = _BLOSC_CHUNK if compression == "blosc" else len(grid)
            chunks = [compress(grid[at : at + step].data, compression) for at in range(0, len(grid), step)]
            parts = [part for chunk in chunks for part in (struct.pack("<Q", len(chunk)), chunk)]
        payloads += parts
        box = Cursor(grid, TREE_START + int(head["node_offsets"][3])).numbers("6i")
        sizes = len(grid), sum(map(len, parts)), _name_key(stored), head["voxel_count"]
        place = *head["world_box"].ravel(), *box, *head["voxel_size"]
        counts = len(stored) + 1, *head["node_counts"], 1, *head["tile_counts"]
        file.write(struct.pack("<" + _ENTRY, *sizes, head["type"], head["class"], *place, *counts, codec, 0, VERSION))
        file.write(stored + b"\0")
    file.writelines(payloads)
