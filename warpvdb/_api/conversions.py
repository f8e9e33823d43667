"""One-call conversions of a mesh: to a closed surface, a distance field, voxels, or training samples.

Each takes one mesh, or a list of meshes for a list of results.
"""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from typing import NamedTuple, TypedDict, Unpack, overload

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.bvh import BVH
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import Converter, grid_on, split_field
from warpvdb._api.mesh import Mesh
from warpvdb._api.pipeline import Pipeline, PipelineOptions
from warpvdb._api.types import DeviceLike, MeshLike, Sign
from warpvdb._array_pickling import array_tuple
from warpvdb._errors import InputError
from warpvdb._names import public
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._solid.band import WIDEST_BATCHED_BAND, band_distances
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.voxels import fitted_to_cube, inner_voxels, require_room_for_voxels
from warpvdb._training.points import training_points


@public
@array_tuple
class DistanceSamples(NamedTuple):
    points: wp.array
    """(N, 3) in world units."""
    distances: wp.array
    """(N,) signed, negative inside."""


class _SolidKeywords(TypedDict, total=False):
    voxel_size: float | None
    sign: Sign
    fill_cavities: bool
    close_gaps: float | None
    thickness: float | None
    device: DeviceLike


class _FieldKeywords(_SolidKeywords, total=False):
    band: float
    offset: float


class _VoxelKeywords(_SolidKeywords, total=False):
    solid: bool


class _SampleKeywords(PipelineOptions, total=False):
    resolution: int | None


@overload
def remesh(mesh: MeshLike, resolution: int | None = ..., **pipeline_options: Unpack[PipelineOptions]) -> Mesh: ...


@overload
def remesh(
    mesh: Sequence[MeshLike], resolution: int | None = ..., **pipeline_options: Unpack[PipelineOptions]
) -> list[Mesh]: ...


def remesh(
    mesh: "MeshLike | Sequence[MeshLike]", resolution: int | None = None, **pipeline_options: Unpack[PipelineOptions]
) -> Mesh | list[Mesh]:
    """The mesh's closed, manifold surface, as a `Mesh`. The options are those of `Pipeline`."""
    pipeline = Pipeline(resolution, **pipeline_options)
    return pipeline._converter(pipeline._surfaces)(mesh)


@overload
def mesh_to_sdf(mesh: MeshLike, resolution: int | None = ..., **options: Unpack[_FieldKeywords]) -> Field: ...


@overload
def mesh_to_sdf(
    mesh: Sequence[MeshLike], resolution: int | None = ..., **options: Unpack[_FieldKeywords]
) -> list[Field]: ...


def mesh_to_sdf(
    mesh: "MeshLike | Sequence[MeshLike]",
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    band: float = _defaults.BAND,
    sign: Sign = _defaults.SIGN,
    offset: float = 0.0,
    fill_cavities: bool = False,
    close_gaps: float | None = None,
    thickness: float | None = None,
    device: DeviceLike = None,
) -> Field | list[Field]:
    """A `Field` of signed distances to the repaired solid, `band` voxels to each side of its surface.

    Buried faces do not count. Distances are exact where the input needed no repair. The other options are those of
    `Pipeline`, and the field's surface is the one that `remesh` gives.
    """
    spacing, band = Spacing.checked(resolution, voxel_size), finite_number(band, "band", positive=True)
    options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Field]:
        solid, sizes = build_solid([each._arrays for each in meshes], lattices, options), [size for size, _ in lattices]
        leaves, values = band_distances(solid, band, sizes)
        field = Field._wrap(grid_on(leaves, lattices), values, band * sizes[0], "distance")
        return split_field(field, band) if field.grid.batched else [field]

    return Converter(spacing, device, convert, options.takes_batches and band <= WIDEST_BATCHED_BAND)(mesh)


@overload
def voxelize(mesh: MeshLike, resolution: int | None = ..., **options: Unpack[_VoxelKeywords]) -> Grid: ...


@overload
def voxelize(
    mesh: Sequence[MeshLike], resolution: int | None = ..., **options: Unpack[_VoxelKeywords]
) -> list[Grid]: ...


def voxelize(
    mesh: "MeshLike | Sequence[MeshLike]",
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    solid: bool = False,
    sign: Sign = _defaults.SIGN,
    fill_cavities: bool = False,
    close_gaps: float | None = None,
    thickness: float | None = None,
    device: DeviceLike = None,
) -> Grid | list[Grid]:
    """A `Grid` of the voxels that a triangle touches; with `solid`, also those whose centres are inside.

    With a resolution R, voxel 0's low corner is the bounding box's and coordinates lie in [0, R). With `voxel_size`,
    centres lie on its whole multiples. The inside is that of `remesh` with the same options.
    """
    spacing = Spacing.checked(resolution, voxel_size)
    options = SolidOptions.checked(sign, 0.0, fill_cavities, close_gaps, thickness)

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Grid]:
        return [_voxels_of(meshes[0], lattices[0], spacing.resolution, options if solid else None)]

    return Converter(spacing, device, convert, batched=False)(mesh)


def _voxels_of(mesh: Mesh, lattice: Lattice, resolution: int | None, options: SolidOptions | None) -> Grid:
    """With `options`, their solid's inner voxels too. With a `resolution`, the lattice must be that one's."""
    arrays, size = mesh._arrays, lattice.voxel_size
    require_room_for_voxels(arrays, size, solid=options is not None)
    if resolution is None:
        grid = Grid.from_mesh(mesh, size, lattice.origin)
    else:
        lattice = Lattice(size, tuple(mesh.bounds[0].tolist())).moved(0.5)
        grid = grid_on(Grid.from_mesh(Mesh._of(fitted_to_cube(arrays, size, resolution)), 1.0, 0.5)._leaves, [lattice])
    if options is not None:
        grid |= grid_on(inner_voxels(arrays, lattice, options), [lattice])
    return grid if resolution is None else grid.clip(np.zeros(3, int), np.full(3, resolution - 1))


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
    """`points` (count, 3) and their signed `distances` (count,) to the mesh's closed surface.

    The first points, a share `near` of them, lie on the surface with Gaussian noise whose spread is `noise` times the
    longest side. The others are uniform in the bounding box, grown by 5% of that side. The options are `Pipeline`'s.
    """
    count, seed = whole_number(count, "count", 0), whole_number(seed, "seed")
    if not 0 <= finite_number(near, "near") <= 1:
        raise InputError(f"near is a share from 0 to 1, not {near!r}")
    if finite_number(noise, "noise") < 0:
        raise InputError(f"noise must not be negative, not {noise!r}")
    pipeline = Pipeline(**pipeline_options)

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[DistanceSamples]:
        (surface,) = pipeline._surfaces(meshes, lattices)
        if not surface.num_faces:
            raise InputError("these options leave nothing inside, so there is no surface to sample; try sign='auto'")
        points = training_points(surface._arrays, count, round(near * count), noise, seed)
        return [DistanceSamples(points, BVH(surface).signed_distance(points).distance)]

    return Converter(pipeline._spacing, pipeline._device, convert, batched=False)(mesh)
