"""The leaves in which obstacles are grown: those that have any, and rings of empty ones around them."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key, neighbor_slot
from warpvdb._grid.masks import Z_FIRST, look_along_y, look_along_z
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.layout import Layout
from warpvdb._solid.binning.leaf_ids import leaf_id_of, leaf_of_id, mesh_of_id
from warpvdb._solid.binning.leaf_table import LeafTable, is_full, slot_of, sort_leaves
from warpvdb._solid.binning.occupancy import Occupancy, inside_word

wp.set_module_options(FORWARD_ONLY)

_COARSER, _SAME, _FINER = map(wp.constant, range(3))


@dataclass(frozen=True, eq=False)
class Space:
    solid: Occupancy
    barriers: wp.array  # as `CrossedEdges.once`
    obstacles: wp.array  # the solid, and the samples at both ends of each barrier


@wp.func
def barriers_ahead(barriers: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int, axis: int) -> wp.uint64:
    """The samples of word `i` whose edge to the next one along an axis is crossed."""
    leaf = i >> 3
    x = i & 7
    if axis == 0 and x < 7:
        return barriers[3 * (i + 1)]
    other = neighbors[leaf, neighbor_slot(int(axis == 0), int(axis == 1), int(axis == 2))]
    beyond = NO_BITS
    if other >= 0:
        beyond = barriers[3 * (8 * other + wp.where(axis == 0, 0, x)) + axis]
    if axis == 0:
        return beyond
    return wp.where(
        axis == 1, look_along_y(barriers[3 * i + 1], beyond, 1), look_along_z(barriers[3 * i + 2], beyond, 1)
    )


@wp.kernel
def _add_ends(
    first: int,
    inside: wp.array[wp.uint64],
    barriers: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    obstacles: wp.array[wp.uint64],
) -> None:
    """A thread adds the ends of the crossed edges to one word of the solid."""
    i = first + wp.tid()
    word = inside[i]
    for axis in range(3):
        word |= barriers[3 * i + axis] | barriers_ahead(barriers, neighbors, i, axis)
    obstacles[i] = word


def obstacles_of(solid: Occupancy, barriers: wp.array) -> Occupancy:
    masks = empty(8 * solid.count, wp.uint64, solid.device)
    launch(_add_ends, masks.size, solid.device, solid.inside, barriers, solid.layout.neighbors, masks, grain=4096)
    return Occupancy(solid.layout, masks)


@wp.kernel
def _enter_surroundings(
    first: int, leaf_ids: wp.array[wp.int64], masks: wp.array[wp.uint64], scale: int, reach: int, table: LeafTable
) -> None:
    """A thread enters the leaves within `reach` samples of one leaf's set ones, on a lattice of that scale."""
    leaf = first + wp.tid()
    if is_full(table):
        return
    low = wp.vec3i(8)
    high = wp.vec3i(-1)
    any_x = wp.uint64(0)
    for x in range(8):
        if masks[8 * leaf + x] != NO_BITS:
            low[0] = wp.min(low[0], x)
            high[0] = x
            any_x |= masks[8 * leaf + x]
    for k in range(8):
        if (any_x & (wp.uint64(0xFF) << wp.uint64(8 * k))) != NO_BITS:
            low[1] = wp.min(low[1], k)
            high[1] = k
        if (any_x & (Z_FIRST << wp.uint64(k))) != NO_BITS:
            low[2] = wp.min(low[2], k)
            high[2] = k
    mesh = mesh_of_id(leaf_ids[leaf])
    corner = leaf_of_id(leaf_ids[leaf]) * 8
    if scale == _SAME:
        slot_of(table, leaf_ids[leaf])
    if any_x == NO_BITS:
        return
    for k in range(3):
        begin = corner[k] + low[k]
        last = corner[k] + high[k]
        low[k] = (wp.where(scale == _COARSER, begin >> 1, begin * scale) - reach) >> 3
        high[k] = (wp.where(scale == _COARSER, last >> 1, (last + 1) * scale - 1) + reach) >> 3
    for x in range(low[0], high[0] + 1):
        for y in range(low[1], high[1] + 1):
            for z in range(low[2], high[2] + 1):
                slot_of(table, leaf_id_of(mesh, wp.vec3i(x, y, z)))


