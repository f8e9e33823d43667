import pickle

import dirt
import numpy as np
import pytest
import trimesh
from PIL import Image

import warpvdb as wv


def at_samples(mesh, count=3000):
    """Points of the surface, their faces, and a function that interpolates (F, 3, C) values there."""
    points, _, faces = (each.numpy() for each in mesh.sample_surface(count))
    weights = trimesh.triangles.points_to_barycentric(mesh.to_trimesh().triangles[faces], points)
    return points, faces, lambda values: np.einsum("nk,nkc->nc", weights, values[faces])


def texels(texture, uv):
    pixels = texture.pixels()
    return pixels[((1 - uv[:, 1]) * len(pixels)).astype(int), (uv[:, 0] * len(pixels)).astype(int)] / 255


def with_material(shape, **material):
    visual = trimesh.visual.TextureVisuals(shape[0][:, :2], trimesh.visual.material.PBRMaterial(**material))
    return trimesh.Trimesh(*shape, visual=visual, process=False)


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".ply"])
def test_colours_go_into_a_texture_and_the_mesh_stays_closed(tmp_path, validate_gltf, suffix):
    vertices, faces = dirt.ball()
    ball = wv.Mesh(vertices, faces, attributes={"color": vertices / 2 + 0.5, "height": vertices[:, 2]})
    baked = wv.remesh(ball, 24, max_faces=600, texture_size=256, keep_colors=True)
    assert list(baked.attributes) == ["height"] and baked.inspect().duplicate_vertices == 0
    pickle.loads(pickle.dumps(baked)).save(tmp_path / f"a{suffix}")
    saved = wv.load_mesh(tmp_path / f"a{suffix}")
    points, _, mixed = at_samples(saved)
    (material,) = saved.materials
    assert texels(material.base_color_texture, mixed(saved.uv.numpy()))[:, :3] == pytest.approx(
        points / 2 + 0.5, abs=0.025
    )
    assert (
        saved.inspect().closed
        and material.alpha_mode == "opaque"
        and material.base_color_texture.pixels().shape == (256, 256, 4)
    )
    if suffix == ".glb":
        validate_gltf(tmp_path / "a.glb")
        assert all(
            name in (tmp_path / "a.glb").read_bytes() for name in (b'"NORMAL"', b'"TANGENT"', b'"normalTexture"')
        )


@pytest.mark.parametrize("gap", [0, 1e-3])
def test_the_sides_of_a_thin_part_keep_their_own_colours(gap):
    front, back = dirt.sheet((0, 0, gap), (1, 0, 0), (0, 1, 0)), dirt.sheet((0, 0, 0), (0, 1, 0), (1, 0, 0))
    turn = trimesh.transformations.rotation_matrix(0.6, [1, 2, 3])
    sides = [trimesh.Trimesh(*front, face_colors=[255, 0, 0]), trimesh.Trimesh(*back, face_colors=[0, 0, 255])]
    baked = wv.remesh(
        trimesh.Scene([side.apply_transform(turn) for side in sides]), 24, max_faces=200, texture_size=128
    )
    points, faces, mixed = at_samples(baked)
    inner = np.abs(points @ turn[:3, :2] - 0.5).max(axis=1) < 0.4
    in_front = baked.to_trimesh().face_normals[faces] @ turn[:3, 2] > 0
    colors = texels(baked.materials[0].base_color_texture, mixed(baked.uv.numpy()))
    assert 0.3 < in_front[inner].mean() < 0.7 and np.array_equal(
        colors[inner][:, [0, 2]], np.c_[in_front, ~in_front][inner]
    )


