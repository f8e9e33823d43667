"""Floods along the lattice edges that no triangle crosses."""

import warp as wp

from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.masks import Mask, load_mask, look_along_y, look_along_z
from warpvdb._grid.nearby import word_aside
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.leaf_ids import mesh_of_id
from warpvdb._solid.sign.leaks.chambers import Cores, Pass
from warpvdb._solid.sign.leaks.space import Space, barriers_ahead

wp.set_module_options(FORWARD_ONLY)

_SWEEPS_ON_A_GPU = 8  # between two looks at whether the flood still moves; a look costs about as much as these


@wp.struct
class _Lattice:
    neighbors: wp.array2d[int]
    inside: wp.array[wp.uint64]
    barriers: wp.array[wp.uint64]


@wp.func
def _one_step(lattice: _Lattice, masks: wp.array[wp.uint64], i: int) -> wp.uint64:
    """The samples of word `i` that an open edge joins to one that is set."""
    neighbors = lattice.neighbors
    barriers = lattice.barriers
    word = wp.uint64(0)
    for axis in range(3):
        dx = int(axis == 0)
        dy = int(axis == 1)
        dz = int(axis == 2)
        word |= word_aside(masks, neighbors, i, -dx, -dy, -dz) & ~barriers[3 * i + axis]
        ahead = word_aside(masks, neighbors, i, dx, dy, dz)
        if ahead != NO_BITS:
            word |= ahead & ~barriers_ahead(barriers, neighbors, i, axis)
    return word


@wp.kernel
def _advance_both(
    first: int,
    lattice: _Lattice,
    leaf_ids: wp.array[wp.int64],
    radii: wp.array[int],
    step: int,
    claimed: wp.array[wp.uint64],
    outer: wp.array[wp.uint64],
    inner: wp.array[wp.uint64],
    next_outer: wp.array[wp.uint64],
    next_inner: wp.array[wp.uint64],
) -> None:
    """A thread takes one word a step on.

    What was claimed before was an obstacle, so it waits until the open air has grown back to it.
    """
    i = first + wp.tid()
    radius = radii[mesh_of_id(leaf_ids[i >> 3])]
    outer_word = wp.uint64(outer[i])
    inner_word = wp.uint64(inner[i])
    free = ~(lattice.inside[i] | claimed[i] | outer_word | inner_word)
    if free != NO_BITS and step < 2 * radius + 3:
        inner_word |= _one_step(lattice, inner, i) & free
        outer_word |= _one_step(lattice, outer, i) & free & ~inner_word
    next_outer[i] = outer_word
    next_inner[i] = inner_word | wp.where(step >= radius, claimed[i], NO_BITS)


def _lattice_of(space: Space) -> _Lattice:
    return make(_Lattice, neighbors=space.solid.layout.neighbors, inside=space.solid.inside, barriers=space.barriers)


def share_out_air(space: Space, cores: Cores, claimed: wp.array, chosen: Pass) -> tuple[wp.array, wp.array]:
    """The open air's share and the chambers', after each core has had the steps to reach the corners of its room."""
    device = space.solid.device
    words = claimed.size
    lattice = _lattice_of(space)
    leaf_ids = space.solid.leaf_ids
    radii = chosen.on_device
    outer = cores.outer
    inner = cores.inner
    next_outer = empty(words, wp.uint64, device)
    next_inner = empty(words, wp.uint64, device)
    for step in range(2 * chosen.largest + 3):
        launch(
            _advance_both,
            words,
            device,
            lattice,
            leaf_ids,
            radii,
            step,
            claimed,
            outer,
            inner,
            next_outer,
            next_inner,
            grain=4096,
        )
        outer, next_outer = next_outer, outer
        inner, next_inner = next_inner, inner
    return outer, inner


@wp.kernel
def _flood_leaves(
    first: int,
    lattice: _Lattice,
    closed: wp.array[wp.uint64],
    sweep: int,
    wet: wp.array[wp.uint64],
    due: wp.array[int],
    last_moved: wp.array[int],
) -> None:
    """Floods a leaf as far as it goes, if it is due.

    A leaf that gains samples makes its neighbours due in the next sweep. Threads may or may not see each other's gains
    within a sweep: that changes the number of sweeps, but not where the flood ends.
    """
    leaf = first + wp.tid()
    if due[leaf] < sweep:
        return
    free = Mask()
    reached = load_mask(wet, leaf)
    any_free = wp.uint64(0)
    for x in range(8):
        free[x] = ~(lattice.inside[8 * leaf + x] | closed[8 * leaf + x])
        any_free |= free[x] & ~reached[x]
    if any_free == NO_BITS:
        return
    gained = wp.uint64(0)
    x = int(0)
    while x < 8:
        word = _one_step(lattice, wet, 8 * leaf + x) & free[x] & ~reached[x]
        gained |= word
        reached[x] = reached[x] | word
        x += 1
    if gained == NO_BITS:
        return
    along_x = Mask()
    along_y = Mask()
    along_z = Mask()
    for k in range(8):
        along_x[k] = ~lattice.barriers[3 * (8 * leaf + k)]
        along_y[k] = ~lattice.barriers[3 * (8 * leaf + k) + 1]
        along_z[k] = ~lattice.barriers[3 * (8 * leaf + k) + 2]
    while gained != NO_BITS:
        gained = wp.uint64(0)
        for k in range(8):
            own = reached[k]
            after = wp.min(k + 1, 7)
            word = (reached[wp.max(k - 1, 0)] & along_x[k]) | (reached[after] & along_x[after])
            word |= (look_along_y(own, NO_BITS, -1) & along_y[k]) | look_along_y(own & along_y[k], NO_BITS, 1)
            word |= (look_along_z(own, NO_BITS, -1) & along_z[k]) | look_along_z(own & along_z[k], NO_BITS, 1)
            word &= free[k] & ~own
            gained |= word
            reached[k] = own | word
    for k in range(8):
        wet[8 * leaf + k] = reached[k]
    for way in range(-1, 2, 2):
        for axis in range(3):
            other = lattice.neighbors[
                leaf, neighbor_slot(way * int(axis == 0), way * int(axis == 1), way * int(axis == 2))
            ]
            if other >= 0:
                due[other] = sweep + 1
    last_moved[0] = sweep + 1


def flood(space: Space, wet: wp.array, closed: wp.array) -> None:
    """Spread the masks `wet`, in place, through all the air that they can reach without entering `closed`."""
    device = space.solid.device
    lattice = _lattice_of(space)
    count = space.solid.count
    due = zeros(count, wp.int32, device)
    last_moved = zeros(1, wp.int32, device)
    sweep = 0
    while not sweep or read(last_moved)[0] == sweep:  # each such sweep wets a sample, so this ends
        for _ in range(_SWEEPS_ON_A_GPU if device.is_cuda else 1):
            launch(_flood_leaves, count, device, lattice, closed, sweep, wet, due, last_moved, grain=1024)
            sweep += 1
