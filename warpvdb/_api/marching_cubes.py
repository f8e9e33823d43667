"""Marching cubes on a list of cells."""

import warp as wp

from warpvdb._api.mesh import Mesh
from warpvdb._api.types import (
    ArrayLike,
    DeviceLike,
)
from warpvdb._errors import InputError
from warpvdb._grid.arguments import as_coordinates
from warpvdb._grid.lattice import as_lattice
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, finite_number
from warpvdb._surface.listed_cells import march_cells


def marching_cubes(
    cells: ArrayLike,
    corner_values: ArrayLike,
    iso: float = 0.0,
    *,
    voxel_size: ArrayLike = 1.0,
    corner_origin: ArrayLike = 0.0,
    ensure_consistency: bool = False,
    device: DeviceLike = None,
) -> Mesh:
    """The surface through a list of cells, with shared vertices, facing the values above `iso`.

    Args:
        cells: (N, 3) integer lowest corners, in any order. Of a repeated cell, the first row counts.
        corner_values: (N, 8), at offsets (0,0,0), (1,0,0), (1,1,0), (0,1,0), (0,0,1), (1,0,1), (1,1,1), (0,1,1).
        iso: a value equal to it counts as outside.
        voxel_size: one number or three.
        corner_origin: where corner (0, 0, 0) lies.
        ensure_consistency: average the values that different cells give for one corner. Without it, one of
            them serves all those cells, so the surface has no cracks either way.
    """
    device, iso = choose_device(device, cells, corner_values), finite_number(iso, "iso")
    lattice = as_lattice(voxel_size, corner_origin, 1)
    ijk = as_coordinates(cells, "cells", device)
    values = as_array(corner_values, "corner_values", wp.float32, device, (None, 8))
    if len(values) != len(ijk):
        raise InputError(f"corner_values must have shape ({len(ijk)}, 8), a row for each cell, not {values.shape}")
    return Mesh._of(march_cells(ijk, values, iso, lattice, average=bool(ensure_consistency)))
