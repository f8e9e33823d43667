"""An object keeps its true size, its stance and its parts from format to format."""

import itertools
import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from model_files import CORNERS, FACES, cube_3mf, dae, fbx, listed, three_mf, usd_box, usda

import warpvdb as wv
from warpvdb._cli import main

Y_TO_Z = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
SOURCES = [".glb", ".3mf", ".usda", ".dae", ".fbx"]
TARGETS = [".glb", ".gltf", ".3mf", ".usda", ".usdc", ".usdz", ".xml", ".urdf", ".vxz"]


def write_by_hand(path, corners, random):
    """A box whose corners are given in metres with z up, in a unit and an axis that the format may state."""
    unit, up = random.choice([0.001, 0.01, 0.0254, 1.0]), random.choice(["y", "z"])
    unit, up = {".glb": (1.0, "y"), ".3mf": (unit, "z")}.get(path.suffix, (unit, up))
    numbers = (corners @ Y_TO_Z if up == "y" else corners) / unit
    if path.suffix == ".glb":
        content = trimesh.Trimesh(numbers, FACES).export(file_type="glb")
    elif path.suffix == ".3mf":
        name = {0.001: "millimeter", 0.01: "centimeter", 0.0254: "inch", 1.0: "meter"}[unit]
        content = three_mf(f'<object id="1">{cube_3mf(corners=numbers)}</object>', unit=name)
    elif path.suffix == ".usda":
        box = usd_box("box", 1).replace(
            str(list(map(tuple, CORNERS.tolist()))), str(list(map(tuple, numbers.tolist())))
        )
        content = usda(box, f'metersPerUnit = {unit}\nupAxis = "{up.upper()}"')
    elif path.suffix == ".dae":
        content = dae('<node><instance_geometry url="#cube"/></node>').replace(listed(2 * CORNERS), listed(numbers))
        content = content.replace('<unit meter="0.5"/>', f'<unit meter="{unit}"/><up_axis>{up.upper()}_UP</up_axis>')
    else:
        axes = {"UpAxis": 1 + (up == "z"), "UpAxisSign": 1, "FrontAxis": 2 - (up == "z"), "CoordAxis": 0}
        axes |= {"FrontAxisSign": 1 if up == "y" else -1, "CoordAxisSign": 1}
        stated = "".join(f'\nP: "{name}", "int", "Integer", "",{value}' for name, value in axes.items())
        content = fbx().replace(listed(100 * CORNERS, ","), listed(numbers, ",")).replace('C: "OO",1,3', "")
        content = content.replace('"Number", "",1', f'"Number", "",{100 * unit}{stated}')
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def true_bounds(path):
    """In metres with z up, by another reader than ours wherever there is one."""
    if path.suffix in (".glb", ".gltf"):
        points = trimesh.load(path, force="mesh").vertices @ Y_TO_Z.T
    elif path.suffix == ".3mf":
        model = pytest.importorskip("lib3mf").get_wrapper().CreateModel()
        model.QueryReader("3mf").ReadFromFile(str(path))
        box = model.GetOutbox()
        assert model.GetUnit() == 1  # millimetres
        points = np.array([box.MinCoordinate[:], box.MaxCoordinate[:]]) / 1000
    elif path.suffix in (".xml", ".urdf"):
        names = [each.get("file") or each.get("filename") for each in ElementTree.parse(path).iter("mesh")]
        points = np.concatenate([trimesh.load_mesh(path.with_name(name)).vertices for name in names])
    elif path.suffix == ".vxz":
        surface = wv.load(path).surface()
        assert surface.up == "z" and surface.inspect().closed
        points = surface.numpy()[0] * surface.unit
    else:
        from pxr import Usd, UsdGeom

        stage = Usd.Stage.Open(str(path))
        box = UsdGeom.BBoxCache(0, ["default"]).ComputeWorldBound(stage.GetPseudoRoot()).GetRange()
        points = np.array([box.min, box.max]) * UsdGeom.GetStageMetersPerUnit(stage)
        points = points @ Y_TO_Z.T if UsdGeom.GetStageUpAxis(stage) == "Y" else points
    return np.array([points.min(axis=0), points.max(axis=0)])


