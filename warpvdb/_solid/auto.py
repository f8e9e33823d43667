"""The solid that `sign="auto"` and `sign="scene"` find."""

from dataclasses import dataclass, replace

import numpy as np

from warpvdb._runtime.memory import read_array
from warpvdb._solid.binning.morphology import complement, full_cells, united, without
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import PAIR_REACH, Pairs, find_pairs
from warpvdb._solid.binning.repair_marks import PILED_UP, SKINNED, Marks, blank_marks
from warpvdb._solid.findings import Tallies, patch_tallies
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.repair.caps import Capped, cap_holes
from warpvdb._solid.repair.skin import Skin, grow_skin
from warpvdb._solid.repair.thin import find_thin_parts
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.sign.voids import fill_voids
from warpvdb._solid.sign.walls import Walls, choose_walls
from warpvdb._solid.solid import MeshSolid
from warpvdb._solid.topology.mending import Topology, mended_topology
from warpvdb._solid.topology.patches import likely_leaves
from warpvdb._solid.triangles import Triangles


@dataclass(frozen=True, eq=False)
class _Input:
    """What is known of the meshes before any sample is looked at."""

    topology: Topology
    walls: Walls
    capped: Capped
    options: SolidOptions


@dataclass(frozen=True, eq=False)
class _Draft:
    """The solid so far. Each step takes one and gives the next."""

    solid: Occupancy
    pairs: Pairs
    marks: Marks
    voids: Occupancy | None  # the air in modelled voids
    tallies: Tallies
    skin: Skin | None = None


def auto_solid(triangles: Triangles, options: SolidOptions) -> MeshSolid:
    scene, gaps = options.sign == "scene", min(options.close_gaps or 0.0, 2 * triangles.spans[0])
    topology = mended_topology(triangles)
    leaves = likely_leaves(triangles, topology.patches)
    walls = choose_walls(topology, keep_hollows=not options.fill_cavities, scene=scene, narrowest=gaps)
    given = _Input(topology, walls, cap_holes(topology, walls), options)
    pairs = find_pairs(given.capped.triangles, PAIR_REACH, leaves, twins=topology.patches.view.twins)

    draft = _count(given, pairs)
    dirty = _is_dirty(given, draft)
    flooded = dirty | (scene or gaps > 0)
    while True:  # at most twice
        if flooded.any():
            draft = _flood(given, draft, dirty, flooded, gaps)
        draft = _thicken(given, draft, in_doubt=bool(flooded.any()))
        solid, shut_in = _fill(given, draft)
        if not (shut_in & ~flooded).any():
            return solid
        # A skin has shut some air in. With that filled first, less is thin, and no skin stands on a full solid.
        draft, flooded = _count(given, pairs), flooded | shut_in


def _count(given: _Input, pairs: Pairs) -> _Draft:
    """The inside of the walls that their own caps close."""
    patches, hollows, weights = given.topology.patches, given.walls.hollows, given.walls.weights * given.capped.counted

    def masks(weights: np.ndarray, either_way: list[bool]) -> tuple[Occupancy, Marks]:
        marks = blank_marks(pairs.leaf_ids, patches.meshes)
        inputs = given.capped.triangles, given.capped.view, weights, pairs, marks
        inside = count_inside(*inputs, either_way=either_way, contacts=patches.share_a_mesh)
        return Occupancy(pairs.layout, inside), marks

    # A closed surface that passes through itself has lobes that are inside out. Those are solid too, except where
    # voids make a count below zero mean air.
    plain = [True] * patches.meshes if hollows is None else (patches.by_mesh(hollows.hollow) == 0).tolist()
    (solid, marks), voids = masks(weights, plain), None
    if hollows is not None and given.options.sign != "scene":  # in a scene, votes tell which spaces hold air
        # The outermost walls may be open, and so not counted. Without them, the count is below zero just in the voids.
        inner = weights * ~hollows.outermost * (patches.in_own_mesh(hollows.hollow) > 0)
        voids, _ = masks(-inner, [False] * patches.meshes)
    return _Draft(solid, pairs, marks, voids, {"holes_capped": given.capped.holes})


