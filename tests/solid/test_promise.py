"""The surface promise, with default options."""

import dirt
import numpy as np
import pytest
from surfaces import assert_complete, assert_sound, distances_to, winding_numbers

import warpvdb as wv


def voxel_size(shape, resolution):
    return np.ptp(shape[0][np.unique(shape[1])], axis=0).max() / resolution


def is_inside(point, surface):
    return winding_numbers([point], *surface.numpy())[0] > 0.5


@pytest.mark.parametrize("seed", range(24))
def test_dirty_meshes_give_the_clean_solid(seed):
    shape, clean, done = dirt.dirty_mesh(seed)
    resolution = (48, 64, 96)[seed % 3]
    surface = wv.remesh(shape, resolution)
    assert assert_sound(surface) == pytest.approx([dirt.volume(clean)], rel=0.01), done
    assert_complete(surface, *shape, voxel_size(shape, resolution))
    again = wv.remesh(shape, resolution)
    assert all(np.array_equal(one, other) for one, other in zip(surface.numpy(), again.numpy(), strict=True))


def test_clean_input_is_not_inflated_and_needs_no_repair():
    shape = dirt.blob(np.random.default_rng(1))
    result = wv.Pipeline(96)(shape)
    assert assert_sound(result.surface) == pytest.approx([dirt.volume(shape)], rel=1e-3)
    assert distances_to(result.surface.numpy()[0][::20], *shape, 16).mean() < 0.005 * voxel_size(shape, 96)
    assert str(result.findings) == "nothing to repair"


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e7), (1e-6, 0), (1e9, 0), (1, -3e3)])
def test_place_and_size_do_not_change_the_shape(scale, shift):
    vertices, faces = dirt.turned(dirt.where(dirt.ball(), lambda x, y, z: z < 0.95))
    unit, moved = wv.remesh((vertices, faces), 40), wv.remesh((vertices * scale + shift, faces), 40)
    assert_sound(moved)
    assert np.array_equal(moved.numpy()[1], unit.numpy()[1])
    assert np.abs((moved.numpy()[0] - shift) / scale - unit.numpy()[0]).max() < 1e-3


THIN = {
    "triangle": (np.eye(3), np.array([[0, 1, 2]])),
    "flat sheet": dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)),
    "wire": dirt.rod(1e-5, (0, 0, 0), (1, 0.4, 0.7), 3),
    "fin": dirt.join(dirt.ball(), dirt.sheet((0.5, 0, 0), (1.5, 0, 0.2), (0, 0.5, 0))),
    "whisker": dirt.join(dirt.ball(), dirt.rod(1e-3, (0, 0, 0), (1.7, 0.9, 0.3))),
    "needle": (
        np.array([[0, 0, 0], [0.2, 0, 0], [0, 0.2, 0], [0.5, 0.4, 2]]),
        np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]),
    ),
    **{f"plate {thickness}": dirt.turned(dirt.box((1, 1, thickness))) for thickness in (1e-4, 0.01, 0.02, 0.04)},
}


@pytest.mark.parametrize("name", THIN)
def test_thin_things_survive_in_one_piece(name):
    surface = wv.remesh(THIN[name], 56)
    assert len(assert_sound(surface)) == 1
    assert_complete(surface, *THIN[name], voxel_size(THIN[name], 56))
    if name.startswith("plate"):
        assert surface.num_vertices - surface.num_faces // 2 == 2, "the plate is pierced"


def test_a_one_sided_strip_becomes_a_ring():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)[:, None]
    spokes = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    across = 0.3 * (np.cos(angles / 2) * spokes + np.sin(angles / 2) * [0, 0, 1])
    ring = np.arange(80)
    faces = np.r_[np.c_[ring, ring + 1, ring + 41][:40], np.c_[ring, ring + 41, ring + 40][:40]] % 80
    surface = wv.remesh((np.r_[spokes + across, spokes - across], faces), 48)
    assert len(assert_sound(surface)) == 1
    assert surface.num_vertices - surface.num_faces // 2 == 0


@pytest.mark.parametrize("seed", range(6))
def test_sharp_edges_get_no_skin(seed):
    assert wv.Pipeline(50)(dirt.turned(dirt.box(), seed)).findings.thin_parts == 0


def test_any_heap_of_triangles_gives_a_sound_surface():
    for seed in range(6):
        random = np.random.default_rng(seed)
        shape = (
            random.random((30, 3)) if seed % 2 else random.integers(0, 4, (30, 3)) * 1.0,
            random.integers(0, 30, (60, 3)),
        )
        for options in ({"resolution": 24}, {"voxel_size": 0.125}):
            assert (assert_sound(wv.remesh(shape, **options)) > 0).all()


@pytest.mark.parametrize("resolution", [1, 2, 3])
def test_the_lowest_resolutions_keep_something(resolution):
    assert len(assert_sound(wv.remesh(dirt.ball(), resolution))) == 1


NESTED = {
    "hollow": ([dirt.ball(), dirt.inward(dirt.ball(0.6))], [-0.216, 1]),
    "hollow, inside out": ([dirt.inward(dirt.ball()), dirt.ball(0.6)], [-0.216, 1]),
    "ball in a hollow": ([dirt.ball(), dirt.inward(dirt.ball(0.7)), dirt.ball(0.4)], [-0.343, 0.064, 1]),
    "hollow in a holed ball": (
        [dirt.where(dirt.ball(), lambda x, y, z: z < 0.98), dirt.inward(dirt.ball(0.6))],
        [-0.216, 1],
    ),
    "buried": ([dirt.ball(), dirt.ball(0.6)], [1]),
    "buried and scrambled": ([dirt.ball(), dirt.flip(dirt.ball(0.6), np.random.default_rng(0))], [1]),
    "mirrored part sticking out": ([dirt.ball(), dirt.inward(dirt.ball(at=(1, 0, 0)))], [27 / 16]),
}