def save_as(mesh, path):
    if path.suffix in (".xml", ".urdf"):
        wv.Collider.from_mesh(mesh).save(path)
    elif path.suffix == ".vxz":
        margin = 0.11 * np.ptp(mesh.bounds, axis=0).max()
        wv.FlexibleDualGrid.from_mesh(mesh, 32, bounds=mesh.bounds + [[-margin], [margin]]).save(path)
    else:
        mesh.save(path)


@pytest.mark.parametrize(("source", "seed"), list(itertools.product(SOURCES, range(3))))
def test_a_box_keeps_its_size_and_stance_through_every_pair_of_formats(tmp_path, source, seed):
    for library in ("pxr", "ufbx", "collada"):
        pytest.importorskip(library)
    random = np.random.default_rng([seed, SOURCES.index(source)])
    corners = (CORNERS * random.permutation([1, 2, 3]) + random.uniform(0.5, 2, 3)) * 10 ** random.uniform(-2, 1)
    write_by_hand(tmp_path / f"in{source}", corners, random)
    mesh = wv.load_mesh(tmp_path / f"in{source}")
    for target in TARGETS:
        save_as(mesh, tmp_path / f"out{target}")
        slack = (2e-3 if target == ".vxz" else 1e-5) * corners.max()
        assert true_bounds(tmp_path / f"out{target}") == pytest.approx(corners[[0, -1]], abs=slack), target


def extents(path, **options):
    return np.ptp(wv.load_mesh(path, **options).bounds, axis=0)


def test_a_cube_of_ten_millimetres_is_a_gram_of_water(tmp_path):
    (source := tmp_path / "a.3mf").write_bytes(three_mf(f'<object id="1">{cube_3mf()}</object>'))
    assert extents(source) == pytest.approx([10] * 3)
    assert main(["remesh", str(source), str(tmp_path / "a.glb"), "-r", "16", "--sharp"]) == 0
    assert extents(tmp_path / "a.glb") == pytest.approx([0.01] * 3, rel=0.01)
    assert wv.compare(source, tmp_path / "a.glb").largest_distance < 0.1
    assert main(["collider", str(source), str(tmp_path / "a.urdf")]) == 0
    assert float(ElementTree.parse(tmp_path / "a.urdf").find(".//mass").get("value")) == pytest.approx(0.001)


def test_usd_that_states_no_unit_is_in_centimetres(tmp_path):
    pytest.importorskip("pxr")
    (tmp_path / "a.usda").write_text(usda(usd_box("box", 100)))
    mesh = wv.load_mesh(tmp_path / "a.usda")
    assert (mesh.unit, mesh.up, mesh.bounds.max()) == (0.01, "y", 100)
    assert "Subdivision surfaces were read as their control meshes." in mesh.notes  # that is USD's default scheme
    mesh.save(tmp_path / "b.usda")
    assert extents(tmp_path / "b.usda") == pytest.approx([1] * 3)


def test_a_body_is_turned_with_its_centre_and_inertia(tmp_path):
    wv.Collider.from_mesh(wv.Mesh(CORNERS * [100, 300, 200], FACES, unit="cm", up="y"), density=2).save(
        tmp_path / "a.xml"
    )
    inertial = ElementTree.parse(tmp_path / "a.xml").find(".//inertial")
    assert np.array(inertial.get("pos").split(), float) == pytest.approx([0.5, -1, 1.5])
    axes = trimesh.transformations.quaternion_matrix(np.array(inertial.get("quat").split(), float))[:3, :3]
    moments = np.array(inertial.get("diaginertia").split(), float)
    assert axes * moments @ axes.T == pytest.approx(np.diag([13, 10, 5]), abs=1e-5)


def test_a_long_body_of_no_unit_is_ambiguous(tmp_path, capsys):
    wv.Mesh(CORNERS * 40, FACES).save(tmp_path / "a.stl")
    call = ["collider", str(tmp_path / "a.stl"), str(tmp_path / "a.urdf"), "--json"]
    assert main(call) == 1 and "--unit" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1
    with pytest.raises(wv.InputError, match="--unit"):
        wv.Collider.from_mesh(tmp_path / "a.stl").save(tmp_path / "a.xml")
    for unit, mass in (("mm", 0.064), ("0.01", 64), ("m", 64e6)):
        assert main([*call, "--unit", unit]) == 0
        assert json.loads(capsys.readouterr().out)["mass"] == pytest.approx(mass)
    assert main([*call, "--unit", "furlong"]) == 2


