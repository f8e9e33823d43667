"""Filling the empty regions that cannot be reached from far away."""

from dataclasses import replace

import warp as wp

from warpvdb._grid.pieces import connected_pieces
from warpvdb._runtime.atomics import add_int32, or_uint64
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read, zeros
from warpvdb._runtime.union_find import find_root, unite
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.marks import FILLED, Marks, mark
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.sites import site_mesh

wp.set_module_options(FORWARD_ONLY)

_FAR_AWAY = wp.constant(0)  # the spare member of the pieces' union-find


@wp.func
def _member_at(starts: wp.array[int], masks: wp.array[wp.uint64], leaf: int, z: int) -> int:
    """The union-find member of the piece that holds sample (0, 0, z) of a leaf, or -1."""
    for piece in range(starts[leaf], starts[leaf + 1]):
        if has_bit(masks[8 * piece], z):
            return piece + 1
    return -1


@wp.kernel
def _bridge_gaps(
    first: int,
    columns: Columns,
    starts: wp.array[int],
    masks: wp.array[wp.uint64],
    parents: wp.array[int],
) -> None:
    """Joins pieces across missing leaves. Looking up is enough: the air around each solid hangs together, and
    from its top the way up leads to the air around another, or far away."""
    place = first + wp.tid()
    below = _member_at(starts, masks, columns.leaves[place], 7)
    above = int(_FAR_AWAY)
    if has_leaf_above(columns, place):
        above = _member_at(starts, masks, columns.leaves[place + 1], 0)
    if below >= 0 and above >= 0:
        unite(parents, below, above)


@wp.kernel
def _spare_voids(
    first: int,
    masks: wp.array[wp.uint64],
    leaves: wp.array[int],
    spared: wp.array[wp.uint64],
    parents: wp.array[int],
) -> None:
    i = first + wp.tid()
    if (masks[i] & spared[8 * leaves[i >> 3] + (i & 7)]) != NO_BITS:
        unite(parents, (i >> 3) + 1, _FAR_AWAY)


@wp.kernel
def _fill_pieces(
    first: int,
    masks: wp.array[wp.uint64],
    leaves: wp.array[int],
    parents: wp.array[int],
    filling: wp.array[wp.uint64],
    marks: Marks,
    voids: wp.array[int],
) -> None:
    piece = first + wp.tid()
    root = find_root(parents, piece + 1)
    if root != _FAR_AWAY:
        for x in range(8):
            or_uint64(filling, 8 * leaves[piece] + x, masks[8 * piece + x])
        mark(marks, leaves[piece], FILLED)
        if root == piece + 1:
            add_int32(voids, site_mesh(marks.sites[leaves[piece]]), 1)


def fill_voids(occupancy: Occupancy, marks: Marks, spared: wp.array | None = None) -> tuple[Occupancy, list[int]]:
    """The solid without its voids, save those that meet the masks `spared`, and how many were filled in each mesh.

    Changes the solid's masks in place, and marks the leaves that change.
    """
    device, air = occupancy.device, connected_pieces(occupancy.inside, occupancy.neighbors, 6, inverted=True)
    launch(_bridge_gaps, occupancy.count, device, occupancy.columns, air.starts, air.masks, air.parents)
    if spared is not None:
        launch(_spare_voids, 8 * air.count, device, air.masks, air.leaf, spared, air.parents)
    voids = zeros(occupancy.meshes, wp.int32, device)
    launch(_fill_pieces, air.count, device, air.masks, air.leaf, air.parents, occupancy.inside, marks, voids)
    filled = read(voids)
    return (replace(occupancy) if any(filled) else occupancy), filled  # a copy has no stale neighbour table
