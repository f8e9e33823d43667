"""The point of a triangle that is closest to a point, for `wp.vec3` and `wp.vec3d` alike.

The problem is moved into the triangle's plane (Jones 1995), in an orthonormal frame whose x axis is the longest side.
The apex then stands over that side, so x and y alone tell which side is nearest. No step divides by the area, which
keeps slivers and degenerate triangles as accurate as any other.
"""

from typing import Any

import warp as wp


@wp.func
def perpendicular(axis: Any) -> Any:
    """Some unit vector at right angles to a unit vector."""
    zero = axis[0] - axis[0]
    if wp.abs(axis[0]) > wp.abs(axis[2]):
        return wp.normalize(type(axis)(-axis[1], axis[0], zero))
    return wp.normalize(type(axis)(zero, -axis[2], axis[1]))


@wp.func
def longest_side_first(a: Any, b: Any, c: Any) -> Any:
    """The corners turned so that the first two are farthest apart, and the old place of the first."""
    ab, bc, ca = wp.length_sq(b - a), wp.length_sq(c - b), wp.length_sq(a - c)
    if ab >= bc and ab >= ca:
        return a, b, c, 0
    if bc >= ca:
        return b, c, a, 1
    return c, a, b, 2


@wp.func
def triangle_axes(base: Any, side: Any) -> Any:
    """Unit vectors along the longest side, and across it towards the apex. Any will do where there is no area."""
    zero, one = base.dtype(0.0), base.dtype(1.0)
    u = type(base)(one, zero, zero)
    if wp.length_sq(base) > zero:
        u = wp.normalize(base)
    rise = side - wp.dot(side, u) * u
    single_precision = one + base.dtype(1e-10) == one
    if wp.length_sq(rise) <= wp.where(single_precision, base.dtype(1e-12), base.dtype(1e-26)) * wp.length_sq(base):
        return u, perpendicular(u)
    return u, wp.normalize(rise - wp.dot(rise, u) * u)


@wp.func
def closest_weights(a: Any, b: Any, c: Any, point: Any) -> Any:
    """The barycentric weights of the closest point of triangle abc."""
    zero, one = point.dtype(0.0), point.dtype(1.0)
    near, far, apex, turn = longest_side_first(a, b, c)
    u, v = triangle_axes(far - near, apex - near)
    base = wp.length(far - near)
    x, y = wp.dot(point - near, u), wp.dot(point - near, v)
    apex_x, apex_y = wp.dot(apex - near, u), wp.dot(apex - near, v)
    mirrored = x > apex_x
    if mirrored:
        x = base - x
        apex_x = base - apex_x
    side_sq = apex_x * apex_x + apex_y * apex_y
    to_far, to_apex = zero + zero, zero + zero
    if base > zero:
        if y <= zero:
            to_far = wp.clamp(x / base, zero, one)
        elif y <= apex_y and y * apex_x < x * apex_y:
            to_apex = y / apex_y
            to_far = wp.clamp((x - to_apex * apex_x) / base, zero, one - to_apex)
        elif side_sq > zero:
            to_apex = wp.clamp((x * apex_x + y * apex_y) / side_sq, zero, one)
    to_near = one - to_apex - to_far
    to_first, to_second = wp.where(mirrored, to_far, to_near), wp.where(mirrored, to_near, to_far)
    if turn == 0:
        return type(point)(to_first, to_second, to_apex)
    if turn == 1:
        return type(point)(to_apex, to_first, to_second)
    return type(point)(to_second, to_apex, to_first)


@wp.func
def mix(a: Any, b: Any, c: Any, weights: Any) -> Any:
    """The point of triangle abc that has these barycentric weights."""
    return a + weights[1] * (b - a) + weights[2] * (c - a)


@wp.func
def _share_nearest(along: Any, point: Any) -> Any:
    """Of a segment from the origin."""
    zero = along.dtype(0.0)
    if wp.length_sq(along) == zero:
        return zero
    return wp.clamp(wp.dot(point, along) / wp.length_sq(along), zero, along.dtype(1.0))


@wp.func
def shortest_between(u: Any, start: Any, v: Any) -> Any:
    """The shortest step from the segment between the origin and `u` to the one between `start` and `start + v`."""
    normal = wp.cross(u, v)
    share = u.dtype(0.0)
    if wp.length_sq(normal) > share:
        share = wp.clamp(wp.dot(wp.cross(start, v), normal) / wp.length_sq(normal), share, u.dtype(1.0))
    end = start + v * _share_nearest(v, u * share - start)
    return end - u * _share_nearest(u, end)
