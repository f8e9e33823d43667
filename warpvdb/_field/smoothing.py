"""Smoothing a solid without shrinking it.

Blurring distances pulls a surface inward by its curvature. Blurring what that took away, and adding it back, undoes
this for shapes wider than the blur (Tukey's twicing), and leaves planes where they are. The little volume that is
still lost or gained is made up by moving the whole surface along its normals.
"""

import math

import numpy as np
import warp as wp

from warpvdb._field.redistance import for_each_member, in_voxels, redistance
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.directory import GridView, row_of
from warpvdb._grid.rows import list_voxels, voxel_in
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload, zeros

wp.set_module_options(FORWARD_ONLY)

_REACH = 2.5  # of the Gaussian's taps and of the band, in standard deviations
_RUN = wp.constant(64)  # rows that a thread adds up before it adds to the shared sum
_FIXED_POINT = wp.constant(2.0**16)  # sums of integers do not depend on thread order
_HALVINGS = 16


@wp.kernel
def _blur_along(
    first: int,
    grid: GridView,
    ijk: wp.array2d[int],
    step: wp.vec3i,
    weights: wp.array[float],
    values: wp.array[float],
    out: wp.array[float],
) -> None:
    """Taps are taken in opposite pairs, so that the edge of the band or of a clipped field does not tilt a plane."""
    row = first + wp.tid()
    voxel, total, weight = voxel_in(ijk, row), weights[0] * values[row], float(weights[0])
    for tap in range(1, weights.shape[0]):
        ahead, behind = int(row_of(grid, 0, voxel + tap * step)), int(row_of(grid, 0, voxel - tap * step))
        if ahead < 0 or behind < 0:
            break
        total += weights[tap] * (values[ahead] + values[behind])
        weight += 2.0 * weights[tap]
    out[row] = total / weight


@wp.kernel
def _add(first: int, one: wp.array[float], factor: float, other: wp.array[float], out: wp.array[float]) -> None:
    row = first + wp.tid()
    out[row] = one[row] + factor * other[row]


@wp.kernel
def _lower(first: int, values: wp.array[float], level: float) -> None:
    row = first + wp.tid()
    values[row] = values[row] - level


@wp.kernel
def _find_slopes(
    first: int, grid: GridView, ijk: wp.array2d[int], size: float, values: wp.array[float], slopes: wp.array[float]
) -> None:
    row, rises = first + wp.tid(), wp.vec3()
    for axis in range(3):
        step = wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2))
        ahead, behind = int(row_of(grid, 0, voxel_in(ijk, row) + step)), int(row_of(grid, 0, voxel_in(ijk, row) - step))
        rise = values[wp.where(ahead < 0, row, ahead)] - values[wp.where(behind < 0, row, behind)]
        rises[axis] = wp.where(wp.min(ahead, behind) < 0, 1.0, 0.5) * rise / size
    slopes[row] = wp.max(wp.length(rises), 1.0e-3) * size


@wp.kernel
def _add_shares(
    first: int, values: wp.array[float], slopes: wp.array[float], level: float, total: wp.array[wp.int64]
) -> None:
    """Each voxel's share that lies below `level`, if the values run on linearly from its centre."""
    start, shares = _RUN * (first + wp.tid()), int(0)
    for row in range(start, start + wp.min(_RUN, values.shape[0] - start)):
        shares += int(_FIXED_POINT * wp.clamp(0.5 - (values[row] - level) / slopes[row], 0.0, 1.0))
    add_int64(total, 0, wp.int64(shares))


class _Band:
    """The voxels of one field, on which each step makes new values."""

    def __init__(self, field: SparseField) -> None:
        self.view, self.ijk, self.size = field.grid.view, list_voxels(field.grid.leaves), field.grid.voxel_size[0, 0]
        self.count, self.device = field.values.size, field.grid.device

    def made_by(self, kernel: wp.Kernel, *arguments: object) -> wp.array:
        out = empty(self.count, wp.float32, self.device)
        launch(kernel, self.count, self.device, *arguments, out, grain=2048)
        return out

    def blurred(self, values: wp.array, weights: wp.array) -> wp.array:
        for step in (1, 0, 0), (0, 1, 0), (0, 0, 1):
            values = self.made_by(_blur_along, self.view, self.ijk, wp.vec3i(*step), weights, values)
        return values

    def slopes(self, values: wp.array) -> wp.array:
        return self.made_by(_find_slopes, self.view, self.ijk, float(self.size), values)

    def volume_below(self, values: wp.array, slopes: wp.array, level: float) -> int:
        total = zeros(1, wp.int64, self.device)
        launch(_add_shares, -(-self.count // _RUN), self.device, values, slopes, level, total, grain=512)
        return read(total)[0]


def _smooth_one(field: SparseField, radius: float, band: float) -> SparseField:
    sigma = max(in_voxels(radius, field, "radius"), 0.01)
    wide = redistance(field, _REACH * sigma + 3)
    if not wide.values.size:
        return wide
    voxels, taps = _Band(wide), np.arange(math.ceil(_REACH * sigma) + 1)
    weights = upload(np.exp(-0.5 * (taps / sigma) ** 2).astype(np.float32), wp.float32, voxels.device)
    blurred = voxels.blurred(wide.values, weights)
    lost = voxels.blurred(voxels.made_by(_add, wide.values, -1.0, blurred), weights)
    values = voxels.made_by(_add, blurred, 1.0, lost)

    wanted, slopes = voxels.volume_below(wide.values, voxels.slopes(wide.values), 0.0), voxels.slopes(values)
    low, high = -radius, radius
    for _ in range(_HALVINGS):
        level = (low + high) / 2
        low, high = (level, high) if voxels.volume_below(values, slopes, level) < wanted else (low, level)
    launch(_lower, voxels.count, voxels.device, values, (low + high) / 2, grain=1 << 17)
    return redistance(wide.with_values(wide.grid, values), band)


def smooth(field: SparseField, radius: float, band: float) -> SparseField:
    """`radius` is the Gaussian's standard deviation in world units, and `band` the result's, in voxels."""
    return for_each_member(field, band, lambda member: _smooth_one(member, radius, band))
