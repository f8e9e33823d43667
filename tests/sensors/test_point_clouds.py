import gzip
import json

import dirt
import numpy as np
import pytest
import trimesh
from command_line import records
from surfaces import assert_sound

import warpvdb as wv
from warpvdb._cli import main

BALL = 4 / 3 * np.pi


def on_ball(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def handles(surface):
    return 1 - (surface.num_vertices - surface.num_faces // 2) // 2


def volume_of_one_piece(field):
    (volume,) = assert_sound(field.surface())
    return volume


@pytest.mark.parametrize("with_normals", [True, False])
@pytest.mark.parametrize(("name", "genus"), [("armadillo", 0), ("rocker-arm", 1)])
def test_scans_keep_their_volume_and_handles(shared, name, genus, with_normals):
    mesh = wv.load_mesh(shared / "meshes" / f"{name}.ply")
    samples = mesh.sample_surface(200_000)
    field = wv.points_to_sdf(samples.points, samples.normals if with_normals else None, 256)
    assert volume_of_one_piece(field) == pytest.approx(mesh.inspect().volume, rel=0.005)
    assert handles(surface := field.surface()) == genus
    assert wv.BVH(mesh).closest(surface.vertices).distance.numpy().mean() < 0.05 * field.grid.voxel_size[0]


@pytest.mark.parametrize("seed", range(6))
def test_uneven_noisy_rings_with_strays(seed):
    rng, ring = np.random.default_rng(seed), trimesh.creation.torus(1, 0.35, 96, 48)
    ring.apply_transform(trimesh.transformations.random_rotation_matrix(rng.random(3)))
    samples = wv.Mesh(ring.vertices, ring.faces).sample_surface(60_000, seed=seed)
    points, normals = samples.points.numpy().astype(float), samples.normals.numpy()
    kept = rng.random(len(points)) < np.exp(-np.abs(points[:, 0] - 1))
    points = np.r_[points[kept] + rng.normal(0, 0.008, (kept.sum(), 3)), rng.uniform(-3, 3, (300, 3)), [[1e6, 0, 0]]]
    normals = np.r_[normals[kept], rng.normal(size=(301, 3))] if seed % 2 else None
    scale, center = 10.0 ** rng.uniform(-3, 3), rng.normal(size=3) * 10.0**seed
    field = wv.points_to_sdf(scale * (points + center), normals, 64)
    assert volume_of_one_piece(field) == pytest.approx(ring.volume * scale**3, rel=0.02)
    assert handles(field.surface()) == 1


@pytest.mark.parametrize("with_normals", [True, False])
def test_an_unscanned_underside_is_capped(with_normals):
    points = on_ball(20_000)
    points = points[points[:, 2] > -0.6]
    field = wv.points_to_sdf(points, points if with_normals else None, 48)
    assert volume_of_one_piece(field) == pytest.approx(BALL - np.pi * 0.16 * (1 - 0.4 / 3), rel=0.03)


def test_values_are_distances_and_repeat():
    points = on_ball(20_000)
    field = wv.points_to_sdf(points, voxel_size=0.05)
    assert field.kind == "distance" and field.grid.voxel_size[0] == 0.05 and field.background == pytest.approx(0.15)
    true = np.linalg.norm(field.grid.centers().numpy(), axis=1) - 1
    np.testing.assert_allclose(field.values.numpy(), true, atol=0.012)
    np.testing.assert_array_equal(wv.points_to_sdf(points, voxel_size=0.05).values.numpy(), field.values.numpy())
    np.testing.assert_allclose(field.sample([[0, 0, 0], [5, 0, 0]]).numpy(), [-0.15, 0.15], rtol=1e-5)


def test_separate_objects_and_cavities_stay():
    points = on_ball(12_000)
    apart = wv.points_to_sdf(np.r_[points, 0.5 * points + [2.2, 0, 0]], resolution=64)
    np.testing.assert_allclose(np.sort(assert_sound(apart.surface())), [BALL / 8, BALL], rtol=0.02)
    hollow = wv.points_to_sdf(np.r_[points, 0.5 * points], np.r_[points, -points], 48)
    np.testing.assert_allclose(np.sort(assert_sound(hollow.surface())), [-BALL / 8, BALL], rtol=0.02)


def test_a_flat_scan_becomes_a_thin_slab():
    points = np.random.default_rng(0).random((8000, 3)) * [1, 1, 0]
    assert 0.5 / 40 < volume_of_one_piece(wv.points_to_sdf(points, resolution=40)) < 3 / 40


def test_points_that_are_not_finite_are_left_out():
    points = on_ball(6000)
    normals = points.copy()
    points[::7], points[1::50, 1], normals[2::9] = np.nan, np.inf, 0
    assert volume_of_one_piece(wv.points_to_sdf(points, normals, 32)) == pytest.approx(BALL, rel=0.02)


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        (on_ball(5), {}, "at least 32 points, not 5"),
        (np.zeros((0, 3)), {}, "at least 32 points, not 0"),
        (np.ones((500, 3)), {}, "in one place"),
        (np.tile(on_ball(4), (100, 1)), {}, "in different places"),
        (np.linspace(0, 1, 500)[:, None] * [1, 2, 3], {}, "on one line"),
        (np.full((500, 3), np.nan), {}, "NaN or infinite"),
        (np.ones((500, 2)), {}, "points"),
        (on_ball(500), {"normals": on_ball(499)}, "normals"),
        (on_ball(500), {"resolution": 32, "voxel_size": 0.1}, "not both"),
        (on_ball(500), {"voxel_size": 1e-7}, "limit"),
    ],
)
def test_bad_clouds_get_one_line(points, options, cause):
    with pytest.raises(wv.Error, match=cause) as caught:
        wv.points_to_sdf(points, **options)
    assert "\n" not in str(caught.value)


