"""Grids and fields on the host: as a VDB tree, which files hold, and as a plain list of leaves, which we hold."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_COORDINATE, MAX_ROWS, MIN_COORDINATE
from warpvdb._runtime.host_memory import require_host_memory

ROOT_SIDE = 4096
LEVELS = ((32, 128), (16, 8), (8, 1))  # upper nodes, lower nodes, leaves: slots along a side, and voxels along a slot

# OpenVDB's words. A .npz file stores places in these lists, so add only at the end. Level sets are told by `distance`.
GRID_CLASSES = "unknown", "fog volume", "staggered"
VECTOR_TYPES = "invariant", "covariant", "covariant normalize", "contravariant relative", "contravariant absolute"

_ROUNDING = 5e-6  # what float32, or an angle of five digits, leaves in the matrix of a quarter turn
_log = logging.getLogger("warpvdb")


class Traits(NamedTuple):
    """What a VDB file says about a field's values. It stays with the field, and is written again."""

    grid_class: str = GRID_CLASSES[0]
    vector_type: str = VECTOR_TYPES[0]
    local_space: bool = False  # whether vectors are along the grid's axes, not the world's
    interior: float | None = None  # a level set's value inside and off the band, where that is not -background


@dataclass
class Header:
    voxel_size: np.ndarray  # (3,) float64
    origin: np.ndarray
    background: float = 0.0
    distance: bool = False
    turn: np.ndarray | None = None  # 3×3 of 0 and ±1: takes the file's axes to the world's, where they differ
    traits: Traits = field(default_factory=Traits)

    def __post_init__(self) -> None:
        if not (np.isfinite(self.voxel_size) & (self.voxel_size > 0)).all() or not np.isfinite(self.origin).all():
            raise InputError(f"its voxel size is {self.voxel_size.tolist()} and its origin {self.origin.tolist()}")


@dataclass
class VolumeData:
    """One grid. Leaves come in any order, and values follow them."""

    header: Header
    corners: np.ndarray  # (L, 3) integers: each leaf's lowest voxel
    masks: np.ndarray  # (L, 64) uint8: bit 64 x + 8 y + z, lowest bit first
    values: np.ndarray | None  # (N,) or (N, C)


class Batch(NamedTuple):
    """A grid or a field, batched or not, as arrays."""

    corners: np.ndarray  # (L, 3)
    masks: np.ndarray  # (L, 64) uint8
    starts: np.ndarray  # (B + 1,): each grid's first leaf
    voxel_size: np.ndarray  # (B, 3)
    origin: np.ndarray
    batched: bool
    values: np.ndarray | None = None
    background: float = 0.0
    distance: bool = False
    traits: Traits = Traits()

    def pickled(self) -> tuple[Any, ...]:
        """Only arrays and Python's own types, so that no pickle names a private class."""
        return self[:-1] if self.traits == Traits() else (*self[:-1], self.traits._asdict())

    @classmethod
    def unpickled(cls, parts: tuple[Any, ...]) -> "Batch":
        batch = cls(*parts)
        return batch._replace(traits=Traits(**parts[-1])) if isinstance(parts[-1], dict) else batch


class Nodes(NamedTuple):
    """One level of a tree. A slot holds a child, or one value for all its voxels."""

    corners: np.ndarray  # (n, 3) int64
    children: np.ndarray  # (n, slots / 8) uint8 masks; no columns for leaves
    active: np.ndarray
    values: np.ndarray  # (n, slots, C); C is 0 for a grid without values


@dataclass
class Tree:
    header: Header
    root: Nodes  # the root's tiles, as nodes of one slot
    levels: list[Nodes] = field(default_factory=list)  # as in LEVELS; children follow the order of their parents


def unpack(masks: np.ndarray) -> np.ndarray:
    return np.unpackbits(masks, axis=-1, bitorder="little").view(bool)


