import json
from xml.etree import ElementTree

import dirt
import numpy as np
import pytest
import trimesh
from command_line import records, save
from convex import MUG, drilled

import warpvdb as wv
from warpvdb._cli import main

TURN = trimesh.transformations.rotation_matrix(0.7, [1, 2, 3], [0.3, 0, 0])
PRIMITIVES = {
    "box": (trimesh.creation.box([0.2, 0.4, 0.6]), [0.1, 0.2, 0.3]),
    "sphere": (trimesh.creation.icosphere(3, 0.1), [0, 0, 0.1]),
    "capsule": (trimesh.creation.capsule(0.4, 0.1, [32, 32]), [0, 0.1, 0.2]),
    "cylinder": (trimesh.creation.cylinder(0.1, 0.06, 200), [0, 0.03, 0.1]),
}


@pytest.fixture
def mujoco():
    return pytest.importorskip("mujoco")


def with_floor(mujoco, path):
    scene = mujoco.MjSpec.from_file(str(path))
    scene.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[5, 5, 1])
    return scene.compile()


@pytest.mark.parametrize("drawn", [True, False])
def test_pegs_drop_through_the_holes_of_a_plate_and_not_beside_them(mujoco, tmp_path, request, drawn):
    holes = [(x, y) for x in (-0.03, 0, 0.03) for y in (-0.03, 0, 0.03)]
    source = tmp_path / "plate.stl"
    if drawn:
        drilled((0.1, 0.1, 0.01), holes, 0.004).save(source)
    else:
        source = request.getfixturevalue("shared") / "faults" / "plate9.stl"
        plate = wv.load_mesh(source).to_trimesh()
        inner = plate.vertices[
            (np.abs(plate.vertices - plate.bounds.mean(axis=0))[:, :2] < plate.extents[:2] / 2.01).all(1)
        ]
        cells = np.rint(2 * (inner[:, :2] - inner[:, :2].min(axis=0)) / np.ptp(inner[:, :2], axis=0)) @ [3, 1]
        holes = [(inner[cells == k].min(axis=0) + inner[cells == k].max(axis=0))[:2] / 2 for k in range(9)]
    assert main(["collider", str(source), str(tmp_path / "plate.xml"), "--tolerance", "0.00005"]) == 0
    scene = mujoco.MjSpec.from_file(str(tmp_path / "plate.xml"))
    for place in (*holes, np.mean([holes[0], holes[4]], axis=0)):
        peg = scene.worldbody.add_body(pos=[*place, wv.load_mesh(source).bounds[1, 2] + 0.005])
        peg.add_freejoint()
        peg.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[0.0039, 0.004, 0], solref=[0.004, 1])
    model = scene.compile()
    state = mujoco.MjData(model)
    mujoco.mj_step(model, state, 150)
    assert (state.qpos[2::7][:9] < -0.2).all() and state.qpos[-5] > -0.01


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
def test_a_y_up_glb_rests_upright(mujoco, tmp_path, suffix):
    wv.Mesh(*MUG, unit="m", up="z").save(tmp_path / "mug.glb")
    assert np.ptp(wv.load_mesh(tmp_path / "mug.glb").bounds, axis=0)[1] == pytest.approx(0.09)
    assert main(["collider", str(tmp_path / "mug.glb"), str(tmp_path / f"mug{suffix}"), "--free", "--mass", "0.3"]) == 0
    model = with_floor(mujoco, tmp_path / f"mug{suffix}")
    state = mujoco.MjData(model)
    state.qpos[2] = 0.02
    mujoco.mj_step(model, state, 500)
    assert model.body("mug").mass == pytest.approx(0.3) and abs(state.qpos[2]) < 0.002 and abs(state.qpos[3]) > 0.999
    assert state.body("mug").xipos[2] == pytest.approx(trimesh.Trimesh(*MUG).center_mass[2], abs=0.002)


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
@pytest.mark.parametrize("kind", PRIMITIVES)
def test_a_primitive_is_written_as_one_where_the_format_has_it(mujoco, tmp_path, kind, suffix):
    shape, half_sizes = PRIMITIVES[kind]
    shape = shape.copy().apply_transform(TURN)
    wv.Collider.from_mesh(wv.Mesh(100 * shape.vertices, shape.faces, unit="cm")).save(tmp_path / f"a{suffix}")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / f"a{suffix}"))
    solid = np.flatnonzero(model.geom_contype)
    if (kind, suffix) == ("capsule", ".urdf"):
        middle = int(mujoco.mjtGeom.mjGEOM_CYLINDER)
        assert set(model.geom_type[solid]) - {middle} == {int(mujoco.mjtGeom.mjGEOM_MESH)}
        return
    (geom,) = map(model.geom, solid)
    assert geom.type[0] == int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"))
    assert sorted(geom.size) == pytest.approx(half_sizes, abs=0.002)
    own = trimesh.transformations.quaternion_matrix(geom.quat)[:3, :3]
    radius, half = geom.size[:2]
    ends = {"box": geom.size, "sphere": [radius] * 3, "cylinder": [radius, radius, half]}
    reach = np.abs((shape.vertices - geom.pos) @ own).max(axis=0)
    assert reach == pytest.approx(ends.get(kind, [radius, radius, half + radius]), abs=0.002)


