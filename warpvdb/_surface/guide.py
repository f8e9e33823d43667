"""The triangles that surfaces were made from, in voxel units, and what lies within a few voxels of a point."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.frames import crossing_share, frame_triangles, step_to_triangle, triangle_distance_sq
from warpvdb._bvh.joining import JoinedView, join
from warpvdb._bvh.layout import fetch, with_w, xyz
from warpvdb._bvh.wide_tree import WideTree, blank_tree, fit_levels, new_search, next_item, set_box
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.lanes import WITH_LANES, high_corner, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, full
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make

wp.set_module_options(WITH_LANES)

REACH = wp.constant(1.25)  # voxels: no skin lies farther from the input


@wp.struct
class Guide:
    """One for each mesh of a batch. A surface that has none has no triangles here."""

    tree: WideTree
    frames: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    face_starts: wp.array[int]
    points: wp.array[wp.vec3]  # NaN where no face uses one
    vertex_starts: wp.array[int]


@record
class Found:
    triangle: int  # or -1
    distance: float


@wp.func
def rounding_at(point: wp.vec3) -> float:
    """A point that is nearer than this to the guide is on it."""
    return 1.0e-4 + 4.0e-7 * wp.max(wp.abs(point))


@wp.func
def normal_of(guide: Guide, triangle: int) -> wp.vec3:
    """Of unit length, and to either side."""
    return wp.cross(xyz(fetch(guide.frames, 3 * triangle)), xyz(fetch(guide.frames, 3 * triangle + 1)))


@wp.func
def corner_of(guide: Guide, triangle: int, k: int) -> wp.vec3:
    return xyz(fetch(guide.corners, 3 * triangle + k))


@wp.func
def step_to(guide: Guide, triangle: int, point: wp.vec3) -> wp.vec3:
    """From a point to the nearest one of a triangle."""
    return step_to_triangle(guide.frames, triangle, point)


@wp.func
def nearest(guide: Guide, mesh: int, point: wp.vec3, reach: float, enough: float, guess: int) -> Found:
    """The nearest triangle within `reach`, or the first that is near `enough`. A good guess, if not -1, saves time."""
    found = int(-1)
    best = float(reach * reach)
    triangle = int(guess)
    search = new_search(guide.face_starts[mesh], guide.face_starts[mesh + 1])
    around = wp.vec3(reach)
    while search.item >= 0:
        if triangle >= 0:
            square = triangle_distance_sq(guide.frames, triangle, point)
            if square < best:
                found = triangle
                best = square
                around = wp.vec3(wp.sqrt(square) + rounding_at(point))
                if square < enough * enough:
                    break
        search = next_item(guide.tree, search, point - around, point + around)
        triangle = search.item
    return Found(found, wp.sqrt(best))


@wp.func
def first_hit(guide: Guide, mesh: int, start: wp.vec3, way: wp.vec3, reach: float) -> Found:
    """The first triangle along a unit direction, within a short `reach`."""
    end = start + way * reach
    slack = rounding_at(start)
    low = low_corner(start, end, end) - wp.vec3(slack)
    high = high_corner(start, end, end) + wp.vec3(slack)
    found = int(-1)
    best = float(1.0)
    search = new_search(guide.face_starts[mesh], guide.face_starts[mesh + 1])
    while True:
        search = next_item(guide.tree, search, low, high)
        if search.item < 0:
            break
        share = crossing_share(guide.frames, search.item, start, way * reach, slack)
        if share < best:
            found = search.item
            best = share
    return Found(found, best * reach)


@wp.kernel
def _store_triangles(
    first: int, joined: JoinedView, corners: wp.array[wp.vec4], points: wp.array[wp.vec3], tree: WideTree
) -> None:
    """A thread stores one triangle."""
    face = first + wp.tid()
    own = wp.mat33()
    for k in range(3):
        own[k] = wp.vec3(joined.points[joined.faces[face][k]])
        corners[3 * face + k] = with_w(own[k], 0.0)
        points[joined.faces[face][k]] = own[k]
    set_box(tree, face, low_corner(own[0], own[1], own[2]), high_corner(own[0], own[1], own[2]))


def build_guide(meshes: Sequence[TriangleMesh]) -> Guide:
    joined, _ = join(meshes, np.zeros((len(meshes), 3)), np.ones((len(meshes), 3)))
    device = joined.device
    count = joined.faces.size
    tree = blank_tree(count, device)
    corners = empty(3 * count, wp.vec4, device)
    points = full(joined.points.size, wp.vec3(np.nan), wp.vec3, device)
    launch(_store_triangles, count, device, joined.view, corners, points, tree)
    fit_levels(tree)
    return make(
        Guide,
        tree=tree,
        frames=frame_triangles(corners),
        corners=corners,
        face_starts=joined.view.face_starts,
        points=points,
        vertex_starts=joined.view.vertex_starts,
    )
