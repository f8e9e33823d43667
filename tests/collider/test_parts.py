import pickle

import dirt
import numpy as np
import pytest
import trimesh
from convex import MUG, check, drilled, heights, size_of

import warpvdb as wv
from warpvdb._api.collider import ColliderMaker
from warpvdb._collider import reach


def test_a_box_is_one_part_however_it_lies_or_is_written():
    box, rng = dirt.turned(dirt.box((1, 2, 3))), np.random.default_rng(0)
    for written in ((box[0] + 1e7, box[1]), dirt.flip(box, rng), (box[0], box[1][:, ::-1]), (box[0], box[1][1:])):
        body = wv.Collider.from_mesh(written)
        (part,) = body.parts
        assert part.num_vertices == 8 and part.inspect().volume == pytest.approx(6) and body.error < 1e-5


@pytest.mark.parametrize("thickness", [1, 0.003])
@pytest.mark.parametrize("seed", range(3))
def test_a_slanted_ell_is_cut_at_its_crease(seed, thickness):
    arms = dirt.box((3, 1, thickness), (1, 0, 0)), dirt.box((1, 3, thickness), (0, 1, 0))
    body = wv.Collider.from_mesh(wv.Mesh(*arms[0]).union(arms[1]).transformed(turn(seed)))
    assert len(body.parts) == 2 and body.error < 0.01 * size_of(body)
    check(body)


@pytest.mark.parametrize("seed", range(8))
def test_a_hollow_cube_is_its_six_walls(seed):
    cube = wv.Mesh(*dirt.join(dirt.box(), dirt.inward(dirt.box((0.8, 0.8, 0.8)))))
    body = wv.Collider.from_mesh(cube.transformed(turn(seed)))
    assert len(body.parts) == 6 and body.error <= 0.01 * size_of(body)


def turn(seed):
    return trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3))


def test_bars_that_cross_are_joined_again_after_the_cuts():
    jack = dirt.turned(dirt.join(*(dirt.box(1 + 4 * way) for way in np.eye(3))))
    body = wv.Collider.from_mesh(jack, density=1)
    volumes = sorted(part.inspect().volume for part in body.parts)
    assert len(volumes) <= 5 and volumes[-3:] == pytest.approx([5] * 3, rel=0.05) and body.mass == pytest.approx(13)
    check(body)
    check(wv.Collider.from_mesh(jack, 2), 2)


@pytest.mark.parametrize("seed", range(6))
def test_a_hole_in_a_plate_stays_open_however_thin_the_plate(seed):
    rng = np.random.default_rng(seed)
    hole, radius, scale = rng.uniform(-0.3, 0.3, 2), rng.uniform(0.02, 0.1), 10 ** rng.uniform(-4, 2)
    matrix = turn(seed) @ np.diag([scale, scale, scale, 1])
    body = wv.Collider.from_mesh(drilled((1, 1, 10.0 ** -(seed % 3 + 1)), [hole], radius).transformed(matrix))
    assert body.error <= 0.01 * size_of(body) and len(body.parts) <= 16
    assert heights(body.parts, [matrix[:3, :2] @ hole])[0] > 0
    check(body)


def test_the_error_of_a_covered_pinhole_is_its_radius():
    body = wv.Collider.from_mesh(drilled((1, 1, 0.002), [(0.21, -0.33)], 0.004))
    assert len(body.parts) == 1 and body.error == pytest.approx(0.004, rel=0.06)


def test_a_room_keeps_its_doorway_and_its_air():
    hollow = dirt.box((5.6, 3.6, 2.6)), dirt.box((0.9, 1, 2), (1, 2, -0.3))
    room = wv.Mesh(*dirt.box((6, 4, 3))).difference(hollow[0]).difference(hollow[1])
    body = wv.Collider.from_mesh(room)
    assert len(body.parts) <= 10 and heights(body.parts, [(1, 1.9, -0.3), (0, 0, 0)]).min() > 0.3
    check(body)
    vertices, faces = dirt.box((6, 4, 3))
    sheets = wv.Collider.from_mesh((vertices, faces[:, ::-1]), sign="scene")
    assert heights(sheets.parts, [(0, 0, 0)])[0] > 1


def test_a_cavity_counts_in_the_error_though_no_face_of_the_hull_crosses_it():
    outer, inner = trimesh.creation.icosphere(2), trimesh.creation.icosphere(2, 0.8)
    ball = dirt.join(dirt.arrays(outer), (inner.vertices, inner.faces[:, ::-1]))
    assert wv.Collider.from_mesh(ball, 1).error == pytest.approx(0.78, abs=0.06)
    assert wv.Collider.from_mesh(ball, 1, fill_cavities=True).error < 0.2


@pytest.mark.parametrize("seed", range(5))
def test_dirty_meshes_are_covered_within_the_limits(seed):
    max_parts, max_vertices = [(1, 64), (5, 4), (12, 12), (20, 40), (3, 7)][seed]
    body = wv.Collider.from_mesh(dirt.dirty_mesh(seed)[0], max_parts, max_vertices=max_vertices)
    check(body, max_parts, max_vertices)


