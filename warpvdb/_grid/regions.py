"""Connected components of a grid, and the regions of empty space that it encloses."""

import warp as wp

from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_key, open_leaf, require_leaves
from warpvdb._grid.columns import column_key, column_leaf, same_column, sorted_columns
from warpvdb._grid.keys import leaf_at, leaf_key, neighbor_slot
from warpvdb._grid.leaves import LeafView, Leaves, first_row, grid_of_leaf, neighbor_table
from warpvdb._grid.masks import box_word
from warpvdb._grid.pieces import connected_pieces
from warpvdb._runtime.bits import ALL_BITS, NO_BITS, ONE_BIT, bits_below, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import prefix_sums, to_offsets
from warpvdb._runtime.search import first_not_below, run_of
from warpvdb._runtime.union_find import flatten, singletons, unite

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _mark_roots(first: int, parents: wp.array[int], numbers: wp.array[int]) -> None:
    piece = first + wp.tid()
    numbers[piece] = wp.where(parents[piece + 1] == piece + 1, 1, 0)


@wp.kernel
def _write_labels(
    first: int,
    leaves: LeafView,
    masks: wp.array[wp.uint64],
    piece_leaf: wp.array[int],
    parents: wp.array[int],
    numbers: wp.array[int],
    labels: wp.array[int],
) -> None:
    i = first + wp.tid()
    leaf = piece_leaf[i >> 3]
    label = numbers[parents[(i >> 3) + 1] - 1]
    base = int(first_row(leaves, leaf, i & 7))
    whole = leaves.masks[8 * leaf + (i & 7)]
    left = masks[i]
    while left != NO_BITS:
        labels[base + bits_below(whole, lowest_bit(left))] = label
        left &= left - ONE_BIT


def components(leaves: Leaves, connectivity: int) -> wp.array:
    device = leaves.device
    labels = empty(leaves.num_voxels, wp.int32, device)
    pieces = connected_pieces(leaves.masks, neighbor_table(leaves.keys, leaves.starts), connectivity)
    flatten(pieces.parents)
    numbers = empty(pieces.count + 1, wp.int32, device)
    launch(_mark_roots, pieces.count, device, pieces.parents, numbers, grain=1 << 17)
    prefix_sums(numbers, numbers.size)
    launch(
        _write_labels, 8 * pieces.count, device, leaves.view, pieces.masks, pieces.leaf, pieces.parents, numbers, labels
    )
    return labels


@wp.struct
class _Voids:
    """Empty space as a union-find: member 0 is the outside, then come the empty pieces of leaves, then the gaps.

    Gap i is the run of missing leaves along z between entries i and i + 1 of `columns`.
    """

    leaves: LeafView
    columns: wp.array[wp.int64]
    piece_starts: wp.array[int]
    piece_masks: wp.array[wp.uint64]
    parents: wp.array[int]
    first_gap: int


@wp.func
def _gap_at(voids: _Voids, grid: int, leaf: wp.vec3i) -> int:
    """The member that holds a missing leaf, or -1 if the leaf is there."""
    if leaf_key(leaf) < wp.int64(0):
        return 0
    key = column_key(leaf, 2)
    begin = voids.leaves.starts[grid]
    end = voids.leaves.starts[grid + 1]
    above = first_not_below(voids.columns, begin, end, key)
    if above == end:
        return 0
    if voids.columns[above] == key:
        return -1
    if above == begin or not same_column(voids.columns[above], key):
        return 0
    return wp.where(same_column(voids.columns[above - 1], key), voids.first_gap + above - 1, 0)


