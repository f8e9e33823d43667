"""Surfaces from voxels, fitted to a mesh, for when its own faces will not do."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import trimesh
import warp as wp

from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import upload
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.lattice import Lattice, Spacing, as_arrays
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MeshSolid
from warpvdb._surface.extract import extract_surface
from warpvdb._surface.simplify.stages import simplify

_TOLERANCE = 0.125  # voxels: about as far as fitting leaves the surface from the faces
_MOST_FACES_PER_FACE = 4  # these two are R4
_FACES_ALWAYS_ALLOWED = 20_000
_SHRINKING = 0.8
_CLOSINGS = ((128, 3), (96, 8), (64, 16), (48, 48))  # resolutions, and the gaps that close at each, in voxels


def _fitted(mesh: TriangleMesh, lattice: Lattice, options: SolidOptions) -> TriangleMesh:
    solid = build_solid([mesh], [lattice], options)
    corners = solid.corners
    values = solid.corner_distances(corners, upload_scales([lattice.voxel_size], mesh.device))
    guide = solid.triangles.as_mesh() if isinstance(solid, MeshSolid) else None
    (surface,) = extract_surface(SparseGrid(corners, *as_arrays([lattice])), values, 0.0, "fitted", [guide])
    return surface


def resampled(mesh: TriangleMesh, lattice: Lattice, options: SolidOptions, thickness: float) -> TriangleMesh:
    """For the faces that `repair` cannot mend in any other way."""
    if options.sign == "shell":  # voxels would leave holes in a thinner wall than their own two
        options = replace(options, thickness=max(thickness, 2 * lattice.voxel_size))
    surface = simplify(_fitted(mesh, lattice, options), tolerance=_TOLERANCE * lattice.voxel_size).mesh
    budget = _MOST_FACES_PER_FACE * mesh.num_faces + _FACES_ALWAYS_ALLOWED
    small = simplify(surface, budget).mesh
    return small if small.num_faces <= budget else surface  # its handles may need more, and nobody asked for a budget


def with_holes_closed(mesh: TriangleMesh) -> Iterator[TriangleMesh]:
    """Sound surfaces with ever wider holes and gaps closed. The last is the box itself."""
    for resolution, gap in _CLOSINGS:
        lattice = Spacing.checked(resolution, None).lattice(mesh)
        yield _fitted(mesh, lattice, SolidOptions(fill_cavities=True, close_gaps=gap))
        # A hole in a grille has no space behind it. Growing closes it, and shrinking a little less keeps it shut.
        reach = gap / 2 * lattice.voxel_size
        grown = _fitted(mesh, lattice, SolidOptions(fill_cavities=True, offset=reach))
        yield _fitted(grown, lattice, SolidOptions(offset=-_SHRINKING * reach))
    box = trimesh.creation.box(bounds=mesh.bounds)
    yield TriangleMesh(
        upload(np.where(box.vertices < box.centroid, *mesh.bounds), mesh.vertices.dtype, mesh.device),
        upload(box.faces, wp.int32, mesh.device),
    )
