"""Struct instances whose fields are all packed in one step, where Warp converts them one at a time."""

import ctypes
from functools import cache

from warp._src.codegen import Struct, StructInstance

from warpvdb._runtime.warp_private.packing import Packer, packer


def packed_instance(kind: Struct, fields: dict[str, object]) -> StructInstance | None:
    """See `structs.make`. None if a field needs Warp to convert it, or to say what is wrong with it."""
    pack, blanks, inner = _plan(kind)
    state, packed = blanks | fields, kind.ctype()
    if pack is None or len(state) != len(blanks) or not pack(packed, *state.values()):
        return None
    # As in Warp's own instances, vectors and inner structs are windows on the packed bytes.
    for name, struct in inner:
        window = getattr(packed, name)
        state[name] = window if struct is None else _moved(struct, state[name], window)
    instance = object.__new__(kind.instance_type)
    instance.__dict__.update(state, _ctype=packed)
    return instance


def _moved(kind: Struct, original: StructInstance, packed: ctypes.Structure) -> StructInstance:
    """A copy of a struct whose bytes have been copied to `packed`."""
    instance = object.__new__(kind.instance_type)
    instance.__dict__.update(original.__dict__, _ctype=packed)
    for name, struct in _plan(kind)[2]:
        window = getattr(packed, name)
        instance.__dict__[name] = window if struct is None else _moved(struct, getattr(original, name), window)
    return instance


@cache
def _plan(kind: Struct) -> tuple[Packer | None, dict[str, object], list[tuple[str, Struct | None]]]:
    """The packer, each field's blank value, and the fields that are vectors (with None) or structs (with a type)."""
    types, blank = {name: field.type for name, field in kind.vars.items()}, kind()
    pack = packer(list(types.values()), [getattr(kind.ctype, name).offset for name in types], None)
    blanks = {name: getattr(blank, name) for name in types}
    blanks |= {name: 0 for name, value in blanks.items() if hasattr(value, "value")}
    inner = [(name, None) for name, value in blanks.items() if isinstance(value, ctypes.Array)]
    return pack, blanks, inner + [(name, each) for name, each in types.items() if hasattr(each, "instance_type")]
