"""Connected parts. Faces are connected where they share a position, whatever their vertex numbers."""

from collections.abc import Mapping

import numpy as np
import warp as wp

from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, gathered, zeros
from warpvdb._runtime.ordering import sort_pairs
from warpvdb._runtime.union_find import flatten, unite

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _position_bits(first: int, vertices: Reals, words: wp.array2d[int]) -> None:
    vertex = first + wp.tid()
    position = load_row(vertices, vertex)
    for axis in range(3):
        bits = wp.where(position[axis] == wp.float64(0.0), wp.int64(0), wp.cast(position[axis], wp.int64))
        words[vertex, 2 * axis] = int(bits)
        words[vertex, 2 * axis + 1] = int(bits >> wp.int64(32))


def first_at_position(vertices: wp.array) -> wp.array:
    """For each vertex, the first one at exactly its position."""
    words = empty((vertices.shape[0], 6), wp.int32, vertices.device)
    launch(_position_bits, vertices.shape[0], vertices.device, reals(vertices), words)
    return first_equal_row(words)


@wp.kernel
def _join_corners(first: int, faces: wp.array2d[int], parents: wp.array[int], used: wp.array[int]) -> None:
    face = first + wp.tid()
    for corner in range(3):
        used[faces[face, corner]] = 1
    unite(parents, faces[face, 0], faces[face, 1])
    unite(parents, faces[face, 0], faces[face, 2])


def connect(faces: wp.array, welded: wp.array) -> tuple[wp.array, wp.array]:
    """For each vertex, the lowest vertex of its part, and 1 if a face uses it."""
    roots, used = wp.clone(welded), zeros(welded.shape[0], wp.int32, faces.device)
    launch(_join_corners, faces.shape[0], faces.device, faces, roots, used)
    flatten(roots)
    return roots, used


@wp.kernel
def _key_by_part(
    first: int, faces: wp.array2d[int], roots: wp.array[int], keys: wp.array[int], order: wp.array[int]
) -> None:
    face = first + wp.tid()
    keys[face] = roots[faces[face, 0]]
    order[face] = face


@wp.kernel
def _key_used(first: int, roots: wp.array[int], used: wp.array[int], keys: wp.array[int], order: wp.array[int]) -> None:
    vertex = first + wp.tid()
    keys[vertex] = wp.where(used[vertex] == 1, roots[vertex], roots.shape[0])
    order[vertex] = vertex


@wp.kernel
def _move_vertices(
    first: int, vertices: Reals, keys: wp.array[int], order: wp.array[int], moved: Reals, renamed: wp.array[int]
) -> None:
    place = first + wp.tid()
    store_row(moved, place, load_row(vertices, order[place]))
    renamed[order[place]] = place - wp.lower_bound(keys, 0, place + 1, keys[place])


@wp.kernel
def _move_faces(
    first: int, faces: wp.array2d[int], order: wp.array[int], renamed: wp.array[int], moved: wp.array2d[int]
) -> None:
    place = first + wp.tid()
    for corner in range(3):
        moved[place, corner] = renamed[faces[order[place], corner]]


def split(
    vertices: wp.array, faces: wp.array, attributes: Mapping[str, wp.array]
) -> list[tuple[wp.array, wp.array, dict[str, wp.array], np.ndarray]]:
    """Each part's vertices, faces and attributes, in their old order, as slices of new arrays; and its old faces."""
    device, vertex_count, face_count = faces.device, vertices.shape[0], faces.shape[0]
    if not face_count:
        return []
    roots, used = connect(faces, first_at_position(vertices))
    vertex_keys, vertex_order = _sorted(_key_used, vertex_count, roots, used)
    face_keys, face_order = _sorted(_key_by_part, face_count, faces, roots)
    new_vertices, new_faces = wp.empty_like(vertices), wp.empty_like(faces)
    renamed = empty(vertex_count, wp.int32, device)
    launch(
        _move_vertices, vertex_count, device, reals(vertices), vertex_keys, vertex_order, reals(new_vertices), renamed
    )
    launch(_move_faces, face_count, device, faces, face_order, renamed, new_faces)
    moved = {name: gathered(values, vertex_order[:vertex_count]) for name, values in attributes.items()}
    old = face_order[:face_count].numpy()
    # Unused vertices sort last, into a run that has no faces to pair with.
    runs = zip(_runs(vertex_keys, vertex_count), _runs(face_keys, face_count), strict=False)
    return [
        (
            new_vertices[rows],
            new_faces[own_faces],
            {name: values[rows] for name, values in moved.items()},
            old[own_faces],
        )
        for rows, own_faces in runs
    ]


def _sorted(make_keys: wp.Kernel, count: int, *inputs: wp.array) -> tuple[wp.array, wp.array]:
    device = inputs[0].device
    keys, order = empty(2 * count, wp.int32, device), empty(2 * count, wp.int32, device)
    launch(make_keys, count, device, *inputs, keys, order)
    sort_pairs(keys, order, count, 31)
    return keys, order


def _runs(keys: wp.array, count: int) -> list[slice]:
    starts = [0, *(np.flatnonzero(np.diff(keys[:count].numpy())) + 1).tolist()]
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], count], strict=True)]
