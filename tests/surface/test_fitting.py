import pickle

import dirt
import numpy as np
import pytest
import trimesh
from surfaces import assert_sound, distances_to

import warpvdb as wv


def arrays(mesh):
    return np.array(mesh.vertices), np.array(mesh.faces)


def turned(mesh, seed):
    return mesh.apply_transform(trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3)))


def assert_finished(surface):
    volumes = assert_sound(surface)
    assert len(surface.self_intersections()) == 0
    return volumes.sum()


def largest_distance(one, other):
    one, other = (wv.Mesh(each.vertices, each.faces) for each in (one, other))
    points = np.r_[one.sample_surface(5000).points.numpy(), one.numpy()[0]]
    return wv.BVH(other).closest(points).distance.numpy().max()


def clutter(seed):
    """Blocks, plates, rods and loose triangles that pass through each other."""
    random, parts = np.random.default_rng(seed), []
    for i in range(8):
        part = trimesh.creation.box(10 ** random.uniform(-2.3, 0, 3)) if i % 3 else trimesh.creation.cone(0.1, 0.6, 7)
        parts.append(turned(part, 10 * seed + i).apply_translation(random.uniform(-0.3, 0.3, 3)))
    parts.append(trimesh.Trimesh(random.uniform(-0.5, 0.5, (9, 3)), np.arange(9).reshape(3, 3)))
    return arrays(trimesh.util.concatenate(parts))


