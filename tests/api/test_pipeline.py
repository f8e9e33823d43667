import copy
import pickle

import dirt
import numpy as np
import pytest
import trimesh
import warp as wp
from surfaces import assert_sound, distances_to, winding_numbers

import warpvdb as wv
from warpvdb._api import stages

HOLED = dirt.where(dirt.ball(), lambda x, y, z: z < 0.95)
BALL = dirt.volume(dirt.ball())


def same(one, other):
    return all(np.array_equal(a, b) for a, b in zip(one.numpy(), other.numpy(), strict=True))


@pytest.mark.parametrize("method", ["marching", "sharp"])
def test_stages_by_hand_equal_one_call(method):
    seen = []
    pipeline = wv.Pipeline(32, method=method, progress=seen.append)
    result = pipeline(HOLED)
    assert seen == list(result.timings) == ["voxels", "dual", "sdf", "surface"]
    dual = pipeline.voxels(HOLED).dual()
    assert np.array_equal(dual.ijk().numpy(), result.dual.ijk().numpy())
    assert np.array_equal(dual.origin, result.dual.origin)
    assert same(pipeline.surface(pipeline.sdf(HOLED, dual)), result.surface)


def test_a_changed_grid_may_pass_between_stages():
    class Wide(wv.Pipeline):
        def dual(self, voxels):
            return voxels.dual().dilate(3)

    result = Wide(24)(dirt.ball(level=2))
    for found, plain in zip(result.surface.numpy(), wv.remesh(dirt.ball(level=2), 24).numpy(), strict=True):
        assert found == pytest.approx(plain, abs=1e-5)
    wanted = distances_to(result.dual.centers().numpy()[::9].astype(float), *dirt.ball(level=2))
    assert np.abs(result.sdf.values.numpy()[::9]) == pytest.approx(wanted, abs=1e-5)


def test_every_kind_of_input_gives_the_same(tmp_path, device):
    vertices, faces = dirt.ball(level=1)
    vertices = vertices.astype(np.float32)
    wv.Mesh(vertices, faces).save(tmp_path / "ball.ply")
    on_device = wp.Mesh(wp.array(vertices, dtype=wp.vec3), wp.array(faces.ravel(), dtype=wp.int32))
    inputs = [
        tmp_path / "ball.ply",
        trimesh.Trimesh(vertices, faces, process=False),
        on_device,
        (vertices.tolist(), faces),
    ]
    assert [same(each, wv.remesh((vertices, faces), 16)) for each in wv.remesh(inputs, 16)] == [True] * 4


@pytest.mark.parametrize("shift", [0.0, 1e6])
def test_samples_lie_on_whole_multiples_of_a_given_voxel_size(shift):
    result = wv.Pipeline(voxel_size=0.125)(dirt.box(at=(shift, 0, 0)))
    assert np.array_equal(result.dual.origin / 0.125, np.round(result.dual.origin / 0.125))
    assert assert_sound(result.surface) == pytest.approx([1], rel=0.1)


@pytest.mark.parametrize("band", [1, 3, 6])
@pytest.mark.parametrize("shape", [dirt.turned(dirt.box()), dirt.ball(level=1)])
def test_band_distances_are_exact_on_clean_input(shape, band):
    field = wv.mesh_to_sdf(shape, 14, band=band)
    size = field.grid.voxel_size[0]
    ijk = np.mgrid[-8:24, -8:24, -8:24].reshape(3, -1).T[::5]
    points, rows = field.grid.origin + size * ijk, field.grid.index_of(ijk).numpy()
    wanted = distances_to(points, *shape)
    assert (rows[wanted < (band - 1e-3) * size] >= 0).all() and (
        rows[wanted > max(band, 1.74) * size * 1.001] < 0
    ).all()
    wanted = wanted[rows >= 0] * (1 - 2 * np.round(winding_numbers(points[rows >= 0], *shape)))
    assert field.values.numpy()[rows[rows >= 0]] == pytest.approx(wanted, abs=2e-4 * size)
    assert (field.kind, field.background) == ("distance", pytest.approx(band * size))


