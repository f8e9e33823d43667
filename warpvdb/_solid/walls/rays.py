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
_FAR = wp.constant(1.0e9)


@wp.struct
class RayTarget:
    """One tree for all the meshes. In a batch, a ray starts from its own mesh's root, and so meets no other."""

    tree: wp.uint64
    roots: wp.array[int]
    sides: wp.array[int]


@record
class Hit:
    side: int  # 2·patch on a patch's front, one more on its back, or ESCAPED
    distance: float
    normal: wp.vec3  # of the face, on the side that was hit


@wp.func
def cast(target: RayTarget, mesh: int, origin: wp.vec3, direction: wp.vec3) -> Hit:
    root = int(-1)
    if target.roots.shape[0] > 1:
        root = target.roots[mesh]
    hit = wp.mesh_query_ray(target.tree, origin, direction, _FAR, root)
    if not hit.result:
        return Hit(ESCAPED, _FAR, wp.vec3())
    from_behind = wp.dot(hit.normal, direction) > 0.0
    side = (target.sides[hit.face] & ~1) + int(from_behind)
    return Hit(side, hit.t, wp.where(from_behind, -hit.normal, hit.normal))


@wp.func
def outerness(outward: wp.array[int], side: int) -> int:
    """1 for the outer side of a patch, -1 for its inner side, 0 if it has neither. The open sky is outer."""
    if side == ESCAPED:
        return 1
    return outward[side >> 1] * facing(side)


@wp.kernel
def _orient_faces(first: int, patches: PatchView, indices: wp.array[int], meshes: wp.array[int]) -> None:
    """Faces run as their patch does. One that is in no patch shrinks to a point."""
    f = first + wp.tid()
    step = wp.where(patches.sides[f] < 0, 0, facing(patches.sides[f]))
    for k in range(3):
        indices[3 * f + k] = patches.corners[3 * f + (k * step + 3) % 3]
    meshes[f] = mesh_of_face(patches.members, f)


@wp.kernel
def _find_roots(first: int, tree: wp.uint64, roots: wp.array[int]) -> None:
    mesh = first + wp.tid()
    roots[mesh] = wp.mesh_get_group_root(tree, mesh)


@dataclass(frozen=True, eq=False)
class Tracer:
    """Builds its tree when a step first asks for it. A clean mesh never does."""

    patches: PatchView

    @cached_property
    def _tree(self) -> wp.Mesh:
        patches = self.patches
        device, count = patches.points.device, patches.sides.shape[0]
        indices, meshes = empty(3 * count, wp.int32, device), empty(count, wp.int32, device)
        launch(_orient_faces, count, device, patches, indices, meshes)
        return quick_tree(patches.points, indices, groups=meshes if patches.members.shape[0] > 1 else None)

    @cached_property
    def target(self) -> RayTarget:
        """It holds only the tree's id, so the tracer must outlive it."""
        device, meshes = self.patches.points.device, self.patches.members.shape[0]
        roots = empty(meshes, wp.int32, device)
        if meshes > 1:
            launch(_find_roots, meshes, device, self._tree.id, roots)
        return make(RayTarget, tree=self._tree.id, roots=roots, sides=self.patches.sides)
