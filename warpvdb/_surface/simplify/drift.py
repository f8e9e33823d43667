"""A quick bound on how far the surface has moved: the sum of its steps (Cohen, Manocha and Olano 1997).

Seen along a direction that all their faces face, the old fan and the new one cover the same polygon. Matching their
points along it moves none farther than the largest difference in height, which is at a vertex or where edges cross.
The sum is nearly zero on flat regions and several times too large on curved ones.
"""

import warp as wp

from warpvdb._bvh.joining import point_at
from warpvdb._mesh.closest_point import perpendicular
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._surface.simplify.surface import (
    MOST_VALENCE,
    OPEN,
    TOO_FAR,
    Collapses,
    Fan,
    Surface,
    fan_entry,
    fan_hub,
    on_edge,
    winning_fan,
)

wp.set_module_options(FORWARD_ONLY)

_Spokes = wp.types.matrix((MOST_VALENCE, 3), wp.float64)
_ZERO = wp.constant(wp.float64(0.0))
_SLACK = wp.constant(wp.float64(1.0e-7))  # a point on an edge counts for the faces on both sides


@wp.func
def _area(a: wp.vec3d, b: wp.vec3d) -> wp.float64:
    return a[0] * b[1] - a[1] * b[0]


@wp.func
def _height_of(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d) -> wp.float64:
    """How far a triangle is above or below the origin. Zero if it is beside it, and infinite if it faces down."""
    weights = wp.vec3d(_area(b, c), _area(c, a), _area(a, b))
    total = weights[0] + weights[1] + weights[2]
    if not total > _SLACK * (wp.length_sq(b - a) + wp.length_sq(c - a)):
        return wp.float64(wp.inf)
    if wp.min(weights) < -_SLACK * total:
        return _ZERO
    return wp.abs(wp.dot(weights, wp.vec3d(a[2], b[2], c[2]))) / total


@wp.func
def _height_between(spoke: wp.vec3d, a: wp.vec3d, b: wp.vec3d) -> wp.float64:
    """Where segment ab passes over or under the one from the origin to `spoke`; else zero."""
    before = _area(spoke, a)
    after = _area(spoke, b)
    if before * after >= _ZERO:
        return _ZERO
    point = a + (b - a) * (before / (before - after))
    along = (point[0] * spoke[0] + point[1] * spoke[1]) / (spoke[0] * spoke[0] + spoke[1] * spoke[1])
    return wp.where(along < -_SLACK or along > wp.float64(1.0) + _SLACK, _ZERO, wp.abs(point[2] - along * spoke[2]))


@wp.func
def _step(surface: Surface, fan: Fan, target: wp.vec3d) -> wp.float64:
    # No point moves farther than the two ends do, whichever way the faces face.
    ends = point_at(surface.points, fan.owner) - target, point_at(surface.points, fan.partner) - target
    farthest = wp.max(wp.length(ends[0]), wp.length(ends[1]))
    if (surface.flags[fan.owner] & OPEN) != 0:  # the outline changes too
        return farthest
    up = wp.vec3d()
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        hub = point_at(surface.points, fan_hub(fan, i))
        up += wp.normalize(wp.cross(point_at(surface.points, entry[0]) - hub, point_at(surface.points, entry[1]) - hub))
    up = wp.normalize(up)
    across = perpendicular(up)
    frame = wp.matrix_from_rows(across, wp.cross(up, across), up)
    owner = frame * (point_at(surface.points, fan.owner) - target)
    partner = frame * (point_at(surface.points, fan.partner) - target)

    height = wp.float64(0.0)
    spokes = _Spokes()
    count = int(0)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        b = frame * (point_at(surface.points, entry[0]) - target)
        c = frame * (point_at(surface.points, entry[1]) - target)
        height = wp.max(height, _height_of(wp.where(i < fan.own, owner, partner), b, c))
        if not on_edge(fan, i, entry):
            height = wp.max(height, _height_of(-owner, b - owner, c - owner))
            height = wp.max(height, _height_of(-partner, b - partner, c - partner))
            spokes[count] = b
            count += 1
    for i in range(fan.size):
        end = frame * (point_at(surface.points, fan_entry(surface, fan, i)[0]) - target)
        for k in range(count):
            height = wp.max(height, _height_between(spokes[k], wp.where(i < fan.own, owner, partner), end))
    return wp.min(height, farthest)


@wp.kernel
def _refuse_drift(first: int, surface: Surface, collapses: Collapses, most: float) -> None:
    if first + wp.tid() >= collapses.counts[0]:
        return
    owner = collapses.winners[first + wp.tid()]
    if collapses.refused[owner] != 0:
        return
    fan = winning_fan(surface, collapses, owner)
    before = float(0.0)
    for i in range(fan.size):
        before = wp.max(before, surface.drift[fan_entry(surface, fan, i)[2]])
    collapses.drift[owner] = before + float(_step(surface, fan, point_at(collapses.targets, owner)))
    if not collapses.drift[owner] <= most:
        collapses.refused[owner] = TOO_FAR


def refuse_drift(surface: Surface, collapses: Collapses, threads: int, most: float) -> None:
    launch(_refuse_drift, threads, surface.points.device, surface, collapses, most, grain=128)
