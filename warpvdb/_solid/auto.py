"""The solid that `sign="auto"` and `sign="scene"` find."""

from dataclasses import dataclass, replace

import numpy as np

from warpvdb._runtime.memory import read_array
from warpvdb._solid.binning.morphology import complement, full_cells, united, without
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import PAIR_REACH, Pairs, find_pairs
from warpvdb._solid.binning.repair_marks import PILED_UP, SKINNED, Marks, blank_marks
from warpvdb._solid.findings import patch_tallies
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.repair.caps import Capped, cap_holes
from warpvdb._solid.repair.leaks.chambers import Pass
from warpvdb._solid.repair.leaks.sealing import passes_for_gaps, seal_leaks
from warpvdb._solid.repair.leaks.space import resampled
from warpvdb._solid.repair.skin import grow_skin
from warpvdb._solid.repair.thin import find_thin_parts
from warpvdb._solid.sign.barriers import crossed_edges
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.sign.scenes import votes_for_air
from warpvdb._solid.sign.voids import fill_voids
from warpvdb._solid.sign.walls import Walls, choose_walls
from warpvdb._solid.solid import MeshSolid
from warpvdb._solid.topology.mending import Topology, mended_topology
from warpvdb._solid.topology.patches import likely_leaves
from warpvdb._solid.triangles import Triangles

_LEAK_SHARE = 1 / 40  # of a dirty model's size: a narrower way into a chamber is a leak
_WIDEST_LEAK = 12  # voxels: a lattice that fine was chosen to keep such detail


@dataclass(frozen=True, eq=False)
class _Draft:
    """What counting crossings gives, before any flood."""

    topology: Topology
    walls: Walls
    capped: Capped
    pairs: Pairs
    solid: Occupancy
    marks: Marks
    voids: Occupancy | None  # the air in modelled voids


def auto_solid(triangles: Triangles, options: SolidOptions) -> MeshSolid:
    scene, gaps = options.sign == "scene", min(options.close_gaps or 0.0, 2 * triangles.spans[0])
    topology = mended_topology(triangles)
    leaves = likely_leaves(triangles, topology.patches)
    walls = choose_walls(topology, keep_hollows=not options.fill_cavities, scene=scene, narrowest=gaps)
    capped = cap_holes(topology, walls)
    pairs = find_pairs(capped.triangles, PAIR_REACH, leaves, twins=topology.patches.view.twins)
    draft = _count(topology, walls, capped, pairs)

    dirty = _is_dirty(draft)
    flooded = dirty | (scene or gaps > 0)
    solid, walled_off = _finish(draft, _passes(topology, dirty, flooded, options.close_gaps, gaps), options)
    if (walled_off & ~flooded).any():
        # Skins shut in some air. Filling that first leaves less that is thin, and nothing to thicken where it is not.
        draft = _count(topology, walls, capped, pairs)
        solid, _ = _finish(draft, _passes(topology, dirty, flooded | walled_off, options.close_gaps, gaps), options)
    return solid


def _count(topology: Topology, walls: Walls, capped: Capped, pairs: Pairs) -> _Draft:
    patches, meshes, weights = topology.patches, topology.patches.meshes, walls.weights * capped.counted

    def masks(weights: np.ndarray, marks: Marks, either_way: list[bool]) -> Occupancy:
        inputs = capped.triangles, capped.view, weights, pairs, marks
        inside = count_inside(*inputs, either_way=either_way, contacts=patches.share_a_mesh)
        return Occupancy(pairs.layout, inside)

    marks = blank_marks(pairs.leaf_ids, meshes)
    if walls.hollows is None:
        # A closed surface that passes through itself has lobes that are inside out, and those are solid too.
        return _Draft(topology, walls, capped, pairs, masks(weights, marks, [True] * meshes), marks, None)
    solid = masks(weights, marks, (patches.by_mesh(walls.hollows.hollow) == 0).tolist())
    # The outermost walls may be open and so not counted. Leaving them out, a void's count is one below the rest.
    has_voids = patches.in_own_mesh(walls.hollows.hollow) > 0
    voids = masks(
        -weights * ~walls.hollows.outermost * has_voids, blank_marks(pairs.leaf_ids, meshes), [False] * meshes
    )
    return _Draft(topology, walls, capped, pairs, solid, marks, voids)


