"""Comparing a surface with its source."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, overload

import numpy as np
import warp as wp

from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._bvh.fit import Fit
from warpvdb._errors import Error, InputError, LimitError
from warpvdb._fidelity import sampling
from warpvdb._mesh.measures import SurfaceSamples, mass_properties
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import finite_number
from warpvdb._runtime.loading import CompilingAhead

if TYPE_CHECKING:
    import trimesh
    from numpy.typing import ArrayLike

_Array: TypeAlias = "ArrayLike | wp.array"
MeshLike: TypeAlias = (
    "Mesh | str | os.PathLike[str] | wp.Mesh | trimesh.Trimesh | trimesh.Scene | tuple[_Array, _Array]"
)

_DEFAULT_WITHIN = 0.01  # of the source's longest side
_SIZES = 1e-36, 1e36  # distances to a float32 mesh are float32
# Backward: the job's own thread comes from the other end.
_MODULES = "_bvh.crossings _fidelity.sampling _bvh.nearest _bvh.frames _bvh.probes _bvh.tree"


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


class Pair:
    """A source and a surface on one device. A mesh with no area has no samples, and its shares are zero."""

    def __init__(self, source: Mesh, surface: Mesh, within: float) -> None:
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
    def distances(self) -> np.ndarray:
        """From each sample of the surface to the source."""
        if not self.surface_mass.area:
            return np.zeros(1)
        return sampling.distances_to(self.source_tree, sampling.samples_of(self.surface, self.surface_mass.area).points)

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
        return Comparison(mean, largest, new, self._lost_area(), growth, self.surface_mass.volume, self.within)

    def _lost_area(self) -> float:
        near, inside = self.near_and_inside
        if not self.source_mass.area or (near | inside).all():  # the usual case needs no rays
            return 0.0
        seen = sampling.seen_from_outside(self.source_tree, self.source_samples)
        return int((seen & ~near & ~inside).sum()) / max(int(seen.sum()), 1)


def compiling_for_comparisons(device: wp.Device) -> CompilingAhead:
    return CompilingAhead([f"warpvdb.{name}" for name in _MODULES.split()], device)


def checked_within(within: float | None) -> float | None:
    return None if within is None else finite_number(within, "within", positive=True)


@overload
def compare(
    source: MeshLike, surface: MeshLike, *, within: float | None = None, device: wp.Device | str | None = None
) -> Comparison: ...


@overload
def compare(
    source: "MeshLike | Sequence[MeshLike]",
    surface: "MeshLike | Sequence[MeshLike]",
    *,
    within: float | None = None,
    device: wp.Device | str | None = None,
) -> list[Comparison]: ...


def compare(
    source: "MeshLike | Sequence[MeshLike]",
    surface: "MeshLike | Sequence[MeshLike]",
    *,
    within: float | None = None,
    device: wp.Device | str | None = None,
) -> Comparison | list[Comparison]:
    """How near `surface` is to `source`, as a `Comparison`. The figures come from seeded samples, so they repeat.

    Two lists of one length give a list, pair by pair. One mesh is compared with each of a list.

    Args:
        within: area farther than this is new or lost, in world units; by default 1% of the source's longest side.
        device: by default that of the meshes, else Warp's current device.
    """
    within, chosen = checked_within(within), None if device is None else choose_device(device)
    sources, surfaces = _entries(source), _entries(surface)
    if sources is None and surfaces is None:
        return _compare_one(source, surface, within, chosen)
    count = len(sources or surfaces or ())
    if sources is None:
        sources = [_taken_in(source, "source", chosen)] * count
    if surfaces is None:
        surfaces = [_taken_in(surface, "surface", chosen)] * count
    if len(sources) != len(surfaces):
        raise InputError(f"the lists must have one length, not {len(sources):,} sources and {len(surfaces):,} surfaces")
    results: list[Comparison] = []
    for one, other in zip(sources, surfaces, strict=True):
        try:
            results.append(_compare_one(one, other, within, chosen))
        except Error as error:
            raise type(error)(f"mesh {len(results)} of the list: {error}") from None
    return results


def _entries(value: object) -> list[object] | None:
    return list(value) if isinstance(value, list | tuple) and is_mesh_list(value) else None


def _taken_in(value: object, name: str, device: wp.Device | None) -> Mesh:
    try:
        mesh = as_mesh(value, device)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    if (size := _longest_side(mesh)) and not _SIZES[0] < size < _SIZES[1]:
        raise LimitError(f"the {name} is {size:.3g} across, which is outside 1e-36 to 1e36; scale both meshes")
    return mesh


def _longest_side(mesh: Mesh) -> float:
    return float(np.ptp(mesh.bounds, axis=0).max())


def _compare_one(source: object, surface: object, within: float | None, device: wp.Device | None) -> Comparison:
    if device is None and isinstance(surface, Mesh | wp.Mesh) and isinstance(source, str | os.PathLike):
        device = choose_device(None, surface)
    given = _taken_in(source, "source", device)
    if not (size := _longest_side(given)):
        raise InputError("the source is empty: it has no faces, or all their vertices lie at one point")
    made = _taken_in(surface, "surface", given.device)
    with compiling_for_comparisons(given.device):
        return Pair(given, made, within or _DEFAULT_WITHIN * size).comparison()
