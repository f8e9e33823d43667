import itertools
import json
import lzma
import pickle
import struct
import zlib

import dirt
import numpy as np
import pytest
import trimesh
import warp as wp
from scipy.optimize import lsq_linear

import warpvdb as wv
from warpvdb._cli import main
from warpvdb._io.meshes.frames import Frame

BALL = dirt.ball(level=2)[0] * 0.4 + [0.013, 0.007, -0.02], dirt.ball(level=2)[1]


def arrays(dual):
    return [each.numpy() for each in (dual.grid.ijk(), dual.fractions, dual.crossed)]


def unpacked(path):
    """A .vxz file's header, and each chunk's streams."""
    content = path.read_bytes()
    start = struct.unpack(">I", content[4:8])[0]
    header = json.loads(content[8:start])
    filters = [{"id": lzma.FILTER_LZMA2, "preset": header["compression_level"]}]

    def stream(chunk, name):
        packed = content[start + chunk["ptr"][0] + chunk[name][0] :][: chunk[name][1]]
        if header["compression"] == "deflate":
            return zlib.decompress(packed, wbits=-15)
        return lzma.decompress(packed, lzma.FORMAT_RAW, filters=filters)

    return header, {(*c["idx"], name): stream(c, name) for c in header["chunks"] for name in c.keys() - {"idx", "ptr"}}


@pytest.mark.parametrize("name", ["teapot-64", "beetle-64", "fandisk-48"])
def test_the_originals_answers(shared, name):
    known = np.load(shared / "o-voxel" / f"{name}.npz")
    dual = wv.FlexibleDualGrid.from_mesh((known["mesh_vertices"], known["mesh_faces"]), int(known["resolution"]))
    rows = dual.grid.index_of(known["ijk"]).numpy()
    assert dual.grid.num_voxels == len(rows) and rows.min() == 0
    assert np.array_equal(dual.crossed.numpy()[rows], known["crossed"])
    assert (np.abs(dual.fractions.numpy()[rows] - known["fractions"]).max(axis=1) < 0.02).mean() > 0.99


def test_the_originals_file(shared, tmp_path):
    known, original = np.load(shared / "o-voxel" / "teapot-64.npz"), shared / "o-voxel" / "teapot-64.vxz"
    grid = wv.Grid.from_ijk(known["ijk"], 1 / 64, 1 / 128 - 0.5)
    order = np.argsort(grid.index_of(known["ijk"]).numpy())
    for dual in (wv.FlexibleDualGrid(grid, known["fractions"][order], known["crossed"][order]), wv.load(original)):
        dual.save(tmp_path / "a.vxz", chunk_size=32)
        assert unpacked(tmp_path / "a.vxz")[1] == unpacked(original)[1]
        assert np.array_equal(dual.grid.centers().numpy(), grid.centers().numpy())
    assert unpacked(tmp_path / "a.vxz")[0].keys() >= unpacked(original)[0].keys()


def clipped(polygon, cell):
    for axis, (sign, level) in itertools.product(range(3), ((1, 0), (-1, -1))):
        heights, kept = [sign * (point[axis] - cell[axis]) - level for point in polygon], []
        for k in range(len(polygon)):
            if heights[k - 1] * heights[k] < 0:
                kept.append(
                    polygon[k - 1] + (polygon[k] - polygon[k - 1]) * heights[k - 1] / (heights[k - 1] - heights[k])
                )
            kept += [polygon[k]] * int(heights[k] >= 0)
        polygon = kept
    return polygon


@pytest.mark.parametrize("seed", range(3))
def test_loose_triangles_against_the_definition(seed):
    triangles, crossings = np.random.default_rng(seed).uniform(-1, 11, (4, 3, 3)), {}
    for triangle, axis, (u, v) in itertools.product(triangles, range(3), np.ndindex(9, 9)):
        start, step = np.roll([0, u + 1, v + 1], axis), np.eye(3)[axis]
        s, t, height = np.linalg.solve(np.c_[(triangle[1:] - triangle[0]).T, -step], start - triangle[0])
        for du, dv in np.ndindex(2, 2) if min(s, t, 1 - s - t) > 0 and 0 <= height < 10 else ():
            cell = tuple(np.roll([int(height), u + du, v + dv], axis))
            crossings.setdefault(cell, []).append((start + height * step, triangle, axis if du + dv == 0 else -1))
    dual = wv.FlexibleDualGrid.from_mesh((triangles.reshape(-1, 3), np.arange(12).reshape(4, 3)), 10, bounds=(0, 10))
    assert set(map(tuple, dual.grid.ijk().numpy())) == set(crossings)
    for cell, fraction, crossed in zip(*arrays(dual), strict=True):
        own = crossings[tuple(cell)]
        assert set(np.flatnonzero(crossed)) == {axis for _, _, axis in own} - {-1}
        terms = [(0.1 * np.eye(3), point) for point, _, _ in own]
        for triangle in [each for _, each, _ in own] + [each for each in triangles if clipped(list(each), cell)]:
            terms.append((trimesh.triangles.normals(triangle[None])[0], triangle[0]))
        for a, b in (
            pair for each in triangles for pair in itertools.combinations(each, 2) if clipped(list(pair), cell)
        ):
            terms.append((0.2**0.5 * (np.eye(3) - np.outer(b - a, b - a) / ((b - a) @ (b - a))), a))
        rows, wanted = np.vstack([m for m, _ in terms]), np.hstack([m @ (point - cell) for m, point in terms])
        assert fraction == pytest.approx(lsq_linear(rows, wanted, (0, 1), "bvls").x, abs=1e-3)


