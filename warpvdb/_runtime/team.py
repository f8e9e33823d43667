"""CPU threads that share a kernel's items, in native code and without the GIL.

The launching thread posts the job on a board and works on it too. Every thread takes chunks, which shrink towards
the end, until none is left. A helper then watches the board for a moment, since the next launch usually follows at
once, and goes to sleep on a lock. No job waits for a helper that has not taken a chunk of it.
"""

import atexit
import ctypes
import os
import threading
from contextlib import suppress
from functools import partial

import numpy as np
import warp as wp

from warpvdb._runtime.commands import MOST_BYTES, Command
from warpvdb._runtime.devices import cpu_cores, cpu_quota
from warpvdb._runtime.structs import make

wp.set_module_options({"enable_backward": False})

_SPINS = 1 << 15  # about a millisecond
_CHUNKS_PER_THREAD = wp.constant(4)  # what is left is cut into so many for each thread: items differ in cost

# Places on the board. The counters have cache lines of their own.
_UNTAKEN, _UNFINISHED, _ENTRY, _ARGUMENTS, _SIZE, _COUNT, _LEAST, _CLOSED, _ASLEEP = 0, 16, 32, 33, 34, 35, 36, 37, 48


@wp.struct
class _Shared:
    board: wp.array[wp.int64]
    locks: wp.array[wp.int64]  # held while unused: the launcher's, then one for each helper
    acquire: wp.int64  # the addresses of Python's own lock functions, which need no GIL
    release: wp.int64
    give_way: wp.int64  # the address of sched_yield, if there is one
    spins: int


def _on_cpu(code: str, otherwise: str = "") -> str:
    return f"#ifndef __CUDA_ARCH__\n{code};\n#else\n{otherwise};\n#endif\n"


@wp.func_native(_on_cpu("return __atomic_load_n(board.data + at, __ATOMIC_SEQ_CST)", "return 0"))
def _load(board: wp.array[wp.int64], at: int) -> int: ...


@wp.func_native(_on_cpu("return __atomic_exchange_n(board.data + at, value, __ATOMIC_SEQ_CST)", "return 0"))
def _exchange(board: wp.array[wp.int64], at: int, value: int) -> int: ...


@wp.func_native(_on_cpu("return __atomic_sub_fetch(board.data + at, value, __ATOMIC_SEQ_CST)", "return 0"))
def _subtract(board: wp.array[wp.int64], at: int, value: int) -> int: ...


@wp.func_native(_on_cpu("return __sync_bool_compare_and_swap(board.data + at, old, value)", "return false"))
def _replace(board: wp.array[wp.int64], at: int, old: int, value: int) -> bool: ...


