"""Fields from functions, from dense arrays and from rows in any order."""

import numpy as np
import pytest
import warp as wp
from surfaces import assert_sound

import warpvdb as wv


def ball(p, radius=0.7, at=0):
    return np.linalg.norm(p - at, axis=1) - radius


def turned(p, seed):
    return p @ np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0].astype(np.float32)


def washer(p):
    return np.maximum(abs(np.hypot(p[:, 0], p[:, 1]) - 0.6) - 0.2, abs(p[:, 2] - 0.011) - 0.009)


FUNCTIONS = {
    "ball": ball,
    "washer": washer,
    "turned washer": lambda p: washer(turned(p, 1)),
    "hollow": lambda p: abs(ball(p)) - 0.012,
    "islands": lambda p: np.min([ball(p, 0.02, at) for at in np.random.default_rng(0).uniform(-0.9, 0.9, (8, 3))], 0),
    "steps with a whisker": lambda p: np.sign(np.minimum(ball(p, 0.3), np.hypot(*(turned(p, 2)[:, :2].T)) - 0.02)),
    "cut off": lambda p: ball(p, 1.2),
    "nothing": lambda p: ball(p, -1),
}


def corners_of(mesh):
    vertices, faces = mesh.numpy()
    return np.unique(vertices[faces].reshape(-1, 9), axis=0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_the_surface_of_dense_sampling(name):
    size = 2 / 131
    points = np.float32(np.indices((132,) * 3).reshape(3, -1).T * size - 1)
    dense = wv.Field.from_dense(FUNCTIONS[name](points).reshape(132, 132, 132), voxel_size=size, origin=-1)
    sparse = wv.Field.from_function(lambda p: FUNCTIONS[name](p.numpy()), (-1, 1), 131)
    assert np.array_equal(corners_of(sparse.surface()), corners_of(dense.surface()))
    assert (sparse.surface().num_faces > 0) == (name != "nothing")


def test_few_points_are_asked_for_once_each_in_chunks_and_within_the_bounds():
    asked = []
    box = np.array([(-1, -1, -0.8), (1, 1, 0.83)])

    def occupancy(points):
        asked.append(points.numpy().copy())
        return wp.array(1 / (1 + np.exp(40 * ball(asked[-1])))[:, None], wp.float32)

    field = wv.Field.from_function(occupancy, box, 256, iso=0.5, inside="above", chunk_size=50_000)
    points = np.concatenate(asked)
    assert max(map(len, asked)) == 50_000 and len(points) < 0.07 * 257**3
    assert (
        len(np.unique(points, axis=0)) > 0.98 * len(points) and ((points >= box[0] - 1e-6) & (points <= box[1])).all()
    )
    assert assert_sound(field.surface()) == pytest.approx([4 / 3 * np.pi * 0.7**3], rel=1e-3)
    assert np.sign(field.sample([[0, 0, 0], [0.9, 0.9, 0]]).numpy()).tolist() == [-1, 1]


def test_a_module_gets_tensors_and_keeps_no_graph(device):
    torch = pytest.importorskip("torch")
    if device.is_cuda and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    plane = torch.nn.Linear(3, 1).to(str(device))
    surface = wv.Field.from_function(plane, (-9, 9), 20).surface()
    assert surface.num_faces and plane(wv.to_torch(surface.vertices)).abs().max() < 1e-2


@pytest.mark.parametrize(
    "function, options, cause",
    [
        (None, {}, "function must take points"),
        (lambda p: p, {}, "must give shape"),
        (lambda p: np.full(len(p), np.nan), {}, "gave NaN"),
        (lambda p: ball(p.numpy()), {"inside": "left"}, "inside"),
    ],
)
def test_a_wrong_function_is_named(function, options, cause):
    with pytest.raises(wv.InputError, match=cause):
        wv.Field.from_function(function, (-1, 1), 8, **options)


@pytest.mark.parametrize("shape", [(3, 20, 9), (10, 2, 11, 3)])
def test_from_dense_is_the_inverse_of_to_dense(shape):
    array = np.random.default_rng(0).random(shape, np.float32)
    field = wv.Field.from_dense(array, voxel_size=0.5, origin=(1, 2, 3), ijk_min=-4)
    assert np.array_equal(field.to_dense().numpy(), array)
    assert field.sample([[-1, 0.5, 2]]).numpy()[0] == pytest.approx(array[0, 1, 2])


@pytest.mark.parametrize("carrier", [np.asarray, lambda rows: wp.array(rows, wp.int64)])
@pytest.mark.parametrize("batched", [False, True])
def test_rows_may_come_in_any_order_and_twice(batched, carrier):
    rows = np.random.default_rng(0).integers([0, -9, -9, -9], [3, 9, 9, 9], (4000, 4)) * [batched, 1, 1, 1]
    field = wv.Field.from_ijk(carrier(rows if batched else rows[:, 1:]), rows * 2.0)
    expected = np.c_[field.grid.batch_ids().numpy(), field.grid.ijk().numpy()] * 2
    assert field.grid.batched == batched and np.array_equal(field.values.numpy(), expected)
    assert len(expected) == len(np.unique(rows, axis=0))


def test_gradients_find_their_rows():
    torch = pytest.importorskip("torch")
    values, dense = torch.ones(2, requires_grad=True), torch.ones((9, 2, 9), requires_grad=True)
    fields = wv.Field.from_ijk([[9, 0, 0], [0, 0, 0]], values), wv.Field.from_dense(dense)
    for field, point in zip(fields, ([9, 0, 0], [8, 1, 2]), strict=True):
        wv.to_torch(field.sample([point])).sum().backward()
    assert values.grad.tolist() == [1, 0] and dense.grad[8, 1, 2] == dense.grad.sum() == 1


@pytest.mark.parametrize("height", [-0.995, -0.985, 0.985, 0.995])
def test_a_thin_wall_beside_the_bounds_is_found(height):
    bounds = (-0.1, -0.1, -1), (0.1, 0.1, 1)
    wall = wv.Field.from_function(lambda p: abs(p.numpy()[:, 2] - height) - 0.0045, bounds, 256).surface()
    assert wall.num_faces and wall.bounds[:, 2] == pytest.approx(height, abs=0.005)


def test_a_solid_in_flat_bounds_is_found():
    bounds = (-1, -1, -0.012), (1, 1, 0.012)
    coin = wv.Field.from_function(lambda p: ball(p.numpy() / [0.5, 0.5, 0.008], 1) < 0, bounds, 256, iso=0.5)
    assert np.ptp(coin.surface().bounds, axis=0)[:2] == pytest.approx(0.9, abs=0.02)


def test_a_decoders_single_channel_has_a_surface():
    ijk = np.indices((12, 12, 12)).reshape(3, -1).T
    one, column = (wv.Field.from_ijk(ijk, ball(ijk, 4, 5.5).reshape(shape)).surface() for shape in (-1, (-1, 1)))
    assert one.num_faces and np.array_equal(one.vertices.numpy(), column.vertices.numpy())
