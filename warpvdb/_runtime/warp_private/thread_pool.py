"""CPU threads that share a kernel's items, in native code and without the GIL.

The launching thread, the leader, writes the job into the control block and works on it too. Workers take chunks that
shrink towards the end (guided self-scheduling) until none is left. A worker then spins for a moment, since the next
launch usually follows at once, and goes to sleep on a lock. No job waits for a worker that has taken none of it.

Python runs signal handlers only between native calls, so the leader returns to it every `_SLICE_MICROSECONDS`. If one
raises, the job is cancelled: every thread looks at that flag between grains, and skips the items that it still holds.
"""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import warp as wp

from warpvdb._runtime.devices import has_core_for_each
from warpvdb._runtime.warp_private.prepared_launch import MOST_BYTES, PreparedLaunch
from warpvdb._runtime.warp_private.structs import packed_instance

wp.set_module_options({"enable_backward": False})

_SPINS = 1 << 15  # about a millisecond
_CHUNKS_PER_THREAD = wp.constant(4)  # what is left is cut into so many for each thread: items differ in cost

_CHUNKS_PER_GRAIN = wp.constant(8)  # the smallest chunk: handing one over takes under a microsecond
_SLICE_MICROSECONDS = wp.constant(50_000)

# Words of the control block. The two counters have cache lines of their own.
_UNTAKEN, _UNFINISHED = 0, 16
_ENTRY, _SIZE, _COUNT, _GRAIN, _CANCELLED, _CLOSED = 32, 33, 34, 35, 36, 37
_RUNNING = 48  # the leader's alone: 1 from when it posts a job until it has seen the job's end
_ARGUMENTS = 64  # a copy, since a signal handler may launch the same kernel again
_ASLEEP = _ARGUMENTS + MOST_BYTES // 8  # one for each worker


@wp.struct
class _Shared:
    control: wp.array[wp.int64]
    locks: wp.array[wp.int64]  # held while unused: the leader's, then one for each worker
    acquire: wp.int64  # the addresses of Python's own lock functions, which need no GIL
    release: wp.int64
    clock: wp.int64  # the address of C's timespec_get
    give_way: wp.int64  # the address of sched_yield, if there is one
    spins: int


def _on_cpu(code: str, otherwise: str = "") -> str:
    return f"#ifndef __CUDA_ARCH__\n{code};\n#else\n{otherwise};\n#endif\n"


@wp.func_native(_on_cpu("return __atomic_load_n(control.data + at, __ATOMIC_SEQ_CST)", "return 0"))
def _load(control: wp.array[wp.int64], at: int) -> int: ...


@wp.func_native(_on_cpu("return __atomic_exchange_n(control.data + at, value, __ATOMIC_SEQ_CST)", "return 0"))
def _exchange(control: wp.array[wp.int64], at: int, value: int) -> int: ...


@wp.func_native(_on_cpu("return __atomic_sub_fetch(control.data + at, value, __ATOMIC_SEQ_CST)", "return 0"))
def _subtract(control: wp.array[wp.int64], at: int, value: int) -> int: ...


@wp.func_native(_on_cpu("return __sync_bool_compare_and_swap(control.data + at, old, value)", "return false"))
def _replace(control: wp.array[wp.int64], at: int, old: int, value: int) -> bool: ...


@wp.func_native(_on_cpu("((void (*)(void*))function)((void*)lock)"))
def _call(function: wp.int64, lock: wp.int64) -> None:
    """A C function that takes a lock, or nothing."""
    ...


@wp.func_native(
    _on_cpu("return ((int32_t (*)(void*, long long, int))function)((void*)lock, wait, 0) == 1", "return false")
)
def _acquire(function: wp.int64, lock: wp.int64, wait: int) -> bool:
    """False if the lock is not free within `wait` microseconds; -1 waits for ever."""
    ...


@wp.func_native(
    _on_cpu(
        """
long long now[2] = {0, 0};
((int32_t (*)(void*, int))clock)(now, 1);
return now[0] * 1000000 + (int)now[1] / 1000""",
        "return 0",
    )
)
def _microseconds(clock: wp.int64) -> wp.int64: ...


@wp.func_native(_on_cpu(f"__builtin_memcpy(control.data + {_ARGUMENTS}, (void*)arguments, size)"))
def _keep_arguments(control: wp.array[wp.int64], arguments: wp.int64, size: int) -> None: ...


@wp.func_native("""
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
__builtin_ia32_pause();
#elif defined(__aarch64__) && !defined(__CUDA_ARCH__)
__builtin_arm_isb(15);
#endif
""")
def _pause() -> None: ...


