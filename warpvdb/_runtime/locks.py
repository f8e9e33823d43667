"""Locks for the state that Warp shares among threads without guarding it, and the rules for a fork.

Warp's native calls release the GIL, so two of them can run at once. A thread that holds one of these locks never asks
for one that is listed before it, so they cannot deadlock: `delaying_forks`, `SETUP`, `NATIVE_STATE`.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property

# Held to start Warp, which tests for its runtime and then makes it, and for a kernel's first launch, which enters the
# kernel in a native hash map and may add an overload to its module.
SETUP = threading.RLock()

# Held to sort on a GPU, and to build or destroy a tree or a volume.
# A radix sort is several kernels that pass their counters through one scratch buffer for each stream (Warp's sort.cu).
# If two threads enqueue theirs in turns, one clears the counters that the other's blocks wait on, and those spin for
# ever. The lock need only cover the enqueuing: the stream then runs one whole sort after the other.
# The LBVH builder calls the same sort, and trees and volumes are listed in native maps that have no mutex.
NATIVE_STATE = threading.RLock()

_admission = threading.RLock()
_busy: set[AbstractContextManager[bool]] = set()  # one held lock for each thread within `delaying_forks`


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Any number of threads may be within this, and a fork waits until none is. It must not be nested.

    A child has only the thread that forked, so a lock that another held in the compiler would never be released.
    """
    with (busy := threading.RLock()):
        try:
            with _admission:
                _busy.add(busy)
            yield
        finally:
            _busy.discard(busy)


def _before_fork() -> None:
    _admission.acquire()
    for busy in _busy.copy():
        with busy:
            pass
    SETUP.acquire()
    NATIVE_STATE.acquire()


def _after_fork() -> None:
    for lock in (NATIVE_STATE, SETUP, _admission):
        with suppress(RuntimeError):  # Ctrl-C came while the fork waited for it
            lock.release()


def _renew_property_locks() -> None:
    """In Python 3.11 a `cached_property` computes under one lock for all instances, which another thread may hold."""
    modules = [module for name, module in sys.modules.items() if name.startswith("warpvdb.") and module]
    for kind in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_renew_property_locks)
