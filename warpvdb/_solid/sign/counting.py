"""From walls to inner samples: crossings counted along lattice lines, with caps where walls are open."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import joined, upload, upload_int32
from warpvdb._runtime.ordering import sorted_unique
from warpvdb._solid.binning.marks import Marks, blank_marks
from warpvdb._solid.binning.occupancy import Occupancy, find_leaks
from warpvdb._solid.binning.pairs import Pairs, find_pairs
from warpvdb._solid.binning.sites import site_bits
from warpvdb._solid.binning.winding_samples import Caps
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.sign.walls import Walls
from warpvdb._solid.sign.winding.level_set import sample_caps, sites_near_caps
from warpvdb._solid.sign.winding.loop_tree import rim_forest
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_PAIR_REACH = 2.0  # voxels: a skin's radius and one more
_MOST_ROUNDS = 500  # each follows a cap one leaf past the searched box


@dataclass(frozen=True, eq=False)
class Count:
    occupancy: Occupancy
    pairs: Pairs
    marks: Marks
    caps: "Caps | None"
    capped_rims: list[int]  # for each mesh


@wp.kernel
def _unite_masks(first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64]) -> None:
    i = first + wp.tid()
    masks[i] = masks[i] | other[i]


def inside_of(walls: Walls, weights: np.ndarray, pairs: Pairs) -> wp.array:
    """Masks of what some of the closed patches enclose, on the pairs' sites."""
    unread = blank_marks(pairs.sites, walls.patches.meshes)
    return count_inside(walls.patches, upload_int32(weights, pairs.sites.device), pairs, unread)


def count_walls(triangles: Triangles, walls: Walls, likely_leaves: int, *, as_written: bool) -> Iterator[Count]:
    """Counts, of which the last one holds. Nearly always that is the first, so work on each may start at once."""
    device, meshes, patches, rims = triangles.device, triangles.meshes, walls.patches, walls.rims
    weights, loops, edges = upload_int32(walls.weights, device), [0] * meshes, [0] * meshes
    if rims is not None:
        walled = walls.weights != 0
        loops, edges = (patches.whole_by_mesh(each * walled) for each in (rims.loop_counts, rims.padded_edges))
    # A closed surface that passes through itself has lobes that are inside out, and those are solid too.
    one_way = zip(loops, patches.whole_by_mesh(walls.hollow), strict=True)
    either_way = upload(np.array([as_written or not any(each) for each in one_way], np.int32), wp.int32, device)
    if rims is None or not any(loops):
        pairs = find_pairs(triangles, _PAIR_REACH, likely_leaves)
        marks = blank_marks(pairs.sites, meshes)
        inside = count_inside(patches, weights, pairs, marks, None, either_way)
        yield Count(Occupancy(pairs.sites, meshes, pairs.columns, inside), pairs, marks, None, loops)
        return

    forest = rim_forest(patches.view, rims, weights, loops, edges)
    cap_sites = sites_near_caps(triangles, forest, (mesh for mesh in range(meshes) if loops[mesh]))
    for _ in range(_MOST_ROUNDS):
        pairs = find_pairs(triangles, _PAIR_REACH, likely_leaves, cap_sites)
        marks = blank_marks(pairs.sites, meshes)
        caps = sample_caps(forest, cap_sites, max(edges), marks)
        inside = count_inside(patches, weights, pairs, marks, caps, either_way)
        # In front of an open wall the winding number is negative, which must not eat into a closed part.
        if not as_written and patches.share_a_mesh and (sealed := walls.sealed * np.sign(loops)[patches.mesh]).any():
            launch(_unite_masks, inside.size, device, inside, inside_of(walls, walls.weights * sealed, pairs))
        occupancy = Occupancy(pairs.sites, meshes, pairs.columns, inside)
        leaks = find_leaks(occupancy)
        yield Count(occupancy, pairs, marks, caps, loops)
        if (more := leaks.sites()) is None:
            return
        cap_sites = sorted_unique(joined(cap_sites, more), site_bits(meshes))
    raise LimitError("the caps over this mesh's holes reach too far from it; try sign='flood' or sign='shell'")
