"""`bake` from meshes and from voxels, layers that show through each other, and a dual grid's way to a GLB."""

import dirt
import numpy as np
import pytest
import trimesh

import warpvdb as wv

BRASS = wv.Material(base_color=(0.8, 0.5, 0.1, 1), metallic=0.9, roughness=0.25)


def of(shape, color=None, **material):
    return wv.Mesh(*shape, materials=[wv.Material(base_color=color, **material) if color else BRASS])


def seen(mesh, origin, direction, texture="base_color_texture"):
    """The RGBA levels of the texel that a ray meets."""
    hit = wv.BVH(mesh).raycast([origin], direction)
    u, v = hit.barycentric.numpy()[0] @ mesh.uv.numpy()[hit.face.numpy()[0]]
    pixels = getattr(mesh.materials[0], texture).pixels()
    return pixels[int((1 - v) * len(pixels)), int(u * len(pixels))].tolist()


def square(z, side=1.0):
    return dirt.sheet((-side / 2, -side / 2, z), (side, 0, 0), (0, side, 0))


@pytest.mark.parametrize("mode, alpha, expected", [("mask", 0, [0, 0, 255, 255]), ("blend", 0.25, [137, 0, 225, 255])])
def test_a_decal_lies_over_the_block_beneath_it(mode, alpha, expected):
    block = of(dirt.box((2, 2, 1), (0, 0, -0.5)), (0, 0, 1, 1))
    both = wv.Mesh.concat([block, of(square(0.004), (1, 0, 0, alpha), alpha_mode=mode)])
    baked = wv.remesh(both, 32, max_faces=200, texture_size=64)
    assert seen(baked, (0.1, 0.2, 5), (0, 0, -1)) == pytest.approx(expected, abs=2)
    assert baked.materials[0].alpha_mode == "opaque"


@pytest.mark.parametrize("alpha, expected", [(1, [255, 0, 0, 255]), (0.25, [137, 0, 225, 255])])
def test_a_decal_in_the_plane_of_its_wall_has_no_speckles(alpha, expected):
    wall = of(dirt.turned(square(0.3)), (0, 0, 1, 1))
    decal = of(dirt.turned(square(0.3, 0.7)), (1, 0, 0, alpha), alpha_mode="blend")
    baked = wv.bake(dirt.turned(square(0.3, 0.6)), wv.Mesh.concat([wall, decal]), 32)
    assert abs(baked.materials[0].base_color_texture.pixels() - np.array(expected)).max() <= 2


def test_what_glass_encloses_shows_through_it_and_bare_glass_stays_clear():
    glass = of(dirt.box((2, 2, 2)), (1, 1, 1, 0.2), alpha_mode="blend")
    bulb = wv.Mesh.concat([glass, of(dirt.box((0.6, 0.6, 0.6)), (1, 0, 0, 1), emission=(1, 0, 0))])
    baked = wv.remesh(bulb, 24, max_faces=200, texture_size=128)
    assert seen(baked, (0, 0.05, 5), (0, 0, -1)) == pytest.approx([255, 124, 124, 255], abs=2)
    assert seen(baked, (0, 0.05, 5), (0, 0, -1), "emission_texture")[0] > 220
    assert seen(baked, (0.6, 0.6, 5), (0, 0, -1)) == pytest.approx([255, 255, 255, 51], abs=1)


def test_the_sides_of_a_sheet_keep_their_vertex_colours():
    sheet = wv.Mesh.concat([of(square(0), (1, 0, 0, 1)), of(dirt.inward(square(0)), (0, 0, 1, 1))])
    surface = wv.remesh(sheet, 24, keep_colors=True)
    vertices, colors = surface.numpy()[0], surface.attributes["color"].numpy()
    within = (abs(vertices[:, :2]) < 0.4).all(axis=1)
    assert within.sum() > 100 and colors[within, 0] == pytest.approx(1.0 * (vertices[within, 2] > 0), abs=1e-3)


def test_a_preview_shows_cut_outs_and_alpha():
    def middle(*meshes):
        return wv.Mesh.concat(meshes).preview(size=32, view=(0, 0, 1), background=None).getpixel((16, 16))

    hole, veil = of(square(1), (1, 0, 0, 0), alpha_mode="mask"), of(square(1), (1, 0, 0, 0.5), alpha_mode="blend")
    red, _, blue, alpha = middle(hole, of(square(0), (0, 0, 1, 1)))
    assert middle(hole)[3] == 0 and middle(veil)[3] == pytest.approx(128, abs=2) and blue > 3 * red and alpha == 255


