"""What later steps read of the caps over holes."""

from functools import cache

import warp as wp

from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make

GAP_STEPS = wp.constant(8192.0)  # in a voxel, so that a uint16 reaches 8 voxels
WIDEST_GAP = wp.constant(7.0)


@wp.struct
class WindingCaps:
    """The leaves that a cap may pass through, each with 512 samples."""

    numbers: wp.array[int]  # for each of a solid's leaves: one more than its number among these, or 0
    corrections: wp.array[int]  # for each sample: what to add to the count of crossings
    gaps: wp.array[wp.uint16]  # and its distance to the cap, as one Newton step on the winding number


@wp.func
def cap_of(caps: WindingCaps, leaf: int) -> int:
    """-1 for none."""
    if not is_given(caps.numbers):
        return -1
    return caps.numbers[leaf] - 1


@cache
def no_caps() -> WindingCaps:
    return make(WindingCaps)
