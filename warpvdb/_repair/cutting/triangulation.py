"""Constrained Delaunay triangles inside each outline, by gift wrapping.

The outline's arcs are a front. Each step puts a triangle on the last arc, and its other two sides join the front or
close it. Whichever node a step takes, the triangles have the outline as their boundary, so rounding cannot open the
surface.
"""

import warp as wp

from warpvdb._repair.cutting.arrangement import Arrangement
from warpvdb._repair.cutting.outlines import Outlines
from warpvdb._repair.surface import HALF, ZERO, Surface, normal_of, reversed_face, with_room_for_faces
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads, sync_subgroup

wp.set_module_options(FORWARD_ONLY)

_ENDLESS = wp.constant(wp.float64(1.0e300))
_NONE = wp.constant(0x7FFFFFFF)
# The time for an outline grows with the square of its arcs. So on a GPU, one with more is left to a subgroup.
_FEW_ARCS = 12
_WIDTH = 32
_SUBGROUPS = wp.constant(8192)


@wp.struct
class _Work:
    """Each outline has the same slots in all of these."""

    arcs: wp.array[wp.vec2i]  # the front
    lines: wp.array[wp.vec4d]  # the ends of its arcs, in the face's plane
    triangles: wp.array[wp.vec3i]


@record
class _Team:
    """The subgroup that fills an outline. Its lanes share out each search through the front, and all get the answer."""

    lane: int
    lanes: int


@wp.func
def _first_found(team: _Team, found: int) -> int:
    return int(least_in_subgroup(wp.int64(found), team.lanes))


@wp.func
def _ordinal(value: wp.float64) -> wp.int64:
    """An integer that sorts as the number does."""
    bits = wp.cast(wp.abs(value), wp.int64)
    return wp.where(value < ZERO, -bits, bits)


@wp.func
def _tail(line: wp.vec4d) -> wp.vec2d:
    return wp.vec2d(line[0], line[1])


@wp.func
def _head(line: wp.vec4d) -> wp.vec2d:
    return wp.vec2d(line[2], line[3])


@wp.func
def _line(tail: wp.vec2d, head: wp.vec2d) -> wp.vec4d:
    return wp.vec4d(tail[0], tail[1], head[0], head[1])


@wp.func
def _area(a: wp.vec2d, b: wp.vec2d, c: wp.vec2d) -> wp.float64:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


@wp.func
def _blocks(line: wp.vec4d, eye: wp.vec2d, target: wp.vec2d) -> bool:
    """Whether an arc lies across the way from the eye to the target. One that ends at the target does not."""
    p = _tail(line)
    q = _head(line)
    if p == target or q == target or (_area(eye, target, p) > ZERO) == (_area(eye, target, q) > ZERO):
        return False
    return (_area(p, q, eye) > ZERO) != (_area(p, q, target) > ZERO)


@wp.func
def _best_apex(work: _Work, team: _Team, begin: int, end: int, base: wp.vec4d) -> int:
    """The arc whose tail is seen from the base's middle and sees the base under the widest angle."""
    a = _tail(base)
    b = _head(base)
    eye = (a + b) * HALF
    refused = _ordinal(-_ENDLESS)
    refused_at = int(-1)
    blocker = int(_NONE)
    while True:
        own_best = int(_NONE)
        own_least = _ordinal(_ENDLESS)
        for i in range(begin + team.lane, end, team.lanes):
            c = _tail(work.lines[i])
            area = _area(a, b, c)
            if area > ZERO and not (c == a or c == b):
                cotangent = _ordinal(wp.dot(a - c, b - c) / area)
                if cotangent < own_least and (cotangent > refused or (cotangent == refused and i > refused_at)):
                    if blocker == _NONE or not _blocks(work.lines[blocker], eye, c):
                        own_best = i
                        own_least = cotangent
        least = least_in_subgroup(own_least, team.lanes)
        best = _first_found(team, wp.where(own_least == least, own_best, _NONE))
        if best == _NONE:
            return _NONE
        blocker = _NONE
        for i in range(begin + team.lane, end, team.lanes):
            if _blocks(work.lines[i], eye, _tail(work.lines[best])):
                blocker = i
                break
        blocker = _first_found(team, blocker)
        if blocker == _NONE:
            return best
        refused = least
        refused_at = best
    return _NONE


@wp.func
def _advance(work: _Work, team: _Team, begin: int, end: int, arc: wp.vec2i, line: wp.vec4d) -> int:
    """A new triangle's side closes the front if it is an arc of it, and else joins it. It gives the front's new end."""
    same = int(_NONE)
    for i in range(begin + team.lane, end, team.lanes):
        if work.arcs[i] == arc:
            same = i
            break
    same = _first_found(team, same)
    sync_subgroup(team.lanes)
    if team.lane == 0:
        if same == _NONE:
            work.arcs[end] = wp.vec2i(arc[1], arc[0])
            work.lines[end] = _line(_head(line), _tail(line))
        else:
            work.arcs[same] = work.arcs[end - 1]
            work.lines[same] = work.lines[end - 1]
    sync_subgroup(team.lanes)
    return wp.where(same == _NONE, end + 1, end - 1)


