"""A convex polytope around zero, in one thread's hands: clipped by one plane after another, then made triangles.

A plane n·x = 1 is kept as its n, and the polytope as its vertices, each with the numbers of three planes that meet
there. Two vertices that share two planes are the ends of an edge. Where more planes meet, vertices coincide.
"""

import warp as wp

ZERO = wp.constant(wp.float64(0.0))
ONE = wp.constant(wp.float64(1.0))
UNKNOWN = wp.constant(wp.float64(-1e30))
_FARTHEST = wp.constant(wp.float64(1000.0))
_ON_PLANE = wp.constant(wp.float64(1e-9))
_SAME_POINT = wp.constant(wp.float64(3e-7))
_SLIVER = wp.constant(wp.float64(1e-5))  # the least height of a triangle


@wp.struct
class Vertex:
    point: wp.vec3d
    planes: wp.vec3i
    gap: wp.float64  # what the best plane for it would gain
    normal: wp.vec3d  # of that plane
    growth: wp.float64  # how far it stands from the hull
    label: int  # its number among the vertices that differ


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


@wp.func
def weld(vertices: wp.array[Vertex], count: int, points: wp.array[wp.vec3d]) -> int:
    """Labels the vertices, and lists those that differ. Gives their number."""
    listed = int(0)
    for row in range(count):
        vertex = vertices[row]
        label = int(0)
        while label < listed and wp.length_sq(points[label] - vertex.point) > _SAME_POINT * _SAME_POINT:
            label += 1
        if label == listed:
            points[label] = vertex.point
            listed += 1
        vertex.label = label
        vertices[row] = vertex
    return listed


@wp.func
def triangulate(
    vertices: wp.array[Vertex], count: int, planes: wp.array[wp.vec3d], triangles: wp.array[wp.vec4i]
) -> int:
    """A fan in each polygon: three labels that face outward, and the plane's number. Gives 0 if one is a sliver."""
    made = int(0)
    for one in range(count):
        own = vertices[one].planes
        for other in range(one):
            if _is_edge(own, vertices[other].planes):
                for k in range(3):
                    if _has(vertices[other].planes, own[k]) == 1:
                        root = int(0)
                        while _has(vertices[root].planes, own[k]) == 0:
                            root += 1
                        a = vertices[root]
                        b = vertices[one]
                        c = vertices[other]
                        if a.label != b.label and b.label != c.label and c.label != a.label:
                            normal = wp.cross(b.point - a.point, c.point - a.point)
                            outline = wp.length(b.point - a.point) + wp.length(c.point - a.point)
                            if wp.length(normal) < _SLIVER * outline or made == triangles.shape[0]:
                                return 0
                            triangles[made] = wp.vec4i(a.label, b.label, c.label, own[k])
                            if wp.dot(normal, planes[own[k]]) < ZERO:
                                triangles[made] = wp.vec4i(a.label, c.label, b.label, own[k])
                            made += 1
    return made
