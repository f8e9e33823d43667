"""Grids and fields into files: each is brought into the form that its format's writer in `_io` takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._field.nanovdb import nanovdb_words
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.dense import dense_mask, enclosing_box
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._io.atomic import whole_file
from warpvdb._io.volumes import binvox, numpy_files
from warpvdb._io.volumes.data import Traits
from warpvdb._io.volumes.files import member_name, volume_format
from warpvdb._io.volumes.nanovdb import file as nvdb
from warpvdb._io.volumes.vdb import writer as vdb_writer
from warpvdb._runtime.intake import one_of

Volume = SparseGrid | SparseField


def default_name(item: Volume) -> str:
    """The names that Houdini and Blender look for."""
    return "voxels" if isinstance(item, SparseGrid) else "surface" if item.signed else "density"


def write_volume(path: Path, item: Volume, name: str | None, compression: str | None) -> None:
    write_volumes(path, {default_name(item) if name is None else name: item}, compression)


def write_volumes(path: Path, named: Mapping[str, Volume], compression: str | None) -> None:
    """Write the file whole or not at all, in the format of its suffix."""
    for name in named:
        if not isinstance(name, str) or not name.isprintable():
            raise InputError(f"a grid's name must be printable text, not {name!r}")
    form = volume_format(path, field=any(isinstance(each, SparseField) for each in named.values()))
    suffix = path.suffix.lower()
    compression = one_of(form.compressions[0] if compression is None else compression, "compression", form.compressions)
    if not named or (len(named) > 1 and not form.named):
        raise InputError(f"a {suffix} file cannot hold {len(named)} named grids; .nvdb and .vdb hold one or more")
    item = next(iter(named.values()))
    grid = _grid_of(item)
    with whole_file(path) as file:
        if suffix == ".vdb":
            vdb_writer.write(file, _as_nanovdb(named), compression)
        elif suffix == ".nvdb":
            nvdb.write(file, {name: content for name, (content, _) in _as_nanovdb(named).items()}, compression)
        elif suffix == ".npz":
            numpy_files.write_npz(file, item.to_host(), compression)
        elif grid.batched:
            raise InputError(f"a {suffix} file holds one grid, not a batch of {grid.leaves.num_grids}; use .npz")
        elif suffix == ".npy":
            low, high = enclosing_box(grid.bounds)
            np.save(file, _dense(item, low.tolist(), np.maximum(high + 1 - low, 0).tolist()), allow_pickle=False)
        else:
            _write_binvox(file, grid)


def _grid_of(item: Volume) -> SparseGrid:
    return item if isinstance(item, SparseGrid) else item.grid


def _dense(item: Volume, low: list[int], sides: list[int]) -> np.ndarray:
    if isinstance(item, SparseField):
        return item.to_dense(low, sides).numpy()
    return dense_mask(item.leaves, low, sides).numpy().reshape(sides)


def _as_nanovdb(named: Mapping[str, Volume]) -> dict[str, tuple[np.ndarray, Traits]]:
    grids = {}
    for name, item in named.items():
        grid, traits = _grid_of(item), item.traits if isinstance(item, SparseField) else Traits()
        if not grid.leaves.num_grids:
            raise InputError("a batch of 0 grids can only be saved as .npz")
        for index in range(grid.leaves.num_grids):
            stored = member_name(name, index) if grid.batched else name
            if stored in grids:
                raise InputError(f"two grids would have the name {stored!r}")
            grids[stored] = nanovdb_words(item.member(index)).numpy().view(np.uint8), traits
    return grids


def _write_binvox(file: BinaryIO, grid: SparseGrid) -> None:
    size, (low, high) = grid.voxel_size[0], grid.bounds[0]
    if not np.allclose(size, size[0], rtol=1e-12, atol=0):
        raise InputError(f"a .binvox file needs cubic voxels, not {size.tolist()}; use .npz")
    if low.min() >= 0 and high.max() < 2 * (high - low + 1).max():  # keep the coordinates where that costs little
        low = 0 * low
    cube = _dense(grid, low.tolist(), [max(int((high - low).max()) + 1, 1)] * 3)
    binvox.write(file, cube, float(size[0]), grid.origin[0] + size * (low - 0.5))
