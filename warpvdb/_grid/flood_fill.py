"""Connected empty regions of dense grids, by union-find over runs along z. Time does not depend on path length."""

import warp as wp

from warpvdb._runtime.bits import NO_BITS, ONE_BIT, bit, bits_below, has_bit, lowest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import prefix_sums, to_offsets
from warpvdb._runtime.union_find import find_root, singletons, unite

wp.set_module_options(FORWARD_ONLY)

_LANES = wp.constant(8)  # threads that share a word when labels are written, side by side in memory


@wp.struct
class _Runs:
    """Rows along z as 64-bit words, with a bit for each empty voxel. Runs of bits are numbered in storage order."""

    shape: wp.vec3i
    words_per_row: int
    vacant: wp.array[wp.uint64]
    starts: wp.array[wp.uint64]
    before: wp.array[int]


@wp.func
def _run_at(runs: _Runs, word: int, place: int) -> int:
    starts = runs.starts[word]
    return runs.before[word] + bits_below(starts, place) - wp.where(has_bit(starts, place), 0, 1)


@wp.kernel
def _pack(first: int, occupied: wp.array[wp.bool], runs: _Runs) -> None:
    word = first + wp.tid()
    z = 64 * (word % runs.words_per_row)
    voxel = (word // runs.words_per_row) * runs.shape[2] + z
    vacant = wp.uint64(0)
    for place in range(wp.min(64, runs.shape[2] - z)):
        vacant |= wp.where(occupied[voxel + place], NO_BITS, bit(place))
    continued = vacant << ONE_BIT
    if z > 0:
        continued |= wp.where(occupied[voxel - 1], NO_BITS, ONE_BIT)
    runs.vacant[word] = vacant
    runs.starts[word] = vacant & ~continued
    runs.before[word] = wp.bit_count(vacant & ~continued)


@wp.func
def _join_rows(runs: _Runs, parents: wp.array[int], word: int, other: int, joined_elsewhere: wp.uint64) -> None:
    """Two runs overlap from where the later one starts, so each pair is met once."""
    meetings = runs.vacant[word] & runs.vacant[other] & (runs.starts[word] | runs.starts[other]) & ~joined_elsewhere
    while meetings != NO_BITS:
        place = lowest_bit(meetings)
        unite(parents, _run_at(runs, word, place), _run_at(runs, other, place))
        meetings &= meetings - ONE_BIT


@wp.kernel
def _join(first: int, runs: _Runs, parents: wp.array[int]) -> None:
    word = first + wp.tid()
    row, step_y, step_x = word // runs.words_per_row, runs.words_per_row, runs.words_per_row * runs.shape[1]
    has_y = row % runs.shape[1] > 0
    if has_y:
        _join_rows(runs, parents, word, word - step_y, NO_BITS)
    if (row // runs.shape[1]) % runs.shape[0] > 0:
        # Where the same two voxels one step back in y are empty, they make this link already.
        detour = wp.uint64(0)
        if has_y:
            detour = runs.vacant[word - step_y] & runs.vacant[word - step_y - step_x]
        _join_rows(runs, parents, word, word - step_x, detour)


@wp.kernel
def _find_regions(first: int, parents: wp.array[int], roots: wp.array[int], regions_before: wp.array[int]) -> None:
    run = first + wp.tid()
    root = find_root(parents, run)
    roots[run] = root
    regions_before[run] = wp.where(root == run, 1, 0)


@wp.kernel
def _write_labels(
    first: int, runs: _Runs, roots: wp.array[int], regions_before: wp.array[int], lanes: int, labels: wp.array[int]
) -> None:
    thread = first + wp.tid()
    word = thread // lanes
    row, z = word // runs.words_per_row, 64 * (word % runs.words_per_row)
    earlier_grids = regions_before[runs.before[word - word % (runs.shape[0] * runs.shape[1] * runs.words_per_row)]]
    vacant = runs.vacant[word]
    for place in range(thread % lanes, wp.min(64, runs.shape[2] - z), lanes):
        label = int(-1)
        if has_bit(vacant, place):
            label = regions_before[roots[_run_at(runs, word, place)]] - earlier_grids
        labels[row * runs.shape[2] + z + place] = label


def label_empty_regions(occupied: wp.array) -> wp.array:
    """int32 labels for bool (X, Y, Z) or (B, X, Y, Z) with at least one voxel; -1 where occupied."""
    device, shape, size = occupied.device, tuple(occupied.shape), occupied.size
    labels = empty(shape, wp.int32, device)
    runs = _Runs()
    runs.shape, runs.words_per_row = wp.vec3i(*shape[-3:]), -(-shape[-1] // 64)
    words = size // shape[-1] * runs.words_per_row
    runs.vacant, runs.starts = empty(words, wp.uint64, device), empty(words, wp.uint64, device)
    runs.before = zeros(words + 1, wp.int32, device)
    launch(_pack, words, device, occupied.flatten(), runs, grain=2048)
    count = to_offsets(runs.before)

    parents = singletons(count, device)
    launch(_join, words, device, runs, parents, grain=2048)
    roots, regions_before = empty(count, wp.int32, device), zeros(count + 1, wp.int32, device)
    launch(_find_regions, count, device, parents, roots, regions_before)
    prefix_sums(regions_before, regions_before.size)
    lanes = min(_LANES, shape[-1]) if device.is_cuda else 1
    launch(_write_labels, words * lanes, device, runs, roots, regions_before, lanes, labels.flatten(), grain=1024)
    return labels
