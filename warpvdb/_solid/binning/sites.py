"""Sites: one integer for each leaf of each mesh's solid, ascending by mesh and then in NanoVDB's order.

A solid stays within 32,000 voxels of its lattice's origin, so a site is shorter than a leaf key and sorts sooner.
"""

import warp as wp

from warpvdb._grid.keys import find_key, leaf_at, pack_leaf, unpack_leaf
from warpvdb._grid.leaves import LeafView, grid_of_leaf

AXIS_BITS = wp.constant(13)
MESH_SHIFT = wp.constant(wp.int64(3 * AXIS_BITS))
_ROOT_BITS = wp.constant(AXIS_BITS - 9)


def site_bits(meshes: int) -> int:
    return 3 * AXIS_BITS + (meshes - 1).bit_length()


@wp.func
def site_of(mesh: int, leaf: wp.vec3i) -> wp.int64:
    """-1 out of range."""
    return pack_leaf(leaf, _ROOT_BITS) | (wp.int64(mesh) << MESH_SHIFT)


@wp.func
def site_mesh(site: wp.int64) -> int:
    return int(site >> MESH_SHIFT)


@wp.func
def site_leaf(site: wp.int64) -> wp.vec3i:
    return unpack_leaf(site, _ROOT_BITS)


@wp.func
def find_site(sites: wp.array[wp.int64], leaves: LeafView, leaf: int) -> int:
    """Where one leaf of a batch of grids, a grid for each mesh, stands in ascending `sites`; or -1."""
    return find_key(sites, 0, sites.shape[0], site_of(grid_of_leaf(leaves.starts, leaf), leaf_at(leaves.keys[leaf])))
