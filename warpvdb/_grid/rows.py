"""Between rows and voxels: listing a grid's voxels, and looking voxels up."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.arguments import FAR
from warpvdb._grid.keys import leaf_at, leaf_of
from warpvdb._grid.lattice import to_world, upload_lattice
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, first_row, grid_of_leaf, row_in_leaf
from warpvdb._grid.masks import floor_divide
from warpvdb._grid.points import grid_of_row
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, highest_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, upload_int32
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)


@wp.func
def voxel_in(ijk: wp.array2d[int], row: int) -> wp.vec3i:
    return wp.vec3i(ijk[row, 0], ijk[row, 1], ijk[row, 2])


@wp.kernel
def _list_voxels(
    first: int, leaves: LeafView, ijk: wp.array2d[int], lattice: wp.array2d[wp.vec3d], centers: wp.array2d[float]
) -> None:
    i = first + wp.tid()
    word = leaves.masks[i]
    if word == NO_BITS:
        return
    corner = leaf_at(leaves.keys[i >> 3]) * 8
    grid = grid_of_leaf(leaves.starts, i >> 3)
    row = int(first_row(leaves, i >> 3, i & 7))
    while word != NO_BITS:
        place = lowest_bit(word)
        voxel = corner + wp.vec3i(i & 7, place >> 3, place & 7)
        as_coordinates = ijk.shape[0] > 0
        if as_coordinates:
            for axis in range(3):
                ijk[row, axis] = voxel[axis]
        else:
            center = to_world(lattice, grid, wp.vec3d(voxel))
            for axis in range(3):
                centers[row, axis] = float(center[axis])
        word &= word - ONE_BIT
        row += 1


def list_voxels(leaves: Leaves) -> wp.array:
    ijk = empty((leaves.num_voxels, 3), wp.int32, leaves.device)
    launch(_list_voxels, 8 * leaves.count, leaves.device, leaves.view, ijk, None, None, grain=2048)
    return ijk


def list_centers(leaves: Leaves, voxel_size: np.ndarray, origin: np.ndarray) -> wp.array:
    centers = empty((leaves.num_voxels, 3), wp.float32, leaves.device)
    lattice = upload_lattice(voxel_size, origin, leaves.device)
    launch(_list_voxels, 8 * leaves.count, leaves.device, leaves.view, None, lattice, centers, grain=2048)
    return centers


@wp.kernel
def _find_first_rows(first: int, leaves: LeafView, rows: wp.array[wp.int64]) -> None:
    grid = first + wp.tid()
    rows[grid] = leaves.offsets[leaves.starts[grid]]


def voxel_offsets(leaves: Leaves) -> wp.array:
    rows = empty(leaves.num_grids + 1, wp.int64, leaves.device)
    launch(_find_first_rows, rows.shape[0], leaves.device, leaves.view, rows)
    return rows


@wp.kernel
def _number_runs(first: int, offsets: wp.array[wp.int64], ids: wp.array[int]) -> None:
    row = first + wp.tid()
    ids[row] = run_of(offsets, wp.int64(row))


def batch_ids(leaves: Leaves) -> wp.array:
    ids = empty(leaves.num_voxels, wp.int32, leaves.device)
    launch(_number_runs, leaves.num_voxels, leaves.device, voxel_offsets(leaves), ids, grain=1 << 15)
    return ids


def voxels_and_grids(leaves: Leaves) -> tuple[wp.array, wp.array | None]:
    """Every voxel as a query for `look_up`."""
    return list_voxels(leaves), batch_ids(leaves) if leaves.num_grids > 1 else None


@wp.kernel
def _look_up(
    first: int,
    leaves: LeafView,
    ijk: wp.array2d[int],
    batch: wp.array[int],
    taps: wp.array2d[int],
    shifts: wp.array2d[int],
    scale: wp.vec3i,
    divisor: wp.vec3i,
    exact: bool,
    rows: wp.array2d[wp.int64],
) -> None:
    query = first + wp.tid()
    grid = grid_of_row(batch, query)
    base = wp.vec3l()
    for axis in range(3):
        base[axis] = wp.int64(ijk[query, axis]) * wp.int64(scale[axis])
    shifted = shifts.shape[0] > 0
    if shifted:
        base += wp.vec3l(voxel_in(shifts, grid))
    known = wp.vec3i(FAR)
    leaf = int(-1)
    for tap in range(rows.shape[1]):
        wide = base
        has_taps = taps.shape[0] > 0
        if has_taps:
            wide += wp.vec3l(voxel_in(taps, tap))
        position = wp.vec3i()
        voxel = wp.vec3i()
        for axis in range(3):
            position[axis] = int(wp.clamp(wide[axis], wp.int64(-FAR), wp.int64(FAR)))
            voxel[axis] = floor_divide(position[axis], divisor[axis])
        row = wp.int64(-1)
        if not exact or wp.cw_mul(voxel, divisor) == position:
            if not leaf_of(voxel) == known:
                known = leaf_of(voxel)
                leaf = find_leaf(leaves, grid, known)
            row = row_in_leaf(leaves, leaf, voxel)
        rows[query, tap] = row


def look_up(
    leaves: Leaves,
    ijk: wp.array,
    batch: wp.array | None,
    taps: wp.array | np.ndarray | None = None,
    *,
    shifts: np.ndarray | None = None,
    scale: Sequence[int] = (1, 1, 1),
    divisor: Sequence[int] = (1, 1, 1),
    exact: bool = False,
) -> wp.array:
    """The rows of the voxels ⌊(scale·ijk + shifts[grid] + tap) / divisor⌋, or -1: (N, taps) int64, (N,) without taps.

    With `exact`, a division that leaves a remainder also gives -1.
    """
    device, count = leaves.device, ijk.shape[0]
    width = 1 if taps is None else taps.shape[0]
    rows = empty((count, width), wp.int64, device)
    if isinstance(taps, np.ndarray):
        taps = upload_int32(taps, device)
    moved = upload_int32(shifts, device) if shifts is not None and shifts.any() else None
    arguments = leaves.view, ijk, batch, taps, moved, wp.vec3i(*scale), wp.vec3i(*divisor), exact, rows
    launch(_look_up, count, device, *arguments, grain=max(1, 4096 // max(width, 1)))
    return rows if taps is not None else rows.reshape((count,))


def kernel_taps(size: Sequence[int], padding: Sequence[int]) -> np.ndarray:
    """(K, 3) offsets in the order of a flattened PyTorch weight: z runs fastest."""
    if (count := size[0] * size[1] * size[2]) > MAX_ROWS >> 7:
        raise LimitError(f"kernel_size {list(size)} has {count:,} taps and the limit is {MAX_ROWS >> 7:,}")
    return np.indices(tuple(size), np.int32).reshape(3, -1).T - np.array(padding, np.int32)


@wp.kernel
def _mark_found(first: int, rows: wp.array[wp.int64], found: wp.array[wp.bool]) -> None:
    i = first + wp.tid()
    found[i] = rows[i] >= wp.int64(0)


def were_found(rows: wp.array) -> wp.array:
    found = empty(rows.shape[0], wp.bool, rows.device)
    launch(_mark_found, rows.shape[0], rows.device, rows, found, grain=1 << 17)
    return found


@wp.func
def leaf_box(leaves: LeafView, leaf: int) -> tuple[wp.vec3i, wp.vec3i]:
    """The lowest and highest coordinates of a leaf's voxels."""
    xs = wp.uint64(0)
    plane = wp.uint64(0)
    for x in range(8):
        word = leaves.masks[8 * leaf + x]
        plane |= word
        xs |= wp.where(word != NO_BITS, ONE_BIT << wp.uint64(x), NO_BITS)
    zs = plane | (plane >> wp.uint64(32))
    zs |= zs >> wp.uint64(16)
    zs = (zs | (zs >> wp.uint64(8))) & wp.uint64(0xFF)
    corner = leaf_at(leaves.keys[leaf]) * 8
    low = corner + wp.vec3i(lowest_bit(xs), lowest_bit(plane) >> 3, lowest_bit(zs))
    high = corner + wp.vec3i(highest_bit(xs), highest_bit(plane) >> 3, highest_bit(zs))
    return low, high


@wp.kernel
def _find_bounds(first: int, leaves: LeafView, reach: wp.array[int]) -> None:
    leaf = first + wp.tid()
    low, high = leaf_box(leaves, leaf)
    at = 6 * grid_of_leaf(leaves.starts, leaf)
    for axis in range(3):
        if -low[axis] > reach[at + axis]:
            max_int32(reach, at + axis, -low[axis])
        if high[axis] > reach[at + 3 + axis]:
            max_int32(reach, at + 3 + axis, high[axis])


def find_bounds(leaves: Leaves) -> np.ndarray:
    """(B, 2, 3) int64: each grid's lowest and highest coordinates; 0 and -1 for an empty one."""
    reach = full(6 * leaves.num_grids, -FAR, wp.int32, leaves.device)
    launch(_find_bounds, leaves.count, leaves.device, leaves.view, reach, grain=4096)
    bounds = reach.numpy().reshape(-1, 2, 3).astype(np.int64) * [[-1], [1]]
    bounds[bounds[:, 1, 0] == -FAR] = [[0], [-1]]
    return bounds
