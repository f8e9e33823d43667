"""A polytope of few vertices around points whose hull has too many: the space behind some planes that touch them.

The planes are chosen where the hull is stretched to be about round, which keeps a flat one flat.
"""

import warp as wp

from warpvdb._collider.polytopes import ONE, UNKNOWN, ZERO, Vertex, clip, huge_cube
from warpvdb._collider.quickhull import Face

_EVENING_STEPS = wp.constant(4)
_GILBERT_STEPS = wp.constant(8)
_TRIMMING_SHARE = wp.constant(0.25)  # of the planes are kept for cutting off the farthest vertices
_ROUNDING = wp.constant(wp.float64(1e-6))
_TINY = wp.constant(wp.float64(1e-30))
_JACOBI_STEPS = wp.constant(18)
_LEAST_DEPTH = wp.constant(wp.float64(1e-12))
_BOX = wp.constant(6)  # planes


@wp.struct
class Side:
    """One of the chosen planes."""

    normal: wp.vec3d
    total: wp.vec3d  # of the faces that are nearest to it
    flatness: wp.float64


@wp.struct
class Capping:
    """A thread's arrays. Lengths are in the hull's round frame, unless they are called true."""

    points: wp.array[wp.vec3d]  # true
    corners: wp.array[wp.vec3d]  # true, of a hull of most of the points
    faces: wp.array[Face]  # of that hull. Each normal becomes a plane, and each offset the size of the cone to it
    vertices: wp.array[Vertex]
    sides: wp.array[Side]
    center: wp.vec3d  # true
    to_true: wp.mat33d
    to_round: wp.mat33d


@wp.func
def _principal_axes(spreads: wp.mat33d) -> tuple[wp.mat33d, wp.vec3d]:
    """A symmetric matrix's eigenvectors as columns, and its eigenvalues, by Jacobi's rotations."""
    axes = wp.identity(3, wp.float64)
    turned = wp.mat33d(spreads)
    for step in range(_JACOBI_STEPS):
        i = step % 3
        j = (step + 1) % 3
        angle = wp.float64(0.5) * wp.atan(wp.float64(2.0) * turned[i, j] / (turned[i, i] - turned[j, j] + _TINY))
        turn = wp.identity(3, wp.float64)
        turn[i, i] = wp.cos(angle)
        turn[j, j] = wp.cos(angle)
        turn[j, i] = wp.sin(angle)
        turn[i, j] = -wp.sin(angle)
        turned = wp.transpose(turn) * turned * turn
        axes = axes * turn
    return axes, wp.get_diag(turned)


@wp.func
def _arms_of(work: Capping, face: int, middle: wp.vec3d) -> wp.mat33d:
    """From the middle to a face's corners, as rows."""
    corners = work.faces[face].corners
    a = work.corners[corners[0]] - middle
    return wp.matrix_from_rows(a, work.corners[corners[1]] - middle, work.corners[corners[2]] - middle)


@wp.func
def _made_round(given: Capping) -> Capping:
    work = given
    middle = wp.vec3d()
    for row in range(work.corners.shape[0]):
        middle += work.corners[row] / wp.float64(work.corners.shape[0])
    total = wp.float64(_TINY)
    mean = wp.vec3d()
    moments = wp.mat33d()
    for row in range(work.faces.shape[0]):
        arms = _arms_of(work, row, middle)
        size = wp.abs(wp.determinant(arms))
        total += size
        mean += (arms[0] + arms[1] + arms[2]) * size
        moments += wp.transpose(arms) * arms * size
    mean /= wp.float64(3.0) * total
    shift = mean * wp.float64(0.75)  # a cone's centre is so far toward its base
    spreads = moments / (wp.float64(3.0) * total) - wp.outer(mean, mean) + wp.outer(mean - shift, mean - shift)
    axes, squares = _principal_axes(spreads)
    radii = wp.vec3d()
    for axis in range(3):
        radii[axis] = wp.sqrt(wp.max(squares[axis], wp.float64(1e-14)))
    work.center = middle + shift
    work.to_true = axes * wp.diag(radii)
    work.to_round = wp.diag(ONE / radii) * wp.transpose(axes)
    for row in range(work.faces.shape[0]):
        face = work.faces[row]
        face.normal = face.normal * work.to_true / wp.max(face.offset - wp.dot(face.normal, work.center), _LEAST_DEPTH)
        face.offset = wp.abs(wp.determinant(_arms_of(work, row, middle)))
        work.faces[row] = face
    return work


