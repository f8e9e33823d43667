"""The part of gradients.py that needs PyTorch. It is imported only once a tensor has been seen or asked for."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
import warp as wp

from warpvdb._runtime.dtypes import components
from warpvdb._runtime.intake import view
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.twins import TWIN, Backward, alias, twin_of


def _wait_for_caller(device: wp.Device, stream: torch.cuda.Stream) -> None:
    wp.stream_to_torch(device).wait_stream(stream)


def as_tensor(array: wp.array) -> torch.Tensor:
    """The same memory, ready on PyTorch's current stream."""
    device = wp.device_to_torch(array.device)
    if not array.size:
        scalar, inner = components(array.dtype)
        return torch.empty((*array.shape, *inner), dtype=wp.dtype_to_torch(scalar), device=device)
    lent = alias(array)
    if array.device.is_cuda and (stream := torch.cuda.current_stream(device)).cuda_stream:
        # Warp frees memory behind its own work only; this puts the caller's before that.
        weakref.finalize(lent, _wait_for_caller, array.device, stream).atexit = False
    if array.device.is_cuda:
        torch.cuda.current_stream(device).wait_stream(wp.stream_to_torch(array.device))
    return wp.to_torch(lent, requires_grad=False)


def _with_twin(array: wp.array, twin: torch.Tensor) -> wp.array:
    if not twin.requires_grad:  # under torch.no_grad()
        return array
    holder = alias(array)  # the twin keeps `array` alive, so that must not be the one to hold it
    holder.grad = array.grad
    vars(holder)[TWIN] = twin
    return holder


def follow(source: torch.Tensor, array: wp.array) -> wp.array:
    """`array` holds the numbers of the tensor `source`, perhaps on another device, in another type or shape."""
    twin = source.to(wp.device_to_torch(array.device), wp.dtype_to_torch(array.dtype))
    return _with_twin(array, twin.reshape(array.shape))


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: wp.array, inputs: Sequence[wp.array], backward: Backward, *twins: Any) -> Any:
        ctx.inputs, ctx.step = inputs, backward
        ctx.save_for_backward(*twins)
        return as_tensor(result)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, seed: torch.Tensor) -> Any:
        wanted = [twin is not None for twin in ctx.saved_tensors]  # asking also checks for changes in place
        sums = [
            zeros(tuple(each.shape), each.dtype, each.device) if want else None
            for each, want in zip(ctx.inputs, wanted, strict=True)
        ]
        if seed.numel():
            ctx.step(view(seed.contiguous(), "the gradient"), *sums)
        return None, None, None, *(None if each is None else as_tensor(each) for each in sums)


def join_graph(result: wp.array, inputs: Sequence[wp.array], backward: Backward) -> wp.array:
    return _with_twin(result, _Step.apply(result, inputs, backward, *map(twin_of, inputs)))
