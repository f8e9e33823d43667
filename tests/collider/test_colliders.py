import pickle
from xml.etree import ElementTree

import dirt
import numpy as np
import pytest
import trimesh
from command_line import records, save
from scipy.spatial import ConvexHull

import warpvdb as wv
from warpvdb._cli import main

PROFILE = [(0, 0), (0.04, 0), (0.04, 0.09), (0.035, 0.09), (0.035, 0.006), (0, 0.006)]
MUG = dirt.arrays(trimesh.creation.revolve(PROFILE, sections=32))


def covered(parts, points):
    hulls = [ConvexHull(part.numpy()[0]).equations for part in parts]
    return np.any(
        [(np.einsum("pk,fk->pf", points, each[:, :3]) + each[:, 3] <= 0).all(axis=1) for each in hulls], axis=0
    )


def shares(parts, solid):
    """The excess and what is left uncovered, as shares of the solid."""
    solid = wv.BVH(solid)
    low, high = solid.mesh.bounds
    points = low + (high - low) * np.random.default_rng(0).uniform(-0.1, 1.1, (30_000, 3))
    inside, under = solid.winding_number(points).numpy() > 0.5, covered(parts, points)
    return (under & ~inside).sum() / inside.sum(), (inside & ~under).sum() / inside.sum()


def test_a_box_is_one_part_however_it_lies_or_is_written():
    box = dirt.turned(dirt.box((1, 2, 3)))
    (part,) = wv.convex_parts((box[0] + 1e7, box[1]))
    assert part.num_vertices == 8 and part.inspect().volume == pytest.approx(6)
    (part,) = wv.convex_parts(dirt.flip(box, np.random.default_rng(0)), resolution=32)
    assert part.num_vertices <= 16 and part.inspect().volume == pytest.approx(6, rel=0.005)


def test_a_slanted_ell_is_cut_at_its_crease():
    ell = dirt.turned(dirt.join(dirt.box((3, 1, 1), (1, 0, 0)), dirt.box((1, 3, 1), (0, 1, 0))), 3)
    parts = wv.convex_parts(ell, 2, resolution=48)
    assert len(parts) == 2 and sum(part.inspect().volume for part in parts) == pytest.approx(5, rel=0.02)


def test_closed_pieces_are_cut_one_by_one_where_that_covers_less():
    jack = dirt.turned(dirt.join(*(dirt.box(1 + 4 * way, 0.1 * way[::-1]) for way in np.eye(3))))
    parts = wv.convex_parts(jack, 8, resolution=32)
    assert [part.inspect().volume for part in parts] == pytest.approx([5] * 3)
    assert len(wv.convex_parts(jack, 2, resolution=32)) == 2
    assert wv.Collider.from_mesh(jack, density=1, resolution=32).mass == pytest.approx(13, rel=0.02)

    ring, egg = trimesh.creation.torus(1, 0.25, 64, 64), trimesh.creation.icosphere(4).apply_scale([1.5, 0.4, 0.4])
    both = dirt.join(dirt.arrays(ring), dirt.arrays(egg))  # with no crease
    excess, uncovered = shares(wv.convex_parts(both, 16, resolution=32), both)
    assert excess < 0.08 and uncovered < 0.002


@pytest.mark.parametrize("seed", range(4))
def test_parts_are_convex_cover_the_solid_and_keep_to_their_caps(seed):
    mesh, (max_parts, max_vertices) = dirt.dirty_mesh(seed)[0], [(1, 64), (5, 4), (12, 12), (20, 40)][seed]
    parts = wv.convex_parts(mesh, max_parts, max_vertices=max_vertices, resolution=32)
    assert 1 <= len(parts) <= max_parts and shares(parts, wv.remesh(mesh, 32, method="fitted"))[1] < 0.002
    for part, again in zip(
        parts, wv.convex_parts([mesh], max_parts, max_vertices=max_vertices, resolution=32)[0], strict=True
    ):
        found = part.inspect()
        assert (
            found.closed
            and found.oriented
            and found.volume == pytest.approx(ConvexHull(part.numpy()[0]).volume, rel=1e-4)
        )
        assert part.num_vertices <= max_vertices and all(map(np.array_equal, part.numpy(), again.numpy()))


def test_openings_stay_open_and_a_tolerance_stops_early():
    ring = dirt.arrays(trimesh.creation.torus(1, 0.25))
    few, many = (wv.convex_parts(ring, 64, tolerance=tolerance) for tolerance in (0.2, 0.05))
    assert 2 < len(few) < len(many) < 64
    excess, uncovered = shares(many, ring)
    assert excess < 0.12 and uncovered < 0.002
    for parts, tolerance in ((few, 0.2), (many, 0.05)):
        points = np.concatenate([part.sample_surface(500).points.numpy() for part in parts])
        assert wv.BVH(ring).signed_distance(points).distance.numpy().max() < 1.1 * tolerance
    axis = np.linspace([0, 0, 0.01], [0, 0, 0.1], 20)
    assert not covered(wv.convex_parts(MUG), np.concatenate([axis + 0.03 * way for way in np.eye(3)[:2]])).any()


