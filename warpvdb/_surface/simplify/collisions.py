"""Refuses the collapses whose new faces would cross another face.

A new face is tested against the others both as they are and as other winners would leave them. So the surface stays
free of crossings whichever of the remaining winners go ahead.
"""

import warp as wp

from warpvdb._bvh.self_intersections import boxes_overlap
from warpvdb._mesh.triangle_intersection import triangles_cross
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._surface.simplify.face_tree import MARGIN, FaceTree, local, new_search, next_face
from warpvdb._surface.simplify.surface import (
    MOST_VALENCE,
    TANGLED,
    Collapses,
    Surface,
    corners,
    fan_entry,
    mover_of,
    on_edge,
    point_at,
    triple_at,
    winning_fan,
)

wp.set_module_options(FORWARD_ONLY)

CROSSES = wp.constant(2)  # in `refused`
_GAP = wp.constant(wp.float64(2.0e-7))  # a few roundings of float32, so that writing the mesh as text does no harm

_Boxes = wp.types.matrix((2 * MOST_VALENCE, 3), wp.float32)
_Entries = wp.types.matrix((MOST_VALENCE, 3), wp.int32)


@wp.func
def _is_tangled(surface: Surface, face: wp.vec3i) -> bool:
    return ((surface.flags[face[0]] | surface.flags[face[1]] | surface.flags[face[2]]) & TANGLED) != 0


@wp.func
def _collides(surface: Surface, collapses: Collapses, tree: FaceTree, owner: int) -> bool:
    fan, target = winning_fan(surface, collapses, owner), point_at(collapses.targets, owner)
    tangled = ((surface.flags[owner] | surface.flags[fan.partner]) & TANGLED) != 0
    boxes, entries, count = _Boxes(), _Entries(), int(0)
    low, high, reach = local(tree, target), local(tree, target), wp.vec3(MARGIN + float(_GAP))
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            b, c = local(tree, point_at(surface.points, entry[0])), local(tree, point_at(surface.points, entry[1]))
            entries[count] = entry
            boxes[2 * count] = low_corner(local(tree, target), b, c) - reach
            boxes[2 * count + 1] = high_corner(local(tree, target), b, c) + reach
            low, high = low_corner(low, b, c), high_corner(high, b, c)
            count += 1

    search = new_search(tree)
    while True:
        search = next_face(tree, search, low - reach, high + reach)
        if search.face < 0:
            break
        face = triple_at(surface.faces, search.face)
        mover = mover_of(collapses, face)
        # Version 0 is the face as it is, and version 1 as it would be. Of two new faces, the higher owner's yields.
        for version in range(int(mover == owner), 1 + int(mover >= 0 and mover <= owner)):
            p, q, r = corners(surface, face)
            if version == 1:
                moved = point_at(collapses.targets, mover)
                p = wp.where(collapses.movers[face[0]] >= 0, moved, p)
                q = wp.where(collapses.movers[face[1]] >= 0, moved, q)
                r = wp.where(collapses.movers[face[2]] >= 0, moved, r)
                if p == q or q == r or r == p:
                    continue
            # The test below would take a vertex at the very same place for a shared one.
            if mover != owner and (p == target or q == target or r == target):
                if face[0] != fan.partner and face[1] != fan.partner and face[2] != fan.partner:
                    return True
            if tangled:
                if _is_tangled(surface, face):
                    continue
            u, v, w = local(tree, p), local(tree, q), local(tree, r)
            near_low, near_high = low_corner(u, v, w), high_corner(u, v, w)
            for k in range(count):
                if boxes_overlap(boxes[2 * k], boxes[2 * k + 1], near_low, near_high):
                    own = entries[k]
                    if mover != owner or own[2] < search.face:
                        second, third = point_at(surface.points, own[0]), point_at(surface.points, own[1])
                        if triangles_cross(target, second, third, p, q, r, _GAP):
                            return True
    return False


@wp.kernel
def _refuse_collisions(first: int, surface: Surface, collapses: Collapses, tree: FaceTree) -> None:
    if first + wp.tid() < collapses.counts[0]:
        owner = collapses.winners[first + wp.tid()]
        if collapses.refused[owner] == 0:
            if _collides(surface, collapses, tree, owner):
                collapses.refused[owner] = CROSSES


def refuse_collisions(surface: Surface, collapses: Collapses, tree: FaceTree, threads: int) -> None:
    launch(_refuse_collisions, threads, surface.points.device, surface, collapses, tree, grain=32)
