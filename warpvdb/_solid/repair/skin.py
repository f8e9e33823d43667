"""A thin closed skin around the parts that the samples would lose, and only around those."""

from dataclasses import dataclass, replace

import warp as wp

from warpvdb._grid.leaves import LeafView, Leaves, find_twin, first_row
from warpvdb._grid.windows import Window, apply_windows
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head
from warpvdb._solid.binning.marks import SKINNED, Marks, mark, mesh_reasons
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.packing import pack_tables
from warpvdb._solid.binning.pairs import Pairs
from warpvdb._solid.binning.sites import find_site, site_mesh
from warpvdb._solid.distance.near import squared_distances
from warpvdb._solid.repair.thin import ThinParts, flag_of
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_RADIUS = wp.constant(0.9)  # voxels; above √3 / 2, so that even a wire's samples join face to face
_OVERLAP = 3  # voxels that a skin runs on into the solid, to be one with it


@dataclass(frozen=True, eq=False)
class Skin:
    zone: Leaves  # the samples around thin parts
    squares: wp.array  # their squared distances to the thin patches
    bare: wp.array  # the solid's masks before it got the skin


@wp.kernel
def _pick_faces(first: int, patches: PatchView, flags: wp.array[int], picked: wp.array[wp.bool]) -> None:
    f = first + wp.tid()
    picked[f] = flags[flag_of(patches, flags, f)] != 0


@wp.kernel
def _add_skin(first: int, zone: LeafView, squares: wp.array[float], inside: wp.array[wp.uint64], marks: Marks) -> None:
    i = first + wp.tid()
    row = int(first_row(zone, i >> 3, i & 7))
    left = zone.masks[i]
    word = wp.uint64(0)
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        word |= wp.where(squares[row] < _RADIUS * _RADIUS, left ^ rest, NO_BITS)
        row += 1
        left = rest
    if word != NO_BITS:
        leaf = find_site(marks.sites, zone, i >> 3)
        inside[8 * leaf + (i & 7)] = inside[8 * leaf + (i & 7)] | word
        mark(marks, leaf, SKINNED)


def grow_skin(
    triangles: Triangles, patches: PatchView, pairs: Pairs, occupancy: Occupancy, thin: ThinParts, marks: Marks
) -> tuple[Occupancy, Skin]:
    """The solid with a skin around its thin parts. Marks the leaves that change."""
    device, (cells,) = occupancy.device, pack_tables(occupancy.sites, occupancy.meshes, thin.cells)
    zone, picked = apply_windows(cells, [Window(-_OVERLAP, _OVERLAP + 1)] * 3), empty(triangles.count, wp.bool, device)
    launch(_pick_faces, triangles.count, device, patches, thin.flags, picked, grain=1 << 16)
    squares = squared_distances(triangles, pairs, pairs.reach, zone, only=picked)
    inside = head(occupancy.inside, occupancy.inside.size)
    launch(_add_skin, 8 * zone.count, device, zone.view, squares, inside, marks, grain=512)
    return replace(occupancy, inside=inside), Skin(zone, squares, occupancy.inside)


@wp.kernel
def _strip_skins(
    first: int, marks: Marks, bare: wp.array[wp.uint64], inside: wp.array[wp.uint64], stripped: wp.array[wp.uint64]
) -> None:
    i = first + wp.tid()
    stripped[i] = wp.where((mesh_reasons(marks, site_mesh(marks.sites[i >> 3])) & SKINNED) != 0, bare[i], inside[i])


def without_skin(skin: Skin, occupancy: Occupancy, marks: Marks) -> wp.array:
    """Masks: of the meshes that have a skin as they were before it, and of the others as they are now."""
    stripped = empty(occupancy.inside.size, wp.uint64, occupancy.device)
    launch(_strip_skins, stripped.size, occupancy.device, marks, skin.bare, occupancy.inside, stripped, grain=1 << 15)
    return stripped


@wp.kernel
def _unite_with_skin(
    first: int, zone: LeafView, squares: wp.array[float], leaves: LeafView, values: wp.array[float]
) -> None:
    i = first + wp.tid()
    leaf = find_twin(leaves, zone, i >> 3)
    if leaf < 0:
        return
    word = leaves.masks[8 * leaf + (i & 7)]
    row, zone_row = int(first_row(leaves, leaf, i & 7)), int(first_row(zone, i >> 3, i & 7))
    left = zone.masks[i]
    while left != NO_BITS:
        place = lowest_bit(left)
        if has_bit(word, place):
            at = row + bits_below(word, place)
            values[at] = wp.min(values[at], wp.sqrt(squares[zone_row]) - _RADIUS)
        zone_row += 1
        left &= left - ONE_BIT


def lower_to_skin(skin: Skin, leaves: Leaves, values: wp.array) -> None:
    """Turn signed distances to the bare solid into distances to the solid with its skin."""
    arguments = skin.zone.view, skin.squares, leaves.view, values
    launch(_unite_with_skin, 8 * skin.zone.count, leaves.device, *arguments, grain=512)
