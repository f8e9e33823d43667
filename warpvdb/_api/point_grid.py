"""Points sorted into the voxels that hold them, and stored compactly."""

from typing import Any, get_args

import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._api.types import (
    ArrayLike,
    DeviceLike,
    Encoding,
)
from warpvdb._array_pickling import to_device, to_host
from warpvdb._grid import point_encoding
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_positions, one_of

_ENCODINGS = get_args(Encoding)


@public
class PointGrid:
    """M points, (M, 3) world positions, grouped by the N voxels that hold them.

    `encoding` says what is stored for each point: its position ("world64", "world32", or "default" for the input's
    type), its index position ("grid64", "grid32"), its place within its voxel ("voxel32", "voxel16", "voxel8"), or
    only its row ("id", which keeps the input to read it again). `batch` and `num_grids` are as in `Grid.from_ijk`.
    """

    def __init__(
        self,
        points: ArrayLike,
        voxel_size: ArrayLike,
        origin: ArrayLike = 0.0,
        encoding: Encoding = "voxel16",
        *,
        batch: ArrayLike | None = None,
        num_grids: int | None = None,
        device: DeviceLike = None,
    ) -> None:
        self._encoding = one_of(encoding, "encoding", _ENCODINGS)
        device = choose_device(device, points, batch)
        positions = as_positions(points, "points", device)
        grid = self._grid = Grid.from_points(positions, voxel_size, origin, batch=batch, num_grids=num_grids)
        grids = grid._query_grids(batch, positions.shape[0])
        self._point_ids, self._offsets, self._data = point_encoding.encode(grid._arrays, positions, grids, encoding)
        self._input = positions if encoding == "id" else None

    @property
    def grid(self) -> Grid:
        """The voxels that hold a point."""
        return self._grid

    @property
    def device(self) -> wp.Device:
        return self._grid.device

    @property
    def encoding(self) -> Encoding:
        return self._encoding

    @property
    def offsets(self) -> wp.array:
        """(N + 1,) int64: where each voxel's points start in `point_ids` and `data`, then M."""
        return self._offsets

    @property
    def counts(self) -> wp.array:
        """(N,) int32: the number of points in each voxel."""
        return point_encoding.count_points(self._offsets)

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

    def __getstate__(self) -> dict[str, Any]:
        """The encoded points as they are, since decoding and encoding again could move them."""
        data = None if self._input is not None else self._data
        return {name: to_host(value) for name, value in {**vars(self), "_data": data}.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in ("_point_ids", "_offsets", "_data", "_input"):
            setattr(self, name, to_device(state[name], self.device))
        if self._input is not None:
            self._data = self._point_ids

    def decode(self) -> wp.array:
        """(M, 3) world positions in the input's order: float32 where they are stored as such, else float64."""
        if self._input is not None:
            return wp.clone(self._input, requires_grad=False)
        return point_encoding.decode(self._grid._arrays, self._point_ids, self._offsets, self._data, self._encoding)

    def to_volume(self) -> wp.Volume | list[wp.Volume]:
        """An index volume in which `wp.volume_lookup_index` gives the entry of `offsets` and `counts` to read."""
        return self._grid.to_volume()
