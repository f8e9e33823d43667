"""Sparse marching cubes over leaves.

Each lattice edge belongs to the voxel at its lower end. Three masks for each word say which edges carry a vertex,
so a prefix sum and a bit count number every vertex: cells share them with no sort and no hash.
"""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._grid.keys import leaf_at
from warpvdb._grid.lattice import upload_lattice
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf, neighbor_table
from warpvdb._grid.nearby import locate, over_corners, word_aside
from warpvdb._limits import MAX_ROWS
from warpvdb._mesh.reals import Reals, reals, store_row
from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, bits_below, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, require_memory, upload, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._surface.tables import triangle_table

wp.set_module_options(FORWARD_ONLY)

_FLOAT32_REACH = 2**15  # voxels from the world's origin; beyond it vertices are float64
_LEAST_MARGIN = wp.constant(2.0**-11)
_FOUR_ROUNDINGS = wp.constant(4 * 2.0**-23)
LOW_HALF = wp.constant(wp.int64(0xFFFFFFFF))

_Corners: TypeAlias = wp.types.vector(8, wp.uint64)  # type: ignore[valid-type]


@dataclass(frozen=True)
class Contour:
    """The surfaces of a batch, grid after grid. Faces number the vertices of their own grid."""

    vertices: wp.array  # (V, 3) float32 or float64, world units
    faces: wp.array  # (F, 3) int32
    edges: wp.array | None  # (V,) vec4i: the lower voxel and the axis of each vertex's lattice edge
    vertex_starts: list[int]
    face_starts: list[int]


@wp.func
def edge_margin(voxels_from_zero: float, float32: bool) -> float:
    """How far a vertex stays from its edge's ends, so that rounding cannot bring two vertices together."""
    return wp.where(float32, wp.max(_LEAST_MARGIN, wp.abs(voxels_from_zero) * _FOUR_ROUNDINGS), _LEAST_MARGIN)


@wp.kernel
def _mark_inside(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    iso: float,
    transforms: wp.array2d[wp.vec3d],
    rows: wp.array[int],
    inside: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
) -> None:
    """The last two tallies take whether a leaf is too far off for float32, and one more than the row of a NaN."""
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    rows[i] = row
    left = leaves.masks[i]
    word = wp.uint64(0)
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        value = values[row]
        word |= wp.where(value < iso, left ^ rest, NO_BITS)
        row += 1
        left = rest
        if wp.isnan(value):
            max_int64(tallies, tallies.shape[0] - 1, wp.int64(row))
    inside[i] = word
    if (i & 7) == 0:
        grid = grid_of_leaf(leaves.starts, i >> 3)
        place = wp.cw_div(transforms[grid, 1], transforms[grid, 0]) + wp.vec3d(leaf_at(leaves.keys[i >> 3]) * 8)
        if wp.max(wp.abs(place)) > wp.float64(_FLOAT32_REACH):
            tallies[tallies.shape[0] - 2] = wp.int64(1)


@wp.func
def _corner_words(inside: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int) -> _Corners:
    words = _Corners()
    for corner in range(8):
        words[corner] = word_aside(inside, neighbors, i, corner >> 2, (corner >> 1) & 1, corner & 1)
    return words


@wp.func
def _case(words: _Corners, place: int) -> int:
    case = int(0)
    for corner in range(8):
        case |= int((words[corner] >> wp.uint64(place)) & ONE_BIT) << corner
    return case


