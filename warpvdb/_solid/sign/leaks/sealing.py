"""The steps that fill the air which cannot be reached from outside, or only through leaks."""

import math
from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._grid.keys import find_key
from warpvdb._grid.nearby import word_beside
from warpvdb._grid.steps import united
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.lanes import WITH_LANES
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, part, read, zeros
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Layout, Occupancy, inside_word
from warpvdb._solid.binning.pairs import Pairs, with_more_leaves
from warpvdb._solid.binning.repair_marks import FILLED, IN_CONTACT, Marks, blank_marks, mark
from warpvdb._solid.sign.air import fill_pockets
from warpvdb._solid.sign.barriers import CrossedEdges
from warpvdb._solid.sign.leaks.chambers import Pass, find_cores
from warpvdb._solid.sign.leaks.pyramid import coarsened, rescaled
from warpvdb._solid.sign.leaks.sharing import share_out_air
from warpvdb._solid.sign.leaks.space import FINER, SAME, Space, SpaceView, leaves_around, space_of
from warpvdb._solid.thresholds import LEAK_SHARE_OF_MODEL, WIDEST_LEAK
from warpvdb._solid.topology.analysis import Topology

wp.set_module_options(WITH_LANES)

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
    return [Pass(level, [radius], spare_cages=False, device=device) for level, radius in chosen]