@wp.func_native(_on_cpu("((int32_t (*)(void*, int32_t))function)((void*)lock, 1)"))
def _call(function: wp.int64, lock: wp.int64) -> None:
    """A C function that takes a lock and "wait", or fewer arguments."""
    ...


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
__builtin_memcpy(own, (void*)arguments, size);
own[0] = first;
wp::launch_bounds_t<1> bounds = {{{{(unsigned)count}}, (size_t)count, 1}};
((void (*)(void*, void*))entry)(&bounds, own)""")
)
def _run_chunk(entry: wp.int64, arguments: wp.int64, size: wp.int64, first: int, count: int) -> None: ...


@wp.func
def _wake(team: _Shared, most: int) -> None:
    woken = int(0)
    for helper in range(1, team.locks.shape[0]):
        if woken < most and _load(team.board, _ASLEEP + helper) != 0:
            if _exchange(team.board, _ASLEEP + helper, 0) != 0:
                _call(team.release, team.locks[helper])
                woken += 1


@wp.func
def _work(team: _Shared) -> None:
    board = team.board
    left = _load(board, _UNTAKEN)
    while left > 0:
        least = _load(board, _LEAST)
        taken = wp.min(left, wp.max(least, left // (_CHUNKS_PER_THREAD * team.locks.shape[0])))
        if _replace(board, _UNTAKEN, left, left - taken):  # from here on the job cannot change
            if left - taken >= least:
                _wake(team, 2)  # each of them wakes two more
            _run_chunk(board[_ENTRY], board[_ARGUMENTS], board[_SIZE], int(board[_COUNT]) - left, taken)
            if _subtract(board, _UNFINISHED, taken) == 0:
                _call(team.release, team.locks[0])
        left = _load(board, _UNTAKEN)


@wp.kernel
def _help(first: int, team: _Shared, helper: int) -> None:
    idle = int(0)
    while _load(team.board, _CLOSED) == 0:
        if _load(team.board, _UNTAKEN) > 0:
            _work(team)
            idle = 0
        elif idle < team.spins:
            _pause()
            idle += 1
            if (idle & 255) == 0 and team.give_way != wp.int64(0):  # to any other process that wants this core
                _call(team.give_way, wp.int64(0))
        else:
            _exchange(team.board, _ASLEEP + helper, 1)
            if _load(team.board, _UNTAKEN) + _load(team.board, _CLOSED) > 0:  # news came meanwhile
                if _exchange(team.board, _ASLEEP + helper, 0) != 0:
                    continue
            _call(team.acquire, team.locks[helper])
            idle = 0


@wp.kernel
def _lead(first: int, team: _Shared, entry: wp.int64, arguments: wp.int64, size: int, count: int, least: int) -> None:
    board = team.board
    board[_ENTRY] = entry
    board[_ARGUMENTS] = arguments
    board[_SIZE] = wp.int64(size)
    board[_COUNT] = wp.int64(count)
    _exchange(board, _LEAST, least)
    _exchange(board, _UNFINISHED, count)
    _exchange(board, _UNTAKEN, count)
    _work(team)
    idle = int(0)
    while idle < team.spins // 8 and _load(board, _UNFINISHED) > 0:
        _pause()
        idle += 1
    _call(team.acquire, team.locks[0])


@wp.kernel
def _dismiss(first: int, team: _Shared) -> None:
    _exchange(team.board, _CLOSED, 1)
    _wake(team, team.locks.shape[0])


MODULE = _lead.module


def _address(function: str, library: ctypes.CDLL = ctypes.pythonapi) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0


def _held_lock() -> int:
    lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(_address("PyThread_allocate_lock"))()
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(_address("PyThread_acquire_lock"))(lock, 1)
    return lock


class _Team:
    def __init__(self, threads: int, cpu: wp.Device) -> None:
        self.threads, self._cpu, self._helpers = threads, cpu, list[threading.Thread]()
        # In NumPy's memory, so that a user's allocator or a capture has no part in it.
        board, locks = np.zeros(_ASLEEP + threads, np.int64), np.array([_held_lock() for _ in range(threads)], np.int64)
        self._shared = make(
            _Shared,
            board=wp.array(board, dtype=wp.int64, device=cpu, copy=False),
            locks=wp.array(locks, dtype=wp.int64, device=cpu, copy=False),
            acquire=_address("PyThread_acquire_lock"),
            release=_address("PyThread_release_lock"),
            give_way=_address("sched_yield", ctypes.CDLL(None)) if hasattr(os, "sched_yield") else 0,
            spins=_SPINS if threads <= min(cpu_cores(), cpu_quota()) else 0,
        )
        self._lead, self._dismiss = self._ready(_lead, 0, 0, 0, 0, 0), self._ready(_dismiss)

    def _ready(self, kernel: wp.Kernel, *args: int) -> Command:
        command = Command(kernel, self._cpu, (self._shared, *args))
        command.repack((self._shared, *args))
        return command

    def start(self) -> None:
        with suppress(RuntimeError):  # the system has no more threads; fewer do the same work
            for helper in range(1, self.threads):
                serve = partial(self._serve, self._ready(_help, helper))
                thread = threading.Thread(target=serve, name=f"warpvdb_{helper}", daemon=True)
                thread.start()
                self._helpers.append(thread)

    def _serve(self, command: Command) -> None:
        """A method, so that the thread keeps the board alive."""
        command.run_here(1)

    def run(self, job: Command, count: int, least: int) -> None:
        self._lead.repack((self._shared, job.entry, job.arguments, job.size, count, least))
        self._lead.run_here(1)

    def close(self) -> None:
        self._dismiss.run_here(1)
        for thread in self._helpers:
            thread.join()


_team: _Team | None = None
_turn = threading.RLock()  # users' threads take turns, and each gets all the cores


def share(job: Command, count: int, least: int, threads: int, cpu: wp.Device) -> None:
    """Run a packed command on `threads` threads, in chunks of `least` items or more."""
    global _team
    with _turn:
        if _team is None or _team.threads != threads:
            _close()
            _team = _Team(threads, cpu)
            _team.start()
        _team.run(job, count, least)


@atexit.register
def _close() -> None:
    """Helpers must have left their kernel before Warp unloads it."""
    if _team is not None:
        _team.close()


def _forget() -> None:
    """A forked child inherits the team but not its threads."""
    global _team, _turn
    _team, _turn = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
