"""Turns the finest level's values into distances on a narrow band.

Voxels beside the surface divide their value by its slope. From those the others solve the eikonal equation, one layer
in each sweep. A thread takes the eight voxels of a line along z.
"""

import math

import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._grid.leaves import LeafView, Leaves, first_row, leaves_from_masks
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, lesser, quick_sqrt
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._sensors.points.levels import Level, row_near

wp.set_module_options(WITH_LANES)

_UNKNOWN = wp.constant(100.0)  # voxels


@wp.func
def _line(level: Level, values: wp.array[float], line: int, dx: int, dy: int) -> Lanes:
    """The values of a line's neighbour, or its own where that is missing."""
    row = row_near(level, line >> 6, wp.vec3i(((line >> 3) & 7) + dx, (line & 7) + dy, 0))
    row, found = wp.where(row < 0, 8 * line, row), Lanes()
    for z in range(8):
        found[z] = values[row + z]
    return found


@wp.func
def _along_z(level: Level, values: wp.array[float], line: int) -> tuple[Lanes, Lanes, Lanes]:
    """The values below each voxel of a line, its own, and those above."""
    below, own, above = Lanes(), Lanes(), Lanes()
    for z in range(8):
        own[z] = values[8 * line + z]
    for z in range(7):
        below[z + 1] = own[z]
        above[z] = own[z + 1]
    under = row_near(level, line >> 6, wp.vec3i((line >> 3) & 7, line & 7, -1))
    over = row_near(level, line >> 6, wp.vec3i((line >> 3) & 7, line & 7, 8))
    below[0] = values[wp.where(under < 0, 8 * line, under)]
    above[7] = values[wp.where(over < 0, 8 * line + 7, over)]
    return below, own, above


@wp.func
def _slope(low: float, own: float, high: float) -> float:
    """Along one axis: the change toward the other sign, or else the lesser change. Those stay near the surface."""
    side = wp.where(own < 0.0, -1.0, 1.0)
    return greater(side * own - lesser(side * low, side * high), 0.0)


@wp.kernel
def _seed(first: int, level: Level, distances: wp.array[float]) -> None:
    line = first + wp.tid()
    west, east = _line(level, level.values, line, -1, 0), _line(level, level.values, line, 1, 0)
    south, north = _line(level, level.values, line, 0, -1), _line(level, level.values, line, 0, 1)
    below, own, above = _along_z(level, level.values, line)
    found = Lanes()
    for z in range(8):
        least = lesser(lesser(lesser(west[z], east[z]), lesser(south[z], north[z])), lesser(below[z], above[z]))
        most = greater(greater(greater(west[z], east[z]), greater(south[z], north[z])), greater(below[z], above[z]))
        a, b, c = (
            _slope(west[z], own[z], east[z]),
            _slope(south[z], own[z], north[z]),
            _slope(below[z], own[z], above[z]),
        )
        distance = own[z] / greater(quick_sqrt(a * a + b * b + c * c), 1.0e-20)
        inner = wp.where(most >= 0.0, lesser(distance, -1.0e-6), -_UNKNOWN)
        found[z] = wp.where(own[z] < 0.0, inner, wp.where(least < 0.0, distance, _UNKNOWN))
    for z in range(8):
        distances[8 * line + z] = found[z]


@wp.func
def _nearer(side: float, one: float, other: float) -> float:
    return lesser(side * one, side * other)


@wp.kernel
def _sweep(first: int, level: Level, before: wp.array[float], after: wp.array[float]) -> None:
    """Godunov's upwind step. A seed, known by a neighbour of the other sign, keeps its value."""
    line = first + wp.tid()
    west, east = _line(level, before, line, -1, 0), _line(level, before, line, 1, 0)
    south, north = _line(level, before, line, 0, -1), _line(level, before, line, 0, 1)
    below, own, above = _along_z(level, before, line)
    found = Lanes()
    for z in range(8):
        side = wp.where(own[z] < 0.0, -1.0, 1.0)
        p, q, r = _nearer(side, west[z], east[z]), _nearer(side, south[z], north[z]), _nearer(side, below[z], above[z])
        least, most = lesser(p, lesser(q, r)), greater(p, greater(q, r))
        b, c = greater(lesser(p, q), lesser(greater(p, q), r)) - least, most - least
        two = wp.where(b < 1.0, 0.5 * (b + quick_sqrt(greater(2.0 - b * b, 0.0))), 1.0)
        three = (b + c + quick_sqrt(greater(3.0 - 2.0 * (b * b + c * c - b * c), 0.0))) * (1.0 / 3.0)
        distance = side * lesser(side * own[z], least + wp.where(c < two, three, two))
        found[z] = wp.where(least <= 0.0, own[z], distance)
    for z in range(8):
        after[8 * line + z] = found[z]


@wp.kernel
def _mark_band(first: int, distances: wp.array[float], band: float, masks: wp.array[wp.uint64]) -> None:
    word = first + wp.tid()
    near = wp.uint64(0)
    for bit in range(64):
        near |= wp.where(wp.abs(distances[64 * word + bit]) <= band, ONE_BIT << wp.uint64(bit), NO_BITS)
    masks[word] = near


@wp.kernel
def _keep_band(
    first: int, band: LeafView, level: Level, distances: wp.array[float], size: float, kept: wp.array[float]
) -> None:
    word = first + wp.tid()
    row = int(first_row(band, word >> 3, word & 7))
    start = 512 * find_key(level.keys, 0, level.keys.shape[0], band.keys[word >> 3]) + 64 * (word & 7)
    for bit in range(64):
        if has_bit(band.masks[word], bit):
            kept[row] = distances[start + bit] * size
            row += 1


def narrow_band(leaves: Leaves, level: Level, band: float, size: float) -> tuple[Leaves, wp.array]:
    """The voxels within `band` of the surface, and their distances times `size`. This uses up the level's values."""
    device, lines = leaves.device, 64 * leaves.count
    distances, spare = empty(leaves.num_voxels, wp.float32, device), level.values
    launch(_seed, lines, device, level, distances, grain=2048)
    for _ in range(math.ceil(band * math.sqrt(3)) - 1):  # a layer gains least along a diagonal
        launch(_sweep, lines, device, level, distances, spare, grain=2048)
        distances, spare = spare, distances
    masks = empty(8 * leaves.count, wp.uint64, device)
    launch(_mark_band, masks.size, device, distances, band, masks, grain=2048)
    near = leaves_from_masks(leaves.keys, masks, leaves.starts)
    values = empty(near.num_voxels, wp.float32, device)
    launch(_keep_band, 8 * near.count, device, near.view, level, distances, size, values, grain=1024)
    return near, values
