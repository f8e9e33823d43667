"""The steps that fill what a flood from outside cannot reach, or reaches only through leaks."""

import math
from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._grid.nearby import word_aside
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read, zeros
from warpvdb._solid.binning.leaf_ids import mesh_of_id
from warpvdb._solid.binning.morphology import united
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs, with_more_leaves
from warpvdb._solid.binning.repair_marks import FILLED, IN_CONTACT, Marks, blank_marks, mark
from warpvdb._solid.sign.barriers import CrossedEdges
from warpvdb._solid.sign.leaks.chambers import Pass, find_cores
from warpvdb._solid.sign.leaks.flooding import flood, share_out_air
from warpvdb._solid.sign.leaks.space import Space, coarsened, obstacles_of, refined, resampled, space_around
from warpvdb._solid.thresholds import LEAK_SHARE_OF_MODEL, WIDEST_LEAK
from warpvdb._solid.topology.analysis import Topology

wp.set_module_options(FORWARD_ONLY)

# A pass finds only the chambers that its ball fits in, so smaller balls follow the first. Radii are in samples.
_COARSE_RADII = (12, 10, 8, 7)
_FINEST_RADII = (12, 10, 8, 6, 4, 3, 2, 1)


@dataclass(frozen=True, eq=False)
class Sealed:
    occupancy: Occupancy
    pairs: Pairs
    marks: Marks
    chambers: list[int]  # for each mesh


def _passes_for_gaps(width: float, device: wp.Device) -> list[Pass]:
    """For one mesh, and a width in voxels."""
    top = max(math.ceil(math.log2(width / 2 / _COARSE_RADII[0])), 0)
    first = math.ceil(width / 2 / 2**top)
    smaller = [
        (level, radius) for level in range(top, -1, -1) for radius in (_COARSE_RADII if level else _FINEST_RADII)
    ]
    chosen = [(top, first), *(each for each in smaller if each < (top, first))]
    return [Pass(level, np.array([radius]), spare_cages=False, device=device) for level, radius in chosen]


@wp.kernel
def _keep_dry(
    first: int,
    leaf_ids: wp.array[wp.int64],
    chosen: wp.array[int],
    wet: wp.array[wp.uint64],
    inside: wp.array[wp.uint64],
) -> None:
    """A thread makes one word's dry samples solid."""
    i = first + wp.tid()
    if chosen[mesh_of_id(leaf_ids[i >> 3])] != 0:
        inside[i] = ~wet[i]


