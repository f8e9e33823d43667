"""A convex polytope around zero, in one thread's hands: clipped by one plane after another.

A plane n·x = 1 is kept as its n, and the polytope as its vertices, each with the numbers of three planes that meet
there. Two vertices that share two planes are the ends of an edge. Where more planes meet, vertices coincide.
"""

import warp as wp

ZERO = wp.constant(wp.float64(0.0))
ONE = wp.constant(wp.float64(1.0))
UNKNOWN = wp.constant(wp.float64(-1e30))
_FARTHEST = wp.constant(wp.float64(1000.0))
_ON_PLANE = wp.constant(wp.float64(1e-9))


@wp.struct
class Vertex:
    point: wp.vec3d
    planes: wp.vec3i
    gap: wp.float64  # what the best plane for it would gain
    normal: wp.vec3d  # of that plane
    growth: wp.float64  # how far it stands from the hull


@wp.func
def huge_cube(vertices: wp.array[Vertex]) -> int:
    """Gives the number of vertices. Its planes have negative numbers."""
    for corner in range(8):
        vertex = Vertex()
        for axis in range(3):
            side = (corner >> axis) & 1
            vertex.point[axis] = wp.float64(2 * side - 1) * _FARTHEST
            vertex.planes[axis] = -1 - 2 * axis - side
        vertex.gap = UNKNOWN
        vertices[corner] = vertex
    return 8


@wp.func
def _has(planes: wp.vec3i, plane: int) -> int:
    return int(planes[0] == plane or planes[1] == plane or planes[2] == plane)


@wp.func
def _is_edge(own: wp.vec3i, other: wp.vec3i) -> bool:
    return _has(other, own[0]) + _has(other, own[1]) + _has(other, own[2]) == 2


@wp.func
def clip(vertices: wp.array[Vertex], count: int, plane: wp.vec3d, number: int) -> int:
    """Puts a vertex on each edge that the plane crosses, and drops those beyond it. Gives 0 if there is no room."""
    total = int(count)
    for lost in range(count):
        over = wp.dot(vertices[lost].point, plane) - ONE
        if over > _ON_PLANE:
            own = vertices[lost].planes
            for kept in range(count):
                other = vertices[kept].planes
                if _is_edge(own, other):
                    under = wp.dot(vertices[kept].point, plane) - ONE
                    if under <= _ON_PLANE:
                        if total == vertices.shape[0]:
                            return 0
                        share = over / (over - wp.min(under, ZERO))
                        vertex = Vertex()
                        vertex.point = wp.lerp(vertices[lost].point, vertices[kept].point, share)
                        for k in range(3):
                            vertex.planes[k] = wp.where(_has(other, own[k]) == 1, own[k], number)
                        vertex.gap = UNKNOWN
                        vertices[total] = vertex
                        total += 1
    left = int(0)
    for row in range(total):
        if row >= count or wp.dot(vertices[row].point, plane) - ONE <= _ON_PLANE:
            moved = vertices[row]
            vertices[left] = moved
            left += 1
    return left
