"""Which meshes have closed parts too thin for marching cubes to keep their volume."""

import numpy as np

from warpvdb._solid.solid import MendedSolid, Solid
from warpvdb._solid.thresholds import MOST_SKIN_SHARE, THIN_PART

_FLAT = 1e-3  # voxels; a closed patch that is thinner is a double-sided sheet
_ZONE_PER_VOXEL = 4  # about so many samples lie around a skin for each voxel that it adds


def has_thin_closed_parts(solid: Solid, meshes: int) -> list[bool]:
    """For each mesh. It asks the device nothing."""
    if not isinstance(solid, MendedSolid):
        return [False] * meshes
    topology = solid.walls.topology
    patches = topology.patches
    closed = topology.closure.closed & (solid.walls.weights != 0)
    spans = np.take(topology.triangles.spans, patches.mesh)
    volumes = np.abs(topology.closure.volume) * spans**3
    thickness = 2 * volumes / np.maximum(patches.area * spans**2, 1e-30)
    has_thin_part = patches.by_mesh(closed & (thickness > _FLAT) & (thickness < THIN_PART)) > 0
    if solid.skin is None:
        return has_thin_part.tolist()

    # A thin flange on a thick body. Where there are sheets, their skins would hide its own.
    added = np.diff(solid.skin.zone.voxel_starts) / _ZONE_PER_VOXEL
    has_flange = (patches.by_mesh(~closed | (thickness <= _FLAT)) == 0) & (
        added > MOST_SKIN_SHARE * patches.by_mesh(volumes)
    )
    return (has_thin_part | has_flange).tolist()
