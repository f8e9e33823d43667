"""What other programs put in .vdb and .nvdb files: turns, uneven bands, classes, and grids that we cannot read."""

import itertools
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
import warp as wp
from shapes import field_of, sampled_by_warp, scattered, sphere

import warpvdb as wv
from warpvdb._io.volumes.data import Traits
from warpvdb._io.volumes.nanovdb.layout import HEAD
from warpvdb._io.volumes.vdb import writer

INPUTS = Path(__file__).parents[3] / "shared" / "inputs"
SUFFIXES = ".vdb", ".nvdb"


def save_with_matrix(path, items, matrix, monkeypatch):
    """The first grid gets the matrix."""
    if path.suffix == ".nvdb":
        wv.save(path, items)
        content = bytearray(path.read_bytes())
        np.frombuffer(content, HEAD, 1, content.index(b"NanoVDB0", 8))["map"]["matrix"] = matrix
        path.write_bytes(content)
        return
    whole = np.eye(4)
    whole[:3, :3] = matrix.T
    first, usual = [writer._text("AffineMap") + whole.tobytes()], writer._transform
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_transform", lambda header: first.pop() if first else usual(header))
        wv.save(path, items)


def turn(axis, angle):
    quaternion = wp.quat_from_axis_angle(wp.vec3(*np.eye(3)[axis]), angle)
    return np.array(wp.quat_to_matrix(quaternion), np.float64).reshape(3, 3)


