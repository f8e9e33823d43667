import dirt
import numpy as np
import pytest
from surfaces import assert_sound, distances_to

import warpvdb as wv
from warpvdb._surface.simplify.intake import join_scaled, scale_of
from warpvdb._surface.simplify.removal import remove_vertices

SHAPES = {
    "blob": dirt.dirty_mesh(4)[0],
    "far box": (dirt.turned(dirt.box())[0] + 1e7, dirt.box()[1]),
    "bowl": dirt.where(dirt.ball(), lambda x, y, z: z < 0),
    "hollow": dirt.join(dirt.ball(), dirt.inward(dirt.ball(0.6))),
    "whisker": dirt.join(dirt.ball(), dirt.rod(1e-3, (0, 0, 0), (1.7, 0.9, 0.3))),
}


@pytest.mark.parametrize("budget", [300, 3000])
@pytest.mark.parametrize("name", SHAPES)
def test_a_budget_keeps_topology_volume_and_shape(name, budget):
    full, small = wv.Pipeline(36)(SHAPES[name]), wv.remesh(SHAPES[name], 36, max_faces=budget)
    assert 0.9 * budget < small.num_faces <= budget
    assert np.sort(assert_sound(small)) == pytest.approx(np.sort(assert_sound(full.surface)), rel=1e-3)
    assert 2 * small.num_vertices - small.num_faces == 2 * full.surface.num_vertices - full.surface.num_faces
    errors = distances_to(full.surface.numpy()[0][::11], *small.numpy(), 60) / full.voxels.voxel_size[0]
    assert errors.mean() < (0.25 if budget == 300 else 0.04)


def test_a_sharp_box_needs_few_faces_and_repeats_itself():
    one, other = (wv.remesh(dirt.turned(dirt.box()), 24, method="sharp", max_faces=40) for _ in range(2))
    assert distances_to(dirt.turned(dirt.box())[0], *one.numpy()).max() < 0.01
    assert np.array_equal(one.numpy()[0], other.numpy()[0])


def test_a_roomy_budget_changes_nothing():
    assert np.array_equal(wv.remesh(dirt.ball(), 12, max_faces=10**6).numpy()[0], wv.remesh(dirt.ball(), 12).numpy()[0])


def test_a_budget_that_the_parts_cannot_meet_drops_one_and_says_so():
    small = wv.remesh(dirt.join(dirt.box(), dirt.box((0.3, 0.3, 0.3), at=(2, 0, 0))), 24, max_faces=7)
    assert small.num_faces <= 7 and len(assert_sound(small)) == 1 and "smallest piece was dropped" in small.notes[0]
    with pytest.raises(wv.InputError, match="max_faces.*0"):
        wv.remesh(dirt.box(), max_faces=0)


def crowded(seed):
    """Curved sheets and solids that nearly touch, where thinning makes crossings and has to put vertices back."""
    random = np.random.default_rng(seed)
    bowl = dirt.where(dirt.ball(), lambda x, y, z: z < 0.3)
    shells = [dirt.ball(0.8), dirt.inward(dirt.ball(0.8 - 10 ** random.uniform(-3, -1.5)))]
    plate = dirt.turned(dirt.box((2.4, 2.4, 10 ** random.uniform(-3, -1.5))), seed)
    return dirt.join(bowl, plate, *shells)


@pytest.mark.parametrize("method", [None, "marching", "fitted"])
@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_surface_stays_sound_under_a_small_budget(seed, method):
    full, small = (wv.remesh(crowded(seed), 48, method=method, max_faces=most) for most in (None, 1500))
    assert full.num_faces > 8 * small.num_faces and len(assert_sound(small)) >= 1
    assert len(small.self_intersections()) == 0


