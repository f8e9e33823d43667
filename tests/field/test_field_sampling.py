import numpy as np
import pytest
import trimesh
import warp as wp
from scipy.ndimage import map_coordinates
from shapes import assert_same, batch_of, field_of, hollow_ball, sampled_by_warp, scattered, sphere

import warpvdb as wv
from warpvdb import kernels


def points_in(reach, count=20_000, seed=0):
    return np.random.default_rng(seed).uniform(-reach, reach, (count, 3)).astype(np.float32)


@pytest.mark.parametrize("channels", [(), (1,), (5,)])
def test_samples_are_those_of_a_dense_array(channels):
    field = scattered(0, channels, 4000)
    grid, position = field.grid, points_in(11).astype(float)
    points = grid.origin + grid.voxel_size * position
    dense = np.full((26, 26, 26, *channels), 1.5)
    dense[tuple(grid.ijk().numpy().T + 13)] = field.values.numpy()
    expected = [
        map_coordinates(each, position.T + 13, order=1) for each in dense.reshape(26, 26, 26, -1).T.swapaxes(1, 3)
    ]
    found = field.sample(points).numpy()
    assert found.shape == (len(points), *channels)
    np.testing.assert_allclose(found.reshape(len(points), -1).T, expected, atol=1e-5)

    points = points[(np.abs(position - np.rint(position)) > 0.02).all(axis=1)]
    steps = np.diag(0.01 * grid.voxel_size)
    rises = [
        (field.sample(points + step).numpy() - field.sample(points - step).numpy()) / 2 / step.sum() for step in steps
    ]
    np.testing.assert_allclose(field.gradient(points).numpy(), np.stack(rises, axis=-1), atol=1e-3)


@pytest.mark.parametrize("band", [1.0, 3.0])
def test_the_sign_is_right_everywhere(band):
    field, points = field_of(hollow_ball, 1 / 64, band=band), np.concatenate([points_in(1.2), points_in(1e9, 50)])
    true, found = hollow_ball(points), field.sample(points).numpy()
    far = np.abs(true) > (band + 1.8) / 64
    assert (true[far] < 0).sum() > 1000
    np.testing.assert_array_equal(found[far], np.sign(true[far]) * np.float32(field.background))
    assert not field.gradient(points).numpy()[far].any()
    assert np.abs(found - np.clip(true, -band / 64, band / 64)).max() < 0.45 / 64


def test_the_sign_is_right_for_the_pipelines_thin_band():
    field, points = wv.Pipeline(48)(trimesh.creation.torus(0.7, 0.3, 96, 48)).sdf, points_in(1.2)
    true = np.hypot(np.hypot(points[:, 0], points[:, 1]) - 0.7, points[:, 2]) - 0.3
    clear = np.abs(true) > 0.01
    np.testing.assert_array_equal(field.sample(points).numpy()[clear] < 0, true[clear] < 0)


def test_bands_that_do_not_close_keep_their_sides():
    ball, points = field_of(sphere(0.9), 1 / 40), points_in(1.3)
    true = sphere(0.9)(points)
    turned = wv.Field(ball.grid, -ball.values.numpy(), ball.background, "distance")
    np.testing.assert_array_equal(turned.sample(points).numpy(), -ball.sample(points).numpy())
    for seed in range(8):
        rng = np.random.default_rng(seed)
        low, high = rng.integers(-45, -3, 3), np.append(rng.integers(3, 45, 2), 50)
        within = ((points * 40 > low) & (points * 40 < high)).all(axis=1) & (np.abs(true) > 0.01)
        np.testing.assert_array_equal(ball.clip(low, high).sample(points).numpy()[within] < 0, true[within] < 0)


def test_parts_far_apart_need_no_table():
    ball, points, shift = (
        field_of(sphere(0.9), 1 / 32),
        points_in(1.2).astype(float),
        np.array([900_001, -500_003, 77_777]),
    )
    both = ball | moved(ball, shift)
    assert both.grid._arrays.view.table.size == 0
    for start in (0 * shift, shift):
        np.testing.assert_allclose(both.sample(points + start / 32).numpy(), ball.sample(points).numpy(), atol=1e-6)
    assert both.sample([shift / 64]).numpy()[0] == np.float32(ball.background)


def moved(field, shift):
    grid = wv.Grid.from_ijk(field.grid.ijk(), field.grid.voxel_size, field.grid.voxel_size * shift)
    return wv.Field(grid, field.values, field.background, field.kind)


