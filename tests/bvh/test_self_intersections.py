import itertools

import dirt
import numpy as np
import pytest
import warp as wp
from scipy.optimize import linprog

import warpvdb as wv
from warpvdb._bvh import self_intersections
from warpvdb._bvh.self_intersections import crossing_faces

FLOOR = [(0, 0, 0), (4, 0, 0), (0, 4, 0)]
PAIRS = {
    "through": ([(1, 1, -1), (1, 1, 1), (2, 1, 1)], True),
    "above": ([(1, 1, 0.001), (1, 1, 1), (2, 1, 1)], False),
    "a corner touches": ([(1, 1, 0), (1, 1, 1), (2, 1, 1)], True),
    "edges touch": ([(2, 0, -1), (2, 0, 1), (2, -3, 0)], True),
    "within, in one plane": ([(1, 1, 0), (2, 1, 0), (1, 2, 0)], True),
    "beside, in one plane": ([(3, 3, 0), (4, 1, 0), (1, 4, 0)], False),
    "one corner": ([(0, 0, 0), (1, 1, 1), (2, 1, 1)], False),
    "one corner, and through": ([(0, 0, 0), (1, 1, -1), (1, 1, 1)], True),
    "one corner, and on it": ([(0, 0, 0), (1, 1, 0), (-1, 1, 0)], True),
    "one corner, opposite": ([(0, 0, 0), (-1, 0, 0), (0, -3, 0)], False),
    "one corner, along an edge": ([(0, 0, 0), (2, 0, 0), (0, -3, 0)], True),
    "one edge, flat": ([(0, 0, 0), (4, 0, 0), (0, -3, 0)], False),
    "one edge, at a degree": ([(0, 0, 0), (4, 0, 0), (0, 3, 0.05)], False),
    "one edge, folded": ([(0, 0, 0), (4, 0, 0), (5, 3, 0)], True),
    "a copy": (FLOOR[::-1], True),
    "a line": ([(1, 1, -1), (1, 1, 1), (1, 1, 1)], False),
}


def soup(triangles):
    vertices = np.reshape(triangles, (-1, 3)).astype(float)
    return wv.Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


@pytest.mark.parametrize("name", PAIRS)
def test_each_kind_of_pair_however_it_is_written(name):
    other, crosses = PAIRS[name]
    sheared = np.array([[1, 2, 3], [-2, 1, 1], [3, -1, 2]])
    for order, matrix in itertools.product(itertools.permutations(range(3)), (np.eye(3), sheared)):
        one, two = np.array(FLOOR)[list(order)] @ matrix, np.array(other)[list(order[::-1])] @ matrix
        for pair in ([one, two], [two, one]):
            assert soup(pair).self_intersections().numpy().tolist() == [[0, 1]] * crosses


def share_more_than_corners(one, other):
    """Whether some common point has weight on a corner that is not shared, by linear programming."""
    own = [float(not (corner == other).all(axis=1).any()) for corner in one]
    equations = np.r_[np.c_[one.T, -other.T], [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]]
    found = linprog(-np.r_[own, 0, 0, 0], A_eq=equations, b_eq=[0, 0, 0, 1, 1])
    return found.status == 0 and (found.fun < -1e-7 or not any(own))


def test_triangles_on_a_small_lattice_where_ties_are_the_rule():
    triangles = np.random.default_rng(0).integers(0, 3, (45, 3, 3)).astype(float)
    triangles = triangles[np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)).any(axis=1)]
    pairs = itertools.combinations(range(len(triangles)), 2)
    expected = [[i, j] for i, j in pairs if share_more_than_corners(triangles[i], triangles[j])]
    assert soup(triangles).self_intersections().numpy().tolist() == expected


@pytest.mark.parametrize("shift", [0, 1e7])
def test_overlapping_balls_cross_and_their_surface_does_not(shift):
    ball = dirt.ball()
    vertices, faces = dirt.join(ball, (dirt.turned(ball)[0] + 0.7, ball[1]))
    pairs = wv.Mesh(vertices + shift, faces).self_intersections().numpy()
    assert len(pairs) > 20 and (pairs[:, 0] < len(ball[1])).all() and (pairs[:, 1] >= len(ball[1])).all()
    assert np.array_equal(soup((vertices + shift)[faces]).self_intersections().numpy(), pairs)
    assert wv.remesh((vertices + shift, faces), 24).self_intersections().shape == (0, 2)


@pytest.mark.parametrize("size", [0.03, 1.0])
def test_marks_agree_with_pairs_for_few_crossings_and_for_a_pile(size):
    random = np.random.default_rng(1)
    mesh = soup(random.random((400, 1, 3)) + size * random.normal(size=(400, 3, 3)))
    pairs, suspects = mesh.self_intersections().numpy(), random.random(400) < 0.4
    assert np.array_equal(np.flatnonzero(crossing_faces(mesh._arrays).numpy()), np.unique(pairs))
    marks = crossing_faces(mesh._arrays, suspects=wp.array(suspects.astype(np.int32)))
    assert np.array_equal(np.flatnonzero(marks.numpy()), np.unique(pairs[suspects[pairs].any(axis=1)]))


def test_a_gap_counts_near_misses():
    mesh = soup([FLOOR, PAIRS["above"][0]])._arrays
    assert crossing_faces(mesh, gap=0.0005) is None and crossing_faces(mesh, gap=0.002).numpy().all()


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(self_intersections, "MAX_CROSSING_PAIRS", 100)
    with pytest.raises(wv.LimitError, match="over 100 pairs"):
        soup([FLOOR] * 50).self_intersections()


def test_the_pairs_are_meshlibs(shared):
    mr, mn = pytest.importorskip("meshlib.mrmeshpy"), pytest.importorskip("meshlib.mrmeshnumpy")
    vertices, faces = wv.remesh(shared / "real/gltf/Duck.glb", 40).numpy()
    vertices = (vertices + np.random.default_rng(2).normal(0, np.ptp(vertices) / 150, vertices.shape)).astype("f4")
    found = mr.findSelfCollidingTriangles(mr.MeshPart(mn.meshFromFacesVerts(faces, vertices)))
    theirs = {tuple(sorted((pair.aFace.get(), pair.bFace.get()))) for pair in found}
    ours = set(map(tuple, wv.Mesh(vertices, faces).self_intersections().numpy().tolist()))
    assert len(theirs) > 500 and theirs <= ours and len(ours) < 1.01 * len(theirs)