def every_way(field, folder):
    yield pickle.loads(pickle.dumps(field))
    yield field.to("cpu")
    yield field.onto(field.grid)
    yield wv.Field.from_volume(field.to_volume())
    for suffix in (*SUFFIXES, ".npz"):
        field.save(folder / f"again{suffix}")
        yield wv.load(folder / f"again{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_quarter_turns_in_float32(tmp_path, suffix, monkeypatch):
    field, path = scattered(0, count=40), tmp_path / f"a{suffix}"
    field = wv.Field(wv.Grid.from_ijk(field.grid.ijk()), field.values)
    for axis, quarters, scale in itertools.product(range(3), (1, 2, 3, 4), ([0.25] * 3, [0.01, 1, 30])):
        matrix = turn(axis, quarters * np.pi / 2) @ turn(1, np.pi / 2 * (axis == 0)) * scale
        save_with_matrix(path, field, matrix, monkeypatch)
        loaded = wv.load(path)
        places = field.grid.ijk().numpy() @ (np.rint(matrix / scale) * scale).T
        np.testing.assert_allclose(loaded.sample(places).numpy(), field.values.numpy(), atol=1e-3)
        assert len(set(loaded.grid.voxel_size)) == len(set(scale))
    save_with_matrix(path, field, turn(0, np.pi / 2 + 1e-4), monkeypatch)
    with pytest.raises(wv.InputError, match="rotated"):
        wv.load(path)


def test_vectors_on_turned_axes(tmp_path, monkeypatch, caplog):
    traits = Traits("staggered", "contravariant relative", local_space=True)
    field = wv.Field(wv.Grid.from_box(1), [[1, 2, 3]])._having(traits)
    save_with_matrix(tmp_path / "a.vdb", field, turn(2, np.pi / 2), monkeypatch)
    assert wv.load(tmp_path / "a.vdb").values.numpy().tolist() == [[-2, 1, 3]] and "staggered" in caplog.text


@pytest.mark.parametrize("interior", [-0.75, -0.125])
def test_uneven_bands(tmp_path, interior):
    field = field_of(sphere(1.0, (0, 0, 0)), 1 / 16, band=2)
    field = wv.Field(field.grid, field.values, 0.25, "distance")._having(Traits(interior=interior))
    points = np.array([[0, 0, 0], [0.75, 0, 0], [9, 0, 0]])
    for each in every_way(field, tmp_path):
        assert each.sample(points).numpy().tolist() == [interior, interior, 0.25]
        assert each.to_dense(ijk_min=0, shape=1).numpy() == interior
        assert each.onto(wv.Grid.from_box(1, 0, 1 / 16, device=each.device)).values.numpy() == interior
    assert sampled_by_warp(field.to_volume(), points).tolist() == [interior, interior, 0.25]


def test_classes_are_kept(tmp_path):
    for channels, grid_class in [((), "fog volume"), ((3,), "staggered")]:
        for each in every_way(scattered(0, channels)._having(Traits(grid_class)), tmp_path):
            assert grid_class in repr(each)
    traits = Traits("unknown", "covariant normalize", True)
    kept = [each._traits == traits for each in every_way(scattered(0, (3,))._having(traits), tmp_path)]
    assert kept == [True, True, True, False, True, False, True]  # NanoVDB has no vector types


def test_each_staggered_channel_is_a_field_half_a_voxel_lower():
    plain, rng = scattered(0, (3,), 3000), np.random.default_rng(0)
    places, size = rng.uniform(-2, 2, (200, 3)) + plain.grid.origin, plain.grid.voxel_size

    def results(traits, shift, channels):
        values, points = (wp.array(each, requires_grad=True) for each in (plain.values.numpy(), places + shift))
        field = wv.Field(plain.grid, values, 1.5)._having(traits)
        with wp.Tape() as tape:
            samples = field.sample(points)
        tape.backward(grads={samples: wp.array(np.tile(channels, (200, 1)), dtype=float)})
        slopes = field.gradient(places + shift).numpy() * channels[:, None]
        return samples.numpy() * channels, slopes, values.grad.numpy(), points.grad.numpy()

    apart = [results(Traits(), size * axis / 2, axis) for axis in np.eye(3)]
    for found, *parts in zip(results(Traits("staggered"), 0, np.ones(3)), *apart, strict=True):
        np.testing.assert_allclose(found, sum(parts), atol=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_unreadable_grid_is_left_out(tmp_path, suffix, monkeypatch, caplog):
    path = tmp_path / f"a{suffix}"
    save_with_matrix(path, {"askew": scattered(0), "good": scattered(1, (3,))}, turn(0, 0.3), monkeypatch)
    assert list(wv.load_all(path)) == ["good"] and "'askew'" in caplog.text and "rotated" in caplog.text
    assert wv.load(path).values.ndim == wv.load(path, name="good").values.ndim == 2
    with pytest.raises(wv.InputError, match="rotated"):
        wv.load(path, name="askew")
    save_with_matrix(path, scattered(0), turn(0, 0.3), monkeypatch)
    with pytest.raises(wv.InputError, match="rotated"):
        wv.load_all(path)


def test_a_stream_is_read_past_a_frustum(tmp_path, monkeypatch):
    usual = writer._transform
    frustum = [writer._text("NonlinearFrustumMap") + struct.pack("<8d", 0, 0, 0, 9, 9, 9, 0.5, 1)]
    monkeypatch.setattr(writer, "_transform", lambda header: (frustum.pop() if frustum else b"") + usual(header))
    wv.save(path := tmp_path / "a.vdb", {"seen": scattered(0), "good": scattered(1)})
    content = bytearray(path.read_bytes())
    content[20] = 0  # no offsets
    path.write_bytes(content)
    assert list(wv.load_all(path)) == ["good"]


@pytest.mark.skipif(not INPUTS.is_dir(), reason="no ../shared")
def test_the_shared_files():
    assert wv.load(INPUTS / "yup_float32.vdb").grid.num_voxels == 1358
    assert wv.load(INPUTS / "uneven_band.vdb").sample([[2.4] * 3]).numpy() == pytest.approx(-0.8)
    assert wv.load(INPUTS / "staggered.vdb").sample([[3.0] * 3]).numpy()[0, 0] == 3
    assert "fog volume" in repr(wv.load(INPUTS / "fog.vdb"))
    assert list(wv.load_all(INPUTS / "with_frustum.vdb")) == ["a"]
