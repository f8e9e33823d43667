"""Where pairs of faces cross, and the nodes at the ends of those seams."""

import warp as wp

from warpvdb._repair.cutting.arrangement import Arrangement, Seam
from warpvdb._repair.cutting.predicates import height_over, passage
from warpvdb._repair.surface import Surface, has_corner, head_of, mesh_of, tail_of
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)


@wp.func
def pierced_face(seam: Seam, end: int) -> int:
    """The face that the half-edge at one end of a seam passes through."""
    return wp.where(seam.edges[end] // 3 == seam.faces[0], seam.faces[1], seam.faces[0])


@wp.func
def share_before(surface: Surface, lattice: wp.array[wp.vec3d], edge: int, face: int) -> wp.float64:
    """The share of a half-edge that lies before a face's plane."""
    at_tail = height_over(lattice, surface.faces[face], lattice[tail_of(surface, edge)])
    at_head = height_over(lattice, surface.faces[face], lattice[head_of(surface, edge)])
    return at_tail / (at_tail - at_head)


@wp.kernel
def _cross_pairs(
    first: int, cuts: Arrangement, pairs: wp.array2d[int], found: wp.array[Seam], places: wp.array[int]
) -> None:
    """Tests each edge of one pair of faces against the other face. A corner that both have is an end of their seam."""
    pair = first + wp.tid()
    faces = wp.vec2i(pairs[pair, 0], pairs[pair, 1])
    edges = wp.vec2i(-1)
    shared = int(-1)
    ends = int(0)
    i = int(0)
    while i < 6:
        edge = 3 * faces[i // 3] + i % 3
        other = cuts.surface.faces[faces[1 - i // 3]]
        tail = tail_of(cuts.surface, edge)
        head = head_of(cuts.surface, edge)
        if has_corner(other, tail):
            shared = tail
        elif not has_corner(other, head):
            way = passage(cuts.lattice, other, cuts.lattice[tail], cuts.lattice[head])
            if way != 0:
                edges[int((way > 0) == (i < 3))] = edge
                ends += 1
        i += 1
    places[pair] = int(ends > 0)
    if ends > 0:
        found[pair] = Seam(faces, edges, wp.vec2i(shared), 0)
        if ends + int(shared >= 0) != 2 or ends != int(edges[0] >= 0) + int(edges[1] >= 0):
            cuts.doubts[mesh_of(cuts.surface, faces[0])] = 1


@wp.kernel
def _pack_seams(first: int, found: wp.array[Seam], places: wp.array[int], seams: wp.array[Seam]) -> None:
    """Keeps one pair's seam, if it has one."""
    pair = first + wp.tid()
    if places[pair + 1] > places[pair]:
        seams[places[pair]] = found[pair]


def find_seams(cuts: Arrangement, pairs: wp.array) -> wp.array:
    """The seams of those of the (K, 2) pairs of faces that really cross. Only shared corners are set in their nodes."""
    device = cuts.lattice.device
    count = pairs.shape[0]
    found = empty(count, Seam, device)
    places = empty(count + 1, wp.int32, device)
    launch(_cross_pairs, count, device, cuts, pairs, found, places, grain=512)
    seams = empty(to_offsets(places), Seam, device)
    launch(_pack_seams, count, device, found, places, seams, grain=1 << 15)
    return seams