@wp.kernel
def _find_cells(
    first: int,
    active: wp.array[wp.uint64],
    listed: wp.array[wp.uint64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    table: wp.array2d[wp.uint8],
    cells: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
) -> None:
    i = first + wp.tid()
    words = _corner_words(inside, neighbors, i)
    left = wp.uint64(0)
    for corner in range(1, 8):
        left |= words[corner] ^ words[0]
    if listed.shape[0] > 0:
        left &= listed[i]
    else:
        left &= over_corners(active, neighbors, i, 1)[1]
    cells[i] = left
    triangles = int(0)
    while left != NO_BITS:
        triangles += int(table[_case(words, lowest_bit(left)), 0])
        left &= left - ONE_BIT
    tallies[i] = wp.int64(triangles) << wp.int64(32)


@wp.kernel
def _find_edges(
    first: int,
    inside: wp.array[wp.uint64],
    cells: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    crossed: wp.array[wp.vec3ul],
    tallies: wp.array[wp.int64],
) -> None:
    """An edge carries a vertex if its ends differ and one of the four cells around it is meshed."""
    i = first + wp.tid()
    x, y, z = wp.uint64(0), wp.uint64(0), wp.uint64(0)
    for corner in range(7):
        around = word_aside(cells, neighbors, i, -(corner >> 2), -((corner >> 1) & 1), -(corner & 1))
        x |= wp.where((corner & 4) == 0, around, NO_BITS)
        y |= wp.where((corner & 2) == 0, around, NO_BITS)
        z |= wp.where((corner & 1) == 0, around, NO_BITS)
    x &= inside[i] ^ word_aside(inside, neighbors, i, 1, 0, 0)
    y &= inside[i] ^ word_aside(inside, neighbors, i, 0, 1, 0)
    z &= inside[i] ^ word_aside(inside, neighbors, i, 0, 0, 1)
    crossed[i] = wp.vec3ul(x, y, z)
    tallies[i] = tallies[i] | wp.int64(wp.bit_count(x) + wp.bit_count(y) + wp.bit_count(z))


@wp.kernel
def _place_vertices(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    iso: float,
    transforms: wp.array2d[wp.vec3d],
    neighbors: wp.array2d[int],
    rows: wp.array[int],
    crossed: wp.array[wp.vec3ul],
    tallies: wp.array[wp.int64],
    vertices: Reals,
    edges: wp.array[wp.vec4i],
) -> None:
    i = first + wp.tid()
    x, y, z = crossed[i][0], crossed[i][1], crossed[i][2]
    count = wp.bit_count(x) + wp.bit_count(y) + wp.bit_count(z)
    if count == 0:
        return
    grid = grid_of_leaf(leaves.starts, i >> 3)
    size, origin = transforms[grid, 0], transforms[grid, 1]
    corner = leaf_at(leaves.keys[i >> 3]) * 8
    reach = wp.max(wp.abs(wp.cw_div(wp.vec3(origin), wp.vec3(size)) + wp.vec3(corner))) + 8.0
    margin = edge_margin(reach, vertices.wide.shape[0] == 0)
    start = int(tallies[i] & LOW_HALF)
    for vertex in range(start, start + count):
        axis = wp.where(x != NO_BITS, 0, wp.where(y != NO_BITS, 1, 2))
        place = lowest_bit(wp.where(axis == 0, x, wp.where(axis == 1, y, z)))
        x ^= wp.where(axis == 0, bit(place), NO_BITS)
        y ^= wp.where(axis == 1, bit(place), NO_BITS)
        z ^= wp.where(axis == 2, bit(place), NO_BITS)
        local = wp.vec3i(i & 7, place >> 3, place & 7)
        step = wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2))
        far = locate(neighbors, i >> 3, local + step)
        near_value = values[rows[i] + bits_below(leaves.masks[i], place)] - iso
        far_value = values[rows[far[0]] + bits_below(leaves.masks[far[0]], far[1])] - iso
        share = 1.0 / (1.0 - far_value / near_value)  # right for an infinite end and near overflow too
        share = wp.clamp(wp.where(wp.isnan(share), 0.5, share), margin, 1.0 - margin)
        ijk = corner + local
        store_row(vertices, vertex, origin + wp.cw_mul(size, wp.vec3d(ijk) + wp.vec3d(step) * wp.float64(share)))
        if edges.shape[0] > 0:
            edges[vertex] = wp.vec4i(ijk[0], ijk[1], ijk[2], axis)


@wp.func
def _vertex_on(
    neighbors: wp.array2d[int], crossed: wp.array[wp.vec3ul], tallies: wp.array[wp.int64], i: int, place: int, edge: int
) -> int:
    corner = edge // 3
    axis = edge - 3 * corner
    local = wp.vec3i((i & 7) + (corner >> 2), (place >> 3) + ((corner >> 1) & 1), (place & 7) + (corner & 1))
    owner = locate(neighbors, i >> 3, local)
    masks = crossed[owner[0]]
    earlier = wp.where(axis > 0, wp.bit_count(masks[0]), 0) + wp.where(axis > 1, wp.bit_count(masks[1]), 0)
    own = wp.where(axis == 0, masks[0], wp.where(axis == 1, masks[1], masks[2]))
    return int(tallies[owner[0]] & LOW_HALF) + earlier + bits_below(own, owner[1])


