"""Threads that share a job and a notepad: `width` neighbours on a GPU, and one thread on the CPU.

Launch `hands_on(device, width)` threads for each job. Thread `i` is hand `i % hands(width)` of job `i // hands(width)`.
A width is a power of two up to 32.
"""

from typing import Any

import warp as wp

from warpvdb._runtime.loading import BLOCK

NOTES_PER_HAND = wp.constant(24)

Paper: Any = wp.types.vector(32 * NOTES_PER_HAND, wp.int32)


def hands_on(device: wp.Device, width: int) -> int:
    return width if device.is_cuda else 1


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn width;\n#else\nreturn 1;\n#endif\n")
def hands(width: int) -> int: ...


@wp.func_native("#ifdef __CUDA_ARCH__\n__syncwarp(~0u >> (32 - width) << (threadIdx.x & (32 - width)));\n#endif\n")
def meet(width: int) -> None:
    """Wait for the crew's other hands, and see what they wrote. All of them must call it."""
    ...


@wp.func_native(f"""
#ifdef __CUDA_ARCH__
__shared__ int notes[{BLOCK * NOTES_PER_HAND}];
int* start = notes + (threadIdx.x & -width) * {NOTES_PER_HAND};
#else
int* start = paper.c;
#endif
return wp::array_t<int>(start, width * {NOTES_PER_HAND});
""")
def notepad(paper: wp.ref[Paper], width: int) -> wp.array[int]:
    """The crew's `width * NOTES_PER_HAND` integers: shared memory on a GPU, and the kernel's own `paper` on the CPU."""
    ...
