"""The commands that turn one file into another, with their options. Quick to import: it loads no Warp."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Command(NamedTuple):
    reads: str  # this and `writes` are keys of EXTENSIONS
    writes: str
    default_format: str
    defaults: Mapping[str, Any]


_SOLID = {
    "resolution": None,
    "voxel_size": None,
    "sign": "auto",
    "fill_cavities": False,
    "close_gaps": None,
    "thickness": None,
}
_SURFACE = {**_SOLID, "offset": 0.0, "method": "marching"}

COMMANDS = {
    "remesh": Command("mesh", "mesh", ".ply", {**_SURFACE, "max_faces": None, "keep_colors": False}),
    "sdf": Command("mesh", "field", ".npz", {**_SOLID, "offset": 0.0, "band": 3.0}),
    "voxelize": Command("mesh", "grid", ".npz", {**_SOLID, "solid": False}),
    "surface": Command("volume", "mesh", ".ply", {"iso": 0.0, "method": "marching", "name": None}),
    "sample": Command("mesh", "samples", ".npz", {**_SURFACE, "count": 250_000, "near": 0.8, "noise": 0.01, "seed": 0}),
    "preview": Command("either", "picture", ".png", {"size": 512, "view": None, "up": "y", "axis": "z", "name": None}),
}

MESH_EXTENSIONS = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
VOLUME_EXTENSIONS = (".npz", ".nvdb", ".vdb", ".npy", ".binvox")
EXTENSIONS = {
    "mesh": MESH_EXTENSIONS,
    "volume": VOLUME_EXTENSIONS,
    "either": MESH_EXTENSIONS + VOLUME_EXTENSIONS,
    "field": VOLUME_EXTENSIONS[:-1],
    "grid": VOLUME_EXTENSIONS,
    "samples": (".npz",),
    "picture": (".png",),
}
DEFAULT_TIMEOUT = 600.0
