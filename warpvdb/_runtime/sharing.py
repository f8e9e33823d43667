"""Kernels whose few, long tasks are counted on the device.

A GPU would wait for the longest task with most of its threads idle, so several threads share each. A kernel takes
every `threads`-th of `count * lanes_for(count)` parts, of which part `i` is lane `i % lanes` of task `i // lanes`.
"""

import warp as wp

from warpvdb._runtime.bits import highest_bit
from warpvdb._runtime.memory import read
from warpvdb._runtime.subgroups import subgroup_size

_FULL_GPU = wp.constant(2**16)  # about so many threads of a large kernel run at once


@wp.func
def lanes_for(count: int) -> int:
    """A power of two up to 32 on a GPU, and 1 on the CPU."""
    return subgroup_size(1 << highest_bit(wp.uint64(wp.clamp(_FULL_GPU // wp.max(count, 1), 1, 32))))


def threads_for(counts: wp.array, place: int, most: int) -> int:
    """For `counts[place]` tasks, which are at most so many."""
    return min(32 * most, _FULL_GPU) if counts.device.is_cuda else int(read(counts, place, 1)[0])
