import numpy as np
import pytest
from shapes import assert_same, batch_of, box, closed_volume, field_of, sphere

import warpvdb as wv

SIZE = 1 / 32


def radii(field):
    return np.linalg.norm(field.surface().vertices.numpy(), axis=1)


@pytest.mark.parametrize(("seed", "radius"), [(0, 0.8), (1, 0.3)])
def test_a_noisy_ball_becomes_round_and_keeps_its_volume(seed, radius):
    rng = np.random.default_rng(seed)
    noisy = field_of(lambda p: sphere(radius)(p) + rng.uniform(-0.5, 0.5, p.shape[:-1]) * SIZE, SIZE)
    smooth = noisy.smooth(3 * SIZE)
    assert closed_volume(smooth) == pytest.approx(closed_volume(noisy), rel=0.005)
    assert radii(smooth).std() < radii(noisy).std() / 4
    assert smooth.kind == "distance" and smooth.background == pytest.approx(noisy.background)


def test_a_box_keeps_its_volume_and_loses_its_corners():
    cube = field_of(box([0.51, 0.51, 0.51]), SIZE)
    smooth = cube.smooth(2 * SIZE)
    assert closed_volume(smooth) == pytest.approx(closed_volume(cube), rel=0.005)
    side, corner = smooth.sample([[0.51, 0, 0], [0.51, 0.51, 0.51]]).numpy() / SIZE
    assert abs(side) < 0.15 and corner > 1


def test_a_blend_is_a_fillet_of_its_radius():
    floor, post = field_of(box([1, 0.2, 1]), SIZE), field_of(box([0.2, 0.9, 0.7]), SIZE)
    rounded, angles = floor.union(post, blend=0.2), np.linspace(0, np.pi / 2, 9)
    arc = np.stack([0.4 - 0.2 * np.cos(angles), 0.4 - 0.2 * np.sin(angles), 0 * angles], axis=1)
    far_from_the_seam = [[0.8, 0.2, 0], [0, 0.9, 0]]
    np.testing.assert_allclose(rounded.sample(np.r_[arc, far_from_the_seam]).numpy(), 0, atol=0.1 * SIZE)
    assert closed_volume(rounded) > closed_volume(floor | post)
    assert_same(floor.union(post), floor | post)


def test_batches_go_member_by_member():
    fields = [field_of(box([0.3, 0.2, 0.4]), 2 * SIZE), field_of(sphere(0.4), 2 * SIZE)]
    assert_same(batch_of(fields).smooth(0.1), batch_of([each.smooth(0.1) for each in fields]))


def test_bad_radii():
    ball = field_of(sphere(0.5), 2 * SIZE)
    assert ball.smooth(0) is ball
    for call in (ball.smooth, lambda radius: ball.union(ball, radius)):
        for radius, error in (-1, wv.InputError), (np.nan, wv.InputError), ("1", wv.InputError), (3, wv.LimitError):
            with pytest.raises(error, match="radius|blend"):
                call(radius)
    with pytest.raises(wv.InputError, match="distance"):
        wv.Field(ball.grid, ball.values).smooth(0.1)
