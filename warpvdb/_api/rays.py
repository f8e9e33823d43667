"""The arguments and results of rays against grids and fields, which follow those of `BVH.raycast`."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator

import warp as wp

from warpvdb._api.types import ArrayLike
from warpvdb._errors import InputError
from warpvdb._grid.rays import Rays
from warpvdb._runtime.intake import as_positions, view
from warpvdb._runtime.memory import empty


def checked_rays(
    origins: ArrayLike,
    directions: ArrayLike,
    max_distance: float,
    device: wp.Device,
    grids_of: Callable[[int], wp.array | None],
) -> tuple[Rays, tuple[int, ...]]:
    """The rays in a row, and their leading dimensions. `grids_of(count)` gives each ray's grid."""
    if not isinstance(max_distance, numbers.Real) or isinstance(max_distance, bool) or not float(max_distance) >= 0:
        raise InputError(f"max_distance must be a number that is not negative, not {max_distance!r}")
    starts, of_origins = _rows(origins, "origins", device)
    headings, of_directions = _rows(directions, "directions", device)
    if of_origins != of_directions and (1,) not in (of_origins, of_directions):
        raise InputError(
            f"origins {(*of_origins, 3)} and directions {(*of_directions, 3)} must have the same shape, "
            "or one of them a single row"
        )
    leading = of_directions if of_origins == (1,) else of_origins
    count = math.prod(leading)
    return Rays(starts, headings, grids_of(count), float(max_distance), count), leading


def _rows(value: ArrayLike, name: str, device: wp.Device) -> tuple[wp.array, tuple[int, ...]]:
    array = view(value, name)
    shape = (0, 3) if tuple(array.shape) == (0,) else tuple(array.shape)
    if not 1 <= len(shape) <= 4 or shape[-1] != 3:
        raise InputError(f"{name} must have shape (..., 3), with up to three leading dimensions, not {shape}")
    if 0 in shape:
        return empty((0, 3), wp.float32, device), shape[:-1]
    array = as_positions(array, name, device, None)
    return array if len(shape) == 2 else array.reshape((-1, 3)), shape[:-1] or (1,)


def shaped(results: Iterable[wp.array], leading: tuple[int, ...]) -> Iterator[wp.array]:
    """Results with a row for each ray, given the rays' leading dimensions."""
    for array in results:
        shape = (*leading, *array.shape[1:])
        yield (
            array
            if len(leading) == 1
            else array.reshape(shape)
            if array.size
            else empty(shape, array.dtype, array.device)
        )
