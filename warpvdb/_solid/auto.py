"""The solid that `sign="auto"` and `sign="scene"` find. `thresholds.py` states the rule."""

from dataclasses import dataclass, replace

import numpy as np

from warpvdb._grid.steps import less, united
from warpvdb._runtime.memory import read_array
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import PAIR_REACH, Pairs, find_pairs
from warpvdb._solid.binning.repair_marks import PILED_UP, SKINNED, Marks, blank_marks
from warpvdb._solid.findings import Tallies, patch_tallies
from warpvdb._solid.first_run import DIRTY, OPEN, expect_modules
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.sign.air import Verdict, fill_pockets
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.solid import MendedSolid
from warpvdb._solid.thin.detection import find_thin_parts
from warpvdb._solid.thin.skin import Skin, grow_skin
from warpvdb._solid.thin.wedges import close_wedges
from warpvdb._solid.topology.analysis import find_topology
from warpvdb._solid.topology.patches import likely_leaves
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.mending import Walls, mend_walls


@dataclass(frozen=True, eq=False)
class _Draft:
    """The solid so far. Each step takes one and gives the next."""

    walls: Walls
    pairs: Pairs
    solid: Occupancy
    marks: Marks
    voids: Occupancy | None  # the air in modelled voids
    tallies: Tallies
    skin: Skin | None = None


def auto_solid(triangles: Triangles, options: SolidOptions) -> MendedSolid:
    topology = find_topology(triangles)
    if not topology.closure.closed.all():
        expect_modules(DIRTY + OPEN)
    leaves = likely_leaves(triangles, topology.patches)
    walls = mend_walls(topology, options)
    pairs = find_pairs(walls.triangles, PAIR_REACH, leaves, twins=topology.patches.view.twins)
    draft = _count(walls, pairs, options)
    dirty = _is_dirty(draft)
    flooded = dirty | (options.sign == "scene" or bool(options.close_gaps))
    while True:  # at most twice
        if flooded.any():
            draft = _flood(draft, options, dirty, flooded)
        draft = _thicken(draft)
        solid, shut_in = _fill(draft, options, all_flooded=bool(flooded.all()))
        if not (shut_in & ~flooded).any():
            return solid
        # A skin has shut some air in. With that filled first, less is thin, and no skin stands on a full solid.
        draft = _count(walls, pairs, options)
        flooded = flooded | shut_in


def _count(walls: Walls, pairs: Pairs, options: SolidOptions) -> _Draft:
    """The inside of the walls that their own caps close."""
    patches = walls.topology.patches
    weights = walls.weights * walls.counted

    def masks(weights: np.ndarray, either_way: np.ndarray) -> tuple[Occupancy, Marks]:
        marks = blank_marks(pairs.leaf_ids, patches.meshes)
        inside = count_inside(
            walls.triangles, walls.view, weights, pairs, marks, either_way=either_way, contacts=patches.share_a_mesh
        )
        return Occupancy(pairs.layout, inside), marks

    solid, marks = masks(weights, walls.either_way)
    voids = None
    if walls.hollows is not None and options.sign != "scene":  # in a scene, votes tell which spaces hold air
        # The outermost walls may be open, and so not counted. Without them, the count is below zero just in the voids.
        outermost = walls.hollows.outermost[walls.topology.closure.host]
        inner = weights * ~outermost * (patches.in_own_mesh(walls.hollows.hollow) > 0)
        voids, _ = masks(-inner, np.zeros(patches.meshes, bool))
    return _Draft(walls, pairs, solid, marks, voids, {"holes_capped": walls.holes})


def _is_dirty(draft: _Draft) -> np.ndarray:
    """Which meshes have walls that were not counted, or parts that overlap. A clean one keeps its narrowest necks."""
    patches = draft.walls.topology.patches
    dirty = patches.by_mesh(~draft.walls.counted) > 0
    if patches.share_a_mesh and not dirty.all():
        overlapping = (read_array(draft.marks.by_mesh) & PILED_UP) > 0
        dirty |= overlapping & (patches.by_mesh(np.ones(patches.count)) > 1)
    return dirty


