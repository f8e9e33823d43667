"""Stands a flexible dual grid with y up on z, without encoding it again."""

from typing import NamedTuple

import numpy as np

from warpvdb._limits import MAX_RESOLUTION


class Cells(NamedTuple):
    ijk: np.ndarray  # (N, 3)
    fractions: np.ndarray  # (N, 3)
    crossed: np.ndarray  # (N, 3): along each axis, the edge at the cell's high corner in the other two
    voxel_size: np.ndarray  # (3,)
    origin: np.ndarray  # (3,) the centre of cell 0


def turned_z_up(cells: Cells) -> Cells:
    """(x, y, z) becomes (x, -z, y). Each cell keeps its row."""
    ijk, fractions, crossed, voxel_size, origin = cells
    # The old z now runs backward, so the edges at a cell's high corner are those of the cell below it.
    order = np.lexsort(ijk.T[::-1])
    is_above = (np.diff(ijk[order], axis=0) == [0, 0, 1]).all(axis=1)
    moved = np.zeros_like(crossed)
    moved[order[1:][is_above]] = crossed[order[:-1][is_above]]
    moved[:, 2] = crossed[:, 2]

    # A box that is centred on zero, as TRELLIS.2's cube is, turns into itself. In another, the cells keep their range.
    lowest, highest = (int(ijk[:, 2].min()), int(ijk[:, 2].max())) if len(ijk) else (0, 0)
    mirror = -2 * origin[2] / voxel_size[2]
    is_centred = abs(mirror - round(mirror)) < 1e-6 and highest <= round(mirror) < MAX_RESOLUTION
    last = round(mirror) if is_centred else lowest + highest
    return Cells(
        np.stack([ijk[:, 0], last - ijk[:, 2], ijk[:, 1]], axis=1),
        np.stack([fractions[:, 0], 1 - fractions[:, 2], fractions[:, 1]], axis=1),
        moved[:, [0, 2, 1]],
        voxel_size[[0, 2, 1]],
        np.array([origin[0], -origin[2] - last * voxel_size[2], origin[1]]),
    )
