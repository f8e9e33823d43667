"""Distance fields of shapes that have a formula, and comparisons of fields."""

import numpy as np
import warp as wp

import warpvdb as wv


def sphere(radius, center=(0, 0, 0)):
    return lambda p: np.linalg.norm(p - center, axis=-1) - radius


def hollow_ball(p):
    return np.abs(np.linalg.norm(p, axis=-1) - 0.7) - 0.25


def _extruded(outside):
    return np.linalg.norm(np.maximum(outside, 0), axis=-1) + np.minimum(outside.max(axis=-1), 0)


def box(half):
    return lambda p: _extruded(np.abs(p) - half)


def cylinder(radius, half_height):
    return lambda p: _extruded(np.stack([np.hypot(p[..., 0], p[..., 1]) - radius, abs(p[..., 2]) - half_height], -1))


def field_of(distance, size, reach=1.2, band=3.0, origin=0.0):
    """The voxels within `band` of the surface, which lies within `reach` of zero."""
    count = int(reach / size / 8) + 2
    blocks = wv.Grid.from_box(2 * count, -count, size, origin).ijk().numpy()
    near = np.abs(distance((8 * blocks + 3.5) * size + origin)) < (band + 6.1) * size
    grid = wv.Grid.from_ijk(blocks[near]).refine(8)
    ijk = grid.ijk().numpy()
    values = distance(ijk * size + origin)
    keep = np.abs(values) <= band * size
    return wv.Field(wv.Grid.from_ijk(ijk[keep], size, origin), values[keep], band * size, "distance")


def batch_of(fields):
    values = np.concatenate([field.values.numpy() for field in fields])
    return wv.Field(wv.Grid.concat([field.grid for field in fields]), values, fields[0].background, fields[0].kind)


def scattered(seed, channels=(), count=600, voxel_size=(0.5, 0.25, 2.0), background=1.5):
    rng = np.random.default_rng(seed)
    grid = wv.Grid.from_ijk(rng.integers(-9, 9, (count, 3)), voxel_size, (0.1, -3.0, 1e-3))
    return wv.Field(grid, rng.normal(size=(grid.num_voxels, *channels)), background)


def closed_volume(field):
    facts = field.surface().inspect()
    assert facts.closed and facts.manifold
    return facts.volume


def assert_same(one, other):
    assert type(one) is type(other)
    if isinstance(one, wv.Field):
        assert one.kind == other.kind
        np.testing.assert_array_equal(np.float32(one.background), np.float32(other.background))
        np.testing.assert_array_equal(one.values.numpy(), other.values.numpy(), strict=True)
        one, other = one.grid, other.grid
    assert one.batched == other.batched
    np.testing.assert_array_equal(one.ijk().numpy(), other.ijk().numpy())
    np.testing.assert_array_equal(one.voxel_offsets.numpy(), other.voxel_offsets.numpy())
    np.testing.assert_array_equal([one.voxel_size, one.origin], [other.voxel_size, other.origin])


@wp.kernel(enable_backward=False)
def _sample_volume(volume: wp.uint64, points: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.volume_sample_f(volume, wp.volume_world_to_index(volume, points[i]), wp.Volume.LINEAR)


def sampled_by_warp(volume, points):
    out = wp.empty(len(points), dtype=float)
    wp.launch(_sample_volume, len(points), (volume.id, wp.array(points, dtype=wp.vec3), out))
    return out.numpy()
