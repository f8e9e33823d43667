"""Rays against grids and fields."""

import numpy as np
import pytest
import shapes
import warp as wp

import warpvdb as wv
from warpvdb import kernels


def brute_force(grid, origin, direction, reach):
    """One ray against every voxel's half-open box: its first row, and its stretches."""
    start, along = (origin - grid.origin) / grid.voxel_size + 0.5, direction / grid.voxel_size
    ijk, speed = grid.ijk().numpy(), np.linalg.norm(direction)
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (ijk - start) / along, (ijk + 1 - start) / along
    enter = np.where(along == 0, np.where(np.floor(start) == ijk, 0, np.inf), np.minimum(one, other)).max(1).clip(0)
    leave = np.where(along == 0, np.inf, np.maximum(one, other)).min(1).clip(None, reach / speed)
    rows = sorted(np.flatnonzero(enter < leave), key=enter.__getitem__)
    stretches = []
    for row in rows:
        if stretches and stretches[-1][1] == enter[row]:
            stretches[-1][1] = leave[row]
        else:
            stretches.append([enter[row], leave[row]])
    return rows[0] if rows else -1, speed * np.reshape(stretches, (-1, 2))


def clusters(rng, spread):
    centers = rng.integers(-spread, spread + 1, (6, 1, 3))
    return wv.Grid.from_ijk((centers + rng.integers(-6, 6, (6, 400, 3))).reshape(-1, 3), (0.5, 0.25, 1.0), (1, -2, 0.5))


def rays_at(grid, rng, count):
    """Half are random. The others run along lattice lines and through corners, and some of both start inside."""
    size, targets = grid.voxel_size, grid.origin + grid.voxel_size * rng.choice(grid.ijk().numpy(), count)
    directions, half = rng.normal(size=(count, 3)), count // 2
    directions[::4] = np.roll(targets, 1, axis=0)[::4] - targets[::4] + 0.01
    directions[half:] = size * rng.choice([-3, -1, 0, 0, 1, 2], (count - half, 3))
    directions[~directions.any(axis=1)] = 0, 0, -1
    targets[half:] += size * rng.integers(-1, 2, (count - half, 3)) / 2
    return targets - directions * rng.choice([0, 3, 40, 700], (count, 1)), directions


@pytest.mark.parametrize(("spread", "reach"), [(0, np.inf), (12, 20.0), (120, np.inf), (20_000, np.inf)])
def test_grid_rays_equal_brute_force(spread, reach):
    rng = np.random.default_rng(spread)
    members = [clusters(rng, spread), wv.Grid.from_box(0), clusters(rng, spread)]
    grid, batch = wv.Grid.concat(members), np.repeat([0, 1, 2], [120, 10, 120])
    parts = [rays_at(members[0], rng, 130), rays_at(members[2], rng, 120)]
    origins, directions = (np.concatenate(each) for each in zip(*parts, strict=True))
    rows, distances = (each.numpy() for each in grid.raycast(origins, directions, reach, batch=batch))
    offsets, ray, *ends = (each.numpy() for each in grid.ray_segments(origins, directions, reach, batch=batch))
    assert (rows >= 0).sum() > 80 and (distances == 0).any()
    np.testing.assert_array_equal(ray, np.repeat(np.arange(250), np.diff(offsets)))
    for i, member in enumerate(batch):
        row, stretches = brute_force(members[member], origins[i], directions[i], reach)
        assert rows[i] == (row if row < 0 or member == 0 else row + members[0].num_voxels)
        assert distances[i] == pytest.approx(stretches[0, 0] if row >= 0 else np.inf, rel=1e-12)
        np.testing.assert_allclose(np.stack(ends, 1)[ray == i], stretches, rtol=1e-12)


def test_field_rays_land_on_the_surface():
    rng, field = np.random.default_rng(0), shapes.field_of(shapes.hollow_ball, 0.04)
    origins = rng.uniform(-1.5, 1.5, (4000, 3))
    directions = rng.uniform(-0.8, 0.8, (4000, 3)) - origins
    distance, point, normal = (each.numpy() for each in field.raycast(origins, directions))
    wanted = wv.BVH(field.surface()).raycast(origins, directions)
    assert (np.isfinite(distance) != np.isfinite(wanted.distance.numpy())).mean() < 0.003
    steep = np.abs(np.sum(wanted.normal.numpy() * directions, 1)) > 0.3 * np.linalg.norm(directions, axis=1)
    assert steep.mean() > 0.8 and np.abs(distance[steep] - wanted.distance.numpy()[steep]).max() < 0.1 * 0.04
    assert np.sum(normal * wanted.normal.numpy(), 1)[steep].min() > 0.98
    assert np.abs(field.sample(point[steep]).numpy()).max() < 1e-6
    few = field.raycast(origins[:50], directions[:50])  # too few to mark the crossed cells first
    np.testing.assert_array_equal(few.distance.numpy(), distance[:50])


