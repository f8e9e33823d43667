import base64
import io
import json
import pickle
import shutil

import dirt
import numpy as np
import pytest
import trimesh
from PIL import Image

import warpvdb as wv
from warpvdb._texture.transfer import transfer_attributes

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


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
def test_names_that_collide_in_a_file_keep_all_their_columns(tmp_path, suffix):
    ones = np.ones((len(BALL[0]), 1))
    wv.Mesh(*BALL, attributes={"a": ones * range(5), "a_0": 5 * ones, "A_1": 6 * ones}).save(tmp_path / f"a{suffix}")
    carried = wv.remesh(tmp_path / f"a{suffix}", 8, keep_colors=True).attributes
    assert np.hstack([values.numpy()[0] for values in carried.values()]) == pytest.approx(range(7), abs=1e-5)


@pytest.mark.parametrize("given", [np.uint8([255, 51, 0]), [255.0, 51.0, 0.0], [1.5, 0.2, np.nan], [1, 0.2, 0, 1]])
def test_colours_come_as_bytes_or_as_shares(given):
    mesh = wv.Mesh(*BALL, attributes={"color": np.tile(given, (len(BALL[0]), 1))})
    assert colors_of(mesh)[0] == pytest.approx([1, 0.2, 0, 1])


def test_nothing_is_dropped_in_silence(tmp_path, caplog):
    assert "no colours" in str(wv.Pipeline(8, keep_colors=True)(BALL).findings)
    wv.Mesh(*BALL, attributes={"color": np.ones((len(BALL[0]), 3))}).save(tmp_path / "ball.stl")
    assert "without 'color'" in caplog.text
    with pytest.raises(wv.InputError, match=r"'color' must have shape \(642, 3 or 4\), not \(642, 2\)"):
        wv.Mesh(*BALL, attributes={"color": BALL[0][:, :2]})


RED, GREEN, BLUE, WHITE = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]
SQUARES = [(x + 2 * k, y, 0) for k in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]  # at x = 0 and at x = 2
POINTS = "".join("v {} {} {}\n".format(*point) for point in SQUARES)
TWO_MATERIALS = POINTS + "vt .2 .5\nvt .8 .5\nusemtl a #1\nf 1/1 2/1 3/1 4/1\nusemtl a #2\nf 5/-1 6/-1 7/-1 8/-1\n"


def rows(*columns):
    return "".join(" ".join(map(str, np.hstack(row))) + "\n" for row in zip(*columns, strict=True))


def png(*colors):
    """Upright stripes."""
    buffer = io.BytesIO()
    Image.fromarray(np.repeat(255 * np.array([colors], np.uint8), 8, axis=1)).save(buffer, "PNG")
    return buffer.getvalue()


def ply(vertex="", face="", on_vertices=([],) * 8, on_faces=([], []), comments=""):
    declared = ["".join(f"property {each}\n" for each in names.split(",") if each) for names in (vertex, face)]
    header = f"ply\nformat ascii 1.0\n{comments}element vertex 8\n" + "".join(f"property float {a}\n" for a in "xyz")
    header += f"{declared[0]}element face 2\nproperty list uchar int vertex_indices\n{declared[1]}end_header\n"
    return header + rows(SQUARES, on_vertices) + rows([[4, 0, 1, 2, 3], [3, 4, 5, 6]], on_faces)


