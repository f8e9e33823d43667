"""Caps over holes: where the winding number passes one half with no triangle there."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._grid.keys import find_key, leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, first_row
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._sampling.rim_tree import RimTree, node_place
from warpvdb._sampling.search import Search, box_center, box_radius, keep_box, search_leaves
from warpvdb._sampling.triangles import Triangles
from warpvdb._sampling.winding import (
    SPHERE,
    dipole_sum,
    edge_sum,
    is_far,
    node_after,
    radius_of,
    short_of_half,
    slope_of,
    subtree_sum,
)

wp.set_module_options(FORWARD_ONLY)

_ROUGH = wp.constant(0.1)  # the tolerance of the search for leaves
_LEAF_MIDDLE = wp.constant(3.5)
_SMALL_NODE = wp.constant(8.0)  # voxels of radius: samples walk such nodes by themselves
_LONGEST_LIST = 192
_GAP_STEPS = wp.constant(8192.0)  # in a voxel, so that a uint16 reaches 8 voxels
_CLEAR_GAP = wp.constant(int(5.5 * 8192))  # if both ends of a column are this far from caps, no sample is within 2


@dataclass(frozen=True, eq=False)
class Caps:
    """The leaves that a cap may pass through, in no fixed order, with 512 samples for each."""

    keys: wp.array
    corrections: wp.array  # int8: what to add to the count of crossings
    gaps: wp.array  # uint16: the distance to the cap, as one Newton step on the winding number


@wp.struct
class _Lists:
    """For each leaf, what its samples must add up themselves, and the rest as a linear function."""

    parts: wp.array2d[wp.vec2i]  # a chord's first and last edge, or ~level and index of a node
    lengths: wp.array[int]
    rest: wp.array[wp.vec4]


@wp.kernel
def _keep_boxes_near_caps(first: int, search: Search, tree: RimTree) -> None:
    i = first + wp.tid()
    total, clearance = subtree_sum(tree, tree.top, 0, box_center(search, i), wp.max(tree.tolerance, _ROUGH))
    radius = box_radius(search)
    nearness = radius / wp.max(clearance, 1.0e-3)
    # Away from rims the winding number is harmonic, so its slope and the nearest rim limit how much it can change.
    if nearness > 0.87 or short_of_half(total) < 2.0 * radius * slope_of(total) + 0.5 * nearness * nearness + 0.02:
        keep_box(search, i)


def leaves_near_caps(triangles: Triangles, tree: RimTree) -> wp.array:
    room = 0.1 * triangles.span + 2
    return search_leaves(triangles.box + np.array([[-room], [room]]), triangles.device, _keep_boxes_near_caps, tree)


@wp.kernel
def _list_parts(first: int, tree: RimTree, keys: wp.array[wp.int64], lists: _Lists) -> None:
    leaf = first + wp.tid()
    middle = wp.vec3(leaf_at(keys[leaf]) * 8) + wp.vec3(_LEAF_MIDDLE)
    rest = wp.vec4()
    length = int(0)
    at = wp.vec2i(tree.top, 0)
    while (at[1] << (2 * at[0])) < tree.tails.shape[0]:
        parts = wp.vec4i(at[1], at[1], -1, -1)
        if at[0] > 0:
            node = tree.nodes[node_place(at[0], at[1])]
            roomy = length + 3 * tree.top + 3 <= lists.parts.shape[1]  # for the nodes that are still to come
            parts = wp.vec4i(~at[0], at[1], -1, -1)
            if is_far(node, middle, _LEAF_MIDDLE, tree.tolerance):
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


@wp.kernel
def _sample_winding(
    first: int,
    tree: RimTree,
    keys: wp.array[wp.int64],
    lists: _Lists,
    ends: bool,
    corrections: wp.array[wp.int8],
    gaps: wp.array[wp.uint16],
) -> None:
    """First the two ends of each column along z, then its middle: where the ends agree clearly, so does all between."""
    i = first + wp.tid()
    column = wp.where(ends, i >> 1, i // 6)
    z = wp.where(ends, 7 * (i & 1), 1 + i % 6)
    if not ends:
        clear = wp.min(int(gaps[8 * column]), int(gaps[8 * column + 7])) > _CLEAR_GAP
        if clear and corrections[8 * column] == corrections[8 * column + 7]:
            corrections[8 * column + z] = corrections[8 * column]
            gaps[8 * column + z] = wp.uint16(_CLEAR_GAP)
            return
    leaf = column >> 6
    local = wp.vec3i((column >> 3) & 7, column & 7, z)
    ijk = leaf_at(keys[leaf]) * 8 + local
    total = lists.rest[leaf]
    total += wp.vec4(
        0.0, 0.0, 0.0, wp.dot(wp.vec3(total[0], total[1], total[2]), wp.vec3(local) - wp.vec3(_LEAF_MIDDLE))
    )
    for entry in range(lists.lengths[leaf]):
        part = lists.parts[leaf, entry]
        if part[0] >= 0:
            total += edge_sum(tree, part[0], part[1], ijk)
        else:
            below, _clearance = subtree_sum(tree, ~part[0], part[1], ijk, tree.tolerance)
            total += below
    corrections[8 * column + z] = wp.int8(int(wp.round(total[3] / SPHERE)))
    gaps[8 * column + z] = wp.uint16(wp.min(short_of_half(total) / wp.max(slope_of(total), 1.0e-9), 7.0) * _GAP_STEPS)


def sample_caps(tree: RimTree, keys: wp.array) -> Caps:
    device, count = keys.device, keys.shape[0]
    lists = _Lists()
    lists.parts = empty((count, min(tree.tails.size + 3 * tree.top + 3, _LONGEST_LIST)), wp.vec2i, device)
    lists.lengths, lists.rest = empty(count, wp.int32, device), empty(count, wp.vec4, device)
    launch(_list_parts, count, device, tree, keys, lists, grain=32)
    caps = Caps(keys, empty(512 * count, wp.int8, device), empty(512 * count, wp.uint16, device))
    launch(_sample_winding, 128 * count, device, tree, keys, lists, True, caps.corrections, caps.gaps, grain=128)
    launch(_sample_winding, 384 * count, device, tree, keys, lists, False, caps.corrections, caps.gaps, grain=384)
    return caps


@wp.kernel
def _reach_caps(
    first: int, keys: wp.array[wp.int64], gaps: wp.array[wp.uint16], leaves: LeafView, squares: wp.array[float]
) -> None:
    i = first + wp.tid()
    leaf = find_key(leaves.keys, 0, leaves.keys.shape[0], keys[i >> 3])
    if leaf < 0:
        return
    row = int(first_row(leaves, leaf, i & 7))
    left = leaves.masks[8 * leaf + (i & 7)]
    while left != NO_BITS:
        gap = float(gaps[64 * i + lowest_bit(left)]) / _GAP_STEPS
        squares[row] = wp.min(squares[row], gap * gap)
        row += 1
        left &= left - ONE_BIT


def lower_to_caps(caps: Caps, leaves: Leaves, squares: wp.array) -> None:
    """Lower squared distances where a cap is nearer."""
    launch(_reach_caps, 8 * caps.keys.size, leaves.device, caps.keys, caps.gaps, leaves.view, squares, grain=2048)
