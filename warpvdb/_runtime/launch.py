"""One way to start a kernel, on a GPU or on all CPU cores.

Every kernel takes `first: int` as its first argument and works on item `first + wp.tid()`, so that the CPU can run its
items in chunks. Threads that write to one place use `atomics.py`: Warp's own atomics are plain writes on the CPU.
"""

import threading

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.chunked_launch import launch_in_chunks
from warpvdb._runtime.devices import cpu_threads, refuse_capture
from warpvdb._runtime.loading import load
from warpvdb._runtime.locks import SETUP
from warpvdb._runtime.switch import USE_WARP_PRIVATE

if USE_WARP_PRIVATE:
    from warpvdb._runtime.warp_private import thread_pool
    from warpvdb._runtime.warp_private.prepared_launch import PreparedLaunch, needs_warp_launch

FORWARD_ONLY = {"enable_backward": False, "default_grid_stride": False}


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.commands: dict[tuple[wp.Kernel, str], PreparedLaunch] = {}


_per_thread = _PerThread()
_looked_up: set[tuple[object, ...]] = set()


def launch(kernel: wp.Kernel, count: int, device: wp.Device, *args: object, grain: int = 8192) -> None:
    """Run `kernel(first, *args)` for `count` items. A vector may be given as a tuple.

    `grain` is the number of items that take a CPU thread about 100 µs: lower it for heavy kernels. Ctrl-C is heard
    between grains, and leaves the other items undone.
    """
    if not 0 < count <= MAX_ROWS:
        if count <= 0:
            return
        raise LimitError(f"this step has {count:,} items and the limit is {MAX_ROWS:,}; use a coarser grid")
    prepared = _per_thread.commands.get((kernel, device.alias)) or _prepare(kernel, device, args)
    if prepared is None or not prepared.pack(args):
        _launch_through_warp(kernel, count, device, args, grain)
    elif device.ordinal >= 0:
        prepared.start_on_gpu(count)
    elif 2 * count < grain or ((threads := cpu_threads()) == 1 and count <= grain):
        prepared.run_here(count)
    else:
        load(thread_pool.MODULE, device)
        thread_pool.run(prepared, count, grain, threads, device)


def _prepare(kernel: wp.Kernel, device: wp.Device, args: tuple[object, ...]) -> "PreparedLaunch | None":
    refuse_capture(device)
    load(kernel.module, device)
    if not USE_WARP_PRIVATE or kernel.is_generic or needs_warp_launch():
        return None
    prepared = _per_thread.commands[kernel, device.alias] = PreparedLaunch(kernel, device, args)
    return prepared


def _launch_through_warp(
    kernel: wp.Kernel, count: int, device: wp.Device, args: tuple[object, ...], grain: int
) -> None:
    """With Warp's public calls alone."""
    refuse_capture(device)
    if wp.config.print_launches:  # in one call, which prints one line
        with SETUP:
            wp.launch(kernel, count, (0, *args), device=device, record_tape=False)
        return
    types = [getattr(each, "dtype", type(each)) for each in args] if kernel.is_generic else ()
    if (key := (kernel, device.alias, *types)) not in _looked_up:
        with SETUP:  # this runs nothing; later launches find the kernel in Warp's Python caches
            wp.launch(kernel, 1, (0, *args), device=device, record_cmd=True, record_tape=False)
        _looked_up.add(key)
    if device.is_cuda or count < 2 * grain:
        wp.launch(kernel, count, (0, *args), device=device, record_tape=False)
    else:
        launch_in_chunks(kernel, count, device, args, grain, cpu_threads())
