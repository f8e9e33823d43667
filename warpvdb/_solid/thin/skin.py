"""Thickening what the samples would lose, by no more than it lacks.

A sheet gets 0.9 voxel on each side. A plate gets less the thicker it is, and nothing from 1.5 voxels on. The radius is
a smooth field that fades out beside the thin parts, so there is no ledge where a skin starts.
"""

from dataclasses import dataclass, replace

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.leaves import LeafView, Leaves, PackedLeaves, find_twin, first_row, neighbor_table
from warpvdb._grid.masks import BYTE, Z_FIRST, Z_LAST
from warpvdb._grid.steps import CELLS_AROUND, CORNERS, stepped, united
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit, lowest_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, reinterpreted, zeros
from warpvdb._solid.binning.leaf_ids import find_leaf_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs
from warpvdb._solid.binning.repair_marks import SKINNED, Marks, mark
from warpvdb._solid.distance.leaf_distances import squared_distances
from warpvdb._solid.thresholds import DEEP_ENOUGH, SKIN_RADIUS
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

# Depths and radii are bytes, 512 for each leaf, in steps of a voxel. No radius has its top bit set.
STEPS = wp.constant(60.0)
_RADIUS = wp.constant(round(SKIN_RADIUS * STEPS))
_DEEP_ENOUGH = wp.constant(round(DEEP_ENOUGH * STEPS))
_FAR_OUTSIDE = wp.constant(-120)
_FADE = 18  # from one sample to the next


@dataclass(frozen=True, eq=False)
class Skin:
    zone: PackedLeaves  # the samples around thin parts
    radii: wp.array  # for all the samples of those leaves
    places: wp.array  # of those leaves among the solid's
    bare: wp.array  # the solid's masks before it got the skin


@wp.kernel
def _store_depths(
    first: int,
    zone: LeafView,
    squares: wp.array[float],
    leaf_ids: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    places: wp.array[int],
    depths: wp.array[wp.int8],
) -> None:
    """A thread writes the depths of one word's samples as bytes."""
    i = first + wp.tid()
    leaf_id = find_leaf_id(leaf_ids, zone, i >> 3)
    places[i >> 3] = leaf_id
    for place in range(64):
        depths[64 * i + place] = wp.int8(_FAR_OUTSIDE)
    row = int(first_row(zone, i >> 3, i & 7))
    left = wp.uint64(zone.masks[i])
    inner = inside[8 * leaf_id + (i & 7)]
    while left != NO_BITS:
        place = lowest_bit(left)
        size = int(wp.sqrt(squares[row]) * STEPS + 0.5)
        depths[64 * i + place] = wp.int8(wp.where(has_bit(inner, place), wp.max(size, 1), -size))
        row += 1
        left &= left - ONE_BIT


@wp.func
def _depth_at(depths: wp.array[wp.int8], neighbors: wp.array2d[int], leaf: int, x: int, y: int, z: int) -> int:
    other = int(leaf)
    if ((x | y | z) & ~7) != 0:
        other = neighbors[leaf, neighbor_slot(x >> 3, y >> 3, z >> 3)]
        if other < 0:
            return _FAR_OUTSIDE
    return int(depths[512 * other + 64 * (x & 7) + 8 * (y & 7) + (z & 7)])


@wp.func
def _summit(before: int, depth: int, after: int) -> int:
    """Across a plate, depth rises and falls at one slope, so three samples tell half its thickness exactly.

    A sample outside speaks only if the summit lies beside it: else the rise may lead to another part.
    """
    return wp.where(depth > 0 or depth >= wp.max(before, after), depth + (wp.abs(after - before) >> 1), 0)


@wp.kernel
def _measure_summits(
    first: int,
    depths: wp.array[wp.int8],
    neighbors: wp.array2d[int],
    places: wp.array[int],
    thin_cells: wp.array[wp.uint64],
    summits: wp.array[wp.uint8],
) -> None:
    """A thread finds, for the thin cells of one column, the greatest depth on the lines through their corners."""
    column = first + wp.tid()
    i = column >> 3
    leaf = column >> 6
    x = (column >> 3) & 7
    left = thin_cells[8 * places[leaf] + x] & (BYTE << wp.uint64(8 * (column & 7)))
    while left != NO_BITS:
        place = lowest_bit(left)
        left &= left - ONE_BIT
        deepest = int(0)
        corner = int(0)
        while corner < 8:
            u = x + (corner >> 2)
            v = (place >> 3) + ((corner >> 1) & 1)
            w = (place & 7) + (corner & 1)
            depth = _depth_at(depths, neighbors, leaf, u, v, w)
            if 2 * depth > -int(STEPS):  # from farther out, the summit cannot be inside
                for axis in range(3):
                    du = int(axis == 0)
                    dv = int(axis == 1)
                    dw = int(axis == 2)
                    before = _depth_at(depths, neighbors, leaf, u - du, v - dv, w - dw)
                    after = _depth_at(depths, neighbors, leaf, u + du, v + dv, w + dw)
                    deepest = wp.max(deepest, _summit(before, depth, after))
            corner += 1
        summits[64 * i + place] = wp.uint8(wp.min(deepest, _DEEP_ENOUGH))


