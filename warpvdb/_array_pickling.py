"""Pickles of objects that hold Warp arrays, which do not pickle by themselves: they travel as NumPy arrays."""

from typing import Any, TypeVar

import numpy as np
import warp as wp

from warpvdb._runtime.devices import device_if_here

Kind = TypeVar("Kind", bound=type)


def to_host(value: Any) -> Any:
    """A Warp array of scalars as a NumPy array; anything else as it is."""
    return value.numpy() if isinstance(value, wp.array) else value


def to_device(value: Any, device: wp.Device) -> Any:
    """The way back."""
    if not isinstance(value, np.ndarray):
        return value
    return wp.array(value, dtype=wp.dtype_from_numpy(value.dtype), shape=value.shape, device=device)


def array_tuple(kind: Kind) -> Kind:
    """Lets a NamedTuple of Warp arrays be pickled. They come back on their device, or else on the current one."""

    def _unpickle(cls: Any, values: list[Any], devices: list[str | None]) -> Any:
        pairs = zip(values, devices, strict=True)
        return cls(*(value if name is None else to_device(value, device_if_here(name)) for value, name in pairs))

    def reduce(self: Any) -> tuple[Any, ...]:
        devices = [value.device.alias if isinstance(value, wp.array) else None for value in self]
        return self._unpickle, (list(map(to_host, self)), devices)

    methods = {"_unpickle": classmethod(_unpickle), "__reduce__": reduce, "__copy__": lambda self: self._replace()}
    for name, method in methods.items():
        setattr(kind, name, method)
    return kind
