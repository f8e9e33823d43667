"""The convex hull of some points, in one thread's hands. It grows by the farthest corner, and may stop at so many.

Which faces a new corner sees is decided exactly, so the hull is convex however the points lie. A point within
`ROUNDING` of it adds no corner.
"""

import warp as wp

from warpvdb._mesh.closest_point import closest_weights, mix
from warpvdb._repair.cutting.predicates import LIMIT, side

ROUNDING = wp.constant(wp.float64(1e-6))  # float32 leaves cut points that far off their edges
_ZERO = wp.constant(wp.float64(0.0))
_HUGE = wp.constant(wp.float64(1e30))
_STEPS = wp.constant(wp.float64(LIMIT))
_ON_PLANE = wp.constant(wp.float64(1e-10))
_SURELY_BEHIND = wp.constant(wp.float64(-1e-4))  # more than a sliver's plane is wrong by
_TIE_BREAK = wp.constant(wp.float64(0.25))
_DOUBTFUL = wp.constant(-1)  # in place of a face, for a point that is barely over any


@wp.struct
class Face:
    corners: wp.vec3i  # negative for a free slot
    killed: int  # the number of the corner that last freed this slot
    normal: wp.vec3d
    offset: wp.float64


@wp.struct
class Candidate:
    """A point that may lie outside the hull."""

    point: wp.vec3d
    height: wp.float64
    face: int  # one that it is over


@wp.struct
class Room:
    """A thread's arrays. For V corners, `faces` and `horizon` need 2V entries."""

    candidates: wp.array[Candidate]
    corners: wp.array[wp.vec3d]
    faces: wp.array[Face]
    horizon: wp.array[wp.vec4i]  # a new face's two old corners and its slot; and a slot that the new corner sees
    scale: wp.float64  # takes points to whole numbers within the predicates' limit
    center: wp.vec3d
    spread: wp.float64  # the largest squared distance from that


@wp.func
def height_over(face: Face, point: wp.vec3d) -> wp.float64:
    return wp.dot(face.normal, point) - face.offset


@wp.func
def side_of(room: Room, corners: wp.vec3i, point: wp.vec3d) -> int:
    """Exactly: 1 in front of a face, -1 behind it and 0 in its plane."""
    a = room.corners[corners[0]] * room.scale
    b = room.corners[corners[1]] * room.scale
    c = room.corners[corners[2]] * room.scale
    return side(a, b, c, point * room.scale)


@wp.func
def add_candidate(room: Room, place: int, point: wp.vec3d) -> None:
    scaled = point * room.scale
    candidate = Candidate()
    candidate.point = wp.vec3d(wp.rint(scaled[0]), wp.rint(scaled[1]), wp.rint(scaled[2])) / room.scale
    room.candidates[place] = candidate


@wp.func
def scale_for(farthest: wp.float64) -> wp.float64:
    """For points with no larger coordinate. It leaves room for a polytope around them."""
    reach = wp.float64(16.0)
    while reach < wp.float64(16.0) * farthest:
        reach += reach
    return _STEPS / reach


@wp.func
def _set_face(room: Room, slot: int, corners: wp.vec3i, killed: int) -> None:
    face = Face()
    face.corners = corners
    face.killed = killed
    face.offset = _HUGE
    if corners[0] >= 0:
        a = room.corners[corners[0]]
        normal = wp.cross(room.corners[corners[1]] - a, room.corners[corners[2]] - a)
        face.normal = normal / wp.max(wp.length(normal), wp.float64(1e-300))
        face.offset = wp.dot(face.normal, a)
    room.faces[slot] = face


