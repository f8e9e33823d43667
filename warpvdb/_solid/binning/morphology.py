"""Growing and shrinking masks on a solid's own leaves. What would fall outside those leaves is lost."""

import warp as wp

from warpvdb._grid.nearby import over_corners, word_aside
from warpvdb._runtime.bits import ALL_BITS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.func
def grown_by_faces(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int) -> wp.uint64:
    """Word `i` after a step to the 6 neighbours."""
    word = masks[i]
    if word != ALL_BITS:
        for way in range(-1, 2, 2):
            word |= word_aside(masks, neighbors, i, way, 0, 0) | word_aside(masks, neighbors, i, 0, way, 0)
            word |= word_aside(masks, neighbors, i, 0, 0, way)
    return word


@wp.func
def grown_by_corners(masks: wp.array[wp.uint64], neighbors: wp.array2d[int], i: int) -> wp.uint64:
    """Word `i` after a step to the 26 neighbours."""
    word = masks[i]
    if word != ALL_BITS:
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                for dz in range(-1, 2):
                    word |= word_aside(masks, neighbors, i, dx, dy, dz)
    return word


@wp.kernel
def _across_cells(
    first: int, masks: wp.array[wp.uint64], neighbors: wp.array2d[int], step: int, result: wp.array[wp.uint64]
) -> None:
    """A thread takes one word: with step 1 from samples to full cells, with -1 from cells to their corners."""
    i = first + wp.tid()
    corners = over_corners(masks, neighbors, i, step)
    result[i] = wp.where(step > 0, corners[1], corners[0])


@wp.kernel
def _dilate(first: int, masks: wp.array[wp.uint64], neighbors: wp.array2d[int], result: wp.array[wp.uint64]) -> None:
    """A thread grows one word."""
    i = first + wp.tid()
    result[i] = grown_by_corners(masks, neighbors, i)


@wp.kernel
def _subtract(first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64], result: wp.array[wp.uint64]) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    result[i] = masks[i] & ~other[i]


@wp.kernel
def _unite(first: int, masks: wp.array[wp.uint64], other: wp.array[wp.uint64], result: wp.array[wp.uint64]) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    result[i] = masks[i] | other[i]


@wp.kernel
def _invert(first: int, masks: wp.array[wp.uint64], result: wp.array[wp.uint64]) -> None:
    """A thread takes one word."""
    i = first + wp.tid()
    result[i] = ~masks[i]


def _made_by(kernel: wp.Kernel, masks: wp.array, *others: object) -> wp.array:
    result = empty(masks.size, wp.uint64, masks.device)
    launch(kernel, masks.size, masks.device, masks, *others, result, grain=4096)
    return result


def full_cells(samples: wp.array, neighbors: wp.array) -> wp.array:
    """The cells whose eight corners are all set. A cell is named by its lowest corner."""
    return _made_by(_across_cells, samples, neighbors, 1)


def corners_of_cells(cells: wp.array, neighbors: wp.array) -> wp.array:
    return _made_by(_across_cells, cells, neighbors, -1)


def dilated(masks: wp.array, neighbors: wp.array) -> wp.array:
    return _made_by(_dilate, masks, neighbors)


def complement(masks: wp.array) -> wp.array:
    return _made_by(_invert, masks)


def without(masks: wp.array, other: wp.array) -> wp.array:
    return _made_by(_subtract, masks, other)


def united(masks: wp.array, other: wp.array) -> wp.array:
    return _made_by(_unite, masks, other)
