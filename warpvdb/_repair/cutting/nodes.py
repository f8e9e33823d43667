"""Where the new nodes lie: on the lattice, for the cutting, and on the faces as they were before their points moved."""

import warp as wp

from warpvdb._repair.cutting.arrangement import Arrangement, Seam, path_of_edge, path_of_seam
from warpvdb._repair.cutting.seams import pierced_face
from warpvdb._repair.surface import (
    ONE,
    ZERO,
    Surface,
    head_of,
    mesh_of,
    normal_of,
    rounded,
    set_point,
    tail_of,
    with_more_points,
)
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _unmoved_point(
    surface: Surface, start: wp.vec3d, end: wp.vec3d, along: wp.float64, face: int, reach: wp.float64
) -> wp.vec3d:
    """Where a path meets a face's plane. If it only grazes that, the meeting can be anywhere, and `along` decides."""
    normal = normal_of(surface.points, surface.faces[face])
    slope = wp.dot(normal, end - start)
    if slope != ZERO:
        exact = wp.clamp(wp.dot(normal, surface.points[surface.faces[face][0]] - start) / slope, ZERO, ONE)
        if wp.abs(exact - along) * wp.length(end - start) <= reach:
            return start + (end - start) * exact
    return start + (end - start) * along


@wp.kernel
def _place_ends(first: int, cuts: Arrangement, grains: wp.float64, grown: Surface) -> None:
    """Finds the nodes at the two ends of one seam, and places those that it owns."""
    number = first + wp.tid()
    seam = cuts.seams[number]
    mesh = mesh_of(cuts.surface, seam.faces[0])
    reach = grains * grown.grains[mesh]
    nodes = wp.vec2i(seam.nodes[0], seam.nodes[1])
    for end in range(2):
        if seam.edges[end] >= 0:
            edge = path_of_edge(cuts, seam.edges[end])
            tail = tail_of(grown, edge)
            head = head_of(grown, edge)
            nodes[end] = -1
            for place in range(cuts.stop_starts[edge], cuts.stop_starts[edge + 1]):
                stop = cuts.stops[place]
                if stop.face == pierced_face(seam, end):
                    nodes[end] = stop.node
                    if edge == seam.edges[end]:
                        cuts.lattice[stop.node] = wp.lerp(cuts.lattice[tail], cuts.lattice[head], stop.along)
                        start = grown.points[tail]
                        point = _unmoved_point(grown, start, grown.points[head], stop.along, stop.face, reach)
                        set_point(grown, stop.node, point, mesh)
    if wp.min(nodes) < 0:
        cuts.doubts[mesh] = 1
    cuts.seams[number] = Seam(seam.faces, seam.edges, wp.max(nodes, wp.vec2i(0)), 0)


@wp.kernel
def _place_triples(first: int, cuts: Arrangement, grains: wp.float64, grown: Surface) -> None:
    """Places the nodes on one seam, where it is the first of their three."""
    number = first + wp.tid()
    seam = cuts.seams[number]
    mesh = mesh_of(cuts.surface, seam.faces[0])
    reach = grains * grown.grains[mesh]
    path = path_of_seam(cuts, number)
    for place in range(cuts.stop_starts[path], cuts.stop_starts[path + 1]):
        stop = cuts.stops[place]
        if stop.face > seam.faces[1]:
            cuts.lattice[stop.node] = wp.lerp(cuts.lattice[seam.nodes[0]], cuts.lattice[seam.nodes[1]], stop.along)
            start = grown.points[seam.nodes[0]]
            end = grown.points[seam.nodes[1]]
            set_point(grown, stop.node, _unmoved_point(grown, start, end, stop.along, stop.face, reach), mesh)


@wp.kernel
def _round_nodes(first: int, begin: int, grown: Surface) -> None:
    """Rounds one new node as it will be stored."""
    node = begin + first + wp.tid()
    grown.points[node] = rounded(grown, grown.points[node])


def place_nodes(cuts: Arrangement, reach: float) -> Surface:
    """The surface with the new nodes as points. It also fills in the lattice's rows for them, and the seams' nodes.

    A node goes to where the unmoved faces meet, if that is within `reach` grains.
    """
    surface = cuts.surface
    device = cuts.lattice.device
    count = cuts.lattice.size - surface.points.size
    grown = with_more_points(surface, count)
    launch(_place_ends, cuts.seams.size, device, cuts, reach, grown, grain=1024)
    launch(_place_triples, cuts.seams.size, device, cuts, reach, grown, grain=4096)
    launch(_round_nodes, count, device, surface.points.size, grown, grain=1 << 15)
    return grown
