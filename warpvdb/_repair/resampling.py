"""The last rung: a surface from voxels, fitted to the faces that nothing else could mend."""

from dataclasses import replace

from warpvdb._errors import LimitError
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.distance.tree_queries import distance_tree
from warpvdb._solid.lattice import Lattice, as_arrays
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MeshSolid
from warpvdb._surface.extract import extract_surface
from warpvdb._surface.simplify.stages import simplify

_TOLERANCE = 0.125  # voxels: about as far as fitting leaves the surface from the faces
_MOST_FACES_PER_FACE = 4  # these two are R4
_FACES_ALWAYS_ALLOWED = 20_000


def resampled(mesh: TriangleMesh, lattice: Lattice, options: SolidOptions, thickness: float) -> TriangleMesh:
    if options.sign == "shell":  # voxels would leave holes in a thinner wall than their own two
        options = replace(options, thickness=max(thickness, 2 * lattice.voxel_size))
    solid = build_solid([mesh], [lattice], options)
    corners = solid.corners
    values = solid.corner_distances(corners, upload_scales([lattice.voxel_size], mesh.device))
    guide = distance_tree(solid.triangles.as_mesh()) if isinstance(solid, MeshSolid) else None
    (surface,) = extract_surface(SparseGrid(corners, *as_arrays([lattice])), values, 0.0, "fitted", guide)
    surface = simplify(surface, tolerance=_TOLERANCE * lattice.voxel_size).mesh
    try:
        return simplify(surface, _MOST_FACES_PER_FACE * mesh.num_faces + _FACES_ALWAYS_ALLOWED).mesh
    except LimitError:  # its handles need more, and nobody asked for a budget
        return surface
