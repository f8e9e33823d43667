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
_ANY_DISTANCE = wp.constant(1.0e18)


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


@wp.struct
class Sight:
    """A ray in a hierarchy's own coordinates."""

    origin: wp.vec3
    direction: wp.vec3
    reach: float  # for the first face
    depth: float  # for the faces that show through it


@wp.struct
class Hit:
    face: int  # or -1
    weights: wp.vec3
    distance: float
    is_back: bool


@wp.func
def no_hit() -> Hit:
    hit = Hit()
    hit.face = -1
    hit.distance = -1.0
    return hit


@wp.func
def next_hit(tree: Hierarchy, sight: Sight, after: Hit, reach: float) -> Hit:
    """Of two faces back to back, the one that faces the ray counts as first. Other ties go by the faces' numbers."""
    best = no_hit()
    best.distance = reach
    inverse = reciprocal(sight.direction)
    shift = wp.cw_mul(sight.origin, inverse)
    axis, shear = shear_for(sight.direction)
    waiting = _Nodes()
    depth = int(1)
    while depth > 0:
        depth -= 1
        low = fetch(tree.boxes, 2 * waiting[depth])
        if box_entry(low, fetch(tree.boxes, 2 * waiting[depth] + 1), inverse, shift, best.distance) <= best.distance:
            link = wp.cast(low[3], wp.int32)
            if link > 0:
                waiting[depth] = link
                waiting[depth + 1] = link + 1
                depth += 2
            else:
                for triangle in range(leaf_begin(link), leaf_end(link)):
                    distance, shares = meet(tree.corners, triangle, sight.origin, axis, shear)
                    if distance >= 0.0:
                        a, b, c = corners_of(tree.corners, triangle)
                        is_back = wp.dot(wp.cross(b - a, c - a), sight.direction) > 0.0
                        distance += wp.where(is_back, CLEARANCE, 0.0)
                        face = tree.order[triangle]
                        is_later = distance > after.distance or (distance == after.distance and face < after.face)
                        if is_later and (distance < best.distance or (distance == best.distance and face > best.face)):
                            best.face = face
                            best.weights = shares / (shares[0] + shares[1] + shares[2])
                            best.distance = distance
                            best.is_back = is_back
    return best


@wp.func
def sight_from(source: Hierarchy, eye: wp.vec3d, direction: wp.vec3) -> Sight:
    sight = Sight()
    sight.origin = _local(source, eye)
    sight.direction = direction
    sight.reach = _ANY_DISTANCE
    sight.depth = _ANY_DISTANCE
    return sight


@wp.func
def sight_onto(source: Hierarchy, surface: Hierarchy, point: wp.vec3d, normal: wp.vec3, reach: float) -> Sight:
    """Against a normal of the surface. The first face lies within `reach` to either side of the point."""
    start = _local(surface, point) + CLEARANCE * normal
    gap = hit_distance(surface.boxes, surface.corners, start, normal, 2.0 * reach * surface.scale, False)
    lift = 0.5 * gap / surface.scale * source.scale + CLEARANCE
    sight = Sight()
    sight.origin = _local(source, point) + lift * normal
    sight.direction = -normal
    sight.reach = lift + reach * source.scale
    sight.depth = sight.reach
    return sight


@wp.func
def through_solid(sight: Sight, source: Hierarchy, surface: Hierarchy, point: wp.vec3d) -> Sight:
    """The sight, as deep as the surface's far side. What lies buried up to there has no other place to show."""
    start = _local(surface, point) + CLEARANCE * sight.direction
    across = hit_distance(surface.boxes, surface.corners, start, sight.direction, _ANY_DISTANCE, False)
    deeper = sight
    if across < _ANY_DISTANCE:
        lift = wp.length(sight.origin - _local(source, point))
        deeper.depth = wp.max(sight.reach, lift + across / surface.scale * source.scale)
    return deeper
