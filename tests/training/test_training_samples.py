import json

import dirt
import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree

import warpvdb as wv
from warpvdb._cli import main

HALF = np.array([2.0, 1.0, 0.5])


def box(center=(0, 0, 0), half=HALF):
    made = trimesh.creation.box(2 * np.array(half))
    return made.vertices + center, made.faces


def box_distance(points, half):
    beyond = np.abs(points.astype(float)) - half
    return np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0)


def on_host(samples):
    return {name: values.numpy() for name, values in samples.items()}


def test_edge_samples_lie_on_creases_however_the_faces_are_written():
    vertices, faces = box()
    flipped = np.where(np.arange(12)[:, None] % 2, faces[:, ::-1], faces)
    for mesh in (wv.Mesh(vertices, faces), wv.Mesh(vertices[flipped].reshape(-1, 3), np.arange(36).reshape(-1, 3))):
        points, normals = (each.numpy() for each in mesh.sample_edges(7000))
        at_side = np.isclose(np.abs(points), HALF, atol=1e-6)
        assert (at_side.sum(axis=1) == 2).all() and np.allclose(np.abs(normals), at_side * 0.5**0.5, atol=1e-6)
        assert (~at_side).mean(axis=0) == pytest.approx(HALF / HALF.sum(), abs=0.02)
    assert np.array_equal(mesh.sample_edges(7000).points.numpy(), points)
    assert mesh.sample_edges(9, angle=91).points.shape == wv.Mesh(*dirt.ball()).sample_edges(9).points.shape == (0, 3)


@pytest.mark.parametrize("kind", ["surface", "volume", "curve", "clusters"])
def test_farthest_points_are_spread_as_by_the_exact_method(kind):
    random = np.random.default_rng(0)
    points = random.normal(size=(8000, 3))
    points = {
        "surface": trimesh.util.unitize(points) * 1e-3,
        "volume": points + 1e8,
        "curve": np.sin(points[:, :1] * [1, 2, 3]),
        "clusters": points * 0.01 + random.integers(0, 3, (8000, 3)) * 100,
    }[kind]
    rows, gaps, exact = wv.farthest_points(points, 1000).numpy(), np.linalg.norm(points - points[0], axis=1), {}
    for count in range(2, 1001):
        gaps = np.minimum(gaps, np.linalg.norm(points - points[gaps.argmax()], axis=1))
        exact[count] = gaps.max()
    assert len(set(rows)) == 1000 and rows[0] == 0 and np.array_equal(rows, wv.farthest_points(points, 1000).numpy())
    for count in (100, 1000):
        assert cKDTree(points[rows[:count]]).query(points)[0].max() < 1.1 * exact[count]


def test_farthest_points_of_few_or_bad_points():
    assert wv.farthest_points([[0, 0, 0], [0, 0, 0], [1, 0, 0], [3, 0, 0]], 4).numpy().tolist() == [0, 3, 2, 1]
    assert wv.farthest_points(np.zeros((0, 3)), 0).shape == (0,)
    for points, count, message in ((np.eye(3), 4, "only 3"), ([[0, 0, 0], [np.nan, 0, 0]], 2, "finite")):
        with pytest.raises(wv.InputError, match=message):
            wv.farthest_points(points, count)


def test_the_default_layout_has_the_inputs_own_creases_and_no_buried_ones():
    outer, inner = box(), box(half=HALF / 3)
    mesh = np.r_[outer[0], inner[0]], np.r_[outer[1][:, ::-1], inner[1][:, ::-1] + 8]
    samples = on_host(wv.training_samples(mesh, resolution=32, method="sharp"))
    assert (np.isclose(np.abs(samples["edge_points"]), HALF, atol=1e-6).sum(axis=1) >= 2).all()
    for name in ("surface", "edge", "farthest"):
        points, normals = samples[f"{name}_points"], samples[f"{name}_normals"]
        assert np.abs(box_distance(points, HALF)).max() < 0.02 and ((points * normals).sum(axis=1) > 0).all()
    for name in ("near", "uniform"):
        assert samples[f"{name}_distances"] == pytest.approx(box_distance(samples[f"{name}_points"], HALF), abs=0.02)
    again, other = (on_host(wv.training_samples(mesh, resolution=32, method="sharp", seed=seed)) for seed in (0, 1))
    assert all(
        np.array_equal(samples[name], again[name]) and not np.array_equal(samples[name], other[name])
        for name in samples
    )


