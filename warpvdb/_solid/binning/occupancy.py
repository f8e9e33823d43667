"""Which samples are inside: masks for the leaves near the surface, and a rule for all the others.

A leaf that is not listed has no corner of a surface cell. So it is all inside or all outside, as is every sample that
touches it, and as is the top of the nearest listed leaf below it.
"""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.leaves import PackedLeaves, neighbor_table, pack_tables
from warpvdb._grid.steps import CELL_CORNERS, CELLS_AROUND, stepped
from warpvdb._runtime.bits import ALL_BITS, NO_BITS, has_bit
from warpvdb._runtime.blocks import divided
from warpvdb._runtime.memory import empty, full
from warpvdb._solid.binning.columns import Columns, column_key, has_leaf_above, last_up_to, same_column

CLEAR_LEAF = wp.constant(-1)
FULL_LEAF = wp.constant(-2)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a solid's leaves lie. Many masks share one layout."""

    leaf_ids: wp.array  # (L,) ascending
    columns: Columns
    keys: wp.array  # these two are those of a batch of grids, a grid for each mesh
    starts: wp.array

    @property
    def count(self) -> int:
        return self.leaf_ids.size

    @property
    def meshes(self) -> int:
        return self.starts.size - 1

    @cached_property
    def neighbors(self) -> wp.array:
        return neighbor_table(self.keys, self.starts)

    def packed(self, masks: wp.array) -> PackedLeaves:
        return pack_tables(self.keys, masks, self.starts)[0]

    def all_set(self) -> wp.array:
        return full(8 * self.count, ALL_BITS, wp.uint64, self.keys.device)


@dataclass(frozen=True, eq=False)
class Occupancy:
    layout: Layout
    inside: wp.array  # (8 L,) masks

    @property
    def leaf_ids(self) -> wp.array:
        return self.layout.leaf_ids

    @property
    def columns(self) -> Columns:
        return self.layout.columns

    @property
    def neighbors(self) -> wp.array:
        return self.layout.neighbors

    @property
    def meshes(self) -> int:
        return self.layout.meshes

    @property
    def count(self) -> int:
        return self.layout.count

    @property
    def device(self) -> wp.Device:
        return self.inside.device

    def full_cells(self) -> wp.array:
        """Masks of the cells whose eight corners are all inside. A cell is named by its lowest corner."""
        return stepped(self.inside, self.neighbors, CELL_CORNERS, erode=True, set_beyond=True)

    def cores(self) -> wp.array:
        """Masks of the corners of those cells."""
        return stepped(self.full_cells(), self.neighbors, CELLS_AROUND, set_beyond=True, within=self.inside)

    def surface_masks(self) -> wp.array:
        """End to end: masks of the cells that have corners both inside and outside, and masks of those corners."""
        words = self.inside.size
        masks = empty(2 * words, wp.uint64, self.device)
        cells, corners = divided(masks, words, words)
        stepped(self.inside, self.neighbors, CELL_CORNERS, without=self.full_cells(), out=cells)
        stepped(cells, self.neighbors, CELLS_AROUND, out=corners)
        return masks


@wp.func
def leaf_or_mark(columns: Columns, inside: wp.array[wp.uint64], mesh: int, leaf: wp.vec3i) -> int:
    """The number of the leaf at these leaf coordinates, else CLEAR_LEAF or FULL_LEAF."""
    key = column_key(mesh, leaf)
    place = last_up_to(columns, key)
    if place < 0:
        return CLEAR_LEAF
    if columns.keys[place] == key:
        return columns.leaves[place]
    if same_column(columns.keys[place], key) and has_leaf_above(columns, place):
        return wp.where(has_bit(inside[8 * columns.leaves[place]], 7), FULL_LEAF, CLEAR_LEAF)
    return CLEAR_LEAF


@wp.func
def inside_word(columns: Columns, inside: wp.array[wp.uint64], mesh: int, leaf: wp.vec3i, x: int) -> wp.uint64:
    found = leaf_or_mark(columns, inside, mesh, leaf)
    if found < 0:
        return wp.where(found == FULL_LEAF, ALL_BITS, NO_BITS)
    return inside[8 * found + x]


@wp.func
def is_inside(columns: Columns, inside: wp.array[wp.uint64], mesh: int, ijk: wp.vec3i) -> bool:
    return has_bit(inside_word(columns, inside, mesh, leaf_of(ijk), ijk[0] & 7), bit_of(ijk))
