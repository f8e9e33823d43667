import dirt
import numpy as np
import pytest
from surfaces import assert_sound, distances_to

import warpvdb as wv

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
