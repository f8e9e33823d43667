"""Exact answers to "which side of this edge is this lattice line on?".

Vertices round to even integers and lattice lines lie on odd ones, so no line meets a vertex. A line through an
edge is moved aside, the same way for every triangle. A closed surface is therefore never missed or counted twice.
"""

import warp as wp

UNIT = wp.constant(32768)  # integer steps in a voxel
STEP = wp.constant(1.0 / UNIT)


@wp.func
def snap(point: wp.vec3) -> wp.vec3i:
    half = point * float(UNIT // 2)
    return wp.vec3i(int(wp.rint(half[0])), int(wp.rint(half[1])), int(wp.rint(half[2]))) * 2


@wp.func
def sample_point(ijk: wp.vec3i) -> wp.vec3i:
    return ijk * UNIT + wp.vec3i(1)


@wp.func
def next_sample(point: wp.vec3i) -> wp.vec3i:
    """The first sample at or past a snapped point, along each axis."""
    return wp.vec3i((point[0] + UNIT - 1) // UNIT, (point[1] + UNIT - 1) // UNIT, (point[2] + UNIT - 1) // UNIT)


@wp.func
def turn(a: wp.vec3i, b: wp.vec3i) -> wp.int64:
    """Positive if a → b passes counter-clockwise around the z axis; zero only where it stands upright."""
    tie = wp.where(a[1] != b[1], wp.clamp(a[1] - b[1], -1, 1), wp.clamp(b[0] - a[0], -1, 1))
    return wp.int64(a[0]) * wp.int64(b[1]) - wp.int64(a[1]) * wp.int64(b[0]) + wp.int64(tie)


@wp.func
def crossing(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, x: int, y: int) -> wp.vec2i:
    """How the line along z through (x, y) meets a triangle: 1 from its front, -1 from its back or 0; and the
    first sample beyond it."""
    line = sample_point(wp.vec3i(x, y, 0))
    at_a, at_b, at_c = turn(b - line, c - line), turn(c - line, a - line), turn(a - line, b - line)
    zero = wp.int64(0)
    up = at_a > zero and at_b > zero and at_c > zero
    if not up and not (at_a < zero and at_b < zero and at_c < zero):
        return wp.vec2i(0, 0)
    rise = (float(at_b) * float(b[2] - a[2]) + float(at_c) * float(c[2] - a[2])) / float(at_a + at_b + at_c)
    return wp.vec2i(wp.where(up, -1, 1), (a[2] + int(rise) + UNIT - 1) // UNIT)
