import re

import dirt
import numpy as np
import pytest
import shapes
from dirt import double_wall, fine, terrain
from surfaces import assert_sound, largest_distance

import warpvdb as wv


def boundary(mesh):
    vertices, faces = mesh.numpy()
    edges = {
        tuple(map(tuple, pair))
        for pair in vertices[np.c_[faces, np.roll(faces, -1, 1)][:, [0, 3, 1, 4, 2, 5]]].reshape(-1, 2, 3)
    }
    return {edge for edge in edges if edge[::-1] not in edges}


@pytest.mark.parametrize("budget", [2000, 200])
@pytest.mark.parametrize("thickness", [0.004, 0.03])
def test_thin_walls_do_not_pass_through_each_other(thickness, budget):
    small = wv.Mesh(*double_wall(thickness)).simplify(budget)
    assert budget - 2 < small.num_faces <= budget and len(assert_sound(small)) == 2
    assert small.self_intersections().shape[0] == 0


@pytest.mark.parametrize("seed", range(6))
def test_dirty_meshes_keep_every_promise(seed):
    full = wv.remesh(dirt.dirty_mesh(seed)[0], 32)
    tolerance = np.ptp(full.bounds, axis=0).max() * 10 ** np.random.default_rng(seed).uniform(-3, -1.5)
    near, few = full.simplify(tolerance=tolerance), full.simplify(400)
    assert 0.5 * tolerance < largest_distance(full, near) <= tolerance and near.num_faces < full.num_faces
    for small in (near, few):
        assert len(assert_sound(small)) == len(assert_sound(full)) and small.self_intersections().shape[0] == 0
        assert 2 * small.num_vertices - small.num_faces == 2 * full.num_vertices - full.num_faces
    assert all(map(np.array_equal, near.numpy(), full.simplify(tolerance=tolerance).numpy()))


def test_a_tolerance_holds_on_thin_walls_and_keeps_a_needle():
    vertices, faces = double_wall(0.01)
    vertices[0] *= 1.05
    full = wv.Mesh(vertices, faces)
    small = full.simplify(tolerance=0.02)
    assert largest_distance(full, small) <= 0.02 and small.num_faces < full.num_faces / 4
    assert small.self_intersections().shape[0] == 0


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e8)])
def test_flat_faces_collapse_all_the_way(scale, shift):
    vertices, faces = fine(dirt.turned(dirt.box()), 4)
    small = wv.Mesh(vertices * scale + shift, faces).simplify(tolerance=1e-4 * scale)
    assert small.num_faces == 12 and small.inspect().volume == pytest.approx(scale**3, rel=1e-3)


def test_a_cylinder_loses_its_rings():
    rod = dirt.rod(0.5, (0, 0, 0), (1, 2, 3), 24)
    assert wv.Mesh(*fine(rod, 3)).simplify(tolerance=1e-3).num_faces <= len(rod[1])


@pytest.mark.parametrize("options", [{"max_faces": 300}, {"tolerance": 0.005}])
def test_locked_boundaries_stay_and_seams_are_none(options):
    holed = dirt.where(terrain(), lambda x, y, z: np.maximum(abs(x - 0.5), abs(y - 0.5)) > 3.5 / 39)
    full = wv.Mesh(*dirt.degenerate(dirt.unweld(holed, None), None))
    small = full.simplify(**options, lock_boundary=True)
    assert small.num_faces < len(holed[1]) / 3 and boundary(small) == boundary(wv.Mesh(*holed))
    assert small.inspect().manifold and not small.inspect().duplicate_vertices and not small.inspect().unused_vertices
    assert largest_distance(full, small) <= options.get("tolerance", 0.05)


def test_flipped_faces_stay_flipped():
    vertices, faces = dirt.ball()
    faces[:40] = faces[:40, ::-1]
    full = wv.Mesh(vertices, faces)
    found = full.simplify(300).inspect()
    assert found.closed and found.manifold and 0 < found.flipped_edges <= full.inspect().flipped_edges


def test_parts_that_overlap_already_are_simplified_too():
    full = wv.Mesh(*dirt.join(dirt.ball(level=4), dirt.ball(at=(0.7, 0.1, 0.2), level=4)))
    small = full.simplify(200)
    assert all(part.self_intersections().shape[0] == 0 for part in small.split())
    assert small.self_intersections().shape[0] < full.self_intersections().shape[0]


@pytest.mark.parametrize("shape", [dirt.ball(), terrain(12)])
def test_too_small_a_budget_names_one_that_works(shape):
    with pytest.raises(wv.LimitError, match="max_faces=3 is too few") as refusal:
        wv.Mesh(*shape).simplify(3, lock_boundary=True)
    fewest = int(re.search(r"Use max_faces=(\d+)", str(refusal.value))[1])
    assert fewest < 60 and wv.Mesh(*shape).simplify(fewest, lock_boundary=True).num_faces == fewest


def test_the_tolerance_gives_way_to_the_budget_and_says_so():
    ball = wv.Mesh(*dirt.ball())
    alone, roomy, tight = (ball.simplify(budget, tolerance=0.02) for budget in (None, 1000, 50))
    assert roomy.num_faces == alone.num_faces and not roomy.notes
    assert tight.num_faces == 50 and f"needs {alone.num_faces} faces" in tight.notes[0]


def test_attributes_come_from_the_nearest_point():
    vertices, faces = dirt.ball()
    small = wv.Mesh(vertices, faces, attributes={"height": vertices[:, 2]}).simplify(400)
    assert small.attributes["height"].numpy()[:, 0] == pytest.approx(small.numpy()[0][:, 2], abs=0.03)


def test_a_field_takes_the_same_options_for_each_of_a_batch():
    fields = [shapes.field_of(distance, 0.1) for distance in (shapes.sphere(0.8), shapes.hollow_ball)]
    assert [each.num_faces for each in shapes.batch_of(fields).surface(max_faces=200)] == [200, 200]
    small = fields[0].surface(tolerance=0.02)
    assert small.num_faces < 500 and largest_distance(fields[0].surface(), small) <= 0.02


def test_meshes_with_nothing_to_remove():
    assert wv.Mesh(np.zeros((0, 3)), np.zeros((0, 3), int)).simplify(tolerance=1).num_faces == 0
    assert wv.Mesh(np.eye(3), [[0, 1, 2]]).simplify(tolerance=1e300).num_faces == 1
    assert wv.Mesh(*dirt.ball(level=1)).simplify(tolerance=1e-300).num_faces == 80


@pytest.mark.parametrize(
    "shape, options, cause",
    [
        (dirt.box(), {}, "needs max_faces, tolerance or min_part"),
        (dirt.box(), {"min_part": 2}, "min_part is a share"),
        (dirt.box(), {"max_faces": 2.5}, "max_faces"),
        (dirt.box(), {"tolerance": 0}, "tolerance"),
        (dirt.box(), {"tolerance": float("nan")}, "tolerance"),
    ],
)
def test_bad_input_is_named(shape, options, cause):
    with pytest.raises(wv.InputError, match=cause):
        wv.Mesh(*shape).simplify(**options)
