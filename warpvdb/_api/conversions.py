"""One-call conversions of a mesh: to a closed surface, a distance field or voxels.

Each takes one mesh, or a list of meshes for a list of results.
"""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack, overload

import numpy as np

from warpvdb import _defaults
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import Converter, grid_on, split_field
from warpvdb._api.mesh import Mesh
from warpvdb._api.pipeline import Pipeline, PipelineOptions
from warpvdb._api.types import Bounds, DeviceLike, MeshLike, Sign
from warpvdb._runtime.intake import finite_number
from warpvdb._solid.band import band_distances
from warpvdb._solid.build import build_solid
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.voxels import inner_voxels, on_voxel_sides, require_room_for_voxels, voxels_across


class _SolidKeywords(TypedDict, total=False):
    voxel_size: float | None
    sign: Sign
    fill_cavities: bool
    close_gaps: float | None
    thickness: float | None
    device: DeviceLike
    bounds: Bounds | None


class _FieldKeywords(_SolidKeywords, total=False):
    band: float
    offset: float


class _VoxelKeywords(_SolidKeywords, total=False):
    solid: bool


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
    with compiling_for_surfaces():  # from the first kernel on, which checks the mesh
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
    bounds: Bounds | None = None,
) -> Field | list[Field]:
    """A `Field` of signed distances to the repaired solid, `band` voxels to each side of its surface.

    Buried faces do not count. Distances are exact where the input needed no repair. The other options are those of
    `Pipeline`, and the field's surface is what `remesh` gives by marching cubes.
    """
    spacing = Spacing.checked(resolution, voxel_size, bounds)
    band = finite_number(band, "band", positive=True)
    options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Field]:
        solid = build_solid([each._arrays for each in meshes], lattices, options)
        sizes = [size for size, _ in lattices]
        leaves, values = band_distances(solid, band, sizes)
        field = Field._wrap(grid_on(leaves, lattices), values, band * sizes[0], "distance")
        fields = split_field(field, band)
        for each, mesh in zip(fields, meshes, strict=True):
            each.grid._frame = mesh._frame
        return fields

    stays_near = partial(options.stays_near, band=band)
    with compiling_for_surfaces():
        return Converter(spacing, device, convert, options.takes_batches, joins_batch=stays_near)(mesh)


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
    bounds: Bounds | None = None,
) -> Grid | list[Grid]:
    """A `Grid` of the voxels that a triangle touches; with `solid`, also those whose centres are inside.

    With a resolution, voxel 0's low corner is the bounding box's, and the voxels just cover that box. With
    `voxel_size`, centres lie on its whole multiples. With `bounds`, voxel 0's low corner is theirs and the rest is cut
    off. The inside is that of `remesh` with the same options.
    """
    spacing = Spacing.checked(resolution, voxel_size, bounds)
    options = SolidOptions.checked(sign, 0.0, fill_cavities, close_gaps, thickness)

    def convert(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Grid]:
        return [_voxels_of(meshes[0], lattices[0], spacing, options if solid else None)._in(meshes[0]._frame)]

    return Converter(spacing, device, convert, batched=False)(mesh)


def _voxels_of(mesh: Mesh, lattice: Lattice, spacing: Spacing, options: SolidOptions | None) -> Grid:
    """With `options`, their solid's inner voxels too. The lattice must be the spacing's."""
    arrays = mesh._arrays
    size = lattice.voxel_size
    spacing.require_overlap(arrays)
    require_room_for_voxels(arrays, size, solid=options is not None)
    shape = None
    if spacing.bounds is not None:
        shape = spacing.box_voxels()[1]
    elif spacing.resolution:
        shape = voxels_across(arrays, size)
        lattice = lattice.moved(1)  # its sample 0 lay outside the box

    snapped = on_voxel_sides(arrays, np.subtract(lattice.origin, size / 2), size)
    grid = grid_on(Grid.from_mesh(Mesh._of(snapped), 1.0, 0.5)._leaves, [lattice])
    if options is not None:
        grid |= grid_on(inner_voxels(arrays, lattice, options), [lattice])
    return grid if shape is None else grid.clip(np.zeros(3, int), np.subtract(shape, 1))
