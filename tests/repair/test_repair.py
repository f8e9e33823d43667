"""R1 to R4, on shapes whose solids are known."""

import dirt
import numpy as np
import pytest
import trimesh
from scipy.ndimage import binary_fill_holes
from surfaces import assert_repaired, distances_to, is_inside

import warpvdb as wv
from warpvdb._repair import ladder


def lattice_boxes(random, count):
    """Boxes with whole corners, so that faces, edges and corners meet in every way, and the cells that they fill."""
    cells, boxes = np.zeros((8, 8, 8), bool), []
    for low, size in zip(random.integers(0, 5, (count, 3)), random.integers(1, 4, (count, 3)), strict=True):
        cells[tuple(map(slice, low, low + size))] = True
        boxes.append(dirt.box(size, low + size / 2))
    return dirt.join(*boxes), cells


def soup(random, count, size):
    corners = random.random((count, 1, 3)) + random.normal(0, size, (count, 3, 3))
    return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


def samples_on(shape, count=300):
    return trimesh.sample.sample_surface(trimesh.Trimesh(*shape, process=False), count, seed=0)[0]


def assert_holds(mesh, shape, within):
    points = samples_on(shape)
    assert is_inside(points[distances_to(points, *mesh.numpy()) > within], *mesh.numpy()).all()


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_boxes_on_one_lattice_unite_exactly(seed, turned):
    shape, cells = lattice_boxes(np.random.default_rng(seed), 3 + 3 * seed)
    made = wv.repair(dirt.turned(shape, seed) if turned else shape)
    assert assert_repaired(made).sum() == pytest.approx(binary_fill_holes(cells).sum(), rel=3e-5)
    assert made.num_faces < 4 * len(shape[1])


@pytest.mark.parametrize("degrees", [1e-5, 1e-3, 0.1, 3, 45])
def test_turned_copies_of_a_prism_unite(degrees):
    """Their ends lie in two planes, and their sides cross at any small angle."""
    box = dirt.box()
    angle = np.radians(degrees)
    other = box[0] @ trimesh.transformations.rotation_matrix(angle, (0, 0, 1))[:3, :3], box[1]
    shared = 2 / (1 + np.sin(angle) + np.cos(angle))  # the octagon that two turned squares have in common
    for shape in dirt.join(box, other), dirt.turned(dirt.join(box, other)):
        (volume,) = assert_repaired(wv.repair(shape))
        assert volume == pytest.approx(2 - shared, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_soup_becomes_thin_walls(seed):
    shape = soup(np.random.default_rng(seed), 10 + 15 * seed, 0.25)
    made = wv.repair(shape)
    assert_repaired(made)
    assert_holds(made, shape, 1e-5)
    assert not any("voxels" in note for note in made.notes)


def test_a_soup_past_the_limit_goes_through_voxels_and_spares_a_sound_part(monkeypatch):
    monkeypatch.setattr(ladder, "most_cuts_for", lambda faces: 50 if faces < 200 else 10**6)
    tangle, box = soup(np.random.default_rng(0), 25, 0.25), dirt.box(at=(6, 0, 0))
    made = wv.repair(dirt.join(tangle, box))
    assert_repaired(made)
    assert any("went through voxels" in note for note in made.notes)
    assert [part.num_faces for part in made.split() if part.bounds[0, 0] > 5] == [12]
    assert_holds(made, tangle, 0.03)


@pytest.mark.parametrize("gap", [0.3, 1e-4, 1e-6])
def test_a_sound_mesh_comes_back_as_it_is_however_narrow_its_gaps(gap):
    shape = dirt.join(dirt.box(at=(-0.5, 0, 0)), dirt.box(at=(0.5 + gap, 0, 0)), dirt.ball(0.4, (0, 2, 0)))
    given = wv.Mesh(*shape)
    made = wv.repair(given)
    assert made.notes == ("It was sound already.",)
    for one, other in zip(made.numpy(), given.numpy(), strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("gap", [1e-4, 3e-6])
def test_closed_parts_stay_apart_beside_a_broken_one(gap):
    broken = dirt.where(dirt.ball(0.4, (0, 2, 0)), lambda x, y, z: z < 0.39)
    made = wv.repair(dirt.join(dirt.box(at=(-0.5, 0, 0)), dirt.box(at=(0.5 + gap, 0, 0)), broken))
    assert sorted(assert_repaired(made)) == pytest.approx([0.266, 1, 1], abs=2e-3)


def test_buried_shells_go_and_inside_out_ones_turn_and_voids_stay():
    outer, void, island = dirt.box((4, 4, 4)), dirt.inward(dirt.box((3, 3, 3))), dirt.box()
    buried, mirrored = dirt.box((0.2, 0.2, 0.2), (1.75, 0, 0)), dirt.inward(dirt.box(at=(5, 0, 0)))
    shape = dirt.join(outer, void, island, buried, mirrored)
    assert sorted(assert_repaired(wv.repair(shape))) == pytest.approx([-27, 1, 1, 64])
    assert sorted(assert_repaired(wv.repair(shape, fill_cavities=True))) == pytest.approx([1, 64])
    crossed = dirt.join(shape, dirt.inward(dirt.box(at=(5.5, 0, 0))))
    assert sorted(assert_repaired(wv.repair(crossed))) == pytest.approx([-27, 1, 1.5, 64])


@pytest.mark.parametrize("missing", range(0, 12, 3))
def test_a_bar_less_one_triangle_gets_it_back(missing):
    vertices, faces = dirt.box((60, 20, 10))
    made = wv.repair((vertices, np.delete(faces, missing, axis=0)))
    assert made.num_faces == 12 and assert_repaired(made).sum() == pytest.approx(12_000)


SPOILERS = [dirt.unweld, dirt.flip, dirt.repeat, dirt.degenerate, dirt.punch_holes, dirt.drop_faces, dirt.slit]


@pytest.mark.parametrize("spoil", [*SPOILERS, dirt.jitter, dirt.t_junctions, dirt.bury_junk])
def test_dirt_does_not_change_the_solid(spoil):
    random = np.random.default_rng(1)
    shape = dirt.blob(random)
    (volume,) = assert_repaired(wv.repair(spoil(shape, random)))
    assert volume == pytest.approx(dirt.volume(shape), rel=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 3), (1, 1e7), (1e-40, 0)])
