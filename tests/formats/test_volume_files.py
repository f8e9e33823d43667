import importlib.util
import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import warp as wp
from shapes import assert_same, batch_of, field_of, hollow_ball, sampled_by_warp, scattered

import warpvdb as wv

STORED = Path(__file__).parents[1] / "stored"
needs_blosc = pytest.mark.skipif(not importlib.util.find_spec("blosc"), reason="no blosc")
FORMS = [(".npz", "zip"), (".npz", "none")] + [
    pytest.param(suffix, compression, marks=[needs_blosc] * (compression == "blosc"))
    for suffix in (".nvdb", ".vdb")
    for compression in ("none", "zip", "blosc")
]


@pytest.fixture(scope="module")
def items():
    nothing = wv.Field(wv.Grid.from_box(0), [], 1.5)
    corners = wv.Grid.from_ijk([[-(2**20)] * 3, [2**20 - 1] * 3, [5000, -1, 0]], 1e-7, 1e9 + 0.1)
    fields = [field_of(hollow_ball, 1 / 16), scattered(0, background=np.nan), scattered(1, (3,)), nothing]
    fields += [batch_of([scattered(2), nothing, scattered(3, voxel_size=3.0)]), batch_of([scattered(4)])]
    return [*fields, wv.Field(corners, [1, np.inf, -0.5]), corners, nothing.grid, fields[4].grid]


@pytest.mark.parametrize(("suffix", "compression"), FORMS)
def test_what_is_saved_comes_back(tmp_path, items, suffix, compression):
    for item in items:
        item.save(tmp_path / f"a{suffix.upper()}", compression=compression)
        assert_same(wv.load(tmp_path / f"a{suffix.upper()}"), item)


@pytest.mark.parametrize("name", ["grid", "batch", "distances"])
def test_npz_files_of_version_1_still_open(name):
    made = runpy.run_path(str(STORED / "make_files.py"))["items"]()[name]
    assert np.load(STORED / f"{name}-1.npz")["warpvdb_version"] == 1
    assert_same(wv.load(STORED / f"{name}-1.npz"), made)


def test_pickles(items):
    for item in [*items, items[-1][:0], scattered(0, (7,))]:
        assert_same(pickle.loads(pickle.dumps(item)), item)


@pytest.mark.parametrize("compression", ["none", "zip", pytest.param("blosc", marks=needs_blosc)])
def test_warp_reads_our_nvdb_and_we_read_its(tmp_path, compression):
    field, points = field_of(hollow_ball, 1 / 50), np.random.default_rng(0).uniform(-1.2, 1.2, (9000, 3))
    wv.save(tmp_path / "a.nvdb", {"solid": field, "band": field.grid}, compression=compression)
    volume = wp.Volume.load_from_nvdb((tmp_path / "a.nvdb").read_bytes())
    np.testing.assert_allclose(sampled_by_warp(volume, points), field.sample(points).numpy(), atol=1e-6)
    assert volume.get_grid_info().name == "solid"
    np.testing.assert_array_equal(volume.load_next_grid().get_voxels().numpy(), field.grid.ijk().numpy())
    volume.save_to_nvdb(tmp_path / "b.nvdb", compression)
    assert_same(wv.load(tmp_path / "b.nvdb"), field)
    (tmp_path / "bare.nvdb").write_bytes(volume.array().numpy().tobytes())
    assert_same(wv.load(tmp_path / "bare.nvdb", name="band"), field.grid)


@pytest.mark.parametrize(
    "name", ["examples/assets/rocks.nvdb", "tests/assets/torus.nvdb", "tests/assets/test_grid.nvdb"]
)
def test_files_that_nanovdb_wrote(name):
    """The torus has its axes turned."""
    if not (path := Path(wp.__file__).parent / name).exists():
        pytest.skip("this Warp came without its sample files")
    field, volume = wv.load(path), wp.Volume.load_from_nvdb(path.read_bytes())
    low, high = field.grid.origin + field.grid.voxel_size * field.grid.bounds
    points = np.random.default_rng(0).uniform(low, high, (20_000, 3))
    np.testing.assert_allclose(field.sample(points).numpy(), sampled_by_warp(volume, points), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("suffix", [".vdb", ".nvdb"])
def test_named_grids(tmp_path, items, suffix, caplog):
    path, named = tmp_path / f"a{suffix}", {"surface": items[0], "many": items[4], "vel": items[2]}
    wv.save(path, named)
    assert list(loaded := wv.load_all(path)) == list(named)
    for name, item in named.items():
        assert_same(loaded[name], item)
    assert_same(wv.load(path), items[0])
    assert "'surface', 'many', 'vel'" in caplog.text
    with pytest.raises(wv.InputError, match="no grid named 'heat'; it holds 'surface'"):
        wv.load(path, name="heat")


def test_dense_arrays(tmp_path, items):
    for item in items[0], items[2], items[2].grid:
        item.save(tmp_path / "a.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), item.to_dense().numpy(), strict=True)
        np.testing.assert_array_equal(
            wv.load(tmp_path / "a.npy").to_dense().numpy(), item.to_dense().numpy(), strict=True
        )
    np.save(tmp_path / "a.npy", np.asfortranarray(items[0].to_dense().numpy().astype(">f8")))
    solid = wv.load(tmp_path / "a.npy", kind="distance")
    assert solid.background == 3 / 16 and solid.surface().num_faces == items[0].surface().num_faces


def test_binvox(tmp_path):
    path = tmp_path / "a.binvox"
    path.write_bytes(b"#binvox 1\ndim 2 2 2\ntranslate 1 2 3\nscale 4\ndata\n\0\1\1\1\0\6")
    assert wv.load(path).centers().numpy().tolist() == [[2, 5, 4]]  # y runs fastest
    for grid in wv.Grid.from_box((20, 30, 25), -7, 0.1, 5.0), scattered(0, voxel_size=0.5).grid, wv.Grid.from_box(0):
        grid.save(path)
        loaded = wv.load(path)
        assert loaded.num_voxels == (grid & loaded).num_voxels == grid.num_voxels


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, d: f.save(d / "a.ply"), "use one of .nvdb"),
        (lambda f, d: f.save(d / "a.binvox"), "field extension"),
        (lambda f, d: f.grid.save(d / "a.binvox"), "cubic"),
        (lambda f, d: batch_of([f]).save(d / "a.npy"), "batch of 1"),
        (lambda f, d: scattered(0, (4,)).save(d / "a.vdb"), "not 4"),
        (lambda f, d: f.save(d / "a.vdb", compression="lzma"), "lzma"),
        (lambda f, d: f.save(d / "a.nvdb", name="é"), "ASCII"),
        (lambda f, d: f.save(d / "no" / "a.npz"), "no folder"),
        (lambda f, d: wv.save(d / "a.npz", {"a": f, "b": f}), "2 named grids"),
        (lambda f, d: wv.save(d / "a.npz", 3), "not int"),
        (lambda f, d: wv.load(d / "a.vdb"), "no such file"),
    ],
)
def test_bad_calls_leave_no_file(tmp_path, call, message):
    with pytest.raises(wv.InputError, match=message):
        call(scattered(0), tmp_path)
    assert not list(tmp_path.iterdir())


def test_without_blosc_the_error_says_what_to_install(tmp_path, items, monkeypatch):
    monkeypatch.setitem(sys.modules, "blosc", None)
    with pytest.raises(wv.InputError, match="pip install blosc"):
        items[0].save(tmp_path / "a.vdb", compression="blosc")