def test_each_mesh_of_a_list_gets_what_it_would_get_alone():
    meshes = [MUG, dirt.box((1, 2, 3)), dirt.arrays(trimesh.creation.torus(100, 25))]
    for mesh, parts in zip(meshes, wv.convex_parts(meshes, 7), strict=True):
        for part, alone in zip(parts, wv.convex_parts(mesh, 7), strict=True):
            assert all(map(np.array_equal, part.numpy(), alone.numpy()))
    with pytest.raises(wv.InputError, match="mesh 1 of the list"):
        wv.convex_parts([MUG, "missing.stl"])


def test_a_tolerance_is_met_or_the_miss_is_said(monkeypatch):
    ring = dirt.arrays(trimesh.creation.annulus(0.5, 1, 0.1, sections=128))
    few, many = (wv.Collider.from_mesh(ring, tolerance=tolerance) for tolerance in (0.1, 0.001))
    assert len(few.parts) < 9 and few.error <= 0.1 and len(many.parts) > 32 and many.error <= 0.001 and not many.notes
    check(many, 128)
    short = wv.Collider.from_mesh(ring, 4, tolerance=0.001)
    assert f"not met: with max_parts=4, 4 parts reached an error of {short.error:.3g}" in short.notes[0]
    assert wv.convex_parts(ring, 4, tolerance=0.001)[0].notes == short.notes
    monkeypatch.setattr("warpvdb._api.collider.MAX_PARTS", 8)
    with pytest.raises(wv.LimitError, match="cannot be met: 8 parts reached an error of 0.0"):
        wv.Collider.from_mesh(ring, tolerance=0.001)


def test_thin_tubes_have_their_own_mass():
    tube = trimesh.creation.annulus(1.9, 2, 100)
    both = tube + tube.copy().apply_translation([20, 0, 0])
    body = wv.Collider.from_mesh(wv.Mesh(both.vertices, both.faces, unit="mm"), density=7850)
    assert body.mass == pytest.approx(7850e-9 * both.volume) and body.center_of_mass == pytest.approx([0.01, 0, 0])
    assert body.inertia == pytest.approx(7850e-15 * both.moment_inertia, abs=1e-12)
    heavy = wv.Collider.from_mesh(wv.Mesh(both.vertices, both.faces, unit="mm"), mass=2)
    assert heavy.mass == 2 and heavy.inertia == pytest.approx(body.inertia * 2 / body.mass, abs=1e-12)


def test_offset_and_thickness_shape_the_solid():
    grown = wv.Collider.from_mesh(dirt.box((1, 1, 1)), offset=0.1, resolution=32)
    assert np.ptp(grown.surface.bounds, axis=0) == pytest.approx([1.2] * 3, abs=0.01)
    check(grown)
    sheet = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]])
    for options in ({"thickness": 0.01}, {"thickness": 0.01, "sign": "shell"}):
        assert wv.Collider.from_mesh(sheet, **options).mass == pytest.approx(10, rel=0.01)
    thick = wv.Collider.from_mesh(sheet, sign="shell", thickness=0.1, resolution=32)
    assert thick.surface.bounds[:, 2] == pytest.approx([-0.05, 0.05], abs=0.002)


def test_a_collider_that_lacks_its_error_measures_it(tmp_path):
    body = wv.Collider.from_mesh(MUG, 5)
    assert pickle.loads(pickle.dumps(body)).error == body.error
    by_hand = wv.Collider(body.parts, body.surface, body.mass, body.center_of_mass, body.inertia)
    assert by_hand.error == pytest.approx(body.error, rel=0.06) and by_hand.notes == ()
    by_hand.save(tmp_path / "a.xml")


def test_a_pickle_of_the_release_before_has_an_error_and_can_be_saved(shared, tmp_path):
    if not (path := shared / "released" / "8bf1eee" / "objects.pickle").is_file():
        pytest.skip("no ../shared/released folder")
    old = pickle.loads(path.read_bytes())["collider"]
    assert 0 < old.error < 0.5 * size_of(old) and old.notes == ()
    old.save(tmp_path / "old.urdf", free=True)
    assert (tmp_path / "old.urdf").read_text().count("<collision>") == len(old.parts)


@pytest.mark.parametrize(
    "options",
    [{"max_parts": 0}, {"max_vertices": 3}, {"tolerance": 0}, {"offset": -1.0}, {"mass": 0}, {"mass": 1, "density": 1}],
)
def test_bad_options(options):
    with pytest.raises(wv.InputError, match="must be|nothing inside|not both"):
        wv.Collider.from_mesh(MUG, resolution=8, **options)


@pytest.mark.parametrize(("more", "most_cells"), [(0, 200), (2, 2**21), (2, 500)])
def test_an_error_is_found_however_its_cells_are_taken(monkeypatch, more, most_cells):
    """A GPU splits cells further at a time, and too many are taken in turns."""
    monkeypatch.setattr(reach, "_MORE_HALVINGS", {"cpu": more, "cuda": more})
    monkeypatch.setattr(reach, "_MOST_CELLS", most_cells)
    plates = [drilled((1, 1, 0.01), [(0.31, -0.17)], radius) for radius in (0.004, 0.1, 0.02)]
    maker = ColliderMaker(1, 64, 0.001, None, None, {})
    errors = [body.error for body in maker.each(plates)]
    assert errors == pytest.approx([0.004, 0.1, 0.02], rel=0.06)
    assert errors == [maker.one(plate).error for plate in plates]
