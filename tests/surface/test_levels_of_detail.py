"""Simplifying meshes that are open, tangled or textured, and budgets that collapses alone cannot meet."""

import json

import dirt
import numpy as np
import pytest
import trimesh
from dirt import double_wall, fine, terrain
from surfaces import assert_sound, largest_distance

import warpvdb as wv
from warpvdb._cli import main

RED, BLUE = wv.Material(base_color=(1, 0, 0, 1)), wv.Material(base_color=(0, 0, 1, 1))


def corners_of(mesh):
    vertices, faces = mesh.numpy()
    return vertices[faces]


def dusty_ball(specks):
    places = np.random.default_rng(0).normal(size=(specks, 3))
    places *= 1.3 / np.linalg.norm(places, axis=1, keepdims=True)
    return wv.Mesh(*dirt.join(dirt.ball(level=4), *(dirt.ball(0.004, at=place, level=0) for place in places)))


@pytest.mark.parametrize("options", [{"tolerance": 1e-4}, {"max_faces": 2}])
def test_a_flat_square_is_two_faces(options):
    small = wv.Mesh(*dirt.turned(terrain(30, 0))).simplify(**options)
    assert small.num_faces == 2 and small.inspect().area == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("budget", [12, 50])
@pytest.mark.parametrize("thickness", [0.1, 0.01])
def test_a_thin_plate_keeps_its_volume(thickness, budget):
    plate = fine(dirt.box((100, 100, thickness)), 3)
    for shape in (plate, dirt.turned(plate)):
        assert wv.Mesh(*shape).simplify(budget).inspect().volume == pytest.approx(1e4 * thickness, rel=0.01)


def test_an_open_manifold_keeps_its_holes_and_its_tolerance():
    full = wv.Mesh(*dirt.where(terrain(), lambda x, y, z: np.hypot(x - 0.5, y - 0.5) > 0.2))
    small = full.simplify(tolerance=0.01)
    found = small.inspect()
    assert found.manifold and found.boundary_edges < full.inspect().boundary_edges / 3
    assert 2 * small.num_vertices - small.num_faces == found.boundary_edges  # as on any ring
    assert largest_distance(full, small) <= 0.01