@pytest.mark.parametrize("method", [None, "sharp", "fitted"])
@pytest.mark.parametrize("max_faces", [None, 600])
def test_each_mesh_of_a_list_gets_what_it_would_alone(method, max_faces):
    shapes = [SHAPES["bowl"], dirt.box((1, 1, 0.004)), crowded(1), dirt.box((1, 0.02, 0.02)), SHAPES["blob"]]
    for shape, made in zip(shapes, wv.remesh(shapes, 28, method=method, max_faces=max_faces), strict=True):
        alone = wv.remesh(shape, 28, method=method, max_faces=max_faces)
        assert all(map(np.array_equal, made.numpy(), alone.numpy())) and made.notes == alone.notes


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_flat_faces_stay_exact_under_a_budget(scale):
    vertices, faces = dirt.turned(dirt.box((1, 0.7, 0.4)))
    small = wv.remesh((vertices * scale, faces), 64, method="fitted", max_faces=200)
    assert assert_sound(small).sum() == pytest.approx(0.28 * scale**3, rel=2e-4)
    assert distances_to(small.numpy()[0] / scale, vertices, faces).max() < 0.05 / 64


def test_two_vertices_that_go_in_one_turn_do_not_make_the_same_edge():
    """Each piece is a flat pillow round a bent square. Its two poles would both leave the square's shorter diagonal."""
    pillow = np.array([[1, 0, 0], [0, 2, 0], [-1, 0, 0], [0, -2, 0], [0, 0, 0.01], [0, 0, -0.01]])
    faces = np.array([[k, (k + 1) % 4, 4] for k in range(4)] + [[(k + 1) % 4, k, 5] for k in range(4)])
    pillows = wv.Mesh(*dirt.join(*((pillow + [5 * (i % 30), 5 * (i // 30), 0], faces) for i in range(900))))
    joined, _ = join_scaled([pillows._arrays], [scale_of(pillows.bounds)])
    removals = remove_vertices(joined, 100)
    targets = removals.targets.numpy().reshape(-1, 6)[:, 4:]
    rings = removals.rings.numpy().reshape(900, 6, -1)[:, 4:]
    left_diagonal = (targets != 0) & (rings[..., :4] >= 0).all(axis=2)
    assert left_diagonal.any(axis=1).sum() > 200
    assert not (left_diagonal.all(axis=1) & (targets[:, 0] % 2 == targets[:, 1] % 2)).any()


@pytest.mark.parametrize("method", [None, "fitted"])
@pytest.mark.parametrize("shape", ["disc", "saddle", "bowl"])
def test_a_sheet_keeps_its_outline_under_a_budget(shape, method):
    vertices, faces = dirt.where(dirt.ball(level=4), lambda x, y, z: z < 0)
    x, y, z = vertices.T
    vertices = np.column_stack([x, y, {"disc": 0 * z, "saddle": 0.4 * x * y, "bowl": z}[shape]])
    sheet = dirt.turned((vertices, faces))
    small = wv.remesh(sheet, 96, method=method, max_faces=1000)
    outside = wv.BVH(small).signed_distance(sheet[0][np.unique(faces)]).distance.numpy()
    assert outside.max() * 48 < 3.5  # voxels; the rim has teeth of three


@pytest.mark.parametrize("seed", [2, 3, 8])
def test_a_thin_plate_keeps_its_volume_with_very_few_faces(seed):
    small = wv.remesh(dirt.turned(dirt.box((1, 1, 0.01)), seed), 128, method="fitted", max_faces=20)
    assert assert_sound(small).sum() == pytest.approx(0.01, rel=0.03)


def test_thin_plates_keep_their_volume_with_a_boxs_twelve_faces():
    plates = [dirt.turned(dirt.box((1, 1, 0.01)), seed) for seed in range(100, 120)]
    for small in wv.remesh(plates, 64, method="fitted", max_faces=12):
        assert assert_sound(small).sum() == pytest.approx(0.01, rel=0.03)


def test_a_grille_with_too_many_holes_for_the_budget_becomes_a_plate_and_not_a_block():
    places = np.linspace(-0.5, 0.5, 13)
    bars = [dirt.box((1.02, 0.02, 0.02), (0, a, 0)) for a in places] + [
        dirt.box((0.02, 1.02, 0.02), (a, 0, 0)) for a in places
    ]
    small = wv.remesh(dirt.join(*bars, dirt.ball(0.3)), 64, max_faces=600)
    assert small.num_faces > 500 and 0.11 < assert_sound(small).sum() < 0.2 and "closed" in small.notes[0]
