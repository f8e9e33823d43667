"""What a mesh knows beyond its triangles, and that jobs hand it on."""

import pickle

import numpy as np
import pytest
import trimesh

import warpvdb as wv

BOX = trimesh.creation.box((1, 3, 2))
RED = wv.Material("red", (1, 0, 0, 1))


def dressed(**more):
    random = np.random.default_rng(0)
    return wv.Mesh(
        BOX.vertices,
        BOX.faces,
        attributes={"heat": np.arange(8)},
        uv=random.random((12, 3, 2)),
        normals=np.repeat(BOX.face_normals[:, None], 3, axis=1),
        materials=[RED],
        part_names=["lid", "tub"],
        face_parts=np.arange(12) // 6,
        **more,
    )


def extents(mesh):
    return np.ptp(mesh.bounds, axis=0)


def test_the_constructor_takes_all_that_a_file_gives():
    mesh = pickle.loads(pickle.dumps(dressed(unit="in", up="z")))
    assert (mesh.unit, mesh.up, mesh.part_names) == (0.0254, "z", ("lid", "tub"))
    assert mesh.face_parts.numpy().tolist() == [0] * 6 + [1] * 6
    assert mesh.face_materials.numpy().tolist() == [0] * 12 and mesh.materials[0].name == "red"
    at_vertices = wv.Mesh(BOX.vertices, BOX.faces, uv=BOX.vertices[:, :2])
    np.testing.assert_array_equal(at_vertices.uv.numpy(), BOX.vertices[BOX.faces][..., :2])
    assert (at_vertices.unit, at_vertices.up, at_vertices.part_names, at_vertices.face_parts) == (None, None, (), None)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"unit": "furlong"}, "unit must be"),
        ({"unit": 0}, "unit must be"),
        ({"unit": float("nan")}, "unit must be"),
        ({"up": "x"}, "up must be"),
        ({"uv": np.zeros((5, 2))}, r"uv must have shape \(12, 3, 2\)"),
        ({"materials": ["red"]}, "list of Material"),
        ({"materials": [RED, RED]}, "face_materials must say"),
        ({"materials": [RED], "face_materials": [1] * 12}, r"face_materials\[0\] is 1"),
        ({"part_names": "lid"}, "list of str"),
    ],
)
def test_the_constructor_names_what_is_wrong(wrong, message):
    with pytest.raises(wv.InputError, match=message):
        wv.Mesh(BOX.vertices, BOX.faces, **wrong)


def test_converting_keeps_the_object():
    mesh = dressed(unit="m", up="y")
    turned = mesh.converted(unit="mm", up="z")
    assert (turned.unit, turned.up, turned.part_names) == (0.001, "z", mesh.part_names)
    x, y, z = BOX.vertices.T
    np.testing.assert_allclose(turned.numpy()[0], 1000 * np.c_[x, -z, y])
    np.testing.assert_allclose(turned.normals.numpy()[:, 0], turned.to_trimesh().face_normals, atol=1e-6)
    np.testing.assert_array_equal(turned.uv.numpy(), mesh.uv.numpy())
    np.testing.assert_allclose(turned.converted(unit=1, up="y").numpy()[0], BOX.vertices)
    with pytest.raises(wv.InputError, match="unit is unknown"):
        dressed(up="y").converted(unit="mm")


def test_a_mirrored_mesh_faces_outward():
    mesh = dressed(unit="cm")
    mirrored = mesh.transformed(np.diag([-2, 1, 1, 1]))
    assert mirrored.inspect().volume == pytest.approx(12) and mirrored.unit == 0.01
    np.testing.assert_allclose(mirrored.normals.numpy()[:, 0], mirrored.to_trimesh().face_normals, atol=1e-6)
    np.testing.assert_array_equal(mirrored.uv.numpy(), mesh.uv.numpy()[:, [0, 2, 1]])
    assert mirrored.attributes["heat"].numpy().ravel().tolist() == list(range(8))
    with pytest.raises(wv.InputError, match="last row"):
        mesh.transformed(np.ones((4, 4)))


def test_concat_converts_to_the_first_unit_and_axis():
    whole = wv.Mesh.concat([(BOX.vertices, BOX.faces), dressed(unit="mm", up="z"), dressed(unit="m", up="y")])
    assert (whole.unit, whole.up, whole.part_names) == (0.001, "z", ("lid", "tub", "lid", "tub"))
    assert extents(whole) == pytest.approx([1000, 2000, 3000])
    assert whole.face_parts.numpy()[::6].tolist() == [-1, -1, 0, 1, 2, 3]
    assert whole.materials == (RED,) and whole.face_materials.numpy()[::12].tolist() == [-1, 0, 0]


JOBS = {
    "remesh": lambda mesh: wv.remesh(mesh, 8),
    "list": lambda mesh: wv.remesh([BOX, mesh], 8)[1],
    "colours": lambda mesh: wv.remesh(mesh, 8, keep_colors=True),
    "result's field": lambda mesh: wv.Pipeline(8)([BOX, mesh])[1].sdf.surface(),
    "field": lambda mesh: pickle.loads(pickle.dumps(wv.mesh_to_sdf(mesh, 8))).offset(0.1).surface(),
    "simplify": lambda mesh: mesh.simplify(tolerance=0.01),
    "split": lambda mesh: mesh.split()[0],
    "convex parts": lambda mesh: wv.convex_parts(mesh)[0],
}


@pytest.mark.parametrize("job", JOBS)
def test_jobs_hand_on_the_unit_and_the_axis(job):
    made = JOBS[job](dressed(unit="mm", up="z"))
    assert (made.unit, made.up) == (0.001, "z")


def test_a_normalized_mesh_has_no_unit():
    scaled, _ = dressed(unit="mm", up="z").normalized()
    assert (scaled.unit, scaled.up) == (None, "z")


def test_a_body_of_known_unit_has_its_mass_in_kilograms():
    body = wv.Collider.from_mesh(wv.Mesh(10 * BOX.vertices + [100, 0, 0], BOX.faces, unit="mm"))
    assert body.mass == pytest.approx(0.006) and body.center_of_mass == pytest.approx([0.1, 0, 0])
    assert body.inertia[0, 0] == pytest.approx(0.006 * (0.03**2 + 0.02**2) / 12)
