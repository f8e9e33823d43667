import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb._bvh.joining import join
from warpvdb._bvh.wide_tree import blank_tree
from warpvdb._surface.crossings import blame, fit_tree, new_check


def pairs_of_faces(random, shared):
    """Pairs with so many corners in common, of which many nearly lie on each other."""
    count = 4000
    one = random.normal(size=(count, 3, 3)) * 10 ** random.uniform(-1.5, 0, (count, 3, 1))
    other = one + random.normal(size=(count, 3, 3)) * 10 ** random.uniform(-4, 0, (count, 1, 1))
    places = 12.0 * np.stack(np.unravel_index(np.arange(count), (16, 16, 16)), axis=1)[:, None]
    vertices = np.concatenate([one + places, other + places], axis=1).reshape(-1, 3)
    faces = 6 * np.arange(count)[:, None, None] + [[0, 1, 2], [1 if shared else 3, 0 if shared == 2 else 4, 5]]
    turns = (np.arange(3) + random.integers(0, 3, (count, 2, 1))) % 3
    return wv.Mesh(vertices.astype(np.float32), np.take_along_axis(faces, turns, axis=2).reshape(-1, 3))


@pytest.mark.parametrize("shared", [0, 1, 2])
def test_the_quick_test_blames_every_pair_that_the_full_one_lists(shared):
    mesh = pairs_of_faces(np.random.default_rng(shared), shared)
    joined, _ = join([mesh._arrays], np.zeros((1, 3)), np.ones((1, 3)))
    tree = blank_tree(mesh.num_faces, mesh.device)
    fit_tree(tree, joined, joined.points)
    check = new_check(joined, tree, wp.ones(mesh.num_vertices, dtype=int), 0.0)
    blame(joined, check, 1)
    blamed = check.blamed.numpy().reshape(-1, 6).any(axis=1)
    crossing = np.unique(mesh.self_intersections().numpy() // 2)
    assert 200 < len(crossing) < 3800 and blamed[crossing].all() and blamed.sum() < 1.05 * len(crossing)
