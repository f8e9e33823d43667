"""Filling in the structs that kernels take."""

import ctypes
from functools import cache
from typing import Any

from warpvdb._runtime import shortcuts
from warpvdb._runtime.packing import Packer, packer


def make(kind: Any, /, **fields: Any) -> Any:
    """An instance of a `wp.struct`. Fields that are left out are zero or empty. Vectors may be tuples."""
    if shortcuts.ENABLED:
        pack, blanks, inner = _plan(kind)
        state, packed = blanks | fields, kind.ctype()
        if pack is not None and len(state) == len(blanks) and pack(packed, *state.values()):
            # As in Warp's own instances, vectors and inner structs are windows on the packed bytes.
            for name, struct in inner:
                window = getattr(packed, name)
                state[name] = window if struct is None else _moved(struct, state[name], window)
            return _instance(kind, state, packed)
    instance = kind()
    for name, value in fields.items():
        if value is not None:
            setattr(instance, name, value)
    return instance


def _instance(kind: Any, state: dict[str, Any], packed: ctypes.Structure) -> Any:
    instance = object.__new__(kind.instance_type)
    instance.__dict__.update(state, _ctype=packed)
    return instance


def _moved(kind: Any, original: Any, packed: ctypes.Structure) -> Any:
    """A copy of a struct whose bytes have been copied to `packed`."""
    instance = _instance(kind, original.__dict__, packed)
    for name, struct in _plan(kind)[2]:
        window = getattr(packed, name)
        instance.__dict__[name] = window if struct is None else _moved(struct, getattr(original, name), window)
    return instance


@cache
def _plan(kind: Any) -> tuple[Packer | None, dict[str, Any], list[tuple[str, Any]]]:
    """The packer, each field's blank value, and the fields that are vectors (with None) or structs (with a type)."""
    types, blank = {name: field.type for name, field in kind.vars.items()}, kind()
    pack = packer(list(types.values()), [getattr(kind.ctype, name).offset for name in types], None)
    blanks = {name: getattr(blank, name) for name in types}
    blanks |= {name: 0 for name, value in blanks.items() if hasattr(value, "value")}
    inner = [(name, None) for name, value in blanks.items() if isinstance(value, ctypes.Array)]
    return pack, blanks, inner + [(name, each) for name, each in types.items() if hasattr(each, "instance_type")]
