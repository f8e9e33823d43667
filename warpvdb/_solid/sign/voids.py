"""The connected regions of the air, and filling those that cannot be reached from far away."""

from dataclasses import dataclass, replace

import warp as wp

from warpvdb._grid.pieces import Pieces, connected_pieces
from warpvdb._runtime.atomics import add_int32, or_uint64
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read, zeros
from warpvdb._runtime.union_find import find_root, unite
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.layout import Layout
from warpvdb._solid.binning.leaf_ids import mesh_of_id
from warpvdb._solid.binning.morphology import united
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.repair_marks import FILLED, Marks, mark
from warpvdb._solid.findings import Tallies

wp.set_module_options(FORWARD_ONLY)

FAR_AWAY = wp.constant(0)  # the spare member of the pieces' union-find
_LARGE_PIECE = wp.constant(64)  # samples in one leaf


@dataclass(frozen=True, eq=False)
class Filled:
    """Lists have an entry for each mesh."""

    occupancy: Occupancy
    pockets: list[int]  # that were filled
    kept: list[int]
    large: list[int]  # not zero if some pocket was more than a crevice

    def tallies_after(self, earlier: Tallies) -> Tallies:
        """The pockets add to the voids that an earlier step filled."""
        before = earlier.get("voids_filled", [0] * len(self.pockets))
        return {"voids_filled": [sum(each) for each in zip(before, self.pockets, strict=True)], "voids_kept": self.kept}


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
    """A thread takes one leaf.

    Joins pieces across missing leaves. Looking up is enough: the air around each solid hangs together, and from its top
    the way up leads to the air around another, or far away.
    """
    place = first + wp.tid()
    below = _member_at(starts, masks, columns.leaves[place], 7)
    above = int(FAR_AWAY)
    if has_leaf_above(columns, place):
        above = _member_at(starts, masks, columns.leaves[place + 1], 0)
    if below >= 0 and above >= 0:
        unite(parents, below, above)


def regions_of_air(masks: wp.array, layout: Layout, neighbors: wp.array) -> Pieces:
    """The pieces of what is clear in `masks`. The open air has the root FAR_AWAY."""
    air = connected_pieces(masks, neighbors, 6, inverted=True)
    launch(_bridge_gaps, layout.count, masks.device, layout.columns, air.starts, air.masks, air.parents)
    return air


@wp.kernel
def _flag_regions(
    first: int,
    masks: wp.array[wp.uint64],
    leaves: wp.array[int],
    parents: wp.array[int],
    wanted: wp.array[wp.uint64],
    flags: wp.array[int],
) -> None:
    """A thread flags a piece's region if one of its words has a wanted sample."""
    i = first + wp.tid()
    if (masks[i] & wanted[8 * leaves[i >> 3] + (i & 7)]) != NO_BITS:
        flags[find_root(parents, (i >> 3) + 1)] = 1


@wp.kernel
def _fill_pieces(
    first: int,
    masks: wp.array[wp.uint64],
    leaves: wp.array[int],
    parents: wp.array[int],
    spared: wp.array[int],
    filling: wp.array[wp.uint64],
    marks: Marks,
    tallies: wp.array[int],
) -> None:
    """A thread fills one piece of a pocket. Each mesh has three tallies, in the order of `Filled`."""
    piece = first + wp.tid()
    root = find_root(parents, piece + 1)
    if root == FAR_AWAY:
        return
    mesh = mesh_of_id(marks.leaf_ids[leaves[piece]])
    if root == piece + 1:
        add_int32(tallies, 3 * mesh + spared[root], 1)
    if spared[root] == 0:
        samples = int(0)
        for x in range(8):
            or_uint64(filling, 8 * leaves[piece] + x, masks[8 * piece + x])
            samples += wp.bit_count(masks[8 * piece + x])
        mark(marks, leaves[piece], FILLED)
        if samples >= _LARGE_PIECE:
            tallies[3 * mesh + 2] = 1


def fill_voids(occupancy: Occupancy, marks: Marks, spared: wp.array | None = None) -> Filled:
    """The solid without its voids, save those with a sample in the masks `spared`. Marks the leaves that change."""
    device = occupancy.device
    air = regions_of_air(occupancy.inside, occupancy.layout, occupancy.neighbors)
    tallies = zeros(3 * occupancy.meshes, wp.int32, device)
    flags = zeros(air.count + 1, wp.int32, device)
    if spared is not None:
        launch(_flag_regions, 8 * air.count, device, air.masks, air.leaf, air.parents, spared, flags)
    filling = zeros(occupancy.inside.size, wp.uint64, device)
    launch(_fill_pieces, air.count, device, air.masks, air.leaf, air.parents, flags, filling, marks, tallies)
    found = read(tallies)
    pockets = found[::3]
    if any(pockets):
        occupancy = replace(occupancy, inside=united(occupancy.inside, filling))
    return Filled(occupancy, pockets, found[1::3], found[2::3])