def test_band_distances_ignore_buried_faces():
    field = wv.mesh_to_sdf(dirt.join(dirt.ball(), dirt.ball(0.93), dirt.sheet((0, 0, 0), (0.6, 0, 0), (0, 0.6, 0))), 40)
    wanted = np.linalg.norm(field.grid.centers().numpy(), axis=1) - 1
    assert field.values.numpy() == pytest.approx(wanted, abs=0.012)


@pytest.mark.parametrize("shape", [HOLED, dirt.sheet((0, 0, 0), (1, 0, 0.3), (0, 1, 0))])
def test_fields_and_voxels_share_the_surface_s_inside(shape):
    field, solid = wv.mesh_to_sdf(shape, 32), wv.voxelize(shape, 32, solid=True)
    assert np.array_equal(field.surface().numpy()[1], wv.remesh(shape, 32).numpy()[1])
    ijk = field.grid.ijk().numpy() - 1
    wanted = (field.values.numpy() < 0) | wv.voxelize(shape, 32).contains(ijk).numpy()
    assert np.array_equal(solid.contains(ijk).numpy(), wanted & ((ijk >= 0) & (ijk < 32)).all(axis=1))


@pytest.mark.parametrize("side", [1.0, 0.3, 7e-5])
def test_a_cube_fills_its_voxels_exactly(side):
    cube = dirt.box((side,) * 3, (0.1, 0.2, 0.3))
    assert wv.voxelize(cube, 40).num_voxels == 40**3 - 38**3
    solid = wv.voxelize(cube, 40, solid=True)
    assert solid.num_voxels == 40**3 and solid.bounds.tolist() == [[0] * 3, [39] * 3]
    assert solid.origin - solid.voxel_size / 2 == pytest.approx(cube[0].min(axis=0), abs=1e-6 * side)


def test_winding_sign_follows_the_winding_number():
    random = np.random.default_rng(3)
    shape = dirt.join(
        dirt.drop_faces(dirt.ball(level=2), random),
        dirt.inward(dirt.where(dirt.ball(0.8, (1, 0, 0), 2), lambda x, y, z: z < 0.2)),
    )
    shape = shape[0], np.r_[shape[1], shape[1][-80:], shape[1][-80:]]
    field = wv.mesh_to_sdf(shape, 40, sign="winding")
    assert_sound(field.surface())
    winding = np.abs(winding_numbers(field.grid.centers().numpy()[::13], *shape))
    clear = np.abs(winding - 0.5) > 0.01
    assert np.array_equal((field.values.numpy()[::13] < 0)[clear], (winding > 0.5)[clear])


def test_flood_leaks_until_its_gaps_are_closed():
    cracked = dirt.flip(dirt.slit(dirt.turned(dirt.box((2, 2, 2))), None), np.random.default_rng(0))
    assert wv.remesh(cracked, 160, sign="flood").num_faces == 0
    assert assert_sound(wv.remesh(cracked, 160, sign="flood", close_gaps=4)) == pytest.approx([8], rel=0.005)
    hollow = dirt.join(dirt.ball(), dirt.inward(dirt.ball(0.5)))
    assert assert_sound(wv.remesh(hollow, 64, sign="flood")) == pytest.approx([BALL], rel=0.002)


def test_shell_has_its_thickness():
    assert np.sort(assert_sound(wv.remesh(dirt.ball(), 32, sign="shell", thickness=0.4))) / BALL == pytest.approx(
        [-(0.8**3), 1.2**3], rel=0.02
    )
    assert len(assert_sound(wv.remesh(dirt.ball(), 32, sign="shell", fill_cavities=True))) == 1
    flat = wv.remesh(dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)), 20, sign="shell")
    assert flat.bounds[:, 2] == pytest.approx([-0.05, 0.05], abs=1e-4)


@pytest.mark.parametrize("offset", [-0.6, -0.02, 0.02, 1.5])
@pytest.mark.parametrize("shape", [dirt.ball(), dirt.join(dirt.ball(), dirt.ball(0.5))])
def test_offsets_of_any_size(shape, offset):
    surface = wv.remesh(shape, 28, offset=offset)
    assert len(assert_sound(surface)) == 1
    assert np.linalg.norm(surface.numpy()[0], axis=1) == pytest.approx(1 + offset, abs=0.01)