def pack(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little")


_BITS_IN_BYTE = unpack(np.arange(256, dtype=np.uint8)[:, None]).sum(axis=1).astype(np.uint8)


def count_bits(masks: np.ndarray) -> np.ndarray:
    return _BITS_IN_BYTE[masks].sum(axis=-1, dtype=np.int64)


def slot_corners(corners: np.ndarray, masks: np.ndarray, across: int, side: int) -> np.ndarray:
    """The lowest voxel of each slot that is set in `masks`."""
    nodes, slots = np.nonzero(unpack(masks))
    return corners[nodes] + side * np.stack(np.unravel_index(slots, (across,) * 3), axis=1)


def header_for(matrix: np.ndarray, translation: np.ndarray) -> Header:
    """For voxels at `matrix @ ijk + translation`. Axes may be swapped and mirrored, as from a Y-up program."""
    lengths = np.abs(matrix)
    size = lengths.max(axis=1)
    with np.errstate(all="ignore"):
        turn = np.sign(matrix) * (lengths == size[:, None])
        stray = lengths * (turn == 0) / np.maximum.outer(size, lengths.max(axis=0))
        if not ((stray < _ROUNDING).all() and (turn @ turn.T == np.eye(3)).all()):
            raise InputError(f"the volume is rotated or sheared by {matrix.tolist()}; a grid must lie along the axes")
        turned = (turn != np.eye(3)).any()
        if (turned or stray.any()) and np.ptp(size) < _ROUNDING * size[0]:
            size = np.full(3, size[turn.diagonal().argmax()])  # cubic voxels stay cubic; the turn's own axis is exact
        origin = translation + size * (turn.sum(axis=1) < 0)  # a mirrored voxel i becomes -1 - i, so leaves stay whole
    return Header(size, origin, turn=turn.astype(np.int64) if turned else None)


def interior_of(lowest: Sequence[float] | np.ndarray, background: float) -> float | None:
    """`Traits.interior`, from the lowest inactive value of each node of a level set.

    It is the negative value that most nodes agree on. Where none do, they hold distances that were switched off.
    """
    inner = np.asarray(lowest, np.float64)
    values, counts = np.unique(inner[inner < 0], return_counts=True)
    if 2 * counts.max(initial=0) <= counts.sum():
        return None
    usual = float(values[counts.argmax()])
    return None if usual == -abs(background) else usual


def _turned(leaves: Nodes, turn: np.ndarray) -> Nodes:
    def within(slots: np.ndarray) -> np.ndarray:
        cubes = slots.reshape(len(slots), 8, 8, 8, slots.shape[2]).transpose(0, *1 + np.abs(turn).argmax(axis=1), 4)
        return np.flip(cubes, tuple(1 + np.flatnonzero(turn.sum(axis=1) < 0))).reshape(slots.shape)

    return leaves._replace(
        active=pack(within(unpack(leaves.active)[:, :, None])[:, :, 0]), values=within(leaves.values)
    )


def one_background(channels: np.ndarray) -> float:
    if len(np.unique(channels)) > 1:
        raise InputError(f"its background is {channels.tolist()}, and a field has one number for all channels")
    return float(channels[0]) if len(channels) else 0.0


def require_leaf_corners(corners: np.ndarray) -> None:
    if (corners & 7).any():
        raise InputError("it has a node that does not start on a multiple of its size")
    if corners.size and (corners.min() < MIN_COORDINATE or corners.max() > MAX_COORDINATE):
        worst = corners.min() if corners.min() < MIN_COORDINATE else corners.max()
        raise LimitError(f"voxel coordinates reach {worst}, outside the range {MIN_COORDINATE} to {MAX_COORDINATE}")


def active_voxels(tree: Tree) -> VolumeData:
    """The tree's active voxels; an active tile gives all the voxels that it stands for."""
    turn = tree.header.turn
    leaves = tree.levels[-1] if turn is None else _turned(tree.levels[-1], turn)
    channels = leaves.values.shape[2]
    inner = [(tree.root, 1, ROOT_SIDE), (tree.levels[0], *LEVELS[0]), (tree.levels[1], *LEVELS[1])]
    tiles = [nodes.active & ~nodes.children for nodes, _, _ in inner]
    tiled = sum(int(count_bits(mask).sum()) * side**3 for mask, (_, _, side) in zip(tiles, inner, strict=True))
    if tiled > MAX_ROWS:
        raise LimitError(f"its tiles stand for {tiled:,} voxels and the limit is {MAX_ROWS:,}; coarsen it first")
    require_host_memory(tiled // 2 + 3 * tiled * channels * leaves.values.itemsize, f"a grid of {tiled:,} voxels")

    filled = leaves.active.any(axis=1)
    corners, masks = [leaves.corners[filled]], [leaves.active[filled]]
    values = [leaves.values[unpack(leaves.active)]] if channels else []
    for mask, (nodes, across, side) in zip(tiles, inner, strict=True):
        if mask.any():
            within = 8 * np.indices((side // 8,) * 3).reshape(3, -1).T
            corners.append((slot_corners(nodes.corners, mask, across, side)[:, None] + within).reshape(-1, 3))
            masks.append(np.full((len(corners[-1]), 64), 255, np.uint8))
            if channels:
                values.append(np.repeat(nodes.values[unpack(mask)[:, : across**3]], side**3, axis=0))
    joined = np.concatenate(values) if channels else None
    joined = joined[:, 0] if joined is not None and channels == 1 else joined
    starts = np.concatenate(corners)
    header, traits = tree.header, tree.header.traits
    if turn is not None:
        starts = starts @ turn.T - 8 * (turn.sum(axis=1) < 0)
    if turn is not None and joined is not None and channels == 3:
        if traits.local_space and traits.vector_type != "invariant":
            joined = joined[:, np.abs(turn).argmax(axis=1)] * turn.sum(axis=1).astype(np.int8)
        if traits.grid_class == "staggered":
            _log.warning(
                "warpvdb: a staggered grid has swapped or mirrored axes, so it is read as plain vectors, "
                "each component half a voxel from its place"
            )
            header = replace(header, traits=traits._replace(grid_class="unknown"))
    return VolumeData(header, starts, np.concatenate(masks), joined)


def dense_voxels(header: Header, mask: np.ndarray, values: np.ndarray | None = None) -> VolumeData:
    """The true entries of (X, Y, Z), with their values from (X, Y, Z) or (X, Y, Z, C)."""
    across = [-(-side // 8) for side in mask.shape]
    voxel_bytes = 3 + (0 if values is None else 3 * values.nbytes // max(mask.size, 1))
    require_host_memory(512 * across[0] * across[1] * across[2] * voxel_bytes, f"a dense grid of shape {mask.shape}")

    def by_leaf(array: np.ndarray) -> np.ndarray:
        rest = array.shape[3:]
        padded = np.pad(array, [(0, -side % 8) for side in mask.shape] + [(0, 0)] * len(rest))
        blocks = padded.reshape(across[0], 8, across[1], 8, across[2], 8, *rest)
        return np.moveaxis(blocks, (2, 4), (1, 2)).reshape(-1, 512, *rest)

    flags = by_leaf(mask)
    filled = flags.any(axis=1)
    corners = 8 * np.argwhere(filled.reshape(across))
    return VolumeData(header, corners, pack(flags[filled]), None if values is None else by_leaf(values)[flags])
