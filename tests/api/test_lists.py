"""A list goes through in batches, and each of its meshes must get exactly what it gets alone."""

import gc
import pickle

import dirt
import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb._api import conversions as _conversions
from warpvdb._api import lists as _lists
from warpvdb._api import stages as _stages
from warpvdb._solid.build import build_solid


def mixed_shapes():
    """Every kind of repair, on shapes that lie on top of each other in voxel units."""
    ball = dirt.ball(level=2)
    shapes = [
        ball,
        ball,
        dirt.box((1, 0.7, 0.4), (3, -2, 1)),
        dirt.where(ball, lambda x, y, z: z < 0.85),
        dirt.where(ball, lambda x, y, z: y < 0),
        dirt.join(ball, dirt.inward(dirt.ball(0.5, level=2))),
        dirt.join(ball, dirt.ball(0.8, (0.7, 0.1, 0), 2)),
        dirt.sheet((0, 0, 0), (1, 0, 0.2), (0, 1, 0.1)),
        dirt.join(ball, dirt.rod(0.005, (0, 0, 0), (2, 0.3, 0.1))),
        dirt.join(dirt.where(ball, lambda x, y, z: x < 0.85), dirt.box((0.5, 0.5, 0.5), (1.6, 0, 0))),
        dirt.join(*(dirt.box(1.2 - 0.9 * axis, side * axis / 2) for axis in np.eye(3) for side in (-1, 1))),
        dirt.join(dirt.box(), dirt.inward(dirt.box((0.4, 0.4, 0.4)))),
    ]
    return shapes + [dirt.dirty_mesh(seed)[0] for seed in range(4)]


@pytest.fixture(scope="module")
def meshes():
    return [wv.Mesh(*shape) for shape in mixed_shapes()]


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes = []

    def counted(meshes, lattices, options):
        made = build_solid(meshes, lattices, options)
        sizes.append(len(meshes))
        return made

    for module in (_stages, _conversions):
        monkeypatch.setattr(module, "build_solid", counted)
    return sizes


