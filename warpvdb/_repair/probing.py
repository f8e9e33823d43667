"""A closed surface as kernels ask it: whether a point is inside it, or near it."""

import warp as wp

from warpvdb._bvh.crossings import turns_at
from warpvdb._bvh.fit import Fit
from warpvdb._bvh.traversal import any_within
from warpvdb._repair.surface import Space, Surface, viewed_as_mesh
from warpvdb._runtime.structs import make


@wp.struct
class Closed:
    """Its tree, in the tree's own coordinates. The arrays are empty if it has no faces."""

    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    center: wp.vec3d
    scale: wp.float64


def tree_of(surface: Surface, space: Space) -> Fit:
    return Fit(viewed_as_mesh(surface.points, surface.faces, space.bounds))


def as_closed(surface: Surface, space: Space) -> Closed:
    if not surface.faces.size:
        return make(Closed)
    fit = tree_of(surface, space)
    return make(Closed, boxes=fit.boxes, corners=fit.corners, center=fit.space.center, scale=fit.space.scale)


@wp.func
def encloses(closed: Closed, point: wp.vec3d) -> bool:
    if closed.corners.shape[0] == 0:
        return False
    return turns_at(closed.boxes, closed.corners, wp.vec3((point - closed.center) * closed.scale)) != 0


@wp.func
def comes_near(closed: Closed, point: wp.vec3d, reach: wp.float64) -> bool:
    if closed.corners.shape[0] == 0:
        return False
    local = wp.vec3((point - closed.center) * closed.scale)
    return any_within(closed.boxes, closed.corners, local, float(reach * closed.scale))
