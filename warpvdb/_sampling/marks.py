"""Repair marks: for each leaf, why its surface may differ from the input's triangles. One more entry joins them all."""

import warp as wp

from warpvdb._runtime.atomics import or_int32
from warpvdb._runtime.memory import zeros

IN_CONTACT = wp.constant(1)  # it has faces of two patches, or of one that bounds nothing
PILED_UP = wp.constant(2)  # it has a count that is neither 0 nor 1
CAPPED = wp.constant(4)
SKINNED = wp.constant(8)
FILLED = wp.constant(16)
BURIED = wp.constant(IN_CONTACT | PILED_UP)


def blank_marks(leaves: int, device: wp.Device) -> wp.array:
    return zeros(leaves + 1, wp.int32, device)


@wp.func
def mark(marks: wp.array[int], leaf: int, reason: int) -> None:
    if (marks[leaf] & reason) == 0:
        or_int32(marks, leaf, reason)
        if (marks[marks.shape[0] - 1] & reason) == 0:
            or_int32(marks, marks.shape[0] - 1, reason)
