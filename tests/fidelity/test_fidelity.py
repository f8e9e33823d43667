import dataclasses
import gc
import pickle
import re
import weakref

import dirt
import numpy as np
import pytest
import trimesh

import warpvdb as wv
from warpvdb._fidelity.fidelity import measure_fidelity
from warpvdb._fidelity.intent import Intent
from warpvdb._solid.options import SolidOptions

SHEET = (np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]]))
NOTHING = (np.zeros((0, 3)), np.zeros((0, 3), int))


def box(sides=(1, 1, 1), center=(0, 0, 0)):
    shape = trimesh.creation.box(sides)
    return np.array(shape.vertices) + center, np.array(shape.faces)


def ball(radius=1.0, center=(0, 0, 0)):
    shape = trimesh.creation.icosphere(3, radius)
    return np.array(shape.vertices) + center, np.array(shape.faces)


def both(one, other):
    return np.vstack([one[0], other[0]]), np.vstack([one[1], other[1] + len(one[0])])


def turned(mesh):
    return mesh[0] @ trimesh.transformations.euler_matrix(0.4, 0.7, 0.2)[:3, :3], mesh[1]


def lidless():
    vertices, faces = box()
    return vertices, faces[vertices[faces][:, :, 2].min(axis=1) < 0]


def judged(source, surface, voxel_size, **options):
    """The fidelity of a surface that is made by hand, so that its figures are known."""
    max_faces = options.pop("max_faces", None)
    meshes = (wv.Mesh(*each)._arrays for each in (source, surface))
    return measure_fidelity(*meshes, voxel_size, Intent(SolidOptions(**options), max_faces))


def named_resolution(fidelity):
    (warning,) = fidelity.warnings
    return int(re.search(r"use resolution (\d+)", warning)[1])


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e9)])
def test_a_box_in_a_larger_one(scale, shift):
    source, surface = ((vertices * scale + shift, faces) for vertices, faces in (box(), box((1.2, 1.2, 1.2))))
    found = wv.compare(source, surface, within=0.1001 * scale)
    beside = np.maximum(np.abs(np.linspace(-0.6, 0.6, 1201)) - 0.5, 0) ** 2
    distances = np.sqrt(0.01 + beside + beside[:, None])
    assert found.mean_distance / scale == pytest.approx(distances.mean(), rel=0.005)
    assert found.new_area == pytest.approx((distances > 0.1001).mean(), abs=0.015)
    assert found.largest_distance / scale == pytest.approx(0.03**0.5, rel=1e-5)
    assert (found.growth / scale, found.volume / scale**3) == pytest.approx((0.1, 1.728), rel=1e-5)
    assert wv.compare(source, surface, within=0.01 * scale).lost_area == 0  # it is inside
    assert wv.compare(surface, source, within=0.05 * scale).lost_area == 1


def test_a_float32_mesh_far_from_the_origin_equals_itself():
    vertices, faces = turned(box())
    mesh = (vertices + 1e5).astype(np.float32), faces
    found = wv.compare(mesh, mesh, within=1e-4)
    assert found.largest_distance < 1e-6 and (found.new_area, found.lost_area, found.growth) == (0, 0, 0)


def test_lost_area_counts_only_what_can_be_seen():
    two = both(box(), box(center=(3, 0, 0)))
    assert wv.compare(two, box()).lost_area == pytest.approx(0.5, abs=0.02)
    assert wv.compare(box(), two).new_area == pytest.approx(0.5, abs=0.02)
    hollow = both(box((1.1, 1.1, 1.1)), (box((0.9, 0.9, 0.9))[0], box()[1][:, ::-1]))
    assert wv.compare(both(box(), ball(0.3)), hollow).lost_area == 0
    share = 4 * np.pi * 0.3**2 / (5 + 4 * np.pi * 0.3**2)
    assert 0.5 * share < wv.compare(both(lidless(), ball(0.3)), hollow).lost_area < share