def test_what_nobody_said_is_not_converted(tmp_path):
    for name in ("a.glb", "a.3mf"):
        wv.Mesh(CORNERS * [1, 3, 2], FACES).save(tmp_path / name)
        assert extents(tmp_path / name).tolist() == [1, 3, 2]
    wv.Mesh(CORNERS * [1, 3, 2], FACES, unit="in", up="z").save(tmp_path / "a.ply")
    assert extents(tmp_path / "a.ply").tolist() == [1, 3, 2]


def test_the_user_s_word_replaces_the_file_s(tmp_path):
    (tmp_path / "a.3mf").write_bytes(three_mf(f'<object id="1">{cube_3mf()}</object>', unit="meter"))
    mesh = wv.load_mesh(tmp_path / "a.3mf", unit="in", up="y")
    assert (mesh.unit, mesh.up, mesh.bounds.max(), mesh.notes) == (0.0254, "y", 1, ())


def test_collada_with_x_up_keeps_its_coordinates_and_is_saved_upright(tmp_path):
    pytest.importorskip("collada")
    text = dae('<node><scale>3 1 1</scale><instance_geometry url="#cube"/></node>')
    (tmp_path / "a.dae").write_text(text.replace("</asset>", "<up_axis>X_UP</up_axis></asset>"))
    mesh = wv.load_mesh(tmp_path / "a.dae")
    assert mesh.up is None and mesh.bounds.tolist() == [[0, 0, 0], [3, 1, 1]]
    assert wv.load_mesh(tmp_path / "a.dae", up="z").bounds.tolist() == mesh.bounds.tolist()
    assert mesh.converted(up="z").bounds[:, 2].tolist() == [0, 3]
    pytest.importorskip("pxr")
    for name, axis, height in (("a.glb", 1, 3), ("a.3mf", 2, 3000), ("a.usda", 1, 3), ("a.obj", 0, 3)):
        pickle.loads(pickle.dumps(mesh)).save(tmp_path / name)
        assert wv.load_mesh(tmp_path / name).bounds[:, axis].tolist() == [0, height]


def test_a_dual_grid_is_saved_as_if_it_had_been_encoded_upright(tmp_path):
    shape = trimesh.creation.torus(0.3, 0.1).apply_transform(trimesh.transformations.euler_matrix(0.3, 0.7, 0.2))
    mesh = wv.Mesh(shape.vertices + 0.02, shape.faces, up="y")
    for name, each in (("y.vxz", mesh), ("z.vxz", mesh.converted(up="z"))):
        pickle.loads(pickle.dumps(wv.FlexibleDualGrid.from_mesh([each, shape], 24)))[0].save(tmp_path / name)
    turned, upright = wv.load(tmp_path / "y.vxz"), wv.load(tmp_path / "z.vxz")
    np.testing.assert_array_equal(turned.grid.ijk().numpy(), upright.grid.ijk().numpy())
    np.testing.assert_array_equal(turned.crossed.numpy(), upright.crossed.numpy())
    assert np.abs(turned.fractions.numpy() - upright.fractions.numpy()).mean() < 0.002
    assert turned.grid.origin == pytest.approx(upright.grid.origin)


def test_the_matrix_back_to_the_input_undoes_the_turn(tmp_path, capsys):
    wv.Mesh(CORNERS * [1, 3, 2] + 5, FACES).save(tmp_path / "a.glb")
    assert main(["encode", str(tmp_path / "a.glb"), str(tmp_path / "a.vxz"), "-r", "16", "--normalize", "--json"]) == 0
    surface = wv.load(tmp_path / "a.vxz").surface()
    assert np.ptp(surface.bounds, axis=0) == pytest.approx([1 / 3, 2 / 3, 1], abs=0.01)
    back = surface.transformed(json.loads(capsys.readouterr().out)["to_input"])
    assert back.bounds == pytest.approx(np.array([[5, 5, 5], [6, 8, 7]]), abs=0.03)


