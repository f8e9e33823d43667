"""Reading OpenVDB files, from format version 222 (OpenVDB 2) on."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.binary import Cursor, decompress
from warpvdb._io.volumes.data import (
    LEVELS,
    ROOT_SIDE,
    Header,
    Nodes,
    Tree,
    VolumeData,
    active_voxels,
    count_bits,
    header_for,
    one_background,
    slot_corners,
    unpack,
)
from warpvdb._runtime.memory import require_host_memory

MAGIC = b" BDV\0\0\0\0"
ZIP, ACTIVE_MASK, BLOSC = 1, 2, 4  # a grid's compression flags
TWO_SIGNS, ALL_VALUES = 3, 6  # how a node tells its inactive values: a mask picks the background's sign; it lists all

_TYPES = {
    "float": ("<f4", 1),
    "double": ("<f8", 1),
    "half": ("<f2", 1),
    "int32": ("<i4", 1),
    "int64": ("<i8", 1),
    "vec3s": ("<f4", 3),
    "vec3d": ("<f8", 3),
    "vec3i": ("<i4", 3),
    "bool": ("u1", 1),
    "mask": ("u1", 1),
}


def read(content: bytes) -> Iterator[tuple[str, Callable[[], VolumeData]]]:
    if content[:8] != MAGIC:
        raise InputError("it is not an OpenVDB file")
    cursor = Cursor(content, 8)
    version, _, _, has_offsets, _ = cursor.numbers("III?36s")
    if not 222 <= version <= 225:
        raise InputError(f"it is of OpenVDB file version {version}, and only 222 to 225 can be read")
    _metadata(cursor)
    trees: dict[str, tuple[str, int]] = {}
    for _ in range(cursor.number("I")):
        name, kind, parent = cursor.text(), cursor.text(), cursor.text()
        end, start = cursor.numbers("qqq")[2], cursor.place
        if parent and parent not in trees:
            raise InputError(f"the grid {name!r} shares the voxels of {parent!r}, which is not in the file")
        trees[name] = trees[parent] if parent else (kind, start)
        yield name.partition("\x1e")[0], partial(_read_grid, content, start, *trees[name])
        if has_offsets:
            cursor.take(end - start)
        else:  # written to a stream: the only way to the next grid is through this one
            flags, header = _preamble(cursor)
            if not parent:
                _TreeReader(cursor, kind, flags).read(header)


def _read_grid(content: bytes, start: int, kind: str, tree_start: int) -> VolumeData:
    """An instance has its own transform, and the tree of an earlier grid."""
    cursor = Cursor(content, tree_start)
    flags = _preamble(cursor)[0]
    return active_voxels(_TreeReader(cursor, kind, flags).read(_preamble(Cursor(content, start))[1]))


def _metadata(cursor: Cursor) -> dict[str, memoryview]:
    found = {}
    for _ in range(cursor.number("I")):
        name, _ = cursor.text(), cursor.text()
        found[name] = cursor.take(cursor.number("I"))
    return found


def _preamble(cursor: Cursor) -> tuple[int, Header]:
    flags, distance = cursor.number("I"), _metadata(cursor).get("class") == b"level set"
    kind = cursor.text()
    if kind in ("AffineMap", "UnitaryMap"):
        matrix = cursor.array("<f8", 16).reshape(4, 4)
        header = header_for(matrix[:3, :3].T, matrix[3, :3])
    elif re.fullmatch("(Uniform)?Scale(Translate)?Map|TranslationMap", kind):
        origin = cursor.array("<f8", 3) if "Translat" in kind else np.zeros(3)
        header = header_for(np.diag(cursor.array("<f8", 15)[:3]) if "Scale" in kind else np.eye(3), origin)
    else:
        raise InputError(f"its transform is a {kind[:40]!r}; a grid can only be scaled and moved")
    header.distance = distance
    return flags, header


class _TreeReader:
    """The file holds the topology, depth first, and then the values of every leaf in that order."""

    def __init__(self, cursor: Cursor, kind: str, flags: int) -> None:
        named = re.fullmatch(r"Tree_(\w+)_5_4_3(_HalfFloat)?", kind)
        if not named or named[1] not in _TYPES:
            raise InputError(f"its grid is a {kind[:60]!r}; the types that can be read are {', '.join(_TYPES)}")
        self.cursor, self.flags, self.type = cursor, flags, named[1]
        self.dtype, self.width = np.dtype(_TYPES[self.type][0]), _TYPES[self.type][1]
        self.half = bool(named[2]) and self.dtype.kind == "f"
        self.stored = np.dtype("<f2") if self.half else self.dtype
        self.channels = 0 if self.dtype == np.uint8 else self.width
        self.inner: tuple[list, list] = [], []

    def read(self, header: Header) -> Tree:
        cursor = self.cursor
        if cursor.number("I") != 1:
            raise InputError("it is damaged, or its tree has several buffers")
        header.background = one_background(cursor.array(self.dtype, self.width)[: self.channels])
        header.distance &= self.channels == 1
        tile_count, upper_count = cursor.numbers("II")
        tiles = cursor.array([("at", "<i4", 3), ("value", self.dtype, (self.width,)), ("on", "u1")], tile_count)
        active = (tiles["on"] != 0).astype(np.uint8)[:, None]
        root = Nodes(tiles["at"].astype(np.int64), 0 * active, active, tiles["value"][:, None, : self.channels])
        uppers = []
        for _ in range(upper_count):
            uppers.append(cursor.numbers("3i"))
            self._inner_node(0)
        tree, corners = Tree(header, root), np.array(uppers, np.int64).reshape(-1, 3)
        if (corners % ROOT_SIDE).any() or (root.corners % ROOT_SIDE).any() or uppers != sorted(set(uppers)):
            raise InputError("it is damaged: the nodes under its root are out of place")
        for (across, side), nodes in zip(LEVELS, self.inner, strict=False):
            masks = np.array([node[0] for node in nodes], np.uint8).reshape(len(nodes), 2, across**3 // 8)
            values = self._spread(masks[:, 1], [node[1] for node in nodes])
            tree.levels.append(Nodes(corners, masks[:, 0], masks[:, 1], values))
            corners = slot_corners(corners, masks[:, 0], across, side)
        tree.levels.append(self._leaves(corners))
        return tree

    def _inner_node(self, level: int) -> None:
        masks = self.cursor.array(np.uint8, LEVELS[level][0] ** 3 // 4).reshape(2, -1)
        self.inner[level].append((masks, self._active_values(masks[1].data)))
        children = int(count_bits(masks[0]))
        if level == 1:
            self.cursor.take(64 * children)  # each leaf's mask comes again with its values
        else:
            for _ in range(children):
                self._inner_node(1)

    def _leaves(self, corners: np.ndarray) -> Nodes:
        masks, values = [], []
        for _ in range(len(corners)):
            masks.append(self.cursor.take(64))
            if self.channels:
                values.append(self._active_values(masks[-1]))
            else:
                self.cursor.take(12 if self.type == "mask" else 76)
        active = np.frombuffer(b"".join(masks), np.uint8).reshape(-1, 64)
        return Nodes(corners, active[:, :0], active, self._spread(active, values))

    def _spread(self, active: np.ndarray, chunks: list[bytes | memoryview]) -> np.ndarray:
        """Active values at their slots."""
        shape = len(active), 8 * active.shape[1], self.channels
        require_host_memory(shape[0] * shape[1] * (2 + 3 * self.channels * self.stored.itemsize), "its grid")
        values = np.zeros(shape, self.dtype)
        if self.channels:
            values[unpack(active)] = np.frombuffer(b"".join(chunks), self.stored).reshape(-1, self.channels)
        return values

    def _active_values(self, mask: memoryview) -> bytes | memoryview:
        """One node's values. Inactive ones are passed over: the band itself tells their signs."""
        cursor, size = self.cursor, self.stored.itemsize * self.width
        style = cursor.take(1)[0]
        if style > ALL_VALUES:
            raise InputError(f"it is damaged at byte {cursor.place:,}")
        cursor.take((0, 0, 1, 0, 1, 2, 0)[style] * self.dtype.itemsize * self.width + (3 <= style <= 5) * len(mask))
        if self.flags & ACTIVE_MASK and style != ALL_VALUES:
            return self._chunk(size * int.from_bytes(mask, "little").bit_count())
        every = np.frombuffer(self._chunk(size * 8 * len(mask)), np.uint8).reshape(-1, size)
        return every[unpack(np.frombuffer(mask, np.uint8))].tobytes()

    def _chunk(self, size: int) -> bytes | memoryview:
        if not self.flags & (ZIP | BLOSC) or (self.half and not size):
            return self.cursor.take(size)
        length = self.cursor.number("q")
        chunk: bytes | memoryview = self.cursor.take(abs(length))
        if length > 0:
            chunk = decompress(memoryview(chunk), "blosc" if self.flags & BLOSC else "zip", size)
        if len(chunk) != size:
            raise InputError(f"it is damaged: a node has {len(chunk):,} bytes of values where {size:,} belong")
        return chunk