def test_each_point_reads_its_own_grid():
    nothing = wv.Field(wv.Grid.from_box(0), [], 0.1, "distance")
    members = [field_of(sphere(0.9), 1 / 30), nothing, field_of(sphere(0.4), 1 / 30, origin=0.01)]
    batch, points = batch_of(members), points_in(1.1, 3000)
    ids = np.arange(3000) % 3
    expected = np.choose(ids, [member.sample(points).numpy() for member in members])
    np.testing.assert_array_equal(batch.sample(points, ids).numpy(), expected)
    np.testing.assert_array_equal(batch.gradient(points, 2).numpy(), members[2].gradient(points).numpy())
    with pytest.raises(wv.InputError, match="batch="):
        batch.sample(points)


def test_odd_points_and_backgrounds():
    field = wv.Field(wv.Grid.from_box(2), np.arange(8.0), np.inf)
    found = field.sample([[1, 1, 1], [0.5, 0.5, 1], [1.5, 1, 1], [np.inf, 0, -1e300], [np.nan, 0, 0]]).numpy()
    np.testing.assert_array_equal(found, [7, 4, np.inf, np.inf, np.nan])
    assert field.sample([]).shape == (0,) and field.gradient(np.zeros((0, 3))).shape == (0, 3)
    with pytest.raises(wv.InputError, match=r"\(3, 2\)"):
        field.sample(np.zeros((3, 2)))


@wp.kernel(enable_backward=False)
def use_views(field: kernels.FieldView, grid: kernels.GridView, points: wp.array[wp.vec3], out: wp.array2d[float]):
    i = wp.tid()
    voxel = kernels.voxel_of(grid, points[i], 1)
    out[i, 0] = kernels.sample(field, points[i], 1)
    out[i, 1] = kernels.gradient(field, points[i], 1)[2]
    out[i, 2] = float(kernels.index_of(grid, voxel, 1))
    out[i, 3] = kernels.value_at(field, voxel, 1)
    out[i, 4] = kernels.center_of(grid, voxel, 1)[0]


def test_views_work_in_a_users_kernel():
    field, points = batch_of([field_of(sphere(0.3), 1 / 16), field_of(hollow_ball, 1 / 16)]), points_in(1.4)
    out, ijk = wp.empty((len(points), 5), dtype=float), np.floor(points * 16.0 + 0.5).astype(int)
    wp.launch(use_views, len(points), (kernels.view(field), kernels.view(field.grid), wp.array(points, wp.vec3), out))
    expected = (
        field.sample(points, 1),
        field.gradient(points, 1)[:, 2],
        field.grid.index_of(ijk, 1),
        field.sample(ijk / 16, 1),
    )
    np.testing.assert_allclose(out.numpy().T, [*(each.numpy() for each in expected), ijk[:, 0] / 16], atol=1e-5)


def test_a_volume_samples_as_its_field_does():
    for field, reach in (field_of(hollow_ball, 1 / 64, origin=0.003), 1.3), (scattered(1), 5):
        volume, points = field.to_volume(), points_in(reach)
        np.testing.assert_allclose(sampled_by_warp(volume, points), field.sample(points).numpy(), atol=2e-5)
        assert_same(wv.Field.from_volume(volume), field)
        assert_same(wv.Grid.from_volume(volume), field.grid)
    assert [each.dtype for each in batch_of([scattered(2, (3,))] * 2).to_volume()] == [wp.vec3f] * 2
    with pytest.raises(wv.InputError, match="not 2"):
        scattered(2, (2,)).to_volume()


def test_the_flood_fill_reaches_every_level():
    """Two lids, 20,000 voxels apart, with the inside between them."""
    grid = wv.Grid.from_box((4, 4, 2), (-2, -2, -10_001)) | wv.Grid.from_box((4, 4, 2), (-2, -2, 10_000))
    field = wv.Field(grid, np.abs(grid.ijk().numpy()[:, 2]) - 10_000.5, 3, "distance")
    heights = np.arange(-13_000, 13_000, 3.0)
    points = np.stack([0 * heights - 0.5, 0 * heights - 0.5, heights], axis=1)
    np.testing.assert_array_equal(sampled_by_warp(field.to_volume(), points) < 0, np.abs(heights) <= 10_000)


def test_volumes_that_warp_made():
    dense = np.random.default_rng(0).normal(size=(8, 16, 8)).astype(np.float32)
    volume = wp.Volume.load_from_numpy(dense, voxel_size=0.5, bg_value=7.0)
    field = wv.Field.from_volume(volume)
    np.testing.assert_array_equal(field.to_dense(ijk_min=0, shape=dense.shape).numpy(), dense)
    assert (field.background, field.kind) == (7, "values")

    field = scattered(3, (2,), background=0.0)
    index = field.grid.to_volume()
    assert_same(wv.Field.from_volume(index, field.values), field)
    np.testing.assert_array_equal(wv.Field.from_volume(index).values.numpy(), np.arange(field.grid.num_voxels))
    with pytest.raises(wv.InputError, match="there are 2 values"):
        wv.Field.from_volume(index, [1, 2])
