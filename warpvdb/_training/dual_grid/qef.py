"""The least point of a quadratic error function, `x·Ax − 2 b·x`, within the unit cube.

A is positive definite. If the free minimum lies outside, the least point is on a side that it lies beyond, so at most
three sides are tried, and on each of them two edges.
"""

import warp as wp

_ZERO, _ONE, _TWO = (wp.constant(wp.float64(each)) for each in (0, 1, 2))


@wp.func
def _clamped(value: wp.float64) -> wp.float64:
    """Without `wp.clamp`, which for float64 calls a library on the CPU."""
    return wp.where(value < _ZERO, _ZERO, wp.where(value > _ONE, _ONE, value))


@wp.func
def _least_on_side(
    squares: wp.vec3d, products: wp.vec3d, target: wp.vec3d, level: wp.float64
) -> tuple[wp.float64, wp.float64, wp.float64]:
    """The first two coordinates where the third is `level`, and the error there."""
    uu, vv, uv = squares[0], squares[1], products[2]
    pull_u, pull_v = target[0] - products[1] * level, target[1] - products[0] * level
    scale = _ONE / (uu * vv - uv * uv)
    free_u, free_v = _clamped((pull_u * vv - pull_v * uv) * scale), _clamped((pull_v * uu - pull_u * uv) * scale)
    best_u, best_v = _clamped((pull_u - uv * free_v) / uu), _clamped((pull_v - uv * free_u) / vv)
    one = best_u * (uu * best_u + _TWO * (uv * free_v - pull_u)) + free_v * (vv * free_v - _TWO * pull_v)
    other = free_u * (uu * free_u + _TWO * (uv * best_v - pull_u)) + best_v * (vv * best_v - _TWO * pull_v)
    error = wp.where(one <= other, one, other) + level * (squares[2] * level - _TWO * target[2])
    return wp.where(one <= other, best_u, free_u), wp.where(one <= other, free_v, best_v), error


@wp.func
def _cycled(values: wp.vec3d) -> wp.vec3d:
    return wp.vec3d(values[1], values[2], values[0])


@wp.func
def least_in_unit_cube(squares: wp.vec3d, products: wp.vec3d, target: wp.vec3d) -> wp.vec3d:
    """A has the diagonal `squares`, and `products` are its entries yz, zx and xy. `target` is b."""
    row_x, row_y = wp.vec3d(squares[0], products[2], products[1]), wp.vec3d(products[2], squares[1], products[0])
    row_z = wp.vec3d(products[1], products[0], squares[2])
    free = target[0] * wp.cross(row_y, row_z) + target[1] * wp.cross(row_z, row_x) + target[2] * wp.cross(row_x, row_y)
    free *= _ONE / wp.dot(row_x, wp.cross(row_y, row_z))
    best, least = wp.vec3d(free), wp.float64(wp.inf)
    diagonal, others, pull = wp.vec3d(squares), wp.vec3d(products), wp.vec3d(target)
    for _ in range(3):  # each axis comes last in turn
        level = _clamped(free[2])
        if level != free[2]:
            u, v, error = _least_on_side(diagonal, others, pull, level)
            best = wp.where(error < least, wp.vec3d(u, v, level), best)
            least = wp.where(error < least, error, least)
        diagonal, others, pull = _cycled(diagonal), _cycled(others), _cycled(pull)
        free, best = _cycled(free), _cycled(best)
    return best
