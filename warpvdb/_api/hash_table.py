"""A hash table from rows of int32 to their row numbers."""

from typing import Any

import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_HASH_ROWS
from warpvdb._runtime.atomics import add_int32, claim_int32, min_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, view, whole_number
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import first_slot, table_size

wp.set_module_options(FORWARD_ONLY)

_MOST_COLUMNS = 8
_TALLIES = wp.constant(64)  # new keys are counted in several places, so that no address is hot


@wp.func
def _home(keys: wp.array2d[int], row: int, slots: int) -> int:
    mixed = wp.uint64(0)
    for column in range(keys.shape[1]):
        mixed = scramble(mixed + wp.uint64(wp.uint32(keys[row, column])))
    return first_slot(mixed, slots)


@wp.func
def _holds(stored: wp.array2d[int], holder: int, keys: wp.array2d[int], row: int) -> bool:
    difference = int(0)
    for column in range(keys.shape[1]):
        difference |= stored[holder, column] ^ keys[row, column]
    return difference == 0


@wp.kernel
def _enter(first: int, stored: wp.array2d[int], begin: int, slots: wp.array[int], distinct: wp.array[int]) -> None:
    """Slots hold row numbers, not keys, so no key value has to mean 'empty'."""
    row = begin + first + wp.tid()
    slot = _home(stored, row, slots.shape[0])
    while True:
        holder = slots[slot]
        if holder == -1:
            holder = claim_int32(slots, slot, row)
        if holder == -1:
            add_int32(distinct, row % _TALLIES, 1)
            return
        if _holds(stored, holder, stored, row):
            if row < holder:
                min_int32(slots, slot, row)
            return
        slot = (slot + 1) & (slots.shape[0] - 1)


@wp.kernel
def _look_up(
    first: int, stored: wp.array2d[int], slots: wp.array[int], keys: wp.array2d[int], found: wp.array[int]
) -> None:
    row = first + wp.tid()
    slot = _home(keys, row, slots.shape[0])
    while slots[slot] != -1:
        if _holds(stored, slots[slot], keys, row):
            break
        slot = (slot + 1) & (slots.shape[0] - 1)
    found[row] = slots[slot]


class HashTable:
    """Maps int32 keys of 1 to 8 columns to their row among all the rows inserted so far.

    A key that was inserted more than once maps to its first row. Every int32 value is allowed.

    Args:
        keys: (N, C), or (N,) for one column. N may be 0.
        capacity: rows to make room for now. The table grows by itself past that.
        device: by default that of `keys`, else Warp's current device.
    """

    def __init__(self, keys: Any, capacity: int | None = None, device: Any = None) -> None:
        device, keys = choose_device(device, keys), view(keys, "keys")
        if keys.ndim not in (1, 2) or (keys.ndim == 2 and not 1 <= keys.shape[1] <= _MOST_COLUMNS):
            raise InputError(f"keys must have shape (N,) or (N, C) with 1 to 8 columns, not {tuple(keys.shape)}")
        self._stored = empty((0, keys.shape[1] if keys.ndim == 2 else 1), wp.int32, device)
        self._rows = 0
        self._make_room(max(keys.shape[0], 0 if capacity is None else whole_number(capacity, "capacity", 0)))
        self._append(self._as_keys(keys))

    @property
    def device(self) -> wp.Device:
        return self._stored.device

    def insert(self, keys: Any) -> wp.array:
        """Add (N, C) keys as the next N rows. Returns what `find(keys)` now gives."""
        keys = self._as_keys(keys)
        self._append(keys)
        return self.find(keys)

    def find(self, keys: Any) -> wp.array:
        """(N,) int32: the first row of each of the (N, C) keys, or -1."""
        keys = self._as_keys(keys)
        found = empty(keys.shape[0], wp.int32, self.device)
        launch(_look_up, keys.shape[0], self.device, self._stored, self._slots, keys, found)
        return found

    def clear(self) -> None:
        """Forget every key and keep the memory. Rows count from 0 again."""
        self._rows = 0
        self._slots.fill_(-1)
        self._distinct.zero_()

    def __len__(self) -> int:
        """The number of distinct keys."""
        return sum(read(self._distinct))

    def __repr__(self) -> str:
        return f"HashTable({len(self):,} keys of {self._stored.shape[1]} columns, on {self.device})"

    def _as_keys(self, keys: Any) -> wp.array:
        keys, columns = view(keys, "keys"), self._stored.shape[1]
        if columns == 1 and keys.ndim == 1 and keys.size:
            return as_array(keys, "keys", wp.int32, self.device).reshape((-1, 1))
        return as_array(keys, "keys", wp.int32, self.device, (None, columns))

    def _append(self, keys: wp.array) -> None:
        count, room = keys.shape[0], self._stored.shape[0]
        if self._rows + count > room:
            self._make_room(max(self._rows + count, min(2 * room, MAX_HASH_ROWS)))
        if count:
            wp.copy(self._stored[self._rows : self._rows + count], keys)
            launch(_enter, count, self.device, self._stored, self._rows, self._slots, self._distinct)
            self._rows += count

    def _make_room(self, rows: int) -> None:
        if rows > MAX_HASH_ROWS:
            raise LimitError(f"a hash table cannot have {rows:,} rows; the limit is {MAX_HASH_ROWS:,}. Use several")
        stored = empty((rows, self._stored.shape[1]), wp.int32, self.device)
        slots, distinct = full(table_size(rows), -1, wp.int32, self.device), zeros(_TALLIES, wp.int32, self.device)
        if self._rows:
            wp.copy(stored[: self._rows], self._stored[: self._rows])
            launch(_enter, self._rows, self.device, stored, 0, slots, distinct)
        self._stored, self._slots, self._distinct = stored, slots, distinct
