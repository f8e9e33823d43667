"""Gzip and zip files, refused early if they would unpack to far more than a real file does."""

import gzip
import io
import zipfile
import zlib

from warpvdb._errors import InputError, LimitError
from warpvdb._io.paths import cut_short
from warpvdb._limits import MAX_FILE_BYTES, MAX_PACKING_RATIO, UNPACKED_BYTES_ALWAYS_ALLOWED
from warpvdb._runtime.host_memory import require_host_memory

_PIECE = 2**22


def require_unpacked_size(unpacked: int, packed: int) -> None:
    most = min(UNPACKED_BYTES_ALWAYS_ALLOWED + MAX_PACKING_RATIO * packed, MAX_FILE_BYTES)
    if unpacked > most:
        raise LimitError(
            f"it unpacks to more than {most / 2**20:,.0f} MiB, and the limit is {MAX_PACKING_RATIO} times the packed "
            f"size and {MAX_FILE_BYTES / 2**30:.0f} GiB; if you trust it, store it without compression"
        )
    require_host_memory(3 * unpacked, "unpacking it")


def gunzip(content: bytes) -> bytes:
    """A gzip file states no size that can be trusted, so the limit is checked as it unpacks."""
    packed, unpacked = io.BytesIO(content), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while unpacked.write(stream.read(_PIECE)):
                require_unpacked_size(unpacked.tell(), packed.tell())
    except EOFError:
        raise cut_short("its gzip data does not end") from None
    except (OSError, zlib.error) as error:
        raise InputError(f"its gzip data is damaged: {error}") from None
    return unpacked.getvalue()


def open_zip(content: bytes) -> zipfile.ZipFile:
    """The archive, if its members' stated sizes are within the limit. `zipfile` never gives more than those."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"it is not a zip archive, or is cut short ({error})") from None
    require_unpacked_size(sum(member.file_size for member in archive.infolist()), len(content))
    return archive
