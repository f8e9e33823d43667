"""NumPy's files: our own .npz, and dense .npy. Nothing is ever unpickled, and no header is trusted for a size."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from warpvdb._errors import InputError, LimitError
from warpvdb._io.binary import Cursor
from warpvdb._io.volumes.data import (
    GRID_CLASSES,
    VECTOR_TYPES,
    Batch,
    Header,
    Traits,
    VolumeData,
    count_bits,
    dense_voxels,
)
from warpvdb._limits import MAX_FILE_BYTES
from warpvdb._runtime.host_memory import require_host_memory

NPZ_VERSION = 1

_BEST_DEFLATION = 1040  # zip cannot shrink data further, so a larger claim is false
_LONGEST_HEADER = 1 << 14  # bytes; NumPy reads none longer
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError


def _read_header(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """An array's shape, whether it is in Fortran's order, its type, and where its numbers start."""
    if content[:6] != b"\x93NUMPY":
        raise InputError("it is not a NumPy array")
    stream, tools = io.BytesIO(content), np.lib.format
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            read_header = (
                tools.read_array_header_1_0 if tools.read_magic(stream)[0] == 1 else tools.read_array_header_2_0
            )
            shape, fortran, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, IndexError, RecursionError, tokenize.TokenError):
        raise InputError("the header of its array is damaged") from None
    if dtype.kind not in "biuf" or len(shape) > 8 or not all(0 <= side < 2**31 for side in shape):
        raise InputError(f"it holds an array of {dtype} and shape {shape}, not one of numbers")
    return shape, fortran, dtype, stream.tell()


def read_array(content: bytes) -> np.ndarray:
    shape, fortran, dtype, start = _read_header(content)
    array = Cursor(content, start).array(dtype, math.prod(shape))
    try:
        return array.reshape(shape, order="F" if fortran else "C")
    except (ValueError, TypeError):
        raise InputError(f"its array has the impossible shape {shape}") from None


def read_npy(content: bytes) -> Iterator[tuple[str, Callable[[], VolumeData]]]:
    """Booleans, or whole numbers that are all 0 or 1, are a grid; anything else is a field on the whole box."""
    array, header = read_array(content), Header(np.ones(3), np.zeros(3))
    if array.ndim not in (3, 4) or 0 in array.shape[3:]:
        raise InputError(f"its array has shape {array.shape}, not (X, Y, Z) or (X, Y, Z, C)")
    if not array.size:
        array = np.zeros((0, 0, 0, *array.shape[3:]), array.dtype)
    if array.ndim == 3 and array.dtype.kind != "f" and 0 <= array.min(initial=0) and array.max(initial=0) <= 1:
        yield "", lambda: dense_voxels(header, array != 0)
    else:
        yield "", lambda: dense_voxels(header, np.ones(array.shape[:3], bool), array)


def write_npz(file: BinaryIO, batch: Batch, compression: str) -> None:
    arrays: dict[str, Any] = {
        "warpvdb_version": NPZ_VERSION,
        "leaf_corners": batch.corners.astype("<i4"),
        "leaf_masks": batch.masks,
        "leaf_offsets": batch.starts.astype("<i8"),
        "voxel_size": batch.voxel_size,
        "origin": batch.origin,
        "batched": batch.batched,
    }
    if batch.values is not None:
        arrays.update(values=batch.values, background=batch.background, distance=batch.distance)
    traits = batch.traits
    optional = {
        "grid_class": GRID_CLASSES.index(traits.grid_class),
        "vector_type": VECTOR_TYPES.index(traits.vector_type),
        "local_space": traits.local_space,
        "interior": traits.interior,
    }
    arrays.update({name: value for name, value in optional.items() if value})
    method = zipfile.ZIP_DEFLATED if compression == "zip" else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_npz(content: bytes) -> Batch:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read_batch(_Arrays(archive, len(content)))
    except (InputError, LimitError):
        raise
    except _ZIP_ERRORS as error:
        raise InputError(f"it is not a whole .npz file: {str(error)[:100]!r}") from None


class _Arrays:
    """The arrays of a .npz file. None is unpacked before its size, type and shape are known to be right."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive = archive
        self.entries = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
        total = sum(entry.file_size for entry in self.entries.values())
        if total > MAX_FILE_BYTES:
            raise LimitError(
                f"it unpacks to {total / 2**30:,.1f} GiB and the limit is {MAX_FILE_BYTES / 2**30:,.0f} GiB; "
                "clip or coarsen it"
            )
        if total > _BEST_DEFLATION * file_size:
            raise InputError(f"it is damaged: it claims to unpack to {total:,} bytes")
        require_host_memory(3 * total, "unpacking it")

    def shape(self, name: str, kinds: str, *shapes: tuple[int | None, ...]) -> tuple[int, ...]:
        """An array's shape, which must be one of `shapes`."""
        if name not in self.entries:
            raise InputError(f"it has no array {name!r}, so it is not a grid or a field that warpvdb saved")
        entry = self.entries[name]
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"its array {name!r} is damaged, or not compressed as NumPy does it")
        with self._archive.open(entry) as stream:
            found, _, dtype, start = _read_header(stream.read(_LONGEST_HEADER))
        if entry.file_size != start + math.prod(found) * dtype.itemsize:
            raise InputError(f"its array {name!r} is damaged: it has {entry.file_size:,} bytes for shape {found}")
        for shape in shapes:
            fits = len(shape) == len(found) and all(want in (None, found[at]) for at, want in enumerate(shape))
            if fits and dtype.kind in kinds:
                return found
        raise InputError(f"its array {name!r} is {dtype} of shape {found}, which does not fit the others")

    def read(self, name: str, kinds: str, *shapes: tuple[int | None, ...]) -> np.ndarray:
        self.shape(name, kinds, *shapes)
        with self._archive.open(self.entries[name]) as stream:
            return read_array(stream.read(self.entries[name].file_size))

    def optional(self, name: str, kinds: str) -> Any:
        return self.read(name, kinds, ()).item() if name in self.entries else None

    def word(self, name: str, words: tuple[str, ...]) -> str:
        if not 0 <= (place := self.optional(name, "iu") or 0) < len(words):
            raise InputError(f"its {name} is {place}, which this warpvdb does not know")
        return words[place]


