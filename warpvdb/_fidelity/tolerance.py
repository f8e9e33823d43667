"""The coarsest voxels whose surface keeps a tolerance, found by trying them from coarse to fine."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._errors import LimitError
from warpvdb._fidelity import sampling
from warpvdb._limits import MAX_RESOLUTION
from warpvdb._mesh.measures import mass_properties, sample_surface
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import require_memory, upload

# Voxel sizes, in tolerances. A fitted surface seldom strays by a fifth of a voxel; an offset one cannot be checked.
_USUAL, _UNCHECKED, _FINEST = 5.0, 3.0, 2.0
_STEP = 1.5
_COARSEST_RESOLUTION = 64
_GOOD_ENOUGH = 1.5  # tolerances. Simplifying seldom adds its whole share in the very place of the largest error
_MOST_OPTIONAL_FACES = 2_000_000  # for voxels finer than the usual ones
_BYTES_PER_AREA = 1000  # at the peak of fitting and simplifying, for each square voxel of surface
_FARTHEST_SKIN = 1.25  # voxels
_SAMPLES, _CORNERS = 65_536, 65_536


class Misses(NamedTuple):
    """The points of a source and of its surface that are farther from the other than some distance."""

    points: int
    largest: float


class Gauge:
    """Points all over a source, its corners among them, to hold against surfaces."""

    def __init__(self, source: Fit, area: float) -> None:
        mesh = source.mesh
        samples = sample_surface(mesh.vertices, mesh.faces, area, _SAMPLES, 0, wp.float64)
        corners = sampling.corners_of(mesh, _CORNERS).numpy()
        self._source, self._points = source, np.r_[samples.points.numpy(), corners]
        # A corner has no normal. Any direction serves to start its rays off the faces.
        self._normals = np.r_[samples.normals.numpy(), np.broadcast_to([0.48, 0.6, 0.64], corners.shape)]

    def misses(self, surface: Fit, distance: float, voxel_size: float) -> Misses:
        """Caps and plugs are far from the source on purpose, so the vertices of a surface with any are left out."""
        far, outward = (
            self._visible_beyond(surface, distance),
            sampling.distances_to(self._source, surface.mesh.vertices),
        )
        if outward.max() < _FARTHEST_SKIN * voxel_size:
            far = np.r_[far, outward[outward > distance]]
        return Misses(len(far), float(far.max(initial=0)))

    def _visible_beyond(self, surface: Fit, distance: float) -> np.ndarray:
        device = surface.mesh.device
        distances = sampling.distances_to(surface, upload(self._points, wp.float64, device))
        far = distances > distance
        if not far.any():
            return distances[far]
        points, normals = (upload(each[far], wp.float64, device) for each in (self._points, self._normals))
        return np.compress(sampling.seen_from_outside(self._source, points, normals), distances[far])


class ResolutionSearch:
    """`resolution` is the one to try. It counts voxels along `longest`.

    A surface that is not meant to lie on its source is not `checked`, and gets one try.
    """

    def __init__(self, source: TriangleMesh, longest: float, tolerance: float, *, checked: bool) -> None:
        self._source, self._longest, self._tolerance, self._checked = source, longest, tolerance, checked
        self._area = mass_properties(source.vertices, source.faces, source.bounds).area
        self._before: Misses | None = None
        voxel = (_USUAL if checked else _UNCHECKED) * tolerance
        if longest > MAX_RESOLUTION * voxel:
            raise LimitError(
                f"tolerance={tolerance:g} needs a resolution of {longest / voxel:,.0f} and the limit is "
                f"{MAX_RESOLUTION:,}; use a tolerance above {tolerance * longest / voxel / MAX_RESOLUTION:.2g}, "
                "in the mesh's own units"
            )
        self.usual = self.resolution = max(math.ceil(longest / voxel), _COARSEST_RESOLUTION)
        if checked:
            self.resolution = _COARSEST_RESOLUTION
        else:
            self._require_room()

    @cached_property
    def _gauge(self) -> Gauge:
        return Gauge(Fit(self._source), self._area)

    def refine(self, surface: TriangleMesh) -> bool:
        """Given the surface at `resolution`, moves that on to a finer one, if that is needed and worth its cost."""
        if not self._checked or not surface.num_faces:
            return False
        before = self._before
        misses = self._gauge.misses(Fit(surface), self._tolerance, self._longest / self.resolution)
        if misses.largest <= _GOOD_ENOUGH * self._tolerance:
            return False
        self._before = misses
        if self.resolution < self.usual:
            self._require_room()
            finer = math.ceil(self.resolution * _STEP**2)
            self.resolution = self.usual if finer * _STEP > self.usual else finer
            return True
        finer = math.ceil(self.resolution * _STEP)
        # What does not get better is not the voxels' fault, such as the faces behind a leak that was sealed.
        stuck = before is not None and misses.points > 0.7 * before.points and misses.largest > 0.8 * before.largest
        too_fine = finer > MAX_RESOLUTION or self._longest / finer < _FINEST * self._tolerance
        if stuck or too_fine or surface.num_faces * _STEP**2 > _MOST_OPTIONAL_FACES:
            return False
        self.resolution = finer
        return True

    def _require_room(self) -> None:
        nbytes = int(_BYTES_PER_AREA * self._area * (self.usual / self._longest) ** 2)
        require_memory(nbytes, self._source.device, f"tolerance={self._tolerance:g}, at resolution {self.usual:,},")
