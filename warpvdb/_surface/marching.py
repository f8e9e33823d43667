"""Sparse marching cubes (Lorensen and Cline 1987) over leaves.

Each lattice edge belongs to the voxel at its lower end. Three masks for each word say which edges carry a vertex,
so a prefix sum and a bit count number every vertex: cells share them with no sort and no hash.

The two kernels that write the mesh coalesce their stores. Each lane of a subgroup first appends a one-word task to a
queue in shared memory for every vertex or triangle that it owns, which is cheap however uneven the lanes' counts are.
The lanes then take consecutive tasks, and so write consecutive rows. More tasks than the queue holds go page by page.
"""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._grid.keys import leaf_at, neighbor_slot
from warpvdb._grid.lattice import upload_lattice
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf, neighbor_table
from warpvdb._grid.masks import look_along_y, look_along_z
from warpvdb._grid.nearby import locate
from warpvdb._limits import MAX_ROWS
from warpvdb._mesh.reals import Reals, is_float64
from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bits_below, has_bit, lowest_bit
from warpvdb._runtime.indexing import at, in_table, set_at, set_in_table
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read, require_memory, scratch, upload, zeros
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import (
    INTS_PER_LANE,
    LocalInts,
    shared_ints,
    subgroup_size,
    subgroup_threads,
    sync_subgroup,
)
from warpvdb._surface.tables import MAX_TRIANGLES, triangle_table

wp.set_module_options(FORWARD_ONLY)

_FLOAT32_REACH = 2**15  # voxels from the world's origin; beyond it vertices are float64
_LEAST_MARGIN = wp.constant(2.0**-11)
# Two vertices nearer than this to one corner could fold their faces to under 0.11°, which counts as a crossing.
_SHARED_MARGIN = wp.constant(1.0 / 200)
_FOUR_ROUNDINGS = wp.constant(4 * 2.0**-23)
_SMALL_JOB = 2**19  # words
_COUNT_COLUMN = wp.constant(7)
_NEEDS_FLOAT64 = wp.constant(0)
_AFTER_NAN_ROW = wp.constant(1)  # in `alarms`; both are 0 if all is well
_VERTEX_PAGE = wp.constant(8 * INTS_PER_LANE)
_FACE_PAGE = wp.constant(32 * INTS_PER_LANE)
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
def edge_start(edge: wp.vec4i) -> wp.vec3i:
    return wp.vec3i(edge[0], edge[1], edge[2])


@wp.func
def edge_step(edge: wp.vec4i) -> wp.vec3i:
    return wp.vec3i(int(edge[3] == 0), int(edge[3] == 1), int(edge[3] == 2))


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
    alarms: wp.array[wp.int64],
) -> None:
    """A thread marks the inner voxels of one word."""
    i = first + wp.tid()
    row = int(first_row(leaves, i >> 3, i & 7))
    rows[i] = row
    left = leaves.masks[i]
    word = wp.uint64(0)
    nan_row = int(0)
    while left != NO_BITS:
        rest = left & (left - ONE_BIT)
        value = at(values, row)
        word |= wp.where(value < iso, left ^ rest, NO_BITS)
        row += 1
        left = rest
        nan_row = wp.where(value != value, row, nan_row)  # on the CPU, wp.isnan is a library call
    inside[i] = word
    if nan_row > 0:
        max_int64(alarms, _AFTER_NAN_ROW, wp.int64(nan_row))
    if (i & 7) == 0:
        grid = grid_of_leaf(leaves.starts, i >> 3)
        place = wp.cw_div(transforms[grid, 1], transforms[grid, 0]) + wp.vec3d(leaf_at(leaves.keys[i >> 3]) * 8)
        if wp.max(wp.abs(place)) > wp.float64(_FLOAT32_REACH):
            alarms[_NEEDS_FLOAT64] = wp.int64(1)


@wp.func
def _word_of(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int, x: int, y: int, z: int) -> wp.uint64:
    """Word `x`, from -1 to 8, of the leaf that lies `y` and `z` leaves aside."""
    other = in_table(neighbors, 27, leaf, neighbor_slot(x >> 3, y, z))
    return wp.where(other < 0, NO_BITS, at(masks, 8 * wp.max(other, 0) + (x & 7)))


