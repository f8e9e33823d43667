"""Which patches bound the solid, and which way they face."""

from dataclasses import dataclass

import numpy as np

from warpvdb._solid.topology.boundary import Rims, find_rims
from warpvdb._solid.topology.patches import Patches, find_patches
from warpvdb._solid.triangles import Triangles

_NEARLY_CLOSED = 0.04  # a patch whose openings are a smaller share of its area needs no rays to be a wall


@dataclass(frozen=True, eq=False)
class Walls:
    """Arrays have one entry for each patch."""

    patches: Patches
    rims: Rims | None
    weights: np.ndarray  # 1 if the solid lies behind the patch, -1 if in front, 0 for a sheet or a buried patch
    hollow: np.ndarray  # the patch bounds a modelled void

    @property
    def sealed(self) -> np.ndarray:
        return self.patches.rim_edges == 0

    @property
    def flipped_faces(self) -> np.ndarray:
        """How many of each patch's faces were written with their fronts toward the solid."""
        turned, faces = self.patches.turned_faces, self.patches.faces
        return np.where(self.weights > 0, turned, faces - turned) * (self.weights != 0)


def walls_as_written(triangles: Triangles) -> Walls:
    patches = find_patches(triangles, as_written=True)
    return Walls(patches, find_rims(patches), np.ones(patches.count, int), np.zeros(patches.count, bool))


def choose_walls(triangles: Triangles, *, keep_hollows: bool) -> Walls:
    patches = find_patches(triangles)
    rims = find_rims(patches)
    closed = np.ones(patches.count, bool) if rims is None else rims.opening <= _NEARLY_CLOSED * patches.area
    outward = np.where(patches.volume < 0, -1, 1)
    if not closed.all():
        from warpvdb._solid.sign.visibility import (
            orient_by_sight,  # most meshes need no rays, nor the time to parse them
        )

        outward = orient_by_sight(triangles, patches, outward, ~closed)
    hollow = np.zeros(patches.count, bool)
    if keep_hollows and patches.share_a_mesh:
        from warpvdb._solid.sign.hollows import find_hollows

        hollow = find_hollows(triangles, patches, outward, closed)
    return Walls(patches, rims, np.where(hollow, -outward, outward), hollow)
