"""The part of the winding number that open rims contribute.

The generalized winding number at a sample is the signed count of triangles below it, a whole number, plus the
solid angle of curtains that rise from the rims. So holes cost by their rims, not by the mesh's size. A far stretch
of rim is taken as a chord and a dipole.

Sums are vec4: the gradient of the solid angle, and the solid angle.
"""

import math

import warp as wp

from warpvdb._sampling.fixed_point import STEP, sample_point, turn
from warpvdb._sampling.rim_tree import RimNode, RimTree, node_place

SPHERE = wp.constant(4.0 * math.pi)


@wp.func
def edge_sum(tree: RimTree, first_edge: int, last_edge: int, ijk: wp.vec3i) -> wp.vec4:
    """For the chord from the tail of one edge to the head of another."""
    tail, head = tree.tails[first_edge] - sample_point(ijk), tree.heads[last_edge] - sample_point(ijk)
    twist = turn(tail, head)
    if tail[2] == head[2] and twist == wp.int64(0):
        return wp.vec4()
    a, b = wp.vec3(tail) * STEP, wp.vec3(head) * STEP
    to_a, to_b = wp.length(a), wp.length(b)
    # |v| + v.z, without the cancellation straight above a rim.
    above_a = wp.where(a[2] > 0.0, to_a + a[2], wp.div_approx(a[0] * a[0] + a[1] * a[1], to_a - a[2]))
    above_b = wp.where(b[2] > 0.0, to_b + b[2], wp.div_approx(b[0] * b[0] + b[1] * b[1], to_b - b[2]))
    angle = 2.0 * wp.atan2(float(twist) * (STEP * STEP), above_a * above_b + a[0] * b[0] + a[1] * b[1])
    normal = wp.cross(a, b - a)
    both, inner = to_a * to_b, wp.dot(a, b)
    opening = wp.where(inner > 0.0, both + inner, wp.div_approx(wp.length_sq(normal), both - inner))
    pull = normal * wp.div_approx(to_a + to_b, wp.max(both * opening, 1.0e-20))
    return wp.vec4(pull[0], pull[1], pull[2], angle)


@wp.func
def radius_of(node: RimNode) -> float:
    return 0.5 * wp.length(node.high - node.low)


@wp.func
def _toward(node: RimNode, point: wp.vec3) -> wp.vec3:
    return (node.low + node.high) * 0.5 - point


@wp.func
def is_far(node: RimNode, point: wp.vec3, half_side: float, tolerance: float) -> bool:
    """Whether a node's dipole, taken as linear, serves a whole cube around `point`."""
    outside = wp.max(node.low - point, point - node.high)
    if wp.max(outside[0], outside[1]) < half_side + 0.01 and node.low[2] < point[2] + half_side:
        return False  # its curtains may pass through
    distance = wp.length(_toward(node, point)) - 1.74 * half_side
    radius = radius_of(node)
    square = distance * distance
    error = node.bulk * (radius * distance + 9.0 * half_side * half_side)
    return distance > 2.0 * (radius + half_side) + 0.01 and error < tolerance * square * square


@wp.func
def dipole_sum(node: RimNode, point: wp.vec3) -> wp.vec4:
    away = _toward(node, point)
    inverse = wp.div_approx(1.0, wp.length(away))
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
def _distance_to_edge(tree: RimTree, edge: int, point: wp.vec3) -> float:
    a = wp.vec3(tree.tails[edge]) * STEP - point
    step = wp.vec3(tree.heads[edge] - tree.tails[edge]) * STEP
    return wp.length(a + step * wp.clamp(-wp.dot(a, step) / wp.max(wp.length_sq(step), 1.0e-20), 0.0, 1.0))


@wp.func
def subtree_sum(tree: RimTree, top: int, root: int, ijk: wp.vec3i, tolerance: float) -> tuple[wp.vec4, float]:
    """The sum over one node, and a distance within which none of its edges comes."""
    point = wp.vec3(ijk)
    total = wp.vec4()
    clearance = float(1.0e9)
    end = wp.min((root + 1) << (2 * top), tree.tails.shape[0])
    at = wp.vec2i(top, root)
    while (at[1] << (2 * at[0])) < end:
        chords = wp.vec4i(at[1], at[1], -1, -1)
        if at[0] > 0:
            node = tree.nodes[node_place(at[0], at[1])]
            if not is_far(node, point, 0.0, tolerance):
                at = wp.vec2i(at[0] - 1, 4 * at[1])
                continue
            total += dipole_sum(node, point)
            clearance = wp.min(clearance, wp.length(_toward(node, point)) - radius_of(node))
            chords = node.chords
        else:
            clearance = wp.min(clearance, _distance_to_edge(tree, at[1], point))
        while chords[0] >= 0:
            total += edge_sum(tree, chords[0], chords[1], ijk)
            chords = wp.vec4i(chords[2], chords[3], -1, -1)
        at = node_after(at[0], at[1], top)
    return total, clearance


@wp.func
def slope_of(total: wp.vec4) -> float:
    """Of the winding number, per voxel."""
    return wp.length(wp.vec3(total[0], total[1], total[2])) / SPHERE


@wp.func
def short_of_half(total: wp.vec4) -> float:
    """How far the winding number is from the nearest cap's."""
    return 0.5 - wp.abs(total[3] / SPHERE - wp.round(total[3] / SPHERE))
