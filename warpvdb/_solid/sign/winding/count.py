"""From faces as written to inner samples: crossings counted along lattice lines, corrected where the mesh is open."""

from dataclasses import dataclass

import numpy as np

from warpvdb._errors import LimitError
from warpvdb._runtime.memory import joined
from warpvdb._runtime.ordering import sorted_unique
from warpvdb._solid.binning.leaf_ids import id_bits
from warpvdb._solid.binning.occupancy import Occupancy, find_leaks
from warpvdb._solid.binning.pairs import PAIR_REACH, Pairs, find_pairs
from warpvdb._solid.binning.repair_marks import Marks, blank_marks
from warpvdb._solid.binning.winding_caps import WindingCaps
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.sign.winding.level_set import leaves_near_caps, sample_caps
from warpvdb._solid.sign.winding.loop_tree import loop_forest
from warpvdb._solid.topology.boundary import find_loops
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles

_MOST_ROUNDS = 500  # each follows a cap one leaf past the searched box


@dataclass(frozen=True, eq=False)
class Count:
    occupancy: Occupancy
    pairs: Pairs
    marks: Marks
    caps: "WindingCaps | None"
    loops: list[int]  # for each mesh


def winding_inside(triangles: Triangles, patches: Patches, likely_leaves: int) -> Count:
    """Where the generalized winding number is at least one half in size."""
    meshes = triangles.meshes
    boundary = find_loops(patches)
    forest, loops, edges = (None, [0] * meshes, []) if boundary is None else loop_forest(boundary)
    cap_leaf_ids = None
    if forest is not None and any(loops):
        cap_leaf_ids = leaves_near_caps(triangles, forest, (mesh for mesh in range(meshes) if loops[mesh]))
    for _ in range(_MOST_ROUNDS):
        pairs = find_pairs(triangles, PAIR_REACH, likely_leaves, cap_leaf_ids)
        marks = blank_marks(pairs.leaf_ids, meshes)
        caps = None if forest is None or cap_leaf_ids is None else sample_caps(forest, cap_leaf_ids, max(edges), marks)
        weights = np.ones(patches.count)
        either_way = np.ones(meshes, bool)
        inside = count_inside(
            triangles,
            patches.view,
            weights,
            pairs,
            marks,
            either_way=either_way,
            contacts=patches.share_a_mesh,
            caps=caps,
        )
        occupancy = Occupancy(pairs.layout, inside)
        if cap_leaf_ids is None or (more := find_leaks(occupancy).leaf_ids()) is None:
            return Count(occupancy, pairs, marks, caps, loops)
        cap_leaf_ids = sorted_unique(joined(cap_leaf_ids, more), id_bits(meshes))
    raise LimitError("the caps over this mesh's holes reach too far from it; try sign='auto'")
