"""Fewer faces for a closed manifold mesh, by collapsing edges in rounds.

A collapse keeps the topology and the enclosed volume, and turns no face over. Its cost is the squared volume that
the faces around it sweep (Lindstrom and Turk 1998). Each round takes an independent set of cheap edges.
"""

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._mesh.adjacency import next_edge, twin_edges
from warpvdb._mesh.reals import Reals, is_float64, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import min_int32, min_int64
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

_CHEAP_SHARE = 0.4  # of the edges, that may go in one round
_NONE = wp.constant(2**31 - 1)
_NO_BID = wp.constant(wp.int64(2**63 - 1))


@wp.struct
class _Round:
    vertices: Reals
    center: wp.vec3d
    scale: wp.float64
    corners: wp.array[int]
    twins: wp.array[int]
    leaving: wp.array[int]  # a half-edge out of each vertex that is still in use
    quadrics: wp.array[wp.mat44d]  # for each vertex, the sum of its faces' planes squared
    planes: wp.array[wp.vec4d]  # and the plain sum
    costs: wp.array[float]  # for each half-edge; infinite on the second of two twins
    bids: wp.array[wp.int64]  # for each vertex, the best of its edges that may collapse
    merged: wp.array[int]  # for each vertex, one more than the vertex that it joined
    number: int


@wp.func
def _at(state: _Round, v: int) -> wp.vec3d:
    return (load_row(state.vertices, v) - state.center) * state.scale


@wp.func
def _around(state: _Round, edge: int) -> int:
    return next_edge(state.twins[edge])


@wp.func
def _head(state: _Round, edge: int) -> int:
    return state.corners[next_edge(edge)]


@wp.func
def _plane(state: _Round, edge: int) -> wp.vec4d:
    """Of a half-edge's face; its value at a point is six times the volume between them."""
    a = _at(state, state.corners[edge])
    normal = wp.cross(_at(state, _head(state, edge)) - a, _at(state, _head(state, next_edge(edge))) - a)
    return wp.vec4d(normal[0], normal[1], normal[2], -wp.dot(normal, a))


@wp.kernel
def _find_leaving(first: int, state: _Round, unsound: wp.array[int]) -> None:
    """A walk around a vertex comes back to its start only if every edge has a twin, so that is checked here."""
    edge = first + wp.tid()
    min_int32(state.leaving, state.corners[edge], edge)
    if state.twins[edge] < 0:
        unsound[0] = 1


@wp.kernel
def _sum_planes(first: int, state: _Round) -> None:
    start = first + wp.tid()
    v = state.corners[start]
    if state.leaving[v] != start:
        return
    quadric, total = wp.mat44d(), wp.vec4d()
    edge = int(start)
    while True:
        plane = _plane(state, edge)
        quadric += wp.outer(plane, plane)
        total += plane
        edge = _around(state, edge)
        if edge == start:
            break
    state.quadrics[v] = quadric
    state.planes[v] = total


@wp.func
def _collapse(state: _Round, edge: int) -> tuple[wp.vec3d, float]:
    """The cheapest point for both ends among those that keep the volume, and its cost."""
    a, b = state.corners[edge], _head(state, edge)
    middle, square = (_at(state, a) + _at(state, b)) * wp.float64(0.5), wp.length_sq(_at(state, a) - _at(state, b))
    here = wp.vec4d(middle[0], middle[1], middle[2], wp.float64(1.0))
    q = state.quadrics[a] + state.quadrics[b]
    gain = state.planes[a] + state.planes[b] - _plane(state, edge) - _plane(state, state.twins[edge])
    curvature = wp.mat33d(q[0, 0], q[0, 1], q[0, 2], q[1, 0], q[1, 1], q[1, 2], q[2, 0], q[2, 1], q[2, 2])
    size = wp.trace(curvature)
    # A slight pull toward the middle settles the directions in which a flat surface has no preference.
    inverse = wp.inverse(curvature / size + wp.identity(3, dtype=wp.float64) * wp.float64(1.0e-3))
    slope, rise = q * here, wp.vec3d(gain[0], gain[1], gain[2])
    step = -(inverse * wp.vec3d(slope[0], slope[1], slope[2])) / size
    step -= (inverse * rise) * ((wp.dot(gain, here) + wp.dot(rise, step)) / wp.dot(rise, inverse * rise))
    there = here + wp.vec4d(step[0], step[1], step[2], wp.float64(0.0))
    cost = wp.abs(wp.dot(there, q * there)) + wp.float64(1.0e-5) * size * (square + wp.length_sq(step))
    world = (middle + step) / state.scale + state.center
    if not is_float64(state.vertices):
        world = wp.vec3d(wp.vec3(world))
    return world, wp.float32(wp.sqrt(cost))