def test_shrinking_past_the_middle_leaves_nothing():
    assert [wv.remesh(dirt.ball(), 16, offset=offset).num_faces for offset in (-1.1, -1e12)] == [0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_sharp_keeps_corners(seed):
    cube = dirt.turned(dirt.box(), seed) if seed else dirt.box()
    result = wv.Pipeline(40, method="sharp")(cube)
    assert assert_sound(result.surface) == pytest.approx([1], rel=1e-4)
    size = result.voxels.voxel_size[0]
    assert distances_to(cube[0], *result.surface.numpy(), 30).max() < 0.02 * size
    from_values = result.sdf.surface(method="sharp")
    assert assert_sound(from_values) == pytest.approx([1], rel=2e-4)
    assert distances_to(cube[0], *from_values.numpy(), 30).max() < 0.3 * size


@pytest.mark.parametrize("seed", range(4))
def test_sharp_stays_sound_on_dirt(seed):
    random = np.random.default_rng(seed)
    heap = random.integers(0, 4, (30, 3)) * 1.0, random.integers(0, 30, (40, 3))
    for shape in (dirt.dirty_mesh(seed)[0], heap):
        assert_sound(wv.remesh(shape, 32, method="sharp"))


def test_sharp_halves_the_fandisk_s_largest_error(shared):
    vertices, faces = wv.load_mesh(shared / "meshes" / "fandisk.ply").numpy()
    points = np.r_[vertices, vertices[faces[:, :2]].mean(axis=1)]
    marching, sharp = (
        distances_to(points, *wv.remesh((vertices, faces), 128, method=method).numpy(), 24).max()
        for method in ("marching", "sharp")
    )
    assert sharp <= marching / 2


def test_training_samples():
    points, distances = (array.numpy() for array in wv.sample_sdf(HOLED, 5000, near=0.6, noise=0.02, resolution=48))
    low = points[:, 2] < 0.5 * np.linalg.norm(points, axis=1)
    assert distances[low] == pytest.approx(np.linalg.norm(points[low], axis=1) - 1, abs=0.06)
    assert distances[:3000].std() == pytest.approx(0.04, rel=0.1) and distances[3000:].std() > 0.2
    draws = [wv.sample_sdf(HOLED, 50, seed=seed, resolution=16).points.numpy() for seed in (0, 0, 1)]
    assert np.array_equal(draws[0], draws[1]) and not np.array_equal(draws[0], draws[2])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"resolution": 0}, wv.InputError, "resolution.*0"),
        ({"resolution": 2.5}, wv.InputError, "resolution.*2.5"),
        ({"resolution": 10**9}, wv.LimitError, "1,000,000,000"),
        ({"voxel_size": 1e-9}, wv.LimitError, "voxels across"),
        ({"voxel_size": float("nan")}, wv.InputError, "voxel_size.*nan"),
        ({"resolution": 8, "voxel_size": 1}, wv.InputError, "not both"),
        ({"sign": "ray"}, wv.InputError, "sign.*'ray'"),
        ({"method": "smooth"}, wv.InputError, "method.*'smooth'"),
        ({"resolution": 8, "offset": 1e9}, wv.LimitError, "voxels across"),
        ({"thickness": 1}, wv.InputError, "sign='shell'"),
        ({"close_gaps": 2, "sign": "winding"}, wv.InputError, "close_gaps.*not sign='winding'"),
        ({"close_gaps": -1}, wv.InputError, "close_gaps.*-1"),
        ({"close_gaps": 65, "sign": "flood"}, wv.LimitError, "64 voxels"),
        ({"device": "tpu"}, wv.InputError, "tpu"),
    ],
)
def test_wrong_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        wv.remesh(dirt.box(), **options)


@pytest.mark.parametrize(
    ("vertices", "faces", "words"),
    [
        (np.zeros((0, 3)), np.zeros((0, 3), int), "empty"),
        (np.ones((3, 3)), [[0, 1, 2]], "one point"),
        ([[0, 0, 0], [1, 1, 1], [2, 2, 2]], [[0, 1, 2]], "area"),
        ([[0, 0, 0], [1, 0, 0], [0, np.inf, 0]], [[0, 1, 2]], "inf"),
        (np.eye(3), [[0, 1, 3]], "3"),
    ],
)
def test_wrong_meshes_are_named(vertices, faces, words):
    with pytest.raises(wv.InputError, match=words):
        wv.remesh((vertices, faces), 16)


