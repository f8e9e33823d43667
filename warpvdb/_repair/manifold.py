"""From any closed surface to a manifold one: each half-edge gets one twin, and each fan of faces a point of its own."""

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import first_equal_row, next_edge
from warpvdb._repair.batches import of_meshes
from warpvdb._repair.splitting import halve_edges
from warpvdb._repair.surface import (
    ONE,
    ZERO,
    Surface,
    apex_of,
    changed,
    head_of,
    is_sliver,
    normal_of,
    previous_edge,
    tail_of,
    with_room_for_points,
)
from warpvdb._runtime.atomics import add_int32, claim_int32, exchange_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import flatten, singletons, unite

wp.set_module_options(FORWARD_ONLY)

NO_TWIN = wp.constant(-1)
_LEAN = wp.constant(wp.float64(1.0e-4))  # radians; faces that lie on each other are sorted as if each leant this far
_LONGEST_MITRE = wp.constant(wp.float64(2.0))


@wp.struct
class Fans:
    """How the faces of a manifold surface hang together."""

    twins: wp.array[int]
    leaving: wp.array[int]  # for each point, a half-edge that leaves it: the one with no twin, if there is one
    parted: wp.array[int]  # for each point: it shares its place with another, from which it was parted


@wp.struct
class _Edges:
    """The half-edges on each edge, as lists in no fixed order."""

    firsts: wp.array[int]  # for each half-edge, the first on the same edge
    lists: wp.array[int]  # at that first one
    links: wp.array[int]
    angles: wp.array[wp.float64]  # these two are set only where an edge has over two faces
    depths: wp.array[int]


@wp.kernel
def _name_edges(first: int, surface: Surface, ends: wp.array2d[int]) -> None:
    """Writes one half-edge's ends in ascending order."""
    edge = first + wp.tid()
    ends[edge, 0] = wp.min(tail_of(surface, edge), head_of(surface, edge))
    ends[edge, 1] = wp.max(tail_of(surface, edge), head_of(surface, edge))


@wp.kernel
def _list_edges(first: int, edges: _Edges) -> None:
    """Puts one half-edge on its edge's list."""
    edge = first + wp.tid()
    edges.links[edge] = exchange_int32(edges.lists, edges.firsts[edge], edge)


@wp.func
def _is_crowded(edges: _Edges, edge: int) -> bool:
    second = edges.links[edges.lists[edges.firsts[edge]]]
    return second >= 0 and edges.links[second] >= 0


@wp.func
def _step_of(surface: Surface, edge: int, through_air: bool) -> int:
    """1 if turning about the edge enters the space to pair through at this face, and -1 if it leaves that."""
    return wp.where((tail_of(surface, edge) < head_of(surface, edge)) == through_air, 1, -1)


@wp.kernel
def _measure_angles(first: int, surface: Surface, through_air: bool, edges: _Edges) -> None:
    """Finds where one face stands around a crowded edge, which points from its lower end to its higher."""
    edge = first + wp.tid()
    if not _is_crowded(edges, edge):
        return
    low = surface.points[wp.min(tail_of(surface, edge), head_of(surface, edge))]
    axis = wp.normalize(surface.points[wp.max(tail_of(surface, edge), head_of(surface, edge))] - low)
    # No model has a face in this direction, so faces that lie on each other are never on both sides of the cut.
    x = wp.normalize(wp.cross(axis, wp.vec3d(wp.vec3(0.5377, 0.3188, 0.7805))))
    outward = surface.points[apex_of(surface, edge)] - low
    angle = wp.atan2(wp.dot(outward, wp.cross(axis, x)), wp.dot(outward, x))
    edges.angles[edge] = angle + _LEAN * wp.float64(_step_of(surface, edge, through_air))


@wp.func
def _precedes(edges: _Edges, one: int, other: int) -> bool:
    return edges.angles[one] < edges.angles[other] or (edges.angles[one] == edges.angles[other] and one < other)


@wp.kernel
def _measure_depths(first: int, surface: Surface, through_air: bool, edges: _Edges) -> None:
    """The faces around an edge open and close wedges, as brackets do. This finds how deeply one of them is nested."""
    edge = first + wp.tid()
    if not _is_crowded(edges, edge):
        return
    depth = wp.min(_step_of(surface, edge, through_air), 0)
    other = int(edges.lists[edges.firsts[edge]])
    while other >= 0:
        if _precedes(edges, other, edge):
            depth += _step_of(surface, other, through_air)
        other = edges.links[other]
    edges.depths[edge] = depth


