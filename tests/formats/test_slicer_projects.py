"""3MF as slicers write it, slips included."""

import numpy as np
import pytest
from model_files import CORNERS, FACES, cube_3mf, three_mf

import warpvdb as wv
from warpvdb._io.meshes.files import read_mesh

CUBE, SHIFTED = cube_3mf(), cube_3mf(corners=CORNERS + 0.5)
ORCA, PRUSA = "Metadata/model_settings.config", "Metadata/Slic3r_PE_model.config"


def volume(mesh):
    return np.linalg.det(mesh.vertices[mesh.faces].astype(float)).sum() / 6


def read(tmp_path, *arguments, **more):
    (tmp_path / "a.3mf").write_bytes(three_mf(*arguments, **more))
    return read_mesh(tmp_path / "a.3mf")


def orca(kind, build='<item objectid="3"/>'):
    components = "".join(f'<component p:path="/3D/Objects/a.model" objectid="{number}"/>' for number in (1, 2))
    settings = f"""<config><object id="3"><metadata key="name" value="Bracket"/>
    <part id="1" subtype="normal_part"/><part id="2" subtype="{kind}"/></object></config>"""
    return {
        "resources": f'<object id="3"><components>{components}</components></object><object id="4">{CUBE}</object>',
        "build": build,
        "other": f'<object id="1" type="model">{CUBE}</object><object id="2" type="model">{SHIFTED}</object>',
        "members": [(ORCA, settings)],
    }


def prusa(kind):
    settings = f"""<config><object id="1"><metadata type="object" key="name" value="Bracket"/>
    <volume firstid="0" lastid="11"/><volume firstid="12" lastid="23">
    <metadata type="volume" key="volume_type" value="{kind}"/></volume></object></config>"""
    both = cube_3mf(np.r_[FACES, FACES + 8], np.r_[CORNERS, CORNERS + 0.5])
    return {"resources": f'<object id="1">{both}</object>', "members": [(PRUSA, settings)]}


@pytest.mark.parametrize(
    "project",
    [
        *map(orca, ("modifier_part", "support_blocker", "support_enforcer")),
        *map(prusa, ("ParameterModifier", "SupportBlocker", "SupportEnforcer")),
    ],
)
def test_what_only_steers_the_slicer_is_left_out(tmp_path, project):
    mesh = read(tmp_path, **project)
    assert volume(mesh) == pytest.approx(1000) and mesh.vertices.max() == 10 and not mesh.negative_parts
    assert mesh.appearance.part_names == ("Bracket",) and "left out" in mesh.notes[1]


@pytest.mark.parametrize("project", [orca("negative_part"), prusa("NegativeVolume")])
def test_a_negative_part_is_subtracted(tmp_path, project):
    mesh = read(tmp_path, **project)
    (negative,) = mesh.negative_parts
    assert volume(mesh) == pytest.approx(1000) and negative.parts == range(1)
    assert negative.shape.vertices.min() == 5 and volume(negative.shape) == pytest.approx(1000)
    loaded = wv.load_mesh(tmp_path / "a.3mf")
    assert loaded.inspect().volume == pytest.approx(875) and loaded.part_names == mesh.appearance.part_names


def test_a_negative_part_belongs_to_its_own_copy_of_its_object(tmp_path):
    build = '<item objectid="3"/><item objectid="4"/><item objectid="3" transform="1 0 0 0 1 0 0 0 1 5 0 0"/>'
    mesh = read(tmp_path, **orca("negative_part", build))
    assert mesh.appearance.part_names == ("", "Bracket", "Bracket")
    assert [(each.parts[0], each.shape.vertices[:, 0].min()) for each in mesh.negative_parts] == [(1, 5), (2, 55)]


def test_a_support_object_is_no_part_of_the_model(tmp_path):
    resources = f'<object id="1">{CUBE}</object><object id="2" type="support">{SHIFTED}</object>'
    mesh = read(tmp_path, resources, '<item objectid="1"/><item objectid="2"/>')
    assert volume(mesh) == pytest.approx(1000) and "1 support was left out." in mesh.notes


def test_an_item_may_name_an_object_of_another_model(tmp_path):
    other = f'<object id="2"><components><component objectid="1"/></components></object><object id="1">{CUBE}</object>'
    assert volume(read(tmp_path, "", '<item objectid="2" p:path="/3d/objects/A.model"/>', other)) == pytest.approx(1000)
    with pytest.raises(wv.InputError, match="reference to '/3D/Objects/b.model'"):
        read(tmp_path, "", '<item objectid="2" p:path="/3D/Objects/b.model"/>', other)


def test_a_large_model_is_read_in_bulk_to_the_same_numbers(tmp_path):
    random = np.random.default_rng(0)
    corners = random.normal(size=(5000, 3)).astype(np.float32)
    faces = (np.arange(3) + random.integers(0, 4997, (9000, 1))).tolist()
    plain = cube_3mf(faces, corners)
    painted = plain.replace(f'v3="{faces[4000][2]}"/>', f'v3="{faces[4000][2]}" paint_color="4"/>')
    for text in (plain, painted, plain.replace('"', "'")):
        mesh = read(tmp_path, f'<object id="1">{text}</object>', unit="millimeter")
        assert np.array_equal(mesh.vertices, corners) and mesh.faces.tolist() == faces


BASES = '<basematerials id="1"><base name="a" displaycolor="#FF0000"/></basematerials>'
GREEN = '<m:colorgroup id="2"><m:color color="#00FF00"/></m:colorgroup>'


def test_layers_of_properties(tmp_path):
    layers = '<m:multiproperties id="3" pids="1 2"><m:multi pindices="0 0"/></m:multiproperties>'
    mesh = read(
        tmp_path, f'{BASES}{GREEN}{layers}<object id="4" pid="3" pindex="0">{CUBE}</object>', '<item objectid="4"/>'
    )
    assert volume(mesh) == pytest.approx(1000) and (mesh.attributes["color"] == [0, 1, 0, 1]).all()


@pytest.mark.parametrize(
    "markup",
    [
        "",
        '<basematerials id="3"/>',
        '<basematerials id="3"><base name="a" displaycolor="red"/></basematerials>',
        '<m:colorgroup id="3"><m:color/></m:colorgroup>',
        '<m:multiproperties id="3" pids="3"><m:multi pindices="0"/></m:multiproperties>',
        '<m:texture2d id="2" path="/gone.png"/>'
        '<m:texture2dgroup id="3" texid="2"><m:tex2coord u="0" v="0"/></m:texture2dgroup>',
    ],
)
def test_broken_materials_do_not_cost_the_shape(tmp_path, markup):
    mesh = read(tmp_path, f'{markup}<object id="1" pid="3" pindex="0">{CUBE}</object>')
    assert volume(mesh) == pytest.approx(1000) and "was left out" in mesh.notes[-1]