@wp.func
def _lay_flat(cuts: Arrangement, face: int, work: _Work, team: _Team, begin: int, end: int) -> None:
    corners = cuts.surface.faces[face]
    origin = cuts.lattice[corners[0]]
    x = wp.normalize(cuts.lattice[corners[1]] - origin)
    y = wp.normalize(wp.cross(normal_of(cuts.lattice, corners), x))
    for i in range(begin + team.lane, end, team.lanes):
        line = wp.vec4d()
        k = int(0)
        while k < 2:  # one copy of this code, so that a node gets the same bits at both ends
            offset = cuts.lattice[work.arcs[i][k]] - origin
            line[2 * k] = wp.dot(offset, x)
            line[2 * k + 1] = wp.dot(offset, y)
            k += 1
        work.lines[i] = line
    sync_subgroup(team.lanes)


@wp.func
def _fill(cuts: Arrangement, outlines: Outlines, work: _Work, team: _Team, outline: int, counts: wp.array[int]) -> None:
    """Where rounding leaves no apex, a fan closes what is left."""
    begin = outlines.starts[outline]
    end = begin + outlines.counts[outline]
    made = int(begin)
    if end - begin > 3:
        _lay_flat(cuts, outline >> 1, work, team, begin, end)
    while end - begin > 3 and made + end - begin + 2 <= outlines.starts[outline + 1]:
        base = wp.vec2i(work.arcs[end - 1])
        line = wp.vec4d(work.lines[end - 1])
        best = _best_apex(work, team, begin, end - 1, line)
        if best == _NONE:
            break
        apex = int(work.arcs[best][0])
        point = _tail(work.lines[best])
        work.triangles[made] = wp.vec3i(base[0], base[1], apex)
        made += 1
        end = _advance(work, team, begin, end - 1, wp.vec2i(base[1], apex), _line(_head(line), point))
        end = _advance(work, team, begin, end, wp.vec2i(apex, base[0]), _line(point, _tail(line)))
    if team.lane == 0:
        for i in range(begin + 1, end):
            hub = work.arcs[begin][0]
            if work.arcs[i][0] != hub and work.arcs[i][1] != hub:
                work.triangles[made] = wp.vec3i(hub, work.arcs[i][0], work.arcs[i][1])
                made += 1
        counts[outline] = made - begin


@wp.kernel
def _triangulate(
    first: int,
    cuts: Arrangement,
    outlines: Outlines,
    work: _Work,
    most_arcs: int,
    width: int,
    left: wp.array[int],
    counts: wp.array[int],
) -> None:
    """With a `width` of one, a thread fills one outline or lists it in `left`, after their number.

    Else the subgroups share out those.
    """
    lanes = subgroup_size(width)
    team = _Team((first + wp.tid()) % lanes, lanes)
    task = (first + wp.tid()) // lanes
    tasks = task + 1
    if width > 1:
        tasks = left[0]
    while task < tasks:
        outline = int(task)
        if width > 1:
            outline = left[1 + task]
        if outlines.counts[outline] > most_arcs:
            left[1 + add_int32(left, 0, 1)] = outline
        else:
            _fill(cuts, outlines, work, team, outline, counts)
        task += _SUBGROUPS


@wp.kernel
def _pack_triangles(
    first: int, surface: Surface, outlines: Outlines, work: _Work, starts: wp.array[int], kept: Surface
) -> None:
    """Copies one outline's triangles, and turns them over if it is odd. A face that is whole keeps its first corner."""
    outline = first + wp.tid()
    face = surface.faces[outline >> 1]
    for place in range(starts[outline], starts[outline + 1]):
        triangle = work.triangles[outlines.starts[outline] + place - starts[outline]]
        if wp.max(triangle) <= wp.max(face):
            triangle = face
        kept.faces[place] = wp.where((outline & 1) == 1, reversed_face(triangle), triangle)
        kept.origins[place] = surface.origins[outline >> 1]


def triangulate(cuts: Arrangement, outlines: Outlines, grown: Surface) -> Surface:
    """The pieces as faces on the points of `grown`. The outlines' arcs are used up."""
    device = cuts.lattice.device
    count = outlines.counts.size
    slots = outlines.arcs.size
    work = make(
        _Work, arcs=outlines.arcs, lines=empty(slots, wp.vec4d, device), triangles=empty(slots, wp.vec3i, device)
    )
    starts = empty(count + 1, wp.int32, device)
    lanes = subgroup_threads(device, _WIDTH)
    if lanes > 1 and cuts.seams.size:
        left = zeros(1 + slots // _FEW_ARCS, wp.int32, device)
        launch(_triangulate, count, device, cuts, outlines, work, _FEW_ARCS, 1, left, starts)
        launch(_triangulate, lanes * _SUBGROUPS, device, cuts, outlines, work, slots, _WIDTH, left, starts)
    else:
        launch(_triangulate, count, device, cuts, outlines, work, slots, 1, None, starts, grain=256)
    kept = with_room_for_faces(grown, to_offsets(starts))
    launch(_pack_triangles, count, device, cuts.surface, outlines, work, starts, kept)
    return kept
