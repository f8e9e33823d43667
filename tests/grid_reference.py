"""Grids as plain Python sets of (x, y, z), to hold the mask algebra against."""

import itertools

import numpy as np

import warpvdb as wv

# Places where leaves, lower nodes and root tiles meet.
ANCHORS = [(0, 0, 0), (128, -128, 8), (4096, 0, -4096), (-8, 4096, 128), (-20003, 777, 90001)]


def order(voxel):
    return [[(c >> shift) & mask for c in voxel] for shift, mask in ((12, -1), (7, 31), (3, 15), (0, 7))]


def ordered(voxels):
    return sorted(voxels, key=order)


def as_ijk(voxels):
    return np.array(list(voxels), np.int64).reshape(-1, 3)


def box(low, high):
    ends = zip(np.broadcast_to(low, 3).tolist(), np.broadcast_to(high, 3).tolist(), strict=True)
    return set(itertools.product(*(range(a, b + 1) for a, b in ends)))


def stencil(connectivity):
    return {step for step in box(-1, 1) if sum(map(abs, step)) <= {6: 1, 18: 2, 26: 3}[connectivity]}


def grown(voxels, offsets):
    return {(x + a, y + b, z + c) for x, y, z in voxels for a, b, c in offsets}


def shrunk(voxels, offsets):
    return {(x, y, z) for x, y, z in voxels if all((x + a, y + b, z + c) in voxels for a, b, c in offsets)}


def scaled(voxels, factor):
    return set(map(tuple, (as_ijk(voxels) * factor).tolist()))


def random_voxels(seed, side=7):
    """Loose voxels and a nearly solid lump, across one of the borders."""
    rng = np.random.default_rng(seed)
    lump = as_ijk(box(0, side - 1)) + rng.integers(-side, 1, 3)
    ijk = np.concatenate([rng.integers(-14, 14, (40, 3)), lump[rng.random(len(lump)) < 0.98]])
    return set(map(tuple, (ijk + ANCHORS[seed % len(ANCHORS)]).tolist()))


def random_sets(seed, side=7):
    """A batch with empty grids at the start, in the middle and at the end, and a grid of one voxel."""
    return [set(), random_voxels(seed, side), set(), {(-1, 7, 128)}, random_voxels(seed + 1, side), set()]


def grid_of(voxels, **options):
    return wv.Grid.from_ijk(as_ijk(voxels), **options)


def batch_of(sets, **options):
    ids = np.repeat(np.arange(len(sets)), [len(each) for each in sets])
    return wv.Grid.from_ijk(np.concatenate([as_ijk(each) for each in sets]), batch=ids, num_grids=len(sets), **options)


def rows_of(sets):
    """(grid, voxel) -> row."""
    return {key: row for row, key in enumerate((g, voxel) for g, each in enumerate(sets) for voxel in ordered(each))}


def assert_holds(grid, sets):
    """The same voxels in the same order, grid by grid, in leaves of which none is empty."""
    sets = sets if isinstance(sets, list) else [sets]
    assert grid.voxel_offsets.numpy().tolist() == np.cumsum([0, *map(len, sets)]).tolist()
    assert grid.num_voxels == sum(map(len, sets))
    np.testing.assert_array_equal(grid.ijk().numpy(), as_ijk(voxel for each in sets for voxel in ordered(each)))
    assert grid.num_leaves == sum(len({(x >> 3, y >> 3, z >> 3) for x, y, z in each}) for each in sets)
