"""Corners of the input that a surface has missed. At the tip of a narrow wedge, no face strays enough to tell."""

import math

import warp as wp

from warpvdb._bvh.traversal import random_direction
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full
from warpvdb._surface.draft import Boxes, Draft, distance_along

wp.set_module_options(FORWARD_ONLY)

_MISSED, _FARTHEST = wp.constant(0.1), 2.0  # voxels from the surface
_VIEWS = wp.constant(48)
_LONGEST_VIEW, _IN_THE_AIR = wp.constant(8.0), wp.constant(0.3)  # voxels


@wp.func
def tip_of(guide: wp.uint64, claim: wp.int64) -> wp.vec3:
    return wp.mesh_get(guide).points[int(claim & wp.int64(0x7FFFFFFF))]


@wp.kernel
def _list_corners(first: int, guide: wp.uint64, origin: wp.vec3d, size: wp.float64, points: Reals) -> None:
    corner = first + wp.tid()
    point = origin + wp.vec3d(wp.mesh_get_point(guide, corner)) * size
    store_row(points, wp.mesh_get_index(guide, corner), point)


@wp.func
def _meets_air(guide: wp.uint64, surface: Boxes, point: wp.vec3, seed: int) -> bool:
    """Whether a ray gets through the surface and on. From a buried point, each one meets the input by then."""
    view = int(0)
    while view < _VIEWS:
        way = random_direction(seed, view)
        out = distance_along(surface, point, way, _LONGEST_VIEW)
        reach = wp.min(out + _IN_THE_AIR, 1.0e6)  # a point outside the surface may see no face of it
        if not wp.mesh_query_ray(guide, point + way * 0.02, way, reach).result:
            return True
        view += 1
    return False


@wp.kernel
def _claim(
    first: int,
    guide: wp.uint64,
    surface: Boxes,
    size: wp.float64,
    points: Reals,
    nearest: Reals,
    faces: wp.array[int],
    weights: Reals,
    corners: wp.array[int],
    rank: int,
    claims: wp.array[wp.int64],
) -> None:
    tip = first + wp.tid()
    if faces[tip] < 0:
        return
    distance = float(wp.length(load_row(points, tip) - load_row(nearest, tip)) / size)
    if distance < _MISSED:
        return
    claim = (wp.int64(distance * 1000.0) << wp.int64(32)) | wp.int64(tip)
    if _meets_air(guide, surface, tip_of(guide, claim), tip):
        corner = (int(wp.argmax(load_row(weights, tip))) + rank) % 3
        max_int64(claims, corners[3 * faces[tip] + corner], claim)


def claim_tips(draft: Draft, guide: wp.Mesh, rank: int) -> wp.array:
    """For each vertex, the farthest missed corner that it should reach, as `tip_of` takes it; or -1.

    A corner asks the nearest face, and `rank` says which of its vertices, counted from the nearest one.
    """
    device, (fit, surface), size = draft.device, draft.fitted_tree(), float(draft.frame.voxel_size[0])
    points = full((guide.points.size, 3), math.nan, wp.float64, device)  # those that no face uses find nothing
    launch(_list_corners, guide.indices.size, device, guide.id, wp.vec3d(*draft.frame.origin), size, reals(points))
    found = fit.closest(points, None, _FARTHEST * size)
    claims = full(draft.points.size, -1, wp.int64, device)
    inputs = guide.id, surface, size, reals(points), reals(found.point), found.face, reals(found.barycentric)
    launch(_claim, guide.points.size, device, *inputs, draft.fans.corners, rank, claims, grain=256)
    return claims
