"""What is wrong with a mesh, and what a grid file holds."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._io.meshes.data import counted

if TYPE_CHECKING:
    from warpvdb._api.dual_grid import FlexibleDualGrid

_PROBLEMS = {
    "boundary_edges": ("open edge", "holes, slits or sheets"),
    "nonmanifold_edges": ("non-manifold edge", "more than two faces meet"),
    "nonmanifold_vertices": ("non-manifold point", "separate fans of faces meet"),
    "flipped_edges": ("flipped edge", "neighbours disagree on the outside"),
    "duplicate_faces": ("repeated face", "on the corners of another"),
    "degenerate_faces": ("degenerate face", "no area"),
    "self_intersecting_faces": ("self-intersecting face", "crossing or touching another"),
}


def describe(thing: "Mesh | Grid | Field | FlexibleDualGrid") -> tuple[dict[str, Any], list[str]]:
    """Facts for JSON, and lines for people."""
    facts, lines = _mesh(thing) if isinstance(thing, Mesh) else _volume(thing)
    return {name: _for_json(value) for name, value in facts.items()}, lines


def _mesh(mesh: Mesh) -> tuple[dict[str, Any], list[str]]:
    found = mesh.inspect()
    crossing = crossing_faces(mesh._arrays)
    counts = dataclasses.asdict(found)
    counts["self_intersecting_faces"] = 0 if crossing is None else int(crossing.numpy().sum())
    problems = [f"{counted(counts[key], noun)} ({what})" for key, (noun, what) in _PROBLEMS.items() if counts[key]]
    has_volume = found.closed and found.oriented
    problems += ["inside out (its faces point inward)"] * (has_volume and found.volume < 0)
    facts = {"type": "mesh", "vertices": mesh.num_vertices, "faces": mesh.num_faces, "bounds": mesh.bounds, **counts}
    verdict = "`warpvdb repair` mends this" if problems else "closed and manifold, with no self-intersections"
    facts |= {"unit": mesh.unit, "up": mesh.up, "part_names": list(mesh.part_names)}
    known = [f"a unit is {mesh.unit or 0:.6g} m"] * bool(mesh.unit) + [f"{mesh.up} is up"] * bool(mesh.up)
    known += [counted(len(mesh.part_names), "object")] * bool(mesh.part_names)
    return {**facts, "problems": problems, "notes": list(mesh.notes)}, [
        f"a mesh of {counted(mesh.num_faces, 'face')} in {counted(found.components, 'part')}",
        f"from {_triple(mesh.bounds[0])} to {_triple(mesh.bounds[1])}",
        f"area {found.area:.6g}" + f", volume {found.volume:.6g}" * has_volume,
        *[", ".join(known)] * bool(known),
        *mesh.notes,
        *problems,
        verdict,
    ]


def _volume(thing: "Grid | Field | FlexibleDualGrid") -> tuple[dict[str, Any], list[str]]:
    grid = thing if isinstance(thing, Grid) else thing.grid
    facts: dict[str, Any] = {"type": "grid", "grids": len(grid), "voxels": grid.num_voxels, "leaves": grid.num_leaves}
    facts |= {"voxel_size": grid.voxel_size, "origin": grid.origin, "bounds": grid.bounds}
    what, lines = "a grid", []
    if not grid.batched:
        lines.append(f"voxel size {_triple(grid.voxel_size)}, origin {_triple(grid.origin)}")
        if grid.num_voxels:
            lines.append("voxels {} to {}".format(*map(tuple, grid.bounds.tolist())))
    if isinstance(thing, Field):
        values = thing.values.numpy()
        finite = values[np.isfinite(values)]
        extremes = [float(finite.min()), float(finite.max())] if finite.size else None
        facts |= {"type": "field", "kind": thing.kind, "channels": math.prod(values.shape[1:])}
        facts |= {"background": thing.background, "range": extremes, "not_finite": values.size - finite.size}
        what = (
            "a distance field" if thing.kind == "distance" else f"a field with {counted(facts['channels'], 'channel')}"
        )
        span = "values from {:.6g} to {:.6g}, ".format(*extremes) if extremes else ""
        lines.append(f"{span}background {thing.background:.6g}")
        lines += [f"{counted(facts['not_finite'], 'value')} not finite"] * (facts["not_finite"] > 0)
    elif not isinstance(thing, Grid):
        what = "a flexible dual grid"
        facts |= {"type": "dual grid", "crossed_edges": thing.crossed.numpy().sum(), "attributes": [*thing.attributes]}
        lines += [f"attributes {', '.join(map(repr, thing.attributes))}"] * bool(thing.attributes)
    batch = f", a batch of {len(grid):,}" * grid.batched
    return facts, [f"{what} of {counted(grid.num_voxels, 'voxel')}{batch}", *lines]


def _triple(numbers: np.ndarray) -> str:
    return "({:.7g}, {:.7g}, {:.7g})".format(*numbers)


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return [_for_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