@pytest.mark.parametrize("options", [{}, {"sign": "flood"}, {"sign": "shell"}, {"solid": True}])
def test_work_that_cannot_fit_is_refused_before_it_starts(options):
    stack = dirt.join(*(dirt.box(at=(0, 0, 1e-3 * i)) for i in range(40)))
    with pytest.raises(wv.LimitError, match="GiB"):
        (wv.voxelize if "solid" in options else wv.remesh)(stack, 16384, **options)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda field: pickle.loads(pickle.dumps(field))])
def test_a_copy_of_the_field_gives_the_same_sharp_surface(duplicate):
    pipeline = wv.Pipeline(24, method="sharp")
    result = pipeline(dirt.turned(dirt.box()))
    assert same(pipeline.surface(duplicate(result.sdf)), result.surface)
    assert not same(result.sdf.surface(method="sharp"), result.surface)


def test_stages_that_a_user_wrote_get_a_mesh_and_share_one_solid(monkeypatch):
    class Watched(wv.Pipeline):
        def voxels(self, mesh):
            seen.append((isinstance(mesh, wv.Mesh), mesh.num_faces, list(mesh.attributes)))
            return super().voxels(mesh)

    seen, built, build = [], [], stages.build_solid
    monkeypatch.setattr(stages, "build_solid", lambda *args: built.append(1) or build(*args))
    mesh = wv.Mesh(*dirt.box(), attributes={"height": dirt.box()[0][:, 2]})
    assert same(Watched(8)([mesh, mesh])[1].surface, wv.remesh(mesh, 8))
    assert (seen, len(built)) == ([(True, 12, ["height"])] * 2, 3)


def test_a_stage_that_is_replaced_on_one_pipeline_sees_each_mesh():
    pipeline = wv.Pipeline(8)
    pipeline.surface = lambda sdf: sdf.grid.batched
    assert [result.surface for result in pipeline([dirt.box(), dirt.ball()])] == [False, False]


@pytest.mark.parametrize("error", [wv.InputError, wv.LimitError])
def test_a_fault_that_only_a_batch_has_is_raised_unless_it_is_its_size(monkeypatch, error):
    def alone_only(meshes, *others):
        if len(meshes) > 1:
            raise error("only in a batch")
        return build(meshes, *others)

    build = stages.build_solid
    monkeypatch.setattr(stages, "build_solid", alone_only)
    if error is wv.LimitError:
        assert same(wv.remesh([dirt.box()] * 2, 8)[1], wv.remesh(dirt.box(), 8))
    else:
        with pytest.raises(error, match="only in a batch"):
            wv.remesh([dirt.box()] * 2, 8)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [0.7, 1.0, 3.3, 700.0])
def test_voxels_do_not_depend_on_scale_or_number_type(scale, kind):
    step = dirt.join(dirt.box((8, 4, 2), (4, 2, 1)), dirt.box((4, 4, 2), (2, 2, 3)))
    scaled = ((step[0] * scale + (0.1, 0.2, 0.3)).astype(kind), step[1])
    assert wv.voxelize((scaled[0][:8], step[1][:12]), 8, solid=True).num_voxels == 64
    assert np.array_equal(wv.voxelize(scaled, 8).ijk().numpy(), wv.voxelize(step, 8).ijk().numpy())
    on_sides = (((step[0] + 0.5) * scale).astype(kind), step[1])
    assert wv.voxelize(on_sides, voxel_size=scale, solid=True).num_voxels == 10 * 6 * 4 + 6 * 6 * 2


def test_a_guided_field_of_release_8bf1eee_opens():
    pipeline = wv.Pipeline(12, method="sharp")
    result = pipeline(dirt.turned(dirt.box()))
    old = pickle.loads(b"cwarpvdb._api.guided_field\nGuidedField\n.")
    plain = wv.Field(result.dual, result.sdf.values, result.sdf.background, "distance")
    assert same(pipeline.surface(old.of(plain, result.sdf._guide)), result.surface)
