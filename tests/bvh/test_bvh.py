import pickle

import numpy as np
import pytest
import query_reference as reference
import trimesh

import warpvdb as wv

SIGNS = ("winding", "normal", "ray")
TRIANGLE = ([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])


def arrays(shape):
    return np.array(shape.vertices), np.array(shape.faces)


def box():
    return arrays(trimesh.creation.box((2, 2, 2)))


def bumpy_ball():
    vertices, faces = arrays(trimesh.creation.icosphere(3))
    return vertices * np.random.default_rng(1).uniform(0.7, 1.3, (len(vertices), 1)), faces


def slivered_ball():
    """Closed, with each face split at a point on or very near one of its edges."""
    vertices, faces = arrays(trimesh.creation.icosphere(1))
    a, b, c = vertices[faces].transpose(1, 0, 2)
    width = np.resize([0, 1e-9, 1e-7, 1e-5, 1e-3], (len(faces), 1))
    added = len(vertices) + np.arange(len(faces))
    thirds = [np.column_stack([faces[:, k], faces[:, (k + 1) % 3], added]) for k in range(3)]
    return np.vstack([vertices, (1 - width) * (0.3 * a + 0.7 * b) + width * c]), np.vstack(thirds)


def soup():
    """Triangles of every size, with needles, segments and points among them."""
    random = np.random.default_rng(2)
    corners = (
        random.uniform(-1, 1, (400, 1, 3)) + random.normal(size=(400, 3, 3)) * np.logspace(-7, 0, 400)[:, None, None]
    )
    corners[::5, 2] = corners[::5, :2].mean(axis=1) + 1e-8 * random.normal(size=(80, 3))
    corners[1::9, 1] = corners[1::9, 0]
    corners[2::17] = corners[2::17, :1]
    return corners.reshape(-1, 3), np.arange(1200).reshape(-1, 3)


def queries(vertices, faces, count):
    """Around the mesh; on its vertices, edges and faces; and just off them."""
    random, low, size = np.random.default_rng(3), vertices.min(axis=0), np.ptp(vertices, axis=0).max()
    weights = random.random((count, 3)) * np.resize([[1, 0, 0], [1, 1, 0], [1, 1, 1]], (count, 3))
    on = np.einsum("ij,ijk->ik", weights / weights.sum(1, keepdims=True), vertices[random.choice(faces, count)] - low)
    off = on + size * np.logspace(-6, -2, count)[:, None] * random.normal(size=(count, 3))
    return low + np.vstack([size * random.uniform(-0.3, 1.3, (count, 3)), on, off])


def check_closest(vertices, faces, count=120):
    points, tolerance = queries(vertices, faces, count), 1e-6 * np.linalg.norm(np.ptp(vertices, axis=0))
    distance, point, face, weights = (each.numpy() for each in wv.BVH((vertices, faces)).closest(points))
    np.testing.assert_allclose(distance, reference.distances(vertices, faces, points), rtol=0, atol=tolerance)
    np.testing.assert_allclose(point, np.einsum("ij,ijk->ik", weights, vertices[faces[face]]), rtol=0, atol=tolerance)
    np.testing.assert_allclose(distance, np.linalg.norm(point - points, axis=1), rtol=0, atol=tolerance)
    assert weights.min() >= 0


@pytest.mark.parametrize("make", [box, bumpy_ball, slivered_ball, soup])
@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-6, 0), (1, 1e7), (1e20, 0)])
def test_closest_equals_brute_force(make, scale, shift):
    vertices, faces = make()
    check_closest(vertices * scale + shift, faces)


@pytest.mark.parametrize("count", [1, 2, 4, 5, 16, 17, 129])
def test_few_triangles(count):
    vertices, faces = bumpy_ball()
    check_closest(vertices, faces[:count], 20)
    check_closest(vertices, np.tile(faces[:1], (count, 1)), 5)


@pytest.mark.parametrize("name", ["fandisk", "teapot", "beetle", "woody"])
def test_closest_on_real_meshes(shared, name):
    check_closest(*wv.load_mesh(shared / "meshes" / f"{name}.ply").numpy(), 30)


@pytest.mark.parametrize("make", [box, bumpy_ball, slivered_ball])
def test_no_wrong_sign_on_closed_meshes(make):
    vertices, faces = make()
    lattice = np.stack(np.meshgrid(*[np.arange(-1.5, 2, 0.5)] * 3), -1).reshape(-1, 3)
    points = np.vstack([queries(vertices, faces, 150), lattice, vertices[:100] * [1, 1, 0.5]])
    points = points[reference.distances(vertices, faces, points) > 3e-6]
    turns, bvh = reference.winding_numbers(vertices, faces, points).round(), wv.BVH((vertices, faces))
    assert np.array_equal(bvh.winding_number(points).numpy(), turns)
    assert np.array_equal(bvh.contains(points).numpy(), turns == 1)
    for sign in SIGNS:
        assert np.array_equal(bvh.signed_distance(points, sign).distance.numpy() < 0, turns == 1), sign


