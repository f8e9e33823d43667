"""Corners of the input that a surface has missed. At the tip of a narrow wedge, no face strays enough to tell."""

import warp as wp

from warpvdb._bvh.joining import JoinedView, point_at, triple_at
from warpvdb._bvh.traversal import random_direction
from warpvdb._bvh.wide_tree import WideTree, new_search, next_item
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full
from warpvdb._runtime.search import run_of
from warpvdb._surface.draft import Draft
from warpvdb._surface.guide import Guide, first_hit, rounding_at

wp.set_module_options(FORWARD_ONLY)

# These are in voxels from the surface.
_MISSED = wp.constant(0.1)
_FARTHEST = wp.constant(2.0)
_IN_THE_AIR = wp.constant(0.3)

_VIEWS = wp.constant(5)


@wp.func
def tip_of(guide: Guide, claim: wp.int64) -> wp.vec3:
    return guide.points[int(claim & wp.int64(0x7FFFFFFF))]


@wp.func
def _corners_from(joined: JoinedView, face: int, point: wp.vec3) -> wp.mat33:
    names = triple_at(joined.faces, face)
    corners = wp.mat33()
    for k in range(3):
        corners[k] = wp.vec3(point_at(joined.points, names[k]) - wp.vec3d(point))
    return corners


@wp.func
def _nearest_face(joined: JoinedView, tree: WideTree, mesh: int, point: wp.vec3, reach: float) -> tuple[int, float]:
    """It is -1 if none is within reach. The search ends at one that is too near for the point to be missed."""
    found = int(-1)
    least = float(reach)
    search = new_search(joined.face_starts[mesh], joined.face_starts[mesh + 1])
    while found < 0 or least >= _MISSED:
        around = wp.vec3(least + rounding_at(point))
        search = next_item(tree, search, point - around, point + around)
        if search.item < 0:
            break
        own = _corners_from(joined, search.item, point)
        distance = wp.length(mix(own[0], own[1], own[2], closest_weights(own[0], own[1], own[2], wp.vec3())))
        if distance < least:
            found = search.item
            least = distance
    return found, least


@wp.func
def _meets_air(guide: Guide, mesh: int, point: wp.vec3, outward: wp.vec3, depth: float) -> bool:
    """Whether a ray gets through the surface and on. From a buried point, each one meets the input by then."""
    view = int(0)
    while view < _VIEWS:
        way = wp.normalize(outward + random_direction(0, view) * wp.where(view == 0, 0.0, 0.9))
        if first_hit(guide, mesh, point + way * 0.02, way, (depth + _IN_THE_AIR) / wp.dot(way, outward)).triangle < 0:
            return True
        view += 1
    return False


@wp.kernel
def _claim(
    first: int,
    joined: JoinedView,
    tree: WideTree,
    guide: Guide,
    fixed: wp.array[int],
    rank: int,
    claims: wp.array[wp.int64],
) -> None:
    """A thread takes one corner of the input."""
    tip = first + wp.tid()
    point = guide.points[tip]
    if point[0] != point[0]:
        return
    mesh = run_of(guide.vertex_starts, tip)
    face = int(-1)
    distance = float(0.0)
    reach = float(_FARTHEST / 16.0)  # most corners are near, which a small search shows soonest
    while face < 0 and reach <= _FARTHEST:
        face, distance = _nearest_face(joined, tree, mesh, point, reach)
        reach *= 4.0
    if face < 0 or distance < _MISSED:
        return
    own = _corners_from(joined, face, point)
    vertex = joined.faces[face][(int(wp.argmax(closest_weights(own[0], own[1], own[2], wp.vec3()))) + rank) % 3]
    if fixed[vertex] != 0:
        return
    outward = wp.normalize(wp.cross(own[1] - own[0], own[2] - own[0]))
    if _meets_air(guide, mesh, point, outward, wp.where(wp.dot(outward, own[0]) > 0.0, distance, 0.0)):
        max_int64(claims, vertex, (wp.int64(distance * 1000.0) << wp.int64(32)) | wp.int64(tip))


def claim_tips(draft: Draft, guide: Guide, fixed: wp.array, rank: int) -> wp.array:
    """For each vertex, the farthest missed corner that it should reach, as `tip_of` takes it; or -1.

    A corner asks the nearest face, and `rank` says which of its vertices, counted from the nearest one.
    """
    claims = full(draft.size, -1, wp.int64, draft.device)
    launch(
        _claim, guide.points.size, draft.device, draft.joined.view, draft.tree, guide, fixed, rank, claims, grain=256
    )
    return claims
