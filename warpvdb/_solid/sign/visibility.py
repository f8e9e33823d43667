"""Which side of an open patch is outside, and whether there is a room behind it: told by rays, not by face order."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, zeros
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.distance.planes import any_perpendicular
from warpvdb._solid.sign.probes import Probes, draw_probe, oriented_faces, scatter_probes
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Member, Triangles, mesh_of_face, quick_tree

wp.set_module_options(FORWARD_ONLY)

_WIDE_SHARE = 0.02  # a room is open once this share of the rays from its walls finds a wide way out
_WIDE_SLOPE = wp.constant(0.268)  # a way out is wide if a cone of 15 degrees around the ray gets out too

_PROBES = 8192
_FEWEST_PROBES, _PLENTY_OF_PROBES = 10, 512
_ROUNDS = 3
_FAR = wp.constant(1.0e9)


@wp.struct
class _Scene:
    """One tree for all the meshes. In a batch, a ray starts from its own mesh's root, and so meets no other."""

    tree: wp.uint64
    roots: wp.array[int]


@wp.kernel
def _group_faces(first: int, members: wp.array[Member], groups: wp.array[int]) -> None:
    f = first + wp.tid()
    groups[f] = mesh_of_face(members, f)


@wp.kernel
def _find_roots(first: int, scene: _Scene) -> None:
    mesh = first + wp.tid()
    scene.roots[mesh] = wp.mesh_get_group_root(scene.tree, mesh)


def _scene_of(triangles: Triangles, patches: Patches) -> tuple[_Scene, wp.Mesh]:
    """The scene holds only the id of the tree that comes with it."""
    device, indices = triangles.device, oriented_faces(patches, np.ones(patches.count))
    if triangles.meshes == 1:
        tree = quick_tree(triangles.points, indices)
        return make(_Scene, tree=tree.id), tree
    groups = empty(triangles.count, wp.int32, device)
    launch(_group_faces, triangles.count, device, triangles.members, groups)
    tree = quick_tree(triangles.points, indices, groups=groups)
    scene = make(_Scene, tree=tree.id, roots=empty(triangles.meshes, wp.int32, device))
    launch(_find_roots, triangles.meshes, device, scene)
    return scene, tree


@wp.func
def _side_hit(probes: Probes, scene: _Scene, mesh: int, origin: wp.vec3, direction: wp.vec3) -> int:
    """2·patch for a hit on a patch's front, one more for its back, -1 for a ray that gets out."""
    root = int(-1)
    if scene.roots.shape[0] > 0:
        root = scene.roots[mesh]
    hit = wp.mesh_query_ray(scene.tree, origin, direction, _FAR, root)
    if not hit.result:
        return -1
    return (probes.patches.sides[hit.face] & ~1) + int(wp.dot(hit.normal, direction) > 0.0)


@wp.func
def _outerness(outward: wp.array[int], side: int) -> int:
    """1 for the outer side of a patch, -1 for its inner side, 0 while that is not known."""
    return outward[side >> 1] * (1 - 2 * (side & 1))


@wp.kernel
def _look_both_ways(
    first: int, probes: Probes, scene: _Scene, outward: wp.array[int], by_neighbors: bool, votes: wp.array[int]
) -> None:
    """For each patch: rays that see the outside from its front, the same from its back, and probes."""
    i = first + wp.tid()
    probe = draw_probe(probes, i >> 1)
    way = float(1 - 2 * (i & 1))
    side = _side_hit(probes, scene, probe.mesh, probe.point + probe.normal * (way * probe.lift), probe.direction * way)
    seen = side < 0
    if side >= 0 and by_neighbors:
        seen = _outerness(outward, side) > 0
    if seen:
        add_int32(votes, 3 * probe.patch + (i & 1), 1)
    if (i & 1) == 0:
        add_int32(votes, 3 * probe.patch + 2, 1)


@wp.kernel
def _look_inward(
    first: int, probes: Probes, scene: _Scene, outward: wp.array[int], rooms: wp.array[int], votes: wp.array[int]
) -> None:
    """Patches that see each other's inner sides share a room. For each patch: wide ways out, and probes."""
    probe = draw_probe(probes, first + wp.tid())
    inward = -float(outward[probe.patch])
    origin = probe.point + probe.normal * (inward * probe.lift)
    direction = probe.direction * inward
    right = any_perpendicular(direction) * _WIDE_SLOPE
    up = wp.cross(direction, right)
    add_int32(votes, 2 * probe.patch + 1, 1)
    ray = int(0)
    aim = direction
    while ray < 5:
        side = _side_hit(probes, scene, probe.mesh, origin, wp.normalize(aim))
        if side >= 0:
            if ray == 0 and _outerness(outward, side) < 0:
                unite(rooms, probe.patch, side >> 1)
            return
        aim = direction + wp.where(ray < 2, right, up) * float(1 - 2 * (ray & 1))
        ray += 1
    add_int32(votes, 2 * probe.patch, 1)


def orient_by_sight(triangles: Triangles, patches: Patches, outward: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """`outward` with the `doubtful` patches filled in: 1 or -1 for a room's wall, 0 for a sheet or if buried."""
    device, (scene, _tree) = triangles.device, _scene_of(triangles, patches)
    each = np.clip(2 * _PROBES // np.maximum(patches.in_own_mesh(doubtful), 1), _FEWEST_PROBES, _PLENTY_OF_PROBES)
    wanted = np.maximum(each, _PROBES * patches.area / np.maximum(patches.in_own_mesh(patches.area * doubtful), 1e-30))

    outward, unsettled = np.where(doubtful, 0, outward).astype(np.int32), doubtful
    votes = zeros(3 * patches.count, wp.int32, device)
    for attempt in range(_ROUNDS):
        # Deep in a hollow few rays get out, so later rounds also count a view of a settled patch's outer side.
        probes, count = scatter_probes(triangles, patches, wanted * unsettled, attempt)
        known = upload(outward, wp.int32, device)
        launch(_look_both_ways, 2 * count, device, probes, scene, known, attempt > 0, votes, grain=128)
        front, back, tried = read_array(votes).reshape(-1, 3).T
        more, fewer = np.maximum(front, back), np.minimum(front, back)
        clear = unsettled & (more - fewer > 1.5 * np.sqrt(more + fewer)) & (more > 1.5 * fewer)
        outward[clear] = np.sign(front - back)[clear]
        unsettled = unsettled & ~clear & (fewer < 0.3 * tried)
        if not unsettled.any():
            break

    walls = doubtful & (outward != 0)
    if walls.any():
        probes, count = scatter_probes(triangles, patches, wanted * walls, _ROUNDS)
        rooms, votes = singletons(patches.count, device), zeros(2 * patches.count, wp.int32, device)
        known = upload(outward * walls, wp.int32, device)
        launch(_look_inward, count, device, probes, scene, known, rooms, votes, grain=128)
        flatten(rooms)
        room, (wide, tried) = read_array(rooms), read_array(votes).reshape(-1, 2).T
        open_area = np.bincount(room, patches.area * wide / np.maximum(tried, 1))
        outward[walls & (open_area > _WIDE_SHARE * np.bincount(room, patches.area))[room]] = 0
    return outward
