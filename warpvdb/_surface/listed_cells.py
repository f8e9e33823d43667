"""Marching cubes on a list of cells that each bring their own eight corner values."""

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.cells import dual
from warpvdb._grid.keys import bit_of, leaf_of
from warpvdb._grid.leaves import LeafView, find_leaf, first_row, neighbor_table, row_in_leaf
from warpvdb._grid.nearby import locate
from warpvdb._grid.points import leaves_from_ijk
from warpvdb._grid.rows import voxel_in
from warpvdb._limits import MAX_ROWS
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import min_int32, or_uint64
from warpvdb._runtime.bits import ONE_BIT, bit, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._surface.marching import march

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _enter_cells(
    first: int, cells: wp.array2d[int], corners: LeafView, listed: wp.array[wp.uint64], sources: wp.array[int]
) -> None:
    """At each cell's lowest corner: that it is listed, and its first row in the list."""
    row = first + wp.tid()
    ijk = voxel_in(cells, row)
    leaf = find_leaf(corners, 0, leaf_of(ijk))
    or_uint64(listed, 8 * leaf + (ijk[0] & 7), bit(bit_of(ijk)))
    min_int32(sources, int(row_in_leaf(corners, leaf, ijk)), row)


@wp.kernel
def _number_words(first: int, corners: LeafView, rows: wp.array[int]) -> None:
    i = first + wp.tid()
    rows[i] = int(first_row(corners, i >> 3, i & 7))


@wp.kernel
def _gather_values(
    first: int,
    masks: wp.array[wp.uint64],
    rows: wp.array[int],
    neighbors: wp.array2d[int],
    listed: wp.array[wp.uint64],
    sources: wp.array[int],
    corner_values: wp.array2d[float],
    most: int,
    values: wp.array[float],
) -> None:
    """The mean over up to `most` of the cells around each corner, taken in an order that the list's does not change."""
    i = first + wp.tid()
    left = masks[i]
    for row in range(rows[i], rows[i] + wp.bit_count(masks[i])):
        place = lowest_bit(left)
        left &= left - ONE_BIT
        total = wp.float64(0.0)
        count = int(0)
        corner = int(0)
        while corner < 8 and count < most:
            offset = wp.vec3i((corner ^ (corner >> 1)) & 1, (corner >> 1) & 1, corner >> 2)
            cell = locate(neighbors, i >> 3, wp.vec3i(i & 7, place >> 3, place & 7) - offset)
            if cell[0] >= 0:
                if has_bit(listed[cell[0]], cell[1]):
                    total += wp.float64(
                        corner_values[sources[rows[cell[0]] + bits_below(masks[cell[0]], cell[1])], corner]
                    )
                    count += 1
            corner += 1
        values[row] = wp.float32(total / wp.float64(count))


def march_cells(
    cells: wp.array, corner_values: wp.array, iso: float, lattice: tuple[np.ndarray, np.ndarray], *, average: bool
) -> TriangleMesh:
    """(N, 3) cells with (N, 8) values. A shared corner takes the mean of its cells' values, or else one of them."""
    device = cells.device
    corners = dual(leaves_from_ijk(cells, None, 1))
    words = 8 * corners.count
    neighbors = neighbor_table(corners.keys, corners.starts)
    listed = zeros(words, wp.uint64, device)
    sources = full(corners.num_voxels, MAX_ROWS, wp.int32, device)
    rows = empty(words, wp.int32, device)
    values = empty(corners.num_voxels, wp.float32, device)
    launch(_enter_cells, len(cells), device, cells, corners.view, listed, sources, grain=2048)
    launch(_number_words, words, device, corners.view, rows)
    inputs = corners.masks, rows, neighbors, listed, sources, corner_values, 8 if average else 1
    launch(_gather_values, words, device, *inputs, values, grain=256)
    try:
        contour = march(corners, values, iso, *lattice, listed=listed, neighbors=neighbors)
    except InputError:
        row = int(np.flatnonzero(~np.isfinite(corner_values.numpy()).all(axis=1))[0])
        raise InputError(f"corner_values has NaN, or opposite infinities to average, from row {row} on") from None
    return TriangleMesh(contour.vertices, contour.faces)
