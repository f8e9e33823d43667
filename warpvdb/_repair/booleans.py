"""Unions, differences and intersections of two sound meshes. Each is a rule on their summed winding numbers."""

from typing import Literal

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.faults import TooTangled
from warpvdb._repair.ladder import most_cuts_for
from warpvdb._repair.resolving import Rule, examine, resolve, tidied
from warpvdb._repair.surface import Space, from_mesh, reversed_face, to_mesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)

Operation = Literal["union", "difference", "intersection"]


@wp.kernel
def _turn_over(first: int, begin: int, faces: wp.array[wp.vec3i]) -> None:
    """Reverses one face."""
    face = begin + first + wp.tid()
    faces[face] = reversed_face(faces[face])


def combine(both: TriangleMesh, first_faces: int, operation: Operation) -> tuple[TriangleMesh, wp.array]:
    """The result and its faces' origins. `both` has the faces of one mesh, and after `first_faces` the other's."""
    space = Space.around(both.bounds, narrow=both.vertices.dtype is wp.float32)
    surface = from_mesh(both, space)
    if operation == "difference":
        launch(_turn_over, both.num_faces - first_faces, both.device, first_faces, surface.faces, grain=1 << 16)
    rule = Rule(
        least=2 if operation == "intersection" else 1,
        most_cuts=most_cuts_for(both.num_faces),
        touching_unites=operation == "union",
    )
    surface = tidied(surface, space)
    try:
        if surface.faces.size:
            surface = resolve(examine(surface, space, rule.most_cuts), space, rule).surface
    except TooTangled:
        raise LimitError(
            f"the {operation} needs over {rule.most_cuts:,} cuts, or cuts too fine to store; "
            "combine fields from `mesh_to_sdf` instead"
        ) from None
    return to_mesh(surface, space), surface.origins
