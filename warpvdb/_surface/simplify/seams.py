"""Seams, where the look of a mesh jumps, and how a collapse carries the look along.

The corners at a vertex that look alike form a wedge (Hoppe 1996). A vertex on a seam has several.
"""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._runtime.indexing import at
from warpvdb._surface.simplify.surface import Surface

# A face's own mapping is carried on to the far end of the edge, which overstates what the new faces show.
_SLIP_SHARE = wp.constant(wp.float64(0.1))
_ZERO = wp.constant(wp.float64(0.0))


class Seams(NamedTuple):
    wedges: wp.array  # (F,) vec3i: a number for each corner, the same within a wedge
    uv: wp.array | None  # vec2 for each such number
    pins_all: bool  # the look holds only at the vertices as they are, so none may move


@wp.func
def wedge_at(surface: Surface, face: int, vertex: int) -> int:
    corners = triple_at(surface.faces, face)
    return triple_at(surface.wedges, face)[wp.where(corners[0] == vertex, 0, wp.where(corners[1] == vertex, 1, 2))]


@wp.func
def joined_wedge(surface: Surface, owner: int, partner: int, wedge: int) -> int:
    """The partner's wedge that one of the owner's becomes: the one that it shares a face with, if there is just one."""
    joined = int(wedge)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry = triple_at(surface.rings, i)
        if (entry[0] == partner or entry[1] == partner) and wedge_at(surface, entry[2], owner) == wedge:
            if joined != wedge and joined != wedge_at(surface, entry[2], partner):
                return wedge
            joined = wedge_at(surface, entry[2], partner)
    return joined


@wp.func
def texture_slip(surface: Surface, owner: int, partner: int) -> wp.float64:
    """The mean squared distance by which the texture slides over the owner's faces, if it goes onto the partner."""
    if surface.uv.shape[0] == 0:
        return _ZERO
    here = point_at(surface.points, owner)
    step = point_at(surface.points, partner) - here
    total = wp.float64(0.0)
    area = wp.float64(1.0e-40)
    wedge = int(-1)
    joined = int(-1)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry = triple_at(surface.rings, i)
        if wedge_at(surface, entry[2], owner) != wedge:
            wedge = wedge_at(surface, entry[2], owner)
            joined = joined_wedge(surface, owner, partner, wedge)
        b = point_at(surface.points, entry[0]) - here
        c = point_at(surface.points, entry[1]) - here
        normal = wp.cross(b, c)
        if wp.length_sq(normal) > _ZERO:
            uv_b = wp.vec2d(surface.uv[wedge_at(surface, entry[2], entry[0])] - surface.uv[wedge])
            uv_c = wp.vec2d(surface.uv[wedge_at(surface, entry[2], entry[1])] - surface.uv[wedge])
            carried = uv_b * wp.dot(wp.cross(step, c), normal) + uv_c * wp.dot(wp.cross(b, step), normal)
            miss = carried / wp.length_sq(normal) - wp.vec2d(surface.uv[joined] - surface.uv[wedge])
            uv_size = wp.length_sq(uv_b) + wp.length_sq(uv_c) + wp.float64(1.0e-30)
            slip = wp.length_sq(miss) * (wp.length_sq(b) + wp.length_sq(c)) / uv_size
            total += wp.length(normal) * wp.min(slip, wp.length_sq(step))
            area += wp.length(normal)
    return _SLIP_SHARE * total / area
