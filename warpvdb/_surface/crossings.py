"""The faults that moving some vertices of a sound surface may have made: faces that cross, or have lost their area."""

import warp as wp

from warpvdb._bvh.joining import Joined, JoinedView, as_stored, mesh_of_face, origin_of, point_at, triple_at, unit_of
from warpvdb._bvh.wide_tree import WideTree, fit_levels, new_search, next_for_lane, set_box
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import WITH_LANES, high_corner, low_corner, quick_dot
from warpvdb._runtime.launch import launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.records import record
from warpvdb._runtime.sharing import lanes_for, threads_for
from warpvdb._runtime.structs import make
from warpvdb._surface.fans import is_sliver

wp.set_module_options(WITH_LANES)

_FLOAT32_STEP = wp.constant(2.0**-23)
_FLOAT64_STEP = wp.constant(2.0**-52)
_DOUBT = wp.constant(2.0e-6)  # more than float32 gets wrong in a height, as a share of the lengths
_LEAST_SLOPE = wp.constant(0.003)  # of a face against its neighbour; `triangles_cross` takes a lower one for a fold

# The planes that bound a face, as bits: one through each side, and its own plane, seen from above and from below.
_AB = wp.constant(1)
_BC = wp.constant(2)
_CA = wp.constant(4)
_ABOVE = wp.constant(8)
_BELOW = wp.constant(16)


@wp.struct
class Check:
    """Lengths are in the meshes' own units."""

    tree: WideTree
    moved: wp.array[int]  # for each vertex, the turn before which it last moved
    blamed: wp.array[int]
    suspects: wp.array[int]  # this turn's faces, in no fixed order
    counts: wp.array[int]  # of those, in even and in odd turns
    gap: float  # faces that come this near may count as crossing
    least_height: float


@record
class _Prism:
    """A face, as the planes that bound it. Their normals are for offsets from its first corner."""

    names: wp.vec3i
    corner: wp.vec3d
    normals: wp.mat44  # rows: AB, BC, CA and above. The last column is each plane's distance, margin included
    margin: float


@wp.func
def _side_row(along: wp.vec3, up: wp.vec3, through: wp.vec3, stretch: wp.vec3, margin: float) -> wp.vec4:
    normal = wp.normalize(wp.cross(along, up))
    scaled = wp.cw_mul(normal, stretch)
    return wp.vec4(scaled[0], scaled[1], scaled[2], wp.dot(normal, through) + margin)


@wp.func
def _prism_of(joined: JoinedView, names: wp.vec3i, stretch: wp.vec3, margin: float) -> _Prism:
    """`stretch` makes the units of all axes alike. A sliver's normal needs float64."""
    corner = point_at(joined.points, names[0])
    wide_b = wp.cw_mul(point_at(joined.points, names[1]) - corner, wp.vec3d(stretch))
    wide_c = wp.cw_mul(point_at(joined.points, names[2]) - corner, wp.vec3d(stretch))
    up = wp.vec3(wp.normalize(wp.cross(wide_b, wide_c)))
    b = wp.vec3(wide_b)
    c = wp.vec3(wide_c)
    room = margin + _DOUBT * (wp.length(b) + wp.length(c))
    above = wp.cw_mul(up, stretch)
    normals = wp.matrix_from_rows(
        _side_row(b, up, wp.vec3(), stretch, room),
        _side_row(c - b, up, b, stretch, room),
        _side_row(-c, up, wp.vec3(), stretch, room),
        wp.vec4(above[0], above[1], above[2], room + _LEAST_SLOPE * wp.max(wp.length(b), wp.length(c))),
    )
    return _Prism(names, corner, normals, _DOUBT * wp.max(stretch))


@wp.func
def _along(row: wp.vec4, offset: wp.vec3) -> float:
    return quick_dot(wp.vec3(row[0], row[1], row[2]), offset)


@wp.func
def _planes_passed(prism: _Prism, points: wp.array[wp.vec3d], vertex: int) -> int:
    """A bit for each plane that a vertex is clearly beyond, or on because it is one of the face's own."""
    offset = wp.vec3(point_at(points, vertex) - prism.corner)
    doubt = prism.margin * (wp.abs(offset[0]) + wp.abs(offset[1]) + wp.abs(offset[2]))
    passed = wp.where(vertex == prism.names[0], _AB | _CA | _ABOVE | _BELOW, 0)
    passed |= wp.where(vertex == prism.names[1], _AB | _BC | _ABOVE | _BELOW, 0)
    passed |= wp.where(vertex == prism.names[2], _BC | _CA | _ABOVE | _BELOW, 0)
    for side in range(3):
        passed |= wp.where(_along(prism.normals[side], offset) > prism.normals[side, 3] + doubt, 1 << side, 0)
    height = _along(prism.normals[3], offset)
    least = prism.normals[3, 3] + doubt * (_LEAST_SLOPE / _DOUBT)
    return passed | wp.where(height > least, _ABOVE, 0) | wp.where(height < -least, _BELOW, 0)


@wp.func
def _is_apart(prism: _Prism, points: wp.array[wp.vec3d], other: wp.vec3i) -> bool:
    """Settles most pairs, at a tenth of the full test's cost. A face with the same three corners passes both ways."""
    passed = _planes_passed(prism, points, other[0])
    passed &= _planes_passed(prism, points, other[1])
    passed &= _planes_passed(prism, points, other[2])
    return passed != 0 and passed != (_ABOVE | _BELOW)


