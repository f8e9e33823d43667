"""Points sorted into the voxels that hold them, and stored compactly."""

from typing import Any

import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._grid.groups import group_by_row
from warpvdb._grid.lattice import floor_voxel, to_index, to_world, upload_lattice
from warpvdb._grid.leaves import LeafView, find_row
from warpvdb._grid.points import grid_of_row, point_at
from warpvdb._grid.rows import voxel_in, voxels_and_grids
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_positions, one_of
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


class PointGrid:
    """M points, (M, 3) world positions, grouped by the N voxels that hold them.

    `encoding` says what is stored for each point: its position ("world64", "world32", or "default" for the input's
    type), its index position ("grid64", "grid32"), its place within its voxel ("voxel32", "voxel16", "voxel8"), or
    only its row ("id", which keeps the input to read it again). `batch` and `num_grids` are as in `Grid.from_ijk`.
    """

    def __init__(
        self,
        points: Any,
        voxel_size: Any,
        origin: Any = 0.0,
        encoding: str = "voxel16",
        *,
        batch: Any = None,
        num_grids: int | None = None,
        device: Any = None,
    ) -> None:
        self._encoding = one_of(encoding, "encoding", tuple(_ENCODINGS))
        device = choose_device(device, points, batch)
        points = as_positions(points, "points", device)
        grid = self._grid = Grid.from_points(points, voxel_size, origin, batch=batch, num_grids=num_grids)
        count = points.shape[0]
        shared = points, grid._query_grids(batch, count), upload_lattice(grid._voxel_size, grid._origin, device)
        rows = empty(count, wp.int64, device)
        launch(_FIND_VOXELS[points.dtype], count, device, *shared, grid._leaves.view, rows, grain=2048)
        self._point_ids, self._offsets = group_by_row(rows, grid.num_voxels)
        self._input = points if encoding == "id" else None
        self._data = self._point_ids
        if encoding != "id":
            space, stored, steps = _ENCODINGS[encoding]
            self._data = empty((count, 3), stored or points.dtype, device)
            kernel = _ENCODE[points.dtype, self._data.dtype]
            launch(kernel, count, device, *shared, self._point_ids, space, float(steps), self._data)

    @property
    def grid(self) -> Grid:
        """The voxels that hold a point."""
        return self._grid

    @property
    def device(self) -> wp.Device:
        return self._grid.device

    @property
    def encoding(self) -> str:
        return self._encoding

    @property
    def offsets(self) -> wp.array:
        """(N + 1,) int64: where each voxel's points start in `point_ids` and `data`, then M."""
        return self._offsets

    @property
    def counts(self) -> wp.array:
        """(N,) int32: the number of points in each voxel."""
        counts = empty(self._grid.num_voxels, wp.int32, self.device)
        launch(_count_points, counts.shape[0], self.device, self._offsets, counts, grain=1 << 17)
        return counts

    @property
    def point_ids(self) -> wp.array:
        """(M,) int32: the points' rows in the input, voxel after voxel, ascending within each."""
        return self._point_ids

    @property
    def data(self) -> wp.array:
        """What is stored, in the order of `point_ids`: (M, 3), or `point_ids` itself for "id"."""
        return self._data

    def __len__(self) -> int:
        return self._point_ids.shape[0]

    def __repr__(self) -> str:
        return f"PointGrid({len(self):,} points, {self._encoding!r}, {self._grid})"

    def decode(self) -> wp.array:
        """(M, 3) world positions in the input's order: float32 where they are stored as such, else float64."""
        if self._input is not None:
            return wp.clone(self._input, requires_grad=False)
        grid, data, (space, _, steps) = self._grid, self._data, _ENCODINGS[self._encoding]
        points = empty((len(self), 3), data.dtype if space == _WORLD else wp.float64, self.device)
        voxels = (None, None) if space == _WORLD else voxels_and_grids(grid._leaves)
        lattice = upload_lattice(grid._voxel_size, grid._origin, self.device)
        arguments = data, self._point_ids, self._offsets, *voxels, lattice, space, float(steps), points
        launch(_DECODE[points.dtype, data.dtype], len(self), self.device, *arguments, grain=4096)
        return points

    def to_volume(self) -> wp.Volume | list[wp.Volume]:
        """An index volume in which `wp.volume_lookup_index` gives the entry of `offsets` and `counts` to read."""
        return self._grid.to_volume()