@pytest.mark.parametrize("method", ["marching", "sharp", "fitted"])
@pytest.mark.parametrize(("seed", "shift"), [(0, 0), (1, 0), (2, 600), (3, 1e7)])
def test_no_faces_cross_on_clutter_near_or_far(method, seed, shift):
    vertices, faces = clutter(seed)
    surface = wv.remesh((vertices + shift, faces), 40, method=method)
    assert_finished(surface)
    assert surface.vertices.numpy().dtype == (np.float64 if shift > 1e6 else np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_no_faces_cross_in_a_sharp_surface_from_values(seed):
    field = wv.mesh_to_sdf(clutter(seed), 32)
    sharp = field.surface(method="sharp")
    assert_finished(sharp)
    assert sharp.num_faces > field.surface().num_faces
    assert np.array_equal(field.surface(method="fitted").numpy()[0], sharp.numpy()[0])


@pytest.mark.parametrize("method", ["sharp", "fitted"])
def test_faces_on_the_samples_keep_their_edges(method):
    cube = trimesh.creation.box((1, 1, 1))
    surface = wv.remesh(cube, voxel_size=0.125, method=method)
    assert assert_finished(surface) == pytest.approx(1, abs=0.004)
    assert largest_distance(cube, surface) < 0.125 * 0.05


@pytest.mark.parametrize(("seed", "voxels"), [(0, 0.1), (1, 0.4), (2, 1.0), (None, 0.3)])
def test_a_thin_plate_gets_its_thickness_back(seed, voxels):
    plate = trimesh.creation.box((1, 0.8, voxels / 48))
    plate = plate if seed is None else turned(plate, seed)
    result = wv.Pipeline(voxel_size=1 / 48, method="fitted")(plate)
    assert assert_finished(result.surface) == pytest.approx(plate.volume, rel=0.03)
    assert np.median(result.surface.thickness().numpy()) == pytest.approx(voxels / 48, rel=0.01)
    assert result.fidelity.thickened_area < 0.01 and not result.fidelity.warnings
    assert "method='fitted'" in wv.Pipeline(voxel_size=1 / 48, method="marching")(plate).fidelity.warnings[0]


def test_a_sheet_becomes_thin_and_stays_closed():
    ball = trimesh.creation.icosphere(3)
    bowl = trimesh.Trimesh(ball.vertices, ball.faces[ball.triangles_center[:, 2] < -0.2])
    result = wv.Pipeline(voxel_size=0.05, method="fitted")(bowl)
    assert 0.05 < assert_finished(result.surface) / bowl.area / 0.05 < 0.15
    assert not result.fidelity.warnings


def test_a_hole_in_a_thin_washer_has_its_diameter():
    washer = trimesh.creation.annulus(0.1, 0.5, 0.01, sections=96)
    vertices = wv.remesh(washer, 40, method="fitted").numpy()[0]
    assert np.linalg.norm(vertices[:, :2], axis=1).min() == pytest.approx(0.1, abs=0.001)
    assert np.abs(vertices[:, 2]).max() == pytest.approx(0.005, abs=0.001)


def test_caps_stay_and_buried_faces_attract_nothing():
    ball = trimesh.creation.icosphere(3)
    holed = trimesh.Trimesh(ball.vertices, ball.faces[ball.triangles_center[:, 2] < 0.93])
    volume = assert_finished(wv.remesh(holed, 32, method="fitted"))
    assert volume == pytest.approx(wv.remesh(holed, 32).inspect().volume, rel=0.01)

    outer = turned(trimesh.creation.box((1, 1, 1)), 4)
    both = trimesh.util.concatenate([outer, outer.copy().apply_scale(0.97)])
    surface = wv.remesh(both, 32, method="fitted")
    assert distances_to(surface.numpy()[0], *arrays(outer)).max() < 0.002


@pytest.mark.parametrize("options", [{"offset": 0.1}, {"sign": "shell", "thickness": 0.2}])
def test_fitting_does_not_undo_an_offset(options):
    fitted, sharp = (wv.remesh(dirt.box(), 24, method=method, **options) for method in ("fitted", "sharp"))
    assert np.array_equal(fitted.numpy()[0], sharp.numpy()[0])


def test_fitting_repeats_itself_and_works_far_off():
    vertices, faces = clutter(5)
    one, other = (wv.remesh((vertices, faces), 40, method="fitted") for _ in range(2))
    assert np.array_equal(one.numpy()[0], other.numpy()[0])
    far = wv.remesh((vertices + 1e8, faces), 40, method="fitted")
    assert far.inspect().volume == pytest.approx(one.inspect().volume, rel=0.02)


@pytest.mark.parametrize("voxels", [0.05, 0.3, 1.0, 1.7])
@pytest.mark.parametrize("kind", ["plate", "washer", "tube", "wire", "flange"])
def test_by_default_a_thin_closed_part_keeps_its_volume(kind, voxels):
    thin = voxels / 48
    body = trimesh.creation.box((0.25, 0.25, 0.25))
    part = {
        "plate": lambda: trimesh.creation.box((1, 0.8, thin)),
        "washer": lambda: trimesh.creation.annulus(0.2, 0.5, thin, sections=48),
        "tube": lambda: trimesh.creation.annulus(0.2, 0.2 + thin, 1, sections=48),
        "wire": lambda: trimesh.creation.cylinder(max(thin, 0.01) / 2, 1, sections=24),
        "flange": lambda: wv.Mesh(*arrays(body)).union(trimesh.creation.box((1, 1, thin))).to_trimesh(),
    }[kind]()
    made = wv.remesh(turned(part, 3), voxel_size=1 / 48)
    assert assert_finished(made) == pytest.approx(part.volume, rel=0.05)


@pytest.mark.parametrize("at", [(0, 0, 0.02), (0.3, 0.3, 0.3)], ids=["buried", "loose"])
def test_a_stray_triangle_does_not_stop_a_flange_from_keeping_its_volume(at):
    part = wv.Mesh(*dirt.box((0.25, 0.25, 0.25))).union(dirt.box((1, 1, 0.5 / 48)))
    stray = np.eye(3) * 0.02 + at, np.array([[0, 1, 2]])
    made = wv.remesh(dirt.turned(dirt.join(part.numpy(), stray)), voxel_size=1 / 48)
    assert assert_finished(made) == pytest.approx(part.inspect().volume, rel=0.05)


@pytest.mark.parametrize("method", [None, "fitted"])
def test_no_speck_is_turned_inside_out(method):
    random = np.random.default_rng(0)
    places = 5 * np.argwhere(np.ones((6, 6, 6))) + random.random((216, 3))
    specks = [dirt.ball(random.uniform(0.1, 0.7), at, level=2) for at in places]
    volumes = assert_sound(wv.remesh(dirt.join(*specks), voxel_size=1, method=method))
    assert len(volumes) == 216 and (volumes > 0).all()


def test_a_whisker_on_a_body_is_no_reason_to_fit_but_one_beside_it_is():
    for start, is_fitted in (((0, 0, 0), False), ((1.3, 0, 0), True)):
        shape = dirt.join(dirt.ball(), dirt.rod(0.01, start, (1.7, 0.9, 0.3)))
        plain = wv.remesh(shape, 32, method="marching").numpy()[0]
        assert np.array_equal(wv.remesh(shape, 32).numpy()[0], plain) != is_fitted


def test_only_meshes_with_thin_closed_parts_are_fitted():
    plate, sheet = dirt.box((1, 1, 0.004)), dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0))
    shapes = [dirt.ball(), plate, sheet, dirt.box()]
    for shape, made in zip(shapes, wv.remesh(shapes, 32), strict=True):
        wanted = wv.remesh(shape, 32, method="fitted" if shape is plate else "marching")
        assert np.array_equal(made.numpy()[0], wanted.numpy()[0])


