"""Which parts of a source its surface has made thicker, told from the two meshes alone."""

from typing import NamedTuple

import numpy as np

from warpvdb._fidelity.comparison import Pair
from warpvdb._fidelity.sampling import SAMPLES, gauge_walls

# These are in voxels.
_THIN = 2.0  # no thicker part is thickened
_DEEPEST = 4.0  # nor does one come out thicker than this
_GAIN = 0.25  # on both sides together
_LEAST_GAP = 0.03  # on each side. A cap that passes close behind a wall is on one side only

_NO_THICKNESS = 1e-5  # of the source's longest side: as good as none in float32, and far below the finest voxel


class ThinParts(NamedTuple):
    """Shares are of the source's area."""

    sheets: float
    """The share that had no thickness."""
    before: np.ndarray
    """The thickness at each other sample that was thickened, ascending, in world units."""
    after: np.ndarray

    @property
    def solids(self) -> float:
        return len(self.before) / SAMPLES


def find_thin_parts(pair: Pair, voxel_size: float) -> ThinParts:
    chosen = np.logical_and(*pair.near_and_inside)
    if not chosen.any():
        return ThinParts(0.0, np.zeros(0), np.zeros(0))
    least, depth = _LEAST_GAP * voxel_size, _DEEPEST * voxel_size
    before, front, back = gauge_walls(pair.source_tree, pair.surface_tree, pair.source_samples, chosen, least, depth)
    thickened = (before < _THIN * voxel_size) & (front + back > _GAIN * voxel_size) & (np.minimum(front, back) > least)
    sheet = before < _NO_THICKNESS * np.ptp(pair.source.bounds, axis=0).max()
    solids = np.flatnonzero(thickened & ~sheet)
    solids = solids[np.argsort(before[solids], kind="stable")]
    return ThinParts(float((thickened & sheet).mean()), before[solids], (before + front + back)[solids])
