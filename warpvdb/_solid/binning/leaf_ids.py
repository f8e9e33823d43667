"""Leaf ids: one integer for each leaf of each mesh's solid, ascending by mesh and then in NanoVDB's order.

A solid stays within 32,000 voxels of its lattice's origin, so an id is shorter than a grid's leaf key and sorts sooner.
It holds its mesh's number, so meshes that overlap in voxel units never meet.
"""

import warp as wp

from warpvdb._grid.keys import find_key, leaf_at, pack_leaf, unpack_leaf
from warpvdb._grid.leaves import LeafView, grid_of_leaf

AXIS_BITS = wp.constant(13)
MESH_SHIFT = wp.constant(wp.int64(3 * AXIS_BITS))
_ROOT_BITS = wp.constant(AXIS_BITS - 9)


def id_bits(meshes: int) -> int:
    return 3 * AXIS_BITS + (meshes - 1).bit_length()


@wp.func
def leaf_id_of(mesh: int, leaf: wp.vec3i) -> wp.int64:
    """-1 out of range."""
    return pack_leaf(leaf, _ROOT_BITS) | (wp.int64(mesh) << MESH_SHIFT)


@wp.func
def mesh_of_id(leaf_id: wp.int64) -> int:
    return int(leaf_id >> MESH_SHIFT)


@wp.func
def leaf_of_id(leaf_id: wp.int64) -> wp.vec3i:
    return unpack_leaf(leaf_id, _ROOT_BITS)


@wp.func
def find_leaf_id(leaf_ids: wp.array[wp.int64], leaves: LeafView, leaf: int) -> int:
    """Where one leaf of a batch of grids, a grid for each mesh, stands in ascending `leaf_ids`; or -1."""
    return find_key(
        leaf_ids, 0, leaf_ids.shape[0], leaf_id_of(grid_of_leaf(leaves.starts, leaf), leaf_at(leaves.keys[leaf]))
    )
