"""Where one vertex should go, so that the faces around it lie on the input.

It lists the input's triangles that are nearest to its faces, and tries their nearest points and their corners.
The nearest point of a triangle across a crease lies on that crease, so creases need no search of their own.
"""

from typing import TypeAlias

import warp as wp

from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.bits import has_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import lesser
from warpvdb._runtime.records import record
from warpvdb._runtime.subgroups import least_in_subgroup, sync_subgroup
from warpvdb._surface.draft import LEAST_HEIGHT
from warpvdb._surface.fans import Fans, end_of, is_sliver, outward_at, previous_edge, spoke, spokes, turn
from warpvdb._surface.guide import REACH, Guide, corner_of, first_hit, nearest, step_to

# These are in voxels.
CLOSE_ENOUGH = wp.constant(0.03)
ON_GUIDE = wp.constant(0.003)
_LONGEST_MOVE = wp.constant(1.5)

FEWEST_LANES = wp.constant(4)  # on a GPU; the shared memory of so many holds one vertex's samples
_TIP_WEIGHT = wp.constant(3.0)  # against the samples of the faces
_MOST_NEAR = wp.constant(8)
_MOST_SPOKES = wp.constant(16)
_NO_OPTION = wp.constant(wp.int64(2**62))
# The least cosine between two faces' normals. A tip may be the end of a narrow wedge.
_FOLDED = wp.constant(-0.9)
_FOLDED_AT_TIP = wp.constant(-0.9998)

_Spokes: TypeAlias = wp.types.matrix((_MOST_SPOKES + 1, 3), wp.float32)  # type: ignore[valid-type]
_Numbers: TypeAlias = wp.types.vector(_MOST_NEAR, wp.int32)  # type: ignore[valid-type]


@record
class Request:
    """One vertex's turn. The lanes of a subgroup share its samples, and then its options."""

    mesh: int
    vertex: int
    to_tip: wp.vec3  # the way to a corner of the input that it should reach, or NaN
    left_out: wp.uint64  # a bit for each option that it does not try
    lane: int
    lanes: int


@record
class _Near:
    """The triangles nearest to the samples. There are none if a sample lies on a plug."""

    triangles: _Numbers
    count: int
    error: float  # the samples' summed squared distances
    worst: float


@wp.func
def _keeps_shape(fans: Fans, vertex: int, step: wp.vec3, folded: float) -> bool:
    """Whether the faces around a vertex would keep some area, and none would fold onto its neighbour."""
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        if is_sliver(one - step, other - step, 4.0 * LEAST_HEIGHT):
            return False
        normal = wp.normalize(wp.cross(one - step, other - step))
        _same, third = spokes(fans, fans.twins[previous_edge(edge)])
        if wp.dot(normal, wp.normalize(wp.cross(other - step, third - step))) < folded:
            return False
        if fans.twins[next_edge(edge)] >= 0:
            beyond, far = spokes(fans, fans.twins[next_edge(edge)])
            if wp.dot(normal, wp.normalize(wp.cross(beyond, far))) < folded:
                return False
        edge = turn(fans, edge)
    return True


@wp.func
def _sample(ring: _Spokes, number: int, step: wp.vec3) -> wp.vec3:
    """The middles of a vertex's edges and faces, by turns, once it has taken a step."""
    middle = step + ring[number >> 1]
    return wp.where((number & 1) == 0, middle * 0.5, (middle + ring[(number >> 1) + 1]) / 3.0)


@wp.func
def _find_nearest(
    guide: Guide,
    triangles: wp.array[int],
    request: Request,
    here: wp.vec3,
    ring: _Spokes,
    size: int,
    shared: wp.array[int],
) -> None:
    """Sample n leaves its triangle and its distance at 2n + 4 and 2n + 5, where an edge's finds its far end's triangle.

    Sample -1 is the vertex itself.
    """
    number = request.lane - 1
    while number < 2 * size:
        point = wp.where(number < 0, here, here + _sample(ring, wp.max(number, 0), wp.vec3()))
        guess = at(triangles, request.vertex)
        if number >= 0 and (number & 1) == 0:
            other = shared[2 * number + 4]
            if guess < 0:
                guess = other
            elif other >= 0:
                to_other = triangle_distance_sq(guide.frames, other, point)
                guess = wp.where(to_other < triangle_distance_sq(guide.frames, guess, point), other, guess)
        found = nearest(guide, request.mesh, point, REACH, ON_GUIDE, guess)
        shared[2 * number + 4] = found.triangle
        shared[2 * number + 5] = wp.cast(found.distance, wp.int32)
        number += request.lanes