ROWS = [[1.5, 2, 3, 0, 0.6, 0.8, 255, 0, 51], [-4, 5e-3, 6, 1, 0, 0, 0, 255, 0]]


def text(separator=" ", end="\n", columns=slice(None)):
    return "".join(separator.join(map(str, row[columns])) + end for row in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        text().encode(),
        text("\t", "\r\n").encode("utf-8-sig"),
        text(", ").encode("utf-16"),
        text(";").replace(".", ",").encode(),
        ("# a scan\n2\n" + text() + "nan nan nan 0 0 0 0 0 0\n").encode(),
        b"//X,Y,Z,R,G,B,Nx,Ny,Nz\n1.5,2,3,255,0,51,0,0.6,0.8\n-4,0.005,6,0,255,0,1,0,0\n",
        b"1.5 2 3 255 0 51 0 0.6 0.8\n-4 0.005 6 0 255 0 1 0 0",
    ],
)
def test_text_as_people_save_it(tmp_path, content):
    (tmp_path / "a.xyz").write_bytes(content)
    (tmp_path / "b.XYZ.gz").write_bytes(gzip.compress(content))
    for cloud in map(wv.load_points, tmp_path.iterdir()):
        np.testing.assert_array_equal(cloud.points.numpy(), np.array(ROWS)[:, :3])
        np.testing.assert_allclose(cloud.normals.numpy(), np.array(ROWS)[:, 3:6], rtol=1e-6)
        np.testing.assert_allclose(cloud.colors.numpy(), [[1, 0, 0.2, 1], [0, 1, 0, 1]], atol=1e-6)


def test_ply_and_npy(tmp_path):
    points = on_ball(100).astype(np.float32)
    trimesh.PointCloud(points, colors=[255, 0, 0, 255]).export(tmp_path / "a.ply")
    np.save(tmp_path / "a.npy", np.c_[points, points].T)
    ply, npy = wv.load_points(tmp_path / "a.ply"), wv.load_points(tmp_path / "a.npy")
    assert ply.normals is None and npy.colors is None and (ply.colors.numpy() == [1, 0, 0, 1]).all()
    for array in (ply.points, npy.points, npy.normals):
        np.testing.assert_array_equal(array.numpy(), points)
    wv.Mesh(*dirt.box()).save(tmp_path / "box.ply")
    assert "not its 12 faces" in wv.load_points(tmp_path / "box.ply").notes[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xyz", b"1 2 3\n4 5\n", "line 2 has 2 values"),
        ("a.xyz", b"hello\n", "no line has three numbers"),
        ("a.xyz", b"nan nan nan\n", "none of its points is finite"),
        ("a.npy", b"1 2 3", "not a NumPy array"),
        ("a.ptx", b"1", "CloudCompare"),
    ],
)
def test_bad_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wv.InputError, match=cause):
        wv.load_points(tmp_path / name)


def test_the_command_keeps_colours_and_a_budget(tmp_path, capsys):
    points = on_ball(8000)
    points = points[points[:, 1] > -0.7]
    colors = np.where(points[:, :1] > 0, [255, 0, 0], [0, 0, 255])
    np.savetxt(tmp_path / "scan.xyz", np.r_[np.c_[points, colors], [[9e9, 9, 9, 0, 255, 0]]])
    flags = "-r 32 --max-faces 900 --keep-colors --json".split()
    assert main(["reconstruct", str(tmp_path / "scan.xyz"), str(tmp_path / "out.ply"), *flags]) == 0
    facts, surface = json.loads(capsys.readouterr().out), wv.load_mesh(tmp_path / "out.ply")
    assert facts["input_points"] == len(points) + 1 and "normals were estimated" in facts["notes"][0]
    assert 800 < surface.num_faces <= 900 and assert_sound(surface).size == 1
    x, painted = surface.vertices.numpy()[:, 0], surface.attributes["color"].numpy()
    assert painted[x > 0.3, 0].min() > 0.7 and painted[x < -0.3, 2].min() > 0.7 and painted[:, 1].max() < 0.01


def test_a_folder_of_scans(tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "ball.npy", on_ball(4000))
    np.save(tmp_path / "in" / "dot.npy", np.ones((4000, 3)))
    run = wv.process_folder(tmp_path / "in", tmp_path / "out", "reconstruct", resolution=24, workers=1, report=True)
    lines = records(tmp_path / "out")
    assert (run.done, run.failed) == (1, 1) and "one place" in lines["dot.npy"]["cause"]
    assert lines["ball.npy"]["thumbnails"] == ["before", "after"]
    assert wv.load_mesh(tmp_path / "out" / lines["ball.npy"]["output"]).inspect().volume == pytest.approx(BALL, 0.03)
