import dirt
import numpy as np
import pytest
from PIL import Image, ImageDraw

import warpvdb as wv
from warpvdb._texture.atlas.unwrap import unwrap


def grid_faces(rows, columns):
    a = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).ravel()
    return np.r_[np.c_[a, a + columns, a + columns + 1], np.c_[a, a + columns + 1, a + 1]]


def ramp(turns=6):
    """All of it faces up, and each turn lies over the one before."""
    angle, radius = (each.ravel() for each in np.meshgrid(np.linspace(0, 2 * np.pi * turns, 24 * turns), [0.02, 1]))
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), 1e-3 * angle], grid_faces(2, 24 * turns)


def crumpled(seed=0):
    vertices, faces = dirt.ball(level=3)
    return vertices * np.random.default_rng(seed).uniform(0.7, 1.3, (len(vertices), 1)), faces


def soup(count=400):
    return np.random.default_rng(1).normal(size=(3 * count, 3)), np.arange(3 * count).reshape(-1, 3)


def flipped_at_random():
    vertices, faces = dirt.ball(level=2)
    return vertices, np.where(np.random.default_rng(2).random((len(faces), 1)) < 0.3, faces[:, ::-1], faces)


SHAPES = {
    "ball": lambda: dirt.ball(level=3),
    "turned box": lambda: dirt.turned(dirt.box((1, 2, 3)), 1),
    "plate": lambda: dirt.box((1, 1, 1e-3)),
    "wire": lambda: dirt.box((300, 1, 1)),
    "one face": lambda: (np.eye(3), np.array([[0, 1, 2]])),
    "tiny and far": lambda: (1e-3 * crumpled()[0] + 1e4, crumpled()[1]),
    "ramp": ramp,
    "crumpled": crumpled,
    "soup": soup,
    "flipped": flipped_at_random,
}


def signed_areas(uv):
    (ax, ay), (bx, by) = (uv[:, 1] - uv[:, 0]).T, (uv[:, 2] - uv[:, 0]).T
    return (ax * by - ay * bx) / 2


def most_layers(uv):
    """How many faces hold the same point, among a few points of each face."""
    points = np.einsum("pk,fkc->fpc", np.full((3, 3), 0.05) + 0.85 * np.eye(3), uv).reshape(-1, 1, 2)
    inside = True
    for k in range(3):
        step, offset = uv[:, k - 2] - uv[:, k], points - uv[:, k]
        inside = inside & (step[:, 0] * offset[..., 1] > step[:, 1] * offset[..., 0])
    return inside.sum(axis=1).max()


@pytest.mark.parametrize("name", SHAPES)
def test_no_face_is_flipped_stretched_or_under_another(name):
    vertices, faces = SHAPES[name]()
    atlas = unwrap(wv.Mesh(vertices, faces)._arrays, 256)
    uv, corners = atlas.uv.at_corners().astype(float), vertices[faces]
    assert 0 < uv.min() and uv.max() < 1 and signed_areas(uv).min() > 0 and most_layers(uv) == 1
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    density = signed_areas(uv) / areas * areas.sum() / signed_areas(uv).sum()
    assert 0.33 < density.min() and density.max() < 1.17
    assert signed_areas(uv).sum() > {"wire": 0.02, "plate": 0.75, "soup": 0.3}.get(name, 0.4)


def test_charts_are_two_paddings_apart():
    vertices, faces = soup()
    atlas = unwrap(wv.Mesh(vertices, faces)._arrays, 256)
    picture = Image.new("I", (1024, 1024))
    for number, triangle in enumerate(atlas.uv.at_corners() * 1024, 1):
        ImageDraw.Draw(picture).polygon(triangle.ravel().tolist(), number)
    owners = np.asarray(picture)
    assert atlas.charts == len(faces) and atlas.padding > 0.95
    for shift in [(6, 0), (0, 6), (6, 6), (6, -6), (3, 0), (0, 3)]:  # quarters of a texel
        near = np.roll(owners, shift, (0, 1))
        assert not ((owners > 0) & (near > 0) & (near != owners)).any()


def test_loose_faces_back_faces_and_faces_without_area_add_no_seams():
    vertices, faces = dirt.box()
    loose = vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)
    assert unwrap(wv.Mesh(*loose)._arrays, 64).charts == 6
    assert unwrap(wv.Mesh(vertices, np.r_[faces, faces[:, ::-1]])._arrays, 64).charts == 12
    assert unwrap(wv.Mesh(np.r_[vertices, vertices], np.r_[faces, faces + len(vertices)])._arrays, 64).charts == 12
    atlas = unwrap(wv.Mesh(vertices, np.r_[faces, [[0, 0, 1], [2, 2, 2]]])._arrays, 64)
    assert np.isfinite(atlas.uv.values).all() and signed_areas(atlas.uv.at_corners())[:12].min() > 0.03


def test_more_charts_than_texels():
    atlas = unwrap(wv.Mesh(*soup(600))._arrays, 16)
    assert atlas.padding < 0.5 and most_layers(atlas.uv.at_corners().astype(float)) == 1
