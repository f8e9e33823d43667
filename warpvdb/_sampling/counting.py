"""From walls to inner samples: crossings counted along lattice lines, with caps where walls are open."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import upload, upload_int32
from warpvdb._runtime.ordering import sorted_unique
from warpvdb._sampling.caps import Caps, sample_caps, sites_near_caps
from warpvdb._sampling.crossings import count_inside
from warpvdb._sampling.marks import Marks
from warpvdb._sampling.occupancy import Occupancy, columns_of, leaking_leaves
from warpvdb._sampling.pairs import Pairs, find_pairs
from warpvdb._sampling.rim_tree import rim_forest
from warpvdb._sampling.sites import joined, site_bits
from warpvdb._sampling.triangles import Triangles
from warpvdb._sampling.walls import Walls

wp.set_module_options(FORWARD_ONLY)

_PAIR_REACH = 2.0  # voxels: a skin's radius and one more
_MOST_ROUNDS = 500  # each follows a cap one leaf past the searched box


@dataclass(frozen=True, eq=False)
class Count:
    occupancy: Occupancy
    pairs: Pairs
    marks: Marks
    caps: Caps | None
    capped_rims: np.ndarray  # for each mesh


@wp.kernel
def _unite_masks(first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64]) -> None:
    i = first + wp.tid()
    masks[i] = masks[i] | other[i]


def inside_of(walls: Walls, weights: np.ndarray, pairs: Pairs, occupancy: Occupancy) -> wp.array:
    """Masks of what some of the closed patches enclose, on the sites that the pairs and the occupancy share."""
    return count_inside(walls.patches, upload_int32(weights, occupancy.device), pairs, occupancy.columns)[0]


def count_walls(triangles: Triangles, walls: Walls, likely_leaves: int, *, as_written: bool) -> Count:
    device, meshes, patches, rims = triangles.device, triangles.meshes, walls.patches, walls.rims
    weights, capped_rims = upload_int32(walls.weights, device), np.zeros(meshes, int)
    if rims is not None:
        capped_rims = patches.by_mesh(rims.loop_counts * (walls.weights != 0)).astype(int)
    capped = capped_rims > 0
    # A closed surface that passes through itself has lobes that are inside out, and those are solid too.
    either_way = upload((capped_rims + patches.by_mesh(walls.hollow) == 0) | as_written, wp.bool, device)
    if rims is None or not capped.any():
        pairs = find_pairs(triangles, _PAIR_REACH, likely_leaves)
        columns = columns_of(pairs.sites, meshes)
        inside, marks = count_inside(patches, weights, pairs, columns, either_way=either_way)
        return Count(Occupancy(pairs.sites, meshes, columns, inside), pairs, marks, None, capped_rims)

    edges = patches.by_mesh(rims.padded_edges * (walls.weights != 0)).astype(int)
    forest = rim_forest(patches.view, rims, weights, capped_rims, edges)
    cap_sites = sites_near_caps(triangles, forest, capped.nonzero()[0])
    pairs = find_pairs(triangles, _PAIR_REACH, likely_leaves, cap_sites)
    for _ in range(_MOST_ROUNDS):
        caps, columns = sample_caps(forest, cap_sites, max(edges.tolist())), columns_of(pairs.sites, meshes)
        inside, marks = count_inside(patches, weights, pairs, columns, caps=caps, either_way=either_way)
        occupancy = Occupancy(pairs.sites, meshes, columns, inside)
        # In front of an open wall the winding number is negative, which must not eat into a closed part.
        if not as_written and patches.share_a_mesh and (sealed := walls.sealed & capped[patches.mesh]).any():
            launch(
                _unite_masks, inside.size, device, inside, inside_of(walls, walls.weights * sealed, pairs, occupancy)
            )
        leaks = leaking_leaves(occupancy)
        if leaks is None:
            return Count(occupancy, pairs, marks, caps, capped_rims)
        cap_sites = sorted_unique(joined(cap_sites, leaks), site_bits(meshes))
        pairs = pairs.on(sorted_unique(joined(pairs.sites, leaks), site_bits(meshes)))
    raise LimitError("the caps over this mesh's holes reach too far from it; try sign='flood' or sign='shell'")
