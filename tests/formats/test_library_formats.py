"""FBX, USD, COLLADA and 3MF: what is read, what is refused, and what the formats' own libraries make of our files."""

import sys
from pathlib import Path

import numpy as np
import pytest
from model_files import CORNERS, FACES, QUADS, cube_3mf, dae, fbx, listed, png, three_mf, usda

import warpvdb as wv
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData
from warpvdb._io.meshes.files import read_mesh, write_mesh
from warpvdb._io.meshes.materials import Material, Texture
from warpvdb._io.meshes.side_paths import watch_side_files

INPUTS = Path(__file__).parents[3] / "shared" / "inputs"
LIBRARIES = {".fbx": "ufbx", ".dae": "collada", ".3mf": "lib3mf", ".usd": "pxr"}


def needs(name):
    return pytest.importorskip(LIBRARIES[Path(name).suffix.lower()[:4]])


def load(path, content, **options):
    if path.suffix != ".3mf":
        needs(path)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_mesh(path, **options)


def volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.faces].astype(float)).sum() / 6


def area(mesh):
    a, b, c = mesh.vertices[mesh.faces].astype(float).transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def noted(mesh, words):
    return any(words in note for note in mesh.notes)


@pytest.mark.parametrize(
    ("name", "measure", "expected", "textured"),
    [
        ("chair_A.fbx", area, 4.225, True),
        ("Duck.dae", area, 7.02, True),
        ("featuretype.3MF", lambda mesh: np.ptp(mesh.vertices, axis=0), [127, 63.5, 34.925], False),
        ("instances.usda", volume, 18, False),
    ],
)
def test_files_of_other_programs(name, measure, expected, textured):
    needs(name)
    if not (INPUTS / name).exists():
        pytest.skip("the shared files are not here")
    mesh = read_mesh(INPUTS / name)
    assert measure(mesh) == pytest.approx(expected, rel=1e-3)
    assert any(each.base_color_texture for each in mesh.appearance.materials) == textured
    assert noted(mesh, "metres")


# FBX


def test_fbx_instances_units_visibility_and_looks(tmp_path):
    (tmp_path / "green.png").write_bytes(png("lime"))
    with watch_side_files() as looked_for:
        mesh = load(tmp_path / "a.fbx", fbx())
    assert volume(mesh) == pytest.approx(3)
    assert noted(mesh, "1 hidden part") and noted(mesh, "converted to metres")
    assert mesh.appearance.face_colors[:3].tolist() == [[1, 0, 0, 1], [1, 0, 0, 1], [0, 0, 1, 1]]
    assert mesh.appearance.materials[0].base_color_texture.pixels()[0, 0].tolist() == [0, 255, 0, 255]
    assert looked_for["green.png"]


# COLLADA


def test_dae_instances_keep_their_places_and_materials(tmp_path):
    (tmp_path / "a b.png").write_bytes(png("red"))
    library = """<library_images><image id="i"><init_from>a%20b.png</init_from></image></library_images>
    <library_effects><effect id="e"><profile_COMMON><technique><lambert><diffuse><texture texture="i"/></diffuse>
    </lambert></technique></profile_COMMON></effect></library_effects>
    <library_materials><material id="red"><instance_effect url="#e"/></material></library_materials>"""
    nodes = """<node><node id="n"><instance_geometry url="#cube"><instance_material symbol="m" target="#red"/>
    </instance_geometry></node></node>
    <node><translate>1e8 0 0</translate><rotate>0 0 1 90</rotate><scale>-2 1 1</scale>
    <instance_node url="#n"/></node>"""
    mesh = load(tmp_path / "a.dae", dae(nodes, library))
    assert volume(mesh) == pytest.approx(3, abs=1e-4)
    assert mesh.vertices[mesh.vertices[:, 0] > 9].min(axis=0) == pytest.approx([5e7 - 1, -2, 0], abs=1e-6)
    assert mesh.appearance.materials[0].base_color_texture.name == "a b.png"
    assert mesh.appearance.part_names == ("n", "n")
    with pytest.raises(wv.InputError, match="other.dae#n"):
        load(tmp_path / "a.dae", dae(nodes + '<node><instance_node url="other.dae#n"/></node>', library))


