"""Finding the leaves that an implicit surface passes through, top down: each kept box splits into 4³."""

import math
from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, joined, part, read, upload, zeros
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import leaf_id_of
from warpvdb._solid.lattice import Box

_WIDEST_START = 20  # boxes along an axis


@wp.struct
class Search:
    parents: wp.array2d[int]  # the boxes being split: the lowest leaf, the children along each axis, and the mesh
    most_children: int
    leaves_across: int  # of a child
    kept: wp.array2d[int]
    kept_leaf_ids: wp.array[wp.int64]  # in place of `kept`, once children are single leaves
    count: wp.array[int]


@record
class Child:
    exists: bool
    mesh: int
    leaf: wp.vec3i  # the lowest
    center: wp.vec3i  # in voxels
    radius: float  # reaches every cell that has a corner in the box


@wp.func
def child_at(search: Search, i: int) -> Child:
    row = search.parents[i // search.most_children]
    number = i % search.most_children
    across = search.leaves_across
    steps = wp.vec3i(number // (row[4] * row[5]), (number // row[5]) % row[4], number % row[5])
    leaf = wp.vec3i(row[0], row[1], row[2]) + steps * across
    return Child(steps[0] < row[3], row[6], leaf, leaf * 8 + wp.vec3i(4 * across), float(4 * across + 1) * 1.7321)


@wp.func
def keep(search: Search, child: Child) -> None:
    if search.leaves_across > 1:
        at = add_int32(search.count, 0, 1)
        for k in range(3):
            search.kept[at, k] = child.leaf[k]
            search.kept[at, 3 + k] = 4
        search.kept[at, 6] = child.mesh
    elif leaf_id_of(child.mesh, child.leaf) >= wp.int64(0):
        search.kept_leaf_ids[add_int32(search.count, 0, 1)] = leaf_id_of(child.mesh, child.leaf)


def _descend(rows: list[list[int]], across: int, device: wp.Device, test: wp.Kernel, args: tuple[Any, ...]) -> wp.array:
    kept = upload(np.array(rows, np.int32), wp.int32, device)
    most = max(row[3] * row[4] * row[5] for row in rows)
    while across:
        children = most * kept.shape[0]
        count = zeros(1, wp.int32, device)
        room = empty(children, wp.int64, device) if across == 1 else empty((children, 7), wp.int32, device)
        outputs = {"kept_leaf_ids" if across == 1 else "kept": room, "count": count}
        search = make(Search, parents=kept, most_children=most, leaves_across=across, **outputs)
        launch(test, children, device, search, *args, grain=128)
        kept = part(room, 0, read(count)[0])
        most = 64
        across = across // 4
    return kept


def search_leaves(boxes: dict[int, tuple[Box, float]], device: wp.Device, test: wp.Kernel, *args: Any) -> wp.array:
    """The leaves that `test(first, search, *args)` keeps, in no fixed order.

    For some meshes, `boxes` has where to look: a box, and how many voxels around it.
    """
    starts = defaultdict(list)  # by the side of the first boxes
    for mesh, (box, room) in boxes.items():
        low = [math.floor((each - room) / 8) for each in box[0]]
        across = 1
        extents = [math.floor((high + room) / 8) - lowest for high, lowest in zip(box[1], low, strict=True)]
        while max(extents) >= _WIDEST_START * across:
            across *= 4
        starts[across].append([*low, *(4 * (extent // (4 * across) + 1) for extent in extents), mesh])
    return reduce(joined, (_descend(rows, across, device, test, args) for across, rows in starts.items()))
