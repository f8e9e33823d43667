"""How many surfaces go through a step together."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import warp as wp

# Launches and round trips are small beside the work on so many, and a batch needs the memory of one job of its size.
_MOST_FACES_ON_GPU = 2**22
_MOST_FACES_ON_CPU = 2**18

_T = TypeVar("_T")


def in_batches(items: Iterable[_T], faces_of: Callable[[_T], int], device: wp.Device) -> Iterator[list[_T]]:
    most = _MOST_FACES_ON_GPU if device.is_cuda else _MOST_FACES_ON_CPU
    batch: list[_T] = []
    faces = 0
    for item in items:
        if batch and faces + faces_of(item) > most:
            yield batch
            batch = []
            faces = 0
        batch.append(item)
        faces += faces_of(item)
    if batch:
        yield batch
