"""Sparse voxel geometry on NVIDIA Warp: any mesh to voxels, distances and a closed surface."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._migrations import serve_moved_modules as _serve_moved_modules
from warpvdb._version import __version__ as __version__

_serve_moved_modules()

# Names load on first use, so that `warpvdb --help` does not wait for Warp.
_HOMES = {
    "BVH": "_api.bvh",
    "ClosestPoints": "_bvh.nearest",
    "Collider": "_api.collider",
    "convex_parts": "_api.collider",
    "Comparison": "_fidelity.comparison",
    "DistanceSamples": "_api.training",
    "EdgeSamples": "_mesh.creases",
    "FlexibleDualGrid": "_api.dual_grid",
    "Fidelity": "_fidelity.fidelity",
    "Field": "_api.field",
    "FolderRun": "_jobs.folder",
    "Grid": "_api.grid",
    "HashTable": "_api.hash_table",
    "Inspection": "_mesh.inspection",
    "Material": "_io.meshes.materials",
    "Texture": "_io.meshes.materials",
    "Mesh": "_api.mesh",
    "MeshLike": "_api.types",
    "Pipeline": "_api.pipeline",
    "PointCloud": "_api.points",
    "load_points": "_api.points",
    "points_to_sdf": "_api.points",
    "points_to_surface": "_api.points",
    "PointGrid": "_api.point_grid",
    "RayHits": "_bvh.rays",
    "Result": "_api.result",
    "SurfaceSamples": "_mesh.measures",
    "DepthFusion": "_api.depth_fusion",
    "FieldHits": "_field.rays",
    "VoxelHits": "_grid.rays",
    "RaySegments": "_grid.rays",
    "compare": "_api.compare",
    "flood_fill": "_api.flood_fill",
    "load": "_api.volume_files",
    "load_all": "_api.volume_files",
    "save": "_api.volume_files",
    "to_torch": "_runtime.gradients",
    "load_mesh": "_api.mesh",
    "marching_cubes": "_api.marching_cubes",
    "mesh_to_sdf": "_api.conversions",
    "process_folder": "_jobs.folder",
    "remesh": "_api.conversions",
    "repair": "_api.repair",
    "sample_sdf": "_api.training",
    "training_samples": "_api.training",
    "farthest_points": "_api.training",
    "paint": "_api.paint",
    "bake": "_api.baking",
    "voxelize": "_api.conversions",
}

__all__ = [
    "BVH",
    "ClosestPoints",
    "Collider",
    "Comparison",
    "DistanceSamples",
    "EdgeSamples",
    "DepthFusion",
    "Error",
    "Fidelity",
    "Field",
    "FieldHits",
    "FlexibleDualGrid",
    "FolderRun",
    "Grid",
    "HashTable",
    "InputError",
    "Inspection",
    "LimitError",
    "Material",
    "Mesh",
    "MeshLike",
    "Pipeline",
    "PointCloud",
    "PointGrid",
    "RayHits",
    "RaySegments",
    "Result",
    "SurfaceSamples",
    "Texture",
    "VoxelHits",
    "compare",
    "convex_parts",
    "farthest_points",
    "flood_fill",
    "load",
    "load_all",
    "load_mesh",
    "load_points",
    "marching_cubes",
    "mesh_to_sdf",
    "paint",
    "bake",
    "points_to_sdf",
    "points_to_surface",
    "process_folder",
    "remesh",
    "repair",
    "sample_sdf",
    "save",
    "to_torch",
    "training_samples",
    "voxelize",
]

if _TYPE_CHECKING:
    from warpvdb._api.baking import bake
    from warpvdb._api.bvh import BVH
    from warpvdb._api.collider import Collider, convex_parts
    from warpvdb._api.compare import compare
    from warpvdb._api.conversions import mesh_to_sdf, remesh, voxelize
    from warpvdb._api.depth_fusion import DepthFusion
    from warpvdb._api.dual_grid import FlexibleDualGrid
    from warpvdb._api.field import Field
    from warpvdb._api.flood_fill import flood_fill
    from warpvdb._api.grid import Grid
    from warpvdb._api.hash_table import HashTable
    from warpvdb._api.marching_cubes import marching_cubes
    from warpvdb._api.mesh import Mesh, load_mesh
    from warpvdb._api.paint import paint
    from warpvdb._api.pipeline import Pipeline
    from warpvdb._api.point_grid import PointGrid
    from warpvdb._api.points import PointCloud, load_points, points_to_sdf, points_to_surface
    from warpvdb._api.repair import repair
    from warpvdb._api.result import Result
    from warpvdb._api.training import DistanceSamples, farthest_points, sample_sdf, training_samples
    from warpvdb._api.types import MeshLike
    from warpvdb._api.volume_files import load, load_all, save
    from warpvdb._bvh.nearest import ClosestPoints
    from warpvdb._bvh.rays import RayHits
    from warpvdb._fidelity.comparison import Comparison
    from warpvdb._fidelity.fidelity import Fidelity
    from warpvdb._field.rays import FieldHits
    from warpvdb._grid.rays import RaySegments, VoxelHits
    from warpvdb._io.meshes.materials import Material, Texture
    from warpvdb._jobs.folder import FolderRun, process_folder
    from warpvdb._mesh.creases import EdgeSamples
    from warpvdb._mesh.inspection import Inspection
    from warpvdb._mesh.measures import SurfaceSamples
    from warpvdb._runtime.gradients import to_torch
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'warpvdb' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"warpvdb.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
