"""The whole job on a model: small pieces, the collapses, the budget, and the look."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warpvdb._io.meshes.data import counted
from warpvdb._lod.budget import Budget
from warpvdb._lod.goal import Goal
from warpvdb._lod.looks import seams_of, with_look
from warpvdb._mesh.appearance import Appearance
from warpvdb._mesh.inspection import inspect
from warpvdb._mesh.model import Model
from warpvdb._mesh.parts import first_at_position
from warpvdb._mesh.specks import without_small_pieces
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._mesh.welding import welded
from warpvdb._surface.simplify.intake import PLAIN, Traits
from warpvdb._surface.simplify.stages import simplify, simplify_each


class Lightened(NamedTuple):
    model: Model
    notes: list[str]


def lighten(model: Model, goal: Goal, *, is_sound: bool = False) -> Lightened:
    """A model that `is_sound` is welded too. One that has nothing to lose comes back as it is."""
    notes = []
    if goal.min_part and model.arrays.num_faces:
        model, dropped = without_small_pieces(model, goal.min_part * float(np.ptp(model.arrays.bounds, axis=0).max()))
        notes += [f"min_part={goal.min_part:g} dropped {counted(dropped, 'piece')}."] * bool(dropped)
    most = model.arrays.num_faces if goal.max_faces is None else goal.max_faces
    if not model.arrays.num_faces or (goal.tolerance is None and model.arrays.num_faces <= most):
        return Lightened(model, notes)

    mesh = model.arrays
    traits = Traits()
    if not is_sound:
        model = _without_collapsed_faces(model)
        mesh = welded(model.arrays)
        if not mesh.num_faces:
            return Lightened(model, notes)
        found = inspect(mesh.vertices, mesh.faces, mesh.bounds)
        is_manifold = found.manifold and not found.duplicate_faces
        traits = Traits(is_manifold and found.closed and found.oriented, is_manifold, goal.lock_boundary)
    traits = traits._replace(seams=seams_of(model), is_modelled=goal.is_modelled)

    small = simplify(mesh, goal.max_faces, goal.tolerance, traits)
    if small.faces_for_tolerance is not None:
        notes.append(goal.gave_way(small.faces_for_tolerance))
    if goal.max_faces is not None and (goal.tolerance is None or small.faces_for_tolerance is not None):
        budget = Budget(mesh, traits, goal.max_faces)
        small = budget.meet(small)
        notes += budget.notes
    return Lightened(with_look(model, traits.seams, small.mesh, small.wedges), notes)


def lighten_surfaces(meshes: Sequence[TriangleMesh], goal: Goal) -> list[Lightened]:
    """What `lighten` gives for each of some sound surfaces from voxels. With a budget alone, they go together."""
    if goal.max_faces is None or goal.tolerance is not None or goal.min_part:
        return [lighten(Model(mesh, {}, Appearance()), goal, is_sound=True) for mesh in meshes]
    made = []
    for mesh, small in zip(meshes, simplify_each(meshes, goal.max_faces), strict=True):
        budget = Budget(mesh, PLAIN, goal.max_faces)
        final = mesh if small.mesh is mesh else budget.meet(small).mesh
        made.append(Lightened(Model(final, {}, Appearance()), budget.notes))
    return made


def _without_collapsed_faces(model: Model) -> Model:
    """Those that name a position twice."""
    corners = first_at_position(model.arrays.vertices).numpy()[model.arrays.faces.numpy()]
    is_whole = (corners != np.roll(corners, 1, axis=1)).all(axis=1)
    return model if is_whole.all() else model.of_faces(is_whole)
