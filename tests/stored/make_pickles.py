"""Writes a pickle that every later release must open: `python make_pickles.py NAME`, with the release importable."""

import pickle
import sys
from pathlib import Path

import numpy as np

import warpvdb as wv

OCTAHEDRON = (
    np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]], np.float32),
    np.array([[0, 2, 4], [2, 1, 4], [1, 3, 4], [3, 0, 4], [2, 0, 5], [1, 2, 5], [3, 1, 5], [0, 3, 5]], np.int32),
)
FUNCTIONS = "flood_fill load load_all load_mesh marching_cubes mesh_to_sdf process_folder remesh sample_sdf save"
CLASSES = "BVH Field FolderRun Grid HashTable InputError LimitError Mesh Pipeline PointGrid Result"
NAMES = [*FUNCTIONS.split(), "to_torch", "voxelize", *CLASSES.split()]


def items():
    mesh = wv.Mesh(*OCTAHEDRON, attributes={"color": (OCTAHEDRON[0] + 1) / 2})
    grid = wv.Grid.from_ijk([[0, 0, 0], [-9, 4096, 130]], (0.1, 0.2, 0.3), (1e7 + 0.1, 0, -2))
    batch = wv.Grid.concat([grid, wv.Grid.from_box(2, -1, 0.5)])
    return {
        "mesh": mesh,
        "batch": batch,
        "field": wv.Field(batch, np.arange(20).reshape(10, 2), background=-1.5),
        "bvh": wv.BVH(mesh),
        "inspection": mesh.inspect(),
        "pipeline": wv.Pipeline(8, offset=0.25),
        "result": wv.Pipeline(6)((OCTAHEDRON[0], np.concatenate([OCTAHEDRON[1], OCTAHEDRON[1][:1]]))),
        "folder_run": wv.FolderRun(3, 2, 1, {".txt": 1}, 0.5, {"read": 0.1}, Path("manifest.jsonl"), None),
        "error": wv.InputError("no faces"),
        "names": {name: getattr(wv, name) for name in NAMES},  # as a process pool sends them
    }


if __name__ == "__main__":
    Path(__file__).with_name(f"objects-{sys.argv[1]}.pickle").write_bytes(pickle.dumps(items(), 4))