def assert_same_mesh(one, other):
    assert one.vertices.dtype == other.vertices.dtype
    for ours, theirs in zip(one.numpy(), other.numpy(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_same_grid(one, other):
    assert (one.batched, one.num_voxels, one.num_leaves) == (False, other.num_voxels, other.num_leaves)
    np.testing.assert_array_equal(one.ijk().numpy(), other.ijk().numpy())
    np.testing.assert_array_equal([one.voxel_size, one.origin], [other.voxel_size, other.origin])


def assert_same_field(one, other):
    assert_same_grid(one.grid, other.grid)
    assert (one.background, one.kind) == (other.background, other.kind)
    np.testing.assert_array_equal(one.values.numpy(), other.values.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": 32},
        {"voxel_size": 0.07, "fill_cavities": True},
        {"resolution": 24, "sign": "winding"},
        {"resolution": 24, "sign": "flood"},
        {"resolution": 24, "sign": "shell", "fill_cavities": True},
        {"resolution": 20, "offset": 0.01},
        {"voxel_size": 0.1, "offset": -0.13, "sign": "winding"},
        {"voxel_size": 0.1, "offset": 0.27, "sign": "flood"},
        {"resolution": 20, "method": "sharp"},
        {"resolution": 16, "method": "fitted", "max_faces": 600, "tolerance": 0.01},
    ],
)
def test_each_mesh_gets_what_it_gets_alone(meshes, batch_sizes, options):
    pipeline = wv.Pipeline(**options)
    results, surfaces = pipeline(meshes), wv.remesh(meshes, **options)
    assert batch_sizes == [len(meshes)] * 2
    for mesh, result, surface in zip(meshes, results, surfaces, strict=True):
        alone = pipeline(mesh)
        assert result.findings == alone.findings
        assert list(result.timings) == list(alone.timings)
        assert_same_grid(result.voxels, alone.voxels)
        assert_same_field(result.sdf, alone.sdf)
        assert result.dual is result.sdf.grid
        assert_same_mesh(result.surface, alone.surface)
        assert_same_mesh(surface, alone.surface)
        assert_same_mesh(pipeline.surface(result.sdf), alone.surface)


def test_the_shapes_need_every_repair(meshes):
    found = [vars(result.findings) for result in wv.Pipeline(32)(meshes)]
    for name in ("holes_capped", "sheets", "thin_parts", "overlaps", "voids_kept", "voids_filled", "flipped_faces"):
        assert 0 < sum(bool(each[name]) for each in found) < len(found), name


def test_a_mesh_whose_offset_is_many_voxels_goes_alone(batch_sizes):
    shapes = [dirt.ball(radius, level=1) for radius in (1, 1.2, 0.1, 1, 0.9)]
    surfaces = wv.remesh(shapes, 16, offset=0.1)
    assert batch_sizes == [2, 1, 2]
    for shape, surface in zip(shapes, surfaces, strict=True):
        assert_same_mesh(surface, wv.remesh(shape, 16, offset=0.1))


@pytest.mark.parametrize("options", [{}, {"offset": 0.01}, {"sign": "shell"}, {"sign": "flood"}])
def test_distance_fields(meshes, batch_sizes, options):
    fields = wv.mesh_to_sdf(meshes, 24, band=2.5, **options)
    assert batch_sizes == [len(meshes)]
    for mesh, field in zip(meshes, fields, strict=True):
        assert_same_field(field, wv.mesh_to_sdf(mesh, 24, band=2.5, **options))


def test_sizes_far_apart(batch_sizes):
    """The search for caps starts from boxes of another size for each."""
    holed = dirt.where(dirt.ball(level=2), lambda x, y, z: z < 0.85)
    shapes = [(holed[0] * scale, holed[1]) for scale in (3, 90, 12)]
    surfaces = wv.remesh(shapes, voxel_size=1.0)
    assert batch_sizes == [3]
    for shape, surface in zip(shapes, surfaces, strict=True):
        assert_same_mesh(surface, wv.remesh(shape, voxel_size=1.0))


def test_long_lists_are_cut_and_far_meshes_go_alone(monkeypatch, batch_sizes):
    monkeypatch.setattr(_lists, "_MOST_MESHES", 4)
    shapes = [dirt.box((1, 0.5 + 0.05 * i, 0.5), (1e7 * (i == 6), 0, 0)) for i in range(9)]
    surfaces = wv.remesh(shapes, 12)
    assert batch_sizes == [4, 2, 1, 1, 1]
    for shape, surface in zip(shapes, surfaces, strict=True):
        assert_same_mesh(surface, wv.remesh(shape, 12))


def test_arrays_of_every_type_are_checked_together(device, batch_sizes):
    (vertices, faces), unused = dirt.ball(level=1), np.full((1, 3), 1e39)
    shapes = [
        (vertices, faces),
        (vertices.astype(np.float32), faces.astype(np.uint16)),
        (vertices + 40, faces),
        (np.r_[vertices, unused], faces),
        (wp.array(vertices, dtype=wp.vec3, device=device), wp.array(faces, dtype=wp.int32, device=device)),
        (vertices[:3].tolist(), [[0, 1, 2]]),
    ]
    surfaces = wv.remesh(shapes, 12)
    assert batch_sizes == [len(shapes)]
    for shape, surface in zip(shapes, surfaces, strict=True):
        assert_same_mesh(surface, wv.remesh(shape, 12))


def test_a_full_batch(batch_sizes):
    shapes = [wv.Mesh(*dirt.turned(dirt.box(), seed)) for seed in range(3)] + [wv.Mesh(*mixed_shapes()[3])]
    surfaces = wv.remesh(shapes * 129, 8)
    assert batch_sizes == [512, 4]
    for surface, last in zip(surfaces, surfaces[-4:] * 129, strict=True):
        assert_same_mesh(surface, last)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_other_libraries_take_a_batchs_rows(meshes, library):
    from_dlpack = pytest.importorskip(library).from_dlpack
    for surface in wv.remesh(meshes[2:6], 9):
        for array in (surface.vertices, surface.faces):
            assert from_dlpack(array).tolist() == array.numpy().tolist()


def test_one_result_outlives_the_others(meshes):
    pipeline = wv.Pipeline(16)
    result, alone = pipeline(meshes[:4])[2], pipeline(meshes[2])
    gc.collect()
    wv.remesh(meshes[4:8], 16)
    assert_same_field(pickle.loads(pickle.dumps(result.sdf)), alone.sdf)
    assert_same_grid(pipeline.dual(result.voxels), alone.dual)
    assert_same_mesh(pipeline.surface(result.sdf), alone.surface)
    assert_same_mesh(result.surface, alone.surface)
    assert result.nbytes == alone.nbytes


@pytest.mark.parametrize(
    "bad, cause",
    [
        (([[0, 0, 0], [1, 1, 1], [2, 2, 2]], [[0, 1, 2]]), "no triangle of the mesh has any area"),
        (([[0, 0, 0], [1, 1, 1]], [[0, 1, 1]]), "no triangle of the mesh has any area"),
        ((np.zeros((3, 3)), np.zeros((0, 3), int)), "the mesh is empty"),
        (([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 7]]), "face 0"),
        (([[0, 0, 0], [1, np.nan, 0], [0, 1, 0]], [[0, 1, 2]]), "vertex 1"),
        (([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]), "vertices must have shape"),
        ("missing.ply", ".*missing.ply"),
    ],
)
def test_an_error_says_which_mesh(meshes, bad, cause):
    with pytest.raises(wv.InputError, match=f"mesh 2 of the list: {cause}"):
        wv.remesh([*meshes[:2], bad, meshes[2]], 16)


def test_watched_or_replaced_stages_see_every_mesh(meshes):
    class Hollowed(wv.Pipeline):
        def surface(self, sdf):
            return "replaced"

    seen = []
    wv.Pipeline(8, progress=seen.append)(meshes[:2])
    assert seen == ["voxels", "dual", "sdf", "surface"] * 2
    assert [result.surface for result in Hollowed(8)(meshes[:2])] == ["replaced"] * 2


def test_empty_and_nested_lists(meshes):
    assert wv.remesh([], 8) == []
    (first, second), third, fourth = wv.Pipeline(8)([meshes[:2], *meshes[2:4]])
    for result, mesh in zip((first, second, third, fourth), meshes, strict=False):
        assert_same_mesh(result.surface, wv.remesh(mesh, 8))
