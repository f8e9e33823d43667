"""The steps from raw points to a distance field."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._defaults import BAND
from warpvdb._errors import InputError
from warpvdb._grid.leaves import Leaves
from warpvdb._sensors.points.band import narrow_band
from warpvdb._sensors.points.cloud import SMALLEST_GROUP, Cloud, Scan, clean_cloud
from warpvdb._sensors.points.debris import remove_debris
from warpvdb._sensors.points.facing import Facing, face_the_air
from warpvdb._sensors.points.levels import descend, top_depth
from warpvdb._sensors.points.tree import Tree, build_tree
from warpvdb._solid.lattice import Lattice, Spacing

_LEEWAY = 1.6  # voxels by which the solid may pass the points' box; a flat scan gets this thickness


class Reconstruction(NamedTuple):
    leaves: Leaves
    distances: wp.array
    lattice: Lattice
    cloud: Cloud
    facing: Facing
    tree: Tree  # in the lattice's voxels


def reconstruct(scan: Scan, spacing: Spacing) -> Reconstruction:
    cloud = clean_cloud(scan, spacing)
    samples, side = cloud.samples, float(np.ptp(cloud.box, axis=0).max())
    viewpoint = None if scan.viewpoint is None else (scan.viewpoint - cloud.center) / cloud.unit
    facing = face_the_air(samples, cloud.box, viewpoint)

    # The levels count voxels from the corner of the one leaf at the top, which has the whole cloud in it.
    bounds = cloud.center + cloud.unit * cloud.box
    size, origin = spacing.lattice_around(bounds)
    box = (bounds - origin) / size + np.array([[-_LEEWAY], [_LEEWAY]])
    top = top_depth(float(np.ptp(box, axis=0).max()) + 1)
    corner = np.floor(box[0]) - 2**top
    lattice = Lattice(size, tuple((origin + size * corner).tolist()))

    tree = build_tree(samples, side, cloud.unit / size, (cloud.center - lattice.origin) / size)
    # Across ground the winding number goes from -1/2 to 1/2, and across a closed surface from 0 to 1.
    leaves, level = descend(tree, top, box - corner, 0.0 if facing.is_ground else 0.5)
    remove_debris(leaves, level, tree, SMALLEST_GROUP)
    leaves, distances = narrow_band(leaves, level, BAND, -size if facing.is_room else size)
    if not leaves.count:
        raise InputError(f"the points enclose nothing at a voxel size of {size:.3g}; use smaller voxels")
    return Reconstruction(leaves, distances, lattice, cloud, facing, tree)
