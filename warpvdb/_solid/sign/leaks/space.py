"""What stands in the air's way, and the rings of empty leaves in which it is grown."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key, neighbor_slot
from warpvdb._grid.masks import BYTE, Z_FIRST
from warpvdb._grid.nearby import word_beside
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.leaf_ids import leaf_id_of, leaf_of_id, mesh_of_id
from warpvdb._solid.binning.leaf_table import LeafTable, is_full, slot_of, sort_leaves
from warpvdb._solid.binning.occupancy import Layout, Occupancy, inside_word

wp.set_module_options(WITH_LANES)

COARSER, SAME, FINER = map(wp.constant, range(3))
_WIDTH = wp.constant(8)  # GPU threads that share a leaf


@wp.struct
class SpaceView:
    leaf_ids: wp.array[wp.int64]
    neighbors: wp.array2d[int]
    solid: wp.array[wp.uint64]
    barriers: wp.array2d[wp.uint64]  # as `CrossedEdges.once`
    obstacles: wp.array[wp.uint64]  # the solid, and the samples at both ends of each barrier


@dataclass(frozen=True, eq=False)
class Space:
    layout: Layout
    view: SpaceView

    @property
    def obstacles(self) -> Occupancy:
        return Occupancy(self.layout, self.view.obstacles)

    def on(self, layout: Layout) -> "Space":
        """The same on leaves that include its own."""
        device = layout.keys.device
        words = 8 * layout.count
        space = _space(layout, empty(words, wp.uint64, device), empty((3, words), wp.uint64, device))
        launch(_carry_over, layout.count, device, self.view, self.layout.columns, space.view, grain=1024)
        return space


def _space(layout: Layout, solid: wp.array, barriers: wp.array) -> Space:
    view = make(
        SpaceView,
        leaf_ids=layout.leaf_ids,
        neighbors=layout.neighbors,
        solid=solid,
        barriers=barriers,
        obstacles=empty(solid.size, wp.uint64, solid.device),
    )
    return Space(layout, view)


@wp.kernel
def _add_ends(first: int, space: SpaceView) -> None:
    """A thread adds the ends of the crossed edges to one word of the solid."""
    i = first + wp.tid()
    word = space.solid[i]
    for axis in range(3):
        word |= space.barriers[axis, i] | word_beside(space.barriers[axis], space.neighbors, i, axis, 1)
    space.obstacles[i] = word


def space_of(solid: Occupancy, barriers: wp.array) -> Space:
    space = _space(solid.layout, solid.inside, barriers)
    launch(_add_ends, solid.inside.size, solid.device, space.view)
    return space


@wp.kernel
def _carry_over(first: int, old: SpaceView, old_columns: Columns, space: SpaceView) -> None:
    """A thread copies one leaf, or fills it as the gap that it lay in."""
    leaf = first + wp.tid()
    leaf_id = space.leaf_ids[leaf]
    before = find_key(old.leaf_ids, 0, old.leaf_ids.shape[0], leaf_id)
    gap = wp.uint64(0)
    if before < 0:
        gap = inside_word(old_columns, old.solid, mesh_of_id(leaf_id), leaf_of_id(leaf_id), 0)
    for x in range(8):
        i = 8 * wp.max(before, 0) + x
        space.solid[8 * leaf + x] = wp.where(before < 0, gap, old.solid[i])
        space.obstacles[8 * leaf + x] = wp.where(before < 0, gap, old.obstacles[i])
        for axis in range(3):
            space.barriers[axis, 8 * leaf + x] = wp.where(before < 0, NO_BITS, old.barriers[axis, i])


@wp.func
def _box_of(masks: wp.array[wp.uint64], leaf: int) -> tuple[wp.vec3i, wp.vec3i]:
    """Around a leaf's set samples, from its corner. It is inverted if there are none."""
    low = wp.vec3i(8)
    high = wp.vec3i(-1)
    any_x = wp.uint64(0)
    for x in range(8):
        any_x |= masks[8 * leaf + x]
    for k in range(8):
        planes = wp.vec3ul(masks[8 * leaf + k], any_x & (BYTE << wp.uint64(8 * k)), any_x & (Z_FIRST << wp.uint64(k)))
        for axis in range(3):
            if planes[axis] != NO_BITS:
                low[axis] = wp.min(low[axis], k)
                high[axis] = k
    return low, high


@wp.func
def _is_needless(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int, away: wp.vec3i) -> bool:
    """Whether the leaf that lies so far `away` enters itself, or lies in or behind an unlisted leaf of the solid."""
    step = wp.max(wp.min(away, wp.vec3i(1)), wp.vec3i(-1))
    if neighbors[leaf, neighbor_slot(step[0], step[1], step[2])] >= 0:
        return step == away
    corner = wp.max(step, wp.vec3i()) * 7
    return has_bit(masks[8 * leaf + corner[0]], 8 * corner[1] + corner[2])


@wp.kernel
def _enter_surroundings(
    first: int,
    leaf_ids: wp.array[wp.int64],
    neighbors: wp.array2d[int],
    masks: wp.array[wp.uint64],
    scale: int,
    reach: int,
    table: LeafTable,
) -> None:
    """A subgroup enters the leaves within `reach` samples of one leaf's set ones, on a lattice of that scale."""
    width = subgroup_size(_WIDTH)
    leaf = (first + wp.tid()) // width
    lane = (first + wp.tid()) % width
    if is_full(table):
        return
    if scale == SAME and lane == 0:
        slot_of(table, leaf_ids[leaf])
    low, high = _box_of(masks, leaf)
    if high[0] < 0:
        return
    own = leaf_of_id(leaf_ids[leaf])
    for k in range(3):
        begin = 8 * own[k] + low[k]
        last = 8 * own[k] + high[k]
        low[k] = (wp.where(scale == COARSER, begin >> 1, begin * scale) - reach) >> 3
        high[k] = (wp.where(scale == COARSER, last >> 1, (last + 1) * scale - 1) + reach) >> 3
    rows = high[1] - low[1] + 1
    for column in range(lane, (high[0] - low[0] + 1) * rows, width):
        for z in range(low[2], high[2] + 1):
            other = wp.vec3i(low[0] + column // rows, low[1] + column % rows, z)
            if scale != SAME or not _is_needless(masks, neighbors, leaf, other - own):
                slot_of(table, leaf_id_of(mesh_of_id(leaf_ids[leaf]), other))


def leaves_around(sources: list[tuple[Occupancy, int]], reach: int) -> Layout:
    """The leaves within `reach` samples of what is set. Each source comes with the scale of the result to its own."""
    device = sources[0][0].device

    def enter(table: LeafTable) -> None:
        for masks, scale in sources:
            launch(
                _enter_surroundings,
                masks.count * subgroup_threads(device, _WIDTH),
                device,
                masks.leaf_ids,
                masks.neighbors,
                masks.inside,
                scale,
                reach,
                table,
                grain=256,
            )

    likely = sum(masks.count * (1, 2 + reach // 4, 8)[scale] for masks, scale in sources)
    return sort_leaves(device, sources[0][0].meshes, likely, None, enter)[0].layout
