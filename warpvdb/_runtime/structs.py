"""Filling in the structs that kernels take."""

from typing import Any


def make(kind: Any, /, **fields: Any) -> Any:
    """An instance of a `wp.struct`. Fields that are left out, or None, are zero or empty. Vectors may be tuples."""
    instance = kind()
    for name, value in fields.items():
        if value is not None:
            setattr(instance, name, value)
    return instance
