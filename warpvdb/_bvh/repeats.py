"""Counting repeated faces once, for the queries that tell inside from outside.

Of the faces on three positions, the input's first is kept, and the others shrink to a point, which no query counts.
A face that is there both ways round says nothing of where the outside is, so its patch decides: the faces that hang
together by edges with two distinct faces.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.crossings import edge_term
from warpvdb._bvh.layout import corners_of, with_w
from warpvdb._bvh.traversal import escapes, random_direction
from warpvdb._mesh.adjacency import CROWDED, OPEN, first_equal_row, next_edge, twin_edges
from warpvdb._runtime.atomics import add_int32, add_int64, or_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload_int32, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make
from warpvdb._runtime.union_find import find_root, singletons, unite

wp.set_module_options(FORWARD_ONLY)

_BOTH_WAYS = wp.constant(3)  # a bit for each way round that a face is written
_RAYS = wp.constant(64)  # about so many leave each side of a patch
_VOLUME_UNITS = wp.constant(wp.float64(2.0**52))
_AGREED = 0.9  # faces agree if those one way round outnumber the others by this share of all
_EVIDENCE = 8  # so many shuffled faces may agree with their neighbours by chance
_LOPSIDED = 0.1  # rays tell a patch's sides apart if this share more escapes from one

# The columns of a patch's sums. Signed ones are along the patch's front, which is that of its first face.
_FACES, _WRITTEN, _ONE_SIDED, _VOTES, _VOLUME, _BOUNDARY, _OPEN, _CROWDED, _SEALED, _CAST, _FRONT, _BACK, _COLUMNS = (
    wp.constant(column) for column in range(13)
)


class Walls(NamedTuple):
    corners: wp.array
    """The stored triangles, turned over or shrunk to a point where they must be."""
    has_partitions: bool
    """Whether some faces have no copy left."""


@wp.struct
class _Faces:
    """Faces and half-edges are numbered as in the input."""

    corners: wp.array[wp.vec4]
    order: wp.array[int]
    vertices: wp.array[int]  # at the tail of each half-edge, welded
    ways: wp.array[int]  # 0 for a face that is repeated or has no area
    twins: wp.array[int]
    edges: wp.array[int]  # the first half-edge between the same two vertices
    one_sided: wp.array[int]  # two for each edge: the one-sided faces that run it up, and down
    parents: wp.array[int]  # member 2f is a face as written, and 2f + 1 the same face turned over
    numbers: wp.array[int]  # of the patch whose first face this is


@wp.kernel
def _list_positions(first: int, corners: wp.array[wp.vec4], order: wp.array[int], rows: wp.array2d[int]) -> None:
    corner = first + wp.tid()
    for axis in range(3):
        value = corners[corner][axis]
        rows[3 * order[corner // 3] + corner % 3, axis] = wp.cast(wp.where(value == 0.0, 0.0, value), wp.int32)


@wp.kernel
def _sort_vertices(first: int, vertices: wp.array[int], faces: wp.array2d[int], edges: wp.array2d[int]) -> None:
    f = first + wp.tid()
    face = wp.vec3i(vertices[3 * f], vertices[3 * f + 1], vertices[3 * f + 2])
    faces[f, 0] = wp.min(face)
    faces[f, 1] = wp.max(wp.min(face[0], face[1]), wp.min(wp.max(face[0], face[1]), face[2]))
    faces[f, 2] = wp.max(face)
    for k in range(3):
        edges[3 * f + k, 0] = wp.min(face[k], face[(k + 1) % 3])
        edges[3 * f + k, 1] = wp.max(face[k], face[(k + 1) % 3])


@wp.kernel
def _gather_ways(first: int, vertices: wp.array[int], originals: wp.array[int], ways: wp.array[int]) -> None:
    """Copies collapse, so that the search for twins does not wade through them."""
    f = first + wp.tid()
    a, b, c = vertices[3 * f], vertices[3 * f + 1], vertices[3 * f + 2]
    if a != b and b != c and c != a:
        or_int32(ways, originals[f], int(a < b) + int(b < c) + int(c < a))
    if originals[f] != f:
        vertices[3 * f + 1] = a


@wp.kernel
def _join_faces(first: int, faces: _Faces) -> None:
    edge = first + wp.tid()
    twin, ways = faces.twins[edge], faces.ways[edge // 3]
    if twin > edge:
        turned = int(faces.vertices[edge] == faces.vertices[twin])
        for side in range(2):
            unite(faces.parents, 2 * (edge // 3) + side, 2 * (twin // 3) + (side ^ turned))
    if twin == CROWDED and ways != _BOTH_WAYS:
        down = int(faces.vertices[edge] > faces.vertices[next_edge(edge)])
        add_int32(faces.one_sided, 2 * faces.edges[edge] + down, 1)


@wp.kernel
def _mark_patches(first: int, faces: _Faces) -> None:
    f = first + wp.tid()
    faces.numbers[f] = int(faces.ways[f] != 0 and find_root(faces.parents, 2 * f) == 2 * f)


@wp.func
def _patch_of(faces: _Faces, f: int) -> tuple[int, int]:
    """The face's patch, and 1 if it runs as that does, else -1."""
    root = find_root(faces.parents, 2 * f)
    return faces.numbers[root >> 1], 1 - 2 * (root & 1)


