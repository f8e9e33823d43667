"""Pairs of a face and a leaf that has a sample near it, with each leaf's side by side.

The triangles are walked twice: first to count each leaf's pairs, then to put them in place.
"""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._grid.masks import span
from warpvdb._grid.triangle_leaves import Shares, column_of, leaf_along, share_at, share_out, slab_of
from warpvdb._mesh.adjacency import REPEATED
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_threads
from warpvdb._solid.binning.leaf_ids import leaf_id_of
from warpvdb._solid.binning.leaf_table import LeafTable, add_item, is_full, slot_of, sort_leaves
from warpvdb._solid.binning.occupancy import Layout
from warpvdb._solid.triangles import Member, Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)

# A pair's window has 8 bits and a spare one for each axis: the leaf's planes of samples that are within reach of the
# face's box. They are empty for a face with no area. Above them are these flags:
ON_LINES = wp.constant(1 << 27)  # the face may cross a lattice line along z, at or just below the leaf's samples
IN_CELLS = wp.constant(1 << 28)  # it has area, and may touch the leaf's cells

PAIR_REACH = 2.0  # voxels, for a solid: the radius of a skin, and the sample beyond it

_SHARERS = 8
_FEW_SHARES = 2**15  # they leave most of a GPU idle, and those of large faces are long
_EACH_AXIS = wp.constant(1 | 1 << 9 | 1 << 18)
_WELDING_SLACK = wp.constant(1.0 / 256)


@wp.struct
class PairView:
    leaf_ids: wp.array[wp.int64]
    ranges: wp.array[wp.vec2i]  # where each leaf's pairs begin and end; they come in no fixed order
    entries: wp.array[wp.vec3i]  # face, window and leaf


@dataclass(frozen=True, eq=False)
class Pairs:
    """A face is listed for each leaf that has a sample within `reach` of it, along every axis."""

    layout: Layout
    view: PairView
    count: int
    reach: float

    @property
    def leaf_ids(self) -> wp.array:
        return self.layout.leaf_ids


@wp.func
def _planes(low: wp.vec3i, high: wp.vec3i) -> int:
    return span(low[0], high[0]) | (span(low[1], high[1]) << 9) | (span(low[2], high[2]) << 18)


@wp.func
def planes_through(x: int, place: int) -> int:
    """Those of a window that hold one sample."""
    return (1 << x) | (1 << (9 + (place >> 3))) | (1 << (18 + (place & 7)))


@wp.func
def has_planes(window: int, planes: int) -> bool:
    """Whether it has one of them along every axis: adding 255 then carries into each spare bit."""
    return (((window & planes) + 255 * _EACH_AXIS) & (256 * _EACH_AXIS)) == 256 * _EACH_AXIS


@wp.func
def _floor(point: wp.vec3) -> wp.vec3i:
    return wp.vec3i(int(wp.floor(point[0])), int(wp.floor(point[1])), int(wp.floor(point[2])))


@wp.func
def _overlaps(low: wp.vec3i, high: wp.vec3i) -> bool:
    """Whether a box, given from a leaf's corner, has any of its samples."""
    return wp.min(wp.min(high, wp.vec3i(7)) - wp.max(low, wp.vec3i())) >= 0


