"""The voxels that a mesh touches or fills."""

import numpy as np
import warp as wp

from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._grid.builder import LEAF_BYTES
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.interior import interior
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, require_room
from warpvdb._solid.options import SolidOptions

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _fit_to_cube(first: int, vertices: Reals, low: wp.vec3d, size: wp.float64, side: wp.float64, fitted: Reals) -> None:
    v = first + wp.tid()
    store_row(fitted, v, wp.min((load_row(vertices, v) - low) / size, wp.vec3d(side)))


def voxels_of(mesh: Mesh, lattice: Lattice, resolution: int | None, options: SolidOptions | None) -> Grid:
    """With `options`, their solid's inner samples too. With a `resolution`, the lattice must be that one's."""
    size = lattice.voxel_size
    require_room(mesh, size, LEAF_BYTES / 64, 0 if options is None else LEAF_BYTES / 512)
    if resolution is None:
        grid = Grid.from_mesh(mesh, size, lattice.origin)
    else:
        # In voxel units the box's sides are exact, so rounding cannot push a flat face out of the cube.
        fitted = empty((mesh.num_vertices, 3), wp.float64, mesh.device)
        frame = wp.vec3d(*mesh.bounds[0]), size, float(resolution)
        launch(_fit_to_cube, mesh.num_vertices, mesh.device, reals(mesh.vertices), *frame, reals(fitted))
        lattice = Lattice(size, tuple(mesh.bounds[0].tolist())).moved(0.5)
        grid = Grid._wrap(Grid.from_mesh(Mesh._wrap(fitted, mesh.faces), 1.0, 0.5)._leaves, size, lattice.origin)
    if options is not None:
        grid |= Grid._wrap(interior(build_solid([mesh], [lattice], options).occupancy), size, lattice.origin)
    return grid if resolution is None else grid.clip(np.zeros(3, int), np.full(3, resolution - 1))
