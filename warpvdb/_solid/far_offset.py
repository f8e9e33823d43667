"""Solids whose surface lies far from triangles: large offsets and thick shells. A tree is asked, one mesh at a time."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.leaves import Leaves
from warpvdb._grid.rows import list_voxels, voxel_in
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, reinterpreted, require_memory
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.leaf_table import sort_leaves
from warpvdb._solid.binning.occupancy import Occupancy, is_inside
from warpvdb._solid.binning.search import Search, child_at, keep, search_leaves
from warpvdb._solid.distance.signs import apply_signs
from warpvdb._solid.distance.tree_queries import distance_to
from warpvdb._solid.findings import Tallies
from warpvdb._solid.lattice import CELL_DIAGONAL, require_span
from warpvdb._solid.solid import Solid
from warpvdb._solid.triangles import Triangles, distance_tree

wp.set_module_options(FORWARD_ONLY)

_BYTES_PER_LEAF = 2000  # of the finished surface


@wp.struct
class _Level:
    """The signed distance to a solid, less `distance`. With no columns, the solid is the bare triangles."""

    tree: wp.uint64
    columns: Columns
    inside: wp.array[wp.uint64]
    distance: float


@wp.func
def _above_level(level: _Level, ijk: wp.vec3i, reach: float) -> float:
    """Right up to `reach` in size, and beyond that right in sign."""
    way = wp.where(is_inside(level.columns, level.inside, 0, ijk), -1.0, 1.0)
    farthest = way * level.distance + reach
    if farthest <= 0.0:
        return way * reach
    return way * distance_to(level.tree, ijk, farthest) - level.distance


@wp.kernel
def _keep_boxes_on_level(first: int, search: Search, level: _Level) -> None:
    """A thread keeps one box if the level may pass through it."""
    box = child_at(search, first + wp.tid())
    if box.exists:
        if wp.abs(_above_level(level, box.center, box.radius + 2.0)) < box.radius + 1.0:
            keep(search, box)


@wp.kernel
def _fill_columns(first: int, level: _Level, leaf_ids: wp.array[wp.int64], inside: wp.array[wp.uint8]) -> None:
    """A thread climbs one column of a leaf, in steps as long as the distance allows."""
    i = first + wp.tid()
    bottom = leaf_of_id(leaf_ids[i >> 6]) * 8 + wp.vec3i((i >> 3) & 7, i & 7, 0)
    bits = int(0)
    z = int(0)
    while z < 8:
        height = _above_level(level, bottom + wp.vec3i(0, 0, z), float(8 - z))
        run = wp.max(int(wp.abs(height) + 0.9), 1)  # a distance cannot change sign within its own size
        bits |= wp.where(height < 0.0, ((1 << wp.min(run, 8)) - 1) << z, 0)
        z += run
    inside[i] = wp.uint8(bits & 255)


@wp.kernel
def _measure(first: int, level: _Level, ijk: wp.array2d[int], reach: float, values: wp.array[float]) -> None:
    """A thread measures one voxel."""
    row = first + wp.tid()
    values[row] = wp.min(wp.abs(_above_level(level, voxel_in(ijk, row), reach)), reach)


@dataclass(eq=False)
class FarOffsetSolid(Solid):
    level: _Level
    tree: wp.Mesh  # the level holds only its id

    def corner_distances(self, corners: Leaves, scales: wp.array | None) -> wp.array:
        return self.distances(corners, CELL_DIAGONAL, scales)

    def distances(self, leaves: Leaves, reach: float, scales: wp.array | None) -> wp.array:
        values = empty(leaves.num_voxels, wp.float32, leaves.device)
        launch(
            _measure, values.size, leaves.device, self.level, list_voxels(leaves), min(reach, 1e9), values, grain=128
        )
        apply_signs(self.occupancy, leaves, values, squared=False, scales=scales)
        return values


def far_offset_solid(boundary: Triangles, base: Occupancy | None, distance: float, tallies: Tallies) -> FarOffsetSolid:
    """What lies within `distance` voxels of the solid `base`, or of the triangles alone; negative shrinks."""
    device = boundary.device
    span = boundary.spans[0]
    room = max(distance, 0) + 3
    require_span(span + 2 * max(distance, 0))
    tree = distance_tree(boundary.as_mesh())
    level = _Level()
    level.tree = tree.id
    level.distance = max(distance, -span - 3)
    if base is not None:
        level.columns = base.columns
        level.inside = base.inside
    near_level = search_leaves({0: (boundary.boxes[0], room)}, device, _keep_boxes_on_level, level)
    found, _ = sort_leaves(device, 1, 0, near_level)
    leaf_ids = found.layout.leaf_ids
    require_memory(_BYTES_PER_LEAF * leaf_ids.size, device, "the offset surface")
    inside = empty(8 * leaf_ids.size, wp.uint64, device)
    launch(_fill_columns, 64 * leaf_ids.size, device, level, leaf_ids, reinterpreted(inside, wp.uint8), grain=64)
    return FarOffsetSolid(Occupancy(found.layout, inside), tallies, level, tree)
