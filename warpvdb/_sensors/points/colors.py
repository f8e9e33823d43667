"""Colours at a surface's vertices: the mean of the points nearby, and of farther ones where none is near."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)

_ENOUGH = wp.constant(0.05)  # of a point's whole weight; with less, the wider mean shows through


@wp.kernel
def _blend(first: int, sums: wp.array2d[float], weights: wp.array[float], colors: wp.array2d[float]) -> None:
    vertex = first + wp.tid()
    missing = wp.max(_ENOUGH - weights[vertex], 0.0)
    for channel in range(4):
        colors[vertex, channel] = (sums[vertex, channel] + missing * colors[vertex, channel]) / (
            weights[vertex] + missing
        )


def blend_over(colors: wp.array, sums: wp.array, weights: wp.array) -> None:
    """Replaces the (N, 4) `colors` by `sums / weights`, as far as the weights are enough."""
    launch(_blend, weights.size, colors.device, sums, weights, colors)
