"""Whether two triangles have more in common than the corners that they share.

A pair passes only on proof that it is apart: a direction that separates the two by more than rounding could explain.
So faces that touch count as crossing, and no nearly coplanar pair slips through. Corners are shared when their
positions are equal. Pass the coordinates as they will be stored: round them to float32 first if the mesh holds that.
"""

import math

import warp as wp

# Far above the rounding of float64 and far below that of float32, as a share of the terms that were multiplied.
_ROUNDING = wp.constant(wp.float64(1.0e-12))
# TetGen takes two faces on one edge for overlapping when they are folded to within a tenth of a degree.
_FOLD_SINE_SQUARED = wp.constant(wp.float64(math.sin(math.radians(0.11)) ** 2))
_ZERO = wp.constant(wp.float64(0.0))


@wp.func
def _norm1(v: wp.vec3d) -> wp.float64:
    return wp.abs(v[0]) + wp.abs(v[1]) + wp.abs(v[2])


@wp.func
def _separates(
    axis: wp.vec3d, b: wp.vec3d, c: wp.vec3d, p: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64
) -> bool:
    """Whether triangles (0, b, c) and (p, q, r) are over `gap` apart along an axis, which need not be accurate."""
    one = wp.vec3d(_ZERO, wp.dot(axis, b), wp.dot(axis, c))
    other = wp.vec3d(wp.dot(axis, p), wp.dot(axis, q), wp.dot(axis, r))
    return wp.max(wp.min(other) - wp.max(one), wp.min(one) - wp.max(other)) > gap * _norm1(axis)


@wp.func
def _apart(b: wp.vec3d, c: wp.vec3d, p: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64) -> bool:
    """The separating axis test for triangles (0, b, c) and (p, q, r), with the likeliest axes first."""
    least = gap + _ROUNDING * (_norm1(b) + _norm1(c) + _norm1(p) + _norm1(q) + _norm1(r))
    normal, other_normal = wp.cross(b, c), wp.cross(q - p, r - p)
    if _separates(normal, b, c, p, q, r, least) or _separates(other_normal, b, c, p, q, r, least):
        return True
    sides, other_sides = wp.matrix_from_rows(b, c - b, c), wp.matrix_from_rows(q - p, r - q, r - p)
    k = int(0)
    while k < 15:
        axis = wp.vec3d()
        if k < 3:
            axis = wp.cross(normal, sides[k])
        elif k < 6:
            axis = wp.cross(other_normal, other_sides[k - 3])
        else:
            axis = wp.cross(sides[k // 3 - 2], other_sides[k % 3])
        if _separates(axis, b, c, p, q, r, least):
            return True
        k += 1
    return False


@wp.func
def _beyond(axis: wp.vec3d, behind: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64) -> bool:
    """Whether q and r are over `gap` in front of a plane through the origin, and `behind` is behind it."""
    return wp.min(wp.dot(axis, q), wp.dot(axis, r)) > gap * _norm1(axis) and wp.dot(axis, behind) < _ZERO


@wp.func
def _split_by(axis: wp.vec3d, b: wp.vec3d, c: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64) -> bool:
    """Whether a plane through the origin has b and c over `gap` behind it, and q and r as far in front."""
    return wp.min(wp.vec4d(-wp.dot(axis, b), -wp.dot(axis, c), wp.dot(axis, q), wp.dot(axis, r))) > gap * _norm1(axis)


@wp.func
def _wedges_apart(b: wp.vec3d, c: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64) -> bool:
    """Whether triangles (0, b, c) and (0, q, r) meet only at the origin."""
    size = _norm1(b) + _norm1(c) + _norm1(q) + _norm1(r)
    least = gap + _ROUNDING * size
    # Neighbours on a smooth surface point in different directions, so a plane between their middles often serves.
    if _split_by((q + r) * _norm1(b + c) - (b + c) * _norm1(q + r), b, c, q, r, least):
        return True
    # With these weights, b, c, -q and -r add up to zero. The wedges share a ray only if all four have one sign.
    normal, other_normal = wp.cross(b, c), wp.cross(q, r)
    weights = wp.vec4d(wp.dot(other_normal, c), -wp.dot(other_normal, b), -wp.dot(normal, r), wp.dot(normal, q))
    doubt = _ROUNDING * size * (_norm1(b) * _norm1(c) + _norm1(q) * _norm1(r))
    doubt += gap * wp.max(_norm1(normal), _norm1(other_normal))
    if wp.max(weights) > doubt and wp.min(weights) < -doubt:
        return True
    # They cross, or lie in one plane. There, wedges that are apart have a side between them, or point opposite ways.
    return (
        _beyond(wp.cross(b, normal), c, q, r, least)
        or _beyond(wp.cross(normal, c), b, q, r, least)
        or _beyond(wp.cross(q, other_normal), r, b, c, least)
        or _beyond(wp.cross(other_normal, r), q, b, c, least)
        or _split_by(wp.normalize(q) + wp.normalize(r) - wp.normalize(b) - wp.normalize(c), b, c, q, r, least)
    )


@wp.func
def is_folded(edge: wp.vec3d, apex: wp.vec3d, other_apex: wp.vec3d) -> bool:
    """Whether triangles (0, edge, apex) and (0, edge, other_apex) lie on each other."""
    normal, other_normal = wp.cross(edge, apex), wp.cross(edge, other_apex)
    if wp.dot(normal, other_normal) <= _ZERO:
        return False
    limit = _FOLD_SINE_SQUARED * wp.length_sq(normal) * wp.length_sq(other_normal)
    return wp.length_sq(wp.cross(normal, other_normal)) <= limit


@wp.func
def triangles_cross(
    a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, p: wp.vec3d, q: wp.vec3d, r: wp.vec3d, gap: wp.float64
) -> bool:
    """Whether triangles abc and pqr cross, touch, lie on each other or are folded shut along an edge.

    With a `gap` above zero, a pair that comes that near may count too. Each triangle needs three different corners.
    """
    one, other = wp.matrix_from_rows(a, b, c), wp.matrix_from_rows(p, q, r)
    shared = wp.vec3i(int(a == p or a == q or a == r), int(b == p or b == q or b == r), int(c == p or c == q or c == r))
    count = shared[0] + shared[1] + shared[2]
    if count == 0:
        return not _apart(b - a, c - a, p - a, q - a, r - a, gap)
    if count == 3:
        return True
    # The odd corner out is the one that is shared, or the one that is not.
    also = wp.vec3i(int(p == a or p == b or p == c), int(q == a or q == b or q == c), int(r == a or r == b or r == c))
    i = wp.where(shared[1] == shared[2], 0, wp.where(shared[0] == shared[2], 1, 2))
    j = wp.where(also[1] == also[2], 0, wp.where(also[0] == also[2], 1, 2))
    odd, second, third = one[i], one[(i + 1) % 3], one[(i + 2) % 3]
    if count == 2:
        return is_folded(third - second, odd - second, other[j] - second)
    return not _wedges_apart(second - odd, third - odd, other[(j + 1) % 3] - odd, other[(j + 2) % 3] - odd, gap)
