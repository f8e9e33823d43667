"""Loading and saving grids and fields."""

import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, overload

import warp as wp

from warpvdb._api.field import Field, from_stored
from warpvdb._api.grid import Grid
from warpvdb._api.types import (
    Compression,
    DeviceLike,
    FieldKind,
    PathLike,
)
from warpvdb._errors import Error, InputError
from warpvdb._field.writing import default_name, write_volumes
from warpvdb._io.paths import as_path, quoted, read_bytes, reading
from warpvdb._io.volumes.data import Batch
from warpvdb._io.volumes.files import list_contents, volume_format
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.host_memory import MemoryLimitError
from warpvdb._runtime.intake import one_of, whole_number

if TYPE_CHECKING:
    from warpvdb._api.dual_grid import FlexibleDualGrid

_log = logging.getLogger("warpvdb")


def _contents(path: Path) -> dict[str, Callable[[], Batch]]:
    form, content = volume_format(path), read_bytes(path)
    with reading(path):
        return list_contents(content, form)


def _listed(names: Any) -> str:
    return ", ".join(repr(name[:60]) for name in list(names)[:20])


def _readable(
    path: Path, contents: Mapping[str, Callable[[], Batch]], device: wp.Device, kind: FieldKind | None = None
) -> Iterator[tuple[str, Grid | Field]]:
    """Each grid that can be read, with a warning for each that cannot. If none can, the first one's error."""
    faults: list[tuple[str, Error]] = []
    found = False
    for name, read in contents.items():
        try:
            item = from_stored(read(), device, kind)
        except MemoryLimitError:
            raise  # which grids a file gives must not depend on what else is running
        except Error as error:
            faults.append((name, error.with_traceback(None)))
            continue
        found = True
        _warn_of(path, faults)
        yield name, item
    if found:
        _warn_of(path, faults)
    elif len(faults) == 1:
        raise faults[0][1]
    else:
        name, fault = faults[0]
        raise type(fault)(f"none of its {len(faults):,} grids can be read; of {name[:60]!r}: {fault}")


def _warn_of(path: Path, faults: list[tuple[str, Error]]) -> None:
    for name, fault in faults:
        _log.warning("warpvdb: left out the grid %r of %s: %s", name[:60], quoted(path), fault)
    faults.clear()


@overload
def load(path: PathLike, device: DeviceLike = None, *, name: str | None = None, kind: FieldKind) -> Field: ...
@overload
def load(path: PathLike, device: DeviceLike = None, *, resolution: int) -> "FlexibleDualGrid": ...
@overload
def load(
    path: PathLike, device: DeviceLike = None, *, name: str | None = None, kind: None = None
) -> "Grid | Field | FlexibleDualGrid": ...
def load(
    path: PathLike,
    device: DeviceLike = None,
    *,
    name: str | None = None,
    kind: FieldKind | None = None,
    resolution: int | None = None,
) -> "Grid | Field | FlexibleDualGrid":
    """The `Grid` or `Field` in a .nvdb, .vdb, .npz, .npy or .binvox file, or the `FlexibleDualGrid` in a .vxz file.

    `name` picks one of several grids; without it, the first that can be read. `kind` overrides a field's, for
    distances that the file does not mark as a level set. `resolution` places a .vxz file's grid in [−½, ½]³.
    """
    path = as_path(path)
    if path.suffix.lower() == ".vxz":
        from warpvdb._api.dual_grid import load_vxz

        if name is not None or kind is not None:
            raise InputError(f"{quoted(path)} holds one dual grid, so it takes no name or kind")
        return load_vxz(
            path, choose_device(device), None if resolution is None else whole_number(resolution, "resolution", 1)
        )
    if resolution is not None:
        raise InputError(f"resolution is for .vxz files, and {quoted(path)} is not one")
    if kind is not None:
        one_of(kind, "kind", get_args(FieldKind))
    contents, device = _contents(path), choose_device(device)
    if name is None:
        with reading(path):
            name, item = next(_readable(path, contents, device, kind))
        if len(contents) > 1:
            which = "the first" if name == next(iter(contents)) else repr(name[:60])
            _log.warning("warpvdb: %s holds %s; reading %s", quoted(path), _listed(contents), which)
        return item
    if not isinstance(name, str) or name not in contents:
        raise InputError(f"{quoted(path)} has no grid named {name!r}; it holds {_listed(contents)}")
    with reading(path):
        return from_stored(contents[name](), device, kind)


def load_all(path: PathLike, device: DeviceLike = None) -> dict[str, Grid | Field]:
    """Every `Grid` and `Field` in a file, by name. One that cannot be read is left out, with a warning of why."""
    path = as_path(path)
    contents, device = _contents(path), choose_device(device)
    with reading(path):
        return dict(_readable(path, contents, device))


def save(
    path: PathLike, items: Grid | Field | Mapping[str, Grid | Field], *, compression: Compression | None = None
) -> None:
    """Write a `Grid` or a `Field`, whole or not at all; to .nvdb and .vdb, also a dict of them by name.

    `compression` is "none", "zip" or "blosc", where the format has it.
    """
    path = as_path(path)
    for item in items.values() if isinstance(items, Mapping) else [items]:
        if not isinstance(item, Grid | Field):
            raise InputError(f"only a Grid or a Field can be saved this way, not {type(item).__name__}")
    named = list(items.items()) if isinstance(items, Mapping) else [(default_name(items._arrays), items)]
    write_volumes(path, {name: item._arrays for name, item in named}, compression)
