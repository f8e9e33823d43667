"""Searches of the axis-aligned boxes that other kernels call, in local coordinates."""

import warp as wp

from warpvdb._bvh.layout import MOST_DEPTH, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._bvh.rays import box_entry, meet, reciprocal, shear_for
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.bits import scramble

CLEARANCE = wp.constant(2e-5)  # a ray that starts this far off a face clears it and its copies in float32

_Nodes = wp.types.vector(MOST_DEPTH + 1, wp.int32)  # a sibling for each level, and the node to open next


@wp.func
def hit_distance(
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    origin: wp.vec3,
    direction: wp.vec3,
    reach: float,
    any_hit: bool,
) -> float:
    """How far along a unit direction the first triangle is, or with `any_hit` some triangle; `reach` if none is."""
    best, inverse = float(reach), reciprocal(direction)
    shift = wp.cw_mul(origin, inverse)
    axis, shear = shear_for(direction)
    waiting, depth = _Nodes(), int(1)
    while depth > 0 and not (any_hit and best < reach):
        depth -= 1
        low = fetch(boxes, 2 * waiting[depth])
        if box_entry(low, fetch(boxes, 2 * waiting[depth] + 1), inverse, shift, best) <= best:
            link = wp.cast(low[3], wp.int32)
            if link > 0:
                waiting[depth] = link
                waiting[depth + 1] = link + 1
                depth += 2
            else:
                for triangle in range(leaf_begin(link), leaf_end(link)):
                    distance, _weights = meet(corners, triangle, origin, axis, shear)
                    if distance >= 0.0 and distance < best:
                        best = distance
    return best


@wp.func
def escapes(
    boxes: wp.array[wp.vec4], corners: wp.array[wp.vec4], point: wp.vec3, normal: wp.vec3, direction: wp.vec3
) -> bool:
    """Whether a ray leaves the mesh from a point on a face with this unit normal."""
    origin = point + normal * wp.where(wp.dot(normal, direction) < 0.0, -CLEARANCE, CLEARANCE)
    return hit_distance(boxes, corners, origin, direction, 4.0, True) == 4.0  # longer than the cube's diagonal


@wp.func
def random_direction(seed: int, number: int) -> wp.vec3:
    """A unit vector, uniform on the sphere."""
    bits = scramble(scramble(wp.uint64(seed) + wp.uint64(1)) + wp.uint64(number))
    height = (float(bits & wp.uint64(0xFFFF)) + 0.5) / 32768.0 - 1.0
    angle = float((bits >> wp.uint64(16)) & wp.uint64(0xFFFF)) * (wp.pi / 32768.0)
    radius = wp.sqrt(1.0 - height * height)
    return wp.vec3(radius * wp.cos(angle), radius * wp.sin(angle), height)


@wp.func
def any_within(boxes: wp.array[wp.vec4], corners: wp.array[wp.vec4], point: wp.vec3, reach: float) -> bool:
    """Whether some triangle is within `reach`. It stops at the first, so it needs no tighter boxes than these."""
    waiting, depth = _Nodes(), int(1)
    while depth > 0:
        depth -= 1
        low, high = fetch(boxes, 2 * waiting[depth]), fetch(boxes, 2 * waiting[depth] + 1)
        if wp.length(wp.max(wp.max(xyz(low) - point, point - xyz(high)), wp.vec3())) <= reach:
            link = wp.cast(low[3], wp.int32)
            if link > 0:
                waiting[depth] = link
                waiting[depth + 1] = link + 1
                depth += 2
            else:
                for triangle in range(leaf_begin(link), leaf_end(link)):
                    p, q, r = corners_of(corners, triangle)
                    a, b, c, at = wp.vec3d(p), wp.vec3d(q), wp.vec3d(r), wp.vec3d(point)
                    if float(wp.length(mix(a, b, c, closest_weights(a, b, c, at)) - at)) <= reach:
                        return True
    return False
