"""Finding the leaves that an implicit surface passes through, top down: each kept box splits into 4³."""

import itertools
import math
from typing import Any

import numpy as np
import warp as wp

from warpvdb._grid.keys import leaf_key
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, head, read, upload, zeros

_WIDEST_START = 5  # boxes along an axis, before the first split


@wp.struct
class Search:
    parents: wp.array[wp.vec3i]  # lowest leaves of the boxes being split
    leaves_across: int  # of a child
    kept: wp.array[wp.vec3i]
    kept_keys: wp.array[wp.int64]  # in place of `kept`, once children are single leaves
    counts: wp.array[int]  # of kept boxes, at the bit length of `leaves_across`


@wp.func
def _child(search: Search, i: int) -> wp.vec3i:
    return search.parents[i >> 6] + wp.vec3i((i >> 4) & 3, (i >> 2) & 3, i & 3) * search.leaves_across


@wp.func
def box_center(search: Search, i: int) -> wp.vec3i:
    return _child(search, i) * 8 + wp.vec3i(4 * search.leaves_across)


@wp.func
def box_radius(search: Search) -> float:
    """Reaches every cell that has a corner in the box."""
    return float(4 * search.leaves_across + 1) * 1.7321


@wp.func
def keep_box(search: Search, i: int) -> None:
    at = add_int32(search.counts, wp.bit_count(search.leaves_across - 1) + 1, 1)
    if search.leaves_across == 1:
        search.kept_keys[at] = leaf_key(_child(search, i))
    else:
        search.kept[at] = _child(search, i)


def search_leaves(box: np.ndarray, device: wp.Device, test: wp.Kernel, *args: Any) -> wp.array:
    """Keys of the leaves that `test(first, search, *args)` keeps, in no fixed order; `box` is (2, 3), in voxels."""
    low, high = ([math.floor(each / 8) for each in corner] for corner in box.tolist())
    across = 4
    while max(b - a for a, b in zip(low, high, strict=True)) >= _WIDEST_START * across:
        across *= 4
    roots = list(itertools.product(*(range(a, b + 1, across) for a, b in zip(low, high, strict=True))))
    boxes, count = upload(np.array(roots, np.int32), wp.vec3i, device), len(roots)
    search = Search()
    search.counts = zeros(32, wp.int32, device)
    while across > 1:
        across //= 4
        search.parents, search.leaves_across = boxes, across
        if across == 1:
            search.kept_keys = boxes = empty(64 * count, wp.int64, device)
        else:
            search.kept = boxes = empty(64 * count, wp.vec3i, device)
        launch(test, 64 * count, device, search, *args, grain=128)
        count = read(search.counts, across.bit_length(), 1)[0]
    return head(boxes, count)
