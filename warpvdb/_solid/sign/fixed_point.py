"""Exact answers to "which side of this edge is this lattice line on?".

Vertices round to even integers and lattice lines lie on odd ones, so no line meets a vertex. A line through an
edge is moved aside, the same way for every triangle. A closed surface is therefore never missed or counted twice.
"""

import warp as wp

from warpvdb._runtime.records import record

_UNIT = wp.constant(32768)  # integer steps in a voxel
STEP = wp.constant(1.0 / _UNIT)


@wp.func
def snap(point: wp.vec3) -> wp.vec3i:
    half = point * float(_UNIT // 2)
    return wp.vec3i(int(wp.rint(half[0])), int(wp.rint(half[1])), int(wp.rint(half[2]))) * 2


@wp.func
def sample_point(ijk: wp.vec3i) -> wp.vec3i:
    return ijk * _UNIT + wp.vec3i(1)


@wp.func
def next_sample(point: wp.vec3i) -> wp.vec3i:
    """The first sample at or past a snapped point, along each axis."""
    return wp.vec3i((point[0] + _UNIT - 1) // _UNIT, (point[1] + _UNIT - 1) // _UNIT, (point[2] + _UNIT - 1) // _UNIT)


@wp.func
def turn(a: wp.vec3i, b: wp.vec3i) -> wp.int64:
    """Positive if a → b passes counter-clockwise around the z axis; zero only where it stands upright."""
    tie = wp.where(a[1] != b[1], wp.clamp(a[1] - b[1], -1, 1), wp.clamp(b[0] - a[0], -1, 1))
    return wp.int64(a[0]) * wp.int64(b[1]) - wp.int64(a[1]) * wp.int64(b[0]) + wp.int64(tie)


@record
class Shadow:
    """A snapped triangle, seen along z from one lattice line. Its edges' turns are linear in a step to another."""

    turns: wp.vec3l  # of the edges opposite a, b and c
    along_x: wp.vec3l
    along_y: wp.vec3l
    heights: wp.vec3i


@wp.func
def shadow(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, x: int, y: int) -> Shadow:
    line = sample_point(wp.vec3i(x, y, 0))
    turns = wp.vec3l(turn(b - line, c - line), turn(c - line, a - line), turn(a - line, b - line))
    along_x = wp.vec3l(wp.vec3i(b[1] - c[1], c[1] - a[1], a[1] - b[1])) * wp.int64(_UNIT)
    along_y = wp.vec3l(wp.vec3i(c[0] - b[0], a[0] - c[0], b[0] - a[0])) * wp.int64(_UNIT)
    return Shadow(turns, along_x, along_y, wp.vec3i(a[2], b[2], c[2]))


@wp.func
def crossing(triangle: Shadow, steps_x: int, steps_y: int) -> wp.vec2i:
    """How the line so many steps on meets a triangle: 1 from its front, -1 from its back or 0; and the first sample
    beyond it."""
    at = triangle.turns + triangle.along_x * wp.int64(steps_x) + triangle.along_y * wp.int64(steps_y)
    up = wp.min(at[0], wp.min(at[1], at[2])) > wp.int64(0)
    if not up and (at[0] & at[1] & at[2]) >= wp.int64(0):
        return wp.vec2i(0, 0)
    # In float32, lines along two axes could put one sample on different sides, and a flood would leak through it.
    z = triangle.heights
    rise = wp.float64(at[1]) * wp.float64(z[1] - z[0]) + wp.float64(at[2]) * wp.float64(z[2] - z[0])
    height = z[0] + int(wp.floor(rise / wp.float64(at[0] + at[1] + at[2])))
    return wp.vec2i(wp.where(up, -1, 1), (height + _UNIT - 1) // _UNIT)


@wp.func
def lines_under(a: wp.vec3i, b: wp.vec3i, c: wp.vec3i, corner: wp.vec3i) -> wp.vec4i:
    """A leaf's lines through a snapped triangle's box: the ranges of x and y from its corner, half open."""
    low = next_sample(wp.min(a, wp.min(b, c)))
    high = next_sample(wp.max(a, wp.max(b, c)))
    if high[2] < corner[2] or low[2] > corner[2] + 8:
        return wp.vec4i()
    low = wp.max(low - corner, wp.vec3i())
    high = wp.min(high - corner, wp.vec3i(8))
    return wp.vec4i(low[0], high[0], low[1], high[1])