@wp.kernel
def _write_faces(
    first: int,
    starts: wp.array[int],
    inside: wp.array[wp.uint64],
    cells: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    table: wp.array2d[wp.uint8],
    crossed: wp.array[wp.vec3ul],
    tallies: wp.array[wp.int64],
    faces: wp.array2d[int],
) -> None:
    i = first + wp.tid()
    left = cells[i]
    if left == NO_BITS:
        return
    words = _corner_words(inside, neighbors, i)
    base = int(tallies[8 * starts[grid_of_leaf(starts, i >> 3)]] & LOW_HALF)
    place, case, column = int(0), int(0), int(1)
    # One loop over the word's triangles, not one for each cell: GPU threads then stay in step.
    for face in range(int(tallies[i] >> wp.int64(32)), int(tallies[i + 1] >> wp.int64(32))):
        if column > 3 * int(table[case, 0]):
            place = lowest_bit(left)
            left &= left - ONE_BIT
            case = _case(words, place)
            column = 1
        for k in range(3):
            faces[face, k] = _vertex_on(neighbors, crossed, tallies, i, place, int(table[case, column + k])) - base
        column += 3


@wp.kernel
def _tally_grids(first: int, starts: wp.array[int], tallies: wp.array[wp.int64], firsts: wp.array[wp.int64]) -> None:
    grid = first + wp.tid()
    firsts[grid] = tallies[8 * starts[grid]]


@cache
def _table_on(device: str) -> wp.array:
    return upload(triangle_table(), wp.uint8, wp.get_device(device))


def march(
    leaves: Leaves,
    values: wp.array,
    iso: float,
    voxel_size: np.ndarray,
    origin: np.ndarray,
    *,
    listed: wp.array | None = None,
    neighbors: wp.array | None = None,
    keep_edges: bool = False,
) -> Contour:
    """Mesh every cell whose eight corners are voxels, or those of them whose lowest corner is set in `listed`.

    `values` is (N,) float32; `voxel_size` and `origin` are (B, 3); `listed` holds masks for the same leaves.
    """
    device, words = leaves.device, 8 * leaves.count
    table = _table_on(device.alias)
    neighbors = neighbor_table(leaves.keys, leaves.starts) if neighbors is None else neighbors
    transforms = upload_lattice(voxel_size, origin, device)
    rows, crossed = empty(words, wp.int32, device), empty(words, wp.vec3ul, device)
    inside, cells = empty(words, wp.uint64, device), empty(words, wp.uint64, device)
    # A tally holds triangles in its high half and vertices in its low half, so one scan numbers both.
    tallies = zeros(words + 3, wp.int64, device)
    launch(_mark_inside, words, device, leaves.view, values, iso, transforms, rows, inside, tallies, grain=2048)
    launch(_find_cells, words, device, leaves.masks, listed, inside, neighbors, table, cells, tallies, grain=1024)
    launch(_find_edges, words, device, inside, cells, neighbors, crossed, tallies, grain=2048)
    prefix_sums(tallies, words + 1)
    total, far_off, nan_row = read(tallies, words, 3)
    if nan_row:
        raise InputError(f"the value in row {nan_row - 1} is NaN, so it is neither inside nor outside")
    face_count, vertex_count = divmod(total % 2**64, 2**32)
    if max(face_count, vertex_count) > MAX_ROWS:
        raise LimitError(f"the surface would have over {MAX_ROWS:,} faces; use a lower resolution")
    require_memory(12 * (face_count + vertex_count), device, f"a surface of {face_count:,} faces")

    vertices = empty((vertex_count, 3), wp.float64 if far_off else wp.float32, device)
    edges = empty(vertex_count, wp.vec4i, device) if keep_edges else None
    inputs = leaves.view, values, iso, transforms, neighbors, rows, crossed, tallies
    launch(_place_vertices, words, device, *inputs, reals(vertices), edges, grain=512)
    faces = empty((face_count, 3), wp.int32, device)
    inputs = leaves.starts, inside, cells, neighbors, table, crossed, tallies, faces
    launch(_write_faces, words, device, *inputs, grain=256)

    firsts = [0, total]
    if len(origin) != 1:
        gathered = empty(len(origin) + 1, wp.int64, device)
        launch(_tally_grids, len(origin) + 1, device, leaves.starts, tallies, gathered)
        firsts = read(gathered)
    return Contour(vertices, faces, edges, [each % 2**32 for each in firsts], [each >> 32 for each in firsts])