@wp.kernel
def _pair_edges(first: int, surface: Surface, through_air: bool, edges: _Edges, twins: wp.array[int]) -> None:
    """A half-edge that opens a wedge finds the next one around the edge that closes a wedge of the same depth."""
    edge = first + wp.tid()
    if _step_of(surface, edge, through_air) < 0:
        return
    crowded = _is_crowded(edges, edge)
    best = int(NO_TWIN)
    other = int(edges.lists[edges.firsts[edge]])
    while other >= 0:
        if _step_of(surface, other, through_air) < 0 and not (crowded and edges.depths[other] != edges.depths[edge]):
            if best == NO_TWIN:
                best = other
            elif _precedes(edges, edge, other) != _precedes(edges, edge, best):
                best = wp.where(_precedes(edges, edge, other), other, best)
            elif _precedes(edges, other, best):
                best = other
        other = edges.links[other]
    if best != NO_TWIN:
        twins[edge] = best
        twins[best] = edge


def _edges_of(surface: Surface) -> _Edges:
    device = surface.points.device
    count = 3 * surface.faces.size
    ends = empty((count, 2), wp.int32, device)
    launch(_name_edges, count, device, surface, ends, grain=1 << 16)
    edges = make(
        _Edges,
        firsts=first_equal_row(ends),
        lists=full(count, -1, wp.int32, device),
        links=empty(count, wp.int32, device),
        angles=empty(count, wp.float64, device),
        depths=empty(count, wp.int32, device),
    )
    launch(_list_edges, count, device, edges, grain=1 << 15)
    return edges


def _twins_of(surface: Surface, edges: _Edges, through_air: bool) -> wp.array:
    device = surface.points.device
    count = edges.links.size
    twins = full(count, NO_TWIN, wp.int32, device)
    launch(_measure_angles, count, device, surface, through_air, edges, grain=1 << 15)
    launch(_measure_depths, count, device, surface, through_air, edges, grain=1 << 15)
    launch(_pair_edges, count, device, surface, through_air, edges, twins, grain=1 << 14)
    return twins


def twins_through_air(surface: Surface) -> wp.array:
    """Twins that keep each space of air to itself, where two of them touch along an edge."""
    return _twins_of(surface, _edges_of(surface), True)


@wp.kernel
def _join_corners(first: int, twins: wp.array[int], fans: wp.array[int]) -> None:
    """Unites one half-edge with the next that leaves the same point."""
    edge = first + wp.tid()
    if twins[edge] != NO_TWIN:
        unite(fans, edge, next_edge(twins[edge]))


def _fans_of(twins: wp.array) -> wp.array:
    """For each half-edge, the lowest that leaves the same point in the same fan."""
    fans = singletons(twins.size, twins.device)
    launch(_join_corners, twins.size, twins.device, twins, fans, grain=1 << 14)
    flatten(fans)
    return fans


@wp.kernel
def _find_doubled_edges(
    first: int, surface: Surface, edges: _Edges, fans: wp.array[int], places: wp.array[int]
) -> None:
    """Flags a rising half-edge if another joins the same two fans. Parting the fans cannot part those edges."""
    edge = first + wp.tid()
    if not _is_crowded(edges, edge) or tail_of(surface, edge) > head_of(surface, edge):
        return
    other = int(edges.lists[edges.firsts[edge]])
    while other >= 0:
        if other != edge and fans[other] == fans[edge] and fans[next_edge(other)] == fans[next_edge(edge)]:
            places[edge] = 1
        other = edges.links[other]


def _without_doubled_edges(surface: Surface, edges: _Edges, twins: wp.array, fans: wp.array) -> Surface:
    flags = zeros(twins.size + 1, wp.int32, twins.device)
    launch(_find_doubled_edges, twins.size, twins.device, surface, edges, fans, flags, grain=1 << 15)
    return halve_edges(surface, twins, flags)


@wp.kernel
def _count_fans(
    first: int, surface: Surface, fans: wp.array[int], counts: wp.array[int], numbers: wp.array[int]
) -> None:
    """Flags the first half-edge of each fan, and counts the fan at its point."""
    edge = first + wp.tid()
    numbers[edge] = int(fans[edge] == edge)
    if fans[edge] == edge:
        add_int32(counts, tail_of(surface, edge), 1)


