"""A user's own function in a folder run: how it travels to the workers, and how a rerun tells that it has changed."""

import base64
import hashlib
import io
import os
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import cloudpickle
import warp as wp

from warpvdb._errors import Error, InputError

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), f"{Path(__file__).parents[1]}{os.sep}")


def name_of(function: Callable[..., object]) -> str:
    function = getattr(function, "func", function)  # of a `functools.partial`
    return getattr(function, "__qualname__", type(function).__qualname__)


def packed(function: Callable[..., object]) -> str:
    """Code that a worker can import goes by its name, and any other code whole."""
    registered = cloudpickle.list_registry_pickle_by_value()
    hidden = [module for name, module in [*sys.modules.items()] if name not in registered and _is_hidden(name, module)]
    try:
        for module in hidden:
            cloudpickle.register_pickle_by_value(module)
        return base64.b64encode(cloudpickle.dumps(function)).decode()
    except Exception as error:
        raise InputError(f"the function cannot be sent to a worker: {error}; make such objects inside it") from None
    finally:
        for module in hidden:
            cloudpickle.unregister_pickle_by_value(module)


def _is_hidden(name: str, module: object) -> bool:
    """Whether a user's module was loaded by its path, as test runners and `runpy` do."""
    if not isinstance(module, types.ModuleType) or not _is_users(name) or name != module.__name__:
        return False
    found = PathFinder.find_spec(name.partition(".")[0])
    return found is None or (found.origin is None and "." in name)


@cache
def unpacked(text: str) -> Callable[..., object]:
    return pickle.loads(base64.b64decode(text))


def call(text: str, argument: object) -> object:
    try:
        return unpacked(text)(argument)
    except (Error, MemoryError, RuntimeError):  # a CUDA error is a RuntimeError, and its worker must be replaced
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"the function raised {type(error).__name__}: {str(error)[:500]}") from None


def fingerprint(function: Callable[..., object]) -> str:
    """A digest of its code and of the values and functions that it names, but not of installed libraries."""
    described = io.BytesIO()
    _Describer(described).dump(function)
    return hashlib.sha256(described.getvalue()).hexdigest()[:16]


class _Describer(cloudpickle.Pickler):
    """Pickles code by what it does. An ordinary pickle has only its name, or has its file's path and line numbers."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: dict[object, int] = {}

    def persistent_id(self, thing: object) -> object:
        if isinstance(thing, set | frozenset):  # their order changes from run to run
            return sorted(thing, key=repr)
        if isinstance(thing, types.CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, types.ModuleType):
            return thing.__name__, Path(str(thing.__file__)).read_bytes() if _is_users(thing.__name__) and hasattr(
                thing, "__file__"
            ) else None
        if isinstance(thing, types.FunctionType | type) and _is_users(thing.__module__):
            if thing in self._seen:
                return self._seen[thing]
            self._seen[thing] = len(self._seen)
            return _parts_of(thing)
        return None


def _parts_of(thing: types.FunctionType | type) -> object:
    if isinstance(thing, type):
        kinds = types.FunctionType, staticmethod, classmethod, property, int, float, str, tuple
        members = {name: value for name, value in vars(thing).items() if isinstance(value, kinds)}
        return thing.__bases__, {name: value for name, value in members.items() if name != "__firstlineno__"}
    named = {name: _value(thing.__globals__[name]) for name in _names_in(thing.__code__) if name in thing.__globals__}
    return thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__, named


def _value(thing: object) -> object:
    """A module's global, which need not pickle. A Warp kernel or a cached function stands for the one that it wraps."""
    if isinstance(thing, types.FunctionType | type | types.ModuleType):
        return thing
    if isinstance(thing, wp.Kernel | wp.Function) and thing.func or hasattr(thing, "cache_info"):
        return getattr(thing, "func", None) or getattr(thing, "__wrapped__", None)
    try:
        cloudpickle.dumps(thing)
    except Exception:
        return type(thing)
    return thing


def _names_in(code: types.CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names_in(each))
    return [*code.co_names, *inner]


def _is_users(module: str | None) -> bool:
    """Whether code is from a script, a notebook or a module that is not installed."""
    loaded = sys.modules.get(module or "")
    if loaded is None or module == "__main__":
        return True
    file = getattr(loaded, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not file.startswith(_LIBRARY_FOLDERS) and "site-packages" not in file
