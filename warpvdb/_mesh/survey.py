"""One pass over some meshes' arrays that finds each one's bounds and its first bad row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._errors import InputError
from warpvdb._mesh.addresses import face_at, vertex_at
from warpvdb._runtime.atomics import min_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full, read_array, upload
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

# Every finding is a minimum. Threads spread theirs over several rows, so that no address is hot.
_ROWS = 32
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
def _survey(first: int, meshes: wp.array2d[wp.int64], share: int, rows: int, findings: wp.array[wp.int64]) -> None:
    """`meshes` has a column for each, and a last one that closes the threads. Its rows are as `survey` lists them."""
    mesh = run_of(meshes[0], wp.int64(first + wp.tid()))
    thread = first + wp.tid() - int(meshes[0, mesh])
    vertices, wide, vertex_count = wp.uint64(meshes[1, mesh]), meshes[2, mesh] != wp.int64(0), int(meshes[3, mesh])
    faces, face_count = wp.uint64(meshes[4, mesh]), int(meshes[5, mesh])
    row, begin = (mesh * rows + thread % rows) * _COLUMNS, thread * share
    for vertex in range(begin, wp.min(begin + share, vertex_count)):
        at = vertex_at(vertices, wide, vertex)
        if not wp.isfinite(at):
            _report(findings, row + _BAD_VERTEX, wp.int64(vertex))
        elif not wp.isfinite(wp.vec3(at)):
            _report(findings, row + _OVERFLOWED, wp.int64(0))

    low = wp.vec3d(wp.float64(wp.inf))
    high = -low
    for face in range(begin, wp.min(begin + share, face_count)):
        used = face_at(faces, face)
        if wp.min(used) < 0 or wp.max(used) >= vertex_count:
            _report(findings, row + _BAD_FACE, wp.int64(face))
        else:
            for corner in range(3):
                low = wp.min(low, vertex_at(vertices, wide, used[corner]))
                high = wp.max(high, vertex_at(vertices, wide, used[corner]))
    for axis in range(3):
        _report(findings, row + axis, _ordered(low[axis]))
        _report(findings, row + 3 + axis, _ordered(-high[axis]))


def survey(meshes: Sequence[tuple[wp.array, wp.array]]) -> list[Survey]:
    """Measure pairs of vertices and faces in one launch and one round trip. A bad row is an InputError."""
    device, rows = meshes[0][0].device, max(_ROWS // len(meshes), 1)
    lengths = [max(vertices.shape[0], faces.shape[0]) for vertices, faces in meshes]
    share, threads, columns = 4 + sum(lengths) // 2**17 if device.is_cuda else 1024, 0, []
    for (vertices, faces), length in zip(meshes, lengths, strict=True):
        wide = vertices.dtype is wp.float64
        columns.append((threads, vertices.ptr or 0, wide, vertices.shape[0], faces.ptr or 0, faces.shape[0]))
        threads += -(-length // share)
    table = upload(np.array([*columns, (threads, 0, 0, 0, 0, 0)], np.int64).T.copy(), wp.int64, device)
    findings = full(len(meshes) * rows * _COLUMNS, _UNSET, wp.int64, device)
    launch(_survey, threads, device, table, share, rows, findings, grain=32)

    found = read_array(findings).reshape(-1, rows, _COLUMNS).min(axis=1)
    extremes = (found ^ ((found >> 63) & _UNSET)).view(np.float64)[:, :6].tolist()
    return [_judged(*mesh, box, row) for mesh, box, row in zip(meshes, extremes, found.tolist(), strict=True)]


def _judged(vertices: wp.array, faces: wp.array, extremes: list[float], found: list[int]) -> Survey:
    if (row := found[_BAD_VERTEX]) != _UNSET:
        values = tuple(vertices[row : row + 1].numpy()[0].tolist())
        raise InputError(f"vertex {row} is {values}; every coordinate must be finite, not NaN or infinite")
    if (row := found[_BAD_FACE]) != _UNSET:
        values = tuple(faces[row : row + 1].numpy()[0].tolist())
        raise InputError(f"face {row} is {values}: an index is out of range for {vertices.shape[0]:,} vertices")
    x, y, z, minus_x, minus_y, minus_z = extremes = extremes if faces.shape[0] else [0.0] * 6
    bounds = np.array(((x + 0.0, y + 0.0, z + 0.0), (0.0 - minus_x, 0.0 - minus_y, 0.0 - minus_z)))  # with no -0.0
    bounds.setflags(write=False)
    size, farthest = -min(x + minus_x, y + minus_y, z + minus_z), -min(extremes)
    keeps_shape = _FLOAT32_SIZES[0] < size < _FLOAT32_SIZES[1] and farthest <= _NEAR * size
    return Survey(bounds, found[_OVERFLOWED] == _UNSET and (keeps_shape or not farthest))