@wp.func
def _start(room: Room, count: int) -> bool:
    """A wide tetrahedron: each corner is the farthest from the point, line or plane of those before. False if flat."""
    origin = wp.vec3d(room.center)
    flatten = wp.identity(3, wp.float64)
    for number in range(4):
        largest = wp.float64(-1.0)
        for row in range(count):
            largest = wp.max(largest, wp.length_sq(flatten * (room.candidates[row].point - origin)))
        room.corners[number] = _outermost(room, count, flatten, origin, largest)
        if number == 0:
            origin = room.corners[0]
        else:
            step = wp.normalize(flatten * (room.corners[number] - origin))
            flatten -= wp.outer(step, step)
    way = side_of(room, wp.vec3i(0, 1, 2), room.corners[3])
    b = wp.where(way < 0, 1, 2)
    c = 3 - b
    _set_face(room, 0, wp.vec3i(0, b, c), 3)
    _set_face(room, 1, wp.vec3i(b, 0, 3), 3)
    _set_face(room, 2, wp.vec3i(c, b, 3), 3)
    _set_face(room, 3, wp.vec3i(0, c, 3), 3)
    for slot in range(4):
        room.horizon[slot] = wp.vec4i(0, 0, slot, 0)
    return way != 0


@wp.func
def _outermost(room: Room, count: int, flatten: wp.mat33d, origin: wp.vec3d, largest: wp.float64) -> wp.vec3d:
    """Of the points that are about as far as any from a point, line or plane, one that is a corner of them all."""
    best = int(0)
    highest = -_HUGE
    for row in range(count):
        point = room.candidates[row].point
        score = wp.length_sq(flatten * (point - origin)) + largest * _tie_break(room, point)
        if score > highest:
            highest = score
            best = row
    return room.candidates[best].point


@wp.func
def _tie_break(room: Room, point: wp.vec3d) -> wp.float64:
    """It is strictly convex, so a score with some of it is never highest amid an edge or a flat side."""
    return _TIE_BREAK * wp.length_sq(point - room.center) / room.spread


@wp.func
def _corner_over(room: Room, count: int, face: Face, height: wp.float64) -> int:
    """A candidate that is about as high over a face as any."""
    best = int(0)
    highest = -_HUGE
    for row in range(count):
        point = room.candidates[row].point
        score = height_over(face, point) + height * _tie_break(room, point)
        if score > highest:
            highest = score
            best = row
    return best


@wp.func
def _runs_edge(corners: wp.vec3i, tail: int, head: int) -> bool:
    found = bool(False)
    for k in range(3):
        found = found or (corners[k] == tail and corners[(k + 1) % 3] == head)
    return found


@wp.func
def _add_corner(room: Room, slots: int, corner: int) -> tuple[int, int]:
    """Replaces the faces that it sees. Gives the number of slots in use, and of the new faces in `horizon`."""
    point = room.corners[corner]
    seen = int(0)
    for slot in range(slots):
        if height_over(room.faces[slot], point) > _SURELY_BEHIND:
            if side_of(room, room.faces[slot].corners, point) > 0:
                room.horizon[seen] = wp.vec4i(0, 0, 0, slot)
                seen += 1
    edges = int(0)
    for one in range(seen):
        corners = room.faces[room.horizon[one][3]].corners
        for k in range(3):
            other = int(0)
            while other < seen:
                if _runs_edge(room.faces[room.horizon[other][3]].corners, corners[(k + 1) % 3], corners[k]):
                    break
                other += 1
            if other == seen:
                room.horizon[edges] = wp.vec4i(corners[k], corners[(k + 1) % 3], 0, room.horizon[edges][3])
                edges += 1
    for one in range(seen):
        _set_face(room, room.horizon[one][3], wp.vec3i(-1), corner)
    free = int(0)
    for edge in range(edges):
        while free < slots and room.faces[free].corners[0] >= 0:
            free += 1
        ends = wp.vec4i(room.horizon[edge])
        _set_face(room, free, wp.vec3i(ends[0], ends[1], corner), corner)
        room.horizon[edge] = wp.vec4i(ends[0], ends[1], free, 0)
        free += 1
    return wp.max(slots, free), edges


