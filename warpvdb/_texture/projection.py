"""Which point of the source a point of the surface shows.

The nearest point may be on the far side of a thin part, or on a layer beneath another. So a ray comes in along the
normal, from just outside, and takes the first face. It starts no farther out than halfway to the surface opposite.
"""

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.layout import MOST_DEPTH, corners_of, fetch, leaf_begin, leaf_end
from warpvdb._bvh.rays import box_entry, meet, reciprocal, shear_for
from warpvdb._bvh.traversal import CLEARANCE, hit_distance
from warpvdb._runtime.structs import make

_Nodes = wp.types.vector(MOST_DEPTH + 1, wp.int32)


@wp.struct
class Hierarchy:
    """A `Fit`, for rays that kernels cast."""

    center: wp.vec3d
    scale: float
    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    order: wp.array[int]


def hierarchy_of(fit: Fit) -> Hierarchy:
    center, scale = fit.space
    return make(Hierarchy, center=center, scale=scale, boxes=fit.boxes, corners=fit.corners, order=fit.tree.order)


@wp.func
def _local(tree: Hierarchy, point: wp.vec3d) -> wp.vec3:
    return wp.vec3((point - tree.center) * wp.float64(tree.scale))


@wp.func
def _first_face(tree: Hierarchy, origin: wp.vec3, direction: wp.vec3, reach: float) -> tuple[int, wp.vec3]:
    """The face, or -1, and the weights. Of two faces back to back, the one that faces the ray counts as first."""
    best, face, weights, inverse = float(reach), int(-1), wp.vec3(), reciprocal(direction)
    shift = wp.cw_mul(origin, inverse)
    axis, shear = shear_for(direction)
    waiting, depth = _Nodes(), int(1)
    while depth > 0:
        depth -= 1
        low = fetch(tree.boxes, 2 * waiting[depth])
        if box_entry(low, fetch(tree.boxes, 2 * waiting[depth] + 1), inverse, shift, best) <= best:
            link = wp.cast(low[3], wp.int32)
            if link > 0:
                waiting[depth] = link
                waiting[depth + 1] = link + 1
                depth += 2
            else:
                for triangle in range(leaf_begin(link), leaf_end(link)):
                    distance, shares = meet(tree.corners, triangle, origin, axis, shear)
                    if distance >= 0.0:
                        a, b, c = corners_of(tree.corners, triangle)
                        distance += wp.where(wp.dot(wp.cross(b - a, c - a), direction) > 0.0, CLEARANCE, 0.0)
                        if distance < best:
                            best = distance
                            face = tree.order[triangle]
                            weights = shares / (shares[0] + shares[1] + shares[2])
    return face, weights


@wp.func
def project(
    source: Hierarchy, surface: Hierarchy, point: wp.vec3d, normal: wp.vec3, reach: float
) -> tuple[int, wp.vec3]:
    """The source's face and weights along a normal of the surface, within `reach` to either side; or face -1."""
    start = _local(surface, point) + CLEARANCE * normal
    gap = (
        hit_distance(surface.boxes, surface.corners, start, normal, 2.0 * reach * surface.scale, False) / surface.scale
    )
    lift = 0.5 * gap * source.scale + CLEARANCE
    return _first_face(source, _local(source, point) + lift * normal, -normal, lift + reach * source.scale)
