import copy
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from shapes import assert_same
from stored.make_pickles import NAMES, OCTAHEDRON, items

import warpvdb as wv

POINTS = np.random.default_rng(0).uniform(-1, 1, (50, 3))


def again(value):
    return pickle.loads(pickle.dumps(value))


def assert_same_array(one, other):
    assert (one.dtype, one.shape, one.device) == (other.dtype, other.shape, other.device)
    np.testing.assert_array_equal(one.numpy(), other.numpy())


@pytest.fixture(scope="module")
def first_release():
    return pickle.loads((Path(__file__).parents[1] / "stored" / "objects-4335278.pickle").read_bytes())


def test_objects_of_the_first_release(first_release):
    old, new = first_release, items()
    assert_same_array(old["mesh"].vertices, new["mesh"].vertices)
    assert_same_array(old["mesh"].attributes["color"], new["mesh"].attributes["color"])
    assert_same(old["batch"], new["batch"])
    assert_same(old["field"], new["field"])
    assert_same_array(old["bvh"].signed_distance(POINTS).distance, new["bvh"].signed_distance(POINTS).distance)
    assert type(old["inspection"]) is wv.Inspection and old["inspection"].volume == pytest.approx(4 / 3)
    assert old["folder_run"] == new["folder_run"]
    assert type(old["error"]) is wv.InputError
    assert old["names"] == {name: getattr(wv, name) for name in NAMES}
    result = old["result"]
    assert type(result) is wv.Result and result.surface.inspect().closed
    assert result.findings.duplicate_faces == 1 and "1 repeated face" in result.summary()
    assert result.sdf.surface().num_faces == result.surface.num_faces


def test_a_pipeline_of_the_first_release_runs(first_release):
    made, wanted = first_release["pipeline"](OCTAHEDRON), wv.Pipeline(8, offset=0.25)(OCTAHEDRON)
    assert_same_array(made.surface.vertices, wanted.surface.vertices)


def test_released_files(shared):
    folder = shared / "released"
    if not folder.is_dir():
        pytest.skip("no ../shared/released folder")
    objects = pickle.loads((folder / "objects.pickle").read_bytes())
    for field in [objects["field"], *(wv.load(folder / f"field.{suffix}") for suffix in ("npz", "nvdb", "vdb"))]:
        assert field.values.shape == (4994,) and field.values.numpy().sum() == pytest.approx(438.5208, abs=1e-3)
        assert field.sample([[0, 0, 0]]).numpy()[0] == pytest.approx(-0.375)
    for batch in [objects["batch"], *(wv.load(folder / f"batch.{suffix}") for suffix in ("npz", "nvdb", "vdb"))]:
        assert (len(batch), batch.num_voxels) == (2, 12848)
    assert wv.load(folder / "grid.binvox").num_voxels == 4994
    assert objects["mesh"].num_faces == 320 and "color" in objects["mesh"].attributes
    for bvh in (objects["bvh"], wv.BVH.from_state(objects["bvh_state"])):
        assert bvh.contains([[0, 0, 0], [9, 9, 9]]).numpy().tolist() == [True, False]


def test_new_pickles_name_no_private_module():
    made = items()
    values = [made[name] for name in ("mesh", "batch", "field", "bvh", "inspection")]
    values += [made["bvh"].closest(POINTS), made["bvh"].raycast(POINTS, [0, 0, 1]), made["mesh"].sample_surface(3)]
    values += [wv.sample_sdf(OCTAHEDRON, 4, resolution=8), wv.HashTable([1, 2]), wv.PointGrid(POINTS, 0.5)]
    words = {text for _, text, _ in pickletools.genops(pickle.dumps(values)) if isinstance(text, str)}
    assert {word for word in words if word.startswith("warpvdb")} == {"warpvdb"}


