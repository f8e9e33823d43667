"""The steps from raw points to a distance field."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._defaults import BAND
from warpvdb._errors import InputError
from warpvdb._grid.leaves import Leaves
from warpvdb._sensors.points.band import narrow_band
from warpvdb._sensors.points.cloud import SMALLEST_GROUP, Cloud, clean_cloud
from warpvdb._sensors.points.debris import remove_debris
from warpvdb._sensors.points.levels import descend, top_depth
from warpvdb._sensors.points.orientation import orient
from warpvdb._sensors.points.tree import build_tree
from warpvdb._solid.lattice import Lattice, Spacing

_LEEWAY = 1.6  # voxels by which the solid may pass the points' box; a flat scan gets this thickness


class Reconstruction(NamedTuple):
    leaves: Leaves
    distances: wp.array
    lattice: Lattice
    cloud: Cloud


def reconstruct(points: wp.array, normals: wp.array | None, spacing: Spacing) -> Reconstruction:
    cloud = clean_cloud(points, normals, spacing)
    samples, side = cloud.samples, float(np.ptp(cloud.box, axis=0).max())
    if not cloud.has_normals:
        orient(samples, side)

    # The levels count voxels from the corner of the one leaf at the top, which has the whole cloud in it.
    bounds = cloud.center + cloud.unit * cloud.box
    size, origin = spacing.lattice_around(bounds)
    box = (bounds - origin) / size + np.array([[-_LEEWAY], [_LEEWAY]])
    top = top_depth(float(np.ptp(box, axis=0).max()) + 1)
    corner = np.floor(box[0]) - 2**top
    lattice = Lattice(size, tuple((origin + size * corner).tolist()))

    tree = build_tree(samples, side, cloud.unit / size, (cloud.center - lattice.origin) / size)
    leaves, level = descend(tree, top, box - corner)
    remove_debris(leaves, level, tree, SMALLEST_GROUP)
    leaves, distances = narrow_band(leaves, level, BAND, size)
    if not leaves.count:
        raise InputError(f"the points enclose nothing at a voxel size of {size:.3g}; use smaller voxels")
    return Reconstruction(leaves, distances, lattice, cloud)
