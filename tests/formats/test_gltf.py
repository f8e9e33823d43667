import base64
import io
import json
import pickle
import sys

import dirt
import numpy as np
import pytest
from PIL import Image

import warpvdb as wv

CUBE = np.float32([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)])
FACES = np.uint16(
    [0, 1, 3, 0, 3, 2, 4, 6, 7, 4, 7, 5, 0, 4, 5, 0, 5, 1, 2, 3, 7, 2, 7, 6, 0, 2, 6, 0, 6, 4, 1, 5, 7, 1, 7, 3]
)
TYPES = {"uint8": 5121, "uint16": 5123, "float32": 5126}


def uri(content):
    return "data:;base64," + base64.b64encode(content).decode()


class Model:
    """A unit cube, to be changed."""

    def __init__(self, u=0.25):
        self.tree = {"asset": {"version": "2.0"}, "nodes": [{"mesh": 0}]}
        uv = np.float32([[u, 0.5]] * 8)
        self.primitive = {"attributes": {"POSITION": self.array(CUBE), "TEXCOORD_0": self.array(uv)}}
        self.primitive["indices"] = self.array(FACES[:, None])
        self.add("meshes", {"primitives": [self.primitive]})

    def add(self, kind, entry):
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def view(self, content):
        return self.add(
            "bufferViews", {"buffer": self.add("buffers", {"uri": uri(content)}), "byteLength": len(content)}
        )

    def array(self, values):
        kind = {1: "SCALAR", 16: "MAT4"}.get(values.shape[1], f"VEC{values.shape[1]}")
        entry = {"componentType": TYPES[values.dtype.name], "count": len(values), "type": kind}
        return self.add("accessors", entry | {"bufferView": self.view(values.tobytes())})

    def paint(self, texels, sampler=None, factor=(1, 1, 1, 1), **material):
        Image.fromarray(np.repeat(texels, 8, axis=1)).save(image := io.BytesIO(), "PNG")
        texture = {
            "source": self.add("images", {"uri": uri(image.getvalue())}),
            "sampler": self.add("samplers", sampler or {}),
        }
        plain = {"baseColorTexture": {"index": self.add("textures", texture)}, "baseColorFactor": list(factor)}
        self.primitive["material"] = self.add("materials", {"pbrMetallicRoughness": plain, **material})
        return self

    def load(self, folder):
        (folder / "a.gltf").write_text(json.dumps(self.tree))
        return wv.load_mesh(folder / "a.gltf")


def color_of(mesh):
    colors = wv.remesh(mesh, 6, keep_colors=True).attributes["color"].numpy()
    assert np.ptp(colors, axis=0).max() < 1e-3
    return colors[0]


RED_BLUE = np.uint8([[[255, 0, 0, 51], [0, 0, 255, 204]]])


@pytest.mark.parametrize(
    "model, wanted",
    [
        (Model(1.25).paint(RED_BLUE), [1, 0, 0, 1]),
        (Model(1.25).paint(RED_BLUE, {"wrapS": 33071}), [0, 0, 1, 1]),
        (Model(-0.25).paint(RED_BLUE, {"wrapS": 33648}), [1, 0, 0, 1]),
        (Model(0.51).paint(RED_BLUE, {"magFilter": 9728}), [0, 0, 1, 1]),
        (Model(0.5).paint(RED_BLUE), [0.735, 0, 0.735, 1]),
        (Model().paint(RED_BLUE, factor=(1, 1, 1, 0.5), alphaMode="BLEND"), [1, 0, 0, 0.1]),
        (Model().paint(RED_BLUE, alphaMode="MASK"), [1, 0, 0, 0]),
        (Model().paint(RED_BLUE, alphaMode="MASK", alphaCutoff=0.1), [1, 0, 0, 1]),
        (Model().paint(np.uint16([[16384]])), [0.251, 0.251, 0.251, 1]),
        (Model().paint(np.uint8([[128]]), factor=(0.5, 0.01, 1, 1)), [0.362, 0.028, 0.502, 1]),
    ],
)
def test_samplers_alpha_modes_and_linear_light(tmp_path, validate_gltf, model, wanted):
    mesh = model.load(tmp_path)
    pickle.loads(pickle.dumps(mesh)).save(tmp_path / "b.glb")
    validate_gltf(tmp_path / "b.glb")
    for each in (mesh, wv.load_mesh(tmp_path / "b.glb")):
        assert color_of(each) == pytest.approx(wanted, abs=0.002)
        assert each.uv.shape == (12, 3, 2) and len(each.materials) == 1


