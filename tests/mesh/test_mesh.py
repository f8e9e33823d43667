import pickle

import numpy as np
import pytest
import trimesh
import warp as wp

import warpvdb as wv
from warpvdb._api.mesh import as_mesh, is_mesh_list
from warpvdb._runtime.devices import device_of

BOX = trimesh.creation.box((1, 2, 3))
VERTICES, FACES = np.array(BOX.vertices), np.array(BOX.faces)


@pytest.mark.parametrize("scale, shift, dtype", [(0.1, 0, wp.float32), (1e-6, 0, wp.float32), (0.1, 1e7, wp.float64)])
def test_precision_and_bounds(scale, shift, dtype):
    vertices = np.vstack([VERTICES, [9, 9, 9]]) * scale + shift
    mesh = pickle.loads(pickle.dumps(wv.Mesh(vertices, FACES)))
    assert mesh.vertices.dtype == dtype
    assert np.array_equal(mesh.numpy()[0], vertices.astype(wp.dtype_to_numpy(dtype)))
    assert np.array_equal(mesh.bounds, [mesh.numpy()[0][:8].min(axis=0), mesh.numpy()[0][:8].max(axis=0)])


def test_bad_rows_are_named():
    vertices, faces = np.zeros((70000, 3)), np.zeros((70000, 3), int)
    faces[[60001, 69000], 1] = 70000, -1
    with pytest.raises(wv.InputError, match="face 60001 "):
        wv.Mesh(vertices, faces)
    vertices[[50002, 69999], 2] = np.inf, np.nan
    with pytest.raises(wv.InputError, match="vertex 50002 "):
        wv.Mesh(vertices, faces)


def test_what_stands_for_a_mesh():
    mesh, pair = wv.Mesh(VERTICES, FACES), (VERTICES.tolist(), FACES.tolist())
    mirrored = trimesh.Scene()
    mirrored.add_geometry(BOX, transform=np.diag([-1.0, 1, 1, 1]))
    for value in (mesh, pair, BOX, mirrored, mesh.to_warp(), mesh.to_trimesh()):
        assert as_mesh(value).inspect().volume == pytest.approx(6)
        assert is_mesh_list([value, value]) and not is_mesh_list(value)
    with pytest.raises(wv.InputError, match="not ndarray"):
        as_mesh(VERTICES)


@pytest.mark.parametrize("shift", [0, 1e7])
def test_mass_properties_equal_trimesh(shift):
    shape = trimesh.creation.cone(1, 3, sections=200, transform=trimesh.transformations.euler_matrix(1, 2, 3))
    found = wv.Mesh(shape.vertices + shift, shape.faces).inspect()
    assert found.closed and found.manifold and found.oriented and found.components == 1
    assert (found.volume, found.area) == pytest.approx((shape.volume, shape.area))
    np.testing.assert_allclose(found.center_of_mass - shift, shape.center_mass, atol=1e-6)
    np.testing.assert_allclose(found.inertia, shape.moment_inertia, atol=1e-5)


@pytest.mark.parametrize(
    "vertices, faces, wanted",
    [
        (VERTICES, FACES[1:], dict(closed=False, manifold=True, boundary_edges=3)),
        (VERTICES, [FACES[0, ::-1], *FACES[1:]], dict(closed=True, oriented=False, flipped_edges=3)),
        (VERTICES, [FACES[0], *FACES], dict(manifold=False, duplicate_faces=1, nonmanifold_edges=3)),
        (
            [*VERTICES, [9, 9, 9]],
            [[0, 0, 1], *FACES],
            dict(closed=True, degenerate_faces=1, unused_vertices=1, components=1),
        ),
        (VERTICES[FACES.ravel()], np.arange(36).reshape(-1, 3), dict(closed=True, duplicate_vertices=28, components=1)),
        ([*VERTICES, *VERTICES + [1, 2, 3]], [*FACES, *FACES + 8], dict(manifold=False, nonmanifold_vertices=1)),
        ([], [], dict(closed=False, components=0, area=0)),
    ],
)
def test_faults_are_counted(vertices, faces, wanted):
    found = wv.Mesh(vertices, faces).inspect()
    assert {name: getattr(found, name) for name in wanted} == wanted


def test_split():
    vertices = np.vstack([[[99, 99, 99]], VERTICES, 2 * VERTICES + 10])
    faces = np.stack([FACES + 9, FACES + 1], axis=1).reshape(-1, 3)
    parts = [part.numpy() for part in wv.Mesh(vertices, faces).split()]
    assert [part[0].tolist() for part in parts] == [vertices[1:9].tolist(), vertices[9:].tolist()]
    assert [part[1].tolist() for part in parts] == [FACES.tolist()] * 2


def test_normalized():
    unit, back = wv.Mesh(VERTICES + 1e7 + 0.1, FACES).normalized()
    np.testing.assert_allclose(unit.bounds, BOX.bounds / 3, atol=1e-7)
    np.testing.assert_allclose(trimesh.transform_points(unit.numpy()[0], back), VERTICES + 1e7 + 0.1, rtol=0, atol=1e-6)


def test_samples_are_uniform_and_seeded():
    mesh = wv.Mesh(VERTICES, FACES)
    points, normals, face = (each.numpy() for each in mesh.sample_surface(60000))
    np.testing.assert_allclose(np.bincount(face) / 60000, BOX.area_faces / BOX.area, atol=0.005)
    np.testing.assert_allclose(normals, BOX.face_normals[face], atol=1e-6)
    weights = trimesh.triangles.points_to_barycentric(BOX.triangles[face], points)
    assert weights.min() > -1e-6
    np.testing.assert_allclose((weights > 0.5).mean(axis=0), 0.25, atol=0.01)
    assert np.array_equal(mesh.sample_surface(9).points.numpy(), points[:9])
    assert not np.array_equal(mesh.sample_surface(9, seed=1).points.numpy(), points[:9])
    with pytest.raises(wv.InputError, match="no area"):
        wv.Mesh(VERTICES, [[0, 0, 1]]).sample_surface(1)


def test_subclasses_of_numpy_arrays_name_no_device():
    assert device_of(BOX.vertices) is None
