"""Grids as Warp's NanoVDB index volumes, and any volume read back."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._grid.arguments import described, on_host
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.rows import list_voxels
from warpvdb._io.volumes.data import Batch, active_voxels
from warpvdb._io.volumes.files import batch_of_one
from warpvdb._io.volumes.nanovdb.grid import is_index, read_grid, read_tree, stored_channel, with_indexed_values
from warpvdb._io.volumes.nanovdb.layout import HEAD
from warpvdb._runtime.memory import upload
from warpvdb._runtime.native_objects import WarpVolume, volume_bytes


def to_volume(leaves: Leaves, voxel_size: np.ndarray, origin: np.ndarray) -> wp.Volume:
    if leaves.count == 0:
        raise InputError("a wp.Volume cannot be built from a grid of 0 voxels")
    volume = WarpVolume.allocate_by_voxels(list_voxels(leaves), voxel_size.tolist(), origin.tolist(), leaves.device)
    # Warp passes the transform as float32, which would lose the lattice, so it is written into the header again.
    transform = np.concatenate([np.diag(voxel_size).ravel(), np.diag(1 / voxel_size).ravel(), origin])
    for name, numbers in (("map", transform), ("voxel_size", voxel_size)):
        offset = HEAD.fields[name][1]
        wp.copy(volume_bytes(volume), upload(numbers.view(np.uint8), wp.uint8, leaves.device), dest_offset=offset)
    return volume


def _bytes_of(volume: Any) -> np.ndarray:
    if not isinstance(volume, wp.Volume):
        raise InputError(f"volume must be a wp.Volume, not {described(volume)}")
    return volume_bytes(volume).numpy()


def read_voxels(volume: Any) -> Batch:
    return batch_of_one(active_voxels(read_tree(_bytes_of(volume), with_values=False)))


def read_values(volume: Any, values: Any) -> Batch:
    """See `Field.from_volume`."""
    content = _bytes_of(volume)
    if values is not None:
        if not is_index(content):
            raise InputError("values go with an index volume, and this one has its own")
        table = on_host(values, "values")
        if table.ndim not in (1, 2):
            raise InputError(f"values must have shape (N,) or (N, C), not {table.shape}")
        return batch_of_one(with_indexed_values(active_voxels(read_tree(content)), table, 0.0))
    if is_index(content) and stored_channel(content) is None:
        indices = batch_of_one(active_voxels(read_tree(content)))
        assert indices.values is not None
        return indices._replace(values=indices.values - 1, background=-1.0, distance=False)
    batch = batch_of_one(read_grid(content))
    if batch.values is None:
        raise InputError("the volume has voxels but no values; use Grid.from_volume")
    return batch
