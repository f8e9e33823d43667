"""Where a solid's leaves lie, and which are next to which. Many masks share one layout."""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.nearby import CLEAR_LEAF, FULL_LEAF
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._solid.binning.columns import Columns, column_key, last_up_to, leaf_or_gap
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id

wp.set_module_options(FORWARD_ONLY)


@dataclass(eq=False)
class Layout:
    leaf_ids: wp.array  # (L,) ascending
    columns: Columns
    meshes: int
    _found: wp.array | None = None  # (L, 27) results of `leaf_or_gap`: the costly part of a neighbour table

    @property
    def count(self) -> int:
        return self.leaf_ids.shape[0]

    def neighbors_for(self, inside: wp.array | None) -> wp.array:
        """(L, 27), with each missing leaf marked as all inside or all outside. Without masks, all are outside."""
        device = self.leaf_ids.device
        table = empty((self.count, 27), wp.int32, device)
        if self._found is None:
            self._found = empty((self.count, 27), wp.int32, device)
            launch(
                _search_around,
                9 * self.count,
                device,
                self.leaf_ids,
                self.columns,
                inside,
                self._found,
                table,
                grain=2048,
            )
        else:
            launch(_mark_gaps, 3 * self.count, device, self._found, inside, table)
        return table

    @cached_property
    def neighbors(self) -> wp.array:
        """For masks that have nothing in a missing leaf."""
        return self.neighbors_for(None)


@wp.func
def gap_mark(found: int, inside: wp.array[wp.uint64]) -> int:
    """A result of `leaf_or_gap` as a leaf, CLEAR_LEAF or FULL_LEAF. A gap is like the top of the leaf below it."""
    if found >= CLEAR_LEAF:
        return found
    if not is_given(inside):
        return CLEAR_LEAF
    return wp.where(has_bit(inside[8 * (-2 - found)], 7), FULL_LEAF, CLEAR_LEAF)


@wp.kernel
def _search_around(
    first: int,
    leaf_ids: wp.array[wp.int64],
    columns: Columns,
    inside: wp.array[wp.uint64],
    surroundings: wp.array2d[int],
    table: wp.array2d[int],
) -> None:
    """A thread finds three of a leaf's neighbours, one above the other."""
    i = first + wp.tid()
    leaf = i // 9
    dx = (i // 3) % 3 - 1
    dy = i % 3 - 1
    key = column_key(mesh_of_id(leaf_ids[leaf]), leaf_of_id(leaf_ids[leaf]) + wp.vec3i(dx, dy, 1))
    place = last_up_to(columns, key)
    for down in range(3):
        found = leaf_or_gap(columns, place, key - wp.int64(down))
        surroundings[leaf, neighbor_slot(dx, dy, 1 - down)] = found
        table[leaf, neighbor_slot(dx, dy, 1 - down)] = gap_mark(found, inside)
        place -= int(found >= 0)


@wp.kernel
def _mark_gaps(first: int, surroundings: wp.array2d[int], inside: wp.array[wp.uint64], table: wp.array2d[int]) -> None:
    """A thread marks nine of a leaf's neighbours."""
    i = first + wp.tid()
    for k in range(9):
        table[i // 3, 3 * k + i % 3] = gap_mark(surroundings[i // 3, 3 * k + i % 3], inside)
