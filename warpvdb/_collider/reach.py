"""A hull's error: how far it reaches from the solid.

Its faces are searched by branch and bound. No point of a triangular cell is farther from the solid than the cell's
middle plus its radius, nor farther than its corners are from any one triangle of the mesh. A cell is split until that
bound is not worth pursuing, so a hole cannot hide between samples. All cells of one generation are examined at once. A
cavity that the faces do not cross is found by climbing away from the surface from points inside the hull.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._bvh.layout import corners_of
from warpvdb._collider.parts import Hulls, Part, random_vertex, run_within, upload_hulls
from warpvdb._collider.solids import Solid, Solids, contains, nearest_triangle, spread_for, spread_item
from warpvdb._mesh.closest_point import closest_weights, longest_side_first, mix
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read_array, upload, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

# The true error is at most this share above the one that is found: while parts are compared, and in the end.
ROUGH = 0.3
CLOSE = 0.05
_LEAST_RADIUS = wp.constant(0.025)  # of a cell, as a share of the error
_SEEDS = wp.constant(32)  # inside each hull
_CLIMBS = wp.constant(12)
_FINEST = wp.constant(1e-3)  # a cell of this radius that is not near the largest error holds no more of it
_ON_SURFACE = wp.constant(1e-5)
_MOST_HALVINGS = wp.constant(4)  # from a cell to its children
_MORE_HALVINGS = {"cpu": 0, "cuda": 2}  # a GPU gains more by fewer generations than it loses by more cells
_MOST_CELLS = 2**21  # that are examined at once


@wp.struct
class _Cell:
    corners: wp.mat33
    hull: int
    triangle: int  # of the mesh, that is nearest to its middle
    radius: float
    distance: float  # of its middle from the surface, negative if that is known to be inside
    bound: float
    known: float  # the hull's error when it was split


@wp.func
def _examine(solid: Solid, given: _Cell, found: wp.array[int]) -> _Cell:
    """A cell that cannot exceed the known error is not asked whether it lies in the solid.

    `found` holds floats' bits, which sort alike.
    """
    cell = given
    a = cell.corners[0]
    b = cell.corners[1]
    c = cell.corners[2]
    middle = (a + b + c) / 3.0
    cell.radius = wp.sqrt(wp.max(wp.length_sq(a - middle), wp.max(wp.length_sq(b - middle), wp.length_sq(c - middle))))
    distance, triangle = nearest_triangle(solid, middle, cell.triangle)
    farthest = wp.max(triangle_distance_sq(solid.frames, triangle, a), triangle_distance_sq(solid.frames, triangle, b))
    cell.triangle = triangle
    cell.distance = distance
    cell.bound = wp.sqrt(wp.max(farthest, triangle_distance_sq(solid.frames, triangle, c)))
    if cell.bound > cell.known:
        if contains(solid, middle):
            cell.distance = -distance
            cell.bound = wp.min(cell.bound, cell.radius - distance)
        else:
            max_int32(found, cell.hull, wp.cast(distance, wp.int32))
    return cell


@wp.func
def _climb(solid: Solid, hulls: Hulls, hull: int, seed: int) -> float:
    """The farthest from the solid that a walk from a random point of the hull gets."""
    state = wp.rand_init(1, seed)
    point = wp.vec3()
    for _corner in range(4):
        point += 0.25 * random_vertex(hulls, hull, wp.randf(state))
    if contains(solid, point):
        return 0.0
    distance, triangle = nearest_triangle(solid, point, 0)
    best = float(distance)
    if distance < _ON_SURFACE:  # rounding would say which way is out
        return best
    stride = float(0.9)  # of the distance, so that no step crosses the surface
    for _step in range(_CLIMBS):
        a, b, c = corners_of(solid.corners, triangle)
        away = wp.normalize(point - mix(a, b, c, closest_weights(a, b, c, point)))
        length = run_within(hulls, hull, point, away, stride * distance)
        point += length * away
        before = float(distance)
        distance, triangle = nearest_triangle(solid, point, triangle)
        best = wp.max(best, distance)
        if length < stride * before:  # it is on a face, and those are searched anyway
            break
        if distance < before + 0.5 * length:
            stride *= 0.5
    return best


@wp.kernel
def _survey(
    first: int, solids: wp.array[Solid], hulls: Hulls, spread: int, cells: wp.array[_Cell], found: wp.array[int]
) -> None:
    """A thread climbs from one seed or, after those, examines one face."""
    i = spread_item(first + wp.tid(), spread)
    if i < 0:
        return
    face = i - _SEEDS * hulls.meshes.shape[0]
    if face < 0:
        error = _climb(solids[hulls.meshes[i // _SEEDS]], hulls, i // _SEEDS, i % _SEEDS)
        max_int32(found, i // _SEEDS, wp.cast(error, wp.int32))
        return
    hull = run_of(hulls.face_starts, face)
    rows = hulls.faces[face] + wp.vec3i(hulls.vertex_starts[hull])
    cell = _Cell()
    cell.hull = hull
    cell.corners = wp.matrix_from_rows(hulls.vertices[rows[0]], hulls.vertices[rows[1]], hulls.vertices[rows[2]])
    cells[face] = _examine(solids[hulls.meshes[hull]], cell, found)


@wp.kernel
def _count_children(
    first: int,
    cells: wp.array[_Cell],
    floors: wp.array[float],
    slack: float,
    more: int,
    found: wp.array[int],
    starts: wp.array[int],
) -> None:
    """A thread decides how often to halve one cell. An error that is found to be under the floor truly is."""
    i = first + wp.tid()
    cell = cells[i]
    best = wp.cast(found[cell.hull], wp.float32)
    level = wp.where(best <= floors[cell.hull], floors[cell.hull], (1.0 + slack) * best)
    finest = wp.max(_LEAST_RADIUS * level, wp.where(cell.distance < 0.5 * level, _FINEST, 0.02 * _FINEST))
    starts[i] = 0
    if cell.bound > level and cell.radius > finest:
        # Two halvings about halve the radius, and with it what the bound has over the middle.
        shrinking = wp.min((cell.bound - cell.distance) / wp.max(level - cell.distance, 1.0e-12), cell.radius / finest)
        starts[i] = 1 << (wp.clamp(int(2.0 * wp.log2(shrinking)), 1, _MOST_HALVINGS) + more)
        cells[i].known = best


@wp.kernel
def _pursue(
    first: int,
    solids: wp.array[Solid],
    meshes: wp.array[int],
    parents: wp.array[_Cell],
    starts: wp.array[int],
    spread: int,
    cells: wp.array[_Cell],
    found: wp.array[int],
) -> None:
    """A thread examines one child. The bits of its number say which half it takes, each across the longest side."""
    i = spread_item(first + wp.tid(), spread)
    if i < 0:
        return
    parent = run_of(starts, i)
    cell = parents[parent]
    bit = (starts[parent + 1] - starts[parent]) >> 1
    while bit > 0:
        near, far, apex, _turn = longest_side_first(cell.corners[0], cell.corners[1], cell.corners[2])
        cell.corners = wp.matrix_from_rows(
            wp.where((i - starts[parent]) & bit != 0, far, near), 0.5 * (near + far), apex
        )
        bit >>= 1
    cells[i] = _examine(solids[meshes[cell.hull]], cell, found)


def _halves(cells: wp.array) -> list[wp.array]:
    """Between two hulls if there are several, so that no hull's search depends on the others."""

    def hull_at(row: int) -> int:
        return int(part(cells, row, row + 1).numpy()["hull"][0])

    rows = range(cells.size)
    hull = hull_at(cells.size // 2)
    ends = bisect_left(rows, hull, key=hull_at), bisect_right(rows, hull, key=hull_at)
    middle = next((end for end in ends if 0 < end < cells.size), cells.size // 2)
    return [part(cells, 0, middle), part(cells, middle, cells.size)]


def measure(solids: Solids, parts: Sequence[Part], floors: Sequence[float], slack: float = ROUGH) -> None:
    """Sets each part's error. One that is under its mesh's floor is only known to be so, and may be too low."""
    if not parts:
        return
    device = solids.device
    hulls = upload_hulls(parts, device)
    found = zeros(len(parts), wp.int32, device)
    own_floors = upload(np.array([floors[each.mesh] for each in parts], np.float32), wp.float32, device)
    waiting = [empty(hulls.faces.size, _Cell, device)]
    count = _SEEDS * len(parts) + hulls.faces.size
    spread = spread_for(count, device)
    launch(_survey, count * spread, device, solids.table, hulls, spread, waiting[0], found, grain=32)
    more = _MORE_HALVINGS["cuda" if device.is_cuda else "cpu"]
    while waiting:
        parents = waiting.pop()
        starts = empty(parents.size + 1, wp.int32, device)
        launch(_count_children, parents.size, device, parents, own_floors, slack, more, found, starts)
        count = to_offsets(starts)
        if count > _MOST_CELLS:
            waiting += _halves(parents)
        elif count:
            cells = empty(count, _Cell, device)
            spread = spread_for(count, device)
            launch(
                _pursue,
                count * spread,
                device,
                solids.table,
                hulls.meshes,
                parents,
                starts,
                spread,
                cells,
                found,
                grain=64,
            )
            waiting.append(cells)
    for each, error in zip(parts, read_array(found).view(np.float32).tolist(), strict=True):
        each.error = max(each.error, error)
