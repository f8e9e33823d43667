"""A grid or a field as the bytes of a NanoVDB grid, built on the device.

Our leaves are in NanoVDB's order already, so a scan numbers the nodes above them. Every slot of every level that has
no voxel or child gets the field's value there, which for a distance field is the signed flood fill
(Museth 2013).
"""

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._field.off_band import INSIDE, FieldView, row_or_side, rows_or_sides, side_of, value_in_row
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.directory import into_box, row_in_word
from warpvdb._grid.keys import bit_of, leaf_at
from warpvdb._grid.leaves import LeafView
from warpvdb._grid.rows import leaf_box
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._io.volumes.data import ROOT_SIDE
from warpvdb._io.volumes.nanovdb import layout as nano
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.atomics import max_int32, min_int32, or_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, zeros
from warpvdb._runtime.native_objects import WarpVolume
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

_TYPES = {0: nano.ON_INDEX, 1: nano.FLOAT, 3: nano.VEC3F, 4: nano.VEC4F}  # by the number of channels
_HAS_BOXES_BREADTH_FIRST = 2 | 32


@wp.struct
class _Level:
    """The nodes of one level. Places and sizes count 32-bit words."""

    start: int
    size: int
    table: int
    slot: int
    bits: int  # of a slot's number along one axis
    shift: int  # of a voxel's coordinates, to get its slot's


@wp.func
def _node_counts(keys: wp.array[wp.int64], leaf: int) -> wp.int64:
    """Whether a leaf is the first of its upper node, in the high half, and of its lower node, in the low half."""
    change = wp.int64(1) << wp.int64(60)
    if leaf > 0:
        change = keys[leaf] ^ keys[leaf - 1]
    return (wp.int64(change >= wp.int64(1 << 27)) << wp.int64(32)) | wp.int64(change >= wp.int64(1 << 12))


