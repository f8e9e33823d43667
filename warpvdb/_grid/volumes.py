"""Grids as Warp's NanoVDB index volumes, and any volume read back."""

from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._formats.nanovdb_grid import is_index, read_grid, read_tree, stored_channel, with_indexed_values
from warpvdb._formats.numpy_files import Batch
from warpvdb._formats.volume_data import active_voxels
from warpvdb._formats.volume_files import as_batch
from warpvdb._grid.arguments import on_host, quoted
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.rows import list_voxels
from warpvdb._runtime.memory import upload

# Byte offsets in NanoVDB's grid header. Warp's own calls pass the transform as float32, which would lose the lattice.
_MAP_FLOAT64 = 384  # the matrix (9 numbers), its inverse (9) and the translation (3)
_VOXEL_SIZE = 608


def to_volume(leaves: Leaves, voxel_size: np.ndarray, origin: np.ndarray) -> wp.Volume:
    if leaves.count == 0:
        raise InputError("a wp.Volume cannot be built from a grid of 0 voxels")
    volume = wp.Volume.allocate_by_voxels(list_voxels(leaves), voxel_size.tolist(), origin.tolist(), leaves.device)
    transform = np.concatenate([np.diag(voxel_size).ravel(), np.diag(1 / voxel_size).ravel(), origin])
    for offset, numbers in ((_MAP_FLOAT64, transform), (_VOXEL_SIZE, voxel_size)):
        wp.copy(volume.array(), upload(numbers.view(np.uint8), wp.uint8, leaves.device), dest_offset=offset)
    return volume


def _bytes_of(volume: Any) -> np.ndarray:
    if not isinstance(volume, wp.Volume):
        raise InputError(f"volume must be a wp.Volume, not {type(volume).__name__} {quoted(volume)}")
    return volume.array().numpy()


def read_voxels(volume: Any) -> Batch:
    return as_batch(active_voxels(read_tree(_bytes_of(volume), with_values=False)))


def read_values(volume: Any, values: Any) -> Batch:
    """See `Field.from_volume`."""
    content = _bytes_of(volume)
    if values is not None:
        if not is_index(content):
            raise InputError("values go with an index volume, and this one has its own")
        table = on_host(values, "values")
        if table.ndim not in (1, 2):
            raise InputError(f"values must have shape (N,) or (N, C), not {table.shape}")
        return as_batch(with_indexed_values(active_voxels(read_tree(content)), table, 0.0))
    if is_index(content) and stored_channel(content) is None:
        indices = as_batch(active_voxels(read_tree(content)))
        assert indices.values is not None
        return indices._replace(values=indices.values - 1, background=-1.0, distance=False)
    batch = as_batch(read_grid(content))
    if batch.values is None:
        raise InputError("the volume has voxels but no values; use Grid.from_volume")
    return batch