@wp.kernel
def _join_gaps(first: int, voids: _Voids, neighbors: wp.array2d[int]) -> None:
    i = first + wp.tid()
    leaf = i // 6
    step = wp.vec3i()
    step[i % 3] = 2 * (i & 1) - 1
    grid = grid_of_leaf(voids.leaves.starts, leaf)
    here = leaf_at(voids.leaves.keys[leaf])
    if neighbors[leaf, neighbor_slot(step[0], step[1], step[2])] < 0:
        gap = _gap_at(voids, grid, here + step)
        for piece in range(voids.piece_starts[leaf], voids.piece_starts[leaf + 1]):
            on_face = NO_BITS
            for x in range(8):
                on_face |= voids.piece_masks[8 * piece + x] & box_word(step * 7, wp.vec3i(7) + step * 7, x)
            if on_face != NO_BITS:
                unite(voids.parents, piece + 1, gap)
    # Gaps in neighbouring columns that touch do so where the higher one starts, which is on top of a leaf.
    if step[2] == 0 and neighbors[leaf, neighbor_slot(0, 0, 1)] < 0:
        if neighbors[leaf, neighbor_slot(step[0], step[1], 1)] < 0:
            above = here + wp.vec3i(0, 0, 1)
            unite(voids.parents, _gap_at(voids, grid, above), _gap_at(voids, grid, above + step))


@wp.kernel
def _measure_gaps(first: int, voids: _Voids, lengths: wp.array[wp.int64]) -> None:
    gap = first + wp.tid()
    lengths[gap] = wp.int64(0)
    if gap + 1 < voids.leaves.starts[grid_of_leaf(voids.leaves.starts, gap) + 1]:
        if same_column(voids.columns[gap], voids.columns[gap + 1]) and voids.parents[voids.first_gap + gap] != 0:
            lengths[gap] = voids.columns[gap + 1] - voids.columns[gap] - wp.int64(1)


@wp.kernel
def _add_enclosed(first: int, voids: _Voids, offsets: wp.array[wp.int64], sink: Sink) -> None:
    """An item for each leaf that is there, then one for each leaf of an enclosed gap."""
    i = first + wp.tid()
    count = voids.leaves.keys.shape[0]
    if i < count:
        leaf = open_key(sink, grid_of_leaf(voids.leaves.starts, i), voids.leaves.keys[i])
        if leaf >= 0:
            for x in range(8):
                word = wp.uint64(ALL_BITS)
                for piece in range(voids.piece_starts[i], voids.piece_starts[i + 1]):
                    if voids.parents[piece + 1] == 0:
                        word &= ~voids.piece_masks[8 * piece + x]
                add_bits(sink, leaf, x, word)
    else:
        gap = run_of(offsets, wp.int64(i - count))
        key = voids.columns[gap] + wp.int64(i - count + 1) - offsets[gap]
        leaf = open_leaf(sink, grid_of_leaf(voids.leaves.starts, gap), column_leaf(key, 2))
        if leaf >= 0:
            for x in range(8):
                add_bits(sink, leaf, x, ALL_BITS)


def _find_voids(leaves: Leaves) -> _Voids:
    device = leaves.device
    neighbors = neighbor_table(leaves.keys, leaves.starts)
    pieces = connected_pieces(leaves.masks, neighbors, 6, inverted=True)
    parents = singletons(pieces.count + 1 + leaves.count, device)
    wp.copy(parents, pieces.parents)
    voids = _Voids()
    voids.leaves = leaves.view
    voids.columns = sorted_columns(leaves, 2)
    voids.piece_starts = pieces.starts
    voids.piece_masks = pieces.masks
    voids.parents = parents
    voids.first_gap = pieces.count + 1
    launch(_join_gaps, 6 * leaves.count, device, voids, neighbors, grain=1024)
    flatten(parents)
    return voids


def fill_holes(leaves: Leaves) -> Leaves:
    if leaves.count == 0:
        return leaves
    device = leaves.device
    voids = _find_voids(leaves)
    offsets = empty(leaves.count + 1, wp.int64, device)
    launch(_measure_gaps, leaves.count, device, voids, offsets)
    count = leaves.count + to_offsets(offsets)
    require_leaves(count, device)

    def run(sink: Sink) -> None:
        launch(_add_enclosed, count, device, voids, offsets, sink, grain=1024)

    filled = build_leaves(run, device, leaves.num_grids, count, count)
    return leaves if filled.num_voxels == leaves.num_voxels else filled
