"""Pairs of a face and a leaf that has a sample near it, leaf after leaf.

The triangles are walked twice: first to count each leaf's pairs in a hash table, then to put them in place.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import warp as wp

from warpvdb._grid.keys import first_not_below
from warpvdb._grid.masks import span
from warpvdb._grid.triangle_leaves import Shares, column_of, leaf_along, share_at, share_out, slab_of
from warpvdb._runtime.atomics import add_int32, claim_int64
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, require_memory, zeros
from warpvdb._runtime.ordering import first_slot, prefix_sums, run_of, sort_buffers, sort_pairs, table_size
from warpvdb._runtime.structs import make
from warpvdb._sampling.sites import site_bits, site_of
from warpvdb._sampling.triangles import Member, Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)

# A pair's window has 8 bits and a spare one for each axis: the leaf's planes of samples that are within reach of the
# face's box. They are empty for a face with no area. Above them are these flags:
ON_LINES = wp.constant(1 << 27)  # the face may cross a lattice line along z, at or just below the leaf's samples
IN_CELLS = wp.constant(1 << 28)  # it has area, and may touch the leaf's cells

_EACH_AXIS = wp.constant(1 | 1 << 9 | 1 << 18)
_WELDING_SLACK = wp.constant(1.0 / 256)
_LONGEST_PROBE = wp.constant(512)
_GROWTH = 4  # how much larger the next table is when a guess was too small
_BYTES_PER_SITE = 200


@wp.struct
class PairView:
    sites: wp.array[wp.int64]
    starts: wp.array[wp.int64]  # each site's first pair
    entries: wp.array[wp.vec2i]  # face and window, in no fixed order within a site


@wp.struct
class _Bins:
    table: wp.array[wp.int64]  # sites, by hash
    counts: wp.array[int]  # of each slot's pairs, then where its next one goes. Two more: sites, and whether it is full
    sites: wp.array[wp.int64]  # those found and their slots, with room to sort them
    slots: wp.array[int]


@dataclass(frozen=True, eq=False)
class Pairs:
    """A face is listed for each leaf that has a sample within `reach` of it, along every axis."""

    sites: wp.array  # (L,) ascending
    starts: wp.array
    entries: wp.array
    reach: float

    @property
    def count(self) -> int:
        return self.entries.shape[0]

    @cached_property
    def view(self) -> PairView:
        return make(PairView, sites=self.sites, starts=self.starts, entries=self.entries)

    def on(self, sites: wp.array) -> "Pairs":
        """The same pairs, on more sites."""
        starts = empty(sites.shape[0] + 1, wp.int64, sites.device)
        launch(_move_starts, starts.size, sites.device, self.view, sites, starts)
        return replace(self, sites=sites, starts=starts)


@wp.func
def leaf_of_pair(pairs: PairView, pair: int) -> int:
    return run_of(pairs.starts, wp.int64(pair))


@wp.func
def _slot_of(bins: _Bins, site: wp.int64) -> int:
    """Enters the site if it is new. -1 if there is no room."""
    size = bins.table.shape[0]
    slot = first_slot(wp.uint64(site), size)
    for _probe in range(_LONGEST_PROBE):
        held = bins.table[slot]
        if held == wp.int64(-1):
            held = claim_int64(bins.table, slot, site)
        if held == site:
            return slot
        if held == wp.int64(-1):
            place = add_int32(bins.counts, size, 1)
            if 2 * place >= bins.sites.shape[0]:
                break
            bins.sites[place] = site
            bins.slots[place] = slot
            return slot
        slot = (slot + 1) & (size - 1)
    bins.counts[size + 1] = 1
    return -1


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
    has_area: wp.array[wp.bool],
    bins: _Bins,
    entries: wp.array[wp.vec2i],
) -> None:
    """Without `entries`, this only counts: one kernel, so that both passes round alike."""
    if bins.counts[bins.table.shape[0] + 1] != 0:
        return
    share = share_at(shares, first + wp.tid())
    mesh, face, measured = mesh_of_face(members, share.face), shares.faces[share.face], has_area[share.face]
    a, b, c = shares.points[face[0]], shares.points[face[1]], shares.points[face[2]]
    low, high = low_corner(a, b, c), high_corner(a, b, c)
    near_low, near_high = -_floor(wp.vec3(shares.reach) - low), _floor(high + wp.vec3(shares.reach))
    line_low = -_floor(wp.vec3(_WELDING_SLACK) - low)
    line_high = _floor(high + wp.vec3(_WELDING_SLACK)) + wp.vec3i(0, 0, 1)
    for u in range(share.slabs[0], share.slabs[1] + 1):
        slab = slab_of(share, u, shares.reach)
        for v in range(slab.columns[0], slab.columns[1] + 1):
            column = column_of(share, slab, v, shares.reach)
            for w in range(column[0], column[1] + 1):
                leaf = leaf_along(share.axes, u, v, w)
                slot = _slot_of(bins, site_of(mesh, leaf))
                if slot < 0:
                    return
                at = add_int32(bins.counts, slot, 1)
                if entries.shape[0] > 0:
                    corner = leaf * 8
                    window = _planes(near_low - corner, near_high - corner)
                    window |= wp.where(_overlaps(_floor(low) - corner, _floor(high) - corner), IN_CELLS, 0)
                    crosses = wp.where(_overlaps(line_low - corner, line_high - corner), ON_LINES, 0)
                    entries[at] = wp.vec2i(share.face, wp.where(measured, window, 0) | crosses)


@wp.kernel
def _enter_sites(first: int, sites: wp.array[wp.int64], bins: _Bins) -> None:
    if bins.counts[bins.table.shape[0] + 1] == 0:
        _slot_of(bins, sites[first + wp.tid()])


@wp.kernel
def _take_sorted(first: int, bins: _Bins, sites: wp.array[wp.int64], starts: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    sites[leaf] = bins.sites[leaf]
    starts[leaf] = wp.int64(bins.counts[bins.slots[leaf]])


@wp.kernel
def _rewind(first: int, bins: _Bins, starts: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    bins.counts[bins.slots[leaf]] = int(starts[leaf])


@wp.kernel
def _move_starts(first: int, pairs: PairView, sites: wp.array[wp.int64], starts: wp.array[wp.int64]) -> None:
    leaf = first + wp.tid()
    place = pairs.sites.shape[0]
    if leaf < sites.shape[0]:
        place = first_not_below(pairs.sites, 0, place, sites[leaf])
    starts[leaf] = pairs.starts[place]


def find_pairs(triangles: Triangles, reach: float, likely: int, also: wp.array | None = None) -> Pairs:
    """There are probably no more than `likely` leaves: a low guess only costs another run.

    The sites in `also` are listed even if no face is near them.
    """
    device, (shares, count) = triangles.device, share_out(triangles.points, triangles.faces, reach)
    inputs = shares, triangles.members, triangles.has_area
    capacity = likely + 1024 + (0 if also is None else also.shape[0])
    while True:
        require_memory(_BYTES_PER_SITE * capacity // _GROWTH, device, "listing the leaves that the triangles touch")
        size, (found, slots) = table_size(capacity), sort_buffers(capacity, device)
        counts = zeros(size + 2, wp.int32, device)
        bins = make(_Bins, table=full(size, -1, wp.int64, device), counts=counts, sites=found, slots=slots)
        launch(_bin_pairs, count, device, *inputs, bins, None, grain=64)
        if also is not None:
            launch(_enter_sites, also.shape[0], device, also, bins)
        leaves, overflowed = read(counts, size, 2)
        if not overflowed:
            break
        capacity *= _GROWTH
    sort_pairs(found, slots, leaves, site_bits(triangles.meshes))
    sites, starts = empty(leaves, wp.int64, device), empty(leaves + 1, wp.int64, device)
    launch(_take_sorted, leaves, device, bins, sites, starts)
    prefix_sums(starts, leaves + 1)
    launch(_rewind, leaves, device, bins, starts)
    entries = empty(read(starts, leaves, 1)[0], wp.vec2i, device)
    launch(_bin_pairs, count if entries.size else 0, device, *inputs, bins, entries, grain=64)
    return Pairs(sites, starts, entries, reach)