@wp.func
def _add(sums: wp.array[wp.int64], patch: int, column: int, value: int) -> None:
    if value != 0:
        add_int64(sums, _COLUMNS * patch + column, wp.int64(value))


@wp.kernel
def _measure_patches(first: int, faces: _Faces, sums: wp.array[wp.int64]) -> None:
    triangle = first + wp.tid()
    f = faces.order[triangle]
    if faces.ways[f] == 0:
        return
    patch, facing = _patch_of(faces, f)
    one_sided = int(faces.ways[f] != _BOTH_WAYS)
    _add(sums, patch, _FACES, 1)
    _add(sums, patch, _WRITTEN, facing)
    _add(sums, patch, _ONE_SIDED, one_sided)
    _add(sums, patch, _VOTES, facing * one_sided)
    a, b, c = corners_of(faces.corners, triangle)
    volume = wp.dot(wp.vec3d(a), wp.cross(wp.vec3d(b), wp.vec3d(c)))
    add_int64(sums, _COLUMNS * patch + _VOLUME, wp.int64(volume * _VOLUME_UNITS) * wp.int64(facing))
    for edge in range(3 * f, 3 * f + 3):
        if faces.twins[edge] < 0:
            term = edge_term(wp.uint64(faces.vertices[edge]), wp.uint64(faces.vertices[next_edge(edge)]))
            add_int64(sums, _COLUMNS * patch + _BOUNDARY, wp.int64(wp.where(facing > 0, term, wp.uint64(0) - term)))
            _add(sums, patch, wp.where(faces.twins[edge] == OPEN, _OPEN, _CROWDED), 1)
            up, down = faces.one_sided[2 * faces.edges[edge]], faces.one_sided[2 * faces.edges[edge] + 1]
            _add(sums, patch, _SEALED, int(up > 0 and up == down))


@wp.kernel
def _look_out(first: int, faces: _Faces, boxes: wp.array[wp.vec4], sums: wp.array[wp.int64]) -> None:
    """Counts the rays that escape from each side. In a large patch only some faces cast one."""
    triangle = first + wp.tid()
    f = faces.order[triangle]
    if faces.ways[f] == 0:
        return
    patch, facing = _patch_of(faces, f)
    count = int(sums[_COLUMNS * patch + _FACES])
    rays = (_RAYS + int(scramble(wp.uint64(f)) % wp.uint64(count))) // count
    a, b, c = corners_of(faces.corners, triangle)
    normal = wp.normalize(wp.cross(b - a, c - a)) * float(facing)
    if wp.length_sq(normal) < 0.5:
        return
    _add(sums, patch, _CAST, rays)
    for ray in range(2 * rays):
        direction, back = random_direction(f, ray >> 1), ray & 1
        if (wp.dot(direction, normal) < 0.0) != (back == 1):
            direction = -direction
        _add(sums, patch, _FRONT + back, int(escapes(boxes, faces.corners, (a + b + c) / 3.0, normal, direction)))


