"""Each cell's vertex and flags. A cell sums over its leaf's triangles in their order, so results repeat exactly."""

from typing import NamedTuple

import warp as wp

from warpvdb._grid.keys import find_key, leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, grid_of_leaf, voxel_of_row
from warpvdb._grid.masks import span
from warpvdb._grid.triangles import PairedTriangles
from warpvdb._runtime.bits import lowest_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sort_pairs
from warpvdb._runtime.search import entry, first_above
from warpvdb._training.dual_grid.crossings import box_in_cells, crossing_height, turned, turned_back
from warpvdb._training.dual_grid.qef import least_in_unit_cube

wp.set_module_options(FORWARD_ONLY)

# The weights with which TRELLIS.2's dataset was made. A triangle's plane counts once for touching the cell, and once
# for each edge of the cell that it crosses.
_BOUNDARY_WEIGHT = wp.constant(wp.float64(0.2))
_CROSSING_WEIGHT = wp.constant(wp.float64(0.01))

_ZERO, _HALF, _ONE = (wp.constant(wp.float64(each)) for each in (0, 0.5, 1))
_SLACK = wp.constant(wp.float64(1e-7))  # cells; quick tests leave the close calls to `crossing_height`


class LeafLists(NamedTuple):
    """The triangles near each leaf, leaf after leaf."""

    starts: wp.array  # (L + 1,) int32
    faces: wp.array
    layers: wp.array  # for each axis a byte, with a bit for each layer of the leaf that the triangle's box touches


@wp.kernel
def _number_pairs(
    first: int,
    leaves: LeafView,
    pair_faces: wp.array[int],
    pair_keys: wp.array[wp.int64],
    face_starts: wp.array[int],
    numbers: wp.array[int],
    faces: wp.array[int],
) -> None:
    pair = first + wp.tid()
    grid = grid_of_leaf(face_starts, pair_faces[pair])
    leaf = find_key(leaves.keys, leaves.starts[grid], leaves.starts[grid + 1], pair_keys[pair])
    numbers[pair] = wp.where(leaf < 0, leaves.keys.shape[0], leaf)
    faces[pair] = pair_faces[pair]


@wp.kernel
def _list_entries(
    first: int,
    keys: wp.array[wp.int64],
    numbers: wp.array[int],
    listed: wp.array[int],
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    starts: wp.array[int],
    kept: wp.array[int],
    layers: wp.array[int],
) -> None:
    i = first + wp.tid()
    if i < starts.shape[0]:
        starts[i] = first_above(numbers, entry, 0, kept.shape[0], i - 1)
    if i < kept.shape[0]:
        if numbers[i] < keys.shape[0]:
            face, corner = faces[listed[i]], leaf_at(keys[numbers[i]]) * 8
            low, high = box_in_cells(points[face[0]], points[face[1]], points[face[2]])
            touched = int(0)
            for axis in range(3):
                touched |= span(low[axis] - corner[axis], high[axis] - corner[axis]) << (8 * axis)
            kept[i] = listed[i]
            layers[i] = touched


def list_by_leaf(leaves: Leaves, triangles: PairedTriangles, points: wp.array) -> LeafLists:
    device, count = leaves.device, triangles.pair_keys.shape[0]
    numbers, faces = empty(2 * count, wp.int32, device), empty(2 * count, wp.int32, device)
    pairs = triangles.pair_faces, triangles.pair_keys, triangles.face_starts
    launch(_number_pairs, count, device, leaves.view, *pairs, numbers, faces, grain=2048)
    sort_pairs(numbers, faces, count, leaves.count.bit_length())
    lists = LeafLists(*(empty(size, wp.int32, device) for size in (leaves.count + 1, count, count)))
    inputs = leaves.keys, numbers, faces, points, triangles.faces
    launch(_list_entries, max(count, leaves.count + 1), device, *inputs, *lists, grain=2048)
    return lists


# Sets of a cell's edges have a byte for each axis. In it, bit x + 2y + 4z is the edge that starts at that corner.


@wp.func
def _edges_across(normal: wp.vec3d, level: wp.float64, slack: wp.float64) -> int:
    """Those whose ends are not both clearly on one side of a plane."""
    above, below = int(0), int(0)
    for corner in range(8):
        height = wp.dot(normal, wp.vec3d(wp.vec3i(corner & 1, (corner >> 1) & 1, corner >> 2))) - level
        above |= int(height > slack) << corner
        below |= int(height < -slack) << corner
    along_x = ~((above & (above >> 1)) | (below & (below >> 1))) & 0x55
    along_y = ~((above & (above >> 2)) | (below & (below >> 2))) & 0x33
    along_z = ~((above & (above >> 4)) | (below & (below >> 4))) & 0x0F
    return along_x | (along_y << 8) | (along_z << 16)


@wp.func
def _inner_edges(cell: wp.vec3i, shape: wp.vec3i) -> int:
    """Those that do not lie on a side of the box."""
    x = wp.where(cell[0] > 0, 0x55, 0) | wp.where(cell[0] + 1 < shape[0], 0xAA, 0)
    y = wp.where(cell[1] > 0, 0x33, 0) | wp.where(cell[1] + 1 < shape[1], 0xCC, 0)
    z = wp.where(cell[2] > 0, 0x0F, 0) | wp.where(cell[2] + 1 < shape[2], 0xF0, 0)
    return (y & z) | ((x & z) << 8) | ((x & y) << 16)