def slotted(gap):
    blocks = [trimesh.creation.box((0.5, 0.1, 0.1)).apply_translation((0, y, 0)) for y in (0, 0.1 + gap)]
    return turned(trimesh.util.concatenate(blocks), 1)


def test_voxels_that_join_the_parts_of_a_sound_input_say_so():
    joined, apart = (wv.Pipeline(32)(slotted(gap)) for gap in (0.002, 0.05))
    assert "2 separate shells" in joined.summary() and "`repair`" in joined.fidelity.warnings[0]
    assert "repair" not in apart.summary() and not apart.fidelity.warnings
    assert "repair" not in wv.Pipeline(32)(dirt.join(dirt.box(), dirt.ball(0.2))).summary()


def test_a_tolerance_alone_is_a_repair():
    part = turned(trimesh.creation.annulus(3, 10, 0.2, sections=192), 0)
    result = pickle.loads(pickle.dumps(wv.Pipeline(tolerance=0.02)))(part)
    assert_finished(result.surface)
    assert max(largest_distance(part, result.surface), largest_distance(result.surface, part)) <= 0.02
    assert result.surface.num_faces < len(part.faces) / 2 and not result.fidelity.warnings
    for same in wv.repair(part, tolerance=0.02), wv.remesh(part, tolerance=0.02):
        assert np.array_equal(same.numpy()[0], result.surface.numpy()[0])
    assert len(wv.remesh(slotted(0.0002), tolerance=0.003).split()) == 2


def test_a_resolution_or_method_that_is_given_wins():
    plate = trimesh.creation.box((1, 1, 0.004))
    result, full = wv.Pipeline(24, tolerance=0.002)(plate), wv.remesh(plate, 24)
    assert result.voxels.voxel_size[0] == pytest.approx(1 / 24) and result.surface.num_faces < full.num_faces / 4
    assert max(largest_distance(full, result.surface), largest_distance(result.surface, full)) <= 0.002
    assert wv.remesh(plate, tolerance=0.01, method="marching").inspect().volume > 3 * plate.volume


def test_a_tolerance_with_an_offset_or_a_budget():
    ball = trimesh.creation.icosphere(4)
    radii = np.linalg.norm(wv.remesh(ball, tolerance=0.02, offset=0.2).numpy()[0], axis=1)
    assert np.abs(radii - 1.2).max() < 0.025
    result = wv.Pipeline(24, tolerance=0.001, max_faces=100)(ball)
    assert result.surface.num_faces <= 100 and "gave way" in result.findings.notes[-1]


@pytest.mark.parametrize(
    ("tolerance", "error"), [(1e-7, wv.LimitError), (0, wv.InputError), (np.nan, wv.InputError), ("1", wv.InputError)]
)
def test_a_tolerance_that_cannot_be_kept_is_refused(tolerance, error):
    with pytest.raises(error, match="tolerance"):
        wv.remesh(dirt.box(), tolerance=tolerance, offset=0.1)