@wp.func
def _support(work: Capping, normal: wp.vec3d) -> wp.float64:
    direction = normal * work.to_round
    highest = wp.float64(UNKNOWN)
    for row in range(work.points.shape[0]):
        height = wp.dot(work.points[row], direction)
        if height > highest:
            highest = height
    return wp.max(highest - wp.dot(work.center, direction), _TINY)


@wp.func
def _aim_at_face(work: Capping, row: int) -> None:
    """Finds the face of the hull that cuts off the largest share of a vertex's distance."""
    vertex = work.vertices[row]
    highest = wp.float64(UNKNOWN)
    for face in range(work.faces.shape[0]):
        height = wp.dot(work.faces[face].normal, vertex.point)
        if height > highest:
            highest = height
            vertex.normal = work.faces[face].normal
    vertex.gap = (highest - ONE) / wp.length(vertex.point)
    work.vertices[row] = vertex


@wp.func
def _farthest_corner(work: Capping, direction: wp.vec3d, pull: wp.float64) -> wp.vec3d:
    """With a `pull` of a half, the corner that is nearest to `direction` as a point."""
    highest = wp.float64(UNKNOWN)
    best = int(0)
    for row in range(work.corners.shape[0]):
        height = wp.dot(work.corners[row], direction - pull * work.corners[row])
        if height > highest:
            highest = height
            best = row
    return work.corners[best]


@wp.func
def _aim_away(work: Capping, row: int) -> None:
    """Finds a vertex's true distance and direction from the corners' hull, by Gilbert's steps."""
    vertex = work.vertices[row]
    point = work.center + work.to_true * vertex.point
    nearest = _farthest_corner(work, point, wp.float64(0.5))
    for _step in range(_GILBERT_STEPS):
        step = _farthest_corner(work, point - nearest, ZERO) - nearest
        nearest += step * wp.clamp(wp.dot(point - nearest, step) / (wp.length_sq(step) + _TINY), ZERO, ONE)
    normal = wp.normalize(point - nearest)
    vertex.gap = wp.dot(normal, point - _farthest_corner(work, normal, ZERO))
    vertex.growth = vertex.gap
    vertex.normal = normal * work.to_true
    work.vertices[row] = vertex


@wp.func
def _widest_gap(work: Capping, count: int) -> int:
    widest = int(0)
    for row in range(count):
        if work.vertices[row].gap > work.vertices[widest].gap:
            widest = row
    return widest


@wp.func
def _choose_faces(work: Capping, most: int) -> int:
    """Fills `sides` with the faces that cut off most, one after another. Gives their number."""
    count = huge_cube(work.vertices)
    for number in range(most):
        for row in range(count):
            if work.vertices[row].gap == UNKNOWN:
                _aim_at_face(work, row)
        vertex = work.vertices[_widest_gap(work, count)]
        if count == 0 or vertex.gap < _ROUNDING:
            return number
        work.sides[number].normal = wp.normalize(vertex.normal)
        count = clip(work.vertices, count, vertex.normal, number)
    return most


