"""Inside as what a flood from far away cannot reach.

Samples near a triangle form a dam that is thick enough to close the gaps. The flood fills what lies outside it,
and then runs on toward the triangles, downhill in distance, never along an edge that one of them crosses.
"""

import math
from dataclasses import replace

import warp as wp

from warpvdb._grid.nearby import locate
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, reinterpreted
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs, find_pairs, guess_leaves
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.sign.air import fill_pockets
from warpvdb._solid.sign.barriers import crossed_edges
from warpvdb._solid.triangles import Triangles

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _build_dam(first: int, squares: wp.array[float], radius: float, dam: wp.array[wp.uint64]) -> None:
    """A thread sets the samples of one word that are within the radius of a face."""
    i = first + wp.tid()
    word = wp.uint64(0)
    for place in range(64):
        word |= wp.where(squares[64 * i + place] < radius * radius, bit(place), NO_BITS)
    dam[i] = word


@wp.kernel
def _run_downhill(
    first: int,
    dry: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    squares: wp.array[float],
    blocked: wp.array2d[wp.uint64],
    radius: float,
    still_dry: wp.array[wp.uint64],
) -> None:
    """A thread wets the samples of one word that have a wet neighbour farther from the faces."""
    i = first + wp.tid()
    word = dry[i]
    left = dry[i]
    while left != NO_BITS:
        place = lowest_bit(left)
        left &= left - ONE_BIT
        square = squares[64 * i + place]
        way = int(0)
        while way < 6 and square < radius * radius:
            axis = way >> 1
            ahead = way & 1
            step = wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2)) * (2 * ahead - 1)
            other = locate(neighbors, i >> 3, wp.vec3i(i & 7, place >> 3, place & 7) + step)
            edge = wp.where(ahead == 1, other, wp.vec2i(i, place))
            if not has_bit(dry[other[0]], other[1]) and not has_bit(blocked[axis, edge[0]], edge[1]):
                if squares[64 * other[0] + other[1]] > square:
                    word &= ~bit(place)
            way += 1
    still_dry[i] = word


def flood_inside(triangles: Triangles, gaps: float) -> tuple[Occupancy, Pairs]:
    device = triangles.device
    radius = math.hypot(gaps / 2, 0.5) + 0.01  # every edge through a slit has an end this near its side
    pairs = find_pairs(triangles, radius + 1.5, guess_leaves(triangles))
    words = 8 * pairs.layout.count
    squares = squares_within(triangles, pairs.layout.packed(pairs.layout.all_set()), radius + 1)
    dam = empty(words, wp.uint64, device)
    launch(_build_dam, words, device, squares, radius, dam, grain=1024)
    solid, _ = fill_pockets(Occupancy(pairs.layout, dam))

    blocked = crossed_edges(triangles.points, reinterpreted(triangles.faces, wp.int32), pairs, triangles.has_area).once
    dry = solid.inside
    spare = empty(words, wp.uint64, device)
    for _ in range(math.ceil(radius * math.sqrt(3)) + 1):
        launch(_run_downhill, words, device, dry, solid.neighbors, squares, blocked, radius, spare, grain=256)
        dry, spare = spare, dry
    return replace(solid, inside=dry), pairs
