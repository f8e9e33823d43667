"""A hash table from rows of int32 to their row numbers."""

from typing import Any

import warp as wp

from warpvdb._api.types import (
    ArrayLike,
    DeviceLike,
)
from warpvdb._errors import InputError
from warpvdb._grid.hash_table import RowTable
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device, device_if_here
from warpvdb._runtime.intake import as_array, view, whole_number

_MOST_COLUMNS = 8


@public
class HashTable:
    """Maps int32 keys of 1 to 8 columns to their row among all the rows inserted so far.

    A key that was inserted more than once maps to its first row. Every int32 value is allowed.

    Args:
        keys: (N, C), or (N,) for one column. N may be 0.
        capacity: rows to make room for now. The table grows by itself past that.
        device: by default that of `keys`, else Warp's current device.
    """

    def __init__(self, keys: ArrayLike, capacity: int | None = None, device: DeviceLike = None) -> None:
        device, keys = choose_device(device, keys), view(keys, "keys")
        if keys.ndim not in (1, 2) or (keys.ndim == 2 and not 1 <= keys.shape[1] <= _MOST_COLUMNS):
            raise InputError(f"keys must have shape (N,) or (N, C) with 1 to 8 columns, not {tuple(keys.shape)}")
        rows = max(keys.shape[0], 0 if capacity is None else whole_number(capacity, "capacity", 0))
        self._table = RowTable(keys.shape[1] if keys.ndim == 2 else 1, rows, device)
        self._table.append(self._as_keys(keys))

    @property
    def device(self) -> wp.Device:
        return self._table.device

    def insert(self, keys: ArrayLike) -> wp.array:
        """Add (N, C) keys as the next N rows. Returns what `find(keys)` now gives."""
        keys = self._as_keys(keys)
        self._table.append(keys)
        return self.find(keys)

    def find(self, keys: ArrayLike) -> wp.array:
        """(N,) int32: the first row of each of the (N, C) keys, or -1."""
        return self._table.find(self._as_keys(keys))

    def clear(self) -> None:
        """Forget every key and keep the memory. Rows count from 0 again."""
        self._table.clear()

    def __len__(self) -> int:
        """The number of distinct keys."""
        return self._table.count_distinct()

    def __repr__(self) -> str:
        return f"HashTable({len(self):,} keys of {self._table.columns} columns, on {self.device})"

    def _as_keys(self, keys: Any) -> wp.array:
        keys, columns = view(keys, "keys"), self._table.columns
        if columns == 1 and keys.ndim == 1 and keys.size:
            return as_array(keys, "keys", wp.int32, self.device).reshape((-1, 1))
        return as_array(keys, "keys", wp.int32, self.device, (None, columns))

    def __getstate__(self) -> dict[str, Any]:
        table = self._table
        return {**vars(self), "_table": (table.host_keys(), table.capacity, self.device.alias)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        keys, capacity, device = state["_table"]
        self._table = RowTable(keys.shape[1], capacity, device_if_here(device))
        self._table.append(self._as_keys(keys))