@wp.kernel
def _bin_pairs(
    first: int,
    shares: Shares,
    members: wp.array[Member],
    cap_meshes: wp.array[int],
    has_area: wp.array[wp.bool],
    twins: wp.array[int],
    sharers: int,
    table: LeafTable,
    entries: wp.array[wp.vec3i],
) -> None:
    """Some threads walk one share of a face. One kernel both counts and places, so that both passes round alike."""
    placing = is_given(entries)
    if is_full(table):
        return
    share = share_at(shares, (first + wp.tid()) // sharers)
    if 3 * share.face < twins.shape[0]:
        if twins[3 * share.face] == REPEATED:
            return
    mesh = mesh_of_face(members, share.face)
    face = shares.faces[share.face]
    measured = has_area[share.face]
    cap = share.face - (shares.faces.shape[0] - cap_meshes.shape[0])
    if cap >= 0:
        mesh = cap_meshes[cap]
    a = shares.points[face[0]]
    b = shares.points[face[1]]
    c = shares.points[face[2]]
    low = low_corner(a, b, c)
    high = high_corner(a, b, c)
    near_low = -_floor(wp.vec3(shares.reach) - low)
    near_high = _floor(high + wp.vec3(shares.reach))
    line_low = -_floor(wp.vec3(_WELDING_SLACK) - low)
    line_high = _floor(high + wp.vec3(_WELDING_SLACK)) + wp.vec3i(0, 0, 1)
    for u in range(share.slabs[0], share.slabs[1] + 1):
        slab = slab_of(share, u, shares.reach)
        for v in range(slab.columns[0] + (first + wp.tid()) % sharers, slab.columns[1] + 1, sharers):
            column = column_of(share, slab, v, shares.reach)
            for w in range(column[0], column[1] + 1):
                leaf = leaf_along(share.axes, u, v, w)
                slot = slot_of(table, leaf_id_of(mesh, leaf))
                if slot < 0:
                    return
                at = add_item(table, slot)
                if placing:
                    corner = leaf * 8
                    window = _planes(near_low - corner, near_high - corner)
                    window |= wp.where(_overlaps(_floor(low) - corner, _floor(high) - corner), IN_CELLS, 0)
                    crosses = wp.where(_overlaps(line_low - corner, line_high - corner), ON_LINES, 0)
                    entries[at[0]] = wp.vec3i(share.face, wp.where(measured, window, 0) | crosses, at[1])


def guess_leaves(triangles: Triangles) -> int:
    """For `find_pairs`, where the area has not been measured."""
    return int(sum(min(span, 2048) ** 2 for span in triangles.spans) / 8)


def find_pairs(
    triangles: Triangles, reach: float, likely: int, also: wp.array | None = None, twins: wp.array | None = None
) -> Pairs:
    """There are probably no more than `likely` leaves.

    The leaves in `also` are listed even if no face is near them. Faces that `twins` marks as repeated are left out.
    """
    device = triangles.device
    shares, count = share_out(triangles.points, triangles.faces, reach)
    sharers = subgroup_threads(device, _SHARERS) if count < _FEW_SHARES else 1

    def walk(table: LeafTable, entries: wp.array | None = None) -> None:
        launch(
            _bin_pairs,
            count * sharers,
            device,
            shares,
            triangles.members,
            triangles.cap_meshes,
            triangles.has_area,
            twins,
            sharers,
            table,
            entries,
            grain=64,
        )

    found, table = sort_leaves(device, triangles.meshes, likely, also, walk)
    entries = empty(found.items, wp.vec3i, device)
    if found.items:
        walk(table, entries)
    view = make(PairView, leaf_ids=found.layout.leaf_ids, ranges=found.ranges, entries=entries)
    return Pairs(found.layout, view, found.items, reach)


@wp.kernel
def _move_pairs(first: int, old: PairView, moved: PairView) -> None:
    """A thread gives one leaf's pairs its new number."""
    leaf = first + wp.tid()
    before = find_key(old.leaf_ids, 0, old.leaf_ids.shape[0], moved.leaf_ids[leaf])
    listed = wp.vec2i()
    if before >= 0:
        listed = old.ranges[before]
    moved.ranges[leaf] = listed
    for pair in range(listed[0], listed[1]):
        moved.entries[pair] = wp.vec3i(old.entries[pair][0], old.entries[pair][1], leaf)


def with_more_leaves(pairs: Pairs, more: wp.array) -> Pairs:
    """The same pairs, with some leaves listed that have none."""
    device = more.device
    found, _ = sort_leaves(device, pairs.layout.meshes, 0, joined(pairs.leaf_ids, more))
    view = make(
        PairView, leaf_ids=found.layout.leaf_ids, ranges=found.ranges, entries=empty(pairs.count, wp.vec3i, device)
    )
    launch(_move_pairs, found.layout.leaf_ids.shape[0], device, pairs.view, view, grain=256)
    return Pairs(found.layout, view, pairs.count, pairs.reach)
