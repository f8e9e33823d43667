"""Making grids, batching them, converting them, and what they refuse."""

import gc
import itertools
from fractions import Fraction

import numpy as np
import pytest
import warp as wp
from grid_reference import ANCHORS, as_ijk, assert_holds, batch_of, box, grid_of, grown, random_sets, random_voxels

import warpvdb as wv
from warpvdb import Grid
from warpvdb._grid import builder, points


def voxel_set(ijk):
    return set(map(tuple, np.asarray(ijk).astype(int).tolist()))


@pytest.mark.parametrize("anchor", [*ANCHORS, (-(2**20) + 9, 0, 2**20 - 9)])
def test_box_in_closed_form(anchor):
    low = np.subtract(anchor, (9, 3, 10))
    grid = Grid.from_box((20, 5, 19), low)
    assert_holds(grid, box(low, low + (19, 4, 18)))
    assert grid.bounds.tolist() == [low.tolist(), (low + (19, 4, 18)).tolist()]
    assert Grid.from_box((3, 0, 3), low).num_voxels == 0


def test_dense_round_trip():
    masks = np.random.default_rng(0).random((3, 11, 20, 9)) < np.reshape([0.5, 0, 0.05], (3, 1, 1, 1))
    low = (-5, 121, -4099)
    grid = Grid.from_dense(masks, low)
    assert_holds(grid, [voxel_set(np.argwhere(mask) + low) for mask in masks])
    np.testing.assert_array_equal(grid.to_dense().numpy(), masks)
    single = Grid.from_dense(masks[0], low)
    assert (grid.batched, single.batched) == (True, False)
    np.testing.assert_array_equal(single.to_dense(ijk_min=np.add(low, 2), shape=4).numpy(), masks[0, 2:6, 2:6, 2:6])
    assert grid[1].to_dense().shape == (0, 0, 0)
    assert grid[1].bounds.tolist() == [[0] * 3, [-1] * 3]
    assert Grid.from_dense(np.zeros((0, 3, 3), bool)).num_voxels == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_with_a_lattice_for_each_grid(dtype):
    rng = np.random.default_rng(0)
    cloud = np.concatenate([rng.normal(size=(300, 3)) * 4, rng.integers(-9, 9, (100, 3)) / 4]).astype(dtype)
    ids = rng.choice([0, 2], len(cloud))
    size, origin = np.array([[0.5] * 3, [1] * 3, [0.3, 0.2, 0.7], [1] * 3]), np.outer(range(4), [1, -2, 0.1])
    g = (cloud - origin[ids]) / size[ids]
    holding = [voxel_set(np.floor(g[ids == each] + 0.5)) for each in range(4)]
    assert_holds(Grid.from_points(cloud, size, origin, batch=ids), holding)
    nearest = [grown(voxel_set(np.floor(g[ids == each])), box(0, 1)) for each in range(4)]
    assert_holds(Grid.from_nearest_voxels(cloud, size, origin, batch=ids), nearest)
    assert_holds(Grid.from_nearest_voxels(cloud[ids == 0], 0.5), nearest[0])
    assert Grid.from_points([], 1.0).num_voxels == 0


def test_a_low_guess_of_the_leaves_only_costs_another_run(device):
    ijk = np.random.default_rng(0).integers(-300, 300, (3000, 3))
    on_device = wp.array(ijk, dtype=wp.int32)

    def run(sink):
        wp.launch(points._add_voxels, len(ijk), (0, on_device, None, sink))

    assert_holds(Grid._wrap(builder.build_leaves(run, device, 1, len(ijk), likely=1), 1, 0), voxel_set(ijk))


def touches(triangle, voxel):
    """Clip the triangle to the voxel's closed box, in exact arithmetic."""
    polygon = [[Fraction(float(c)) - v for c, v in zip(corner, voxel, strict=True)] for corner in triangle]
    for axis, sign in itertools.product(range(3), (1, -1)):
        kept = []
        for p, q in zip(polygon, polygon[1:] + polygon[:1], strict=True):
            a, b = Fraction(1, 2) - sign * p[axis], Fraction(1, 2) - sign * q[axis]
            kept += [p] * (a >= 0)
            if a * b < 0:
                kept.append([u + (v - u) * a / (a - b) for u, v in zip(p, q, strict=True)])
        polygon = kept
    return bool(polygon)


def test_meshes_touch_exactly_these_voxels():
    rng = np.random.default_rng(0)
    triangles = [rng.normal(size=(3, 3)) * scale + ANCHORS[n] for n, scale in enumerate([0.01, 0.5, 3, 3, 2])]
    triangles += list(rng.integers(-7, 7, (6, 3, 3)) / 2)  # ties with faces, edges and corners of voxels
    triangles += [
        [(7.5, 7.5, -0.5)] * 3,
        [(0.5, -3, 1), (4.5, 5, 2), (2.5, 1, 1.5)],
        [(0, 0, 7.5), (5, 0, 7.5), (0, 9, 7.5)],
    ]
    wanted = []
    for triangle in map(np.array, triangles):
        near = box(np.floor(triangle.min(0) - 0.5).astype(int), np.ceil(triangle.max(0) + 0.5).astype(int))
        wanted.append({voxel for voxel in near if touches(triangle, voxel)})
    assert_holds(Grid.from_mesh([(np.array(each, float), [[0, 1, 2]]) for each in triangles], 1.0), wanted)
    soup = np.concatenate(triangles[5:]) * [0.5, 0.25, 2] + 2**30, np.arange(3 * len(triangles[5:])).reshape(-1, 3)
    assert_holds(Grid.from_mesh(soup, (0.5, 0.25, 2), 2**30), set().union(*wanted[5:]))


