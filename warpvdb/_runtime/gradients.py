"""One backward function for each operation serves both `wp.Tape` and `torch.autograd`.

Results are always Warp arrays. One that came from a tensor which requires a gradient carries a twin: a tensor of the
same memory in PyTorch's graph, which `to_torch` hands out. `torch_bridge` imports PyTorch, which is optional and
slow to load, so it is imported only where a tensor has been seen or asked for.
"""

from collections.abc import Sequence
from typing import Any

import warp as wp

from warpvdb._errors import InputError
from warpvdb._runtime.dtypes import components
from warpvdb._runtime.locks import SETUP
from warpvdb._runtime.twins import TWIN, Backward, alias, twin_of

__all__ = ["Backward", "alias", "differentiable", "to_torch", "tracked", "twin_of", "wants_gradient"]


def wants_gradient(array: wp.array) -> bool:
    return array.requires_grad or TWIN in vars(array)


def tracked(value: Any, array: wp.array) -> wp.array:
    """`array`, which is the input `value` checked and converted, such that gradients find their way back to `value`."""
    if (twin := twin_of(value)) is not None:
        from warpvdb._runtime.torch_bridge import follow

        return array if array is value else follow(twin, array)
    if isinstance(value, wp.array) and value.requires_grad and not array.requires_grad and array.size:
        scalars = value.view(components(value.dtype)[0])
        source, array = scalars.to(array.device).contiguous(), wp.empty_like(array)
        array.requires_grad = True
        with SETUP:
            wp.utils.array_cast(source.flatten(), array.flatten())  # Warp records the cast
    return array


def differentiable(result: wp.array, inputs: Sequence[wp.array], backward: Backward) -> wp.array:
    """The result of an operation, tied to those of its inputs that want a gradient."""
    if any(each.requires_grad for each in inputs):
        result.requires_grad = True
        if (tape := result.device.runtime.tape) is not None and result.size:  # Warp has no getter for the open tape
            wanted = [each if each.requires_grad and each.size else None for each in inputs]

            def step() -> None:
                backward(result.grad, *(None if each is None else each.grad for each in wanted))
                if not result.retain_grad:  # as after Warp's own kernels
                    result.grad.zero_()

            tape.record_func(step, [result, *(each for each in wanted if each is not None)])
    if any(TWIN in vars(each) for each in inputs):
        from warpvdb._runtime.torch_bridge import join_graph

        return join_graph(result, inputs, backward)
    return result


def to_torch(array: wp.array) -> Any:
    """A result as a PyTorch tensor of the same memory, ready on the current stream.

    If it was computed from tensors that require gradients, `backward()` reaches them.
    """
    if not isinstance(array, wp.array):
        raise InputError(f"to_torch takes a wp.array, such as field.values, not {type(array).__name__}")
    if (twin := twin_of(array)) is not None:
        return twin
    try:
        from warpvdb._runtime.torch_bridge import as_tensor
    except ModuleNotFoundError:
        raise InputError("to_torch needs PyTorch; run `pip install torch`") from None
    return as_tensor(array)