@pytest.mark.parametrize("make", [bumpy_ball, slivered_ball, soup])
def test_winding_numbers_of_open_meshes(make):
    vertices, faces = make()
    faces = faces[vertices[faces][:, :, 2].mean(axis=1) < 0.6]
    points = queries(vertices, faces, 200)
    points = points[reference.distances(vertices, faces, points) > 2e-5]
    turns, bvh = reference.winding_numbers(vertices, faces, points), wv.BVH((vertices, faces))
    np.testing.assert_allclose(bvh.winding_number(points).numpy(), turns, atol=0.01)
    clear = np.abs(np.abs(turns) - 0.5) > 0.003
    assert np.array_equal(bvh.contains(points).numpy()[clear], np.abs(turns[clear]) > 0.5)


def test_normal_sign_on_an_open_mesh_weighs_by_angle():
    vertices, faces = bumpy_ball()
    points = np.random.default_rng(4).uniform(-1.5, 1.5, (1500, 3))
    with_flag = np.vstack([vertices, np.eye(3) + 9]), np.vstack([faces, len(vertices) + np.arange(3)])
    behind = wv.BVH(with_flag).signed_distance(points, "normal").distance.numpy() < 0
    assert np.array_equal(behind, wv.BVH((vertices, faces)).contains(points).numpy())
    sheet = wv.BVH(TRIANGLE).signed_distance([[0.2, 0.2, 1], [0.2, 0.2, -2]], "normal")
    assert sheet.distance.numpy().tolist() == [1, -2]


def test_orientation():
    vertices, faces = box()
    points, inverted = [[0, 0, 0], [3, 0, 0]], wv.BVH((vertices, faces[:, ::-1]))
    assert inverted.winding_number(points).numpy().tolist() == [-1, 0]
    assert inverted.signed_distance(points).distance.numpy().tolist() == [-1, 2]
    assert inverted.signed_distance(points, "normal").distance.numpy().tolist() == [1, -2]
    faces[::2] = faces[::2, ::-1]
    assert wv.BVH((vertices, faces[1:])).signed_distance(points, "ray").distance.numpy().tolist() == [-1, 2]


def unwelded(vertices, faces):
    return vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)


def shuffled(faces):
    random = np.random.default_rng(8)
    turned = np.take_along_axis(faces, (np.arange(3) + random.integers(3, size=(len(faces), 1))) % 3, axis=1)
    return random.permutation(turned)


REPEATS = {
    "two-sided": lambda v, f: (v, np.vstack([f, f[:, ::-1]])),
    "back first": lambda v, f: (v, np.vstack([f[:, ::-1], f])),
    "twice": lambda v, f: (v, np.vstack([f, f])),
    "shuffled and unwelded": lambda v, f: unwelded(v, shuffled(np.vstack([f, f[:, ::-1]]))),
    "partly": lambda v, f: (v, shuffled(np.vstack([f, f[::3], f[1::4, ::-1]]))),
    "many": lambda v, f: (v, shuffled(np.vstack([f] * 130 + [f[:, ::-1]] * 3))),
}


def check_sides(bvh, points, turns):
    np.testing.assert_allclose(bvh.winding_number(points).numpy(), turns, atol=0.01)
    assert np.array_equal(bvh.contains(points).numpy(), turns > 0.5)
    for sign in SIGNS:
        assert np.array_equal(bvh.signed_distance(points, sign).distance.numpy() < 0, turns > 0.5), sign


@pytest.mark.parametrize("repeat", REPEATS)
def test_repeated_faces_count_once(repeat):
    vertices, faces = bumpy_ball()
    points = np.random.default_rng(9).uniform(-1.3, 1.3, (300, 3))
    repeated = REPEATS[repeat](vertices, faces)
    bvh = wv.BVH(repeated)
    check_sides(bvh, points, reference.winding_numbers(vertices, faces, points).round())
    found = bvh.signed_distance(points)
    on_faces = np.einsum("ij,ijk->ik", found.barycentric.numpy(), repeated[0][repeated[1][found.face.numpy()]])
    np.testing.assert_allclose(found.point.numpy(), on_faces, atol=1e-6)


