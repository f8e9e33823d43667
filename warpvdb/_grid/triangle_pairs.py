"""Each triangle with each leaf that it comes near, face after face."""

import warp as wp

from warpvdb._errors import LimitError
from warpvdb._grid.builder import LEAF_BYTES
from warpvdb._grid.keys import leaf_key
from warpvdb._grid.triangle_leaves import Shares, column_of, leaf_along, leaves_by_area, share_at, share_out, slab_of
from warpvdb._limits import MAX_LEAVES
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, require_memory
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

_PEAK_BYTES = 2 * LEAF_BYTES  # for each leaf: its pair, the leaf, and a copy when empty ones are dropped
_WORTH_MEASURING = 4096  # slabs of long triangles; fewer are soon counted


@wp.kernel
def _list_pairs(
    first: int, shares: Shares, starts: wp.array[wp.int64], faces: wp.array[int], keys: wp.array[wp.int64]
) -> None:
    """Without the last two arrays, this counts each share's leaves: one kernel, so that both passes round alike."""
    item = first + wp.tid()
    share, writing = share_at(shares, item), faces.shape[0] > 0
    at = wp.where(writing, int(starts[item]), 0)
    for u in range(share.slabs[0], share.slabs[1] + 1):
        slab = slab_of(share, u, shares.reach)
        for v in range(slab.columns[0], slab.columns[1] + 1):
            column = column_of(share, slab, v, shares.reach)
            for w in range(column[0], column[1] + 1):
                if writing:
                    faces[at] = share.face
                    keys[at] = leaf_key(leaf_along(share.axes, u, v, w))
                at += 1
    if not writing:
        starts[item] = wp.int64(at)


def triangle_pairs(points: wp.array, faces: wp.array, reach: float) -> tuple[wp.array, wp.array]:
    """Faces (int32) and leaf keys (int64; -1 out of range). The arguments are those of `share_out`."""
    device, (shares, count) = points.device, share_out(points, faces, reach)
    if (slabs := count - faces.shape[0]) > _WORTH_MEASURING:  # counting takes as long as there are leaves
        leaves = max(slabs, leaves_by_area(shares))
        if leaves > MAX_LEAVES:
            raise LimitError(f"the triangles pass through over {MAX_LEAVES:,} leaves, which is the limit")
        require_memory(leaves * _PEAK_BYTES, device, f"a grid of about {leaves:,} leaves")
    starts = empty(count + 1, wp.int64, device)
    launch(_list_pairs, count, device, shares, starts, None, None, grain=16)
    pairs = to_offsets(starts)
    pair_faces, pair_keys = empty(pairs, wp.int32, device), empty(pairs, wp.int64, device)
    launch(_list_pairs, count if pairs else 0, device, shares, starts, pair_faces, pair_keys, grain=16)
    return pair_faces, pair_keys