def _leaves_around(sources: list[tuple[Occupancy, int]], reach: int) -> Layout:
    device = sources[0][0].device
    meshes = sources[0][0].meshes

    def enter(table: LeafTable) -> None:
        for masks, scale in sources:
            launch(
                _enter_surroundings, masks.count, device, masks.leaf_ids, masks.inside, scale, reach, table, grain=256
            )

    likely = sum(masks.count * (1, 2 + reach // 4, 8)[scale] for masks, scale in sources)
    return sort_leaves(device, meshes, likely, None, enter)[0].layout


@wp.func
def _halved(word: wp.uint64) -> wp.uint64:
    """A plane of 8 × 8 samples as 4 × 4, in the lowest corner: set where any of the four is."""
    pairs = word | (word >> wp.uint64(8))
    pairs = (pairs | (pairs >> wp.uint64(1))) & wp.uint64(0x0055005500550055)
    pairs = (pairs | (pairs >> wp.uint64(1))) & wp.uint64(0x0033003300330033)
    pairs = (pairs | (pairs >> wp.uint64(2))) & wp.uint64(0x000F000F000F000F)
    pairs = (pairs | (pairs >> wp.uint64(8))) & wp.uint64(0x00000F0F00000F0F)
    return (pairs | (pairs >> wp.uint64(16))) & wp.uint64(0x0F0F0F0F)


@wp.func
def _doubled(word: wp.uint64) -> wp.uint64:
    """The lowest 4 × 4 samples of a plane as 8 × 8."""
    pairs = word & wp.uint64(0x0F0F0F0F)
    pairs = (pairs | (pairs << wp.uint64(16))) & wp.uint64(0x00000F0F00000F0F)
    pairs = (pairs | (pairs << wp.uint64(8))) & wp.uint64(0x000F000F000F000F)
    pairs = (pairs | (pairs << wp.uint64(2))) & wp.uint64(0x0033003300330033)
    pairs = (pairs | (pairs << wp.uint64(1))) & wp.uint64(0x0055005500550055)
    pairs |= pairs << wp.uint64(1)
    return pairs | (pairs << wp.uint64(8))


@wp.kernel
def _resample(
    first: int,
    columns: Columns,
    masks: wp.array[wp.uint64],
    scale: int,
    leaf_ids: wp.array[wp.int64],
    result: wp.array[wp.uint64],
) -> None:
    """A thread fetches one word from the same, a coarser or a finer lattice."""
    i = first + wp.tid()
    mesh = mesh_of_id(leaf_ids[i >> 3])
    leaf = leaf_of_id(leaf_ids[i >> 3])
    x = i & 7
    word = wp.uint64(0)
    if scale == _SAME:
        word = inside_word(columns, masks, mesh, leaf, x)
    elif scale == _FINER:
        parent = wp.vec3i(leaf[0] >> 1, leaf[1] >> 1, leaf[2] >> 1)
        coarse = inside_word(columns, masks, mesh, parent, 4 * (leaf[0] & 1) + (x >> 1))
        word = _doubled(coarse >> wp.uint64(32 * (leaf[1] & 1) + 4 * (leaf[2] & 1)))
    else:
        part = int(0)
        while part < 8:
            child = leaf * 2 + wp.vec3i(x >> 2, part >> 2, (part >> 1) & 1)
            fine = inside_word(columns, masks, mesh, child, (2 * x + (part & 1)) & 7)
            word |= _halved(fine) << wp.uint64(32 * (part >> 2) + 4 * ((part >> 1) & 1))
            part += 1
    result[i] = word


def resampled(masks: Occupancy, leaf_ids: wp.array, scale: int = _SAME) -> wp.array:
    """The masks on other leaves."""
    result = empty(8 * leaf_ids.shape[0], wp.uint64, masks.device)
    launch(_resample, result.size, masks.device, masks.columns, masks.inside, scale, leaf_ids, result, grain=1024)
    return result


def refined(coarse: Occupancy, leaf_ids: wp.array) -> wp.array:
    return resampled(coarse, leaf_ids, _FINER)


def coarsened(obstacles: Occupancy) -> Occupancy:
    """On a lattice of twice the voxel size, set wherever one of the eight samples is."""
    layout = _leaves_around([(obstacles, _COARSER)], 1)
    return Occupancy(layout, resampled(obstacles, layout.leaf_ids, _COARSER))


@wp.kernel
def _carry_over(
    first: int,
    old_leaf_ids: wp.array[wp.int64],
    old_columns: Columns,
    old_inside: wp.array[wp.uint64],
    old_barriers: wp.array[wp.uint64],
    old_obstacles: wp.array[wp.uint64],
    leaf_ids: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    barriers: wp.array[wp.uint64],
    obstacles: wp.array[wp.uint64],
) -> None:
    """A thread copies one leaf, or fills it as the gap that it lay in."""
    leaf = first + wp.tid()
    old = find_key(old_leaf_ids, 0, old_leaf_ids.shape[0], leaf_ids[leaf])
    if old < 0:
        word = inside_word(old_columns, old_inside, mesh_of_id(leaf_ids[leaf]), leaf_of_id(leaf_ids[leaf]), 0)
        for x in range(8):
            inside[8 * leaf + x] = word
            obstacles[8 * leaf + x] = word
        return
    for x in range(8):
        inside[8 * leaf + x] = old_inside[8 * old + x]
        obstacles[8 * leaf + x] = old_obstacles[8 * old + x]
        for axis in range(3):
            barriers[3 * (8 * leaf + x) + axis] = old_barriers[3 * (8 * old + x) + axis]


def space_around(
    solid: Occupancy, barriers: wp.array, obstacles: Occupancy, claimed: Occupancy | None, reach: int
) -> Space:
    """With every leaf within `reach` samples of an obstacle, or of what was `claimed` on the next coarser lattice."""
    device = solid.device
    layout = _leaves_around([(obstacles, _SAME), *([] if claimed is None else [(claimed, _FINER)])], reach)
    words = 8 * layout.count
    inside = empty(words, wp.uint64, device)
    wider_barriers = zeros(3 * words, wp.uint64, device)
    wider_obstacles = empty(words, wp.uint64, device)
    launch(
        _carry_over,
        layout.count,
        device,
        solid.leaf_ids,
        solid.columns,
        solid.inside,
        barriers,
        obstacles.inside,
        layout.leaf_ids,
        inside,
        wider_barriers,
        wider_obstacles,
        grain=1024,
    )
    return Space(Occupancy(layout, inside), wider_barriers, wider_obstacles)
