"""The kinds of dirt that downloaded files have: nothing may be invented, wrap around, or depend on the lattice."""

import dirt
import numpy as np
import pytest
import trimesh
from surfaces import assert_complete, assert_sound, winding_numbers

import warpvdb as wv

BALL = dirt.volume(dirt.ball())


def volume(shape, resolution=None, **options):
    return assert_sound(wv.remesh(shape, resolution, **options)).sum()


@pytest.mark.parametrize("sign", ["auto", "winding"])
@pytest.mark.parametrize("count", [128, 256, 300])
def test_coincident_crossings_do_not_wrap(sign, count):
    stack = dirt.join(*(dirt.box([1 - i / (3 * count)] * 3, (0, 0, 0.5 - i / (6 * count))) for i in range(count)))
    surface = wv.remesh(stack, 16, sign=sign, max_faces=500)
    assert assert_sound(surface) == pytest.approx([1], rel=0.02)


@pytest.mark.parametrize("count", [70, 200])
def test_copies_add_nothing_to_the_winding_sign(count):
    cube = dirt.turned(dirt.box())
    one, many = (wv.remesh(dirt.join(*[cube] * each), 24, sign="winding").numpy() for each in (1, count))
    assert np.array_equal(one[1], many[1])
    assert many[0] == pytest.approx(one[0], abs=0.005)


def test_a_face_budget_keeps_the_boundary_of_a_clipped_surface():
    class Clipped(wv.Pipeline):
        def dual(self, voxels):
            return voxels.dual().clip((0, 0, 0), (8, 99, 99))

    full, small = (Clipped(16, max_faces=faces)(dirt.ball()).surface for faces in (None, 150))
    assert small.num_faces <= 150 and small.inspect().boundary_edges == full.inspect().boundary_edges > 0


def test_any_number_of_faces_may_share_an_edge():
    angles = np.linspace(0, np.pi, 5000)
    vertices = np.r_[[[0, 0, -1], [0, 0, 1]], np.c_[np.cos(angles), np.sin(angles), 0 * angles]]
    pages = np.c_[np.tile([0, 1], (5000, 1)), 2 + np.arange(5000)]
    findings = wv.Pipeline(8)((vertices * [1e3, 1e3, 1e3], np.r_[pages, pages[:7, ::-1]])).findings
    assert findings.duplicate_faces + findings.nonmanifold_edges == 5007 and findings.duplicate_faces >= 7


def one_t_junction(shape, random):
    vertices, faces = shape
    a, b, c = faces[0]
    return np.r_[vertices, [vertices[[a, b]].mean(axis=0)]], np.r_[
        faces[1:], [[a, len(vertices), c], [len(vertices), b, c]]
    ]


def tiny_jitter(shape, random):
    vertices, faces = dirt.unweld(shape, random)
    return vertices + random.normal(0, 1e-5, vertices.shape), faces


def lacks_a_face(shape, random):
    return shape[0], shape[1][1:]


@pytest.mark.parametrize("outer", [dirt.ball(), dirt.slit(dirt.ball(), None)], ids=["closed", "slit"])
@pytest.mark.parametrize("spoil", [lacks_a_face, one_t_junction, tiny_jitter])
def test_a_flawed_void_stays(spoil, outer):
    result = wv.Pipeline(128)(dirt.join(outer, spoil(dirt.inward(dirt.ball(0.6)), np.random.default_rng(0))))
    assert np.sort(assert_sound(result.surface)) / BALL == pytest.approx([-0.216, 1], rel=0.01)
    assert result.findings.voids_kept == 1


@pytest.mark.parametrize("seed", range(4))
def test_findings_count_the_voids_that_the_surface_has(seed):
    random = np.random.default_rng(seed)
    spots = 0.45 * np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T + random.normal(0, 0.01, (27, 3))
    voids = [
        dirt.inward(dirt.ball(radius, spot, 1))
        for radius, spot in zip(np.geomspace(0.005, 0.15, 27), spots, strict=True)
    ]
    result = wv.Pipeline(voxel_size=0.04)(dirt.join(dirt.box((1.6, 1.6, 1.6)), *voids))
    volumes = assert_sound(result.surface) / 0.04**3
    assert 5 < result.findings.voids_kept == (volumes < 0).sum() < 15
    assert np.abs(volumes).min() > 1


