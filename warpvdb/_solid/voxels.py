"""The voxels that a mesh touches or fills."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.builder import LEAF_BYTES
from warpvdb._grid.leaves import Leaves
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.interior import interior
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Lattice, require_room
from warpvdb._solid.options import SolidOptions

wp.set_module_options(FORWARD_ONLY)


_ROUNDING = wp.constant(wp.float64(1e-6))  # of the box's side


@wp.kernel
def _fit_to_box(first: int, vertices: Reals, low: wp.vec3d, size: wp.float64, shape: wp.vec3d, fitted: Reals) -> None:
    v = first + wp.tid()
    position = (load_row(vertices, v) - low) / size
    inside = wp.min(wp.max(position, wp.vec3d()), shape)
    store_row(fitted, v, wp.where(wp.length(position - inside) < _ROUNDING * wp.max(shape), inside, position))


def fitted_to_box(mesh: TriangleMesh, low: np.ndarray, voxel_size: float, shape: Sequence[int]) -> TriangleMesh:
    """In voxel units from a box's low corner. Its sides are exact there, so no flat face is rounded out of it."""
    fitted = empty((mesh.num_vertices, 3), wp.float64, mesh.device)
    frame = wp.vec3d(*low), voxel_size, wp.vec3d(*map(float, shape))
    launch(_fit_to_box, mesh.num_vertices, mesh.device, reals(mesh.vertices), *frame, reals(fitted))
    return TriangleMesh(fitted, mesh.faces)


def require_room_for_voxels(mesh: TriangleMesh, voxel_size: float, *, solid: bool) -> None:
    require_room(mesh, voxel_size, LEAF_BYTES / 64, LEAF_BYTES / 512 * solid)


def inner_voxels(mesh: TriangleMesh, lattice: Lattice, options: SolidOptions) -> Leaves:
    return interior(build_solid([mesh], [lattice], options).occupancy)
