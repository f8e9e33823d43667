"""Shapes with known volumes, sampled as scanners sample them."""

import json

import numpy as np
import pytest
import trimesh
from surfaces import assert_sound, part_volumes

import warpvdb as wv
from warpvdb._cli import main

BALL = 4 / 3 * np.pi


def on_ball(count, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def pieces_and_handles(surface):
    pieces = surface.inspect().components
    return pieces, pieces - (surface.num_vertices - surface.num_faces // 2) // 2


def shape(name, rng):
    """A turned mesh, with its numbers of pieces and handles."""
    ball = trimesh.creation.icosphere(4)
    mesh, topology = {
        "ball": (ball, (1, 0)),
        "ring": (trimesh.creation.torus(1, 0.4, 64, 32), (1, 1)),
        "box": (trimesh.creation.box([2, 1.4, 1]), (1, 0)),
        "two": (ball + ball.copy().apply_scale(0.7).apply_translation([2.2, 0, 0]), (2, 0)),
    }[name]
    return mesh.apply_transform(trimesh.transformations.random_rotation_matrix(rng.random(3))), topology


def sampled(mesh, pattern, rng):
    """Points, and their true normals."""
    if pattern == "profiles":
        heights = np.linspace(*mesh.bounds[:, 2], 50)[1:-1]
        cuts = [trimesh.intersections.mesh_plane(mesh, [0, 0, 1], [0, 0, z], return_faces=True) for z in heights]
        segments, faces = (np.concatenate(each) for each in zip(*cuts, strict=True))
        lengths = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1)
        rows = np.searchsorted(np.cumsum(lengths), np.linspace(0, 0.9999 * lengths.sum(), 50_000))
        along = rng.random((len(rows), 1))
        return segments[rows, 0] * along + segments[rows, 1] * (1 - along), mesh.face_normals[faces[rows]]
    points, faces = trimesh.sample.sample_surface(mesh, 200_000 if pattern == "merged" else 25_000, seed=1)
    kept = (points[:, 0] > mesh.centroid[0]) | (rng.random(len(points)) < 0.04) | (pattern == "even")
    return points[kept], mesh.face_normals[faces[kept]]


def spoiled(normals, kind, rng):
    chance = rng.random((len(normals), 1))
    return {
        "none": None,
        "true": normals,
        "inward": -normals,
        "random signs": np.where(chance < 0.5, normals, -normals),
        "toward x": np.where(normals[:, :1] < 0, -normals, normals),
        "some zero": np.where(chance < 0.6, 0, normals),
        "nonsense": rng.normal(size=normals.shape),
    }[kind]


@pytest.mark.parametrize("kind", ["none", "true", "inward", "random signs", "toward x", "some zero", "nonsense"])
@pytest.mark.parametrize("pattern", ["even", "profiles", "merged"])
@pytest.mark.parametrize("name", ["ball", "ring", "box", "two"])
def test_volume_pieces_and_handles(name, pattern, kind):
    rng = np.random.default_rng(list(f"{name} {pattern} {kind}".encode()))
    mesh, topology = shape(name, rng)
    points, normals = sampled(mesh, pattern, rng)
    points = points + rng.normal(0, rng.choice([0, 0.002, 0.005]), points.shape)
    surface = wv.points_to_sdf(points, spoiled(normals, kind, rng), 96).surface()
    assert assert_sound(surface).sum() == pytest.approx(mesh.volume, rel=0.02)
    assert pieces_and_handles(surface) == topology


@pytest.mark.parametrize(("step", "resolution"), [(8, 128), (1, 64), (1, 128), (1, 256)])
def test_more_points_on_the_lines_do_no_harm(step, resolution):
    up, around = np.meshgrid(np.linspace(-1.5, 1.5, 32), np.linspace(0, 2 * np.pi, 1000, endpoint=False)[::step])
    points = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1).reshape(-1, 3)
    points += np.random.default_rng(0).normal(0, 0.002, points.shape)
    surface = wv.points_to_surface(points, resolution=resolution)
    assert surface.inspect().volume == pytest.approx(BALL, rel=0.02) and pieces_and_handles(surface) == (1, 0)


