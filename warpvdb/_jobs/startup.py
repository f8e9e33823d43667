"""Starting Warp in a process that is ours: a command or a worker."""

import gc
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Native code writes this line straight to the file descriptor, and no setting holds it back.
_EXPECTED = b"Could not find or load the NVIDIA CUDA driver"


@contextmanager
def importing() -> Iterator[None]:
    """Importing Warp and kernels makes many objects and no garbage, so the collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def start_warp_quietly() -> None:
    """No banner, and no warning that a machine without a GPU has no driver. Native code prints the latter."""
    with importing():
        import warp as wp
    wp.config.log_level = wp.LOG_WARNING
    try:
        caught, real = tempfile.TemporaryFile(), os.dup(2)
    except OSError:
        return
    with caught:
        os.dup2(caught.fileno(), 2)
        try:
            with suppress(OSError):  # the first use of a device meets it again, and says what to do
                wp.init()
        finally:
            sys.stderr.flush()
            os.dup2(real, 2)
            os.close(real)
        caught.seek(0)
        sys.stderr.write(b"".join(line for line in caught if _EXPECTED not in line).decode(errors="replace"))