def test_inputs_lists_and_devices(tmp_path):
    wv.Mesh(*ball()).save(tmp_path / "ball.ply")
    found = wv.compare(ball(), box())
    assert found.within == pytest.approx(0.02) and found == wv.compare(tmp_path / "ball.ply", wv.Mesh(*box()))
    assert found == wv.compare(trimesh.Trimesh(*ball(), process=False), wv.Mesh(*box()).to_warp())
    on_cpu = wv.compare(ball(), box(), device="cpu")
    assert on_cpu.normal_consistency == pytest.approx(found.normal_consistency, abs=0.01)  # at edges, two faces tie
    on_cpu = dataclasses.replace(on_cpu, normal_consistency=found.normal_consistency)
    assert dataclasses.astuple(on_cpu) == pytest.approx(dataclasses.astuple(found))
    assert wv.compare([ball(), box()], [box(), ball()]) == [found, wv.compare(box(), ball())]
    assert wv.compare(ball(), [box(), box()]) == wv.compare([ball(), ball()], box()) == [found, found]
    assert wv.compare([], []) == []


def test_an_empty_surface_has_lost_everything():
    assert dataclasses.astuple(wv.compare(box(), NOTHING)) == pytest.approx((0, 0, 0, 1, 0, 0, 0.01, 3**0.5, 0, 0, 0))
    fidelity = wv.Pipeline(16, offset=-1)(box()).fidelity
    assert fidelity.lost_area == 1 and "empty; use an offset" in fidelity.warnings[0]


@pytest.mark.parametrize(
    "source, surface, options, error, message",
    [
        (box(), box(), {"within": 0}, wv.InputError, "within"),
        (box(), box(), {"within": np.nan}, wv.InputError, "within"),
        (box(), box(), {"device": "cuda:99"}, wv.InputError, "cuda:99"),
        (NOTHING, box(), {}, wv.InputError, "source is empty"),
        (box(), 3, {}, wv.InputError, "surface: a mesh must be"),
        ([box()], [box()] * 3, {}, wv.InputError, "one length"),
        ([box(), "missing.obj"], box(), {}, wv.InputError, "mesh 1 of the list: source: .*missing.obj"),
        ((box()[0] * 1e100, box()[1]), box(), {}, wv.LimitError, "scale both"),
    ],
)
def test_bad_input(source, surface, options, error, message):
    with pytest.raises(error, match=message):
        wv.compare(source, surface, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"offset": 0.3}, {"offset": -0.3}, {"sign": "shell"}, {"sign": "shell", "thickness": 0.6}, {"max_faces": 500}],
    ids=str,
)
def test_what_was_asked_for_gives_no_warning(options):
    result = wv.Pipeline(32, **options)(ball())
    assert result.fidelity.warnings == () and result.fidelity.within == pytest.approx(3 / 16)
    plain = dataclasses.asdict(wv.compare(ball(), result.surface, within=result.fidelity.within))
    assert plain.items() <= dataclasses.asdict(result.fidelity).items()
    if not options:
        assert (result.fidelity.thickened_area, result.fidelity.hidden_area, result.fidelity.new_area) == (0, 0, 0)


def test_buried_area_is_hidden():
    fidelity = wv.Pipeline(32)(both(ball(), ball(0.5))).fidelity
    assert fidelity.hidden_area == pytest.approx(0.2, abs=0.015) and fidelity.warnings == ()


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-9, 0), (1, 1e7)])
def test_a_thickened_plate_is_measured(scale, shift):
    source, surface = ((v * scale + shift, f) for v, f in (box((1, 1, 0.0045)), box((1, 1, 0.018))))
    fidelity = judged(source, surface, 0.01 * scale)
    assert fidelity.thickened_area == pytest.approx(1 / 1.009, abs=0.005) and named_resolution(fidelity) == 470
    assert "4.0 times as thick, and the volume is 4.0 times" in fidelity.warnings[0]
    assert judged(source, source, 0.01 * scale).thickened_area == 0


@pytest.mark.parametrize("shape", ["plate", "turned plate", "rod"])
def test_the_named_resolution_does(shape):
    rod = trimesh.creation.cylinder(0.01, 1, 24)
    mesh = {"plate": box((1, 1, 0.02)), "turned plate": turned(box((1, 1, 0.02)))}.get(shape)
    mesh = mesh or turned((np.array(rod.vertices), np.array(rod.faces)))
    finer = wv.Pipeline(named_resolution(wv.Pipeline(32, method="marching")(mesh).fidelity), method="marching")(
        mesh
    ).fidelity
    assert finer.warnings == () and finer.thickened_area < 0.05


def test_a_real_plate(shared):
    (warning,) = wv.Pipeline(192, method="marching")(shared / "real/robot/top_plate.stl").fidelity.warnings
    assert re.search(r"the volume is [45]\.\d times the input's; use resolution 1200 ", warning)