def test_dae_joints_place_a_skin(tmp_path):
    def source(name, array, param, stride=1):
        accessor = (
            f'<technique_common><accessor stride="{stride}"><param name="{param}"/></accessor></technique_common>'
        )
        return f'<source id="{name}">{array}{accessor}</source>'

    joint = '<input semantic="JOINT" source="#j" offset="0"/>'
    library = f"""<library_controllers><controller id="c"><skin source="#cube">
    {source("j", "<Name_array>bone</Name_array>", "JOINT")}{source("w", "<float_array>1</float_array>", "WEIGHT")}
    {source("b", f"<float_array>{listed(np.eye(4))}</float_array>", "TRANSFORM", 16)}
    <joints>{joint}<input semantic="INV_BIND_MATRIX" source="#b"/></joints><vertex_weights>{joint}
    <input semantic="WEIGHT" source="#w" offset="1"/><vcount>{"1 " * 8}</vcount><v>{"0 " * 16}</v></vertex_weights>
    </skin></controller></library_controllers>"""
    nodes = """<node sid="bone"><scale>2 2 2</scale></node>
    <node><scale>9 9 9</scale><instance_controller url="#c"/></node>"""
    assert volume(load(tmp_path / "a.dae", dae(nodes, library))) == pytest.approx(8)


# 3MF


def test_3mf_as_bambu_studio_lays_it_out(tmp_path):
    other = f'<object id="1" type="model">{cube_3mf()}</object><object id="2" type="other">{cube_3mf()}</object>'
    components = "".join(
        f'<component p:path="/3D/Objects/a.model" objectid="{number}" transform="{scale} 0 0 0 1 0 0 0 1 0 0 0"/>'
        for number, scale in [(1, 1), (1, -2), (2, 1)]
    )
    resources = f'<object id="3" type="model"><components>{components}</components></object>'
    build = '<item objectid="3" transform="0 1 0 -1 0 0 0 0 1 0 0 5" printable="1"/>'
    mesh = load(tmp_path / "a.3mf", three_mf(resources, build, other))
    assert volume(mesh) == pytest.approx(3000)
    assert mesh.vertices.min(axis=0) == pytest.approx([-10, -20, 50])
    assert noted(mesh, "millimetres") and noted(mesh, "modifier")


def test_3mf_leaves_out_prusa_slicers_modifiers(tmp_path):
    config = """<config><object id="1"><volume firstid="0" lastid="11"/><volume firstid="12" lastid="23">
    <metadata key="volume_type" value="ParameterModifier"/></volume></object></config>"""
    resources = f'<object id="1">{cube_3mf(np.r_[FACES, FACES])}</object>'
    mesh = load(tmp_path / "a.3mf", three_mf(resources, members=[("Metadata/Slic3r_PE_model.config", config)]))
    assert len(mesh.faces) == 12 and noted(mesh, "modifier")


def test_3mf_empty_object_does_not_cost_the_file(tmp_path):
    resources = f'<object id="1">{cube_3mf()}</object><object id="2" type="model">\n</object>'
    mesh = load(tmp_path / "a.3mf", three_mf(resources, '<item objectid="1"/><item objectid="2"/>'))
    assert volume(mesh) == pytest.approx(1000)


def test_3mf_face_that_repeats_a_vertex_does_not_cost_the_file(tmp_path):
    mesh = load(
        tmp_path / "a.3mf",
        three_mf(f'<object id="1" name="&#233;">{cube_3mf(np.r_[[[0, 0, 1], [2, 1, 1]], FACES])}</object>'),
    )
    assert volume(mesh) == pytest.approx(1000)


# USD


BOX = 'def Cube "Box" {\n double size = 1\n }'


