"""The meshes of a batch as kernels ask them: how far a point is from the solid."""

from collections.abc import Sequence

import warp as wp

from warpvdb._bvh.crossings import turns_at
from warpvdb._bvh.fit import Fit
from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._bvh.nearest import nearer_triangle
from warpvdb._mesh.triangle_mesh import TriangleMesh

SIDE = 2.0  # a mesh's longest side, in its local coordinates
FAR = 4.0  # longer than the diagonal of the local cube
_FULL_GPU = 2**17  # threads


@wp.struct
class Solid:
    """The arrays of one mesh's `Fit`."""

    links: wp.array[int]
    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    oriented_boxes: wp.array[wp.vec4]
    frames: wp.array[wp.vec4]


class Solids:
    """`table` has a `Solid` for each mesh, which points into `fits`."""

    def __init__(self, meshes: Sequence[TriangleMesh]) -> None:
        self.device = meshes[0].device
        self.fits = [Fit(mesh) for mesh in meshes]
        self.table: wp.array = wp.array([_solid_of(fit) for fit in self.fits], dtype=Solid, device=self.device)


def _solid_of(fit: Fit) -> Solid:
    solid = Solid()
    solid.links = fit.tree.links
    solid.boxes = fit.boxes
    solid.corners = fit.corners
    solid.oriented_boxes = fit.oriented_boxes
    solid.frames = fit.frames
    return solid


def spread_for(walks: int, device: wp.Device) -> int:
    """Threads for each of so many walks through a tree, of which only the first works.

    A GPU's 32 lanes wait for each other at every branch. So while it has room, the fewer of them walk the better.
    """
    return min(1 << (max(_FULL_GPU // walks, 1).bit_length() - 1), 32) if device.is_cuda else 1


@wp.func
def spread_item(thread: int, spread: int) -> int:
    """The walk that a thread makes, or -1."""
    return wp.where(thread % spread == 0, thread // spread, -1)


@wp.func
def nearest_triangle(solid: Solid, point: wp.vec3, guess: int) -> tuple[float, int]:
    """The distance to the surface, and the stored triangle at it. A good `guess` of that shortens the search."""
    known = triangle_distance_sq(solid.frames, guess, point)
    nearest, square = nearer_triangle(solid.links, solid.oriented_boxes, solid.frames, point, guess, known)
    return wp.sqrt(square), nearest


@wp.func
def contains(solid: Solid, point: wp.vec3) -> bool:
    return turns_at(solid.boxes, solid.corners, point) > 0


@wp.func
def distance_outside(solid: Solid, point: wp.vec3) -> float:
    """Zero within the solid."""
    if contains(solid, point):
        return 0.0
    distance, _triangle = nearest_triangle(solid, point, 0)
    return distance
