"""A hash table from rows of int32 to their row numbers, by open addressing with linear probing."""

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_HASH_ROWS
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import slot_of_row, table_size

wp.set_module_options(FORWARD_ONLY)

_TALLIES = wp.constant(64)  # new keys are counted in several places, so that no address is hot


@wp.kernel
def _enter(first: int, stored: wp.array2d[int], begin: int, slots: wp.array[int], distinct: wp.array[int]) -> None:
    """A thread enters one row. Slots hold row numbers, not keys, so no key value has to mean 'empty'."""
    row = begin + first + wp.tid()
    _slot, is_new = slot_of_row(slots, stored, stored, row, True)
    if is_new:
        add_int32(distinct, row % _TALLIES, 1)


@wp.kernel
def _look_up(
    first: int, stored: wp.array2d[int], slots: wp.array[int], keys: wp.array2d[int], found: wp.array[int]
) -> None:
    """A thread finds one key."""
    row = first + wp.tid()
    slot, _is_free = slot_of_row(slots, stored, keys, row, False)
    found[row] = slots[slot]


class RowTable:
    """Keys are (N, columns) int32 on the table's device. A key that comes twice maps to its first row."""

    def __init__(self, columns: int, capacity: int, device: wp.Device) -> None:
        self.columns = columns
        self.device = device
        self._rows = 0
        self._stored = empty((0, columns), wp.int32, device)
        self._make_room(capacity)

    @property
    def capacity(self) -> int:
        return self._stored.shape[0]

    def find(self, keys: wp.array) -> wp.array:
        found = empty(keys.shape[0], wp.int32, self.device)
        launch(_look_up, keys.shape[0], self.device, self._stored, self._slots, keys, found)
        return found

    def clear(self) -> None:
        self._rows = 0
        self._slots.fill_(-1)
        self._distinct.zero_()

    def count_distinct(self) -> int:
        return sum(read(self._distinct))

    def host_keys(self) -> np.ndarray:
        """Every row so far, repeats included."""
        return self._stored.numpy()[: self._rows].copy()

    def append(self, keys: wp.array) -> None:
        count = keys.shape[0]
        room = self._stored.shape[0]
        if self._rows + count > room:
            self._make_room(max(self._rows + count, min(2 * room, MAX_HASH_ROWS)))
        if count:
            wp.copy(self._stored[self._rows : self._rows + count], keys)
            launch(_enter, count, self.device, self._stored, self._rows, self._slots, self._distinct)
            self._rows += count

    def _make_room(self, rows: int) -> None:
        if rows > MAX_HASH_ROWS:
            raise LimitError(f"a hash table cannot have {rows:,} rows; the limit is {MAX_HASH_ROWS:,}. Use several")
        stored = empty((rows, self.columns), wp.int32, self.device)
        slots = full(table_size(rows), -1, wp.int32, self.device)
        distinct = zeros(_TALLIES, wp.int32, self.device)
        if self._rows:
            wp.copy(stored[: self._rows], self._stored[: self._rows])
            launch(_enter, self._rows, self.device, stored, 0, slots, distinct)
        self._stored = stored
        self._slots = slots
        self._distinct = distinct
