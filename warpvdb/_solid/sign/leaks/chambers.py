"""Chambers: spaces that a ball cannot enter from outside, although a larger ball would fit in them.

The second condition tells a chamber from a crevice, which only gets narrower, and from the ripples that sampling
leaves in a slot of even width.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.keys import bit_of, neighbor_slot
from warpvdb._grid.steps import CORNERS, FACES, Turn, stepped
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32, zeros
from warpvdb._solid.binning.columns import Columns, column_key, last_up_to, same_column
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Layout, Occupancy
from warpvdb._solid.sign.air import FAR_AWAY, Air, find_air, flag_regions, judge_air, region_at, region_of
from warpvdb._solid.sign.leaks.space import Space, SpaceView
from warpvdb._solid.thresholds import CAGE_ODDS, SMALL_BALL

wp.set_module_options(FORWARD_ONLY)

_RAYS_FROM_A_PIECE = wp.constant(2)


@dataclass(frozen=True, eq=False)
class Cores:
    outer: wp.array  # masks
    inner: wp.array
    counts: list[int]  # of chambers, for each mesh


@dataclass(frozen=True, eq=False)
class Pass:
    """Seals the leaks that are up to twice `radii` samples wide, on a lattice that is 2**level times as coarse."""

    level: int
    radii: list[int]  # for each mesh; 0 seals none
    spare_cages: bool
    device: wp.Device

    @cached_property
    def on_device(self) -> wp.array:
        return upload_int32(np.array(self.radii), self.device)

    @cached_property
    def room_radii(self) -> list[int]:
        """Of the ball that must fit in a chamber."""
        return [radius + 1 + (radius > SMALL_BALL) for radius in self.radii]


def _grown(layout: Layout, masks: wp.array, begins: list[int], ends: list[int]) -> wp.array:
    """Masks that have grown by each mesh's `begins` samples, grown on to its `ends`.

    One step in three goes to all 26 neighbours, so that the sum of the steps is within a tenth of a ball.
    """
    ranges = None
    if min(begins) < max(begins) or min(ends) < max(ends):
        ranges = upload(np.column_stack([begins, ends]).astype(np.int32), wp.vec2i, masks.device)
    steps = range(min(begins), max(ends))
    buffers = [empty(masks.size, wp.uint64, masks.device) for _ in steps[:2]]
    for step in steps:
        turn = None if ranges is None else Turn(layout.starts, ranges, step)
        stencil = CORNERS if step % 3 == 1 else FACES
        masks = stepped(masks, layout.neighbors, stencil, turn=turn, out=buffers[step % len(buffers)])
    return masks


@wp.kernel
def _look_out(first: int, air: Air, roomy: wp.array[int], space: SpaceView, radii: wp.array[int]) -> None:
    """A thread walks one ray along lattice edges from a chamber's core, to a wall or to the open air's core."""
    i = first + wp.tid()
    piece = i // _RAYS_FROM_A_PIECE
    region = region_of(air, piece)
    leaf = int(air.leaves[piece])
    if region == FAR_AWAY or roomy[region] == 0:
        return
    corner = leaf_of_id(space.leaf_ids[leaf])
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
    for _step in range(8 * radii[mesh_of_id(space.leaf_ids[leaf])] + 16):
        axis = int(wp.argmin(due))
        due[axis] += pace[axis]
        behind = wp.vec3i(at)
        behind_leaf = int(leaf)
        at[axis] += wp.where(direction[axis] > 0.0, 1, -1)
        leaf = space.neighbors[leaf, neighbor_slot(at[0] >> 3, at[1] >> 3, at[2] >> 3)]
        if leaf < 0:
            return
        at = wp.vec3i(at[0] & 7, at[1] & 7, at[2] & 7)
        end = wp.where(direction[axis] > 0.0, at, behind)
        end_leaf = wp.where(direction[axis] > 0.0, leaf, behind_leaf)
        is_crossed = has_bit(space.barriers[axis, 8 * end_leaf + end[0]], bit_of(end))
        if is_crossed or has_bit(space.solid[8 * leaf + at[0]], bit_of(at)):
            add_int32(air.votes, region, -1)
            return
        if region_at(air, leaf, at) == FAR_AWAY:
            add_int32(air.votes, region, CAGE_ODDS - 1)
            return


@wp.kernel
def _take_votes(first: int, air: Air, columns: Columns, votes: wp.array[wp.vec4i], level: int) -> None:
    """A thread casts one vote.

    A point in a leaf that is not listed has the air at the top of the listed leaf below it.
    """
    vote = votes[first + wp.tid()]
    at = wp.vec3i(vote[0] >> level, vote[1] >> level, vote[2] >> level)
    key = column_key(0, wp.vec3i(at[0] >> 3, at[1] >> 3, at[2] >> 3))
    place = last_up_to(columns, key)
    if place >= 0:
        if same_column(columns.keys[place], key):
            sample = wp.where(columns.keys[place] == key, at, wp.vec3i(0, 0, 7))
            region = region_at(air, columns.leaves[place], sample)
            if region > FAR_AWAY:
                add_int32(air.votes, region, vote[3])


def find_cores(space: Space, obstacles: wp.array, chosen: Pass, votes: wp.array | None) -> Cores:
    """The air that is farther than the pass's radius from the `obstacles`.

    A chamber is spared if it is a cage, or if the `votes` in it, which lie on the finest lattice, are for air.
    """
    layout = space.layout
    device = obstacles.device
    dam = Occupancy(layout, _grown(layout, obstacles, [0] * layout.meshes, chosen.radii))
    shallows = _grown(layout, dam.inside, chosen.radii, chosen.room_radii)
    air = find_air(dam)
    roomy = zeros(air.votes.size, wp.int32, device)
    flag_regions(air, shallows, roomy, clear=True)
    if votes is not None:
        launch(_take_votes, votes.size, device, air, layout.columns, votes, chosen.level, grain=1024)
    elif chosen.spare_cages:
        rays = _RAYS_FROM_A_PIECE * air.leaves.size
        launch(_look_out, rays, device, air, roomy, space.view, chosen.on_device, grain=512)
    outer = shallows  # those have served
    verdict = judge_air(air, dam, meshes=chosen.on_device, regions=roomy, open_air=outer)
    return Cores(outer, verdict.solid, verdict.filled)
