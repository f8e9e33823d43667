"""Ordinary files with the oddities of the programs that wrote them."""

import base64
import json
import re
from collections import Counter

import numpy as np
import pytest
from model_files import CORNERS, FACES, QUADS, dae, fbx, listed, usd_box, usda

import warpvdb as wv
from warpvdb._io.meshes.polygons import cut_around_holes, triangulate


def load(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return wv.load_mesh(path)


@pytest.mark.parametrize("extension", [".obj", ".off", ".gltf", ".dae", ".usda"])
@pytest.mark.parametrize("tail", [b"\0", b"\n\n\0\n", b"\r\n" + bytes(600), b"\x1a"])
def test_nuls_at_the_end_of_text(tmp_path, extension, tail):
    pytest.importorskip({".dae": "collada", ".usda": "pxr"}.get(extension, "json"))
    path = tmp_path / f"a{extension}"
    if extension == ".dae":
        path.write_text(dae('<node><instance_geometry url="#cube"/></node>'))
    else:
        wv.Mesh(CORNERS, FACES).save(path)
    assert load(path, path.read_bytes() + tail).inspect().volume == pytest.approx(1)


def test_text_that_would_not_fit_once_parsed_is_refused_first(tmp_path, monkeypatch):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\n" + "f 1 2 3\n" * 3_000_000
    monkeypatch.setattr("warpvdb._runtime.cgroups.free_memory", lambda: 8 * len(text))
    with pytest.raises(wv.LimitError, match="needs"):
        load(tmp_path / "a.obj", text)


def test_gltf_indices_written_as_reals(tmp_path):
    wv.Mesh(CORNERS, FACES, materials=[wv.Material("red")]).save(path := tmp_path / "a.gltf")
    mesh = load(path, re.sub(r"(?<=[ \[])(\d+)(?=[,\]}])", r"\1.0", path.read_text()))
    assert '"mesh": 0.0' in path.read_text() and mesh.inspect().volume == 1 and mesh.materials[0].name == "red"


def test_draco_with_quantization(tmp_path, monkeypatch):
    draco = pytest.importorskip("DracoPy")
    steps = CORNERS * [10922, 21845, 32767]
    packed = draco.encode(steps, FACES, quantization_bits=20, preserve_order=True)

    class Quantized:
        """DracoPy encodes positions only as floats. For shorts, it gives floats too, and this type."""

        def __init__(self, mesh):
            self.faces, self._mesh = mesh.faces, mesh

        def get_attribute_by_unique_id(self, number):
            stored = self._mesh.get_attribute_by_unique_id(number)
            return stored | {"data": np.rint(stored["data"]), "data_type": 3}

    decode = draco.decode
    monkeypatch.setattr(draco, "decode", lambda content: Quantized(decode(content)))
    extension = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    tree = {
        "accessors": [{"type": "VEC3", "componentType": 5122, "count": 8, "normalized": True}],
        "bufferViews": [{"buffer": 0, "byteLength": len(packed)}],
        "buffers": [{"uri": f"data:;base64,{base64.b64encode(packed).decode()}"}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "extensions": extension}]}],
        "nodes": [{"mesh": 0, "scale": [3, 3, 3]}],
    }
    assert load(tmp_path / "a.gltf", json.dumps(tree)).bounds[1] == pytest.approx([1, 2, 3], abs=1e-3)


def test_draco_as_gltf_transform_quantizes_it(shared):
    pytest.importorskip("DracoPy")
    if not (path := shared / "faults" / "quantized_draco.glb").exists():
        pytest.skip("no ../shared/faults folder")
    assert np.ptp(wv.load_mesh(path).bounds, axis=0) == pytest.approx([1, 2, 3], abs=1e-3)


@pytest.mark.parametrize(
    ("stated", "shown"),
    [('"A+",100', True), ("100", True), ('"A+",0.5', True), ('"A+",0', False), ("0", False)],
)
def test_visibility_in_old_fbx(tmp_path, stated, shown):
    pytest.importorskip("ufbx")

    def model(name, properties):
        return f"""Model: "Model::{name}", "Mesh" {{ Properties60: {{ {properties}\n}}
        Vertices: {listed(CORNERS, ",")}\nPolygonVertexIndex: {listed(np.c_[QUADS[:, :3], ~QUADS[:, 3]], ",")}\n}}\n"""

    objects = model("a", "") + model("b", f'Property: "Visibility", "Visibility",{stated}')
    links = "".join(f'Connect: "OO", "Model::{name}", "Model::Scene"\n' for name in "ab")
    header = fbx().partition("GlobalSettings")[0].replace("7.4", "6.0").replace("7400", "6000")
    mesh = load(tmp_path / "a.fbx", f"{header}Objects: {{\n{objects}}}\nConnections: {{\n{links}}}\n")
    assert mesh.part_names == (("a", "b") if shown else ("a",))


