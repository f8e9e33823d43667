"""Caps over holes: where the winding number passes one half with no triangle there.

Rough sums find the leaves that a cap may pass through, and then the columns in those. Only these need exact ones.
Away from loops the winding number is harmonic, so its slope and the loops' distances limit how much it can change.
"""

from collections.abc import Iterable

import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.repair_marks import CAPPED, Marks, mark
from warpvdb._solid.binning.search import Search, child_at, keep, search_leaves
from warpvdb._solid.binning.winding_caps import GAP_STEPS, WIDEST_GAP, WindingCaps
from warpvdb._solid.lattice import CELL_DIAGONAL
from warpvdb._solid.sign.winding.column_sums import sum_columns
from warpvdb._solid.sign.winding.leaf_lists import Lists, refine_lists, rest_at, rough_lists
from warpvdb._solid.sign.winding.loop_tree import LoopForest, tree_of
from warpvdb._solid.sign.winding.solid_angles import (
    ROUGH_ERROR,
    SPHERE,
    chord_from,
    correction_of,
    no_sum,
    plus_chord,
    plus_subtree,
    short_of_half,
    slope_of,
)
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_HALF_COLUMN = wp.constant(3.5)
# In a larger tree each leaf takes its own way down, and a GPU's threads keep in step only with those of the same leaf.
_MOST_EDGES_TO_MIX = 2**16


@wp.struct
class _Near:
    """What needs exact sums."""

    leaves: wp.array[int]  # flags
    columns: wp.array[int]
    count: wp.array[int]  # of those; without it, each stands at its own number and the others are -1


@wp.kernel
def _keep_boxes_near_caps(first: int, search: Search, forest: LoopForest) -> None:
    """A thread keeps one box if the winding number may pass one half in it."""
    box = child_at(search, first + wp.tid())
    if not box.exists:
        return
    tree = tree_of(forest, box.mesh)
    rough = plus_subtree(no_sum(), tree, wp.vec2i(tree.top, 0), box.center, 0.0)
    nearness = box.radius / wp.max(rough.clearance, 1.0e-3)
    change = 2.0 * box.radius * slope_of(rough.total) + 0.5 * nearness * nearness
    if nearness > 0.87 or short_of_half(rough.total) < change + ROUGH_ERROR:
        keep(search, box)


def leaves_near_caps(triangles: Triangles, forest: LoopForest, meshes: Iterable[int]) -> wp.array:
    boxes = {mesh: (triangles.boxes[mesh], 0.1 * triangles.spans[mesh] + 2) for mesh in meshes}
    return search_leaves(boxes, triangles.device, _keep_boxes_near_caps, forest)


@wp.kernel
def _screen_columns(
    first: int,
    forest: LoopForest,
    leaf_ids: wp.array[wp.int64],
    lists: Lists,
    caps: WindingCaps,
    near: _Near,
    marks: Marks,
) -> None:
    """A thread fills in one column if it is far from every cap, and else lists it for an exact sum."""
    column = first + wp.tid()
    cap = column >> 6
    if (column & 63) == 0:
        leaf = find_key(marks.leaf_ids, 0, marks.leaf_ids.shape[0], leaf_ids[cap])
        caps.numbers[leaf] = cap + 1
        mark(marks, leaf, CAPPED)
    tree = tree_of(forest, mesh_of_id(leaf_ids[cap]))
    local = wp.vec3i((column >> 3) & 7, column & 7, 0)
    bottom = leaf_of_id(leaf_ids[cap]) * 8 + local
    rough = no_sum()
    rough.total = rest_at(lists, cap, wp.vec3(local) + wp.vec3(0.0, 0.0, _HALF_COLUMN))
    for entry in range(lists.lengths[cap]):
        part = lists.parts[cap, entry]
        if part[0] >= 0:
            rough = plus_chord(rough, chord_from(tree, part[0], part[1], bottom), _HALF_COLUMN)
        else:
            rough = plus_subtree(rough, tree, wp.vec2i(~part[0], part[1]), bottom, _HALF_COLUMN)
    turning = _HALF_COLUMN * rough.bend / SPHERE  # how much the slope can change on the way to an end
    change = _HALF_COLUMN * (wp.abs(rough.total[2]) / SPHERE + 0.5 * turning)
    steepest = slope_of(rough.total) + turning
    if short_of_half(rough.total) - change - ROUGH_ERROR > CELL_DIAGONAL * steepest:
        for z in range(8):
            caps.corrections[8 * column + z] = correction_of(rough.total)
            caps.gaps[8 * column + z] = wp.uint16(WIDEST_GAP * GAP_STEPS)
    else:
        near.leaves[cap] = 1
        place = int(column)
        if is_given(near.count):
            place = add_int32(near.count, 0, 1)
        near.columns[place] = column


def sample_caps(forest: LoopForest, leaf_ids: wp.array, most_edges: int, marks: Marks) -> WindingCaps:
    """On some of the leaves of `marks`, which it marks. No tree of the forest has more than `most_edges`."""
    device = leaf_ids.device
    count = leaf_ids.shape[0]
    corrections = empty(512 * count, wp.int32, device)
    gaps = empty(512 * count, wp.uint16, device)
    caps = make(
        WindingCaps, numbers=zeros(marks.leaf_ids.shape[0], wp.int32, device), corrections=corrections, gaps=gaps
    )
    flags = zeros(count, wp.int32, device)
    found = None
    if most_edges > _MOST_EDGES_TO_MIX:
        columns = full(64 * count, -1, wp.int32, device)
    else:
        columns = empty(64 * count, wp.int32, device)
        found = zeros(1, wp.int32, device)
    near = make(_Near, leaves=flags, columns=columns, count=found)
    lists = rough_lists(forest, leaf_ids, most_edges)
    launch(_screen_columns, 64 * count, device, forest, leaf_ids, lists, caps, near, marks, grain=128)
    refine_lists(forest, leaf_ids, flags, lists)
    sum_columns(forest, leaf_ids, columns, found, lists, caps)
    return caps
