"""The commands that turn one file into another, with their options. Quick to import: it loads no Warp."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from warpvdb import _defaults
from warpvdb._extensions import READ_MESHES, READ_POINTS, VOLUMES, WRITTEN_MESHES


class Command(NamedTuple):
    reads: str  # this and, but for a function, `writes` are keys of EXTENSIONS
    writes: str
    default_format: str
    defaults: Mapping[str, Any]


_FRAME = {"unit": None, "up": None}
READING_OPTIONS = {"asset_root": None, "normalize": False, **_FRAME}
_SOLID = {
    **READING_OPTIONS,
    "bounds": None,
    "resolution": None,
    "voxel_size": None,
    "sign": _defaults.SIGN,
    "fill_cavities": False,
    "close_gaps": None,
    "thickness": None,
}
_SURFACE = {**_SOLID, "offset": 0.0, "method": None}
SAMPLE_OPTIONS = {
    "layout": None,
    "count": _defaults.SAMPLE_COUNT,
    "near": _defaults.NEAR,
    "noise": _defaults.NOISE,
    "seed": _defaults.SEED,
}
_ENCODING = {**READING_OPTIONS, "resolution": _defaults.ENCODING_RESOLUTION, "bounds": None, "materials": False}
_COLLIDER = {
    **_SOLID,
    "offset": 0.0,
    "max_parts": None,
    "max_vertices": _defaults.MAX_PART_VERTICES,
    "tolerance": None,
    "density": None,
    "mass": None,
    "free": False,
}

_REPAIR = {
    **READING_OPTIONS,
    "sign": _defaults.SIGN,
    "fill_cavities": False,
    "close_gaps": None,
    "thickness": None,
    "tolerance": None,
    "max_faces": None,
    "min_part": 0.0,
    "per_part": False,
}
_SIMPLIFY = {
    **READING_OPTIONS,
    "max_faces": None,
    "ratio": None,
    "tolerance": None,
    "min_part": 0.0,
    "lock_boundary": False,
}
_RECONSTRUCT = {
    "resolution": None,
    "voxel_size": None,
    "open": False,
    "viewpoint": None,
    "max_faces": None,
    "tolerance": None,
    "keep_colors": False,
    **_FRAME,
}

COMMANDS = {
    "repair": Command("mesh", "surface", ".ply", _REPAIR),
    "remesh": Command(
        "mesh",
        "surface",
        ".ply",
        {**_SURFACE, "max_faces": None, "tolerance": None, "min_part": 0.0, "keep_colors": False, "texture_size": None},
    ),
    "simplify": Command("mesh", "surface", ".glb", _SIMPLIFY),
    "sdf": Command("mesh", "field", ".npz", {**_SOLID, "offset": 0.0, "band": _defaults.BAND}),
    "voxelize": Command("mesh", "grid", ".npz", {**_SOLID, "solid": False}),
    "surface": Command(
        "volume", "surface", ".ply", {"iso": 0.0, "method": _defaults.METHOD, "tolerance": None, "name": None, **_FRAME}
    ),
    "sample": Command("mesh", "samples", ".npz", {**_SURFACE, **SAMPLE_OPTIONS}),
    "encode": Command("mesh", "dual grid", ".vxz", _ENCODING),
    "collider": Command("mesh", "collider", ".glb", _COLLIDER),
    "reconstruct": Command(
        "points",
        "surface",
        ".ply",
        _RECONSTRUCT,
    ),
    "preview": Command(
        "either",
        "picture",
        ".png",
        {"size": 512, "view": None, "up": None, "axis": "z", "name": None, "asset_root": None},
    ),
}
FUNCTION = Command("mesh", "anything", ".npz", READING_OPTIONS)  # the user's own

EXTENSIONS = {
    "mesh": READ_MESHES,
    "points": READ_POINTS,
    "surface": WRITTEN_MESHES,
    "volume": (*VOLUMES, ".vxz"),
    "dual grid": (".vxz",),
    "either": (*READ_MESHES, *VOLUMES, ".vxz"),
    "field": VOLUMES[:-1],
    "grid": VOLUMES,
    "collider": (".obj", ".glb", ".xml", ".urdf", ".usd", ".usda", ".usdc"),
    "samples": (".npz",),
    "picture": (".png",),
}
