"""How much empty space surrounds each entry of a grid's directory, so that rays can cross it in one step."""

import warp as wp

from warpvdb._grid.directory import GridView
from warpvdb._grid.keys import leaf_of
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.search import first_above

wp.set_module_options(FORWARD_ONLY)

_FARTHEST = wp.constant(24)  # in leaves. It bounds the work for each entry


@wp.func
def _first_entry(boxes: wp.array2d[wp.vec3i], grid: int) -> int:
    return boxes[grid, 2][2]


@wp.kernel
def _spread(first: int, view: GridView, axis: int, before: wp.array[wp.uint8], after: wp.array[wp.uint8]) -> None:
    """One axis of the Chebyshev distance to the nearest leaf, which is separable. The first pass reads the table."""
    i = first + wp.tid()
    grid = first_above(view.boxes, _first_entry, 0, view.boxes.shape[0], i) - 1
    steps = view.boxes[grid, 2]
    stride = wp.where(axis == 2, 1, steps[axis])
    length = (leaf_of(view.boxes[grid, 1]) - leaf_of(view.boxes[grid, 0]))[axis] + 1
    at = ((i - steps[2]) // stride) % length
    nearest, away = int(_FARTHEST), int(0)
    while away < nearest:
        below, above = i - wp.min(away, at) * stride, i + wp.min(away, length - 1 - at) * stride
        if axis == 2:
            nearest = wp.where(wp.max(view.table[below], view.table[above]) >= 0, away, nearest)
        else:
            nearest = wp.min(nearest, wp.max(away, wp.min(int(before[below]), int(before[above]))))
        away += 1
    after[i] = wp.uint8(nearest)


def measure_clearance(view: GridView) -> None:
    """Fill in `view.clearance`, which every copy of the view shares."""
    count, device = view.clearance.size, view.clearance.device
    along_z, in_plane = empty(count, wp.uint8, device), empty(count, wp.uint8, device)
    for axis, before, after in ((2, None, along_z), (1, along_z, in_plane), (0, in_plane, view.clearance)):
        launch(_spread, count, device, view, axis, before, after, grain=4096)