def test_usd_point_instancer_purpose_and_units(tmp_path):
    body = f"""def PointInstancer "Many" {{
        rel prototypes = [</Many/Kinds/Box>]
        int[] protoIndices = [0, 0, 0]
        point3f[] positions.timeSamples = {{ 3: [(0, 0, 0), (4, 0, 0), (8, 0, 0)] }}
        float3[] scales.timeSamples = {{ 3: [(1, 1, 1), (5, 5, 5), (-2, 1, 1)] }}
        int64[] invisibleIds = [1]
        over "Kinds" {{\n{BOX}\n}}
    }}
    def Xform "Stand" {{\n uniform token purpose = "proxy"\n{BOX}\n}}
    def Points "Dust" {{\n}}"""
    mesh = load(tmp_path / "a.usda", usda(body, "metersPerUnit = 2"))
    assert volume(mesh) == pytest.approx(24)
    assert mesh.vertices[:, 0].max() == pytest.approx(18)
    assert noted(mesh, "1 invisible instance") and noted(mesh, "1 proxy prim") and noted(mesh, "1 Points prim")


def test_usd_shapes_fill_the_extents_that_usd_gives(tmp_path):
    needs("a.usd")
    from pxr import Usd, UsdGeom

    from warpvdb._io.meshes.usd.shapes import shape

    volumes = {"Cube": 8, "Sphere": 4 / 3 * np.pi, "Cylinder": 2 * np.pi, "Cone": 2 / 3 * np.pi, "Plane": 0}
    stage, now = Usd.Stage.CreateInMemory(), Usd.TimeCode.Default()
    for kind, expected in (volumes | {"Capsule": np.pi * 5 / 12}).items():
        for axis in "XYZ":
            prim = stage.DefinePrim(f"/{kind}{axis}", kind)
            for name, value in (("axis", axis), ("width", 5.0)):
                if prim.HasAttribute(name):
                    prim.GetAttribute(name).Set(value)
            made, extent = shape(prim, now), UsdGeom.Boundable.ComputeExtentFromPlugins(UsdGeom.Boundable(prim), now)
            assert volume(made) == pytest.approx(expected, rel=2e-3)
            np.testing.assert_allclose([made.vertices.min(axis=0), made.vertices.max(axis=0)], extent, atol=1e-6)


def test_usd_reads_layers_wherever_they_lie(tmp_path):
    (tmp_path / "in" / "parts").mkdir(parents=True)
    (tmp_path / "out.usda").write_text(usda(BOX, 'defaultPrim = "Box"'))
    (tmp_path / "in/parts/p.usda").write_text(usda('def "P" (payload = @../../out.usda@) {\n}', 'defaultPrim = "P"'))
    body = f"""def Cube "Own" {{\n double size = 1\n}}
    def "A" (references = @parts/p.usda@) {{\n}}
    def "B" (variants = {{ string v = "x" }}\n variantSets = "v") {{
        variantSet "v" = {{\n "x" (prepend references = @{tmp_path}/out.usda@) {{\n}}\n}}\n}}"""
    text = usda(body, "subLayers = [@../out.usda@]")
    assert volume(load(tmp_path / "in/a.usda", text)) == pytest.approx(4)


def test_usd_instances_hand_down_their_own_materials(tmp_path):
    def material(name, color):
        return f"""def Material "{name}" {{\n token outputs:surface.connect = </{name}/s.outputs:surface>
        def Shader "s" {{\n uniform token info:id = "UsdPreviewSurface"\n color3f inputs:diffuseColor = {color}
        token outputs:surface\n}}\n}}
        def "Of{name}" (instanceable = true\n references = </Part>\n apiSchemas = ["MaterialBindingAPI"]) {{
        rel material:binding = </{name}>\n}}\n"""

    body = f'class "Part" {{\n{BOX}\n}}\n' + material("Red", (1, 0, 0)) + material("Blue", (0, 0, 1))
    look = load(tmp_path / "a.usda", usda(body)).appearance
    assert [look.materials[k].base_color for k in look.face_materials[[0, 12]]] == [(1, 0, 0, 1), (0, 0, 1, 1)]


