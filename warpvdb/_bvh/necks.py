"""The thinnest places of walls that no ray along a face's normal meets: between concave edges, and under pits.

Two bores that pass each other are nearest in the middle of an edge of each. Inside a concave edge, the normals of its
two faces leave a wedge of directions between them. So each such edge seeks the nearest face in that wedge, and the tip
of each pit the nearest in its cone.
"""

from typing import TypeAlias

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.layout import MOST_DEPTH, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._bvh.traversal import CLEARANCE
from warpvdb._mesh.adjacency import next_edge, twin_edges
from warpvdb._mesh.closest_point import closest_weights, mix, shortest_between
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.atomics import min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, reinterpreted
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_FACING = wp.constant(0.5)  # the cosine of 60 degrees
_SLACK = wp.constant(1.0e-3)  # of a direction that lies just on the side of a wedge
_LEAST_BEND = wp.constant(1.0e-4)  # a flatter edge leaves no wedge
_Nodes = wp.types.vector(MOST_DEPTH + 1, wp.int32)
_Sides: TypeAlias = wp.types.matrix((4, 3), wp.float32)  # type: ignore[valid-type]


@wp.struct
class _Walls:
    vertices: Reals
    center: wp.vec3d
    scale: wp.float64
    corners: wp.array[int]  # welded
    twins: wp.array[int]
    outward: float  # -1 for a mesh that is inside out
    boxes: wp.array[wp.vec4]
    triangles: wp.array[wp.vec4]


@wp.func
def _corner(walls: _Walls, edge: int) -> wp.vec3:
    return wp.vec3((load_row(walls.vertices, walls.corners[edge]) - walls.center) * walls.scale)


@wp.func
def _normal(walls: _Walls, edge: int) -> wp.vec3:
    a = _corner(walls, edge)
    b = _corner(walls, next_edge(edge))
    return wp.normalize(wp.cross(b - a, _corner(walls, next_edge(next_edge(edge))) - a)) * walls.outward


