"""Kernels that are ready to start again: one block of bytes for the arguments, and one native call."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial

import warp as wp
from warp import config
from warp._src import context

from warpvdb._runtime.locks import SETUP
from warpvdb._runtime.warp_private.packing import Packer, packer

# The launch's shape, its size and the threads for each item, as Warp's kernels read them; then a CUDA stream.
_HEADER = struct.Struct("<I4xQQQ")
_SIZE_AT, _STREAM_AT = 8, 24
_pack_header = _HEADER.pack_into

MOST_BYTES = 4096  # of a kernel's arguments


def needs_warp_launch() -> bool:
    """`wp.launch` alone records into a graph, checks for CUDA errors and prints launches."""
    runtime = context.runtime
    return bool(runtime.captures or runtime._apic_capture or config.verify_cuda or config.print_launches)


@cache
def _launcher() -> Callable[..., int]:
    """A handle of our own, which converts no argument and so is quicker: pointers must be ctypes objects."""
    return context.runtime.core["wp_cuda_launch_kernel"]


def _cannot_pack(*_: object) -> bool:
    return False


class PreparedLaunch:
    """A loaded kernel that takes `first` and one index. It keeps no array alive, and serves one thread."""

    def __init__(self, kernel: wp.Kernel, device: wp.Device, args: Sequence[object]) -> None:
        with SETUP:
            recorded = wp.launch(kernel, 1, (0, *args), device=device, record_cmd=True, record_tape=False)
        fields = [(f"_{i}", type(param)) for i, param in enumerate(recorded.params[1:])]
        layout = type("Arguments", (ctypes.Structure,), {"_fields_": fields})
        offsets = [_HEADER.size + getattr(layout, name).offset for name, _ in fields]
        self.size = ctypes.sizeof(layout)
        self._bytes = (ctypes.c_uint64 * ((_HEADER.size + self.size + 7) // 8))()
        self._name, self._device, self._module = kernel.key, device, recorded.module_exec
        self._pack: Packer = _cannot_pack
        if type(recorded) is wp.Launch and self.size <= MOST_BYTES:
            self._pack = packer([each.type for each in kernel.adj.args], offsets, device) or _cannot_pack
        start, hooks, pointer = ctypes.addressof(self._bytes), recorded.hooks, ctypes.c_void_p
        self.arguments = start + _HEADER.size
        self._call: tuple[object, ...]
        if device.is_cuda:
            self._native = _launcher()
            size = ctypes.c_size_t.from_buffer(self._bytes, _SIZE_AT)
            shape = 0, recorded.block_dim, int(recorded.grid_stride), 1, hooks.forward_smem_bytes
            addresses = (pointer * (1 + len(offsets)))(start, *(start + offset for offset in offsets))
            stream = pointer.from_buffer(self._bytes, _STREAM_AT)
            self._call = pointer(device.context), pointer(hooks.forward), size, *shape, addresses, stream, None
        else:
            self.entry = ctypes.cast(hooks.forward, pointer).value
            self._native, self._call = hooks.forward, (pointer(start), pointer(self.arguments))

    def pack(self, args: Sequence[object]) -> bool:
        """Take the arguments after `first`, which must outlive the start. False if Warp must do this launch."""
        runtime = context.runtime  # `needs_warp_launch`, without the cost of a call
        if runtime.captures or runtime._apic_capture or config.verify_cuda or config.print_launches:
            return False
        try:
            return self._pack(self._bytes, 0, *args)
        except TypeError:  # the wrong number of arguments
            return False

    def repack(self, args: Sequence[object]) -> None:
        """The same for arguments that are known to fit."""
        self._pack(self._bytes, 0, *args)

    def start_on_gpu(self, count: int) -> None:
        _pack_header(self._bytes, 0, count, count, 1, self._device._stream.cuda_stream or 0)
        if self._native(*self._call):
            raise RuntimeError(f"{self._name}: {context.runtime.get_error_string()}")

    def run_here(self, count: int) -> None:
        """On the CPU, in this thread, without the GIL."""
        _pack_header(self._bytes, 0, count, count, 1, 0)
        self._native(*self._call)

    def as_native_call(self) -> Callable[[], object]:
        """`run_here(1)` with no Python frame, so that no signal handler can run before the kernel does."""
        _pack_header(self._bytes, 0, 1, 1, 1, 0)
        return partial(self._native, *self._call)
