"""`sign="auto"` on a BVH: the pipeline's inside, exact up to the triangles."""

import dirt
import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb._solid.build import build_solid
from warpvdb._solid.lattice import Spacing
from warpvdb._solid.options import SolidOptions

DIRTY = {
    "flipped scan": dirt.flip(dirt.where(dirt.ball(), lambda x, y, z: z < 0.9), np.random.default_rng(0)),
    "cup": dirt.where(dirt.box(), lambda x, y, z: z < 0.4),
    "mirrored part": dirt.join(dirt.ball(), dirt.inward(dirt.ball(at=(1, 0, 0)))),
    "hollow": dirt.join(dirt.ball(), dirt.inward(dirt.ball(0.6))),
    "leaky room": dirt.slabs(0.006),
    "slits": dirt.dirty_mesh(11)[0],
}


def near_faces(shape, count, nearest, farthest):
    random = np.random.default_rng(0)
    on = np.einsum("ij,ijk->ik", random.dirichlet([1] * 3, count), shape[0][random.choice(shape[1], count)])
    return on + random.normal(size=(count, 3)) * np.geomspace(nearest, farthest, count)[:, None]


@pytest.mark.parametrize("name", DIRTY)
def test_it_agrees_with_remesh(name):
    mesh = wv.Mesh(*dirt.turned(DIRTY[name]))
    bvh = wv.BVH(mesh)
    points = np.random.default_rng(0).uniform(*mesh.bounds * 1.2, (4000, 3))
    points = points[bvh.closest(points).distance.numpy() > 3 * np.ptp(mesh.bounds, axis=0).max() / 256]
    wanted = wv.BVH(wv.remesh(mesh, 256)).contains(points).numpy()
    np.testing.assert_array_equal(bvh.contains(points, "auto").numpy(), wanted)
    np.testing.assert_array_equal(bvh.signed_distance(points, "auto").distance.numpy() < 0, wanted)


@pytest.mark.parametrize("shift", [0, 1e6])
def test_it_is_exact_beside_thin_parts_and_narrow_gaps(shift):
    parts = dirt.box(), dirt.box(at=(1.001, 0, 0)), dirt.box((1, 1, 0.001), (0, 0, 0.7)), dirt.box(at=(0.3, 0.4, -0.2))
    vertices, faces = dirt.turned(dirt.join(*parts))
    bvh = wv.BVH((vertices + shift, faces))
    points = near_faces((vertices, faces), 4000, 1e-4, 1e-2) + shift
    points = points[bvh.closest(points).distance.numpy() > 1e-5]
    wanted = bvh.contains(points).numpy()
    found = bvh.contains(points, "auto").numpy()
    assert found[wanted].all()
    # Parts overlap, so air that only a slit leads to may be sealed. That needs two faces nearby.
    slit = np.abs((points - shift) @ dirt.turned((np.eye(3), None))[0][0] - 0.5005) < 0.0005
    assert not found[~wanted & ~slit].any()


def test_clean_parts_stay_apart_and_a_sheet_holds_nothing():
    hinge = dirt.turned(dirt.join(dirt.box(), dirt.box(at=(1.001, 0, 0))))
    points = near_faces(hinge, 4000, 1e-4, 1e-3)
    bvh = wv.BVH(hinge)
    points = points[bvh.closest(points).distance.numpy() > 1e-5]
    np.testing.assert_array_equal(bvh.contains(points, "auto").numpy(), bvh.contains(points).numpy())
    sheet = dirt.turned(dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)))
    assert wv.BVH(sheet).contains(near_faces(sheet, 500, 1e-3, 1e-2), "auto").numpy().mean() < 0.05


def test_shapes_misses_and_a_refit():
    vertices, faces = dirt.box()
    bvh = wv.BVH((vertices, faces[1:]))
    points = [[[0, 0, 0], [np.nan, 0, 0]], [[2, 0, 0], [1e30, 0, 0]]]
    assert bvh.contains(points, sign="auto").numpy().tolist() == [[True, False], [False, False]]
    assert bvh.contains(np.zeros((0, 3)), "auto").shape == (0,)
    bvh.refit(vertices + (2, 0, 0))
    assert bvh.contains(points, "auto").numpy().tolist() == [[False, False], [True, False]]
    with pytest.raises(wv.InputError, match="sign"):
        bvh.contains(points, "flood")


@pytest.mark.parametrize("sign", ["winding", "normal", "ray"])
def test_contains_takes_every_sign(sign):
    assert wv.BVH(dirt.ball()).contains([[0, 0, 0.5], [0, 0, 1.5]], sign).numpy().tolist() == [True, False]


def test_each_mesh_of_a_batch_answers_for_itself():
    meshes = [wv.Mesh(*shape)._arrays for shape in (DIRTY["cup"], dirt.box(), DIRTY["hollow"])]
    solid = build_solid(meshes, [Spacing(24, None).lattice(mesh) for mesh in meshes], SolidOptions())
    points = wp.array([[0, 0, 0], [0.8, 0, 0]] * 3, dtype=wp.float32)
    found = solid.contains(points, wp.array([0, 0, 1, 1, 2, 2], dtype=wp.int32))
    assert found.numpy().tolist() == [False, False, True, False, False, True]
    assert [np.count_nonzero(each) for each in np.split(solid.walls.facings().numpy(), [10, 22])] == [0, 12, 2560]