def test_a_spiral_as_thick_as_its_cells():
    z = np.linspace(-0.999, 0.999, 100_000)
    turn, radius = 60 * np.arcsin(z), np.sqrt(1 - z**2)
    points = np.c_[radius * np.cos(turn), radius * np.sin(turn), z] + np.random.default_rng(0).normal(
        0, 0.005, (len(z), 3)
    )
    surface = wv.points_to_surface(points, resolution=128)
    assert surface.inspect().volume == pytest.approx(BALL, rel=0.02) and pieces_and_handles(surface) == (1, 0)


def test_dust_is_called_doubtful():
    notes = wv.points_to_surface(np.random.default_rng(0).random((9000, 3)), resolution=48).notes
    assert any("no clear surface" in note for note in notes) and any("handles" in note for note in notes)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("wall", [0.03, 0.06, 0.3])
def test_consistent_normals_keep_a_wall_thinner_than_the_spacing(wall, sign):
    outer, inner = on_ball(6000), on_ball(6000, 1)
    field = wv.points_to_sdf(np.r_[outer, (1 - wall) * inner], sign * np.r_[outer, -inner], 128)
    np.testing.assert_allclose(np.sort(assert_sound(field.surface())), [-BALL * (1 - wall) ** 3, BALL], rtol=0.04)


def test_a_viewpoint_makes_a_room():
    walls = trimesh.sample.sample_surface(trimesh.creation.box([4, 3, 2]), 30_000, seed=0)[0]
    points = np.r_[walls, 0.4 * on_ball(2000) + [1, 0, 0]]
    for viewpoint in ([-1, 0.2, 0.3], np.r_[np.tile([-1, 0.2, 0.3], (30_000, 1)), 0.7 * on_ball(2000) + [1, 0, 0]]):
        field = wv.points_to_sdf(points, resolution=96, viewpoint=viewpoint)
        np.testing.assert_allclose(np.sort(part_volumes(*field.surface().numpy())), [-24, BALL * 0.4**3], rtol=0.02)
        signs = np.sign(field.sample([[-1, 0, 0], [1, 0, 0], [0, 0, 1.05], [0, 0, 1.6]]).numpy())
        assert signs.tolist() == [1, -1, -1, -1]
    outside = wv.points_to_surface(walls, resolution=48, viewpoint=[2.3, 0, 0])
    assert outside.inspect().volume == pytest.approx(24, rel=0.02)


def ground(xy, name):
    x, y = xy.T
    heights = {"pit": -0.6 * np.exp(-4 * (x**2 + y**2)), "saddle": 0.3 * (x**2 - y**2), "slope": 0.5 * x}
    return heights.get(name, 0.15 * np.sin(5 * x) * np.cos(4 * y))


@pytest.mark.parametrize("from_below", [False, True])
@pytest.mark.parametrize("name", ["pit", "saddle", "slope", "waves"])
def test_ground_faces_its_viewpoint_or_else_up(name, from_below):
    rng = np.random.default_rng(0)
    xy = rng.uniform(-1, 1, (20_000, 2))
    points = np.c_[xy, ground(xy, name) + rng.normal(0, 0.002, len(xy))]
    side, viewpoint = (-1, [0, 0, -4]) if from_below else (1, None)
    closed = wv.points_to_surface(points, resolution=64, viewpoint=viewpoint)
    assert pieces_and_handles(closed) == (1, 0) and "made up" in closed.notes[-1]
    hits = wv.BVH(closed).raycast(np.c_[0.9 * xy[:500], np.full(500, 5.0 * side)], [0, 0, -side]).point.numpy()
    np.testing.assert_allclose(hits[:, 2], ground(hits[:, :2], name), atol=0.01)
    sheet = trimesh.Trimesh(*wv.points_to_surface(points, resolution=64, viewpoint=viewpoint, closed=False).numpy())
    assert (sheet.area_faces * sheet.face_normals[:, 2]).sum() == pytest.approx(4 * side, rel=0.04)
    assert sheet.euler_number == 1 and np.abs(sheet.vertices[:, 2] - ground(sheet.vertices[:, :2], name)).max() < 0.05