def test_a_triangle_far_larger_than_a_voxel():
    side = 300
    grid = Grid.from_mesh((np.eye(3) * side, [[0, 1, 2]]), 1.0)
    layers = [(x, y, side + d - x - y) for d in (-1, 0, 1) for x in range(side + 1) for y in range(side + 1)]
    assert voxel_set(grid.ijk().numpy()) == {voxel for voxel in layers if 0 <= voxel[2] <= side}


def test_batches_keep_their_flag_and_transforms():
    sets = random_sets(0)
    grids = [grid_of(each, voxel_size=n + 1, origin=(n, 0, 0)) for n, each in enumerate(sets)]
    batch = Grid.concat([Grid.concat(grids[:2]), *grids[2:]])
    assert_holds(batch, sets)
    assert batch.batch_ids().numpy().tolist() == [n for n, each in enumerate(sets) for _ in each]
    assert batch[::-2].voxel_size[:, 0].tolist() == [6, 4, 2]
    assert batch[np.arange(6) > 3].origin[:, 0].tolist() == [4, 5]
    assert (batch[1].bounds.shape, batch[1:2].bounds.shape, len(batch[[1]])) == ((2, 3), (1, 2, 3), 1)
    assert batch.bounds[4].tolist() == [as_ijk(sets[4]).min(0).tolist(), as_ijk(sets[4]).max(0).tolist()]
    np.testing.assert_array_equal(batch.centers().numpy(), np.concatenate([each.centers().numpy() for each in batch]))
    assert batch.to("cpu").to(batch.device).dual().num_voxels == batch.dual().num_voxels
    with pytest.raises(IndexError, match="no grid 6"):
        batch[6]


def test_thousands_of_grids_across_the_whole_range():
    corners = list(itertools.product((-(2**20), 0, 2**20 - 2), repeat=3))
    sets = [{corners[n % 27], corners[n % 5]} if n % 7 else set() for n in range(2100)]
    assert_holds(batch_of(sets).dual(), [grown(each, box(0, 1)) for each in sets])


@wp.kernel
def look_up_in_volume(volume: wp.uint64, ijk: wp.array2d[int], rows: wp.array[int]):
    i = wp.tid()
    rows[i] = wp.volume_lookup_index(volume, ijk[i, 0], ijk[i, 1], ijk[i, 2])


def test_volumes_have_the_same_rows():
    voxels = set().union(*map(random_voxels, range(5)))
    grid = grid_of(voxels, voxel_size=(0.1, 0.2, 0.3), origin=(1e7 + 0.1, 2, 3))
    volume, queries = grid.to_volume(), grid.dilate().ijk()
    rows = wp.empty(len(queries), dtype=int)
    wp.launch(look_up_in_volume, len(queries), (volume.id, queries, rows))
    np.testing.assert_array_equal(rows.numpy(), grid.index_of(queries).numpy())
    back = Grid.from_volume(volume)
    assert_holds(back, voxels)
    np.testing.assert_array_equal([back.voxel_size, back.origin], [grid.voxel_size, grid.origin])
    assert [each.get_voxel_count() for each in Grid.concat([grid, Grid.from_box(2)]).to_volume()] == [len(voxels), 8]
    roomy = wp.Volume.allocate_by_voxels(Grid.from_box(3, 5).ijk(), 0.5, max_active_voxels=100)
    assert_holds(Grid.from_volume(roomy), box(5, 7))
    assert Grid.from_volume(roomy).voxel_size.tolist() == [0.5] * 3


class CountingAllocator:
    def __init__(self, inner):
        self.inner, self.held, self.peak = inner, 0, 0

    def allocate(self, size):
        self.held += size
        self.peak = max(self.peak, self.held)
        return self.inner.allocate(size)

    def deallocate(self, pointer, size):
        self.held -= size
        self.inner.deallocate(pointer, size)

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize("name", ["dual", "refine", "conv_grid", "conv_transpose_grid"])
def test_a_users_allocator_sees_the_result_and_little_scratch(name, device, monkeypatch):
    grid, arguments = Grid.from_box(128 if name == "refine" else 288), () if name == "dual" else (3,)
    getattr(grid, name)(*arguments)
    counter = CountingAllocator(device.get_allocator())
    if not device.is_cuda:  # Warp takes custom allocators on CUDA only
        monkeypatch.setattr(device, "default_allocator", counter)
    gc.disable()  # scratch must go when the call ends, not when the collector next runs
    try:
        with wp.ScopedAllocator(device, counter) if device.is_cuda else wp.ScopedDevice(device):
            result = getattr(grid, name)(*arguments)
        assert counter.held == result.nbytes
        assert counter.peak <= 1.5 * result.nbytes
        del result
        assert counter.held == 0
    finally:
        gc.enable()