def test_foil_is_past_the_limit_and_a_sheet_needs_other_advice():
    (warning,) = judged(box((1, 1, 5e-5)), box((1, 1, 0.018)), 0.01).warnings
    assert "past the limit of 16,384" in warning and "use resolution" not in warning
    for sheet in (SHEET, turned(SHEET)):
        fidelity = wv.Pipeline(32)(sheet).fidelity
        (warning,) = fidelity.warnings
        assert fidelity.thickened_area > 0.95 and "no thickness" in warning and "resolution" not in warning
    slab = box((1, 1, 0.018), (0.5, 0.5, 0))
    assert judged(SHEET, slab, 0.01, sign="scene").warnings == judged(SHEET, slab, 0.01, sign="shell").warnings == ()


def test_new_area_lost_area_and_growth():
    (warning,) = judged(lidless(), box(), 0.01).warnings
    assert re.match(r"1[45]% of the surface is new.*sign='shell'", warning)
    assert judged(lidless(), box(), 0.01, close_gaps=100).warnings == ()
    assert "raise max_faces above 12" in judged(lidless(), box(), 0.01, max_faces=12).warnings[0]
    assert "max_faces" not in judged(lidless(), box(), 0.01, max_faces=1000).warnings[0]
    (warning,) = judged(both(box(), box(center=(3, 0, 0))), box(), 0.01, sign="winding").warnings
    assert re.match(r"(49|50|51)% of the input's visible area is lost; use sign='auto'", warning)
    (warning,) = judged(box(), box((1, 1, 1.05)), 0.01).warnings
    assert "2.5 voxels beyond" in warning


def test_fidelity_waits_until_it_is_asked_for_and_is_kept(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("warpvdb._fidelity.fidelity.measure_fidelity", None)
        result = wv.Pipeline(16)(ball())
        assert "faces" in repr(result)
    assert result.fidelity is result.fidelity


def test_results_of_a_list_and_of_pickles():
    meshes, pipeline = [ball(), box((1, 1, 0.01))], wv.Pipeline(24, method="marching")
    results = pipeline(meshes)
    copies = pickle.loads(pickle.dumps(results))
    alone = [pipeline(mesh).fidelity for mesh in meshes]
    assert [each.fidelity for each in results] == [each.fidelity for each in copies] == alone
    assert [len(each.warnings) for each in alone] == [0, 1]


def test_a_result_keeps_no_scene_alive():
    shape = trimesh.creation.icosphere(2)
    result, watched = wv.Pipeline(16)(shape), weakref.ref(shape)
    del shape
    gc.collect()
    assert watched() is None and result.fidelity.volume == pytest.approx(4.05, rel=0.03)


def test_a_result_without_its_input_says_what_to_do():
    made = wv.Pipeline(16)(ball())
    built = wv.Result(made.voxels, made.dual, made.sdf, made.surface, made.timings, made.findings)
    # The first release pickled no input, and had the findings' class in another module.
    del vars(made)["_made_from"]
    stored = pickle.dumps(made, 2).replace(type(made.findings).__module__.encode(), b"warpvdb._sampling.findings")
    for result in (built, pickle.loads(stored)):
        assert result.surface.num_faces == made.surface.num_faces and result.findings == made.findings
        with pytest.raises(wv.InputError, match="wv.compare"):
            _ = result.fidelity


def test_the_figures_that_go_both_ways_see_what_is_missing():
    both = dirt.join(dirt.box(), dirt.box(at=(3, 0, 0)))
    same, half = wv.compare(both, [both, dirt.box()])
    assert (same.chamfer, same.f_score, same.normal_consistency, same.iou) == pytest.approx((0, 1, 1, 1), abs=1e-3)
    assert half.mean_distance < 1e-6 and (half.chamfer, half.f_score) == pytest.approx((2.5 / 4, 2 / 3), abs=0.02)
    assert half.iou == pytest.approx(0.5, abs=0.01) and half.normal_consistency < 0.95
    plates = [dirt.turned(dirt.box((1, 1, thickness))) for thickness in (0.02, 0.015)]
    assert wv.compare(*plates).iou == pytest.approx(0.75, abs=0.02)
    foils = [dirt.turned(dirt.box((1, 1, thickness))) for thickness in (1e-4, 2e-4)]
    assert wv.compare(*foils).iou == pytest.approx(0.5, abs=0.01)