def test_a_grid_that_could_not_be_saved_is_refused_before_it_is_made(tmp_path, capsys, monkeypatch):
    monkeypatch.delattr("warpvdb._api.dual_grid.encode")
    wv.Mesh(CORNERS, FACES).save(tmp_path / "a.ply")
    assert main(["encode", str(tmp_path / "a.ply"), str(tmp_path / "a.vxz"), "-r", "16384"]) == 1
    assert "the limit is 200,000,000" in capsys.readouterr().err


NAMES = ["bolt", "bolt", 'nut #2 <M&"3"> é', "Materials", "7 up", *(f"washer {k}" for k in range(12))]


@pytest.mark.parametrize("extension", [".glb", ".gltf", ".3mf", ".obj", ".usda", ".usdz"])
def test_parts_keep_their_names_and_their_faces(tmp_path, extension, validate_gltf):
    if extension.startswith(".usd"):
        pytest.importorskip("pxr")
    paints = wv.Material("red", (1, 0, 0, 1)), wv.Material("blue", (0, 0, 1, 1))
    whole = wv.Mesh.concat(
        wv.Mesh(CORNERS + [2 * k, 0, 0], FACES, part_names=[name], materials=[paints[k % 2]])
        for k, name in enumerate(NAMES)
    )
    order = np.arange(whole.num_faces).reshape(-1, 12).T.ravel()  # a part's faces need not lie together
    (vertices, faces), parts = whole.numpy(), whole.face_parts.numpy()[order]
    wv.Mesh(
        vertices, faces[order], part_names=NAMES, face_parts=parts, materials=paints, face_materials=parts % 2
    ).save(path := tmp_path / f"a{extension}")
    back = wv.load_mesh(path)
    (vertices, faces), parts = back.numpy(), back.face_parts.numpy()
    assert back.part_names == tuple(NAMES) and len(back.materials) == 2
    np.testing.assert_array_equal(vertices[faces[:, 0], 0] // 2, parts)
    assert [round(back.materials[k].base_color[2]) for k in back.face_materials.numpy()] == (parts % 2).tolist()
    assert not any("hierarchy" in note for note in back.notes)
    if extension == ".glb":
        assert len(trimesh.load(path).geometry) == 17
        validate_gltf(path)


def test_groups_and_solids_are_parts(tmp_path):
    (tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\ng a\nf 1 2 3\ng b\nf 1 2 3\ng a\nf 1 2 3\ng c\n"
    )
    mesh = wv.load_mesh(tmp_path / "a.obj")
    assert (mesh.part_names, mesh.face_parts.numpy().tolist()) == (("a", "b"), [-1, 0, 1, 0])
    facet = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
    (tmp_path / "a.stl").write_text(f"solid Lid\n{facet}endsolid Lid\nsolid Tub\n{facet * 2}endsolid Tub\n")
    mesh = wv.load_mesh(tmp_path / "a.stl")
    assert (mesh.part_names, mesh.face_parts.numpy().tolist()) == (("Lid", "Tub"), [0, 1, 1])


def test_notes_name_the_structure_and_the_channels_that_are_lost(tmp_path, caplog):
    shiny = wv.Mesh(CORNERS, FACES, materials=[wv.Material(metallic=1, emission=(1, 0, 0))])
    shiny.save(tmp_path / "a.ply")
    assert "without emission, metallic" in caplog.text
    shiny.save(tmp_path / "a.gltf")
    tree = json.loads((tmp_path / "a.gltf").read_text())
    tree["materials"][0] |= {"occlusionTexture": {"index": 0}, "extensions": {"KHR_materials_clearcoat": {}}}
    tree["nodes"].append({"children": [0]})
    tree |= {"scenes": [{"nodes": [1]}], "skins": [{"joints": [1]}], "animations": [{}]}
    (tmp_path / "a.gltf").write_text(json.dumps(tree))
    notes = " ".join(wv.load_mesh(tmp_path / "a.gltf").notes)
    assert all(word in notes for word in ("hierarchy", "rig", "Animations", "clearcoat, occlusion"))
