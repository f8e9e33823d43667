"""Removes the bubbles and crumbs that few samples stand for, such as those around a wrong normal."""

import warp as wp

from warpvdb._field.off_band import negative_masks
from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.pieces import connected_pieces
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.union_find import flatten
from warpvdb._sensors.points.levels import Level, leaf_in
from warpvdb._sensors.points.tree import Node, Tree

wp.set_module_options(FORWARD_ONLY)

_MOST_VOTERS = 50_000


@wp.kernel
def _vote(
    first: int,
    nodes: wp.array[Node],
    places: wp.array[int],
    stride: int,
    side: float,
    level: Level,
    starts: wp.array[int],
    masks: wp.array[wp.uint64],
    parents: wp.array[int],
    enough: int,
    votes: wp.array[int],
) -> None:
    """A sample votes for the first piece that it meets to one side along its normal."""
    sample = nodes[places[stride * (first + wp.tid()) + 1] - 1]
    if sample.area == 0.0:
        return
    for step in range(4):
        at = wp.vec3i(sample.center + sample.dipole * (side * 0.7 * float(step) / sample.area) + wp.vec3(0.5))
        leaf = leaf_in(level, leaf_of(at))
        if leaf >= 0:
            for piece in range(starts[leaf], starts[leaf + 1]):
                if has_bit(masks[8 * piece + (at[0] & 7)], bit_of(at)):
                    if votes[parents[piece + 1]] < enough:  # spares a large piece's threads from queueing
                        add_int32(votes, parents[piece + 1], 1)
                    return


@wp.kernel
def _flip_unwanted(
    first: int,
    leaves: wp.array[int],
    masks: wp.array[wp.uint64],
    parents: wp.array[int],
    votes: wp.array[int],
    enough: int,
    side: float,
    values: wp.array[float],
) -> None:
    word = first + wp.tid()
    if votes[parents[(word >> 3) + 1]] < enough:
        for bit in range(64):
            if has_bit(masks[word], bit):
                values[512 * leaves[word >> 3] + 64 * (word & 7) + bit] = -side


def remove_debris(leaves: Leaves, level: Level, tree: Tree, smallest: float) -> None:
    """Outer pieces are filled, then inner ones emptied, unless `smallest` of the samples lie on them."""
    device, count = leaves.device, tree.starts.size - 1
    stride = 1 + count // _MOST_VOTERS
    voters = count // stride
    enough = max(int(smallest * voters), min(12, voters // 4))
    for side, connectivity in ((1.0, 6), (-1.0, 18)):  # as marching cubes joins them
        pieces = connected_pieces(
            negative_masks(leaves, level.values), level.neighbors, connectivity, inverted=side > 0
        )
        flatten(pieces.parents)
        masks, parents, votes = pieces.masks, pieces.parents, zeros(pieces.count + 1, wp.int32, device)
        arguments = *tree, stride, side, level, pieces.starts, masks, parents, enough, votes
        launch(_vote, voters, device, *arguments, grain=1024)
        launch(_flip_unwanted, masks.size, device, pieces.leaf, masks, parents, votes, enough, side, level.values)