def test_no_crossing_of_rough_values_is_stepped_over():
    rng, grid = np.random.default_rng(1), wv.Grid.from_box(12, -6, (1.0, 0.5, 2.0))
    field = wv.Field(grid, rng.normal(size=grid.num_voxels))
    origins, directions = rng.uniform(-0.4, 0.4, (300, 3)), rng.normal(size=(300, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    steps = np.linspace(0, 2, 2001)
    below = field.sample((origins[:, None] + steps[:, None] * directions[:, None]).reshape(-1, 3)).numpy() < 0.3
    changed = below.reshape(300, -1) != below[::2001, None]
    wanted = np.where(changed.any(1), steps[changed.argmax(1)], np.inf)
    np.testing.assert_allclose(field.raycast(origins, directions, 2.0, iso=0.3).distance.numpy(), wanted, atol=1.1e-3)


@pytest.mark.parametrize("side", [1, -1])
def test_a_surface_on_a_lattice_plane_has_no_gaps(side):
    grid, rng = wv.Grid.from_box((40, 40, 5), (-20, -20, -2), 0.1), np.random.default_rng(2)
    field = wv.Field(grid, grid.ijk().numpy()[:, 2] * 0.1)
    targets = rng.integers(-30, 30, (3000, 3)) * [0.05, 0.05, 0]
    hits = field.raycast([0.3, 0.1, 3 * side], targets - [0.3, 0.1, 3 * side])
    np.testing.assert_allclose(hits.point.numpy(), targets, atol=1e-6)
    np.testing.assert_allclose(hits.normal.numpy(), np.tile([0, 0, 1], (3000, 1)), atol=1e-6)


def test_shapes_batches_and_rays_that_are_no_rays():
    balls = shapes.batch_of([shapes.field_of(shapes.sphere(radius), 0.1) for radius in (0.5, 1.0)])
    hits = balls.raycast([0, 0, 5], np.tile([0, 0, -1e-200], (2, 1, 1)), batch=[0, 1])
    assert hits.point.shape == (2, 1, 3) and hits.distance.numpy()[:, 0] == pytest.approx([4.5, 4], abs=1e-5)
    origins = [[np.nan, 0, 0], [0, 0, 0], [0, 0, 0], [1e300, 0, 0]]
    directions = [[1, 0, 0], [0, 0, 0], [np.inf, 0, 0], [-1, 0, 0]]
    missed = balls.raycast(origins, directions, batch=1)
    assert np.isinf(missed.distance.numpy()).all() and np.isnan(missed.point.numpy()).all()
    assert (balls.grid.raycast(origins, directions, batch=0).row.numpy() == -1).all()
    assert balls.grid.ray_segments([], [], batch=0).offsets.numpy().tolist() == [0]
    assert np.isinf(wv.Field(wv.Grid.from_box(0), []).raycast([0, 0, 0], [1, 0, 0]).distance.numpy()).all()
    for options, cause in [({}, "batch="), ({"batch": 0, "max_distance": -1}, "max_distance")]:
        with pytest.raises(wv.InputError, match=cause):
            balls.raycast(origins, directions, **options)


@wp.kernel
def trace(field: kernels.FieldView, origins: wp.array[wp.vec3], out: wp.array[wp.vec4]):
    i = wp.tid()
    distance, normal = kernels.raycast(field, origins[i], -origins[i])
    row, _entered = kernels.first_voxel(field.grid, origins[i], -origins[i])
    ray, inside = kernels.start_ray(field.grid, origins[i], -origins[i]), float(0.0)
    while True:
        ray, start, end = kernels.next_segment(field.grid, ray)
        if start == wp.inf:
            break
        inside += end - start
    out[i] = wp.vec4(distance, normal[0], float(row), inside)


def test_rays_in_users_kernels():
    field, out = shapes.field_of(shapes.sphere(0.8), 0.1), wp.empty(50, dtype=wp.vec4)
    origins = np.random.default_rng(3).normal(size=(50, 3)).astype(np.float32)
    wp.launch(trace, 50, (kernels.view(field), wp.array(origins, dtype=wp.vec3), out))
    hits, rows = field.raycast(origins, -origins), field.grid.raycast(origins, -origins).row.numpy()
    _, ray, start, end = (each.numpy() for each in field.grid.ray_segments(origins, -origins))
    wanted = np.stack([hits.distance.numpy(), hits.normal.numpy()[:, 0], rows, np.bincount(ray, end - start)], 1)
    np.testing.assert_allclose(out.numpy(), wanted, atol=1e-5)