@wp.func
def _hand_over(room: Room, count: int, corner: int, new_faces: int) -> tuple[int, int]:
    """Candidates whose face has gone take a new one, or are dropped. Gives their number, and the highest."""
    left = int(0)
    top = int(0)
    highest = -_HUGE
    for row in range(count):
        candidate = room.candidates[row]
        if candidate.face != _DOUBTFUL:
            if room.faces[candidate.face].killed == corner:
                candidate.height = -_HUGE
                for edge in range(new_faces):
                    height = height_over(room.faces[room.horizon[edge][2]], candidate.point)
                    if height > candidate.height:
                        candidate.height = height
                        candidate.face = room.horizon[edge][2]
                if candidate.height <= ROUNDING:
                    candidate.face = _DOUBTFUL
        if candidate.height > _ON_PLANE:
            if candidate.height > highest:
                highest = candidate.height
                top = left
            room.candidates[left] = candidate
            left += 1
    return left, top


@wp.func
def _settle(room: Room, count: int, slots: int) -> int:
    """Keeps the doubtful points that are not near the hull. Beside a sharp edge, one may still be near every plane."""
    left = int(0)
    for row in range(count):
        candidate = room.candidates[row]
        point = candidate.point
        candidate.height = _ZERO
        for slot in range(slots):
            height = height_over(room.faces[slot], point)
            if height > _ON_PLANE:
                corners = room.faces[slot].corners
                a = room.corners[corners[0]]
                b = room.corners[corners[1]]
                c = room.corners[corners[2]]
                if wp.length(mix(a, b, c, closest_weights(a, b, c, point)) - point) <= ROUNDING:
                    candidate.height = _ZERO
                    break
                if height > candidate.height:
                    candidate.height = height
                    candidate.face = slot
        if candidate.height > _ZERO:
            room.candidates[left] = candidate
            left += 1
    return left


@wp.func
def _pack(room: Room, corners: int, slots: int) -> int:
    """Leaves out free slots, and corners that later ones have covered. Gives the number of corners."""
    for corner in range(corners):
        room.horizon[corner] = wp.vec4i(-1)
    for slot in range(slots):
        if room.faces[slot].corners[0] >= 0:
            for k in range(3):
                room.horizon[room.faces[slot].corners[k]] = wp.vec4i(0)
    used = int(0)
    for corner in range(corners):
        if room.horizon[corner][0] >= 0:
            room.horizon[corner] = wp.vec4i(used)
            room.corners[used] = room.corners[corner]
            used += 1
    faces = int(0)
    for slot in range(slots):
        face = room.faces[slot]
        if face.corners[0] >= 0:
            old = wp.vec3i(face.corners)
            face.corners = wp.vec3i(room.horizon[old[0]][0], room.horizon[old[1]][0], room.horizon[old[2]][0])
            room.faces[faces] = face
            faces += 1
    return used


@wp.func
def grow_hull(room: Room, given: int, most: int) -> tuple[int, int]:
    """For so many candidates. Gives the number of corners, or 0 if all lie in a plane; and of the candidates left over.

    A hull of V corners has the first 2V - 4 faces.
    """
    if not _start(room, given):
        return 0, 0
    corners = int(4)
    slots = int(4)
    count, top = _hand_over(room, given, 3, 4)
    while count > 0:
        if room.candidates[top].face == _DOUBTFUL:
            count = _settle(room, count, slots)
            top = 0
        if count == 0 or corners == most:
            break
        chosen = _corner_over(room, count, room.faces[room.candidates[top].face], room.candidates[top].height)
        room.corners[corners] = room.candidates[chosen].point
        last = room.candidates[count - 1]
        room.candidates[chosen] = last
        slots, new_faces = _add_corner(room, slots, corners)
        count, top = _hand_over(room, count - 1, corners, new_faces)
        corners += 1
    return _pack(room, corners, slots), count