def test_the_commands_take_a_tolerance(tmp_path):
    from warpvdb._cli.parser import build_parser
    from warpvdb._jobs.task import Task

    def options(flags):
        given = vars(build_parser().parse_args(["remesh", "in.stl", "out.stl", *flags.split()]))
        task = Task.checked(
            "remesh", {name: given[name] for name in given.keys() & {"method", "resolution", "tolerance"}}
        )
        return task.options["resolution"], task.options["method"]

    assert options("--tolerance 1") == (None, None)
    assert options("--tolerance 1 --method marching") == (None, "marching")
    assert options("--tolerance 1 -r 20") == (20, None)
    assert options("--fitted") == (256, "fitted")
    (tmp_path / "in").mkdir()
    trimesh.creation.box((1, 1, 0.004)).export(tmp_path / "in" / "plate.stl")
    wv.process_folder(tmp_path / "in", tmp_path / "out", tolerance=0.001, workers=1)
    (made,) = map(wv.load_mesh, (tmp_path / "out").glob("*.ply"))
    assert made.num_faces < 100 and made.inspect().volume == pytest.approx(0.004, rel=0.2)


@pytest.mark.parametrize("shift", [0, 1e8])
def test_thickness_of_known_walls(shift):
    def thickness(mesh):
        return wv.Mesh(mesh.vertices + shift, mesh.faces).thickness().numpy()

    plate = turned(trimesh.creation.box((3, 2, 0.1)), 0)
    assert thickness(plate) == pytest.approx(0.1, rel=1e-3)
    plate.invert()
    plate.unmerge_vertices()
    assert thickness(plate) == pytest.approx(0.1, rel=1e-3)
    assert thickness(trimesh.creation.icosphere(3)) == pytest.approx(2, rel=0.02)
    assert thickness(trimesh.creation.annulus(0.8, 1, 3, sections=64)) == pytest.approx(0.2, rel=0.01)
    assert np.isinf(thickness(trimesh.Trimesh(np.eye(3), [[0, 1, 2]]))).all()


@pytest.mark.parametrize("sections", [4, 12, 64])
@pytest.mark.parametrize("degrees", [0, 15, 90])
def test_the_thinnest_wall_may_lie_between_the_middles_of_two_bores(degrees, sections):
    bore = trimesh.creation.cylinder(3, 80, sections=sections).apply_translation((3.15, 0, 0))
    other = bore.copy().apply_transform(trimesh.transformations.euler_matrix(np.radians(degrees), 0, np.pi))
    block = wv.Mesh(*dirt.box((30, 30, 30))).difference(bore).difference(other)
    for mesh in block, wv.Mesh(*dirt.inward(dirt.turned(block.numpy()))):
        assert mesh.thickness().numpy().min() == pytest.approx(0.3, rel=1e-3)


def test_the_thinnest_wall_may_lie_under_the_tip_of_a_drill():
    drill = trimesh.creation.cone(9, 5.7, sections=24).apply_translation((1, 2, -1))
    block = wv.Mesh(*dirt.box((30, 30, 5), (0, 0, 2.5))).difference(drill)
    assert block.thickness().numpy().min() == pytest.approx(0.3, rel=1e-3)


def test_a_large_fan_that_is_folded_over_itself_still_crosses():
    vertices, faces = dirt.rod(1, (0, 0, 0), (0, 0, 2), 2000)
    assert not wv.Mesh(vertices, faces).self_intersections().shape[0]
    vertices[np.argmax(vertices[:, 0] + vertices[:, 2]), :2] = 0.5, 0.1
    soup = wv.Mesh(vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3))  # it has no fans
    pairs = wv.Mesh(vertices, faces).self_intersections().numpy()
    assert len(pairs) > 50 and np.array_equal(pairs, soup.self_intersections().numpy())


def test_by_default_what_is_not_a_thin_closed_part_stays_as_it_was_marched():
    sheet = dirt.sheet((0, 0, 1), (1, 0, 0), (0, 1, 0))
    shape = dirt.join(dirt.turned(dirt.box((0.5, 0.5, 0.5))), dirt.box((1, 1, 0.004), at=(0, 0, -1)), sheet)
    made, plain = (wv.remesh(shape, 48, method=method).numpy()[0] for method in (None, "marching"))
    assert np.array_equal(made[made[:, 2] > -0.8], plain[plain[:, 2] > -0.8])
    assert np.ptp(made[made[:, 2] < -0.8, 2]) < 0.2 * np.ptp(plain[plain[:, 2] < -0.8, 2])