@wp.func
def _corner_words(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int, step: int) -> _Corners:
    """For each voxel of word `i`, the bits of the 2³ voxels that reach from it by `step` (1 or -1)."""
    words = _Corners()
    for side in range(2):
        x = (i & 7) + side * step
        own = _word_of(masks, neighbors, i >> 3, x, 0, 0)
        beside = _word_of(masks, neighbors, i >> 3, x, step, 0)
        along = look_along_z(own, _word_of(masks, neighbors, i >> 3, x, 0, step), step)
        across = look_along_z(beside, _word_of(masks, neighbors, i >> 3, x, step, step), step)
        words[4 * side] = own
        words[4 * side + 1] = along
        words[4 * side + 2] = look_along_y(own, beside, step)
        words[4 * side + 3] = look_along_y(along, across, step)
    return words


@wp.func
def _case(words: _Corners, place: int) -> int:
    case = int(0)
    for corner in range(8):
        case |= int((words[corner] >> wp.uint64(place)) & ONE_BIT) << corner
    return case


@wp.func
def _lower_end(axis: int, edge: int) -> int:
    """The corner at which one of a cell's four edges along an axis starts."""
    return edge + (edge & -(1 << axis))


@wp.func
def _count_triangles(words: _Corners, cells: wp.uint64, table: wp.array[int]) -> int:
    """Where no axis has both a rising and a falling edge, the crossed edges form one loop and need no table."""
    tangled = wp.uint64(0)
    for axis in range(3):
        rising = wp.uint64(0)
        falling = wp.uint64(0)
        for edge in range(4):
            low = _lower_end(axis, edge)
            rising |= words[low + (1 << axis)] & ~words[low]
            falling |= words[low] & ~words[low + (1 << axis)]
        tangled |= rising & falling & cells
    plain = cells ^ tangled
    count = -2 * wp.bit_count(plain)
    for axis in range(3):
        for edge in range(4):
            low = _lower_end(axis, edge)
            count += wp.bit_count((words[low] ^ words[low + (1 << axis)]) & plain)
    while tangled != NO_BITS:
        count += at(table, 8 * _case(words, lowest_bit(tangled)) + _COUNT_COLUMN)
        tangled &= tangled - ONE_BIT
    return count


@wp.kernel
def _find_cells(
    first: int,
    active: wp.array[wp.uint64],
    listed: wp.array[wp.uint64],
    inside: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    table: wp.array[int],
    cells: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
) -> None:
    """A thread marks the mixed cells of one word, and counts their triangles."""
    i = first + wp.tid()
    words = _corner_words(inside, neighbors, i, 1)
    mixed = wp.uint64(0)
    for corner in range(1, 8):
        mixed |= words[corner] ^ words[0]
    only_listed = listed.shape[0] > 0
    if only_listed:
        mixed &= listed[i]
    else:
        present = _corner_words(active, neighbors, i, 1)
        for corner in range(8):
            mixed &= present[corner]
    cells[i] = mixed
    tallies[i] = wp.int64(_count_triangles(words, mixed, table)) << wp.int64(32)


@wp.kernel
def _find_edges(
    first: int,
    inside: wp.array[wp.uint64],
    cells: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    crossed: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
) -> None:
    """A thread takes one word.

    An edge carries a vertex if its ends differ and one of the four cells around it is meshed.
    """
    i = first + wp.tid()
    around = _corner_words(cells, neighbors, i, -1)
    words = _corner_words(inside, neighbors, i, 1)
    x = (around[0] | around[1] | around[2] | around[3]) & (words[0] ^ words[4])
    y = (around[0] | around[1] | around[4] | around[5]) & (words[0] ^ words[2])
    z = (around[0] | around[2] | around[4] | around[6]) & (words[0] ^ words[1])
    crossed[3 * i] = x
    crossed[3 * i + 1] = y
    crossed[3 * i + 2] = z
    tallies[i] = tallies[i] | wp.int64(wp.bit_count(x) + wp.bit_count(y) + wp.bit_count(z))


