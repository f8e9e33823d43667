"""Caps over holes: where the winding number passes one half with no triangle there."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key, leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, first_row
from warpvdb._runtime.bits import bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._sampling.search import Search, box_center, box_radius, keep_box, search_leaves
from warpvdb._sampling.triangles import Triangles
from warpvdb._sampling.winding import RimTree, winding_at

wp.set_module_options(FORWARD_ONLY)

_CLEAR_OF_CAP = wp.constant(0.3)  # from one half, in winding number: no cap is within a voxel


@dataclass(frozen=True, eq=False)
class Caps:
    """The leaves that a cap may pass through, in no fixed order. A column is 8 samples along z."""

    tree: RimTree
    keys: wp.array
    corrections: wp.array  # (64 C,) int64: for each column, 8 signed bytes to add to the count of crossings
    close: wp.array  # (64 C,) uint8: for each column, the samples that may be next to a cap


@wp.func
def _short_of_half(curtains: float) -> float:
    return 0.5 - wp.abs(curtains - wp.round(curtains))


@wp.kernel
def _keep_boxes_near_caps(first: int, search: Search, tree: RimTree) -> None:
    i = first + wp.tid()
    here = winding_at(tree, box_center(search, i), True)
    radius = box_radius(search)
    nearness = radius / wp.max(here.clearance, 1.0e-3)
    # Away from rims the winding number is harmonic, so its slope and the nearest rim limit how much it can change.
    if nearness > 0.87 or _short_of_half(here.curtains) < 2.0 * radius * here.slope + 0.5 * nearness * nearness:
        keep_box(search, i)


@wp.kernel
def _correct_columns(
    first: int, tree: RimTree, keys: wp.array[wp.int64], corrections: wp.array[wp.int64], close: wp.array[wp.uint8]
) -> None:
    i = first + wp.tid()
    bottom = leaf_at(keys[i >> 6]) * 8 + wp.vec3i((i >> 3) & 7, i & 7, 0)
    packed = wp.int64(0)
    near = int(0)
    turn = int(0)
    while turn < 8:
        z = (turn + 7) & 7  # both ends first: where they agree clearly, so does all between
        curtains = winding_at(tree, bottom + wp.vec3i(0, 0, z), False).curtains
        whole = wp.int64(wp.round(curtains)) & wp.int64(255)
        packed |= whole << wp.int64(8 * z)
        near |= int(_short_of_half(curtains) < _CLEAR_OF_CAP) << z
        turn += 1
        if turn == 2 and near == 0 and whole == ((packed >> wp.int64(56)) & wp.int64(255)):
            packed = wp.int64(wp.uint64(whole) * wp.uint64(0x0101010101010101))
            turn = 8
    corrections[i] = packed
    close[i] = wp.uint8(near)


def leaves_near_caps(triangles: Triangles, tree: RimTree) -> wp.array:
    room = 0.1 * triangles.span + 2
    return search_leaves(triangles.box + [[-room], [room]], triangles.device, _keep_boxes_near_caps, tree)


def sample_caps(tree: RimTree, keys: wp.array) -> Caps:
    device, columns = keys.device, 64 * keys.shape[0]
    caps = Caps(tree, keys, empty(columns, wp.int64, device), empty(columns, wp.uint8, device))
    launch(_correct_columns, columns, device, tree, keys, caps.corrections, caps.close, grain=64)
    return caps


@wp.kernel
def _reach_caps(
    first: int,
    tree: RimTree,
    keys: wp.array[wp.int64],
    close: wp.array[wp.uint8],
    leaves: LeafView,
    squares: wp.array[float],
) -> None:
    i = first + wp.tid()
    if (int(close[i >> 3]) >> (i & 7)) & 1 == 0:
        return
    leaf = find_leaf(leaves, 0, leaf_at(keys[i >> 9]))
    if leaf < 0:
        return
    x, place = (i >> 6) & 7, i & 63
    word = leaves.masks[8 * leaf + x]
    if has_bit(word, place):
        here = winding_at(tree, leaf_at(keys[i >> 9]) * 8 + wp.vec3i(x, place >> 3, place & 7), True)
        distance = _short_of_half(here.curtains) / wp.max(here.slope, 1.0e-9)
        row = int(first_row(leaves, leaf, x)) + bits_below(word, place)
        squares[row] = wp.min(squares[row], distance * distance)


def lower_to_caps(caps: Caps, leaves: Leaves, squares: wp.array) -> None:
    """Lower squared distances where a cap is nearer, taking one Newton step on the winding number as its distance."""
    arguments = caps.tree, caps.keys, caps.close, leaves.view, squares
    launch(_reach_caps, 512 * caps.keys.shape[0], leaves.device, *arguments, grain=2048)


@wp.kernel
def _mark_cap_leaves(
    first: int, cap_keys: wp.array[wp.int64], keys: wp.array[wp.int64], marks: wp.array[wp.uint8]
) -> None:
    marks[find_key(keys, 0, keys.shape[0], cap_keys[first + wp.tid()])] = wp.uint8(1)


def mark_cap_leaves(caps: Caps, keys: wp.array, marks: wp.array) -> None:
    launch(_mark_cap_leaves, caps.keys.size, keys.device, caps.keys, keys, marks)
