"""Whether a repaired surface holds the same solid as the voxels do, at random samples away from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, comes_near, encloses
from warpvdb._repair.surface import Space, Surface, boxes_of
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, upload, zeros
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.occupancy import Occupancy, is_inside
from warpvdb._solid.lattice import Lattice

wp.set_module_options(FORWARD_ONLY)

_SAMPLES = wp.constant(8192)  # for each mesh
_FEWEST_INSIDE = _SAMPLES // 50  # shares are taken of at least so many, or chance would decide for a thin model
_NEAR = 2.5  # voxels; nearer to the surface, the voxels thicken sheets and close crevices


class Disagreement(NamedTuple):
    """For each mesh, shares of all that is inside either."""

    missing: np.ndarray  # inside the voxels' solid only
    surplus: np.ndarray  # inside the surface only


# The columns of a table with a row for each mesh. The first two are its box in voxels, and the rest are scaled.
_LOW, _HIGH, _ORIGIN, _VOXEL, _REACH = map(wp.constant, (0, 3, 6, 9, 10))


@wp.kernel
def _compare(
    first: int,
    boxes: FaceBoxes,
    columns: Columns,
    inside: wp.array[wp.uint64],
    table: wp.array2d[wp.float64],
    counts: wp.array[int],
) -> None:
    """Counts one sample under 1 if the voxels have it inside, 2 if the surface has, and 3 if both have."""
    mesh = (first + wp.tid()) // _SAMPLES
    state = wp.rand_init(0, (first + wp.tid()) % _SAMPLES)
    sample = wp.vec3i()
    point = wp.vec3d()
    for axis in range(3):
        sample[axis] = wp.randi(state, int(table[mesh, _LOW + axis]), int(table[mesh, _HIGH + axis]) + 1)
        point[axis] = table[mesh, _ORIGIN + axis] + wp.float64(sample[axis]) * table[mesh, _VOXEL]
    verdict = int(is_inside(columns, inside, mesh, sample)) + 2 * int(encloses(boxes, mesh, point))
    if verdict != 0:
        if not comes_near(boxes, mesh, point, table[mesh, _REACH]):
            add_int32(counts, 4 * mesh + verdict, 1)


def disagreement(
    surface: Surface, space: Space, samples: Occupancy, lattices: Sequence[Lattice], thicknesses: np.ndarray
) -> Disagreement:
    """`thicknesses` are those of the sheets, which the voxels know nothing of."""
    device = space.device
    voxels = np.array([lattice.voxel_size for lattice in lattices]) * space.scales
    origins = np.array([lattice.origin for lattice in lattices]) * space.scales[:, None]
    ends = np.rint((space.bounds - origins[:, None]) / voxels[:, None, None])
    rows = np.column_stack([ends.reshape(-1, 6), origins, voxels, np.maximum(_NEAR * voxels, thicknesses)])
    counts = zeros(4 * space.meshes, wp.int32, device)
    launch(
        _compare,
        _SAMPLES * space.meshes,
        device,
        boxes_of(surface, space),
        samples.columns,
        samples.inside,
        upload(rows, wp.float64, device),
        counts,
        grain=256,
    )
    _, missing, surplus, both = read_array(counts).reshape(-1, 4).T
    total = (missing + surplus + both).clip(_FEWEST_INSIDE)
    return Disagreement(missing / total, surplus / total)
