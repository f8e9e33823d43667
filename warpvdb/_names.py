"""The names under which pickles find our classes.

A pickle records each class's module. Public classes give `warpvdb` as theirs, so they can move. Older pickles name
private modules that are gone, and the table here stands in for those.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


def _exported(*names: str) -> dict[str, str]:
    return {name: f"warpvdb:{name}" for name in names}


# For each module that is gone, where its names are now, as `pkgutil.resolve_name` takes them. A process pool pickles
# functions by name too.
MOVED: dict[str, dict[str, str]] = {
    "warpvdb._conversions": _exported("DistanceSamples", "mesh_to_sdf", "remesh", "sample_sdf", "voxelize"),
    "warpvdb._datasets": {},
    "warpvdb._datasets.folder": _exported("FolderRun", "process_folder"),
    "warpvdb._field.field": {**_exported("Field"), "_unpickle": "warpvdb:Field._unpickle"},
    "warpvdb._field.files": _exported("load", "load_all", "save"),
    "warpvdb._grid.grid": {**_exported("Grid"), "_unpickle": "warpvdb:Grid._unpickle"},
    "warpvdb._grid.point_grid": _exported("PointGrid"),
    "warpvdb._mesh.mesh": _exported("Mesh", "load_mesh"),
    "warpvdb._pipeline": _exported("Pipeline", "Result"),
    "warpvdb._queries": {},
    "warpvdb._queries.bvh": _exported("BVH"),
    "warpvdb._queries.flood_fill": _exported("flood_fill"),
    "warpvdb._queries.hash_table": _exported("HashTable"),
    "warpvdb._queries.nearest": _exported("ClosestPoints"),
    "warpvdb._queries.rays": _exported("RayHits"),
    "warpvdb._sampling": {},
    "warpvdb._sampling.findings": {"Findings": "warpvdb._solid.findings:Findings"},
    "warpvdb._sampling.lattice": {"Spacing": "warpvdb._solid.lattice:Spacing"},
    "warpvdb._sampling.recipe": {"Recipe": "warpvdb._solid.options:SolidOptions"},
    "warpvdb._surface.cell_list": _exported("marching_cubes"),
}


def public(kind: Kind) -> Kind:
    """Marks a class that `warpvdb` exports, so that pickles and messages call it `warpvdb.Name`."""
    kind.__module__ = "warpvdb"
    return kind


class _MovedModules:
    """An import finder and loader that makes the modules of `MOVED` when a pickle asks for them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from pkgutil import resolve_name

        moved = MOVED[module.__name__]

        def find(name: str) -> Any:
            if name not in moved:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return resolve_name(moved[name])

        vars(module)["__getattr__"] = find


def serve_moved_modules() -> None:
    sys.meta_path.insert(0, _MovedModules())