def test_a_second_uv_set_and_its_transform_go_through_every_format(tmp_path):
    model = Model().paint(RED_BLUE)
    model.primitive["attributes"]["TEXCOORD_1"] = model.array(np.float32([[0.1, 0.3]] * 8))
    turned = {"KHR_texture_transform": {"rotation": np.pi / 2, "scale": [1, 2], "offset": [0.15, 0]}}
    model.tree["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] |= {"texCoord": 1, "extensions": turned}
    for name in ("b.glb", "b.obj", "b.ply"):
        model.load(tmp_path).save(tmp_path / name)
        assert color_of(wv.load_mesh(tmp_path / name)) == pytest.approx([0, 0, 1, 1], abs=0.002)


def test_images_are_decoded_only_when_wanted(tmp_path, caplog):
    model = Model().paint(np.random.default_rng(0).integers(0, 255, (64, 8, 3), np.uint8))
    model.tree["images"][0]["uri"] = model.tree["images"][0]["uri"][:413]  # the header is whole
    mesh = model.load(tmp_path)
    assert mesh.notes == () and wv.remesh(mesh, 6).num_faces and not caplog.text
    assert color_of(mesh) == pytest.approx([1] * 4) and "'image 0' is damaged" in caplog.text


def test_joints_place_a_skinned_mesh_and_its_node_does_not(tmp_path):
    model = Model()
    shares = np.float32([[1, 0, 0, 0]] * 4 + [[0.5, 0.5, 0, 0]] * 4)
    model.primitive["attributes"] |= {
        "JOINTS_0": model.array(np.uint8([[0, 1, 9, 9]] * 8)),
        "WEIGHTS_0": model.array(shares),
    }
    bound = np.float32([np.diag([100, 100, 100, 1]).ravel()] * 2)
    model.tree["skins"] = [{"joints": [2, 3], "inverseBindMatrices": model.array(bound)}]
    body = {"mesh": 0, "skin": 0, "translation": [9, 9, 9]}
    model.tree["nodes"] = [
        {"scale": [0.01] * 3, "children": [1, 2]},
        body,
        {"children": [3]},
        {"translation": [200, 0, 0]},
    ]
    np.testing.assert_allclose(model.load(tmp_path).bounds, [[0, 0, 0], [2, 1, 1]], atol=1e-6)


def test_a_hidden_node_hides_its_children(tmp_path):
    model = Model()
    model.tree["nodes"] += [{"children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}}, {"mesh": 0}]
    mesh = model.load(tmp_path)
    assert mesh.num_faces == 12 and mesh.notes[0] == "1 hidden node was left out."


def test_an_unknown_required_extension_is_refused_only_where_it_holds_the_geometry(tmp_path):
    model = Model()
    model.tree["extensionsRequired"], model.primitive["extensions"] = ["ACME_x"], {"ACME_x": {}}
    assert "'ACME_x'" in model.load(tmp_path).notes[0]
    del model.tree["accessors"][0]["bufferView"]
    with pytest.raises(wv.InputError, match="geometry is stored with the extension 'ACME_x'"):
        model.load(tmp_path)


def test_mirrored_and_stretched_copies_keep_their_normals_and_uvs(tmp_path):
    model, (vertices, faces) = Model(), dirt.ball(level=2)
    names = {"POSITION": vertices, "NORMAL": vertices, "TEXCOORD_0": vertices[:, :2]}
    model.primitive["attributes"] = {name: model.array(np.float32(values)) for name, values in names.items()}
    model.primitive["indices"] = model.array(np.uint16(faces).reshape(-1, 1))
    model.tree["nodes"] = [{"mesh": 0, "scale": (scale := [-2, 1, 3])}]
    mesh = model.load(tmp_path)
    unit = mesh.to_trimesh().triangles / scale
    outward = unit / scale / np.linalg.norm(unit / scale, axis=2, keepdims=True)
    np.testing.assert_allclose(mesh.normals.numpy(), outward, atol=1e-5)
    np.testing.assert_allclose(mesh.uv.numpy(), unit[..., :2] * [1, -1] + [0, 1], atol=1e-5)
    assert mesh.inspect().volume > 0


def with_draco():
    draco, model = pytest.importorskip("DracoPy"), Model()
    packed = draco.encode(CUBE, FACES.reshape(-1, 3).astype(np.uint32))
    model.primitive["extensions"] = {
        "KHR_draco_mesh_compression": {"bufferView": model.view(packed), "attributes": {"POSITION": 0}}
    }
    del model.tree["accessors"][0]["bufferView"], model.primitive["attributes"]["TEXCOORD_0"]
    return model, "DracoPy"


def with_meshopt():
    meshopt, model = pytest.importorskip("meshopt"), Model()
    packed = model.tree["bufferViews"][model.view(meshopt.encode_gltf_buffer(CUBE, "ATTRIBUTES"))]
    packed = packed | {"count": 8, "byteStride": 12, "mode": "ATTRIBUTES"}
    model.tree["bufferViews"][0]["extensions"], model.tree["buffers"][0] = {"EXT_meshopt_compression": packed}, {}
    return model, "meshopt"


@pytest.mark.parametrize("compressed", [with_draco, with_meshopt])
def test_compression(tmp_path, monkeypatch, compressed):
    model, library = compressed()
    assert model.load(tmp_path).inspect().volume == pytest.approx(1, abs=1e-3)
    model.tree["buffers"][-1]["uri"] = model.tree["buffers"][-1]["uri"][:33]
    with pytest.raises(wv.InputError, match="data is damaged"):
        model.load(tmp_path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(wv.InputError, match="extra 'gltf'.*pip install (DracoPy|meshopt)"):
        model.load(tmp_path)


def test_small_files_that_stand_for_huge_scenes_are_refused(tmp_path):
    model = Model()
    model.tree["nodes"] *= 5000
    model.tree["meshes"][0]["primitives"] *= 5000
    with pytest.raises(wv.LimitError, match="300,000,000 faces"):
        model.load(tmp_path)
    model = Model()
    model.tree["accessors"][0] = {"componentType": 5126, "count": 30_000_000, "type": "VEC3"}
    with pytest.raises(wv.InputError, match="30,000,000 rows, and has no buffer"):
        model.load(tmp_path)


def test_real_models_are_saved_as_valid_files_that_look_the_same(shared, tmp_path, validate_gltf):
    for name in ("Duck", "CesiumMilkTruck", "DamagedHelmet"):
        mesh = wv.load_mesh(shared / "real" / "gltf" / f"{name}.glb")
        mesh.save(tmp_path / "a.glb")
        validate_gltf(tmp_path / "a.glb")
        before, after = (
            wv.remesh(each, 12, keep_colors=True).attributes["color"].numpy() for each in (mesh, tmp_path / "a.glb")
        )
        assert np.abs(before - after).mean() < 0.002 and before[:, :3].std() > 0.1
