import base64
import gzip
import json
import struct

import numpy as np
import pytest
import trimesh

import warpvdb as wv
from warpvdb._io.atomic import whole_file
from warpvdb._io.meshes.polygons import triangulate

EXTENSIONS = ["ply", "obj", "stl", "off", "glb", "gltf"]

# A U-shaped prism: no fan covers its caps.
OUTLINE = [(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)]
VERTICES = [(x, y, z) for z in (0.0, 0.5) for x, y in OUTLINE]
POLYGONS = [[*range(7, -1, -1)], [*range(8, 16)], *([i, (i + 1) % 8, (i + 1) % 8 + 8, i + 8] for i in range(8))]


def lines(prefix, rows):
    return "".join(f"{prefix}{' '.join(map(str, row))}\n" for row in rows)


def obj(corner=lambda index: index + 1):
    return lines("v ", VERTICES) + lines("f ", [map(corner, polygon) for polygon in POLYGONS])


def ply(encoding):
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 16\nproperty uchar red\nproperty double x\nproperty float y\n"
        "property float z\nelement face 10\nproperty list uchar short vertex_index\nproperty int flags\nend_header\n"
    )
    rows = [("Bdff", (10, *vertex)) for vertex in VERTICES] + [(f"B{len(p)}hi", (len(p), *p, 7)) for p in POLYGONS]
    if encoding == "ascii":
        return (header + lines("", [row for _, row in rows])).encode()
    return header.encode() + b"".join(struct.pack("<>"["big" in encoding] + codes, *row) for codes, row in rows)


def stl():
    loops = (
        f"facet normal 0 0 0\nouter loop\n{lines('vertex ', [VERTICES[i] for i in p])}endloop\nendfacet\n"
        for p in POLYGONS
    )
    return "".join(f"solid vertex loop\n{loop}endsolid vertex loop\n" for loop in loops)