def test_more_voxels_than_an_array_has_rows(device):
    if not device.is_cuda:
        pytest.skip("takes a minute on a CPU")
    grid = Grid.from_box(1300)
    results = grid.dual(), grid.erode(), grid.coarsen(3), grid.clip(1, 2000), grid | grid.translate((1, 0, 0))
    assert [each.num_voxels for each in results] == [1301**3, 1298**3, 434**3, 1299**3, 1301 * 1300**2]
    assert (grid - grid.erode()).fill_holes().num_voxels == 1300**3
    assert grid.index_of([[1299] * 3]).numpy().tolist() == [1300**3 - 1]
    with pytest.raises(wv.LimitError, match="2,197,000,000"):
        grid.ijk()


@pytest.mark.parametrize(
    ("call", "quote"),
    [
        (lambda g: Grid.from_ijk([[1, 2]]), r"\(1, 2\)"),
        (lambda g: Grid.from_ijk([[1.5, 2, 3]]), "1.5"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], -0.5), "-0.5"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], (1, 2)), r"\[1.0, 2.0\]"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], 1, float("nan")), "nan"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], batch=[-4]), "-4"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], batch=[0, 1]), r"\(2,\)"),
        (lambda g: Grid.from_ijk([[1, 2, 3]], batch=[5], num_grids=2), "5"),
        (lambda g: Grid.from_points([[0, 0, 0], [1, np.nan, 3]], 1), "row 1"),
        (lambda g: Grid.from_points([[0, -np.inf, 0]], 1), "-inf"),
        (lambda g: Grid.from_dense(np.ones((2, 2), bool)), r"\(2, 2\)"),
        (lambda g: Grid.from_box((1, -2, 3)), "-2"),
        (lambda g: Grid.from_volume("a.nvdb"), "a.nvdb"),
        (lambda g: Grid.concat([g, 7]), "7"),
        (lambda g: Grid.concat([]), r"\[\]"),
        (lambda g: g.coarsen(0), "0"),
        (lambda g: g.coarsen("two"), "two"),
        (lambda g: g.refine(1.5), "1.5"),
        (lambda g: g.refine(2, [True] * 5), "5"),
        (lambda g: g.prune([0.5] * 8), "0.5"),
        (lambda g: g.pad(1, 2), "1"),
        (lambda g: g.dilate(-3), "-3"),
        (lambda g: g.dilate([1, 2]), r"\[1, 2\]"),
        (lambda g: g.erode(1, 8), "8"),
        (lambda g: g.conv_grid(3, padding=-1), "-1"),
        (lambda g: g.kernel_map(None, 3), "None"),
        (lambda g: g.translate((0.5, 0, 0)), "0.5"),
        (lambda g: g | g.dual(), "-0.5"),
        (lambda g: g & g.coarsen(2), "2.0"),
        (lambda g: g - Grid.concat([g, g]), "1 and 2"),
        (lambda g: Grid.concat([g, g]).index_of([[0, 0, 0]]), "batch="),
        (lambda g: g[0.5], "0.5"),
        (lambda g: [[0, 0, 0]] in g, "use .contains"),
    ],
)
def test_bad_input_is_quoted(call, quote):
    with pytest.raises(wv.InputError, match=quote):
        call(Grid.from_box(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda g: Grid.from_ijk([[2**20, 0, 0]]),
        lambda g: Grid.from_ijk([[0, -(2**32), 0]]),
        lambda g: Grid.from_points([[1e300, 0, 0]], 1e-300),
        lambda g: Grid.from_mesh((np.eye(3), [[0, 1, 2]]), 1e-7),
        lambda g: Grid.from_box(2, 2**20 - 1),
        lambda g: Grid.from_box(10**6),
        lambda g: Grid.from_ijk([[2**20 - 1, 0, 0]]).dual(),
        lambda g: Grid.from_ijk([[2**19, 0, 0]]).conv_transpose_grid(1, 8192),
        lambda g: g.translate(2**32),
        lambda g: Grid.concat([g, g]).to_dense(shape=1300),
        lambda g: g.refine(10**5),
        lambda g: g.dilate(10**5),
        lambda g: g.dilate(10**5, 6),
        lambda g: (g | g.translate(10**6)).to_dense(),
    ],
)
def test_results_that_cannot_exist(call):
    with pytest.raises(wv.LimitError):
        call(Grid.from_box(2))


@pytest.mark.parametrize("voxel_size", [1e-6, (1e-6, 1e-6, 1)])
def test_a_voxel_size_in_the_wrong_units_is_refused_before_counting(voxel_size):
    triangle = np.eye(3), np.array([[0, 1, 2]])
    for given in (triangle, [(1e-5 * triangle[0], triangle[1]), triangle]):
        with pytest.raises(wv.LimitError, match=r"(the mesh|mesh 1) is 1,000,000 voxels across.* units"):
            wv.Grid.from_mesh(given, voxel_size)
