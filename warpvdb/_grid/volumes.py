"""Grids as Warp's NanoVDB index volumes."""

import numpy as np
import warp as wp

from warpvdb._errors import InputError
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


def volume_lattice(volume: wp.Volume) -> tuple[np.ndarray, np.ndarray]:
    """A volume's voxel size and origin in float64."""
    numbers = volume.array()[_MAP_FLOAT64 : _MAP_FLOAT64 + 21 * 8].numpy().copy().view(np.float64)
    matrix = numbers[:9].reshape(3, 3)
    size = np.diag(matrix).copy()
    if not (size > 0).all() or np.abs(matrix - np.diag(size)).max() > 1e-12 * size.min():
        raise InputError(f"the volume is rotated, mirrored or sheared by {matrix.tolist()}; a grid can only be scaled")
    return size, numbers[18:]


def volume_voxels(volume: wp.Volume) -> wp.array:
    """(N, 3) int32: the voxels that `wp.volume_lookup_index` numbers."""
    ijk = volume.get_voxels()
    if volume.is_rebuildable:  # it lists its whole capacity
        stats = volume.get_active_stats()
        count = stats.voxel_count if volume.is_index else 512 * stats.leaf_node_count
        return ijk[:count] if count else wp.empty((0, 3), wp.int32, volume.device)
    return ijk