@wp.kernel
def _number_fans(
    first: int,
    surface: Surface,
    roots: wp.array[int],
    counts: wp.array[int],
    numbers: wp.array[int],
    first_middle: int,
    was_parted: wp.array[int],
    parted: Surface,
    fans: Fans,
) -> None:
    """Gives one face the points of its corners' fans. A fan's first half-edge writes that point."""
    face = first + wp.tid()
    corners = wp.vec3i()
    for k in range(3):
        edge = 3 * face + k
        point = numbers[roots[edge]]
        corners[k] = point
        if roots[edge] == edge:
            old = tail_of(surface, edge)
            parted.points[point] = surface.points[old]
            parted.owners[point] = surface.owners[old]
            fans.parted[point] = int(counts[old] > 1 or old >= first_middle)
            if old < was_parted.shape[0]:
                fans.parted[point] = fans.parted[point] | was_parted[old]
            parted.touched[point] = surface.touched[old] | fans.parted[point]
        if fans.twins[edge] == NO_TWIN:
            exchange_int32(fans.leaving, point, edge)
        elif roots[edge] == edge:
            claim_int32(fans.leaving, point, edge)
    parted.faces[face] = corners


def _parted(
    surface: Surface, twins: wp.array, roots: wp.array, first_middle: int, was_parted: wp.array | None
) -> tuple[Surface, Fans]:
    device = twins.device
    counts = zeros(surface.points.size, wp.int32, device)
    numbers = empty(twins.size + 1, wp.int32, device)
    launch(_count_fans, twins.size, device, surface, roots, counts, numbers, grain=1 << 16)
    count = to_offsets(numbers)
    parted = changed(with_room_for_points(surface, count), faces=empty(surface.faces.size, wp.vec3i, device))
    fans = make(Fans, twins=twins, leaving=full(count, -1, wp.int32, device), parted=empty(count, wp.int32, device))
    launch(
        _number_fans,
        surface.faces.size,
        device,
        surface,
        roots,
        counts,
        numbers,
        first_middle,
        was_parted,
        parted,
        fans,
    )
    return parted, fans


def parted_by(surface: Surface, twins: wp.array) -> tuple[Surface, Fans]:
    """With a point for each fan that these twins make, and no others. Half-edges may have `NO_TWIN`."""
    return _parted(surface, twins, _fans_of(twins), surface.points.size, None)


def as_manifold(surface: Surface, was_parted: wp.array | None = None) -> tuple[Surface, Fans]:
    """Solids that touch at an edge or a point each get their own. No point moves.

    If the faces lie by mesh, the points then do too. Those that `was_parted` flags still count as parted.
    """
    first_middle = surface.points.size
    while True:  # at most twice
        edges = _edges_of(surface)
        twins = _twins_of(surface, edges, False)
        roots = _fans_of(twins)
        if (split := _without_doubled_edges(surface, edges, twins, roots)) is surface:
            return _parted(surface, twins, roots, first_middle, was_parted)
        surface = split


def manifold_of_meshes(surface: Surface, fans: Fans, kept: np.ndarray) -> tuple[Surface, Fans]:
    """The part of a manifold surface that these meshes have."""
    return (surface, fans) if kept.all() else as_manifold(of_meshes(surface, kept))


@wp.func
def next_around(fans: Fans, edge: int) -> int:
    """The next half-edge that leaves the same point, or `NO_TWIN` where an open fan ends."""
    return fans.twins[previous_edge(edge)]


@wp.func
def outward_step(surface: Surface, fans: Fans, point: int, least_height: wp.float64) -> wp.vec3d:
    """The mitre at a point: a step that moves each of its faces about one unit outward. Slivers have no say."""
    step = wp.vec3d()
    for sweep in range(4):
        edge = int(fans.leaving[point])
        while edge != NO_TWIN:
            face = surface.faces[edge // 3]
            if not is_sliver(surface.points, face, least_height):
                normal = wp.normalize(normal_of(surface.points, face))
                if sweep == 0:
                    one = wp.normalize(surface.points[head_of(surface, edge)] - surface.points[point])
                    other = wp.normalize(surface.points[apex_of(surface, edge)] - surface.points[point])
                    step += normal * wp.acos(wp.dot(one, other))
                else:
                    step += normal * wp.max(ONE - wp.dot(normal, step), ZERO)
            edge = next_around(fans, edge)
            if edge == fans.leaving[point]:
                break
        if sweep == 0:
            step = wp.normalize(step)
    return step * wp.min(ONE, _LONGEST_MITRE / wp.max(wp.length(step), ONE))
