"""The part of the winding number that boundary loops contribute.

The generalized winding number at a sample is the signed count of triangles below it, a whole number, plus the
solid angle of curtains that rise from the loops. So holes cost by their loops, not by the mesh's size. A far stretch
of a loop is taken as a chord and a dipole.

Sums are vec4: the gradient of the solid angle, and the solid angle. Their terms have no branches, to run in lanes.
"""

import math

import warp as wp

from warpvdb._runtime.lanes import greater, lesser, quick_atan2, quick_sqrt
from warpvdb._runtime.records import record
from warpvdb._solid.sign.fixed_point import STEP, sample_point, turn
from warpvdb._solid.sign.winding.loop_tree import LoopNode, LoopTree, node_place

SPHERE = wp.constant(4.0 * math.pi)
ROUGH_ERROR = wp.constant(0.02)  # of a winding number that was summed to `rough_tolerance`


@record
class Chord:
    """From the tail of one edge to the head of another, as seen from a sample."""

    tail: wp.vec3
    head: wp.vec3
    step: wp.vec3
    twist: float  # around the sample's line along z; its sign is exact


@wp.func
def chord_from(tree: LoopTree, first_edge: int, last_edge: int, ijk: wp.vec3i) -> Chord:
    tail = tree.tails[first_edge] - sample_point(ijk)
    head = tree.heads[last_edge] - sample_point(ijk)
    twist = float(turn(tail, head)) * (STEP * STEP)
    return Chord(wp.vec3(tail) * STEP, wp.vec3(head) * STEP, wp.vec3(head - tail) * STEP, twist)


@wp.func
def _above(end: wp.vec3, length: float) -> wp.vec2:
    """|end| + end.z as a fraction, without the cancellation straight above a loop."""
    far_side = length + greater(end[2], -end[2])
    return wp.vec2(
        wp.where(end[2] > 0.0, far_side, end[0] * end[0] + end[1] * end[1]), wp.where(end[2] > 0.0, 1.0, far_side)
    )


@wp.func
def chord_sum(chord: Chord, rise: float) -> wp.vec4:
    """For the sample that lies `rise` above the one that it was seen from."""
    a = wp.vec3(chord.tail[0], chord.tail[1], chord.tail[2] - rise)
    b = wp.vec3(chord.head[0], chord.head[1], chord.head[2] - rise)
    level = a[0] * b[0] + a[1] * b[1]
    to_a = quick_sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2])
    to_b = quick_sqrt(b[0] * b[0] + b[1] * b[1] + b[2] * b[2])
    above_a = _above(a, to_a)
    above_b = _above(b, to_b)
    under = above_a[1] * above_b[1]
    angle = 2.0 * quick_atan2(chord.twist * under, above_a[0] * above_b[0] + level * under)
    normal = wp.cross(a, chord.step)
    both = to_a * to_b
    inner = level + a[2] * b[2]
    wide = both + greater(inner, -inner)
    opening = wp.where(inner > 0.0, wide, wp.length_sq(normal))
    pull = normal * wp.div_approx((to_a + to_b) * wp.where(inner > 0.0, 1.0, wide), greater(both * opening, 1.0e-20))
    return wp.vec4(pull[0], pull[1], pull[2], angle)


@wp.func
def radius_of(node: LoopNode) -> float:
    return 0.5 * quick_sqrt(wp.length_sq(node.high - node.low))


@wp.func
def _toward(node: LoopNode, point: wp.vec3) -> wp.vec3:
    return (node.low + node.high) * 0.5 - point


@wp.func
def is_far(node: LoopNode, point: wp.vec3, half_side: float, tolerance: float) -> bool:
    """Whether a node's dipole, taken as linear, serves a whole cube around `point`."""
    below = node.low - point
    beyond = point - node.high
    aside = greater(greater(below[0], beyond[0]), greater(below[1], beyond[1]))
    past_curtains = greater(aside - 0.01, below[2]) - half_side
    distance = quick_sqrt(wp.length_sq(_toward(node, point))) - 1.74 * half_side
    radius = radius_of(node)
    square = distance * distance
    error = node.bulk * (radius * distance + 9.0 * half_side * half_side)
    return (
        lesser(past_curtains, lesser(distance - 2.0 * (radius + half_side) - 0.01, tolerance * square * square - error))
        > 0.0
    )


@wp.func
def dipole_sum(node: LoopNode, point: wp.vec3) -> wp.vec4:
    away = _toward(node, point)
    inverse = wp.div_approx(1.0, quick_sqrt(greater(wp.length_sq(away), 1.0e-8)))
    along = wp.dot(node.area, away)
    pull = away * (3.0 * along * inverse * inverse) - node.area
    return wp.vec4(pull[0], pull[1], pull[2], along) * (inverse * inverse * inverse)


