"""Sparse voxel geometry on NVIDIA Warp: any mesh to voxels, distances and a closed surface."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from warpvdb._errors import Error, InputError, LimitError

__version__ = "0.1.0"

# Names load on first use, so that `warpvdb --help` does not wait for Warp.
_HOMES = {
    "BVH": "_queries.bvh",
    "Comparison": "_fidelity.comparison",
    "Fidelity": "_fidelity.fidelity",
    "Field": "_field.field",
    "FolderRun": "_datasets.folder",
    "Grid": "_grid.grid",
    "HashTable": "_queries.hash_table",
    "Mesh": "_mesh.mesh",
    "Pipeline": "_pipeline",
    "PointGrid": "_grid.point_grid",
    "Result": "_pipeline",
    "compare": "_fidelity.comparison",
    "flood_fill": "_queries.flood_fill",
    "load": "_field.files",
    "load_all": "_field.files",
    "save": "_field.files",
    "to_torch": "_runtime.gradients",
    "load_mesh": "_mesh.mesh",
    "marching_cubes": "_surface.cell_list",
    "mesh_to_sdf": "_conversions",
    "process_folder": "_datasets.folder",
    "remesh": "_conversions",
    "sample_sdf": "_conversions",
    "voxelize": "_conversions",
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
    from warpvdb._conversions import mesh_to_sdf, remesh, sample_sdf, voxelize
    from warpvdb._datasets.folder import FolderRun, process_folder
    from warpvdb._fidelity.comparison import Comparison, compare
    from warpvdb._fidelity.fidelity import Fidelity
    from warpvdb._field.field import Field
    from warpvdb._field.files import load, load_all, save
    from warpvdb._grid.grid import Grid
    from warpvdb._grid.point_grid import PointGrid
    from warpvdb._mesh.mesh import Mesh, load_mesh
    from warpvdb._pipeline import Pipeline, Result
    from warpvdb._queries.bvh import BVH
    from warpvdb._queries.flood_fill import flood_fill
    from warpvdb._queries.hash_table import HashTable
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
