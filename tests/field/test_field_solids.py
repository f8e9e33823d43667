import math
import operator

import numpy as np
import pytest
import trimesh
from shapes import assert_same, batch_of, box, closed_volume, cylinder, field_of, hollow_ball, sphere

import warpvdb as wv

POINTS = np.random.default_rng(0).uniform(-1.3, 1.3, (20_000, 3))
OPERATIONS = {operator.or_: np.minimum, operator.and_: np.maximum, operator.sub: lambda a, b: np.maximum(a, -b)}


def ball_volume(radius):
    return 4 / 3 * math.pi * radius**3


def test_volumes_at_256():
    size = 1.5 / 256
    one, other = (field_of(sphere(0.5, (x, 0, 0)), size, 0.8, band=2) for x in (-0.25, 0.25))
    ball, lens = ball_volume(0.5), math.pi * 2.5 * 0.25 / 12
    for solid, true in (one | other, 2 * ball - lens), (one & other, lens), (one - other, ball - lens):
        assert closed_volume(solid) == pytest.approx(true, rel=0.005)
    drilled = field_of(box([0.75, 0.5, 0.3]), size, 0.8, 2) - field_of(cylinder(0.2, 0.5), size, 0.8, 2)
    assert closed_volume(drilled) == pytest.approx(0.9 - math.pi * 0.04 * 0.6, rel=0.005)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_thin_and_wide_bands_mix_on_shifted_lattices(operation):
    center = np.array([0.4, 0.1, 0.0])
    mesh = trimesh.creation.icosphere(4, 0.6).apply_translation(center)
    thin, wide = wv.Pipeline(voxel_size=1 / 32)(mesh).sdf, field_of(hollow_ball, 1 / 32, origin=5 / 32)
    for fields, true in (
        ((thin, wide), (sphere(0.6, center), hollow_ball)),
        ((wide, thin), (hollow_ball, sphere(0.6, center))),
    ):
        solid, expected = operation(*fields), OPERATIONS[operation](*(each(POINTS) for each in true))
        clear = np.abs(expected) > 1 / 32
        np.testing.assert_array_equal(solid.sample(POINTS).numpy()[clear] < 0, expected[clear] < 0)
        assert closed_volume(solid) == pytest.approx((expected < 0).mean() * 2.6**3, rel=0.1)
        assert solid.background == 2 / 32 and np.abs(solid.values.numpy()).max() <= 2.01 / 32


def test_empty_results_are_fields_too():
    ball = field_of(sphere(0.4), 1 / 16)
    nothing = ball & field_of(sphere(0.1, (1, 1, 1)), 1 / 16)
    assert nothing.grid.num_voxels == 0 and (ball - ball).surface().num_faces == 0
    assert_same(ball | nothing, ball)
    for result in nothing.offset(0.1), nothing.redistance(), ball.offset(-0.5):
        assert result.grid.num_voxels == 0 and result.sample([[0, 0, 0]]).numpy()[0] > 0


@pytest.mark.parametrize("band", [1, 3])
@pytest.mark.parametrize("distance", [-0.15, -0.004, 0.02, 0.3])
def test_offsets_reach_past_the_band(distance, band):
    moved = field_of(hollow_ball, 1 / 20, band=band).offset(distance)
    assert moved.background == pytest.approx(band / 20)
    true = hollow_ball(moved.grid.centers().numpy()) - distance
    assert np.abs(moved.values.numpy() - true).max() < 0.15 / 20
    assert closed_volume(moved) == pytest.approx(ball_volume(0.95 + distance) - ball_volume(0.45 - distance), rel=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("voxels", [0.01, -2.3, 6, 11.9, 13])
def test_offsets_measure_the_distance_to_the_surface(seed, voxels):
    rng, size = np.random.default_rng(seed), 1 / 24
    turn, center = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3], rng.uniform(-0.6, 0.6, 3)
    field = field_of(lambda p: np.minimum(box([0.7, 0.4, 0.2])(p @ turn), sphere(0.3, center)(p)), size)
    moved, tree = field.offset(voxels * size), wv.BVH(field.surface())
    error = (moved.values.numpy() - tree.signed_distance(moved.grid.centers()).distance.numpy()) / size + voxels
    assert np.abs(error).max() < 0.3 and np.percentile(np.abs(error), 99) < 0.02
    assert moved.surface().inspect().closed
    around = moved.grid.dilate(1) - moved.grid
    assert np.abs(tree.signed_distance(around.centers()).distance.numpy() / size - voxels).min() > 2 or voxels < 0


