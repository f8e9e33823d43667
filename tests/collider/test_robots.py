import json
from xml.etree import ElementTree

import dirt
import numpy as np
import pytest
import trimesh
from command_line import save
from convex import MUG

import warpvdb as wv
from warpvdb._cli import main

ROBOT = """<?xml version="1.0"?>
<!-- a licence -->
<robot name="arm" xmlns:drake="http://drake.mit.edu">
  <link name="base">
    <inertial><mass value="1.50"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="../meshes/mug.stl"/></geometry></visual>
    <collision name="cup">
      <origin xyz="0 0 1" rpy="0.1 0.2 0.3"/>
      <geometry><mesh filename="package://arm/meshes/mug.stl"/></geometry>
      <drake:proximity_properties/>
    </collision>
    <collision><geometry><sphere radius="0.10"/></geometry></collision>
  </link>
  <!-- the only joint that turns -->
  <joint name="turn" type="continuous"><parent link="base"/><child link="twin"/></joint>
  <link name="twin"><collision><geometry><mesh filename="../meshes/mug.stl"/></geometry></collision></link>
  <link name="seen">
    <visual>
      <origin xyz="1 2 3" rpy="0.4 0.5 0.6"/>
      <geometry><mesh filename="package://arm/meshes/box.stl" scale="0.001 -0.002 0.003"/></geometry>
      <material name="red"/>
    </visual>
    <visual><geometry><sphere radius="0.2"/></geometry></visual>
  </link>
  <link name="tool"/>
</robot>
"""


@pytest.fixture
def robot(tmp_path):
    package = tmp_path / "arm-main"
    save(package / "meshes" / "mug.stl", MUG)
    save(package / "meshes" / "box.stl", dirt.box((100, 100, 100), (50, 50, 50)))
    (package / "package.xml").write_text("<package><name>arm</name></package>")
    (package / "urdf").mkdir()
    (package / "urdf" / "arm.urdf").write_text(ROBOT)
    return package / "urdf" / "arm.urdf"


def floats(element, name):
    return np.array(element.get(name).split(), float)


def pose(origin):
    return trimesh.transformations.compose_matrix(angles=floats(origin, "rpy"), translate=floats(origin, "xyz"))


@pytest.mark.parametrize("flags", [[], ["--timeout", "300"]])
def test_meshes_become_parts_and_all_else_stays(robot, tmp_path, capsys, flags):
    target = tmp_path / "out.urdf"
    assert main(["collider", str(robot), str(target), "--max-parts", "4", "--json", *flags]) == 0
    facts, text = json.loads(capsys.readouterr().out), target.read_text()
    assert {name: link["parts"] for name, link in facts["links"].items()} == {"base": 4, "twin": 4, "seen": 1}
    kept = [
        line for line in ROBOT.splitlines() if any(word in line for word in ("<!--", "inertial", "joint", "sphere"))
    ]
    assert all(line in text for line in kept) and text.count("<drake:proximity_properties/>") == 4

    base, twin, seen, tool = ElementTree.parse(target).findall("link")
    assert (tmp_path / base.find("visual//mesh").get("filename")).samefile(robot.parents[1] / "meshes" / "mug.stl")
    files = [[mesh.get("filename") for mesh in link.findall("collision//mesh")] for link in (base, twin)]
    assert files[0] == files[1] and len(list(tmp_path.glob("*.obj"))) == 4 and not len(tool)
    assert [each.get("rpy") for each in base.findall("collision/origin")] == ["0.1 0.2 0.3"] * 4
    assert len({each.get("name") for each in base.findall("collision")}) == 5

    box, ball = seen.findall("collision")
    assert (
        len(seen.findall("visual")) == 2 and ball.find("geometry/sphere") is not None and box.find("material") is None
    )
    made = trimesh.creation.box(floats(box.find("geometry/box"), "size"), pose(box.find("origin")))
    meant = trimesh.creation.box(bounds=[[0, -0.2, 0], [0.1, 0, 0.3]]).apply_transform(pose(seen.find("visual/origin")))
    assert np.sort(made.vertices, axis=0) == pytest.approx(np.sort(meant.vertices, axis=0), abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("package://arm/meshes/box", "package://other/meshes/box", "in the link 'seen', the mesh .* is missing"),
        ('xyz="1 2 3"', 'xyz="1 2"', "xyz must be three numbers"),
        ("0.001 -0.002", "0 1", "scale of zero"),
        ("</robot>", "", "not XML"),
        ('<link name="tool"/>', '<xacro:hand xmlns:xacro="x"/>', "run xacro"),
    ],
)
def test_a_bad_robot_is_refused_with_the_cause(robot, tmp_path, monkeypatch, old, new, cause):
    monkeypatch.setenv("WARPVDB_TRACEBACK", "1")
    robot.write_text(ROBOT.replace(old, new))
    with pytest.raises(wv.InputError, match=cause):
        main(["collider", str(robot), str(tmp_path / "out.urdf")])
    assert [each.name for each in tmp_path.iterdir()] == ["arm-main"]


def test_wrong_calls(robot, tmp_path):
    for rest in ([tmp_path / "a.xml"], [tmp_path / "a.urdf", "--mass", "1"], [robot]):
        assert main(["collider", str(robot), *map(str, rest)]) == 2
    assert robot.read_text() == ROBOT


def test_mujoco_steps_a_whole_arm(shared, tmp_path):
    mujoco, source = pytest.importorskip("mujoco"), shared / "robot" / "iiwa.urdf"
    assert main(["collider", str(source), str(tmp_path / "arm.urdf")]) == 0
    before, after = (mujoco.MjModel.from_xml_path(str(path)) for path in (source, tmp_path / "arm.urdf"))
    for name in ("body_mass", "body_inertia", "body_ipos", "body_pos", "jnt_axis", "jnt_range"):
        assert getattr(after, name)[1:] == pytest.approx(getattr(before, name)[1:])
    assert 8 < np.count_nonzero(after.geom_contype) < 8 * 28
    state = mujoco.MjData(after)
    state.qpos[1] = 0.3
    mujoco.mj_step(after, state, 500)
    assert np.isfinite(state.qpos).all() and state.qpos[1] > 0.6 and not any(each.number for each in state.warning)
