"""Libraries that are installed only with an extra."""

from importlib import import_module
from types import ModuleType

from warpvdb._errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({error}); run `pip install 'warpvdb[{extra}]'`, or 'warpvdb[all]'"
        ) from None