@pytest.mark.parametrize("side", [1.0, 0.5, 0.43])
def test_a_box_keeps_its_corners_even_on_lattice_planes(side):
    box = trimesh.creation.box([side] * 3)
    surface = wv.FlexibleDualGrid.from_mesh(box, 16).surface()
    assert surface.inspect().closed and surface.inspect().area == pytest.approx(6 * side**2, rel=0.01)
    assert wv.BVH(box).closest(surface.vertices).distance.numpy().max() < 0.02 / 16


def test_quads_are_cut_by_bend_or_by_weight():
    grid = wv.Grid.from_ijk([[7, 7, 0], [7, 8, 0], [8, 7, 0], [8, 8, 0]])
    fractions, crossed = np.full((4, 3), 0.5), np.zeros((4, 3), bool)
    crossed[0], fractions[0], fractions[3] = True, [0.9, 0.9, 1], [0.1, 0.1, 0.5]

    def diagonal(*weights):
        one, other = wv.FlexibleDualGrid(grid, fractions, crossed).surface(*weights).faces.numpy()
        return set(one) & set(other)

    assert diagonal() == {0, 3} == diagonal([2, 1, 1, 1]) and diagonal([[1], [2], [1], [1]]) == {1, 2}


def test_a_batch_is_its_members():
    sheet = dirt.sheet((-0.3, -0.3, 0.1), (0.6, 0, 0.2), (0, 0.5, 0))
    meshes = [BALL, (np.zeros((0, 3)), np.zeros((0, 3), int)), sheet]
    batch = pickle.loads(pickle.dumps(wv.FlexibleDualGrid.from_mesh(meshes, 24)))
    for number, (mesh, surface) in enumerate(zip(meshes, batch.surface(), strict=True)):
        alone = wv.FlexibleDualGrid.from_mesh(mesh, 24)
        assert all(map(np.array_equal, arrays(batch[number]), arrays(alone)))
        assert all(map(np.array_equal, surface.numpy(), alone.surface().numpy()))
    assert not surface.inspect().closed and surface.inspect().area == pytest.approx(0.316, rel=0.1)


def test_gradients_reach_the_fractions():
    torch = pytest.importorskip("torch")
    dual = wv.FlexibleDualGrid.from_mesh([BALL, BALL], 8)
    fractions, taped = (
        torch.tensor(dual.fractions.numpy(), requires_grad=True),
        wp.clone(dual.fractions, requires_grad=True),
    )
    vertices = wv.to_torch(wv.FlexibleDualGrid(dual.grid, fractions, dual.crossed).surface()[1].vertices)
    vertices.square().sum().backward()
    wanted = np.r_[np.zeros(vertices.shape), 2 * vertices.detach().cpu().numpy() / 8]
    with wp.Tape() as tape:
        moved = wv.FlexibleDualGrid(dual.grid, taped, dual.crossed).surface()[1].vertices
    tape.backward(grads={moved: wp.array(2 * moved.numpy())})
    assert np.allclose(fractions.grad, wanted) and np.allclose(taped.grad.numpy(), wanted)