def test_usd_skeleton_places_its_mesh(tmp_path):
    def matrix(scale):
        return str(tuple(map(tuple, np.diag([scale, scale, scale, 1]).tolist())))

    body = f"""def SkelRoot "Root" {{
    def Skeleton "Bones" {{\n uniform token[] joints = ["a"]\n uniform matrix4d[] bindTransforms = [{matrix(1)}]
        uniform matrix4d[] restTransforms = [{matrix(2)}]\n}}
    def Mesh "Skin" (apiSchemas = ["SkelBindingAPI"]) {{\n rel skel:skeleton = </Root/Bones>
        int[] primvars:skel:jointIndices = [0]\n float[] primvars:skel:jointWeights = [1]
        int[] faceVertexCounts = {[4] * 6}\n int[] faceVertexIndices = {QUADS.ravel().tolist()}
        point3f[] points = {list(map(tuple, CORNERS.tolist()))}\n}}\n}}"""
    assert volume(load(tmp_path / "a.usda", usda(body))) == pytest.approx(8)


# Writing

NAME = 'a "name" <b>&@x@ é\n'


def dressed():
    uv = CornerValues(np.random.default_rng(0).random((8, 2), np.float32), FACES)
    image = Texture(png("blue"), wrap=("clamp", "mirror"), transform=((0.0, -2.0, 0.5), (3.0, 0.0, 0.0)))
    materials = (
        Material("tiles", base_color_texture=image, normal_texture=Texture(png("#ff80ff")), normal_scale=0.5),
        Material(NAME, (1.0, 0.0, 0.0, 0.2), alpha_mode="blend", roughness=0.25),
    )
    look = Appearance((uv,), CornerValues(CORNERS - 0.5, FACES), materials, np.arange(12) % 3 - 1)
    return MeshData(CORNERS * np.float32(1e-4 / 3), FACES, [], {}, look)


def painted():
    return MeshData(CORNERS, FACES, [], {"color": np.c_[0.2 + 0.6 * CORNERS, np.ones(8)].astype(np.float32)})


def faults(path):
    library = needs(path)
    if path.suffix == ".3mf":
        model = library.get_wrapper().CreateModel()
        reader = model.QueryReader("3mf")
        reader.SetStrictModeActive(True)
        reader.ReadFromFile(str(path))
        meshes = model.GetMeshObjects()
        assert meshes.MoveNext() and meshes.GetCurrentMeshObject().IsManifoldAndOriented()
        return [reader.GetWarning(k) for k in range(reader.GetWarningCount())]
    from pxr import Usd, UsdValidation

    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert validators
    return [
        each.GetMessage() for each in UsdValidation.ValidationContext(validators).Validate(Usd.Stage.Open(str(path)))
    ]


@pytest.mark.parametrize("extension", [".3mf", ".usda", ".usd", ".usdz"])
def test_materials_are_written_and_accepted(tmp_path, extension):
    needs(path := tmp_path / f"a{extension}")
    write_mesh(path, mesh := dressed())
    assert faults(path) == []
    first = path.read_bytes()
    write_mesh(path, mesh)
    assert path.read_bytes() == first

    back = read_mesh(path)
    np.testing.assert_array_equal(back.vertices[back.faces], mesh.vertices[FACES])
    tiles, red = (back.appearance.materials[k] for k in back.appearance.face_materials[1:3])
    assert red.name.strip() == NAME.strip() and red.base_color == pytest.approx((1, 0, 0, 0.2))
    assert tiles.base_color_texture.source == png("blue") and tiles.base_color_texture.wrap == ("clamp", "mirror")

    def places(mesh, texture):
        matrix = np.array(texture.transform)
        return mesh.appearance.uv_sets[0].at_corners()[1::3] @ matrix[:, :2].T + matrix[:, 2]

    expected = places(mesh, mesh.appearance.materials[0].base_color_texture)
    np.testing.assert_allclose(places(back, tiles.base_color_texture), expected, atol=1e-5)
    if extension != ".3mf":
        assert (tiles.normal_texture.pixels()[0, 0, 0], red.roughness) == (191, 0.25)
        np.testing.assert_allclose(back.appearance.normals.at_corners() * 0.75**0.5, CORNERS[FACES] - 0.5, atol=1e-6)


