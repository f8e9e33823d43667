"""Walking the loop tree once for each leaf, so that its samples need not."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.sign.winding.loop_tree import LoopForest, node_place, tree_of
from warpvdb._solid.sign.winding.solid_angles import (
    dipole_sum,
    is_far,
    node_after,
    radius_of,
    rough_tolerance,
)

wp.set_module_options(FORWARD_ONLY)

_LEAF_MIDDLE = wp.constant(3.5)
_SMALL_NODE = wp.constant(8.0)  # voxels of radius: samples walk such nodes by themselves
_LONGEST_LIST = wp.constant(192)


@wp.struct
class Lists:
    """For each leaf, what its samples must add up themselves, and the rest as a linear function."""

    parts: wp.array2d[wp.vec2i]  # a chord's first and last edge, or ~level and index of a node
    lengths: wp.array[int]
    rest: wp.array[wp.vec4]


@wp.kernel
def _list_parts(
    first: int, forest: LoopForest, leaf_ids: wp.array[wp.int64], chosen: wp.array[int], lists: Lists
) -> None:
    """A thread walks the tree for one leaf, summing what is far and listing the rest."""
    leaf = first + wp.tid()
    tree = tree_of(forest, mesh_of_id(leaf_ids[leaf]))
    tolerance = rough_tolerance(tree)
    if is_given(chosen):
        if chosen[leaf] == 0 or tolerance == tree.tolerance:
            return
        tolerance = tree.tolerance
    middle = wp.vec3(leaf_of_id(leaf_ids[leaf]) * 8) + wp.vec3(_LEAF_MIDDLE)
    rest = wp.vec4()
    length = int(0)
    at = wp.vec2i(tree.top, 0)
    while (at[1] << (2 * at[0])) < tree.tails.shape[0]:
        parts = wp.vec4i(at[1], at[1], -1, -1)
        if at[0] > 0:
            node = tree.nodes[node_place(at[0], at[1])]
            roomy = length + 3 * tree.top + 3 <= _LONGEST_LIST  # for the nodes that are still to come
            parts = wp.vec4i(~at[0], at[1], -1, -1)
            if is_far(node, middle, _LEAF_MIDDLE, tolerance):
                if roomy or node.chords[2] < 0:
                    rest += dipole_sum(node, middle)
                    parts = node.chords
            elif roomy and radius_of(node) > _SMALL_NODE:
                at = wp.vec2i(at[0] - 1, 4 * at[1])
                continue
        while parts[1] >= 0:
            lists.parts[leaf, length] = wp.vec2i(parts[0], parts[1])
            length += 1
            parts = wp.vec4i(parts[2], parts[3], -1, -1)
        at = node_after(at[0], at[1], tree.top)
    lists.lengths[leaf] = length
    lists.rest[leaf] = rest


@wp.func
def rest_at(lists: Lists, leaf: int, local: wp.vec3) -> wp.vec4:
    """The sum of what is not on a leaf's list, at a point given from its corner."""
    rest = lists.rest[leaf]
    return rest + wp.vec4(0.0, 0.0, 0.0, wp.dot(wp.vec3(rest[0], rest[1], rest[2]), local - wp.vec3(_LEAF_MIDDLE)))


def rough_lists(forest: LoopForest, leaf_ids: wp.array, most_edges: int) -> Lists:
    """No tree has more than `most_edges`."""
    device = leaf_ids.device
    count = leaf_ids.shape[0]
    parts = empty((count, min(most_edges, _LONGEST_LIST)), wp.vec2i, device)
    lists = make(Lists, parts=parts, lengths=empty(count, wp.int32, device), rest=empty(count, wp.vec4, device))
    launch(_list_parts, count, device, forest, leaf_ids, None, lists, grain=32)
    return lists


def refine_lists(forest: LoopForest, leaf_ids: wp.array, chosen: wp.array, lists: Lists) -> None:
    """Take those of the `chosen` leaves to their trees' own tolerance."""
    launch(_list_parts, leaf_ids.shape[0], leaf_ids.device, forest, leaf_ids, chosen, lists, grain=32)