@wp.func
def _separations(start: wp.vec3d, end: wp.vec3d, apex: wp.vec3d) -> int:
    """How many of the three axes across a side and a lattice axis part a triangle from the cell centred at zero."""
    step, count = end - start, int(0)
    one, other = wp.cross(step, start), wp.cross(step, apex)
    for k in range(3):
        radius = _HALF * (wp.abs(step[(k + 1) % 3]) + wp.abs(step[(k + 2) % 3]))
        count += (int(one[k] > radius) & int(other[k] > radius)) | (int(one[k] < -radius) & int(other[k] < -radius))
    return count


@wp.func
def _products(direction: wp.vec3d) -> wp.vec3d:
    return wp.vec3d(direction[1] * direction[2], direction[2] * direction[0], direction[0] * direction[1])


@wp.func
def _passes_through(start: wp.vec3d, step: wp.vec3d) -> bool:
    """Whether a segment meets the unit cube, which holds its low sides and not its high ones."""
    enter, leave = wp.float64(0.0), wp.float64(1.0)
    for axis in range(3):
        if step[axis] == _ZERO:
            if start[axis] < _ZERO or start[axis] >= _ONE:
                return False
        else:
            one, other = -start[axis] / step[axis], (_ONE - start[axis]) / step[axis]
            enter = wp.max(enter, wp.min(one, other))
            leave = wp.min(leave, wp.max(one, other))
    return enter <= leave


@wp.kernel
def _place_vertices(
    first: int,
    leaves: LeafView,
    starts: wp.array[int],
    listed: wp.array[int],
    layers: wp.array[int],
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    shared_edges: wp.array[wp.uint8],
    shape: wp.vec3i,
    fractions: wp.array2d[float],
    crossed: wp.array2d[wp.bool],
) -> None:
    row = first + wp.tid()
    leaf, cell = voxel_of_row(leaves, wp.int64(row))
    corner, own_layers = wp.vec3d(cell), (1 << (cell[0] & 7)) | (256 << (cell[1] & 7)) | (65536 << (cell[2] & 7))
    squares, products, target = wp.vec3d(), wp.vec3d(), wp.vec3d()
    crossing_sum, crossings, crossed_edges = wp.vec3d(), int(0), int(0)
    inner_edges = _inner_edges(cell, shape)
    for i in range(starts[leaf], starts[leaf + 1]):
        if (at(layers, i) & own_layers) != own_layers:
            continue
        face = at(listed, i)
        a = points[faces[face][0]]
        b = points[faces[face][1]]
        c = points[faces[face][2]]
        normal = wp.cross(b - a, c - a)
        level, reach = wp.dot(normal, a - corner), wp.abs(normal[0]) + wp.abs(normal[1]) + wp.abs(normal[2])
        if wp.abs(level - _HALF * (normal[0] + normal[1] + normal[2])) > (_HALF + _SLACK) * reach:
            continue

        weight, edges = int(0), _edges_across(normal, level, _SLACK * reach) & inner_edges
        while edges != 0:
            edge = lowest_bit(wp.uint64(edges))
            edges &= edges - 1
            axis, end = edge >> 3, wp.vec3d(wp.vec3i(edge & 1, (edge >> 1) & 1, (edge >> 2) & 1))
            line = turned(corner + end, axis)
            rise = crossing_height(turned(a, axis), turned(b, axis), turned(c, axis), line[0], line[1]) - line[2]
            crosses = int(rise >= _ZERO) & int(rise < _ONE)
            weight += crosses
            crossing_sum += wp.float64(crosses) * end + wp.where(crosses == 1, rise, _ZERO) * wp.vec3d(
                turned_back(0, 0, 1, axis)
            )
            crossed_edges |= crosses << edge
        crossings += weight
        if weight == 0:
            center = corner + wp.vec3d(_HALF)
            p, q, r = a - center, b - center, c - center
            if _separations(p, q, r) + _separations(q, r, p) + _separations(r, p, q) > 0:
                continue
        if reach > _ZERO:
            scale = wp.float64(weight + 1) / wp.length_sq(normal)
            squares += scale * wp.cw_mul(normal, normal)
            products += scale * _products(normal)
            target += (scale * level) * normal
        for side in range(3):
            if shared_edges[3 * face + side] == wp.uint8(0):
                start = points[faces[face][side]] - corner
                step = points[faces[face][(side + 1) % 3]] - corner - start
                if wp.length_sq(step) > _ZERO and _passes_through(start, step):
                    along = wp.normalize(step)
                    squares += _BOUNDARY_WEIGHT * (wp.vec3d(_ONE) - wp.cw_mul(along, along))
                    products -= _BOUNDARY_WEIGHT * _products(along)
                    target += _BOUNDARY_WEIGHT * (start - wp.dot(start, along) * along)

    if crossings == 0:  # the two kernels rounded a close call differently
        crossing_sum = wp.vec3d(_HALF)
        crossings = 1
    squares += wp.vec3d(_CROSSING_WEIGHT * wp.float64(crossings))
    vertex = least_in_unit_cube(squares, products, target + _CROSSING_WEIGHT * crossing_sum)
    for axis in range(3):
        fractions[row, axis] = float(vertex[axis])
        crossed[row, axis] = ((crossed_edges >> (8 * axis + 7 - (1 << axis))) & 1) == 1


def place_vertices(
    leaves: Leaves, lists: LeafLists, points: wp.array, faces: wp.array, shared_edges: wp.array, shape: wp.vec3i
) -> tuple[wp.array, wp.array]:
    """(N, 3) fractions and flags. `shared_edges` is zero for each half-edge on the boundary."""
    device, count = leaves.device, leaves.num_voxels
    fractions, crossed = empty((count, 3), wp.float32, device), empty((count, 3), wp.bool, device)
    inputs = leaves.view, *lists, points, faces, shared_edges, shape
    launch(_place_vertices, count, device, *inputs, fractions, crossed, grain=512)
    return fractions, crossed