def test_every_channel_is_baked(tmp_path, validate_gltf):
    def stripes(left, right):
        return Image.fromarray(np.repeat(np.uint8([[left, right]]), 32, axis=1))

    tilted = np.array([0.6, -0.48, 0.64])
    sheet = with_material(
        dirt.sheet((0, 0, 0), (1, 0, 0), (0, 1, 0)),
        baseColorTexture=stripes([255, 0, 0, 51], [0, 255, 0, 255]),
        alphaMode="BLEND",
        metallicRoughnessTexture=stripes([0, 102, 255], [0, 204, 0]),
        metallicFactor=0.6,
        emissiveTexture=stripes([0, 0, 0], [0, 0, 255]),
        emissiveFactor=[0.5, 0.5, 0.5],
        normalTexture=stripes([128, 128, 255], np.rint(127.5 * tilted + 127.5)),
    )
    baked = wv.remesh(sheet, 24, max_faces=300, texture_size=256)
    baked.save(tmp_path / "a.glb")
    validate_gltf(tmp_path / "a.glb")
    (points, _, mixed), (material,) = at_samples(baked), baked.materials
    uv, normal, tangent = (
        mixed(each) for each in (baked.uv.numpy(), baked.normals.numpy(), baked._look.tangents.at_corners())
    )
    local = 2 * texels(material.normal_texture, uv) - 1
    seen = (
        local[:, :1] * tangent[:, :3]
        + local[:, 1:2] * np.cross(normal, tangent[:, :3]) * tangent[:, 3:]
        + local[:, 2:3] * normal
    )
    assert material.alpha_mode == "blend" and material.emission == (0.5, 0.5, 0.5)
    for x, color, metal, glow, wanted in (
        (0.25, [1, 0, 0, 0.2], [0.4, 0.6], 0, [0, 0, 1]),
        (0.75, [0, 1, 0, 1], [0.8, 0], 1, tilted),
    ):
        own = (np.abs(points[:, :2] - [x, 0.5]) < [0.15, 0.4]).all(axis=1) & (normal[:, 2] > 0)
        assert own.sum() > 100 and np.allclose(texels(material.base_color_texture, uv[own]), color)
        assert np.allclose(texels(material.metallic_texture, uv[own])[:, 1:3], metal)
        assert np.allclose(texels(material.emission_texture, uv[own])[:, 2], glow)
        assert np.allclose(seen[own] / np.linalg.norm(seen[own], axis=1, keepdims=True), wanted, atol=0.04)


def test_the_normal_map_keeps_what_the_face_budget_lost():
    baked = wv.remesh(dirt.ball(level=5), 32, max_faces=12, texture_size=128)
    points, faces, mixed = at_samples(baked)
    rise = 2 * texels(baked.materials[0].normal_texture, mixed(baked.uv.numpy()))[:, 2] - 1
    normals = trimesh.util.unitize(mixed(baked.normals.numpy()))
    # A ray along the normal meets the unit sphere at an angle whose sine is the ray's distance from the centre.
    wanted = np.sqrt(1 - np.square(np.cross(points, normals)).sum(axis=1).clip(max=1))
    assert np.abs(rise - wanted).mean() < np.abs(1 - wanted).mean() / 3


def test_charts_do_not_overlap_and_results_repeat():
    one, other = (wv.remesh(dirt.ball(), 40, texture_size=64) for _ in range(2))
    uv = one.uv.numpy()
    assert one.num_faces > 10_000 and np.array_equal(uv, other.uv.numpy()) and 0 <= uv.min() < uv.max() <= 1
    flat = wv.Mesh(np.pad(uv.reshape(-1, 2), ((0, 0), (0, 1))), np.arange(uv.size // 2).reshape(-1, 3))
    points, _, faces = flat.sample_surface(5000)
    assert (wv.BVH(flat).raycast(points.numpy() + [0, 0, 1], [0, 0, -1]).face.numpy() == faces.numpy()).mean() > 0.995


def test_previews_and_folder_runs_show_textures(tmp_path):
    (tmp_path / "in").mkdir()
    with_material(dirt.ball(), baseColorTexture=Image.new("RGB", (4, 4), "lime")).export(tmp_path / "in" / "a.glb")
    wv.process_folder(
        tmp_path / "in", tmp_path / "out", format="obj", resolution=12, texture_size=32, report=True, workers=1
    )
    saved = wv.load_mesh(tmp_path / "out" / "a.glb.obj")
    pictures = [saved.preview(size=32)]
    pictures += map(Image.open, (tmp_path / "out").rglob("*.jpg"))
    assert saved.notes == () and len(pictures) == 3
    for picture in pictures:
        red, green, _ = picture.getpixel((picture.width // 2,) * 2)
        assert green > 150 > 100 > red
    assert saved.preview(size=32, color="blue").getpixel((16, 16))[1] < 100


def test_refusals():
    with pytest.raises(wv.LimitError, match="8,192"):
        wv.Pipeline(texture_size=10_000)
    with pytest.raises(wv.InputError, match="texture_size"):
        wv.Pipeline(texture_size=0)
