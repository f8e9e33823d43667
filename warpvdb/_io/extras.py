"""Libraries that are installed only with an extra."""

from importlib import import_module
from types import ModuleType

from warpvdb._errors import InputError

# Errors name the library itself, since warpvdb is installed from a clone and pip cannot look its extras up.
_PACKAGES = {"collada": "pycollada", "pxr": "usd-core"}


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({error}); run `pip install {_PACKAGES.get(library, library)}`"
        ) from None
