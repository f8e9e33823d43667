"""Chambers: spaces that a ball cannot enter from outside, although a larger ball would fit in them.

The second condition tells a chamber from a crevice, which only gets narrower, and from the ripples that sampling
leaves in a slot of even width.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.keys import bit_of, neighbor_slot
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload_int32, zeros
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import flatten
from warpvdb._solid.binning.columns import Columns, column_key, last_up_to, same_column
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.morphology import grown_by_corners, grown_by_faces
from warpvdb._solid.sign.leaks.space import Space
from warpvdb._solid.sign.voids import FAR_AWAY, regions_of_air
from warpvdb._solid.thresholds import CAGE_ODDS

wp.set_module_options(FORWARD_ONLY)

_SMALL_RADIUS = wp.constant(2)
_RAYS_FROM_A_PIECE = wp.constant(2)


@dataclass(frozen=True, eq=False)
class Cores:
    outer: wp.array  # masks
    inner: wp.array
    counts: list[int]  # of chambers, for each mesh


@wp.struct
class _Air:
    """The pieces of air that are left between the grown obstacles."""

    starts: wp.array[int]
    masks: wp.array[wp.uint64]
    leaves: wp.array[int]
    roots: wp.array[int]  # piece p is entry p + 1, here and in the two below
    deep: wp.array[int]
    openness: wp.array[int]  # a chamber stays empty if this is positive


@dataclass(frozen=True, eq=False)
class Pass:
    """Seals the leaks that are up to twice `radii` samples wide, on a lattice that is 2**level times as coarse."""

    level: int
    radii: np.ndarray  # for each mesh; 0 seals none
    spare_cages: bool
    device: wp.Device

    @cached_property
    def on_device(self) -> wp.array:
        return upload_int32(self.radii, self.device)

    @cached_property
    def largest(self) -> int:
        return int(self.radii.max())

    @property
    def margin(self) -> int:
        return 1 + (self.largest > _SMALL_RADIUS)


@wp.func
def _margin(radius: int) -> int:
    """How many samples larger than its openings a chamber must be, in radius."""
    return 1 + int(radius > _SMALL_RADIUS)


@wp.kernel
def _grow_obstacles(
    first: int,
    masks: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    leaf_ids: wp.array[wp.int64],
    radii: wp.array[int],
    step: int,
    past_radius: bool,
    grown: wp.array[wp.uint64],
) -> None:
    """A thread grows one word.

    One step in three goes to all 26 neighbours, so that the sum of the steps is within a tenth of a ball.
    """
    i = first + wp.tid()
    radius = radii[mesh_of_id(leaf_ids[i >> 3])]
    if step >= wp.where(past_radius, _margin(radius), radius):
        grown[i] = masks[i]
    elif (wp.where(past_radius, radius, 0) + step) % 3 == 1:
        grown[i] = grown_by_corners(masks, neighbors, i)
    else:
        grown[i] = grown_by_faces(masks, neighbors, i)


def _grown(space: Space, masks: wp.array, chosen: Pass, *, past_radius: bool) -> wp.array:
    """By the pass's radius, or from there by its margin."""
    layout = space.solid.layout
    device = masks.device
    steps = chosen.margin if past_radius else chosen.largest
    buffers = [empty(masks.size, wp.uint64, device) for _ in range(min(steps, 2))]
    for step in range(steps):
        launch(
            _grow_obstacles,
            masks.size,
            device,
            masks,
            layout.neighbors,
            layout.leaf_ids,
            chosen.on_device,
            step,
            past_radius,
            buffers[step & 1],
            grain=4096,
        )
        masks = buffers[step & 1]
    return masks


@wp.func
def _root_at(air: _Air, leaf: int, ijk: wp.vec3i) -> int:
    """-1 where there is no air."""
    for piece in range(air.starts[leaf], air.starts[leaf + 1]):
        if has_bit(air.masks[8 * piece + (ijk[0] & 7)], bit_of(ijk)):
            return air.roots[piece + 1]
    return -1


@wp.kernel
def _flag_deep(first: int, air: _Air, shallows: wp.array[wp.uint64]) -> None:
    """A thread flags one piece's region if the piece reaches past the shallows."""
    piece = first + wp.tid()
    if air.roots[piece + 1] != FAR_AWAY:
        for x in range(8):
            if (air.masks[8 * piece + x] & ~shallows[8 * air.leaves[piece] + x]) != NO_BITS:
                air.deep[air.roots[piece + 1]] = 1