@wp.kernel
def _price_edges(first: int, state: _Round) -> None:
    edge = first + wp.tid()
    cost = float(wp.inf)
    if state.twins[edge] > edge:
        _point, cost = _collapse(state, edge)
    state.costs[edge] = cost


@wp.func
def _keeps_faces(state: _Round, start: int, point: wp.vec3d) -> bool:
    """Whether, with the tail of `start` at `point`, its other faces keep their side and some width."""
    tail = _at(state, state.corners[start])
    edge = _around(state, _around(state, start))
    while edge != start:
        b, c = _at(state, _head(state, edge)), _at(state, _head(state, next_edge(edge)))
        before, after = wp.cross(b - tail, c - tail), wp.cross(b - point, c - point)
        if not wp.dot(before, after) > wp.float64(0.3) * wp.length(before) * wp.length(after):
            return False
        if wp.length(after) < wp.float64(1.0e-5) * (wp.length_sq(b - point) + wp.length_sq(c - point)):
            return False
        edge = _around(state, edge)
    return True


@wp.func
def _keeps_topology(state: _Round, start: int) -> bool:
    """The ends may share no neighbour but the two across from the edge, and must not be half of a tetrahedron."""
    back = state.twins[start]
    pairs = int(0)
    edge = _around(state, start)
    while edge != start:
        other = _around(state, back)
        while other != back:
            pairs += wp.where(_head(state, edge) == _head(state, other), 1 << 20, 1)
            other = _around(state, other)
        edge = _around(state, edge)
    return (pairs >> 20) == 2 and (pairs & 0xFFFFF) > 2


@wp.func
def _bid(state: _Round, edge: int) -> wp.int64:
    luck = scramble((wp.uint64(state.number) << wp.uint64(32)) | wp.uint64(edge)) & wp.uint64(0x3FFFFFFF)
    return (wp.int64(luck) << wp.int64(32)) | wp.int64(edge)


@wp.kernel
def _place_bids(first: int, state: _Round, most: float) -> None:
    edge = first + wp.tid()
    if state.costs[edge] <= most:
        world, _cost = _collapse(state, edge)
        point = (world - state.center) * state.scale
        if _keeps_topology(state, edge) and _keeps_faces(state, edge, point):
            if _keeps_faces(state, state.twins[edge], point):
                min_int64(state.bids, state.corners[edge], _bid(state, edge))
                min_int64(state.bids, _head(state, edge), _bid(state, edge))


@wp.func
def _beats_neighbors(state: _Round, start: int, bid: wp.int64) -> bool:
    """Only a neighbour's edge that is the best at both its ends can collapse, so only such edges are rivals."""
    edge = _around(state, start)
    while edge != start:
        rival = state.bids[_head(state, edge)]
        if rival < bid:
            other = int(rival & wp.int64(0x7FFFFFFF))
            if state.bids[state.corners[other]] == state.bids[_head(state, other)]:
                return False
        edge = _around(state, edge)
    return True


@wp.kernel
def _collapse_winners(first: int, state: _Round) -> None:
    edge = first + wp.tid()
    a, b, bid = state.corners[edge], _head(state, edge), _bid(state, edge)
    if state.bids[a] == bid and state.bids[b] == bid:
        if _beats_neighbors(state, edge, bid) and _beats_neighbors(state, state.twins[edge], bid):
            world, _cost = _collapse(state, edge)
            store_row(state.vertices, a, world)
            state.merged[b] = a + 1


@wp.func
def _renamed(state: _Round, f: int) -> wp.vec3i:
    face = wp.vec3i()
    for k in range(3):
        v = state.corners[3 * f + k]
        face[k] = wp.where(state.merged[v] > 0, state.merged[v] - 1, v)
    return face


