"""A band around the zero level of a function, found from coarse to fine.

Each level halves the cells that the surface crosses or may hide in. It then follows the surface wherever that leaves
the cells that are known, so every piece that is found is found whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._field.transfer import gather
from warpvdb._grid import cells, sets
from warpvdb._grid.dense import leaves_from_box
from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.leaves import LeafView, Leaves, neighbor_table, row_in_leaf, voxel_of_row
from warpvdb._grid.points import leaves_from_ijk
from warpvdb._grid.rows import list_voxels, look_up
from warpvdb._grid.windows import Window, apply_windows
from warpvdb._runtime.atomics import add_int32, max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

_COARSEST = 64  # cells along the longest side at first, at most
_FEWEST = 4  # and along the shortest, unless it has fewer at the finest level
_LARGEST = wp.constant(1.0e30)  # infinite values are cut down to this
# A dip may reach zero between samples if it is this much as deep as its steeper side is high. An island of a true
# distance at the middle of a cell needs 1.1.
_DIP = wp.constant(1.15)


class Band(NamedTuple):
    leaves: Leaves
    values: wp.array  # below zero inside
    largest: float  # of their sizes


@wp.struct
class _Samples:
    leaves: LeafView
    neighbors: wp.array2d[int]
    values: wp.array[float]
    last: wp.vec3i  # the highest sample of this level


@wp.func
def _value_at(samples: _Samples, leaf: int, ijk: wp.vec3i, step: wp.vec3i) -> float:
    """NaN where there is no sample."""
    slot = neighbor_slot(((ijk[0] & 7) + step[0]) >> 3, ((ijk[1] & 7) + step[1]) >> 3, ((ijk[2] & 7) + step[2]) >> 3)
    row = int(row_in_leaf(samples.leaves, samples.neighbors[leaf, slot], ijk + step))
    if row < 0:
        return wp.nan
    return samples.values[row]


@wp.func
def _corner(number: int) -> wp.vec3i:
    return wp.vec3i(number & 1, (number >> 1) & 1, number >> 2)


@wp.func
def _is_dip(samples: _Samples, leaf: int, ijk: wp.vec3i, value: float) -> bool:
    """Whether the values fall toward zero from both sides, as across a wall or a gap that no sample lies in."""
    for axis in range(3):
        before = _value_at(samples, leaf, ijk, -_corner(1 << axis)) * wp.sign(value) - wp.abs(value)
        after = _value_at(samples, leaf, ijk, _corner(1 << axis)) * wp.sign(value) - wp.abs(value)
        # Beside the bounds, the values have no room to rise again.
        if ijk[axis] <= 1:
            before = wp.where(before > 0.0, before, 0.0)
        if ijk[axis] >= samples.last[axis] - 1:
            after = wp.where(after > 0.0, after, 0.0)
        if before >= 0.0 and after >= 0.0 and _DIP * wp.max(before, after) > wp.abs(value):
            return True
    return False


@wp.kernel
def _judge_cells(
    first: int,
    samples: _Samples,
    is_crossed: wp.array[wp.bool],
    is_dip: wp.array[wp.bool],
    exits: wp.array2d[int],
    count: wp.array[int],
) -> None:
    """Looks at the cell above one sample. Lists, in any order, the unknown cells that its surface goes on into."""
    row = first + wp.tid()
    leaf, ijk = voxel_of_row(samples.leaves, wp.int64(row))
    if is_dip.shape[0] > 0:
        is_dip[row] = _is_dip(samples, leaf, ijk, samples.values[row])
    is_crossed[row] = False
    inside = int(0)
    corner = int(0)
    while corner < 8:
        value = _value_at(samples, leaf, ijk, _corner(corner))
        if wp.isnan(value):
            return
        inside |= int(value < 0.0) << corner
        corner += 1
    is_crossed[row] = inside != 0 and inside != 255
    side = int(0)
    while side < 6 and is_crossed[row]:
        axis = side >> 1
        step = _corner(1 << axis) * (2 * (side & 1) - 1)
        face = wp.where(axis == 0, 0x55, wp.where(axis == 1, 0x33, 0x0F)) << ((side & 1) << axis)  # its four corners
        beyond = ijk + step
        if (inside & face) != 0 and (inside & face) != face and beyond[axis] >= 0 and beyond[axis] < samples.last[axis]:
            is_known = bool(True)
            corner = int(0)
            while corner < 8:
                if ((face >> corner) & 1) != 0:
                    is_known = is_known and not wp.isnan(_value_at(samples, leaf, ijk, _corner(corner) + step))
                corner += 1
            if not is_known:
                place = add_int32(count, 0, 1)
                if place < exits.shape[0]:
                    for k in range(3):
                        exits[place, k] = beyond[k]
        side += 1


@wp.kernel
def _flag_unknown(first: int, rows: wp.array[wp.int64], places: wp.array[int]) -> None:
    """Flags one sample if it has no row among the known ones."""
    places[first + wp.tid()] = int(rows[first + wp.tid()] < wp.int64(0))


@wp.kernel
def _place_points(
    first: int,
    ijk: wp.array2d[int],
    places: wp.array[int],
    stride: int,
    last: wp.vec3i,
    low: wp.vec3d,
    size: wp.float64,
    points: wp.array2d[float],
) -> None:
    """Writes one flagged sample's position. A coarse sample beyond the bounds stands on them."""
    row = first + wp.tid()
    if places[row + 1] > places[row]:
        for k in range(3):
            points[places[row], k] = float(low[k] + size * wp.float64(wp.min(ijk[row, k] * stride, last[k])))