@wp.kernel
def _write_walls(first: int, faces: _Faces, turns: wp.array[int], walls: wp.array[wp.vec4]) -> None:
    """A patch's turn is 1 or -1 for the way that all its faces get, 0 to drop them, or 2 to leave them as written."""
    triangle = first + wp.tid()
    f, turn = faces.order[triangle], int(0)
    if faces.ways[f] != 0:
        patch, facing = _patch_of(faces, f)
        turn = wp.where(turns[patch] == 2, 1, turns[patch] * facing)
    a, b, c = corners_of(faces.corners, triangle)
    walls[3 * triangle] = with_w(a, 0.0)
    walls[3 * triangle + 1] = with_w(wp.where(turn == 0, a, wp.where(turn > 0, b, c)), 0.0)
    walls[3 * triangle + 2] = with_w(wp.where(turn == 0, a, wp.where(turn > 0, c, b)), 0.0)


def count_once(corners: wp.array, order: wp.array, boxes: wp.array) -> Walls:
    """The triangles that bound the solid, in the places that the tree has for them."""
    device, count = corners.device, order.shape[0]
    faces = _distinct_faces(corners, order)
    launch(_join_faces, 3 * count, device, faces)
    launch(_mark_patches, count, device, faces)
    sums = zeros(_COLUMNS * to_offsets(faces.numbers), wp.int64, device)
    launch(_measure_patches, count, device, faces, sums, grain=2048)
    launch(_look_out, count, device, faces, boxes, sums, grain=256)
    turns, walls = _choose_turns(read_array(sums).reshape(-1, _COLUMNS).T), empty(3 * count, wp.vec4, device)
    launch(_write_walls, count, device, faces, upload_int32(turns, device), walls)
    return Walls(walls, not turns.all())


def _distinct_faces(corners: wp.array, order: wp.array) -> _Faces:
    device, count = corners.device, order.shape[0]
    positions = empty((3 * count, 3), wp.int32, device)
    launch(_list_positions, 3 * count, device, corners, order, positions)
    vertices, ways = first_equal_row(positions), zeros(count, wp.int32, device)
    del positions
    faces, edges = empty((count, 3), wp.int32, device), empty((3 * count, 2), wp.int32, device)
    launch(_sort_vertices, count, device, vertices, faces, edges)
    launch(_gather_ways, count, device, vertices, first_equal_row(faces), ways)
    return make(
        _Faces,
        corners=corners,
        order=order,
        vertices=vertices,
        ways=ways,
        twins=twin_edges(vertices),
        edges=first_equal_row(edges),
        one_sided=zeros(6 * count, wp.int32, device),
        parents=singletons(2 * count, device),
        numbers=zeros(count + 1, wp.int32, device),
    )


def _choose_turns(sums: np.ndarray) -> np.ndarray:
    """Each patch's turn, as `_write_walls` takes it."""
    faces, one_sided, votes = sums[_FACES], sums[_ONE_SIDED], sums[_VOTES]
    closed, seen = sums[_BOUNDARY] == 0, sums[_FRONT] + sums[_BACK] > 0
    lean = (sums[_FRONT] - sums[_BACK]) / np.maximum(sums[_CAST], 1)
    written = np.where(sums[_WRITTEN] < 0, -1, 1)
    outward = np.where(closed, np.sign(sums[_VOLUME]), np.sign(lean) * (np.abs(lean) > _LOPSIDED))
    outward = np.where(outward == 0, written, outward)

    # As in the pipeline, a hidden shell whose first copies all face against those of the outer walls is a void.
    outer_way = -1 if (sums[_WRITTEN] * outward)[seen].sum() < 0 else 1
    void = closed & ~seen & (sums[_WRITTEN] * outward * outer_way < -_AGREED * faces)
    turns = np.where(void, -outward, outward)
    # Where the first copies agree throughout the mesh, they orient open patches better than rays do.
    if (faces - 1)[np.abs(sums[_WRITTEN]) == faces].sum() > max(_AGREED * (faces - 1).sum(), _EVIDENCE):
        turns = np.where(sums[_OPEN] > 0, written * outer_way, turns)
    turns = np.where(np.abs(votes) > _AGREED * one_sided, np.sign(votes), turns)

    # Where two parts touch, their faces have the same on both sides and must cancel. Either the one-sided faces
    # close up without them, or they hang between other faces where no ray gets out.
    needless = (sums[_SEALED] > 0) & (np.abs(lean) < 0.5)
    buried = (sums[_CROWDED] > 0) & (sums[_OPEN] == 0) & ~seen
    turns[(one_sided == 0) & ~closed & (needless | buried)] = 0
    return np.where(one_sided == faces, 2, turns)
