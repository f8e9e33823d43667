"""Turns a flexible dual grid by quarter turns, without encoding it again."""

from typing import NamedTuple

import numpy as np

from warpvdb._limits import MAX_RESOLUTION


class Cells(NamedTuple):
    ijk: np.ndarray  # (N, 3)
    fractions: np.ndarray  # (N, 3)
    crossed: np.ndarray  # (N, 3): along each axis, the edge at the cell's high corner in the other two
    voxel_size: np.ndarray  # (3,)
    origin: np.ndarray  # (3,) the centre of cell 0


def turned(cells: Cells, turn: np.ndarray) -> Cells:
    """`turn` is a rotation that takes axes to axes. Each cell keeps its row."""
    for axis in np.flatnonzero(turn.sum(axis=0) < 0):
        cells = _mirrored(cells, int(axis))
    old_axes = np.abs(turn).argmax(axis=1)
    return Cells(*(each[..., old_axes] for each in cells))


def _mirrored(cells: Cells, axis: int) -> Cells:
    ijk, fractions, crossed, voxel_size, origin = cells
    is_axis = np.arange(3) == axis
    # The axis now runs backward, so the edges at a cell's high corner are those of the cell below it.
    order = np.lexsort(np.roll(ijk.T, -axis, axis=0))
    is_above = (np.diff(ijk[order], axis=0) == is_axis).all(axis=1)
    moved = np.zeros_like(crossed)
    moved[order[1:][is_above]] = crossed[order[:-1][is_above]]

    # A box that is centred on zero, as TRELLIS.2's cube is, turns into itself. In another, the cells keep their range.
    lowest, highest = (int(ijk[:, axis].min()), int(ijk[:, axis].max())) if len(ijk) else (0, 0)
    mirror = -2 * origin[axis] / voxel_size[axis]
    is_centred = abs(mirror - round(mirror)) < 1e-6 and highest <= round(mirror) < MAX_RESOLUTION
    last = round(mirror) if is_centred else lowest + highest
    return Cells(
        np.where(is_axis, last - ijk, ijk),
        np.where(is_axis, 1 - fractions, fractions),
        np.where(is_axis, crossed, moved),
        voxel_size,
        np.where(is_axis, -origin - last * voxel_size, origin),
    )
