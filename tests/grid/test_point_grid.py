import numpy as np
import pytest

import warpvdb as wv

# The largest error in voxels, for points within 256 voxels of the origin.
ERRORS = {"id": 0, "default": 0, "world64": 0, "world32": 2**-15, "grid64": 1e-12, "grid32": 2**-16}
ERRORS |= {"voxel32": 2**-25, "voxel16": 2**-17 + 1e-12, "voxel8": 2**-9 + 1e-12}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("encoding", ERRORS)
def test_every_point_comes_back(encoding, dtype):
    rng = np.random.default_rng(0)
    size, origin = np.array([[0.25, 0.5, 1], [1, 1, 1], [0.3, 0.3, 0.3]]), np.outer(range(3), [1, -2, 0.1])
    borders = rng.integers(-9, 9, (200, 3)) / 8
    points = np.concatenate([rng.normal(size=(2000, 3)) * 2, borders, np.nextafter(borders, -9)]).astype(dtype)
    ids = rng.choice([0, 2], len(points))
    cloud = wv.PointGrid(points, size, origin, encoding, batch=ids)
    assert (np.abs(cloud.decode().numpy() - points.astype(float)) / size[ids]).max() <= ERRORS[encoding]

    rows = cloud.grid.index_of(np.floor((points - origin[ids]) / size[ids] + 0.5).astype(int), ids).numpy()
    np.testing.assert_array_equal(cloud.point_ids.numpy(), np.argsort(rows, kind="stable"))
    np.testing.assert_array_equal(cloud.counts.numpy(), np.bincount(rows))
    np.testing.assert_array_equal(cloud.offsets.numpy(), np.cumsum([0, *np.bincount(rows)]))
    assert wv.PointGrid(np.zeros((0, 3), dtype), 1.0, encoding=encoding).decode().shape == (0, 3)


def test_a_million_points_in_one_voxel():
    points = np.random.default_rng(0).uniform(-0.49, 0.49, (1_000_000, 3)) + 1e7
    cloud = wv.PointGrid(points, 1.0, 1e7 - 3, "voxel8")
    assert cloud.counts.numpy().tolist() == [1_000_000]
    assert cloud.data.capacity == 3_000_000
    assert np.abs(cloud.decode().numpy() - points).max() <= 2**-9 + 1e-8
    assert cloud.to_volume().get_voxels().numpy().tolist() == [[3, 3, 3]]


def test_an_unknown_encoding_is_quoted():
    with pytest.raises(wv.InputError, match="voxel4"):
        wv.PointGrid([[0, 0, 0]], 1.0, encoding="voxel4")
