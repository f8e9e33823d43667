"""Boxes around runs of 1, 8, 64... faces. Faces stay in Morton order as others go, so no round has to sort or link."""

# A wp.struct takes its fields as arguments, which mypy does not know.
# mypy: disable-error-code="call-arg"

import warp as wp

from warpvdb._runtime.bits import lowest_bit
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, high_corner, low_corner
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.structs import make
from warpvdb._surface.simplify.surface import Collapses, Surface, corners, mover_of, triple_at

wp.set_module_options(WITH_LANES)

MARGIN = wp.constant(2.0e-7)  # above the rounding of a box, whose coordinates are within about ½ of zero


@wp.struct
class FaceTree:
    """Level 0 has a node for each face. Node n of a level holds nodes 8n to 8n + 7 of the one below."""

    boxes: wp.array[float]  # for each group of eight nodes, six rows of eight: low x, y and z, then high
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


@wp.func_native("""
#ifdef __CUDA_ARCH__
float4 a = __ldg((const float4*)boxes.data + 2 * row), b = __ldg((const float4*)boxes.data + 2 * row + 1);
return wp::vec_t<8, float>({a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w});
#else
return ((const wp::vec_t<8, float>*)boxes.data)[row];
#endif
""")
def _row(boxes: wp.array[float], row: int) -> Lanes:
    """Eight numbers in one or two loads."""
    ...


@wp.func
def _set_box(tree: FaceTree, node: int, low: wp.vec3, high: wp.vec3) -> None:
    for axis in range(3):
        tree.boxes[48 * (node >> 3) + 8 * axis + (node & 7)] = low[axis]
        tree.boxes[48 * (node >> 3) + 8 * axis + (node & 7) + 24] = high[axis]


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
    _set_box(tree, index, low, high)


@wp.kernel
def _fit_level(first: int, tree: FaceTree, level: int, count: int) -> None:
    index = first + wp.tid()
    low, high = wp.vec3(wp.inf), wp.vec3(-wp.inf)
    if index < count:
        rows = 6 * (_level_start(tree.faces, level - 1) // 8 + index)
        for axis in range(3):
            low[axis] = wp.min(_row(tree.boxes, rows + axis))
            high[axis] = wp.max(_row(tree.boxes, rows + 3 + axis))
    _set_box(tree, _level_start(tree.faces, level) + index, low, high)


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
    rows, found = 6 * (_level_start(tree.faces, level) // 8 + group), int(0)
    x0, y0, z0 = _row(tree.boxes, rows), _row(tree.boxes, rows + 1), _row(tree.boxes, rows + 2)
    x1, y1, z1 = _row(tree.boxes, rows + 3), _row(tree.boxes, rows + 4), _row(tree.boxes, rows + 5)
    for k in range(8):
        ahead = greater(x0[k] - high[0], greater(y0[k] - high[1], z0[k] - high[2]))
        behind = greater(low[0] - x1[k], greater(low[1] - y1[k], low[2] - z1[k]))
        found |= wp.where(greater(ahead, behind) <= 0.0, 1 << k, 0)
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
    boxes = empty(6 * (count // 7 * 8 + 24 * depth), wp.float32, device)
    tree = make(FaceTree, boxes=boxes, center=center, faces=count, depth=depth)
    launch(_fit_faces, -(-count // 8) * 8, device, surface, collapses, tree)
    for level in range(1, depth):
        count = -(-count // 8)
        launch(_fit_level, -(-count // 8) * 8, device, tree, level, count)
    return tree
