"""Values follow their voxels."""

import numpy as np
import pytest
from grid_reference import batch_of, random_sets, rows_of

import warpvdb as wv


def keyed(field):
    voxels = map(tuple, field.grid.ijk().numpy().tolist())
    return dict(
        zip(zip(field.grid.batch_ids().numpy().tolist(), voxels, strict=True), field.values.numpy(), strict=True)
    )


@pytest.fixture(params=[(), (1,), (35,)], ids=str)
def field(request):
    sets = random_sets(0, side=5)
    values = np.random.default_rng(0).normal(size=(len(rows_of(sets)), *request.param))
    return wv.Field(batch_of(sets), values, background=7.0)


def test_onto_clip_and_refine(field):
    known = keyed(field)
    moved = batch_of(random_sets(0, side=5), origin=(2, 0, -1)).dilate()
    for result, source in [
        (field.onto(moved), lambda x, y, z: (x + 2, y, z - 1)),
        (field.clip(-3, 130), lambda *voxel: voxel),
        (field.refine((1, 2, 3)), lambda x, y, z: (x, y // 2, z // 3)),
    ]:
        missing = np.full(field.values.shape[1:], 7)
        wanted = [known.get((g, source(*voxel)), missing) for g, voxel in keyed(result)]
        assert len(wanted) > 0
        np.testing.assert_array_equal(result.values.numpy(), wanted)
    assert field.onto(field.grid).values is field.coarsen(1).values is field.values
    assert field.clip(5, 4).refine(2).coarsen(2).values.shape == (0, *field.values.shape[1:])


@pytest.mark.parametrize("reduce", ["mean", "max", "min", "sum"])
def test_coarsen(field, reduce):
    groups = {}
    for (g, (x, y, z)), value in keyed(field).items():
        groups.setdefault((g, (x // 2, y // 3, z // 9)), []).append(value.astype(float))
    result = keyed(field.coarsen((2, 3, 9), reduce))
    assert result.keys() == groups.keys()
    np.testing.assert_allclose(
        list(result.values()), [getattr(np, reduce)(groups[key], axis=0) for key in result], 1e-6
    )


def test_to_dense(field):
    wanted = np.full((6, 20, 20, 20, *field.values.shape[1:]), 7, np.float32)
    for (g, voxel), value in keyed(field).items():
        if -10 <= min(voxel) and max(voxel) < 10:
            wanted[(g, *np.add(voxel, 10))] = value
    np.testing.assert_array_equal(field.to_dense(ijk_min=-10, shape=20).numpy(), wanted)
    nothing = field.onto(field.grid.clip(5, 4))
    assert nothing.to_dense().numpy().shape == (6, 0, 0, 0, *field.values.shape[1:])


def test_distances_keep_their_sign_off_the_band():
    radius = np.linalg.norm(np.indices((96, 96, 96)) - 47.3, axis=0)
    exact = np.maximum(radius - 44, 12 - radius).astype(np.float32)  # a ball with a cavity
    grid = wv.Grid.from_dense(np.abs(exact) < 2, -40)
    field = wv.Field(grid, exact[tuple((grid.ijk().numpy() + 40).T)], 2.0, "distance")
    wanted = np.clip(exact, -2, 2)
    np.testing.assert_array_equal(field.to_dense(ijk_min=-40, shape=96).numpy(), wanted)
    wide = field.onto(grid.dilate(5).clip(-40, 55))
    np.testing.assert_array_equal(wide.values.numpy(), wanted[tuple((wide.grid.ijk().numpy() + 40).T)])
    slab = field.clip((-40, -40, 5), (55, 55, 7))  # most lines along z now miss the band
    np.testing.assert_array_equal(slab.to_dense(ijk_min=(-40, -40, 5), shape=(96, 96, 3)).numpy(), wanted[:, :, 45:48])
    assert (wide.kind, field.coarsen(2).kind, field.coarsen(2, "sum").kind) == ("distance", "distance", "values")


@pytest.mark.parametrize(
    ("call", "quote"),
    [
        (lambda g: wv.Field(g, np.zeros(7)), r"\(7,\)"),
        (lambda g: wv.Field(g, np.zeros((8, 2)), kind="distance"), r"\(8, 2\)"),
        (lambda g: wv.Field(g, np.zeros(8), kind="sdf"), "sdf"),
        (lambda g: wv.Field(g, np.zeros(8), "far"), "far"),
        (lambda g: wv.Field(g, np.zeros(8)).coarsen(2, "median"), "median"),
        (lambda g: wv.Field(g, np.zeros(8)).onto(g.dual()), "-0.5"),
    ],
)
def test_bad_input_is_quoted(call, quote):
    with pytest.raises(wv.InputError, match=quote):
        call(wv.Grid.from_box(2))