@wp.kernel
def _take_answers(
    first: int,
    places: wp.array[int],
    answers: wp.array[float],
    iso: float,
    sign: float,
    values: wp.array[float],
    largest: wp.array[int],
) -> None:
    """Stores one flagged sample's value. `largest` gets the bits of the largest size, which NaN's exceed."""
    row = first + wp.tid()
    if places[row + 1] > places[row]:
        value = (answers[places[row]] - iso) * sign
        values[row] = wp.where(wp.isinf(value), _LARGEST * wp.sign(value), value)
        bits = wp.cast(values[row], wp.int32) & 0x7FFFFFFF
        if bits > largest[0]:
            max_int32(largest, 0, bits)


@dataclass(frozen=True)
class Sampler:
    """A function on the lattice `low + size * ijk`, for ijk from 0 to `last`."""

    ask: Callable[[wp.array], wp.array]  # from (N, 3) float32 points to (N,) float32 values
    iso: float
    sign: float  # 1 if the inside is below `iso`, else -1
    low: np.ndarray
    size: float
    last: np.ndarray
    device: wp.Device

    def band(self) -> Band:
        stride = 1 << (-(-int(self.last.max()) // _COARSEST) - 1).bit_length()
        while stride > 1 and self.last.min() < _FEWEST * stride:
            stride //= 2
        band = self._sampled(leaves_from_box([0, 0, 0], (self._last_at(stride) + 1).tolist(), self.device), stride)
        while True:
            is_crossed, is_dip, exits = self._judged(band, stride)
            if exits.shape[0]:
                more = cells.dual(leaves_from_ijk(exits, None, 1))
                band = self._sampled(sets.union(band.leaves, more), stride, band)
            elif stride == 1:
                return band
            else:
                stride //= 2
                band = self._sampled(self._halved(band.leaves, is_crossed, is_dip, stride), stride, band, finer=2)

    def _last_at(self, stride: int) -> np.ndarray:
        return -(-self.last // stride)

    def _halved(self, leaves: Leaves, is_crossed: wp.array, is_dip: wp.array, stride: int) -> Leaves:
        """The next level's samples, in the crossed cells and in the eight cells around each dip."""
        in_cells = apply_windows(sets.prune(leaves, is_crossed), [Window(0, 2, 2)] * 3)
        around_dips = apply_windows(sets.prune(leaves, is_dip), [Window(-2, 2, 2)] * 3)
        return sets.clip(sets.union(in_cells, around_dips), np.zeros((1, 3), np.int64), self._last_at(stride)[None])

    def _judged(self, band: Band, stride: int) -> tuple[wp.array, wp.array, wp.array]:
        leaves = band.leaves
        count = leaves.num_voxels
        samples = _Samples()
        samples.leaves = leaves.view
        samples.neighbors = neighbor_table(leaves.keys, leaves.starts)
        samples.values = band.values
        samples.last = wp.vec3i(*self._last_at(stride).tolist())
        is_crossed = empty(count, wp.bool, self.device)
        is_dip = empty(count if stride > 1 else 0, wp.bool, self.device)
        exits = empty((count // 2 + 6, 3), wp.int32, self.device)  # any that find no room are found again
        found = zeros(1, wp.int32, self.device)
        launch(_judge_cells, count, self.device, samples, is_crossed, is_dip, exits, found, grain=2048)
        listed = min(read(found)[0], exits.shape[0])
        return is_crossed, is_dip, exits[:listed] if listed else empty((0, 3), wp.int32, self.device)

    def _sampled(self, leaves: Leaves, stride: int, known: Band | None = None, finer: int = 1) -> Band:
        """Asks only for the values that are not `known`, on a lattice that this one is `finer` than."""
        device = self.device
        count = leaves.num_voxels
        ijk = list_voxels(leaves)
        places = empty(count + 1, wp.int32, device)
        if known is None:
            values = empty(count, wp.float32, device)
            places.fill_(1)
        else:
            rows = look_up(known.leaves, ijk, None, divisor=[finer] * 3, exact=True)
            values = gather(known.values, rows, 0.0)
            launch(_flag_unknown, count, device, rows, places, grain=1 << 16)
        points = empty((to_offsets(places), 3), wp.float32, device)
        last = wp.vec3i(*self.last.tolist())
        launch(_place_points, count, device, ijk, places, stride, last, wp.vec3d(*self.low), self.size, points)
        bits = zeros(1, wp.int32, device)
        launch(_take_answers, count, device, places, self.ask(points), self.iso, self.sign, values, bits)
        if np.isnan(largest := float(np.int32(read(bits)[0]).view(np.float32))):
            raise InputError("the function gave NaN; it must give a number for every point within the bounds")
        return Band(leaves, values, max(largest, known.largest if known and finer == 1 else 0.0))