@wp.func
def _even_out(work: Capping, chosen: int) -> None:
    """Moves each normal to the mean of the faces that are nearest to it. A flat side keeps its own."""
    for step in range(_EVENING_STEPS):
        for number in range(chosen):
            work.sides[number].total = wp.float64(1e-12) * work.sides[number].normal
            if step == 0:
                work.sides[number].flatness = ZERO
        for face in range(work.faces.shape[0]):
            length = wp.length(work.faces[face].normal)
            nearest = int(0)
            highest = wp.float64(UNKNOWN)
            for number in range(chosen):
                alike = wp.dot(work.sides[number].normal, work.faces[face].normal)
                if alike > highest:
                    highest = alike
                    nearest = number
            work.sides[nearest].total = work.sides[nearest].total + work.faces[face].normal * work.faces[face].offset
            if step == 0:  # it stays over zero if three fifths of the area lie in the plane
                vote = wp.float64(wp.where(highest > wp.float64(0.99999) * length, 0.4, -0.6))
                work.sides[nearest].flatness = work.sides[nearest].flatness + vote * length * work.faces[face].offset
        for number in range(chosen):
            if work.sides[number].flatness < ZERO:
                work.sides[number].normal = wp.normalize(work.sides[number].total)


@wp.func
def _choose_plain(work: Capping, planes: int) -> int:
    """Fills `sides` with a box, or a tetrahedron if there are too few planes for that."""
    for number in range(wp.where(planes >= _BOX, _BOX, 4)):
        normal = wp.vec3d()
        if planes >= _BOX:
            normal[number >> 1] = wp.float64(2 * (number & 1) - 1)
        else:
            normal = wp.vec3d(-ONE)
            for axis in range(3):
                if number == 3 or number == axis:
                    normal[axis] = ONE
        work.sides[number].normal = normal
    return wp.where(planes >= _BOX, _BOX, 4)


@wp.func
def _enclose(work: Capping, chosen: int) -> int:
    """The polytope whose planes have the normals of `sides` and touch the points. Gives 0 if they leave a side open."""
    count = huge_cube(work.vertices)
    for number in range(chosen):
        normal = work.sides[number].normal
        count = clip(work.vertices, count, normal / _support(work, normal), number)
    for row in range(count):
        if wp.min(work.vertices[row].planes) < 0:
            return 0
    return count


@wp.func
def _trim(work: Capping, first_count: int, most: int) -> int:
    """Cuts off the farthest vertices. A sharp rim, stretched, looks no worse than any edge, so true lengths count."""
    count = int(first_count)
    for number in range(most, 3 * most + 16):
        for row in range(count):
            if work.vertices[row].gap == UNKNOWN:
                _aim_away(work, row)
        widest = _widest_gap(work, count)
        vertex = work.vertices[widest]
        if count == 0 or vertex.gap < _ROUNDING:
            break
        offset = _support(work, vertex.normal)
        gap = wp.dot(vertex.normal, vertex.point) - offset
        if gap < vertex.gap - _ROUNDING:  # points that are no corners stand out there
            vertex.gap = gap
            work.vertices[widest] = vertex
        elif count + 2 > most or number == 3 * most + 15:
            break
        else:
            count = clip(work.vertices, count, vertex.normal / offset, number)
    return count


@wp.func
def cap(given: Capping, most: int) -> tuple[int, wp.float64]:
    """Fills `vertices` with true points. Gives their number, and about how far they stand from the points' hull."""
    work = _made_round(given)
    planes = most // 2 + 2  # F planes meet in 2F - 4 vertices
    faces = planes - int(_TRIMMING_SHARE * float(planes))
    count = int(0)
    if faces > _BOX:
        chosen = _choose_faces(work, faces)
        _even_out(work, chosen)
        count = _trim(work, _enclose(work, chosen), most)
    if count == 0 or count > most:
        count = _trim(work, _enclose(work, _choose_plain(work, planes)), most)
    if count == 0 or count > most:  # rounding has split vertices where many planes meet
        count = _enclose(work, _choose_plain(work, planes))
    growth = wp.float64(0.0)
    for row in range(count):
        vertex = work.vertices[row]
        growth = wp.max(growth, vertex.growth)
        vertex.point = work.center + work.to_true * vertex.point
        work.vertices[row] = vertex
    return count, growth
