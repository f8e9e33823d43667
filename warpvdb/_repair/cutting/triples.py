"""Where three faces meet. Each such node is a stop on three seams."""

import numpy as np
import warp as wp

from warpvdb._repair.cutting.arrangement import Arrangement, Seam
from warpvdb._repair.cutting.predicates import height_over
from warpvdb._repair.cutting.seams import pierced_face, share_before
from warpvdb._repair.faults import TooTangled
from warpvdb._repair.surface import ZERO, head_of, mesh_of, tail_of
from warpvdb._runtime.atomics import add_int32, fresh_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import first_above

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _key_of(faces: wp.vec2i) -> wp.int64:
    return (wp.int64(faces[0]) << wp.int64(32)) | wp.int64(faces[1])


@wp.func
def _key_at(seams: wp.array[Seam], seam: int) -> wp.int64:
    return _key_of(seams[seam].faces)


@wp.func
def _first_seam_after(cuts: Arrangement, faces: wp.vec2i) -> int:
    return first_above(cuts.seams, _key_at, 0, cuts.seams.shape[0], _key_of(faces))


@wp.func
def end_height(cuts: Arrangement, seam: Seam, end: int, face: int) -> wp.float64:
    """How far an end of a seam is in front of a third face.

    It comes from the same two shares that order the stops on that end's edge, so the two can never disagree.
    """
    corners = cuts.surface.faces[face]
    if seam.edges[end] < 0:
        return height_over(cuts.lattice, corners, cuts.lattice[seam.nodes[end]])
    edge = wp.min(seam.edges[end], cuts.twins[seam.edges[end]])
    at_tail = height_over(cuts.lattice, corners, cuts.lattice[tail_of(cuts.surface, edge)])
    at_head = height_over(cuts.lattice, corners, cuts.lattice[head_of(cuts.surface, edge)])
    if at_tail == at_head:
        return at_tail
    share = share_before(cuts.surface, cuts.lattice, edge, pierced_face(seam, end))
    return (at_tail / (at_tail - at_head) - share) * (at_tail - at_head)


@wp.func
def _passes_plane(cuts: Arrangement, seam: Seam, face: int) -> bool:
    return end_height(cuts, seam, 0, face) * end_height(cuts, seam, 1, face) < ZERO


@wp.kernel
def _find_triples(
    first: int, cuts: Arrangement, room: wp.array[int], starts: wp.array[int], triples: wp.array[wp.vec3i]
) -> None:
    """Finds the later seams of one seam's lower face that cross it. With no room in `triples`, it only counts them."""
    number = first + wp.tid()
    seam = cuts.seams[number]
    # The third face crosses both faces of this seam, so it is on both of their lists, which ascend.
    second = number + 1
    third = _first_seam_after(cuts, wp.vec2i(seam.faces[1], 0))
    mesh = mesh_of(cuts.surface, seam.faces[0])
    found = int(0)
    while wp.max(second, third) < cuts.seams.shape[0] and fresh_int32(room, mesh) >= 0:
        one = cuts.seams[second].faces
        other = cuts.seams[third].faces
        if one[0] != seam.faces[0] or other[0] != seam.faces[1]:
            break
        if one[1] == other[1]:
            if _passes_plane(cuts, seam, one[1]) and _passes_plane(cuts, cuts.seams[second], seam.faces[1]):
                if triples.shape[0] > 0:
                    triples[starts[number] + found] = wp.vec3i(number, second, third)
                else:
                    add_int32(room, mesh, -1)
                found += 1
        second += int(one[1] <= other[1])
        third += int(one[1] >= other[1])
    if triples.shape[0] == 0:
        starts[number] = found


def find_triples(cuts: Arrangement, most: np.ndarray) -> wp.array:
    """The three seams of each: for faces f < g < h, (f, g), (f, h) and (g, h). No mesh may have over its `most`."""
    device = cuts.lattice.device
    room = upload_int32(most, device)
    starts = empty(cuts.seams.size + 1, wp.int32, device)
    launch(_find_triples, cuts.seams.size, device, cuts, room, starts, None, grain=256)
    if (count := to_offsets(starts)) > most.min():
        TooTangled.raise_for(read_array(room) < 0)
    triples = empty(count, wp.vec3i, device)
    if count:
        launch(_find_triples, cuts.seams.size, device, cuts, room, starts, triples, grain=256)
    return triples
