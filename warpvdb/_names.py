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

# For each module that is gone, where its names are now, as `pkgutil.resolve_name` takes them.
MOVED: dict[str, dict[str, str]] = {
    "warpvdb._datasets": {},
    "warpvdb._datasets.folder": {"FolderRun": "warpvdb:FolderRun", "process_folder": "warpvdb:process_folder"},
    "warpvdb._conversions": {
        name: f"warpvdb:{name}" for name in ("DistanceSamples", "mesh_to_sdf", "remesh", "sample_sdf", "voxelize")
    },
    "warpvdb._field.field": {"Field": "warpvdb:Field", "_unpickle": "warpvdb:Field._unpickle"},
    "warpvdb._grid.grid": {"Grid": "warpvdb:Grid", "_unpickle": "warpvdb:Grid._unpickle"},
    "warpvdb._mesh.mesh": {"Mesh": "warpvdb:Mesh", "load_mesh": "warpvdb:load_mesh"},
    "warpvdb._pipeline": {"Pipeline": "warpvdb:Pipeline", "Result": "warpvdb:Result"},
    "warpvdb._queries": {},
    "warpvdb._queries.bvh": {"BVH": "warpvdb:BVH"},
    "warpvdb._sampling": {},
    "warpvdb._sampling.findings": {"Findings": "warpvdb._solid.findings:Findings"},
    "warpvdb._sampling.lattice": {"Spacing": "warpvdb._solid.lattice:Spacing"},
    "warpvdb._sampling.recipe": {"Recipe": "warpvdb._solid.options:SolidOptions"},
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