def test_materials_go_onto_any_grid_and_through_a_file(tmp_path):
    material = trimesh.visual.material.PBRMaterial(
        baseColorFactor=[255, 55, 0, 102], alphaMode="BLEND", metallicFactor=0.25, roughnessFactor=0.5
    )
    plain = trimesh.Trimesh(*BALL, visual=trimesh.visual.TextureVisuals(material=material))
    wv.FlexibleDualGrid.from_mesh(plain, 16, materials=True).save(tmp_path / "a.vxz")
    loaded = wv.load(tmp_path / "a.vxz")
    for name, wanted in {"base_color": [1, 55 / 255, 0], "metallic": 0.25, "roughness": 0.5, "alpha": 0.4}.items():
        assert np.allclose(loaded.attributes[name].numpy(), wanted, atol=0.006)
    assert np.allclose(loaded.surface().attributes["color"].numpy(), [1, 55 / 255, 0, 0.4], atol=0.006)
    graded, grid = wv.Mesh(*BALL, attributes={"color": BALL[0] + 0.5}), wv.voxelize(BALL, 20)
    colors = wv.paint(wv.Grid.concat([grid, grid]), [plain, graded])["base_color"].values.numpy()[grid.num_voxels :]
    assert colors == pytest.approx(wv.BVH(BALL).closest(grid.centers()).point.numpy() + 0.5, abs=0.01)


@pytest.mark.parametrize("chunk_size", [2, 1024])
@pytest.mark.parametrize("count", [0, 1, 50])
def test_files_keep_voxels_as_far_apart_as_may_be(tmp_path, chunk_size, count):
    grid = wv.Grid.from_ijk(np.random.default_rng(0).integers(1 - 2**20, 2**20, (count, 3)))
    dual = wv.FlexibleDualGrid(grid, np.ones((count, 3), np.float32), np.ones((count, 3), bool))
    dual.save(tmp_path / "a.vxz", chunk_size=chunk_size)
    assert all(map(np.array_equal, arrays(wv.load(tmp_path / "a.vxz")), arrays(dual)))


@pytest.mark.parametrize("chunk_size, compression", [(2, "none"), (4, "deflate"), (16, "lzma"), (1024, "lzma")])
def test_files_keep_any_voxels(tmp_path, chunk_size, compression):
    random = np.random.default_rng(chunk_size)
    grid = wv.Grid.from_ijk(random.integers(-20, 20, (900, 3)), [1, 2, 3], [4, 5, 6])
    levels = random.integers(0, 256, (grid.num_voxels, 5)) / np.float32(255)
    dual = wv.FlexibleDualGrid(grid, np.float32(levels[:, :3]), levels[:, :3] > 0.5, {"a b": np.float32(levels[:, 3:])})
    dual.save(tmp_path / "a.vxz", chunk_size=chunk_size, compression=compression)
    loaded = wv.load(tmp_path / "a.vxz")
    assert all(np.allclose(*pair, atol=1e-6) for pair in zip(arrays(loaded), arrays(dual), strict=True))
    assert np.allclose(loaded.attributes["a b"].numpy(), levels[:, 3:], atol=1e-6)
    assert np.array_equal(loaded.grid.centers().numpy(), grid.centers().numpy())


def handmade(path, streams, **header):
    chunk, data = {"idx": [0, 0, 0]}, b""
    for name, stream in streams.items():
        chunk[name], data = [len(data), len(stream)], data + stream
    plain = {"num_voxel": 1, "chunk_size": 2, "filter": "none", "compression": "none", "attr_interleave": "as_is"}
    plain |= {"attr": [["vertices", 3], ["intersected", 1]], "chunks": [chunk | {"ptr": [0, len(data)]}]}
    text = json.dumps(plain | header).encode()
    path.write_bytes(b"VXZ\0" + struct.pack(">I", len(text) + 8) + text + data)
    return path


def test_the_originals_other_settings(tmp_path):
    apart = {"vertices_0": b"\0", "vertices_1": b"\x33", "vertices_2": b"\xff", "intersected_0": b"\5"}
    zstd = pytest.importorskip("zstandard")
    for settings, streams in (
        ({"attr_interleave": "none"}, {"svo": b"\x10", **apart}),
        (
            {"attr_interleave": "all", "compression": "zstd"},
            {"svo": zstd.compress(b"\x10"), "attr": zstd.compress(b"\0\x33\xff\5")},
        ),
    ):
        loaded = wv.load(handmade(tmp_path / "a.vxz", streams, **settings), resolution=4)
        assert (
            np.allclose(np.vstack(arrays(loaded)), [[1, 0, 0], [0, 0.2, 1], [1, 0, 1]])
            and loaded.grid.voxel_size[0] == 0.25
        )


