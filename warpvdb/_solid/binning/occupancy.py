"""Which samples are inside: masks for the leaves near the surface, and a rule for all the others.

A leaf that is not listed holds no surface, so it is all inside or all outside, as is the top of the nearest listed
leaf below it.
"""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._grid.keys import bit_of, first_not_below, leaf_of, neighbor_slot, neighbor_step
from warpvdb._grid.masks import box_word
from warpvdb._grid.nearby import CLEAR_LEAF, FULL_LEAF
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read, reinterpreted, zeros
from warpvdb._solid.binning.columns import Columns, column_key, has_leaf_above, same_column
from warpvdb._solid.binning.sites import site_leaf, site_mesh, site_of

wp.set_module_options(FORWARD_ONLY)


@dataclass(frozen=True, eq=False)
class Occupancy:
    sites: wp.array  # (L,) ascending
    meshes: int
    columns: Columns
    inside: wp.array  # (8 L,) masks

    @property
    def device(self) -> wp.Device:
        return self.sites.device

    @property
    def count(self) -> int:
        return self.sites.shape[0]

    @cached_property
    def neighbors(self) -> wp.array:
        """(L, 27), with each missing leaf marked as all inside or all outside."""
        table = empty((self.count, 27), wp.int32, self.device)
        launch(_find_neighbors, 9 * self.count, self.device, self.sites, self.columns, self.inside, table, grain=2048)
        return table

    @cached_property
    def listed_neighbors(self) -> wp.array:
        """The same for other masks on these leaves, which have nothing in a missing one."""
        table = empty((self.count, 27), wp.int32, self.device)
        launch(
            _clear_marks,
            table.size,
            self.device,
            reinterpreted(self.neighbors, wp.int32),
            reinterpreted(table, wp.int32),
            grain=1 << 16,
        )
        return table


@wp.func
def last_up_to(columns: Columns, key: wp.int64) -> int:
    return first_not_below(columns.keys, 0, columns.keys.shape[0], key + wp.int64(1)) - 1


@wp.func
def _leaf_or_mark(columns: Columns, inside: wp.array[wp.uint64], place: int, key: wp.int64) -> int:
    if place < 0:
        return CLEAR_LEAF
    if columns.keys[place] == key:
        return columns.leaves[place]
    if same_column(columns.keys[place], key) and has_leaf_above(columns, place):
        if has_bit(inside[8 * columns.leaves[place]], 7):
            return FULL_LEAF
    return CLEAR_LEAF


@wp.func
def leaf_or_mark(columns: Columns, inside: wp.array[wp.uint64], mesh: int, leaf: wp.vec3i) -> int:
    """The number of the leaf at these leaf coordinates, else CLEAR_LEAF or FULL_LEAF."""
    key = column_key(mesh, leaf)
    return _leaf_or_mark(columns, inside, last_up_to(columns, key), key)


@wp.func
def inside_word(columns: Columns, inside: wp.array[wp.uint64], mesh: int, leaf: wp.vec3i, x: int) -> wp.uint64:
    found = leaf_or_mark(columns, inside, mesh, leaf)
    if found < 0:
        return wp.where(found == FULL_LEAF, ~NO_BITS, NO_BITS)
    return inside[8 * found + x]


@wp.func
def is_inside(columns: Columns, inside: wp.array[wp.uint64], mesh: int, ijk: wp.vec3i) -> bool:
    return has_bit(inside_word(columns, inside, mesh, leaf_of(ijk), ijk[0] & 7), bit_of(ijk))


@wp.kernel
def _find_neighbors(
    first: int, sites: wp.array[wp.int64], columns: Columns, inside: wp.array[wp.uint64], table: wp.array2d[int]
) -> None:
    i = first + wp.tid()
    leaf = i // 9
    dx, dy = (i // 3) % 3 - 1, i % 3 - 1
    key = column_key(site_mesh(sites[leaf]), site_leaf(sites[leaf]) + wp.vec3i(dx, dy, 1))
    place = last_up_to(columns, key)
    for down in range(3):
        found = _leaf_or_mark(columns, inside, place, key - wp.int64(down))
        table[leaf, neighbor_slot(dx, dy, 1 - down)] = found
        place -= int(found >= 0)


@wp.kernel
def _clear_marks(first: int, neighbors: wp.array[int], listed: wp.array[int]) -> None:
    i = first + wp.tid()
    listed[i] = wp.max(neighbors[i], CLEAR_LEAF)


@wp.kernel
def _find_leaks(
    first: int,
    sites: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    leaks: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    i = first + wp.tid()
    leaf = i // 27
    mark = neighbors[leaf, i % 27]
    if mark >= 0:
        return
    step = neighbor_step(i % 27)
    differing = wp.uint64(0)
    for x in range(8):
        border = box_word(step * 7, step * 7 + wp.vec3i(7), x)
        differing |= border & wp.where(mark == FULL_LEAF, ~inside[8 * leaf + x], inside[8 * leaf + x])
    if differing != NO_BITS:
        at = add_int32(count, 0, 2)
        if at + 1 < leaks.shape[0]:
            leaks[at] = sites[leaf]
            leaks[at + 1] = site_of(site_mesh(sites[leaf]), site_leaf(sites[leaf]) + step)


@dataclass(frozen=True, eq=False)
class Leaks:
    """Sites on both sides of places where the surface runs out of the listed leaves. With none, it is closed."""

    room: wp.array
    count: wp.array

    def sites(self) -> wp.array | None:
        """Waits for the device."""
        found = read(self.count)[0]
        return part(self.room, 0, min(found, self.room.size)) if found else None


def find_leaks(occupancy: Occupancy) -> Leaks:
    device = occupancy.device
    leaks = Leaks(empty(4 * occupancy.count, wp.int64, device), zeros(1, wp.int32, device))
    inputs = occupancy.sites, occupancy.inside, occupancy.neighbors
    launch(_find_leaks, 27 * occupancy.count, device, *inputs, leaks.room, leaks.count)
    return leaks