@pytest.mark.parametrize("extension", [".3mf", ".usdc"])
def test_vertex_colours_are_written_and_accepted(tmp_path, extension):
    needs(path := tmp_path / f"a{extension}")
    write_mesh(path, painted())
    assert faults(path) == []
    np.testing.assert_allclose(read_mesh(path).attributes["color"], painted().attributes["color"], atol=1e-5)
    with pytest.raises(wv.InputError, match="float32"):
        write_mesh(path, MeshData(CORNERS.astype(float) + 1e8, FACES))


# Refusals


def bomb(kind, levels=12):
    steps = range(1, levels + 1)
    if kind == "dae":
        nodes = "".join(f'<node id="n{k}">' + f'<instance_node url="#n{k - 1}"/>' * 10 + "</node>" for k in steps)
        library = f'<library_nodes><node id="n0"><instance_geometry url="#cube"/></node>{nodes}</library_nodes>'
        return "a.dae", dae(f'<node><instance_node url="#n{levels}"/></node>', library)
    if kind == "3mf":
        objects = "".join(
            f'<object id="{k + 1}"><components>' + f'<component objectid="{k}"/>' * 10 + "</components></object>"
            for k in steps
        )
        return "a.3mf", three_mf(f'<object id="1">{cube_3mf()}</object>{objects}', f'<item objectid="{levels + 1}"/>')
    if kind in ("a.3mf", "a.usdz"):
        return kind, three_mf("", members=[("a.usda", bytes(2**28))])
    body = f'class "n0" {{\n{BOX}\n}}\n'
    for k in steps:
        body += f'class "n{k}" {{\n' + "".join(f'def "c{c}" ({kind} = </n{k - 1}>) {{\n}}\n' for c in range(10)) + "}\n"
    return "a.usda", usda(body + f'def "top" (references = </n{levels}>) {{\n}}')


@pytest.mark.parametrize(
    "kind", ["dae", "3mf", "references", "inherits", "instanceable = true\n references", "a.3mf", "a.usdz"]
)
def test_small_files_that_expand_without_end_are_refused(tmp_path, kind):
    name, content = bomb(kind)
    with pytest.raises(wv.LimitError, match="limit"):
        load(tmp_path / name, content)


def test_a_node_that_holds_itself_is_refused(tmp_path):
    with pytest.raises(wv.InputError, match="copy of itself"):
        load(tmp_path / "a.dae", dae('<node id="n"><instance_node url="#n"/></node>'))


@pytest.mark.parametrize("extension", [".fbx", ".dae", ".3mf", ".usda", ".usdc", ".usdz"])
def test_files_cut_short_are_refused_quietly(tmp_path, capfd, extension):
    needs(path := tmp_path / f"a{extension}")
    if text := {".fbx": fbx(), ".dae": dae("")}.get(extension):
        path.write_text(text)
    else:
        write_mesh(path, dressed())
    whole = path.read_bytes()
    with pytest.raises(wv.InputError) as refusal:
        load(path, whole[: len(whole) // 2])
    assert "\n" not in str(refusal.value) and "warpvdb-" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


def test_a_reader_that_crashes_is_an_input_error(tmp_path, monkeypatch):
    from warpvdb._io.meshes.native import read_apart
    from warpvdb._io.meshes.side_files import SideFiles

    (tmp_path / "crashing.py").write_text("import os\n\ndef read(content, side):\n    os.abort()\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(wv.InputError, match="stopped on it"):
        read_apart("crashing", "json", "none", b"", SideFiles(tmp_path / "a"))


@pytest.mark.parametrize(("extension", "package"), [(".fbx", "ufbx"), (".dae", "pycollada"), (".usd", "usd-core")])
def test_a_missing_library_says_how_to_install_it(tmp_path, monkeypatch, extension, package):
    monkeypatch.setitem(sys.modules, LIBRARIES[extension], None)
    (path := tmp_path / f"a{extension}").write_bytes(three_mf(""))
    with pytest.raises(wv.InputError, match=f"`pip install {package}`"):
        read_mesh(path)