def test_lidar_rings_on_the_ground():
    """The rings lie ever farther apart, from 4 to over 100 times the spacing along them."""
    down, around = np.meshgrid(np.radians(np.linspace(8, 40, 24)), np.linspace(0, 2 * np.pi, 1800, endpoint=False))
    reach = 2 / np.tan(down) + np.random.default_rng(0).normal(0, 0.01, down.shape)
    xy = np.stack([reach * np.cos(around), reach * np.sin(around)], -1).reshape(-1, 2)
    points = np.c_[xy, 0.2 * np.sin(0.3 * xy[:, 0])]
    surface = wv.points_to_surface(points, resolution=192, closed=False, viewpoint=[0, 0, 2])
    between = np.random.default_rng(1).uniform(-12, 12, (2000, 2))
    between = between[(np.hypot(*between.T) > 2.6) & (np.hypot(*between.T) < 12)]
    hits = wv.BVH(surface).raycast(np.c_[between, np.full(len(between), 5)], [0, 0, -1]).distance.numpy()
    assert (np.abs(5 - hits - 0.2 * np.sin(0.3 * between[:, 0])) < 0.05).mean() > 0.99


def test_an_open_surface_has_holes_only_where_points_lack():
    points = on_ball(30_000)
    assert wv.points_to_surface(points, resolution=128, closed=False).inspect().closed
    sheet = trimesh.Trimesh(*wv.points_to_surface(points[points[:, 2] > -0.5], resolution=64, closed=False).numpy())
    assert sheet.area == pytest.approx(3 * np.pi, rel=0.03) and sheet.euler_number == 1


def test_chunks_change_nothing_that_shows(monkeypatch):
    points = on_ball(30_000)
    whole = wv.points_to_surface(points, resolution=32)
    monkeypatch.setattr("warpvdb._sensors.points.cloud._CHUNK", 1000)
    assert wv.points_to_surface(points, resolution=32).inspect().volume == pytest.approx(whole.inspect().volume, 1e-4)


def test_the_command_checks_its_result(tmp_path, capsys):
    def run(points, *flags):
        np.save(tmp_path / "in.npy", points)
        assert (
            main(["reconstruct", str(tmp_path / "in.npy"), str(tmp_path / "out.ply"), "-r", "48", "--json", *flags])
            == 0
        )
        return json.loads(capsys.readouterr().out)

    good = run(on_ball(9000), "--viewpoint", "0", "0", "-0.2")
    assert not good["warnings"] and good["fit"]["lost_points"] == 0 and good["fit"]["median_distance"] < 0.002
    assert wv.load_mesh(tmp_path / "out.ply").inspect().volume == pytest.approx(-BALL, rel=0.01)
    assert "of the points are over" in run(on_ball(9000), "--max-faces", "8")["warnings"][0]
    flat = np.random.default_rng(0).random((9000, 3)) * [1, 1, 0]
    assert "made up" in run(flat)["warnings"][0] and not run(flat, "--open", "--max-faces", "200")["warnings"]


@pytest.mark.parametrize("viewpoint", [[0, 0], [0, np.nan, 0], np.zeros((7, 3)), "up"])
def test_a_wrong_viewpoint(viewpoint):
    with pytest.raises(wv.InputError, match="viewpoint"):
        wv.points_to_sdf(on_ball(500), viewpoint=viewpoint)


@pytest.mark.parametrize(("viewpoint", "facing"), [((0.3, 0.2, 0), -1), ((0, 0, 1.5), 1), ((5, 0, 0), 1)])
def test_walls_without_floor_or_ceiling_face_a_scanner_amid_them(viewpoint, facing):
    turn, height = np.meshgrid(np.linspace(0, 2 * np.pi, 600, endpoint=False), np.linspace(-0.5, 0.5, 16))
    points = np.c_[2 * np.cos(turn).ravel(), 2 * np.sin(turn).ravel(), height.ravel()]
    vertices, faces = wv.points_to_surface(points, resolution=40, viewpoint=viewpoint, closed=False).numpy()
    a, b, c = vertices[faces].transpose(1, 0, 2)
    outward = (np.cross(b - a, c - a) * a).sum(axis=1)
    assert (np.sign(outward) == facing).mean() > 0.99
