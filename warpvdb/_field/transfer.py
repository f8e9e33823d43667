"""Moving values along row maps. The maps hold all the topology, so these kernels are plain gathers and reductions."""

import warp as wp

from warpvdb._field.off_band import INSIDE, as_table
from warpvdb._runtime.atomics import add_to_table
from warpvdb._runtime.gradients import differentiable
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

REDUCTIONS = ("mean", "max", "min", "sum")
_MEAN, _MAX, _MIN = (wp.constant(REDUCTIONS.index(name)) for name in ("mean", "max", "min"))


def launch_by_row(kernel: wp.Kernel, result: wp.array, *arguments: object) -> None:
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
    interior: float,
    out: wp.array2d[float],
) -> None:
    i = first + wp.tid()
    row = rows[i // lanes]
    for channel in range(i % lanes, out.shape[1], lanes):
        value = wp.where(row == wp.int64(INSIDE), interior, background)
        if row >= wp.int64(0):
            value = values[int(row), channel]
        out[i // lanes, channel] = value


@wp.kernel
def _scatter(
    first: int, lanes: int, sums: wp.array2d[float], rows: wp.array[wp.int64], seed: wp.array2d[float]
) -> None:
    i = first + wp.tid()
    row = int(rows[i // lanes])
    if row >= 0:
        for channel in range(i % lanes, seed.shape[1], lanes):
            add_to_table(sums, row, channel, seed[i // lanes, channel])


def gather_into(
    out: wp.array, values: wp.array, rows: wp.array, background: float, interior: float | None = None
) -> None:
    """`values[rows]`, with `background` for OUTSIDE, and `interior` or else its negative for INSIDE."""
    interior = -background if interior is None else interior
    launch_by_row(_gather, as_table(out), as_table(values), rows, background, interior)


def gather(values: wp.array, rows: wp.array, background: float, interior: float | None = None) -> wp.array:
    """The same as a new array, which passes gradients back."""
    out = empty((rows.shape[0], *values.shape[1:]), wp.float32, values.device)
    gather_into(out, values, rows, background, interior)

    def backward(seed: wp.array, sums: wp.array | None) -> None:
        if sums is not None:
            launch_by_row(_scatter, as_table(seed), as_table(sums), rows)

    return differentiable(out, (values,), backward)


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


@wp.kernel
def _share_out(
    first: int,
    lanes: int,
    values: wp.array2d[float],
    members: wp.array[int],
    offsets: wp.array[wp.int64],
    how: int,
    sums: wp.array2d[float],
    seed: wp.array2d[float],
) -> None:
    """Among equal extremes, the first takes the whole gradient."""
    i = first + wp.tid()
    begin, end = int(offsets[i // lanes]), int(offsets[i // lanes + 1])
    for channel in range(i % lanes, seed.shape[1], lanes):
        share = seed[i // lanes, channel] / wp.where(how == _MEAN, float(end - begin), 1.0)
        best = members[begin]
        for place in range(begin, end):
            row = members[place]
            if how != _MAX and how != _MIN:
                sums[row, channel] = sums[row, channel] + share
            elif wp.where(how == _MAX, 1.0, -1.0) * (values[row, channel] - values[best, channel]) > 0.0:
                best = row
        if how == _MAX or how == _MIN:
            sums[best, channel] = sums[best, channel] + share


def reduce_groups(values: wp.array, members: wp.array, offsets: wp.array, how: str) -> wp.array:
    """One row for each group of `group_by_row`; no group is empty."""
    out = empty((offsets.shape[0] - 1, *values.shape[1:]), wp.float32, values.device)
    groups = as_table(values), members, offsets, REDUCTIONS.index(how)
    launch_by_row(_reduce, as_table(out), *groups)

    def backward(seed: wp.array, sums: wp.array | None) -> None:
        if sums is not None:
            launch_by_row(_share_out, as_table(seed), *groups, as_table(sums))

    return differentiable(out, (values,), backward)
