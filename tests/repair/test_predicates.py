import numpy as np
import warp as wp

from warpvdb._repair.cutting.predicates import LIMIT, height, side


@wp.kernel(enable_backward=False)
def _evaluate(points: wp.array2d[wp.vec3d], heights: wp.array[wp.float64], sides: wp.array[int]):
    i = wp.tid()
    heights[i] = height(points[i, 0], points[i, 1], points[i, 2], points[i, 3])
    sides[i] = side(points[i, 0], points[i, 1], points[i, 2], points[i, 3])


def exact_height(a, b, c, d):
    u, v, w = ([int(p[k]) - int(a[k]) for k in range(3)] for p in (b, c, d))
    return sum(u[k] * (v[(k + 1) % 3] * w[(k + 2) % 3] - v[(k + 2) % 3] * w[(k + 1) % 3]) for k in range(3))


def test_heights_are_those_of_whole_numbers_of_any_length():
    """Points in general position, in one plane or a step off it, and on one line or a step off that."""
    random = np.random.default_rng(0)
    far = random.choice([-1, 1], (500, 4, 3)) * (LIMIT - random.integers(0, 1000, (500, 4, 3)))
    flat = random.integers(-(2**33), 2**33, (1000, 4, 3))
    flat[:, 3] = (
        flat[:, 1] + flat[:, 2] - flat[:, 0] + random.integers(-1, 2, (1000, 3)) * (np.arange(1000) % 2)[:, None]
    )
    line = random.integers(-(2**32), 2**32, (500, 1, 3)) * np.arange(4)[:, None] + random.integers(-1, 2, (500, 4, 3))
    points = np.concatenate([far, flat, line]).astype(float)
    heights, sides = wp.empty(len(points), wp.float64), wp.empty(len(points), int)
    wp.launch(_evaluate, len(points), (wp.array(points, dtype=wp.vec3d), heights, sides))
    wanted = np.array([float(exact_height(*each)) for each in points])
    assert (wanted == 0).sum() >= 500
    np.testing.assert_allclose(heights.numpy(), wanted, rtol=3e-16, atol=0)
    np.testing.assert_array_equal(sides.numpy(), np.sign(wanted))