@pytest.mark.parametrize("resolution", [40, 96])
def test_a_double_wall_with_a_pinhole_is_filled_and_gets_no_skin(resolution):
    surface = wv.remesh(dirt.vase(0.002, 0.01), resolution)
    assert len(assert_sound(surface)) == 1
    assert np.median(np.linalg.norm(surface.numpy()[0], axis=1)) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_a_wedge_thickens_smoothly_and_only_where_it_must(seed):
    vertices, faces = dirt.box((60, 20, 3))
    vertices[:, 2] *= vertices[:, 0] / 60 + 0.5001
    turn = dirt.turned((np.eye(3), None), seed)[0]
    x, y, z = (wv.remesh((vertices @ turn, faces), voxel_size=1.0, method="marching").numpy()[0] @ turn.T).T
    x, z = (each[(abs(y) < 6) & (abs(x) < 27)] for each in (x, z))
    half = 1.5 * (x / 60 + 0.5)
    assert np.abs(z) - half == pytest.approx(0.9 * np.maximum(1 - half / 0.75, 0), abs=0.1)


@pytest.mark.parametrize("thickness", [0.05, 0.6, 1.0, 1.3, 1.6])
def test_thin_rods_and_plates_stay_whole_however_they_lie(thickness):
    random = np.random.default_rng(0)
    shapes = [dirt.rod(thickness / 2, (0, 0, 0), (0, 0, 30), 4), dirt.box((16, 16, thickness))]
    turns = [trimesh.transformations.euler_matrix(*random.uniform(-most, most, 3))[:3, :3] for most in [0.06, 3] * 5]
    placed = [(vertices @ turn + random.random(3), faces) for vertices, faces in shapes for turn in turns]
    assert {each.num_vertices - each.num_faces // 2 for each in wv.remesh(placed, voxel_size=1.0)} == {2}


@pytest.mark.parametrize("gap", [0.002, 0.006, 0.012])
def test_a_leak_is_sealed_on_every_lattice(gap):
    for seed, size in enumerate((1 / 50, 1 / 90, 1 / 160)):
        assert volume(dirt.turned(dirt.slabs(gap), seed), voxel_size=size) == pytest.approx(1, rel=0.01)


def test_a_wide_gap_a_clean_neck_and_a_cage_are_no_leaks():
    assert volume(dirt.slabs(0.08), 128) < 0.5
    assert volume(dirt.slabs(0.021), 300, close_gaps=0) < 0.5 < volume(dirt.slabs(0.021), 300)
    assert volume(dirt.vase(0.02), 200) < 0.2 * BALL
    bars = [
        dirt.box(
            np.roll((1.004, 0.012, 0.012), axis),
            np.roll((0, step, side), axis) if flat else np.roll((0, side, step), axis),
        )
        for axis in range(3)
        for step in np.linspace(-0.5, 0.5, 34)
        for side in (-0.5, 0.5)
        for flat in (True, False)
    ]
    assert volume(dirt.join(*bars), 256) < 0.1


@pytest.mark.parametrize("turns", [3, 12])
def test_a_spiral_slit_is_stitched(turns):
    ball = dirt.ball(level=5)
    slit = dirt.where(
        ball, lambda x, y, z: (np.arctan2(y, x) / (2 * np.pi) + turns * np.arccos(z) / np.pi) % 1 > 0.02 * turns
    )
    surface = wv.remesh(slit, 96)
    assert assert_sound(surface) == pytest.approx([dirt.volume(ball)], rel=0.005)
    assert np.linalg.norm(surface.numpy()[0], axis=1).min() > 0.97


@pytest.mark.parametrize("seed", range(8))
def test_a_heap_of_open_parts_stays_in_its_box(seed):
    random = np.random.default_rng(seed)
    parts = [dirt.where(dirt.blob(random), lambda x, y, z: z < random.uniform(0, 0.9)) for _ in range(4)]
    shape = dirt.join(*((dirt.turned(part, i)[0] + random.normal(0, 0.4, 3), part[1]) for i, part in enumerate(parts)))
    surface, bounds = wv.remesh(shape, voxel_size=0.06), wv.Mesh(*shape).bounds
    assert (assert_sound(surface) > 0).all()
    assert ((surface.bounds - bounds) * [[-1], [1]]).max() < 0.06
    assert_complete(surface, *shape, 0.06)


@pytest.mark.parametrize(("mouth", "too_few", "enough"), [(0.1, 2, 7), (0.4, 18, 26), (0.4, 18, 64), (0.4, 18, 1e9)])
@pytest.mark.parametrize("closed", [True, False])
def test_close_gaps_fills_behind_narrower_openings(closed, mouth, too_few, enough):
    """A voxel is 1/32, so a mouth of radius 0.1 is 6.4 voxels wide."""
    pipe = dirt.rod(mouth, (0, 0, 0), (0, 0, 3 * mouth), 48)
    shape = dirt.vase(mouth) if closed else dirt.where(pipe, lambda x, y, z: z < 2.99 * mouth)
    middle = (0, 0, 0) if closed else (0, 0, 1.5 * mouth)
    for gaps, filled in ((too_few, False), (enough, True)):
        surface = wv.remesh(shape, voxel_size=1 / 32, close_gaps=gaps)
        assert len(assert_sound(surface)) == 1
        assert (winding_numbers([middle], *surface.numpy())[0] > 0.5) == filled


@pytest.mark.parametrize("gaps", [8, 20, 64])
def test_close_gaps_leaves_sheets_and_crevices(gaps):
    comb = dirt.join(dirt.box((1, 1, 0.2)), *(dirt.box((0.27, 1, 0.6), (x, 0, 0.3)) for x in (-0.365, 0, 0.365)))
    dish = dirt.where(dirt.ball(), lambda x, y, z: z < -0.85)
    for shape in (dirt.turned(comb), dish, dirt.sheet((0, 0, 0), (1, 0, 0.2), (0, 1, 0))):
        assert volume(shape, 64, close_gaps=gaps) == pytest.approx(volume(shape, 64), rel=0.002)


FURNITURE = [
    dirt.ball(0.3, (0, 0.6, 0)),
    dirt.where(dirt.box((1, 0.8, 1), (0, -0.85, 0.6)), lambda x, y, z: y > -1.2),
    dirt.where(dirt.ball(0.4, (0, -0.4, -0.8)), lambda x, y, z: y < -0.4),
]
ROOM = dirt.inward(dirt.box((4, 2.5, 3)))
ROOMS = {
    "closed": ROOM,
    "no ceiling": dirt.where(ROOM, lambda x, y, z: y < 1.2),
    "loose walls": dirt.slit(ROOM, None),
    "thick walls": dirt.join(ROOM, dirt.box((4.4, 2.9, 3.4))),
    "slabs": dirt.join(
        *(
            dirt.box((4.4, 2.9, 3.4) * (1 - axis) + 0.2 * axis, way * axis * (2.1, 1.35, 1.6))
            for axis in np.eye(3)
            for way in (-1, 1)
        )
    ),
}


@pytest.mark.parametrize("name", ROOMS)
def test_a_scene_holds_air_and_solid_things(name):
    surface = wv.remesh(dirt.join(ROOMS[name], *FURNITURE), 96, sign="scene")
    assert_sound(surface)
    lamp, chest, bowl, air = (0, 0.6, 0), (0, -0.85, 0.6), (0, -0.55, -0.8), (1.2, 0, 0)
    assert winding_numbers([lamp, chest, bowl, air], *surface.numpy()).round().tolist() == [1, 1, 0, 0]
    assert_complete(surface, *ROOMS[name], 4.4 / 96, 300)


def test_a_scene_may_be_filled_and_leaves_a_plain_object_alone():
    assert volume(dirt.join(ROOM, *FURNITURE), 48, sign="scene", fill_cavities=True) == pytest.approx(30, rel=0.01)
    assert volume(dirt.where(dirt.ball(), lambda x, y, z: z < 0.9), 48, sign="scene") == pytest.approx(BALL, rel=0.02)


@pytest.mark.parametrize("name", ["furniture/KitchenPot.obj", "game/building-garage.glb", "downloads/288ead7c.glb"])
def test_real_files_get_nothing_new(shared, name):
    result = wv.Pipeline(128)(shared / "real" / name)
    assert (assert_sound(result.surface) > 0).all()
    assert result.fidelity.new_area < 0.005 and result.fidelity.growth < result.voxels.voxel_size[0]


def test_an_engine_keeps_its_inside_when_it_is_turned(shared):
    shape = wv.load_mesh(shared / "real/gltf/2CylinderEngine.glb").numpy()
    size, mesh = np.ptp(shape[0], axis=0).max() / 128, wv.Mesh(*shape)
    points = np.random.default_rng(0).uniform(*mesh.bounds, (20_000, 3))
    points = points[wv.BVH(mesh).closest(points).distance.numpy() > 3 * size]
    inside = wv.Pipeline(128)(shape).sdf.sample(points).numpy() < 0
    for seed in range(3):
        turned = wv.Pipeline(voxel_size=size)(dirt.turned(shape, seed)).sdf.sample(dirt.turned((points, None), seed)[0])
        assert ((turned.numpy() < 0) != inside).sum() < 0.03 * inside.sum()


@pytest.mark.parametrize(("name", "share"), [("research/lion.off", 0.17), ("furniture/bathtub.obj", 0.19)])
def test_close_gaps_fills_a_bust_and_a_tub(shared, name, share):
    mesh = wv.load_mesh(shared / "real" / name)
    assert volume(mesh, 64, close_gaps=64) / np.ptp(mesh.bounds, axis=0).max() ** 3 == pytest.approx(share, abs=0.02)
