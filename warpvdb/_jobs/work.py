"""What each command checks beforehand, and what it computes from its input."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from warpvdb._api.collider import Collider
from warpvdb._api.conversions import mesh_to_sdf, voxelize
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import Converter
from warpvdb._api.mesh import Mesh
from warpvdb._api.pipeline import Pipeline, Report
from warpvdb._api.points import PointCloud, Reconstructed, checked_viewpoint
from warpvdb._api.result import Result
from warpvdb._api.training import distance_samples, for_labels, layout_samples, sample_sdf, training_samples
from warpvdb._defaults import METHODS, PREVIEW_UP, UNIT_BOUNDS
from warpvdb._errors import InputError, LimitError
from warpvdb._jobs.bodies import RobotColliders, RobotMeshes, body_facts, maker_for
from warpvdb._jobs.commands import SAMPLE_OPTIONS
from warpvdb._jobs.volumes import closed_surface
from warpvdb._lod.goal import Goal
from warpvdb._mesh.measures import center_and_size
from warpvdb._repair.options import RepairOptions
from warpvdb._runtime.intake import finite_number, flag, one_of
from warpvdb._solid.lattice import Spacing

if TYPE_CHECKING:
    from warpvdb._repair.job import Outcome

Options = dict[str, Any]  # plain values, as the manifest keeps them
Facts = dict[str, Any]

_FEWEST_FOR_RATIO = 4  # faces: a closed mesh has no fewer
_FILL = 0.99999  # of its cube's side, for a shape in TRELLIS.2's dataset


class Made(NamedTuple):
    thing: object
    facts: Facts = {}


Rest = Callable[[], Made]
"""What is left to compute for one mesh of a batch."""


class Work(NamedTuple):
    check: Callable[[Options], object]
    compute: Callable[[Any, Options], Made]
    batch: Callable[[list[Mesh], Options], list[Rest]] | None = None  # does for several what they can share


def plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def facts_of(result: Result | Report) -> Facts:
    """What was repaired, and how true the surface is to the input."""
    counts = dataclasses.asdict(result.findings)
    voxel_size = result.voxel_size if isinstance(result, Report) else result.voxels.voxel_size[0]
    facts: Facts = {"voxel_size": float(voxel_size), "notes": list(counts.pop("notes"))}
    facts["repairs"] = dataclasses.replace(result.findings, notes=()).sentences()
    facts["findings"] = {name: plain(count) for name, count in counts.items() if count}
    if not result.surface.num_faces:
        return facts
    try:
        figures = dataclasses.asdict(result.fidelity)
    except (LimitError, MemoryError):  # the surface is good, and must not fail for the sake of its check
        return facts | {
            "warnings": ["The surface was too large to compare with the input; use a lower resolution for that."]
        }
    return facts | {"warnings": list(figures.pop("warnings")), "fidelity": figures}


def _pipeline(options: Options) -> Pipeline:
    return Pipeline(**{name: value for name, value in options.items() if value is not None and value is not False})


def _reports(pipeline: Pipeline) -> Converter[Report]:
    return pipeline._converter(pipeline._reports)


def _remesh(mesh: Mesh, options: Options) -> Made:
    return _remeshed(_reports(_pipeline(options)).one(mesh))


def _remesh_batch(meshes: list[Mesh], options: Options) -> list[Rest]:
    return [partial(_remeshed, report) for report in _reports(_pipeline(options)).each(meshes)]


def _remeshed(report: Report) -> Made:
    return Made(report.surface, facts_of(report))


def _check_repair(options: Options) -> RepairOptions:
    return RepairOptions.checked(**options)


def _repair(mesh: Mesh, options: Options) -> Made:
    return _repair_batch([mesh], options)[0]()


def _repair_batch(meshes: list[Mesh], options: Options) -> list[Rest]:
    from warpvdb._repair.job import repair_models  # the other commands do not wait for its kernels to be parsed

    outcomes = repair_models([mesh._model for mesh in meshes], [_check_repair(options)] * len(meshes))
    return [partial(_repaired, mesh, outcome) for mesh, outcome in zip(meshes, outcomes, strict=True)]


def _repaired(mesh: Mesh, outcome: "Outcome") -> Made:
    facts = {"notes": list(mesh.notes), "repairs": outcome.notes, "untouched": outcome.work.untouched}
    return Made(mesh._of_model(outcome.model, ()), facts)


def _check_simplify(options: Options) -> Goal:
    goal = Goal.checked(options["max_faces"], options["tolerance"], options["min_part"], options["lock_boundary"])
    if options["ratio"] is None and not goal.is_set:
        raise InputError("simplify needs max_faces, ratio, tolerance or min_part")
    if options["ratio"] is not None and goal.max_faces is not None:
        raise InputError("give max_faces or ratio, not both")
    if options["ratio"] is not None and finite_number(options["ratio"], "ratio", positive=True) > 1:
        raise InputError(f"ratio is a share of the faces, up to 1, not {options['ratio']!r}")
    return goal


def _simplify(mesh: Mesh, options: Options) -> Made:
    goal = _check_simplify(options)
    if options["ratio"] is not None:
        goal = goal._replace(max_faces=max(int(options["ratio"] * mesh.num_faces), _FEWEST_FOR_RATIO))
    small = mesh._lightened(goal)
    return Made(small, {"notes": list(dict.fromkeys([*mesh.notes, *small.notes]))})


def _check_sample(options: Options) -> None:
    others = {name: value for name, value in options.items() if name not in SAMPLE_OPTIONS}
    if options["layout"] is None:
        sample_sdf([], **{name: value for name, value in options.items() if name != "layout"})
    elif given := [name for name in ("count", "near", "noise") if options[name] != SAMPLE_OPTIONS[name]]:
        raise InputError(f"a layout has its own numbers of points and its own noise, so it takes no {given[0]}")
    else:
        training_samples([], options["layout"], seed=options["seed"], **others)


def _label_pipeline(options: Options) -> Pipeline:
    return for_labels(_pipeline({name: value for name, value in options.items() if name not in SAMPLE_OPTIONS}))


def _sample(mesh: Mesh, options: Options) -> Made:
    pipeline = _label_pipeline(options)
    return _sampled(pipeline, mesh, _reports(pipeline).one(mesh), options)


def _sample_batch(meshes: list[Mesh], options: Options) -> list[Rest]:
    pipeline = _label_pipeline(options)
    reports = zip(meshes, _reports(pipeline).each(meshes), strict=True)
    return [partial(_sampled, pipeline, mesh, report, options) for mesh, report in reports]


def _sampled(pipeline: Pipeline, mesh: Mesh, report: Report, options: Options) -> Made:
    layout = options["layout"]
    facts = facts_of(report)
    if layout is None:
        return Made(
            distance_samples(pipeline, report.surface, *(options[name] for name in ("count", "near", "noise", "seed"))),
            facts,
        )
    if layout != "default":
        from warpvdb._training.layouts import frame_of

        facts["to_input"] = frame_of(mesh.bounds if (box := pipeline._spacing.box) is None else box).tolist()
    return Made(layout_samples(pipeline, mesh, report.surface, facts["voxel_size"], layout, options["seed"]), facts)


def _check_encode(options: Options) -> None:
    Spacing.checked(options["resolution"], None, options["bounds"])
    flag(options["materials"], "materials")


def _encode(mesh: Mesh, options: Options) -> Made:
    from warpvdb._api.dual_grid import FlexibleDualGrid, expected_cells, require_room_to_save

    bounds = options["bounds"] or UNIT_BOUNDS
    notes = list(mesh.notes)
    (center, side) = center_and_size(mesh.bounds)
    if options["bounds"] is None and np.abs(mesh.bounds).max() > 0.5 / _FILL:
        bounds = center - side / 2 / _FILL, center + side / 2 / _FILL
        notes.append("It does not lie in the unit cube, so it was encoded in a cube of its own, which the file keeps.")
    elif options["bounds"] is None and side < 0.5:
        notes.append(f"It spans only {side:.0%} of the unit cube; --normalize would fill that.")
    spacing = Spacing.checked(options["resolution"], None, bounds)
    require_room_to_save(expected_cells(mesh, np.array(spacing.bounds), spacing.box_voxels()[0]))
    made = FlexibleDualGrid.from_mesh(mesh, options["resolution"], bounds=bounds, materials=options["materials"])
    return Made(made, {"notes": notes})


def _collider(given: Mesh | RobotMeshes, options: Options) -> Made:
    if isinstance(given, RobotMeshes):
        robot = RobotColliders.of(given, maker_for(options))
        return Made(robot, robot.facts())
    return _body(maker_for(options).one(given))


def _collider_batch(meshes: list[Mesh], options: Options) -> list[Rest]:
    return [partial(_body, collider) for collider in maker_for(options).each(meshes)]


def _body(collider: Collider) -> Made:
    return Made(collider, body_facts(collider))


def _check_surface(options: Options) -> None:
    finite_number(options["iso"], "iso")
    one_of(options["method"], "method", METHODS)
    Goal.checked(None, options["tolerance"])


def _surface(volume: Any, options: Options) -> Made:
    if isinstance(volume, Grid | Field):
        return Made(closed_surface(volume, options["iso"], options["method"], options["tolerance"]))
    surface = volume.surface()  # a dual grid has its own vertices
    return Made(surface if options["tolerance"] is None else surface.simplify(tolerance=options["tolerance"]))


def _check_reconstruct(options: Options) -> Spacing:
    Goal.checked(options["max_faces"], options["tolerance"])
    flag(options["keep_colors"], "keep_colors")
    flag(options["open"], "open")
    if options["viewpoint"] is not None:
        checked_viewpoint(options["viewpoint"])
    return Spacing.checked(options["resolution"], options["voxel_size"])


def _reconstruct(cloud: PointCloud, options: Options) -> Made:
    made = Reconstructed.of(cloud, None, options["viewpoint"], _check_reconstruct(options), None)
    goal = Goal.checked(options["max_faces"], options["tolerance"])
    surface, fit = made.checked_surface(not options["open"], goal, options["keep_colors"])
    figures = fit._asdict()
    facts = {"voxel_size": float(made.field.grid.voxel_size[0]), "notes": list(surface.notes)}
    return Made(surface, facts | {"warnings": list(figures.pop("warnings")), "fit": figures})


def _check_preview(options: Options) -> None:
    from warpvdb._preview.camera import Camera
    from warpvdb._preview.pictures import Canvas

    Canvas.checked(None, options["size"], None)
    Camera.checked(options["view"], options["up"] or PREVIEW_UP, None)
    one_of(options["axis"], "axis", tuple("xyz"))


def _preview(given: Any, options: Options) -> Made:
    names = ("axis",) if isinstance(given, Field) and options["view"] is None else ("view", "up")
    return Made(given.preview(size=options["size"], **{name: options[name] for name in names if options[name]}))


def _conversion(convert: Callable[..., object]) -> Work:
    """With an empty list, a conversion only checks its options."""
    return Work(lambda options: convert([], **options), lambda mesh, options: Made(convert(mesh, **options)))


WORK = {
    "repair": Work(_check_repair, _repair, _repair_batch),
    "remesh": Work(_pipeline, _remesh, _remesh_batch),
    "simplify": Work(_check_simplify, _simplify),
    "sdf": _conversion(mesh_to_sdf),
    "voxelize": _conversion(voxelize),
    "sample": Work(_check_sample, _sample, _sample_batch),
    "encode": Work(_check_encode, _encode),
    "collider": Work(maker_for, _collider, _collider_batch),
    "surface": Work(_check_surface, _surface),
    "reconstruct": Work(_check_reconstruct, _reconstruct),
    "preview": Work(_check_preview, _preview),
}