def test_parts_are_primitives_only_where_they_are_that_shape(tmp_path):
    legs = [dirt.box((0.1, 0.1, 1), (x, 0, 0)) for x in (-1, 1)]
    cone = dirt.arrays(trimesh.creation.cone(0.3, 0.5))
    for mesh, boxes, meshes in ((dirt.join(*legs, cone), 2, 1), (drilled((1, 1, 0.1), [(0, 0)], 0.02), None, None)):
        wv.Collider.from_mesh(mesh).save(tmp_path / "a.urdf")
        tags = [each[0].tag for each in ElementTree.parse(tmp_path / "a.urdf").findall("link/collision/geometry")]
        assert len(tags) >= 3 and (boxes is None or (tags.count("box"), tags.count("mesh")) == (boxes, meshes))


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
@pytest.mark.parametrize("size", [1e-3, 1e-4])
def test_a_tiny_body_loads(mujoco, tmp_path, size, suffix):
    washer = trimesh.creation.annulus(0.5, 1, 0.2).apply_scale(size / 2).apply_transform(TURN)
    washer.apply_translation(-washer.centroid)
    wv.Collider.from_mesh(washer, 4).save(tmp_path / f"washer{suffix}")
    body = mujoco.MjModel.from_xml_path(str(tmp_path / f"washer{suffix}")).body("washer")
    assert body.mass[0] == pytest.approx(1000 * washer.volume, rel=1e-4, abs=0)
    assert sorted(body.inertia) == pytest.approx(1000 * washer.principal_inertia_components, rel=1e-3, abs=0)


def test_numbered_files_share_a_scene(mujoco, tmp_path):
    for name in ("chair.001", "chair.002"):
        assert (
            main(["collider", str(save(tmp_path / f"{name}.stl", MUG)), str(tmp_path / f"{name}.xml"), "--free"]) == 0
        )
    (tmp_path / "scene.xml").write_text(
        '<mujoco><include file="chair.001.xml"/><include file="chair.002.xml"/></mujoco>'
    )
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    assert [model.body(k).name for k in (1, 2)] == ["chair.001", "chair.002"] and model.nq == 14


def textured_box():
    """One face has a picture, and the rest are red."""
    vertices, faces = dirt.box((1, 2, 3))
    picture = wv.Texture(np.tile(np.uint8([10, 200, 30, 255]), (4, 4, 1)))
    materials = [wv.Material("picture", base_color_texture=picture), wv.Material("red", (1.0, 0.0, 0.0, 1.0))]
    uv = np.random.default_rng(0).random((12, 3, 2))
    return wv.Mesh(
        vertices, faces, uv=uv, materials=materials, face_materials=np.arange(12).clip(0, 1), unit="m", up="y"
    )


def test_the_visual_mesh_is_the_input_with_its_textures(mujoco, tmp_path):
    textured_box().save(tmp_path / "box.glb")
    for name in ("box.xml", "box.urdf"):
        assert main(["collider", str(tmp_path / "box.glb"), str(tmp_path / name)]) == 0
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "box.xml"))
    assert model.tex_data[:3].tolist() == [10, 200, 30] and model.geom_matid[0] == 0
    assert model.geom_rgba[1].tolist() == [1, 0, 0, 1] and model.mesh_facenum.tolist() == [1, 11]
    visual = wv.load_mesh(tmp_path / ElementTree.parse(tmp_path / "box.urdf").find("link/visual//mesh").get("filename"))
    assert visual.materials[0].base_color_texture.pixels()[0, 0].tolist() == [10, 200, 30, 255]
    assert np.ptp(visual.bounds, axis=0) == pytest.approx([1, 3, 2])


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
def test_a_flat_sheet_loads(mujoco, tmp_path, suffix):
    with_a_stray = np.eye(4)[:, :3]
    wv.Collider.from_mesh((with_a_stray, np.array([[0, 1, 2]]))).save(tmp_path / f"a{suffix}", free=True)
    assert mujoco.MjModel.from_xml_path(str(tmp_path / f"a{suffix}")).body("a").mass == pytest.approx(0.866, rel=0.01)


