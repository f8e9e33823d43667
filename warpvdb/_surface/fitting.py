"""Drawing a surface onto the triangles that it was made from.

A skin lies outside the input, so the nearest point from it is on its own side, and is never buried. Every vertex goes
there first. `polishing` then mends the faces that still cut across a crease.
"""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._surface.balancing import balance
from warpvdb._surface.draft import Boxes, Draft, distance_along
from warpvdb._surface.polishing import REACH, guide_triangle, polish
from warpvdb._surface.thin_zone import thick_vertices

wp.set_module_options(FORWARD_ONLY)

# These are in voxels.
_SHEET_RADIUS = wp.constant(0.04)
_ON_GUIDE = wp.constant(1.0e-4)
_THICKEST_SKIN = wp.constant(1.5)
_LEAST_WALL = wp.constant(4.0e-3)  # two faces nearer than this are one sheet

_STEPS_BACK = 5


@wp.func
def _is_sheet(guide: wp.uint64, skin: Boxes, face: int, point: wp.vec3, inward: wp.vec3) -> bool:
    """Whether the surface's other side comes soon behind a point of a face, with no other face before it."""
    a, b, c = guide_triangle(guide, face)
    normal, to_center = wp.normalize(wp.cross(b - a, c - a)), (a + b + c) / 3.0 - point
    normal *= wp.sign(wp.dot(normal, inward))
    start = point + to_center * wp.min(1.0, 0.05 / wp.length(to_center))  # off the face's edge, where a ray would graze
    depth = distance_along(skin, start, normal, _THICKEST_SKIN)
    if depth > _THICKEST_SKIN:
        return False
    return not wp.mesh_query_ray(guide, start + normal * _LEAST_WALL, normal, depth + 0.1).result


@wp.kernel
def _draw(
    first: int,
    guide: wp.uint64,
    skin: Boxes,
    points: wp.array[wp.vec3d],
    safe: wp.array[wp.vec3d],
    moved: wp.array[int],
    fixed: wp.array[int],
) -> None:
    """Moves one vertex to its nearest point, unless it is fixed. One that comes to lie on a sheet is fixed there."""
    vertex = first + wp.tid()
    safe[vertex] = points[vertex]
    if fixed[vertex] != 0:
        return
    point = wp.vec3(points[vertex])
    found = wp.mesh_query_point_no_sign(guide, point, REACH)
    if not found.result:
        return
    nearest = wp.mesh_eval_position(guide, found.face, found.u, found.v)
    distance = wp.length(nearest - point)
    if distance < _ON_GUIDE + 4.0e-7 * wp.max(wp.abs(point)):
        return
    if distance > _SHEET_RADIUS:
        if _is_sheet(guide, skin, found.face, nearest, nearest - point):
            nearest += (point - nearest) * (_SHEET_RADIUS / distance)
            fixed[vertex] = 1
    points[vertex] = wp.vec3d(nearest)
    moved[vertex] = 1


def fit(draft: Draft, guide: wp.Mesh, *, keep_volume: bool, only_thin: bool) -> None:
    """`guide` is in the draft's voxel units, and voxels are cubes. To `keep_volume`, vertices may end off the guide."""
    count, device = draft.points.size, draft.device
    safe = empty(count, wp.vec3d, device)
    moved = zeros(count, wp.int32, device)
    skin = draft.fitted_tree()[1]
    fixed = thick_vertices(draft, skin) if only_thin else zeros(count, wp.int32, device)
    launch(_draw, count, device, guide.id, skin, draft.points, safe, moved, fixed, grain=128)
    draft.retreat(safe, moved, _STEPS_BACK)
    polish(draft, guide, fixed)
    if keep_volume:
        balance(draft, guide, fixed)
