"""Several small arrays in one allocation, which one round trip can read."""

from itertools import accumulate, pairwise

import warp as wp

from warpvdb._runtime.memory import part


def divided(block: wp.array, *lengths: int) -> list[wp.array]:
    """Views of a 1-D array, end to end from its start."""
    return [part(block, begin, end) for begin, end in pairwise(accumulate(lengths, initial=0))]