@pytest.mark.parametrize("repeat", REPEATS)
def test_repeated_faces_of_an_open_mesh_count_once(repeat):
    vertices, faces = arrays(trimesh.creation.icosphere(2))
    faces = faces[vertices[faces][:, :, 2].mean(axis=1) < 0.8]
    points = np.random.default_rng(9).uniform(-1.3, 1.3, (300, 3))
    once, bvh = wv.BVH((vertices, faces)), wv.BVH(REPEATS[repeat](vertices, faces))
    np.testing.assert_allclose(bvh.winding_number(points).numpy(), once.winding_number(points).numpy(), atol=0.02)
    for sign in ("normal", "ray"):
        got, wanted = (each.signed_distance(points, sign).distance.numpy() for each in (bvh, once))
        np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_first_copies_that_agree_orient_open_patches():
    vertices, faces = bumpy_ball()
    inward_bowl = faces[vertices[faces][:, :, 2].mean(axis=1) < 0.6][:, ::-1]
    once = np.vstack([vertices, vertices / 2 + [0, 0, 2]]), np.vstack([faces, len(vertices) + inward_bowl])
    points = [[0, 0, 0], [0, 0, 1.8], [0, 0, 3]]
    got = wv.BVH(REPEATS["two-sided"](*once)).winding_number(points).numpy()
    np.testing.assert_allclose(got, wv.BVH(once).winding_number(points).numpy(), atol=0.02)
    assert got.round().tolist() == [1, -1, 0]


def touching_boxes(cells):
    """A box in each cell. Neighbours are mirror images, so the triangles between them are the same."""
    vertices, faces = box()
    points = [vertices * (1 - 2 * (np.array(cell) % 2)) + 2 * np.array(cell) for cell in cells]
    triangles = [8 * number + (faces[:, ::-1] if sum(cell) % 2 else faces) for number, cell in enumerate(cells)]
    return np.vstack(points), np.vstack(triangles)


@pytest.mark.parametrize("repeat", [None, *REPEATS])
@pytest.mark.parametrize("cells", [[(0, 0, 0), (1, 0, 0)], list(np.ndindex(3, 3, 3))[:-2]], ids=["two", "block"])
def test_boxes_that_share_faces_are_one_solid(cells, repeat):
    mesh, points = touching_boxes(cells), np.random.default_rng(10).uniform(-1.5, 5.5, (2000, 3))
    inside = (np.abs(points[:, None] - 2 * np.array(cells)).max(axis=2) < 1).any(axis=1)
    check_sides(wv.BVH(REPEATS[repeat](*mesh) if repeat else mesh), points, inside.astype(float))


def test_a_shared_face_cancels_in_an_open_mesh_too():
    vertices, faces = touching_boxes([(0, 0, 0), (1, 0, 0)])
    faces = faces[vertices[faces][:, :, 0].min(axis=1) < 3]
    points = np.array([[0.9, 0.1, 0.2], [1.1, 0.1, 0.2], [-0.5, 0, 0.3], [1.1, 1.5, 0]])
    check_sides(wv.BVH((vertices, faces)), points, reference.winding_numbers(vertices, faces, points))


@pytest.mark.parametrize("repeat", ["two-sided", "back first", "twice", "partly"])
def test_a_void_with_repeated_faces_stays(repeat):
    vertices, faces = box()
    hollow = np.vstack([vertices, vertices / 2]), np.vstack([faces, 8 + faces[:, ::-1]])
    check_sides(wv.BVH(REPEATS[repeat](*hollow)), [[0, 0.1, 0.2], [0.8, 0, 0.1], [2, 0, 0]], np.array([0, 1, 0]))


def test_refit_makes_and_parts_repeats():
    vertices, faces = box()
    apart, points = np.vstack([vertices, vertices + [5, 0, 0]]), [[0, 0.1, 0.2], [5, 0.1, 0.2]]
    bvh = wv.BVH((apart, np.vstack([faces, 8 + faces[:, ::-1]])))
    for moved, turns in ((apart, [1, -1]), (np.vstack([vertices, vertices]), [1, 0]), (apart, [1, -1])):
        bvh.refit(moved)
        assert bvh.winding_number(points).numpy().tolist() == turns


