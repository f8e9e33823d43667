"""A thin closed skin around the parts that the samples would lose, and only around those."""

from dataclasses import dataclass, replace

import warp as wp

from warpvdb._grid.grid import Grid
from warpvdb._grid.keys import find_key
from warpvdb._grid.leaves import LeafView, Leaves, first_row
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._sampling.distance import squared_distances
from warpvdb._sampling.marks import SKINNED, mark
from warpvdb._sampling.occupancy import Occupancy
from warpvdb._sampling.triangles import Pairs, Triangles

wp.set_module_options(FORWARD_ONLY)

RADIUS = wp.constant(0.9)  # voxels; above √3 / 2, so that even a wire's samples join face to face
_OVERLAP = 3  # voxels that a skin runs on into the solid, to be one with it


@dataclass(frozen=True, eq=False)
class Skin:
    zone: Leaves  # the samples around thin parts
    squares: wp.array  # their squared distances to the thin patches


@wp.kernel
def _pick_faces(
    first: int,
    has_area: wp.array[wp.bool],
    sides: wp.array[int],
    thin_patches: wp.array[int],
    picked: wp.array[wp.bool],
) -> None:
    f = first + wp.tid()
    picked[f] = has_area[f] and thin_patches[wp.where(sides[f] < 0, thin_patches.shape[0] - 2, sides[f] >> 1)] != 0


@wp.kernel
def _add_skin(
    first: int,
    zone: LeafView,
    squares: wp.array[float],
    keys: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    marks: wp.array[int],
) -> None:
    i = first + wp.tid()
    row = int(first_row(zone, i >> 3, i & 7))
    left = zone.masks[i]
    word = wp.uint64(0)
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        word |= wp.where(squares[row] < RADIUS * RADIUS, left ^ rest, NO_BITS)
        row += 1
        left = rest
    if word != NO_BITS:
        leaf = find_key(keys, 0, keys.shape[0], zone.keys[i >> 3])
        inside[8 * leaf + (i & 7)] = inside[8 * leaf + (i & 7)] | word
        mark(marks, leaf, SKINNED)


def grow_skin(
    triangles: Triangles,
    sides: wp.array,
    pairs: Pairs,
    occupancy: Occupancy,
    thin_parts: tuple[wp.array, wp.array],
    marks: wp.array,
) -> tuple[Occupancy, Skin]:
    """The solid with a skin around what `find_thin_parts` found. Marks the leaves that change."""
    device, (endangered, thin_patches) = occupancy.device, thin_parts
    zone = Grid._wrap(occupancy.leaves_of(endangered), 1.0, 0.0).pad(-_OVERLAP, _OVERLAP + 1)._leaves
    picked = empty(triangles.count, wp.bool, device)
    launch(_pick_faces, triangles.count, device, triangles.has_area, sides, thin_patches, picked, grain=1 << 16)
    squares = squared_distances(triangles, pairs, pairs.reach, zone, picked)
    inside = wp.clone(occupancy.inside)
    launch(_add_skin, 8 * zone.count, device, zone.view, squares, occupancy.keys, inside, marks, grain=512)
    return replace(occupancy, inside=inside), Skin(zone, squares)


@wp.kernel
def _unite_with_skin(
    first: int, zone: LeafView, squares: wp.array[float], leaves: LeafView, values: wp.array[float]
) -> None:
    i = first + wp.tid()
    leaf = find_key(leaves.keys, 0, leaves.keys.shape[0], zone.keys[i >> 3])
    if leaf < 0:
        return
    word = leaves.masks[8 * leaf + (i & 7)]
    row, zone_row = int(first_row(leaves, leaf, i & 7)), int(first_row(zone, i >> 3, i & 7))
    left = zone.masks[i]
    while left != NO_BITS:
        place = lowest_bit(left)
        if has_bit(word, place):
            at = row + bits_below(word, place)
            values[at] = wp.min(values[at], wp.sqrt(squares[zone_row]) - RADIUS)
        zone_row += 1
        left &= left - ONE_BIT


def lower_to_skin(skin: Skin, leaves: Leaves, values: wp.array) -> None:
    """Turn signed distances to the bare solid into distances to the solid with its skin."""
    launch(
        _unite_with_skin,
        8 * skin.zone.count,
        leaves.device,
        skin.zone.view,
        skin.squares,
        leaves.view,
        values,
        grain=512,
    )
