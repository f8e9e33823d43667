"""Every mask operation against sets, in value and order."""

import numpy as np
import pytest
from grid_reference import (
    as_ijk,
    assert_holds,
    batch_of,
    box,
    grid_of,
    grown,
    ordered,
    random_sets,
    random_voxels,
    rows_of,
    scaled,
    shrunk,
    stencil,
)
from scipy import ndimage

import warpvdb as wv


def repeated(step, voxels, count, connectivity):
    for _ in range(count):
        voxels = step(voxels, stencil(connectivity))
    return voxels


def divided(voxels, factor):
    return set(map(tuple, (as_ijk(voxels) // factor).tolist()))


def convolved(voxels, size, stride, padding):
    reached = as_ijk(grown(voxels, box(np.add(padding, 1) - size, padding)))
    return divided(reached[(reached % stride == 0).all(axis=1)], stride)


def transposed(voxels, size, stride, padding):
    return grown(scaled(voxels, stride), box(np.negative(padding), np.subtract(size, 1) - padding))


OPERATIONS = {
    "dual": (lambda g: g.dual(), lambda s: grown(s, box(0, 1))),
    "inner dual": (lambda g: g.dual(exclude_border=True), lambda s: shrunk(s, box(-1, 0))),
    "pad": (lambda g: g.pad((-2, 0, -1), (0, 1, 0)), lambda s: grown(s, box((-2, 0, -1), (0, 1, 0)))),
    "inner pad": (lambda g: g.pad((-2, 0, -1), (1, 3, 0), True), lambda s: shrunk(s, box((-2, 0, -1), (1, 3, 0)))),
    "dilate": (lambda g: g.dilate(), lambda s: grown(s, stencil(26))),
    "dilate 6": (lambda g: g.dilate(2, 6), lambda s: repeated(grown, s, 2, 6)),
    "dilate 18": (lambda g: g.dilate(1, 18), lambda s: grown(s, stencil(18))),
    "erode": (lambda g: g.erode(), lambda s: shrunk(s, stencil(26))),
    "erode 6": (lambda g: g.erode(2, 6), lambda s: repeated(shrunk, s, 2, 6)),
    "erode 18": (lambda g: g.erode(1, 18), lambda s: shrunk(s, stencil(18))),
    "open": (lambda g: g.open(1, 6), lambda s: grown(shrunk(s, stencil(6)), stencil(6))),
    "close": (lambda g: g.close(1, 18), lambda s: shrunk(grown(s, stencil(18)), stencil(18))),
    "translate": (lambda g: g.translate((3, -4099, 16)), lambda s: grown(s, [(3, -4099, 16)])),
    "coarsen": (lambda g: g.coarsen((2, 3, 5)), lambda s: divided(s, (2, 3, 5))),
    "coarsen far": (lambda g: g.coarsen((9, 1000, 3_000_000)), lambda s: divided(s, (9, 1000, 3_000_000))),
    "refine": (lambda g: g.refine((2, 3, 1)), lambda s: transposed(s, (2, 3, 1), (2, 3, 1), 0)),
    "conv": (lambda g: g.conv_grid(3, 2), lambda s: convolved(s, 3, 2, 1)),
    "transpose": (lambda g: g.conv_transpose_grid(2, (1, 2, 3)), lambda s: transposed(s, 2, (1, 2, 3), 0)),
    "clip": (
        lambda g: g.clip((-5, -130, -3), (130, 9, 128)),
        lambda s: {(x, y, z) for x, y, z in s if -5 <= x <= 130 and -130 <= y <= 9 and -3 <= z <= 128},
    ),
    "union": (lambda g: g | g.translate(1), lambda s: s | grown(s, [(1, 1, 1)])),
    "intersection": (lambda g: g & g.translate(1), lambda s: s & grown(s, [(1, 1, 1)])),
    "difference": (lambda g: g - g.translate(1), lambda s: s - grown(s, [(1, 1, 1)])),
}
SELECTIONS = [slice(None), slice(1, 4), slice(None, None, 2), slice(None, None, -1), [4, 1, 1, 0], [3], slice(2, 2)]


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_on_single_grids(name):
    ours, reference = OPERATIONS[name]
    for voxels in [set(), {(7, -1, 127)}, *map(random_voxels, range(5))]:
        result = ours(grid_of(voxels))
        assert not result.batched
        assert_holds(result, reference(voxels))


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_on_every_kind_of_selection(name):
    ours, reference = OPERATIONS[name]
    sets = random_sets(0, side=5)
    batch, wanted = batch_of(sets), [reference(each) for each in sets]
    for chosen in SELECTIONS:
        result = ours(batch[chosen])
        assert result.batched
        assert_holds(result, wanted[chosen] if isinstance(chosen, slice) else [wanted[each] for each in chosen])
    assert_holds(ours(batch[-2]), wanted[-2])


def test_the_stated_order():
    wanted = [(-1, 0, 0), (0, -1, 0), (0, 0, -1), (0, 0, 0), (7, 7, 7), (0, 0, 8), (8, 0, 0), (0, 0, 128), (0, 0, 4096)]
    np.testing.assert_array_equal(wv.Grid.from_ijk(wanted[::-1] * 2).ijk().numpy(), wanted)


def test_counts_on_a_cube():
    cube = wv.Grid.from_box(16)
    results = (
        cube.dual(),
        cube.dual(True),
        cube.dilate(),
        cube.dilate(1, 6),
        cube.conv_grid(4, 4),
        cube.conv_grid(4, 4, 0),
    )
    assert [each.num_voxels for each in results] == [17**3, 15**3, 18**3, 16**3 + 6 * 16**2, 125, 64]


@pytest.mark.parametrize("seed", range(25))
def test_any_convolution(seed):
    rng = np.random.default_rng(seed)
    size, stride, padding = rng.integers(1, 6, 3), rng.integers(1, 12, 3), rng.integers(0, 7, 3)
    voxels = random_voxels(seed, side=3)
    assert_holds(grid_of(voxels).conv_grid(size, stride, padding), convolved(voxels, size, stride, padding))
    assert_holds(grid_of(voxels).conv_transpose_grid(size, stride, padding), transposed(voxels, size, stride, padding))


def test_windows_wider_than_a_leaf():
    voxels = {(0, 0, 0), (-9, 5, 3)}
    grid = grid_of(voxels)
    assert_holds(grid.pad((-17, -16, -9), (9, 12, 17)), grown(voxels, box((-17, -16, -9), (9, 12, 17))))
    assert_holds(grid.refine((41, 17, 9)), transposed(voxels, (41, 17, 9), (41, 17, 9), 0))
    assert_holds(grid.conv_grid((60, 9, 30), (3, 1, 2), 4), convolved(voxels, (60, 9, 30), (3, 1, 2), 4))
    assert_holds(grid.dilate(10, 6), repeated(grown, voxels, 10, 6))
    assert_holds(wv.Grid.from_box(24, -3).erode(10, 18), box(7, 10))
    assert_holds(wv.Grid.from_box(24, -3).pad((-20, 0, -9), (1, 22, 9), True), box((17, -3, 6), (19, -2, 11)))
    assert grid.erode(10**12).num_voxels == grid.pad(-(10**6), 10**6, True).num_voxels == 0


@pytest.mark.parametrize("connectivity", [6, 18, 26])
def test_steps_for_each_grid(connectivity):
    sets, steps = random_sets(1), [3, 1, 10**9, 9, 0, 2]
    for ours, reference in ((wv.Grid.dilate, grown), (wv.Grid.erode, shrunk)):
        wanted = [
            repeated(reference, each, n, connectivity) if each else each for each, n in zip(sets, steps, strict=True)
        ]
        assert_holds(ours(batch_of(sets), steps, connectivity), wanted)


def test_prune_and_masked_refine():
    sets = random_sets(2)
    rows = rows_of(sets)
    keep = np.random.default_rng(0).random(len(rows)) < 0.3
    kept = [{voxel for voxel in each if keep[rows[g, voxel]]} for g, each in enumerate(sets)]
    assert_holds(batch_of(sets).prune(keep), kept)
    assert_holds(batch_of(sets).refine(3, keep), [transposed(each, 3, 3, 0) for each in kept])


def test_set_operations_line_lattices_up():
    ones, others = random_sets(0), random_sets(0)[::-1]
    shifts = np.random.default_rng(0).integers(-9, 9, (6, 3))
    moved = [grown(each, [tuple(-shift)]) for each, shift in zip(others, shifts, strict=True)]
    a, b = batch_of(ones, voxel_size=0.1, origin=0.7), batch_of(moved, voxel_size=0.3 / 3, origin=0.7 + 0.1 * shifts)
    assert_holds(a | b, list(map(set.union, ones, others)))
    assert_holds(a.dilate() & b, [grown(one, stencil(26)) & other for one, other in zip(ones, others, strict=True)])
    assert_holds(b.translate(shifts), others)
    assert (a | b).origin.tolist() == a.origin.tolist()
    assert_holds(a - batch_of(ones, voxel_size=0.1, origin=0.7 + 1e8), ones)


def test_transforms():
    size, origin = np.array([0.5, 1, 2]), np.array([1, 2, 3])
    grid = wv.Grid.from_box(4, voxel_size=size, origin=origin)
    for result, wanted in [
        (grid.dual(), (size, origin - size / 2)),
        (grid.dual(True), (size, origin - size / 2)),
        (grid.coarsen(3), (size * 3, origin + size)),
        (grid.refine(2), (size / 2, origin - size / 4)),
        (grid.conv_grid(3, (1, 2, 3)), (size * [1, 2, 3], origin)),
        (grid.conv_transpose_grid(3, 2), (size / 2, origin)),
        (grid.translate(5).dilate().pad(0, 1), (size, origin)),
    ]:
        np.testing.assert_allclose([result.voxel_size, result.origin], wanted)
    np.testing.assert_allclose(grid.centers().numpy(), origin + size * grid.ijk().numpy())


def test_identities_share_storage():
    grid = batch_of(random_sets(0))
    same = [grid.dilate(0), grid.erode(0), grid.dilate(0, 6), grid.coarsen(1), grid.refine(1), grid.pad(0, 0), grid[:]]
    same += [grid.translate(0), grid.conv_grid(1), grid | grid, grid & grid, grid.clip(-(2**40), 2**40)]
    assert all(each._leaves is grid._leaves for each in [*same, wv.Grid.concat([grid]), grid.to(grid.device)])


def dense_batch(seed, side, share):
    return np.random.default_rng(seed).random((3, side, side + 3, side - 2)) < np.reshape(share, (3, 1, 1, 1))


@pytest.mark.parametrize(("connectivity", "share"), [(6, 0.3), (18, 0.13), (26, 0.09)])
def test_components_equal_scipy(connectivity, share):
    masks = dense_batch(connectivity, 26, [share, 0, share / 2])
    masks[2, 2:20, 3:22, 4:21] = True
    grid = wv.Grid.from_dense(masks, (-11, 120, -4100))
    structure = ndimage.generate_binary_structure(3, {6: 1, 18: 2, 26: 3}[connectivity])
    labels = np.stack([ndimage.label(mask, structure)[0] + 10**6 * g for g, mask in enumerate(masks)])
    theirs = labels[(grid.batch_ids().numpy(), *(grid.ijk().numpy() - (-11, 120, -4100)).T)].tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(theirs))}
    assert grid.components(connectivity).numpy().tolist() == [numbers[label] for label in theirs]
    assert grid_of(set()).components(connectivity).shape == (0,)


@pytest.mark.parametrize("seed", range(6))
def test_fill_holes_equals_scipy(seed):
    # Whole leaves go missing at random, so that cavities wind through gaps and through parts of leaves.
    blocks = dense_batch(seed, 8, [0.65, 0, 0.8]).repeat(8, 1).repeat(8, 2).repeat(8, 3)
    masks = blocks & (np.random.default_rng(seed).random(blocks.shape) < [1, 0.9, 0.75][seed % 3])
    low = (-16, 104, -4120) if seed < 4 else (-3, 5, 2)
    filled = wv.Grid.from_dense(masks, low).fill_holes()
    wanted = np.stack([ndimage.binary_fill_holes(mask) for mask in masks])
    assert filled.num_voxels == wanted.sum() > masks.sum()
    np.testing.assert_array_equal(filled.to_dense(ijk_min=low, shape=masks.shape[1:]).numpy(), wanted)


def test_one_missing_voxel_opens_a_shell():
    solid = wv.Grid.from_box(70, 2**20 - 70)
    shell = solid - solid.erode()
    assert (shell.fill_holes() & solid).num_voxels == shell.fill_holes().num_voxels == 70**3
    for hole in np.array([(0, 30, 30), (30, 69, 30), (30, 30, 0), (30, 30, 69)]) + 2**20 - 70:
        assert (shell - wv.Grid.from_ijk([hole])).fill_holes().num_voxels == shell.num_voxels - 1


def test_lookups_cells_and_edges():
    sets = random_sets(3, side=4)
    grid, rows, corners = batch_of(sets), rows_of(sets), rows_of([grown(each, box(0, 1)) for each in sets])

    def table(rows_in, offsets):
        return [[rows_in.get((g, (x + a, y + b, z + c)), -1) for a, b, c in offsets] for g, (x, y, z) in rows]

    offsets = [*ordered(stencil(18)), (9, -11, 4), (2**31 - 1, 0, 0)]
    assert grid.neighbors(offsets).numpy().tolist() == table(rows, offsets)
    cube = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
    assert grid.corner_indices().numpy().tolist() == table(corners, cube)
    sides = [(0, 1), (3, 2), (4, 5), (7, 6), (0, 3), (1, 2), (4, 7), (5, 6), (0, 4), (1, 5), (2, 6), (3, 7)]
    edges = sorted({(cell[a], n // 4, cell[b]) for cell in table(corners, cube) for n, (a, b) in enumerate(sides)})
    assert grid.edges().numpy().tolist() == [[a, b] for a, _, b in edges]

    queries = [*corners, (1, (2**40, 0, 0)), (3, (2**32 - 1, 7, 128))]
    ids, ijk = zip(*queries, strict=True)
    assert grid.index_of(ijk, ids).numpy().tolist() == [rows.get(query, -1) for query in queries]
    assert grid.contains(ijk, 3).numpy().tolist() == [voxel in sets[3] for voxel in ijk]
    assert [voxel in grid[3] for voxel in ((-1, 7, 128), [0, 7, 128], (2**40, 0, 0))] == [True, False, False]
    nothing = grid_of(set())
    assert [each.shape for each in (nothing.edges(), nothing.corner_indices(), grid[1].index_of([]))] == [
        (0, 2),
        (0, 8),
        (0,),
    ]


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 1), (2, 2, 0), ((1, 4, 3), (3, 1, 2), (0, 3, 1))])
def test_kernel_map_is_dense_convolution(size, stride, padding):
    rng = np.random.default_rng(0)
    masks = np.pad(dense_batch(0, 10, [0.05, 0, 0.3]), [(0, 0), (6, 6), (6, 6), (6, 6)])
    image, weights = rng.random(masks.shape) * masks, 1 + rng.random(np.broadcast_to(size, 3))
    grid, strides, pads = wv.Grid.from_dense(masks), np.broadcast_to(stride, 3), np.broadcast_to(padding, 3)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(0, 0), *zip(pads, pads, strict=True)]), weights.shape, (1, 2, 3)
    )
    wanted = np.tensordot(windows[:, :: strides[0], :: strides[1], :: strides[2]], weights, 3)

    def entries(of):
        return (of.batch_ids().numpy(), *of.ijk().numpy().T)

    target = grid.conv_grid(size, stride, padding)
    taps = grid.kernel_map(target, size, stride, padding).numpy()
    assert target.num_voxels == np.count_nonzero(wanted)
    np.testing.assert_allclose(np.append(image[entries(grid)], 0)[taps] @ weights.ravel(), wanted[entries(target)])

    # The transposed map holds the same (input, output, tap) triples, seen from the other side.
    back = target.kernel_map(grid, size, stride, padding, transposed=True).numpy()
    forward = {(taps[row, tap], row, tap) for row, tap in np.argwhere(taps >= 0)}
    assert {(row, back[row, tap], tap) for row, tap in np.argwhere(back >= 0)} == forward
