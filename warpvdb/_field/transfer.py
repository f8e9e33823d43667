"""Moving values along row maps. The maps hold all the topology, so these kernels are plain gathers and reductions."""

import warp as wp

from warpvdb._field.off_band import INSIDE
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

REDUCTIONS = ("mean", "max", "min", "sum")
_MEAN, _MAX, _MIN = (wp.constant(REDUCTIONS.index(name)) for name in ("mean", "max", "min"))


def _as_table(values: wp.array) -> wp.array:
    return values if values.ndim == 2 else values.reshape((values.shape[0], 1))


def _launch_by_row(kernel: wp.Kernel, result: wp.array, *arguments: object) -> None:
    """Up to 32 threads share a row's channels, so that neighbouring threads touch neighbouring memory."""
    rows, channels = result.shape
    lanes = min(channels, 32) if result.device.is_cuda and 32 * rows < 2**31 else 1
    launch(kernel, rows * lanes, result.device, lanes, *arguments, result, grain=max(1, 32768 // channels))


@wp.kernel
def _gather(
    first: int,
    lanes: int,
    values: wp.array2d[float],
    rows: wp.array[wp.int64],
    background: float,
    out: wp.array2d[float],
) -> None:
    i = first + wp.tid()
    row = rows[i // lanes]
    for channel in range(i % lanes, out.shape[1], lanes):
        value = wp.where(row == INSIDE, -background, background)
        if row >= wp.int64(0):
            value = values[int(row), channel]
        out[i // lanes, channel] = value


def gather(values: wp.array, rows: wp.array, background: float, out: wp.array | None = None) -> wp.array:
    """`values[rows]`, with `background` for -1 and its negative for INSIDE."""
    if out is None:
        out = empty((rows.shape[0], *values.shape[1:]), wp.float32, values.device)
    _launch_by_row(_gather, _as_table(out), _as_table(values), rows, background)
    return out


@wp.kernel
def _reduce(
    first: int,
    lanes: int,
    values: wp.array2d[float],
    members: wp.array[int],
    offsets: wp.array[wp.int64],
    how: int,
    out: wp.array2d[float],
) -> None:
    i = first + wp.tid()
    begin, end = int(offsets[i // lanes]), int(offsets[i // lanes + 1])
    for channel in range(i % lanes, out.shape[1], lanes):
        total = wp.float64(values[members[begin], channel])
        for place in range(begin + 1, end):
            value = wp.float64(values[members[place], channel])
            if how != _MAX and how != _MIN:
                total += value
            elif wp.isnan(value) or wp.where(how == _MAX, value > total, value < total):
                total = value
        if how == _MEAN:
            total /= wp.float64(end - begin)
        out[i // lanes, channel] = float(total)


def reduce_groups(values: wp.array, members: wp.array, offsets: wp.array, how: str) -> wp.array:
    """One row for each group of `group_by_row`; no group is empty."""
    out = empty((offsets.shape[0] - 1, *values.shape[1:]), wp.float32, values.device)
    _launch_by_row(_reduce, _as_table(out), _as_table(values), members, offsets, REDUCTIONS.index(how))
    return out
