"""The faces around each vertex of a manifold surface. Half-edge 3f + k leaves corner k of face f."""

import warp as wp

from warpvdb._bvh.joining import point_at
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, reinterpreted
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)


@wp.struct
class Fans:
    """The half-edges that leave a vertex are `firsts[v]`, and `turn` from there."""

    points: wp.array[wp.vec3d]
    corners: wp.array[int]
    twins: wp.array[int]  # -1 at a boundary
    firsts: wp.array[int]  # -1 for a vertex with no face


@wp.func
def previous_edge(edge: int) -> int:
    return wp.where(edge % 3 == 0, edge + 2, edge - 1)


@wp.func
def turn(fans: Fans, edge: int) -> int:
    """The next half-edge around the same vertex. Negative after the last, and at a boundary."""
    after = at(fans.twins, previous_edge(edge))
    return wp.where(after == at(fans.firsts, at(fans.corners, edge)), -1, after)


@wp.func
def end_of(fans: Fans, edge: int) -> int:
    """The vertex that a half-edge leads to."""
    return at(fans.corners, next_edge(edge))


@wp.func
def spoke(fans: Fans, edge: int) -> wp.vec3:
    """From a half-edge's start to its end."""
    return wp.vec3(point_at(fans.points, end_of(fans, edge)) - point_at(fans.points, at(fans.corners, edge)))


@wp.func
def spokes(fans: Fans, edge: int) -> tuple[wp.vec3, wp.vec3]:
    """From the vertex that a half-edge leaves to the other two corners of its face."""
    return spoke(fans, edge), -spoke(fans, previous_edge(edge))


@wp.func
def is_sliver(one: wp.vec3, other: wp.vec3, height: float) -> bool:
    longest = wp.max(wp.max(wp.length_sq(one), wp.length_sq(other)), wp.length_sq(one - other))
    return not wp.length_sq(wp.cross(one, other)) > height * height * longest


@wp.func
def outward_at(fans: Fans, vertex: int) -> wp.vec3:
    """The sum of the faces' normals, each as long as twice its area."""
    total = wp.vec3()
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        total += wp.cross(one, other)
        edge = turn(fans, edge)
    return total


@wp.func
def to_ring_center(fans: Fans, vertex: int) -> wp.vec3:
    """To the mean of a vertex's neighbours. Zero on a boundary."""
    total = wp.vec3()
    count = float(0.0)
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        if fans.twins[previous_edge(edge)] < 0:
            return wp.vec3()
        total += spoke(fans, edge)
        count += 1.0
        edge = turn(fans, edge)
    return total / count


@wp.kernel
def _chain_edges(first: int, corners: wp.array[int], heads: wp.array[int], links: wp.array[int]) -> None:
    """A thread puts one half-edge on the list of the vertex that it leaves."""
    edge = first + wp.tid()
    links[edge] = exchange_int32(heads, at(corners, edge), edge)


@wp.kernel
def _pair_edges(first: int, heads: wp.array[int], links: wp.array[int], fans: Fans) -> None:
    """A thread finds the twins of one vertex's half-edges, and which is first."""
    vertex = first + wp.tid()
    lowest = at(heads, vertex)
    edge = at(heads, vertex)
    while edge >= 0:
        lowest = wp.min(lowest, edge)
        end = end_of(fans, edge)
        other = at(heads, vertex)
        while other >= 0 and at(fans.corners, previous_edge(wp.max(other, 0))) != end:
            other = at(links, other)
        fans.twins[edge] = wp.where(other < 0, -1, previous_edge(other))
        edge = at(links, edge)
    fans.firsts[vertex] = lowest


def find_fans(points: wp.array, faces: wp.array) -> Fans:
    """The faces must all face one way. The result shares both arrays."""
    device = points.device
    count = points.size
    corners = reinterpreted(faces, wp.int32)
    twins = empty(corners.size, wp.int32, device)
    fans = make(Fans, points=points, corners=corners, twins=twins, firsts=empty(count, wp.int32, device))
    heads = full(count, -1, wp.int32, device)
    links = empty(corners.size, wp.int32, device)
    launch(_chain_edges, corners.size, device, corners, heads, links, grain=1 << 15)
    launch(_pair_edges, count, device, heads, links, fans, grain=2048)
    return fans