def test_doras_layout(tmp_path, capsys):
    wv.Mesh(*box((5, 6, 7))).save(tmp_path / "a.stl")
    assert (
        main(
            [
                "sample",
                str(tmp_path / "a.stl"),
                str(tmp_path / "a.npz"),
                "-r",
                "32",
                "--sharp",
                "--layout",
                "dora",
                "--json",
            ]
        )
        == 0
    )
    samples, facts = dict(np.load(tmp_path / "a.npz")), json.loads(capsys.readouterr().out)
    assert {name: (each.shape, each.dtype) for name, each in samples.items()} == {
        "fps_sharp_surface": ((32768, 1, 6), np.float32),
        "sharp_near_surface": ((131072, 4), np.float32),
        "fps_coarse_surface": ((32768, 1, 6), np.float32),
        "rand_points": ((600000, 4), np.float32),
    }
    for name in ("sharp_near_surface", "rand_points"):
        assert np.abs(samples[name][:, 3] + box_distance(samples[name][:, :3], HALF / 2)).max() < 0.01
    near, uniform = np.split(samples["rand_points"], [400_000])
    assert np.abs(near[:, 3]).max() < 0.04 and np.abs(uniform[:, :3]).max(axis=0) == pytest.approx(1.05, abs=1e-3)
    assert facts["to_input"] == [[2, 0, 0, 5], [0, 2, 0, 6], [0, 0, 2, 7], [0, 0, 0, 1]] and facts["warnings"] == []


def test_hunyuans_layout_of_a_shape_without_creases():
    samples = on_host(
        wv.training_samples((dirt.ball(level=4)[0] * 3 + 1, dirt.ball(level=4)[1]), "hunyuan3d", resolution=48)
    )
    assert {each.dtype for each in samples.values()} == {np.dtype(np.float16)} and len(samples) == 8
    for name in ("random_surface", "sharp_surface"):
        assert samples[name].shape == (124928, 6) and np.abs(samples[name][:, :3] - samples[name][:, 3:]).max() < 0.1
    for name, count in (("vol", 249856), ("random_near", 249856), ("sharp_near", 124928)):
        wanted = 1 - np.linalg.norm(samples[f"{name}_points"].astype(float), axis=1)
        assert wanted.shape == (count,) and np.abs(samples[f"{name}_label"] - wanted).max() < 0.004


def test_bounds_fix_the_lattice():
    unit, cube = wv.Mesh(*box((5, 6, 7))).normalized()[0], (-0.5, 0.5)
    grid, field = wv.voxelize(unit, 16, bounds=cube, solid=True), wv.mesh_to_sdf(unit, 16, bounds=cube)
    assert grid.bounds.tolist() == [[0, 3, 5], [15, 12, 10]]
    for each in (grid, field.grid, wv.Pipeline(16, bounds=cube)([unit, box(half=HALF / 9)])[1].dual):
        assert each.voxel_size.tolist() == [1 / 16] * 3 and each.origin.tolist() == [1 / 32 - 0.5] * 3
    assert (field.to_dense(ijk_min=0, shape=16).numpy() < 0).sum() == 16 * 8 * 4
    assert wv.voxelize(unit, voxel_size=0.25, bounds=(0, [0.5, 1, 1])).bounds.tolist() == [[0, 0, 0], [1, 1, 0]]
    points = wv.sample_sdf(unit, 4000, near=0, resolution=16, bounds=(-2, [1, 2, 3])).points.numpy()
    assert np.r_[points.min(axis=0), points.max(axis=0)] == pytest.approx([-2, -2, -2, 1, 2, 3], abs=0.02)
    for wrong in ((1, 0), (0, np.inf), 5, (0, [1, 2]), "ab"):
        with pytest.raises(wv.InputError, match="bounds"):
            wv.voxelize(unit, 8, bounds=wrong)


@pytest.mark.parametrize("command", ["voxelize", "sdf"])
def test_normalized_arrays_are_whole_centred_cubes(tmp_path, command):
    wv.Mesh(*box((5, 6, 7))).save(tmp_path / "a.stl")
    assert main([command, str(tmp_path / "a.stl"), str(tmp_path / "a.npy"), "-r", "12", "--normalize"]) == 0
    dense = np.load(tmp_path / "a.npy").astype(float)
    assert dense.shape == (12,) * 3 and np.ptp(dense) > 0 and np.allclose(dense, dense[::-1, ::-1, ::-1], atol=1e-5)


def test_labels_beside_creases_are_those_of_the_input_itself():
    samples = on_host(wv.training_samples(box(), "dora"))
    for name in "sharp_near_surface", "rand_points":
        wanted = -box_distance(samples[name][:, :3], HALF / 2)
        assert np.abs(samples[name][:, 3] - wanted).max() < 1e-6
        assert (np.sign(samples[name][:, 3]) == np.sign(wanted))[np.abs(wanted) > 3e-7].all()


def test_a_sheet_gets_a_wall_of_two_voxels_and_a_thin_plate_keeps_its_own():
    for shape, wall in (dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)), 2 / 64), (dirt.box((1, 1, 0.004)), 0.004):
        distances = wv.sample_sdf(shape, 20_000, resolution=64).distances.numpy()
        assert -2 * distances.min() == pytest.approx(wall, rel=0.02)


@pytest.mark.parametrize("options", [{}, {"method": "marching"}])
def test_a_list_gets_what_its_meshes_get_alone(options):
    shapes = [dirt.ball(level=2), dirt.box((1, 2, 3)), dirt.dirty_mesh(3)[0]]
    for shape, together in zip(shapes, wv.sample_sdf(shapes, 300, resolution=16, **options), strict=True):
        alone = wv.sample_sdf(shape, 300, resolution=16, **options)
        assert all(np.array_equal(one.numpy(), other.numpy()) for one, other in zip(alone, together, strict=True))
