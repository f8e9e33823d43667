"""All that it takes to open the pickles of earlier releases. The classes themselves know only their present state.

This module loads with the package, so it imports nothing heavy until an old pickle asks for it.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from warpvdb._errors import Error

if TYPE_CHECKING:
    import numpy as np

    from warpvdb._mesh.triangle_mesh import TriangleMesh

State = dict[str, Any]


def _exported(*names: str) -> dict[str, str]:
    return {name: f"warpvdb:{name}" for name in names}


# For each module that is gone, where its names are now, as `pkgutil.resolve_name` takes them. A process pool pickles
# functions by name too.
MOVED: dict[str, dict[str, str]] = {
    "warpvdb._api.guided_field": {"GuidedField": "warpvdb._migrations:GuidedField"},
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


class GuidedField:
    """Release 8bf1eee had a subclass for a field with a guide."""

    @staticmethod
    def of(field: Any, guide: object) -> object:
        field._guide = guide
        return field


def pipeline_state(state: State) -> State:
    """Earlier releases had other names, and fewer options."""
    added = {"_texture_size": None, "_tolerance": None, "_chooses_voxels": False, "_repairs": None, "_min_part": 0.0}
    state = {**added, **state}
    if "_recipe" in state:
        options = state.pop("_recipe")
        state["_options"] = replace(options, close_gaps=options.close_gaps or None)  # 0 stood for none given
    return state


def mesh_state(state: State, mesh: TriangleMesh) -> State:
    """Meshes before 0.2.0 knew no unit or axis. Those of 4335278 named the file that held their colours."""
    state = {"_notes": (), "look": {}, "frame": (None, None), **state}
    if (reference := state.get("_appearance")) is not None:
        try:
            state |= _colors_from_file(mesh, *reference)
        except Error as error:
            state["_notes"] = (*state["_notes"], f"Its colours were left out: {error}.")
    return state


def _colors_from_file(mesh: TriangleMesh, path: Path, file_to_mesh: np.ndarray) -> State:
    import numpy as np

    from warpvdb._io.meshes.files import read_mesh
    from warpvdb._mesh.attributes import checked_attributes
    from warpvdb._mesh.intake import checked_mesh
    from warpvdb._texture.transfer import transfer_attributes

    stored = read_mesh(path)
    attributes = checked_attributes(stored.attributes, len(stored.vertices), mesh.device)
    if len(stored.vertices) == mesh.num_vertices and np.array_equal(stored.faces, mesh.faces.numpy()):
        return {"attributes": attributes, "look": stored.appearance.as_plain_values()}
    # The mesh is a piece of what the file holds.
    whole = checked_mesh(stored.vertices @ file_to_mesh[:3, :3].T + file_to_mesh[:3, 3], stored.faces, mesh.device)
    return {"attributes": transfer_attributes(whole, attributes, stored.appearance, mesh)}
