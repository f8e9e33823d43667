"""Hulls within a limit on their vertices, around round, flat and long sets of points."""

import numpy as np
import pytest
import trimesh

from warpvdb._collider.hulls import covering_hulls


def ring(count, z, radius=1.0):
    angles = np.arange(count) * 2 * np.pi / count
    return np.c_[radius * np.cos(angles), radius * np.sin(angles), np.full(count, z)]


BALL = trimesh.creation.icosphere(3).vertices
SHAPES = BALL, BALL.clip(-0.6, 0.6), np.r_[ring(200, 0), ring(200, 1)], np.r_[ring(128, 0), [[0, 0, 1]]], ring(300, 0)


@pytest.mark.parametrize("most", [4, 7, 8, 16, 33, 64])
def test_a_capped_hull_is_closed_convex_and_holds_its_points(most):
    rng = np.random.default_rng(most)
    scales = (1, 1, 1), (1, 1, 1e-3), (1, 1e-3, 1e-3), (1e-3,) * 3
    sets = [shape * scale @ np.linalg.qr(rng.normal(size=(3, 3)))[0] for shape in SHAPES for scale in scales]
    for points, hull in zip(sets, covering_hulls(sets, most), strict=True):
        mesh = trimesh.Trimesh(hull.vertices, hull.faces, process=False)
        assert len(hull.vertices) <= most and mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0
        assert (np.r_[points, hull.vertices] @ hull.planes[:, :3].T - hull.planes[:, 3]).max() < 5e-6


def test_the_growth_of_a_ball_is_small_and_known():
    (hull,) = covering_hulls([BALL], 64)
    assert hull.growth == pytest.approx(np.linalg.norm(hull.vertices, axis=1).max() - 1, rel=0.2) and hull.growth < 0.15
