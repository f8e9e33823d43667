"""Reading OpenVDB files, from format version 222 (OpenVDB 2) on."""

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.binary import Cursor, decompress
from warpvdb._io.volumes.data import (
    GRID_CLASSES,
    LEVELS,
    ROOT_SIDE,
    VECTOR_TYPES,
    Header,
    Nodes,
    Traits,
    Tree,
    VolumeData,
    active_voxels,
    count_bits,
    header_for,
    interior_of,
    one_background,
    slot_corners,
    unpack,
)
from warpvdb._runtime.host_memory import require_host_memory

MAGIC = b" BDV\0\0\0\0"
ZIP, ACTIVE_MASK, BLOSC = 1, 2, 4  # a grid's compression flags
# How a node tells its inactive values: all are the background; all are its negative; a mask picks its sign; a mask
# picks it or a value that the node gives; the node lists all its values.
OUTSIDE, _INSIDE, TWO_SIGNS, ONE_OTHER, ALL_VALUES = 0, 1, 3, 4, 6
_VALUES_GIVEN = 0, 0, 1, 0, 1, 2, 0  # for each of the seven ways

_log = logging.getLogger("warpvdb")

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
    for later in reversed(range(cursor.number("I"))):
        name, kind, parent = cursor.text(), cursor.text(), cursor.text()
        end, start = cursor.numbers("qqq")[2], cursor.place
        if parent and parent not in trees:
            raise InputError(f"the grid {name!r} shares the voxels of {parent!r}, which is not in the file")
        trees[name] = trees[parent] if parent else (kind, start)
        yield name.partition("\x1e")[0], partial(_read_grid, content, start, *trees[name])
        if has_offsets:
            cursor.take(end - start)
            continue
        flags = _preamble(cursor).flags  # written to a stream: the only way to the next grid is through this one
        if parent:
            continue
        if not _tree_type(kind):
            if later:
                _log.warning(
                    "warpvdb: %d more grids lie behind %r in a stream, and cannot be reached", later, name[:60]
                )
            return
        _TreeReader(cursor, kind, flags).read(Header(np.ones(3), np.zeros(3)))


def _read_grid(content: bytes, start: int, kind: str, tree_start: int) -> VolumeData:
    """An instance has its own transform, and the tree of an earlier grid."""
    header, cursor = _preamble(Cursor(content, start)).header(), Cursor(content, tree_start)
    reader = _TreeReader(cursor, kind, _preamble(cursor).flags)
    tree = reader.read(header)
    header.background = one_background(reader.background)
    header.distance &= reader.channels == 1
    header.traits = header.traits._replace(interior=interior_of(reader.lowest, header.background))
    return active_voxels(tree)


def _metadata(cursor: Cursor) -> dict[str, memoryview]:
    found = {}
    for _ in range(cursor.number("I")):
        name, _ = cursor.text(), cursor.text()
        found[name] = cursor.take(cursor.number("I"))
    return found


class _Preamble(NamedTuple):
    """What comes before a grid's tree."""

    flags: int
    metadata: dict[str, memoryview]
    transform: tuple[np.ndarray, np.ndarray] | None  # a matrix and a translation; None for a frustum

    def header(self) -> Header:
        if self.transform is None:
            raise InputError("its transform is a frustum; resample it to a grid that is only scaled and moved")
        header, grid_class = header_for(*self.transform), self._word("class", (*GRID_CLASSES, "level set"))
        header.distance = grid_class == "level set"
        header.traits = Traits(
            GRID_CLASSES[0] if header.distance else grid_class,
            self._word("vector_type", VECTOR_TYPES),
            self.metadata.get("is_local_space") == b"\1",
        )
        return header

    def _word(self, name: str, known: tuple[str, ...]) -> str:
        word = bytes(self.metadata.get(name, b"")).decode(errors="replace").strip().lower()
        return word if word in known else known[0]


