"""Grid and field files by their extension."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.paths import quoted
from warpvdb._io.volumes import binvox, numpy_files
from warpvdb._io.volumes.data import Batch, Traits, VolumeData
from warpvdb._io.volumes.nanovdb import file as nvdb
from warpvdb._io.volumes.vdb import reader as vdb_reader


class VolumeFormat(NamedTuple):
    read: Callable[[bytes], Iterator[tuple[str, Callable[[], VolumeData]]]] | None  # None for .npz, which is one batch
    compressions: tuple[str, ...]  # the first is the default
    named: bool = False  # whether it holds several grids, by name
    fields: bool = True


VOLUME_FORMATS = {
    ".nvdb": VolumeFormat(nvdb.read, ("none", "zip", "blosc"), named=True),
    ".vdb": VolumeFormat(vdb_reader.read, ("zip", "blosc", "none"), named=True),
    ".npz": VolumeFormat(None, ("zip", "none")),
    ".npy": VolumeFormat(numpy_files.read_npy, ("none",)),
    ".binvox": VolumeFormat(binvox.read, ("none",), fields=False),
}
VOLUME_SUFFIXES = tuple(VOLUME_FORMATS)
FIELD_SUFFIXES = tuple(suffix for suffix, each in VOLUME_FORMATS.items() if each.fields)


def volume_format(path: Path, *, field: bool = False) -> VolumeFormat:
    """The format that a path's extension names, in either case, or an InputError. With `field`, one that has values."""
    suffixes, what = (FIELD_SUFFIXES, "field") if field else (VOLUME_SUFFIXES, "grid or field")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{quoted(path)} does not end in a {what} extension; use one of {', '.join(suffixes)}")
    return VOLUME_FORMATS[path.suffix.lower()]


def member_name(name: str, index: int) -> str:
    """What a grid of a batch is called in a file of named grids."""
    return f"{name}[{index}]"


def list_contents(content: bytes, form: VolumeFormat) -> dict[str, Callable[[], Batch]]:
    """How to read each grid or batch of a file, by name. A name that comes again gets its place: `a`, `a#2`."""
    if form.read is None:
        return {"": lambda: numpy_files.read_npz(content)}
    groups: dict[str, tuple[bool, list[Callable[[], VolumeData]]]] = {}
    for name, read in form.read(content):
        member = re.fullmatch(r"(.*)\[(\d{1,9})\]", name, re.DOTALL)
        if member:
            batched, members = groups.get(member[1], (True, []))
            if batched and len(members) == int(member[2]):
                members.append(read)
                groups[member[1]] = True, members
                continue
        groups[name if name not in groups else f"{name}#{len(groups) + 1}"] = False, [read]
    if not groups:
        raise InputError("it holds no grids")
    return {name: partial(_joined, *group) for name, group in groups.items()}


def _joined(batched: bool, members: list[Callable[[], VolumeData]]) -> Batch:
    grids = [read() for read in members]
    headers, values = [grid.header for grid in grids], [grid.values for grid in grids if grid.values is not None]
    alike = {(repr(header.background), header.distance) for header in headers}
    if len(alike) > 1 or len(values) not in (0, len(grids)) or len({each.shape[1:] for each in values}) > 1:
        raise InputError("the grids of its batch differ in type or background")
    labels = {header.traits._replace(interior=None) for header in headers}
    interiors = [header.traits.interior for header in headers if header.traits.interior is not None]
    traits = (labels.pop() if len(labels) == 1 else Traits())._replace(interior=min(interiors, default=None))
    return Batch(
        np.concatenate([grid.corners for grid in grids]),
        np.concatenate([grid.masks for grid in grids]),
        np.cumsum([0] + [len(grid.corners) for grid in grids]),
        np.array([header.voxel_size for header in headers]),
        np.array([header.origin for header in headers]),
        batched,
        np.concatenate(values) if values else None,
        headers[0].background,
        headers[0].distance,
        traits,
    )


def batch_of_one(data: VolumeData) -> Batch:
    return _joined(False, [lambda: data])