def test_fbx_and_usd_say_what_structure_they_lose(tmp_path):
    pytest.importorskip("ufbx")
    pytest.importorskip("pxr")
    curve = 'AnimationCurve: 9, "AnimCurve::", "" {\nKeyTime: *1 { a: 0 }\nKeyValueFloat: *1 { a: 0 }\n}\nMaterial: 6'
    text = (
        fbx().replace("Material: 6", curve).replace('"OO",3,0', '"OO",3,2').replace('"DiffuseColor"', '"SpecularColor"')
    )
    notes = " ".join(load(tmp_path / "a.fbx", text.replace('"lambert"', '"phong"')).notes)
    assert all(words in notes for words in ("hierarchy", "Animations", "specular map"))
    moves = "double3 xformOp:translate.timeSamples = {0: (0, 0, 0), 9: (1, 0, 0)}\n"
    moves += 'uniform token[] xformOpOrder = ["xformOp:translate"]'
    notes = " ".join(load(tmp_path / "a.usda", usda(f'def Xform "arm" {{\n{moves}\n{usd_box("hand", 1)}\n}}')).notes)
    assert "hierarchy" in notes and "Animations" in notes


def test_collada_polygons_with_holes(tmp_path):
    pytest.importorskip("collada")
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    points = [[*(size * corner), z] for z in (0, 2) for size in (4, 2) for corner in square]
    walls = [[k, (k + 1) % 4, 8 + (k + 1) % 4, 8 + k] for k in range(4)]
    polygons = "".join(f"<p>{listed(wall)}</p><p>{listed(np.add(wall, 4)[::-1])}</p>" for wall in walls)
    polygons += "<ph><p>3 2 1 0</p><h>4 5 6 7</h></ph><ph><p>8 9 10 11</p><h>12 13 14 15</h></ph>"
    text = dae('<node><instance_geometry url="#cube"/></node>').replace(listed(2 * CORNERS), listed(points))
    text = re.sub("<vcount>.*</p>", polygons, text, flags=re.DOTALL).replace("polylist", "polygons")
    found = load(tmp_path / "a.dae", text).inspect()
    assert found.closed and found.oriented and found.volume == pytest.approx(12)


def staircase(random, steps):
    """A concave outline on a lattice, with many corners on straight lines."""
    heights = random.integers(4, 8, steps)
    top = [(x, heights[k]) for k in reversed(range(steps)) for x in (k + 1, k)]
    outline = [*((x, 0) for x in range(steps + 1)), (steps, 2), *top, (0, 2)]
    return np.array([each for k, each in enumerate(outline) if each != outline[k - 1]], float), heights.sum()


def boundary(triangles):
    edges = Counter((a, b) for row in triangles.tolist() for a, b in zip(row, row[1:] + row[:1], strict=True))
    return {edge for edge, count in edges.items() if count > edges[edge[::-1]]}


@pytest.mark.parametrize("seed", range(40))
def test_concave_polygons_keep_their_area_and_every_edge(seed):
    random = np.random.default_rng(seed)
    outline, area = staircase(random, steps := int(random.integers(6, 30)))
    holes = [np.array([[x, 1], [x, 2], [x, 3], [x + 1, 3], [x + 1, 1]], float) for x in range(1, steps - 1, 2)]
    rings = [np.roll(outline, seed, axis=0), *(holes if seed % 2 else [])]
    points, sizes = np.insert(np.concatenate(rings), seed % 3, 5, axis=1), [len(ring) for ring in rings]
    notes = []
    triangles = (
        cut_around_holes(points, sizes)
        if seed % 2
        else triangulate(points, np.array(sizes), np.arange(sizes[0]), notes)
    )
    areas = np.linalg.norm(np.cross(*(points[triangles[:, k]] - points[triangles[:, 0]] for k in (1, 2))), axis=1) / 2
    assert areas.sum() == pytest.approx(area - 2 * (len(rings) - 1)) and not notes
    numbered = np.split(np.arange(len(points)), np.cumsum(sizes)[:-1])
    assert boundary(triangles) == {edge for ring in numbered for edge in zip(ring, np.roll(ring, -1), strict=True)}
    assert areas.min() > 0
