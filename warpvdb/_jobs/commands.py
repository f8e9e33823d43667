"""The commands that turn one file into another, with their options. Quick to import: it loads no Warp."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from warpvdb import _defaults
from warpvdb._extensions import READ_MESHES, VOLUMES, WRITTEN_MESHES


class Command(NamedTuple):
    reads: str  # this and `writes` are keys of EXTENSIONS
    writes: str
    default_format: str
    defaults: Mapping[str, Any]


_READING = {"asset_root": None}
_SOLID = {
    **_READING,
    "resolution": None,
    "voxel_size": None,
    "sign": _defaults.SIGN,
    "fill_cavities": False,
    "close_gaps": None,
    "thickness": None,
}
_SURFACE = {**_SOLID, "offset": 0.0, "method": _defaults.METHOD}
_SAMPLES = {"count": _defaults.SAMPLE_COUNT, "near": _defaults.NEAR, "noise": _defaults.NOISE, "seed": _defaults.SEED}

COMMANDS = {
    "remesh": Command(
        "mesh", "surface", ".ply", {**_SURFACE, "max_faces": None, "keep_colors": False, "texture_size": None}
    ),
    "sdf": Command("mesh", "field", ".npz", {**_SOLID, "offset": 0.0, "band": _defaults.BAND}),
    "voxelize": Command("mesh", "grid", ".npz", {**_SOLID, "solid": False}),
    "surface": Command("volume", "surface", ".ply", {"iso": 0.0, "method": _defaults.METHOD, "name": None}),
    "sample": Command("mesh", "samples", ".npz", {**_SURFACE, **_SAMPLES}),
    "preview": Command(
        "either", "picture", ".png", {"size": 512, "view": None, "up": "y", "axis": "z", "name": None, **_READING}
    ),
}

EXTENSIONS = {
    "mesh": READ_MESHES,
    "surface": WRITTEN_MESHES,
    "volume": VOLUMES,
    "either": READ_MESHES + VOLUMES,
    "field": VOLUMES[:-1],
    "grid": VOLUMES,
    "samples": (".npz",),
    "picture": (".png",),
}
