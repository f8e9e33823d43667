"""Unions, differences and intersections of two sound meshes. Each is a rule on their summed winding numbers."""

from contextlib import suppress
from typing import Literal

import numpy as np
import warp as wp

from warpvdb._errors import LimitError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.batches import from_meshes, to_meshes
from warpvdb._repair.faults import LEAST_GAP, TooTangled, find_faults, near_pairs
from warpvdb._repair.ladder import most_cuts_for
from warpvdb._repair.resolving import Rule, examine, resolve, tidied
from warpvdb._repair.surface import Space, Surface, input_face_of, reversed_face, touch
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)

Operation = Literal["union", "difference", "intersection"]

_FLUSH = 3.0  # grains: the least by which two touched shells grow toward each other
_NEAR_PAIRS_PER_CUT = 4  # of the limit
_EVERYWHERE = np.ones(1, bool)


@wp.kernel
def _turn_over(first: int, begin: int, faces: wp.array[wp.vec3i]) -> None:
    """Reverses one face."""
    face = begin + first + wp.tid()
    faces[face] = reversed_face(faces[face])


@wp.kernel
def _touch_contacts(first: int, surface: Surface, pairs: wp.array2d[int], first_faces: int) -> None:
    """Touches one pair of faces if they come from different operands."""
    one = pairs[first + wp.tid(), 0]
    other = pairs[first + wp.tid(), 1]
    if (input_face_of(surface.origins[one]) < first_faces) != (input_face_of(surface.origins[other]) < first_faces):
        touch(surface, surface.faces[one])
        touch(surface, surface.faces[other])


def combine(both: TriangleMesh, first_faces: int, operation: Operation) -> tuple[TriangleMesh, wp.array]:
    """The result and its faces' origins. `both` has the faces of one mesh, and after `first_faces` the other's."""
    space = Space.around([both])
    for each in (space, space.widened()) if space.is_coarse else (space,):
        with suppress(TooTangled):
            return to_meshes(_combined(both, first_faces, operation, each), each)[0]
    raise LimitError(
        f"the {operation} needs over {most_cuts_for(both.num_faces):,} cuts, or cuts too fine to store; "
        "combine fields from `mesh_to_sdf` instead"
    )


def _combined(both: TriangleMesh, first_faces: int, operation: Operation, space: Space) -> Surface:
    surface = from_meshes([both], space)
    if operation == "difference":
        launch(_turn_over, both.num_faces - first_faces, both.device, first_faces, surface.faces, grain=1 << 16)
    rule = Rule(
        least=2 if operation == "intersection" else 1,
        most_cuts=np.array([most_cuts_for(both.num_faces)]),
        touching_unites=operation == "union",
    )
    surface = tidied(surface)
    if not surface.faces.size:
        return surface
    examined = examine(surface, space, rule.most_cuts)
    if first_faces < both.num_faces:
        # Faces that were meant to be flush may miss each other by a rounding, and would leave a skin or a crack.
        surface = examined.surface
        pairs = near_pairs(surface, space, _FLUSH * space.grains, _NEAR_PAIRS_PER_CUT * rule.most_cuts, _EVERYWHERE)
        launch(_touch_contacts, pairs.shape[0], both.device, surface, pairs, first_faces, grain=1 << 14)
    return resolve(examined.surface, examined.fans, space, rule).surface


def has_faults(closed: TriangleMesh) -> bool:
    """Whether faces of a closed manifold mesh cross or have no area, or two of its points are in one place."""
    space = Space.around([closed])
    surface = from_meshes([closed], space)
    pairs = near_pairs(surface, space, float(LEAST_GAP), np.array([most_cuts_for(closed.num_faces)]), _EVERYWHERE)
    faults = find_faults(surface, pairs)[1]
    return bool(faults.crossings[0] or faults.flaws[0])