@pytest.mark.parametrize("shape", [(50, 3), (5, 10, 3), (0, 3)])
def test_query_results(shape):
    mesh, points = wv.Mesh(*OCTAHEDRON), POINTS[: np.prod(shape) // 3].reshape(shape)
    bvh = wv.BVH(mesh)
    samples = mesh.sample_surface(shape[0]), wv.sample_sdf(mesh, shape[0], resolution=8)
    for result in (bvh.signed_distance(points), bvh.raycast(points, [0, 0, 1]), *samples):
        loaded = again(result)
        assert type(loaded) is type(result) and isinstance(loaded, tuple)
        for one, other in zip(loaded, result, strict=True):
            assert_same_array(one, other)
        assert copy.copy(result)[0] is result[0]


@pytest.mark.parametrize("keys", [[[0, 1], [5, -2], [0, 1]], [7, 7, 3], np.zeros((0, 3), np.int32)])
def test_a_hash_table_goes_on_counting_rows(keys):
    table = wv.HashTable(keys, capacity=10)
    loaded, more = again(table), np.full((1, *np.shape(keys)[1:]), 99)
    assert len(loaded) == len(table)
    assert_same_array(loaded.find(keys), table.find(keys))
    assert loaded.insert(more).numpy().tolist() == [len(keys)]
    assert table.find(more).numpy().tolist() == [-1]


@pytest.mark.parametrize("encoding", ["id", "default", "grid32", "voxel16", "voxel8"])
def test_a_point_grid_keeps_its_encoded_points(encoding):
    cloud = wv.PointGrid(POINTS, 0.3, encoding=encoding, batch=np.arange(50) % 2)
    loaded = again(cloud)
    assert loaded.encoding == encoding
    assert_same(loaded.grid, cloud.grid)
    for name in ("offsets", "counts", "point_ids", "data"):
        assert_same_array(getattr(loaded, name), getattr(cloud, name))
    assert_same_array(loaded.decode(), cloud.decode())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("colored.obj", "v 0 0 0 1 0 0\nv 1 0 0 1 0 0\nv 0 1 0 1 0 0\nvt 0 0\nf 1 2 3\nl 1 2\n"),
        ("colored.off", "COFF\n3 1 0\n0 0 0 9 9 9 9\n1 0 0 9 9 9 9\n0 1 0 9 9 9 9\n3 0 1 2\n3 2 1 0\n"),
    ],
)
def test_a_mesh_keeps_its_notes_and_colours(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    mesh = wv.load_mesh(tmp_path / name)
    loaded = again(mesh)
    assert len(loaded.notes) == 1 and loaded.notes == mesh.notes
    assert_same_array(loaded.attributes["color"], mesh.attributes["color"])


@pytest.mark.parametrize("kept", [2, 1])
def test_a_mesh_of_the_first_release_finds_the_colours_in_its_file(tmp_path, kept):
    vertices, faces = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]]), [[0, 1, 2], [2, 1, 3]]
    wv.Mesh(vertices, faces, attributes={"color": vertices}).save(tmp_path / "a.ply")
    state = {"_notes": (), "_appearance_notes": (), "_appearance": (tmp_path / "a.ply", np.diag([2.0, 2, 2, 1]))}
    mesh = wv.Mesh(2 * vertices[: kept + 2], faces[:kept])
    mesh.__setstate__(state)
    assert again(mesh).attributes["color"].numpy()[:, :3] == pytest.approx(vertices[: kept + 2], abs=0.01)
    (tmp_path / "a.ply").unlink()
    mesh.__setstate__(state)
    assert "colours were left out" in mesh.notes[0]


def test_objects_of_the_second_release(shared):
    if not (path := shared / "released" / "8bf1eee" / "objects.pickle").is_file():
        pytest.skip("no ../shared/released folder")
    old = pickle.loads(path.read_bytes())
    assert old["result"].surface.num_faces == 2328 and old["dual"].grid.num_voxels == 1160
    assert old["collider"].mass == pytest.approx(4047.04, abs=0.01)
    textured = old["textured"]
    assert textured.uv.shape == (200, 3, 2) and (textured.unit, textured.up, textured.part_names) == (None, None, ())


LOADER = """
import sys

import numpy as np
import torch
import warp as wp
from stored.make_pickles import OCTAHEDRON

import warpvdb as wv


class Shapes(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        with wp.ScopedDevice("cpu"):
            samples = wv.sample_sdf(OCTAHEDRON, 32, seed=index, resolution=8)
            closest = wv.BVH(OCTAHEDRON).closest(samples.points)
            return samples, closest, wv.PointGrid(samples.points, 0.25), wv.HashTable([index, 5])


if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(Shapes(), None, num_workers=2, multiprocessing_context=sys.argv[1])
    for index, ((points, distances), closest, cloud, table) in enumerate(list(loader)):
        wanted = Shapes()[index]
        assert np.array_equal(distances.numpy(), wanted[0].distances.numpy())
        assert np.array_equal(closest.face.numpy(), wanted[1].face.numpy())
        assert np.array_equal(cloud.decode().numpy(), wanted[2].decode().numpy())
        print("item", table.find([index, 5, 9]).numpy().tolist(), tuple(wv.to_torch(points).shape))
"""


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_of_a_data_loader_return_them(tmp_path, start):
    torch = pytest.importorskip("torch")
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    script = tmp_path / "loader.py"
    script.write_text(f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{LOADER}")
    run = subprocess.run([sys.executable, script, start], capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("item [0, 1, -1] (32, 3)") == 2
