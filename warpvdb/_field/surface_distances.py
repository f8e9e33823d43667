"""Distances to a field's own marching surface, up to a few leaves away: the nearest vertex, then the faces around it.

Its faces are no larger than a cell, so this is exact but where two parts of the surface are almost equally near.
"""

import math

import numpy as np
import warp as wp

from warpvdb._field.nearest_vertices import LONGEST_REACH, NO_VERTEX, edge_of, nearest_vertices, square_of
from warpvdb._field.off_band import INSIDE, FieldView, row_or_side
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.directory import GridView, row_of
from warpvdb._grid.keys import voxel_at
from warpvdb._grid.leaves import LeafView, Leaves, find_twin, first_row, leaves_from_masks
from warpvdb._grid.masks import BYTE
from warpvdb._grid.morphology import dilate
from warpvdb._grid.sets import masks_within
from warpvdb._mesh.adjacency import next_edge
from warpvdb._runtime.atomics import exchange_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, lowest_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import greater, lesser
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, reinterpreted, require_memory, zeros
from warpvdb._runtime.structs import make
from warpvdb._surface.marching import Contour, edge_start

wp.set_module_options(FORWARD_ONLY)

FARTHEST = math.sqrt(LONGEST_REACH**2 - 1)  # voxels

_BYTES_PER_LEAF = 3 * 4 * 512


@wp.struct
class Fans:
    """The faces around each vertex, as a chain of the half-edges that leave it."""

    points: wp.array[wp.vec3]
    corners: wp.array[int]
    heads: wp.array[int]
    links: wp.array[int]
    vertices: wp.array[int]  # entry 3·row + axis has the vertex on that edge of a voxel


@wp.kernel
def _chain_corners(first: int, fans: Fans) -> None:
    edge = first + wp.tid()
    fans.links[edge] = exchange_int32(fans.heads, fans.corners[edge], edge)


@wp.kernel
def _index_vertices(first: int, grid: GridView, edges: wp.array[wp.vec4i], fans: Fans, is_open: wp.array[int]) -> None:
    """In a closed fan each neighbour comes twice."""
    v = first + wp.tid()
    fans.vertices[3 * int(row_of(grid, 0, edge_start(edges[v]))) + edges[v][3]] = v
    edge, unpaired = at(fans.heads, v), int(0)
    while edge >= 0:
        unpaired ^= fans.corners[next_edge(edge)] ^ fans.corners[next_edge(next_edge(edge))]
        edge = at(fans.links, edge)
    if unpaired != 0:
        is_open[0] = 1


@wp.func
def _square_to_segment(end: wp.vec3, point: wp.vec3) -> float:
    """The segment starts at zero."""
    share = lesser(greater(wp.dot(point, end) / greater(wp.length_sq(end), 1.0e-20), 0.0), 1.0)
    return wp.length_sq(point - share * end)


@wp.func
def _square_to_fans(fans: Fans, nearest: int, sample: wp.vec3) -> float:
    """Goes on to a neighbour's fan while the closest point lies on the rim of this one."""
    vertex, best = int(nearest), wp.length_sq(sample - fans.points[nearest])
    while vertex >= 0:
        hub, edge = fans.points[vertex], at(fans.heads, vertex)
        point, here, onward = sample - hub, float(best), int(-1)
        while edge >= 0:
            one, other = at(fans.corners, next_edge(edge)), at(fans.corners, next_edge(next_edge(edge)))
            a, b = fans.points[one] - hub, fans.points[other] - hub
            edge = at(fans.links, edge)
            if greater(wp.dot(point, a), wp.dot(point, b)) > 0.0:  # else the hub is this face's closest point
                normal = wp.cross(a, b)
                area, turned = wp.length_sq(normal), wp.cross(normal, point)
                to_a, to_b = wp.dot(turned, b), -wp.dot(turned, a)  # the foot's weights, times `area`
                square, beyond = lesser(_square_to_segment(a, point), _square_to_segment(b, point)), int(-1)
                if to_a + to_b >= area:
                    to_rim = _square_to_segment(b - a, point - a)
                    beyond = wp.where(to_a > to_b, one, other)
                    square = lesser(square, to_rim)
                elif lesser(to_a, to_b) > 0.0:
                    square = wp.dot(normal, point) * wp.dot(normal, point) / area
                if square < here or (square == here and beyond > onward):  # the chain's order must not matter
                    here = square
                    onward = beyond
        vertex = wp.where(here < best, onward, -1)
        best = here
    return best


@wp.func
def _is_inside(field: FieldView, ijk: wp.vec3i) -> bool:
    row = row_or_side(field, 0, ijk)
    if row < 0:
        return row == INSIDE
    return field.values[row, 0] < 0.0


