"""The outlines of the pieces of each face that bound the solid.

A piece stays if the solid is on just one of its sides, and is turned over if that is its front. Outline 2f has the
pieces of face f that stay as they are, and outline 2f + 1 those that are turned. Both run as the face does.
"""

import warp as wp

from warpvdb._repair.cutting.arrangement import (
    Arrangement,
    ends_of_path,
    path_of_edge,
    path_of_seam,
    rise_after,
    stops_on,
)
from warpvdb._repair.surface import mesh_of
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sort_buffers, sort_pairs, to_offsets
from warpvdb._runtime.search import first_not_below
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

NONZERO = wp.constant(0)  # in place of the least winding number of the solid: any but 0 will do
_ROOM = wp.constant(2)  # slots for each arc. The arcs of an outline never need more triangles, or a longer front


@wp.struct
class Outlines:
    least: int  # the solid is where the winding number is at least this
    seam_faces: wp.array[wp.int64]  # each seam's two faces, sorted
    seam_sides: wp.array[int]  # for each of those: twice the seam, and one more for its higher face
    counts: wp.array[int]  # of each outline's arcs
    starts: wp.array[int]  # of each outline's slots
    arcs: wp.array[wp.vec2i]


@wp.func
def _is_solid(least: int, winding: int) -> bool:
    return wp.where(least == NONZERO, winding != 0, winding >= least)


@wp.func
def _outline_of(outlines: Outlines, face: int, winding: int) -> int:
    """The outline of a piece with this winding number in front of it, or -1 if it goes."""
    in_front = _is_solid(outlines.least, winding)
    return wp.where(in_front == _is_solid(outlines.least, winding + 1), -1, 2 * face + int(in_front))


@wp.func
def _trace(
    cuts: Arrangement, outlines: Outlines, outline: int, path: int, forward: bool, winding: int, place: int
) -> tuple[int, wp.uint64]:
    """Writes the arcs of a path that have one of the outline's pieces on their left, if there is room for arcs yet.

    `winding` is in front of that side, at the path's start. It gives the next place, and a sum that is zero for loops.
    """
    ends = ends_of_path(cuts, path)
    stops = stops_on(cuts, path)
    tail = int(ends[0])
    free = int(place)
    balance = wp.uint64(0)
    for passed in range(stops + 1):
        head = int(ends[1])
        if passed < stops:
            head = cuts.stops[cuts.stop_starts[path] + passed].node
        if _outline_of(outlines, outline >> 1, winding + rise_after(cuts, path, passed)) == outline:
            arc = wp.where(forward, wp.vec2i(tail, head), wp.vec2i(head, tail))
            balance += scramble(wp.uint64(arc[0] + 1)) - scramble(wp.uint64(arc[1] + 1))
            if outlines.arcs.shape[0] > 0:
                outlines.arcs[free] = arc
            free += 1
        tail = head
    return free, balance


@wp.kernel
def _list_seam_faces(first: int, cuts: Arrangement, outlines: Outlines) -> None:
    """Lists one of a seam's two faces."""
    side = first + wp.tid()
    outlines.seam_faces[side] = wp.int64(cuts.seams[side >> 1].faces[side & 1])
    outlines.seam_sides[side] = side


@wp.kernel
def _trace_outlines(first: int, cuts: Arrangement, outlines: Outlines) -> None:
    """Goes along the edges and both sides of the seams of one outline's face. The first run only counts."""
    outline = first + wp.tid()
    face = outline >> 1
    counting = outlines.arcs.shape[0] == 0
    begin = wp.where(counting, 0, outlines.starts[outline])
    place = int(begin)
    total = wp.uint64(0)
    for edge in range(3 * face, 3 * face + 3):
        path = path_of_edge(cuts, edge)
        place, balance = _trace(cuts, outlines, outline, path, path == edge, cuts.windings[path], place)
        total += balance

    entries = 2 * cuts.seams.shape[0]
    entry = first_not_below(outlines.seam_faces, 0, entries, wp.int64(face))
    while entry < entries and outlines.seam_faces[entry] == wp.int64(face):
        seam = outlines.seam_sides[entry] >> 1
        is_lower = (outlines.seam_sides[entry] & 1) == 0
        for behind in range(2):
            winding = cuts.seams[seam].winding + behind
            forward = is_lower == (behind == 1)
            place, balance = _trace(cuts, outlines, outline, path_of_seam(cuts, seam), forward, winding, place)
            total += balance
        entry += 1

    if counting:
        outlines.counts[outline] = place
        outlines.starts[outline] = _ROOM * place
        if total != wp.uint64(0):
            cuts.doubts[mesh_of(cuts.surface, face)] = 1


def find_outlines(cuts: Arrangement, least: int) -> Outlines:
    device = cuts.lattice.device
    count = 2 * cuts.surface.faces.size
    entries = 2 * cuts.seams.size
    seam_faces, seam_sides = sort_buffers(entries, device)
    fields = {
        "least": least,
        "seam_faces": seam_faces,
        "seam_sides": seam_sides,
        "counts": empty(count, wp.int32, device),
        "starts": empty(count + 1, wp.int32, device),
    }
    outlines = make(Outlines, **fields)
    if entries:
        launch(_list_seam_faces, entries, device, cuts, outlines, grain=1 << 16)
        sort_pairs(seam_faces, seam_sides, entries, cuts.surface.faces.size.bit_length())
    launch(_trace_outlines, count, device, cuts, outlines, grain=2048)
    outlines = make(Outlines, **fields, arcs=empty(to_offsets(outlines.starts), wp.vec2i, device))
    if outlines.arcs.size:
        launch(_trace_outlines, count, device, cuts, outlines, grain=2048)
    return outlines
