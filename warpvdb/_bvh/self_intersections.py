"""The faces of a mesh that cross each other: the tree finds pairs whose boxes overlap, and `triangles_cross` decides.

A face that has one position twice is a line or a point, and crosses nothing.
"""

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.hubs import Hubs, find_hubs, in_one_fan
from warpvdb._bvh.layout import MOST_DEPTH, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._bvh.tree import BOX_MARGIN, Tree
from warpvdb._errors import LimitError
from warpvdb._limits import MAX_CROSSING_PAIRS
from warpvdb._mesh.reals import Reals, load_face, reals
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32, fresh_int32
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, zeros
from warpvdb._runtime.ordering import sort_buffers, sort_pairs
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_ROOM_AT_FIRST = 1 << 20  # pairs; if there are more, the search runs again
_Nodes = wp.types.vector(MOST_DEPTH + 1, wp.int32)


@wp.struct
class _Search:
    vertices: Reals
    faces: wp.array2d[int]
    order: wp.array[int]
    ranges: wp.array[wp.vec2i]
    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    suspects: wp.array[int]  # for each face, or empty if all are
    hubs: Hubs
    gap: wp.float64
    reach: float  # the gap and the rounding, in the tree's coordinates


@wp.func
def boxes_overlap(low: wp.vec3, high: wp.vec3, other_low: wp.vec3, other_high: wp.vec3) -> bool:
    """The comparisons are summed, because six branches that are hard to predict cost more than they save."""
    misses = int(low[0] > other_high[0]) + int(low[1] > other_high[1]) + int(low[2] > other_high[2])
    return misses + int(other_low[0] > high[0]) + int(other_low[1] > high[1]) + int(other_low[2] > high[2]) == 0


@wp.func
def _is_suspect(search: _Search, face: int) -> bool:
    if search.suspects.shape[0] == 0:
        return True
    return search.suspects[face] != 0


@wp.func
def _cross(search: _Search, face: int, other: int) -> bool:
    """The lower face goes first, so that a pair gets one answer whichever thread asks."""
    a, b, c = load_face(search.vertices, search.faces, wp.min(face, other))
    p, q, r = load_face(search.vertices, search.faces, wp.max(face, other))
    if a == b or b == c or c == a or p == q or q == r or r == p:
        return False
    return triangles_cross(a, b, c, p, q, r, search.gap)


@wp.kernel
def _search_pairs(
    first: int, search: _Search, pairs: wp.array[wp.int64], count: wp.array[int], most: int, marks: wp.array[int]
) -> None:
    """Counts pairs until there are over `most`, and lists those that fit. Given `marks`, each face seeks only one."""
    triangle = first + wp.tid()
    face, marking = search.order[triangle], marks.shape[0] > 0
    suspect = _is_suspect(search, face)
    if not suspect and not marking:
        return
    # A pair of suspects is left to the earlier of the two.
    start = wp.where(marking or search.suspects.shape[0] > 0, 0, triangle + 1)
    a, b, c = corners_of(search.corners, triangle)
    low, high = low_corner(a, b, c) - wp.vec3(search.reach), high_corner(a, b, c) + wp.vec3(search.reach)
    waiting, depth = _Nodes(), int(1)
    while depth > 0:
        depth -= 1
        node = waiting[depth]
        node_low = fetch(search.boxes, 2 * node)
        if search.ranges[node][1] <= start or in_one_fan(search.hubs, triangle, search.ranges[node]):
            continue
        if not boxes_overlap(low, high, xyz(node_low), xyz(fetch(search.boxes, 2 * node + 1))):
            continue
        link = wp.cast(node_low[3], wp.int32)
        if link > 0:
            waiting[depth] = link
            waiting[depth + 1] = link + 1
            depth += 2
            continue
        for near in range(wp.max(leaf_begin(link), start), leaf_end(link)):
            p, q, r = corners_of(search.corners, near)
            if near != triangle and boxes_overlap(low, high, low_corner(p, q, r), high_corner(p, q, r)):
                other = search.order[near]
                both = suspect and _is_suspect(search, other)
                if wp.where(marking, suspect or _is_suspect(search, other), near > triangle or not both):
                    if _cross(search, face, other):
                        if marking:
                            marks[face] = 1
                            return
                        if fresh_int32(count, 0) > most:
                            return
                        place = add_int32(count, 0, 1)
                        if place < pairs.shape[0]:
                            pairs[place] = wp.int64(wp.min(face, other)) << wp.int64(32) | wp.int64(wp.max(face, other))


