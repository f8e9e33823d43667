"""Refuses the collapses that would take the surface too far from a reference, either way (the Hausdorff distance).

The distance to a triangle is convex, so a polygon is within reach of one if its corners are. A face is cut into such
polygons: the triangle nearest to its middle takes what it can, and the pieces that are cut off go the same way.
"""

import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._bvh.wide_tree import WideTree, new_search, next_item
from warpvdb._runtime.lanes import WITH_LANES, high_corner, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import zeros
from warpvdb._surface.simplify.face_tree import MARGIN, local
from warpvdb._surface.simplify.surface import (
    TOO_FAR,
    Collapses,
    Surface,
    corners,
    fan_entry,
    mover_of,
    on_edge,
    winning_fan,
)

wp.set_module_options(WITH_LANES)

# A face that needs more than these counts as too far.
_MOST_CORNERS = wp.constant(12)
_MOST_WAITING = wp.constant(256)
_MOST_CUTS = wp.constant(20_000)
_SPARE = wp.constant(wp.float64(0.97))  # of the reach, for a piece's middle: nearer the limit, pieces get tiny

_Polygon = wp.types.matrix((_MOST_CORNERS, 2), wp.float32)  # corners in the face's barycentric coordinates
_Waiting = wp.types.matrix((_MOST_WAITING, 2), wp.float32)  # each piece's corners, then a row with their number
_ZERO = wp.constant(wp.float64(0.0))
_ONE = wp.constant(wp.float64(1.0))


@wp.func
def _from_segment(side: wp.vec3d, point: wp.vec3d) -> wp.vec3d:
    return point - side * wp.clamp(wp.dot(point, side) / wp.length_sq(side), _ZERO, _ONE)


@wp.func
def _from_triangle(triangle: wp.mat33d, point: wp.vec3d) -> wp.vec3d:
    """The way to a point from the nearest point of a triangle. Rounding can only make it longer."""
    b = triangle[1] - triangle[0]
    c = triangle[2] - triangle[0]
    at = point - triangle[0]
    bb = wp.dot(b, b)
    bc = wp.dot(b, c)
    cc = wp.dot(c, c)
    along_b = wp.dot(at, b)
    along_c = wp.dot(at, c)
    u = cc * along_b - bc * along_c
    v = bb * along_c - bc * along_b
    whole = bb * cc - bc * bc
    if u >= _ZERO and v >= _ZERO and u + v < whole:
        return at - (b * u + c * v) * (_ONE / whole)
    one = _from_segment(b, at)
    other = _from_segment(c, at)
    third = _from_segment(c - b, at - b)
    one = wp.where(wp.length_sq(other) < wp.length_sq(one), other, one)
    return wp.where(wp.length_sq(third) < wp.length_sq(one), third, one)


@wp.func
def _triangle(surface: Surface, face: int) -> wp.mat33d:
    a, b, c = corners(surface, triple_at(surface.faces, face))
    return wp.matrix_from_rows(a, b, c)


@wp.func
def _nearest_face(surface: Surface, tree: WideTree, point: wp.vec3d, reach: wp.float64) -> int:
    """-1 if none is within reach."""
    search = new_search(0, tree.count)
    nearest = int(-1)
    least = wp.float64(reach)
    while True:
        around = wp.vec3(float(least) + MARGIN)
        search = next_item(tree, search, local(surface, 0, point) - around, local(surface, 0, point) + around)
        if search.item < 0:
            break
        distance = wp.length(_from_triangle(_triangle(surface, search.item), point))
        if distance < least:
            nearest = search.item
            least = distance
    return nearest


@wp.func
def _nearest_new_face(surface: Surface, collapses: Collapses, owner: int, point: wp.vec3d) -> wp.mat33d:
    fan = winning_fan(surface, collapses, owner)
    target = point_at(collapses.targets, owner)
    nearest = wp.mat33d()
    least = wp.float64(wp.inf)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            triangle = wp.matrix_from_rows(
                target, point_at(surface.points, entry[0]), point_at(surface.points, entry[1])
            )
            distance = wp.length_sq(_from_triangle(triangle, point))
            if distance < least:
                nearest = triangle
                least = distance
    return nearest


@wp.func
def _point_of(face: wp.mat33d, at: wp.vec2) -> wp.vec3d:
    return face[0] + (face[1] - face[0]) * wp.float64(at[0]) + (face[2] - face[0]) * wp.float64(at[1])