@wp.func
def _way_to(start: wp.vec3, end: wp.vec3, a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    """The shortest step from a segment to a triangle that it does not cross."""
    best = mix(a, b, c, closest_weights(a, b, c, start)) - start
    rows = wp.matrix_from_rows(a, b, c)
    k = int(0)
    while k < 4 and not start == end:
        step = mix(a, b, c, closest_weights(a, b, c, end)) - end
        if k < 3:
            step = shortest_between(end - start, rows[k] - start, rows[(k + 1) % 3] - rows[k])
        best = wp.where(wp.length_sq(step) < wp.length_sq(best), step, best)
        k += 1
    return best


@wp.func
def _recedes_from_fan(walls: _Walls, leaving: int, direction: wp.vec3) -> bool:
    """Whether no edge at a vertex leads the way of a unit direction."""
    edge = int(leaving)
    while True:
        if wp.dot(wp.normalize(_corner(walls, next_edge(edge)) - _corner(walls, edge)), direction) > _SLACK:
            return False
        edge = walls.twins[next_edge(next_edge(edge))]
        if edge < 0 or walls.corners[edge] != walls.corners[leaving]:
            return False
        if edge == leaving:
            return True
    return False


@wp.func
def _nearest_wall(
    walls: _Walls, start: wp.vec3, end: wp.vec3, sides: _Sides, inward: wp.vec3, pit: int, reach: float
) -> float:
    """Among the directions that lie behind all four `sides`. For a `pit`, a half-edge that leaves it, else -1."""
    best = float(reach)
    limits = wp.max(sides @ start, sides @ end)
    waiting = _Nodes()
    depth = int(1)
    while depth > 0:
        depth -= 1
        link = fetch(walls.boxes, 2 * waiting[depth])
        low = xyz(link)
        high = xyz(fetch(walls.boxes, 2 * waiting[depth] + 1))
        apart = wp.length(wp.max(wp.max(low - wp.max(start, end), wp.min(start, end) - high), wp.vec3()))
        beyond = float(-1.0)
        for k in range(4):
            nearest = wp.dot(sides[k], (low + high) * 0.5) - wp.dot(wp.abs(sides[k]), (high - low) * 0.5)
            beyond = wp.max(beyond, nearest - limits[k])
        if apart >= best or beyond > _SLACK * wp.min(best, 4.0):
            continue
        child = wp.cast(link[3], wp.int32)
        if child > 0:
            waiting[depth] = child
            waiting[depth + 1] = child + 1
            depth += 2
            continue
        for triangle in range(leaf_begin(child), leaf_end(child)):
            a, b, c = corners_of(walls.triangles, triangle)
            step = _way_to(start, end, a, b, c)
            distance = wp.length(step)
            direction = wp.normalize(step)
            is_wall = wp.dot(wp.normalize(wp.cross(b - a, c - a)), direction) * walls.outward > _FACING
            is_within = wp.max(sides @ direction) <= _SLACK and wp.dot(direction, inward) > 0.0
            if distance > CLEARANCE and distance < best and is_wall and is_within:
                if pit < 0 or _recedes_from_fan(walls, pit, direction):
                    best = distance
    return best


@wp.kernel
def _weld(first: int, faces: wp.array2d[int], firsts: wp.array[int], corners: wp.array[int]) -> None:
    """Renames one corner."""
    corner = first + wp.tid()
    corners[corner] = firsts[faces[corner // 3, corner % 3]]


@wp.func
def _lower(thickness: wp.array[int], vertex: int, distance: float) -> None:
    """Floats that are not negative have the order of their bits."""
    min_int32(thickness, vertex, wp.cast(distance, wp.int32))


@wp.kernel
def _search_wedges(first: int, walls: _Walls, before: wp.array[float], thickness: wp.array[int]) -> None:
    """If one half-edge is concave, it lowers the thickness at its ends to the nearest wall in its wedge."""
    edge = first + wp.tid()
    twin = walls.twins[edge]
    if twin < edge or walls.corners[twin] == walls.corners[edge]:
        return
    start = _corner(walls, edge)
    end = _corner(walls, twin)
    along = wp.normalize(end - start)
    across = wp.cross(_normal(walls, edge), along) * walls.outward  # from the edge into each of its faces
    other = wp.cross(along, _normal(walls, twin)) * walls.outward
    if wp.dot(_normal(walls, edge), other) < _LEAST_BEND:
        return
    reach = wp.max(before[walls.corners[edge]], before[walls.corners[twin]]) * float(walls.scale)
    sides = _Sides()
    sides[0] = across
    sides[1] = other
    sides[2] = along
    sides[3] = -along
    distance = _nearest_wall(walls, start, end, sides, -_normal(walls, edge) - _normal(walls, twin), -1, reach)
    if distance < reach:
        _lower(thickness, walls.corners[edge], distance / float(walls.scale))
        _lower(thickness, walls.corners[twin], distance / float(walls.scale))


@wp.kernel
def _search_cones(first: int, walls: _Walls, before: wp.array[float], thickness: wp.array[int]) -> None:
    """The first half-edge at a vertex does the same for its cone, if the vertex is the tip of a pit."""
    leaving = first + wp.tid()
    vertex = walls.corners[leaving]
    inward = wp.vec3()
    sides = _Sides()
    edge = int(leaving)
    count = int(0)
    while edge != leaving or count == 0:
        if edge < leaving or walls.corners[edge] != vertex:
            return
        inward -= _normal(walls, edge)
        sides[count & 3] = wp.normalize(_corner(walls, next_edge(edge)) - _corner(walls, edge))
        count += 1
        edge = walls.twins[next_edge(next_edge(edge))]
    inward = wp.normalize(inward)
    if wp.min(sides @ inward) > -_SLACK or not _recedes_from_fan(walls, leaving, inward):
        return
    tip = _corner(walls, leaving)
    reach = before[vertex] * float(walls.scale)
    distance = _nearest_wall(walls, tip, tip, sides, inward, leaving, reach)
    if distance < reach:
        _lower(thickness, vertex, distance / float(walls.scale))


def lower_to_necks(fit: Fit, firsts: wp.array, inside_out: bool, thickness: wp.array) -> None:
    """`thickness` is (V,) float32, and counts only at the vertices that are `firsts` at their positions."""
    mesh = fit.mesh
    device = mesh.device
    corners = empty(3 * mesh.num_faces, wp.int32, device)
    launch(_weld, corners.size, device, mesh.faces, firsts, corners, grain=1 << 16)
    walls = make(
        _Walls,
        vertices=reals(mesh.vertices),
        center=fit.space.center,
        scale=fit.space.scale,
        corners=corners,
        twins=twin_edges(corners),
        outward=-1.0 if inside_out else 1.0,
        boxes=fit.boxes,
        triangles=fit.corners,
    )
    before = head(thickness, thickness.size)
    launch(_search_wedges, corners.size, device, walls, before, reinterpreted(thickness, wp.int32), grain=128)
    launch(_search_cones, corners.size, device, walls, before, reinterpreted(thickness, wp.int32), grain=512)