def _read_batch(arrays: _Arrays) -> Batch:
    if (version := int(arrays.read("warpvdb_version", "iu", ()))) != NPZ_VERSION:
        raise InputError(f"it is of version {version} and this warpvdb reads version {NPZ_VERSION}; upgrade warpvdb")
    leaves, grids = arrays.shape("leaf_corners", "i", (None, 3))[0], arrays.shape("voxel_size", "f", (None, 3))[0]
    arrays.shape("leaf_masks", "u", (leaves, 64))
    arrays.shape("origin", "f", (grids, 3))
    starts, batched = arrays.read("leaf_offsets", "i", (grids + 1,)), bool(arrays.read("batched", "b", ()))
    ordered = starts[0] == 0 and starts[-1] == leaves and (starts[1:] >= starts[:-1]).all()
    if not ordered or not (batched or grids == 1):
        raise InputError("its leaves and grids do not add up")
    if (masks := arrays.read("leaf_masks", "u", (leaves, 64))).dtype != np.uint8:
        raise InputError(f"its array 'leaf_masks' is {masks.dtype}, not uint8")
    size, origin = (arrays.read(name, "f", (grids, 3)).astype(float) for name in ("voxel_size", "origin"))
    batch = Batch(arrays.read("leaf_corners", "i", (leaves, 3)).astype(np.int64), masks, starts, size, origin, batched)
    if not {"values", "background", "distance"} & set(arrays.entries):
        return batch
    count = int(count_bits(masks).sum())
    if (interior := arrays.optional("interior", "f")) is not None and not interior < 0:
        raise InputError(f"its interior is {interior}, which is not negative")
    return batch._replace(
        values=arrays.read("values", "f", (count,), (count, None)),
        background=float(arrays.read("background", "f", ())),
        distance=bool(arrays.read("distance", "b", ())),
        traits=Traits(
            arrays.word("grid_class", GRID_CLASSES),
            arrays.word("vector_type", VECTOR_TYPES),
            bool(arrays.optional("local_space", "b")),
            interior,
        ),
    )