def test_oversized_files_are_refused(tmp_path):
    with pytest.raises(wv.LimitError, match="limit is 200,000,000"):
        wv.load(handmade(tmp_path / "a.vxz", {"svo": b"\1"}, num_voxel=10**10))
    with pytest.raises(wv.InputError, match="does not end within"):
        wv.load(handmade(tmp_path / "a.vxz", {"svo": zlib.compress(b"\xff" * 10**7, wbits=-15)}, compression="deflate"))
    with pytest.raises(wv.InputError, match="filter 'parent'"):
        wv.load(handmade(tmp_path / "a.vxz", {}, filter="parent"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("compression", ["none", "lzma", "deflate"])
def test_damaged_files_load_or_get_one_line(tmp_path, compression):
    wv.FlexibleDualGrid.from_mesh(BALL, 12).save(tmp_path / "a.vxz", chunk_size=8, compression=compression)
    random, content, refused = np.random.default_rng(0), (tmp_path / "a.vxz").read_bytes(), 0
    for _ in range(400):
        damaged = bytearray(content)
        for place in random.integers(random.choice([1200, len(content)]), size=random.integers(1, 3)):
            damaged[place] = random.choice(list(b'-019e["\0\xff'))
        (tmp_path / "b.vxz").write_bytes(damaged[: random.integers(1, 8 * len(content))])
        try:
            wv.load(tmp_path / "b.vxz").surface()
        except wv.Error as error:
            refused += 1
            assert "\n" not in str(error) and "b.vxz" in str(error)
    assert 200 < refused < 400


def test_a_mesh_in_other_units_is_refused_and_one_that_sticks_out_is_cut(caplog):
    with pytest.raises(wv.InputError, match="mesh 1 of the list.*normalize"):
        wv.FlexibleDualGrid.from_mesh([BALL, (BALL[0] * 100, BALL[1])], 512)
    cut = wv.FlexibleDualGrid.from_mesh(BALL, 16, bounds=((0, -0.5, -0.5), 0.5))
    assert cut.grid.bounds[:, 0].tolist() == [0, 6] and "left out" in caplog.text


def test_the_commands(tmp_path, capsys):
    source, encoded, back = (str(tmp_path / name) for name in ("a.ply", "a.vxz", "b.ply"))
    mesh = wv.Mesh(BALL[0] * 50 + 100, BALL[1])
    mesh.save(source)
    assert main(["encode", source, encoded, "-r", "32", "--materials"]) == 0 == main(["surface", encoded, back])
    assert wv.load_mesh(back).bounds == pytest.approx(mesh.bounds, abs=0.1)
    assert main(["info", encoded]) == 0 == main(["preview", encoded, str(tmp_path / "a.png"), "--size", "32"])
    assert "a flexible dual grid" in capsys.readouterr().out
    assert main(["encode", source, encoded, "-r", "32", "--normalize", "--json"]) == 0
    matrix, unit = np.array(json.loads(capsys.readouterr().out)["to_input"]), wv.load(encoded)
    assert unit.grid.bounds.tolist() == [[0] * 3, [31] * 3]
    assert trimesh.transform_points(unit.surface().bounds, matrix) == pytest.approx(mesh.bounds, abs=0.1)


@pytest.mark.parametrize("up", ["x", "-x", "-y", "-z", "y"])
def test_any_up_axis_is_saved_as_z(tmp_path, up):
    mesh = wv.Mesh(*dirt.box((0.7, 0.5, 0.3), (0.07, 0.1, -0.13)))._in(Frame(None, up))
    wv.FlexibleDualGrid.from_mesh(mesh, 16).save(tmp_path / "a.vxz")
    surface = wv.load(tmp_path / "a.vxz").surface()
    assert surface.up == "z" and surface.inspect().volume == pytest.approx(0.105, rel=0.02)
    assert surface.bounds == pytest.approx(mesh.converted(up="z").bounds, abs=2e-3)


def test_vertices_outside_their_cells_survive_a_file(tmp_path):
    ijk, fractions, crossed = arrays(wv.FlexibleDualGrid.from_mesh(BALL, 16))
    wv.FlexibleDualGrid.from_ijk(ijk, 2 * fractions - 0.5, crossed, resolution=16).save(tmp_path / "a.vxz")
    loaded = wv.load(tmp_path / "a.vxz")
    assert loaded.fractions.numpy() == pytest.approx(2 * fractions - 0.5, abs=2 / 255) and not loaded.attributes


def test_rows_of_bytes_count_to_255():
    fifths = np.full((1, 3), 51, np.uint8)
    dual = wv.FlexibleDualGrid.from_ijk([[0, 0, 0]], fifths, [[False] * 3], {"base_color": fifths}, resolution=4)
    assert dual.fractions.numpy() == pytest.approx(0.2) and dual.attributes["base_color"].numpy() == pytest.approx(0.2)
