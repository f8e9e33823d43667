"""Exact predicates on points whose coordinates are whole numbers of at most `LIMIT`, held in float64."""

import warp as wp

from warpvdb._repair.surface import ZERO

LIMIT = 2.0**35

# With differences of at most 2**36, float64 gets a determinant right to within 2**61.
_ROUNDING = wp.constant(wp.float64(2.0**61))
_WORD = wp.constant(wp.float64(2.0**64))


@wp.func
def _wrapped(value: wp.float64) -> wp.uint64:
    return wp.uint64(wp.int64(value))


@wp.func
def _wrapped_minor(v: wp.vec3d, w: wp.vec3d, i: int, j: int) -> wp.uint64:
    return _wrapped(v[i]) * _wrapped(w[j]) - _wrapped(v[j]) * _wrapped(w[i])


@wp.func
def height(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, point: wp.vec3d) -> wp.float64:
    """How far a point is in front of triangle abc, times twice its area. The sign is exact, and so are 52 bits.

    Float64 gives the high bits. Integers that wrap around give the low 64 exactly, and so tell the error.
    """
    u = b - a
    v = c - a
    w = point - a
    rough = wp.dot(u, wp.cross(v, w))
    low = _wrapped(u[0]) * _wrapped_minor(v, w, 1, 2)
    low += _wrapped(u[1]) * _wrapped_minor(v, w, 2, 0)
    low += _wrapped(u[2]) * _wrapped_minor(v, w, 0, 1)
    high = wp.rint((rough - wp.float64(wp.int64(low))) / _WORD)
    return high * _WORD + wp.float64(wp.int64(low))


@wp.func
def side(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, point: wp.vec3d) -> int:
    """1 if the point is in front of triangle abc, -1 if behind, and 0 if it is exactly in its plane."""
    value = wp.dot(b - a, wp.cross(c - a, point - a))
    if wp.abs(value) <= _ROUNDING:
        value = height(a, b, c, point)
    return int(value > ZERO) - int(value < ZERO)


@wp.func
def height_over(lattice: wp.array[wp.vec3d], face: wp.vec3i, point: wp.vec3d) -> wp.float64:
    return height(lattice[face[0]], lattice[face[1]], lattice[face[2]], point)


@wp.func
def side_of(lattice: wp.array[wp.vec3d], face: wp.vec3i, point: wp.vec3d) -> int:
    return side(lattice[face[0]], lattice[face[1]], lattice[face[2]], point)


@wp.func
def passage(lattice: wp.array[wp.vec3d], face: wp.vec3i, start: wp.vec3d, end: wp.vec3d) -> int:
    """1 if a segment enters a face from its front, -1 if from its back, and 0 if it misses or only touches it.

    That is the change of the winding number along the segment.
    """
    way = side_of(lattice, face, start)
    if way * side_of(lattice, face, end) >= 0:
        return 0
    k = int(0)
    while k < 3:
        if side(start, lattice[face[k]], lattice[face[(k + 1) % 3]], end) != -way:
            return 0
        k += 1
    return way
