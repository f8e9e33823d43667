"""Files are written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from warpvdb._errors import InputError
from warpvdb._io.paths import as_path, quoted


@contextmanager
def whole_file(path: Any) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only when the block ends without an error."""
    named = as_path(path)
    target = Path(os.path.realpath(named))  # write through a link, as `open` would
    draft = target.with_name(f".warpvdb-{secrets.token_hex(8)}.part")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {quoted(named)}: it is a folder or a device, not a file")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {quoted(named)}: there is no folder {quoted(named.parent)}")
        with open(draft, "xb") as file:
            yield file
        with suppress(OSError):
            draft.chmod(target.stat().st_mode & 0o777)
        os.replace(draft, target)
    except OSError as error:
        raise InputError(f"cannot write {quoted(named)}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
