"""Dilation and erosion of grids, one step at a time, on a table of leaves whose neighbours are looked up once."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._grid.builder import require_leaves
from warpvdb._grid.leaves import Leaves, leaves_from_masks, neighbor_table
from warpvdb._grid.sets import masks_within
from warpvdb._grid.steps import STENCILS, Stencil, Turn, stepped
from warpvdb._grid.windows import Window, apply_windows, pad_each
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.memory import upload

_ROUND = 8  # steps on one table of leaves


def _run_steps(
    table: Leaves, masks: wp.array, stencils: Sequence[Stencil], steps: np.ndarray | None, erode: bool
) -> Leaves:
    """Apply stencils in turn to masks that lie on the leaves of `table`; grid g takes only the first `steps[g]`."""
    neighbors = neighbor_table(table.keys, table.starts)
    ranges = None
    if steps is not None and steps.min() < len(stencils):
        ranges = upload(np.outer(np.clip(steps, 0, _ROUND), (0, 1)).astype(np.int32), wp.vec2i, table.device)
    for step, stencil in enumerate(stencils):
        turn = None if ranges is None else Turn(table.starts, ranges, step)
        masks = stepped(masks, neighbors, stencil, erode=erode, turn=turn)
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
        leaves = _run_steps(room, masks_within(room, leaves), [STENCILS[connectivity]] * now, steps - done, False)
    return leaves


def erode(leaves: Leaves, steps: np.ndarray, connectivity: int) -> Leaves:
    most = min(int(steps.max(initial=0)), MAX_ROWS)
    for done in range(0, most, _ROUND):
        if leaves.count == 0:
            break
        stencils = [STENCILS[connectivity]] * min(_ROUND, most - done)
        leaves, before = _run_steps(leaves, leaves.masks, stencils, steps - done, True), leaves.num_voxels
        if leaves.num_voxels == before:  # every grid with steps left is empty
            break
    return leaves


def erode_by_box(leaves: Leaves, low: Sequence[int], high: Sequence[int]) -> Leaves:
    """The voxels v for which all of v + [low, high] is there; the box holds zero."""

    def stencil(step: int) -> Stencil:
        ways = sum(((step < -low[axis]) + 2 * (step < high[axis])) << 2 * axis for axis in range(3))
        return Stencil(ways, 3)

    most = max(-min(low), max(high))
    for done in range(0, most, _ROUND):
        if leaves.count == 0:
            break
        stencils = [stencil(step) for step in range(done, min(done + _ROUND, most))]
        leaves = _run_steps(leaves, leaves.masks, stencils, None, True)
    return leaves
