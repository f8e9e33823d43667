"""Points for training shape generators."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from typing import NamedTuple, Unpack, get_args, overload

import warp as wp

from warpvdb import _defaults
from warpvdb._api.bvh import BVH
from warpvdb._api.mesh import Mesh
from warpvdb._api.pipeline import Pipeline, PipelineOptions
from warpvdb._api.types import ArrayLike, DeviceLike, Layout, MeshLike
from warpvdb._array_pickling import array_tuple
from warpvdb._errors import InputError
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_positions, finite_number, one_of, whole_number
from warpvdb._solid.lattice import Lattice
from warpvdb._training.points import training_points

_SHEET_VOXELS = 2.0  # a network cannot learn a thinner wall


@public
@array_tuple
class DistanceSamples(NamedTuple):
    points: wp.array
    """(N, 3) in world units."""
    distances: wp.array
    """(N,) signed, negative inside."""


class _SampleKeywords(PipelineOptions, total=False):
    resolution: int | None


@overload
def sample_sdf(
    mesh: MeshLike,
    count: int,
    *,
    near: float = ...,
    noise: float = ...,
    seed: int = ...,
    **pipeline_options: Unpack[_SampleKeywords],
) -> DistanceSamples: ...


@overload
def sample_sdf(
    mesh: Sequence[MeshLike],
    count: int,
    *,
    near: float = ...,
    noise: float = ...,
    seed: int = ...,
    **pipeline_options: Unpack[_SampleKeywords],
) -> list[DistanceSamples]: ...


def sample_sdf(
    mesh: "MeshLike | Sequence[MeshLike]",
    count: int,
    *,
    near: float = _defaults.NEAR,
    noise: float = _defaults.NOISE,
    seed: int = _defaults.SEED,
    **pipeline_options: Unpack[_SampleKeywords],
) -> DistanceSamples | list[DistanceSamples]:
    """`points` (count, 3) and their signed `distances` (count,) to the repaired mesh.

    The first points, a share `near` of them, lie on the surface with Gaussian noise whose spread is `noise` times the
    longest side. The others are uniform in the bounding box, grown by 5% of that side, or in `bounds`.
    The options are `Pipeline`'s. Sheets get a wall of two of its voxels.
    """
    count = whole_number(count, "count", 0)
    seed = whole_number(seed, "seed")
    if not 0 <= finite_number(near, "near") <= 1:
        raise InputError(f"near is a share from 0 to 1, not {near!r}")
    if finite_number(noise, "noise") < 0:
        raise InputError(f"noise must not be negative, not {noise!r}")
    pipeline = for_labels(Pipeline(**pipeline_options))

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[DistanceSamples]:
        surfaces = pipeline._surfaces(meshes, lattices)
        return [distance_samples(pipeline, surface, count, near, noise, seed) for surface in surfaces]

    return pipeline._converter(convert)(mesh)


def for_labels(pipeline: Pipeline) -> Pipeline:
    """Labels come from the repaired mesh, unless the options ask for a surface that only voxels give."""
    pipeline._repair_if_able(_SHEET_VOXELS)
    return pipeline


def distance_samples(
    pipeline: Pipeline, surface: Mesh, count: int, near: float, noise: float, seed: int
) -> DistanceSamples:
    _require_faces(surface)
    points = training_points(surface._arrays, count, round(near * count), noise, seed, pipeline._spacing.box)
    return DistanceSamples(points, BVH(surface).signed_distance(points).distance)


@overload
def training_samples(
    mesh: MeshLike, layout: Layout = ..., *, seed: int = ..., **pipeline_options: Unpack[_SampleKeywords]
) -> dict[str, wp.array]: ...


@overload
def training_samples(
    mesh: Sequence[MeshLike], layout: Layout = ..., *, seed: int = ..., **pipeline_options: Unpack[_SampleKeywords]
) -> list[dict[str, wp.array]]: ...


def training_samples(
    mesh: "MeshLike | Sequence[MeshLike]",
    layout: Layout = "default",
    *,
    seed: int = _defaults.SEED,
    **pipeline_options: Unpack[_SampleKeywords],
) -> dict[str, wp.array] | list[dict[str, wp.array]]:
    """Named arrays of points on the repaired mesh, on its creases, and around it with signed distances.

    "default" is in world units and negative inside. "dora" and "hunyuan3d" are what those projects' loaders read: the
    mesh's box, or `bounds`, spans −1 to 1, and distances are positive inside. The options are `Pipeline`'s.
    """
    layout = one_of(layout, "layout", get_args(Layout))
    seed = whole_number(seed, "seed")
    pipeline = for_labels(Pipeline(**pipeline_options))

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[dict[str, wp.array]]:
        rows = zip(meshes, pipeline._surfaces(meshes, lattices), lattices, strict=True)
        return [layout_samples(pipeline, source, surface, voxel, layout, seed) for source, surface, (voxel, _) in rows]

    return pipeline._converter(convert)(mesh)


def layout_samples(
    pipeline: Pipeline, source: Mesh, surface: Mesh, voxel: float, layout: str, seed: int
) -> dict[str, wp.array]:
    from warpvdb._training.layouts import draw_layout

    _require_faces(surface)
    offset = pipeline._options.shift(voxel)
    creased = surface if pipeline._repairs else source  # voxels would add creases of their own
    box = pipeline._spacing.box
    return draw_layout(layout, source.bounds, creased._arrays, surface._arrays, box, voxel, offset, seed)


def _require_faces(surface: Mesh) -> None:
    if not surface.num_faces:
        raise InputError("these options leave nothing inside, so there is no surface to sample; try sign='auto'")


def farthest_points(points: ArrayLike, count: int, *, device: DeviceLike = None) -> wp.array:
    """(count,) int32: rows of (N, 3) points that are spread evenly, starting with row 0.

    Each is at least 0.9 times as far from those before it as the farthest point was, so any first few are spread too.
    """
    from warpvdb._training.farthest import farthest_rows

    array = as_positions(points, "points", choose_device(device, points))
    count = whole_number(count, "count", 0)
    if count > array.shape[0]:
        raise InputError(f"count is {count:,}, and there are only {array.shape[0]:,} points")
    return farthest_rows(array, count)
