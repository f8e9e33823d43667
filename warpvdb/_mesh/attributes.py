"""Named values on a mesh's vertices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import from_floats, with_alpha
from warpvdb._runtime.intake import as_array, view


def checked_attributes(attributes: Any, count: int, device: wp.Device) -> dict[str, wp.array]:
    if not isinstance(attributes, Mapping) or not all(isinstance(name, str) and name for name in attributes):
        raise InputError(f"attributes must map names to arrays, not {attributes!r:.80}")
    checked = {}
    for name, values in attributes.items():
        array = view(values, f"attribute {name!r}")
        shape, wanted = tuple(array.shape), "3 or 4" if name == "color" else "C"
        fits = shape[1:] in ((3,), (4,)) if name == "color" else len(shape) <= 2 and 0 not in shape[1:]
        if shape[:1] != (count,) or not fits:
            raise InputError(f"attribute {name!r} must have shape ({count}, {wanted}), not {shape}")
        if name == "color":
            array = array if isinstance(array, np.ndarray) else array.numpy()
            array = from_floats(array) if array.dtype.kind == "f" else with_alpha(array)
        checked[name] = as_array(array, name, wp.float32, device).reshape((count, *(array.shape[1:] or (1,))))
    return checked
