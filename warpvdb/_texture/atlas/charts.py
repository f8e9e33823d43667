"""Charts: connected faces that all look toward one axis, so that projecting along it flips none and stretches little.

Every face starts as a chart. In each round a chart chooses the neighbour that is cheapest to join, and two that
choose each other merge. A chart is named by its first face. The unit of length makes the surface's area 1.
"""

import math
from typing import NamedTuple

import warp as wp

from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int64, min_int32, min_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, zeros
from warpvdb._runtime.ordering import enter_key, table_size
from warpvdb._runtime.structs import make
from warpvdb._texture.atlas.neighbours import find_neighbours

wp.set_module_options(FORWARD_ONLY)

# The most that a face may lean from its chart's axis. It widens in steps, since a chart that is at the limit can hardly
# turn, and so would take no more neighbours.
_LEANS = tuple(map(math.radians, (50, 70)))
_LEAST_FLATNESS = wp.constant(0.86)  # a chart's projected area over its true area
_LONGEST_OUTLINE = wp.constant(3.3)  # a chart with more is too large or too ragged to pack well
_SMALL_FIRST = wp.constant(0.02)  # makes charts grow evenly where all is flat, which takes the fewest rounds
_NO_AREA = wp.constant(1e-14)  # a smaller face has no direction to speak of, and fits any chart

_ROUNDS_UNCHECKED = 8  # between two looks at whether anything still merges
_MOST_CHECKS = 8  # for each of `_LEANS`
_LENGTH_STEPS = wp.constant(2.0**40)  # sums that threads share are integers
_COSINE_STEPS = wp.constant(2**24)
_NO_CHOICE = wp.constant(wp.int64(2**62))


@wp.struct
class _Faces:
    normals: wp.array[wp.vec3]  # unit, or zero
    lengths: wp.array[float]  # of each half-edge
    charts: wp.array[int]


@wp.struct
class _Charts:
    merged_into: wp.array[int]
    shadows: wp.array[wp.vec3]  # the sum of normal times area: its direction is the axis, its length the projected area
    areas: wp.array[float]
    outlines: wp.array[float]
    least_cosines: wp.array[int]  # between a face's normal and the axis
    choices: wp.array[wp.int64]  # the cost, above the exclusive or of the two charts' names


@wp.struct
class _Borders:
    """A hash table of the pairs of charts that touch."""

    pairs: wp.array[wp.int64]
    lengths: wp.array[wp.int64]


class Charts(NamedTuple):
    of_faces: wp.array
    neighbours: wp.array  # for each half-edge, the face across it, or -1
    shadows: wp.array  # by chart, as in `_Charts`
    areas: wp.array


@wp.kernel
def _start(
    first: int,
    vertices: Reals,
    triangles: wp.array2d[int],
    scale: wp.float64,
    faces: _Faces,
    charts: _Charts,
) -> None:
    """A thread makes one face a chart."""
    face = first + wp.tid()
    a, b, c = load_face(vertices, triangles, face)
    sides = wp.matrix_from_rows((b - a) * scale, (c - b) * scale, (a - c) * scale)
    shadow = 0.5 * wp.vec3(wp.cross(sides[0], sides[1]))
    area = wp.length(shadow)
    outline = float(0.0)
    for k in range(3):
        edge = 3 * face + k
        faces.lengths[edge] = float(wp.length(sides[k]))
        outline += faces.lengths[edge]
    faces.normals[face] = wp.where(area > _NO_AREA, shadow / area, wp.vec3())
    faces.charts[face] = face
    charts.merged_into[face] = face
    charts.shadows[face] = faces.normals[face] * area
    charts.areas[face] = area
    charts.outlines[face] = outline
    charts.least_cosines[face] = _COSINE_STEPS


@wp.kernel
def _survey(first: int, faces: _Faces, neighbours: wp.array[int], charts: _Charts, borders: _Borders) -> None:
    """A thread takes one face into its merged chart, and adds its lean and its edges to what is known of that."""
    face = first + wp.tid()
    chart = charts.merged_into[faces.charts[face]]
    faces.charts[face] = chart  # a neighbour that reads the old name or the new one finds the same chart
    charts.choices[face] = _NO_CHOICE
    if wp.length_sq(faces.normals[face]) > 0.0:
        cosine = int(wp.dot(faces.normals[face], wp.normalize(charts.shadows[chart])) * float(_COSINE_STEPS))
        if cosine < charts.least_cosines[chart]:
            min_int32(charts.least_cosines, chart, cosine)
    for edge in range(3 * face, 3 * face + 3):
        if neighbours[edge] >= 0:
            other = charts.merged_into[faces.charts[neighbours[edge]]]
            if chart < other:
                pair = (wp.int64(chart) << wp.int64(32)) | wp.int64(other)
                slot, _is_new = enter_key(borders.pairs, pair, borders.pairs.shape[0])
                add_int64(borders.lengths, slot, wp.int64(faces.lengths[edge] * _LENGTH_STEPS))


