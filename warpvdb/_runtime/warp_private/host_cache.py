"""Freed CPU memory, kept for the next array of about its size.

The system maps large blocks afresh each time, and faulting their pages in and giving them back is work that more
cores do not shorten.
"""

import threading
from typing import Protocol

SMALLEST = 2**16  # bytes; the C library reuses smaller blocks by itself
_MOST_BYTES, _MOST_BLOCKS = 2**28, 128


class _Allocator(Protocol):
    def allocate(self, nbytes: int, /) -> int: ...

    def deallocate(self, pointer: int, nbytes: int, /) -> None: ...


def _rounded(nbytes: int) -> int:
    """Eight sizes for each power of two."""
    step = 1 << max(nbytes.bit_length() - 4, 0)
    return -(-nbytes // step) * step


class HostCache:
    """Stands in front of Warp's allocator. When it is full, the blocks that have waited longest go back."""

    def __init__(self, system: _Allocator) -> None:
        self._system = system
        self._sizes: dict[int, int] = {}  # by pointer, oldest first
        self._lock = threading.Lock()  # never waited for: the collector can free an array in the middle of a call

    def allocate(self, nbytes: int) -> int:
        size = _rounded(nbytes)
        if self._lock.acquire(blocking=False):
            try:
                for pointer in reversed(self._sizes):
                    if self._sizes[pointer] == size:
                        del self._sizes[pointer]
                        return pointer
            finally:
                self._lock.release()
        return self._system.allocate(size)

    def deallocate(self, pointer: int, nbytes: int) -> None:
        size = _rounded(nbytes)
        if size > _MOST_BYTES // 2 or not self._lock.acquire(blocking=False):
            self._system.deallocate(pointer, size)
            return
        try:
            self._sizes[pointer] = size
            while len(self._sizes) > _MOST_BLOCKS or sum(self._sizes.values()) > _MOST_BYTES:
                oldest = next(iter(self._sizes))
                self._system.deallocate(oldest, self._sizes.pop(oldest))
        finally:
            self._lock.release()
