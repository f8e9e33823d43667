"""A triangle's plane, found so that slivers and collapsed triangles have one too."""

import warp as wp

from warpvdb._runtime.lanes import greater, quick_sqrt
from warpvdb._runtime.records import record


@record
class TrianglePlane:
    a: wp.vec3
    ab: wp.vec3
    bc: wp.vec3
    ca: wp.vec3
    normal: wp.vec3  # of unit length


@wp.func
def any_perpendicular(unit: wp.vec3) -> wp.vec3:
    return wp.normalize(wp.cross(unit, wp.where(wp.abs(unit[0]) < 0.6, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))))


@wp.func
def unit_length(vector: wp.vec3) -> wp.vec3:
    """Zero stays zero."""
    return vector * wp.div_approx(1.0, quick_sqrt(wp.length_sq(vector) + 1.0e-36))


@wp.func
def triangle_plane(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> TrianglePlane:
    ab = b - a
    bc = c - b
    ca = a - c
    normal = wp.cross(ca, ab)
    one = wp.length_sq(ab)
    other = wp.length_sq(ca)
    # In float32 a long sliver's normal would tilt by whole voxels over its length. This allows 1e-5 voxel.
    if 1.0e4 * wp.length_sq(normal) <= one * other * greater(greater(one, other), 4.0) + 1.0e-20:
        normal = wp.vec3(wp.normalize(wp.cross(wp.vec3d(b) - wp.vec3d(a), wp.vec3d(c) - wp.vec3d(a))))
        if wp.length_sq(normal) == 0.0:
            line = wp.where(one > other, ab, ca)
            normal = any_perpendicular(
                wp.where(wp.length_sq(line) > 1.0e-30, wp.normalize(line), wp.vec3(1.0, 0.0, 0.0))
            )
    return TrianglePlane(a, ab, bc, ca, unit_length(normal))
