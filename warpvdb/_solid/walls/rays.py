"""Casting rays against the patches of a batch of meshes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._bvh.forest import Forest, build_forest, first_hit
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)

ESCAPED = wp.constant(-1)


@wp.struct
class RayTarget:
    forest: Forest
    sides: wp.array[int]


@record
class Hit:
    side: int  # 2·patch on a patch's front, one more on its back, or ESCAPED
    distance: float
    normal: wp.vec3  # of the face, on the side that was hit


@wp.func(inline=False)  # a copy of the search for each caller would double the time to compile
def cast(target: RayTarget, mesh: int, origin: wp.vec3, direction: wp.vec3) -> Hit:
    hit = first_hit(target.forest, mesh, wp.vec3d(origin), direction)
    if hit.face < 0:
        return Hit(ESCAPED, hit.distance, wp.vec3())
    from_behind = wp.dot(hit.normal, direction) > 0.0
    side = target.sides[hit.face] ^ int(from_behind)
    return Hit(side, hit.distance, wp.where(from_behind, -hit.normal, hit.normal))


@wp.func
def outerness(outward: wp.array[int], side: int) -> int:
    """1 for the outer side of a patch, -1 for its inner side, 0 if it has neither. The open sky is outer."""
    if side == ESCAPED:
        return 1
    return outward[side >> 1] * facing(side)


@wp.kernel
def _keep_faces(first: int, patches: PatchView, faces: wp.array2d[int]) -> None:
    """A thread takes one face. One that is in no patch shrinks to a point, which no ray meets."""
    f = first + wp.tid()
    for k in range(3):
        faces[f, k] = patches.corners[3 * f + wp.where(patches.sides[f] < 0, 0, k)]


@dataclass(frozen=True, eq=False)
class Tracer:
    """Builds its trees when a step first asks for them. A clean mesh never does."""

    triangles: Triangles
    patches: PatchView

    @cached_property
    def target(self) -> RayTarget:
        triangles = self.triangles
        faces = empty((triangles.count, 3), wp.int32, triangles.device)
        launch(_keep_faces, triangles.count, triangles.device, self.patches, faces)
        joined = TriangleMesh(triangles.points.view(wp.float32), faces)
        forest = build_forest(joined, triangles.face_starts, np.array(triangles.boxes))
        return make(RayTarget, forest=forest, sides=self.patches.sides)
