"""The bytes of a .vxz file, made on the device: the cells turned, sorted along the Morton curve, and cut into chunks.

A chunk's octree is stored depth first, with a byte of child bits for each inner node. So each cell, in order, adds the
nodes that it is the first to need.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._grid.leaves import LeafView, Leaves, find_row, voxel_of_row
from warpvdb._grid.rows import find_bounds
from warpvdb._io.volumes.vxz.file import BEYOND, Chunk
from warpvdb._limits import MAX_RESOLUTION
from warpvdb._runtime.atomics import add_int32, or_int32
from warpvdb._runtime.bits import highest_bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, part, read, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs, to_offsets
from warpvdb._runtime.search import entry, first_above
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_MIDDLE_LEVEL = wp.constant(float(np.float32(128 / 255)))


class Placement(NamedTuple):
    voxel_size: np.ndarray  # (3,)
    origin: np.ndarray  # (3,) the centre of cell 0


class Streams(NamedTuple):
    chunks: list[Chunk]
    widths: dict[str, int]  # the bytes that each attribute has for a cell
    placement: Placement


@wp.struct
class _Turn:
    """By the file's axes."""

    axes: wp.vec3i  # the grid's axis that each one was
    is_mirrored: wp.vec3i
    last: wp.vec3i  # a mirrored coordinate is this less the old one


@wp.struct
class _Chunking:
    depth: int  # of a chunk's octree
    low: wp.vec3i  # the box of chunks
    shape: wp.vec3i


@wp.kernel
def _make_keys(
    first: int, leaves: LeafView, turn: _Turn, chunking: _Chunking, keys: wp.array[wp.int64], rows: wp.array[int]
) -> None:
    """A thread gives one cell its key: the number of its chunk, above its Morton code there."""
    row = first + wp.tid()
    _leaf, ijk = voxel_of_row(leaves, wp.int64(row))
    chunk = wp.int64(0)
    code = int(0)
    for axis in range(3):
        coordinate = ijk[turn.axes[axis]]
        if turn.is_mirrored[axis] != 0:
            coordinate = turn.last[axis] - coordinate
        chunk = chunk * wp.int64(chunking.shape[axis]) + wp.int64((coordinate >> chunking.depth) - chunking.low[axis])
        for level in range(chunking.depth):
            code |= ((coordinate >> level) & 1) << (3 * level + 2 - axis)
    keys[row] = (chunk << wp.int64(3 * chunking.depth)) | wp.int64(code)
    rows[row] = row


