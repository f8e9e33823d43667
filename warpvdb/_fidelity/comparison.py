"""Comparing a surface with its source."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._fidelity import sampling
from warpvdb._mesh.measures import SurfaceSamples, mass_properties
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._names import public
from warpvdb._runtime.loading import CompilingAhead

# Backward: the job's own thread comes from the other end.
COMPARING = "_bvh.crossings _fidelity.sampling _bvh.nearest _bvh.frames _bvh.probes _bvh.tree"


@public
@dataclass(frozen=True)
class Comparison:
    """How near a surface is to its source. Lengths are in world units, and areas are shares from 0 to 1."""

    mean_distance: float
    """From the surface to the source, averaged over the surface's area."""
    largest_distance: float
    """The largest of those distances, among the samples and some vertices."""
    new_area: float
    """The share of the surface that is farther than `within` from the source."""
    lost_area: float
    """The share of the source's visible area that is outside the surface and farther than `within` from it."""
    growth: float
    """How far the surface reaches beyond the source's bounding box."""
    volume: float
    """What the surface encloses."""
    within: float
    """The distance up to which the two count as the same."""
    _: KW_ONLY
    chamfer: float = math.nan
    """Half the sum of `mean_distance` and the mean distance from the source to the surface."""
    f_score: float = math.nan
    """2PR / (P + R), where P and R are the shares of the surface and of the source that are `within` of the other."""
    normal_consistency: float = math.nan
    """The mean of |cos| between a point's normal and that of the nearest point on the other mesh, both ways."""
    iou: float = math.nan
    """The volume inside both over that inside either, by winding numbers."""


class Pair:
    """A source and a surface on one device. A mesh with no area has no samples, and its shares are zero."""

    def __init__(self, source: TriangleMesh, surface: TriangleMesh, within: float) -> None:
        self.source, self.surface, self.within = source, surface, within
        self.source_mass = mass_properties(source.vertices, source.faces, source.bounds)
        self.surface_mass = mass_properties(surface.vertices, surface.faces, surface.bounds)

    @cached_property
    def source_tree(self) -> Fit:
        return Fit(self.source)

    @cached_property
    def surface_tree(self) -> Fit:
        return Fit(self.surface)

    @cached_property
    def source_samples(self) -> SurfaceSamples:
        return sampling.samples_of(self.source, self.source_mass.area)

    @cached_property
    def _to_source(self) -> sampling.Matches:
        return sampling.matches_in(self.source_tree, sampling.samples_of(self.surface, self.surface_mass.area))

    @property
    def distances(self) -> np.ndarray:
        """From each sample of the surface to the source."""
        return self._to_source.distances if self.surface_mass.area else np.zeros(1)

    @cached_property
    def near_and_inside(self) -> tuple[np.ndarray, np.ndarray]:
        """For each sample of the source, whether it is near the surface, and whether it is inside."""
        if not self.surface_mass.area or not self.source_mass.area:
            return np.zeros(sampling.SAMPLES, bool), np.zeros(sampling.SAMPLES, bool)
        return sampling.near_and_inside(self.surface_tree, self.source_samples.points, self.within)

    def comparison(self) -> Comparison:
        largest, growth = float(self.distances.max()), 0.0
        if self.surface.num_faces:
            largest = max(
                largest, float(sampling.distances_to(self.source_tree, sampling.corners_of(self.surface)).max())
            )
            growth = max(0.0, float(((self.surface.bounds - self.source.bounds) * [[-1], [1]]).max()))
        mean, new = float(self.distances.mean()), float((self.distances > self.within).mean())
        one_way = mean, largest, new, self._lost_area(), growth, self.surface_mass.volume
        return Comparison(*one_way, self.within, **self._both_ways())

    def _both_ways(self) -> dict[str, float]:
        if not self.surface_mass.area or not self.source_mass.area:
            diagonal = float(np.linalg.norm(np.ptp(self.source.bounds, axis=0)))
            return {"chamfer": diagonal, "f_score": 0.0, "normal_consistency": 0.0, "iou": 0.0}
        ways = self._to_source, sampling.matches_in(self.surface_tree, self.source_samples)
        precision, recall = (float((each.distances <= self.within).mean()) for each in ways)
        return {
            "chamfer": float(np.mean([each.distances for each in ways])),
            "f_score": 2 * precision * recall / (precision + recall or 1),
            "normal_consistency": float(np.mean([each.cosines for each in ways])),
            "iou": sampling.shared_volume(self.source_tree, self.surface_tree),
        }

    def _lost_area(self) -> float:
        near, inside = self.near_and_inside
        if not self.source_mass.area or (near | inside).all():  # the usual case needs no rays
            return 0.0
        seen = sampling.seen_from_outside(self.source_tree, self.source_samples.points, self.source_samples.normals)
        return int((seen & ~near & ~inside).sum()) / max(int(seen.sum()), 1)


def compiling_for_comparisons(device: wp.Device) -> CompilingAhead:
    return CompilingAhead([f"warpvdb.{name}" for name in COMPARING.split()], device)
