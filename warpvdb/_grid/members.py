"""One grid of a batch, at no cost until it is used."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._grid.batches import select
from warpvdb._grid.leaves import Leaves

_ARRAYS = ("keys", "masks", "offsets", "starts")


class MemberLeaves(Leaves):
    """Its arrays are copied out of the batch when one is first asked for."""

    _batch: Leaves
    _grid: int

    def __init__(self, batch: Leaves, grid: int, num_voxels: int) -> None:
        vars(self).update(_batch=batch, _grid=grid, num_voxels=num_voxels)

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAYS:
            raise AttributeError(name)
        own = select(self._batch, np.array([self._grid]))
        for each in _ARRAYS:
            vars(self).setdefault(each, getattr(own, each))  # another thread's copies may be in use already
        return vars(self)[name]

    @property
    def num_grids(self) -> int:
        return 1

    @property
    def device(self) -> wp.Device:
        return self._batch.device
