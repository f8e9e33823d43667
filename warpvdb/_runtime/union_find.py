"""Lock-free disjoint sets. A set's root is its smallest member, so results do not depend on thread order."""

import warp as wp

from warpvdb._runtime.atomics import fresh_int32, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)


@wp.func
def find_root(parents: wp.array[int], member: int) -> int:
    node = member
    parent = fresh_int32(parents, node)
    while parent != node:
        above = fresh_int32(parents, parent)
        if above != parent:
            min_int32(parents, node, above)
        node = parent
        parent = above
    return node


@wp.func
def unite(parents: wp.array[int], one: int, other: int) -> None:
    a = find_root(parents, one)
    b = find_root(parents, other)
    while a != b:
        high = wp.max(a, b)
        low = wp.min(a, b)
        # If another thread got there first, `high` had a parent already: that one must join `low` too.
        displaced = min_int32(parents, high, low)
        a = find_root(parents, low)
        b = find_root(parents, displaced)


@wp.kernel
def _count_up(first: int, parents: wp.array[int]) -> None:
    i = first + wp.tid()
    parents[i] = i


@wp.kernel
def _point_at_roots(first: int, parents: wp.array[int]) -> None:
    i = first + wp.tid()
    min_int32(parents, i, find_root(parents, i))


def singletons(count: int, device: wp.Device) -> wp.array:
    parents = empty(count, wp.int32, device)
    launch(_count_up, count, device, parents, grain=1 << 17)
    return parents


def flatten(parents: wp.array) -> None:
    """After all unions: make each entry its set's root."""
    launch(_point_at_roots, parents.shape[0], parents.device, parents)
