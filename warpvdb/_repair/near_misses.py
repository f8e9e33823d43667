"""Pairs of faces that are apart, but that other programs take for crossing.

The usual test of two triangles (Larsen's, in PQP, FCL and MeshLib) seeks the nearest points of their edges, and tries
the direction between those. In a narrow gap, rounding can choose a pair of points that is only as good as the nearest,
and whose direction does not part the two.
"""

import warp as wp

from warpvdb._mesh.closest_point import shortest_between
from warpvdb._repair.surface import ONE

WIDEST_DOUBTFUL_GAP = 2e-5  # of the longest side: the cube root of the tie below
_TIE = wp.constant(wp.float64(2.0**-48))  # of a coordinate: what float64 may get a distance wrong by


@wp.func
def _shortest_step(one: wp.mat33d, other: wp.mat33d, pair: int) -> wp.vec3d:
    """From an edge of one triangle to an edge of the other. There are nine such pairs."""
    along = one[(pair // 3 + 1) % 3] - one[pair // 3]
    return shortest_between(along, other[pair % 3] - one[pair // 3], other[(pair + 1) % 3] - other[pair % 3])


@wp.func
def _parts(direction: wp.vec3d, one: wp.mat33d, other: wp.mat33d) -> bool:
    low = one @ direction
    high = other @ direction
    return wp.max(low) < wp.min(high) or wp.max(high) < wp.min(low)


@wp.func
def is_near_miss(corners: wp.mat33d, other_corners: wp.mat33d) -> bool:
    """For two triangles that are apart and share no corner."""
    origin = corners[0]
    shift = wp.matrix_from_rows(origin, origin, origin)
    one = corners - shift
    other = other_corners - shift
    if _parts(wp.cross(one[1], one[2]), one, other):
        return False
    if _parts(wp.cross(other[1] - other[0], other[2] - other[0]), one, other):
        return False
    nearest = wp.float64(wp.inf)
    nearest_failure = wp.float64(wp.inf)
    pair = int(0)
    while pair < 9:
        step = _shortest_step(one, other, pair)
        nearest = wp.min(nearest, wp.length(step))
        if not _parts(step, one, other):
            nearest_failure = wp.min(nearest_failure, wp.length(step))
        pair += 1
    return nearest_failure <= nearest + _TIE * wp.max(ONE, wp.max(wp.abs(origin)))
