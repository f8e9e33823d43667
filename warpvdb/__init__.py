"""Sparse voxel geometry on NVIDIA Warp: any mesh to voxels, distances and a closed surface."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from warpvdb._errors import Error, InputError, LimitError

__version__ = "0.1.0"

# Names load on first use, so that `warpvdb --help` does not wait for Warp.
_HOMES = {
    "BVH": "_api.bvh",
    "Comparison": "_fidelity.comparison",
    "Fidelity": "_fidelity.fidelity",
    "Field": "_api.field",
    "FolderRun": "_jobs.folder",
    "Grid": "_api.grid",
    "HashTable": "_api.hash_table",
    "Mesh": "_api.mesh",
    "Pipeline": "_api.pipeline",
    "PointGrid": "_api.point_grid",
    "Result": "_api.result",
    "compare": "_api.compare",
    "flood_fill": "_api.flood_fill",
    "load": "_api.volume_files",
    "load_all": "_api.volume_files",
    "save": "_api.volume_files",
    "to_torch": "_runtime.gradients",
    "load_mesh": "_api.mesh",
    "marching_cubes": "_surface.cell_list",
    "mesh_to_sdf": "_api.conversions",
    "process_folder": "_jobs.folder",
    "remesh": "_api.conversions",
    "sample_sdf": "_api.conversions",
    "voxelize": "_api.conversions",
}

__all__ = [
    "BVH",
    "Comparison",
    "Error",
    "Fidelity",
    "Field",
    "FolderRun",
    "Grid",
    "HashTable",
    "InputError",
    "LimitError",
    "Mesh",
    "Pipeline",
    "PointGrid",
    "Result",
    "compare",
    "flood_fill",
    "load",
    "load_all",
    "load_mesh",
    "marching_cubes",
    "mesh_to_sdf",
    "process_folder",
    "remesh",
    "sample_sdf",
    "save",
    "to_torch",
    "voxelize",
]

if _TYPE_CHECKING:
    from warpvdb._api.bvh import BVH
    from warpvdb._api.compare import compare
    from warpvdb._api.conversions import mesh_to_sdf, remesh, sample_sdf, voxelize
    from warpvdb._api.field import Field
    from warpvdb._api.flood_fill import flood_fill
    from warpvdb._api.grid import Grid
    from warpvdb._api.hash_table import HashTable
    from warpvdb._api.mesh import Mesh, load_mesh
    from warpvdb._api.pipeline import Pipeline
    from warpvdb._api.point_grid import PointGrid
    from warpvdb._api.result import Result
    from warpvdb._api.volume_files import load, load_all, save
    from warpvdb._fidelity.comparison import Comparison
    from warpvdb._fidelity.fidelity import Fidelity
    from warpvdb._jobs.folder import FolderRun, process_folder
    from warpvdb._runtime.gradients import to_torch
    from warpvdb._surface.cell_list import marching_cubes
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'warpvdb' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"warpvdb.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
