"""A batch's topology, with its cracks welded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._solid.topology.boundary import Boundary, find_boundary
from warpvdb._solid.topology.cracks import weld_cracks
from warpvdb._solid.topology.edge_tree import edge_tree
from warpvdb._solid.topology.patches import Patches, find_patches
from warpvdb._solid.topology.size import model_sizes
from warpvdb._solid.triangles import Triangles

_NEARLY_CLOSED = 0.04  # a patch whose openings are a smaller share of its area needs no rays to be a wall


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
    if found.boundary is None or not (cracked := ~found.closed & (found.patches.open_edges > 0)).any():
        return found
    welded = weld_cracks(triangles, found.boundary.loops, found.edge_tree, cracked, found.sizes)
    return found if welded is None else _topology_of(welded)