@wp.kernel
def _count_nodes(first: int, keys: wp.array[wp.int64], depth: int, counts: wp.array[int]) -> None:
    """A thread counts the nodes above one cell that the cell before it does not share."""
    cell = first + wp.tid()
    counts[cell] = depth
    if cell > 0:
        counts[cell] = wp.min(highest_bit(wp.uint64(keys[cell] ^ keys[cell - 1])) // 3, depth)


@wp.kernel
def _set_children(
    first: int,
    keys: wp.array[wp.int64],
    depth: int,
    starts: wp.array[int],
    nodes: wp.array[int],
    chunk_count: wp.array[int],
    chunks: wp.array2d[wp.int64],
) -> None:
    """A thread sets one cell's bit in each of its new nodes and in the node above those, or lists its new chunk."""
    cell = first + wp.tid()
    key = keys[cell]
    new_nodes = starts[cell + 1] - starts[cell]
    for height in range(1, wp.min(new_nodes + 1, depth) + 1):
        owner = cell
        if height > new_nodes:
            below = (key >> wp.int64(3 * height) << wp.int64(3 * height)) - wp.int64(1)
            owner = first_above(keys, entry, wp.max(cell - (1 << (3 * height)), 0), cell, below)
        node = starts[owner + 1] - height
        child = int(key >> wp.int64(3 * height - 3) & wp.int64(7))
        or_int32(nodes, node >> 2, 1 << (8 * (node & 3) + child))
    if new_nodes == depth:
        chunk = add_int32(chunk_count, 0, 1)
        chunks[chunk, 0] = key >> wp.int64(3 * depth)
        chunks[chunk, 1] = wp.int64(cell)
        chunks[chunk, 2] = wp.int64(starts[cell])


@wp.func
def _byte_of(share: float) -> wp.uint8:
    return wp.uint8(wp.where(share > 0.0, wp.min(share, 1.0), 0.0) * 255.0)  # NaN is zero


@wp.kernel
def _shape_bytes(
    first: int,
    leaves: LeafView,
    rows: wp.array[int],
    fractions: wp.array2d[float],
    crossed: wp.array2d[wp.bool],
    turn: _Turn,
    vertices: wp.array2d[wp.uint8],
    beyond: wp.array2d[wp.uint8],
    edges: wp.array2d[wp.uint8],
    any_beyond: wp.array[int],
) -> None:
    """A thread turns one cell's vertex and flags."""
    cell = first + wp.tid()
    row = rows[cell]
    ijk = wp.vec3i()
    if wp.max(turn.is_mirrored) > 0:
        _leaf, ijk = voxel_of_row(leaves, wp.int64(row))
    flags = int(0)
    for axis in range(3):
        fraction = fractions[row, turn.axes[axis]]
        if turn.is_mirrored[axis] != 0:
            fraction = 1.0 - fraction
        excess = fraction - wp.clamp(fraction, 0.0, 1.0)
        vertices[cell, axis] = _byte_of(fraction)
        beyond[cell, axis] = _byte_of(excess + _MIDDLE_LEVEL)
        if wp.abs(excess) > 1.0 / 255.0:
            any_beyond[0] = 1

        # Along an axis that now runs backward, the edges at a cell's high corner are those of the cell below it.
        step = wp.vec3i()
        for other in range(3):
            step[turn.axes[other]] = wp.where(other == axis, 0, turn.is_mirrored[other])
        owner = row
        if wp.max(step) > 0:
            owner = int(find_row(leaves, 0, ijk - step))
        if owner >= 0:
            flags |= int(crossed[owner, turn.axes[axis]]) << axis
    edges[cell, 0] = wp.uint8(flags)


@wp.kernel
def _attribute_bytes(first: int, rows: wp.array[int], values: wp.array2d[float], levels: wp.array2d[wp.uint8]) -> None:
    """A thread rounds one cell's values down."""
    cell = first + wp.tid()
    for channel in range(values.shape[1]):
        levels[cell, channel] = _byte_of(values[rows[cell], channel])


def _turned(bounds: np.ndarray, placement: Placement, matrix: np.ndarray) -> tuple[_Turn, np.ndarray, Placement]:
    """The turn for kernels, and the cells' bounds and placement after it."""
    axes = np.abs(matrix).argmax(axis=1)
    is_mirrored = matrix.sum(axis=1) < 0
    bounds = bounds[:, axes]
    size = placement.voxel_size[axes]
    origin = placement.origin[axes]
    # A box that is centred on zero, as TRELLIS.2's cube is, turns into itself. In another, the cells keep their range.
    mirror = -2 * origin / size
    whole = mirror.round()
    is_centred = (np.abs(mirror - whole) < 1e-6) & (bounds[1] <= whole) & (whole < MAX_RESOLUTION)
    last = np.where(is_centred, whole, bounds.sum(axis=0)).astype(np.int64)
    turn = make(_Turn, axes=_vector(axes), is_mirrored=_vector(is_mirrored), last=_vector(last))
    origin = np.where(is_mirrored, -origin - last * size, origin)
    return turn, np.where(is_mirrored, last - bounds[::-1], bounds), Placement(size, origin)


def _vector(values: np.ndarray) -> wp.vec3i:
    return wp.vec3i(*map(int, values))


def _octrees(keys: wp.array, depth: int, most_chunks: int) -> tuple[np.ndarray, np.ndarray]:
    """All chunks' nodes; and for each chunk its number, its first cell and its first node."""
    device = keys.device
    starts = empty(keys.size + 1, wp.int32, device)
    launch(_count_nodes, keys.size, device, keys, depth, starts, grain=1 << 15)
    node_count = to_offsets(starts)
    nodes = zeros(node_count // 4 + 1, wp.int32, device)
    chunk_count = zeros(1, wp.int32, device)
    chunks = empty((most_chunks, 3), wp.int64, device)
    launch(_set_children, keys.size, device, keys, depth, starts, nodes, chunk_count, chunks)
    listed = part(chunks, 0, read(chunk_count)[0]).numpy()
    return nodes.numpy().view(np.uint8)[:node_count], listed[np.argsort(listed[:, 0])]


def _columns(
    leaves: Leaves, rows: wp.array, fractions: wp.array, crossed: wp.array, turn: _Turn
) -> dict[str, wp.array]:
    """Those of the shape."""
    device = leaves.device
    count = leaves.num_voxels
    vertices = empty((count, 3), wp.uint8, device)
    beyond = empty((count, 3), wp.uint8, device)
    edges = empty((count, 1), wp.uint8, device)
    any_beyond = zeros(1, wp.int32, device)
    launch(
        _shape_bytes, count, device, leaves.view, rows, fractions, crossed, turn, vertices, beyond, edges, any_beyond
    )
    return {"vertices": vertices, "intersected": edges} | ({BEYOND: beyond} if read(any_beyond)[0] else {})


def make_streams(
    leaves: Leaves,
    fractions: wp.array,
    crossed: wp.array,
    attributes: Mapping[str, wp.array],
    placement: Placement,
    matrix: np.ndarray,
    chunk_size: int,
) -> Streams:
    """For one grid. `matrix` is a rotation that takes axes to axes."""
    device = leaves.device
    count = leaves.num_voxels
    widths = {name: (*values.shape, 1)[1] for name, values in attributes.items()}
    bounds = find_bounds(leaves)[0] if count else np.zeros((2, 3), np.int64)
    turn, bounds, placement = _turned(bounds, placement, matrix)
    if not count:
        return Streams([], {"vertices": 3, "intersected": 1} | widths, placement)

    depth = chunk_size.bit_length() - 1
    low, high = bounds >> depth
    shape = (high - low + 1).tolist()
    in_box = shape[0] * shape[1] * shape[2]
    keys, rows = sort_buffers(count, device)
    chunking = make(_Chunking, depth=depth, low=_vector(low), shape=wp.vec3i(*shape))
    launch(_make_keys, count, device, leaves.view, turn, chunking, keys, rows)
    sort_pairs(keys, rows, count, 3 * depth + (in_box - 1).bit_length())
    nodes, listed = _octrees(part(keys, 0, count), depth, min(in_box, count))
    del keys

    columns = _columns(leaves, rows, fractions, crossed, turn)
    for name, values in attributes.items():
        columns[name] = empty((count, widths[name]), wp.uint8, device)
        table = values if values.ndim == 2 else values.contiguous().reshape((count, 1))
        launch(_attribute_bytes, count, device, rows, table, columns[name])

    places = (np.transpose(np.unravel_index(listed[:, 0], shape)) + low).tolist()
    pieces = {"svo": np.split(nodes, listed[1:, 2])}
    pieces |= {name: np.split(column.numpy(), listed[1:, 1]) for name, column in columns.items()}
    chunks = [Chunk(place, {name: each[k] for name, each in pieces.items()}) for k, place in enumerate(places)]
    return Streams(chunks, {name: column.shape[1] for name, column in columns.items()}, placement)
