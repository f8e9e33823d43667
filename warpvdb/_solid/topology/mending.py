"""A batch's topology, with its cracks welded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._solid.topology.boundary import Boundary, find_boundary
from warpvdb._solid.topology.cracks import match_cracks, weld_cracks
from warpvdb._solid.topology.edge_tree import edge_tree
from warpvdb._solid.topology.patches import Patches, find_patches
from warpvdb._solid.topology.size import model_sizes
from warpvdb._solid.triangles import Triangles

_NEARLY_CLOSED = 0.04  # a patch whose openings are a smaller share of its area needs no rays to be a wall
# The patches must be found again after welding. That pays if it joins this share of the open ones, by area; a few
# cracks are stitched later, like any slit.
_WORTH_WELDING = 0.1


@dataclass(frozen=True, eq=False)
class Topology:
    triangles: Triangles
    patches: Patches
    boundary: Boundary | None

    @cached_property
    def closed(self) -> np.ndarray:
        """Which patches are closed, or nearly so."""
        if self.boundary is None:
            return np.ones(self.patches.count, bool)
        return self.boundary.opening <= _NEARLY_CLOSED * self.patches.area

    @cached_property
    def sizes(self) -> np.ndarray:
        return model_sizes(self.triangles, self.patches.view)

    @cached_property
    def edge_tree(self) -> wp.Bvh:
        assert self.boundary is not None
        return edge_tree(self.boundary.loops)


def _topology_of(triangles: Triangles) -> Topology:
    patches = find_patches(triangles)
    return Topology(triangles, patches, find_boundary(patches))


def mended_topology(triangles: Triangles) -> Topology:
    found = _topology_of(triangles)
    if found.boundary is None or found.closed.all():
        return found
    patches = found.patches
    enough = _WORTH_WELDING * patches.by_mesh(patches.area * ~found.closed)
    chosen = ~found.closed & (patches.open_edges > patches.crowded_edges)
    if not (patches.by_mesh(patches.area * chosen) > enough).any():
        return found
    vertices, welded_edges = match_cracks(found.boundary.loops, patches, found.edge_tree, chosen, found.sizes)
    cracked = patches.by_mesh(patches.area * (2 * welded_edges > patches.boundary_edges)) > enough
    return _topology_of(weld_cracks(triangles, patches, vertices, cracked)) if cracked.any() else found
