"""Points sorted by the voxel that holds them, and their positions quantised within it."""

from typing import Any

import warp as wp

from warpvdb._grid.groups import group_by_row
from warpvdb._grid.lattice import floor_voxel, to_index, to_world, upload_lattice
from warpvdb._grid.leaves import LeafView, find_row
from warpvdb._grid.points import grid_of_row, point_at
from warpvdb._grid.rows import voxel_in, voxels_and_grids
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

_WORLD, _INDEX, _FRACTION = wp.constant(0), wp.constant(1), wp.constant(2)
_HALF = wp.constant(wp.float64(0.5))

# What is stored, as which type (None: the input's), and in how many steps across a voxel (0: not rounded).
_ENCODINGS: dict[str, tuple[int, Any, int]] = {
    "id": (_WORLD, None, 0),
    "default": (_WORLD, None, 0),
    "world64": (_WORLD, wp.float64, 0),
    "world32": (_WORLD, wp.float32, 0),
    "grid64": (_INDEX, wp.float64, 0),
    "grid32": (_INDEX, wp.float32, 0),
    "voxel32": (_FRACTION, wp.float32, 0),
    "voxel16": (_FRACTION, wp.uint16, 1 << 16),
    "voxel8": (_FRACTION, wp.uint8, 1 << 8),
}


@wp.kernel
def _find_voxels(
    first: int,
    points: wp.array2d[Any],
    batch: wp.array[int],
    lattice: wp.array2d[wp.vec3d],
    leaves: LeafView,
    rows: wp.array[wp.int64],
) -> None:
    point = first + wp.tid()
    grid = grid_of_row(batch, point)
    rows[point] = find_row(leaves, grid, floor_voxel(to_index(lattice, grid, point_at(points, point)), _HALF))


@wp.kernel
def _encode(
    first: int,
    points: wp.array2d[Any],
    batch: wp.array[int],
    lattice: wp.array2d[wp.vec3d],
    point_ids: wp.array[int],
    space: int,
    steps: wp.float64,
    data: wp.array2d[Any],
) -> None:
    place = first + wp.tid()
    point = point_ids[place]
    value = point_at(points, point)
    if space != _WORLD:
        value = to_index(lattice, grid_of_row(batch, point), value)
    if space == _FRACTION:
        value -= wp.vec3d(floor_voxel(value, _HALF))
    for axis in range(3):
        stored = value[axis]
        if steps > wp.float64(0.0):
            stored = wp.clamp(wp.floor((stored + _HALF) * steps), wp.float64(0.0), steps - wp.float64(1.0))
        data[place, axis] = data.dtype(stored)


@wp.kernel
def _decode(
    first: int,
    data: wp.array2d[Any],
    point_ids: wp.array[int],
    offsets: wp.array[wp.int64],
    ijk: wp.array2d[int],
    batch: wp.array[int],
    lattice: wp.array2d[wp.vec3d],
    space: int,
    steps: wp.float64,
    points: wp.array2d[Any],
) -> None:
    place = first + wp.tid()
    value = point_at(data, place)
    if steps > wp.float64(0.0):
        value = (value + wp.vec3d(_HALF)) / steps - wp.vec3d(_HALF)
    if space != _WORLD:
        row = run_of(offsets, wp.int64(place))
        if space == _FRACTION:
            value += wp.vec3d(voxel_in(ijk, row))
        value = to_world(lattice, grid_of_row(batch, row), value)
    for axis in range(3):
        points[point_ids[place], axis] = points.dtype(value[axis])


@wp.kernel
def _count_points(first: int, offsets: wp.array[wp.int64], counts: wp.array[int]) -> None:
    row = first + wp.tid()
    counts[row] = int(offsets[row + 1] - offsets[row])


def _overloads(kernel: wp.Kernel, pairs: list[tuple[Any, Any]]) -> dict[tuple[Any, Any], wp.Kernel]:
    return {pair: wp.overload(kernel, {"points": wp.array2d[pair[0]], "data": wp.array2d[pair[1]]}) for pair in pairs}


_REALS, _STORED = (wp.float32, wp.float64), (wp.float32, wp.float64, wp.uint16, wp.uint8)
_FIND_VOXELS = {real: wp.overload(_find_voxels, {"points": wp.array2d[real]}) for real in _REALS}
_ENCODE = _overloads(_encode, [(real, stored) for real in _REALS for stored in _STORED])
_DECODE = _overloads(_decode, [(wp.float32, wp.float32), *((wp.float64, stored) for stored in _STORED)])


def encode(
    grid: SparseGrid, points: wp.array, batch: wp.array | None, encoding: str
) -> tuple[wp.array, wp.array, wp.array]:
    """The points' rows voxel after voxel, where each voxel's start, and what is stored for each in that order."""
    count, device = points.shape[0], grid.device
    shared = points, batch, upload_lattice(grid.voxel_size, grid.origin, device)
    rows = empty(count, wp.int64, device)
    launch(_FIND_VOXELS[points.dtype], count, device, *shared, grid.leaves.view, rows, grain=2048)
    point_ids, offsets = group_by_row(rows, grid.leaves.num_voxels)
    if encoding == "id":
        return point_ids, offsets, point_ids
    space, stored, steps = _ENCODINGS[encoding]
    data = empty((count, 3), stored or points.dtype, device)
    launch(_ENCODE[points.dtype, data.dtype], count, device, *shared, point_ids, space, float(steps), data)
    return point_ids, offsets, data


def decode(grid: SparseGrid, point_ids: wp.array, offsets: wp.array, data: wp.array, encoding: str) -> wp.array:
    """(M, 3) world positions in the input's order, for any encoding that stores positions."""
    count, device, (space, _, steps) = point_ids.shape[0], grid.device, _ENCODINGS[encoding]
    points = empty((count, 3), data.dtype if space == _WORLD else wp.float64, device)
    voxels = (None, None) if space == _WORLD else voxels_and_grids(grid.leaves)
    lattice = upload_lattice(grid.voxel_size, grid.origin, device)
    arguments = data, point_ids, offsets, *voxels, lattice, space, float(steps), points
    launch(_DECODE[points.dtype, data.dtype], count, device, *arguments, grain=4096)
    return points


def count_points(offsets: wp.array) -> wp.array:
    counts = empty(offsets.shape[0] - 1, wp.int32, offsets.device)
    launch(_count_points, counts.shape[0], offsets.device, offsets, counts, grain=1 << 17)
    return counts