@wp.func
def _stays_near(
    face: wp.mat33d, surface: Surface, tree: WideTree, reach: wp.float64, collapses: Collapses, vetoes: wp.array[int]
) -> bool:
    """Whether all of a face is shown to be within reach of a surface.

    Given `vetoes`, a piece that rests on a winner's fan must be within reach of its new faces too, or the winner gets
    a veto. The piece is then safe whichever of the other winners go ahead.
    """
    waiting = _Waiting()
    top = int(4)
    cuts = int(0)
    polygon = _Polygon()
    kept = _Polygon()
    waiting[1] = wp.vec2(1.0, 0.0)
    waiting[2] = wp.vec2(0.0, 1.0)
    waiting[3] = wp.vec2(3.0, 0.0)
    while top > 0:
        size = int(waiting[top - 1, 0])
        total = wp.vec2()
        top -= size + 1
        for k in range(size):
            polygon[k] = waiting[top + k]
            total += polygon[k]
        middle = _point_of(face, total / float(size))
        nearest = _nearest_face(surface, tree, middle, wp.where(vetoes.shape[0] > 0, reach, reach * _SPARE))
        if nearest < 0:
            return False
        support = _triangle(surface, nearest)
        then = int(-1)
        if vetoes.shape[0] > 0:
            then = mover_of(collapses, triple_at(surface.faces, nearest))

        while size > 0:
            way = wp.vec3d()
            farthest = wp.vec3d()
            for k in range(size):
                offset = _from_triangle(support, _point_of(face, polygon[k]))
                if wp.length_sq(offset) > wp.length_sq(way):
                    way = offset
                    farthest = _point_of(face, polygon[k])
            if wp.length_sq(way) <= reach * reach:
                if then < 0:
                    break
                if collapses.refused[then] != 0:
                    break
                support = _nearest_new_face(surface, collapses, then, middle)
                if wp.length(_from_triangle(support, middle)) > reach * _SPARE:
                    vetoes[then] = 1
                    break
                then = -1
                continue

            # A plane at right angles to `way`, between the middle's distance and the reach, cuts that corner off.
            cuts += 1
            if cuts > _MOST_CUTS or size == _MOST_CORNERS or top + size + 3 > _MOST_WAITING:
                return False
            normal = wp.normalize(way)
            level = wp.length(way) - (wp.length(_from_triangle(support, middle)) + reach) * wp.float64(0.5)
            count = int(0)
            start = int(top)
            last = polygon[size - 1]
            before = wp.dot(normal, _point_of(face, last) - farthest) + level
            for k in range(size):
                corner = polygon[k]
                beyond = wp.dot(normal, _point_of(face, corner) - farthest) + level
                if count + 2 > _MOST_CORNERS or top - start + 2 > _MOST_CORNERS or top + 3 > _MOST_WAITING:
                    return False
                if (before > _ZERO) != (beyond > _ZERO):
                    crossing = wp.lerp(last, corner, float(before / (before - beyond)))
                    kept[count] = crossing
                    waiting[top] = crossing
                    count += 1
                    top += 1
                if beyond > _ZERO:
                    waiting[top] = corner
                    top += 1
                else:
                    kept[count] = corner
                    count += 1
                last = corner
                before = beyond
            waiting[top] = wp.vec2(float(top - start), 0.0)
            top += 1
            polygon = kept
            size = count
    return True


@wp.kernel
def _probe_new_faces(
    first: int, surface: Surface, collapses: Collapses, reference: Surface, tree: WideTree, reach: wp.float64
) -> None:
    """Most collapses that stray do so at the new vertex or half way along a new edge, which is quick to see."""
    if first + wp.tid() >= collapses.counts[0]:
        return
    owner = collapses.winners[first + wp.tid()]
    if collapses.refused[owner] != 0:
        return
    fan = winning_fan(surface, collapses, owner)
    target = point_at(collapses.targets, owner)
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        end = wp.where(on_edge(fan, i, entry), target, point_at(surface.points, entry[0]))
        if _nearest_face(reference, tree, (target + end) * wp.float64(0.5), reach * _SPARE) < 0:
            collapses.refused[owner] = TOO_FAR
            return


