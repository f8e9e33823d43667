"""How true a reconstructed surface is to its points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._sensors.points.cloud import some_points
from warpvdb._sensors.points.reconstruct import Reconstruction

_MEASURED = 20_000  # points
_NEAR = 1.5  # voxels
_MOST_LOST = 0.05  # of the points
_ROUGHEST = 0.55  # points at random in a volume have 0.7
_FEW_HANDLES = 20
_SAMPLES_PER_HANDLE = 1000
_MOST_MADE_UP = 1 / 3  # of the faces; an unscanned underside is less


class PointFit(NamedTuple):
    within: float  # the distance up to which a point is on the surface
    median_distance: float  # from the points to the surface
    lost_points: float  # the share that is farther than `within`
    new_area: float  # the share of the surface that has no points on it
    warnings: tuple[str, ...]


def measure_fit(
    points: wp.array,
    distances_to_surface: Callable[[np.ndarray], np.ndarray],
    steps: Reconstruction,
    made_up: float,
    handles: int,
    tolerance: float,
) -> PointFit:
    """`made_up` is the share without points, `handles` are the closed surface's, and `tolerance` is simplifying's."""
    cloud = steps.cloud
    distances = distances_to_surface(some_points(points, _MEASURED))
    within = max(_NEAR * steps.lattice.voxel_size, cloud.samples.cell * cloud.unit) + tolerance  # cells grow with noise
    lost = float((distances > within).mean())
    warnings = []
    if lost > _MOST_LOST:
        warnings.append(
            f"{lost:.0%} of the points are over {within:.3g} from the surface: they are strays or noise, "
            "or parts too thin for their spacing, or the surface has too few faces."
        )
    if cloud.roughness > _ROUGHEST:
        warnings.append("The points show no clear surface: they fill a volume, or are too noisy or too few.")
    if handles > max(_FEW_HANDLES, cloud.samples.points.size / _SAMPLES_PER_HANDLE):
        warnings.append(
            f"The surface has about {handles:,} handles. Unless the object has, its walls are too thin for these "
            "points; give normals or viewpoints, or use another resolution."
        )
    if made_up > _MOST_MADE_UP:
        warnings.append(
            f"{made_up:.0%} of the surface has no points on it, and was made up to close it; "
            "--open or closed=False leaves that out."
        )
    return PointFit(within, float(np.median(distances)), lost, made_up, tuple(warnings))
