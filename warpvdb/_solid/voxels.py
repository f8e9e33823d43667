"""The voxels that a mesh touches or fills."""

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
from warpvdb._solid.lattice import Lattice, extent_of, require_room
from warpvdb._solid.options import SolidOptions

wp.set_module_options(FORWARD_ONLY)


_ROUNDING = 4 * 2.0**-24  # of a coordinate that has been through float32, and through a transform or two
_MOST_ROUNDING = 0.01  # voxels


@wp.kernel
def _snap_to_sides(
    first: int, vertices: Reals, low: wp.vec3d, size: wp.float64, rounding: wp.float64, snapped: Reals
) -> None:
    """A thread takes one vertex."""
    v = first + wp.tid()
    position = (load_row(vertices, v) - low) / size
    for k in range(3):
        side = wp.rint(position[k])
        position[k] = wp.where(wp.abs(position[k] - side) <= rounding, side, position[k])
    store_row(snapped, v, position)


def _rounding(mesh: TriangleMesh, voxel_size: float) -> float:
    """In voxels. It is the same for every scale and number type of one shape."""
    longest, farthest = extent_of(mesh.bounds.tolist())
    return min(_ROUNDING * (4 * longest + farthest) / voxel_size, _MOST_ROUNDING)


def voxels_across(mesh: TriangleMesh, voxel_size: float) -> list[int]:
    """How many cover the bounding box, along each axis."""
    sides = np.ptp(mesh.bounds, axis=0) / voxel_size
    return np.ceil(sides - _rounding(mesh, voxel_size)).clip(1).astype(int).tolist()


def on_voxel_sides(mesh: TriangleMesh, low: np.ndarray, voxel_size: float) -> TriangleMesh:
    """In voxel units from a voxel's low corner. What lies on a voxel's side but for rounding lies exactly on it."""
    snapped = empty((mesh.num_vertices, 3), wp.float64, mesh.device)
    vertices = reals(mesh.vertices)
    rounding = _rounding(mesh, voxel_size)
    launch(
        _snap_to_sides, mesh.num_vertices, mesh.device, vertices, wp.vec3d(*low), voxel_size, rounding, reals(snapped)
    )
    return TriangleMesh(snapped, mesh.faces)


def require_room_for_voxels(mesh: TriangleMesh, voxel_size: float, *, solid: bool) -> None:
    require_room(mesh, voxel_size, LEAF_BYTES / 64, LEAF_BYTES / 512 * solid)


def inner_voxels(mesh: TriangleMesh, lattice: Lattice, options: SolidOptions) -> Leaves:
    return interior(build_solid([mesh], [lattice], options).occupancy)
