"""Runs a reader in a process of its own, so that a native library's crash or chatter never reaches the caller."""

import gc
import importlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.side_files import SideFiles, watch_side_files
from warpvdb._limits import LOADED_BYTES_ALWAYS_ALLOWED, MAX_LOADING_RATIO

_START = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from warpvdb._io.meshes.native import _serve
_serve()
"""


def read_apart(reader: str, library: str, extra: str, content: bytes, side: SideFiles) -> MeshData:
    """Calls `read` of the module named `reader`, which may import `library` and leave files in the temporary folder."""
    if not find_spec(library):
        import_extra(library, extra, "this format")
    paths = [os.path.abspath(each) for each in sys.path]
    with tempfile.TemporaryDirectory(prefix="warpvdb-") as folder:
        answer = Path(folder, "answer")
        ended = subprocess.run(
            [sys.executable, "-P", "-c", _START],
            input=pickle.dumps(paths) + pickle.dumps((reader, library, extra, content, side, answer, os.getpid())),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # Each thread's stack counts against `bounded_memory`.
            env=os.environ | {"PXR_WORK_THREAD_LIMIT": "4", "OPENBLAS_NUM_THREADS": "1"},
        )
        if ended.returncode:
            raise InputError(f"it is damaged or too large: {library} stopped on it with status {ended.returncode}")
        with answer.open("rb") as file:
            result, notes, looked_for = pickle.load(file)
    side.notes[:] = notes
    for name in looked_for:
        side.allowed(name)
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


def _serve() -> None:
    reader, library, extra, content, side, answer, parent = pickle.load(sys.stdin.buffer)
    tempfile.tempdir = str(answer.parent)
    gc.disable()  # the process is short-lived, and collecting ufbx's objects is not safe
    if os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    result: MeshData | Error
    with watch_side_files() as looked_for:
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
    with answer.open("wb") as file:
        pickle.dump((result, side.notes, list(looked_for)), file, pickle.HIGHEST_PROTOCOL)
    os._exit(0)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