@wp.func
def with_side(field: FieldView, ijk: wp.vec3i, distance: float) -> float:
    return wp.where(_is_inside(field, ijk), -greater(distance, 1.2e-38), distance)


@wp.kernel
def _mark_wanted(
    first: int,
    leaves: LeafView,
    candidates: wp.array[int],
    field: FieldView,
    outside: wp.vec2,
    inside: wp.vec2,
    masks: wp.array[wp.uint64],
) -> None:
    """`outside` and `inside` are the ranges of squared distances that are wanted on each side."""
    i = first + wp.tid()
    word, left = at(masks, i), at(leaves.masks, i)
    while left != NO_BITS:
        place, rest = lowest_bit(left), left & (left - ONE_BIT)
        square = square_of(at(candidates, 64 * i + place))
        if_outside = square >= outside[0] and square <= outside[1]
        wanted = bool(square >= inside[0] and square <= inside[1])
        if wanted != if_outside:
            wanted = wanted == _is_inside(field, voxel_at(leaves.keys[i >> 3], i & 7, place))
        word |= wp.where(wanted, left ^ rest, NO_BITS)
        left = rest
    masks[i] = word


@wp.kernel
def _measure(
    first: int,
    leaves: LeafView,
    around: LeafView,
    candidates: wp.array[int],
    field: FieldView,
    fans: Fans,
    reach: float,
    distances: wp.array[float],
) -> None:
    """A thread takes one column of a word."""
    item = first + wp.tid()
    i, y = item >> 3, item & 7
    left = leaves.masks[i] & (BYTE << wp.uint64(8 * y))
    if left == NO_BITS:
        return
    row = int(first_row(leaves, i >> 3, i & 7)) + bits_below(leaves.masks[i], 8 * y)
    word = 8 * find_twin(around, leaves, i >> 3) + (i & 7)
    while left != NO_BITS:
        ijk, distance = voxel_at(leaves.keys[i >> 3], i & 7, lowest_bit(left)), float(reach)
        candidate = candidates[64 * word + lowest_bit(left)]
        if candidate < NO_VERTEX:
            edge = edge_of(candidate, ijk)
            vertex = fans.vertices[3 * int(row_of(field.grid, 0, edge_start(edge))) + edge[3]]
            distance = wp.sqrt(_square_to_fans(fans, vertex, wp.vec3(ijk)))
        distances[row] = with_side(field, ijk, distance)
        row += 1
        left &= left - ONE_BIT


def _squares_between(low: float, high: float) -> wp.vec2:
    """Where the nearest vertex of a point at such a distance may be. No point of a face is a voxel from its corners."""
    return wp.vec2(max(low, 0.0) ** 2 - 0.05, high**2 + 1 if high >= 0 else -1.0)


class MarchedSurface:
    """The contour of one field, in voxel units and with its edges."""

    def __init__(self, field: SparseField, contour: Contour) -> None:
        device, corners = field.grid.device, reinterpreted(contour.faces, wp.int32)
        points = reinterpreted(contour.vertices, wp.vec3)
        self._field, self._contour, self._is_open = field, contour, zeros(1, wp.int32, device)
        self._fans = make(
            Fans,
            points=points,
            corners=corners,
            heads=full(points.size, -1, wp.int32, device),
            links=empty(corners.size, wp.int32, device),
            vertices=empty(3 * field.values.size, wp.int32, device),
        )
        launch(_chain_corners, corners.size, device, self._fans)
        launch(_index_vertices, points.size, device, field.grid.view, contour.edges, self._fans, self._is_open)

    def is_closed(self) -> bool:
        return not read(self._is_open)[0]

    def distances_between(self, low: float, high: float) -> tuple[Leaves, wp.array]:
        """At least the samples whose signed distance lies between these, and their distances; all in voxels.

        Neither may be larger than FARTHEST. If the range holds zero, the field's own voxels are among the samples.
        """
        field, device, reach = self._field, self._field.grid.device, max(-low, high)
        around = dilate(field.grid.leaves, np.array([math.ceil(reach)]), 26)
        require_memory(_BYTES_PER_LEAF * around.count, device, f"measuring {reach:g} voxels from the surface")
        candidates, words = nearest_vertices(self._contour, around, math.hypot(reach, 1)), 8 * around.count
        masks = masks_within(around, field.grid.leaves) if low < 0 < high else zeros(words, wp.uint64, device)
        ranges = _squares_between(low, high), _squares_between(-high, -low)
        launch(_mark_wanted, words, device, around.view, candidates, field.view, *ranges, masks, grain=256)
        leaves = leaves_from_masks(around.keys, masks, around.starts)
        distances = empty(leaves.num_voxels, wp.float32, device)
        inputs = leaves.view, around.view, candidates, field.view, self._fans, reach
        launch(_measure, 64 * leaves.count, device, *inputs, distances, grain=256)
        return leaves, distances
