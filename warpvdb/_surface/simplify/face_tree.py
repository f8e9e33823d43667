"""Boxes around runs of 1, 8, 64... faces. Faces stay in Morton order as others go, so no round has to sort or link."""

# A wp.struct takes its fields as arguments, which mypy does not know.
# mypy: disable-error-code="call-arg"

import warp as wp

from warpvdb._bvh.layout import fetch, with_w, xyz
from warpvdb._bvh.self_intersections import boxes_overlap
from warpvdb._runtime.bits import lowest_bit
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._surface.simplify.surface import Collapses, Surface, corners, mover_of, triple_at

wp.set_module_options(FORWARD_ONLY)

MARGIN = wp.constant(2.0e-7)  # above the rounding of a box, whose coordinates are within about ½ of zero


@wp.struct
class FaceTree:
    """Level 0 has a node for each face. Node n of a level holds nodes 8n to 8n + 7 of the one below."""

    boxes: wp.array[wp.vec4]  # two rows for each node
    center: wp.vec3d
    faces: int
    depth: int


@wp.func
def local(tree: FaceTree, point: wp.vec3d) -> wp.vec3:
    return wp.vec3(point - tree.center)


@wp.func
def _level_start(faces: int, level: int) -> int:
    """Levels lie end to end from the faces up, each with room to fill its last group of eight."""
    return (faces - (faces >> (3 * level))) // 7 * 8 + 24 * level


@wp.kernel
def _fit_faces(first: int, surface: Surface, collapses: Collapses, tree: FaceTree) -> None:
    """A face's box holds it as it is and as a winner would leave it."""
    index = first + wp.tid()
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    if index < tree.faces:
        face = triple_at(surface.faces, index)
        p, q, r = corners(surface, face)
        a, b, c = local(tree, p), local(tree, q), local(tree, r)
        low, high = low_corner(a, b, c), high_corner(a, b, c)
        if collapses.movers.shape[0] > 0:
            mover = mover_of(collapses, face)
            if mover >= 0:
                target = local(tree, collapses.targets[mover])
                low, high = low_corner(low, target, target), high_corner(high, target, target)
    tree.boxes[2 * index] = with_w(low, 0.0)
    tree.boxes[2 * index + 1] = with_w(high, 0.0)


@wp.kernel
def _fit_level(first: int, tree: FaceTree, level: int, count: int) -> None:
    index = first + wp.tid()
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    if index < count:
        children = _level_start(tree.faces, level - 1) + 8 * index
        for k in range(8):
            child_low, child_high = (
                xyz(fetch(tree.boxes, 2 * (children + k))),
                xyz(fetch(tree.boxes, 2 * (children + k) + 1)),
            )
            low, high = low_corner(low, child_low, child_low), high_corner(high, child_high, child_high)
    node = _level_start(tree.faces, level) + index
    tree.boxes[2 * node] = with_w(low, 0.0)
    tree.boxes[2 * node + 1] = with_w(high, 0.0)


@wp.struct
class Search:
    """Where a walk through the tree stands. `face` is the one that it has found, or -1 at the end."""

    face: int
    level: int
    group: int  # of eight nodes, on that level
    waiting: wp.uint64  # a byte for each level from this one up: the group's nodes that are yet to be opened
    higher: wp.uint64  # the bytes that do not fit


@wp.func
def _overlapping(tree: FaceTree, level: int, group: int, low: wp.vec3, high: wp.vec3) -> wp.uint64:
    row, found = 2 * (_level_start(tree.faces, level) + 8 * group), int(0)
    for k in range(8):
        box_low, box_high = xyz(fetch(tree.boxes, row + 2 * k)), xyz(fetch(tree.boxes, row + 2 * k + 1))
        found |= int(boxes_overlap(low, high, box_low, box_high)) << k
    return wp.uint64(found)


@wp.func
def new_search(tree: FaceTree) -> Search:
    return Search(0, tree.depth, 0, wp.uint64(1), wp.uint64(0))


@wp.func
def next_face(tree: FaceTree, search: Search, low: wp.vec3, high: wp.vec3) -> Search:
    """Goes on to the next face whose box meets this one. The box may shrink from call to call."""
    level, group = int(search.level), int(search.group)
    waiting, higher = wp.uint64(search.waiting), wp.uint64(search.higher)
    while (waiting | higher) != wp.uint64(0):
        if (waiting & wp.uint64(255)) == wp.uint64(0):
            waiting = (waiting >> wp.uint64(8)) | (higher << wp.uint64(56))
            higher >>= wp.uint64(8)
            level += 1
            group >>= 3
            continue
        node = 8 * group + lowest_bit(waiting)
        waiting &= waiting - wp.uint64(1)
        if level == 0:
            return Search(node, level, group, waiting, higher)
        level -= 1
        group = node
        higher = (higher << wp.uint64(8)) | (waiting >> wp.uint64(56))
        waiting = (waiting << wp.uint64(8)) | _overlapping(tree, level, group, low, high)
    return Search(-1, level, group, waiting, higher)


def fit_tree(surface: Surface, collapses: Collapses, center: wp.vec3d) -> FaceTree:
    count, device = surface.faces.size, surface.faces.device
    depth = max(-(-(count - 1).bit_length() // 3), 1)
    boxes = empty(2 * (count // 7 * 8 + 24 * depth), wp.vec4, device)
    tree = make(FaceTree, boxes=boxes, center=center, faces=count, depth=depth)
    launch(_fit_faces, -(-count // 8) * 8, device, surface, collapses, tree)
    for level in range(1, depth):
        count = -(-count // 8)
        launch(_fit_level, -(-count // 8) * 8, device, tree, level, count)
    return tree
