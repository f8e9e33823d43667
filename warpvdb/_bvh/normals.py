"""The side of an open surface that a point is on, by the pseudonormal at its closest point.

That is the angle-weighted normal of Bærentzen and Aanæs (2005).
"""

import warp as wp

from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._bvh.layout import Links, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._bvh.probes import Probes
from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._mesh.reals import unit_normal
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_TOUCH_SQ = wp.constant(1e-12)  # triangles this near the closest point meet there; the boxes' margin is wider


@wp.func
def _angle_at(corner: wp.vec3, one: wp.vec3, other: wp.vec3) -> float:
    return wp.atan2(wp.length(wp.cross(one - corner, other - corner)), wp.dot(one - corner, other - corner))


@wp.func
def _weighted_normal(corners: wp.array[wp.vec4], triangle: int, place: wp.vec3) -> wp.vec3:
    a, b, c = corners_of(corners, triangle)
    angle = float(wp.pi)
    if wp.length_sq(a - place) < _TOUCH_SQ:
        angle = _angle_at(a, b, c)
    elif wp.length_sq(b - place) < _TOUCH_SQ:
        angle = _angle_at(b, c, a)
    elif wp.length_sq(c - place) < _TOUCH_SQ:
        angle = _angle_at(c, a, b)
    return angle * wp.vec3(unit_normal(wp.vec3d(a), wp.vec3d(b), wp.vec3d(c)))


@wp.kernel
def _compare_with_normal(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    walls: wp.array[wp.vec4],
    frames: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    order: wp.array[int],
    found: wp.array[int],
    inside: wp.array[wp.bool],
    behind: wp.array[wp.bool],
) -> None:
    """The faces around the closest point come from the tree, so seams and T-junctions need no adjacency."""
    query = order[first + wp.tid()]
    behind[query] = False
    if found[query] < 0:
        return
    point = xyz(fetch(points, query))
    p, q, r = corners_of(corners, found[query])
    a, b, c = wp.vec3d(p), wp.vec3d(q), wp.vec3d(r)
    place, normal = wp.vec3(mix(a, b, c, closest_weights(a, b, c, wp.vec3d(point)))), wp.vec3()
    waiting, depth = Links(), int(1)
    while depth > 0:
        depth -= 1
        low, high = fetch(boxes, 2 * waiting[depth]), fetch(boxes, 2 * waiting[depth] + 1)
        if wp.min(wp.min(place - xyz(low), xyz(high) - place)) >= 0.0:
            link = wp.cast(low[3], wp.int32)
            if link > 0:
                waiting[depth] = link
                waiting[depth + 1] = link + 1
                depth += 2
            else:
                for triangle in range(leaf_begin(link), leaf_end(link)):
                    if triangle_distance_sq(frames, triangle, place) < _TOUCH_SQ:
                        normal += _weighted_normal(walls, triangle, place)
    behind[query] = wp.dot(point - place, normal) < 0.0
    has_fallback = inside.shape[0] > 0
    if has_fallback and wp.length_sq(normal) == 0.0:
        behind[query] = inside[query]


def behind_normal(
    boxes: wp.array,
    corners: wp.array,
    walls: wp.array,
    frames: wp.array,
    probes: Probes,
    found: wp.array,
    inside: wp.array | None,
) -> wp.array:
    """The normals are those of `walls`. `inside` answers where the closest face is no wall, as between two parts."""
    behind = empty(probes.size, wp.bool, boxes.device)
    inputs = boxes, corners, walls, frames, *probes[:2], found, inside
    launch(_compare_with_normal, probes.size, boxes.device, *inputs, behind, grain=256)
    return behind
