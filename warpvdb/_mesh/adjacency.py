"""Which vertices coincide and which faces share an edge, by hashing. Half-edge 3f + k leaves corner k of face f."""

import warp as wp

from warpvdb._runtime.atomics import add_int32, claim_int32, exchange_int32, min_int32
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._runtime.ordering import prefix_sums, slot_of_row, table_size

wp.set_module_options(FORWARD_ONLY)

# What a half-edge has in place of a twin.
OPEN = wp.constant(-1)  # no other face has this edge
CROWDED = wp.constant(-2)  # two or more others have it
REPEATED = wp.constant(-3)  # its face repeats an earlier one, either way round
COLLAPSED = wp.constant(-4)  # its face names a vertex twice


@wp.kernel
def _enter_rows(first: int, rows: wp.array2d[int], table: wp.array[int], slots: wp.array[int]) -> None:
    """A thread enters one row."""
    row = first + wp.tid()
    slot, _is_new = slot_of_row(table, rows, rows, row, True)
    slots[row] = slot


@wp.kernel
def _read_holders(first: int, table: wp.array[int], slots: wp.array[int]) -> None:
    row = first + wp.tid()
    slots[row] = table[slots[row]]


def enter_rows(rows: wp.array) -> tuple[wp.array, wp.array]:
    """For an (N, C) int32 array, a table and slots: `table[slots[i]]` is the first row that equals row i."""
    device, count = rows.device, rows.shape[0]
    table, slots = full(table_size(count), -1, wp.int32, device), empty(count, wp.int32, device)
    launch(_enter_rows, count, device, rows, table, slots)
    return table, slots


def first_equal_row(rows: wp.array) -> wp.array:
    """For each row, the first that equals it. This welds vertices."""
    table, firsts = enter_rows(rows)
    launch(_read_holders, firsts.shape[0], firsts.device, table, firsts, grain=1 << 16)
    return firsts


@wp.func
def next_edge(edge: int) -> int:
    return wp.where(edge % 3 == 2, edge - 2, edge + 1)


@wp.func
def _edge_key(a: int, b: int) -> wp.uint64:
    return (wp.uint64(wp.min(a, b)) << wp.uint64(32)) | wp.uint64(wp.max(a, b))


@wp.func
def sorted_corners(corners: wp.array[int], f: int) -> wp.vec3i:
    """A face's vertices in ascending order, which is the same however the face was written."""
    face = wp.vec3i(corners[3 * f], corners[3 * f + 1], corners[3 * f + 2])
    low, high = wp.min(face), wp.max(face)
    return wp.vec3i(low, face[0] ^ face[1] ^ face[2] ^ low ^ high, high)


@wp.func
def _group_of(starts: wp.array[int], vertex: int) -> int:
    return vertex & (starts.shape[0] - 2)


@wp.func
def _slot_beside(starts: wp.array[int], vertex: int, key: wp.uint64) -> int:
    """One of a vertex's own slots, at random. Neighbouring faces then read the same few cache lines."""
    begin, end = at(starts, _group_of(starts, vertex)), at(starts, _group_of(starts, vertex) + 1)
    return begin + int(((scramble(key) >> wp.uint64(32)) * wp.uint64(end - begin)) >> wp.uint64(32))


@wp.func
def _bucket_of(starts: wp.array[int], a: int, b: int) -> int:
    """Most edges have two half-edges, so half as many buckets as slots will do."""
    return _slot_beside(starts, wp.min(a, b), _edge_key(a, b)) >> 1


@wp.kernel
def _count_edges(first: int, corners: wp.array[int], starts: wp.array[int]) -> None:
    """A vertex gets a slot for each half-edge of which it is the lower end."""
    face = sorted_corners(corners, first + wp.tid())
    add_int32(starts, _group_of(starts, face[0]), 2)
    add_int32(starts, _group_of(starts, face[1]), 1)


@wp.kernel
def _enter_faces(
    first: int, corners: wp.array[int], starts: wp.array[int], table: wp.array[int], twins: wp.array[int]
) -> None:
    """Faces with the same three vertices share a slot, which ends up holding the first. Each notes it in `twins`."""
    f = first + wp.tid()
    face = sorted_corners(corners, f)
    slot = int(COLLAPSED)
    if face[0] != face[1] and face[1] != face[2]:
        slot = _slot_beside(starts, face[0], scramble(_edge_key(face[0], face[1])) + wp.uint64(face[2]))
        while True:
            holder = claim_int32(table, slot, f)
            if holder == -1:
                break
            if sorted_corners(corners, holder) == face:
                min_int32(table, slot, f)
                break
            slot = wp.where(slot + 1 < table.shape[0], slot + 1, 0)
    twins[3 * f] = slot


@wp.kernel
def _chain_faces(
    first: int,
    corners: wp.array[int],
    starts: wp.array[int],
    table: wp.array[int],
    heads: wp.array[int],
    links: wp.array[int],
    twins: wp.array[int],
) -> None:
    """Puts the half-edges of each first copy on their buckets' chains."""
    f = first + wp.tid()
    state = twins[3 * f]
    if state != COLLAPSED:
        state = wp.where(table[state] == f, OPEN, REPEATED)
    for edge in range(3 * f, 3 * f + 3):
        twins[edge] = state
        if state == OPEN:
            links[edge] = exchange_int32(heads, _bucket_of(starts, corners[edge], corners[next_edge(edge)]), edge)


@wp.kernel
def _find_twins(
    first: int,
    corners: wp.array[int],
    starts: wp.array[int],
    heads: wp.array[int],
    links: wp.array[int],
    twins: wp.array[int],
) -> None:
    """The walk stops at the second other face, so any number of faces may share an edge."""
    edge = first + wp.tid()
    twin = at(twins, edge)
    if twin != OPEN:
        return
    a, b = at(corners, edge), at(corners, next_edge(edge))
    other = at(heads, _bucket_of(starts, a, b))
    while other >= 0 and twin != CROWDED:
        same = _edge_key(at(corners, other), at(corners, next_edge(other))) == _edge_key(a, b)
        twin = wp.where(same and other != edge, wp.where(twin == OPEN, other, CROWDED), twin)
        other = at(links, other)
    twins[edge] = twin


def twin_edges(corners: wp.array) -> wp.array:
    """For (3F,) vertex numbers, each half-edge's twin, whichever way that runs, or one of the marks above.

    Repeated and collapsed faces are nobody's twins, so a double-sided closed mesh comes out closed.
    """
    device, count = corners.device, corners.shape[0]
    starts = zeros((1 << (count // 6).bit_length()) + 1, wp.int32, device)  # vertices past these share with others
    launch(_count_edges, count // 3, device, corners, starts)
    prefix_sums(starts, starts.size)
    faces, heads = full(count, -1, wp.int32, device), full(count // 2 + 1, -1, wp.int32, device)
    links, twins = empty(count, wp.int32, device), empty(count, wp.int32, device)
    launch(_enter_faces, count // 3, device, corners, starts, faces, twins, grain=4096)
    launch(_chain_faces, count // 3, device, corners, starts, faces, heads, links, twins, grain=2048)
    launch(_find_twins, count, device, corners, starts, heads, links, twins)
    return twins