def test_size_and_place_do_not_matter(scale, shift):
    vertices, faces = dirt.join(dirt.box(), dirt.box(at=(0.5, 0.25, 0)), dirt.sheet((0, 0, 0), (0, 0, 1), (0.2, 0, 0)))
    if scale < 1e-30:
        with pytest.raises(wv.LimitError, match="scale the mesh"):
            wv.repair((vertices * scale, faces))
        return
    made = wv.repair((vertices * scale + shift, faces))
    assert assert_repaired(made).sum() / scale**3 == pytest.approx(1.625 + 0.1 * 1.5e-3, rel=2e-5)


@pytest.mark.parametrize("thickness", [None, 0.05])
def test_a_sheet_stays_where_it_is_and_gets_a_second_side(thickness):
    sheet = dirt.turned(dirt.sheet((0, 0, 0), (2, 0, 0), (0, 1, 0)))
    other_diagonal = sheet[0], np.array([[1, 0, 3], [1, 3, 2]])
    longest = np.ptp(sheet[0], axis=0).max()
    for shape in sheet, dirt.join(sheet, dirt.inward(sheet)), dirt.join(sheet, other_diagonal):
        made = wv.repair(shape, thickness=thickness)
        assert assert_repaired(made).sum() == pytest.approx(2 * (thickness or longest / 1000), rel=0.01)
        assert distances_to(samples_on(sheet), *made.numpy()).max() < 1e-5


def test_a_cup_stays_open_unless_gaps_are_closed():
    cup = dirt.where(dirt.rod(0.25, (0, 0, 0), (0, 0, 1)), lambda x, y, z: z < 0.99)
    assert assert_repaired(wv.repair(cup)).sum() < 0.003
    assert assert_repaired(wv.repair(cup, close_gaps=160)).sum() == pytest.approx(0.191, rel=0.02)


def test_a_chamber_behind_a_leak_is_filled_and_the_walls_keep_their_faces():
    shape = dirt.slabs(0.01)
    made = wv.repair(shape)
    assert assert_repaired(made).max() == pytest.approx(1, abs=0.005)
    assert np.abs(made.bounds).max() == 0.5 and made.num_faces < 2000


@pytest.mark.parametrize(
    ("sign", "volume"), [("winding", 8), ("flood", 8), ("scene", 0.048 + 0.125), ("shell", 0.048 + 0.003)]
)
def test_the_other_signs(sign, volume):
    room = dirt.inward(dirt.box((2, 2, 2))) if sign == "scene" else dirt.box((2, 2, 2))
    made = wv.repair(dirt.join(room, dirt.box((0.5, 0.5, 0.5), (0, 0, -0.75))), sign=sign)
    assert assert_repaired(made).sum() == pytest.approx(volume, rel=0.02)


def test_small_pieces_can_be_dropped():
    shape = dirt.join(dirt.box(), dirt.ball(0.1, (2, 0, 0), 1), dirt.ball(0.01, (0, 1, 0), 1))
    assert [len(wv.repair(shape, min_part=share).split()) for share in (0, 0.05, 0.2)] == [3, 2, 1]
    assert "2 small pieces were dropped." in wv.repair(shape, min_part=0.2).notes