def gltf(material, image="a%20b.png"):
    """One fan, placed twice. The second copy is mirrored, and has the second material."""
    data = np.array([*np.ravel(SQUARES[:4]), *[0.2, 0.5] * 4], "<f4").tobytes()
    primitive = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "mode": 6}
    return json.dumps(
        {
            "nodes": [{"mesh": 0}, {"mesh": 1, "translation": [3, 0, 0], "scale": [-1, 1, 1]}],
            "meshes": [{"primitives": [{**primitive, "material": number}]} for number in (0, 1)],
            "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}, material],
            "textures": [{"source": 0}],
            "images": [{"uri": image}],
            "accessors": [
                {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
                {"bufferView": 0, "byteOffset": 48, "componentType": 5126, "count": 4, "type": "VEC2"},
            ],
            "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
            "buffers": [{"uri": "data:;base64," + base64.b64encode(data).decode()}],
        }
    )


EACH_VERTEX = np.repeat([RED, BLUE], 4, axis=0)
RGB = "{0} red,{0} green,{0} blue"
MOVED = {"index": 0, "extensions": {"KHR_texture_transform": {"offset": [0.4, 0], "scale": [2, 1]}}}
GLOSSY = {"diffuseFactor": [*BLUE, 1], "specularFactor": [0.04] * 3}
MODELS = {  # in each, the first square is red and the second blue
    "materials": {
        "a.obj": "mtllib a.mtl b.mtl\n" + TWO_MATERIALS,
        "a.mtl": "newmtl a #1\nKd 1 0 0\n",
        "b.mtl": "newmtl a #2\n\tKd 0 0 1,0\n",
    },
    "texture with options": {
        "a.obj": "mtllib more\\a b.mtl\n" + TWO_MATERIALS.replace("#2", "#1"),
        "more/a b.mtl": "newmtl a #1\nKd .5 .5 .5\nmap_Kd -bm 1 -clamp on 1 b.png\n",
        "more/1 b.png": png(RED, BLUE),
    },
    "texture on another machine": {
        "a.obj": "mtllib /art/a.mtl\n" + TWO_MATERIALS,
        "a.mtl": "newmtl a #1\nKd 1 0 0\nnewmtl a #2\nmap_Kd C:\\art\\b.png\n",
        "b.png": png(GREEN, BLUE),
    },
    "scaled, moved and clamped maps": {
        "a.obj": "mtllib a.mtl\n" + TWO_MATERIALS,
        "a.mtl": "newmtl a #1\nmap_Kd -o -3 -clamp on b.png\nnewmtl a #2\nmap_Kd -s 3 3 1 -o .2 0 0 B.PNG\n",
        "Textures/b.png": png(RED, BLUE),
    },
    "diffuse names": {"a.ply": ply(RGB.format("uchar").replace(" ", " diffuse_"), on_vertices=255 * EACH_VERTEX)},
    "MeshLab's OFF": {"a.off": "NCOFF\n8 2 0\n" + rows(SQUARES, EACH_VERTEX, [GREEN] * 8) + "4 0 1 2 3\n3 4 5 6\n"},
    "bytes in an OBJ": {"a.obj": rows(["v"] * 8, SQUARES, 255 * EACH_VERTEX) + "f\t1 2 3 4 # one\nf 5 6 7\n"},
    "PLY vertices": {"a.ply": ply(RGB.format("ushort"), on_vertices=65535 * EACH_VERTEX)},
    "PLY faces": {"a.ply": ply(face=RGB.format("uchar"), on_faces=255 * EACH_VERTEX[3:5])},
    "PLY without its texture": {
        "a.ply": ply(RGB.format("float") + ",float s,float t", on_vertices=np.c_[EACH_VERTEX, np.zeros((8, 2))])
    },
    "PLY textures": {
        "a.ply": ply(
            face="list uchar float texcoord,int texnumber",
            on_faces=[["8", *["0.2"] * 8, "1"], ["6", *["0.8"] * 6, "0"]],
            comments="comment TextureFile a.png\ncomment TextureFile b.png\n",
        ),
        "a.png": png(GREEN, BLUE),
        "b.png": png(RED, GREEN),
    },
    "OFF vertices": {"a.off": "CNOFF\n8 2 0\n" + rows(SQUARES, [BLUE] * 8, EACH_VERTEX) + "4 0 1 2 3\n3 4 5 6\n"},
    "OFF faces": {"a.off": "OFF\n8 2 0\n" + rows(SQUARES) + "4 0 1 2 3 255 0 0\n3 4 5 6 0 0 255\n"},
    "glTF factor": {"a.gltf": gltf({"pbrMetallicRoughness": {"baseColorFactor": [*BLUE, 1]}}), "a b.png": png(RED)},
    "glTF transform": {
        "a.gltf": gltf({"pbrMetallicRoughness": {"baseColorTexture": MOVED}}),
        "a b.png": png(RED, BLUE),
    },
    "glTF glossiness": {
        "a.gltf": gltf(
            {"extensions": {"KHR_materials_pbrSpecularGlossiness": GLOSSY}},
            "data:image/png;base64," + base64.b64encode(png(RED)).decode(),
        )
    },
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files))