@wp.func
def node_after(level: int, index: int, top: int) -> wp.vec2i:
    """The level and index that a walk below level `top` comes to next. At `top` it is over."""
    next_level = int(level)
    next_index = index + 1
    while (next_index & 3) == 0 and next_level < top:
        next_index >>= 2
        next_level += 1
    return wp.vec2i(next_level, next_index)


@wp.func
def _distance_to_segment(tail: wp.vec3, step: wp.vec3) -> float:
    along = wp.div_approx(-wp.dot(tail, step), wp.length_sq(step) + 1.0e-20)
    return quick_sqrt(wp.length_sq(tail + step * lesser(greater(along, 0.0), 1.0)))


@wp.func
def _level(vector: wp.vec3) -> wp.vec3:
    return wp.vec3(vector[0], vector[1], 0.0)


@wp.func
def _off_column(center: wp.vec3, rise: float, radius: float) -> float:
    """How far from a column something acts that is spread over a ball: from its centre if far, its surface if near."""
    square = wp.length_sq(wp.vec3(center[0], center[1], greater(wp.abs(center[2]) - rise, 0.0))) + 1.0e-4
    return greater(wp.div_approx(square - radius * radius, quick_sqrt(square)), 0.01)


@record
class Sum:
    """At the middle of a column along z."""

    total: wp.vec4
    clearance: float  # no edge comes nearer
    bend: float  # the solid angle's second derivative along the column, as if nothing cancelled; true of a line


@wp.func
def no_sum() -> Sum:
    return Sum(wp.vec4(), 1.0e9, 0.0)


@wp.func
def rough_tolerance(tree: LoopTree) -> float:
    return wp.max(tree.tolerance, 0.1)


@wp.func
def plus_chord(so_far: Sum, chord: Chord, rise: float) -> Sum:
    """For a column that is twice `rise` high, and from whose lowest sample the chord was seen."""
    tail = chord.tail - wp.vec3(0.0, 0.0, rise)
    length = quick_sqrt(wp.length_sq(chord.step))
    gap = _off_column(tail + chord.step * 0.5, rise, 0.5 * length)
    if gap < length:
        gap = greater(_distance_to_segment(tail, chord.step) - rise, 0.01)
        gap = greater(gap, _distance_to_segment(_level(tail), _level(chord.step)))
    bend = wp.div_approx(lesser(length, 2.0 * gap), gap * gap * gap)
    return Sum(so_far.total + chord_sum(chord, rise), so_far.clearance, so_far.bend + bend)


@wp.func
def plus_subtree(so_far: Sum, tree: LoopTree, root: wp.vec2i, ijk: wp.vec3i, rise: float) -> Sum:
    """Adds the edges below a node, given as its level and index, to within `rough_tolerance`."""
    point = wp.vec3(ijk) + wp.vec3(0.0, 0.0, rise)
    end = wp.min((root[1] + 1) << (2 * root[0]), tree.tails.shape[0])
    summed = Sum(so_far.total, so_far.clearance, so_far.bend)
    at = wp.vec2i(root)
    while (at[1] << (2 * at[0])) < end:
        chords = wp.vec4i(at[1], at[1], -1, -1)
        if at[0] > 0:
            node = tree.nodes[node_place(at[0], at[1])]
            if not is_far(node, point, 0.0, rough_tolerance(tree)):
                at = wp.vec2i(at[0] - 1, 4 * at[1])
                continue
            away = _toward(node, point)
            radius = radius_of(node)
            gap = _off_column(away, rise, radius)
            summed.total = summed.total + dipole_sum(node, point)
            summed.clearance = lesser(summed.clearance, quick_sqrt(wp.length_sq(away)) - radius)
            summed.bend = summed.bend + wp.div_approx(3.0 * node.bulk, gap * gap * gap * gap)
            chords = node.chords
        while chords[0] >= 0:
            chord = chord_from(tree, chords[0], chords[1], ijk)
            summed = plus_chord(summed, chord, rise)
            if at[0] == 0:
                distance = _distance_to_segment(chord.tail - wp.vec3(0.0, 0.0, rise), chord.step)
                summed.clearance = lesser(summed.clearance, distance)
            chords = wp.vec4i(chords[2], chords[3], -1, -1)
        at = node_after(at[0], at[1], root[0])
    return summed


@wp.func
def slope_of(total: wp.vec4) -> float:
    """Of the winding number, per voxel."""
    return quick_sqrt(wp.length_sq(wp.vec3(total[0], total[1], total[2]))) * (1.0 / SPHERE)


@wp.func
def correction_of(total: wp.vec4) -> int:
    """The nearest whole number of turns."""
    return int(wp.rint(total[3] * (1.0 / SPHERE)))


@wp.func
def short_of_half(total: wp.vec4) -> float:
    """How far the winding number is from the nearest cap's."""
    turns = total[3] * (1.0 / SPHERE)
    return 0.5 - wp.abs(turns - wp.rint(turns))
