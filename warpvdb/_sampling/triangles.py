"""A mesh in voxel units, and the leaves that each of its triangles comes near."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.triangle_leaves import triangle_leaves
from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._mesh.mesh import Mesh
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._sampling.lattice import Lattice

wp.set_module_options(FORWARD_ONLY)

_WELD_STEPS = wp.constant(512.0)  # vertices that round to the same 1/512 voxel are one


@dataclass(frozen=True, eq=False)
class Triangles:
    points: wp.array  # (V,) vec3
    rounded: wp.array  # (V, 3) int32: equal for vertices that are welded
    faces: wp.array  # (F,) vec3i
    has_area: wp.array  # (F,) bool, judged in the input's own precision
    box: np.ndarray  # (2, 3)

    @property
    def device(self) -> wp.Device:
        return self.points.device

    @property
    def count(self) -> int:
        return self.faces.shape[0]

    @cached_property
    def span(self) -> float:
        return float((self.box[1] - self.box[0]).max())

    @cached_property
    def corners(self) -> wp.array:
        """(3F,) vertex numbers after welding."""
        corners = empty(3 * self.count, wp.int32, self.device)
        launch(
            _weld_corners, self.count, self.device, self.faces, first_equal_row(self.rounded), corners, grain=1 << 16
        )
        return corners


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each face with each leaf that has a sample within `reach` of it, along every axis."""

    faces: wp.array
    keys: wp.array
    reach: float

    @classmethod
    def of(cls, triangles: Triangles, reach: float) -> "Pairs":
        return cls(*triangle_leaves(triangles.points, triangles.faces, reach), reach)

    @property
    def count(self) -> int:
        return self.faces.shape[0]


@wp.kernel
def _to_voxel_units(
    first: int,
    vertices: Reals,
    faces: wp.array[wp.vec3i],
    origin: wp.vec3d,
    size: wp.float64,
    points: wp.array[wp.vec3],
    rounded: wp.array2d[int],
    has_area: wp.array[wp.bool],
) -> None:
    i = first + wp.tid()
    if i < points.shape[0]:
        point = wp.vec3((load_row(vertices, i) - origin) / size)
        points[i] = point
        for k in range(3):
            rounded[i, k] = int(wp.rint(wp.clamp(point[k] * _WELD_STEPS, -1.0e9, 1.0e9)))
    if i < faces.shape[0]:
        a = load_row(vertices, faces[i][0])
        ab = (load_row(vertices, faces[i][1]) - a) / size
        ac = (load_row(vertices, faces[i][2]) - a) / size
        # Relative, because a fused multiply-add leaves rounding where exact arithmetic leaves zero.
        has_area[i] = wp.length_sq(wp.cross(ab, ac)) > wp.float64(1.0e-28) * wp.length_sq(ab) * wp.length_sq(ac)


@wp.kernel
def _weld_corners(first: int, faces: wp.array[wp.vec3i], welded: wp.array[int], corners: wp.array[int]) -> None:
    f = first + wp.tid()
    for k in range(3):
        corners[3 * f + k] = welded[faces[f][k]]


def quick_tree(points: wp.array, indices: wp.array, *, winding: bool = False) -> wp.Mesh:
    """A tree from the device's fastest builder: it serves one job, so building it well would not pay."""
    builder = "lbvh" if points.device.is_cuda else "median"
    return wp.Mesh(points, indices, support_winding_number=winding, bvh_constructor=builder)


def in_voxel_units(mesh: Mesh, lattice: Lattice, bounds: np.ndarray | None = None) -> Triangles:
    """`bounds`, where the caller knows a box around the mesh, saves measuring it."""
    device, vertices, faces = mesh.device, mesh.vertices, mesh.faces.view(wp.vec3i)
    box = lattice.to_voxels(mesh.bounds if bounds is None else bounds)
    points, has_area = empty(mesh.num_vertices, wp.vec3, device), empty(mesh.num_faces, wp.bool, device)
    rounded = empty((mesh.num_vertices, 3), wp.int32, device)
    inputs = reals(vertices), faces, wp.vec3d(*lattice.origin.tolist()), lattice.voxel_size
    launch(_to_voxel_units, max(mesh.num_vertices, mesh.num_faces), device, *inputs, points, rounded, has_area)
    return Triangles(points, rounded, faces, has_area, box)