def test_a_skin_adds_no_mass():
    plate = dirt.unweld(dirt.flip(dirt.box((2, 1, 0.02)), np.random.default_rng(0)), np.random.default_rng(0))
    body = pickle.loads(pickle.dumps(wv.Collider.from_mesh(plate, density=50, resolution=48)))
    assert body.mass == pytest.approx(2, rel=0.02) and np.diag(body.inertia) == pytest.approx(
        [1 / 6, 2 / 3, 5 / 6], rel=0.02
    )


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
@pytest.mark.parametrize("dirty", [False, True])
def test_mujoco_loads_the_model_and_a_ball_rests_in_it(tmp_path, suffix, dirty):
    mujoco, turn = pytest.importorskip("mujoco"), trimesh.transformations.rotation_matrix(0.2, [1, 2, 0])
    mug = trimesh.Trimesh(*MUG, density=2400).apply_transform(turn)
    mug.density, name = 2400, "a <b> & 'c' ü"
    source = save(
        tmp_path / "in.ply", dirt.flip(dirt.arrays(mug), np.random.default_rng(0)) if dirty else dirt.arrays(mug)
    )
    assert main(["collider", str(source), str(tmp_path / f"{name}{suffix}"), "--density", "2400", "-r", "48"]) == 0
    scene = mujoco.MjSpec.from_file(str(tmp_path / f"{name}{suffix}"))
    ball = scene.worldbody.add_body(pos=turn[:3, 2] * 0.07)
    ball.add_freejoint()
    ball.add_geom(size=[0.025, 0, 0], condim=6, friction=[1, 0.005, 0.002])
    model = scene.compile()
    body, axes, state = model.body(name), np.zeros(9), mujoco.MjData(model)
    mujoco.mju_quat2Mat(axes, body.iquat)
    inertia = axes.reshape(3, 3) @ np.diag(body.inertia) @ axes.reshape(3, 3).T
    assert body.mass == pytest.approx(mug.mass, rel=0.02) and body.ipos == pytest.approx(mug.center_mass, abs=3e-4)
    assert inertia == pytest.approx(mug.moment_inertia, abs=0.01 * mug.moment_inertia.max())
    mujoco.mj_step(model, state, 1500)
    assert state.qpos[:3] @ turn[:3, 2] == pytest.approx(0.031, abs=0.003) and np.abs(state.qvel[:3]).max() < 0.01


def test_files_have_an_object_for_each_part_and_appear_whole(tmp_path, validate_gltf, monkeypatch):
    body = wv.Collider.from_mesh(MUG, 6)
    volume = sum(part.inspect().volume for part in body.parts)
    for name in ("a.obj", "a.glb"):
        body.save(tmp_path / name)
        assert wv.load_mesh(tmp_path / name).inspect().volume == pytest.approx(volume, rel=1e-4)
    validate_gltf(tmp_path / "a.glb")
    assert len(trimesh.load(tmp_path / "a.glb").geometry) == (tmp_path / "a.obj").read_text().count("o part_") == 6
    body.save(tmp_path / "a.urdf", name='"/>\0')
    assert ElementTree.parse(tmp_path / "a.urdf").getroot().get("name") == '"/>_'
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(ElementTree, "indent", lambda root: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        body.save(tmp_path / "b.xml")
    assert set(tmp_path.iterdir()) == before


def test_folder_runs_and_previews(tmp_path):
    save(tmp_path / "in" / "deep" / "mug.stl", MUG)
    wv.process_folder(tmp_path / "in", tmp_path / "out", "collider", format="urdf", max_parts=5, report=True, workers=1)
    line, model = records(tmp_path / "out")["deep/mug.stl"], tmp_path / "out" / "deep" / "mug.stl.urdf"
    assert line["parts"] == 5 and line["thumbnails"] == ["before", "after"]
    assert [(model.parent / each.get("filename")).exists() for each in ElementTree.parse(model).iter("mesh")] == [
        True
    ] * 6
    hues = np.asarray(wv.Collider.from_mesh(MUG, 5).preview(size=64).convert("HSV"))[..., 0]
    assert (np.bincount(hues.ravel() // 24) > 40).sum() >= 4


@pytest.mark.parametrize("options", [{"max_parts": 0}, {"max_vertices": 3}, {"tolerance": 0}, {"offset": -1.0}])
def test_bad_options(options):
    with pytest.raises(wv.InputError, match="must be|nothing inside"):
        wv.convex_parts(MUG, resolution=8, **options)
