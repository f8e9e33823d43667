"""From masks on leaves to the leaf tables of grids, a grid for each mesh."""

from dataclasses import dataclass

import warp as wp

from warpvdb._grid.keys import leaf_key
from warpvdb._grid.leaves import Leaves
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.search import first_not_below
from warpvdb._solid.binning.leaf_ids import MESH_SHIFT, leaf_of_id

wp.set_module_options(FORWARD_ONLY)

_VOXEL_BITS = 35  # of a tally; the bits above count leaves
_LEAF_SHIFT = wp.constant(wp.int64(_VOXEL_BITS))


@dataclass(frozen=True, eq=False)
class PackedLeaves(Leaves):
    voxel_starts: list[int]  # (B + 1,) each grid's first row


@wp.kernel
def _tally(first: int, masks: wp.array[wp.uint64], tallies: wp.array[wp.int64]) -> None:
    """A thread counts one leaf's voxels, and the leaf itself if it has any."""
    leaf = first + wp.tid()
    count = int(0)
    for x in range(8):
        count += wp.bit_count(masks[8 * leaf + x])
    tallies[leaf] = wp.int64(count) | (wp.int64(count > 0) << _LEAF_SHIFT)


@wp.kernel
def _tally_meshes(
    first: int, leaf_ids: wp.array[wp.int64], meshes: int, tallies: wp.array[wp.int64], firsts: wp.array[wp.int64]
) -> None:
    """A thread finds the tally at which one mesh of one table begins."""
    i = first + wp.tid()
    begin = (i // (meshes + 1)) * leaf_ids.shape[0]
    leaf = first_not_below(leaf_ids, 0, leaf_ids.shape[0], wp.int64(i % (meshes + 1)) << MESH_SHIFT)
    firsts[i] = tallies[begin + leaf] - tallies[begin]


@wp.kernel
def _pack(
    first: int,
    leaf_ids: wp.array[wp.int64],
    masks: wp.array[wp.uint64],
    tallies: wp.array[wp.int64],
    firsts: wp.array[wp.int64],
    table: int,
    keys: wp.array[wp.int64],
    packed_masks: wp.array[wp.uint64],
    offsets: wp.array[wp.int64],
    starts: wp.array[int],
) -> None:
    """A thread moves one word to its place. One more leaf than there are closes `offsets`."""
    i = first + wp.tid()
    if i < starts.shape[0]:
        starts[i] = int(firsts[table * starts.shape[0] + i] >> _LEAF_SHIFT)
    leaf = i >> 3
    begin = table * leaf_ids.shape[0]
    if leaf > leaf_ids.shape[0]:
        return
    before = tallies[begin + leaf] - tallies[begin]
    place = int(before >> _LEAF_SHIFT)
    if leaf < leaf_ids.shape[0]:
        if tallies[begin + leaf + 1] == tallies[begin + leaf]:
            return
        packed_masks[8 * place + (i & 7)] = masks[8 * begin + i]
        keys[place] = leaf_key(leaf_of_id(leaf_ids[leaf]))
    offsets[place] = before - (wp.int64(place) << _LEAF_SHIFT)


def pack_tables(leaf_ids: wp.array, meshes: int, masks: wp.array, tables: int = 1) -> list[PackedLeaves]:
    """The masks of several tables may lie end to end: all come from one scan and one round trip."""
    device = leaf_ids.device
    count = leaf_ids.shape[0]
    row = meshes + 1
    tallies = empty(tables * count + 1, wp.int64, device)
    firsts = empty(tables * row, wp.int64, device)
    launch(_tally, tables * count, device, masks, tallies)
    prefix_sums(tallies, tables * count + 1)
    launch(_tally_meshes, tables * row, device, leaf_ids, meshes, tallies, firsts)
    on_host = read(firsts)
    packed = []
    for table in range(tables):
        own = on_host[table * row : (table + 1) * row]
        kept = own[-1] >> _VOXEL_BITS
        voxel_starts = [each % 2**_VOXEL_BITS for each in own]
        keys = empty(kept, wp.int64, device)
        words = empty(8 * kept, wp.uint64, device)
        offsets = empty(kept + 1, wp.int64, device)
        starts = empty(row, wp.int32, device)
        launch(
            _pack,
            max(8 * count + 1, row),
            device,
            leaf_ids,
            masks,
            tallies,
            firsts,
            table,
            keys,
            words,
            offsets,
            starts,
            grain=1 << 15,
        )
        packed.append(PackedLeaves(keys, words, offsets, starts, voxel_starts[-1], voxel_starts))
    return packed