@wp.kernel
def _tally_grids(first: int, starts: wp.array[int], tallies: wp.array[wp.int64], at_starts: wp.array[wp.int64]) -> None:
    """A thread fetches one grid's first tally."""
    grid = first + wp.tid()
    at_starts[grid] = tallies[8 * starts[grid]]


@wp.func
def _locate(neighbors: wp.array2d[int], leaf: int, spot: int) -> wp.vec2i:
    """The word and place of a spot, which may lie one voxel past the leaf's upper faces."""
    slot = neighbor_slot(spot >> 11, (spot >> 7) & 1, (spot >> 3) & 1)
    return wp.vec2i(8 * in_table(neighbors, 27, leaf, slot) + ((spot >> 8) & 7), ((spot >> 1) & 56) | (spot & 7))


@wp.func
def _spot(x: int, place: int) -> int:
    """A voxel's coordinates in its leaf, four bits each, so that adding a step cannot carry."""
    return (x << 8) | ((place & 56) << 1) | (place & 7)


@wp.func
def _store(vertices: Reals, row: int, column: int, value: wp.float64) -> None:
    if is_float64(vertices):
        set_in_table(vertices.wide, 3, row, column, value)
    else:
        set_in_table(vertices.narrow, 3, row, column, wp.float32(value))


@wp.func
def _vertices_before(tallies: wp.array[wp.int64], word: int) -> int:
    return int(at(tallies, word) & LOW_HALF)


@wp.func
def _faces_before(tallies: wp.array[wp.int64], word: int) -> int:
    return int(at(tallies, word) >> wp.int64(32))


@wp.func
def _crossed_edges_at(crossed: wp.array[wp.uint64], neighbors: wp.array2d[int], leaf: int, corner: wp.vec3i) -> int:
    """How many of the six edges at a corner, which is given from the leaf's own, carry a vertex."""
    count = int(0)
    way = int(0)
    while way < 6:
        start = wp.vec3i(corner)
        start[way >> 1] -= way & 1
        found = locate(neighbors, leaf, start)
        if found[0] >= 0:
            count += int(has_bit(crossed[3 * found[0] + (way >> 1)], found[1]))
        way += 1
    return count


@wp.kernel
def _place_vertices(
    first: int,
    leaves: LeafView,
    values: wp.array[float],
    iso: float,
    transforms: wp.array2d[wp.vec3d],
    neighbors: wp.array2d[int],
    rows: wp.array[int],
    crossed: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
    firsts: wp.array[int],
    vertices: Reals,
    edges: wp.array[wp.vec4i],
) -> None:
    """A subgroup takes a leaf. `firsts` takes the first vertex of each mask of `crossed`, counted within its grid."""
    step = subgroup_size(8)
    leaf = (first + wp.tid()) // step
    lane = (first + wp.tid()) % step
    page = _vertices_before(tallies, 8 * leaf)
    end = _vertices_before(tallies, 8 * leaf + 8)
    if page == end:
        return
    grid = grid_of_leaf(leaves.starts, leaf)
    base = _vertices_before(tallies, 8 * leaves.starts[grid])
    size = transforms[grid, 0]
    origin = transforms[grid, 1]
    corner = leaf_at(leaves.keys[leaf]) * 8
    reach = wp.max(wp.abs(wp.cw_div(wp.vec3(origin), wp.vec3(size)) + wp.vec3(corner))) + 8.0
    margin = edge_margin(reach, not is_float64(vertices))
    local_queue = LocalInts()
    queue = shared_ints(local_queue, 8)
    while page < end:
        length = wp.min(end - page, _VERTEX_PAGE)
        x = int(lane)
        while x < 8:
            line = _vertices_before(tallies, 8 * leaf + x) - page
            for along in range(3):
                set_at(firsts, 24 * leaf + 3 * x + along, page + line - base)
                left = at(crossed, 24 * leaf + 3 * x + along)
                while left != NO_BITS:
                    if line >= 0 and line < length:
                        set_at(queue, line, (along << 9) | (x << 6) | lowest_bit(left))
                    left &= left - ONE_BIT
                    line += 1
            x += step
        sync_subgroup(8)
        row = int(lane)
        while row < length:
            task = at(queue, row)
            axis = task >> 9
            word = 8 * leaf + ((task >> 6) & 7)
            place = task & 63
            far = _locate(neighbors, leaf, _spot(word & 7, place) + (256 >> (4 * axis)))
            near_value = at(values, at(rows, word) + bits_below(at(leaves.masks, word), place)) - iso
            far_value = at(values, at(rows, far[0]) + bits_below(at(leaves.masks, far[0]), far[1])) - iso
            share = 1.0 / (1.0 - far_value / near_value)  # right for an infinite end and near overflow too
            share = wp.clamp(wp.where(share != share, 0.5, share), margin, 1.0 - margin)
            local = wp.vec3i(word & 7, place >> 3, place & 7)
            unit = wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2))
            if share < _SHARED_MARGIN or share > 1.0 - _SHARED_MARGIN:
                if _crossed_edges_at(crossed, neighbors, leaf, local + unit * int(share > 0.5)) > 1:
                    share = wp.clamp(share, _SHARED_MARGIN, 1.0 - _SHARED_MARGIN)
            ijk = corner + local
            point = origin + wp.cw_mul(size, wp.vec3d(ijk) + wp.vec3d(unit) * wp.float64(share))
            for column in range(3):
                _store(vertices, page + row, column, point[column])
            keeps_edges = edges.shape[0] > 0
            if keeps_edges:
                edges[page + row] = wp.vec4i(ijk[0], ijk[1], ijk[2], axis)
            row += step
        sync_subgroup(8)
        page += length


