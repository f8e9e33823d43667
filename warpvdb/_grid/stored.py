"""Leaf tables to and from the plain arrays that files and pickles hold."""

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_leaf
from warpvdb._grid.keys import leaf_at, leaf_of
from warpvdb._grid.leaves import LeafView, Leaves, find_leaf, grid_of_leaf
from warpvdb._io.volumes.data import Batch, count_bits, require_leaf_corners
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _list_corners(first: int, keys: wp.array[wp.int64], corners: wp.array[wp.vec3i]) -> None:
    leaf = first + wp.tid()
    corners[leaf] = leaf_at(keys[leaf]) * 8


def to_host(leaves: Leaves) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners, masks and starts of a `Batch`."""
    corners = empty(leaves.count, wp.vec3i, leaves.device)
    launch(_list_corners, leaves.count, leaves.device, leaves.keys, corners)
    masks = leaves.masks.numpy().view(np.uint8).reshape(-1, 64)
    return corners.numpy().reshape(-1, 3), masks, leaves.host_starts


@wp.kernel
def _add_stored(
    first: int, corners: wp.array[wp.vec3i], masks: wp.array[wp.uint64], starts: wp.array[int], sink: Sink
) -> None:
    source = first + wp.tid()
    leaf = open_leaf(sink, grid_of_leaf(starts, source), leaf_of(corners[source]))
    if leaf >= 0:
        for x in range(8):
            add_bits(sink, leaf, x, masks[8 * source + x])


@wp.kernel
def _place_values(
    first: int,
    corners: wp.array[wp.vec3i],
    starts: wp.array[int],
    offsets: wp.array[wp.int64],
    stored: wp.array2d[float],
    leaves: LeafView,
    values: wp.array2d[float],
) -> None:
    source = first + wp.tid()
    leaf = find_leaf(leaves, grid_of_leaf(starts, source), leaf_of(corners[source]))
    for voxel in range(int(offsets[source + 1] - offsets[source])):
        for channel in range(values.shape[1]):
            values[int(leaves.offsets[leaf]) + voxel, channel] = stored[int(offsets[source]) + voxel, channel]


def from_host(batch: Batch, device: wp.Device) -> tuple[Leaves, wp.array | None]:
    """The table, and the values in its order, for leaves that come in any order."""
    require_leaf_corners(batch.corners)
    count, sizes = len(batch.corners), count_bits(batch.masks)
    corners = upload(batch.corners.astype(np.int32), wp.vec3i, device)
    masks = upload(np.ascontiguousarray(batch.masks).reshape(-1).view(np.uint64), wp.uint64, device)
    starts = upload_int32(batch.starts, device)

    def run(sink: Sink) -> None:
        launch(_add_stored, count, device, corners, masks, starts, sink, grain=2048)

    leaves = build_leaves(run, device, len(batch.starts) - 1, count, count)
    if leaves.count != count or not sizes.all():
        raise InputError("it is damaged: a leaf is empty or comes twice")
    if batch.values is None:
        return leaves, None
    table = len(batch.values), int(np.prod(batch.values.shape[1:]))
    values = empty(batch.values.shape, wp.float32, device)
    if values.size:
        with np.errstate(all="ignore"):
            stored = upload(np.ascontiguousarray(batch.values, np.float32).reshape(table), wp.float32, device)
        offsets = upload(np.concatenate([[0], np.cumsum(sizes)]), wp.int64, device)
        inputs = corners, starts, offsets, stored, leaves.view
        launch(_place_values, count, device, *inputs, values.reshape(table), grain=256)
    return leaves, values
