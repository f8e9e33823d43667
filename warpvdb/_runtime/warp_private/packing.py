"""Writing kernel arguments and struct fields as the bytes that native code reads, in Warp 1.20's layout.

Each signature gets its own generated function, as a dataclass does: one check and one `struct.pack_into`.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import warp as wp

# Writes the values into the buffer. False if one of them needs Warp to convert it, or to say what is wrong with it.
Packer = Callable[..., bool]

SCALAR_CODES = {wp.int8: "b", wp.int16: "h", wp.int32: "i", wp.int64: "q", wp.float32: "f", wp.float64: "d"}
SCALAR_CODES |= {wp.uint8: "B", wp.uint16: "H", wp.uint32: "I", wp.uint64: "Q", wp.bool: "?"}

_SOURCE = """
def pack(buffer, {names}):
    try:
        {defaults}
        if {checks}:
            pack_into(buffer, {offset}, {values})
            return True
    except (error, AttributeError, OverflowError, TypeError):
        pass
    return False
"""


class _Rule(NamedTuple):
    """How to pack the value `{v}` of the type `{t}`."""

    code: str
    values: str
    check: str = "True"
    blank: Any = None  # stands in for None
    helper: Any = None  # `{h}`


def _rule(kind: Any) -> _Rule | None:
    if hasattr(kind, "instance_type"):
        return _Rule(f"{ctypes.sizeof(kind.ctype)}s", "bytes({v}._ctype)", "{v}._cls is {t}")
    if isinstance(kind, type) and kind in SCALAR_CODES:
        return _Rule(SCALAR_CODES[kind], "{v}")
    if len(getattr(kind, "_shape_", ())) == 1 and kind._wp_scalar_type_ in SCALAR_CODES:
        numbers = struct.Struct(f"<{kind._length_}{SCALAR_CODES[kind._wp_scalar_type_]}")
        return _Rule(f"{numbers.size}s", "bytes({v}) if type({v}) is {t} else {h}(*{v})", helper=numbers.pack)
    if isinstance(kind, type) and issubclass(kind, ctypes.Array):
        return _Rule(f"{ctypes.sizeof(kind)}s", "bytes({v})", "type({v}) is {t}")
    if not _is_plain_array(kind):
        return None
    rank = kind.ndim
    lengths = f"{rank}i{16 - 4 * rank}x"
    each = ", ".join(f"{{v}}.{name}[{axis}]" for name in ("shape", "strides") for axis in range(rank))
    fits = "({v}.dtype is {h} or same({v}.dtype, {h})) and {v}.ndim == " + str(rank)
    check = "({v} is {b} or type({v}) is array and " + fits + " and (device is None or {v}.device is device))"
    blank = SimpleNamespace(ptr=0, shape=(0,) * rank, strides=(0,) * rank)
    return _Rule(f"Q8x{lengths}{lengths}H6x", f"{{v}}.ptr or 0, {each}, {rank}", check, blank, kind.dtype)


def _is_plain_array(kind: Any) -> bool:
    return type(kind) is type(wp.array[int]) and isinstance(kind.ndim, int)


def packer(kinds: Sequence[Any], offsets: Sequence[int], device: wp.Device | None) -> Packer | None:
    """For values of these Warp types at these byte offsets, and arrays on `device`. None if a type is too unusual."""
    scope = {"array": wp.array, "device": device, "error": struct.error, "same": wp.types.types_equal}
    layout, names, defaults, checks, values = "<", [], ["pass"], [], []
    for i, (kind, offset) in enumerate(zip(kinds, offsets, strict=True)):
        if (rule := _rule(kind)) is None:
            return None
        spelling = {letter: f"{letter}{i}" for letter in "vtbh"}
        scope |= {f"t{i}": kind, f"b{i}": rule.blank, f"h{i}": rule.helper}
        layout += f"{offset - offsets[0] - struct.calcsize(layout)}x{rule.code}"
        names.append(f"v{i}")
        defaults += [f"v{i} = b{i} if v{i} is None else v{i}"] * (rule.blank is not None)
        checks.append(rule.check.format(**spelling))
        values.append(rule.values.format(**spelling))
    scope["pack_into"] = struct.Struct(layout).pack_into
    parts = {"names": ", ".join(names), "defaults": "; ".join(defaults), "checks": " and ".join(checks)}
    exec(_SOURCE.format(**parts, offset=offsets[0], values=", ".join(values)), scope)
    return scope["pack"]