def _flood(draft: _Draft, options: SolidOptions, dirty: np.ndarray, flooded: np.ndarray) -> _Draft:
    """Adds what cannot be reached from outside, or only through leaks."""
    expect_modules(DIRTY)
    # Parsing these kernels takes longer than a small job, and a clean mesh needs none of them.
    from warpvdb._solid.sign.barriers import crossed_edges
    from warpvdb._solid.sign.leaks.sealing import plan_passes, resampled, seal_leaks

    walls = draft.walls
    leaky = dirty & (options.close_gaps != 0)  # with 0, the user has asked to keep every gap that the lattice can show
    passes = plan_passes(walls.topology, leaky, flooded, options.gaps_within(walls.triangles.spans[0]))
    solid = draft.solid
    voids = draft.voids
    if voids is not None:  # they are no chambers, so they sit the flood out as solid
        solid = replace(solid, inside=united(solid.inside, voids.inside))
    edges = crossed_edges(walls.view.points, walls.view.corners, draft.pairs, walls.barriers())
    sealed = seal_leaks(solid, draft.pairs, draft.marks, edges, passes, walls.air_votes)
    solid = sealed.occupancy
    if voids is not None:
        voids = resampled(voids, solid.layout)
        solid = replace(solid, inside=less(solid.inside, voids.inside))
    return _Draft(walls, sealed.pairs, solid, sealed.marks, voids, draft.tallies | {"voids_filled": sealed.chambers})


def _thicken(draft: _Draft) -> _Draft:
    """Adds a skin around what is still too thin for the samples."""
    walls = draft.walls
    patches = walls.topology.patches
    thin = find_thin_parts(walls.triangles, patches, walls.view, draft.pairs, draft.solid)
    tallies = draft.tallies | patch_tallies(patches, walls.weights)  # a GPU is busy meanwhile
    if (counts := thin.counts(patches)) is None:
        return replace(draft, tallies=tallies)
    solid, skin = grow_skin(walls.triangles, draft.pairs, draft.solid, thin.cells, draft.marks)
    solid = close_wedges(walls.triangles, draft.pairs, solid, skin)
    return replace(draft, solid=solid, skin=skin, tallies=tallies | {"thin_parts": counts.tolist()})


def _fill(draft: _Draft, options: SolidOptions, *, all_flooded: bool) -> tuple[MendedSolid, np.ndarray]:
    """Fills the pockets that were not modelled. Also tells in which meshes a skin shut in more than a crevice.

    The flood leaves none, so after it only a skin can make some.
    """
    inside = draft.solid.inside
    layout = draft.solid.layout
    air = layout.all_set() if options.keeps_rooms else draft.voids and draft.voids.inside
    # A void that holds no whole cell would be only a bubble.
    kept = None if air is None else Occupancy(layout, less(air, inside)).full_cells()
    if all_flooded and draft.skin is None and kept is None:
        filled = draft.solid
        none = [0] * layout.meshes
        verdict = Verdict(inside, filled=none, kept=none, large=none)
    else:
        filled, verdict = fill_pockets(draft.solid, draft.marks, kept)
    tallies = draft.tallies | verdict.tallies_after(draft.tallies)
    solid = MendedSolid(
        filled,
        tallies,
        draft.walls.triangles,
        draft.pairs,
        draft.marks,
        skin=draft.skin,
        walls=draft.walls,
        unfilled=inside,
    )
    skinned = [bool(marks & SKINNED) for marks in solid.repairs]
    tallies["thin_parts"] = np.multiply(tallies.get("thin_parts", 0), skinned).tolist()
    tallies["overlaps"] = [marks & PILED_UP for marks in solid.repairs]
    return solid, np.logical_and(tallies["thin_parts"], verdict.large)
