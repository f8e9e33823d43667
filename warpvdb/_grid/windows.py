"""Padding, translation, scaling and convolution topology: each sends a voxel to a box of voxels, axis by axis.

One thread takes a source leaf to one of the leaves that it may reach. Along each axis that is an 8 × 8 matrix of bits,
whatever the factor, so the work follows the leaves that exist and never the size of the window.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_leaf, require_leaves
from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import Leaves, grid_of_leaf
from warpvdb._grid.masks import Z_FIRST, byte_of, floor_divide, load_mask, span
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload

wp.set_module_options(FORWARD_ONLY)

_WIDEST_FAN = 64  # with more target leaves for each source leaf, three passes along single axes are less work
_FAR = wp.constant(1 << 29)  # out of range, yet safe to add to
_Windows: Any = wp.types.matrix((3, 5), wp.int32)  # for each axis: a Window, then its fan


class Window(NamedTuple):
    """Along one axis, voxel s becomes ⌊(scale·s + low) / divisor⌋ to ⌊(scale·s + high) / divisor⌋, which may be none.

    Either `scale` or `divisor` is 1.
    """

    low: int = 0
    high: int = 0
    scale: int = 1
    divisor: int = 1

    @classmethod
    def strided(cls, stride: int, low: int, high: int) -> "Window":
        """Every c for which stride·c + [low, high] holds the voxel."""
        return cls(stride - 1 - high, -low, 1, stride)

    def fan(self) -> int:
        """The most leaves that one leaf can reach."""
        period = 8 * self.divisor
        first = self.low % 8 + period - 8  # the latest start within a target leaf
        return max(1, (first + 7 * self.scale + self.high - self.low) // period + 1)

    def width(self) -> int:
        """The fewest voxels that one voxel becomes."""
        return max(0, (self.high - self.low) // self.divisor + 1)


_UNCHANGED = [Window()] * 3


@wp.func
def _scaled(coordinate: int, scale: int) -> int:
    return int(wp.clamp(wp.int64(coordinate) * wp.int64(scale), wp.int64(-_FAR), wp.int64(_FAR)))


@wp.func
def _axis_map(windows: _Windows, axis: int, leaf: int, change: wp.vec4i, step: int) -> tuple[int, wp.uint64]:
    """The `step`-th leaf that this one may reach, and a matrix whose byte s holds where voxel s lands in it."""
    low = windows[axis, 0] + change[axis] - change[3]
    high = windows[axis, 1] + change[axis] + change[3]
    scale = windows[axis, 2]
    divisor = windows[axis, 3]
    position = _scaled(8 * leaf, scale)
    target = (floor_divide(position + low, divisor) >> 3) + step
    matrix = NO_BITS
    if divisor == 1:
        for s in range(8):
            start = position - 8 * target + s * scale
            matrix |= wp.uint64(span(start + low, start + high)) << wp.uint64(8 * s)
    else:
        for s in range(8):
            begin = floor_divide(position + s + low, divisor) - 8 * target
            end = floor_divide(position + s + high, divisor) - 8 * target
            matrix |= wp.uint64(span(begin, end)) << wp.uint64(8 * s)
    return target, matrix


@wp.func
def _filled_bytes(word: wp.uint64) -> wp.uint64:
    """The lowest bit of each byte that is not zero."""
    folded = word | (word >> wp.uint64(4))
    folded |= folded >> wp.uint64(2)
    return (folded | (folded >> wp.uint64(1))) & Z_FIRST


@wp.func
def _pack_bytes(flags: wp.uint64) -> wp.uint64:
    """Eight bits from the lowest bits of eight bytes."""
    return (flags * wp.uint64(0x0102040810204080)) >> wp.uint64(56)


@wp.func
def _product(left: wp.uint64, right: wp.uint64) -> wp.uint64:
    """The product of two 8 × 8 bit matrices with a row in each byte."""
    result = NO_BITS
    for k in range(8):
        result |= ((left >> wp.uint64(k)) & Z_FIRST) * byte_of(right, k)
    return result


@wp.func
def _transpose(matrix: wp.uint64) -> wp.uint64:
    result = NO_BITS
    for k in range(8):
        result |= _pack_bytes((matrix >> wp.uint64(k)) & Z_FIRST) << wp.uint64(8 * k)
    return result


@wp.kernel
def _spread_leaves(
    first: int,
    first_slot: int,
    keys: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    starts: wp.array[int],
    windows: _Windows,
    changes: wp.array[wp.vec4i],
    sink: Sink,
) -> None:
    # Neighbouring threads take the same slot of different leaves, so they branch alike.
    i = first + wp.tid()
    source = i % keys.shape[0]
    slot = first_slot + i // keys.shape[0]
    grid = grid_of_leaf(starts, source)
    change = wp.vec4i()  # this grid's own shift along each axis, and how much wider its windows are at each end
    per_grid = changes.shape[0] > 0
    if per_grid:
        change = changes[grid]
    here = leaf_at(keys[source])
    x, along_x = _axis_map(windows, 0, here[0], change, slot // (windows[1, 4] * windows[2, 4]))
    # Only voxels that land in the target count, so no leaf is opened in vain.
    if along_x == NO_BITS:
        return
    mask = load_mask(masks, source)
    landed = NO_BITS
    for s in range(8):
        landed |= wp.where(byte_of(along_x, s) != NO_BITS, mask[s], NO_BITS)
    if landed == NO_BITS:
        return
    y, along_y = _axis_map(windows, 1, here[1], change, (slot // windows[2, 4]) % windows[1, 4])
    if (_filled_bytes(landed) & _filled_bytes(along_y)) == NO_BITS:
        return
    z, along_z = _axis_map(windows, 2, here[2], change, slot % windows[2, 4])
    landing = _filled_bytes(along_y) * _pack_bytes(_filled_bytes(along_z))
    if (landed & landing) == NO_BITS:
        return
    target = open_leaf(sink, grid, wp.vec3i(x, y, z))
    if target < 0:
        return

    onto_y = _transpose(along_y)
    merged = wp.uint64(0)
    mapped = wp.uint64(0)
    word = int(0)
    while word < 8:
        column = (along_x >> wp.uint64(word)) & Z_FIRST
        if column != NO_BITS:
            plane = NO_BITS
            for s in range(8):
                plane |= wp.where(has_bit(column, 8 * s), mask[s], NO_BITS)
            if (plane & landing) != merged:
                merged = plane & landing
                mapped = _product(onto_y, _product(merged, along_z))
            add_bits(sink, target, word, mapped)
        word += 1


@lru_cache(maxsize=256)
def _plan(windows: tuple[Window, ...], fans: tuple[int, ...]) -> tuple[Any, int, int]:
    """The kernel's argument, the most leaves that one voxel reaches, and the factor by which the volume grows."""
    packed = _Windows(*[number for window, fan in zip(windows, fans, strict=True) for number in (*window, fan)])
    for_a_voxel = math.prod((window.width() + 7) // 8 + 1 for window in windows)
    return packed, for_a_voxel, math.prod(window.scale for window in windows)


def _one_pass(leaves: Leaves, windows: list[Window], fans: list[int], changes: wp.array | None, strict: bool) -> Leaves:
    device, count, slots = leaves.device, leaves.count, math.prod(fans)
    packed, for_a_voxel, growth = _plan(tuple(windows), tuple(fans))
    at_once = MAX_ROWS // max(count, 1)

    def run(sink: Sink) -> None:
        for slot in range(0, slots, at_once):
            arguments = slot, leaves.keys, leaves.masks, leaves.starts, packed, changes, sink
            launch(_spread_leaves, count * min(at_once, slots - slot), device, *arguments, grain=1024)

    most = min(count * slots, leaves.num_voxels * for_a_voxel)
    likely = max(1 << 15, 2 * count * growth)
    return build_leaves(run, device, leaves.num_grids, most, likely, strict=strict)


def _upload_changes(shifts: np.ndarray | int, widening: np.ndarray | int, leaves: Leaves) -> wp.array:
    changes = np.empty((leaves.num_grids, 4), np.int32)
    changes[:, :3], changes[:, 3] = shifts, widening
    return upload(changes, wp.vec4i, leaves.device)


def pad_each(leaves: Leaves, margins: np.ndarray) -> Leaves:
    """Each grid padded on every side by its own margin, (B,), of at most one leaf."""
    most = int(margins.max())
    changes = _upload_changes(0, margins - most, leaves) if margins.min() < most else None
    return _one_pass(leaves, [Window(-most, most)] * 3, [3, 3, 3], changes, True)


def apply_windows(leaves: Leaves, windows: list[Window]) -> Leaves:
    """The union of the boxes that three windows, for x, y and z, make of each voxel."""
    if leaves.count == 0 or windows == _UNCHANGED:
        return leaves
    one_box = math.prod(window.width() for window in windows)
    each_voxel = math.prod(min(window.width(), window.scale) * (window.divisor == 1) for window in windows)
    require_leaves(max(one_box, each_voxel * leaves.num_voxels) // 512, leaves.device)
    fans = [window.fan() for window in windows]
    if math.prod(fans) <= _WIDEST_FAN:
        return _one_pass(leaves, windows, fans, None, True)
    for axis in sorted(range(3), key=fans.__getitem__):
        if windows[axis] != Window():
            alone = [windows[axis] if each == axis else Window() for each in range(3)]
            leaves = _one_pass(leaves, alone, [window.fan() for window in alone], None, True)
    return leaves


def translate(leaves: Leaves, offsets: np.ndarray, *, strict: bool = True) -> Leaves:
    """Each grid moved by its row of `offsets`, (B, 3). Unless `strict`, voxels that leave the range are dropped."""
    if leaves.count == 0 or not offsets.any():
        return leaves
    changes = _upload_changes(np.clip(offsets, -_FAR, _FAR), 0, leaves)
    fans = [1 + int(unaligned) for unaligned in (offsets % 8).any(axis=0)]
    return _one_pass(leaves, _UNCHANGED, fans, changes, strict)