@wp.kernel
def _pack_faces(first: int, state: _Round, places: wp.array[int], corners: wp.array[int]) -> None:
    """Without `corners`, this counts."""
    f = first + wp.tid()
    face = _renamed(state, f)
    kept = face[0] != face[1] and face[1] != face[2] and face[2] != face[0]
    counting = corners.shape[0] == 0
    if counting:
        places[f] = int(kept)
    elif kept:
        for k in range(3):
            corners[3 * places[f] + k] = face[k]


@wp.kernel
def _mark_used(first: int, corners: wp.array[int], places: wp.array[int]) -> None:
    places[corners[first + wp.tid()]] = 1


@wp.kernel
def _pack_vertices(first: int, corners: wp.array[int], places: wp.array[int], vertices: Reals, packed: Reals) -> None:
    corner = first + wp.tid()
    store_row(packed, places[corners[corner]], load_row(vertices, corners[corner]))
    corners[corner] = places[corners[corner]]


def _run_round(state: _Round, vertices: wp.array, corners: wp.array, share: float) -> tuple[wp.array, wp.array]:
    device, count, edges = vertices.device, vertices.shape[0], corners.size
    state.vertices, state.corners, state.twins = reals(vertices), corners, twin_edges(corners)
    state.leaving, state.bids = full(count, _NONE, wp.int32, device), full(count, _NO_BID, wp.int64, device)
    state.quadrics, state.planes = empty(count, wp.mat44d, device), empty(count, wp.vec4d, device)
    state.costs, state.merged = empty(edges, wp.float32, device), zeros(count, wp.int32, device)
    state.number += 1
    unsound = zeros(1, wp.int32, device)
    launch(_find_leaving, edges, device, state, unsound)
    if read(unsound)[0]:
        raise InputError("max_faces needs a closed, manifold surface, and this one has open or shared edges")
    launch(_sum_planes, edges, device, state, grain=2048)
    launch(_price_edges, edges, device, state, grain=1024)
    some = state.costs[:: 3 * (edges // 12_000) + 1].numpy()
    most = np.quantile(np.append(some[np.isfinite(some)], 0), share) if share < 1 else 1e30
    launch(_place_bids, edges, device, state, float(most), grain=1024)
    launch(_collapse_winners, edges, device, state)

    places = empty(edges // 3 + 1, wp.int32, device)
    launch(_pack_faces, edges // 3, device, state, places, None)
    corners = empty(3 * to_offsets(places), wp.int32, device)
    launch(_pack_faces, edges // 3, device, state, places, corners)
    places = zeros(count + 1, wp.int32, device)
    launch(_mark_used, corners.size, device, corners, places, grain=1 << 16)
    packed = empty((to_offsets(places), 3), vertices.dtype, device)
    launch(_pack_vertices, corners.size, device, corners, places, state.vertices, reals(packed))
    return packed, corners


def simplify(mesh: TriangleMesh, max_faces: int) -> TriangleMesh:
    """A closed manifold mesh with at most `max_faces`, and with the same parts and handles."""
    if mesh.num_faces <= max_faces:
        return mesh
    state = _Round()
    state.center, state.scale = wp.vec3d(*mesh.bounds.mean(axis=0)), 1 / np.ptp(mesh.bounds, axis=0).max()
    vertices, corners, boost = wp.clone(mesh.vertices), mesh.faces.flatten(), 1.0
    while (before := corners.size // 3) > max_faces:
        # A face has 1.5 edges and a collapse takes two faces, so near the budget few edges are on offer.
        share = boost * min(_CHEAP_SHARE, (before - max_faces) / (2 * before))
        vertices, corners = _run_round(state, vertices, corners, share)
        taken = before - corners.size // 3
        if not taken and share >= 1:
            raise LimitError(
                f"max_faces={max_faces:,} is too few: this surface's parts and handles need about {before:,}; "
                "raise it, or lower the resolution so that small details merge"
            )
        boost = 2 * boost if taken < 0.02 * share * before else max(boost / 2, 1.0)
    return TriangleMesh(vertices, corners.reshape((-1, 3)))
