"""Loading and saving grids and fields."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from warpvdb._api.field import Field, from_stored
from warpvdb._api.grid import Grid
from warpvdb._errors import InputError
from warpvdb._field.nanovdb import nanovdb_words
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import as_path, quoted, read_bytes, reading
from warpvdb._io.volumes import binvox, numpy_files
from warpvdb._io.volumes.files import list_contents, member_name, volume_format
from warpvdb._io.volumes.nanovdb import file as nvdb
from warpvdb._io.volumes.vdb import writer as vdb_writer
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import one_of

_log = logging.getLogger("warpvdb")


def _contents(path: Path) -> dict[str, Any]:
    form, content = volume_format(path), read_bytes(path)
    with reading(path):
        return list_contents(content, form)


def _listed(names: Any) -> str:
    return ", ".join(repr(name[:60]) for name in list(names)[:20])


def load(path: Any, device: Any = None, *, name: str | None = None, kind: str | None = None) -> Any:
    """The `Grid` or `Field` in a .nvdb, .vdb, .npz, .npy or .binvox file.

    `name` picks one of several grids; without it the first is read. `kind` overrides a field's, for distances that
    the file does not mark as a level set.
    """
    path = as_path(path)
    if kind is not None:
        one_of(kind, "kind", ("values", "distance"))
    contents, device = _contents(path), choose_device(device)
    if name is None:
        name = next(iter(contents))
        if len(contents) > 1:
            _log.warning("warpvdb: %s holds %s; reading the first", quoted(path), _listed(contents))
    elif not isinstance(name, str) or name not in contents:
        raise InputError(f"{quoted(path)} has no grid named {name!r}; it holds {_listed(contents)}")
    with reading(path):
        return from_stored(contents[name](), device, kind)


def load_all(path: Any, device: Any = None) -> dict[str, Any]:
    """Every `Grid` and `Field` in a file, by name."""
    path = as_path(path)
    contents, device = _contents(path), choose_device(device)
    with reading(path):
        return {name: from_stored(read(), device) for name, read in contents.items()}


def save(path: Any, items: Any, *, compression: str | None = None) -> None:
    """Write a `Grid` or a `Field`, whole or not at all; to .nvdb and .vdb, also a dict of them by name.

    `compression` is "none", "zip" or "blosc", where the format has it.
    """
    path = as_path(path)
    named = dict(items) if isinstance(items, Mapping) else {_default_name(items): items}
    for name, item in named.items():
        if not isinstance(item, Grid | Field):
            raise InputError(f"only a Grid or a Field can be saved this way, not {type(item).__name__}")
        if not isinstance(name, str) or not name.isprintable():
            raise InputError(f"a grid's name must be printable text, not {name!r}")
    form = volume_format(path, field=any(isinstance(each, Field) for each in named.values()))
    suffix = path.suffix.lower()
    compression = one_of(form.compressions[0] if compression is None else compression, "compression", form.compressions)
    if not named or (len(named) > 1 and not form.named):
        raise InputError(f"a {suffix} file cannot hold {len(named)} named grids; .nvdb and .vdb hold one or more")
    item = next(iter(named.values()))
    with whole_file(path) as file:
        if form.named:
            (nvdb if suffix == ".nvdb" else vdb_writer).write(file, _as_nanovdb(named), compression)
        elif suffix == ".npz":
            numpy_files.write_npz(file, item._stored(), compression)
        elif _grid_of(item).batched:
            raise InputError(f"a {suffix} file holds one grid, not a batch of {len(_grid_of(item))}; use .npz")
        elif suffix == ".npy":
            np.save(file, item.to_dense().numpy(), allow_pickle=False)
        else:
            _write_binvox(file, item)


def _default_name(item: Any) -> str:
    """The names that Houdini and Blender look for."""
    return "voxels" if not isinstance(item, Field) else "surface" if item.kind == "distance" else "density"


def _grid_of(item: Grid | Field) -> Grid:
    return item if isinstance(item, Grid) else item.grid


def _as_nanovdb(named: dict[str, Any]) -> dict[str, np.ndarray]:
    grids = {}
    for name, item in named.items():
        if not len(_grid_of(item)):
            raise InputError("a batch of 0 grids can only be saved as .npz")
        for index, member in enumerate(item if isinstance(item, Grid) else item._members()):
            words = nanovdb_words(member) if isinstance(member, Grid) else member._nanovdb_words()
            stored = member_name(name, index) if _grid_of(item).batched else name
            if stored in grids:
                raise InputError(f"two grids would have the name {stored!r}")
            grids[stored] = words.numpy().view(np.uint8)
    return grids


def _write_binvox(file: BinaryIO, grid: Grid) -> None:
    size, (low, high) = grid.voxel_size, grid.bounds
    if not np.allclose(size, size[0], rtol=1e-12, atol=0):
        raise InputError(f"a .binvox file needs cubic voxels, not {size.tolist()}; use .npz")
    if low.min() >= 0 and high.max() < 2 * (high - low + 1).max():  # keep the coordinates where that costs little
        low = 0 * low
    cube = grid.to_dense(ijk_min=low, shape=max(int((high - low).max()) + 1, 1)).numpy()
    binvox.write(file, cube, float(size[0]), grid.origin + size * (low - 0.5))