@wp.kernel
def _count_nodes(first: int, keys: wp.array[wp.int64], counts: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    counts[leaf] = _node_counts(keys, leaf)


@wp.func
def _nodes_over(numbers: wp.array[wp.int64], leaf: int) -> wp.vec2i:
    """The numbers of a leaf's upper and lower node."""
    return wp.vec2i(int(numbers[leaf + 1] >> wp.int64(32)) - 1, int(numbers[leaf + 1] & wp.int64(0x7FFFFFFF)) - 1)


@wp.kernel
def _place_nodes(
    first: int,
    keys: wp.array[wp.int64],
    numbers: wp.array[wp.int64],
    uppers: wp.array[wp.vec3i],
    lowers: wp.array[wp.vec3i],
) -> None:
    """Gives each node a voxel of its first leaf."""
    leaf = first + wp.tid()
    opened, nodes = _node_counts(keys, leaf), _nodes_over(numbers, leaf)
    if opened > wp.int64(1):
        uppers[nodes[0]] = leaf_at(keys[leaf]) * 8
    if opened > wp.int64(0):
        lowers[nodes[1]] = leaf_at(keys[leaf]) * 8


@wp.func
def _slot_voxel(level: _Level, member: wp.vec3i, slot: int) -> wp.vec3i:
    """The lowest voxel of a slot, in the node that holds the voxel `member`."""
    last, side = (1 << level.bits) - 1, 1 << (level.bits + level.shift)
    local = wp.vec3i(slot >> (2 * level.bits), (slot >> level.bits) & last, slot & last)
    return wp.vec3i(member[0] & -side, member[1] & -side, member[2] & -side) + local * (1 << level.shift)


@wp.kernel
def _fill_tiles(
    first: int, field: FieldView, channels: int, level: _Level, members: wp.array[wp.vec3i], out: wp.array[int]
) -> None:
    i = first + wp.tid()
    node, slot = i >> (3 * level.bits), i & ((1 << (3 * level.bits)) - 1)
    at = level.start + node * level.size
    if slot < 6:  # the node's box, which `_link` narrows down to
        out[at + slot] = wp.where(slot < 3, MAX_ROWS, -MAX_ROWS)
    if channels > 0:
        side = wp.min(row_or_side(field, 0, _slot_voxel(level, members[node], slot)), -1)
        for channel in range(channels):
            out[at + level.table + slot * level.slot + channel] = wp.cast(
                value_in_row(field.values, field.background, side, 0), wp.int32
            )


@wp.func
def _store_wide(out: wp.array[int], at: int, value: wp.int64) -> None:
    out[at] = int(value & wp.int64(0xFFFFFFFF))
    out[at + 1] = int(value >> wp.int64(32))


@wp.func
def _link(
    level: _Level, node: int, child: int, is_first: bool, low: wp.vec3i, high: wp.vec3i, out: wp.array[int]
) -> int:
    """Grow a node's box by a leaf's, and point it at the child that holds the leaf. Returns the node's place."""
    at = level.start + node * level.size
    slot = int(0)
    for axis in range(3):
        slot = (slot << level.bits) | ((low[axis] >> level.shift) & ((1 << level.bits) - 1))
        if low[axis] < out[at + axis]:
            min_int32(out, at + axis, low[axis])
        if high[axis] > out[at + 3 + axis]:
            max_int32(out, at + 3 + axis, high[axis])
    if is_first:
        or_int32(out, at + 8 + (1 << (3 * level.bits - 5)) + (slot >> 5), 1 << (slot & 31))
        _store_wide(out, at + level.table + slot * level.slot, wp.int64(child - at) * wp.int64(4))
    return at


@wp.kernel
def _write_leaves(
    first: int,
    leaves: LeafView,
    numbers: wp.array[wp.int64],
    channels: int,
    uppers: _Level,
    lowers: _Level,
    level: _Level,
    out: wp.array[int],
) -> None:
    leaf = first + wp.tid()
    at, nodes = level.start + leaf * level.size, _nodes_over(numbers, leaf)
    low, high = leaf_box(leaves, leaf)
    for axis in range(3):
        out[at + axis] = low[axis]
    reach = high - low
    out[at + 3] = reach[0] | (reach[1] << 8) | (reach[2] << 16) | (2 << 24)  # the flag says that the box is set
    before, sums = int(0), wp.int64(0)
    for x in range(8):
        _store_wide(out, at + 4 + 2 * x, wp.int64(leaves.masks[8 * leaf + x]))
        before += wp.bit_count(leaves.masks[8 * leaf + x])
        if x < 7:
            sums |= wp.int64(before) << wp.int64(9 * x)
    if channels == 0:
        _store_wide(out, at + 20, leaves.offsets[leaf] + wp.int64(1))
        _store_wide(out, at + 22, sums)
    lower = _link(lowers, nodes[1], at, True, low, high, out)
    _link(uppers, nodes[0], lower, _node_counts(leaves.keys, leaf) != wp.int64(0), low, high, out)


@wp.kernel
def _write_values(first: int, field: FieldView, level: _Level, out: wp.array[int]) -> None:
    i = first + wp.tid()
    leaf = i >> 9
    ijk = _slot_voxel(level, leaf_at(field.grid.leaves.keys[leaf]) * 8, i & 511)
    row = int(row_in_word(field.grid.words[i >> 6], bit_of(ijk)))
    if row < 0:
        row = side_of(field.inside, field.corners, leaf, into_box(field.grid, 0, ijk))
    at = level.start + leaf * level.size + level.table + (i & 511) * level.slot
    for channel in range(level.slot):
        out[at + channel] = wp.cast(value_in_row(field.values, field.background, row, channel), wp.int32)


def _level(layout: nano.Layout, bits: int, shift: int, start: int) -> _Level:
    level = _Level()
    level.start, level.size, level.table = start // 4, layout.size(1 << bits) // 4, layout.table(1 << bits) // 4
    level.slot, level.bits, level.shift = (layout.slot if shift else layout.value) // 4, bits, shift
    return level


def _inside_root_tiles(field: FieldView, uppers: np.ndarray, device: wp.Device) -> np.ndarray:
    """The corners of the root's tiles that lie wholly inside. Each is between two upper nodes along z."""
    gaps = np.flatnonzero((uppers[1:, :2] == uppers[:-1, :2]).all(axis=1) & (np.diff(uppers[:, 2]) > ROOT_SIDE))
    tiles = [(*uppers[i, :2], z) for i in gaps for z in range(uppers[i, 2] + ROOT_SIDE, uppers[i + 1, 2], ROOT_SIDE)]
    corners = np.array(tiles, np.int32).reshape(-1, 3)
    if not tiles:
        return corners
    sides = rows_or_sides(field, upload(corners, wp.int32, device), None, zeros((1, 3), wp.int32, device))
    return corners[sides.numpy() == INSIDE]


def _class_of(field: SparseField) -> int:
    """NanoVDB allows fog only of numbers, and staggering only of vectors."""
    if field.signed:
        return nano.LEVEL_SET
    if field.view.values.shape[1] == 1:
        return nano.FOG_VOLUME * (field.traits.grid_class == "fog volume")
    return nano.STAGGERED * (field.traits.grid_class == "staggered")


def nanovdb_words(item: SparseGrid | SparseField) -> wp.array:
    """int32 words of one grid: an index grid for voxels alone, else one of float32 values or vectors."""
    if isinstance(item, SparseField):
        grid, field, distance, channels = item.grid, item.view, item.signed, item.view.values.shape[1]
        background, grid_class = item.background, _class_of(item)
    else:
        grid, field, distance, channels = item, FieldView(), False, 0
        background, grid_class = 0.0, nano.INDEX_GRID
    leaves, device = grid.leaves, grid.device
    if channels not in _TYPES:
        raise InputError(f"a volume holds 1, 3 or 4 channels, not {channels}; use grid.to_volume() and field.values")
    layout, numbers = nano.LAYOUTS[_TYPES[channels]], empty(leaves.count + 1, wp.int64, device)
    launch(_count_nodes, leaves.count, device, leaves.keys, numbers, grain=1 << 16)
    counts = *divmod(to_offsets(numbers), 2**32), leaves.count
    members = [empty(count, wp.vec3i, device) for count in counts[:2]]
    launch(_place_nodes, leaves.count, device, leaves.keys, numbers, *members, grain=1 << 16)
    uppers = members[0].numpy().reshape(-1, 3) & -ROOT_SIDE
    tiles = _inside_root_tiles(field, uppers, device) if distance else uppers[:0]

    entries = np.zeros(len(uppers) + len(tiles), layout.tile)
    sizes = [count * layout.size(across) for count, across in zip(counts, (32, 16, 8), strict=True)]
    *starts, size = np.cumsum([nano.HEAD.itemsize + layout.root_size + entries.nbytes, *sizes]).tolist()
    if size > 4 * MAX_ROWS:
        raise LimitError(f"the volume would take {size / 2**30:,.1f} GiB and the limit is 8 GiB; clip or coarsen it")
    entries["key"] = nano.root_keys(np.concatenate([uppers, tiles]))
    entries["child"][: len(uppers)] = starts[0] - nano.HEAD.itemsize + layout.size(32) * np.arange(len(uppers))
    entries["value"][len(uppers) :] = field.background[1] if distance else 0

    out = zeros(size // 4, wp.int32, device)
    front = _head(grid, channels, grid_class, starts, counts, size) + _root(grid, layout, background, entries)
    wp.copy(out, upload(np.frombuffer(front, np.int32), wp.int32, device))
    levels = [_level(layout, *shape, start) for shape, start in zip(((5, 7), (4, 3), (3, 0)), starts, strict=True)]
    for level, nodes in zip(levels, members, strict=False):
        launch(_fill_tiles, nodes.size << (3 * level.bits), device, field, channels, level, nodes, out)
    launch(_write_leaves, leaves.count, device, leaves.view, numbers, channels, *levels, out, grain=1024)
    if channels:
        launch(_write_values, 512 * leaves.count, device, field, levels[2], out, grain=1 << 14)
    return out


def _head(
    grid: SparseGrid, channels: int, grid_class: int, starts: list[int], counts: tuple[int, ...], size: int
) -> bytes:
    heads = np.zeros(1, nano.HEAD)
    head, scale, origin = heads[0], grid.voxel_size[0], grid.origin[0]
    head["magic"], head["checksum"], head["version"] = nano.GRID_MAGICS[0], -1, nano.VERSION  # -1 is "no checksum"
    head["flags"], head["count"], head["size"] = _HAS_BOXES_BREADTH_FIRST, 1, size
    with np.errstate(over="ignore"):
        head["map"] = head["narrow_map"] = np.diag(scale), np.diag(1 / scale), origin, 1.0
    head["world_box"], head["voxel_size"] = origin + scale * (grid.bounds[0] + [[0], [1]]), scale
    head["class"], head["type"] = grid_class, _TYPES[channels]
    head["blind_offset"], head["index_count"] = size, 0 if channels else grid.leaves.num_voxels + 1
    head["node_offsets"] = np.array([*starts[::-1], nano.HEAD.itemsize]) - nano.TREE_START
    head["node_counts"], head["voxel_count"] = counts[::-1], grid.leaves.num_voxels
    return heads.tobytes()


def _root(grid: SparseGrid, layout: nano.Layout, background: float, entries: np.ndarray) -> bytes:
    start = np.append(grid.bounds[0], len(entries)).astype("<i4").tobytes().ljust(layout.background, b"\0")
    with np.errstate(over="ignore"):
        start += np.full(layout.channels, background, layout.dtype).tobytes()
    return start.ljust(layout.root_size, b"\0") + entries.tobytes()


def as_volume(words: wp.array) -> wp.Volume:
    """A volume in the memory of `words`."""
    if 4 * words.size > MAX_ROWS:
        raise LimitError(f"a wp.Volume holds up to 2 GiB, not {words.size / 2**28:,.1f}; clip or coarsen the field")
    volume = WarpVolume(wp.array(ptr=words.ptr, dtype=wp.uint8, shape=4 * words.size, device=words.device), copy=False)
    volume._warpvdb_memory = words
    return volume