@wp.kernel
def _look_out(
    first: int,
    air: _Air,
    leaf_ids: wp.array[wp.int64],
    neighbors: wp.array2d[int],
    inside: wp.array[wp.uint64],
    barriers: wp.array[wp.uint64],
    radii: wp.array[int],
) -> None:
    """A thread walks one ray along lattice edges from a chamber's core, to a wall or to the open air's core."""
    i = first + wp.tid()
    piece = i // _RAYS_FROM_A_PIECE
    root = air.roots[piece + 1]
    leaf = int(air.leaves[piece])
    if air.deep[root] == 0:
        return
    corner = leaf_of_id(leaf_ids[leaf])
    state = wp.rand_init(corner[0] + 1024 * (corner[1] + 1024 * corner[2]), i % _RAYS_FROM_A_PIECE)
    x = wp.randi(state, 0, 8)
    while air.masks[8 * piece + x] == NO_BITS:
        x = (x + 1) & 7
    word = air.masks[8 * piece + x]
    for _skip in range(wp.randi(state, 0, wp.bit_count(word))):
        word &= word - ONE_BIT
    at = wp.vec3i(x, lowest_bit(word) >> 3, lowest_bit(word) & 7)
    direction = wp.sample_unit_sphere_surface(state)
    pace = wp.cw_div(wp.vec3(1.0), wp.abs(direction) + wp.vec3(1.0e-6))
    due = pace * 0.5
    for _step in range(8 * radii[mesh_of_id(leaf_ids[leaf])] + 16):
        axis = int(wp.argmin(due))
        due[axis] += pace[axis]
        behind = wp.vec3i(at)
        behind_leaf = int(leaf)
        at[axis] += wp.where(direction[axis] > 0.0, 1, -1)
        leaf = neighbors[leaf, neighbor_slot(at[0] >> 3, at[1] >> 3, at[2] >> 3)]
        if leaf < 0:
            return
        at = wp.vec3i(at[0] & 7, at[1] & 7, at[2] & 7)
        end = wp.where(direction[axis] > 0.0, at, behind)
        end_leaf = wp.where(direction[axis] > 0.0, leaf, behind_leaf)
        if has_bit(barriers[3 * (8 * end_leaf + end[0]) + axis], bit_of(end)) or has_bit(
            inside[8 * leaf + at[0]], bit_of(at)
        ):
            add_int32(air.openness, root, -1)
            return
        if _root_at(air, leaf, at) == FAR_AWAY:
            add_int32(air.openness, root, CAGE_ODDS - 1)
            return


@wp.kernel
def _take_votes(first: int, air: _Air, columns: Columns, votes: wp.array[wp.vec4i], level: int) -> None:
    """A thread casts one vote.

    A point in a leaf that is not listed has the air at the top of the listed leaf below it.
    """
    vote = votes[first + wp.tid()]
    at = wp.vec3i(vote[0] >> level, vote[1] >> level, vote[2] >> level)
    key = column_key(0, wp.vec3i(at[0] >> 3, at[1] >> 3, at[2] >> 3))
    place = last_up_to(columns, key)
    if place >= 0:
        if same_column(columns.keys[place], key):
            root = _root_at(air, columns.leaves[place], wp.where(columns.keys[place] == key, at, wp.vec3i(0, 0, 7)))
            if root > FAR_AWAY:
                add_int32(air.openness, root, vote[3])


@wp.kernel
def _sort_cores(
    first: int,
    air: _Air,
    leaf_ids: wp.array[wp.int64],
    radii: wp.array[int],
    outer: wp.array[wp.uint64],
    inner: wp.array[wp.uint64],
    counts: wp.array[int],
) -> None:
    """A thread gives each piece's share of one word to the open air, to a chamber or to neither."""
    i = first + wp.tid()
    mesh = mesh_of_id(leaf_ids[i >> 3])
    outer_word = wp.uint64(0)
    inner_word = wp.uint64(0)
    for piece in range(air.starts[i >> 3], air.starts[(i >> 3) + 1]):
        root = air.roots[piece + 1]
        if root == FAR_AWAY or air.openness[root] > 0:
            outer_word |= air.masks[8 * piece + (i & 7)]
        elif air.deep[root] != 0 and radii[mesh] > 0:
            inner_word |= air.masks[8 * piece + (i & 7)]
            if root == piece + 1 and (i & 7) == 0:
                add_int32(counts, mesh, 1)
    outer[i] = outer_word
    inner[i] = inner_word


def find_cores(space: Space, obstacles: wp.array, chosen: Pass, votes: wp.array | None) -> Cores:
    """The air that is farther than the pass's radius from the `obstacles`.

    A chamber is spared if it is a cage, or if the `votes` in it, which lie on the finest lattice, are for air.
    """
    solid = space.solid
    device = space.solid.device
    on_device = chosen.on_device
    dam = _grown(space, obstacles, chosen, past_radius=False)
    shallows = _grown(space, dam, chosen, past_radius=True)
    pieces = regions_of_air(dam, solid.layout, solid.layout.neighbors)
    flatten(pieces.parents)
    flags = {name: zeros(pieces.count + 1, wp.int32, device) for name in ("deep", "openness")}
    air = make(_Air, starts=pieces.starts, masks=pieces.masks, leaves=pieces.leaf, roots=pieces.parents, **flags)
    launch(_flag_deep, pieces.count, device, air, shallows)
    if votes is not None:
        launch(_take_votes, votes.shape[0], device, air, solid.columns, votes, chosen.level, grain=1024)
    elif chosen.spare_cages:
        launch(
            _look_out,
            _RAYS_FROM_A_PIECE * pieces.count,
            device,
            air,
            solid.leaf_ids,
            solid.layout.neighbors,
            solid.inside,
            space.barriers,
            on_device,
            grain=512,
        )
    outer = dam
    inner = shallows  # those have served
    counts = zeros(solid.meshes, wp.int32, device)
    launch(_sort_cores, dam.size, device, air, solid.leaf_ids, on_device, outer, inner, counts)
    return Cores(outer, inner, read(counts))
