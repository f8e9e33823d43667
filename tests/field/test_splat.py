import numpy as np
import pytest
import shapes
import warp as wp

import warpvdb as wv


def cloud(seed, channels=(), count=500):
    rng = np.random.default_rng(seed)
    field = shapes.scattered(seed, channels, 3000, background=0.0)
    points = field.grid.origin + field.grid.voxel_size * (
        rng.integers(-10, 10, (count, 3)) + rng.uniform(0.1, 0.9, (count, 3))
    )
    return field, points, rng.normal(size=(count, *channels)).astype(np.float32)


def test_splat_is_the_transpose_of_sample_entry_by_entry():
    rng = np.random.default_rng(0)
    grid = wv.Grid.concat([wv.Grid.from_ijk(rng.integers(-3, 3, (90, 3)), size) for size in (1.0, (0.5, 1, 2))])
    points, batch = rng.uniform(-3, 3, (200, 3)), rng.integers(0, 2, 200)
    sampled = wv.Field(grid, np.eye(grid.num_voxels)).sample(points, batch).numpy()
    assert np.count_nonzero(sampled) > 200
    np.testing.assert_allclose(grid.splat(points, np.eye(200), batch).values.numpy(), sampled.T, atol=2e-7)


def test_sums_are_kept_and_repeat():
    rng = np.random.default_rng(1)
    points, values = rng.normal(size=(50_000, 3)).astype(np.float32), rng.random(50_000)
    grid = wv.Grid.from_nearest_voxels(points, 0.7)
    sums = grid.splat(points, values).values.numpy()
    assert sums.sum() == pytest.approx(values.sum(), rel=1e-5)
    np.testing.assert_array_equal(sums, grid.splat(points, values).values.numpy())


def test_odd_points_and_empty_input():
    grid = wv.Grid.from_box(2)
    points = [[np.nan, 0, 0], [1e30, 0, 0], [0, 0, 0], [1, 1, 1]]
    np.testing.assert_array_equal(grid.splat(points, [1, 1, np.inf, 2]).values.numpy(), [np.inf, 0, 0, 0, 0, 0, 0, 2])
    np.testing.assert_array_equal(grid.splat(np.zeros((0, 3)), np.zeros((0, 2))).values.numpy(), np.zeros((8, 2)))
    assert wv.Grid.from_box(0).splat(points, np.ones(4)).values.shape == (0,)
    with pytest.raises(wv.InputError, match=r"values must have shape \(4,\)"):
        grid.splat(points, np.ones(3))


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("through", ["tape", "torch"])
def test_gradients_match_finite_differences(channels, through):
    field, points, values = cloud(2, channels)
    if through == "tape":
        given = (
            wp.array(points, dtype=wp.float64, requires_grad=True),
            wp.array(values, dtype=float, requires_grad=True),
        )
        with wp.Tape() as tape:
            sums = field.grid.splat(*given).values
        tape.backward(grads={sums: field.values})
    else:
        torch = pytest.importorskip("torch")
        given = torch.tensor(points, requires_grad=True), torch.tensor(values, requires_grad=True)
        (wv.to_torch(field.grid.splat(*given).values) * wv.to_torch(field.values)).sum().backward()

    def loss(points, values):
        return np.sum(field.grid.splat(points, values).values.numpy() * field.values.numpy(), dtype=float)

    rng = np.random.default_rng(3)
    move, change = 1e-3 * rng.normal(size=points.shape), rng.normal(size=values.shape)
    by_points = (loss(points + move, values) - loss(points - move, values)) / 2
    assert np.sum(given[0].grad.numpy() * move) == pytest.approx(by_points, rel=2e-3)
    assert np.sum(given[1].grad.numpy() * change) == pytest.approx(loss(points, change), rel=1e-4)
