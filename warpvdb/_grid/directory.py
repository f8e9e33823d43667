"""Finding a voxel in a few reads, for kernels that look up many.

A table over each grid's bounding box has an entry for every leaf that could be there: its number, or for a missing
one a corner of a leaf that it reaches through empty space, so that in a distance field the two have one sign.
Grids that are too scattered for a table work the same entry out for each query.
"""

import numpy as np
import warp as wp

from warpvdb._grid.columns import column_key, column_leaf, same_column, sorted_columns
from warpvdb._grid.keys import bit_of, leaf_at, leaf_of
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, first_row, grid_of_leaf
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import bits_below, has_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, zeros
from warpvdb._runtime.search import first_not_below

wp.set_module_options(FORWARD_ONLY)

UNSEEN = wp.constant(-1)  # the entry of an empty grid; that of a missing leaf is -2 - (8 leaf + corner)

_ENTRIES_PER_LEAF = 256
_SMALL_TABLE = 1 << 16


@wp.struct
class GridView:
    """A grid inside a kernel. Its members are not public: use the functions of `warpvdb.kernels`."""

    leaves: LeafView
    words: wp.array[wp.vec2ul]  # each mask word beside the row of its first voxel, so one fetch brings both
    boxes: wp.array2d[wp.vec3i]  # for each grid: lowest voxel, highest voxel, (x stride, y stride, first entry)
    table: wp.array[int]
    clearance: wp.array[wp.uint8]  # for each entry, no leaf is nearer than so many; zeros until rays need them
    columns: wp.array2d[wp.int64]  # `sorted_columns` along each axis
    lattice: wp.array2d[wp.vec3d]  # for each grid: voxel size, origin, and one over the voxel size


@wp.func
def _search_entry(leaves: LeafView, columns: wp.array2d[wp.int64], grid: int, leaf: wp.vec3i) -> int:
    """Walks through empty columns towards the grid's first leaf, along z, then y, then x, until a column has a leaf."""
    entry = find_leaf(leaves, grid, leaf)
    begin, end = leaves.starts[grid], leaves.starts[grid + 1]
    axis, at = int(2), wp.vec3i(leaf)
    while entry == UNSEEN and axis >= 0 and begin < end:
        key = column_key(at, axis)
        place = first_not_below(columns[axis], begin, end, key)
        corner = int(0)
        if place > begin:
            if same_column(columns[axis, place - 1], key):
                place -= 1
                corner = 4 >> axis
        if place < end:
            if same_column(columns[axis, place], key):
                entry = -2 - 8 * find_leaf(leaves, grid, column_leaf(columns[axis, place], axis)) - corner
        at[axis] = leaf_at(leaves.keys[begin])[axis]
        axis -= 1
    return entry


@wp.func_grad(_search_entry)
def _search_has_no_gradient(leaves: LeafView, columns: wp.array2d[wp.int64], grid: int, leaf: wp.vec3i, _: int) -> None:
    """Spares users' backward kernels the loops."""
    pass


@wp.func
def into_box(view: GridView, grid: int, ijk: wp.vec3i) -> wp.vec3i:
    return wp.min(wp.max(ijk, view.boxes[grid, 0]), view.boxes[grid, 1])


@wp.func
def is_searched(view: GridView) -> bool:
    """Whether the grid is too scattered to have a table."""
    return view.table.shape[0] == 0


@wp.func
def place_in_table(view: GridView, grid: int, leaf: wp.vec3i) -> int:
    at, steps = leaf - leaf_of(view.boxes[grid, 0]), view.boxes[grid, 2]
    return steps[2] + at[0] * steps[0] + at[1] * steps[1] + at[2]


@wp.func
def entry_of(view: GridView, grid: int, leaf: wp.vec3i) -> int:
    """For a leaf that meets the grid's box."""
    if is_searched(view):
        return _search_entry(view.leaves, view.columns, grid, leaf)
    return view.table[place_in_table(view, grid, leaf)]


@wp.func_native("""
#ifdef __CUDA_ARCH__
struct alignas(16) Pair { wp::uint64 mask, row; };
Pair pair = ((const Pair*)words.data)[8 * leaf + (x & 7)];
return wp::vec_t<2, wp::uint64>(pair.mask, pair.row);
#else
return words.data[8 * leaf + (x & 7)];
#endif
""")
def fetch_word(words: wp.array[wp.vec2ul], leaf: int, x: int) -> wp.vec2ul:
    """On a GPU this is one aligned load, where Warp's indexing makes two."""
    ...


@wp.func
def row_in_word(word: wp.vec2ul, place: int) -> wp.int64:
    return wp.where(has_bit(word[0], place), wp.int64(word[1]) + wp.int64(bits_below(word[0], place)), wp.int64(-1))


@wp.func
def row_of(view: GridView, grid: int, ijk: wp.vec3i) -> wp.int64:
    if not into_box(view, grid, ijk) == ijk:
        return wp.int64(-1)
    leaf = entry_of(view, grid, leaf_of(ijk))
    if leaf < 0:
        return wp.int64(-1)
    return row_in_word(view.words[8 * leaf + (ijk[0] & 7)], bit_of(ijk))


@wp.kernel
def _pair_words(first: int, leaves: LeafView, words: wp.array[wp.vec2ul]) -> None:
    i = first + wp.tid()
    words[i] = wp.vec2ul(leaves.masks[i], wp.uint64(first_row(leaves, i >> 3, i & 7)))


@wp.kernel
def _fill_table(first: int, view: GridView, starts: wp.array[int]) -> None:
    i = first + wp.tid()
    grid = grid_of_leaf(starts, i)
    steps = view.boxes[grid, 2]
    place = i - steps[2]
    at = wp.vec3i(place // steps[0], (place % steps[0]) // steps[1], place % steps[1])
    view.table[i] = _search_entry(view.leaves, view.columns, grid, leaf_of(view.boxes[grid, 0]) + at)


def make_view(leaves: Leaves, bounds: np.ndarray, voxel_size: np.ndarray, origin: np.ndarray) -> GridView:
    """`bounds` is (B, 2, 3), from `find_bounds`."""
    device, view = leaves.device, GridView()
    view.leaves = leaves.view
    view.lattice = upload(np.stack([voxel_size, origin, 1 / voxel_size], axis=1), wp.vec3d, device)
    view.words = empty(8 * leaves.count, wp.vec2ul, device)
    launch(_pair_words, 8 * leaves.count, device, leaves.view, view.words, grain=1 << 15)
    columns = empty((3, leaves.count), wp.int64, device)
    for axis in range(3 if leaves.count else 0):
        wp.copy(columns[axis], sorted_columns(leaves, axis))
    view.columns = columns

    low, high = bounds[:, 0], bounds.max(axis=1)  # an empty grid gets a box of one voxel
    across = (high >> 3) - (low >> 3) + 1
    sizes = across.prod(axis=1)
    most = min(_SMALL_TABLE + _ENTRIES_PER_LEAF * leaves.count + len(sizes), MAX_ROWS)
    if not leaves.count or sizes.sum(dtype=float) > most:  # with a table, kernels may always read leaf 0
        across, sizes = 0 * across, 0 * sizes
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    steps = np.stack([across[:, 1] * across[:, 2], across[:, 2], starts[:-1]], axis=1)
    view.boxes = upload(np.stack([low, high, steps], axis=1).astype(np.int32), wp.vec3i, device)
    view.table = empty(int(starts[-1]), wp.int32, device)
    view.clearance = zeros(int(starts[-1]), wp.uint8, device)
    launch(_fill_table, int(starts[-1]), device, view, upload(starts, wp.int32, device), grain=1024)
    return view
