"""One-call conversions of a mesh: to a closed surface, a distance field, voxels, or training samples.

Each takes one mesh, or a list of meshes for a list of results.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import ListJob, batched_grid, distance_fields
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.pipeline import Pipeline
from warpvdb._array_pickling import array_tuple
from warpvdb._errors import InputError
from warpvdb._names import public
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._runtime.memory import read
from warpvdb._solid.band import WIDEST_BATCHED_BAND, band_distances
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.training import training_points
from warpvdb._solid.voxels import voxels_of


@public
@array_tuple
class DistanceSamples(NamedTuple):
    points: wp.array
    """(N, 3) in world units."""
    distances: wp.array
    """(N,) signed, negative inside."""


def _for_each(mesh: Any, job: ListJob) -> Any:
    return job(mesh) if is_mesh_list(mesh) else job.alone(mesh)


def remesh(mesh: Any, resolution: int | None = None, **pipeline_options: Any) -> Any:
    """The mesh's closed, manifold surface, as a `Mesh`. The options are those of `Pipeline`."""
    pipeline = Pipeline(resolution, **pipeline_options)
    return _for_each(mesh, pipeline._for_list(lambda one: pipeline(one).surface, pipeline._surfaces_together))


def mesh_to_sdf(
    mesh: Any,
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    band: float = 3,
    sign: str = "auto",
    offset: float = 0.0,
    fill_cavities: bool = False,
    close_gaps: float | None = None,
    thickness: float | None = None,
    device: Any = None,
) -> Any:
    """A `Field` of signed distances to the repaired solid, `band` voxels to each side of its surface.

    Buried faces do not count. Distances are exact where the input needed no repair. The other options are those of
    `Pipeline`, and the field's surface is the one that `remesh` gives.
    """
    spacing, band = Spacing.checked(resolution, voxel_size), finite_number(band, "band", positive=True)
    options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)

    def convert(one: Any) -> Field:
        one = as_mesh(one, device)
        size, origin = lattice = spacing.lattice(one)
        leaves, values = band_distances(build_solid([one], [lattice], options), band, [size])
        return Field._wrap(Grid._wrap(leaves, size, origin), values, band * size, "distance")

    def convert_together(meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Field]:
        leaves, values = band_distances(build_solid(meshes, lattices, options), band, [size for size, _ in lattices])
        batch = batched_grid(leaves, lattices)
        return distance_fields(batch, read(batch.voxel_offsets), values, band)

    batched = options.takes_batches and band <= WIDEST_BATCHED_BAND
    return _for_each(mesh, ListJob(spacing, device, convert, convert_together if batched else None))


def voxelize(
    mesh: Any,
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    solid: bool = False,
    sign: str = "auto",
    fill_cavities: bool = False,
    close_gaps: float | None = None,
    thickness: float | None = None,
    device: Any = None,
) -> Any:
    """A `Grid` of the voxels that a triangle touches; with `solid`, also those whose centres are inside.

    With a resolution R, voxel 0's low corner is the bounding box's and coordinates lie in [0, R). With `voxel_size`,
    centres lie on its whole multiples. The inside is that of `remesh` with the same options.
    """
    spacing = Spacing.checked(resolution, voxel_size)
    options = SolidOptions.checked(sign, 0.0, fill_cavities, close_gaps, thickness)

    def convert(one: Any) -> Grid:
        one = as_mesh(one, device)
        return voxels_of(one, spacing.lattice(one), spacing.resolution, options if solid else None)

    return _for_each(mesh, ListJob(spacing, device, convert, None))


def sample_sdf(
    mesh: Any, count: int, *, near: float = 0.8, noise: float = 0.01, seed: int = 0, **pipeline_options: Any
) -> Any:
    """`points` (count, 3) and their signed `distances` (count,) to the mesh's closed surface.

    The first points, a share `near` of them, lie on the surface with Gaussian noise whose spread is `noise` times the
    longest side. The others are uniform in the bounding box, grown by 5% of that side. The options are `Pipeline`'s.
    """
    from warpvdb._api.bvh import BVH

    count, seed = whole_number(count, "count", 0), whole_number(seed, "seed")
    if not 0 <= finite_number(near, "near") <= 1:
        raise InputError(f"near is a share from 0 to 1, not {near!r}")
    if finite_number(noise, "noise") < 0:
        raise InputError(f"noise must not be negative, not {noise!r}")
    pipeline = Pipeline(**pipeline_options)

    def convert(one: Any) -> DistanceSamples:
        surface: Mesh = pipeline(one).surface
        if not surface.num_faces:
            raise InputError("these options leave nothing inside, so there is no surface to sample; try sign='auto'")
        points = training_points(surface, count, round(near * count), noise, seed)
        return DistanceSamples(points, BVH(surface).signed_distance(points).distance)

    return _for_each(mesh, ListJob(pipeline._spacing, None, convert, None))
