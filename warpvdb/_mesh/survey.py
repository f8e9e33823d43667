"""One pass over a mesh's arrays that finds its bounds and its first bad row."""

from typing import Any, NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._runtime.atomics import min_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full, read_array

wp.set_module_options(FORWARD_ONLY)

# Every finding is a minimum. Threads spread theirs over several rows, so that no address is hot.
_ROWS = wp.constant(32)
_COLUMNS = wp.constant(9)  # three lows, three negated highs, and these:
_BAD_VERTEX, _BAD_FACE, _OVERFLOWED = (wp.constant(column) for column in range(6, 9))
_UNSET = 2**63 - 1
_BELOW_SIGN = wp.constant(wp.int64(_UNSET))

# Up to this many of its own lengths from the origin, float32 moves a vertex by under 2.5e-7 of the mesh's size.
_NEAR = 4.0
_FLOAT32_SIZES = (1e-30, 1e30)


class Survey(NamedTuple):
    bounds: np.ndarray
    """(2, 3) float64, of the vertices that faces use; zeros where there are no faces."""
    fits_float32: bool


@wp.func
def _ordered(value: wp.float64) -> wp.int64:
    """An integer that sorts as the float does."""
    bits = wp.cast(value, wp.int64)
    return bits ^ ((bits >> wp.int64(63)) & _BELOW_SIGN)


@wp.func
def _report(findings: wp.array[wp.int64], place: int, value: wp.int64) -> None:
    if value < findings[place]:
        min_int64(findings, place, value)


@wp.kernel
def _survey(
    first: int, vertices: wp.array2d[Any], faces: wp.array2d[int], share: int, findings: wp.array[wp.int64]
) -> None:
    thread = first + wp.tid()
    row = (thread % _ROWS) * _COLUMNS
    begin = thread * share
    for vertex in range(begin, wp.min(begin + share, vertices.shape[0])):
        for axis in range(3):
            value = wp.float64(vertices[vertex, axis])
            if not wp.isfinite(value):
                _report(findings, row + _BAD_VERTEX, wp.int64(vertex))
            elif not wp.isfinite(wp.float32(value)):
                _report(findings, row + _OVERFLOWED, wp.int64(0))

    low = wp.vec3d(wp.float64(wp.inf))
    high = -low
    for face in range(begin, wp.min(begin + share, faces.shape[0])):
        for corner in range(3):
            used = faces[face, corner]
            if used < 0 or used >= vertices.shape[0]:
                _report(findings, row + _BAD_FACE, wp.int64(face))
            else:
                at = wp.vec3d(
                    wp.float64(vertices[used, 0]), wp.float64(vertices[used, 1]), wp.float64(vertices[used, 2])
                )
                low = wp.min(low, at)
                high = wp.max(high, at)
    for axis in range(3):
        _report(findings, row + axis, _ordered(low[axis]))
        _report(findings, row + 3 + axis, _ordered(-high[axis]))


_SURVEY = {real: wp.overload(_survey, {"vertices": wp.array2d[real]}) for real in (wp.float32, wp.float64)}


def survey(vertices: wp.array, faces: wp.array) -> Survey:
    """Measure a mesh in one launch and one round trip. A vertex or an index that is not valid is an InputError."""
    device, rows = vertices.device, max(vertices.shape[0], faces.shape[0])
    share = 4 + rows // 2**17 if device.is_cuda else 1024
    findings = full(_ROWS * _COLUMNS, _UNSET, wp.int64, device)
    launch(_SURVEY[vertices.dtype], -(-rows // share), device, vertices, faces, share, findings, grain=32)
    found = read_array(findings).reshape(_ROWS, _COLUMNS).min(axis=0)

    if (row := int(found[_BAD_VERTEX])) != _UNSET:
        values = tuple(vertices[row : row + 1].numpy()[0].tolist())
        raise InputError(f"vertex {row} is {values}; every coordinate must be finite, not NaN or infinite")
    if (row := int(found[_BAD_FACE])) != _UNSET:
        values = tuple(faces[row : row + 1].numpy()[0].tolist())
        raise InputError(f"face {row} is {values}: an index is out of range for {vertices.shape[0]:,} vertices")

    bounds = np.zeros((2, 3))
    if faces.shape[0]:
        bounds += (found[:6] ^ ((found[:6] >> 63) & _UNSET)).view(np.float64).reshape(2, 3) * [[1.0], [-1.0]]
    bounds.flags.writeable = False
    return Survey(bounds, found[_OVERFLOWED] == _UNSET and (not bounds.any() or _float32_keeps(bounds)))


def _float32_keeps(bounds: np.ndarray) -> bool:
    size = max(high - low for low, high in bounds.T.tolist())
    return _FLOAT32_SIZES[0] < size < _FLOAT32_SIZES[1] and np.abs(bounds).max() <= _NEAR * size