def _preamble(cursor: Cursor) -> _Preamble:
    flags, metadata, kind = cursor.number("I"), _metadata(cursor), cursor.text()
    if kind != "NonlinearFrustumMap":
        return _Preamble(flags, metadata, _linear_map(cursor, kind))
    cursor.take(64)  # its box, taper and depth
    _linear_map(cursor, cursor.text())
    return _Preamble(flags, metadata, None)


def _linear_map(cursor: Cursor, kind: str) -> tuple[np.ndarray, np.ndarray]:
    if kind in ("AffineMap", "UnitaryMap"):
        matrix = cursor.array("<f8", 16).reshape(4, 4)
        return matrix[:3, :3].T, matrix[3, :3]
    if not re.fullmatch("(Uniform)?Scale(Translate)?Map|TranslationMap", kind):
        raise InputError(f"its transform is a {kind[:40]!r}; a grid can only be scaled and moved")
    origin = cursor.array("<f8", 3) if "Translat" in kind else np.zeros(3)
    return np.diag(cursor.array("<f8", 15)[:3]) if "Scale" in kind else np.eye(3), origin


def _tree_type(kind: str) -> re.Match[str] | None:
    return re.fullmatch(rf"Tree_({'|'.join(_TYPES)})_5_4_3(_HalfFloat)?", kind)


class _TreeReader:
    """The file holds the topology, depth first, and then the values of every leaf in that order."""

    def __init__(self, cursor: Cursor, kind: str, flags: int) -> None:
        if not (named := _tree_type(kind)):
            raise InputError(f"its grid is a {kind[:60]!r}; the types that can be read are {', '.join(_TYPES)}")
        self.cursor, self.flags, self.type = cursor, flags, named[1]
        self.dtype, self.width = np.dtype(_TYPES[self.type][0]), _TYPES[self.type][1]
        self.half = bool(named[2]) and self.dtype.kind == "f"
        self.stored = np.dtype("<f2") if self.half else self.dtype
        self.channels = 0 if self.dtype == np.uint8 else self.width
        self.inner: tuple[list, list] = [], []
        self.background = np.zeros(0)
        self.signed = False
        self.lowest: list[float] = []  # the lowest inactive value of each node that may have a negative one

    def read(self, header: Header) -> Tree:
        cursor = self.cursor
        if cursor.number("I") != 1:
            raise InputError("it is damaged, or its tree has several buffers")
        self.background = cursor.array(self.dtype, self.width)[: self.channels]
        self.signed = self.channels == 1 and self.background[0] > 0  # not every level set is marked as one
        tile_count, upper_count = cursor.numbers("II")
        tiles = cursor.array([("at", "<i4", 3), ("value", self.dtype, (self.width,)), ("on", "u1")], tile_count)
        active = (tiles["on"] != 0).astype(np.uint8)[:, None]
        root = Nodes(tiles["at"].astype(np.int64), 0 * active, active, tiles["value"][:, None, : self.channels])
        if self.signed:
            self.lowest += tiles["value"][tiles["on"] == 0, 0].tolist()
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
        """One node's values. Of the inactive ones only the lowest is noted: the band itself tells their signs."""
        cursor, size = self.cursor, self.stored.itemsize * self.width
        style = cursor.take(1)[0]
        if style > ALL_VALUES:
            raise InputError(f"it is damaged at byte {cursor.place:,}")
        given = cursor.take(_VALUES_GIVEN[style] * self.dtype.itemsize * self.width)
        cursor.take((3 <= style <= 5) * len(mask))
        if self.flags & ACTIVE_MASK and style != ALL_VALUES:
            if self.signed and given:
                self.lowest.append(min(np.frombuffer(given, self.dtype).tolist()))
            elif self.signed and style in (_INSIDE, TWO_SIGNS):
                self.lowest.append(-self.background.item())
            return self._chunk(size * int.from_bytes(mask, "little").bit_count())
        every = np.frombuffer(self._chunk(size * 8 * len(mask)), self.stored).reshape(-1, self.width)
        active = unpack(np.frombuffer(mask, np.uint8))
        if self.signed:
            self.lowest.append(every[~active].min(initial=0).item())
        return every[active].tobytes()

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
