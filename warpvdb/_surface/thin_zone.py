"""Where a surface is thin: on the skin of a sheet, or on a thin closed part. Fitting may leave the rest alone."""

import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, mesh_of_vertex, unit_of
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import zeros
from warpvdb._surface.fans import Fans, end_of, outward_at, turn
from warpvdb._surface.guide import REACH, Guide, corner_of, first_hit, nearest, normal_of, rounding_at, step_to
from warpvdb._surface.samples import Samples, depth_behind

wp.set_module_options(FORWARD_ONLY)

# These are in voxels.
_THICKEST_PART = wp.constant(3.0)  # a part of two, or one with a skin
_THICKEST_SKIN = wp.constant(1.5)
_LEAST_WALL = wp.constant(4.0e-3)  # two faces nearer than this are one sheet
_PAST_CHAMFER = wp.constant(1.2)  # a sample that is nearer behind a vertex may be in the air beside a crease

_RINGS = 3  # of neighbours, which take in a thin part's rim


@wp.func
def _way_in(guide: Guide, triangle: int, point: wp.vec3, inward: wp.vec3) -> tuple[wp.vec3, wp.vec3]:
    """A ray at right angles to a triangle, from just behind one of its points. It keeps clear of the edges."""
    normal = normal_of(guide, triangle)
    normal *= wp.sign(wp.dot(normal, inward))
    center = (corner_of(guide, triangle, 0) + corner_of(guide, triangle, 1) + corner_of(guide, triangle, 2)) / 3.0
    return wp.lerp(point, center, wp.min(1.0, 0.05 / wp.length(center - point))) + normal * _LEAST_WALL, normal


@wp.func
def is_sheet(
    guide: Guide, samples: Samples, mesh: int, voxel_size: float, triangle: int, point: wp.vec3, inward: wp.vec3
) -> bool:
    """Whether the air comes soon behind a point of a triangle, with no other triangle before it."""
    start, way = _way_in(guide, triangle, point, inward)
    depth = depth_behind(samples, mesh, voxel_size, start, way, 0.5, _THICKEST_SKIN)
    if depth > _THICKEST_SKIN:
        return False
    return first_hit(guide, mesh, start, way, depth + 0.1).triangle < 0


@wp.kernel
def _find_thin(
    first: int,
    joined: JoinedView,
    fans: Fans,
    guide: Guide,
    samples: Samples,
    has_thin_parts: wp.array[int],
    zone: wp.array[int],
) -> None:
    """A thread marks one vertex if the air comes soon behind it, and the input's other side before that."""
    vertex = first + wp.tid()
    mesh = mesh_of_vertex(joined, vertex)
    if has_thin_parts[mesh] == 0:
        return
    voxel_size = float(unit_of(joined, mesh)[0])
    point = wp.vec3(joined.points[vertex])
    inward = -wp.normalize(outward_at(fans, vertex))
    depth = depth_behind(samples, mesh, voxel_size, point, inward, _PAST_CHAMFER, _THICKEST_PART)
    if depth > _THICKEST_PART:
        return
    triangle = nearest(guide, mesh, point, REACH, rounding_at(point), -1).triangle
    if triangle >= 0:
        start, way = _way_in(guide, triangle, point + step_to(guide, triangle, point), inward)
        zone[vertex] = int(first_hit(guide, mesh, start, way, depth + 0.5).triangle >= 0)


@wp.kernel
def _spread(first: int, fans: Fans, ring: int, zone: wp.array[int]) -> None:
    """A thread of the outermost ring so far marks its neighbours as the next."""
    vertex = first + wp.tid()
    if at(zone, vertex) == ring:
        edge = int(fans.firsts[vertex])
        while edge >= 0:
            if zone[end_of(fans, edge)] == 0:
                zone[end_of(fans, edge)] = ring + 1
            edge = turn(fans, edge)


def find_thin_zone(joined: Joined, fans: Fans, guide: Guide, samples: Samples, has_thin_parts: wp.array) -> wp.array:
    """(V,) 0 for each vertex that is not on a thin closed part or beside one."""
    count = joined.points.size
    zone = zeros(count, wp.int32, joined.device)
    launch(_find_thin, count, joined.device, joined.view, fans, guide, samples, has_thin_parts, zone, grain=256)
    for ring in range(1, _RINGS + 1):
        launch(_spread, count, joined.device, fans, ring, zone, grain=1 << 14)
    return zone
