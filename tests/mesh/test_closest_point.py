from typing import Any

import numpy as np
import pytest
import warp as wp

from warpvdb._mesh.closest_point import closest_weights


@wp.kernel(enable_backward=False)
def _weigh(corners: wp.array2d[Any], points: wp.array[Any], weights: wp.array[Any]):
    i = wp.tid()
    weights[i] = closest_weights(corners[i, 0], corners[i, 1], corners[i, 2], points[i])


@pytest.mark.parametrize(("vector", "tolerance"), [(wp.vec3, 2e-5), (wp.vec3d, 1e-12)])
@pytest.mark.parametrize("width", [1.0, 1e-4, 1e-7, 0.0])
def test_no_point_of_the_triangle_is_nearer(vector, tolerance, width):
    rng = np.random.default_rng(0)
    corners, points = rng.normal(size=(2000, 3, 3)), rng.normal(size=(2000, 3))
    on_line = corners[:, 0] + rng.uniform(-1, 2, (2000, 1)) * (corners[:, 1] - corners[:, 0])
    corners[:, 2] = on_line + width * corners[:, 2]
    corners[:10] = corners[:10, :1]
    found = wp.empty(2000, dtype=vector)
    wp.launch(_weigh, 2000, (wp.array(corners, dtype=vector), wp.array(points, dtype=vector), found))
    weights = found.numpy().astype(np.float64)
    assert weights.min() >= -tolerance and np.abs(weights.sum(axis=1) - 1).max() <= tolerance

    # A point of a convex set is the closest exactly when no corner lies beyond it, as seen from the query.
    closest = np.einsum("nk,nkc->nc", weights, corners)
    assert np.einsum("nkc,nc->nk", corners - closest[:, None], points - closest).max() <= 10 * tolerance