@wp.func
def _list_near(shared: wp.array[int], size: int) -> _Near:
    listed = _Numbers()
    count = int(0)
    error = float(0.0)
    worst = float(0.0)
    for place in range(1, 2 * size + 2):
        triangle = shared[2 * place]
        if triangle < 0:
            return _Near(listed, 0, 0.0, 0.0)
        distance = wp.cast(shared[2 * place + 1], wp.float32)
        error += distance * distance * wp.where(place == 1, 4.0, 1.0)
        worst = wp.max(worst, distance)
        is_listed = int(0)
        for k in range(count):
            is_listed |= int(listed[k] == triangle)
        if is_listed == 0 and count < _MOST_NEAR:
            listed[count] = triangle
            count += 1
    return _Near(listed, count, error, worst)


@wp.func
def _error(guide: Guide, near: _Near, here: wp.vec3, ring: _Spokes, size: int, step: wp.vec3, most: float) -> float:
    """The samples' summed squared distances after a step. It stops once past `most`."""
    total = 1.0e-5 * wp.length_sq(step)  # so that the shorter of two equal steps wins
    number = int(0)
    while number < 2 * size and total <= most:
        point = here + _sample(ring, number, step)
        least = float(REACH * REACH)
        for k in range(near.count):
            least = lesser(least, triangle_distance_sq(guide.frames, near.triangles[k], point))
        total += least
        number += 1
    return total


@wp.func
def _step_of(guide: Guide, near: _Near, here: wp.vec3, center: wp.vec3, option: int) -> wp.vec3:
    """A near triangle has six options: its corners, and its points nearest to three on the way to the ring's centre."""
    kind = option % 6
    if kind < 3:
        return corner_of(guide, near.triangles[option // 6], kind) - here
    start = center * (0.5 * float(kind - 3))
    return start + step_to(guide, near.triangles[option // 6], here + start)


@wp.func
def _best_option(
    fans: Fans, guide: Guide, request: Request, near: _Near, here: wp.vec3, center: wp.vec3, ring: _Spokes, size: int
) -> wp.int64:
    """Of one lane's options: the bits of its error, and then its number. The tip is -1, and so goes before all."""
    best = wp.int64(_NO_OPTION)
    least = float(0.9 * near.error)
    option = request.lane - 1
    while option < wp.where(near.worst < CLOSE_ENOUGH, 0, 6 * near.count) and best >= wp.int64(0):
        is_tip = option < 0
        step = wp.where(is_tip, request.to_tip, _step_of(guide, near, here, center, wp.max(option, 0)))
        most = wp.where(is_tip, near.error + _TIP_WEIGHT * wp.length_sq(step), least)
        is_left_out = not is_tip and has_bit(request.left_out, option & 63)
        if wp.length(step) < wp.where(is_tip, wp.inf, _LONGEST_MOVE) and not is_left_out:
            error = _error(guide, near, here, ring, size, step, most)
            if error < most:
                if _keeps_shape(fans, request.vertex, step, wp.where(is_tip, _FOLDED_AT_TIP, _FOLDED)):
                    least = error
                    best = wp.int64(wp.cast(error, wp.int32)) << wp.int64(32) | wp.int64(option)
        option += request.lanes
    return best


@wp.func
def goal_of(fans: Fans, guide: Guide, triangles: wp.array[int], request: Request, shared: wp.array[int]) -> wp.vec3:
    """NaN if the vertex stays. All the lanes of the subgroup must call it."""
    nowhere = wp.vec3(wp.nan)
    if wp.length(request.to_tip) < CLOSE_ENOUGH:
        return nowhere
    here = wp.vec3(fans.points[request.vertex])
    ring = _Spokes()
    size = int(0)
    center = wp.vec3()
    edge = int(fans.firsts[request.vertex])
    while edge >= 0:
        if size == _MOST_SPOKES:
            return nowhere
        ring[size] = spoke(fans, edge)
        shared[4 * size + 4] = at(triangles, end_of(fans, edge))
        center += ring[size]
        size += 1
        edge = turn(fans, edge)
    ring[size] = ring[0]
    center /= float(size)

    sync_subgroup(request.lanes)
    _find_nearest(guide, triangles, request, here, ring, size, shared)
    sync_subgroup(request.lanes)
    near = _list_near(shared, size)
    if near.count == 0:
        return nowhere
    best = least_in_subgroup(_best_option(fans, guide, request, near, here, center, ring, size), request.lanes)
    if best == _NO_OPTION:
        return nowhere
    if best < wp.int64(0):
        return here + request.to_tip

    option = int(best & wp.int64(255))
    goal = here + _step_of(guide, near, here, center, option)
    outward = wp.normalize(outward_at(fans, request.vertex))
    if first_hit(guide, request.mesh, goal + outward * 0.01, outward, 0.5).triangle >= 0:
        return nowhere  # a point with another face just over it may be buried
    triangles[request.vertex] = near.triangles[option // 6]
    return goal
