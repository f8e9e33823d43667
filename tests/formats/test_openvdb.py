"""Against the real OpenVDB. WARPVDB_OPENVDB_PYTHON names a Python that can import it."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from shapes import field_of, hollow_ball, scattered

import warpvdb as wv

PYTHON = os.environ.get("WARPVDB_OPENVDB_PYTHON")
COMPRESSIONS = ("none", "zip", "blosc")

pytestmark = pytest.mark.skipif(not PYTHON, reason="WARPVDB_OPENVDB_PYTHON is not set")


@pytest.fixture(scope="module")
def ours():
    lids = wv.Grid.from_box((4, 4, 2), (-2, -2, -10_001)) | wv.Grid.from_box((4, 4, 2), (-2, -2, 10_000))
    return {
        "surface": field_of(hollow_ball, 1 / 20, band=1.5, origin=0.013),
        "tall": wv.Field(lids, np.abs(lids.ijk().numpy()[:, 2]) - 10_000.5, 3, "distance"),
        "density": scattered(0),
        "vel": scattered(1, (3,)),
        "voxels": scattered(2).grid,
        "nothing": wv.Field(wv.Grid.from_box(0), [], 2.0),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ours):
    folder = tmp_path_factory.mktemp("openvdb")
    for compression in COMPRESSIONS:
        wv.save(folder / f"{compression}.vdb", ours, compression=compression)
    run_openvdb(folder)
    return folder


def run_openvdb(folder):
    subprocess.run([PYTHON, "-I", Path(__file__).with_name("openvdb_side.py"), folder], check=True)
    return pickle.loads((folder / "report.pickle").read_bytes())


def assert_agree(item, seen):
    grid = item if isinstance(item, wv.Grid) else item.grid
    position = (np.reshape(seen["centers"], (-1, 3)) - grid.origin) / grid.voxel_size
    np.testing.assert_allclose(position, np.rint(position), rtol=0, atol=1e-9)
    rows = grid.index_of(np.rint(position).astype(int)).numpy()
    np.testing.assert_array_equal(np.sort(rows), np.arange(grid.num_voxels))
    if grid is not item:
        np.testing.assert_array_equal(item.values.numpy()[rows], seen["values"])
        assert (item.kind == "distance") == (seen["class"] == "level set")
        assert np.all(np.float32(item.background) == seen["background"])
        probes, probed = np.array(seen["probes"]), np.array(seen["probed"])
        low, high = grid.origin + grid.voxel_size * grid.bounds
        open_ended = grid.num_voxels == 64  # the lids close nothing off to their sides
        asked = ((probes >= low) & (probes <= high)).all(axis=1) | (not open_ended)
        np.testing.assert_allclose(item.sample(probes).numpy()[asked], probed[asked], atol=1e-3)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_openvdb_reads_our_files(folder, ours, compression):
    seen = pickle.loads((folder / "report.pickle").read_bytes())[compression]
    assert set(seen) == set(ours) and min(seen["surface"]["probed"]) == -np.float32(1.5 / 20)
    for name, item in ours.items():
        assert_agree(item, seen[name])


def test_we_read_openvdbs_files(folder):
    seen, loaded = pickle.loads((folder / "report.pickle").read_bytes())["theirs"], wv.load_all(folder / "theirs.vdb")
    assert list(loaded) == ["ball", "twin", "half", "fog", "mask", "wind"] and isinstance(loaded["mask"], wv.Grid)
    for name, item in loaded.items():
        assert_agree(item, seen[name])


def test_uneven_bands_classes_and_vector_types_go_there_and_back(folder, tmp_path):
    seen, loaded = pickle.loads((folder / "report.pickle").read_bytes())["kinds"], wv.load_all(folder / "kinds.vdb")
    for name, depth in {"deep": 0.8, "shallow": 0.15, "deep half": 0.75}.items():
        assert_agree(loaded[name], seen[name])
        assert loaded[name].sample([[0, 0, 0]]).numpy() == pytest.approx(-depth)
    (tmp_path / "refused").mkdir()
    wv.save(tmp_path / "again.vdb", loaded)
    for name, again in run_openvdb(tmp_path)["again"].items():
        assert again["class"] == seen[name]["class"]
        assert name == "smoke" or again["probed"] == seen[name]["probed"]
        for key in ("vector_type", "is_local_space"):
            assert again["metadata"].get(key) == seen[name]["metadata"].get(key)


def test_unreadable_grids_do_not_block_the_rest(folder, caplog):
    path = folder / "refused" / "some.vdb"
    assert list(wv.load_all(path)) == ["shared", "ball"]
    assert "'seen'" in caplog.text and "frustum" in caplog.text and "'tinted'" in caplog.text
    assert wv.load(path).grid.voxel_size[0] == 0.5 and wv.load(path, name="ball").kind == "distance"
    with pytest.raises(wv.InputError, match="frustum"):
        wv.load(path, name="seen")


def test_files_that_cannot_become_fields(folder):
    with pytest.raises(wv.LimitError, match="tiles stand for 549,755,813,888 voxels"):
        wv.load(folder / "refused" / "huge.vdb")
    with pytest.raises(wv.InputError, match="rotated"):
        wv.load(folder / "refused" / "turned.vdb")
