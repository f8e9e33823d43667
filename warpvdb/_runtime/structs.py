"""Filling in the structs that kernels take."""

from typing import Any

import numpy as np

from warpvdb._runtime.switch import USE_WARP_PRIVATE

if USE_WARP_PRIVATE:
    from warpvdb._runtime.warp_private.structs import packed_instance


def numpy_dtype(kind: Any) -> np.dtype:
    """The layout of a `wp.struct`, for filling an array of them on the host."""
    return np.dtype(kind.numpy_dtype())


def make(kind: Any, /, **fields: object) -> Any:
    """An instance of a `wp.struct`. Fields that are left out are zero or empty. Vectors may be tuples."""
    if USE_WARP_PRIVATE and (instance := packed_instance(kind, fields)) is not None:
        return instance
    instance = kind()
    for name, value in fields.items():
        if value is not None:
            setattr(instance, name, value)
    return instance