@pytest.mark.parametrize("suffix", [".usd", ".usda", ".usdc"])
def test_usd_physics_finds_the_body_its_mass_and_its_shapes(tmp_path, suffix):
    pytest.importorskip("pxr")
    from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

    cone = dirt.arrays(trimesh.creation.cone(0.3, 0.5).apply_translation([3, 0, 0]))
    body = wv.Collider.from_mesh(wv.Mesh.concat([textured_box(), wv.Mesh(*cone, unit="m", up="y")]), mass=5)
    body.save(tmp_path / f"1 body{suffix}", free=suffix != ".usdc")
    stage = Usd.Stage.Open(str(tmp_path / f"1 body{suffix}"))
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Z", 1)
    parse = getattr(UsdPhysics, "UsdPhysicsLoadStageFromPrimRange", None) or UsdPhysics.LoadUsdPhysicsFromRange
    found = parse(stage, ["/"])
    (rigid,) = found[UsdPhysics.ObjectType.RigidBody][1]
    assert len(rigid.collisions) == 2 and rigid.kinematicBody == (suffix == ".usdc")
    (box,), (hull,) = (found[kind][1] for kind in (UsdPhysics.ObjectType.CubeShape, UsdPhysics.ObjectType.MeshShape))
    own = np.array([box.localRot.Transform(tuple(axis)) for axis in np.eye(3).tolist()])
    assert np.array(box.halfExtents) @ np.abs(own) == pytest.approx([0.5, 1.5, 1], abs=1e-4)
    assert hull.approximation == "convexHull"
    mass = UsdPhysics.MassAPI(stage.GetDefaultPrim())
    upright = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    axes = np.array([mass.GetPrincipalAxesAttr().Get().Transform(tuple(axis)) for axis in np.eye(3).tolist()]).T
    inertia = axes @ np.diag(mass.GetDiagonalInertiaAttr().Get()) @ axes.T
    assert inertia == pytest.approx(upright @ body.inertia @ upright.T, abs=1e-4) and mass.GetMassAttr().Get() == 5
    assert list(mass.GetCenterOfMassAttr().Get()) == pytest.approx(upright @ body.center_of_mass, abs=1e-6)
    images = [UsdShade.Shader(prim).GetInput("file") for prim in stage.Traverse() if prim.IsA(UsdShade.Shader)]
    assert [bool(image.Get().resolvedPath) for image in images if image] == [True]


def test_the_command_gives_the_error_and_says_a_miss(tmp_path, capsys):
    call = ["collider", str(save(tmp_path / "mug.stl", MUG)), str(tmp_path / "mug.glb"), "--max-parts", "3"]
    assert main([*call, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["error"] == pytest.approx(0.09 * facts["error_share"]) and facts["error"] > 0.005
    assert main([*call, "--tolerance", "0.0001"]) == 0
    said = "".join(capsys.readouterr())
    assert "of the size from the solid" in said and "warning: tolerance=0.0001 was not met" in said
    assert main([*call, "--free"]) == 1 and "a free body needs" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["collider", "--help"])
    said = " ".join(capsys.readouterr().out.split())
    assert "--sign shell (128)" in said and "1% of its longest side" in said and "as few faces" not in said


@pytest.mark.parametrize("suffix", [".xml", ".urdf"])
@pytest.mark.parametrize("dirty", [False, True])
def test_mujoco_loads_the_model_and_a_ball_rests_in_it(tmp_path, suffix, dirty):
    mujoco, turn = pytest.importorskip("mujoco"), trimesh.transformations.rotation_matrix(0.2, [1, 2, 0])
    mug = trimesh.Trimesh(*MUG, density=2400).apply_transform(turn)
    mug.density, name = 2400, "a <b> & 'c' ü"
    source = save(
        tmp_path / "in.ply", dirt.flip(dirt.arrays(mug), np.random.default_rng(0)) if dirty else dirt.arrays(mug)
    )
    assert main(["collider", str(source), str(tmp_path / f"{name}{suffix}"), "--density", "2400"]) == 0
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
    assert f"Error: {line['error']:.3g}" in (tmp_path / "out" / "report.html").read_text()
    assert [(model.parent / each.get("filename")).exists() for each in ElementTree.parse(model).iter("mesh")] == [
        True
    ] * 6
    hues = np.asarray(wv.Collider.from_mesh(MUG, 5).preview(size=64).convert("HSV"))[..., 0]
    assert (np.bincount(hues.ravel() // 24) > 40).sum() >= 4
