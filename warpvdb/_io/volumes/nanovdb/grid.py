"""Reading one NanoVDB grid, from a file or from a `wp.Volume`. Every offset is checked before it is followed."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from warpvdb._errors import InputError
from warpvdb._io.binary import Cursor
from warpvdb._io.volumes.data import (
    LEVELS,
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
from warpvdb._io.volumes.nanovdb.layout import (
    FOG_VOLUME,
    GRID_MAGICS,
    HEAD,
    LAYOUTS,
    LEVEL_SET,
    STAGGERED,
    TREE_START,
    Layout,
    root_corners,
)
from warpvdb._runtime.host_memory import require_host_memory

_BLIND_HEADER = 288
_CLASSES = {FOG_VOLUME: "fog volume", STAGGERED: "staggered"}


def read_head(content: Any) -> Any:
    head = Cursor(content).array(HEAD, 1)[0]
    if head["magic"] not in GRID_MAGICS:
        raise InputError("it holds no NanoVDB grid where one belongs")
    if head["version"] >> 21 != 32:
        raise InputError(f"it is of NanoVDB version {head['version'] >> 21}, and only 32 can be read")
    return head


def _layout(head: Any) -> Layout:
    if head["type"] not in LAYOUTS:
        raise InputError(f"its values are of NanoVDB type {head['type']}, which is not one of numbers or vectors")
    return LAYOUTS[head["type"]]


def _blocks(content: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    """(n, size) bytes."""
    if not len(offsets):
        return np.zeros((0, size), np.uint8)
    ordered = np.sort(offsets)
    if ordered[0] < 0 or ordered[-1] > len(content) - size or (np.diff(ordered) < size).any():
        raise InputError("it is damaged: its nodes overlap or lie outside the grid")
    return sliding_window_view(content, size)[offsets]


def _typed(block: np.ndarray, dtype: str) -> np.ndarray:
    return np.ascontiguousarray(block).view(dtype)


def read_tree(content: Any, with_values: bool = True) -> Tree:
    """The values of an index grid are its indices, from 1."""
    head, raw = read_head(content), np.frombuffer(content, np.uint8)
    layout = _layout(head)
    channels = layout.channels if with_values and layout.leaves != "mask" else 0
    start = TREE_START + int(head["node_offsets"][3])
    background = Cursor(content, start + layout.background).array(layout.dtype, layout.channels)[:channels]
    header = header_for(head["map"]["matrix"], head["map"]["translation"])
    header.background, header.distance = one_background(background), bool(head["class"] == LEVEL_SET and channels == 1)

    entries = Cursor(content, start + layout.root_size).array(layout.tile, Cursor(content, start + 24).number("I"))
    tiles, parents = entries[entries["child"] == 0], entries[entries["child"] != 0]
    active = (tiles["active"] != 0).astype(np.uint8)[:, None]
    tree = Tree(header, Nodes(root_corners(tiles["key"]), 0 * active, active, tiles["value"][:, None, :channels]))
    corners, offsets = root_corners(parents["key"]), start + parents["child"]
    for across, side in LEVELS[:2]:
        block, mask = _blocks(raw, offsets, layout.size(across)), across**3 // 8
        active, children = block[:, 32 : 32 + mask], block[:, 32 + mask : 32 + 2 * mask]
        if count_bits(children).sum() * 96 > len(raw):
            raise InputError("it is damaged: it names more nodes than it has room for")
        table = block[:, layout.table(across) :].reshape(len(block), across**3, layout.slot)
        values = _typed(table[:, :, : layout.value], layout.dtype)[:, :, :channels]
        tree.levels.append(Nodes(corners, children, active, values))
        nodes, slots = np.nonzero(unpack(children))
        offsets = offsets[nodes] + _typed(table[nodes, slots, :8], "<i8")[:, 0]
        corners = slot_corners(corners, children, across, side)

    block = _blocks(raw, offsets, layout.size(8))
    active = block[:, 16:80]
    require_host_memory(len(block) * 512 * (2 + 3 * layout.scalar * channels), f"a grid of {len(block):,} leaves")
    if not channels:
        values = np.zeros((len(block), 512, 0), np.uint8)
    elif layout.leaves == "plain":
        values = _typed(block[:, layout.table(8) :][:, : 512 * layout.value], layout.dtype)
    elif layout.leaves == "quantized":
        values = _dequantized(raw, offsets, block, int(head["type"]))
    else:
        ranks = np.arange(512) if layout.leaves == "index" else np.cumsum(unpack(active), axis=1) - 1
        values = _typed(block[:, 80:88], "<i8") + ranks
    tree.levels.append(Nodes(corners, active[:, :0], active, values.reshape(len(block), 512, channels)))
    header.traits = Traits(_CLASSES.get(int(head["class"]), "unknown"))
    return tree


def _lowest_inactive(nodes: Nodes) -> np.ndarray:
    taken = unpack(nodes.active | nodes.children if nodes.children.size else nodes.active)
    return nodes.values[:, :, 0].min(axis=1, initial=0, where=~taken[:, : nodes.values.shape[1]])


def _with_interior(tree: Tree) -> Tree:
    header = tree.header
    if tree.root.values.shape[2] == 1 and header.background > 0:  # not every level set is marked as one
        lowest = np.concatenate([_lowest_inactive(nodes) for nodes in (tree.root, *tree.levels)])
        header.traits = header.traits._replace(interior=interior_of(lowest, header.background))
    return tree


def _dequantized(raw: np.ndarray, offsets: np.ndarray, block: np.ndarray, kind: int) -> np.ndarray:
    """Types 13 to 15 have 4, 8 and 16 bits for each value; in type 16 each leaf says how many."""
    widths = block[:, 15] >> 5 if kind == 16 else np.full(len(block), kind - 11)
    values = np.empty((len(block), 512), np.float32)
    for width in np.unique(widths).tolist():
        if width > 4:
            raise InputError(f"it is damaged: a leaf claims {1 << width} bits for each value")
        chosen, bits = widths == width, 1 << width
        codes = _blocks(raw, offsets[chosen] + 96, 64 * bits)
        if bits < 8:
            codes = (codes[:, :, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
        values[chosen] = (_typed(codes, "<u2") if bits == 16 else codes).reshape(-1, 512)
    least, quantum = _typed(block[:, 80:88], "<f4").T
    with np.errstate(all="ignore"):
        return values * quantum[:, None] + least[:, None]


def is_index(content: Any) -> bool:
    return "index" in _layout(read_head(content)).leaves


def stored_channel(content: Any) -> np.ndarray | None:
    """The first array of numbers that an index grid carries; its entry 0 is the background."""
    head = read_head(content)
    for number in range(head["blind_count"]):
        start = int(head["blind_offset"]) + number * _BLIND_HEADER
        offset, count, size, _, _, kind = Cursor(content, start).numbers("qQIIII")
        layout = LAYOUTS.get(kind)
        if layout and layout.leaves == "plain" and size == layout.value and count == head["index_count"] > 0:
            values = Cursor(content, start + offset).array(layout.dtype, count * layout.channels)
            return values if layout.channels == 1 else values.reshape(count, -1)
    return None


def with_indexed_values(indices: VolumeData, values: np.ndarray, background: float) -> VolumeData:
    """An index grid's voxels with the values that they name; index 1 names `values[0]`."""
    assert indices.values is not None
    rows = indices.values - 1
    if rows.size and (rows.min() < 0 or rows.max() >= len(values)):
        raise InputError(f"the volume names rows {rows.min()} to {rows.max()}, but there are {len(values)} values")
    return replace(indices, header=replace(indices.header, background=background), values=values[rows])


def read_grid(content: Any) -> VolumeData:
    """An index grid has values only if it carries them."""
    if not is_index(content):
        return active_voxels(_with_interior(read_tree(content)))
    channel = stored_channel(content)
    data = active_voxels(read_tree(content, channel is not None))
    return data if channel is None else with_indexed_values(data, channel[1:], one_background(channel[0].reshape(-1)))
