"""The regions of the air, and which of them stay air. Every step that fills a space goes through here.

One union-find joins the samples that are clear. A region stays air if it reaches far away, or if the votes in it are
for air. The steps differ only in what they put in the air's way, and in who votes.
"""

from dataclasses import dataclass, replace

import warp as wp

from warpvdb._grid.keys import bit_of
from warpvdb._grid.masks import Mask
from warpvdb._grid.pieces import connected_pieces
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import find_root, unite
from warpvdb._solid.binning.columns import Columns, has_leaf_above
from warpvdb._solid.binning.leaf_ids import mesh_of_id
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.repair_marks import FILLED, Marks, mark
from warpvdb._solid.findings import Tallies
from warpvdb._solid.thresholds import LARGE_POCKET

wp.set_module_options(WITH_LANES)

FAR_AWAY = wp.constant(0)  # the region of the open air


@wp.struct
class Air:
    """The connected pieces of each leaf's air. Piece p is member p + 1 of the union-find, whose roots are regions."""

    leaf_ids: wp.array[wp.int64]
    starts: wp.array[int]  # each leaf's first piece
    masks: wp.array[wp.uint64]
    leaves: wp.array[int]  # each piece's leaf
    parents: wp.array[int]
    votes: wp.array[int]  # for each region: it stays air if this is positive


@dataclass(frozen=True, eq=False)
class Verdict:
    """Lists have an entry for each mesh."""

    solid: wp.array  # masks
    filled: list[int]  # how many regions
    kept: list[int]  # how many were voted air
    large: list[int]  # not zero if some region that was filled was more than a crevice

    def tallies_after(self, earlier: Tallies) -> Tallies:
        """The filled regions add to those of an earlier step."""
        before = earlier.get("voids_filled", [0] * len(self.filled))
        return {"voids_filled": [sum(each) for each in zip(before, self.filled, strict=True)], "voids_kept": self.kept}


@wp.func
def region_of(air: Air, piece: int) -> int:
    return find_root(air.parents, piece + 1)


@wp.func
def region_at(air: Air, leaf: int, ijk: wp.vec3i) -> int:
    """-1 where there is no air."""
    for piece in range(air.starts[leaf], air.starts[leaf + 1]):
        if has_bit(air.masks[8 * piece + (ijk[0] & 7)], bit_of(ijk)):
            return region_of(air, piece)
    return -1


@wp.kernel
def _bridge_gaps(first: int, columns: Columns, air: Air) -> None:
    """A thread joins the top of one leaf to what lies above it, across missing leaves.

    Looking up is enough: the air around each solid hangs together, and from its top the way up leads to the air around
    another, or far away.
    """
    place = first + wp.tid()
    above = int(FAR_AWAY)
    if has_leaf_above(columns, place):
        if columns.keys[place + 1] == columns.keys[place] + wp.int64(1):
            return
        above = region_at(air, columns.leaves[place + 1], wp.vec3i())
    below = region_at(air, columns.leaves[place], wp.vec3i(0, 0, 7))
    if below >= 0 and above >= 0:
        unite(air.parents, below, above)


def find_air(obstacles: Occupancy, barriers: wp.array | None = None) -> Air:
    """What is clear in `obstacles`, joined by the lattice edges that are not `barriers`. Nobody has voted yet."""
    device = obstacles.device
    pieces = connected_pieces(obstacles.inside, obstacles.neighbors, 6, inverted=True, barriers=barriers)
    air = make(
        Air,
        leaf_ids=obstacles.leaf_ids,
        starts=pieces.starts,
        masks=pieces.masks,
        leaves=pieces.leaf,
        parents=pieces.parents,
        votes=zeros(pieces.count + 1, wp.int32, device),
    )
    launch(_bridge_gaps, obstacles.count, device, obstacles.columns, air)
    return air


