"""The whole job on models: the ladder for each or for its parts, then its look, small pieces and the budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._lod.goal import Goal
from warpvdb._mesh.intake import checked_mesh
from warpvdb._mesh.measures import center_and_size, mass_properties
from warpvdb._mesh.model import Model, joined, rejoined
from warpvdb._mesh.specks import without_small_pieces
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.booleans import Operation, combine, has_faults
from warpvdb._repair.ladder import Order, Repaired, repair
from warpvdb._repair.looks import with_look
from warpvdb._repair.options import RepairOptions
from warpvdb._repair.summary import Work
from warpvdb._solid.lattice import Spacing
from warpvdb._solid.options import SolidOptions

_LOST_SHARE_OF_TOLERANCE = 0.125  # faces are sampled, and simplifying needs the rest
_CROP_RATIO = 128  # an operand that reaches this many of the other's sizes from it is cropped
# A batch needs about the memory of one job of its size. On the CPU only tiny meshes gain by sharing launches.
_MOST_MESHES = 64
_MOST_FACES_ON_GPU = 2**21
_MOST_FACES_ON_CPU = 2**12


class Outcome(NamedTuple):
    model: Model
    work: Work
    notes: list[str]


def repair_model(model: Model, options: RepairOptions) -> Outcome:
    return repair_models([model], [options])[0]


def repair_models(models: Sequence[Model], options: Sequence[RepairOptions]) -> list[Outcome]:
    """Each gets what it would get alone. An error does not say which one it is about."""
    plans = list(map(_planned, models, options))
    orders = [(plan.order(part), plan.options.solid) for plan in plans for part in plan.parts]
    repaired: dict[int, Repaired] = {}
    for batch in _batches(orders):
        repaired |= zip(batch, repair([orders[k][0] for k in batch], orders[batch[0]][1]), strict=True)
    in_order = (repaired.pop(k) for k in range(len(orders)))
    return [_finished(plan, list(islice(in_order, len(plan.parts)))) for plan in plans]


class _Plan(NamedTuple):
    model: Model
    options: RepairOptions
    parts: list[Model]  # each is repaired by itself
    longest: float

    def order(self, part: Model) -> Order:
        tolerance = self.options.tolerance
        reach = tolerance and _LOST_SHARE_OF_TOLERANCE * tolerance
        return Order(part.arrays, self.options.sheet_thickness(self.longest), reach)


def _planned(model: Model, options: RepairOptions) -> _Plan:
    Spacing.checked(None, None).lattice(model.arrays)  # refuses a mesh with no faces or no size
    parts = model.parts() if options.per_part else [model]
    if len(parts) > 1:
        parts = [each for each in parts if _has_area(each)] or [model]
    return _Plan(model, options, parts, float(np.ptp(model.arrays.bounds, axis=0).max()))


def _batches(orders: Sequence[tuple[Order, SolidOptions]]) -> Iterator[list[int]]:
    """The numbers of those that go through the ladder together."""
    alike: dict[object, list[int]] = {}
    for number, ((mesh, _, reach), options) in enumerate(orders):
        kind = (mesh.device.alias, mesh.vertices.dtype, options) if options.takes_batches and not reach else number
        alike.setdefault(kind, []).append(number)
    for numbers in alike.values():
        batch: list[int] = []
        faces = 0
        for number in numbers:
            mesh = orders[number][0].mesh
            most = _MOST_FACES_ON_GPU if mesh.device.is_cuda else _MOST_FACES_ON_CPU
            if batch and (len(batch) == _MOST_MESHES or faces + mesh.num_faces > most):
                yield batch
                batch = []
                faces = 0
            batch.append(number)
            faces += mesh.num_faces
        yield batch


def _finished(plan: _Plan, repaired: list[Repaired]) -> Outcome:
    model = plan.model
    options = plan.options
    mended = [_dressed(part, each, plan) for part, each in zip(plan.parts, repaired, strict=True)]
    work = Work.total([each.work for each in mended])
    notes = work.sentences(options.sheet_thickness(plan.longest))
    models = [each.model for each in mended]
    if options.tolerance is not None or options.max_faces is not None:
        models = _lightened(mended, options, notes)
    if len(models) > 1:
        return Outcome(replace(rejoined(models, model), sound="parts"), work, notes)
    return Outcome(replace(models[0], sound="whole"), work, notes)


class _Mended(NamedTuple):
    model: Model
    work: Work
    slack: float | None  # what is left of the tolerance


def _has_area(model: Model) -> bool:
    return mass_properties(model.arrays.vertices, model.arrays.faces, model.arrays.bounds).area > 0


def _dressed(model: Model, repaired: Repaired, plan: _Plan) -> _Mended:
    options = plan.options
    made = with_look(model, repaired.mesh, repaired.origins)
    if options.min_part and made.arrays.num_faces:
        made, repaired.work.pieces_dropped = without_small_pieces(made, options.min_part * plan.longest)
    if options.tolerance is None:
        return _Mended(made, repaired.work, None)
    from warpvdb._repair.tolerance import slack_within  # few jobs simplify, and parsing those kernels takes time

    return _Mended(made, repaired.work, slack_within(options.tolerance, model.arrays, repaired))


def _lightened(mended: list[_Mended], options: RepairOptions, notes: list[str]) -> list[Model]:
    """Parts share a budget by their faces. It adds to `notes`."""
    from warpvdb._lod.job import lighten
    from warpvdb._repair.tolerance import within_budget

    models = [lighten(each.model, Goal(None, each.slack), is_sound=True).model for each in mended]
    needed = sum(each.arrays.num_faces for each in models)
    if options.max_faces is not None and needed > options.max_faces:
        lightened = within_budget(models, options.max_faces)
        models = [each.model for each in lightened]
        notes += dict.fromkeys(note for each in lightened for note in each.notes)
        if options.tolerance is not None:
            notes.append(Goal(options.max_faces, options.tolerance).gave_way(needed))
    before = sum(each.model.arrays.num_faces for each in mended)
    if (after := sum(each.arrays.num_faces for each in models)) < before:
        notes.append(f"It was then simplified from {before:,} faces to {after:,}.")
    return models


def combine_models(one: Model, other: Model, operation: Operation) -> Model:
    """Each is repaired first. Either may have no faces."""
    one, other = (repair_model(each, RepairOptions()).model if each.arrays.num_faces else each for each in (one, other))
    if operation != "union":
        other = _cropped(other, one.arrays)
    if operation == "intersection":
        one = _cropped(one, other.arrays)
    return replace(_combined(one, other, operation), sound="whole")


def _combined(one: Model, other: Model, operation: Operation) -> Model:
    both = joined([one, other])
    if not both.arrays.num_faces:
        return both
    return with_look(both, *combine(both.arrays, one.arrays.num_faces, operation))


def _cropped(model: Model, kept: TriangleMesh) -> Model:
    """The model without what is very far from `kept`, such as most of a box that stands for a half-space.

    Cuts are as fine as the larger operand's size allows. So that one shrinks first, in steps that keep it precise.
    """
    center, size = center_and_size(kept.bounds)
    while size and model.arrays.num_faces:
        reach = float(np.abs(model.arrays.bounds - center).max())
        if reach <= _CROP_RATIO * size:
            break
        box = _cube(center, 4 * reach / _CROP_RATIO, kept.device)
        if (model.arrays.bounds[0] > box.bounds[1]).any() or (model.arrays.bounds[1] < box.bounds[0]).any():
            return model.of_faces(np.zeros(0, int))
        model = _combined(model, Model(box), "intersection")
    return model


def _cube(center: np.ndarray, half_side: float, device: wp.Device) -> TriangleMesh:
    corners = np.array(list(product((-1, 1), repeat=3)))
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return checked_mesh(center + half_side * corners, sides[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3), device)


def sound_again(model: Model) -> Model:
    """A model that was `sound` before its points were scaled and rounded, which can make slivers cross.

    It gains no faces, so that a budget still holds.
    """
    parts = model.parts() if model.sound == "parts" else [model]
    mended = [_uncrossed(each) if each.arrays.num_faces and has_faults(each.arrays) else each for each in parts]
    if mended == parts:
        return model
    return replace(rejoined(mended, model) if len(parts) > 1 else mended[0], sound=model.sound)


def _uncrossed(model: Model) -> Model:
    made = with_look(model, *combine(model.arrays, model.arrays.num_faces, "union"))
    if made.arrays.num_faces <= model.arrays.num_faces:
        return made
    from warpvdb._lod.job import lighten  # few jobs simplify, and parsing those kernels takes time

    return lighten(made, Goal(model.arrays.num_faces, None), is_sound=True).model


def without_negatives(model: Model, cutter: Model, cut_parts: range) -> Model:
    """A slicer's object less its negative parts. What they lay bare belongs to the part that they were cut from."""
    low, high = cutter.arrays.bounds
    parts = model.parts()
    for place, part in enumerate(parts):
        numbers = part.look.face_parts
        is_cut = numbers is None or numbers[0] in cut_parts
        if is_cut and (part.arrays.bounds[0] < high).all() and (low < part.arrays.bounds[1]).all():
            rest = combine_models(part, cutter, "difference")
            if numbers is not None:
                own = np.full(rest.arrays.num_faces, numbers[0], np.int32)
                rest = replace(rest, look=replace(rest.look, part_names=part.look.part_names, face_parts=own))
            parts[place] = rest
    return rejoined(parts, model)