@wp.func
def _lean_from(charts: _Charts, chart: int, axis: wp.vec3) -> float:
    """No face of the chart leans from the axis by more than this angle."""
    own_axis = wp.normalize(charts.shadows[chart])
    if wp.length_sq(own_axis) == 0.0:
        return 0.0
    return wp.acos(wp.dot(own_axis, axis)) + wp.acos(float(charts.least_cosines[chart]) / float(_COSINE_STEPS))


@wp.func
def _charts_of(pair: wp.int64) -> tuple[int, int]:
    return int(pair >> wp.int64(32)), int(pair & wp.int64(0x7FFFFFFF))


@wp.kernel
def _choose(first: int, charts: _Charts, borders: _Borders, most_lean: float) -> None:
    """A thread offers one border to the charts on both sides, if they may merge."""
    slot = first + wp.tid()
    if borders.pairs[slot] < wp.int64(0):
        return
    one, other = _charts_of(borders.pairs[slot])
    shadow = charts.shadows[one] + charts.shadows[other]
    area = charts.areas[one] + charts.areas[other]
    if wp.length(shadow) < _LEAST_FLATNESS * area - _NO_AREA:
        return
    axis = wp.normalize(shadow)
    if wp.max(_lean_from(charts, one, axis), _lean_from(charts, other, axis)) > most_lean:
        return
    shared = float(borders.lengths[slot]) / _LENGTH_STEPS
    shorter = wp.min(charts.outlines[one], charts.outlines[other])
    longer = wp.max(charts.outlines[one], charts.outlines[other])
    if shorter + longer - 2.0 * shared > wp.max(_LONGEST_OUTLINE, longer):
        return

    # The projected area that the merge loses, which counts for more the less of an outline the two have in common.
    bend = 1.0 - wp.dot(wp.normalize(charts.shadows[one]), wp.normalize(charts.shadows[other]))
    smaller = charts.areas[one] * charts.areas[other] / (area + _NO_AREA)
    contact = wp.max(shared / (shorter + _NO_AREA), 1e-3)
    cost = smaller * (wp.abs(bend) + _SMALL_FIRST) / (contact * contact)
    rank = wp.cast(cost, wp.int32) >> 12  # near costs tie, so that rounding does not order a regular mesh into chains
    choice = (wp.int64(rank) << wp.int64(32)) | wp.int64(one ^ other)
    min_int64(charts.choices, one, choice)
    min_int64(charts.choices, other, choice)


@wp.kernel
def _merge(first: int, charts: _Charts, borders: _Borders, number: int, last_merge: wp.array[int]) -> None:
    """A thread merges the charts at one border if they chose each other, and clears its slot for the next round."""
    slot = first + wp.tid()
    if borders.pairs[slot] < wp.int64(0):
        return
    one, other = _charts_of(borders.pairs[slot])
    choice = charts.choices[one]
    if choice == charts.choices[other] and int(choice & wp.int64(0x7FFFFFFF)) == one ^ other:
        shared = float(borders.lengths[slot]) / _LENGTH_STEPS
        charts.merged_into[other] = one
        charts.shadows[one] = charts.shadows[one] + charts.shadows[other]
        charts.areas[one] = charts.areas[one] + charts.areas[other]
        charts.outlines[one] = charts.outlines[one] + charts.outlines[other] - 2.0 * shared
        charts.least_cosines[one] = _COSINE_STEPS
        last_merge[0] = number
    borders.pairs[slot] = wp.int64(-1)
    borders.lengths[slot] = wp.int64(0)


def grow_charts(mesh: TriangleMesh, corners: wp.array, scale: float) -> Charts:
    """`corners` has the welded vertex of each corner, and `scale` takes the surface's area to 1."""
    device = mesh.device
    count = mesh.num_faces
    of_faces = empty(count, wp.int32, device)
    normals = empty(count, wp.vec3, device)
    shadows = empty(count, wp.vec3, device)
    areas = empty(count, wp.float32, device)
    faces = make(_Faces, normals=normals, lengths=empty(3 * count, wp.float32, device), charts=of_faces)
    charts = make(
        _Charts,
        merged_into=empty(count, wp.int32, device),
        shadows=shadows,
        areas=areas,
        outlines=empty(count, wp.float32, device),
        least_cosines=empty(count, wp.int32, device),
        choices=empty(count, wp.int64, device),
    )
    slots = table_size(3 * count // 2)
    borders = make(_Borders, pairs=full(slots, -1, wp.int64, device), lengths=zeros(slots, wp.int64, device))
    launch(_start, count, device, reals(mesh.vertices), mesh.faces, scale, faces, charts, grain=2048)
    neighbours = find_neighbours(corners, mesh.faces.flatten(), normals)

    last_merge = zeros(1, wp.int32, device)
    number = 0
    launch(_survey, count, device, faces, neighbours, charts, borders, grain=2048)
    for most_lean in _LEANS:
        for _ in range(_MOST_CHECKS):
            for _ in range(_ROUNDS_UNCHECKED):
                number += 1
                launch(_choose, slots, device, charts, borders, most_lean)
                launch(_merge, slots, device, charts, borders, number, last_merge, grain=1 << 15)
                launch(_survey, count, device, faces, neighbours, charts, borders, grain=2048)
            if read(last_merge)[0] < number:
                break
    return Charts(of_faces, neighbours, shadows, areas)