def plan_passes(topology: Topology, leaky: np.ndarray, flooded: np.ndarray, gaps: float) -> list[Pass]:
    """The widths to seal, largest first. A radius of one voxel seals about what a skin would close."""
    device = topology.triangles.device
    last = Pass(0, flooded.astype(int).tolist(), spare_cages=True, device=device)
    passes = _passes_for_gaps(gaps, device) if gaps else [last]
    radii = (np.minimum(LEAK_SHARE_OF_MODEL * topology.patches.sizes, WIDEST_LEAK) * leaky // 2).astype(int)
    if radii.max() > max(gaps / 2, 1):
        passes.insert(0, Pass(0, (radii * (radii > 1)).tolist(), spare_cages=True, device=device))
    return passes


def _claim_chambers(
    near: Space, passes: list[Pass], votes: wp.array | None
) -> tuple[Space, wp.array, wp.array, np.ndarray]:
    """On the finest lattice: the space, the open air, what the chambers hold, and their number in each mesh."""
    device = near.layout.keys.device
    pyramid = [near]
    chambers = np.zeros(near.layout.meshes, int)
    while len(pyramid) <= passes[0].level:
        coarse = coarsened(pyramid[-1].obstacles)
        pyramid.append(space_of(coarse, zeros((3, coarse.inside.size), wp.uint64, device)))
    coarser = None
    for level in reversed(range(len(pyramid))):
        own = [each for each in passes if each.level == level]
        sources = [(pyramid[level].obstacles, SAME), *([] if coarser is None else [(coarser, FINER)])]
        layout = leaves_around(sources, 1 + max(max(each.room_radii) for each in own))
        space = pyramid[level].on(layout)
        obstacles = space.view.obstacles
        claimed = zeros(obstacles.size, wp.uint64, device) if coarser is None else rescaled(coarser, layout, finer=True)
        for each in own:
            cores = find_cores(space, united(obstacles, claimed) if chambers.any() else obstacles, each, votes)
            chambers += cores.counts
            outer = cores.outer
            # A scene's rooms must reach their walls, to be known again in the leaves beside those.
            is_for_rooms = votes is not None and each is passes[-1]
            if any(cores.counts) or (coarser is not None and each is own[0]) or is_for_rooms:
                outer, claimed = share_out_air(space, cores, claimed, each)
        coarser = Occupancy(layout, claimed) if chambers.any() else None
    return space, outer, claimed, chambers


@wp.kernel
def _list_new_leaves(
    first: int,
    leaf_ids: wp.array[wp.int64],
    surface: wp.array[wp.uint64],
    listed: wp.array[wp.int64],
    new_leaf_ids: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    """A thread lists one leaf if it has corners of the `surface` and is not `listed`."""
    leaf = first + wp.tid()
    corners = wp.uint64(0)
    for x in range(8):
        corners |= surface[8 * (leaf_ids.shape[0] + leaf) + x]
    if corners != NO_BITS and find_key(listed, 0, listed.shape[0], leaf_ids[leaf]) < 0:
        new_leaf_ids[add_int32(count, 0, 1)] = leaf_ids[leaf]


def _with_seals(pairs: Pairs, sealed: Occupancy) -> Pairs:
    """The seal of a wide leak may lie in leaves that no triangle is near."""
    device = sealed.device
    new_leaf_ids = empty(sealed.count, wp.int64, device)
    count = zeros(1, wp.int32, device)
    surface = sealed.surface_masks()
    launch(_list_new_leaves, sealed.count, device, sealed.leaf_ids, surface, pairs.leaf_ids, new_leaf_ids, count)
    (found,) = read(count)
    return with_more_leaves(pairs, part(new_leaf_ids, 0, found)) if found else pairs


@wp.kernel
def _resample(
    first: int, columns: Columns, masks: wp.array[wp.uint64], leaf_ids: wp.array[wp.int64], result: wp.array[wp.uint64]
) -> None:
    """A thread fetches one word."""
    i = first + wp.tid()
    result[i] = inside_word(columns, masks, mesh_of_id(leaf_ids[i >> 3]), leaf_of_id(leaf_ids[i >> 3]), i & 7)


def resampled(masks: Occupancy, layout: Layout) -> Occupancy:
    """The same on other leaves."""
    if layout is masks.layout:
        return masks
    result = empty(8 * layout.count, wp.uint64, masks.device)
    launch(_resample, result.size, masks.device, masks.columns, masks.inside, layout.leaf_ids, result, grain=1024)
    return Occupancy(layout, result)


@wp.kernel
def _mark_changes(
    first: int,
    before: Marks,
    twice: wp.array[int],
    chosen: wp.array[int],
    space: SpaceView,
    inside: wp.array[wp.uint64],
    marks: Marks,
) -> None:
    """A thread marks one leaf if some of it was filled, or if that left faces within the solid."""
    leaf = first + wp.tid()
    old = find_key(before.leaf_ids, 0, before.leaf_ids.shape[0], marks.leaf_ids[leaf])
    reasons = int(FILLED)
    if old >= 0:
        changed = wp.uint64(0)
        hidden = wp.uint64(twice[old])
        for i in range(8 * leaf, 8 * leaf + 8):
            changed |= inside[i] ^ space.solid[i]
            for axis in range(3):
                hidden |= inside[i] & word_beside(inside, space.neighbors, i, axis, -1) & space.barriers[axis, i]
        reasons = before.reasons[old] | wp.where(changed != NO_BITS, FILLED, 0)
        if hidden != NO_BITS and chosen[mesh_of_id(marks.leaf_ids[leaf])] != 0:
            reasons |= IN_CONTACT
    if reasons != 0:
        mark(marks, leaf, reasons)


def seal_leaks(
    solid: Occupancy, pairs: Pairs, marks: Marks, edges: CrossedEdges, passes: list[Pass], votes: wp.array | None
) -> Sealed:
    """The last pass is on the solid's own lattice. A mesh for which it has no radius stays as it is."""
    chosen = passes[-1].on_device
    near = space_of(solid, edges.once)
    wide, outer, claimed, chambers = _claim_chambers(near, passes, votes)
    if chambers.any():
        plugged = Occupancy(wide.layout, united(wide.view.solid, claimed))
        pairs = _with_seals(pairs, plugged)
        solid = resampled(plugged, pairs.layout)
        near = near if pairs.layout is near.layout else near.on(pairs.layout)
    rooms = None if votes is None else resampled(Occupancy(wide.layout, outer), pairs.layout).inside
    solid, _ = fill_pockets(solid, spared=rooms, barriers=near.view.barriers, meshes=chosen)
    new_marks = blank_marks(pairs.leaf_ids, solid.meshes)
    launch(
        _mark_changes,
        solid.count,
        solid.device,
        marks,
        edges.twice,
        chosen,
        near.view,
        solid.inside,
        new_marks,
        grain=512,
    )
    return Sealed(solid, pairs, new_marks, chambers.tolist())
