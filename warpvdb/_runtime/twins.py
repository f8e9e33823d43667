"""A Warp array's twin is a PyTorch tensor of the same memory, through which gradients pass. This needs no PyTorch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import warp as wp

from warpvdb._runtime.memory import keeping_alive

if TYPE_CHECKING:
    import torch

Backward = Callable[..., None]  # (the result's gradient, *an array or None for each input): adds to those arrays

TWIN = "_warpvdb_twin"


def twin_of(value: object) -> "torch.Tensor | None":
    """The tensor through which PyTorch's gradients must pass to reach `value`, or None."""
    if isinstance(value, wp.array):
        return vars(value).get(TWIN)
    tensor = cast("torch.Tensor", value)
    return tensor if hasattr(tensor, "grad_fn") and tensor.requires_grad else None


def alias(array: wp.array) -> wp.array:
    """Another array of the same memory, which takes no part in gradients."""
    other = wp.array(ptr=array.ptr, dtype=array.dtype, shape=array.shape, strides=array.strides, device=array.device)
    return keeping_alive(other, array)
