"""Whether a repaired surface holds the same solid as the voxels do, at random samples away from it."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._repair.probing import Closed, as_closed, comes_near, encloses
from warpvdb._repair.surface import Space, Surface
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read, zeros
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.occupancy import Occupancy, is_inside
from warpvdb._solid.lattice import Lattice

wp.set_module_options(FORWARD_ONLY)

_SAMPLES = 8192
_FEWEST_INSIDE = _SAMPLES // 50  # shares are taken of at least so many, or chance would decide for a thin model
_NEAR = 2.5  # voxels; nearer to the surface, the voxels thicken sheets and close crevices


class Disagreement(NamedTuple):
    """Shares of all that is inside either."""

    missing: float  # inside the voxels' solid only
    surplus: float  # inside the surface only


@wp.kernel
def _compare(
    first: int,
    closed: Closed,
    columns: Columns,
    inside: wp.array[wp.uint64],
    low: wp.vec3i,
    high: wp.vec3i,
    origin: wp.vec3d,
    voxel: wp.float64,
    near: wp.float64,
    counts: wp.array[int],
) -> None:
    """Counts one sample under 1 if the voxels have it inside, 2 if the surface has, and 3 if both have."""
    state = wp.rand_init(0, first + wp.tid())
    sample = wp.vec3i()
    for axis in range(3):
        sample[axis] = wp.randi(state, low[axis], high[axis] + 1)
    point = origin + wp.vec3d(sample) * voxel
    verdict = int(is_inside(columns, inside, 0, sample)) + 2 * int(encloses(closed, point))
    if verdict != 0:
        if not comes_near(closed, point, near):
            add_int32(counts, verdict, 1)


def disagreement(
    surface: Surface, space: Space, samples: Occupancy, lattice: Lattice, thickness: float
) -> Disagreement:
    """`thickness` is that of the sheets, which the voxels know nothing of."""
    device = surface.points.device
    low, high = np.rint(lattice.to_voxels(space.bounds / space.scale)).astype(int).tolist()
    counts = zeros(4, wp.int32, device)
    launch(
        _compare,
        _SAMPLES,
        device,
        as_closed(surface, space),
        samples.columns,
        samples.inside,
        tuple(low),
        tuple(high),
        tuple(each * space.scale for each in lattice.origin),
        lattice.voxel_size * space.scale,
        max(_NEAR * lattice.voxel_size * space.scale, thickness),
        counts,
        grain=256,
    )
    _, missing, surplus, both = read(counts)
    total = max(missing + surplus + both, _FEWEST_INSIDE)
    return Disagreement(missing / total, surplus / total)