@wp.kernel
def _flag_regions(first: int, air: Air, masks: wp.array[wp.uint64], clear: bool, flags: wp.array[int]) -> None:
    """A thread takes one piece."""
    piece = first + wp.tid()
    found = wp.uint64(0)
    for x in range(8):
        word = masks[8 * air.leaves[piece] + x]
        found |= air.masks[8 * piece + x] & wp.where(clear, ~word, word)
    if found != NO_BITS:
        flags[region_of(air, piece)] = 1


def flag_regions(air: Air, masks: wp.array, flags: wp.array, *, clear: bool = False) -> None:
    """Set `flags` for the regions that have a sample which is set in `masks`, or else `clear` in them."""
    launch(_flag_regions, air.leaves.size, masks.device, air, masks, clear, flags, grain=4096)


@wp.kernel
def _judge_pieces(
    first: int,
    air: Air,
    meshes: wp.array[int],
    regions: wp.array[int],
    before: wp.array[wp.uint64],
    solid: wp.array[wp.uint64],
    open_air: wp.array[wp.uint64],
    marks: Marks,
    tallies: wp.array[int],
) -> None:
    """A thread takes the pieces of one leaf. Each mesh has three tallies, in the order of `Verdict`."""
    leaf = first + wp.tid()
    mesh = mesh_of_id(air.leaf_ids[leaf])
    filled = Mask()
    kept = Mask()
    for piece in range(air.starts[leaf], air.starts[leaf + 1]):
        region = region_of(air, piece)
        stays = region == FAR_AWAY or air.votes[region] > 0
        if not stays:
            if (is_given(meshes) and meshes[mesh] == 0) or (is_given(regions) and regions[region] == 0):
                continue
        samples = int(0)
        for x in range(8):
            word = air.masks[8 * piece + x]
            kept[x] = kept[x] | wp.where(stays, word, NO_BITS)
            filled[x] = filled[x] | wp.where(stays, NO_BITS, word)
            samples += wp.bit_count(word)
        if region == piece + 1:
            add_int32(tallies, 3 * mesh + int(stays), 1)
        if not stays and samples >= LARGE_POCKET:
            tallies[3 * mesh + 2] = 1
        if not stays and is_given(marks.reasons):
            mark(marks, leaf, FILLED)
    for x in range(8):
        if is_given(before):
            filled[x] = filled[x] | before[8 * leaf + x]
        solid[8 * leaf + x] = filled[x]
        if is_given(open_air):
            open_air[8 * leaf + x] = kept[x]


def judge_air(
    air: Air,
    obstacles: Occupancy,
    *,
    meshes: wp.array | None = None,
    regions: wp.array | None = None,
    onto: wp.array | None = None,
    open_air: wp.array | None = None,
    marks: "Marks | None" = None,
) -> Verdict:
    """Fill the regions that do not stay air, `onto` some masks, and mark the leaves that this changes.

    Where flags are given for the `meshes` or the `regions`, only those may be filled. `open_air` gets what stays air.
    """
    device = obstacles.device
    solid = empty(obstacles.inside.size, wp.uint64, device)
    tallies = zeros(3 * obstacles.meshes, wp.int32, device)
    marks = marks or make(Marks)
    launch(_judge_pieces, obstacles.count, device, air, meshes, regions, onto, solid, open_air, marks, tallies)
    found = read(tallies)
    return Verdict(solid, found[::3], found[1::3], found[2::3])


def fill_pockets(
    solid: Occupancy,
    marks: "Marks | None" = None,
    spared: wp.array | None = None,
    barriers: wp.array | None = None,
    meshes: wp.array | None = None,
) -> tuple[Occupancy, Verdict]:
    """The solid with the air that it and the `barriers` shut in, save the regions with a sample in `spared`."""
    air = find_air(solid, barriers)
    if spared is not None:
        flag_regions(air, spared, air.votes)
    verdict = judge_air(air, solid, meshes=meshes, onto=solid.inside, marks=marks)
    return replace(solid, inside=verdict.solid), verdict
