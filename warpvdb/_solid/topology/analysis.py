"""A batch's topology, with its cracks welded."""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._solid.thresholds import WORTH_WELDING
from warpvdb._solid.topology.boundary import Loops, find_loops
from warpvdb._solid.topology.closure import Closure, find_closure
from warpvdb._solid.topology.cracks import match_cracks, weld_cracks
from warpvdb._solid.topology.edge_tree import edge_tree
from warpvdb._solid.topology.patches import Patches, find_patches
from warpvdb._solid.triangles import Triangles


@dataclass(frozen=True, eq=False)
class Topology:
    triangles: Triangles
    patches: Patches
    loops: "Loops | None"
    closure: Closure

    @cached_property
    def edge_tree(self) -> wp.Bvh:
        assert self.loops is not None
        return edge_tree(self.loops)


def _as_found(triangles: Triangles) -> Topology:
    patches = find_patches(triangles)
    loops = find_loops(patches)
    return Topology(triangles, patches, loops, find_closure(patches, loops))


def find_topology(triangles: Triangles) -> Topology:
    found = _as_found(triangles)
    patches = found.patches
    is_open = ~found.closure.closed
    if found.loops is None or not is_open.any():
        return found
    enough = WORTH_WELDING * patches.by_mesh(patches.area * is_open)
    chosen = is_open & (patches.open_edges > patches.crowded_edges)
    if not (patches.by_mesh(patches.area * chosen) > enough).any():
        return found
    vertices, welded_edges = match_cracks(found.loops, patches, found.edge_tree, chosen)
    cracked = patches.by_mesh(patches.area * (2 * welded_edges > patches.boundary_edges)) > enough
    return _as_found(weld_cracks(triangles, patches, vertices, cracked)) if cracked.any() else found