OFF = "OFF16 10 0\n" + lines("", VERTICES) + lines("", [(len(p), *p, 255, 0, 0) for p in POLYGONS])
SPELLINGS = {
    "plain.obj": obj().encode(),
    "NEGATIVE.OBJ": obj(lambda index: f"{index - 16}//1").encode(),
    "windows.obj": obj().replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.obj": obj().encode("utf-16"),
    "old-mac.obj": obj().replace(" ", "\t").replace("\n", " # note\r").encode(),
    "continued.obj": obj().replace(" 0.5", " \\\n0.5").encode(),
    "comma.obj": obj().replace(".", ",").encode(),
    "latin.obj": ("o pièce\n" + obj()).encode("latin-1"),
    "text.ply": ply("ascii").replace(b"\n", b"\r\n"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian"),
    "solids.stl": stl().upper().encode(),
    "modelnet.off": OFF.encode(),
    "packed.obj.gz": gzip.compress(obj().encode()),
    "two members.STL.GZ": gzip.compress(stl()[:99].encode()) + gzip.compress(stl()[99:].encode()),
    "spaced.stl": stl().replace("end", "end ").encode(),
    "no end.stl": stl().removesuffix("endsolid vertex loop\n").encode(),
    "words.obj": obj().replace(" 0.5\n", " 0.5 top 1.#QNAN\n").encode(),
    "mixed corners.obj": ("vt 0 0\n" + obj(lambda i: f"{i + 1}{['', '/', '/1', '//', '/1/7'][i % 5]}")).encode(),
    "fortran.obj": obj().replace("0.5", "5.0D-01").encode(),
    "words.ply": ply("ascii").replace(b" 7\n", b" n/a\n"),
    "undeclared.ply": ply("ascii").replace(b" 7\n", b" 7 2 1 1\n"),
    "wrapped.ply": ply("ascii").replace(b" 7\n", b"\n7 "),
    "wide.ply": ply("ascii").decode().encode("utf-16"),
    "one line.off": ("OFF 16 10 0 " + lines("", [*VERTICES, *((len(p), *p) for p in POLYGONS)]))
    .replace("\n", " ")
    .encode(),
    "counts apart.off": OFF.replace("OFF16 10 0", "off\n16\n10\n0").encode(),
}


def load(folder, name, content):
    path = folder / f"mesh ü 形 {name}"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return wv.load_mesh(path)


def is_the_prism(mesh):
    found = mesh.inspect()
    return found.closed and mesh.num_vertices == 16 and (found.area, found.volume) == pytest.approx((16, 2.5))


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(tmp_path, name):
    assert is_the_prism(load(tmp_path, name, SPELLINGS[name]))


def test_files_that_people_saved(shared):
    for path in sorted(set((shared / "files").glob("[!.]*.*")) - {shared / "files" / "README.md"}):
        if refusal := {"truncated.stl": "cut short", "points-only.ply": "points but no faces"}.get(path.name):
            with pytest.raises(wv.InputError, match=refusal):
                wv.load_mesh(path)
        else:
            found, copies = wv.load_mesh(path).inspect(), 1 + (path.name == "instances.gltf")
            assert (found.area, found.volume) == pytest.approx((31.5 * copies, 10.125 * copies)), path.name


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_round_trip_and_trimesh_agrees(tmp_path, extension):
    mesh, path = wv.Mesh(np.array(VERTICES) / 7, load(tmp_path, "a.obj", obj()).faces), tmp_path / f"b.{extension}"
    mesh.save(path)
    wanted = mesh.to_trimesh().triangles
    assert np.array_equal(wv.load_mesh(path).to_trimesh().triangles, wanted)
    np.testing.assert_allclose(trimesh.load(path, force="mesh", process=False).triangles, wanted, atol=1e-7)


def test_binary_stl_that_says_solid(tmp_path):
    load(tmp_path, "a.obj", obj()).save(tmp_path / "a.stl")
    content = b"solid" + (tmp_path / "a.stl").read_bytes()[5:]
    assert is_the_prism(load(tmp_path, "b.stl", content))
    assert "2 bytes" in load(tmp_path, "b.stl", content + b"\r\n").notes[0]


def test_far_off_meshes_are_kept_or_refused(tmp_path):
    mesh = wv.Mesh(np.array(VERTICES) / 7 + 1e7, load(tmp_path, "a.obj", obj()).faces)
    for extension in ("ply", "obj", "off", "glb"):
        mesh.save(tmp_path / f"far.{extension}")
        error = np.abs(wv.load_mesh(tmp_path / f"far.{extension}").numpy()[0] - mesh.numpy()[0]).max()
        assert error <= (1e-7 if extension == "glb" else 0)
    with pytest.raises(wv.InputError, match=r"merge 15 vertices.*\.ply"):
        mesh.save(tmp_path / "far.stl")
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize("extension", ["ply", "stl", "off", "glb", "gltf"])
def test_truncated_files_are_refused(tmp_path, extension):
    load(tmp_path, "a.obj", obj()).save(tmp_path / f"whole.{extension}")
    content = (tmp_path / f"whole.{extension}").read_bytes()
    for length in range(16, len(content) - 4, 23):
        with pytest.raises(wv.InputError, match="cut short"):
            load(tmp_path, f"cut.{extension}", content[:length])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_files_load_or_get_one_line(tmp_path):
    random, prism, samples, refused = np.random.default_rng(0), load(tmp_path, "a.obj", obj()), dict(SPELLINGS), 0
    for extension in EXTENSIONS:
        prism.save(tmp_path / f"a.{extension}")
        samples[f"saved.{extension}"] = (tmp_path / f"a.{extension}").read_bytes()
    for name, content in samples.items():
        for _ in range(60):
            damaged = bytearray(content)
            damaged[random.integers(len(content))] = random.choice(list(b"-9e \n\0\xff\x7f"))
            try:
                load(tmp_path, name, damaged[: random.choice([len(content), random.integers(len(content))])])
            except wv.Error as error:
                refused += 1
                assert "\n" not in str(error) and name in str(error)
    assert refused > 500


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.obj", "", "empty"),
        ("a.obj", lines("v ", VERTICES), "16 points but no faces"),
        ("a.obj", obj(lambda index: index), "counts from 1"),
        ("a.obj", obj().replace("3 2 0.0", "3 x 0.0"), "line 3 has 'x'"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "no faces.*1 vertex is not finite"),
        ("a.obj", obj() + "f 1 2", "cut short"),
        ("a.stl", stl()[:-30], "cut short"),
        ("a.ply", ply("ascii").replace(b"face 10", b"face 9"), "more numbers"),
        ("a.ply", ply("binary_big_endian").replace(b"vertex 16", b"vertex 99999999999"), "cut short"),
        ("a.txt", "x", r"\.ply, \.obj"),
        ("a.STEP", "x", "export a mesh .* FreeCAD"),
        ("a.blend", "x", "export glTF.* from Blender"),
        ("a.obj.gz", "x", "gzip data is damaged"),
        ("a.gltf", '{"scenes": [{"nodes": [0]}], "nodes": [{"children": [0]}]}', "loop"),
    ],
)
def test_refusals_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(wv.InputError, match=message):
        load(tmp_path, name, content)