def test_a_part_that_shrinks_away_leaves_no_band():
    both = field_of(lambda p: np.minimum(sphere(0.5, (-0.6, 0, 0))(p), sphere(0.15, (0.8, 0, 0))(p)), 1 / 24)
    assert both.offset(-0.17).grid.centers().numpy()[:, 0].max() < 0


def test_a_clipped_field_grows_into_a_closed_solid():
    part = field_of(sphere(0.7), 1 / 16).clip((-99, -99, -8), 99)
    assert not part.surface().inspect().closed and part.offset(0.1).surface().inspect().closed


def test_a_hole_in_all_of_space_shrinks_as_that_grows():
    grown = field_of(lambda p: -sphere(0.8)(p), 1 / 16).offset(0.3)
    assert closed_volume(grown) == pytest.approx(-ball_volume(0.5), rel=0.03)


def test_ten_redistancings_leave_a_thin_plate_alone():
    turn = trimesh.transformations.euler_matrix(0.3, 0.5, 0.1)[:3, :3]
    field = plate = field_of(lambda p: box([0.6, 0.5, 1 / 24])(p @ turn), 1 / 24)
    for _ in range(10):
        field = field.redistance()
    assert closed_volume(field) == pytest.approx(closed_volume(plate), rel=1e-5)


@pytest.mark.parametrize("scale", [1e-3, 1, 40])
def test_redistancing_measures_and_moves_nothing(scale):
    ball = field_of(sphere(0.7), 1 / 20, band=2)
    squared = wv.Field(ball.grid, scale * ((ball.values.numpy() + 0.7) ** 2 - 0.49), ball.background, "distance")
    wide = squared.redistance(band=6)
    true = sphere(0.7)(wide.grid.centers().numpy())
    assert np.abs(wide.values.numpy() - true).max() < 0.1 / 20 and wide.background == pytest.approx(0.3)
    assert (field_of(sphere(0.7), 1 / 20, band=5.9).grid - wide.grid).num_voxels == 0
    for before, after in zip(squared.surface().numpy(), wide.surface().numpy(), strict=True):
        np.testing.assert_allclose(after, before, atol=1e-6)


def test_redistancing_a_clipped_field_adds_no_surface():
    part = field_of(sphere(0.7), 1 / 16).clip((-99, -3, 2), 99)
    np.testing.assert_allclose(part.redistance().surface().numpy()[0], part.surface().numpy()[0], atol=1e-6)


def test_batches_and_far_coordinates():
    ball = field_of(sphere(0.5), 1 / 12)
    far = wv.Field(ball.grid.translate(200 * 4096), ball.values, ball.background, "distance")
    members = [ball, ball & field_of(sphere(0.1, (1, 1, 1)), 1 / 12), far]
    cutter = field_of(box(0.3), 1 / 12)
    for work in (lambda f, _: f.redistance(2), lambda f, _: f.offset(0.2), operator.sub):
        assert_same(work(batch_of(members), batch_of([cutter] * 3)), batch_of([work(each, cutter) for each in members]))
    assert closed_volume(far.offset(0.2)) == pytest.approx(ball_volume(0.7), rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f | wv.Field(f.grid, f.values), "kind='values'"),
        (lambda f: wv.Field(f.grid, f.values).redistance(), "kind='values'"),
        (lambda f: f & f.grid, "needs a Field"),
        (lambda f: f - field_of(sphere(0.5), 0.11), "0.11"),
        (lambda f: f.offset(float("nan")), "nan"),
        (lambda f: f.redistance(0), "positive"),
        (lambda f: f.refine((1, 1, 2)).offset(0.1), "cubic"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(wv.InputError, match=message):
        call(field_of(sphere(0.5), 0.1))


def test_work_past_the_limits_is_refused():
    for call in (lambda f: f.offset(1e7), lambda f: f.redistance(1e7), lambda f: f.offset(0.1, band=1e9)):
        with pytest.raises(wv.LimitError):
            call(field_of(sphere(0.5), 0.1))
