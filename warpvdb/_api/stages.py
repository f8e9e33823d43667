"""The stages of the main job. Each is a function from one record of a batch to the next; one mesh is a batch of one.

    Batch → Solids → Samples → Distances → Surfaces → (simplified, coloured, textured) Surfaces

`Pipeline` lists them in order. No record holds the solid past `Samples`, so the surface can have its memory.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from warpvdb._api.appearance import with_attributes, with_textures
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import grid_on, split_field, split_grid
from warpvdb._api.mesh import Mesh
from warpvdb._lod.goal import Goal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.options import RepairOptions
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.findings import Findings, findings_of
from warpvdb._solid.lattice import Lattice
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.regrouping import each_mesh
from warpvdb._solid.solid import MeshSolid, Solid
from warpvdb._solid.thin_parts import has_thin_closed_parts
from warpvdb._surface.extract import extract_surface

_BACKGROUND = 2.0  # voxels: the distance that a result's field gives away from the surface


@dataclass(frozen=True, eq=False)
class Batch:
    """Meshes on one device, each with its own lattice."""

    meshes: Sequence[Mesh]
    lattices: Sequence[Lattice]


@dataclass(frozen=True, eq=False)
class Solids:
    batch: Batch
    solid: Solid
    cells: Grid  # those that the surface passes through; a grid for each mesh

    def findings(self) -> list[Findings]:
        return findings_of(self.solid.tallies, [mesh.notes for mesh in self.batch.meshes])


@dataclass(frozen=True, eq=False)
class Samples:
    solids: Solids
    grid: Grid  # where distances are wanted, on the batch's lattices


@dataclass(frozen=True, eq=False)
class Distances:
    batch: Batch
    cells: Grid
    field: Field
    guides: Sequence[Mesh | None]  # see `Field._guide`
    thin: Sequence[bool]  # see `Field._thin`
    findings: list[Findings]

    @cached_property
    def fields(self) -> list[Field]:
        """One for each mesh, as if it had been alone."""
        fields = split_field(self.field, _BACKGROUND)
        for field, mesh, guide, thin in zip(fields, self.batch.meshes, self.guides, self.thin, strict=True):
            field.grid._frame = mesh._frame
            field._guide = guide
            field._thin = thin
        return fields

    def cells_of_each(self) -> list[Grid]:
        return [grid._in(mesh._frame) for grid, mesh in zip(split_grid(self.cells), self.batch.meshes, strict=True)]


@dataclass(frozen=True, eq=False)
class Surfaces:
    batch: Batch
    meshes: list[Mesh]
    notes: list[tuple[str, ...]]  # for each mesh's findings

    def each(self, change: Callable[[Mesh, Mesh, Lattice], tuple[Mesh, Sequence[str]]]) -> "Surfaces":
        """`change` takes a surface, its source and its lattice, and gives a surface and more notes."""
        changed = list(map(change, self.meshes, self.batch.meshes, self.batch.lattices))
        notes = [(*before, *more) for before, (_, more) in zip(self.notes, changed, strict=True)]
        return replace(self, meshes=[mesh for mesh, _ in changed], notes=notes)


def find_solids(batch: Batch, options: SolidOptions) -> Solids:
    solid = build_solid([mesh._arrays for mesh in batch.meshes], batch.lattices, options)
    return Solids(batch, solid, grid_on(solid.cells, [lattice.moved(0.5) for lattice in batch.lattices]))


def sample_corners(solids: Solids) -> Samples:
    return Samples(solids, grid_on(solids.solid.corners, solids.batch.lattices))


def measure_distances(samples: Samples, method: str | None) -> Distances:
    batch = samples.solids.batch
    solid = samples.solids.solid
    leaves = samples.grid._leaves
    scales = upload_scales([lattice.voxel_size for lattice in batch.lattices], leaves.device)
    background = _BACKGROUND * batch.lattices[0].voxel_size
    if solid.has_corners(leaves):
        values = solid.corner_distances(leaves, scales)
    else:
        values = solid.distances(leaves, math.inf, scales)
        background = np.abs(values.numpy()).max(initial=background)

    guides: Sequence[Mesh | None] = [None] * len(batch.meshes)
    count = len(batch.meshes)
    thin = [False] * count if method == "marching" else has_thin_closed_parts(solid, count)
    guided = thin if method in (None, "marching") else [True] * count
    if any(guided) and isinstance(solid, MeshSolid):
        triangles = each_mesh(solid.triangles, [mesh.num_vertices for mesh in batch.meshes])
        guides = [Mesh._of(each) if wanted else None for each, wanted in zip(triangles, guided, strict=True)]
    field = Field._wrap(samples.grid, values, background, "distance")
    return Distances(batch, samples.solids.cells, field, guides, thin, samples.solids.findings())


def extract_surfaces(distances: Distances, method: str | None) -> Surfaces:
    batch = distances.batch
    made = _extracted(distances.field, method, distances.guides, distances.thin)
    meshes = [source._derived(arrays) for source, arrays in zip(batch.meshes, made, strict=True)]
    return Surfaces(batch, meshes, [()] * len(meshes))


def surface_of(field: Field, method: str | None) -> Mesh:
    """Of one field that has a guide, whose triangles place the creases better than values can."""
    (arrays,) = _extracted(field, method, [field._guide], [field._thin])
    return Mesh._of(arrays)._in(field.grid._frame)


def _extracted(
    field: Field, method: str | None, guides: Sequence[Mesh | None], thin: Sequence[bool]
) -> list[TriangleMesh]:
    triangles = [None if guide is None else guide.to(field.device)._arrays for guide in guides]
    return extract_surface(field.grid._arrays, field.values, 0.0, method, triangles, thin)


def repair_surfaces(batch: Batch, options: RepairOptions, sheet_voxels: float | None) -> Surfaces:
    """In place of all the stages above: the input's own triangles, made sound."""
    from warpvdb._repair.job import repair_models  # most jobs need none of its kernels

    own = [replace(options, thickness=sheet_voxels and sheet_voxels * each.voxel_size) for each in batch.lattices]
    outcomes = repair_models([mesh._model for mesh in batch.meshes], own)
    rows = zip(batch.meshes, outcomes, strict=True)
    meshes = [source._of_model(outcome.model, [*source.notes, *outcome.notes]) for source, outcome in rows]
    return Surfaces(batch, meshes, [tuple(outcome.notes) for outcome in outcomes])


def simplify_surfaces(surfaces: Surfaces, goal: Goal) -> Surfaces:
    from warpvdb._lod.job import lighten_surfaces  # many jobs need none of its kernels

    made = lighten_surfaces([mesh._arrays for mesh in surfaces.meshes], goal)
    meshes = [mesh._of_model(model, notes) for mesh, (model, notes) in zip(surfaces.meshes, made, strict=True)]
    return replace(surfaces, meshes=meshes, notes=[mesh.notes for mesh in meshes])


def color_surfaces(surfaces: Surfaces) -> Surfaces:
    return surfaces.each(lambda surface, source, lattice: with_attributes(surface, source, lattice.voxel_size))


def texture_surfaces(surfaces: Surfaces, size: int) -> Surfaces:
    return surfaces.each(lambda surface, source, lattice: with_textures(surface, source, size, lattice.voxel_size))