def test_notes_tell_what_was_left_out(tmp_path):
    notes = load(tmp_path, "a.obj", "mtllib gone.mtl\n" + obj() + "l 1 2\nl 2 3\np 1\n").notes
    assert notes[:2] == ("2 lines were left out.", "1 point was left out.") and "'gone.mtl' was left out" in notes[2]
    assert load(tmp_path, "a.obj", obj()).notes == ()


@pytest.mark.parametrize("bad", ["nan", "-inf", "1e999", "-1.#IND00", "1.#QNAN0", "-nan(ind)"])
def test_a_vertex_that_is_not_finite_costs_only_its_faces(tmp_path, bad):
    facet = f"facet normal 0 0 0\nouter loop\nvertex 0 0 0\nvertex 3 0 0\nvertex 0 0 {bad}\nendloop\nendfacet\n"
    files = {
        "a.obj": f"v 0 0 {bad}\n" + obj(lambda index: index + 2) + "f 1 2 3\n",
        "a.off": OFF.replace("16 10", "17 11").replace("8 7 6", f"0 0 {bad}\n3 0 1 16\n8 7 6"),
        "a.stl": stl().replace("facet normal", facet + "facet normal", 1),
    }
    for name, content in files.items():
        mesh = load(tmp_path, name, content)
        assert is_the_prism(mesh) and mesh.notes == ("1 face was left out, because 1 vertex is not finite.",)


def test_a_gzip_that_unpacks_to_far_too_much_is_refused(tmp_path):
    with pytest.raises(wv.LimitError, match="unpacks to more than 1.. MiB"):
        load(tmp_path, "a.obj.gz", gzip.compress(bytes(2**24)) * 1100)


def gltf_square(uri=None):
    """A unit square as a fan and as a strip, with one corner given by a sparse accessor."""
    data = struct.pack("<12f5B3x3f", 0, 0, 0, 1, 0, 0, 9, 9, 9, 0, 1, 0, 0, 1, 3, 2, 2, 1, 1, 0)
    sparse = {"count": 1, "indices": {"bufferView": 0, "byteOffset": 52, "componentType": 5121}}
    sparse["values"] = {"bufferView": 0, "byteOffset": 56}
    shapes = [{"mode": 6}, {"mode": 5, "indices": 1}, {"mode": 1}]
    tree = {
        "nodes": [
            {"children": [1], "rotation": [0, 0, 0.5**0.5, 0.5**0.5]},
            {"mesh": 0, "scale": [-2, 1, 1], "translation": [0, 0, 3]},
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, **shape} for shape in shapes]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse},
            {"bufferView": 0, "byteOffset": 48, "componentType": 5121, "count": 4, "type": "SCALAR"},
        ],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"uri": uri or "data:;base64," + base64.b64encode(data).decode()}],
    }
    return json.dumps(tree), data


def test_gltf_modes_and_transforms(tmp_path):
    mesh = load(tmp_path, "a.gltf", gltf_square()[0])
    np.testing.assert_allclose(mesh.bounds, [[-1, -2, 3], [0, 0, 3]], atol=1e-6)
    np.testing.assert_allclose(mesh.to_trimesh().face_normals, [[0, 0, 1]] * 4, atol=1e-6)
    assert mesh.inspect().area == pytest.approx(4) and mesh.notes[0] == "1 group of lines was left out."


def test_gltf_buffers_stay_in_the_folder(tmp_path):
    (tmp_path / "a b.bin").write_bytes(gltf_square()[1])
    assert load(tmp_path, "a.gltf", gltf_square("a%20b.bin")[0]).num_faces == 4
    (tmp_path / "inner").mkdir()
    for uri in ("../a b.bin", str(tmp_path / "a b.bin")):
        with pytest.raises(wv.InputError, match="outside"):
            load(tmp_path / "inner", "a.gltf", gltf_square(uri)[0])


def test_polygons_keep_their_area():
    random = np.random.default_rng(0)
    outlines = [np.array([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)])]  # a hole
    for size in range(2, 60):  # skylines, with repeated and collinear corners
        tops = [(x + side, height) for x, height in enumerate(random.integers(1, 5, size)) for side in (0, 1)]
        outlines.append(np.array([(0, 0), (size, 0), *tops[::-1]]))
    for outline in outlines:
        x, y = outline.T
        vertices = np.column_stack([x, y, 0 * x]) @ np.linalg.qr(random.normal(size=(3, 3)))[0]
        faces = triangulate(vertices, np.array([len(x)]), np.arange(len(x)), [])
        assert trimesh.triangles.area(vertices[faces]).sum() == pytest.approx(
            (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
        )


def test_files_are_written_whole_or_not_at_all(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(wv.InputError, match="no folder"), whole_file(tmp_path / "gone" / "a.txt"):
        pass