def assert_colored(surface, first, second, between=1.5):
    wanted = np.where(surface.numpy()[0][:, :1] < between, first, second)
    np.testing.assert_allclose(colors_of(surface), np.c_[wanted, np.ones(len(wanted))], atol=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_the_ways_that_files_hold_colours(tmp_path, caplog, name):
    result = wv.Pipeline(24, keep_colors=True)(written(tmp_path, MODELS[name]))
    assert_colored(result.surface, RED, BLUE)
    assert not any(word in str(result.findings) + caplog.text for word in ("colours", "missing"))


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb", ".gltf"])
def test_colours_are_read_once_and_saved_again(tmp_path, suffix, validate_gltf):
    for name, files in MODELS.items():
        mesh = wv.load_mesh(written(tmp_path / name, files))
        shutil.rmtree(tmp_path / name)
        mesh.save(tmp_path / f"copy{suffix}")
        assert_colored(wv.remesh(tmp_path / f"copy{suffix}", 12, keep_colors=True), RED, BLUE)
        if suffix == ".glb":
            validate_gltf(tmp_path / "copy.glb")


def test_saving_replaces_no_material_or_texture(tmp_path):
    files = MODELS["texture on another machine"]
    wv.load_mesh(written(tmp_path, files)).save(tmp_path / "b.obj")
    wv.load_mesh(tmp_path / "a.obj").save(tmp_path / "a.ply")
    assert (tmp_path / "b.png").read_bytes() == files["b.png"] and (tmp_path / "a.mtl").read_text() == files["a.mtl"]


def test_a_folder_run_finds_textures_anywhere_in_its_folder(tmp_path):
    model = {"models/a.obj": "mtllib a.mtl\n" + TWO_MATERIALS.replace("#2", "#1"), "images/a.png": png(RED, BLUE)}
    written(tmp_path / "in", model | {"models/a.mtl": "newmtl a #1\nmap_Kd ../images/a.png\n"})
    wv.process_folder(tmp_path / "in", tmp_path / "out", resolution=12, keep_colors=True, workers=1)
    assert_colored(wv.load_mesh(tmp_path / "out/models/a.obj.ply"), RED, BLUE)


def test_missing_materials_and_textures_are_named_and_not_made_up(tmp_path, caplog):
    model = written(tmp_path / "inner", {"a.obj": "mtllib a.mtl\n" + TWO_MATERIALS})
    assert not wv.remesh(model, 24, keep_colors=True).attributes and "'a.mtl' was left out" in caplog.text
    files = {"inner/a.mtl": "newmtl a #1\nKd 1 0 0\nmap_Kd ../a.png\nnewmtl a #2\nmap_Kd b.png\n"}
    written(tmp_path, files | {"a.png": png(GREEN), "inner/b.png": png(GREEN)[:40]})
    assert_colored(wv.remesh(model, 24, keep_colors=True), RED, WHITE)
    assert "asset_root" in caplog.text and "'b.png' was left out: it is damaged" in caplog.text
    assert_colored(wv.remesh(wv.load_mesh(model, asset_root=tmp_path), 24, keep_colors=True), GREEN, WHITE)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_colours_load_or_get_one_line(tmp_path):
    random, painted = np.random.default_rng(0), 0
    for files in MODELS.values():
        for name in [*files] * 8:
            model = written(tmp_path, files)
            damaged = bytearray((tmp_path / name).read_bytes())
            damaged[random.integers(len(damaged))] = random.choice(list(b"-9e/ \n\xff"))
            (tmp_path / name).write_bytes(damaged)
            try:
                mesh = wv.load_mesh(model)
                painted += "color" in transfer_attributes(mesh._arrays, mesh.attributes, mesh._look, mesh._arrays)
            except wv.Error as error:
                assert "\n" not in str(error) and model.name in str(error)
    assert painted > 60


def test_colours_stay_through_split_normalized_and_pickle(tmp_path):
    from_file = wv.load_mesh(written(tmp_path, MODELS["materials"]))
    for mesh in (from_file, wv.Mesh(*from_file.numpy(), attributes={"color": EACH_VERTEX.astype(float)})):
        unit = pickle.loads(pickle.dumps(mesh.normalized()[0]))
        assert_colored(wv.remesh(unit, 24, keep_colors=True), RED, BLUE, between=0)
        for part, color in zip(unit.split(), (RED, BLUE), strict=True):
            assert_colored(wv.remesh(part, 8, keep_colors=True), color, color)


def test_a_folder_run_follows_materials_and_textures(tmp_path):
    def done_after(change):
        for name in ("texture with options", "PLY textures", "glTF transform"):
            written(tmp_path / "in" / name, change(MODELS[name]))
        return wv.process_folder(tmp_path / "in", tmp_path / "out", resolution=8, keep_colors=True, workers=1).done

    assert done_after(lambda files: dict([*files.items()][:1])) == 3  # the other files are missing at first
    assert done_after(lambda files: dict([*files.items()][1:])) == 3
    assert done_after(lambda files: {"unrelated.png": png(RED)}) == 0
    assert done_after(lambda files: {name: png(GREEN, GREEN, GREEN) for name in files if name.endswith(".png")}) == 3
    for output in (tmp_path / "out").glob("*/a.*ply"):
        assert_colored(wv.remesh(output, 8, keep_colors=True), GREEN, GREEN)
