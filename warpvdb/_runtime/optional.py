"""Optional arguments of kernels. `None` for an array arrives as an empty one."""

from typing import Any

import warp as wp


@wp.func
def is_given(array: wp.array[Any]) -> bool:
    return array.shape[0] > 0
