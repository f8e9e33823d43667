"""Dilation and erosion one step at a time, on a fixed table of leaves whose neighbours are looked up once.

A stencil is 27 bits, one for each offset in {-1, 0, 1}³, placed by `neighbor_slot`.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.builder import require_leaves
from warpvdb._grid.keys import neighbor_slot
from warpvdb._grid.leaves import Leaves, grid_of_leaf, leaves_from_masks, neighbor_table
from warpvdb._grid.masks import look_along_y
from warpvdb._grid.nearby import word_along_z
from warpvdb._grid.sets import masks_within
from warpvdb._grid.windows import Window, apply_windows, pad_each
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import ALL_BITS, NO_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32

wp.set_module_options(FORWARD_ONLY)

AXES_PER_STEP = {6: 1, 18: 2, 26: 3}  # by connectivity: how many coordinates one step may change

_OFFSETS = list(itertools.product((-1, 0, 1), repeat=3))
_STENCILS = {
    connectivity: sum(1 << slot for slot, offset in enumerate(_OFFSETS) if sum(map(abs, offset)) <= axes)
    for connectivity, axes in AXES_PER_STEP.items()
}
_ROUND = 8  # steps on one table of leaves


@wp.kernel
def _step(
    first: int,
    masks: wp.array[wp.uint64],
    neighbors: wp.array2d[int],
    starts: wp.array[int],
    steps: wp.array[int],
    step: int,
    stencil: int,
    erode: bool,
    result: wp.array[wp.uint64],
) -> None:
    i = first + wp.tid()
    leaf = i >> 3
    word = masks[i]
    settled = wp.where(erode, NO_BITS, ALL_BITS)
    line = int(0)
    per_grid = steps.shape[0] > 0
    if per_grid:
        if step >= steps[grid_of_leaf(starts, leaf)]:
            line = 9
    while line < 9 and word != settled:
        dx = line // 3 - 1
        dz = line % 3 - 1
        wanted = stencil >> neighbor_slot(dx, -1, dz)
        if (wanted & 0b1001001) != 0:
            middle = word_along_z(masks, neighbors, leaf, (i & 7) + dx, 0, dz)
            for dy in range(-1, 2):
                if ((wanted >> (3 * dy + 3)) & 1) != 0:
                    seen = middle
                    if dy != 0:
                        seen = look_along_y(middle, word_along_z(masks, neighbors, leaf, (i & 7) + dx, dy, dz), dy)
                    word = wp.where(erode, word & seen, word | seen)
        line += 1
    result[i] = word


def _run_steps(
    table: Leaves, masks: wp.array, stencils: Sequence[int], steps: np.ndarray | None, erode: bool
) -> Leaves:
    """Apply stencils in turn to masks that lie on the leaves of `table`; grid g takes only the first `steps[g]`."""
    device, neighbors = table.device, neighbor_table(table.keys, table.starts)
    limits = None
    if steps is not None and steps.min() < len(stencils):
        limits = upload_int32(np.clip(steps, 0, _ROUND), device)
    for step, stencil in enumerate(stencils):
        masks, before = empty(masks.shape[0], wp.uint64, device), masks
        launch(_step, masks.shape[0], device, before, neighbors, table.starts, limits, step, stencil, erode, masks)
        del before
    del neighbors
    return leaves_from_masks(table.keys, masks, table.starts)


def dilate(leaves: Leaves, steps: np.ndarray, connectivity: int) -> Leaves:
    """`steps` is (B,)."""
    if leaves.count == 0:
        return leaves
    if steps.min() != steps.max():
        steps = np.where(np.diff(leaves.host_starts) > 0, steps, 0)
    most = int(steps.max())
    require_leaves(4 * most**3 // (3 * 512), leaves.device)  # the octahedron around a single voxel
    if connectivity == 26 and steps.min() == most:
        return apply_windows(leaves, [Window(-most, most)] * 3)
    for done in range(0, most, _ROUND):
        now = min(_ROUND, most - done)
        room = pad_each(leaves, np.clip(steps - done, 0, now))
        leaves = _run_steps(room, masks_within(room, leaves), [_STENCILS[connectivity]] * now, steps - done, False)
    return leaves


def erode(leaves: Leaves, steps: np.ndarray, connectivity: int) -> Leaves:
    most = min(int(steps.max(initial=0)), MAX_ROWS)
    for done in range(0, most, _ROUND):
        if leaves.count == 0:
            break
        stencils = [_STENCILS[connectivity]] * min(_ROUND, most - done)
        leaves, before = _run_steps(leaves, leaves.masks, stencils, steps - done, True), leaves.num_voxels
        if leaves.num_voxels == before:  # every grid with steps left is empty
            break
    return leaves


def erode_by_box(leaves: Leaves, low: Sequence[int], high: Sequence[int]) -> Leaves:
    """The voxels v for which all of v + [low, high] is there; the box holds zero."""

    def stencil(step: int) -> int:
        sides = [range(-(step < -a), 1 + (step < b)) for a, b in zip(low, high, strict=True)]
        return sum(1 << (9 * x + 3 * y + z + 13) for x, y, z in itertools.product(*sides))

    most = max(-min(low), max(high))
    for done in range(0, most, _ROUND):
        if leaves.count == 0:
            break
        stencils = [stencil(step) for step in range(done, min(done + _ROUND, most))]
        leaves = _run_steps(leaves, leaves.masks, stencils, None, True)
    return leaves
