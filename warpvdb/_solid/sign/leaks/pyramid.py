"""Masks on a lattice of twice or of half the voxel size. Wide gaps are closed on coarse lattices."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._solid.binning.columns import Columns
from warpvdb._solid.binning.leaf_ids import leaf_of_id, mesh_of_id
from warpvdb._solid.binning.occupancy import Layout, Occupancy, inside_word
from warpvdb._solid.sign.leaks.space import COARSER, leaves_around

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _halved(word: wp.uint64) -> wp.uint64:
    """A plane of 8 × 8 samples as 4 × 4, in the lowest corner: set where any of the four is."""
    pairs = word | (word >> wp.uint64(8))
    pairs = (pairs | (pairs >> wp.uint64(1))) & wp.uint64(0x0055005500550055)
    pairs = (pairs | (pairs >> wp.uint64(1))) & wp.uint64(0x0033003300330033)
    pairs = (pairs | (pairs >> wp.uint64(2))) & wp.uint64(0x000F000F000F000F)
    pairs = (pairs | (pairs >> wp.uint64(8))) & wp.uint64(0x00000F0F00000F0F)
    return (pairs | (pairs >> wp.uint64(16))) & wp.uint64(0x0F0F0F0F)


@wp.func
def _doubled(word: wp.uint64) -> wp.uint64:
    """The lowest 4 × 4 samples of a plane as 8 × 8."""
    pairs = word & wp.uint64(0x0F0F0F0F)
    pairs = (pairs | (pairs << wp.uint64(16))) & wp.uint64(0x00000F0F00000F0F)
    pairs = (pairs | (pairs << wp.uint64(8))) & wp.uint64(0x000F000F000F000F)
    pairs = (pairs | (pairs << wp.uint64(2))) & wp.uint64(0x0033003300330033)
    pairs = (pairs | (pairs << wp.uint64(1))) & wp.uint64(0x0055005500550055)
    pairs |= pairs << wp.uint64(1)
    return pairs | (pairs << wp.uint64(8))


@wp.kernel
def _rescale(
    first: int,
    columns: Columns,
    masks: wp.array[wp.uint64],
    finer: bool,
    leaf_ids: wp.array[wp.int64],
    result: wp.array[wp.uint64],
) -> None:
    """A thread makes one word of the other lattice."""
    i = first + wp.tid()
    mesh = mesh_of_id(leaf_ids[i >> 3])
    leaf = leaf_of_id(leaf_ids[i >> 3])
    x = i & 7
    word = wp.uint64(0)
    if finer:
        parent = wp.vec3i(leaf[0] >> 1, leaf[1] >> 1, leaf[2] >> 1)
        coarse = inside_word(columns, masks, mesh, parent, 4 * (leaf[0] & 1) + (x >> 1))
        word = _doubled(coarse >> wp.uint64(32 * (leaf[1] & 1) + 4 * (leaf[2] & 1)))
    else:
        part = int(0)
        while part < 8:
            child = leaf * 2 + wp.vec3i(x >> 2, part >> 2, (part >> 1) & 1)
            fine = inside_word(columns, masks, mesh, child, (2 * x + (part & 1)) & 7)
            word |= _halved(fine) << wp.uint64(32 * (part >> 2) + 4 * ((part >> 1) & 1))
            part += 1
    result[i] = word


def rescaled(masks: Occupancy, layout: Layout, *, finer: bool) -> wp.array:
    """A coarse sample is set wherever one of its eight is."""
    result = empty(8 * layout.count, wp.uint64, masks.device)
    launch(_rescale, result.size, masks.device, masks.columns, masks.inside, finer, layout.leaf_ids, result, grain=1024)
    return result


def coarsened(obstacles: Occupancy) -> Occupancy:
    layout = leaves_around([(obstacles, COARSER)], 1)
    return Occupancy(layout, rescaled(obstacles, layout, finer=False))
