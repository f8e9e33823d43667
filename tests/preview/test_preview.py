import dirt
import numpy as np
import pytest
from PIL import Image

import warpvdb as wv

FRONT = {"view": (0, 0, 1), "background": None}


def pixels(thing, size=64, **options):
    return np.asarray(thing.preview(size=size, **options)).astype(int)


def covered(picture):
    return picture[..., 3].sum() / 255 / picture[..., 3].size


def red(picture):
    return (picture[..., 0] > 2 * picture[..., 2]).sum()


def test_a_ball_is_a_shaded_disc_with_a_soft_edge(tmp_path):
    picture = wv.Mesh(*dirt.ball()).preview(tmp_path / "ball.PNG", 96, **FRONT)
    seen = np.asarray(Image.open(tmp_path / "ball.PNG")).astype(int)
    assert np.array_equal(seen, np.asarray(picture)) and seen.shape == (96, 96, 4)
    assert covered(seen) == pytest.approx(np.pi / 4 / 1.08**2, rel=0.02)
    assert len(np.unique(seen[..., 3])) > 2
    assert seen[30, 34, 2] > seen[75, 60, 2] + 50  # lit from the upper left


def test_only_back_faces_are_red():
    ball = dirt.ball()
    assert red(pixels(wv.Mesh(*ball), **FRONT)) == 0
    holed = wv.Mesh(ball[0], ball[1][ball[0][ball[1]].mean(axis=1)[:, 2] < 0.8])
    assert red(pixels(holed, **FRONT)) / 64**2 == pytest.approx(np.pi * 0.6**2 / 2.16**2, rel=0.15)


def test_box_view_and_up_place_the_object():
    box = [[-2, -2, -2], [2, 2, 2]]
    mesh = wv.Mesh(*dirt.ball(0.5, (1, 1, -1)))
    for options, (row, column) in [({}, (17, 46)), ({"view": (0, -1, 0), "up": "z"}, (46, 46))]:
        where = np.argwhere(pixels(mesh, box=box, **{**FRONT, **options})[..., 3])
        assert where.mean(axis=0) == pytest.approx((row, column), abs=1)
    assert covered(pixels(mesh, view=(0, 1, 0), background=None)) > 0.6  # straight down the up axis


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e7)])
def test_scale_and_place_do_not_matter(scale, shift):
    vertices, faces = dirt.turned(dirt.box((1, 2, 3)))
    moved = pixels(wv.Mesh(vertices * scale + shift, faces))
    assert np.abs(moved - pixels(wv.Mesh(vertices, faces))).mean() < 0.2


def test_voxels_are_cubes_that_face_outward():
    grid = wv.Grid.from_ijk([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    seen = pixels(grid, **FRONT)
    assert covered(seen) == pytest.approx(0.75 / 1.08**2, rel=0.03) and seen[15, 48, 3] == 0
    assert red(pixels(grid)) == red(pixels(grid, view=(-1, -1, -1))) == 0
    far_apart = wv.Grid.from_ijk([[0, 0, 0], [100_000, 0, 0]])
    assert covered(pixels(far_apart, **FRONT)) > 0


def test_a_slice_shows_inside_and_outside():
    field = wv.mesh_to_sdf(dirt.ball(), 24)
    seen = pixels(field, background=None)
    assert seen[32, 32, 0] > seen[32, 32, 2] and seen[32, 4, 2] > seen[32, 4, 0] and seen[0, 0, 3] == 0
    assert covered(pixels(field, axis="x", at=5.0, background=None)) == 0


def test_a_field_seen_from_a_direction_looks_like_its_surface():
    far = dirt.turned(dirt.box((1, 2, 3)))
    field = wv.mesh_to_sdf((far[0] + 1e7, far[1]), 40)
    options = {"view": (1, 2, 3), "box": field.surface().bounds}
    assert np.abs(pixels(field, **options).astype(int) - pixels(field.surface(), **options)).mean() < 1.5
    with pytest.raises(wv.InputError, match="one value for each voxel"):
        wv.Field(wv.Grid.from_box(2), np.ones((8, 3))).preview(view=(1, 0, 0))


def test_batches_and_empty_things():
    one, none = wv.Grid.from_box(2), wv.Grid.from_box(0)
    batch = wv.Grid.concat([one, none, one])
    for thing in (batch, wv.Field(batch, np.arange(48.0).reshape(16, 3))):
        quarters = pixels(thing, background=None)[..., 3].reshape(2, 32, 2, 32).any(axis=(1, 3))
        assert quarters.tolist() == [[True, False], [True, False]]
    assert (pixels(none) == 255).all() and (pixels(wv.Mesh(np.zeros((0, 3)), np.zeros((0, 3), int))) == 255).all()


def test_notebook_display():
    result = wv.Pipeline(16)(dirt.ball())
    for thing in (result, result.surface, result.voxels, result.sdf):
        assert thing._repr_png_().startswith(b"\x89PNG") and type(thing).__name__ in thing._repr_html_()
    result.surface._notes = ("<script>",)
    assert "<script>" not in wv.Pipeline(8)(result.surface)._repr_html_()


@pytest.mark.parametrize(
    "options",
    [{"size": 0}, {"size": 10**6}, {"view": (0, 0, 0)}, {"view": "up"}, {"up": "w"}, {"box": [1, 2]}, {"color": "?"}],
)
def test_bad_options_write_nothing(tmp_path, options):
    with pytest.raises(wv.Error, match=next(iter(options))):
        wv.Mesh(*dirt.box()).preview(tmp_path / "a.png", **options)
    assert not list(tmp_path.iterdir())