def _is_dirty(draft: _Draft) -> np.ndarray:
    """Which meshes have walls that were not counted, or parts that overlap. A clean one keeps its narrowest necks."""
    patches = draft.topology.patches
    dirty = patches.by_mesh(~draft.capped.counted) > 0
    if patches.share_a_mesh and not dirty.all():
        overlapping = (read_array(draft.marks.by_mesh) & PILED_UP) > 0
        dirty |= overlapping & (patches.by_mesh(np.ones(patches.count)) > 1)
    return dirty


def _passes(topology: Topology, dirty: np.ndarray, flooded: np.ndarray, asked: float | None, gaps: float) -> list[Pass]:
    """The widths to seal, largest first. A radius of one voxel seals about what a skin would close."""
    if not flooded.any():
        return []
    device = topology.triangles.device
    passes = passes_for_gaps(gaps, device) if gaps else [Pass(0, flooded.astype(int), spare_cages=True, device=device)]
    if asked != 0 and dirty.any():
        radii = (np.minimum(_LEAK_SHARE * topology.sizes, _WIDEST_LEAK) * dirty // 2).astype(int)
        if radii.max() > max(gaps / 2, 1):
            passes.insert(0, Pass(0, radii * (radii > 1), spare_cages=True, device=device))
    return passes


def _finish(draft: _Draft, passes: list[Pass], options: SolidOptions) -> tuple[MeshSolid, np.ndarray]:
    """Flood, thicken and fill. Also tells in which meshes the skin shut in more than a crevice."""
    patches, capped, pairs, marks = draft.topology.patches, draft.capped, draft.pairs, draft.marks
    modelled = None if options.sign == "scene" else draft.voids  # in a scene, votes tell which spaces hold air
    occupancy, voids, chambers = draft.solid, None if modelled is None else modelled.inside, [0] * patches.meshes
    indoors = options.sign == "scene" and not options.fill_cavities
    if passes:
        if voids is not None:  # they are no chambers, so they sit the flood out as solid
            occupancy = replace(occupancy, inside=united(occupancy.inside, voids))
        edges = crossed_edges(capped.view.points, capped.view.corners, pairs, capped.view.sides)
        votes = votes_for_air(draft.topology, draft.walls) if indoors else None
        sealed = seal_leaks(occupancy, pairs, marks, edges, passes, votes)
        occupancy, pairs, marks, chambers = sealed.occupancy, sealed.pairs, sealed.marks, sealed.chambers
        if modelled is not None:
            voids = resampled(modelled, pairs.leaf_ids)
            occupancy = replace(occupancy, inside=without(occupancy.inside, voids))

    thin = find_thin_parts(capped.triangles, patches, capped.view, pairs, occupancy, in_doubt=bool(passes))
    tallies, skin = patch_tallies(patches, draft.walls.weights), None  # a GPU is busy meanwhile
    if (thin_parts := thin.counts(patches)) is not None:
        occupancy, skin = grow_skin(capped.triangles, pairs, occupancy, thin.cells, marks)

    kept_air = complement(occupancy.inside) if indoors else None
    if voids is not None and not options.fill_cavities:
        kept_air = without(voids, occupancy.inside)
    # A void that holds no whole cell would be only a bubble.
    filled = fill_voids(
        occupancy, marks, None if kept_air is None else full_cells(kept_air, occupancy.layout.neighbors)
    )

    tallies |= {"holes_capped": capped.holes, "voids_kept": filled.kept}
    tallies["voids_filled"] = [sum(each) for each in zip(chambers, filled.pockets, strict=True)]
    solid = MeshSolid(filled.occupancy, tallies, capped.triangles, pairs, marks, skin=skin)
    tallies["overlaps"] = [reasons & PILED_UP for reasons in solid.repairs]
    if thin_parts is None:
        return solid, np.zeros(patches.meshes, bool)
    tallies["thin_parts"] = (thin_parts * (np.bitwise_and(solid.repairs, SKINNED) > 0)).tolist()
    return solid, (thin_parts > 0) & (np.array(filled.large) > 0)
