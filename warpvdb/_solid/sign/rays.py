"""Casting rays against the patches of a batch of meshes."""

from dataclasses import dataclass
from functools import cached_property

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.triangles import mesh_of_face, quick_tree

wp.set_module_options(FORWARD_ONLY)

ESCAPED = wp.constant(-1)
_LARGE_FACE = wp.constant(1 / 8)  # of the longest side
_FAR = wp.constant(1.0e9)


@wp.struct
class RayTarget:
    """One tree for all the meshes. A ray starts from its own mesh's two roots, and so meets no other mesh."""

    tree: wp.uint64
    roots: wp.array[int]
    sides: wp.array[int]


@record
class Hit:
    side: int  # 2·patch on a patch's front, one more on its back, or ESCAPED
    distance: float


@wp.func
def cast(target: RayTarget, mesh: int, origin: wp.vec3, direction: wp.vec3) -> Hit:
    nearest, group = Hit(ESCAPED, _FAR), int(2 * mesh + 1)
    while group >= 2 * mesh:
        if target.roots[group] >= 0:
            hit = wp.mesh_query_ray(target.tree, origin, direction, nearest.distance, target.roots[group])
            if hit.result:
                nearest = Hit((target.sides[hit.face] & ~1) + int(wp.dot(hit.normal, direction) > 0.0), hit.t)
        group -= 1
    return nearest


@wp.func
def outerness(outward: wp.array[int], side: int) -> int:
    """1 for the outer side of a patch, -1 for its inner side, 0 if it has neither. The open sky is outer."""
    if side == ESCAPED:
        return 1
    return outward[side >> 1] * facing(side)


@wp.kernel
def _orient_faces(first: int, patches: PatchView, indices: wp.array[int], groups: wp.array[int]) -> None:
    """Faces run as their patch does. One that is in no patch shrinks to a point.

    A quick builder puts a large face deep among small ones, where it swells every box above it. So each group of the
    tree has one mesh's faces of one size.
    """
    f = first + wp.tid()
    step = wp.where(patches.sides[f] < 0, 0, facing(patches.sides[f]))
    for k in range(3):
        indices[3 * f + k] = patches.corners[3 * f + (k * step + 3) % 3]
    mesh, a = mesh_of_face(patches.members, f), patches.points[indices[3 * f]]
    reach = wp.max(wp.length(patches.points[indices[3 * f + 1]] - a), wp.length(patches.points[indices[3 * f + 2]] - a))
    groups[f] = 2 * mesh + int(reach * patches.members[mesh].inverse_span > _LARGE_FACE)


@wp.kernel
def _find_roots(first: int, tree: wp.uint64, roots: wp.array[int]) -> None:
    group = first + wp.tid()
    roots[group] = wp.mesh_get_group_root(tree, group)


@dataclass(frozen=True, eq=False)
class Tracer:
    """Builds its tree when a step first asks for it. A clean mesh never does."""

    patches: PatchView

    @cached_property
    def _tree(self) -> wp.Mesh:
        patches = self.patches
        device, count = patches.points.device, patches.sides.shape[0]
        indices, groups = empty(3 * count, wp.int32, device), empty(count, wp.int32, device)
        launch(_orient_faces, count, device, patches, indices, groups)
        return quick_tree(patches.points, indices, groups=groups)

    @cached_property
    def target(self) -> RayTarget:
        """It holds only the tree's id, so the tracer must outlive it."""
        device, groups = self.patches.points.device, 2 * self.patches.members.shape[0]
        roots = empty(groups, wp.int32, device)
        launch(_find_roots, groups, device, self._tree.id, roots)
        return make(RayTarget, tree=self._tree.id, roots=roots, sides=self.patches.sides)
