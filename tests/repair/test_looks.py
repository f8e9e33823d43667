"""UVs, normals, colours, materials and parts stay with their triangles."""

import json

import command_line
import dirt
import numpy as np
import pytest
from surfaces import assert_repaired

import warpvdb as wv

RED, BLUE = wv.Material(name="red", base_color=(1, 0, 0, 1)), wv.Material(name="blue", base_color=(0, 0, 1, 1))


def uv_at(points):
    return points @ np.array([[0.3, 0.1], [-0.2, 0.4], [0.1, 0.2]])


def dressed(shape, name, material):
    """Its UVs and its attribute are linear in space, so that they can be checked anywhere."""
    vertices, faces = shape
    normals = np.cross(*(vertices[faces[:, k]] - vertices[faces[:, 0]] for k in (1, 2)))
    return wv.Mesh(
        vertices,
        faces,
        uv=uv_at(vertices),
        normals=np.repeat(normals[:, None], 3, axis=1),
        attributes={"heat": vertices @ [1.0, 2.0, 3.0]},
        materials=[material],
        part_names=[name],
        unit="mm",
        up="z",
    )


@pytest.fixture
def crossing():
    rod = dirt.rod(0.2, (-1, 0.1, 0), (1, 0, 0.1))
    return wv.Mesh.concat([dressed(dirt.box(), "block", RED), dressed(dirt.inward(rod), "rod", BLUE)])


def test_cut_faces_keep_their_looks(crossing):
    made = wv.repair(crossing)
    assert_repaired(made)
    vertices, faces = made.numpy()
    np.testing.assert_allclose(made.uv.numpy(), uv_at(vertices[faces]), atol=1e-5)
    np.testing.assert_allclose(made.attributes["heat"].numpy()[:, 0], vertices @ [1, 2, 3], atol=1e-4)
    own = np.cross(*(vertices[faces[:, k]] - vertices[faces[:, 0]] for k in (1, 2)))
    np.testing.assert_allclose(made.normals.numpy()[:, 0], own / np.linalg.norm(own, axis=1)[:, None], atol=1e-3)
    on_rod = np.abs(vertices[faces]).max(axis=(1, 2)) > 0.6
    assert made.part_names == ("block", "rod") and [each.name for each in made.materials] == ["red", "blue"]
    np.testing.assert_array_equal(made.face_parts.numpy(), on_rod)
    np.testing.assert_array_equal(made.face_materials.numpy(), on_rod)
    assert (made.unit, made.up) == (0.001, "z")


def test_backs_and_caps_look_like_the_faces_beside_them():
    sheet = dressed(dirt.sheet((2, 0, 0), (1, 0, 0), (0, 1, 0)), "flag", RED)
    holed = dressed(dirt.where(dirt.ball(), lambda x, y, z: z < 0.95), "ball", BLUE)
    made = wv.repair(wv.Mesh.concat([sheet, holed]))
    vertices, faces = made.numpy()
    on_ball = vertices[faces][:, 0, 0] < 1.5
    np.testing.assert_array_equal(made.face_materials.numpy(), on_ball)
    np.testing.assert_allclose(made.uv.numpy()[~on_ball], uv_at(vertices[faces][~on_ball] * (1, 1, 0)), atol=1e-5)
    own = np.cross(*(vertices[faces[:, k]] - vertices[faces[:, 0]] for k in (1, 2)))
    assert ((made.normals.numpy() * own[:, None]).sum(axis=2) > 0.99 * np.linalg.norm(own, axis=1)[:, None]).all()


def test_per_part_leaves_the_parts_overlapping(crossing):
    made = wv.repair(crossing, per_part=True)
    assert made.num_faces == crossing.num_faces and made.part_names == ("block", "rod")
    assert [assert_repaired(each).sum() for each in made.split()] == pytest.approx([1, 0.2456], abs=1e-3)
    np.testing.assert_array_equal(made.face_materials.numpy(), made.face_parts.numpy())
    light = wv.repair(crossing, per_part=True, max_faces=40)
    assert light.num_faces <= 40 and light.part_names == ("block", "rod")


def test_the_command_repairs_files_and_folders(tmp_path, crossing):
    (tmp_path / "in").mkdir()
    crossing.save(tmp_path / "in" / "crossing.glb")
    command_line.save(tmp_path / "in" / "ball.stl")
    call = command_line.start("repair", tmp_path / "in" / "crossing.glb", tmp_path / "one.glb", "--json")
    facts = json.loads(command_line.finish(call)[1])
    assert facts["untouched"] == 1 and any("were cut" in line for line in facts["repairs"])
    made = wv.load_mesh(tmp_path / "one.glb")
    assert made.inspect().closed and made.uv is not None and made.part_names == ("block", "rod")

    assert command_line.finish(command_line.start("repair", tmp_path / "in", tmp_path / "out"))[0] == 0
    assert command_line.records(tmp_path / "out")["ball.stl"]["repairs"] == ["It was sound already."]
