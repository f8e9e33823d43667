import pickle

import dirt
import numpy as np
import pytest
import trimesh
from PIL import Image

import warpvdb as wv

BALL = dirt.ball()


def colors_of(mesh):
    return mesh.attributes["color"].numpy()


def test_attributes_follow_the_nearest_point():
    mesh = wv.Mesh(*BALL, attributes={"color": BALL[0] / 2 + 0.5, "height": BALL[0][:, 2]})
    surface = pickle.loads(pickle.dumps(wv.remesh(mesh, 24, keep_colors=True, max_faces=2000)))
    points = surface.numpy()[0]
    assert colors_of(surface) == pytest.approx(np.c_[points / 2 + 0.5, np.ones(len(points))], abs=0.01)
    assert surface.attributes["height"].numpy()[:, 0] == pytest.approx(points[:, 2], abs=0.02)


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".glb", ".gltf"])
def test_colours_go_through_files(tmp_path, suffix):
    path = tmp_path / f"ball{suffix}"
    wv.Mesh(*BALL, attributes={"color": BALL[0] / 4 + 0.6, "a\nend_header": BALL[0][:, 0]}).save(path)
    result = wv.Pipeline(20, keep_colors=True)(path)
    points = result.surface.numpy()[0]
    assert colors_of(result.surface)[:, :3] == pytest.approx(points / 4 + 0.6, abs=0.012)
    assert "left out" not in str(result.findings)
    if suffix != ".obj":
        assert result.surface.attributes["a_end_header"].numpy()[:, 0] == pytest.approx(points[:, 0], abs=0.02)


@pytest.mark.parametrize("suffix", [".obj", ".glb", None])
def test_textures_are_baked(tmp_path, suffix):
    texels = np.zeros((32, 32, 3), np.uint8)
    texels[:16, :, 0], texels[:, 16:, 2] = 255, 200  # red in the top half, blue in the right half
    vertices, faces = dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0))
    material = trimesh.visual.material.SimpleMaterial(Image.fromarray(texels), diffuse=[255] * 4)
    source = trimesh.Trimesh(vertices, faces, visual=trimesh.visual.TextureVisuals(vertices[:, :2], material))
    if suffix:
        source.export(source := tmp_path / f"sheet{suffix}")
    surface = wv.remesh(source, 20, keep_colors=True)
    x, y, _ = surface.numpy()[0].T
    clear = (np.abs(x - 0.5) > 0.03) & (np.abs(y - 0.5) > 0.03)
    assert colors_of(surface)[clear] == pytest.approx(
        np.c_[y > 0.5, 0 * x, (x > 0.5) * 200 / 255, 1 + 0 * x][clear], abs=0.01
    )


def test_parts_of_a_scene_keep_their_own_colours():
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.Trimesh(*BALL, face_colors=[255, 0, 0, 255]))
    scene.add_geometry(
        trimesh.Trimesh(*BALL, vertex_colors=[0, 255, 0, 255]),
        transform=trimesh.transformations.translation_matrix([3, 0, 0]),
    )
    surface = wv.remesh(scene, 24, keep_colors=True)
    right = surface.numpy()[0][:, 0] > 1.5
    assert colors_of(surface)[:, :2] == pytest.approx(np.c_[~right, right].astype(float), abs=1e-5)
    assert np.array_equal(surface.to_trimesh().visual.vertex_colors[:, 1] > 250, right)


def test_nothing_is_dropped_in_silence(tmp_path, caplog):
    assert "no colours" in str(wv.Pipeline(8, keep_colors=True)(BALL).findings)
    wv.Mesh(*BALL, attributes={"color": np.ones((len(BALL[0]), 3))}).save(tmp_path / "ball.stl")
    assert "without 'color'" in caplog.text
    with pytest.raises(wv.InputError, match=r"'color' must have shape \(642, 3 or 4\), not \(642, 2\)"):
        wv.Mesh(*BALL, attributes={"color": BALL[0][:, :2]})
