"""Finding the leaves that an implicit surface passes through, top down: each kept box splits into 4³."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, part, read, upload, zeros
from warpvdb._runtime.structs import make
from warpvdb._sampling.sites import joined, site_of

_WIDEST_START = 5  # boxes along an axis, before the first split
_START_STEPS = np.indices((_WIDEST_START,) * 3).reshape(3, -1).T
_SIDES = 4 ** np.arange(1, 12)  # of boxes, in leaves


@wp.struct
class Search:
    parents: wp.array[wp.vec4i]  # the boxes being split: each one's lowest leaf, and its mesh
    leaves_across: int  # of a child
    kept: wp.array[wp.vec4i]
    kept_sites: wp.array[wp.int64]  # in place of `kept`, once children are single leaves
    count: wp.array[int]


@wp.func
def _child(search: Search, i: int) -> wp.vec3i:
    parent = search.parents[i >> 6]
    return (
        wp.vec3i(parent[0], parent[1], parent[2]) + wp.vec3i((i >> 4) & 3, (i >> 2) & 3, i & 3) * search.leaves_across
    )


@wp.func
def box_mesh(search: Search, i: int) -> int:
    return search.parents[i >> 6][3]


@wp.func
def box_center(search: Search, i: int) -> wp.vec3i:
    return _child(search, i) * 8 + wp.vec3i(4 * search.leaves_across)


@wp.func
def box_radius(search: Search) -> float:
    """Reaches every cell that has a corner in the box."""
    return float(4 * search.leaves_across + 1) * 1.7321


@wp.func
def keep_box(search: Search, i: int) -> None:
    leaf, mesh = _child(search, i), box_mesh(search, i)
    if search.leaves_across > 1:
        search.kept[add_int32(search.count, 0, 1)] = wp.vec4i(leaf[0], leaf[1], leaf[2], mesh)
    elif site_of(mesh, leaf) >= wp.int64(0):
        search.kept_sites[add_int32(search.count, 0, 1)] = site_of(mesh, leaf)


def _first_boxes(boxes: np.ndarray, meshes: np.ndarray) -> dict[int, np.ndarray]:
    """(N, 4) boxes that cover those of the meshes, by their side in leaves."""
    ends = (boxes // 8).astype(np.int64)
    extents = ends[:, 1] - ends[:, 0]
    sides = _SIDES[np.searchsorted(_SIDES, extents.max(axis=1) // _WIDEST_START, "right")]
    steps = sides[:, None, None] * _START_STEPS
    which, step = (steps <= extents[:, None]).all(axis=2).nonzero()
    rows = np.empty((len(which), 4), np.int32)
    rows[:, :3], rows[:, 3] = ends[which, 0] + steps[which, step], meshes[which]
    return {side: rows[sides[which] == side] for side in set(sides.tolist())}


def search_leaves(boxes: np.ndarray, meshes: np.ndarray, device: wp.Device, test: wp.Kernel, *args: Any) -> wp.array:
    """The sites that `test(first, search, *args)` keeps, in no fixed order. Each of `meshes` has a box, in voxels."""
    waiting, kept = _first_boxes(boxes, meshes), None
    across = max(waiting)
    while kept is None or across > 1:
        if across in waiting:
            added = upload(waiting[across], wp.vec4i, device)
            kept = added if kept is None else joined(kept, added)
        assert kept is not None
        across, children, count = across // 4, 64 * kept.shape[0], zeros(1, wp.int32, device)
        room = empty(children, wp.int64 if across == 1 else wp.vec4i, device)
        boxes_room, sites_room = (None, room) if across == 1 else (room, None)
        search = make(Search, parents=kept, leaves_across=across, kept=boxes_room, kept_sites=sites_room, count=count)
        launch(test, children, device, search, *args, grain=128)
        kept = part(room, 0, read(count)[0])
    return kept
