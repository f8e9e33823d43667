"""A field's value at any voxel, with the sign that a distance field has where it has no voxels.

The band parts inside from outside, so empty space has the sign of any band voxel that it touches. Signs spread through
each leaf; a missing leaf takes that of the corner which its entry in the directory names; and beyond the bounding box
a voxel has the sign of the nearest one in it, which also serves bands that were clipped.
"""

import warp as wp

from warpvdb._grid.directory import UNSEEN, GridView, entry_of, into_box, row_in_word
from warpvdb._grid.keys import bit_of, leaf_at, leaf_of
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf
from warpvdb._grid.masks import Mask, box_word, load_mask, look_along_y, look_along_z
from warpvdb._grid.points import grid_of_row
from warpvdb._grid.rows import voxel_in
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

# In a row map, for a voxel that is not there:
OUTSIDE = wp.constant(-1)
INSIDE = wp.constant(-2)


@wp.struct
class FieldView:
    """A field inside a kernel. Its members are not public: use the functions of `warpvdb.kernels`."""

    grid: GridView
    values: wp.array2d[float]
    background: wp.vec2  # the value off the band: outside, and inside
    staggered: bool  # whether channel c of a voxel lies on its lower face across axis c
    inside: wp.array[wp.uint64]  # masks of the voxels that are inside, on the band or off it; empty without signs
    corners: wp.array[wp.uint8]  # for each leaf, the same at the eight corners of its part of the box


@wp.kernel
def _mark_negative(
    first: int, leaves: LeafView, values: wp.array[float], iso: float, negative: wp.array[wp.uint64]
) -> None:
    i = first + wp.tid()
    row, word = int(first_row(leaves, i >> 3, i & 7)), wp.uint64(0)
    left = leaves.masks[i]
    for voxel in range(row, row + wp.bit_count(left)):
        rest = left & (left - ONE_BIT)
        word |= wp.where(values[voxel] < iso, left ^ rest, NO_BITS)
        left = rest
    negative[i] = word


def negative_masks(leaves: Leaves, values: wp.array, iso: float = 0.0) -> wp.array:
    masks = empty(8 * leaves.count, wp.uint64, leaves.device)
    launch(_mark_negative, masks.size, leaves.device, leaves.view, values, iso, masks, grain=2048)
    return masks


@wp.func
def _beside(mask: Mask) -> Mask:
    """The voxels of a leaf that share a face with one in the mask."""
    near = Mask()
    for x in range(8):
        word = mask[x]
        across = look_along_y(word, NO_BITS, 1) | look_along_y(word, NO_BITS, -1)
        across |= look_along_z(word, NO_BITS, 1) | look_along_z(word, NO_BITS, -1)
        near[x] = across | mask[wp.max(x - 1, 0)] | mask[wp.min(x + 1, 7)]
    return near


@wp.kernel
def _spread_signs(first: int, view: GridView, inside: wp.array[wp.uint64], corners: wp.array[wp.uint8]) -> None:
    leaf = first + wp.tid()
    grid, start = grid_of_leaf(view.leaves.starts, leaf), leaf_at(view.leaves.keys[leaf]) * 8
    low, high = into_box(view, grid, start) - start, into_box(view, grid, start + wp.vec3i(7)) - start
    negative, known, unknown = load_mask(inside, leaf), load_mask(view.leaves.masks, leaf), Mask()
    for x in range(8):
        unknown[x] = box_word(low, high, x) & ~known[x]
    changed = bool(True)
    while changed:
        near_known, near_negative = _beside(known), _beside(negative)
        changed = False
        for x in range(8):
            reached = near_known[x] & unknown[x] & ~known[x]
            known[x] = known[x] | reached
            negative[x] = negative[x] | (reached & near_negative[x])
            changed = changed or reached != NO_BITS
    for x in range(8):
        inside[8 * leaf + x] = negative[x]
    signs = int(0)
    for corner in range(8):
        at = wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
        at = low + wp.cw_mul(at, high - low)
        signs |= wp.where(has_bit(inside[8 * leaf + at[0]], bit_of(at)), 1 << corner, 0)
    corners[leaf] = wp.uint8(signs)


def field_view(
    grid: GridView, leaves: Leaves, values: wp.array, background: tuple[float, float], signed: bool
) -> FieldView:
    view, device = FieldView(), leaves.device
    view.grid, view.background, view.values = grid, wp.vec2(*background), as_table(values)
    view.inside = negative_masks(leaves, values) if signed else empty(0, wp.uint64, device)
    view.corners = empty(leaves.count if signed else 0, wp.uint8, device)
    launch(_spread_signs, view.corners.size, device, grid, view.inside, view.corners, grain=256)
    return view


def as_table(values: wp.array) -> wp.array:
    return values if values.ndim == 2 else values.reshape((values.shape[0], 1))


@wp.func
def side_of(inside: wp.array[wp.uint64], corners: wp.array[wp.uint8], entry: int, boxed: wp.vec3i) -> int:
    """INSIDE or OUTSIDE, for a voxel in the grid's box and the entry of its leaf."""
    unsigned_field = inside.shape[0] == 0
    if unsigned_field or entry == UNSEEN:
        return OUTSIDE
    if entry >= 0:
        return wp.where(has_bit(inside[8 * entry + (boxed[0] & 7)], bit_of(boxed)), INSIDE, OUTSIDE)
    return wp.where(((int(corners[(-2 - entry) >> 3]) >> ((-2 - entry) & 7)) & 1) == 1, INSIDE, OUTSIDE)


@wp.func
def row_or_side(field: FieldView, grid: int, ijk: wp.vec3i) -> int:
    boxed = into_box(field.grid, grid, ijk)
    entry = entry_of(field.grid, grid, leaf_of(boxed))
    if entry >= 0 and boxed == ijk:
        row = int(row_in_word(field.grid.words[8 * entry + (ijk[0] & 7)], bit_of(ijk)))
        if row >= 0:
            return row
    return side_of(field.inside, field.corners, entry, boxed)


@wp.func
def value_in_row(values: wp.array2d[float], background: wp.vec2, row: int, channel: int) -> float:
    if row >= 0:
        return values[row, channel]
    return wp.where(row == INSIDE, background[1], background[0])


@wp.kernel
def _find_rows(
    first: int,
    field: FieldView,
    ijk: wp.array2d[int],
    batch: wp.array[int],
    shifts: wp.array2d[int],
    rows: wp.array[wp.int64],
) -> None:
    query = first + wp.tid()
    grid = grid_of_row(batch, query)
    rows[query] = wp.int64(row_or_side(field, grid, voxel_in(ijk, query) + voxel_in(shifts, grid)))


def rows_or_sides(field: FieldView, ijk: wp.array, batch: wp.array | None, shifts: wp.array) -> wp.array:
    """A row map for the voxels `ijk + shifts[grid]`."""
    rows = empty(ijk.shape[0], wp.int64, ijk.device)
    launch(_find_rows, rows.size, ijk.device, field, ijk, batch, shifts, rows, grain=4096)
    return rows
