"""Leaves from lists of voxels and of points."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_leaf, out_of_range, refuse
from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.lattice import floor_voxel, to_index, upload_lattice
from warpvdb._grid.leaves import Leaves
from warpvdb._limits import MAX_COORDINATE, MIN_COORDINATE
from warpvdb._runtime.bits import bit, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.func
def grid_of_row(batch: wp.array[int], row: int) -> int:
    """`batch` may be None, for a single grid."""
    single_grid = batch.shape[0] == 0
    if single_grid:
        return 0
    return batch[row]


@wp.func
def point_at(points: wp.array2d[Any], row: int) -> wp.vec3d:
    return wp.vec3d(wp.float64(points[row, 0]), wp.float64(points[row, 1]), wp.float64(points[row, 2]))


@wp.func
def _add_voxel(sink: Sink, grid: int, ijk: wp.vec3i) -> None:
    if wp.min(ijk) < MIN_COORDINATE or wp.max(ijk) > MAX_COORDINATE:
        refuse(sink, wp.min(ijk), wp.max(ijk))
        return
    leaf = open_leaf(sink, grid, leaf_of(ijk))
    if leaf >= 0:
        if not has_bit(sink.masks[8 * leaf + (ijk[0] & 7)], bit_of(ijk)):  # spares crowded voxels the atomic
            add_bits(sink, leaf, ijk[0] & 7, bit(bit_of(ijk)))


@wp.kernel
def _add_voxels(first: int, ijk: wp.array2d[int], batch: wp.array[int], sink: Sink) -> None:
    row = first + wp.tid()
    _add_voxel(sink, grid_of_row(batch, row), wp.vec3i(ijk[row, 0], ijk[row, 1], ijk[row, 2]))


@wp.kernel
def _add_points(
    first: int,
    points: wp.array2d[Any],
    batch: wp.array[int],
    lattice: wp.array2d[wp.vec3d],
    bias: wp.float64,
    sink: Sink,
) -> None:
    row = first + wp.tid()
    grid = grid_of_row(batch, row)
    _add_voxel(sink, grid, floor_voxel(to_index(lattice, grid, point_at(points, row)), bias))


_ADD_POINTS = {real: wp.overload(_add_points, {"points": wp.array2d[real]}) for real in (wp.float32, wp.float64)}


def leaves_from_ijk(ijk: wp.array, batch: wp.array | None, num_grids: int) -> Leaves:
    def run(sink: Sink) -> None:
        launch(_add_voxels, ijk.shape[0], ijk.device, ijk, batch, sink, grain=4096)

    return build_leaves(run, ijk.device, num_grids, ijk.shape[0])


def leaves_from_points(
    points: wp.array, batch: wp.array | None, voxel_size: np.ndarray, origin: np.ndarray, bias: float
) -> Leaves:
    """The voxels ⌊g + bias⌋, for the points' index positions g."""
    device, count = points.device, points.shape[0]
    lattice = upload_lattice(voxel_size, origin, device)

    def run(sink: Sink) -> None:
        launch(_ADD_POINTS[points.dtype], count, device, points, batch, lattice, bias, sink, grain=4096)

    try:
        return build_leaves(run, device, len(voxel_size), count)
    except LimitError as error:
        raise _explain(points.numpy(), 0 if batch is None else batch.numpy(), voxel_size, origin) or error from None


def _explain(points: np.ndarray, batch: Any, voxel_size: np.ndarray, origin: np.ndarray) -> Exception | None:
    """The kernel only knows that some point has no voxel; this finds the one to quote."""
    finite = np.isfinite(points).all(axis=1)
    if not finite.all():
        return InputError(f"points must be finite, but row {finite.argmin()} is {points[finite.argmin()].tolist()}")
    with np.errstate(over="ignore"):
        positions = (points - origin[batch]) / voxel_size[batch]
    worst = positions.flat[np.abs(positions).argmax()]
    return out_of_range(worst) if abs(worst) > 2 * MAX_COORDINATE else None
