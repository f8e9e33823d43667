"""Boxes around runs of 1, 8, 64... items that lie along a Morton curve.

It has no links, so it is fitted again in one launch when items move or go. A search may be kept to a range of items,
which lets the meshes of a batch share one tree.
"""

import warp as wp

from warpvdb._runtime.atomics import arrive_int32
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, highest_bit, lowest_bit
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, lesser
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.records import record
from warpvdb._runtime.structs import make

wp.set_module_options(WITH_LANES)

_BYTE = wp.constant(wp.uint64(8))


@wp.struct
class WideTree:
    """Level 0 has a node for each item. Node n of a level holds nodes 8n to 8n + 7 of the one below."""

    boxes: wp.array[float]  # for each group of eight nodes, six rows of eight: low x, y and z, then high
    arrivals: wp.array[int]  # for each group, how often its nodes have been fitted
    count: int


@record
class Search:
    """Where a walk through the tree stands. Items come in ascending order."""

    item: int  # the one that it has found, or -1 at the end
    begin: int
    last: int
    level: int
    group: int
    waiting: wp.uint64  # a byte for each level from this one up: the group's nodes that are yet to be opened
    higher: wp.uint64  # the bytes that do not fit


@wp.func
def _first_group(count: int, level: int) -> int:
    """Levels lie end to end from the items up, each with room to fill its last group."""
    return (count - (count >> (3 * level))) // 7 + 3 * level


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


@wp.func_native("return ((volatile float*)boxes.data)[8 * (size_t)row + slot];")
def _fresh(boxes: wp.array[float], row: int, slot: int) -> float:
    """A number that another thread of this launch may have written."""
    ...


@wp.func_native("boxes.data[8 * (size_t)row + slot] = value;")
def _write(boxes: wp.array[float], row: int, slot: int, value: float) -> None: ...


@wp.func
def _set_node(tree: WideTree, level: int, node: int, low: wp.vec3, high: wp.vec3) -> None:
    rows = 6 * (_first_group(tree.count, level) + (node >> 3))
    for axis in range(3):
        _write(tree.boxes, rows + axis, node & 7, low[axis])
        _write(tree.boxes, rows + 3 + axis, node & 7, high[axis])


@wp.func
def set_box(tree: WideTree, item: int, low: wp.vec3, high: wp.vec3) -> None:
    """Call `fit_levels` once all are set."""
    _set_node(tree, 0, item, low, high)


@wp.func
def _nodes_on(tree: WideTree, level: int) -> int:
    return ((tree.count - 1) >> (3 * level)) + 1


@wp.kernel
def _fit_levels(first: int, tree: WideTree) -> None:
    """A thread fits a node above the items. The last of a group to finish goes on with the node above that."""
    node = first + wp.tid()
    level = int(1)
    while _nodes_on(tree, level - 1) > 8:
        rows = 6 * (_first_group(tree.count, level - 1) + node)
        low = wp.vec3(wp.inf)
        high = wp.vec3(-wp.inf)
        last = _nodes_on(tree, level - 1) - 8 * node - 1
        for k in range(8):  # all eight, so that a GPU's loads overlap
            slot = wp.min(k, last)
            for axis in range(3):
                low[axis] = lesser(low[axis], _fresh(tree.boxes, rows + axis, slot))
                high[axis] = greater(high[axis], _fresh(tree.boxes, rows + 3 + axis, slot))
        _set_node(tree, level, node, low, high)
        siblings = wp.min(_nodes_on(tree, level) - (node & ~7), 8)
        node >>= 3
        if (arrive_int32(tree.arrivals, _first_group(tree.count, level) + node) + 1) % siblings != 0:
            return
        level += 1


@wp.func
def _overlapping(tree: WideTree, level: int, group: int, low: wp.vec3, high: wp.vec3) -> int:
    """A bit for each node of a group whose box meets this one."""
    rows = 6 * (_first_group(tree.count, level) + group)
    x0 = _row(tree.boxes, rows)
    y0 = _row(tree.boxes, rows + 1)
    z0 = _row(tree.boxes, rows + 2)
    x1 = _row(tree.boxes, rows + 3)
    y1 = _row(tree.boxes, rows + 4)
    z1 = _row(tree.boxes, rows + 5)
    found = int(0)
    for k in range(8):
        ahead = greater(x0[k] - high[0], greater(y0[k] - high[1], z0[k] - high[2]))
        behind = greater(low[0] - x1[k], greater(low[1] - y1[k], low[2] - z1[k]))
        found |= wp.where(greater(ahead, behind) <= 0.0, 1 << k, 0)
    return found


@wp.func
def _in_range(search: Search, level: int, group: int) -> int:
    """A bit for each node of a group that holds items which the search takes."""
    lowest = wp.max((search.begin >> (3 * level)) - 8 * group, 0)
    highest = wp.min((search.last >> (3 * level)) - 8 * group, 7)
    return (2 << highest) - (1 << lowest)


@wp.func
def new_search(begin: int, end: int) -> Search:
    """Among the items from `begin` to before `end`."""
    level = highest_bit(wp.uint64((begin ^ wp.max(end - 1, begin)) | 1)) // 3 + 1
    node = int(wp.int64(begin) >> wp.int64(3 * level))
    waiting = wp.where(end > begin, ONE_BIT << wp.uint64(node & 7), NO_BITS)
    return Search(0, begin, end - 1, level, node >> 3, waiting, NO_BITS)


@wp.func
def next_item(tree: WideTree, search: Search, low: wp.vec3, high: wp.vec3) -> Search:
    """Goes on to the next item whose box meets this one. The box may shrink from call to call."""
    item = int(-1)
    level = int(search.level)
    group = int(search.group)
    waiting = wp.uint64(search.waiting)
    higher = wp.uint64(search.higher)
    while (waiting | higher) != NO_BITS:
        if (waiting & wp.uint64(255)) == NO_BITS:
            waiting = (waiting >> _BYTE) | (higher << wp.uint64(56))
            higher >>= _BYTE
            level += 1
            group >>= 3
            continue
        node = 8 * group + lowest_bit(waiting)
        waiting &= waiting - ONE_BIT
        if level == 0:
            item = node
            break
        level -= 1
        group = node
        higher = (higher << _BYTE) | (waiting >> wp.uint64(56))
        opened = _overlapping(tree, level, group, low, high) & _in_range(search, level, group)
        waiting = (waiting << _BYTE) | wp.uint64(opened)
    return Search(item, search.begin, search.last, level, group, waiting, higher)


@wp.func
def next_for_lane(
    tree: WideTree, search: Search, low: wp.vec3, high: wp.vec3, lane: int, lanes: int
) -> tuple[Search, int]:
    """For threads that all make one search, and share out what it finds: one's own item of the next few, or -1.

    They walk in step, and then work on their items at the same time.
    """
    own = int(-1)
    found = search
    for k in range(lanes):
        found = next_item(tree, found, low, high)
        own = wp.where(k == lane, found.item, own)
    return found, own


def blank_tree(count: int, device: wp.Device) -> WideTree:
    groups = count // 7 + count.bit_length() + 3
    boxes = empty(48 * groups, wp.float32, device)
    return make(WideTree, boxes=boxes, arrivals=zeros(groups, wp.int32, device), count=count)


def fit_levels(tree: WideTree) -> None:
    launch(_fit_levels, -(-tree.count // 8), tree.boxes.device, tree, grain=2048)