@pytest.mark.parametrize("distance", [1, 1e6])
def test_rays_equal_brute_force(distance):
    (vertices, faces), random = bumpy_ball(), np.random.default_rng(5)
    origins = distance * random.normal(size=(300, 3))
    directions = random.normal(size=(300, 3)) - origins
    hits = wv.BVH((vertices, faces)).raycast(origins, directions)
    wanted = reference.ray_distances(vertices, faces, origins, directions)
    np.testing.assert_allclose(hits.distance.numpy(), wanted, rtol=2e-7, atol=1e-5)
    hit = np.isfinite(wanted)
    assert 50 < hit.sum() < 300 and np.array_equal(hits.face.numpy() >= 0, hit)
    face = hits.face.numpy()[hit]
    mixed = np.einsum("ij,ijk->ik", hits.barycentric.numpy()[hit], vertices[faces[face]])
    np.testing.assert_allclose(hits.point.numpy()[hit], mixed, atol=1e-6)
    normals = trimesh.Trimesh(vertices, faces, process=False).face_normals
    np.testing.assert_allclose(hits.normal.numpy()[hit], normals[face], atol=1e-5)


@pytest.mark.parametrize("make", [box, bumpy_ball, slivered_ball])
def test_rays_do_not_slip_through_edges_or_vertices(make):
    vertices, faces = make()
    shares = np.linspace(0, 1, 9)[:, None, None, None]
    targets = shares * vertices[faces] + (1 - shares) * vertices[np.roll(faces, 1, axis=1)]
    for origin in ([0, 0, 0], [0.013, -0.021, 0.017]):
        face = wv.BVH((vertices, faces)).raycast(origin, targets - origin).face.numpy()
        assert face.shape == targets.shape[:-1] and face.min() >= 0


def test_sorted_queries_come_back_in_order():
    bvh, points = wv.BVH(bumpy_ball()), np.random.default_rng(6).normal(size=(20000, 3))
    for ask in (bvh.signed_distance, lambda some: bvh.raycast(some, some[:, ::-1])):
        assert np.array_equal(ask(points).distance.numpy()[-500:], ask(points[-500:]).distance.numpy())


def test_misses():
    bvh, points = wv.BVH(box()), [[np.nan, 0, 0], [0, np.inf, 0], [3, 0, 0], [0, 0, 0]]
    for sign in SIGNS:
        found = bvh.signed_distance(points, sign)
        assert found.distance.numpy().tolist() == [np.inf, np.inf, 2, -1]
        assert (found.face.numpy() >= 0).tolist() == [False, False, True, True]
    assert bvh.closest(points, max_distance=1).distance.numpy().tolist() == [np.inf, np.inf, np.inf, 1]
    assert bvh.closest([1e30, 0, 0]).distance.numpy() == pytest.approx(1e30)
    assert bvh.raycast(points, [-5, 0, 0]).distance.numpy().tolist() == [np.inf, np.inf, 2, 1]
    assert bvh.raycast(points, [-5, 0, 0], max_distance=1).distance.numpy().tolist() == [np.inf, np.inf, np.inf, 1]
    assert bvh.raycast([0, 0, 0], [[0, 0, 0], [np.nan, 1, 0]]).face.numpy().tolist() == [-1, -1]


@pytest.mark.parametrize("leading", [(1,), (0,), (2, 0), (2, 3), (2, 1, 3)])
def test_leading_dimensions_are_kept(leading):
    bvh, points = wv.BVH(TRIANGLE), np.ones((*leading, 3), np.float32)
    assert [each.shape for each in bvh.signed_distance(points)] == [leading, points.shape] * 2
    assert bvh.contains(points).shape == bvh.raycast(points, points).face.shape == leading


def test_refit_state_and_pickle(tmp_path):
    vertices, faces = bumpy_ball()
    bvh, points = wv.BVH((vertices, faces)), queries(vertices, faces, 30)
    bvh.signed_distance(points)
    moved = np.random.default_rng(7).permutation(vertices) * 3 + 1
    bvh.refit(moved)
    np.savez(tmp_path / "state.npz", **bvh.state())
    with np.load(tmp_path / "state.npz") as state:
        copies = bvh, wv.BVH.from_state(state), pickle.loads(pickle.dumps(bvh))
    for copy in copies:
        np.testing.assert_allclose(
            copy.closest(points).distance.numpy(), reference.distances(moved, faces, points), atol=1e-5
        )


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda bvh: bvh.closest(np.zeros((4, 2))), r"\(4, 2\)"),
        (lambda bvh: bvh.closest([0, 0, 0], -1), "max_distance"),
        (lambda bvh: bvh.signed_distance([0, 0, 0], "flood"), "'flood'"),
        (lambda bvh: bvh.raycast(np.zeros((4, 3)), np.ones((5, 3))), "same shape"),
        (lambda bvh: bvh.refit(np.zeros((4, 3))), r"\(3, 3\)"),
        (lambda bvh: wv.BVH.from_state({}), "BVH.state"),
        (lambda bvh: wv.BVH(([], [])), "no faces"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(wv.InputError, match=message):
        call(wv.BVH(TRIANGLE))
