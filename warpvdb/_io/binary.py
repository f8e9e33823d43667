"""Reading binary files that may lie: every length is checked before anything is allocated for it."""

import struct
import zlib
from typing import Any

import numpy as np

from warpvdb._errors import InputError

COMPRESSIONS = ("none", "zip", "blosc")


class Cursor:
    """A place in little-endian bytes."""

    def __init__(self, content: Any, place: int = 0) -> None:
        self.content = memoryview(content)
        self.place = place

    @property
    def left(self) -> int:
        return len(self.content) - self.place

    def take(self, count: int) -> memoryview:
        start, end = self.place, self.place + count
        if not 0 <= start <= end <= len(self.content):
            raise InputError(f"it is cut short or damaged: it asks for {count:,} bytes at byte {start:,}")
        self.place = end
        return self.content[start:end]

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def number(self, code: str) -> Any:
        return self.numbers(code)[0]

    def array(self, dtype: Any, count: int) -> np.ndarray:
        return np.frombuffer(self.take(np.dtype(dtype).itemsize * count), dtype)

    def text(self) -> str:
        """A string after its 32-bit length."""
        return bytes(self.take(self.number("I"))).decode(errors="replace")


def _blosc() -> Any:
    try:
        import blosc
    except ImportError:
        raise InputError("blosc compression needs the extra 'blosc' of warpvdb; run `pip install blosc`") from None
    return blosc


def compress(content: Any, compression: str) -> bytes:
    if compression == "zip":
        return zlib.compress(content, 1)
    return _blosc().compress(content, typesize=4, cname="lz4")


def decompress(packed: memoryview, compression: str, most: int) -> bytes:
    """What was compressed, if that is no more than `most` bytes."""
    if compression == "zip":
        stream = zlib.decompressobj()
        try:
            content = stream.decompress(packed, most + 1)
        except zlib.error as error:
            raise InputError(f"its zip data is damaged: {error}") from None
        if len(content) > most or not stream.eof:
            raise InputError(f"its zip data is damaged: it does not end within {most:,} bytes")
        return content
    size, _, packed_size = Cursor(packed, 4).numbers("III")
    if size > most or packed_size != len(packed):
        raise InputError(f"its blosc data is damaged: it claims {size:,} bytes where {most:,} belong")
    blosc = _blosc()
    try:
        return blosc.decompress(packed) if size else b""
    except (blosc.blosc_extension.error, ValueError) as error:
        raise InputError(f"its blosc data is damaged: {error}") from None