@pytest.mark.parametrize("kind", ["mesh", "dual grid", "paint"])
def test_every_source_gives_its_colour_and_metal_with_no_dark_edges(kind, tmp_path, validate_gltf):
    mesh = of(dirt.turned(dirt.box((0.5, 0.4, 0.3))))
    dual = wv.FlexibleDualGrid.from_mesh(mesh, 32, materials=True)
    source = {"mesh": mesh, "dual grid": dual, "paint": wv.paint(dual.grid, mesh)}[kind]
    baked = wv.bake(dirt.ball(0.3, level=2), source, 64)
    (material,) = baked.materials
    expected = [204, 128, 26, 255] if kind == "dual grid" else [231, 188, 89, 255]  # TRELLIS.2 applies no gamma
    assert abs(material.base_color_texture.pixels().astype(int) - expected).max() <= 1
    metal = material.metallic_texture.pixels()[..., 1:3] / 255 if material.metallic_texture else np.ones(2)
    assert abs(metal * [material.roughness, material.metallic] - [0.25, 0.9]).max() < 0.01
    assert material.alpha_mode == "opaque" and not material.double_sided
    baked.save(tmp_path / "baked.glb")
    validate_gltf(tmp_path / "baked.glb")


@pytest.mark.parametrize("seed", range(3))
def test_any_dirt_is_unwrapped(seed, tmp_path, validate_gltf):
    shape = dirt.degenerate(dirt.drop_faces(dirt.dirty_mesh(seed)[0], np.random.default_rng(seed)), None)
    baked = wv.bake(shape, of(shape), 64)
    assert baked.num_faces == len(shape[1]) and baked.materials[0].double_sided and np.isfinite(baked.uv.numpy()).all()
    baked.save(tmp_path / "baked.glb")
    validate_gltf(tmp_path / "baked.glb")


def test_a_decoders_rows_become_an_upright_glb(tmp_path):
    cone = trimesh.creation.cone(0.2, 0.8).apply_translation((0, 0, -0.4))
    dual = wv.FlexibleDualGrid.from_mesh(cone, 32)
    order = np.random.default_rng(0).permutation(dual.grid.num_voxels)
    ijk, fractions, crossed = (each.numpy()[order] for each in (dual.grid.ijk(), dual.fractions, dual.crossed))
    colors = {"base_color": np.repeat(ijk[:, 2:] > 15, 3, axis=1) * 1.0}
    decoded = wv.FlexibleDualGrid.from_ijk(np.c_[0 * order, ijk], fractions + 0.4, crossed, colors, resolution=32)[0]
    assert decoded.surface().numpy()[0] == pytest.approx(dual.surface().numpy()[0] + 0.4 / 32, abs=1e-6)
    wv.bake(decoded.surface().simplify(300), decoded, 64).save(tmp_path / "cone.glb")
    saved = wv.load_mesh(tmp_path / "cone.glb")
    assert np.ptp(saved.bounds, axis=0).argmax() == 1
    assert [seen(saved, (0.01, y, 5), (0, 0, -1))[0] for y in (-0.2, 0.2)] == [0, 255]


def test_a_dual_grids_surface_faces_the_air_or_is_double_sided():
    closed = wv.FlexibleDualGrid.from_mesh(dirt.ball(0.4), 24).surface()
    assert closed.inspect().oriented and closed.inspect().volume > 0.25 and not closed.materials
    sheet = wv.FlexibleDualGrid.from_mesh(dirt.turned(square(0, 0.6)), 24).surface()
    assert sheet.inspect().oriented and sheet.materials[0].double_sided


def test_encoding_multiplies_stored_texels_by_the_linear_factor():
    texture = wv.Texture(np.full((2, 2, 4), 128, np.uint8))
    material = wv.Material(base_color=(0.5, 1, 0.25, 1), base_color_texture=texture)
    vertices, faces = dirt.ball(0.4)
    dual = wv.FlexibleDualGrid.from_mesh(
        wv.Mesh(vertices, faces, uv=vertices[:, :2], materials=[material]), 8, materials=True
    )
    assert abs(dual.attributes["base_color"].numpy() * 255 - [64, 128, 32]).max() < 0.01


def test_a_folder_run_that_bakes_writes_gltf(tmp_path):
    (tmp_path / "in").mkdir()
    of(dirt.box()).save(tmp_path / "in" / "box.glb")
    wv.process_folder(tmp_path / "in", tmp_path / "out", resolution=8, texture_size=32, workers=1)
    (made,) = (tmp_path / "out").glob("box*.glb")
    assert wv.load_mesh(made).materials[0].metallic == pytest.approx(0.9)


@pytest.mark.parametrize("source, cause", [({}, "base_color"), ("bare", "materials=True"), ("batch", "batch of 2")])
def test_a_wrong_source_is_named(source, cause):
    if source:
        source = wv.FlexibleDualGrid.from_mesh([dirt.ball(0.4)] * (1 + (source == "batch")), 8)
    with pytest.raises(wv.InputError, match=cause):
        wv.bake(dirt.ball(0.4), source, 32)
