"""Caps over holes: where the winding number passes one half with no triangle there."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._grid.leaves import LeafView, Leaves, first_row
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, lowest_bit
from warpvdb._runtime.lanes import WITH_LANES, IntLanes, Lanes
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._sampling.rim_tree import RimForest, node_place, tree_of
from warpvdb._sampling.search import Search, box_center, box_mesh, box_radius, keep_box, search_leaves
from warpvdb._sampling.sites import leaf_on_site, site_leaf, site_mesh
from warpvdb._sampling.triangles import Triangles
from warpvdb._sampling.winding import (
    SPHERE,
    chord_from,
    chord_sum,
    dipole_sum,
    is_far,
    node_after,
    radius_of,
    short_of_half,
    slope_of,
    tree_sum,
)

wp.set_module_options(WITH_LANES)

_ROUGH = wp.constant(0.1)  # the tolerance of the search for leaves
_OUTWARD = np.array([[-1.0], [1.0]])
_LEAF_MIDDLE = wp.constant(3.5)
_SMALL_NODE = wp.constant(8.0)  # voxels of radius: samples walk such nodes by themselves
_LONGEST_LIST = wp.constant(192)
_GAP_STEPS = wp.constant(8192.0)  # in a voxel, so that a uint16 reaches 8 voxels


@dataclass(frozen=True, eq=False)
class Caps:
    """The leaves that a cap may pass through, in no fixed order, with 512 samples for each."""

    sites: wp.array
    corrections: wp.array  # an int64 for each column: eight signed bytes to add to the count of crossings
    gaps: wp.array  # uint16: the distance to the cap, as one Newton step on the winding number


@wp.struct
class _Lists:
    """For each leaf, what its samples must add up themselves, and the rest as a linear function."""

    parts: wp.array2d[wp.vec2i]  # a chord's first and last edge, or ~level and index of a node
    lengths: wp.array[int]
    rest: wp.array[wp.vec4]


@wp.kernel
def _keep_boxes_near_caps(first: int, search: Search, forest: RimForest) -> None:
    i = first + wp.tid()
    tree = tree_of(forest, box_mesh(search, i))
    total, clearance = tree_sum(tree, box_center(search, i), wp.max(tree.tolerance, _ROUGH))
    radius = box_radius(search)
    nearness = radius / wp.max(clearance, 1.0e-3)
    # Away from rims the winding number is harmonic, so its slope and the nearest rim limit how much it can change.
    if nearness > 0.87 or short_of_half(total) < 2.0 * radius * slope_of(total) + 0.5 * nearness * nearness + 0.02:
        keep_box(search, i)


def sites_near_caps(triangles: Triangles, forest: RimForest, meshes: np.ndarray) -> wp.array:
    boxes = triangles.boxes + (0.1 * triangles.spans[:, None, None] + 2) * _OUTWARD
    return search_leaves(boxes[meshes], meshes, triangles.device, _keep_boxes_near_caps, forest)


@wp.kernel
def _list_parts(first: int, forest: RimForest, sites: wp.array[wp.int64], lists: _Lists) -> None:
    leaf = first + wp.tid()
    tree = tree_of(forest, site_mesh(sites[leaf]))
    middle = wp.vec3(site_leaf(sites[leaf]) * 8) + wp.vec3(_LEAF_MIDDLE)
    rest = wp.vec4()
    length = int(0)
    at = wp.vec2i(tree.top, 0)
    while (at[1] << (2 * at[0])) < tree.tails.shape[0]:
        parts = wp.vec4i(at[1], at[1], -1, -1)
        if at[0] > 0:
            node = tree.nodes[node_place(at[0], at[1])]
            roomy = length + 3 * tree.top + 3 <= _LONGEST_LIST  # for the nodes that are still to come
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
    forest: RimForest,
    sites: wp.array[wp.int64],
    lists: _Lists,
    corrections: wp.array[wp.int64],
    gaps: wp.array[wp.uint16],
) -> None:
    """A thread takes one column along z, a sample in each lane, through its leaf's list and the nodes on that."""
    column = first + wp.tid()
    leaf, local = column >> 6, wp.vec3i((column >> 3) & 7, column & 7, 0)
    tree, bottom = tree_of(forest, site_mesh(sites[leaf])), site_leaf(sites[leaf]) * 8 + local
    along_x, along_y, along_z, angle = Lanes(), Lanes(), Lanes(), Lanes()
    summed_to = IntLanes()  # a lane that takes a node's dipole has done with the edges up to that node's end
    entry, top, end, at = int(0), int(0), int(0), wp.vec2i()
    while True:
        begin = at[1] << (2 * at[0])
        chords, shares = wp.vec4i(at[1], at[1], -1, -1), Lanes(1.0)
        if begin >= end:
            if entry == lists.lengths[leaf]:
                break
            part = lists.parts[leaf, entry]
            entry += 1
            if part[0] < 0:
                top, at = ~part[0], wp.vec2i(~part[0], part[1])
                end = wp.min((part[1] + 1) << (2 * top), tree.tails.shape[0])
                continue
            chords = wp.vec4i(part[0], part[1], -1, -1)
        elif at[0] == 0:
            for z in range(8):
                shares[z] = wp.where(summed_to[z] <= begin, 1.0, 0.0)
            at = node_after(0, at[1], top)
        else:
            node, after = tree.nodes[node_place(at[0], at[1])], (at[1] + 1) << (2 * at[0])
            fates = int(0)
            for z in range(8):
                point = wp.vec3(bottom) + wp.vec3(0.0, 0.0, float(z))
                waiting = int(summed_to[z] <= begin)
                taking = waiting & int(is_far(node, point, 0.0, tree.tolerance))
                summed_to[z] = wp.where(taking != 0, after, summed_to[z])
                shares[z] = float(taking)
                fates |= waiting << taking
            chords = wp.vec4i(-1)
            if (fates & 2) != 0:
                chords = node.chords
                for z in range(8):
                    dipole = dipole_sum(node, wp.vec3(bottom) + wp.vec3(0.0, 0.0, float(z))) * shares[z]
                    along_x[z] += dipole[0]
                    along_y[z] += dipole[1]
                    along_z[z] += dipole[2]
                    angle[z] += dipole[3]
            at = wp.where((fates & 1) != 0, wp.vec2i(at[0] - 1, 4 * at[1]), node_after(at[0], at[1], top))
        while chords[0] >= 0:
            chord = chord_from(tree, chords[0], chords[1], bottom)
            chords = wp.vec4i(chords[2], chords[3], -1, -1)
            if wp.length_sq(chord.step) > 0.0:
                for z in range(8):
                    term = chord_sum(chord, float(z)) * shares[z]
                    along_x[z] += term[0]
                    along_y[z] += term[1]
                    along_z[z] += term[2]
                    angle[z] += term[3]

    rest, packed = lists.rest[leaf], wp.int64(0)
    for z in range(8):
        offset = wp.vec3(local) + wp.vec3(0.0, 0.0, float(z)) - wp.vec3(_LEAF_MIDDLE)
        total = rest + wp.vec4(
            along_x[z], along_y[z], along_z[z], angle[z] + wp.dot(wp.vec3(rest[0], rest[1], rest[2]), offset)
        )
        packed |= wp.int64(int(wp.rint(total[3] * (1.0 / SPHERE))) & 255) << wp.int64(8 * z)
        gaps[8 * column + z] = wp.uint16(
            wp.min(wp.div_approx(short_of_half(total), wp.max(slope_of(total), 1.0e-9)), 7.0) * _GAP_STEPS
        )
    corrections[column] = packed


def sample_caps(forest: RimForest, sites: wp.array, most_edges: int) -> Caps:
    """No tree of the forest has more than `most_edges`."""
    device, count = sites.device, sites.shape[0]
    parts = empty((count, min(most_edges, _LONGEST_LIST)), wp.vec2i, device)
    lists = make(_Lists, parts=parts, lengths=empty(count, wp.int32, device), rest=empty(count, wp.vec4, device))
    launch(_list_parts, count, device, forest, sites, lists, grain=32)
    caps = Caps(sites, empty(64 * count, wp.int64, device), empty(512 * count, wp.uint16, device))
    launch(_sample_winding, 64 * count, device, forest, sites, lists, caps.corrections, caps.gaps, grain=64)
    return caps


@wp.kernel
def _reach_caps(
    first: int, sites: wp.array[wp.int64], gaps: wp.array[wp.uint16], leaves: LeafView, squares: wp.array[float]
) -> None:
    i = first + wp.tid()
    leaf = leaf_on_site(leaves, sites[i >> 3])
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
    launch(_reach_caps, 8 * caps.sites.size, leaves.device, caps.sites, caps.gaps, leaves.view, squares, grain=2048)