@pytest.mark.parametrize("name", NESTED)
def test_only_modelled_voids_stay(name):
    parts, wanted = NESTED[name]
    unit = dirt.volume(dirt.ball())
    assert np.sort(assert_sound(wv.remesh(dirt.join(*parts), 56))) / unit == pytest.approx(wanted, rel=0.015)
    filled = assert_sound(wv.remesh(dirt.join(*parts), 56, fill_cavities=True))
    assert filled / unit == pytest.approx([max(wanted)], rel=0.015)


@pytest.mark.parametrize("face", [0, 5, 10])
def test_a_void_stays_under_a_lost_triangle_of_its_wall(face):
    vertices, faces = dirt.box((2.4, 2.4, 2.4))
    wall = vertices, np.delete(faces, face, axis=0)
    hollow = dirt.join(wall, dirt.inward(dirt.box((2, 2, 2))))
    assert np.sort(assert_sound(wv.remesh(hollow, 48))) == pytest.approx([-8, 2.4**3], rel=0.01)
    assert wv.repair(hollow).inspect().volume == pytest.approx(2.4**3 - 8, rel=1e-5)
    mirrored = dirt.join(wall, dirt.inward(dirt.box((1, 1, 1), (0, 0, 1))))
    assert wv.repair(mirrored).inspect().volume == pytest.approx(2.4**3 + 0.3, rel=1e-5)


def test_a_room_walled_in_by_separate_parts_is_filled():
    slabs = [dirt.box(1.2 - np.eye(3)[axis], 0.45 * way * np.eye(3)[axis]) for axis in range(3) for way in (-1, 1)]
    result = wv.Pipeline(48)(dirt.join(*slabs))
    assert len(assert_sound(result.surface)) == 1
    assert result.findings.voids_filled == 1


@pytest.mark.parametrize("spoil", [None, dirt.slit, dirt.flip])
@pytest.mark.parametrize(("height", "filled"), [(0.95, True), (0.85, True), (0.3, False), (-0.3, False)])
def test_a_narrow_opening_is_a_hole_and_a_wide_one_is_not(height, filled, spoil):
    shape = dirt.where(dirt.ball(), lambda x, y, z: z < height)
    surface = wv.remesh(spoil(shape, np.random.default_rng(0)) if spoil else shape, 48)
    assert_sound(surface)
    assert is_inside((0, 0, -0.6), surface) == filled


def test_a_box_with_no_lid_stays_open_and_a_sieve_is_filled():
    assert not is_inside((0, 0, 0), wv.remesh(dirt.where(dirt.box(), lambda x, y, z: z < 0.4), 24))
    sieve = dirt.where(dirt.ball(), lambda x, y, z: np.random.default_rng(0).random(len(x)) > 0.3)
    assert assert_sound(wv.remesh(sieve, 48)) == pytest.approx([dirt.volume(dirt.ball())], rel=0.03)


def test_a_cap_is_smooth():
    vertices, faces = dirt.rod(0.4, (0, 0, 0), (0, 0, 1), 64)
    vertices[:, :2] *= np.where(vertices[:, 2:] < 0.5, 4, 1)
    cone = dirt.where((vertices, faces), lambda x, y, z: z < 0.99)
    turn = dirt.turned((np.eye(3), None))[0]
    result = wv.Pipeline(160)((cone[0] @ turn, cone[1]))
    points = result.surface.numpy()[0] @ turn.T
    cap = points[(np.hypot(*points[:, :2].T) < 0.35) & (points[:, 2] > 0.5)]
    assert len(cap) > 500 and np.abs(cap[:, 2] - 1).max() < 0.03 * result.voxels.voxel_size[0]
    assert (result.findings.holes_capped, result.findings.boundary_edges) == (1, 64)


@pytest.mark.parametrize("seed", range(3))
def test_buried_faces_leave_no_groove(seed):
    halves = dirt.join(dirt.box((0.5, 1, 1), (-0.25, 0, 0)), dirt.box((0.7, 1, 1), (0.15, 0, 0)))
    turn = dirt.turned((np.eye(3), None), seed)[0]
    result = wv.Pipeline(48)((halves[0] @ turn, halves[1]))
    points = np.sort(np.abs(result.surface.numpy()[0] @ turn.T), axis=1)
    assert np.abs(points[points[:, 1] < 0.4, 2] - 0.5).max() < 0.1 * result.voxels.voxel_size[0]
    assert result.findings.overlaps


def test_findings_count_what_was_wrong():
    vertices, faces = dirt.box()
    result = wv.Pipeline(16)((vertices, np.r_[faces[:2, ::-1], faces[2:], faces[:3], [[0, 0, 1]]]))
    assert result.findings.sentences() == [
        "3 repeated faces counted once",
        "1 degenerate face ignored",
        "2 flipped faces turned outward",
    ]


def test_the_shared_suite_holds(judge, device):
    faults = {case.name: judge.judge(case, 64, judge.warpvdb_remesh(device))[1] for case in judge.cases.suite()}
    assert len(faults) >= 35 and {name: found for name, found in faults.items() if found} == {}