@wp.func
def _cross(joined: JoinedView, mesh: int, one: wp.vec3i, other: wp.vec3i, gap: wp.float64) -> bool:
    """As they will be stored. Two vertices in one place count too."""
    own = wp.mat33d()
    far = wp.mat33d()
    for k in range(3):
        own[k] = as_stored(joined, mesh, one[k])
        far[k] = as_stored(joined, mesh, other[k])
    for i in range(3):
        for k in range(3):
            if own[i] == far[k] and one[i] != other[k]:
                return True
    return triangles_cross(own[0], own[1], own[2], far[0], far[1], far[2], gap)


@wp.func
def _has_moved(moved: wp.array[int], face: wp.vec3i, turn: int) -> bool:
    return wp.max(at(moved, face[0]), wp.max(at(moved, face[1]), at(moved, face[2]))) == turn


@wp.func
def _blame_face(blamed: wp.array[int], face: wp.vec3i) -> None:
    for k in range(3):
        blamed[face[k]] = 1


@wp.func
def _box_of(points: wp.array[wp.vec3d], face: wp.vec3i) -> tuple[wp.vec3, wp.vec3]:
    a = wp.vec3(point_at(points, face[0]))
    b = wp.vec3(point_at(points, face[1]))
    c = wp.vec3(point_at(points, face[2]))
    return low_corner(a, b, c), high_corner(a, b, c)


@wp.kernel
def _list_suspects(first: int, faces: wp.array[wp.vec3i], check: Check, turn: int) -> None:
    """A thread lists one face if it has moved."""
    face = first + wp.tid()
    if face == 0:
        check.counts[(turn + 1) & 1] = 0
    if _has_moved(check.moved, triple_at(faces, face), turn):
        check.suspects[add_int32(check.counts, turn & 1, 1)] = face


@wp.func
def _test_face(joined: JoinedView, check: Check, turn: int, face: int, lane: int, lanes: int) -> None:
    """Against one lane's share of the others. A pair that have both moved is left to the lower of the two."""
    own = triple_at(joined.faces, face)
    mesh = mesh_of_face(joined, face)
    unit = unit_of(joined, mesh)
    stretch = wp.vec3(unit / wp.min(unit))
    low, high = _box_of(joined.points, own)
    zero = wp.vec3(wp.cw_div(origin_of(joined, mesh), unit))
    farthest = wp.max(wp.max(wp.abs(zero + low), wp.abs(zero + high)))
    rounding = farthest * wp.where(joined.narrow, _FLOAT32_STEP, _FLOAT64_STEP)
    prism = _prism_of(joined, own, stretch, check.gap + 2.0 * rounding * wp.max(stretch))
    if check.least_height > 0.0:
        b = wp.vec3(point_at(joined.points, own[1]) - prism.corner)
        c = wp.vec3(point_at(joined.points, own[2]) - prism.corner)
        if is_sliver(b, c, check.least_height + rounding):
            _blame_face(check.blamed, own)

    reach = wp.vec3(check.gap + 2.0 * rounding + 2.0 * _FLOAT32_STEP * wp.max(wp.max(-low, high)))
    search = new_search(joined.face_starts[mesh], joined.face_starts[mesh + 1])
    while search.item >= 0:
        search, item = next_for_lane(check.tree, search, low - reach, high + reach, lane, lanes)
        if item < 0:
            continue
        other = triple_at(joined.faces, item)
        if item <= face:
            if _has_moved(check.moved, other, turn):
                continue
        if not _is_apart(prism, joined.points, other):
            if _cross(joined, mesh, own, other, wp.float64(check.gap) * wp.min(unit)):
                _blame_face(check.blamed, own)
                _blame_face(check.blamed, other)


@wp.kernel(launch_bounds=(BLOCK, 2))
def _blame(first: int, joined: JoinedView, check: Check, turn: int, threads: int) -> None:
    """The threads share out the suspects."""
    count = check.counts[turn & 1]
    lanes = lanes_for(count)
    part = first + wp.tid()
    while part < count * lanes:
        _test_face(joined, check, turn, check.suspects[part // lanes], part % lanes, lanes)
        part += threads


def new_check(joined: Joined, tree: WideTree, moved: wp.array, gap: float, least_height: float = 0.0) -> Check:
    return make(
        Check,
        tree=tree,
        moved=moved,
        blamed=zeros(joined.points.size, wp.int32, joined.device),
        suspects=empty(joined.faces.size, wp.int32, joined.device),
        counts=zeros(2, wp.int32, joined.device),
        gap=gap,
        least_height=least_height,
    )


def blame(joined: Joined, check: Check, turn: int) -> None:
    """Sets `blamed` at the corners of faulty faces. Turns count from 1."""
    launch(_list_suspects, joined.faces.size, joined.device, joined.faces, check, turn, grain=1 << 15)
    threads = threads_for(check.counts, turn & 1, joined.faces.size)
    launch(_blame, threads, joined.device, joined.view, check, turn, threads, grain=256)


@wp.kernel
def _box_faces(
    first: int, faces: wp.array[wp.vec3i], points: wp.array[wp.vec3d], others: wp.array[wp.vec3d], tree: WideTree
) -> None:
    """A thread sets one face's box."""
    face = first + wp.tid()
    low, high = _box_of(points, triple_at(faces, face))
    other_low, other_high = _box_of(others, triple_at(faces, face))
    set_box(tree, face, low_corner(low, low, other_low), high_corner(high, high, other_high))


def fit_tree(tree: WideTree, joined: Joined, others: wp.array) -> None:
    """The boxes hold the faces wherever each vertex is between its point and the other one."""
    launch(_box_faces, joined.faces.size, joined.device, joined.faces, joined.points, others, tree)
    fit_levels(tree)