@wp.kernel
def _choose_radii(
    first: int,
    summits: wp.array[wp.uint8],
    places: wp.array[int],
    thin_cells: wp.array[wp.uint64],
    radii: wp.array[wp.uint8],
) -> None:
    """A thread gives each thin cell of one word the radius that it lacks."""
    i = first + wp.tid()
    left = thin_cells[8 * places[i >> 3] + (i & 7)]
    while left != NO_BITS:
        cell = 64 * i + lowest_bit(left)
        radii[cell] = wp.uint8((_DEEP_ENOUGH - int(summits[cell])) * _RADIUS // _DEEP_ENOUGH)
        left &= left - ONE_BIT


@wp.func
def _excess(one: wp.uint64, other: wp.uint64) -> wp.uint64:
    """Byte by byte, how much `one` is above `other`, or zero. A byte's top bit takes the borrow."""
    difference = (one | Z_LAST) - other
    kept = difference & Z_LAST
    return difference & (kept - (kept >> wp.uint64(7)))


@wp.func
def _larger(one: wp.uint64, other: wp.uint64) -> wp.uint64:
    return other + _excess(one, other)


@wp.func
def _column(radii: wp.array[wp.uint64], leaf: int, column: int) -> wp.uint64:
    if leaf < 0:
        return NO_BITS
    return at(radii, 64 * leaf + column)


@wp.kernel
def _spread_bytes(
    first: int,
    radii: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    high: int,
    fade: int,
    spread: wp.array[wp.uint64],
) -> None:
    """A thread takes one plane of a leaf.

    Each byte rises to the largest from -1 to `high` steps away, less `fade`. A word is a column of eight.
    """
    i = first + wp.tid()
    leaf = i >> 3
    before = wp.uint64(0)
    here = wp.uint64(0)
    for y in range(-1, 8 + high):
        level = wp.uint64(0)
        below = wp.uint64(0)
        above = wp.uint64(0)
        for x in range((i & 7) - 1, (i & 7) + high + 1):
            slot = neighbor_slot(x >> 3, y >> 3, 0)
            column = 8 * (x & 7) + (y & 7)
            level = _larger(level, _column(radii, neighbors[leaf, slot], column))
            below = wp.max(below, _column(radii, neighbors[leaf, slot - 1], column) >> wp.uint64(56))
            above = wp.max(above, _column(radii, neighbors[leaf, slot + 1], column) << wp.uint64(56))
        after = _larger(level, (level << wp.uint64(8)) | below)
        if high > 0:
            after = _larger(after, (level >> wp.uint64(8)) | above)
        if y >= high:
            largest = _larger(after, wp.where(high > 0, _larger(before, here), here))
            spread[8 * i + y - high] = _larger(radii[8 * i + y - high], _excess(largest, Z_FIRST * wp.uint64(fade)))
        before = here
        here = after


@wp.kernel
def _add_skin(
    first: int,
    zone: LeafView,
    squares: wp.array[float],
    radii: wp.array[wp.uint8],
    places: wp.array[int],
    inside: wp.array[wp.uint64],
    marks: Marks,
) -> None:
    """A thread sets the samples of one word that are within their radius of a face."""
    i = first + wp.tid()
    row = int(first_row(zone, i >> 3, i & 7))
    left = wp.uint64(zone.masks[i])
    word = wp.uint64(0)
    largest = float(0.0)
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        radius = float(radii[64 * i + lowest_bit(left)]) / STEPS
        word |= wp.where(squares[row] < radius * radius, left ^ rest, NO_BITS)
        largest = wp.max(largest, radius)
        row += 1
        left = rest
    leaf = places[i >> 3]
    inside[8 * leaf + (i & 7)] = inside[8 * leaf + (i & 7)] | word
    if largest > 0.0:
        mark(marks, leaf, SKINNED)


def _zone_around(thin_cells: wp.array, solid: Occupancy) -> PackedLeaves:
    """The samples beside thin cells and, for two more steps over which the skin fades, those just outside."""
    neighbors = solid.neighbors
    near = stepped(stepped(thin_cells, neighbors, CELLS_AROUND), neighbors, CORNERS)
    just_outside = stepped(solid.inside, neighbors, CORNERS, without=solid.inside)
    fading = stepped(stepped(near, neighbors, CORNERS), neighbors, CORNERS, within=just_outside)
    return solid.layout.packed(united(near, fading))


def grow_skin(
    triangles: Triangles, pairs: Pairs, occupancy: Occupancy, thin_cells: wp.array, marks: Marks
) -> tuple[Occupancy, Skin]:
    """The solid with a skin around its thin cells. Marks the leaves that change."""
    device = occupancy.device
    zone = _zone_around(thin_cells, occupancy)
    if 512 * zone.count > MAX_ROWS:
        raise LimitError(
            f"thin parts lie in {zone.count:,} leaves and the limit is {MAX_ROWS // 512:,}; use larger voxels"
        )
    words = 8 * zone.count
    neighbors = neighbor_table(zone.keys, zone.starts)
    squares = squared_distances(triangles, pairs, pairs.reach, zone)
    places = empty(zone.count, wp.int32, device)
    radii = zeros(8 * words, wp.uint64, device)
    spare = empty(8 * words, wp.uint64, device)
    depths = reinterpreted(spare, wp.int8)
    launch(
        _store_depths,
        words,
        device,
        zone.view,
        squares,
        occupancy.leaf_ids,
        occupancy.inside,
        places,
        depths,
        grain=512,
    )
    summits = reinterpreted(radii, wp.uint8)
    launch(_measure_summits, 8 * words, device, depths, neighbors, places, thin_cells, summits, grain=1024)
    # A cell that only grazes its part finds too little depth, so each takes the most that is found beside it.
    launch(_spread_bytes, words, device, radii, neighbors, 1, 0, spare, grain=512)
    launch(_choose_radii, words, device, reinterpreted(spare, wp.uint8), places, thin_cells, summits, grain=1024)
    # A cell's radius holds at its corners and the samples beside them, which fix the skin's vertices. Then it fades.
    for high, fade in ((0, 0), (1, 0), (1, _FADE), (1, _FADE)):
        launch(_spread_bytes, words, device, radii, neighbors, high, fade, spare, grain=512)
        radii, spare = spare, radii
    inside = head(occupancy.inside, occupancy.inside.size)
    radii = reinterpreted(radii, wp.uint8)
    launch(_add_skin, words, device, zone.view, squares, radii, places, inside, marks, grain=512)
    return replace(occupancy, inside=inside), Skin(zone, radii, places, occupancy.inside)


@wp.kernel
def _strip_skins(
    first: int, marks: Marks, bare: wp.array[wp.uint64], inside: wp.array[wp.uint64], stripped: wp.array[wp.uint64]
) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    stripped[i] = wp.where((marks.by_mesh[mesh_of_id(marks.leaf_ids[i >> 3])] & SKINNED) != 0, bare[i], inside[i])


def without_skin(skin: Skin, occupancy: Occupancy, marks: Marks) -> wp.array:
    """Masks: of the meshes that have a skin as they were before it, and of the others as they are now."""
    stripped = empty(occupancy.inside.size, wp.uint64, occupancy.device)
    launch(_strip_skins, stripped.size, occupancy.device, marks, skin.bare, occupancy.inside, stripped, grain=1 << 15)
    return stripped


@wp.kernel
def _subtract_radii(
    first: int, zone: LeafView, radii: wp.array[wp.uint8], leaves: LeafView, values: wp.array[float]
) -> None:
    """A thread lowers the values of one word."""
    i = first + wp.tid()
    leaf = find_twin(leaves, zone, i >> 3)
    if leaf < 0:
        return
    row = int(first_row(leaves, leaf, i & 7))
    left = wp.uint64(leaves.masks[8 * leaf + (i & 7)])
    while left != NO_BITS:
        values[row] -= float(radii[64 * i + lowest_bit(left)]) / STEPS
        row += 1
        left &= left - ONE_BIT


def lower_to_skin(skin: Skin, leaves: Leaves, values: wp.array) -> None:
    """Turn signed distances to the bare solid into distances to the solid with its skin."""
    launch(
        _subtract_radii, 8 * skin.zone.count, leaves.device, skin.zone.view, skin.radii, leaves.view, values, grain=512
    )