@wp.func
def _faces_of(pair: wp.int64) -> wp.vec2i:
    return wp.vec2i(int(pair >> wp.int64(32)), int(pair & wp.int64(0x7FFFFFFF)))


@wp.kernel
def _mark_pairs(first: int, pairs: wp.array[wp.int64], marks: wp.array[int]) -> None:
    faces = _faces_of(pairs[first + wp.tid()])
    marks[faces[0]] = 1
    marks[faces[1]] = 1


@wp.kernel
def _unpack_pairs(first: int, pairs: wp.array[wp.int64], rows: wp.array2d[int]) -> None:
    row = first + wp.tid()
    for k in range(2):
        rows[row, k] = _faces_of(pairs[row])[k]


def _prepare(fit: Fit, suspects: wp.array | None, gap: float) -> _Search:
    mesh = fit.mesh
    return make(
        _Search,
        vertices=reals(mesh.vertices),
        faces=mesh.faces,
        order=fit.tree.order,
        ranges=fit.tree.ranges,
        boxes=fit.boxes,
        corners=fit.corners,
        suspects=suspects,
        hubs=find_hubs(mesh, fit.tree.order),
        gap=gap,
        reach=BOX_MARGIN + gap * fit.space.scale,
    )


def _list_pairs(mesh: TriangleMesh, search: _Search, pairs: wp.array, most: int) -> int:
    count = zeros(1, wp.int32, mesh.device)
    launch(_search_pairs, mesh.num_faces, mesh.device, search, pairs, count, most, None, grain=128)
    return read(count)[0]


def crossing_faces(
    mesh: TriangleMesh, *, suspects: wp.array | None = None, gap: float = 0.0, tree: Tree | None = None
) -> wp.array | None:
    """(F,) int32: 1 for each face that crosses another. None if no face does.

    Args:
        suspects: (F,) int32. Only pairs with a face that is not 0 here are tested, such as those that have moved.
        gap: in world units. Faces that come this near may count as crossing.
        tree: one that was built for the same faces, with the vertices anywhere. It is fitted again.
    """
    if mesh.num_faces < 2:
        return None
    search, device, most = _prepare(Fit(mesh, tree), suspects, gap), mesh.device, mesh.num_faces
    pairs = empty(most, wp.int64, device)
    count = _list_pairs(mesh, search, pairs, most)
    if not count:
        return None
    marks = zeros(mesh.num_faces, wp.int32, device)
    if count <= most:
        launch(_mark_pairs, count, device, pairs, marks)
    else:
        launch(_search_pairs, mesh.num_faces, device, search, None, None, 0, marks, grain=128)
    return marks


def suspect_pairs(fit: Fit, suspects: wp.array | None, most: int, gap: float = 0.0) -> wp.array | None:
    """(K, 2) int32 faces that cross, each pair once with its lower face first, in ascending order.

    It is None if there are over `most`. `suspects` and `gap` are those of `crossing_faces`.
    """
    mesh = fit.mesh
    device = mesh.device
    search = _prepare(fit, suspects, gap)
    room = min(2 * mesh.num_faces + 4096, _ROOM_AT_FIRST)
    keys, values = sort_buffers(room, device)
    count = _list_pairs(mesh, search, keys, most)
    if count > most:
        return None
    if count > room:
        keys, values = sort_buffers(count, device)
        _list_pairs(mesh, search, keys, count)
    rows = empty((count, 2), wp.int32, device)
    if count:
        sort_pairs(keys, values, count, 32 + mesh.num_faces.bit_length())
        launch(_unpack_pairs, count, device, keys, rows)
    return rows


def crossing_pairs(mesh: TriangleMesh) -> wp.array:
    """The same for all the faces of a mesh, or a `LimitError`."""
    if mesh.num_faces < 2:
        return empty((0, 2), wp.int32, mesh.device)
    if (rows := suspect_pairs(Fit(mesh), None, MAX_CROSSING_PAIRS)) is None:
        raise LimitError(
            f"over {MAX_CROSSING_PAIRS:,} pairs of faces cross, which is the limit; `repair` gives a mesh with none"
        )
    return rows
