"""The faces of a mesh that cross each other: a tree finds pairs whose boxes overlap, and `triangles_cross` decides.

A face that has one position twice is a line or a point, and crosses nothing.
"""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, box_faces
from warpvdb._bvh.hubs import Hubs, end_of_run, find_hubs, in_one_fan
from warpvdb._bvh.layout import corners_of
from warpvdb._bvh.wide_tree import new_search, next_item
from warpvdb._errors import LimitError
from warpvdb._limits import MAX_CROSSING_PAIRS
from warpvdb._mesh.measures import center_and_size
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32, fresh_int32
from warpvdb._runtime.lanes import WITH_LANES, high_corner, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, read_array, upload, upload_int32, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.search import run_of
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads

wp.set_module_options(WITH_LANES)

_ROOM_AT_FIRST = 1 << 22  # pairs; if there are more, the search runs again
# A long face's box overlaps thousands. On a GPU, a thread leaves all but the first few of those to a subgroup.
_FEW_OVERLAPS = 48
_WIDTH = 32
_SUBGROUPS = wp.constant(4096)


@wp.struct
class _Search:
    vertices: Reals
    faces: wp.array2d[int]
    boxes: FaceBoxes
    suspects: wp.array[int]  # for each face, or empty if all are
    hubs: Hubs
    gaps: wp.array[wp.float64]  # for each mesh


@wp.struct
class _Findings:
    """Each pair is taken from its mesh's `room`, and added to the last entry of that. Given `marks`, one is enough."""

    pairs: wp.array[wp.int64]
    room: wp.array[int]
    marks: wp.array[int]


class Pairs(NamedTuple):
    rows: wp.array  # (K, 2) int32 faces, each pair once with its lower face first, in ascending order
    too_many: np.ndarray  # for each mesh. If any has, there are no rows


@wp.func
def _is_suspect(search: _Search, face: int) -> bool:
    if search.suspects.shape[0] == 0:
        return True
    return search.suspects[face] != 0


@wp.func
def _cross(search: _Search, face: int, other: int, gap: wp.float64) -> bool:
    """The lower face goes first, so that a pair gets one answer whichever thread asks."""
    a, b, c = load_face(search.vertices, search.faces, wp.min(face, other))
    p, q, r = load_face(search.vertices, search.faces, wp.max(face, other))
    if a == b or b == c or c == a or p == q or q == r or r == p:
        return False
    return triangles_cross(a, b, c, p, q, r, gap)


@wp.func
def _note_pair(findings: _Findings, mesh: int, face: int, other: int) -> bool:
    """Tells whether there is use in finding more for this face."""
    if findings.marks.shape[0] > 0:
        findings.marks[face] = 1
        return False
    if fresh_int32(findings.room, mesh) < 0:
        return False
    add_int32(findings.room, mesh, -1)
    place = add_int32(findings.room, findings.room.shape[0] - 1, 1)
    if place < findings.pairs.shape[0]:
        findings.pairs[place] = wp.int64(wp.min(face, other)) << wp.int64(32) | wp.int64(wp.max(face, other))
    return True


@wp.func
def _test_triangle(
    search: _Search, findings: _Findings, triangle: int, since: int, lane: int, lanes: int, most: int
) -> int:
    """Against the triangles from `since` on. After `most` turns it gives the one to go on from; at the end, -1.

    The lanes walk the tree in step, and each tests one of every few that they find. None waits for another.
    """
    boxes = search.boxes
    face = boxes.order[triangle]
    marking = findings.marks.shape[0] > 0
    suspect = _is_suspect(search, face)
    if not suspect and not marking:
        return -1
    mesh = run_of(boxes.starts, triangle)
    gap = search.gaps[mesh]
    a, b, c = corners_of(boxes.corners, triangle)
    reach = wp.vec3(float(gap * boxes.spaces[mesh][3]))
    low = low_corner(a, b, c) - reach
    high = high_corner(a, b, c) + reach
    # A pair of suspects is left to the earlier of the two.
    begin = wp.where(marking or search.suspects.shape[0] > 0, boxes.starts[mesh], triangle + 1)
    end = boxes.starts[mesh + 1]
    walk = new_search(wp.max(begin, since), end)
    turns = int(0)
    while walk.item >= 0:
        near = int(-1)
        found = int(0)
        while found < lanes:
            walk = next_item(boxes.tree, walk, low, high)
            if walk.item < 0:
                break
            if in_one_fan(search.hubs, triangle, walk.item):
                walk = new_search(wp.min(end_of_run(search.hubs, walk.item), end), end)
            else:
                near = wp.where(found == lane, walk.item, near)
                found += 1
        if turns == most:
            return near
        turns += 1
        if near < 0 or near == triangle:
            continue
        other = boxes.order[near]
        both = suspect and _is_suspect(search, other)
        if wp.where(marking, suspect or _is_suspect(search, other), near > triangle or not both):
            if _cross(search, face, other, gap):
                if not _note_pair(findings, mesh, face, other):
                    return -1
    return -1


@wp.kernel
def _search_pairs(first: int, search: _Search, findings: _Findings, most: int, width: int, left: wp.array[int]) -> None:
    """With a `width` of one, a thread tests one triangle against its first `most` overlaps.

    `left` gets the number of triangles with more, and each with the overlap to go on from. Subgroups share out those.
    """
    lanes = subgroup_size(width)
    task = (first + wp.tid()) // lanes
    tasks = task + 1
    if width > 1:
        tasks = left[0]
    while task < tasks:
        triangle = int(task)
        since = int(0)
        if width > 1:
            triangle = left[2 * task + 1]
            since = left[2 * task + 2]
        rest = _test_triangle(search, findings, triangle, since, (first + wp.tid()) % lanes, lanes, most)
        if rest >= 0:
            place = add_int32(left, 0, 1)
            left[2 * place + 1] = triangle
            left[2 * place + 2] = rest
        task += _SUBGROUPS


