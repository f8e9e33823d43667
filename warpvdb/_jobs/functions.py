"""A user's own function in a folder run: how it travels to the workers, and how a rerun tells that it has changed.

Its outputs are up to date while it pickles the same, and no Python file that its worker had run has changed.
"""

import base64
import hashlib
import io
import json
import os
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import cloudpickle

from warpvdb._errors import Error, InputError
from warpvdb._io.atomic import whole_file
from warpvdb._io.paths import stamp
from warpvdb._jobs.seals import digest_of

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), f"{Path(__file__).parents[1]}{os.sep}")
_loaded: dict[str, object] = {}  # in a worker: each file of code, and its state when it was first seen


def name_of(function: Callable[..., object]) -> str:
    function = getattr(function, "func", function)  # of a `functools.partial`
    return getattr(function, "__qualname__", type(function).__qualname__)


def packed(function: Callable[..., object]) -> str:
    """Code that a worker can import goes by its name, and any other code whole."""
    with _pickling():
        return base64.b64encode(cloudpickle.dumps(function)).decode()


def fingerprint(function: Callable[..., object]) -> str:
    """A digest of all that `packed` sends."""
    described = io.BytesIO()
    with _pickling():
        _SteadyPickler(described).dump(function)
    return hashlib.sha256(described.getvalue()).hexdigest()[:16]


@contextmanager
def _pickling() -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    hidden = [module for name, module in [*sys.modules.items()] if name not in registered and _is_hidden(name, module)]
    try:
        for module in hidden:
            cloudpickle.register_pickle_by_value(module)
        yield
    except Exception as error:
        raise InputError(f"the function cannot be sent to a worker: {error}; make such objects inside it") from None
    finally:
        for module in hidden:
            cloudpickle.unregister_pickle_by_value(module)


class _SteadyPickler(cloudpickle.Pickler):
    """Leaves out what differs from process to process: the order of a set, and the random id of a script's class."""

    def persistent_id(self, thing: object) -> object:
        if isinstance(thing, str) and thing in getattr(cloudpickle.cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", ()):
            return 0
        return sorted(thing, key=repr) if isinstance(thing, set | frozenset) else None


def _is_hidden(name: str, module: object) -> bool:
    """Whether a user's module was loaded by its path, as test runners and `runpy` do."""
    if not isinstance(module, types.ModuleType) or not _is_users(name) or name != module.__name__:
        return False
    found = PathFinder.find_spec(name.partition(".")[0])
    return found is None or (found.origin is None and "." in name)


@cache
def unpacked(text: str) -> Callable[..., object]:
    sys.addaudithook(_notice_code)
    return pickle.loads(base64.b64decode(text))


def _notice_code(event: str, arguments: tuple[object, ...]) -> None:
    """Sees also the files that are run by their path, which `sys.modules` does not list."""
    if event == "exec" and isinstance(arguments[0], types.CodeType):
        _note_file(arguments[0].co_filename)


def _note_file(name: str) -> None:
    if name not in _loaded and not name.startswith("<"):
        _loaded[name] = _state_of(name)


def _state_of(name: str) -> object:
    return digest_of(Path(name)) if name.endswith(".py") and not _is_installed(name) else stamp(Path(name))


def call(text: str, argument: object) -> object:
    try:
        return unpacked(text)(argument)
    except (Error, MemoryError, RuntimeError):  # a CUDA error is a RuntimeError, and its worker must be replaced
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"the function raised {type(error).__name__}: {str(error)[:500]}") from None


def record_code(folder: Path) -> str:
    """In a worker: lists the files of code that it has loaded, as they were then. Gives the list's name."""
    for module in list(sys.modules.values()):
        if isinstance(name := getattr(module, "__dict__", {}).get("__file__"), str):
            _note_file(name)
    listed = json.dumps({os.path.abspath(name): state for name, state in _loaded.items()}, sort_keys=True).encode()
    path = folder / hashlib.sha256(listed).hexdigest()[:32]
    if digest_of(path) != path.name:
        folder.mkdir(exist_ok=True)
        with whole_file(path) as file:
            file.write(listed)
    return path.name


def code_is_unchanged(folder: Path, list_name: str) -> bool:
    if digest_of(folder / list_name) != list_name:
        return False
    return all(_state_of(name) == was for name, was in json.loads((folder / list_name).read_bytes()).items())


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file


def _is_users(module: str | None) -> bool:
    """Whether code is from a script, a notebook or a module that is not installed."""
    loaded = sys.modules.get(module or "")
    if loaded is None or module == "__main__":
        return True
    file = getattr(loaded, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not _is_installed(file)
