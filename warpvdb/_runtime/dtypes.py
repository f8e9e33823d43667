"""The parts of Warp's vector and matrix types, found through its public interface."""

from functools import cache

import numpy as np
import warp as wp


@cache
def components(dtype: type) -> tuple[type, tuple[int, ...]]:
    """The scalar type and the shape of one element: `(wp.float32, (3,))` for `wp.vec3`, `(dtype, ())` for a scalar."""
    if not wp.types.type_is_composite(dtype):
        return dtype, ()
    blank = np.asarray(wp.empty(0, dtype=dtype, device="cpu"))
    scalar, shape = wp.dtype_from_numpy(blank.dtype), blank.shape[1:]
    if scalar is wp.uint16:  # NumPy has no bfloat16, so Warp shows that as uint16 too
        unsigned = wp.types.vector(shape[0], scalar) if len(shape) == 1 else wp.types.matrix(shape, scalar)
        scalar = scalar if wp.types.types_equal(dtype, unsigned) else wp.bfloat16
    return scalar, shape