@wp.kernel
def _check_new_faces(
    first: int,
    surface: Surface,
    collapses: Collapses,
    reference: Surface,
    tree: WideTree,
    reach: wp.float64,
    none: wp.array[int],
    vetoes: wp.array[int],
) -> None:
    face = triple_at(surface.faces, first + wp.tid())
    owner = mover_of(collapses, face)
    if owner < 0:
        return
    if collapses.refused[owner] != 0 or vetoes[owner] != 0:  # a veto that is seen late only wastes time
        return
    new = _triangle(surface, first + wp.tid())
    for k in range(3):
        if collapses.movers[face[k]] >= 0:
            new[k] = point_at(collapses.targets, owner)
    if not (new[0] == new[1] or new[1] == new[2] or new[2] == new[0]):
        if not _stays_near(new, reference, tree, reach, collapses, none):
            vetoes[owner] = 1


@wp.func
def _box_within(surface: Surface, triangle: wp.mat33d, reach: wp.float64) -> tuple[wp.vec3, wp.vec3]:
    a = local(surface, 0, triangle[0])
    b = local(surface, 0, triangle[1])
    c = local(surface, 0, triangle[2])
    return low_corner(a, b, c) - wp.vec3(float(reach) + MARGIN), high_corner(a, b, c) + wp.vec3(float(reach) + MARGIN)


@wp.kernel
def _mark_reference(
    first: int, surface: Surface, collapses: Collapses, tree: WideTree, reach: wp.float64, marks: wp.array[int]
) -> None:
    """Marks the reference's faces that may rest on a face that is to change."""
    owner = mover_of(collapses, triple_at(surface.faces, first + wp.tid()))
    if owner < 0:
        return
    if collapses.refused[owner] != 0:
        return
    low, high = _box_within(surface, _triangle(surface, first + wp.tid()), reach)
    search = new_search(0, tree.count)
    while True:
        search = next_item(tree, search, low, high)
        if search.item < 0:
            break
        marks[search.item] = 1


@wp.kernel
def _check_reference(
    first: int,
    reference: Surface,
    marks: wp.array[int],
    surface: Surface,
    collapses: Collapses,
    tree: WideTree,
    reach: wp.float64,
    vetoes: wp.array[int],
) -> None:
    if marks[first + wp.tid()] == 0:
        return
    face = _triangle(reference, first + wp.tid())
    if _stays_near(face, surface, tree, reach, collapses, vetoes):
        return
    # It is within reach now, though that could not be shown again. It stays so if nothing near it changes.
    low, high = _box_within(surface, face, reach)
    search = new_search(0, tree.count)
    while True:
        search = next_item(tree, search, low, high)
        if search.item < 0:
            break
        owner = mover_of(collapses, triple_at(surface.faces, search.item))
        if owner >= 0:
            vetoes[owner] = 1


@wp.kernel
def _refuse_vetoed(first: int, vetoes: wp.array[int], collapses: Collapses) -> None:
    owner = first + wp.tid()
    if vetoes[owner] != 0 and collapses.refused[owner] == 0:
        collapses.refused[owner] = TOO_FAR


class Reference:
    """A surface that a later one must stay within `reach` of. Both are batches of one."""

    def __init__(self, surface: Surface, tree: WideTree, reach: float) -> None:
        self._surface = surface
        self._tree = tree
        self._reach = reach

    def probe(self, surface: Surface, collapses: Collapses, threads: int) -> None:
        """Refuses some of the collapses that `refuse_strays` would, at little cost."""
        arguments = surface, collapses, self._surface, self._tree, self._reach
        launch(_probe_new_faces, threads, surface.points.device, *arguments, grain=16)

    def refuse_strays(self, surface: Surface, collapses: Collapses, tree: WideTree) -> None:
        device = surface.points.device
        faces = surface.faces.size
        reach = self._reach
        vetoes = zeros(surface.points.size, wp.int32, device)
        marks = zeros(self._tree.count, wp.int32, device)
        launch(_mark_reference, faces, device, surface, collapses, self._tree, reach, marks, grain=128)
        launch(
            _check_reference,
            marks.size,
            device,
            self._surface,
            marks,
            surface,
            collapses,
            tree,
            reach,
            vetoes,
            grain=64,
        )
        launch(
            _check_new_faces,
            faces,
            device,
            surface,
            collapses,
            self._surface,
            self._tree,
            reach,
            None,
            vetoes,
            grain=16,
        )
        launch(_refuse_vetoed, vetoes.size, device, vetoes, collapses, grain=1 << 16)
