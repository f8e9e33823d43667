"""Loading kernel modules: quietly, once, and when the cache is empty on several cores."""

import importlib
import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

import warp as wp

from warpvdb._runtime.devices import cpu_threads, kernel_cache_error
from warpvdb._runtime.locks import delaying_forks

BLOCK = 256  # threads of a GPU block, as Warp launches them
COMPILING = "warpvdb: compiling kernels for %s; later runs use the cache"
_MOST_COMPILERS = 6  # each takes seconds to parse Warp's headers first

around_loading: Callable[[], AbstractContextManager[object]] = nullcontext  # a folder run's worker stops its clock here

_log = logging.getLogger("warpvdb")
_loaded: set[tuple[wp.Module, str]] = set()
_locks: dict[tuple[wp.Module, str], threading.Lock] = {}


class _Quiet:
    """Holds back Warp's line for each module while any thread is loading."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaders = 0
        self._level = wp.LOG_INFO

    def __enter__(self) -> None:
        with self._lock:
            if not self._loaders:
                self._level = wp.config.log_level
                wp.config.log_level = wp.LOG_WARNING if self._level == wp.LOG_INFO else self._level
            self._loaders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._loaders -= 1
            if not self._loaders:
                wp.config.log_level = self._level


_quiet = _Quiet()


def _block_on(device: wp.Device) -> int:
    return BLOCK if device.is_cuda else 1


def _is_cached(module: wp.Module, device: wp.Device) -> bool:
    with delaying_forks():  # hashing a module takes Warp's code generation lock
        return os.path.isdir(os.path.join(wp.config.kernel_cache_dir, module.get_module_identifier(_block_on(device))))


@cache
def _announce_compiling(device: str) -> None:
    if wp.config.log_level <= wp.LOG_WARNING:
        _log.warning(COMPILING, device)


def _load_once(module: wp.Module, device: wp.Device) -> None:
    key = module, device.alias
    with delaying_forks(), _locks.setdefault(key, threading.Lock()), _quiet:
        if key not in _loaded:
            try:
                module.load(device, _block_on(device))
            except OSError as error:
                if error.errno is None:  # Warp's own, and not the file system's
                    raise
                raise kernel_cache_error(error) from None
            _loaded.add(key)


def load(module: wp.Module, device: wp.Device) -> None:
    """Call it before any thread launches. One notice stands in for Warp's lines."""
    if (module, device.alias) not in _loaded:
        with around_loading():
            if not _is_cached(module, device):
                _announce_compiling(device.alias)
                if _per_thread.ahead is not None:
                    _per_thread.ahead.start(device)
            _load_once(module, device)


class CompilingAhead:
    """Within this, spare cores compile the Python modules that a job will launch from, in the order given.

    They start only when the job itself has to compile: it waits for them at its end, which a job that finds all it
    needs in the cache must not. A module that fails here fails again, aloud, when its kernel is launched.
    Without a `device`, it is the one that the job first compiles for. Within another, this adds its modules to that.
    """

    def __init__(self, names: Sequence[str], device: wp.Device | None = None) -> None:
        self._waiting = dict.fromkeys(names)
        self._device = device
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> None:
        if _per_thread.ahead is None:
            _per_thread.ahead = self
        else:
            expect(self._waiting)

    def __exit__(self, *_: object) -> None:
        if _per_thread.ahead is self:
            _per_thread.ahead = None
        if self._pool is not None:
            with around_loading():
                self._pool.shutdown(cancel_futures=True)

    def add(self, names: Iterable[str]) -> None:
        self._waiting |= dict.fromkeys(names)
        if self._pool is not None and self._device is not None:
            self.start(self._device)

    def start(self, device: wp.Device) -> None:
        if (spare := min(cpu_threads() - 1, _MOST_COMPILERS)) == 0:
            return
        self._device = self._device or device
        self._pool = self._pool or ThreadPoolExecutor(spare, thread_name_prefix="warpvdb-compiler")
        names = self._waiting
        self._waiting = {}
        for name in names:
            module = wp.get_module(importlib.import_module(name).__name__)
            if (module, self._device.alias) not in _loaded and not _is_cached(module, self._device):
                with suppress(RuntimeError):  # no thread is to be had, or the main one has ended: the job compiles it
                    self._pool.submit(_load_once, module, self._device)


def expect(names: Iterable[str]) -> None:
    """More modules for the `CompilingAhead` that this thread is within, once the job knows that it needs them."""
    if _per_thread.ahead is not None:
        _per_thread.ahead.add(names)


class _PerThread(threading.local):
    ahead: CompilingAhead | None = None


_per_thread = _PerThread()
