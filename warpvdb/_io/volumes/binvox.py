"""binvox files: a cube of voxels as runs, with y running fastest, then z, then x."""

import math
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.volumes.data import Header, VolumeData, dense_voxels
from warpvdb._runtime.host_memory import require_host_memory


def read(content: bytes) -> Iterator[tuple[str, Callable[[], VolumeData]]]:
    end = re.search(rb"\ndata\r?\n", content[:65536])
    if not content.startswith(b"#binvox") or not end:
        raise InputError("it is not a binvox file")
    lines = {words[0]: words[1:] for line in content[: end.start()].splitlines() if (words := line.split())}
    try:
        x, z, y = sides = [int(word) for word in lines[b"dim"]]
        low = np.array([float(word) for word in lines.get(b"translate", [b"0"] * 3)]).reshape(3)
        (scale,) = map(float, lines.get(b"scale", [b"1"]))
    except (KeyError, ValueError):
        raise InputError("its dim, translate or scale line is damaged") from None
    runs = np.frombuffer(content, np.uint8, (len(content) - end.end()) // 2 * 2, end.end()).reshape(-1, 2)
    total = int(runs[:, 1].sum(dtype=np.int64))
    if min(sides) < 1 or total != math.prod(sides):
        raise InputError(f"it is cut short or damaged: it has {total:,} voxels for dim {str(sides)[:60]}")
    require_host_memory(4 * total, f"a dense grid of shape {tuple(sides)}")
    size = np.full(3, scale / max(sides))
    with np.errstate(all="ignore"):
        header = Header(size, low + size / 2)
    yield "", lambda: dense_voxels(header, np.repeat(runs[:, 0] != 0, runs[:, 1]).reshape(x, z, y).transpose(0, 2, 1))


def write(file: BinaryIO, cube: np.ndarray, voxel_size: float, low: np.ndarray) -> None:
    """`cube` is (D, D, D) bool, and `low` the world position of its lowest corner."""
    side, flat = len(cube), cube.transpose(0, 2, 1).ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    lengths = np.diff(starts, append=len(flat))
    pieces = -(-lengths // 255)
    runs = np.full((pieces.sum(), 2), 255, np.uint8)
    runs[:, 0] = np.repeat(flat[starts], pieces)
    runs[np.cumsum(pieces) - 1, 1] = lengths - 255 * (pieces - 1)
    place = " ".join(map(repr, low.tolist()))
    file.write(f"#binvox 1\ndim {side} {side} {side}\ntranslate {place}\nscale {voxel_size * side!r}\ndata\n".encode())
    file.write(runs.tobytes())
