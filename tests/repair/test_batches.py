"""A list goes through the ladder together, and each mesh gets what it would get alone."""

import dirt
import numpy as np
import pytest
from surfaces import assert_repaired

import warpvdb as wv
from warpvdb._repair import job, ladder, resolving
from warpvdb._repair.cutting.cut import Ties
from warpvdb._runtime.host_memory import MemoryLimitError
from warpvdb._solid.options import SolidOptions


def soup(seed, count):
    random = np.random.default_rng(seed)
    corners = random.random((count, 1, 3)) + random.normal(0, 0.25, (count, 3, 3))
    return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


def moved(shape, scale, shift):
    return shape[0] * scale + shift, shape[1]


CROSSED = dirt.join(dirt.box(), dirt.box(at=(0.5, 0.25, 0)))
OPEN_BALL = dirt.where(dirt.ball(level=2), lambda x, y, z: z < 0.9)
SHAPES = [
    dirt.box(),
    CROSSED,
    CROSSED,  # in the very same place
    dirt.join(dirt.box((4, 4, 4)), dirt.inward(dirt.box((3, 3, 3))), dirt.box(), dirt.box((0.2,) * 3, (1.75, 0, 0))),
    soup(0, 30),
    moved(OPEN_BALL, 1e-3, 0),
    dirt.join(OPEN_BALL, dirt.box(at=(0.8, 0, 0))),
    dirt.inward(dirt.box()),
    moved(soup(1, 40), 50, 120),
    moved(CROSSED, 1, 1e7),  # stays in float64
    dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)),
    dirt.turned(dirt.join(*(dirt.box(at=(x, y, 0)) for x in range(3) for y in range(2)))),
]


@pytest.fixture(autouse=True)
def batch_sizes(monkeypatch):
    """The CPU takes batches as large as a GPU's."""
    sizes = []
    monkeypatch.setattr(job, "_MOST_FACES_ON_CPU", job._MOST_FACES_ON_GPU)
    monkeypatch.setattr(
        job, "repair", lambda orders, options: sizes.append(len(orders)) or ladder.repair(orders, options)
    )
    return sizes


def assert_as_alone(shapes, **options):
    made = wv.repair(shapes, **options)
    for shape, mesh in zip(shapes, made, strict=True):
        alone = wv.repair(shape, **options)
        assert mesh.notes == alone.notes
        for one, other in zip(mesh.numpy(), alone.numpy(), strict=True):
            assert one.dtype == other.dtype
            np.testing.assert_array_equal(one, other)
    return made


def test_each_gets_what_it_would_get_alone(batch_sizes):
    for mesh in assert_as_alone(SHAPES):
        assert_repaired(mesh)
    assert batch_sizes[0] >= 9


@pytest.mark.parametrize(
    "options",
    [{"sign": "shell"}, {"sign": "winding"}, {"sign": "flood"}, {"fill_cavities": True, "thickness": 0.01}],
    ids=str,
)
def test_so_with_options(options, batch_sizes):
    assert_as_alone([*SHAPES[1:4], SHAPES[6], SHAPES[10]], **options)
    assert batch_sizes[0] == 5


def test_so_for_dirty_meshes():
    assert_as_alone([dirt.dirty_mesh(seed)[0] for seed in range(6)])


def test_so_for_meshes_that_need_plugs():
    """The chamber within six plates leaks at all its edges."""
    plates = [
        dirt.box(np.where(np.arange(3) == axis, 0.02, 0.97), np.eye(3)[axis] * side)
        for axis in range(3)
        for side in (-0.5, 0.5)
    ]
    leaky = dirt.join(*plates, dirt.box((0.1,) * 3, (0.5, 0, 0)))
    made = assert_as_alone([CROSSED, leaky, OPEN_BALL, moved(leaky, 3, 1)])
    assert [any("plugged" in note for note in mesh.notes) for mesh in made] == [False, True, False, True]


def test_one_that_is_too_tangled_goes_through_voxels_alone(monkeypatch):
    monkeypatch.setattr(ladder, "most_cuts_for", lambda faces: 50 if faces == 25 else 10**6)
    made = assert_as_alone([CROSSED, OPEN_BALL, soup(0, 25), soup(1, 10)])
    assert [any("voxels" in note for note in mesh.notes) for mesh in made] == [False, False, True, False]


def test_a_tie_in_one_mesh_gives_only_that_one_a_new_seed(monkeypatch):
    def cut(surface, fans, space, cutting, cut=resolving.cut):
        ties = (space.given_faces == 30) & (cutting.seeds == 0)
        return Ties(ties) if ties.any() else cut(surface, fans, space, cutting)

    monkeypatch.setattr(resolving, "cut", cut)
    assert_as_alone([soup(1, 40), soup(0, 30), CROSSED])


def test_batches_are_capped(monkeypatch, batch_sizes):
    monkeypatch.setattr(job, "_MOST_MESHES", 3)
    wv.repair([dirt.box()] * 7)
    assert batch_sizes == [3, 3, 1]


def test_a_bad_mesh_is_named():
    line = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0]]), [[0, 1, 2]]
    with pytest.raises(wv.InputError, match="mesh 2 of the list: no triangle"):
        wv.repair([CROSSED, dirt.box(), line, OPEN_BALL])
    with pytest.raises(wv.InputError, match="mesh 1 of the list: no triangle"):
        wv.convex_parts([dirt.box(), line])


def test_a_batch_that_does_not_fit_the_memory_is_halved(monkeypatch):
    def build_solid(meshes, *rest, build=ladder.build_solid):
        if len(meshes) > 2:
            raise MemoryLimitError("out of memory")
        return build(meshes, *rest)

    monkeypatch.setattr(ladder, "build_solid", build_solid)
    orders = [ladder.Order(wv.Mesh(*moved(CROSSED, scale, 0))._arrays, 0.001) for scale in (1, 2, 3)]
    made = ladder.repair(orders, SolidOptions())
    assert [wv.Mesh._of(each.mesh).inspect().volume for each in made] == pytest.approx([1.625, 13, 43.875], rel=1e-5)
