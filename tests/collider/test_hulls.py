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


def awkward_points(rng):
    """Ties of every kind: a lattice, repeats, and points on edges and flat sides, turned and rounded or not."""
    kind = rng.integers(3)
    if kind == 0:
        points = rng.integers(0, rng.integers(2, 6), (rng.integers(20, 200), 3)) / 4
    else:
        corners = rng.uniform(-0.5, 0.5, (rng.integers(4, 14), 3))
        weights = rng.dirichlet(np.ones(kind + 1), 500)
        points = np.r_[np.einsum("pc,pck->pk", weights, corners[rng.integers(0, len(corners), weights.shape)]), corners]
    points = points * 10.0 ** rng.choice([0, 0, -1, -3], 3)
    if rng.random() < 0.7:
        points = points @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return points.astype(np.float32).astype(np.float64)


def test_an_exact_hull_has_the_corners_and_no_others():
    rng = np.random.default_rng(0)
    sets = [awkward_points(rng) for _ in range(300)]
    directions = rng.normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    for points, hull in zip(sets, covering_hulls(sets, 200), strict=True):
        mesh = trimesh.Trimesh(hull.vertices, hull.faces, process=False)
        assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0 and not hull.growth
        reached = (hull.vertices @ directions.T).max(axis=0) - (points @ directions.T).max(axis=0)
        assert reached.min() > -4e-6 and reached.max() < 2e-5
        assert len(hull.vertices) <= 24


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_points_on_a_line_or_in_one_place_get_a_hull_with_volume(count):
    for points in np.zeros((count, 3)), np.outer(np.linspace(0, 1, count), (1, 2, 2)) / 3:
        (hull,) = covering_hulls([points], 64)
        assert trimesh.Trimesh(hull.vertices, hull.faces, process=False).volume > 0
        assert (points @ hull.planes[:, :3].T - hull.planes[:, 3]).max() < 1e-6


def test_the_rim_of_a_thin_lens_is_covered():
    """Each point of it is within rounding of all the planes of a hull that lacks it."""
    points = np.r_[ring(24, 0), [[0, 0, 2e-5], [0, 0, -2e-5]]]
    assert len(covering_hulls([points], 64)[0].vertices) == 26
