"""From faces as written to inner samples: crossings counted along lattice lines, corrected where the mesh is open."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.keys import neighbor_step
from warpvdb._grid.masks import box_word
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.bits import NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, joined, part, read, zeros
from warpvdb._runtime.ordering import sorted_unique
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.leaf_ids import id_bits, leaf_id_of, leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Occupancy, inside_word
from warpvdb._solid.binning.pairs import PAIR_REACH, Pairs, find_pairs
from warpvdb._solid.binning.repair_marks import Marks, blank_marks
from warpvdb._solid.binning.winding_caps import WindingCaps
from warpvdb._solid.sign.crossings import count_inside
from warpvdb._solid.sign.winding.level_set import leaves_near_caps, sample_caps
from warpvdb._solid.sign.winding.loop_tree import loop_forest
from warpvdb._solid.topology.boundary import find_loops
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

_MOST_ROUNDS = 500  # each follows a cap one leaf past the searched box


@dataclass(frozen=True, eq=False)
class Count:
    occupancy: Occupancy
    pairs: Pairs
    marks: Marks
    caps: "WindingCaps | None"
    loops: list[int]  # for each mesh


@wp.kernel
def _find_loose_ends(
    first: int,
    leaf_ids: wp.array[wp.int64],
    columns: Columns,
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    found: wp.array[wp.int64],
    count: wp.array[int],
) -> None:
    """A thread holds a leaf's border against one missing neighbour, and lists both if they differ."""
    i = first + wp.tid()
    leaf = i // 27
    if neighbors[leaf, i % 27] >= 0:
        return
    step = neighbor_step(i % 27)
    mesh = mesh_of_id(leaf_ids[leaf])
    other = leaf_of_id(leaf_ids[leaf]) + step
    beyond = inside_word(columns, inside, mesh, other, 0)
    differing = wp.uint64(0)
    for x in range(8):
        differing |= box_word(step * 7, step * 7 + wp.vec3i(7), x) & (inside[8 * leaf + x] ^ beyond)
    if differing != NO_BITS:
        at = add_int32(count, 0, 2)
        if at + 1 < found.shape[0]:
            found[at] = leaf_ids[leaf]
            found[at + 1] = leaf_id_of(mesh, other)


def _loose_ends(solid: Occupancy) -> wp.array | None:
    """Leaves on both sides of places where the surface runs out of the listed leaves. With none, it is closed."""
    found = empty(4 * solid.count, wp.int64, solid.device)
    count = zeros(1, wp.int32, solid.device)
    threads = 27 * solid.count
    launch(
        _find_loose_ends,
        threads,
        solid.device,
        solid.leaf_ids,
        solid.columns,
        solid.inside,
        solid.neighbors,
        found,
        count,
    )
    (listed,) = read(count)
    return part(found, 0, min(listed, found.size)) if listed else None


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
        if cap_leaf_ids is None or (more := _loose_ends(occupancy)) is None:
            return Count(occupancy, pairs, marks, caps, loops)
        cap_leaf_ids = sorted_unique(joined(cap_leaf_ids, more), id_bits(meshes))
    raise LimitError("the caps over this mesh's holes reach too far from it; try sign='auto'")