@wp.func_native(
    _on_cpu(f"""
alignas(16) int own[{MOST_BYTES // 4}];
__builtin_memcpy(own, control.data + {_ARGUMENTS}, control.data[{_SIZE}]);
own[0] = first;
wp::launch_bounds_t<1> bounds = {{{{(unsigned)count}}, (size_t)count, 1}};
((void (*)(void*, void*))control.data[{_ENTRY}])(&bounds, own)""")
)
def _run_items(control: wp.array[wp.int64], first: int, count: int) -> None: ...


@wp.func
def _wake(pool: _Shared, most: int) -> None:
    woken = int(0)
    for worker in range(1, pool.locks.shape[0]):
        if woken < most and _load(pool.control, _ASLEEP + worker) != 0:
            if _exchange(pool.control, _ASLEEP + worker, 0) != 0:
                _call(pool.release, pool.locks[worker])
                woken += 1


@wp.func
def _take_chunk(pool: _Shared, leading: bool) -> None:
    """Run one chunk, unless none is left or another thread takes it first."""
    control = pool.control
    left = _load(control, _UNTAKEN)
    least = wp.max(_load(control, _GRAIN) // _CHUNKS_PER_GRAIN, 1)
    taken = wp.min(left, wp.max(least, left // (_CHUNKS_PER_THREAD * pool.locks.shape[0])))
    if leading:  # it must hold no items when it returns to Python
        taken = wp.min(taken, _load(control, _GRAIN))
    # The job cannot end while this thread holds items of it, so what is read after the swap belongs to one job.
    if left > 0 and _replace(control, _UNTAKEN, left, left - taken):
        if left - taken >= least:
            _wake(pool, 2)  # each of them wakes two more
        first = int(control[_COUNT]) - left
        end = first + taken
        while first < end and _load(control, _CANCELLED) == 0:
            count = wp.min(end - first, int(control[_GRAIN]))
            _run_items(control, first, count)
            first += count
        if _subtract(control, _UNFINISHED, taken) == 0:
            _call(pool.release, pool.locks[0])  # once for each job, and the leader takes it once


@wp.func
def _lead_for_a_slice(pool: _Shared) -> None:
    control = pool.control
    start = _microseconds(pool.clock)
    while _load(control, _UNTAKEN) > 0:
        _take_chunk(pool, True)
        if wp.abs(_microseconds(pool.clock) - start) > wp.int64(_SLICE_MICROSECONDS):  # the clock may be set back
            return
    idle = int(0)
    while idle < pool.spins // 8 and _load(control, _UNFINISHED) > 0:
        _pause()
        idle += 1
    if _acquire(pool.acquire, pool.locks[0], _SLICE_MICROSECONDS):
        control[_RUNNING] = wp.int64(0)


@wp.kernel
def _work(first: int, pool: _Shared, worker: int) -> None:
    idle = int(0)
    while _load(pool.control, _CLOSED) == 0:
        if _load(pool.control, _UNTAKEN) > 0:
            _take_chunk(pool, False)
            idle = 0
        elif idle < pool.spins:
            _pause()
            idle += 1
            if (idle & 255) == 0 and pool.give_way != wp.int64(0):  # to any other process that wants this core
                _call(pool.give_way, wp.int64(0))
        else:
            _exchange(pool.control, _ASLEEP + worker, 1)
            if _load(pool.control, _UNTAKEN) + _load(pool.control, _CLOSED) > 0:  # posted before the flag could be seen
                if _exchange(pool.control, _ASLEEP + worker, 0) != 0:
                    continue
            _acquire(pool.acquire, pool.locks[worker], -1)
            idle = 0


@wp.kernel
def _post(first: int, pool: _Shared, entry: wp.int64, arguments: wp.int64, size: int, count: int, grain: int) -> None:
    control = pool.control
    _keep_arguments(control, arguments, size)
    control[_ENTRY] = entry
    control[_SIZE] = wp.int64(size)
    control[_COUNT] = wp.int64(count)
    control[_RUNNING] = wp.int64(1)
    _exchange(control, _GRAIN, grain)
    _exchange(control, _UNFINISHED, count)
    _exchange(control, _UNTAKEN, count)  # last: this is what workers watch
    _lead_for_a_slice(pool)


@wp.kernel
def _resume(first: int, pool: _Shared) -> None:
    if pool.control[_RUNNING] != wp.int64(0):
        _lead_for_a_slice(pool)


@wp.kernel
def _cancel(first: int, pool: _Shared) -> None:
    """When this returns, no thread runs the job."""
    control = pool.control
    if control[_RUNNING] != wp.int64(0):
        _exchange(control, _CANCELLED, 1)
        while _load(control, _UNTAKEN) > 0:
            _take_chunk(pool, False)
        _acquire(pool.acquire, pool.locks[0], -1)
        _exchange(control, _CANCELLED, 0)
        control[_RUNNING] = wp.int64(0)


@wp.kernel
def _dismiss(first: int, pool: _Shared) -> None:
    _exchange(pool.control, _CLOSED, 1)
    _wake(pool, pool.locks.shape[0])


MODULE = _post.module


def _address(function: str, library: ctypes.CDLL = ctypes.pythonapi) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0


def _held_lock() -> int:
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(_address("PyThread_allocate_lock"))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(_address("PyThread_acquire_lock"))(lock, 1)
    return lock


def _clock() -> int:
    if os.name == "nt":
        return _address("_timespec64_get", ctypes.CDLL("ucrtbase"))
    return _address("timespec_get", ctypes.CDLL(None))


class _Pool:
    def __init__(self, threads: int, cpu: wp.Device) -> None:
        self.threads, self._cpu, self._workers = threads, cpu, list[threading.Thread]()
        # In NumPy's memory, so that a user's allocator or a capture has no part in it.
        control, locks = (
            np.zeros(_ASLEEP + threads, np.int64),
            np.array([_held_lock() for _ in range(threads)], np.int64),
        )
        fields = {
            "control": wp.array(control, dtype=wp.int64, device=cpu, copy=False),
            "locks": wp.array(locks, dtype=wp.int64, device=cpu, copy=False),
            "acquire": _address("PyThread_acquire_lock_timed"),
            "release": _address("PyThread_release_lock"),
            "clock": _clock(),
            "give_way": _address("sched_yield", ctypes.CDLL(None)) if hasattr(os, "sched_yield") else 0,
            "spins": _SPINS if has_core_for_each(threads) else 0,
        }
        self._shared, self.words, self._kept = packed_instance(_Shared, fields), control.data, list[PreparedLaunch]()
        self._post = PreparedLaunch(_post, cpu, (self._shared, 0, 0, 0, 0, 0))
        self._resume, self._cancel, self._dismiss = map(self._native_call, (_resume, _cancel, _dismiss))

    def _native_call(self, kernel: wp.Kernel, *args: int) -> Callable[[], object]:
        prepared = PreparedLaunch(kernel, self._cpu, (self._shared, *args))
        prepared.repack((self._shared, *args))
        self._kept.append(prepared)  # it owns the bytes that the call reads
        return prepared.as_native_call()

    def start(self) -> None:
        with suppress(RuntimeError):  # the system has no more threads; fewer do the same work
            for worker in range(1, self.threads):
                call = self._native_call(_work, worker)
                thread = threading.Thread(target=self._serve, args=(call,), name=f"warpvdb_{worker}", daemon=True)
                thread.start()
                self._workers.append(thread)

    def _serve(self, call: Callable[[], object]) -> None:
        """A method, so that the thread keeps the control block alive."""
        call()

    def run(self, job: PreparedLaunch, count: int, grain: int) -> None:
        """No thread runs the job after this returns or raises, so its arguments outlive it."""
        self._post.repack((self._shared, job.entry, job.arguments, job.size, count, grain))
        try:
            self._post.run_here(1)
            while self.words[_RUNNING]:
                self._resume()
        except BaseException:
            self._cancel()
            raise

    def close(self) -> None:
        self._dismiss()
        for thread in self._workers:
            thread.join()


class _PerThread(threading.local):
    alone: _Pool | None = None  # without workers, so users' threads need not take turns with it


_per_thread = _PerThread()
_pool: _Pool | None = None
_turn = threading.RLock()  # users' threads take turns, and each gets all the cores


def run(job: PreparedLaunch, count: int, grain: int, threads: int, cpu: wp.Device) -> None:
    """Run a packed launch on `threads` threads."""
    global _pool
    if threads == 1:
        alone = _per_thread.alone = _per_thread.alone or _Pool(1, cpu)
        if not alone.words[_RUNNING]:
            return alone.run(job, count, grain)
    else:
        with _turn:
            if _pool is None or (_pool.threads != threads and not _pool.words[_RUNNING]):
                _close()
                _pool = _Pool(threads, cpu)
                _pool.start()
            if not _pool.words[_RUNNING]:
                return _pool.run(job, count, grain)
    job.run_here(count)  # a signal handler has launched this in the middle of its thread's job


@atexit.register
def _close() -> None:
    """Workers must have left their kernel before Warp unloads it."""
    if _pool is not None:
        _pool.close()


def _forget() -> None:
    """A forked child inherits the pool but not its threads."""
    global _pool, _turn
    _pool, _turn = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