def test_runs_repeat_and_a_list_gives_what_each_mesh_gets():
    shapes = [lattice_boxes(np.random.default_rng(seed), 12)[0] for seed in (1, 2)]
    for shape, made in zip(shapes, wv.repair(shapes), strict=True):
        for one, other in zip(wv.repair(shape).numpy(), made.numpy(), strict=True):
            np.testing.assert_array_equal(one, other)


def test_bad_input_is_named():
    line = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0.0]]), [[0, 1, 2]]
    with pytest.raises(wv.InputError, match="mesh 1 of the list: no triangle of the mesh has any area"):
        wv.repair([dirt.box(), line])
    with pytest.raises(wv.InputError, match="it has no faces"):
        wv.repair((np.zeros((3, 3)), np.zeros((0, 3), int)))
    for option, value in {"thickness": 0, "tolerance": -1, "max_faces": 3, "min_part": 2, "sign": "up"}.items():
        with pytest.raises(wv.InputError, match=option):
            wv.repair(dirt.box(), **{option: value})


def test_real_files_are_sound_for_meshlib_too(shared):
    arrays, meshlib = (pytest.importorskip(f"meshlib.{name}") for name in ("mrmeshnumpy", "mrmeshpy"))
    for name in "real/robot/top_plate.stl", "real/print/extruder-cover.stl", "real/game/spider.obj":
        made = wv.repair(shared / name)
        assert_repaired(made)
        vertices, faces = made.numpy()
        assert not len(meshlib.findSelfCollidingTriangles(arrays.meshFromFacesVerts(faces, np.float32(vertices))))


def test_many_pegs_through_two_faces():
    pegs = [dirt.rod(0.25, (x, y, -1), (x, y, 1), 12) for x in range(12) for y in range(12)]
    (volume,) = assert_repaired(wv.repair(dirt.join(dirt.box((14, 14, 1), (5.5, 5.5, 0)), *pegs)))
    assert volume == pytest.approx(196 + 144 * 3 * 0.25**2, rel=1e-5)


@pytest.mark.parametrize("offset", [1e3, 1e4, 1e5, 1e6])
def test_a_float32_sheet_far_from_the_origin_gets_its_wall(offset):
    corners = np.float32([[0, 0, 0], [2, 0, 0], [2, 2, 0.5], [0, 2, 0]]) + np.float32(offset)
    made = wv.repair((corners, [[0, 1, 2], [0, 2, 3]]))
    found = made.inspect()
    assert found.closed and made.num_faces == 12 and made.self_intersections().shape[0] == 0
    assert found.volume == pytest.approx(4.123 * 0.002, rel=0.05)


@pytest.mark.parametrize("per_part", [False, True])
def test_it_stays_sound_in_another_unit(tmp_path, per_part):
    """Scaling rounds every point again, and the slivers between nearly flush faces are thin enough to cross then."""
    random = np.random.default_rng(0)
    vertices, faces = dirt.turned(lattice_boxes(random, 20)[0], 0)
    heap = vertices + random.normal(0, 1e-4, vertices.shape), faces
    vertices, faces = dirt.join(heap, dirt.box((0.1, 0.1, 0.1), vertices.min(axis=0) + 0.1))
    parts = (np.arange(len(faces)) >= len(heap[1])).astype(int)
    given = wv.Mesh(vertices, faces, unit="in", part_names=["heap", "box"], face_parts=parts)
    made = wv.repair(given, per_part=per_part)
    assert made.transformed(np.diag([0.0254, 0.0254, 0.0254, 1])).self_intersections().shape[0] > 0
    others = [made.converted(unit="cm")]
    for name in ("a.glb", "a.3mf"):
        made.save(tmp_path / name)
        others.append(wv.load_mesh(tmp_path / name))
    for other in others:
        assert other.self_intersections().shape[0] == 0 and other.inspect().closed
        assert other.num_faces <= made.num_faces and set(other.part_names) == {"heap", "box"}
        assert other.inspect().volume * (other.unit / made.unit) ** 3 == pytest.approx(made.inspect().volume, rel=1e-4)


def test_a_face_with_hundreds_of_holes_and_a_point_in_many_pairs():
    """On a GPU, subgroups share such an outline's triangles and such a point's moves."""
    pegs = [dirt.rod(0.2, (x, y, -1), (x, y, 1), 8) for x in range(7) for y in range(7)]
    plate = dirt.box((8, 8, 0.5), (3, 3, 0))
    expected = dirt.volume(plate) + 0.75 * sum(map(dirt.volume, pegs))
    for shape in dirt.join(plate, *pegs), dirt.turned(dirt.join(plate, *pegs)):
        assert assert_repaired(wv.repair(shape)) == pytest.approx([expected], rel=1e-5)
