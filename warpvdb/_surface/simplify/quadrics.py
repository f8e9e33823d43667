"""Sums of squared distances to planes, weighted by area (Garland and Heckbert 1997).

Each is held about a point of its own, so that it keeps its digits however far the mesh is from the origin.
"""

# A wp.struct takes its fields as arguments, which mypy does not know.
# mypy: disable-error-code="call-arg"

import warp as wp

# A slight pull toward the origin settles the directions in which a flat surface has no preference.
_DAMPING = wp.constant(wp.float64(1.0e-4))


@wp.struct
class Quadric:
    """x·Ax + 2 slope·x + value."""

    diagonal: wp.vec3d
    mixed: wp.vec3d  # A's entries yz, zx and xy
    slope: wp.vec3d
    value: wp.float64


@wp.func
def plane_quadric(normal: wp.vec3d) -> Quadric:
    """Of a plane through the origin, weighted by the normal's length."""
    unit = wp.normalize(normal)
    mixed = wp.vec3d(unit[1] * normal[2], unit[2] * normal[0], unit[0] * normal[1])
    return Quadric(wp.cw_mul(unit, normal), mixed, wp.vec3d(), wp.float64(0.0))


@wp.func
def added(one: Quadric, other: Quadric) -> Quadric:
    return Quadric(
        one.diagonal + other.diagonal, one.mixed + other.mixed, one.slope + other.slope, one.value + other.value
    )


@wp.func
def weight(q: Quadric) -> wp.float64:
    """Never zero, so that it can divide."""
    return q.diagonal[0] + q.diagonal[1] + q.diagonal[2] + wp.float64(1.0e-40)


@wp.func
def _times(diagonal: wp.vec3d, mixed: wp.vec3d, x: wp.vec3d) -> wp.vec3d:
    return wp.vec3d(
        diagonal[0] * x[0] + mixed[2] * x[1] + mixed[1] * x[2],
        mixed[2] * x[0] + diagonal[1] * x[1] + mixed[0] * x[2],
        mixed[1] * x[0] + mixed[0] * x[1] + diagonal[2] * x[2],
    )


@wp.func
def about(q: Quadric, origin: wp.vec3d) -> Quadric:
    """The same function with its origin moved there."""
    slope = q.slope + _times(q.diagonal, q.mixed, origin)
    return Quadric(q.diagonal, q.mixed, slope, q.value + wp.dot(q.slope + slope, origin))


@wp.func
def solve(q: Quadric, right: wp.vec3d) -> wp.vec3d:
    """The x for which Ax = right, with A damped."""
    d = q.diagonal + wp.vec3d(_DAMPING * weight(q))
    m = q.mixed
    diagonal = wp.vec3d(d[1] * d[2] - m[0] * m[0], d[2] * d[0] - m[1] * m[1], d[0] * d[1] - m[2] * m[2])
    mixed = wp.vec3d(m[1] * m[2] - m[0] * d[0], m[2] * m[0] - m[1] * d[1], m[0] * m[1] - m[2] * d[2])
    return _times(diagonal, mixed, right) * (wp.float64(1.0) / (d[0] * diagonal[0] + m[2] * mixed[2] + m[1] * mixed[1]))


@wp.func
def lowest_point(q: Quadric) -> wp.vec3d:
    """The second step takes back the damping's pull on a corner or a crease, which a fine tolerance would notice."""
    step = -solve(q, q.slope)
    return step - solve(q, about(q, step).slope)
