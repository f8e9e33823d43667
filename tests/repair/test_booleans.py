import dirt
import numpy as np
import pytest
import trimesh
from surfaces import assert_repaired

import warpvdb as wv


def volume_of(mesh):
    return assert_repaired(mesh).sum() if mesh.num_faces else 0.0


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_boxes_on_one_lattice(seed, turned):
    """Each operand is two boxes, so that it has to be repaired first, and can enclose no void."""
    random = np.random.default_rng(seed)
    meshes, cells = [], np.zeros((2, 6, 6, 6), bool)
    for filled in cells:
        boxes = []
        for low, size in zip(random.integers(0, 3, (2, 3)), random.integers(1, 4, (2, 3)), strict=True):
            filled[tuple(map(slice, low, low + size))] = True
            boxes.append(dirt.box(size, low + size / 2))
        meshes.append(wv.Mesh(*(dirt.turned(dirt.join(*boxes), seed) if turned else dirt.join(*boxes))))
    (one, other), (a, b) = meshes, cells
    made = one.union(other), one.difference(other), other.difference(one), one.intersection(other)
    wanted = [each.sum() for each in (a | b, a & ~b, b & ~a, a & b)]
    assert list(map(volume_of, made)) == pytest.approx(wanted, rel=3e-5)
    assert [each.num_faces > 0 for each in made] == [each > 0 for each in wanted]


def test_dirty_balls_give_the_volumes_of_their_lens():
    random = np.random.default_rng(0)
    ball = dirt.ball(level=4)
    one = wv.Mesh(*dirt.flip(dirt.drop_faces(ball, random), random))
    other = dirt.inward(dirt.unweld(dirt.ball(at=(1, 0, 0), level=4), random))
    made = one.union(other), one.difference(other), one.intersection(other)
    assert np.array(list(map(volume_of, made))) / dirt.volume(ball) == pytest.approx([27 / 16, 11 / 16, 5 / 16], 3e-3)


def test_a_mesh_with_itself_and_with_nothing():
    ball = wv.Mesh(*dirt.ball(level=2))
    nothing = ball.difference(ball)
    assert nothing.num_faces == nothing.union(nothing).num_faces == ball.intersection(nothing).num_faces == 0
    for same in ball.union(ball), ball.intersection(ball), ball.difference(nothing), nothing.union(ball):
        assert volume_of(same) == pytest.approx(ball.inspect().volume, rel=1e-5)


def test_a_difference_may_leave_a_void_and_the_other_mesh_is_converted():
    block = wv.Mesh(*dirt.box((20, 20, 20)), unit="mm", part_names=["block"])
    made = block.difference(wv.Mesh(*dirt.box(), unit="cm", part_names=["cutter"]))
    assert sorted(assert_repaired(made)) == pytest.approx([-1000, 8000])
    assert made.unit == 0.001 and made.part_names == ("block", "cutter")


@pytest.mark.parametrize("size", [1e3, 1e4, 1e6, 1e9])
def test_a_huge_box_cuts_as_a_half_space(size):
    ball = trimesh.creation.icosphere(3)
    mesh = wv.Mesh(ball.vertices, ball.faces)
    above = wv.Mesh(*dirt.box((2 * size, 2 * size, size), (0, 0, size / 2)))
    made = mesh.difference(above), mesh.intersection(above), above.intersection(mesh)
    assert list(map(volume_of, made)) == pytest.approx([ball.volume / 2] * 3, rel=1e-5)


def test_a_cutter_far_away_changes_nothing():
    ball = trimesh.creation.icosphere(3)
    mesh = wv.Mesh(ball.vertices, ball.faces)
    far = wv.Mesh(*dirt.box((1e4, 1e4, 1e4), (1e6, 0, 0)))
    assert mesh.difference(far).num_faces == mesh.num_faces
    assert mesh.intersection(far).num_faces == 0


@pytest.mark.parametrize("seed", range(6))
def test_small_flush_faces_on_a_turned_block_leave_no_skin_and_no_crack(seed):
    """After turning, they miss the block's top by a rounding, on one side or the other."""
    turn = trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3))

    def box(size, at):
        return trimesh.creation.box(size).apply_translation(at).apply_transform(turn)

    top = box((20, 20, 4), (0, 0, 0))
    block = wv.Mesh(top.vertices, top.faces)
    for place in ((-4, -4), (4, -4), (0, 6)):
        for made in (block.difference(box((2, 2, 2), (*place, 1))), block.union(box((2, 2, 2), (*place, 3)))):
            assert len(assert_repaired(made)) == 1 and made.inspect().area == pytest.approx(1136, rel=1e-5)
