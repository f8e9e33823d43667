"""Which samples are inside: masks for the leaves near the surface, and a rule for all the others.

A leaf that is not listed holds no surface, so it is all inside or all outside, as is the top of the nearest listed
leaf below it.
"""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._grid.keys import bit_of, leaf_of, neighbor_step
from warpvdb._grid.masks import box_word
from warpvdb._grid.nearby import FULL_LEAF
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read, zeros
from warpvdb._solid.binning.columns import Columns, column_key, last_up_to, leaf_or_gap
from warpvdb._solid.binning.layout import Layout, gap_mark
from warpvdb._solid.binning.leaf_ids import leaf_id_of, leaf_of_id, mesh_of_id

wp.set_module_options(FORWARD_ONLY)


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
    def meshes(self) -> int:
        return self.layout.meshes

    @property
    def device(self) -> wp.Device:
        return self.inside.device

    @property
    def count(self) -> int:
        return self.layout.count

    @cached_property
    def neighbors(self) -> wp.array:
        """(L, 27), with each missing leaf marked as all inside or all outside."""
        return self.layout.neighbors_for(self.inside)


@wp.func
def leaf_or_mark(columns: Columns, inside: wp.array[wp.uint64], mesh: int, leaf: wp.vec3i) -> int:
    """The number of the leaf at these leaf coordinates, else CLEAR_LEAF or FULL_LEAF."""
    key = column_key(mesh, leaf)
    return gap_mark(leaf_or_gap(columns, last_up_to(columns, key), key), inside)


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
def _find_leaks(
    first: int,
    leaf_ids: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    leaks: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    """A thread holds a leaf's border against one missing neighbour, and lists both if they differ."""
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
            leaks[at] = leaf_ids[leaf]
            leaks[at + 1] = leaf_id_of(mesh_of_id(leaf_ids[leaf]), leaf_of_id(leaf_ids[leaf]) + step)


@dataclass(frozen=True, eq=False)
class Leaks:
    """Leaves on both sides of places where the surface runs out of the listed leaves. With none, it is closed."""

    room: wp.array
    count: wp.array

    def leaf_ids(self) -> wp.array | None:
        """Waits for the device."""
        found = read(self.count)[0]
        return part(self.room, 0, min(found, self.room.size)) if found else None


def find_leaks(occupancy: Occupancy) -> Leaks:
    device = occupancy.device
    leaks = Leaks(empty(4 * occupancy.count, wp.int64, device), zeros(1, wp.int32, device))
    launch(
        _find_leaks,
        27 * occupancy.count,
        device,
        occupancy.leaf_ids,
        occupancy.inside,
        occupancy.neighbors,
        leaks.room,
        leaks.count,
    )
    return leaks
