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

from warpvdb._errors import InputError
from warpvdb._io.binary import Cursor
from warpvdb._io.volumes.data import Batch, Header, VolumeData, count_bits, dense_voxels
from warpvdb._runtime.memory import require_host_memory

NPZ_VERSION = 1

_BEST_DEFLATION = 1040  # zip cannot shrink data further, so a larger claim is false
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError


def read_array(content: bytes) -> np.ndarray:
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
    array = Cursor(content, stream.tell()).array(dtype, math.prod(shape))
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
    method = zipfile.ZIP_DEFLATED if compression == "zip" else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_npz(content: bytes) -> Batch:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _read_batch(archive, len(content))
    except InputError:
        raise
    except _ZIP_ERRORS as error:
        raise InputError(f"it is not a whole .npz file: {str(error)[:100]!r}") from None


def _read_batch(archive: zipfile.ZipFile, file_size: int) -> Batch:
    def member(name: str, kinds: str, *shapes: tuple[int | None, ...]) -> np.ndarray:
        if f"{name}.npy" not in archive.namelist():
            raise InputError(f"it has no array {name!r}, so it is not a grid or a field that warpvdb saved")
        entry = archive.getinfo(f"{name}.npy")
        known = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not known or entry.file_size > _BEST_DEFLATION * file_size:
            raise InputError(f"its array {name!r} is damaged, or not compressed as NumPy does it")
        require_host_memory(3 * entry.file_size, f"its array {name!r}")
        with archive.open(entry) as stream:
            array = read_array(stream.read(entry.file_size))
        for shape in shapes:
            fits = len(shape) == array.ndim and all(want in (None, array.shape[at]) for at, want in enumerate(shape))
            if fits and array.dtype.kind in kinds:
                return array
        raise InputError(f"its array {name!r} is {array.dtype} of shape {array.shape}, which does not fit the others")

    if (version := int(member("warpvdb_version", "iu", ()))) != NPZ_VERSION:
        raise InputError(f"it is of version {version} and this warpvdb reads version {NPZ_VERSION}; upgrade warpvdb")
    corners, size = member("leaf_corners", "i", (None, 3)), member("voxel_size", "f", (None, 3)).astype(float)
    masks, origin = member("leaf_masks", "u", (len(corners), 64)), member("origin", "f", size.shape).astype(float)
    starts, batched = member("leaf_offsets", "i", (len(size) + 1,)), bool(member("batched", "b", ()))
    ordered = starts[0] == 0 and starts[-1] == len(corners) and (starts[1:] >= starts[:-1]).all()
    if not ordered or masks.dtype != np.uint8 or not (batched or len(size) == 1):
        raise InputError("its leaves and grids do not add up")
    batch = Batch(corners.astype(np.int64), masks, starts, size, origin, batched)
    if not {"values.npy", "background.npy", "distance.npy"} & set(archive.namelist()):
        return batch
    count = int(count_bits(masks).sum())
    return batch._replace(
        values=member("values", "f", (count,), (count, None)),
        background=float(member("background", "f", ())),
        distance=bool(member("distance", "b", ())),
    )
