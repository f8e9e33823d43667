"""Sharing out the air between the cores: it goes to the one that reaches it first, by open lattice edges."""

import warp as wp

from warpvdb._grid.nearby import word_beside
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.leaf_ids import mesh_of_id
from warpvdb._solid.sign.leaks.chambers import Cores, Pass
from warpvdb._solid.sign.leaks.space import Space, SpaceView

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _one_step(space: SpaceView, masks: wp.array[wp.uint64], i: int) -> wp.uint64:
    """The samples of word `i` that an open edge joins to one that is set."""
    word = wp.uint64(0)
    for axis in range(3):
        word |= word_beside(masks, space.neighbors, i, axis, -1) & ~space.barriers[axis, i]
        ahead = word_beside(masks, space.neighbors, i, axis, 1)
        if ahead != NO_BITS:
            word |= ahead & ~word_beside(space.barriers[axis], space.neighbors, i, axis, 1)
    return word


@wp.kernel
def _advance_both(
    first: int,
    space: SpaceView,
    radii: wp.array[int],
    step: int,
    claimed: wp.array[wp.uint64],
    outer: wp.array[wp.uint64],
    inner: wp.array[wp.uint64],
    next_outer: wp.array[wp.uint64],
    next_inner: wp.array[wp.uint64],
) -> None:
    """A thread takes one word a step on.

    What was claimed before was an obstacle, so it waits until the open air has grown back to it.
    """
    i = first + wp.tid()
    radius = radii[mesh_of_id(space.leaf_ids[i >> 3])]
    outer_word = wp.uint64(outer[i])
    inner_word = wp.uint64(inner[i])
    free = ~(space.solid[i] | claimed[i] | outer_word | inner_word)
    if free != NO_BITS and step < 2 * radius + 3:
        inner_word |= _one_step(space, inner, i) & free
        outer_word |= _one_step(space, outer, i) & free & ~inner_word
    next_outer[i] = outer_word
    next_inner[i] = inner_word | wp.where(step >= radius, claimed[i], NO_BITS)


def share_out_air(space: Space, cores: Cores, claimed: wp.array, chosen: Pass) -> tuple[wp.array, wp.array]:
    """The open air's share and the chambers', after each core has had the steps to reach the corners of its room."""
    device = claimed.device
    words = claimed.size
    outer = cores.outer
    inner = cores.inner
    next_outer = empty(words, wp.uint64, device)
    next_inner = empty(words, wp.uint64, device)
    radii = chosen.on_device
    for step in range(2 * max(chosen.radii) + 3):
        launch(_advance_both, words, device, space.view, radii, step, claimed, outer, inner, next_outer, next_inner)
        outer, next_outer = next_outer, outer
        inner, next_inner = next_inner, inner
    return outer, inner
