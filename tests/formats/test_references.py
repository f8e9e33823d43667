"""A name in a model means one file, and brings no unrelated one into an output."""

import json
import os
import time

import numpy as np
import pytest
from model_files import CORNERS, FACES, png, usd_box, usda

import warpvdb as wv


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def textured(folder, *names):
    put(folder / "a.mtl", "".join(f"newmtl m{k}\nmap_Kd {name}\n" for k, name in enumerate(names)))
    faces = "".join(f"usemtl m{k}\nf 1/1 2/1 3/1\n" for k in range(len(names)))
    return put(folder / "a.obj", f"mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\n{faces}")


def images(path, **options):
    return [
        each.base_color_texture and each.base_color_texture.source for each in wv.load_mesh(path, **options).materials
    ]


def test_a_usd_layer_is_never_its_namesake(tmp_path):
    pytest.importorskip("pxr")
    put(tmp_path / "Table/geo.usda", usda(usd_box("m", [4, 1, 4]), 'defaultPrim = "m"'))
    vase = put(tmp_path / "Vase/geo.usda", usda(usd_box("m", [1, 3, 1]), 'defaultPrim = "m"'))
    body = 'def "top" (references = @./geo.usda@) {\n}\ndef "vase" (references = @../Vase/geo.usda@) {\n}'
    table = put(tmp_path / "Table/Table.usda", usda(body))
    mesh = wv.load_mesh(table)
    assert mesh.bounds[1].tolist() == [4, 3, 4] and mesh.part_names == ("top", "vase")
    vase.unlink()
    with pytest.raises(wv.InputError, match=r"'\.\./Vase/geo\.usda' cannot be followed: it is missing"):
        wv.load_mesh(table)


@pytest.mark.parametrize(
    ("body", "settings", "named"),
    [
        ('def "wheels" (payload = @wheels.usd@) {\n}', "", "wheels.usd"),
        ("", "subLayers = [@wheels.usd@]", "wheels.usd"),
        ('def "wheels" (references = </Nowhere>) {\n}', "", "Nowhere"),
        (
            'def "a" (instanceable = true\n references = </P>) {\n}\n'
            'class "P" {\ndef "w" (references = @w.usd@) {\n}\n}',
            "",
            "w.usd",
        ),
        ('def Material "paint" (references = @paint.usd@) {\n}', "", None),
        ('def Xform "aid" (references = @aid.usd@) {\n uniform token purpose = "guide"\n}', "", None),
        ('def "a" (variantSets = "v") {\n variantSet "v" = {\n "x" (references = @unused.usd@) {\n}\n}\n}', "", None),
    ],
)
def test_a_usd_reference_that_is_part_of_the_shape_must_be_there(tmp_path, body, settings, named):
    pytest.importorskip("pxr")
    car = put(tmp_path / "car.usda", usda(f"{usd_box('body', 1)}\n{body}", settings))
    if named is None:
        assert wv.load_mesh(car).num_faces == 12
    else:
        with pytest.raises(wv.InputError, match=named):
            wv.load_mesh(car)


@pytest.mark.parametrize("name", ["../vase/wood.png", "..\\gone\\wood.png", "maps/wood.png", "{root}/vase/wood.png"])
def test_a_texture_is_never_its_namesake(tmp_path, name):
    put(tmp_path / "table/wood.png", png("red"))
    put(tmp_path / "vase/wood.png", png("blue"))
    model = textured(tmp_path / "table", name.format(root=tmp_path))
    assert images(model) == [None]
    assert images(model, asset_root=tmp_path) == [png("blue") if "vase" in name else None]


def test_paths_of_the_author_s_machine_are_found_by_their_ends(tmp_path):
    put(tmp_path / "Maps/Wood.PNG", png("red"))
    put(tmp_path / "textures/bark.png", png("blue"))
    model = textured(tmp_path, "C:\\art\\maps\\wood.png", "bark.png", "D:\\other\\maps\\wood.png")
    assert images(model) == [png("red"), png("blue"), None]


def test_links_bring_in_nothing_from_outside(tmp_path):
    private = put(tmp_path / "private/photo.png", png("red"))
    model = textured(tmp_path / "model", "file.png", "folder/photo.png")
    (tmp_path / "model/file.png").symlink_to(private)
    (tmp_path / "model/folder").symlink_to(private.parent)
    assert images(model) == [None, None] and images(model, asset_root=tmp_path) == [png("red")] * 2

    wv.Mesh(CORNERS, FACES).save(tmp_path / "model/a.gltf")
    tree = json.loads((tmp_path / "model/a.gltf").read_text())
    tree["buffers"][0]["uri"] = "a.bin"
    (tmp_path / "model/a.bin").symlink_to(put(tmp_path / "private/key", bytes(999)))
    with pytest.raises(wv.InputError, match="outside the model's folder"):
        wv.load_mesh(put(tmp_path / "model/a.gltf", json.dumps(tree)))


def test_a_usd_layer_brings_its_own_textures_and_no_others(tmp_path):
    pytest.importorskip("pxr")
    paint = wv.Material(base_color_texture=wv.Texture(png("red")))
    (tmp_path / "vase").mkdir()
    wv.Mesh(CORNERS, FACES, uv=CORNERS[:, :2], materials=[paint]).save(vase := tmp_path / "vase/vase.usda")
    assert images(put(tmp_path / "room/a.usda", usda('def "v" (references = @../vase/vase.usda@) {\n}'))) == [
        png("red")
    ]
    photo = next(vase.parent.glob("*.png"))
    unused = f'def "a" (variantSets = "v") {{\n variantSet "v" = {{\n "x" (references = @{photo}@) {{\n}}\n}}\n}}'
    assert images(put(tmp_path / "room/b.usda", vase.read_text().replace("@./", "@../vase/") + unused)) == [None]


def test_a_download_cache_of_links_reads_whole(tmp_path):
    put(tmp_path / "blobs/wood.png", png("red"))
    textured(tmp_path / "blobs", "wood.png")
    (tmp_path / "snapshot").mkdir()
    for blob in (tmp_path / "blobs").iterdir():
        (tmp_path / "snapshot" / blob.name).symlink_to(blob)
    assert images(tmp_path / "snapshot/a.obj") == [png("red")]


def test_a_folder_is_listed_once_however_many_files_are_missing(tmp_path, monkeypatch):
    models = [put(tmp_path / f"{k}.obj", f"mtllib {k}.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n") for k in range(20)]
    time.sleep(0.05)
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(str(folder)) or listdir(folder))
    assert np.all(["it is missing" in wv.load_mesh(each).notes[0] for each in models])
    assert listed.count(str(tmp_path)) == 1