@wp.func
def _faces_of(pair: wp.int64) -> wp.vec2i:
    return wp.vec2i(int(pair >> wp.int64(32)), int(pair & wp.int64(0x7FFFFFFF)))


@wp.kernel
def _mark_pairs(first: int, pairs: wp.array[wp.int64], marks: wp.array[int]) -> None:
    """A thread marks the two faces of one pair."""
    faces = _faces_of(pairs[first + wp.tid()])
    marks[faces[0]] = 1
    marks[faces[1]] = 1


@wp.kernel
def _unpack_pairs(first: int, pairs: wp.array[wp.int64], rows: wp.array2d[int]) -> None:
    """A thread writes one pair as a row."""
    row = first + wp.tid()
    for k in range(2):
        rows[row, k] = _faces_of(pairs[row])[k]


def _boxes_of(mesh: TriangleMesh) -> FaceBoxes:
    center, size = center_and_size(mesh.bounds)
    return box_faces(mesh, None, upload(np.array([[*center, 2 / size]]), wp.vec4d, mesh.device))


def _prepare(joined: TriangleMesh, boxes: FaceBoxes, suspects: wp.array | None, gaps: np.ndarray) -> _Search:
    return make(
        _Search,
        vertices=reals(joined.vertices),
        faces=joined.faces,
        boxes=boxes,
        suspects=suspects,
        hubs=find_hubs(joined, boxes),
        gaps=upload(gaps.astype(np.float64), wp.float64, joined.device),
    )


def _run(search: _Search, findings: _Findings) -> None:
    device = search.faces.device
    count = search.faces.shape[0]
    lanes = subgroup_threads(device, _WIDTH)
    if lanes == 1:
        launch(_search_pairs, count, device, search, findings, -1, 1, None, grain=128)
        return
    left = zeros(2 * count + 1, wp.int32, device)
    launch(_search_pairs, count, device, search, findings, _FEW_OVERLAPS, 1, left)
    launch(_search_pairs, lanes * _SUBGROUPS, device, search, findings, -1, _WIDTH, left)


def _list_pairs(search: _Search, pairs: wp.array, most: np.ndarray) -> tuple[int, np.ndarray]:
    """How many there are, and which meshes have over their `most`."""
    room = upload_int32(np.append(most, 0), pairs.device)
    _run(search, make(_Findings, pairs=pairs, room=room))
    left = read_array(room)
    return int(left[-1]), left[:-1] < 0


def crossing_faces(mesh: TriangleMesh, *, suspects: wp.array | None = None, gap: float = 0.0) -> wp.array | None:
    """(F,) int32: 1 for each face that crosses another. None if no face does.

    Args:
        suspects: (F,) int32. Only pairs with a face that is not 0 here are tested, such as those that have moved.
        gap: in world units. Faces that come this near may count as crossing.
    """
    if mesh.num_faces < 2:
        return None
    search = _prepare(mesh, _boxes_of(mesh), suspects, np.array([gap]))
    pairs = empty(mesh.num_faces, wp.int64, mesh.device)
    count, too_many = _list_pairs(search, pairs, np.array([pairs.size]))
    if not count:
        return None
    marks = zeros(mesh.num_faces, wp.int32, mesh.device)
    if too_many[0]:
        _run(search, make(_Findings, marks=marks))
    else:
        launch(_mark_pairs, count, mesh.device, pairs, marks)
    return marks


def suspect_pairs(
    joined: TriangleMesh, boxes: FaceBoxes, suspects: wp.array | None, most: np.ndarray, gaps: np.ndarray
) -> Pairs:
    """The faces that cross within each mesh of a batch. `most` and `gaps` have an entry for each mesh.

    `suspects` and a gap are those of `crossing_faces`.
    """
    device = joined.device
    search = _prepare(joined, boxes, suspects, gaps)
    room = min(4 * joined.num_faces + 4096, _ROOM_AT_FIRST)
    keys, values = sort_buffers(room, device)
    count, too_many = _list_pairs(search, keys, most)
    if not count or too_many.any():
        return Pairs(empty((0, 2), wp.int32, device), too_many)
    if count > room:
        keys, values = sort_buffers(count, device)
        _list_pairs(search, keys, most)
    rows = empty((count, 2), wp.int32, device)
    sort_pairs(keys, values, count, 32 + joined.num_faces.bit_length())
    launch(_unpack_pairs, count, device, keys, rows)
    return Pairs(rows, too_many)


def crossing_pairs(mesh: TriangleMesh) -> wp.array:
    """The same for all the faces of one mesh, or a `LimitError`."""
    if mesh.num_faces < 2:
        return empty((0, 2), wp.int32, mesh.device)
    rows, too_many = suspect_pairs(mesh, _boxes_of(mesh), None, np.array([MAX_CROSSING_PAIRS]), np.zeros(1))
    if too_many[0]:
        raise LimitError(
            f"over {MAX_CROSSING_PAIRS:,} pairs of faces cross, which is the limit; `repair` gives a mesh with none"
        )
    return rows
