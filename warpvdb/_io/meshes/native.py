"""Runs a reader in a process of its own, so that a native library's crash or chatter never reaches the caller."""

import gc
import importlib
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.child_process import Channel, Child, Ended
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.meshes.side_paths import Kind
from warpvdb._limits import LOADED_BYTES_ALWAYS_ALLOWED, MAX_LOADING_RATIO


def read_apart(reader: str, library: str, extra: str, content: bytes, side: SideFiles) -> MeshData:
    """Calls `read` of the module named `reader`, which may import `library` and leave files in the temporary folder."""
    if not find_spec(library):
        import_extra(library, extra, "this format")
    with tempfile.TemporaryDirectory(prefix="warpvdb-") as folder:
        # Each thread's stack counts against `bounded_memory`.
        child = Child(f"{__name__}:_serve", {"PXR_WORK_THREAD_LIMIT": "4"})
        try:
            child.send((reader, library, extra, content, side.model, side.wants_textures, folder))
            while (message := child.receive())[0] == "locate":  # done here, where folder listings are remembered
                child.send(side.locate(*message[1:]))
        except Ended:
            raise InputError(f"it is damaged or too large: {library} stopped on it and {child.stop()}") from None
        finally:
            child.kill()
            child.stop()
    _, result, side.notes, side.lost_channels = message
    if isinstance(result, Error):
        raise result
    return result


def one_line(error: BaseException | str) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


@contextmanager
def bounded_memory(file_bytes: int, more: int = 0) -> Iterator[None]:
    """On Linux, allocations in this block fail once they are far beyond what a file of this size needs."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    held = 1024 * int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    most = held + LOADED_BYTES_ALWAYS_ALLOWED + MAX_LOADING_RATIO * file_bytes + more
    resource.setrlimit(resource.RLIMIT_DATA, (min([most, *(each for each in before if each >= 0)]), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _serve(parent: Channel) -> None:
    reader, library, extra, content, model, textures, tempfile.tempdir = parent.receive()
    gc.disable()  # the process is short-lived, and collecting ufbx's objects is not safe

    def locate(name: str, kind: Kind, named_by: Path | None) -> Path | str:
        parent.send(("locate", name, kind, named_by))
        return parent.receive()

    side = SideFiles(model, textures=textures)
    side.locate = locate
    result: MeshData | Error
    try:
        import_extra(library, extra, "this format")
        result = importlib.import_module(reader).read(content, side)
    except Error as error:
        result = error
    except MemoryError:
        result = LimitError("it needs far more memory than a file of its size should")
    except RecursionError:
        result = LimitError("its parts are nested too deeply")
    except Exception as error:  # the libraries raise many kinds, and hand over values of any type that a file holds
        result = InputError(f"it is damaged: {one_line(error)}")
    parent.send(("answer", result, side.notes, side.lost_channels))
