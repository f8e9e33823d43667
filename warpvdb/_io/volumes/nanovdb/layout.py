"""Where things lie in a NanoVDB grid. The authority is NanoVDB.h, which Warp ships."""

from dataclasses import dataclass
from typing import Any

import numpy as np

GRID_MAGICS = b"NanoVDB0", b"NanoVDB1"
VERSION = 32 << 21 | 7 << 10
LEVEL_SET, FOG_VOLUME, STAGGERED, INDEX_GRID = 1, 2, 3, 8  # grid classes
FLOAT, VEC3F, VEC4F, ON_INDEX = 1, 6, 17, 20  # grid types
TREE_START = 672  # node offsets count from here

_MAP = [("matrix", (3, 3)), ("inverse", (3, 3)), ("translation", (3,)), ("taper", ())]

# The grid's header, then the tree's.
HEAD: Any = np.dtype(
    [
        ("magic", "S8"),
        ("checksum", "<i8"),
        ("version", "<u4"),
        ("flags", "<u4"),
        ("index", "<u4"),
        ("count", "<u4"),
        ("size", "<u8"),
        ("name", "S256"),
        ("narrow_map", [(name, "<f4", shape) for name, shape in _MAP]),
        ("map", [(name, "<f8", shape) for name, shape in _MAP]),
        ("world_box", "<f8", (2, 3)),
        ("voxel_size", "<f8", 3),
        ("class", "<u4"),
        ("type", "<u4"),
        ("blind_offset", "<i8"),
        ("blind_count", "<u4"),
        ("spare", "<u4"),
        ("index_count", "<u8"),
        ("second_magic", "S8"),
        ("node_offsets", "<i8", 4),  # leaves, lower nodes, upper nodes, the root
        ("node_counts", "<u4", 3),
        ("tile_counts", "<u4", 3),
        ("voxel_count", "<u8"),
    ]
)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@dataclass(frozen=True)
class Layout:
    """Byte offsets and sizes, which follow from the type of the values."""

    dtype: str
    channels: int = 1
    leaves: str = "plain"  # or "mask", "quantized", "index" (numbers all voxels), "on index" (the active ones)
    leaf_bytes: int = 0  # where leaves are not plain

    @property
    def scalar(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def value(self) -> int:
        return self.scalar * self.channels

    def _after_statistics(self, start: int) -> int:
        """A minimum, a maximum, a mean and a deviation come before every table."""
        real = max(self.scalar, 4)
        return _round_up(_round_up(start + 2 * self.value, real) + 2 * real, 32)

    @property
    def background(self) -> int:
        return _round_up(28, self.scalar)

    @property
    def root_size(self) -> int:
        return self._after_statistics(self.background + self.value)

    @property
    def tile(self) -> np.dtype:
        """An entry of the root's table."""
        start = _round_up(20, self.scalar)
        return np.dtype(
            {
                "names": ["key", "child", "active", "value"],
                "formats": ["<u8", "<i8", "<u4", (self.dtype, (self.channels,))],
                "offsets": [0, 8, 16, start],
                "itemsize": _round_up(start + self.value, 32),
            }
        )

    @property
    def slot(self) -> int:
        """The size of an entry in an inner node's table."""
        return _round_up(self.value, 8)

    def table(self, across: int) -> int:
        """Where the table starts in an inner node of across³ slots, or in a leaf for 8."""
        return self._after_statistics(80 if across == 8 else 32 + across**3 // 4)

    def size(self, across: int) -> int:
        if across == 8:
            return self.leaf_bytes or _round_up(self.table(8) + 512 * self.value, 32)
        return self.table(across) + across**3 * self.slot


LAYOUTS = {
    FLOAT: Layout("<f4"),
    2: Layout("<f8"),
    3: Layout("<i2"),
    4: Layout("<i4"),
    5: Layout("<i8"),
    VEC3F: Layout("<f4", 3),
    7: Layout("<f8", 3),
    8: Layout("u1", 1, "mask", 96),
    9: Layout("<f2"),
    10: Layout("<u4"),
    11: Layout("u1", 1, "mask", 160),
    **{kind: Layout("<f4", 1, "quantized", 96) for kind in (13, 14, 15, 16)},
    VEC4F: Layout("<f4", 4),
    18: Layout("<f8", 4),
    19: Layout("<i8", 1, "index", 96),
    ON_INDEX: Layout("<i8", 1, "on index", 96),
    21: Layout("<i8", 1, "index", 160),
    22: Layout("<i8", 1, "on index", 160),
    23: Layout("<i8", 1, "mask", 1120),
    26: Layout("u1"),
}


def root_keys(corners: np.ndarray) -> np.ndarray:
    tiles = corners.astype(np.int32).view(np.uint32).astype(np.uint64) >> np.uint64(12)
    return tiles[:, 0] << np.uint64(42) | tiles[:, 1] << np.uint64(21) | tiles[:, 2]


def root_corners(keys: np.ndarray) -> np.ndarray:
    tiles = keys[:, None] >> np.array([42, 21, 0], np.uint64)
    return (tiles << np.uint64(12)).astype(np.uint32).view(np.int32).astype(np.int64)