@pytest.mark.parametrize("seed", range(8))
def test_any_dirt_meets_its_budget_and_its_tolerance_inside_its_box(seed):
    full = wv.Mesh(*fine(dirt.dirty_mesh(seed)[0], 1))
    tolerance = np.ptp(full.bounds, axis=0).max() / 200
    assert largest_distance(full, full.simplify(tolerance=tolerance)) <= tolerance
    for budget in (full.num_faces // 2, full.num_faces // 10, 4):
        small = full.simplify(budget)
        assert 0 < small.num_faces <= budget and not small.inspect().unused_vertices
        assert (small.bounds[0] >= full.bounds[0]).all() and (small.bounds[1] <= full.bounds[1]).all()
    assert all(map(np.array_equal, full.simplify(50).numpy(), full.simplify(50).numpy()))


def test_three_sheets_stay_joined_along_their_edge():
    vertices, faces = terrain(12, 0)
    fins = [(vertices, faces), (vertices * [1, -1, 1], faces), (vertices[:, [0, 2, 1]], faces)]
    found = (small := wv.Mesh(*dirt.join(*fins)).simplify(tolerance=1e-4)).inspect()
    assert small.num_faces == 6 and found.nonmanifold_edges == 1 and found.area == pytest.approx(3)


def test_both_sides_of_a_doubled_sheet_collapse_together():
    sheet = terrain(12, 0)
    small = wv.Mesh(*dirt.join(sheet, dirt.inward(sheet))).simplify(tolerance=1e-4)
    assert small.num_faces == 4 and small.inspect().area == pytest.approx(2)


@pytest.mark.parametrize("budget", [300, 40])
def test_uvs_materials_and_parts_keep_to_their_side_of_a_seam(budget):
    vertices, faces = terrain(41, 0.03)
    right = vertices[faces].mean(axis=1)[:, 0] > 0.5
    uv = vertices[faces][..., :2] + 10 * right[:, None, None]
    look = {"materials": [RED, BLUE], "face_materials": 1 * right, "part_names": ["a", "b"], "face_parts": 1 * right}
    small = wv.Mesh(vertices, faces, uv=uv, unit="mm", **look).simplify(budget)
    corners, side = corners_of(small), small.face_materials.numpy()
    assert small.num_faces >= budget - 1 and small.unit == 0.001 and small.materials == (RED, BLUE)
    assert np.array_equal(side, corners.mean(axis=1)[:, 0] > 0.5)
    assert [small.part_names[each] for each in small.face_parts.numpy()] == ["ab"[each] for each in side]
    assert small.uv.numpy() == pytest.approx(corners[..., :2] + 10 * side[:, None, None], abs=1e-5)


def test_a_flat_sheet_keeps_the_vertices_that_its_texture_needs():
    vertices, faces = terrain(21, 0)
    bent = np.c_[np.maximum(vertices[:, 0], 3 * vertices[:, 0] - 1), vertices[:, 1]]
    small = wv.Mesh(vertices, faces, uv=bent).simplify(12)
    x = corners_of(small).mean(axis=1)[:, 0]
    assert small.uv.numpy().mean(axis=1)[:, 0] == pytest.approx(np.maximum(x, 3 * x - 1), abs=1e-5)


def test_smooth_normals_stay_smooth_and_flat_ones_flat():
    vertices, faces = dirt.ball()
    smooth = wv.Mesh(vertices, faces, normals=vertices).simplify(200)
    assert smooth.normals.numpy() == pytest.approx(corners_of(smooth), abs=1e-5)
    facets = np.repeat(trimesh.Trimesh(vertices, faces).face_normals[:, None], 3, axis=1)
    flat = wv.Mesh(vertices, faces, normals=facets).simplify(200)
    own = trimesh.Trimesh(*flat.numpy(), process=False).face_normals
    assert flat.num_faces == 200 and flat.normals.numpy() == pytest.approx(np.repeat(own[:, None], 3, axis=1), abs=1e-5)


def test_vertex_colours_that_jump_are_not_smeared():
    corners = corners_of(wv.Mesh(*terrain(21, 0)))
    right = np.repeat(corners.mean(axis=1)[:, 0] > 0.5, 3)
    colors = np.c_[right, 0 * right, ~right].astype(float)
    full = wv.Mesh(corners.reshape(-1, 3), np.arange(right.size).reshape(-1, 3), attributes={"color": colors})
    small = full.simplify(tolerance=1e-4)
    red = small.attributes["color"].numpy()[small.numpy()[1], 0]
    assert small.num_faces == 4 and (red == (corners_of(small).mean(axis=1)[:, :1] > 0.5)).all()


def test_specks_give_way_before_the_body_but_only_for_a_budget():
    full = dusty_ball(100)
    small = full.simplify(600)
    assert small.num_faces == 600 and len(assert_sound(small)) == 1 and "100 smallest pieces" in small.notes[0]
    assert full.simplify(tolerance=0.02).inspect().components == 101
    assert full.simplify(full.num_faces - 100).inspect().components == 101


def test_min_part_drops_floaters():
    full = dusty_ball(5)
    assert full.simplify(min_part=0.01).num_faces == 5120 and full.simplify(min_part=0.001) is full
    assert [wv.remesh(full, 32, min_part=share).inspect().components for share in (0, 0.2)] == [6, 1]


@pytest.mark.parametrize("budget", [4, 12])
@pytest.mark.parametrize("shape", [double_wall(0.01), dirt.arrays(trimesh.creation.torus(1, 0.3))])
def test_a_sound_mesh_stays_sound_when_its_topology_gives_way(shape, budget):
    small = wv.Mesh(*shape, materials=[RED]).simplify(budget)
    assert_sound(small)
    assert small.num_faces <= budget and not small.self_intersections().shape[0] and small.materials == (RED,)
    assert small.notes or small.inspect().components == wv.Mesh(*shape).inspect().components


def test_a_repaired_mesh_keeps_its_uvs_within_a_budget():
    vertices, faces = dirt.ball()
    small = wv.repair(wv.Mesh(vertices, faces, uv=vertices[:, :2]), max_faces=200)
    assert small.num_faces == 200 and small.uv.numpy() == pytest.approx(corners_of(small)[..., :2], abs=1e-6)


def test_the_command_writes_levels_of_detail(tmp_path, capsys):
    wv.Mesh(*dirt.ball()).save(given := tmp_path / "ball.ply")
    assert main(["simplify", str(given), str(tmp_path / "light.glb"), "--ratio", "0.5", "0.1"]) == 0
    assert [wv.load_mesh(tmp_path / f"light_lod{level}.glb").num_faces for level in (1, 2)] == [640, 128]
    capsys.readouterr()
    assert main(["simplify", str(given), str(tmp_path / "one.obj"), "--max-faces", "100", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["faces"] == wv.load_mesh(tmp_path / "one.obj").num_faces == 100
    for wrong in ([], ["--ratio", "2"], ["--ratio", "0.5", "--max-faces", "9"]):
        assert main(["simplify", str(given), str(tmp_path / "none.obj"), *wrong]) == 2


@pytest.mark.parametrize("named", [False, True])
def test_blocks_that_share_a_wall_keep_their_shape(named):
    """The wall's two sides are cut into triangles in different ways, so its edges have four faces, yet are flat."""
    block = trimesh.creation.box().subdivide().subdivide()
    both = trimesh.util.concatenate([block, block.copy().apply_translation((1, 0, 0))])
    parts = {"part_names": ["a", "b"], "face_parts": np.repeat([0, 1], len(block.faces))} if named else {}
    mesh = wv.Mesh(both.vertices, both.faces, **parts)
    assert mesh.simplify(48).inspect().volume == pytest.approx(2, rel=1e-4)
    assert mesh.simplify(tolerance=1e-3).num_faces <= 32