@wp.kernel
def _write_faces(
    first: int,
    inside: wp.array[wp.uint64],
    cells: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    table: wp.array[int],
    crossed: wp.array[wp.uint64],
    firsts: wp.array[int],
    tallies: wp.array[wp.int64],
    faces: wp.array2d[int],
) -> None:
    """A subgroup takes four leaves. A task packs the leaf among those, the cell's spot, and a table entry."""
    step = subgroup_size(32)
    group = (first + wp.tid()) // step
    lane = (first + wp.tid()) % step
    last_word = wp.min(32 * group + 32, cells.shape[0])
    page = _faces_before(tallies, 32 * group)
    end = _faces_before(tallies, last_word)
    local_queue = LocalInts()
    queue = shared_ints(local_queue, 32)
    while page < end:
        length = wp.min(end - page, _FACE_PAGE)
        i = 32 * group + lane
        while i < last_word:
            line = _faces_before(tallies, i) - page
            after = wp.min(_faces_before(tallies, i + 1) - page, length)
            if after > wp.max(line, 0):
                left = at(cells, i)
                words = _corner_words(inside, neighbors, i, 1)
                while line < after:
                    place = lowest_bit(left)
                    left &= left - ONE_BIT
                    entry = 8 * _case(words, place)
                    count = at(table, entry + _COUNT_COLUMN)
                    cell = ((i & 24) << 19) | (_spot(i & 7, place) << 11) | entry
                    for k in range(wp.max(-line, 0), wp.min(count, after - line)):
                        set_at(queue, line + k, cell + k)
                    line += count
            i += step
        sync_subgroup(32)
        row = int(lane)
        while row < length:
            task = at(queue, row)
            leaf = 4 * group + (task >> 22)
            spot = (task >> 11) & 2047
            triangle = at(table, task & 2047)
            found = wp.vec3i()
            for corner in range(3):
                owner = _locate(neighbors, leaf, spot + ((triangle >> corner) & 0x111))
                mask = 3 * owner[0] + ((triangle >> (12 + 2 * corner)) & 3)
                found[corner] = at(firsts, mask) + bits_below(at(crossed, mask), owner[1])
            for corner in range(3):
                set_in_table(faces, 3, page + row, corner, found[corner])
            row += step
        sync_subgroup(32)
        page += length


