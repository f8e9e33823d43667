"""The shortcuts on the way from triangles to samples must give what the long way gives."""

import contextlib
import threading

import dirt
import numpy as np
import pytest
import warp as wp
from query_reference import distances

import warpvdb as wv
from warpvdb._runtime import launch, loading
from warpvdb._solid import first_run
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.lattice import UNIT_LATTICE
from warpvdb._solid.sign.winding import count as counting
from warpvdb._solid.sign.winding import level_set as caps
from warpvdb._solid.topology import patches
from warpvdb._solid.triangles import in_voxel_units


def assert_same_samples(one, other, tolerance=0.0):
    np.testing.assert_array_equal(one.grid.ijk().numpy(), other.grid.ijk().numpy())
    np.testing.assert_allclose(one.values.numpy(), other.values.numpy(), rtol=0, atol=tolerance)


def pricked_ball(seed):
    vertices, faces = dirt.turned(dirt.ball(), seed)
    return vertices, faces[np.random.default_rng(seed).permutation(len(faces))[12:]]


@pytest.mark.parametrize("seed", range(3))
def test_small_caps_are_the_same_along_every_axis(seed):
    """Columns run along z. A cap that lies between a column's ends must not be missed."""
    (vertices, faces), pipeline, turn = pricked_ball(seed), wv.Pipeline(voxel_size=1 / 24, sign="winding"), [1, 2, 0]
    field, turned = pipeline((vertices, faces)).sdf, pipeline((vertices[:, turn], faces)).sdf
    rows = turned.grid.index_of(field.grid.ijk().numpy()[:, turn]).numpy()
    assert rows.min() >= 0
    np.testing.assert_allclose(field.values.numpy(), turned.values.numpy()[rows], rtol=0, atol=0.01 / 24)


def test_the_order_of_the_columns_changes_nothing(monkeypatch):
    shape = pricked_ball(1)
    expected = wv.Pipeline(40)(shape).sdf
    monkeypatch.setattr(caps, "_MOST_EDGES_TO_MIX", 0)
    assert_same_samples(wv.Pipeline(40)(shape).sdf, expected)


def test_a_cap_that_the_search_misses_is_followed(monkeypatch):
    shape, pipeline = dirt.where(dirt.ball(), lambda x, y, z: x < 0.8), wv.Pipeline(96, sign="winding")
    whole, rounds = pipeline(shape).sdf, []

    def few_leaves(*args):
        return wp.array(np.sort(caps.leaves_near_caps(*args).numpy())[:1])

    monkeypatch.setattr(counting, "leaves_near_caps", few_leaves)
    monkeypatch.setattr(counting, "sample_caps", lambda *args: rounds.append(1) or caps.sample_caps(*args))
    followed = pipeline(shape)
    assert len(rounds) > 1
    assert followed.surface.inspect().closed
    assert followed.surface.inspect().volume == pytest.approx(whole.surface().inspect().volume, rel=1e-3)


def test_a_low_guess_of_the_leaves_changes_nothing(monkeypatch):
    shape = pricked_ball(0)
    expected = wv.Pipeline(160)(shape).sdf
    assert expected.grid.num_leaves > 1000
    monkeypatch.setattr(patches, "_LEAVES_PER_AREA", 0.0)
    assert_same_samples(wv.Pipeline(160)(shape).sdf, expected)


@pytest.mark.parametrize("seed", range(4))
def test_distances_to_slivers_needles_and_crowds(seed):
    """Faces of every shape, hundreds of them in one leaf."""
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 12, (300, 1, 3)) + random.normal(0, 1, (300, 3, 3)) * 10 ** random.uniform(
        -3, 0.7, (300, 1, 1)
    )
    along = random.uniform(-0.5, 1.5, (100, 1))
    corners[:100, 2] = (
        corners[:100, 0] + along * (corners[:100, 1] - corners[:100, 0]) + random.normal(0, 1e-6, (100, 3))
    )
    mesh = wv.Mesh(corners.reshape(-1, 3), np.arange(900).reshape(-1, 3))
    grid = wv.Grid.from_box((14, 14, 14), -1)
    found = np.sqrt(squares_within(in_voxel_units([mesh._arrays], [UNIT_LATTICE]), grid._leaves, 3.0).numpy())
    expected = distances(*mesh.numpy(), grid.centers().numpy())
    np.testing.assert_allclose(found, np.minimum(expected, 3.0), rtol=0, atol=2e-5)


def test_a_first_run_foresees_the_modules_of_a_clean_mesh(monkeypatch):
    mesh, names, load = wv.Mesh(*dirt.ball(level=2)), set(), launch.load
    monkeypatch.setenv("WARPVDB_THREADS", "1")
    monkeypatch.setattr(launch._per_thread, "commands", {})
    monkeypatch.setattr(launch, "load", lambda module, device: names.add(module.name) or load(module, device))
    wv.remesh(mesh, 16)
    assert {name for name in names if not name.endswith((".memory", ".thread_pool"))} == {
        f"warpvdb.{name}" for name in first_run.ALWAYS.split()
    }


@pytest.mark.parametrize(
    ("is_open", "missing", "compiled"),
    [(True, {"wedges"}, False), (True, {"wedges", "welding"}, True), (False, {"wedges", "welding"}, False)],
)
def test_spare_cores_compile_only_what_a_job_that_compiles_may_need(monkeypatch, is_open, missing, compiled):
    """Every mesh needs welding. A ball with a hole may need wedges, and does not; a whole one cannot."""
    shape = dirt.where(dirt.ball(level=2), lambda x, y, z: z < (0.85 if is_open else 2))
    mesh, begun = wv.Mesh(*shape), threading.Event()
    wv.remesh(mesh, 16)

    def load_once(module, device):
        if module.name.endswith(".wedges"):
            begun.set()
        elif module.name.endswith(".caps") and compiled and threading.current_thread() is threading.main_thread():
            begun.wait(30)

    monkeypatch.setenv("WARPVDB_THREADS", "2")
    monkeypatch.setattr(loading, "_loaded", set())
    monkeypatch.setattr(loading, "_is_cached", lambda module, device: module.name.split(".")[-1] not in missing)
    monkeypatch.setattr(loading, "_load_once", load_once)
    for around in (contextlib.nullcontext(), first_run.compiling_for_surfaces(mesh.device)):  # as in a folder run
        monkeypatch.setattr(launch._per_thread, "commands", {})
        begun.clear()
        with around:
            wv.remesh(mesh, 16)
        assert begun.is_set() == compiled


def test_a_band_has_the_pipeline_s_own_values_at_the_corners():
    shape = dirt.turned(dirt.ball(level=2), 0)
    corners, band = wv.Pipeline(24)(shape).sdf, wv.mesh_to_sdf(shape, 24)
    rows = band.grid.index_of(corners.grid.ijk()).numpy()
    assert rows.min() >= 0
    np.testing.assert_array_equal(band.values.numpy()[rows], corners.values.numpy())