def _is_dirty(given: _Input, draft: _Draft) -> np.ndarray:
    """Which meshes have walls that were not counted, or parts that overlap. A clean one keeps its narrowest necks."""
    patches = given.topology.patches
    dirty = patches.by_mesh(~given.capped.counted) > 0
    if patches.share_a_mesh and not dirty.all():
        overlapping = (read_array(draft.marks.by_mesh) & PILED_UP) > 0
        dirty |= overlapping & (patches.by_mesh(np.ones(patches.count)) > 1)
    return dirty


def _keeps_rooms(options: SolidOptions) -> bool:
    return options.sign == "scene" and not options.fill_cavities


def _flood(given: _Input, draft: _Draft, dirty: np.ndarray, flooded: np.ndarray, gaps: float) -> _Draft:
    """Adds what cannot be reached from outside, or only through leaks."""
    from warpvdb._solid.repair.leaks.sealing import plan_passes, seal_leaks
    from warpvdb._solid.repair.leaks.space import resampled
    from warpvdb._solid.sign.barriers import crossed_edges
    from warpvdb._solid.sign.scenes import votes_for_air

    passes = plan_passes(given.topology, dirty * (given.options.close_gaps != 0), flooded, gaps)
    view, solid, voids = given.capped.view, draft.solid, draft.voids
    if voids is not None:  # they are no chambers, so they sit the flood out as solid
        solid = replace(solid, inside=united(solid.inside, voids.inside))
    edges = crossed_edges(view.points, view.corners, draft.pairs, view.sides)
    votes = votes_for_air(given.topology, given.walls) if _keeps_rooms(given.options) else None
    sealed = seal_leaks(solid, draft.pairs, draft.marks, edges, passes, votes)
    solid = sealed.occupancy
    if voids is not None:
        voids = Occupancy(solid.layout, resampled(voids, solid.leaf_ids))
        solid = replace(solid, inside=without(solid.inside, voids.inside))
    return _Draft(solid, sealed.pairs, sealed.marks, voids, draft.tallies | {"voids_filled": sealed.chambers})


def _thicken(given: _Input, draft: _Draft, *, in_doubt: bool) -> _Draft:
    """Adds a skin around what is still too thin for the samples."""
    patches, triangles = given.topology.patches, given.capped.triangles
    thin = find_thin_parts(triangles, patches, given.capped.view, draft.pairs, draft.solid, in_doubt=in_doubt)
    tallies = draft.tallies | patch_tallies(patches, given.walls.weights)  # a GPU is busy meanwhile
    if (counts := thin.counts(patches)) is None:
        return replace(draft, tallies=tallies)
    solid, skin = grow_skin(triangles, draft.pairs, draft.solid, thin.cells, draft.marks)
    return replace(draft, solid=solid, skin=skin, tallies=tallies | {"thin_parts": counts.tolist()})


def _fill(given: _Input, draft: _Draft) -> tuple[MeshSolid, np.ndarray]:
    """Fills the pockets that were not modelled. Also tells in which meshes a skin shut in more than a crevice."""
    inside = draft.solid.inside
    kept = complement(inside) if _keeps_rooms(given.options) else draft.voids and without(draft.voids.inside, inside)
    if kept is not None:  # a void that holds no whole cell would be only a bubble
        kept = full_cells(kept, draft.solid.layout.neighbors)
    filled = fill_voids(draft.solid, draft.marks, kept)
    tallies = draft.tallies | filled.tallies_after(draft.tallies)
    solid = MeshSolid(filled.occupancy, tallies, given.capped.triangles, draft.pairs, draft.marks, skin=draft.skin)
    thin_parts = tallies.get("thin_parts", [0] * draft.solid.meshes)
    tallies["thin_parts"] = [
        count * bool(marks & SKINNED) for count, marks in zip(thin_parts, solid.repairs, strict=True)
    ]
    tallies["overlaps"] = [marks & PILED_UP for marks in solid.repairs]
    return solid, np.logical_and(thin_parts, filled.large)