@cache
def _table_on(device: str) -> wp.array:
    """Eight entries for each case: its triangles, and last their number.

    For a triangle's corner k, bits k, k + 4 and k + 8 hold the step to its edge, and two bits from 12 + 2k the axis.
    """
    cases = triangle_table().astype(np.int32)
    k = np.arange(3)
    corner, axis = np.divmod(cases[:, 1:].reshape(256, MAX_TRIANGLES, 3), 3)
    step = (corner >> 2) << 8 | (corner >> 1 & 1) << 4 | corner & 1
    table = np.zeros((256, 8), np.int32)
    table[:, :MAX_TRIANGLES] = (step << k | axis << 12 + 2 * k).sum(axis=2)
    table[:, _COUNT_COLUMN] = cases[:, 0]
    with scratch(wp.get_device(device), 0):  # it must not keep a caller's slab alive
        return upload(table.ravel(), wp.int32, wp.get_device(device))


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
    device = leaves.device
    words = 8 * leaves.count
    grids = len(origin)
    if 3 * words > MAX_ROWS:
        raise LimitError(f"a surface cannot be made from {leaves.count:,} leaves; use a lower resolution")
    table = _table_on(device.alias)
    values = values.contiguous()
    # On a GPU, a small job's allocations would take longer than its kernels. This holds them all.
    slab = 78 * words + 64 * grids + 2**13 if device.is_cuda and words < _SMALL_JOB else 0
    with scratch(device, slab, slab):
        neighbors = neighbor_table(leaves.keys, leaves.starts) if neighbors is None else neighbors
        transforms = upload_lattice(voxel_size, origin, device)
        inside = empty(words, wp.uint64, device)
        cells = empty(words, wp.uint64, device)
        rows = empty(words, wp.int32, device)
        crossed = empty(3 * words, wp.uint64, device)
        firsts = empty(3 * words, wp.int32, device)
        # A tally holds triangles in its high half and vertices in its low half, so one scan numbers both.
        # The alarms and each grid's first tally are views of the memory after the total, so one read fetches them all.
        tallies = zeros(words + 3 + grids, wp.int64, device)
        alarms = part(tallies, words + 1, words + 3)
        launch(_mark_inside, words, device, leaves.view, values, iso, transforms, rows, inside, alarms, grain=2048)
        launch(_find_cells, words, device, leaves.masks, listed, inside, neighbors, table, cells, tallies, grain=2048)
        launch(_find_edges, words, device, inside, cells, neighbors, crossed, tallies, grain=4096)
        prefix_sums(tallies, words + 1)
    if grids > 1:
        launch(_tally_grids, grids, device, leaves.starts, tallies, part(tallies, words + 3, words + 3 + grids))
    total, far_off, nan_row, *starts = read(tallies, words)
    if nan_row:
        raise InputError(f"the value in row {nan_row - 1} is NaN, so it is neither inside nor outside")
    face_count, vertex_count = divmod(total % 2**64, 2**32)
    if max(face_count, vertex_count) > MAX_ROWS:
        raise LimitError(f"the surface would have over {MAX_ROWS:,} faces; use a lower resolution")
    require_memory(12 * (face_count + vertex_count), device, f"a surface of {face_count:,} faces")

    vertices = empty((vertex_count, 3), wp.float64 if far_off else wp.float32, device)
    edges = empty(vertex_count, wp.vec4i, device) if keep_edges else None
    outputs = make(Reals, wide=vertices) if far_off else make(Reals, narrow=vertices)
    launch(
        _place_vertices,
        leaves.count * subgroup_threads(device, 8),
        device,
        leaves.view,
        values,
        iso,
        transforms,
        neighbors,
        rows,
        crossed,
        tallies,
        firsts,
        outputs,
        edges,
        grain=64,
    )
    del rows
    faces = empty((face_count, 3), wp.int32, device)
    threads = -(-words // 32) * subgroup_threads(device, 32)
    launch(_write_faces, threads, device, inside, cells, neighbors, table, crossed, firsts, tallies, faces, grain=16)
    starts.append(total)
    return Contour(vertices, faces, edges, [each % 2**32 for each in starts], [each >> 32 for each in starts])
