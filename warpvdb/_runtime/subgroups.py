"""Subgroups: threads that share a job and some memory. They are `width` lanes of a warp on a GPU,
and one thread on the CPU.

Launch `subgroup_threads(device, width)` threads for each job. With `size = subgroup_size(width)`, thread `i` is lane
`i % size` of job `i // size`.
A width is a power of two up to 32.
"""

from typing import Any

import warp as wp

from warpvdb._runtime.loading import BLOCK

INTS_PER_LANE = wp.constant(24)
_SHARED_THREADS = 2**20

LocalInts: Any = wp.types.vector(32 * INTS_PER_LANE, wp.int32)


def subgroup_threads(device: wp.Device, width: int) -> int:
    return width if device.is_cuda else 1


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn width;\n#else\nreturn 1;\n#endif\n")
def subgroup_size(width: int) -> int: ...


@wp.func_native("#ifdef __CUDA_ARCH__\n__syncwarp(~0u >> (32 - width) << (threadIdx.x & (32 - width)));\n#endif\n")
def sync_subgroup(width: int) -> None:
    """Wait for the subgroup's other lanes, and see what they wrote. All of them must call it."""
    ...


@wp.func_native(f"""
#ifdef __CUDA_ARCH__
__shared__ int block[{BLOCK * INTS_PER_LANE}];
int* start = block + (threadIdx.x & -width) * {INTS_PER_LANE};
#else
int* start = local.c;
#endif
return wp::array_t<int>(start, width * {INTS_PER_LANE});
""")
def shared_ints(local: wp.ref[LocalInts], width: int) -> wp.array[int]:
    """The subgroup's `width * INTS_PER_LANE` integers: shared memory on a GPU, the kernel's `local` on the CPU."""
    ...


@wp.func_native("""
#ifdef __CUDA_ARCH__
unsigned members = ~0u >> (32 - width) << (threadIdx.x & (32 - width));
for (int step = 1; step < width; step *= 2) {
    long long other = __shfl_xor_sync(members, (long long)value, step);
    value = other < value ? other : value;
}
#endif
return value;
""")
def least_in_subgroup(value: wp.int64, width: int) -> wp.int64:
    """The least of the values that its lanes give. All of them must call it."""
    ...


@wp.func_native("""
#ifdef __CUDA_ARCH__
unsigned members = ~0u >> (32 - width) << (threadIdx.x & (32 - width));
for (int step = 1; step < width; step *= 2) value += __shfl_xor_sync(members, value, step);
#endif
return value;
""")
def sum_in_subgroup(value: int, width: int) -> int:
    """The sum of the values that its lanes give. All of them must call it."""
    ...


def width_for(jobs: int, widest: int) -> int:
    """For jobs of which a few are long. Many of them keep a GPU busy meanwhile, and get narrower subgroups."""
    return min(1 << (max(_SHARED_THREADS // max(jobs, 1), 1).bit_length() - 1), widest)
