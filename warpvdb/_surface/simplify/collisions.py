"""Refuses the collapses whose new faces would cross another face.

A new face is tested against the others both as they are and as other winners would leave them. So the surface stays
free of crossings whichever of the remaining winners go ahead.
"""

import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._bvh.wide_tree import WideTree, new_search, next_for_lane
from warpvdb._mesh.closest_point import perpendicular
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._runtime.bits import NO_BITS, bit, lowest_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import WITH_LANES, IntLanes, Lanes, greater, high_corner, lesser, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.sharing import lanes_for, threads_for
from warpvdb._surface.simplify.face_tree import MARGIN, local
from warpvdb._surface.simplify.surface import (
    CROSSES,
    MOST_VALENCE,
    TANGLED,
    Collapses,
    Fan,
    Surface,
    corners,
    fan_entry,
    mesh_of,
    on_edge,
    winning_fan,
)

wp.set_module_options(WITH_LANES)

_DOUBT = wp.constant(4.0e-6)  # more than float32 gets wrong in an area, as a share of the longest length squared

# The new faces, eight to a group. A group has two rows of vertex numbers, and four of their coordinates in a plane.
_Names = wp.types.matrix((2 * MOST_VALENCE // 8, 8), wp.int32)
_Coordinates = wp.types.matrix((4 * MOST_VALENCE // 8, 8), wp.float32)


@wp.func
def _has(face: wp.vec3i, vertex: int) -> bool:
    return face[0] == vertex or face[1] == vertex or face[2] == vertex


@wp.func
def _is_tangled(surface: Surface, face: wp.vec3i) -> bool:
    return ((surface.flags[face[0]] | surface.flags[face[1]] | surface.flags[face[2]]) & TANGLED) != 0


@wp.func
def _frame_of(surface: Surface, fan: Fan, target: wp.vec3d) -> wp.mat33:
    """Axes of which the last is the way that the fan faces."""
    rise = wp.vec3d()
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            rise += wp.cross(point_at(surface.points, entry[0]) - target, point_at(surface.points, entry[1]) - target)
    up = wp.vec3(wp.normalize(rise))
    across = perpendicular(up)
    return wp.matrix_from_rows(across, wp.cross(up, across), up)


@wp.func
def _sides_passed(
    bx: float, by: float, cx: float, cy: float, b: int, c: int, point: wp.vec3, name: int, hub: int, doubt: float
) -> int:
    """A bit for each side of triangle (0, b, c) that a vertex is clearly outside of, or an end of."""
    before = point[0] * by - point[1] * bx
    after = point[1] * cx - point[0] * cy
    beyond = (point[0] - bx) * (cy - by) - (point[1] - by) * (cx - bx)
    ends = wp.where(name == b, 5, 0) | wp.where(name == c, 6, 0) | wp.where(name == hub, 3, 0)
    return ends | wp.where(before > doubt, 1, 0) | wp.where(after > doubt, 2, 0) | wp.where(beyond > doubt, 4, 0)


@wp.func
def _beside(
    bx: Lanes,
    by: Lanes,
    cx: Lanes,
    cy: Lanes,
    b: IntLanes,
    c: IntLanes,
    other: wp.mat33,
    names: wp.vec3i,
    hub: int,
    doubt: float,
) -> int:
    """A bit for each of eight new faces that, seen from above, another face meets only in the corners they share.

    Nearly all pairs are neighbours on one smooth sheet, and this settles them at a tenth of the full test's cost.
    """
    p = other[0]
    q = other[1]
    r = other[2]
    found = int(0)
    for k in range(8):
        sides = _sides_passed(bx[k], by[k], cx[k], cy[k], b[k], c[k], p, names[0], hub, doubt)
        sides &= _sides_passed(bx[k], by[k], cx[k], cy[k], b[k], c[k], q, names[1], hub, doubt)
        sides &= _sides_passed(bx[k], by[k], cx[k], cy[k], b[k], c[k], r, names[2], hub, doubt)
        found |= wp.where(sides != 0, 1 << k, 0)
    return found


@wp.func
def _collides(surface: Surface, collapses: Collapses, tree: WideTree, owner: int, lane: int, lanes: int) -> bool:
    mesh = mesh_of(surface, owner)
    gap = surface.members[mesh].gap
    fan = winning_fan(surface, collapses, owner)
    target = point_at(collapses.targets, owner)
    frame = _frame_of(surface, fan, target)
    tangled = ((surface.flags[owner] | surface.flags[fan.partner]) & TANGLED) != 0
    names = _Names()
    flat = _Coordinates()
    count = int(0)
    low = local(surface, mesh, target)
    high = local(surface, mesh, target)
    bottom = float(0.0)
    top = float(0.0)
    radius_squared = float(0.0)
    turns = int(0)
    level = int(0)  # a bit for each new face that is far from upright, so that none beside it can be folded onto it
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            second = point_at(surface.points, entry[0])
            third = point_at(surface.points, entry[1])
            low = low_corner(low, local(surface, mesh, second), local(surface, mesh, third))
            high = high_corner(high, local(surface, mesh, second), local(surface, mesh, third))
            b = frame * wp.vec3(second - target)
            c = frame * wp.vec3(third - target)
            bottom = lesser(bottom, lesser(b[2], c[2]))
            top = greater(top, greater(b[2], c[2]))
            longest = greater(wp.length_sq(b), wp.length_sq(c))
            normal = wp.cross(b, c)
            radius_squared = greater(radius_squared, longest)
            level |= int(normal[2] > 0.05 * wp.length(normal) + _DOUBT * longest) << count
            turns += int(b[1] < 0.0 and c[1] >= 0.0)
            for k in range(2):
                names[2 * (count >> 3) + k, count & 7] = entry[k]
                flat[4 * (count >> 3) + k, count & 7] = b[k]
                flat[4 * (count >> 3) + 2 + k, count & 7] = c[k]
            count += 1

    # Faces that all face up, and go round their vertex once, cannot cross each other.
    is_simple = fan.size > fan.own and turns == 1 and wp.uint64(wp.uint32(level)) == bit(count) - bit(0)

    search = new_search(surface.face_starts[mesh], surface.face_starts[mesh + 1])
    reach = wp.vec3(MARGIN + float(gap))
    while search.item >= 0:
        search, item = next_for_lane(tree, search, low - reach, high + reach, lane, lanes)
        if item < 0:
            continue
        face = triple_at(surface.faces, item)
        movers = wp.vec3i(at(collapses.movers, face[0]), at(collapses.movers, face[1]), at(collapses.movers, face[2]))
        mover = wp.max(movers)
        if mover == owner and is_simple:
            continue
        # Version 0 is the face as it is, and version 1 as it would be. Of two new faces, the higher owner's yields.
        for version in range(int(mover == owner), 1 + int(mover >= 0 and mover <= owner)):
            p, q, r = corners(surface, face)
            named = face
            if version == 1:
                moved = point_at(collapses.targets, mover)
                partner = at(collapses.partners, mover)
                p = wp.where(movers[0] >= 0, moved, p)
                q = wp.where(movers[1] >= 0, moved, q)
                r = wp.where(movers[2] >= 0, moved, r)
                named = wp.vec3i(
                    wp.where(movers[0] >= 0, partner, face[0]),
                    wp.where(movers[1] >= 0, partner, face[1]),
                    wp.where(movers[2] >= 0, partner, face[2]),
                )
                if named[0] == named[1] or named[1] == named[2] or named[2] == named[0]:
                    continue
            # The full test would take another vertex at the very same place for a shared one.
            if (p == target or q == target or r == target) and not _has(named, fan.partner):
                return True
            u = frame * wp.vec3(p - target)
            v = frame * wp.vec3(q - target)
            w = frame * wp.vec3(r - target)
            if low_corner(u, v, w)[2] > top + 2.0 * reach[0] or high_corner(u, v, w)[2] < bottom - 2.0 * reach[0]:
                continue
            longest = greater(greater(radius_squared, wp.length_sq(u)), greater(wp.length_sq(v), wp.length_sq(w)))
            doubt = _DOUBT * longest + float(gap) * wp.sqrt(longest)
            other = wp.matrix_from_rows(u, v, w)
            beside = int(0)
            for group in range((count + 7) >> 3):
                bx = flat[4 * group]
                by = flat[4 * group + 1]
                cx = flat[4 * group + 2]
                cy = flat[4 * group + 3]
                seconds = names[2 * group]
                thirds = names[2 * group + 1]
                beside |= _beside(bx, by, cx, cy, seconds, thirds, other, named, fan.partner, doubt) << (8 * group)
            suspects = wp.uint64(~(beside & level)) & (bit(count) - bit(0))
            while suspects != NO_BITS:
                k = lowest_bit(suspects)
                suspects &= suspects - bit(0)
                b_name = names[2 * (k >> 3), k & 7]
                c_name = names[2 * (k >> 3) + 1, k & 7]
                if mover == owner and _has(face, b_name) and _has(face, c_name):  # it is this very face
                    continue
                second = point_at(surface.points, b_name)
                third = point_at(surface.points, c_name)
                if triangles_cross(target, second, third, p, q, r, gap):
                    if not tangled or not _is_tangled(surface, face):
                        return True
    return False


@wp.kernel(launch_bounds=(BLOCK, 2))
def _refuse_collisions(first: int, surface: Surface, collapses: Collapses, tree: WideTree, threads: int) -> None:
    """The threads share out the winners."""
    lanes = lanes_for(collapses.counts[0])
    part = first + wp.tid()
    while part < collapses.counts[0] * lanes:
        owner = collapses.winners[part // lanes]
        if collapses.refused[owner] == 0:
            if _collides(surface, collapses, tree, owner, part % lanes, lanes):
                collapses.refused[owner] = CROSSES
        part += threads


def refuse_collisions(surface: Surface, collapses: Collapses, tree: WideTree) -> None:
    threads = threads_for(collapses.counts, 0, collapses.winners.size // 3 + 1)
    launch(_refuse_collisions, threads, surface.points.device, surface, collapses, tree, threads, grain=32)