@wp.kernel
def _list_new_leaves(
    first: int,
    leaf_ids: wp.array[wp.int64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    listed: wp.array[wp.int64],
    new_leaf_ids: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    """A thread lists one leaf if the surface enters it and it is not `listed`, as at the seal of a wide leak."""
    leaf = first + wp.tid()
    if find_key(listed, 0, listed.shape[0], leaf_ids[leaf]) >= 0:
        return
    differs = wp.uint64(0)
    i = int(8 * leaf)
    while i < 8 * leaf + 8:
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                for dz in range(-1, 2):
                    differs |= word_aside(inside, neighbors, i, dx, dy, dz) ^ inside[i]
        i += 1
    if differs != NO_BITS:
        new_leaf_ids[add_int32(count, 0, 1)] = leaf_ids[leaf]


@wp.kernel
def _mark_changes(
    first: int,
    before: Marks,
    old_inside: wp.array[wp.uint64],
    barriers: wp.array[wp.uint64],
    twice: wp.array[int],
    chosen: wp.array[int],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    marks: Marks,
) -> None:
    """A thread marks one leaf if the flood filled some of it, or left faces within the solid."""
    leaf = first + wp.tid()
    old = find_key(before.leaf_ids, 0, before.leaf_ids.shape[0], marks.leaf_ids[leaf])
    reasons = int(FILLED)
    if old >= 0:
        changed = wp.uint64(0)
        hidden = wp.uint64(twice[old])
        for x in range(8):
            i = 8 * leaf + x
            crossed = 3 * (8 * old + x)
            changed |= inside[i] ^ old_inside[8 * old + x]
            hidden |= inside[i] & word_aside(inside, neighbors, i, -1, 0, 0) & barriers[crossed]
            hidden |= inside[i] & word_aside(inside, neighbors, i, 0, -1, 0) & barriers[crossed + 1]
            hidden |= inside[i] & word_aside(inside, neighbors, i, 0, 0, -1) & barriers[crossed + 2]
        reasons = before.reasons[old] | wp.where(changed != NO_BITS, FILLED, 0)
        if hidden != NO_BITS and chosen[mesh_of_id(marks.leaf_ids[leaf])] != 0:
            reasons |= IN_CONTACT
    if reasons != 0:
        mark(marks, leaf, reasons)


def _claim_chambers(
    solid: Occupancy, barriers: wp.array, passes: list[Pass], votes: wp.array | None
) -> tuple[Space, wp.array, wp.array, np.ndarray]:
    """On the finest lattice: the space, the open air so far, what the chambers hold, and their number in each mesh."""
    device = solid.device
    pyramid = [obstacles_of(solid, barriers)]
    chambers = np.zeros(solid.meshes, int)
    while len(pyramid) <= passes[0].level:
        pyramid.append(coarsened(pyramid[-1]))
    coarser = None
    for level in reversed(range(len(pyramid))):
        own = [each for each in passes if each.level == level]
        obstacles = pyramid[level]
        reach = 1 + max(each.largest + each.margin for each in own)
        walls = (obstacles, zeros(24 * obstacles.count, wp.uint64, device)) if level else (solid, barriers)
        space = space_around(*walls, obstacles, coarser, reach)
        leaf_ids = space.solid.leaf_ids
        claimed = zeros(space.obstacles.size, wp.uint64, device) if coarser is None else refined(coarser, leaf_ids)
        for each in own:
            blocked = united(space.obstacles, claimed) if chambers.any() else space.obstacles
            cores = find_cores(space, blocked, each, votes)
            chambers += cores.counts
            outer = cores.outer
            if any(cores.counts) or (coarser is not None and each is own[0]):
                outer, claimed = share_out_air(space, cores, claimed, each)
        coarser = Occupancy(space.solid.layout, claimed) if chambers.any() else None
    return space, outer, claimed, chambers


def plan_passes(topology: Topology, leaky: np.ndarray, flooded: np.ndarray, gaps: float) -> list[Pass]:
    """The widths to seal, largest first. A radius of one voxel seals about what a skin would close."""
    device = topology.triangles.device
    passes = _passes_for_gaps(gaps, device) if gaps else [Pass(0, flooded.astype(int), spare_cages=True, device=device)]
    if leaky.any():
        radii = (np.minimum(LEAK_SHARE_OF_MODEL * topology.sizes, WIDEST_LEAK) * leaky // 2).astype(int)
        if radii.max() > max(gaps / 2, 1):
            passes.insert(0, Pass(0, radii * (radii > 1), spare_cages=True, device=device))
    return passes


def seal_leaks(
    solid: Occupancy, pairs: Pairs, marks: Marks, edges: CrossedEdges, passes: list[Pass], votes: wp.array | None
) -> Sealed:
    """The last pass is on the solid's own lattice. A mesh for which it has no radius stays as it is."""
    device = solid.device
    meshes = solid.meshes
    chosen = passes[-1].on_device
    space, wet, claimed, chambers = _claim_chambers(solid, edges.once, passes, votes)
    flood(space, wet, claimed)
    wide = Occupancy(space.solid.layout, space.solid.inside)
    launch(_keep_dry, wet.size, device, wide.leaf_ids, chosen, wet, wide.inside, grain=1 << 15)

    new_leaf_ids = empty(wide.count, wp.int64, device)
    count = zeros(1, wp.int32, device)
    launch(
        _list_new_leaves,
        wide.count,
        device,
        wide.leaf_ids,
        wide.inside,
        wide.neighbors,
        solid.leaf_ids,
        new_leaf_ids,
        count,
        grain=512,
    )
    if found := read(count)[0]:
        pairs = with_more_leaves(pairs, part(new_leaf_ids, 0, found))
    sealed = Occupancy(pairs.layout, resampled(wide, pairs.leaf_ids))
    new_marks = blank_marks(pairs.leaf_ids, meshes)
    launch(
        _mark_changes,
        sealed.count,
        device,
        marks,
        solid.inside,
        edges.once,
        edges.twice,
        chosen,
        sealed.inside,
        sealed.neighbors,
        new_marks,
        grain=512,
    )
    return Sealed(sealed, pairs, new_marks, chambers.tolist())
